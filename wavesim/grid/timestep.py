"""Chooses the time step: within the CFL limit, accurate, and a divisor of the trace intervals."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from wavesim.errors import ScenarioError
from wavesim.grid.model import Model
from wavesim.grid.regions import Phase
from wavesim.physics import stability
from wavesim.physics.equations.base import Material
from wavesim.quantities import quantity, round_down
from wavesim.scenario.outputs import Traces

_SAFETY = 0.95  # the largest share of the CFL limit that an automatic step takes
# The same for the limit of the fastest material in cut cells. An averaged interface is a little
# faster than that, and small cells beside a sharp surface need less lifting at a shorter step.
CUT_SAFETY = {"none": 1.0, "welded": 0.85, "sharp": 0.78}
_LEAST_SHARE = 0.7  # of that limit, in a corrected run of a solid
_MARGIN = (
    0.99  # the largest share of the CFL limit for a given step, if the weights are to be optimized
)
_WEAKER = 0.7, 0.5, 0.25, 0.1, 0.03  # shares of a supergrid layer's usual dissipation
_LIMP = 0.01  # a factor of the speeds that takes a node out of the stability bound
_ROUNDING = 1e-5  # of a bound that is computed in the run's precision


class TimeStep(NamedTuple):
    dt: float
    speed: float  # for which the absorbing layers are tuned
    reason: str  # "stability" or "accuracy", or "" if it is given
    remark: str
    about_limit: str

    def __str__(self) -> str:
        chosen = f"chosen for {self.reason}" if self.reason else "as given"
        return f"{quantity(self.dt, 's')}, {chosen}{self.remark}; {self.about_limit}"


def choose(
    model: Model,
    given: float | None,
    accurate: float,
    receivers: Sequence[Traces],
    find_limit: bool,
    may_resample: bool = False,
    digits: int = 2,
) -> TimeStep:
    """Check a given dt, or choose one that is stable and at most `accurate`.

    Unless `find_limit` is set, the bound on the CFL limit is refined only until it allows that dt.
    """
    in_cut_cells = CUT_SAFETY[model.grid.surfaces] * cut_limit(model)
    wanted = math.inf if find_limit else given or min(accurate, in_cut_cells) / _SAFETY
    limits, speed = _Limits(model, wanted), model.fastest
    limit = limits.at(speed)
    # If the medium itself allows a given dt, the dissipation of supergrid layers gives way.
    if (
        model.grid.has_supergrid
        and given
        and limit < given <= limits.uniform
        and given <= limits.at(_WEAKER[-1] * speed)
    ):
        speed *= next(share for share in _WEAKER if given <= limits.at(share * speed))
        weaker = "so near the CFL stability limit that the supergrid layers damp less"
        return TimeStep(given, speed, "", "", weaker)
    if given:
        check_stable(given, limit, limits.top_speed)
        return TimeStep(given, speed, "", "", limits.describe(limit))
    longest, reason = min((min(_SAFETY * limit, in_cut_cells), "stability"), (accurate, "accuracy"))
    if dt := _divisor(longest, receivers, may_resample):
        return TimeStep(
            dt, speed, reason, " and to divide the trace interval", limits.describe(limit)
        )
    return TimeStep(
        round_down(longest, _digits(longest, digits)), speed, reason, "", limits.describe(limit)
    )


def least_lifted(model: Model) -> float:
    """Return a shorter step beside a solid's sharp surfaces, since lifting costs accuracy."""
    if model.grid.surfaces != "sharp" or not model.speeds.slowest_s.any():
        return math.inf
    dt = _LEAST_SHARE * cut_limit(model)
    return dt + 10.0 ** (math.floor(math.log10(dt)) + 1 - _digits(dt, 3))  # it is rounded down


def if_stable(model: Model, step: TimeStep, find_limit: bool) -> TimeStep | None:
    """Return a step with the limit of this model, or None unless it is safely below that."""
    limits = _Limits(model, math.inf if find_limit else step.dt / _MARGIN)
    is_stable = step.dt <= _MARGIN * limits.uniform and step.dt <= _MARGIN * (
        limit := limits.at(model.fastest)
    )
    return step._replace(about_limit=limits.describe(limit)) if is_stable else None


