"""The exact propagator, from a matrix exponential that is checked against its residual."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.sparse

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.matrix.integrators import FirstOrder, radius_bound
from wavesim.matrix.second_order import SecondOrder

_STIFF = 1e7  # the spectral radius of A dt, beyond which scaling and squaring loses the slow modes
_MOST_RESIDUAL = 1e-8  # of a step, for scaling and squaring
_MOST_ERROR = 0.01  # of all steps together, for the stiff route
_SQUARINGS = 40
_POLE = 2 + math.sqrt(2) * 1j  # of the Padé approximant (1 + z/3) / (1 - 2z/3 + z²/6)


@dataclass(frozen=True)
class Exponential:
    """The exact propagator, yet to be computed, since that can take minutes."""

    ode: FirstOrder | SecondOrder
    dt: float
    steps: int
    initial: Array | None  # (shot, row)
    checked: bool  # false in numerics version 1

    @np.errstate(over="ignore", invalid="ignore")  # it is found when the state blows up
    def compute(self) -> dict[str, Array]:
        """Return the matrices of a Linear rule: A, and then those of the input, if any."""
        ode = self.ode.as_rate() if isinstance(self.ode, SecondOrder) else self.ode.widened()
        n, whole = ode.A.shape[0], ode.augmented(self.dt).toarray()
        # Displacements and velocities differ in size, which would cost the exponential digits.
        balanced, (scale, _) = scipy.linalg.matrix_balance(whole, permute=False, separate=True)
        del whole
        step = self._checked(balanced, scale, n) if self.checked else scipy.linalg.expm(balanced)
        step = step * scale[:, None] / scale
        one = scipy.sparse.eye_array(len(step))
        for update in reversed(ode.corrections.before):
            step = step @ (one + update.scale * update.matrix)
        for update in ode.corrections.after:
            step = (one + update.scale * update.matrix) @ step
        step = np.ascontiguousarray(step)[None, :n]
        if ode.B is None:
            return {"A": step}
        constant, ramp = np.split(step[..., n:], 2, axis=-1)
        return {"A": step[..., :n], "B0": constant - ramp, "B1": ramp}

    def _checked(self, Z: Array, scale: Array, n: int) -> Array:
        """Return exp(Z), which acts on the augmented state divided by `scale`."""
        rng = np.random.default_rng(0)
        probe, radius = rng.standard_normal(len(Z)), radius_bound(Z[:n, :n])
        if radius <= _STIFF or (radius > 2**_SQUARINGS and _grows_at_once(Z)):
            step = scipy.linalg.expm(Z)
            if not np.isfinite(step).all() or not _residual(Z, step, probe) > _MOST_RESIDUAL:
                return np.asarray(step)
        probes = np.zeros((len(Z), 3))
        probes[:n, 0], probes[n:, 1] = probe[:n], probe[n:]  # a state, and an input
        if self.initial is not None:
            start = rng.uniform(1, 2, len(self.initial)) @ self.initial
            probes[:n, 2] = (start.real + start.imag) / scale[:n]
        # Balancing spoils the pivots of some stiff matrices, and mends those of others.
        for units in scale[:, None], np.ones((len(Z), 1)):
            step, integrals = _stiff_exponential(Z * units / units.T, probes * units)
            step, integrals = step / units * units.T, integrals / units
            error = _run_error(Z, step, probes, integrals, scale[:n], self.steps)
            if error <= _MOST_ERROR:
                return step
        raise ScenarioError(
            "operator: the matrix exponential fails its check, since its residual adds up to a "
            f"relative error of {error:.1g} in {self.steps:,} steps. Rates of up to "
            f"{radius / self.dt:.1g} per second swamp the slow modes in rounding, or grow; check "
            "the signs, and eliminate or soften the stiffest links"
        )


def _residual(Z: Array, step: Array, probe: Array) -> float:
    """Return the relative residual of y' = Z y, a step after y was `probe`."""
    rate = Z @ probe
    left, right = step @ rate, Z @ (step @ probe)
    return float(abs(left - right).max() / max(abs(y).max() for y in (probe, rate, left, right)))


def _grows_at_once(Z: Array) -> bool:
    """Return whether a mode overflows within a step, which the stiff route would hide."""
    rates = scipy.linalg.eigvals(Z)
    return bool(rates.real.max() > 1e-6 * abs(rates).max() > 1e3)


def _stiff_exponential(Z: Array, probes: Array) -> tuple[Array, Array]:
    """Return exp(Z) by precise integration, and the integral of exp(Z t) × probes over the step.

    It squares E = exp(Z / 2⁴⁰) - I as 2 E + E², so that the identity never swamps the slow modes.
    The first E is an L-stable Padé approximant. That damps out the modes beyond about 1e9 radians
    a step, which rounding would otherwise let grow, and leaves their static response.
    """
    n, count = probes.shape
    X = np.block([[Z, probes], [np.zeros((count, n + count))]]) / 2**_SQUARINGS

    def fraction(pole: complex) -> Array:
        """Return a multiple of X / (X - pole), each entry in a way that does not cancel."""
        inverse = _inverse(X - pole * np.eye(len(X)))
        ratio, fast = pole * inverse, 1 + pole * inverse.diagonal()
        np.fill_diagonal(ratio, np.where(abs(fast) > 0.5, fast, np.einsum("ij,ji->i", X, inverse)))
        return (6 - pole) / (2j * pole.imag) * ratio

    E = fraction(_POLE)
    E = E + fraction(_POLE.conjugate()) if np.iscomplexobj(Z) else 2 * E.real
    for _ in range(_SQUARINGS):
        E = 2 * E + E @ E
    return E[:n, :n] + np.eye(n), E[:n, n:]


def _run_error(
    Z: Array, step: Array, probes: Array, integrals: Array, scale: Array, steps: int
) -> float:
    """Estimate a run's relative error from the residual of y(1) - y(0) = Z ∫ y dt."""
    n, ends = len(scale), step @ probes
    signs = np.random.default_rng(0).uniform(-1, 1, probes.shape)
    rounding = np.finfo(float).eps / 2 * signs * (abs(Z) @ abs(integrals))  # in Z itself
    residuals = ends - probes - Z @ integrals + rounding
    # A residual in a fast row moves the state little, as dividing by σ I - Z reflects.
    errors = _inverse(math.e * np.eye(n) - Z[:n, :n]) @ residuals[:n]
    # The random state is judged in balanced units, and the other probes in the user's.
    units = np.c_[np.ones(n), scale, scale]
    sizes = (units * np.maximum(abs(ends), abs(probes))[:n]).max(axis=0) + 1e-300

    def left_after(power: Array) -> float:
        return float(((units * abs(power @ errors)).max(axis=0) / sizes).max())

    power, total = step[:n, :n], 0.0
    if (undamped := steps * left_after(power)) <= _MOST_ERROR:
        return undamped
    for doubling in range(steps.bit_length()):  # each step's error lasts until it is damped
        total, power = (
            total + min(2**doubling, steps + 1 - 2**doubling) * left_after(power),
            power @ power,
        )
    return min(undamped, total)


def _inverse(matrix: Array) -> Array:
    """Invert a matrix whose rows differ in size by far more than its precision."""
    rows = abs(matrix).max(axis=1)
    return np.asarray(np.linalg.inv(matrix / rows[:, None]) / rows)
