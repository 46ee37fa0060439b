"""The time step of a grid run."""

import math
from dataclasses import dataclass

from wavesim.physics import stability
from wavesim.physics.equations import Physics
from wavesim.physics.material import Material
from wavesim.plan import timing
from wavesim.plan.grid.accuracy import Accuracy
from wavesim.quantities import plural, quantity
from wavesim.scenario.tables import GridScenario

_ROUNDING = 1e-5  # of a bound that is computed in the run's precision


@dataclass(frozen=True)
class Time:
    dt: float
    steps: int
    facts: dict[str, str]


def plan_time(
    scenario: GridScenario, physics: Physics, material: Material, accuracy: Accuracy
) -> Time:
    grid, given, accurate = accuracy.grid, scenario.time.dt, accuracy.accurate_dt()
    sharp = material.unrelaxed()
    top_speed = float(sharp.vp.max())
    limit = uniform = stability.uniform_limit(grid, top_speed)
    enough = min(given or accurate / timing.SAFETY, uniform * (1 - _ROUNDING))
    if grid.staggered:
        coefficients = physics.coefficients(grid, sharp, uniform)
        bound = stability.bounded_limit(
            grid, physics.equation(grid, 0), coefficients, enough / uniform
        )
        limit = uniform * (1 if math.isclose(min(bound, 1), 1, rel_tol=_ROUNDING) else bound)

    if given:
        timing.check_dt(given, limit, top_speed)
        dt, reason = given, "as given"
    else:
        dt, reason = timing.choose_dt(limit, accurate, scenario.receivers)
    steps = timing.count_steps(scenario.time, dt)
    stated = ("" if limit == uniform else "at least ") + quantity(limit, "s")
    facts = {
        "dt": f"{quantity(dt, 's')}, {reason}; the stability limit is {stated}",
        "time": f"{plural(steps, 'step')}, to {quantity(steps * dt, 's')}",
    }
    return Time(dt, steps, facts)
