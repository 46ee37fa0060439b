"""Turns a scenario into a plan, and a plan into a stepper, for grids and for matrices."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from wavesim import backends
from wavesim.backends.base import Unavailable
from wavesim.errors import ScenarioError
from wavesim.grid.plan import GridPlan
from wavesim.grid.planner import plan_grid
from wavesim.grid.resampled import grid_stepper
from wavesim.inputs import Inputs
from wavesim.scenario import document
from wavesim.scenario.tables import GridScenario, MatrixScenario
from wavesim.scenario.validate import validate
from wavesim.solver.plan import Built, Choices, Plan, PlanOptions
from wavesim.solver.preparation import Preparation
from wavesim.solver.stepper import Stepper
from wavesim.subgrids import Subgrids
from wavesim.version import FORMAT_VERSION, __version__


def make_plan(given: document.Document, backend: str, options: PlanOptions | None = None) -> Plan:
    """Check a scenario, make every choice about its run, and issue the plan's warnings."""
    options, scenario = options or PlanOptions(), validate(given)
    inputs = Inputs(options.split)
    plan: Plan
    try:
        if isinstance(scenario, GridScenario):
            plan = plan_grid(scenario, *backends.choose(backend), options, inputs)
        else:
            from wavesim.matrix.planner import plan_matrix  # SciPy's solvers are slow to load

            plan = plan_matrix(scenario, *backends.choose(backend), options, inputs)
    except MemoryError as error:
        raise ScenarioError(
            f"the scenario's arrays do not fit in this computer's memory: {error}"
        ) from None
    except ScenarioError as error:
        for warning in dict.fromkeys(inputs.warnings):  # one of them may be the cause
            warnings.warn(warning, stacklevel=1)
        missing = document.missing_files(scenario)
        error.args = tuple(dict.fromkeys([*error.args, *missing]))
        raise error from None
    plan = replace(plan, warnings=[*inputs.warnings, *plan.warnings])
    for warning in plan.warnings:
        warnings.warn(warning, stacklevel=1)
    return plan


def build(plan: Plan, preparation: Preparation | None = None) -> Built:
    """Compile the plan's kernels, and put its arrays on the device."""
    backend = backends.load(plan.backend)
    expected: tuple[type[Exception], ...] = Unavailable, *backend.failures
    try:
        if isinstance(plan, GridPlan):
            return Built((Subgrids if plan.aperture else grid_stepper)(plan, backend), plan.choices)
        from wavesim.matrix.plan import MatrixPlan
        from wavesim.matrix.stepper import build_matrix

        assert isinstance(plan, MatrixPlan)
        return build_matrix(plan, backend, preparation or Preparation())
    except expected as error:
        raise ScenarioError(f"the {backend.name} back end cannot start: {error}") from error


def replace_input(plan: Plan, stepper: Stepper, table: Mapping[str, Any]) -> Plan:
    """Give a matrix run another [input] table, and return its new plan."""
    from wavesim.matrix.plan import MatrixPlan
    from wavesim.matrix.planner import plan_input
    from wavesim.matrix.stepper import MatrixStepper

    if not (isinstance(plan, MatrixPlan) and isinstance(stepper, MatrixStepper)):
        raise ScenarioError("input: only a scenario with an [operator] has one; a grid has sources")
    scenario = validate(document.obtain({"operator": plan.scenario.operator, "input": table}))
    assert isinstance(scenario, MatrixScenario)
    plan = plan_input(plan, scenario.input)
    for warning in *plan.warnings, *stepper.warnings_about(plan):
        warnings.warn(warning, stacklevel=3)
    stepper.set_input(plan)
    return plan


def result_attributes(plan: Plan, choices: Choices) -> dict[str, Any]:
    """Return the root attributes that every result has."""
    return {
        "format_version": FORMAT_VERSION,
        "wavesim_version": __version__,
        "scenario": document.to_toml(plan.scenario),
        "dt": plan.dt,
        "steps": plan.steps,
        "choices": json.dumps(choices),
    }
