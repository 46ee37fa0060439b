"""Estimates the error of the implicit integrator over a run, and chooses its substeps by it.

The system is projected on a small rational Krylov space, whose modes are stepped both exactly and
by the integrator. A narrow-band input can miss all of those few modes, while a large structure has
some at every frequency. So the input's own frequencies are judged too, as waves that last as long
as the least damped mode does.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wavesim.arrays import Array
from wavesim.matrix.excitations import Excitation
from wavesim.matrix.implicit import POLE, Descriptor, Radau, residue
from wavesim.quantities import round_down

TARGET = 1e-3  # the relative L2 error of the state, which substeps are chosen to meet
SUBSTEPS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64])
_NOTICEABLE = 0.01  # the error from which it is warned of
_SOLVES = 6  # for each vector from which the Krylov space starts
_EXACT = 1 << 12  # substeps that stand for the exact solution
_MOST_STEPS = 20_000  # that the modes are stepped for, from the input's start


@dataclass(frozen=True)
class Implicit:
    """The integrator, yet to be factorised, since that can take minutes."""

    rule: Radau
    excitations: Sequence[Excitation] | None  # None if the run has begun, with settled substeps
    chooses_substeps: bool

    def compute(self) -> dict[str, Array]:
        """Return the factors, the substeps, and the errors with each of SUBSTEPS if estimated."""
        rule, found = self.rule, dict[str, Array]()
        arrays = rule.factorise()
        if self.excitations is not None:
            found["errors"] = errors = estimate(rule, arrays, self.excitations)
            if self.chooses_substeps and (count := substeps_for(errors)) != rule.substeps:
                del arrays
                arrays = (rule := replace(rule, substeps=count)).factorise()
        return arrays | found | {"substeps": np.array(rule.substeps)}


def estimate(rule: Radau, arrays: Mapping[str, Array], excitations: Sequence[Excitation]) -> Array:
    """Return the errors as (excitation, entry of SUBSTEPS). `arrays` holds the rule's factors."""
    each = [_errors(rule, arrays, excitation) for excitation in excitations]
    return np.array(each or [np.zeros(len(SUBSTEPS))])


def errors_of_waves(
    excitation: Excitation, dt: float, damping_ratio: float, fastest: float = np.inf
) -> Array:
    """Return the error with each of SUBSTEPS, of which one errs by (ω h)⁴ / 72.

    No waves travel above the `fastest` mode's ω dt.
    """
    angle, shares = excitation.spectrum(dt)
    radians = np.minimum(len(excitation.signal) * angle / 2, 1 / max(damping_ratio, 1e-30))
    errors = ((angle / count) ** 3 / 72 * radians * (angle <= fastest) for count in SUBSTEPS)
    return np.sqrt([shares @ np.minimum(error, 1) ** 2 for error in errors])


def warning_of(errors: Array, rule: Radau) -> list[str]:
    """Return a warning if the error with the rule's substeps is noticeable."""
    if (error := worst(errors, rule.substeps)) <= _NOTICEABLE:
        return []
    shorter = round_down(rule.dt / max(substeps_for(errors), 2 * rule.substeps), 2)
    return [
        f"the implicit method errs by about {error:.1g} of the state over this run, since it "
        f"damps and delays fast modes, even those that grow; set time.dt = {shorter:g} or less"
    ]


def substeps_for(errors: Array) -> int:
    """Return the fewest that meet the target; or else those beyond which more gain little."""
    enough = errors <= np.maximum(TARGET, 2 * errors.min(axis=-1, keepdims=True))
    return int(SUBSTEPS[enough.argmax(axis=-1)].max())


def worst(errors: Array, substeps: int) -> float:
    return float(errors[:, SUBSTEPS.searchsorted(substeps)].max())


