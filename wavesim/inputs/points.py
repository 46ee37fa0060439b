"""Loading of tables of source and receiver positions."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from wavesim.arrays import Array, to_host
from wavesim.errors import ScenarioError
from wavesim.inputs.axes import as_toml
from wavesim.inputs.formats.base import LabelledArray
from wavesim.inputs.formats.cells import Line, read_lines
from wavesim.inputs.formats.columns import find_header, find_headers
from wavesim.inputs.formats.headings import parse_heading
from wavesim.inputs.formats.labelled import column_names
from wavesim.inputs.loader import Loader, to_dense
from wavesim.inputs.segy_geometry import is_survey_file, read_geometry
from wavesim.inputs.units import ANGLE, LENGTH, TIME, Units, in_si, si_factor

# The further columns of a table, by what they stand for together.
COLUMNS = {
    "direction": ["dx", "dy", "dz"],
    "tensor": ["mxx", "myy", "mzz", "mxy", "mxz", "myz"],
    "mechanism": ["strike", "dip", "rake"],
}
LABELS = ["channel", "station", "name"]
_MOMENT: Units = {"Nm": 1, "N m": 1, "N-m": 1, "dyn cm": 1e-7, "dyne cm": 1e-7, "dyne-cm": 1e-7}
_UNITS = {
    **dict.fromkeys(["delay", "rise_time"], TIME),
    **dict.fromkeys(COLUMNS["mechanism"], ANGLE),
    **dict.fromkeys(["moment", *COLUMNS["tensor"]], _MOMENT),
    "area": {"m2": 1, "cm2": 1e-4, "mm2": 1e-6, "km2": 1e6} | dict(LENGTH),
}


def read_points(
    loader: Loader,
    axes: Sequence[str],
    role: Literal["sources", "receivers"] = "receivers",
    wanted: Sequence[str] = (),
) -> dict[str, Array]:
    """Return the coordinates, the shot numbers if any, and those `wanted` columns that it has."""
    if (role == "sources" or "channel" in wanted) and is_survey_file(loader):  # not for a region
        return read_geometry(loader, axes, role)
    others = [name for name in ("x", "y", "z", "shot") if name not in axes]
    numeric = [name for name in wanted if name not in LABELS]
    lines = read_lines(loader.path) if loader.is_text else None
    if lines is not None and _goes_by_headings(loader, lines, axes):
        header = find_header(loader.path, lines, axes)
        columns = header.read([*axes, *others])
        if present := [name for name in numeric if header.has(name)]:
            columns = header.read([*axes, *present], aliases=True) | columns
        labels = header.texts([name for name in wanted if name in LABELS])
        for heading in header.cells:
            unused, name = f"its column {heading} is not used", parse_heading(heading, True).name
            match = re.match("delay|weight", heading.lower())
            if match and role == "sources" and name not in columns:
                remedy = (
                    f"name it {match[0]}" if match[0] in wanted else f"{match[0]}s stands for it"
                )
                loader.warn(f"{unused}; {remedy}")
            elif re.match("moment|m0|rise", name) and "moment" in wanted and name not in columns:
                loader.warn(f"{unused}; name it moment or rise_time, with any unit in brackets")
            elif "shot" not in columns and re.match(r"shot|(tx|sp|ffid)\b", heading.lower()):
                loader.warn(f"{unused}; name it shot if it numbers the shots")
    else:
        columns = _read_unnamed_columns(loader, axes)
        has_channel = "channel" in columns and "channel" in wanted
        labels = (
            {"channel": [f"{k:.17g}" for k in columns["channel"].values]} if has_channel else {}
        )
    names = sorted(columns.keys() & {*axes, *others})
    for warning in dict.fromkeys(columns[name].warning for name in names):
        if warning:
            loader.warn(warning)
    units = {name: loader.unit(columns[name], LENGTH) for name in names if name != "shot"}
    points = {name: in_si(columns[name].values, units.get(name), LENGTH) for name in names}
    check_all_have_units(loader, {name: units[name] for name in axes if points[name].any()})
    for name in (name for name in numeric if name in columns):
        unit = columns[name].unit if name in _UNITS else None  # a weight's is the user's affair
        points[name] = in_si(columns[name].values, unit, _UNITS.get(name, {}))
    if all(re.fullmatch(r"\d{1,9}(\.0*)?", cell) for cell in labels.get("channel", [""])):
        points["channel"] = np.array(labels["channel"], float).astype(np.int64)  # and not BHZ
    if stations := labels.get("station") or labels.get("name"):
        points["station"] = np.strings.encode(stations)
    return points


def _goes_by_headings(loader: Loader, lines: list[Line], axes: Sequence[str]) -> bool:
    """Headings overrule the reference's `axes`, unless they are a comment that fits less well."""
    if not (names := loader.reference.axes):
        return True
    return any(
        not header.line.is_comment or header.fits or header.row_width != len(names)
        for header in find_headers(loader.path, lines, axes)
    )


def check_all_have_units(loader: Loader, units: Mapping[str, str | None]) -> None:
    """Reject headings such as "x z (km)", whose unit may belong to one coordinate or to all."""
    bare = [name for name, unit in units.items() if not unit]
    for name, unit in units.items():
        if bare and unit and si_factor(unit, LENGTH) != 1:
            raise ScenarioError(
                f"{loader.path} gives {name} in {unit}, and no unit for {bare[0]}; "
                f"write {bare[0]} ({unit}) or {bare[0]} (m) as its heading"
            )


def _read_unnamed_columns(loader: Loader, axes: Sequence[str]) -> dict[str, LabelledArray]:
    """Read an array with one point per row, whose columns are named by the reference's `axes`."""
    names = [name.lower() for name in loader.reference.axes or column_names(loader.reference.data)]
    if not set(axes) <= set(names):
        raise ScenarioError(f"add axes that name its columns, such as {as_toml(axes)}")
    array = loader.read({"point": None, "column": len(names)})
    rows = np.atleast_2d(to_host(to_dense(array.values)))
    if rows.shape[1:] != (len(names),) or rows.dtype.kind == "c":
        raise ScenarioError(f"needs the real columns {as_toml(names)}, not the shape {rows.shape}")
    columns = (array._replace(values=column.astype(float), warning=None) for column in rows.T)
    return dict(zip(names, columns, strict=True))
