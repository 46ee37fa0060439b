"""Turns x' = A x + B u and M x'' + D x' + K x = B u into rules for one step.

The input is linear between its samples. All of this is done in double precision.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

from wavesim.arrays import Array, Matrix, widened
from wavesim.physics.matrices import diagonal_of, to_dense, to_sparse

_REACH = 3.0  # of a Taylor substep, as h |A|: beyond it, the terms cancel and lose digits
_SAFETY = 0.95  # of the limit of central differences
_DAMPED = 0.25  # the most that h D / M may be; its error is a quarter of the square


@dataclass(frozen=True)
class Linear:
    """x[n+1] = A x[n] + B[0] u[n] + B[1] u[n+1], with as many B as there are."""

    A: Matrix
    B: Sequence[Matrix]


class Stage(NamedTuple):
    """y = base + scale × matrix y, where the base is y, or else y at the start of the substep."""

    matrix: Matrix
    scale: float
    from_start: bool


@dataclass(frozen=True)
class Explicit:
    """Sparse stages on the longer state (x, u[n], u[n+1] - u[n]), which carries its own input."""

    stages: Sequence[Stage]
    substeps: int
    inputs: int


def exact(A: Matrix, B: Matrix | None, dt: float) -> Linear:
    """By one matrix exponential of the longer state."""
    n = A.shape[0]
    longer = _with_input(to_sparse(A), B, dt).toarray()
    with np.errstate(over="ignore", invalid="ignore"):  # it is found when the state blows up
        # Displacements and velocities differ in size, which would cost the exponential digits.
        balanced, (scale, _) = scipy.linalg.matrix_balance(longer, permute=False, separate=True)
        step = (scipy.linalg.expm(balanced) * scale[:, None] / scale)[None, :n]
        if B is None:
            return Linear(step, [])
        constant, ramp = np.split(step[..., n:], 2, axis=-1)
        return Linear(step[..., :n], [constant - ramp, ramp])


def taylor(A: Matrix, B: Matrix | None, dt: float, tolerance: float, caution: int) -> Explicit:
    """The exponential's series by Horner's rule, in substeps short enough for it to converge."""
    longer = _with_input(A, B, dt)
    reach = caution * rate_bound(A) * dt
    substeps = max(math.ceil(reach / _REACH), 1)
    # The input enters two powers down, so two terms more.
    degree = 2 + next(
        p for p in range(2, 99) if (reach / substeps) ** p / math.factorial(p) < tolerance
    )
    stages = [Stage(longer, 1 / (substeps * term), True) for term in range(degree, 0, -1)]
    return Explicit(stages, substeps, 0 if B is None else to_sparse(B).shape[1])


def halving_error(method: Explicit) -> float:
    """How far one Taylor substep is from two of half the length, on a random state."""
    start = np.random.default_rng(0).standard_normal(method.stages[0].matrix.shape[0])

    def substep(state: Array, fraction: float) -> Array:
        y = state
        for stage in method.stages:
            y = state + fraction * stage.scale * (stage.matrix @ y)
        return y

    halved = substep(substep(start, 0.5), 0.5)
    return float(
        np.linalg.norm(substep(start, 1) - halved) / max(map(np.linalg.norm, (start, halved)))
    )


def rate_bound(A: Matrix) -> float:
    """An upper bound on the size of A's eigenvalues: the eighth root of the norm of |A|⁸.

    The norm of A itself is far too large where the state mixes units.
    """
    size, vector, logarithm = abs(A).astype(float), np.ones(A.shape[0]), 0.0
    for _ in range(8):
        vector = size @ vector
        if (largest := vector.max()) == 0:
            return float(abs(A).sum(axis=1).max())
        vector, logarithm = vector / largest, logarithm + math.log(largest)
    return math.exp(logarithm / 8)


@dataclass(frozen=True)
class SecondOrder:
    """All sparse, in double precision."""

    M: Matrix
    D: Matrix
    K: Matrix
    B: Matrix | None

    @classmethod
    def of(cls, M: Matrix, D: Matrix | None, K: Matrix, B: Matrix | None) -> "SecondOrder":
        def wide(matrix: Matrix) -> Matrix:
            return to_sparse(matrix).astype(widened(matrix.dtype))

        damping = scipy.sparse.csr_array(wide(K).shape) if D is None else wide(D)
        return cls(wide(M), damping, wide(K), None if B is None else wide(B))

    def massless_row(self, tiny: float) -> int | None:
        """A row at which the mass matrix is singular, if it is known to a relative `tiny`."""
        weight = np.sqrt(abs(self.M).sum(axis=1))
        if not weight.all():
            return int(weight.argmin())
        if diagonal_of(self.M) is not None:
            return None
        scale = scipy.sparse.diags_array(1 / weight)
        shifted = scale @ self.M @ scale + 1e-18 * scipy.sparse.eye_array(len(weight))
        try:
            factors = scipy.sparse.linalg.splu(shifted.tocsc())
        except RuntimeError:
            return 0
        pivots = abs(factors.U.diagonal())
        singular = pivots.min() < 4 * tiny * math.sqrt(len(weight))
        return int(np.flatnonzero(factors.perm_c == pivots.argmin())[0]) if singular else None

    def as_rate(self) -> tuple[Matrix, Matrix | None]:
        """A and B for the state (x, v). Their lower halves are full unless M is diagonal."""
        n, forces = self.K.shape[0], [-self.K, -self.D, *([] if self.B is None else [self.B])]
        if (masses := diagonal_of(self.M)) is None:
            factors = scipy.linalg.lu_factor(to_dense(self.M))
            parts = [
                scipy.sparse.csr_array(scipy.linalg.lu_solve(factors, to_dense(f))) for f in forces
            ]
        else:
            parts = [scipy.sparse.diags_array(1 / masses) @ force for force in forces]
        A = scipy.sparse.block_array([[None, scipy.sparse.eye_array(n)], parts[:2]], format="csr")
        if self.B is None:
            return A, None
        return A, scipy.sparse.vstack(
            [scipy.sparse.csr_array(self.B.shape), parts[2]], format="csr"
        )

    def central_limit(self) -> float | None:
        """A step that central differences are sure to be stable at; None if they do not apply."""
        masses, damping = diagonal_of(self.M), diagonal_of(self.D)
        if masses is None or damping is None or np.iscomplexobj(masses) or np.iscomplexobj(damping):
            return None
        symmetric = abs(self.K - self.K.conj().T).max() <= 1e-6 * abs(self.K).max()
        if masses.min() <= 0 or damping.min() < 0 or not symmetric:
            return None
        top = rate_bound(scipy.sparse.diags_array(1 / masses) @ self.K)
        return 2 / math.sqrt(top) if top else math.inf

    def frequency_of(self, shape: Array) -> float:
        """The typical ω of the modes in a displacement or a velocity: Rayleigh's quotient."""
        inertia = abs(np.vdot(shape, self.M @ shape))
        return math.sqrt(abs(np.vdot(shape, self.K @ shape)) / inertia) if inertia else 0.0

    def central(self, dt: float, limit: float) -> Explicit:
        """Central differences as kick, drift and kick, which keeps the velocity at whole steps."""
        damping = self.D.diagonal() / self.M.diagonal()  # stable at any size, but it would ring
        substeps = max(
            math.ceil(dt / (_SAFETY * limit)), math.ceil(dt * damping.max() / _DAMPED), 1
        )
        n, h, (A, B) = self.K.shape[0], dt / substeps, self.as_rate()
        longer = _with_input(A, B, h, 1 / substeps)
        is_velocity = np.zeros(longer.shape[0])
        is_velocity[n : 2 * n] = 1
        # The second kick is implicit in the damping, which is what centres it.
        implicit = is_velocity.copy()
        implicit[n : 2 * n] /= 1 + h / 2 * damping
        rows = [(is_velocity, 0.5), (1 - is_velocity, 1.0), (implicit, 0.5)]
        stages = [Stage((scipy.sparse.diags_array(w) @ longer).tocsr(), s, False) for w, s in rows]
        return Explicit(stages, substeps, 0 if B is None else B.shape[1])


def _with_input(A: Matrix, B: Matrix | None, h: float, rise: float = 1.0) -> Matrix:
    """h times the rate of the longer state. In that time u grows by `rise` of its difference."""
    dtype = widened(A.dtype if B is None else np.result_type(A.dtype, B.dtype))
    A = A.astype(dtype) * h
    if B is None:
        return A.tocsr()
    B = to_sparse(B).astype(dtype) * h
    one = scipy.sparse.eye_array(B.shape[1])
    rows = [[A, B, None], [None, None, rise * one], [None, 0 * one, None]]
    return scipy.sparse.block_array(rows, format="csr")
