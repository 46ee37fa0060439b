"""How a recurrence takes one step."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import DeviceArray, Matrix, to_host, widened
from wavesim.backends import host
from wavesim.errors import ScenarioError
from wavesim.physics import continuous, matrices
from wavesim.physics.continuous import Explicit, Linear, Rate
from wavesim.physics.second_order import SecondOrder
from wavesim.physics.wavelets import Spectrum
from wavesim.plan.matrix.costs import Size
from wavesim.plan.matrix.system import System
from wavesim.quantities import plural, quantity, size

_SMALL = 3000  # states whose exponential takes seconds
_LARGEST = 20_000  # states whose exponential is ever worth waiting for
_MOST_PRODUCTS = 300_000  # in one step
_NOTICEABLE = 0.05  # radians of phase
_RATES = "A", "damping", "stiffness"


@dataclass(frozen=True)
class Method:
    name: str  # "step", or a value of operator.method
    words: str
    step: Size  # of all products of one step together
    inputs: int  # times the samples that a step reads
    make: Callable[[], Linear | Explicit]  # later, since an exponential can take long
    doubt: str | None = None


def as_given(system: System) -> Method:
    A, B = system.matrices["A"], system.matrices.get("B")
    linear = Linear(A, [] if B is None else [B])
    return Method("step", "x[n+1] = A x[n] + B u[n]", Size.of(A), system.inputs, lambda: linear)


class Continuous:
    """The methods for the forms rate and second_order."""

    def __init__(self, system: System, u: DeviceArray | None, dt: float, steps: int) -> None:
        self._system, self._u, self._dt, self._steps = system, u, dt, steps
        found = system.matrices
        if (
            largest := max(system.largest[f"operator.{key}"] for key in found if key in _RATES)
        ) * dt > 1e60:
            raise ScenarioError(f"operator: values of {largest:.3g} are out of range; rescale them")
        self._second = None
        if "mass" in found:
            self._second = SecondOrder.of(
                found["mass"], found.get("damping"), found["stiffness"], found.get("B")
            )
            with np.errstate(over="ignore", invalid="ignore"):  # a trial solve may diverge
                row = self._second.massless_row(float(np.finfo(found["mass"].dtype).eps))
            if row is not None:
                raise ScenarioError(
                    f"operator.mass is singular, at row {row} for one; condense out the degrees "
                    "of freedom that have no mass, or give them some"
                )

    def choose(self, asked: str, free: int) -> Method:
        n, A = self._system.width, self._system.matrices.get("A")
        full = A is not None and Size.of(A).entries == n * n
        needed = (n + 2 * self._system.inputs) ** 2 * widened(self._system.dtype).itemsize
        fits = n <= _LARGEST and 12 * needed < host.free_memory() and 2 * needed < free
        if asked == "exact" and not fits:
            raise ScenarioError(
                f"operator: a dense propagator of {n:,} states takes {size(needed)}, and making it "
                'many times that, which is too much here; use method = "taylor"'
            )
        if asked == "exact" or (asked == "auto" and fits and (full or n <= _SMALL)):
            return self._exact()
        central = None if asked == "taylor" else self._central()
        if asked == "central" and not central:
            raise ScenarioError(
                'operator.method = "central" needs a second_order with a positive diagonal mass, '
                "real diagonal damping and symmetric stiffness; leave it out"
            )
        method = central or self._taylor()
        costly = not method or method.step.passes * method.step.entries > 4 * n * n
        if asked == "auto" and fits and costly:
            return self._exact()
        if not method:
            raise ScenarioError(
                "operator: no sparse method converges on this system; lump a mass matrix that is "
                'not real, symmetric and well conditioned, or use method = "exact"'
            )
        if method.step.products > _MOST_PRODUCTS:
            raise ScenarioError(
                f"time.dt: on this stiff system a step of {self._dt:g} s takes "
                f"{method.step.products:.3g} products; shorten it, or remove the fastest modes"
            )
        return method

    def _rate(self) -> tuple[Matrix, Matrix | None]:
        if self._second:
            return self._second.as_rate()
        A = self._system.matrices["A"]
        return matrices.to_sparse(A).astype(widened(A.dtype)), self._system.matrices.get("B")

    def _exact(self) -> Method:
        n, words = self._system.width, "the exact propagator, by a matrix exponential"
        if n > _SMALL:
            words += " that may take minutes"
        step, inputs = Size(n, n, n * n, False), 2 * self._system.inputs
        return Method(
            "exact", words, step, inputs, lambda: continuous.exact(*self._rate(), self._dt)
        )

    @np.errstate(over="ignore", invalid="ignore")  # a trial that diverges is turned down
    def _taylor(self) -> Method | None:
        tolerance = max(float(np.finfo(self._system.dtype).eps), 1e-12)
        words = "a Taylor series"
        rate: Rate | None
        if not self._second or matrices.diagonal_of(self._second.M) is not None:
            rate = Rate.of(*self._rate(), self._dt)
        elif rate := self._second.iterated_rate(self._dt, tolerance):
            words += f", with {len(rate.preparation)} products for each solve with the mass"
        else:
            return None
        for caution in 1, 2, 8, 64:  # the bound on the rate may miss a transient
            rule = continuous.taylor(rate, tolerance, caution)
            if continuous.halving_error(rule) < 100 * tolerance:
                return _explicit("taylor", words, rule)
        return None

    def _central(self) -> Method | None:
        if not self._second or not (limit := self._second.central_limit()):
            return None
        rule, omega = self._second.central(self._dt, limit), self._frequency(self._second)
        phase = omega * self._steps * self._dt * (omega * self._dt / rule.substeps) ** 2 / 24
        words, doubt = "central differences", None
        if math.isfinite(limit):
            words += f", which are stable up to {quantity(limit, 's')}"
        if phase > _NOTICEABLE:
            doubt = (
                f"central differences put waves of {quantity(omega / (2 * math.pi), 'Hz', 3)} "
                f"out of phase by {phase:.2g} rad over this run; shorten time.dt, "
                'or set operator.method = "taylor"'
            )
        return _explicit("central", f"{words}; phase error {phase:.1e} rad", rule, doubt)

    def _frequency(self, second: SecondOrder) -> float:
        """The highest typical ω among the first shot's initial state and its input."""
        initial, found = self._system.initial, [0.0]
        if initial is not None:
            found += map(second.frequency_of, np.split(initial[0], 2))
        if self._u is not None:
            some = to_host(self._u[: 1 << 16, 0, :: self._u.shape[2] // 16 + 1]).real
            if spectrum := Spectrum.of(some, self._dt):
                found.append(2 * math.pi * spectrum.centre)
        return max(found)


def _explicit(name: str, words: str, rule: Explicit, doubt: str | None = None) -> Method:
    stages, width = rule.stages, rule.stages[0].matrix.shape[0]
    entries = sum({id(stage.matrix): stage.matrix.nnz for stage in stages}.values())
    passes = rule.substeps * sum(stage.matrix.nnz for stage in stages) / max(entries, 1)
    step = Size(width, width, entries, True, rule.substeps * len(stages), passes)
    words += f"; {plural(rule.substeps, 'substep')} a step"
    return Method(name, words, step, 2 * rule.inputs, lambda: rule, doubt)
