"""The positions of a survey's sources and receivers, from the trace headers of SEG-Y or SU."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.inputs.formats import segy
from wavesim.inputs.formats.base import LabelledArray
from wavesim.inputs.loader import Loader
from wavesim.inputs.units import LENGTH, in_si
from wavesim.quantities import plural, quantity

Headers = dict[str, Array]  # by SU's name, with a value for each trace

_SCALED = {"scalco": ("sx", "sy", "gx", "gy"), "scalel": ("gelev", "selev", "sdepth", "gwdep")}
_FIELDS = {"fldr": (9, "i4"), "tracf": (13, "i4"), "ep": (17, "i4"), "trid": (29, "i2")}
_FIELDS |= {"offset": (37, "i4"), "gelev": (41, "i4"), "selev": (45, "i4"), "sdepth": (49, "i4")}
_FIELDS |= {"gwdep": (65, "i4"), "scalel": (69, "i2"), "scalco": (71, "i2"), "counit": (89, "i2")}
_FIELDS |= {"sx": (73, "i4"), "sy": (77, "i4"), "gx": (81, "i4"), "gy": (85, "i4")}

_ANGLES = {2: "seconds of arc", 3: "degrees", 4: "degrees, minutes and seconds"}  # by counit
_DEAD = 2
_AUXILIARY = [*range(3, 11), *range(18, 25)]  # dummies, time breaks, sweeps, signatures and so on
_SAME_PLACE = 1e-6  # in metres
_MAX_SHORTENING = 0.01  # of an offset by projection onto a line, relative to the longest offset
_MAX_STRAY = 0.1  # of a point from that line, relative to the line's length


def is_survey_file(loader: Loader) -> bool:
    """With `axes`, the samples of such a file are the table of points, as in any other array."""
    name = (loader.reference.file or "").lower()
    return name.endswith((".sgy", ".segy", ".su")) and not loader.reference.axes


def read_geometry(
    loader: Loader, axes: Sequence[str], role: Literal["sources", "receivers"]
) -> dict[str, Array]:
    """Return `axes` in metres and `shot`: for each shot, or with `channel` for each trace."""
    if unused := loader.reference.given("key", "dtype", "shape"):
        raise ScenarioError(f"positions come from the trace headers; remove {unused[0]}")
    headers = _seismic_traces(loader, _read_in_metres(loader))
    has_sources = _check_positions(loader, headers, role)
    shots = _shot_numbers(loader, headers)
    sources, receivers = _horizontal(loader, headers, axes, has_sources)
    if role == "sources":
        if "z" in axes:
            sources["z"] = _source_depths(loader, headers)
        _check_one_source(loader, headers, shots, axes)
        first = np.sort(np.unique(shots, return_index=True)[1])
        return {name: values[first] for name, values in (sources | {"shot": shots}).items()}
    if "z" in axes:
        receivers["z"] = _receiver_depths(loader, headers)
    if (np.diff(shots) < 0).any():
        loader.warn(
            "its traces are not in ascending order of shot, as those of the result will be; "
            "match them by shot and channel"
        )
    return receivers | {"shot": shots, "channel": _channels(loader, headers["tracf"], shots)}


def _read_in_metres(loader: Loader) -> Headers:
    headers, stated_unit, warning = segy.read_headers(loader.path, _FIELDS)
    if warning:
        loader.warn(warning)
    unit = loader.unit(LabelledArray(headers["gx"], stated_unit), LENGTH)
    for scalar, names in _SCALED.items():
        factor, divisor = np.maximum(headers[scalar], 1), np.maximum(-headers[scalar], 1)
        headers |= {name: in_si(headers[name] * factor / divisor, unit, LENGTH) for name in names}
    headers["offset"] = in_si(headers["offset"], unit, LENGTH)
    return headers | {"trace": np.arange(1, len(headers["trid"]) + 1)}


def _seismic_traces(loader: Loader, headers: Headers) -> Headers:
    """Leave out auxiliary traces, and dead ones whose positions were never filled in."""
    is_auxiliary, is_dead = np.isin(headers["trid"], _AUXILIARY), headers["trid"] == _DEAD
    is_lost = np.zeros_like(is_dead)
    for x, y in ("sx", "sy"), ("gx", "gy"):
        at_zero = (headers[x] == 0) & (headers[y] == 0)
        if not (at_zero & ~is_dead & ~is_auxiliary).any():
            is_lost |= at_zero & is_dead
    if (is_auxiliary | is_lost).all():
        raise ScenarioError(
            f"{loader.path} has only auxiliary and dead traces, by trid (byte 29); "
            "set that to 1 for seismic traces"
        )
    for which, noun in (is_auxiliary, "auxiliary trace"), (is_lost, "unlocated dead trace"):
        if which.any():
            first = headers["trace"][which][0]
            loader.warn(f"leaving out {plural(int(which.sum()), noun)}, from trace {first:,} on")
    return {name: values[~is_auxiliary & ~is_lost] for name, values in headers.items()}


def _check_positions(loader: Loader, headers: Headers, role: str) -> bool:
    """Check that the headers hold lengths, and return whether they locate the sources."""
    for code, name in _ANGLES.items():
        if (headers["counit"] == code).any():
            raise ScenarioError(
                f"{loader.path} gives its coordinates in {name} (counit, byte 89); "
                "project them to metres, as in UTM"
            )
    if not any(headers[name].any() for name in ("gx", "gy", "gelev")):
        raise ScenarioError(
            f"{loader.path} has no receiver positions: gx, gy and gelev (bytes 81, 85 and 41) are "
            "all zero; use shot gathers with their geometry, not a stack or a model"
        )
    stated = np.abs(headers["offset"])
    found = np.hypot(headers["gx"] - headers["sx"], headers["gy"] - headers["sy"])
    differs = (stated > 0) & (np.abs(stated - found) > 1 + 0.05 * found)
    has_sources = any(headers[name].any() for name in ("sx", "sy", "selev", "sdepth"))
    has_sources |= bool(stated.any() and not differs.any())  # a source may lie at the origin
    if role == "sources" and not has_sources:
        raise ScenarioError(
            f"{loader.path} has no source positions: sx, sy, selev and sdepth (bytes 73, 77, 45 "
            "and 49) are all zero; fill them in, or list the sources in a table"
        )
    if has_sources and differs.mean() > 0.5:
        k = differs.argmax()
        loader.warn(
            f"trace {headers['trace'][k]:,} has an offset of {stated[k]:g} m (byte 37), but its "
            f"coordinates, which are used, lie {found[k]:g} m apart; check scalco (byte 71)"
        )
    return has_sources


def _shot_numbers(loader: Loader, headers: Headers) -> Array:
    """Return fldr, unless it is one number for several source positions, or is not set."""
    if np.ptp(headers["fldr"]):
        return headers["fldr"]
    places = np.stack([headers[name] for name in ("sx", "sy", "selev", "sdepth")], axis=1)
    _, first, place = np.unique(places, axis=0, return_index=True, return_inverse=True)
    if len(first) == 1 and headers["fldr"][0]:
        return headers["fldr"]
    same = f"fldr (byte 9) is {headers['fldr'][0]} on every trace"
    if np.ptp(headers["ep"]):
        loader.warn(f"{same}, so the shots are numbered by ep (byte 17)")
        return headers["ep"]
    if len(first) > 1:
        loader.warn(f"{same}, so its {len(first):,} source positions become shots 1, 2 and so on")
    return np.asarray(np.argsort(np.argsort(first))[place.ravel()] + 1)


def _check_one_source(loader: Loader, headers: Headers, shots: Array, axes: Sequence[str]) -> None:
    _, first, shot = np.unique(shots, return_index=True, return_inverse=True)
    for name in ("sx", "sy", *["selev", "sdepth"] * ("z" in axes)):
        shift = np.abs(headers[name] - headers[name][first[shot]])
        if shift[k := shift.argmax()] > _SAME_PLACE:
            raise ScenarioError(
                f"{loader.path}: the source of shot {shots[k]} moves by {quantity(shift[k], 'm')} "
                f"in {name} between traces {headers['trace'][first[shot[k]]]:,} and "
                f"{headers['trace'][k]:,}; give each source position its own fldr (byte 9), "
                "or list the sources in a table"
            )


def _channels(loader: Loader, channels: Array, shots: Array) -> Array:
    """Return tracf if it tells the traces of each shot apart, or else count them from 1."""
    by_channel = np.lexsort((channels, shots))
    repeats = (np.diff(shots[by_channel]) == 0) & (np.diff(channels[by_channel]) == 0)
    if channels.any() and channels.min() >= 0 and not repeats.any():
        return channels
    if channels.any():
        loader.warn(
            "tracf (byte 13) is negative or repeats within a shot, "
            "so the channels of each shot are numbered from 1"
        )
    order, counted = np.argsort(shots, kind="stable"), np.empty_like(channels)
    counted[order] = np.arange(1, len(shots) + 1) - np.searchsorted(shots[order], shots[order])
    return counted


def _source_depths(loader: Loader, headers: Headers) -> Array:
    surface, depth = headers["selev"], headers["sdepth"]
    if depth.any() and np.array_equal(surface, -depth):
        raise ScenarioError(
            f"{loader.path} has selev = -sdepth (bytes 45 and 49), so selev may be the elevation "
            "of the source, not of the surface; set one of them to zero, or give below_surface"
        )
    return np.asarray(depth - surface)


def _receiver_depths(loader: Loader, headers: Headers) -> Array:
    if headers["gwdep"].any() and not headers["gelev"].any():
        loader.warn(
            "gelev (byte 41) is zero, so the receivers lie at z = 0; "
            "if they lie on the sea floor, set it to minus the water depth (byte 65)"
        )
    return 0.0 - headers["gelev"]


def _horizontal(
    loader: Loader, headers: Headers, axes: Sequence[str], has_sources: bool
) -> tuple[Headers, Headers]:
    """Return the coordinates of each trace's source and receiver along the horizontal `axes`."""
    names = [name for name in "xy" if name in axes]
    receivers = np.c_[headers["gx"], headers["gy"]]
    sources = np.c_[headers["sx"], headers["sy"]] if has_sources else receivers
    ends = np.stack([sources, receivers])  # (end, trace, x and y)
    spread = dict(zip("xy", np.ptp(ends, axis=(0, 1)), strict=True))
    if all(spread[name] <= _SAME_PLACE for name in "xy" if name not in names):
        ends = ends[..., ["xy".index(name) for name in names]]
    elif names:
        ends = _along_line(loader, ends, names[0])[..., None]
    else:
        raise ScenarioError(
            f"{loader.path} has positions that differ in x or y, but the grid has neither axis; "
            "add one"
        )
    return dict(zip(names, ends[0].T, strict=True)), dict(zip(names, ends[1].T, strict=True))


