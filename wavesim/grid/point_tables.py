"""Reads the points of one [[sources]] or [[receivers]] table, with all that belongs to each."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.geometry import fiber, transducers
from wavesim.geometry.positions import check_axes, vector
from wavesim.geometry.transducers import Elements
from wavesim.grid.draping import draped
from wavesim.grid.regions import Regions
from wavesim.inputs import Inputs
from wavesim.inputs.points import COLUMNS, LABELS
from wavesim.inputs.recorded import Recorded
from wavesim.physics.grid import Grid
from wavesim.scenario.base import ArrayReference
from wavesim.scenario.survey import Arc, Fiber, Receiver, Source


class Footprint(NamedTuple):
    """The quadrature of points that have a size, such as the elements of an array."""

    offsets: Array  # (point, node of the quadrature, axis)
    weights: Array  # (point, node); for a fibre (point, node, axis), with one for each velocity

    def nodes(self, positions: Array) -> Array:
        """List them as (..., node, axis), for positions (..., point, axis)."""
        shape = *positions.shape[:-2], -1, positions.shape[-1]
        return np.asarray((positions[..., None, :] + self.offsets).reshape(shape))


@dataclass(frozen=True)
class PointTable:
    """As it is read, its arrays have one row for each point. Survey arranges them by shot."""

    positions: Array
    columns: Mapping[str, Array] = field(default_factory=dict)  # such as shot, delay or area
    footprint: Footprint | None = None
    array: Elements | None = None
    recorded: Recorded | None = None  # the traces that a source emits in reverse
    is_draped: bool = False  # whether depths count from the free surface


def read(
    key: str,
    table: Source | Receiver,
    grid: Grid,
    inputs: Inputs,
    regions: Callable[[], Regions],
    numerics: int,
) -> PointTable:
    places = _Places(table, grid)
    if isinstance(table, Receiver) and table.fiber:
        return _fiber(f"{key}.fiber", table.fiber, grid, inputs, places, regions)
    if isinstance(table, Source) and table.time_reversal:
        recorded = inputs.recorded(f"{key}.time_reversal", table.time_reversal, grid.names)
        return PointTable(recorded.positions, {"area": recorded.areas}, recorded=recorded)
    if table.points:
        role: Literal["sources", "receivers"] = (
            "sources" if isinstance(table, Source) else "receivers"
        )
        wanted = _wanted_columns(table) if numerics > 1 else []  # the first version read no others
        found = _listed(f"{key}.points", table.points, grid, inputs, places, role, wanted)
    else:
        found = _shaped(key, table, grid, places)
    if isinstance(table, Receiver) and table.average:
        found = _averaged(key, found)
    return replace(found, is_draped=places.is_draped)


def directions(
    key: str, given: Mapping[Any, float] | None, table: PointTable, grid: Grid
) -> Mapping[str, float | Array]:
    """Return the components of a unit vector, or of each point's as (shot, point)."""
    listed = {
        name[1]: table.columns[name] for name in COLUMNS["direction"] if name in table.columns
    }
    if given is not None or not listed:
        direction = vector(f"{key}.direction", given or {}, grid.names, 0)
        if not direction.any():
            raise ScenarioError(
                f"{key}.direction: is {'missing' if given is None else 'zero'}; give a component, "
                f"such as z = 1.0{', or the columns dx, dy and dz' * (given is None)}"
            )
        return dict(zip(grid.names, (direction / math.hypot(*direction)).tolist(), strict=True))
    check_axes(f"{key}.points", [a for a, values in listed.items() if values.any()], grid.names)
    length = np.sqrt(sum(values**2 for values in listed.values()))
    is_given = ~np.isnan(table.positions[: len(length), :, 0])
    if len(zero := np.argwhere((length == 0) & is_given)):
        raise ScenarioError(
            f"{key}.points: the direction of point {zero[0, 1]} is zero; correct it"
        )
    return {a: listed[a] / np.where(is_given, length, 1) for a in grid.names if a in listed}


class _Places:
    """Reads the positions of one table, whose depths may be given as `below_surface`."""

    def __init__(self, table: Source | Receiver, grid: Grid) -> None:
        self.depth, self._names, self._forms = table.below_surface, grid.names, set[bool]()

    @property
    def is_draped(self) -> bool:
        return self.depth is not None or True in self._forms

    def __call__(self, key: str, given: Mapping[Any, float]) -> Array:
        place, down = dict(given), self._names[0]
        depth = place.pop("below_surface", self.depth)
        self._forms.add(depth is not None)
        if len(self._forms) > 1 or (depth is not None and down in place):
            raise ScenarioError(
                f"{key}: below_surface stands in place of {down}; use only one in a table"
            )
        return vector(key, place if depth is None else place | {down: depth}, self._names)


