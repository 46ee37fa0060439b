"""From a scenario to a plan: the one place where choices are made and bad input is refused."""

from wavesim.plan.base import Plan
from wavesim.plan.grid_run import make_plan

__all__ = ["Plan", "make_plan"]
