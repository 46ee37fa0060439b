"""Chooses the cheapest spacing, order and thickness of absorbing layer that meet the tolerance."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from wavesim.grid import accuracy, space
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
# The cost of a cell's update by the order, in 2D and otherwise. In 2D the higher orders lose
# temporal blocking. These hold for all devices, so that a scenario has the same grid everywhere.
_COSTS = {4: (0.9, 0.85), 8: (1.0, 1.0), 12: (1.9, 1.35), 16: (2.2, 1.8)}
_GRID_SHARE, _ECHO_SHARE = 0.7, 0.25  # of the tolerance
_THINNEST, _THICKEST = 10, 60  # of a PML, in cells
# Points per shortest wavelength at which cut cells err by about 1%. They converge at second order.
_CUT_POINTS = {"none": 0.0, "welded": 6.0, "sharp": 7.0}


def is_automatic(scenario: GridScenario) -> bool:
    return "auto" in (scenario.grid.spacing, scenario.grid.order)


def settled(scenario: GridScenario, chosen: Mapping[str, Any]) -> GridScenario:
    """Return the scenario with these choices in place of "auto"."""
    grid = scenario.grid.model_copy(update={key: chosen[key] for key in ("spacing", "order")})
    boundary = scenario.boundary.model_copy(update={"absorbing_cells": chosen["absorbing_cells"]})
    return scenario.model_copy(update={"grid": grid, "boundary": boundary})


def choose(scenario: GridScenario, read: Read) -> dict[str, Any]:
    """Judge the model on a coarse grid, and again on the chosen one, which may show more."""
    table, cells = scenario.grid, scenario.boundary.absorbing_cells
    lengths = [high - low for low, high in (table.extent or {}).values()]
    chosen: dict[str, Any] = {"spacing": table.spacing, "order": 2, "absorbing_cells": cells}
    if table.spacing != "auto":
        return _cheapest(scenario, *read(settled(scenario, chosen)))
    chosen["spacing"] = min(max(lengths) / _TRIAL_NODES[len(lengths)], min(lengths) / 4)
    known = None
    for _ in range(_MOST_ROUNDS):
        model, survey = read(settled(scenario, chosen))
        found = [1 / model.slowest, model.highest_frequency, _CUT_POINTS[model.grid.surfaces]]
        if known and all(now <= 1.02 * before for now, before in zip(found, known, strict=True)):
            break
        known, chosen = found, _cheapest(scenario, model, survey)
    return chosen


def _cheapest(scenario: GridScenario, model: Model, survey: Survey) -> dict[str, Any]:
    table, tolerance, axes = scenario.grid, scenario.accuracy.tolerance, len(model.grid.axes)
    model = replace(model, carried_spectra=list(model.spectra.values()))
    time, optimize = scenario.time, table.stencil != "taylor"
    duration = time.duration or (time.steps or 0) * (time.dt or 0)
    waves = accuracy.waves_of(
        scenario, model, survey, duration or 20 * model.cell_time * math.sqrt(time.steps or 1)
    )
    options = []
    for order in _COSTS if table.order == "auto" else [table.order]:
        stencil, spacing = Stencil(order, model.grid.stencil.staggered), table.spacing
        if spacing == "auto":
            spacing = min(axis.end - axis.origin for axis in model.grid.axes) / (order + 4)
            if waves:
                enough = accuracy.spacing_for(
                    model, waves, stencil, _GRID_SHARE * tolerance, optimize
                )
                points = _CUT_POINTS[model.grid.surfaces] * math.sqrt(0.01 / tolerance)
                spacing = min(
                    spacing, enough, model.slowest / model.highest_frequency / max(points, 1)
                )
            spacing = round_down(spacing, 3)
        chosen = {
            "spacing": spacing,
            "order": 2,
            "absorbing_cells": scenario.boundary.absorbing_cells,
        }
        grid = _grid(scenario, chosen, stencil)
        is_thick = (
            model.grid.has_supergrid or "absorbing_cells" in scenario.boundary.model_fields_set
        )
        for cells in (
            range(_THINNEST, _THICKEST + 1, 2) if table.spacing == "auto" and not is_thick else ()
        ):
            grid = _grid(scenario, chosen := chosen | {"absorbing_cells": cells}, stencil)
            echoes = (
                accuracy.grazing_echoes(model, grid, group, duration) for group in survey.receivers
            )
            echo = max((max(found.values(), default=0) for found in echoes), default=0)
            if max(echo, 10 ** (-0.35 * cells)) <= _ECHO_SHARE * tolerance:
                break
        if optimize:
            grid = replace(grid, stencil=accuracy.optimized_stencil(model, stencil, grid.coarsest))
        excess = (
            max(accuracy.misfit(waves, grid) / (_GRID_SHARE * tolerance), 1)
            if table.spacing != "auto"
            else 1
        )
        cost = _COSTS.get(order, (1, 1))[axes != 2] * grid.cells / stability.cfl_limit(grid, 1)
        fits = all(axis.cells > stencil.radius for axis in grid.axes)
        options.append((not fits, np.round(excess, 1), cost, chosen | {"order": order}))
    return min(options, key=lambda option: option[:3])[3]


def _grid(scenario: GridScenario, chosen: Mapping[str, Any], stencil: Stencil) -> Grid:
    given = settled(scenario, chosen)
    return replace(space.make_grid(given.grid, given.boundary, stencil.staggered), stencil=stencil)
