"""From a scenario to a plan: the one place where choices are made and bad input is refused."""

from collections.abc import Mapping
from typing import Any

from wavesim import backends
from wavesim.plan.base import ALONE, Plan, Sharing
from wavesim.scenario.tables import GridScenario, Scenario

__all__ = ["ALONE", "Plan", "Sharing", "make_plan"]


def make_plan(
    scenario: Scenario, backend: str, choices: Mapping[str, Any] | None, sharing: Sharing = ALONE
) -> Plan:
    """`choices` are those of the run that is being resumed, if any."""
    if isinstance(scenario, GridScenario):
        from wavesim.plan.grid.run import GridRun

        return GridRun(scenario, *backends.choose(backend), sharing).plan()
    from wavesim.plan.matrix.run import MatrixRun  # each kind loads only the libraries it needs

    return MatrixRun(scenario, *backends.choose(backend), choices or {}, sharing).plan()
