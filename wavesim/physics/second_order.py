"""M x'' + D x' + K x = B u, as a rate or by central differences."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

from wavesim.arrays import Array, Matrix, widened
from wavesim.physics import chebyshev
from wavesim.physics.continuous import Explicit, Rate, Stage, rate_bound, with_input
from wavesim.physics.matrices import diagonal_of, to_dense, to_sparse

_SAFETY = 0.95  # of the limit of central differences
_DAMPED = 0.25  # the most that h D / M may be; its error is a quarter of the square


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
        if diagonal_of(self.M) is not None or chebyshev.plan(self.M, 1e-8):
            return None  # the second is far quicker than factors, on a large mesh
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

    def iterated_rate(self, dt: float, tolerance: float) -> Rate | None:
        """A rate that stays sparse though M is not diagonal; None if M is too ill-conditioned.

        The state grows to (x, v, a, f). Stages set f to the forces, and solve M a = f.
        """
        if not (iteration := chebyshev.plan(self.M, tolerance)):
            return None
        n, scale = self.K.shape[0], scipy.sparse.diags_array(1 / self.M.diagonal())
        inputs = 0 if self.B is None else self.B.shape[1]
        whole = scipy.sparse.eye_array(4 * n + 2 * inputs, format="csr")
        ends = itertools.pairwise(itertools.accumulate([0, n, n, n, n, inputs, inputs]))
        x, v, a, f, u, rise = (whole[first:stop] for first, stop in ends)  # each picks its part
        forces = -self.K @ x - self.D @ v
        motion = dt * (x.T @ v + v.T @ a)
        if self.B is not None:
            forces, motion = forces + self.B @ u, motion + u.T @ rise
        clear = (-a.T @ a - f.T @ f).tocsr()
        load, residual = (f.T @ scale @ forces).tocsr(), (a.T @ (f - scale @ self.M @ a)).tocsr()
        stages = [Stage(clear, 1, False), Stage(load, 1, False)]
        stages += [Stage(residual, weight, False) for weight in iteration.weights]
        stiffness, damping = (
            rate_bound(scale @ each) / iteration.least for each in (self.K, self.D)
        )
        return Rate(motion.tocsr(), dt * (math.sqrt(stiffness) + damping), inputs, stages)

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
        longer = with_input(A, B, h, 1 / substeps)
        is_velocity = np.zeros(longer.shape[0])
        is_velocity[n : 2 * n] = 1
        # The second kick is implicit in the damping, which is what centres it.
        implicit = is_velocity.copy()
        implicit[n : 2 * n] /= 1 + h / 2 * damping
        rows = [(is_velocity, 0.5), (1 - is_velocity, 1.0), (implicit, 0.5)]
        stages = [Stage((scipy.sparse.diags_array(w) @ longer).tocsr(), s, False) for w, s in rows]
        return Explicit(stages, substeps, 0 if B is None else B.shape[1])
