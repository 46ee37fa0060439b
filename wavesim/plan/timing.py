"""The time step, and how many of them."""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction

from wavesim.errors import ScenarioError
from wavesim.quantities import round_down
from wavesim.scenario.outputs import Time, Traces

MOST_STEPS = 2**31 - 1024

SAFETY = 0.95  # of the stability limit
_EXACT = 1e-6  # in steps: this close to a whole number counts as one


def choose_dt(limit: float, accurate: float, receivers: Sequence[Traces]) -> tuple[float, str]:
    """The longest step that is stable, accurate and fits the traces, and what held it back."""
    wanted, reason = min((SAFETY * limit, "stability"), (accurate, "accuracy"))
    intervals = [_fraction(each.interval) for each in receivers if each.interval]
    if not intervals:
        return round_down(wanted, 2), f"chosen for {reason}"
    common = functools.reduce(_common_divisor, intervals)
    if common < min(wanted, float(min(intervals))) / 10:
        raise ScenarioError(
            f"receivers: their sample intervals share only the tiny step {float(common):.3g} s; "
            "make them multiples of one another, or use every_steps"
        )
    dt = float(common / math.ceil(common / Fraction(wanted)))
    return dt, f"chosen for {reason} and to divide the trace interval"


def check_dt(dt: float, limit: float, top_speed: float) -> None:
    if dt > limit:
        raise ScenarioError(
            f"time.dt = {dt:.6g} s is unstable: the limit is {round_down(limit, 5):g} s on this "
            f"grid at up to {top_speed:g} m/s; use less, or leave dt out to have it chosen"
        )


def count_steps(time: Time, dt: float) -> int:
    """A duration is covered in full."""
    steps = time.steps or max(math.ceil((time.duration or 0) / dt - _EXACT), 1)
    if steps > MOST_STEPS:
        raise ScenarioError(
            f"time.duration takes {steps:.3g} steps of {dt:.3g} s, and {MOST_STEPS:.3g} is the "
            "most; check that lengths are in metres and times in seconds"
        )
    return steps


def steps_between_samples(key: str, table: Traces, dt: float) -> int:
    if table.interval is None:
        return table.every_steps or 1
    ratio = table.interval / dt
    if round(ratio) < 1 or abs(ratio - round(ratio)) > _EXACT * ratio:
        raise ScenarioError(
            f"{key}: its samples, {table.interval:.6g} s apart, do not fall on steps of "
            f"{dt:.6g} s; set time.dt = {table.interval / math.ceil(ratio):.10g}, "
            "leave dt out, or use every_steps"
        )
    return min(round(ratio), MOST_STEPS + 1)


def _fraction(value: float) -> Fraction:
    """The simple fraction that a float stands for, such as 1/44100."""
    scale = Fraction(10) ** math.floor(math.log10(value))
    return (Fraction(value) / scale).limit_denominator(10**7) * scale


def _common_divisor(a: Fraction, b: Fraction) -> Fraction:
    return Fraction(math.gcd(a.numerator, b.numerator), math.lcm(a.denominator, b.denominator))
