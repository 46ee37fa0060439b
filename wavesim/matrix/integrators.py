"""Time integrators, which turn x' = A x + B u into a rule for one step, in double precision.

The input is linear between its samples (a first-order hold). It is integrated as part of the
*augmented state* (x, u[n], u[n+1] - u[n]).
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, Matrix, widened
from wavesim.matrix.linalg import shape_of, to_sparse

_MOST_NORM = 3.0  # of h A in a Taylor substep; beyond it, the terms cancel and lose digits


@dataclass(frozen=True)
class Linear:
    """x[n+1] = A x[n] + B[0] u[n] + B[1] u[n+1], with as many B as there are."""

    A: Matrix
    B: Sequence[Matrix]


class Update(NamedTuple):
    """y = base + scale × matrix y, where the base is y, or else y at the start of the substep."""

    matrix: Matrix
    scale: float
    from_start: bool


class Corrections(NamedTuple):
    """The updates that impose constraints, at the start and at the end of each step."""

    before: Sequence[Update] = ()
    after: Sequence[Update] = ()


@dataclass(frozen=True)
class Explicit:
    """An explicit integrator: each substep applies these sparse updates to the augmented state."""

    updates: Sequence[Update]
    substeps: int
    inputs: int
    corrections: Corrections

    @property
    def all_updates(self) -> list[Update]:
        return [*self.updates, *self.corrections.before, *self.corrections.after]

    @property
    def products(self) -> int:
        """The number in one step."""
        return self.substeps * len(self.updates) + sum(map(len, self.corrections))


class FirstOrder(NamedTuple):
    """x' = A x + B u + ramp (u[n+1] - u[n]). Only prescribed values bring a ramp."""

    A: Matrix
    B: Matrix | None
    ramp: Matrix | None = None
    corrections: Corrections = Corrections()

    @property
    def inputs(self) -> int:
        return 0 if self.B is None else shape_of(self.B)[1]

    def widened(self) -> "FirstOrder":
        """Return it with a sparse A in double precision."""
        return self._replace(A=to_sparse(self.A).astype(widened(self.A.dtype)))

    def augmented(self, h: float, rise: float = 1.0) -> Matrix:
        """Return h times the augmented system's matrix. h is the fraction `rise` of a step."""
        A, B = self.A, self.B
        dtype = widened(A.dtype if B is None else np.result_type(A.dtype, B.dtype))
        A = A.astype(dtype) * h
        if B is None:
            return A.tocsr()
        B, ramp = to_sparse(B).astype(dtype) * h, None if self.ramp is None else self.ramp * h
        one = scipy.sparse.eye_array(B.shape[1])
        rows = [[A, B, ramp], [None, None, rise * one], [None, 0 * one, None]]
        return scipy.sparse.block_array(rows, format="csr")


class Rate(NamedTuple):
    """dt times the derivative of the augmented state is `matrix` y, after the `preparation`."""

    matrix: Matrix
    radius: float  # a bound on its spectral radius
    inputs: int
    corrections: Corrections
    preparation: Sequence[Update] = ()

    @classmethod
    def of(cls, ode: FirstOrder, dt: float) -> "Rate":
        return cls(ode.augmented(dt), radius_bound(ode.A) * dt, ode.inputs, ode.corrections)


def parts(*sizes: int) -> list[Matrix]:
    """Return the matrices that select the consecutive parts of a vector, which have these sizes."""
    whole = scipy.sparse.eye_array(sum(sizes), format="csr")
    return [whole[a:b] for a, b in itertools.pairwise(itertools.accumulate([0, *sizes]))]


def merged(updates: Sequence[Update]) -> list[Update]:
    """Return one update that does the work of these, none of which is `from_start`."""
    changes = [update.scale * update.matrix for update in updates]
    while len(changes) > 1:
        first, second = changes[:2]
        changes[:2] = [first + second + second @ first]
    return [Update(change.tocsr(), 1, False) for change in changes]


def taylor(rate: Rate, tolerance: float, safety: int) -> Explicit:
    """Sum the exponential's series by Horner's rule, in substeps short enough to converge."""
    substeps, degree = taylor_terms(safety * rate.radius, tolerance)
    updates: list[Update] = []
    for term in range(degree, 0, -1):
        updates += [*rate.preparation, Update(rate.matrix, 1 / (substeps * term), True)]
    return Explicit(updates, substeps, rate.inputs, rate.corrections)


def taylor_terms(radius: float, tolerance: float) -> tuple[int, int]:
    """Return the substeps and the degree of the series, for this spectral radius of A dt."""
    substeps = max(math.ceil(radius / _MOST_NORM), 1)
    errors = ((p, (radius / substeps) ** p / math.factorial(p)) for p in range(2, 99))
    # The input reaches x two powers later, so the series needs two more terms.
    return substeps, 2 + next(p for p, error in errors if error < tolerance)


def halving_error(method: Explicit) -> float:
    """Estimate the error of a Taylor substep by step doubling, on a random state."""
    start = np.random.default_rng(0).standard_normal(method.updates[0].matrix.shape[0])

    def substep(state: Array, fraction: float) -> Array:
        y = state
        for update in method.updates:
            change = update.scale * (update.matrix @ y)
            y = state + fraction * change if update.from_start else y + change
        return y

    halved = substep(substep(start, 0.5), 0.5)
    return float(
        np.linalg.norm(substep(start, 1) - halved) / max(map(np.linalg.norm, (start, halved)))
    )


def radius_bound(A: Matrix) -> float:
    """Return an upper bound on A's spectral radius: the eighth root of the norm of |A|⁸.

    The norm of A itself is far too large where the state mixes units.
    """
    size, vector, logarithm = abs(A).astype(float), np.ones(A.shape[0]), 0.0
    for _ in range(8):
        vector = size @ vector
        if (largest := vector.max()) == 0:
            return float(abs(A).sum(axis=1).max())
        vector, logarithm = vector / largest, logarithm + math.log(largest)
    return math.exp(logarithm / 8)
