"""Estimates the error of each output, by running one shot again on a grid that is twice as fine."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wavesim.arrays import Array, widened
from wavesim.backends import host
from wavesim.errors import ScenarioError
from wavesim.grid.plan import GridPlan
from wavesim.physics import sources
from wavesim.physics.grid import Axis
from wavesim.physics.interpolation import RADIUS
from wavesim.physics.sources import SourceGroup
from wavesim.planning import make_plan
from wavesim.quantities import plural
from wavesim.scenario import document
from wavesim.scenario.document import Document
from wavesim.scenario.tables import GridScenario
from wavesim.simulation import PlannedShot, check_shot
from wavesim.solver.plan import PlanOptions
from wavesim.solver.stepper import Area

_FAINT = 1e-3  # a trace or frame with less of the strongest one's norm is not counted as the worst
_MOST_ABSORBING_CELLS = 1000


class Estimate(NamedTuple):
    """Relative L2 misfits. They are None for an output that is zero."""

    error: float | None
    worst: float | None  # of any one part
    part: str  # what the parts are: "receiver", "frame", "frequency", or "" if there is only one
    worst_index: int | None


def estimate_errors(
    given: Document, backend: str, shot: int, announce: Callable[[str], None]
) -> dict[str, Estimate]:
    """Return an estimate for each output, by its path in a result."""
    given = document.without_aperture(given)  # both runs take the whole grid
    plan = make_plan(given, backend, PlanOptions(interactive=True))
    if not (isinstance(plan, GridPlan) and isinstance(scenario := plan.scenario, GridScenario)):
        raise ScenarioError("converge refines a grid, and this scenario has matrices instead")
    check_shot(plan, shot)
    finer = _finer_plan(given, plan)
    host.check_memory(
        "converge: keeping the outputs of both runs", 2 * plan.contents.nbytes // plan.shots
    )
    stores = []
    for name, run in ("the scenario's grid", plan), ("the finer grid", finer):
        announce(f"shot {shot} on {name}: {run.cells:,} cells, {plural(run.steps, 'step')}")
        stores.append(PlannedShot(run, shot).outputs())
    coarse, fine = stores
    # By Richardson's rule. Leapfrog converges at second order, and a staircase only at first.
    order = 1 if scenario.medium.regions and scenario.medium.sampling == "nodes" else 2
    factor = 1 / (1 - 2**-order)
    return {
        path: _compare(
            coarse.read(path)[row],
            fine.read(path)[row],
            part,
            counts,
            factor,
        )
        for path, row, part, counts in _outputs(plan, shot)
    }


def _finer_plan(given: Document, plan: GridPlan) -> GridPlan:
    """Keep the fit of Q, so that the medium stays the same."""
    same = "numerics", "relaxation", "shear_artefact", "elliptic_caps"
    kept = {key: made for key, made in plan.choices.items() if key in same}
    if grid := plan.choices.get("grid"):
        kept["grid"] = grid | {"absorbing_cells": 2 * grid["absorbing_cells"]}
    options = PlanOptions(kept, interactive=True, is_refined=True)
    # The CFL limit at a jump in density may shrink by a little more than the spacing.
    for substeps in 2, 3:
        try:
            with warnings.catch_warnings(action="ignore"):  # the first plan has issued them
                finer = make_plan(_with_substeps(given, plan, substeps), plan.backend, options)
        except ScenarioError as error:
            causes = error.args
        else:
            assert isinstance(finer, GridPlan)
            return replace(finer, sources=[_same_source(s, plan, finer) for s in plan.sources])
    raise ScenarioError(*(f"on a grid twice as fine, {cause}" for cause in causes))


def _same_source(source: SourceGroup, plan: GridPlan, finer: GridPlan) -> SourceGroup:
    """Keep its strength and its focus, which depend on the medium at the nearest node."""
    one = np.ones(1)
    before, after = (
        sources.strengths(p.program.layout.grid, source.kind, None, one, 0 * one, one)
        for p in (plan, finer)
    )
    return replace(source, weights=source.weights * (after / before))


def _with_substeps(given: Document, plan: GridPlan, count: int) -> Document:
    """Return the scenario whose outputs, on the refined grid, lie where and when the plan's do."""
    scenario, axes = plan.scenario, plan.program.layout.grid.axes
    time = {"dt": plan.dt / count, "steps": plan.steps * count}
    finer = document.obtain(given) | {
        "time": time | {"dispersion_correction": bool(plan.transform)}
    }
    assert isinstance(scenario, GridScenario)
    cells = min(2 * scenario.boundary.absorbing_cells, _MOST_ABSORBING_CELLS)
    document.assign(finer, "boundary.absorbing_cells", cells)
    for number, table in enumerate(scenario.receivers):
        if not table.interval:
            document.assign(
                finer, f"receivers.{number}.every_steps", count * (table.every_steps or 1)
            )

    def area(request: Area) -> dict[str, Any]:
        ends = (
            a.coordinates[nodes][[0, -1]] for a, nodes in zip(axes, request.window, strict=True)
        )
        return {
            "name": request.name,
            "fields": list(request.fields),
            "shots": list(request.shots),
            "stride": 2 * request.window[0].step,
            "window": {axis.name: pair.tolist() for axis, pair in zip(axes, ends, strict=True)},
        }

    finer["snapshots"] = [
        area(request) | {"times": request.times.tolist()}
        for request in plan.snapshots
        if len(request.steps)
    ]
    finer["maps"] = [
        table.model_dump(exclude_none=True) | area(request)
        for table, request in zip(scenario.maps, plan.maps, strict=True)
    ]
    return finer


