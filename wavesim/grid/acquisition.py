"""The acquisition geometry: where the sources and receivers of each shot lie."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from wavesim.arrays import Array
from wavesim.backends import host
from wavesim.errors import ScenarioError, collect, collect_each
from wavesim.geometry.positions import describe, vector
from wavesim.grid import point_tables
from wavesim.grid.draping import draped
from wavesim.grid.medium import Medium
from wavesim.grid.point_tables import PointTable
from wavesim.grid.regions import FILLING, Phase, Regions
from wavesim.inputs import Inputs
from wavesim.physics.grid import Grid
from wavesim.quantities import plural
from wavesim.scenario.base import numbered
from wavesim.scenario.survey import Receiver, Source
from wavesim.scenario.tables import GridScenario

_COPIES = 4  # of the positions of all shots, while they are checked
_PADDING = {"channel": -1, "station": b""}  # where shots differ in count; else zero


@dataclass(frozen=True)
class Survey:
    """Positions are (shot, point, axis), padded with NaN where shots differ in count.

    Columns are (shot, point), with one row if all shots share it.
    """

    shots: int
    source_tables: Sequence[PointTable]
    receiver_tables: Sequence[PointTable]
    shifts: list[Array]  # of each source, as (shot, axis)
    shot_numbers: Array | None  # as the user's tables give them

    @property
    def sources(self) -> list[Array]:
        return [table.positions for table in self.source_tables]

    @property
    def receivers(self) -> list[Array]:
        return [table.positions for table in self.receiver_tables]

    def __str__(self) -> str:
        sources = plural(sum(group.shape[1] for group in self.sources), "source")
        receivers = plural(sum(group.shape[1] for group in self.receivers), "receiver")
        return f"{plural(self.shots, 'shot')} of {sources} and {receivers}"


def place(
    scenario: GridScenario,
    grid: Grid,
    inputs: Inputs,
    regions: Callable[[], Regions],
    numerics: int,
) -> Survey:
    tables, given = _tables(scenario), scenario.shots.shift if scenario.shots else {}
    shift, *read = collect(
        partial(vector, "shots.shift", given, grid.names, 0),
        *(partial(point_tables.read, *t, grid, inputs, regions, numerics) for t in tables.items()),
    )
    found: dict[str, PointTable] = dict(zip(tables, read, strict=True))
    labels = {key: np.unique(t.columns["shot"]) for key, t in found.items() if "shot" in t.columns}
    shots = _count_shots(scenario, found, labels)

    placed, shifts = [], np.arange(shots)[:, None] * shift
    for key, table in found.items():
        points, columns = table.positions, {k: v[None] for k, v in table.columns.items()}
        if key in labels:
            shot = np.searchsorted(labels[key], table.columns["shot"])
            positions = _by_shot(points, shot, np.nan)
            columns = {k: _by_shot(v, shot, _PADDING.get(k, 0)) for k, v in table.columns.items()}
        elif getattr(tables[key], "moves", True) and shift.any():
            host.check_memory(f"{key}: preparing the run", _COPIES * shots * points.nbytes)
            positions = points + shifts[:, None]
        else:
            positions = points[None]
        positions = draped(key, positions, regions()) if table.is_draped else positions
        positions = np.broadcast_to(positions, (shots, *positions.shape[1:]))
        placed.append(replace(table, positions=positions, columns=columns))
    count = len(scenario.sources)
    return Survey(
        shots,
        placed[:count],
        placed[count:],
        [shifts * ("shot" not in table.columns) for table in placed[:count]],
        next(iter(labels.values()), None),
    )


def check_inside(scenario: GridScenario, survey: Survey, grid: Grid) -> None:
    collect_each(_check_inside, ((*table, grid) for table in _quadratures(scenario, survey)))


def check_in_material(scenario: GridScenario, survey: Survey, medium: Medium) -> None:
    def check(key: str, positions: Array, each: int) -> None:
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
                f"{_which(key, positions, given[first], each, medium.regions.grid)} is inside "
                f"{medium.regions.keys[owner]}, a {what}"
            )

    if medium.regions.fillings.any():
        collect_each(check, _quadratures(scenario, survey))


def groups(
    scenario: GridScenario, survey: Survey
) -> Iterator[tuple[str, Source | Receiver, Array]]:
    """Yield the key, table and positions of each group. Those common to all shots come once."""
    every = survey.sources + survey.receivers
    for (key, table), positions in zip(_tables(scenario).items(), every, strict=True):
        yield key, table, positions if positions.strides[0] else positions[:1]


def _tables(scenario: GridScenario) -> dict[str, Source | Receiver]:
    return {**numbered("sources", scenario.sources), **numbered("receivers", scenario.receivers)}


def _quadratures(scenario: GridScenario, survey: Survey) -> Iterator[tuple[str, Array, int]]:
    """Yield each group's key, the places that it touches, and how many belong to each point."""
    tables = *survey.source_tables, *survey.receiver_tables
    for (key, _, positions), table in zip(groups(scenario, survey), tables, strict=True):
        places = table.footprint.nodes(positions) if table.footprint else positions
        yield key, places, places.shape[1] // positions.shape[1]


def _count_shots(
    scenario: GridScenario, found: dict[str, PointTable], labels: dict[str, Array]
) -> int:
    listed = list(labels.items())
    for key, numbers in listed[1:]:
        if len(odd := np.setxor1d(numbers, listed[0][1])):
            raise ScenarioError(
                f"{key}.points and {listed[0][0]}.points must list the same shots; "
                f"only one of them has shot {odd[0]:g}"
            )
    counts = {f"{key}.points": len(numbers) for key, numbers in listed[:1]}
    for key, table in numbered("sources", scenario.sources).items():
        if table.beams:
            counts[f"{key}.{table.given('steer', 'focus')[0]}"] = table.beams
        if (recorded := found[key].recorded) and recorded.samples.shape[1] > 1:
            counts[f"{key}.time_reversal"] = recorded.samples.shape[1]
    count = scenario.shots.count if scenario.shots else None
    first, expected = next(iter(counts.items()), ("", count or 1))
    if count and count != expected:
        raise ScenarioError(
            f"shots.count is {count}, but {first} has "
            f"{plural(expected, 'shot')}; make them agree, or remove [shots]"
        )
    for key, other in counts.items():
        if other != expected:
            raise ScenarioError(
                f"{key} has {plural(other, 'shot')}, but {first} has {expected}; make them agree"
            )
    return expected


def _by_shot(values: Array, shot: Array, padding: object) -> Array:
    order, counts = np.argsort(shot, kind="stable"), np.bincount(shot)
    arranged = np.full((len(counts), counts.max(), *values.shape[1:]), padding, values.dtype)
    arranged[np.arange(counts.max()) < counts[:, None]] = values[order]
    return arranged


def _check_inside(key: str, positions: Array, each: int, grid: Grid) -> None:
    for number, axis in enumerate(grid.axes):
        column = positions[..., number]
        if len(outside := np.argwhere(~axis.contains(column) & ~np.isnan(column))):
            which = _which(key, positions, outside[0], each, grid)
            raise ScenarioError(
                f"{which} is outside the grid, whose {axis} m; move it or enlarge the grid"
            )


def _which(key: str, positions: Array, index: Array, each: int, grid: Grid) -> str:
    shot, place = index
    which = (
        f"{'part of ' * (each > 1)}point {place // each}{f' of shot {shot}' * (len(positions) > 1)}"
    )
    return f"{key}: {which}, at {describe(grid, positions[shot, place])},"