def _shaped(key: str, table: Source | Receiver, grid: Grid, places: _Places) -> PointTable:
    if table.at:
        return PointTable(np.array([places(f"{key}.at", at) for at in table.at]))
    if table.line:
        start = places(f"{key}.line.from", table.line.start)
        end = places(f"{key}.line.to", table.line.to)
        return PointTable(np.linspace(start, end, table.line.count))
    if table.arc:
        return PointTable(_arc(f"{key}.arc", table.arc, grid, places))
    if table.array:
        array = transducers.elements(f"{key}.array", table.array, grid, places)
        weights = np.tile(array.areas / array.areas.sum(), (len(array.centres), 1))
        areas = {"area": np.full(len(weights), array.areas.sum())}
        return PointTable(array.centres, areas, Footprint(array.offsets, weights), array)
    if table.rectangle:
        points, area = transducers.rectangular(f"{key}.rectangle", table.rectangle, grid, places)
    else:
        surface = table.disc or table.bowl
        assert surface
        name = f"{key}.{table.given('disc', 'bowl')[0]}"
        points, area = transducers.circular(name, surface, grid, places)
    return PointTable(points, {"area": area})


def _wanted_columns(table: Source | Receiver) -> list[str]:
    """A key of the scenario overrules the columns that say the same."""
    if isinstance(table, Receiver):
        is_directed = "v_along" in (table.fields or ()) and not table.direction
        return [*LABELS, "area", *COLUMNS["direction"] * is_directed]
    wanted = ["delay"] * (table.delays is None) + ["weight"] * (table.weights is None)
    wanted += COLUMNS["direction"] * (table.kind == "force" and not table.direction)
    if table.kind == "moment":
        is_open = not table.given("tensor", "mechanism")
        wanted += ["moment", "rise_time", *(COLUMNS["tensor"] + COLUMNS["mechanism"]) * is_open]
    return wanted


def _listed(
    key: str,
    reference: ArrayReference,
    grid: Grid,
    inputs: Inputs,
    places: _Places,
    role: Literal["sources", "receivers"],
    wanted: list[str],
) -> PointTable:
    names = grid.names[int(places.depth is not None) :] or grid.names
    columns = dict(inputs.points(key, reference, names[::-1], role, wanted))
    if places.depth is not None:
        columns[grid.names[0]] = np.full(len(columns[names[0]]), places.depth)
    for name, values in columns.items():
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            row = np.argmin(np.isfinite(values))
            raise ScenarioError(f"{key}: {name} of point {row} is {values[row]}; correct it")
        if name in ("x", "y", "z") and name not in grid.names and np.ptp(values):
            raise ScenarioError(
                f"{key}: its {name} column varies, but the grid has no {name} axis; "
                "remove the column or add the axis"
            )
    positions = np.stack([columns[name] for name in grid.names], axis=1)
    return PointTable(positions, {k: v for k, v in columns.items() if k not in ("x", "y", "z")})


def _averaged(key: str, table: PointTable) -> PointTable:
    """Make one channel of all points, which lies at their centroid."""
    if "shot" in table.columns or table.footprint:
        raise ScenarioError(f"{key}.average: needs points that all shots share, and no array")
    areas = table.columns.get("area", np.ones(len(table.positions)))
    weights = areas / areas.sum()
    centre = weights @ table.positions
    footprint = Footprint((table.positions - centre)[None], weights[None])
    return PointTable(
        centre[None],
        {"area": areas.sum(keepdims=True)} if "area" in table.columns else {},
        footprint,
    )


def _fiber(
    key: str,
    table: Fiber,
    grid: Grid,
    inputs: Inputs,
    places: _Places,
    regions: Callable[[], Regions],
) -> PointTable:
    if isinstance(table.path, list):
        path = np.array([places(f"{key}.path", corner) for corner in table.path])
    else:
        path = _listed(f"{key}.path", table.path, grid, inputs, places, "receivers", []).positions
    if places.is_draped:
        path = draped(key, fiber.subdivided(path, grid.finest), regions())
    gauges = fiber.gauges(key, table, path)
    return PointTable(gauges.centres, footprint=Footprint(gauges.offsets, gauges.weights))


def _arc(key: str, table: Arc, grid: Grid, places: _Places) -> Array:
    """Return the points of an arc. A whole circle does not repeat its first point."""
    if len(grid.axes) == 1:
        raise ScenarioError(f"{key}: needs a grid with two axes or three; use at or line")
    plane = [*(table.plane or (grid.names[-1], grid.names[0]))]
    check_axes(f"{key}.plane", dict.fromkeys(plane), grid.names)
    if plane[0] == plane[1]:
        raise ScenarioError(f'{key}.plane: name two different axes, such as ["x", "y"]')
    first, last = table.angles
    angles = np.radians(np.linspace(first, last, table.count, endpoint=abs(last - first) != 360))
    points = np.tile(places(f"{key}.center", table.center), (table.count, 1))
    for name, along in zip(plane, (np.cos(angles), np.sin(angles)), strict=True):
        points[:, grid.names.index(name)] += table.radius * along
    return points