def _outputs(plan: GridPlan, shot: int) -> Iterator[tuple[str, int, str, Array]]:
    """Yield each output's path, the shot's row in it, what its parts are, and which places count.

    The field of a source is singular or jumps, and converges only beyond its interpolation stencil.
    Receivers on a disc do count, since that is how a transducer listens.
    """
    grid = plan.program.layout.grid

    def is_near(axis: Axis, places: Array, x: float) -> Array:
        cells = (places - x) / axis.spacing
        cells = (cells + axis.nodes / 2) % axis.nodes - axis.nodes / 2 if axis.periodic else cells
        return np.asarray(np.abs(cells) < RADIUS)

    for group in plan.recording.receivers[: len(plan.scenario.receivers)]:
        counts = ~np.isnan((positions := group.positions[shot])[:, 0])
        for point in (p for s in plan.sources if not s.is_surface for p in s.positions[shot]):
            counts &= ~np.all(list(map(is_near, grid.axes, positions.T, point)), axis=0)
        for field in group.fields:
            yield f"traces/{group.name}/{field}", shot, "receiver", counts
    areas: list[tuple[str, Area, str]] = [
        *(("snapshots", frames, "frame") for frames in plan.snapshots if len(frames.steps)),
        *(("maps", request, "frequency" * bool(request.frequencies)) for request in plan.maps),
    ]
    for kind, request, part in (area for area in areas if shot in area[1].shots):
        counts = np.ones(request.shape, bool)
        places = [a.coordinates[nodes] for a, nodes in zip(grid.axes, request.window, strict=True)]
        for point in (point for source in plan.sources for point in source.positions[shot]):
            counts[np.ix_(*map(is_near, grid.axes, places, point))] = False
        for field in request.fields:
            yield f"{kind}/{request.name}/{field}", request.shots.index(shot), part, counts


def _compare(coarse: Array, fine: Array, part: str, counts: Array, factor: float) -> Estimate:
    if part == "receiver":
        coarse, fine = coarse[: len(fine)], fine[: len(coarse)]
        coarse, fine = (values.T * counts[:, None] for values in (coarse, fine))
        counts = np.ones(coarse.shape[1:], bool)
    elif not part:
        coarse, fine = coarse[None], fine[None]
    pairs = (
        np.array(pair, widened(fine.dtype))[:, counts] for pair in zip(coarse, fine, strict=True)
    )
    misses, sizes = np.transpose([(np.linalg.norm(a - b), np.linalg.norm(b)) for a, b in pairs])
    if not sizes.any():
        return Estimate(None, None, part, None)
    each = factor * misses / np.where(sizes > _FAINT * sizes.max(), sizes, np.inf)
    error = factor * np.linalg.norm(misses) / np.linalg.norm(sizes)
    return Estimate(float(error), float(each.max()), part, int(each.argmax()))
