"""Chooses the cheapest spacing, order and thickness of absorbing layer that meet the tolerance."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from wavesim.errors import ScenarioError
from wavesim.grid import accuracy, space
from wavesim.grid.accuracy import Predictor
from wavesim.grid.acquisition import Survey
from wavesim.grid.model import Model
from wavesim.physics import stability
from wavesim.physics.grid import Grid
from wavesim.physics.stencils import Stencil
from wavesim.quantities import round_down
from wavesim.scenario.tables import GridScenario

# Reads the model and the survey of a scenario whose grid is settled.
Read = Callable[[GridScenario], tuple[Model, Survey]]

_TRIAL_NODES = {1: 2048, 2: 160, 3: 40}  # along the longest axis, for a first look at the model
_MOST_ROUNDS = 4
_SETTLED = 0.92, 1.15  # the ratios of two spacings in a row at which the search ends
# The cost of a cell's update on an H100, by the order: in 1D and 2D, in 3D, and on a large 2D grid,
# where the higher orders lose temporal blocking. They are used for all devices, so that a scenario
# has the same grid everywhere.
_COSTS = {4: (0.9, 0.85, 0.9), 8: (1.0, 1.0, 1.0), 12: (1.25, 1.55, 2.5), 16: (1.45, 2.1, 3.0)}
_LARGE_CELLS = 1_000_000
_ECHO_SHARE = 0.25  # of the tolerance
_THINNEST, _THICKEST = 10, 60  # of a PML, in cells
# Points per shortest wavelength at which cut cells err by about 1%. They converge at second order.
_CUT_POINTS = {"none": 0.0, "welded": 6.0, "sharp": 7.0}
_JUMP_POINTS = 5.0, 10.0  # the same for a filtered jump, on a plain and on a staggered grid
_AVERAGED_POINTS = 3.5  # the same for a smooth model that is averaged to staggered positions


def is_automatic(scenario: GridScenario) -> bool:
    return "auto" in (scenario.grid.spacing, scenario.grid.order)


def settled(scenario: GridScenario, chosen: Mapping[str, Any]) -> GridScenario:
    """Return the scenario with these choices in place of "auto"."""
    grid = scenario.grid.model_copy(update={key: chosen[key] for key in ("spacing", "order")})
    boundary = scenario.boundary.model_copy(update={"absorbing_cells": chosen["absorbing_cells"]})
    return scenario.model_copy(update={"grid": grid, "boundary": boundary})


def choose(scenario: GridScenario, read: Read) -> dict[str, Any]:
    """Judge the model on a coarse grid, and again on the chosen one, which may show more.

    A solid's boundary may be a cut surface on one grid and have its SBP closure on the next. If
    that does not settle, the finer of the two is taken.
    """
    table, cells = scenario.grid, scenario.boundary.absorbing_cells
    lengths = [high - low for low, high in (table.extent or {}).values()]
    chosen: dict[str, Any] = {"spacing": table.spacing, "order": 2, "absorbing_cells": cells}
    if table.spacing != "auto":
        return _cheapest(scenario, *read(settled(scenario, chosen)))
    chosen["spacing"] = min(max(lengths) / _TRIAL_NODES[len(lengths)], min(lengths) / 4)
    known, cut, earlier = None, list[str | None](), chosen
    for _ in range(_MOST_ROUNDS):
        model, survey = read(settled(scenario, chosen))
        found = [1 / model.slowest, model.highest_frequency, _least_points(model)]
        was_cut, cut = cut, [side.cut for axis in model.grid.axes for side in axis.boundaries]
        is_known = known and cut == was_cut and np.all(np.array(found) <= 1.02 * np.array(known))
        if is_known and not model.cut:
            return chosen
        known, earlier, chosen = found, chosen, _cheapest(scenario, model, survey)
        # The distances from the points to the interfaces are only known to a cell.
        if is_known and _SETTLED[0] < chosen["spacing"] / earlier["spacing"] < _SETTLED[1]:
            return earlier
    return min(earlier, chosen, key=lambda choice: choice["spacing"])


def _cheapest(scenario: GridScenario, model: Model, survey: Survey) -> dict[str, Any]:
    """Take the cheapest of the orders that meet the tolerance, or that come nearest to it."""
    table, time, allowed = (
        scenario.grid,
        scenario.time,
        accuracy.SHARE * scenario.accuracy.attainable,
    )
    if not (duration := time.duration or (time.steps or 0) * (time.dt or 0)):
        raise ScenarioError('time.steps: "auto" in [grid] needs the time to cover; give duration')
    model = replace(model, carried_spectra=list(model.spectra.values()))  # the grid is yet to come
    predictor, options = Predictor(scenario, model, survey, duration), []
    for order in _COSTS if table.order == "auto" else [table.order]:
        stencil = Stencil(order, model.grid.stencil.staggered)
        chosen = {
            "spacing": table.spacing,
            "order": order,
            "absorbing_cells": scenario.boundary.absorbing_cells,
        }
        if table.spacing == "auto":
            chosen["spacing"] = _spacing(model, predictor, stencil, scenario.accuracy.attainable)
            if "absorbing_cells" not in scenario.boundary.model_fields_set:
                chosen["absorbing_cells"] = _layer_cells(scenario, chosen, model, survey, duration)
        grid = _grid(scenario, chosen)
        grid = replace(grid, stencil=predictor.weights(stencil, grid.coarsest))
        is_too_small = any(axis.cells <= stencil.radius for axis in grid.axes)
        excess = 1 if table.spacing == "auto" else max(predictor.misfit(grid) / allowed, 1)
        is_blocked = (
            len(grid.axes) == 2 and grid.cells > _LARGE_CELLS and not model.speeds.slowest_s.any()
        )
        cost = _COSTS.get(order, _COSTS[8])[2 if is_blocked else len(grid.axes) == 3]
        work = cost * grid.cells / stability.cfl_limit(grid, 1)
        options.append(((is_too_small, round(excess, 1), work), chosen))
    return min(options, key=lambda option: option[0])[1]


def _spacing(model: Model, predictor: Predictor, stencil: Stencil, tolerance: float) -> float:
    spacing = min(axis.end - axis.origin for axis in model.grid.axes) / (stencil.order + 4)
    if predictor.waves:
        points = max(_least_points(model) * math.sqrt(0.01 / tolerance), 1)
        for_surfaces = model.slowest / (model.highest_frequency * points)
        spacing = min(
            spacing, for_surfaces, predictor.spacing_for(stencil, accuracy.SHARE * tolerance)
        )
    return round_down(spacing, 3)


def _least_points(model: Model) -> float:
    is_averaged = model.grid.stencil.staggered and any(map(np.ptp, model.material.arrays))
    at_jumps = model.has_jumps * _JUMP_POINTS[model.grid.stencil.staggered]
    return max(_CUT_POINTS[model.grid.surfaces], _AVERAGED_POINTS * is_averaged, at_jumps)


def _layer_cells(
    scenario: GridScenario, chosen: Mapping[str, Any], model: Model, survey: Survey, duration: float
) -> int:
    """Return the fewest whose echoes are small, at normal and at grazing incidence."""
    allowed = _ECHO_SHARE * scenario.accuracy.attainable
    if model.grid.has_supergrid:  # which adds cells of its own, and echoes 1e-3 at worst with 20
        return int(
            np.clip(round(_THINNEST - 14 * math.log10(allowed / 0.0025)), _THINNEST, _THICKEST)
        )
    for cells in range(_THINNEST, _THICKEST + 1, 2):
        grid = _grid(scenario, {**chosen, "absorbing_cells": cells})
        found = (
            accuracy.grazing_echoes(model, grid, group, duration) for group in survey.receivers
        )
        if (
            max([10 ** (-0.3 * cells), *(e for echoes in found for e in echoes.values())])
            <= allowed
        ):
            break
    return cells


def _grid(scenario: GridScenario, chosen: Mapping[str, Any]) -> Grid:
    """Order 2 fits any grid."""
    given = settled(scenario, {**chosen, "order": 2})
    return space.make_grid(given.grid, given.boundary, staggered=False)