@np.errstate(all="ignore")
def _errors(rule: Radau, arrays: Mapping[str, Array], excitation: Excitation) -> Array:
    if not len(space := _krylov_space(rule, arrays, excitation)):
        return np.zeros(len(SUBSTEPS))
    rates, start, load, shapes = _modes(rule, space, excitation)
    # x[n+1] = R x[n] + P u[n] + Q (u[n+1] - u[n]) for each mode. R is exact for a linear input,
    # so the mode's departure from its response to that input is all that R acts on.
    counts = np.append(SUBSTEPS, _EXACT)[:, None]
    z = rates / counts
    change = z * sum(residue(p) / p / (z - p) for p in (POLE, POLE.conjugate()))  # R(z) - 1
    R = (1 + change) ** counts
    is_slow = abs(rates) < 1e-3  # then the differences cancel, and every integrator is exact
    P = np.where(is_slow, 1 + rates / 2, (R - 1) / rates)
    Q = np.where(is_slow, 0.5, (P - 1) / rates)
    R = np.where(is_slow, np.exp(rates), R)
    signal = excitation.signal
    first = 0 if start.any() else int(np.argmax(abs(signal) > 1e-6 * abs(signal).max()))
    signal, later = signal[first:][:_MOST_STEPS], max((len(signal) - first) / _MOST_STEPS, 1)
    q, squares, size = start + 0 * R, np.zeros(len(SUBSTEPS)), 1e-300
    for now, following in itertools.pairwise(signal):
        q = R * q + load * (P * now + Q * (following - now))
        x = q @ shapes.T
        squares += (abs(x[:-1] - x[-1]) ** 2).sum(axis=1)
        size += np.vdot(x[-1], x[-1]).real
    errors = np.fmin(np.sqrt(squares / size) * later, 1)  # a mode that overflows leaves NaN
    if len(space) == space.shape[1]:  # no mode is missing
        return np.asarray(errors)
    damping_ratio = float(np.min(-rates.real / abs(rates), where=~is_slow, initial=1))
    of_waves = errors_of_waves(excitation, rule.dt, damping_ratio, 1.1 * abs(rates.imag).max())
    return np.asarray(np.maximum(errors, of_waves))


def _krylov_space(rule: Radau, arrays: Mapping[str, Array], excitation: Excitation) -> Array:
    """Return orthonormal rows. Gram-Schmidt keeps the tiny values that penalties leave."""
    mass, solve = rule.mass, rule.solvers(arrays)[0]
    loads: list[Array] = [] if excitation.load is None else [excitation.load]
    if excitation.initial is not None:
        loads += [mass @ part for part in excitation.initial.reshape(-1, mass.shape[0])]
    room = 2 * _SOLVES * len(loads), mass.shape[0]
    space, count = np.empty(room, complex if rule.is_complex else float), 0
    for load in loads:
        for _ in range(_SOLVES):
            response = solve(np.array([load], complex))[0]
            for vector in _parts(response, rule.is_complex):
                before = np.linalg.norm(vector)
                for _ in range(2):
                    vector = vector - (space[:count].conj() @ vector) @ space[:count]
                if (left := np.linalg.norm(vector)) > 1e-9 * before:
                    space[count], count = vector / left, count + 1
            load = mass @ space[count - 1] if count else load
    return space[:count]


def _parts(vector: Array, is_complex: bool) -> Sequence[Array]:
    return [vector] if is_complex else [vector.real, vector.imag]


def _modes(rule: Radau, space: Array, excitation: Excitation) -> tuple[Array, Array, Array, Array]:
    """Return the rates of the projected system times dt, and its start, load and shapes by mode."""
    ode, dt, count = rule.ode, rule.dt, len(space)

    def projected(matrix: Array) -> Array:
        return np.asarray(space.conj() @ (matrix @ space.T))

    b = np.zeros(count) if excitation.load is None else space.conj() @ excitation.load
    initial = excitation.initial
    parts = None if initial is None else initial.reshape(-1, space.shape[1]) @ space.conj().T
    if isinstance(ode, Descriptor):
        E, A, b = projected(ode.E), dt * projected(ode.A), dt * b
    else:  # the state is (x, dt v)
        M, D, K = map(projected, (ode.M, ode.D, ode.K))
        one, zero = np.eye(count), np.zeros((count, count))
        E, A = np.block([[one, zero], [zero, M]]), np.block([[zero, one], [-dt * dt * K, -dt * D]])
        b, parts = np.append(0 * b, dt * dt * b), None if parts is None else parts * [[1], [dt]]
    # The inverse about a shift has finite eigenvalues, even where E is singular.
    inverse = np.linalg.solve(A - POLE * E, np.c_[E, b])
    values, vectors = np.linalg.eig(inverse[:, :-1])
    values = np.where(abs(values) < 1e-9, -1e-9, values)
    rates = POLE + 1 / values
    for mode in np.flatnonzero(rates.real > 0):  # the projection alone may have made it grow
        if not (
            rates[mode].real > 1e-6 and _is_mode(rule, rates[mode], vectors[:count, mode] @ space)
        ):
            rates[mode] -= rates[mode].real
    by_mode = np.linalg.pinv(vectors)
    start = np.zeros(len(E)) if parts is None else by_mode @ parts.ravel()
    return rates, start, by_mode @ inverse[:, -1] / values, vectors[:count]


def _is_mode(rule: Radau, rate: complex, shape: Array) -> bool:
    residual = replace(rule, substeps=1).shifted(rate) @ shape
    return bool(np.linalg.norm(residual) < 0.1 * abs(rate) * np.linalg.norm(rule.mass @ shape))
