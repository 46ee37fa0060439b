"""The acquisition geometry: where the sources and receivers of each shot lie."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

from wavesim.arrays import Array
from wavesim.backends import host
from wavesim.errors import ScenarioError, collect, collect_each
from wavesim.geometry.positions import check_axes, describe, vector
from wavesim.grid.draping import draped
from wavesim.grid.medium import Medium
from wavesim.grid.regions import FILLING, Phase, Regions
from wavesim.inputs import Inputs
from wavesim.physics.grid import Grid
from wavesim.quantities import plural
from wavesim.scenario.base import numbered
from wavesim.scenario.survey import Arc, Bowl, Disc, Points, Receiver, Source
from wavesim.scenario.tables import GridScenario

_PITCH = 0.75  # between the points of a surface, in cells: too fine for the grid to resolve
_COPIES = 4  # of the positions of all shots, while they are checked


@dataclass(frozen=True)
class Survey:
    """Positions are (shot, point, axis), padded with NaN where shots differ in count."""

    shots: int
    sources: list[Array]
    receivers: list[Array]
    areas: list[Array | None]  # of the points of each source that is a surface
    shifts: list[Array]  # of each source, as (shot, axis)

    def __str__(self) -> str:
        sources = plural(sum(group.shape[1] for group in self.sources), "source")
        receivers = plural(sum(group.shape[1] for group in self.receivers), "receiver")
        return f"{plural(self.shots, 'shot')} of {sources} and {receivers}"


def place(
    scenario: GridScenario, grid: Grid, inputs: Inputs, regions: Callable[[], Regions]
) -> Survey:
    tables, given = _tables(scenario), scenario.shots.shift if scenario.shots else {}
    shift, *points_by_table = collect(
        partial(vector, "shots.shift", given, grid.names, 0),
        *(partial(_points, key, table, grid, inputs) for key, table in tables.items()),
    )
    found: dict[str, _Points] = dict(zip(tables, points_by_table, strict=True))
    labels = {key: np.unique(table.shot) for key, table in found.items() if table.shot is not None}
    shots = _count_shots(scenario, labels)

    placed, shifts = [], np.arange(shots)[:, None] * shift
    for key, (points, shot, _, is_draped) in found.items():
        if shot is not None:
            positions = _by_shot(points, np.searchsorted(labels[key], shot), shots)
        elif getattr(tables[key], "moves", True) and shift.any():
            host.check_memory(f"{key}: preparing the run", _COPIES * shots * points.nbytes)
            positions = points + shifts[:, None]
        else:
            positions = points[None]
        positions = draped(key, positions, regions()) if is_draped else positions
        placed.append(np.broadcast_to(positions, (shots, *positions.shape[1:])))
    sources = list(found.values())[: len(scenario.sources)]
    return Survey(
        shots,
        placed[: len(sources)],
        placed[len(sources) :],
        [table.areas for table in sources],
        [shifts * (table.shot is None) for table in sources],
    )


def check_inside(scenario: GridScenario, survey: Survey, grid: Grid) -> None:
    tables = groups(scenario, survey)
    collect_each(_check_inside, ((key, positions, grid) for key, _, positions in tables))


def check_in_material(scenario: GridScenario, survey: Survey, medium: Medium) -> None:
    def check(key: str, _: object, positions: Array) -> None:
        given = np.argwhere(~np.isnan(positions[..., 0]))
        phase = medium.at_points(positions[*given.T], False)[1]
        if phase.max(initial=0) >= Phase.VOID:
            first = int(np.argmax(phase >= Phase.VOID))
            owner = medium.regions.owners_at(positions[*given[[first]].T])[0, FILLING]
            what = (
                "void; move it, or give below_surface = 0.0 for its depth"
                if phase[first] == Phase.VOID
                else "rigid body; move it"
            )
            raise ScenarioError(
                f"{_which(key, positions, given[first], medium.regions.grid)} is inside "
                f"{medium.regions.keys[owner]}, a {what}"
            )

    if medium.regions.fillings.any():
        collect_each(check, groups(scenario, survey))


def groups(
    scenario: GridScenario, survey: Survey
) -> Iterator[tuple[str, Source | Receiver, Array]]:
    """Yield the key, table and positions of each group. Those common to all shots come once."""
    every = survey.sources + survey.receivers
    for (key, table), positions in zip(_tables(scenario).items(), every, strict=True):
        yield key, table, positions if positions.strides[0] else positions[:1]


def _tables(scenario: GridScenario) -> dict[str, Source | Receiver]:
    return {**numbered("sources", scenario.sources), **numbered("receivers", scenario.receivers)}


class _Points(NamedTuple):
    points: Array  # (point, axis)
    shot: Array | None = None  # of each point, if a table says
    areas: Array | None = None
    is_draped: bool = False  # whether depths count from the free surface


class _Places:
    """Reads the positions of one table, whose depths may be given as `below_surface`."""

    def __init__(self, table: Points, grid: Grid) -> None:
        self._depth, self._names, self._forms = table.below_surface, grid.names, set[bool]()

    @property
    def is_draped(self) -> bool:
        return self._depth is not None or True in self._forms

    def __call__(self, key: str, given: Mapping[Any, float]) -> Array:
        place, down = dict(given), self._names[0]
        depth = place.pop("below_surface", self._depth)
        self._forms.add(depth is not None)
        if len(self._forms) > 1 or (depth is not None and down in place):
            raise ScenarioError(
                f"{key}: below_surface stands in place of {down}; use only one in a table"
            )
        return vector(key, place if depth is None else place | {down: depth}, self._names)


def _points(key: str, table: Points, grid: Grid, inputs: Inputs) -> _Points:
    places = _Places(table, grid)
    return _read_points(key, table, grid, inputs, places)._replace(is_draped=places.is_draped)


def _read_points(key: str, table: Points, grid: Grid, inputs: Inputs, places: _Places) -> _Points:
    if table.at:
        return _Points(np.array([places(f"{key}.at", at) for at in table.at]))
    if table.line:
        start = places(f"{key}.line.from", table.line.start)
        end = places(f"{key}.line.to", table.line.to)
        return _Points(np.linspace(start, end, table.line.count))
    if table.arc:
        return _Points(_arc(f"{key}.arc", table.arc, grid, places))
    if surface := table.disc or table.bowl:
        points, areas = _surface(f"{key}.{table.given('disc', 'bowl')[0]}", surface, grid, places)
        return _Points(points, areas=areas)
    assert table.points
    names = grid.names[int(places.is_draped) :] or grid.names
    columns = inputs.points(f"{key}.points", table.points, names[::-1])
    if places.is_draped:
        columns = columns | {grid.names[0]: np.full(len(columns[names[0]]), table.below_surface)}
    for name, values in columns.items():
        if not np.isfinite(values).all():
            row = np.argmin(np.isfinite(values))
            raise ScenarioError(f"{key}.points: {name} of point {row} is {values[row]}; correct it")
        if name not in (*grid.names, "shot") and np.ptp(values):
            raise ScenarioError(
                f"{key}.points: its {name} column varies, but the grid has no {name} axis; "
                "remove the column or add the axis"
            )
    return _Points(np.stack([columns[name] for name in grid.names], axis=1), columns.get("shot"))


def _count_shots(scenario: GridScenario, labels: dict[str, Array]) -> int:
    count = scenario.shots.count if scenario.shots else None
    if not labels:
        return count or 1
    (first, expected), *others = labels.items()
    for key, found in others:
        if len(odd := np.setxor1d(found, expected)):
            raise ScenarioError(
                f"{key}.points and {first}.points must list the same shots; "
                f"only one of them has shot {odd[0]:g}"
            )
    if count and count != len(expected):
        raise ScenarioError(
            f"shots.count is {count}, but {first}.points has "
            f"{plural(len(expected), 'shot')}; make them agree, or remove [shots]"
        )
    return len(expected)


def _by_shot(points: Array, shot: Array, shots: int) -> Array:
    order, counts = np.argsort(shot, kind="stable"), np.bincount(shot)
    positions = np.full((shots, counts.max(), points.shape[1]), np.nan)
    positions[np.arange(counts.max()) < counts[:, None]] = points[order]
    return positions


def _check_inside(key: str, positions: Array, grid: Grid) -> None:
    for number, axis in enumerate(grid.axes):
        column = positions[..., number]
        if len(outside := np.argwhere(~axis.contains(column) & ~np.isnan(column))):
            which = _which(key, positions, outside[0], grid)
            raise ScenarioError(
                f"{which} is outside the grid, whose {axis} m; move it or enlarge the grid"
            )


def _which(key: str, positions: Array, index: Array, grid: Grid) -> str:
    shot, point = index
    of_shot = f" of shot {shot}" if len(positions) > 1 else ""
    return f"{key}: point {point}{of_shot}, at {describe(grid, positions[shot, point])},"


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


def _surface(key: str, table: Disc | Bowl, grid: Grid, places: _Places) -> tuple[Array, Array]:
    """Return quadrature points on a disc or bowl, and their areas: in 2D lengths, and in 1D one.

    The points lie on rings, at Gauss-Legendre distances from the middle.
    """
    name, place = ("apex", table.apex) if isinstance(table, Bowl) else ("center", table.center)
    middle = places(f"{key}.{name}", place)
    normal = places(f"{key}.facing", table.facing) - middle
    if not normal.any():
        raise ScenarioError(f"{key}.facing: is its own {name}; give a point in front of it")
    if len(grid.axes) == 1:
        return middle[None], np.ones(1)
    if table.diameter > math.hypot(*(axis.end - axis.origin for axis in grid.axes)):
        raise ScenarioError(f"{key}.diameter: {table.diameter:g} m is more than the grid holds")
    normal /= np.linalg.norm(normal)

    curvature = table.curvature_radius if isinstance(table, Bowl) else 0
    pitch = _PITCH * grid.finest
    rim = (
        curvature * math.asin(table.diameter / (2 * curvature)) if curvature else table.diameter / 2
    )
    rings = math.ceil(np.pi / 2 * rim / pitch) + 1
    host.check_memory(
        f"{key}: preparing the run", 16 * rings**2
    )  # for the eigenproblem in leggauss
    along, widths = leggauss(rings)
    along, widths = rim * (along + 1) / 2, rim * widths / 2
    radii = curvature * np.sin(along / curvature) if curvature else along
    heights = curvature * (1 - np.cos(along / curvature)) if curvature else 0 * along

    is_3d, tangents = len(grid.axes) == 3, _tangents(normal)
    points, areas = [], []
    for radius, height, width in zip(radii, heights, widths, strict=True):
        count = 4 * math.ceil(np.pi / 2 * radius / pitch) if is_3d else 2
        angles = 2 * np.pi * np.arange(count) / count
        outward = np.c_[np.cos(angles), np.sin(angles)][:, : len(tangents)] @ tangents
        points.append(middle + height * normal + radius * outward)
        areas.append(np.full(count, width * (2 * np.pi * radius / count if is_3d else 1)))
    return np.concatenate(points), np.concatenate(areas)


def _tangents(normal: Array) -> Array:
    """Return an orthonormal basis of the tangent plane, along the axes where it can be."""
    if len(normal) == 2:
        return np.array([[-normal[1], normal[0]]])
    first = np.cross(normal, np.eye(3)[np.argmin(np.abs(normal))])
    first /= np.linalg.norm(first)
    return np.array([first, np.cross(normal, first)])