class _Limits:
    """Bounds the CFL limit, but only until the bound allows the `wanted` step."""

    def __init__(self, model: Model, wanted: float) -> None:
        self._model, self._wanted = model, wanted
        self._material = model.equation.unrelaxed(model.material)
        self.top_speed = float(model.equation.speeds(self._material).fastest_p.max())
        self.uniform = stability.cfl_limit(model.grid, self.top_speed)

    def at(self, speed: float) -> float:
        """Return the limit with absorbing layers that are tuned for a speed."""
        grid, equation, uniform = self._model.grid, self._model.equation, self.uniform
        if not equation.staggered:  # only a jump in density lowers it
            return uniform
        enough = min(self._wanted, uniform * (1 - _ROUNDING)) / uniform
        equation, material = equation.for_stability(self._material)
        material = _without_cut_cells(self._model, material)
        setting = equation.scheme(grid, 0), equation.coefficients(grid, material, uniform)
        bound = stability.bounded_limit(grid, *setting, speed * uniform, enough)
        return uniform * (1 if math.isclose(min(bound, 1), 1, rel_tol=_ROUNDING) else bound)

    def describe(self, limit: float) -> str:
        if self._wanted <= limit < self.uniform:  # the bound may still be far below the limit
            return "`wavesim check` gives the CFL stability limit"
        bound = "at least " * (limit != self.uniform)
        return f"the CFL stability limit is {bound}{quantity(limit, 's')}"


def cut_limit(model: Model) -> float:
    """Return the CFL limit of the fastest material near a surface, if it filled the grid."""
    if not model.cut:
        return math.inf
    material = replace(model.cut.matter_items, relaxation=model.material.relaxation)
    material = model.equation.unrelaxed(material)
    return stability.cfl_limit(model.grid, float(model.equation.speeds(material).fastest_p.max()))


def _without_cut_cells(model: Model, material: Material) -> Material:
    """Make the nodes near sharp surfaces heavy and limp, as lifting keeps those stable.

    That parts the fluid from the solid, so scaling its density changes no eigenvalue. Making the
    two alike lets the cheap bound for layered media succeed.
    """
    if not model.cut or model.grid.surfaces != "sharp":
        return material
    is_cut, properties = np.zeros(model.cut.lattice.nodes, bool), dict(material.properties)
    is_cut[*model.cut.lattice.node] = True
    if (density := material.density).max() > density.min():
        density, is_fluid = np.broadcast_arrays(density, model.medium.phase == Phase.FLUID)
        if is_fluid.any() and not is_fluid.all():
            fluid, other = (density.min(initial=np.inf, where=k) for k in (is_fluid, ~is_fluid))
            density = np.where(is_fluid, density * (other / fluid), density)
        properties["rho"] = np.where(is_cut, density.max(), density)
        for name in (p.name for p in model.equation.properties if p.unit == "m/s"):
            properties[name] = np.where(is_cut, _LIMP * material[name], material[name])
    return replace(material, properties=properties)


def check_stable(dt: float, limit: float, top_speed: float) -> None:
    if dt > limit:
        raise ScenarioError(
            f"time.dt = {dt:.6g} s is unstable: the limit is {round_down(limit, 5):g} s on this "
            f"grid at up to {top_speed:g} m/s (the CFL condition); use less, or leave dt out"
        )


def _divisor(wanted: float, receivers: Sequence[Traces], may_resample: bool) -> float | None:
    """Return the longest step that divides the trace intervals, unless resampling is cheaper."""
    intervals = [_fraction(table.interval) for table in receivers if table.interval]
    if not intervals:
        return None
    common = functools.reduce(_common_divisor, intervals)
    if common < (wanted / 1.25 if may_resample else min(wanted, float(min(intervals))) / 10):
        return None
    return float(common / math.ceil(common / Fraction(wanted)))


def _digits(dt: float, wanted: int) -> int:
    """SEG-Y needs whole microseconds."""
    return 2 if 1e-5 <= dt < 1e-4 else wanted


def _fraction(value: float) -> Fraction:
    """Return the simple fraction that a float stands for, such as 1/44100."""
    scale = Fraction(10) ** math.floor(math.log10(value))
    return (Fraction(value) / scale).limit_denominator(10**7) * scale


def _common_divisor(a: Fraction, b: Fraction) -> Fraction:
    return Fraction(math.gcd(a.numerator, b.numerator), math.lcm(a.denominator, b.denominator))