def _along_line(loader: Loader, ends: Array, axis: str) -> Array:
    """Return the distances along the straight line that fits a 2D survey, from its first point."""
    points = np.unique(ends.reshape(-1, 2), axis=0)
    centre = points.mean(axis=0)
    normal, direction = np.linalg.eigh((points - centre).T @ (points - centre))[1].T
    direction = direction * np.sign(direction[np.abs(direction).round(6).argmax()])
    along, stray = (ends - centre) @ direction, np.abs((points - centre) @ normal).max()
    offsets = np.linalg.norm(ends[1] - ends[0], axis=-1)
    shortening = (offsets - np.abs(along[1] - along[0])).max()
    if shortening > _MAX_SHORTENING * offsets.max() + _SAME_PLACE or (
        stray > _MAX_STRAY * np.ptp(along)
    ):
        raise ScenarioError(
            f"{loader.path} is not a straight line: its points lie up to {quantity(stray, 'm')} "
            f"off one, which would shorten offsets by up to {quantity(shortening, 'm')}; "
            "use a grid with x and y, or straighten the line"
        )
    x, y = centre + along.min() * direction
    loader.warn(
        f"the grid has one horizontal axis, so {axis} is the distance along the line from "
        f"({x:.1f}, {y:.1f}) m at an azimuth of {np.degrees(np.arctan2(*direction)) % 360:.1f}°; "
        f"the points lie within {stray:.1f} m of that line"
    )
    # Rounding to micrometres keeps a resumed run from depending on the last bits of LAPACK.
    return np.asarray(np.round(along - along.min(), 6))
