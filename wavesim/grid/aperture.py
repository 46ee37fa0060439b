"""Cuts the part that a shot needs out of a long model, for `shots.aperture`.

Such a part is a *subgrid*. All subgrids have one shape, so that they share their kernels. They
start at multiples of a stride, so that neighbouring shots share a subgrid and can form a batch.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from wavesim.arrays import Array, in_window
from wavesim.errors import ScenarioError
from wavesim.geometry.positions import check_axes
from wavesim.grid import absorbing, space
from wavesim.grid.acquisition import Survey
from wavesim.grid.model import Model, fill_grid
from wavesim.grid.recording import Recording, map_series
from wavesim.grid.sampling import Sampling
from wavesim.scenario.tables import GridScenario
from wavesim.solver.plan import Choices
from wavesim.solver.stepper import Area
from wavesim.split import indices_within

A = TypeVar("A", bound=Area)
_STRIDES = 8  # within the aperture


@dataclass(frozen=True)
class Aperture:
    """The whole model and its outputs, and the subgrid of each shot."""

    model: Model
    sampling: Sampling
    starts: Array  # the first node, as (shot, axis)
    shape: tuple[int, ...]

    @property
    def first_shots(self) -> list[int]:
        """The first of each series of shots that share a subgrid."""
        return np.flatnonzero(np.diff(self.starts, axis=0, prepend=-1).any(axis=1)).tolist()

    def series_of(self, shot: int) -> range:
        ends = [*self.first_shots, len(self.starts)]
        after = int(np.searchsorted(ends, shot, "right"))
        return range(ends[after - 1], ends[after])

    def nodes(self, shot: int) -> tuple[slice, ...]:
        return tuple(
            map(slice, self.starts[shot].tolist(), (self.starts[shot] + self.shape).tolist())
        )


def find(model: Model, sampling: Sampling, survey: Survey) -> Aperture | None:
    """Return None if every shot needs the whole grid."""
    grid, shots = model.grid, sampling.scenario.shots
    if not (shots and shots.aperture):
        return None
    check_axes("shots.aperture", shots.aperture, grid.names)
    if not (survey.sources or survey.receivers):
        raise ScenarioError("shots.aperture: counts from sources and receivers; add some")
    starts, shape = np.zeros((survey.shots, len(grid.axes)), int), list(grid.shape)
    for name, distance in shots.aperture.items():
        axis, number = grid[name], grid.names.index(name)
        if axis.periodic:
            raise ScenarioError(f"shots.aperture.{name}: that axis is periodic; remove it")
        reach = min(math.ceil(distance / axis.spacing), axis.nodes)
        reach, stride = max(reach, grid.stencil.order), max(reach // _STRIDES, 1)
        places = [axis.locate(group[..., number]) for group in survey.sources + survey.receivers]
        low = np.fmin.reduce([np.fmin.reduce(group, axis=1) for group in places]) - reach
        high = np.fmax.reduce([np.fmax.reduce(group, axis=1) for group in places]) + reach
        first = np.maximum(low // stride * stride, 0)
        shape[number] = int((np.minimum(np.ceil(high) + 1, axis.nodes) - first).max())
        starts[:, number] = np.minimum(first, axis.nodes - shape[number])
    return None if tuple(shape) == grid.shape else Aperture(model, sampling, starts, tuple(shape))


def cut_out(aperture: Aperture, shot: int, choices: Choices) -> tuple[Model, Sampling]:
    """Return the model and the outputs on a shot's subgrid. Where it is cut, it absorbs."""
    whole, sampling, nodes = aperture.model, aperture.sampling, aperture.nodes(shot)
    scenario = _scenario(sampling.scenario, whole, nodes)

    def part(values: Array) -> Array:
        return in_window(values, nodes)

    grid = space.make_grid(scenario.grid, scenario.boundary, whole.equation.staggered)
    given = [
        {k: g._replace(values=part(g.values)) for k, g in t.items()} for t in whole.medium.given
    ]
    choices, regions = dict(choices), whole.medium.regions.on(grid)
    medium, speeds, grid, cut = fill_grid(
        whole.equation, grid, regions, given, scenario.boundary, choices, []
    )
    grid = absorbing.fit_to_waves(grid, whole.longest_wavelength, choices)
    model = replace(
        whole,
        grid=replace(grid, stencil=whole.grid.stencil),
        material=replace(medium.nodal, relaxation=whole.material.relaxation),
        medium=medium,
        cut=cut,
        speeds=speeds,
        initial={name: part(values) for name, values in whole.initial.items()},
        cap_shares=None if whole.cap_shares is None else part(whole.cap_shares),
    )
    record = sampling.recording
    series = [s for s in record.series if not s.reduced_to]
    for old in record.series:
        for request in _within([old.reduced_to] if old.reduced_to else [], nodes):
            series.append(map_series(request, model.grid, len(aperture.starts), old.resampling))
    receivers = [s.group for s in series] if record.series else record.receivers
    areas = _within(record.snapshots, nodes), _within(record.maps, nodes)
    return model, replace(
        sampling,
        scenario=scenario,
        snapshots=_within(sampling.snapshots, nodes),
        maps=_within(sampling.maps, nodes),
        recording=Recording(record.steps, receivers, *areas, series, record.resamplings),
    )


def overlap(window: Sequence[slice], nodes: Sequence[slice]) -> tuple[slice, ...]:
    """Return the indices of those nodes of a window that lie in a subgrid."""
    found = (
        indices_within(range(own.start, own.stop, own.step), range(span.start, span.stop))
        for own, span in zip(window, nodes, strict=True)
    )
    return tuple(slice(indices.start, indices.stop) for indices in found)


def _within(areas: Sequence[A], nodes: Sequence[slice]) -> list[A]:
    """Give each area its window within the subgrid, and drop those that lie outside."""
    found = []
    for area in areas:
        parts = zip(area.window, overlap(area.window, nodes), nodes, strict=True)
        kept = [range(w.start - n.start, w.stop - n.start, w.step)[part] for w, part, n in parts]
        if all(kept):
            found.append(
                replace(area, window=tuple(slice(k.start, k[-1] + 1, k.step) for k in kept))
            )
    return found


def _scenario(scenario: GridScenario, whole: Model, nodes: Sequence[slice]) -> GridScenario:
    axes = list(zip(whole.grid.axes, nodes, strict=True))
    grid = {
        "extent": None,
        "shape": {axis.name: span.stop - span.start for axis, span in axes},
        "spacing": {axis.name: axis.spacing for axis, _ in axes},
        "origin": {axis.name: axis.origin + span.start * axis.spacing for axis, span in axes},
    }
    sides = {f"{axis.name}_min": "absorbing" for axis, span in axes if span.start}
    sides |= {f"{axis.name}_max": "absorbing" for axis, span in axes if span.stop < axis.nodes}
    return scenario.model_copy(
        update={
            "grid": scenario.grid.model_copy(update=grid),
            "boundary": scenario.boundary.model_copy(update=sides),
        }
    )
