"""Reads the [[sources]] tables, and scales and focuses them for the medium that they lie in."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from wavesim.arrays import Array, take
from wavesim.errors import ScenarioError, collect
from wavesim.geometry import transducers
from wavesim.geometry.positions import check_axes, vector
from wavesim.grid import time_reversal
from wavesim.grid.acquisition import Survey
from wavesim.grid.medium import Medium
from wavesim.grid.point_tables import PointTable, directions
from wavesim.inputs import Inputs
from wavesim.inputs.points import COLUMNS
from wavesim.inputs.units import TIME
from wavesim.physics import sources
from wavesim.physics.grid import Grid
from wavesim.physics.sources import SourceGroup
from wavesim.physics.terms import Scheme, total
from wavesim.physics.wavelets import Sampled, Wavelet
from wavesim.quantities import plural
from wavesim.scenario.base import ArrayReference
from wavesim.scenario.survey import Focus, Signal, Source
from wavesim.solver.plan import Choices
from wavesim.solver.wavelets import make_wavelet


class SourceTable(NamedTuple):
    """What a table says, checked without the medium, so that the errors of both show at once.

    The arrays are (shot, point), with one row if all shots share it.
    """

    number: int
    table: Source
    components: Mapping[str, float | Array]
    wavelet: Wavelet
    delays: Array
    amplitudes: Array
    rise_times: Array | None
    leads: Array | None  # in metres, by which a focused or steered point is nearer than others


def read(
    number: int, table: Source, survey: Survey, scheme: Scheme, grid: Grid, inputs: Inputs
) -> SourceTable:
    key, points = f"sources.{number}", survey.source_tables[number]
    (shots, count, _), columns = points.positions.shape, points.columns

    def per_point(name: str, default: float) -> Array:
        given = getattr(table, f"{name}s")
        if isinstance(given, ArrayReference):
            axes, units = {"shot": shots, "source": count}, TIME if name == "delay" else {}
            order = list(axes) if np.ndim(given.data) == 2 else ["source"]
            values = inputs.array(f"{key}.{name}s", given, axes, units, order)
            if not np.isfinite(values).all():
                raise ScenarioError(f"{key}.{name}s: must all be finite; correct them")
            return np.broadcast_to(values.astype(float), (len(values), count))
        if given and len(given) != count:
            raise ScenarioError(
                f"{key}.{name}s: has {plural(len(given), 'value')} for "
                f"{plural(count, 'point')}; give one for each"
            )
        return columns.get(name, np.array([given or [default] * count], float))

    def wavelet() -> Wavelet:
        if points.recorded:
            return Sampled(points.recorded.samples, float(points.recorded.interval))
        assert table.wavelet
        return make_wavelet(f"{key}.wavelet", table.wavelet, shots, count, inputs)

    signal, window = table.wavelet or Signal(), np.ones(())
    if points.array and table.apodisation:
        window = transducers.apodisation(table.apodisation, points.array)
    parts = collect(
        lambda: _components(key, table, points, scheme, grid),
        wavelet,
        lambda: signal.delay + per_point("delay", 0),
        lambda: signal.amplitude * per_point("weight", 1) * window * columns.get("moment", 1),
        lambda: _rise_times(key, columns.get("rise_time")),
        lambda: _leads(key, table, points, survey.shifts[number], grid),
    )
    return SourceTable(number, table, *parts)


def make_group(
    given: SourceTable,
    survey: Survey,
    scheme: Scheme,
    grid: Grid,
    medium: Medium,
    choices: Choices,
) -> SourceGroup:
    key, table, points = f"sources.{given.number}", given.table, survey.source_tables[given.number]
    distinct = points.positions if points.positions.strides[0] else points.positions[:1]
    areas = points.columns["area"][0] if "area" in points.columns else None
    weights, each = given.amplitudes, 1
    if footprint := points.footprint:  # each element takes a whole force or moment
        assert areas is not None
        distinct, each = footprint.nodes(distinct), footprint.weights.shape[1]
        weights = weights * (1 if table.kind == "pressure" else len(areas))
        areas = (areas[:, None] * footprint.weights).ravel()
    vp = vs = rho = np.ones(distinct.shape[:2])
    if table.kind == "pressure" or given.leads is not None:  # no other depends on the medium
        vp, vs, rho = _medium_at(medium, distinct, table.kind == "pressure")
    delays, patterns = given.delays, scheme.sources[table.kind]
    if given.leads is not None:
        foci = table.focus if isinstance(table.focus, list) else [table.focus or Focus()]
        mean = vp[0, ~np.isnan(distinct[0, :, 0])].mean()
        delays = delays + given.leads / np.array([[focus.speed or mean] for focus in foci])
    strengths, poles = sources.strengths(grid, table.kind, areas, vp, vs, rho), None
    if (recorded := points.recorded) and not vs.any():
        poles = time_reversal.poles(medium, distinct, recorded.areas)
        if poles is not None:
            distinct, each = poles, 2
            strengths = time_reversal.strengths(grid, poles, recorded.areas, rho)
    parts = {name: weight for name, weight in given.components.items() if np.any(weight)}
    varies = any(map(np.ndim, parts.values()))
    spacing = sources.delay_spacing(given.wavelet)
    if given.rise_times is not None and not spacing:
        raise ScenarioError(f"{key}.points: its rise_time needs one wavelet that all points share")
    return SourceGroup(
        key=key,
        kind=table.kind,
        is_surface=areas is not None,
        pattern=total((1.0 if varies else float(w)) * patterns[name] for name, w in parts.items()),
        positions=np.broadcast_to(distinct, (survey.shots, *distinct.shape[1:])),
        wavelet=given.wavelet,
        delays=delays.repeat(each, axis=1),
        weights=weights.repeat(each, axis=1) * strengths,
        delay_spacing=choices.setdefault(f"{key}.delay_spacing", spacing),
        term_weights=[np.asarray(w) for k, w in parts.items() for _ in patterns[k].terms if varies],
        rise_times=given.rise_times,
        is_reversed=bool(table.time_reversal),
        has_dipoles=poles is not None,
    )


def _leads(key: str, table: Source, points: PointTable, shifts: Array, grid: Grid) -> Array | None:
    """The waves arrive together at a focus, or on a plane. The last point there has no delay."""
    if table.steer and points.array:
        angles = np.array([[*pair, 0.0][:2] for pair in table.steer])
        if angles[:, 1].any() and table.array and table.array.kind != "matrix":
            raise ScenarioError(f"{key}.steer: only a matrix array takes pairs of angles")
        directions = transducers.steered(points.array.face, angles[:, : len(grid.axes) - 1])
        distances = -directions @ points.array.centres.T
    elif table.focus:
        foci = table.focus if isinstance(table.focus, list) else [table.focus]
        places = (focus.model_dump(exclude={"speed"}, exclude_none=True) for focus in foci)
        targets = np.array([[vector(f"{key}.focus", place, grid.names)] for place in places])
        varies = table.points and points.positions.strides[0]
        own = slice(None if varies else 1)  # a focus moves with a shifted shot
        distances = np.linalg.norm(points.positions[own] - shifts[own, None] - targets, axis=-1)
    else:
        return None
    return np.asarray(np.nan_to_num(np.nanmax(distances, axis=1, keepdims=True) - distances))


def _rise_times(key: str, times: Array | None) -> Array | None:
    if times is not None and times.min() < 0:
        raise ScenarioError(f"{key}.points: a rise_time is {times.min():g}; it must be 0 or more")
    return times


def _components(
    key: str, table: Source, points: PointTable, scheme: Scheme, grid: Grid
) -> Mapping[str, float | Array]:
    """Return the weight of each of the scheme's source patterns for this kind."""
    if table.kind not in scheme.sources:
        raise ScenarioError(
            f"{key}.kind: this equation has no velocities for a {table.kind} to act on; "
            'set medium.equation to "acoustic" or "elastic"'
        )
    if table.kind != "moment":
        return (
            directions(key, table.direction, points, grid) if table.kind == "force" else {"": 1.0}
        )
    columns, fault = points.columns, COLUMNS["mechanism"]
    tensor: dict[str, Any] = {k[1:]: columns[k] for k in COLUMNS["tensor"] if k in columns}
    if table.tensor:
        tensor = table.tensor.model_dump(exclude_none=True)
        check_axes(f"{key}.tensor", "".join(tensor), grid.names)
    elif table.mechanism or (not tensor and set(fault) <= columns.keys()):
        angles = dict(table.mechanism) if table.mechanism else columns
        tensor = sources.double_couple(*(np.radians(angles[name]) for name in fault))
    elif not tensor or not columns.keys().isdisjoint(fault):
        raise ScenarioError(
            f"{key}: a moment needs tensor or mechanism; or in its table of points, either the "
            "columns strike, dip and rake, or some of mxx, myy, mzz, mxy, mxz and myz"
        )
    within = {pair: sum(axis in grid.names for axis in pair) for pair in tensor}
    if leaving := [pair for pair in tensor if within[pair] == 1 and np.any(tensor[pair])]:
        raise ScenarioError(
            f"{key}: its moment has the component {leaving[0]}, which would move the medium along "
            "an axis that the grid lacks; turn the fault, or add that axis"
        )
    tensor = {pair: weight for pair, weight in tensor.items() if within[pair] == 2}
    if not any(map(np.any, tensor.values())):
        raise ScenarioError(f"{key}.tensor: is zero; give a component, such as xz = 1.0")
    return tensor


def _medium_at(medium: Medium, positions: Array, is_pressure: bool) -> list[Array]:
    """Return vp, vs and ρ at the positions (shot, point, axis)."""
    grid, points = medium.regions.grid, np.nan_to_num(positions.reshape(-1, positions.shape[-1]))
    material = medium.nodal.map(lambda values: take(values, grid.nearest_nodes(points)))
    if medium.regions.averages:
        is_given = ~np.isnan(positions[..., 0].ravel())
        found = medium.at_points(points[is_given], is_pressure)[0]
        for whole, part in zip(material.arrays, found.arrays, strict=True):
            whole[is_given] = part
    speeds = medium.equation.speeds(material)
    arrays = speeds.fastest_p, speeds.slowest_s, material.density
    return [
        np.broadcast_to(a, len(points)).astype(float).reshape(positions.shape[:2]) for a in arrays
    ]
