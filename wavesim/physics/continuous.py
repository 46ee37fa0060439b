"""Turns x' = A x + B u into rules for one step.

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
from wavesim.physics.matrices import shape_of, to_sparse

_REACH = 3.0  # of a Taylor substep, as h |A|: beyond it, the terms cancel and lose digits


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
    longer = with_input(to_sparse(A), B, dt).toarray()
    with np.errstate(over="ignore", invalid="ignore"):  # it is found when the state blows up
        # Displacements and velocities differ in size, which would cost the exponential digits.
        balanced, (scale, _) = scipy.linalg.matrix_balance(longer, permute=False, separate=True)
        step = (scipy.linalg.expm(balanced) * scale[:, None] / scale)[None, :n]
        if B is None:
            return Linear(step, [])
        constant, ramp = np.split(step[..., n:], 2, axis=-1)
        return Linear(step[..., :n], [constant - ramp, ramp])


class Rate(NamedTuple):
    """The rate of the longer state, times dt: `matrix`, applied after the `preparation`."""

    matrix: Matrix
    reach: float  # a bound on its eigenvalues
    inputs: int
    preparation: Sequence[Stage] = ()

    @classmethod
    def of(cls, A: Matrix, B: Matrix | None, dt: float) -> "Rate":
        return cls(with_input(A, B, dt), rate_bound(A) * dt, 0 if B is None else shape_of(B)[1])


def taylor(rate: Rate, tolerance: float, caution: int) -> Explicit:
    """The exponential's series by Horner's rule, in substeps short enough for it to converge."""
    substeps = max(math.ceil(caution * rate.reach / _REACH), 1)
    reach = caution * rate.reach / substeps
    # The input enters two powers down, so two terms more.
    degree = 2 + next(p for p in range(2, 99) if reach**p / math.factorial(p) < tolerance)
    stages: list[Stage] = []
    for term in range(degree, 0, -1):
        stages += [*rate.preparation, Stage(rate.matrix, 1 / (substeps * term), True)]
    return Explicit(stages, substeps, rate.inputs)


def halving_error(method: Explicit) -> float:
    """How far one Taylor substep is from two of half the length, on a random state."""
    start = np.random.default_rng(0).standard_normal(method.stages[0].matrix.shape[0])

    def substep(state: Array, fraction: float) -> Array:
        y = state
        for stage in method.stages:
            change = stage.scale * (stage.matrix @ y)
            y = state + fraction * change if stage.from_start else y + change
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


def with_input(A: Matrix, B: Matrix | None, h: float, rise: float = 1.0) -> Matrix:
    """h times the rate of the longer state. In that time u grows by `rise` of its difference."""
    dtype = widened(A.dtype if B is None else np.result_type(A.dtype, B.dtype))
    A = A.astype(dtype) * h
    if B is None:
        return A.tocsr()
    B = to_sparse(B).astype(dtype) * h
    one = scipy.sparse.eye_array(B.shape[1])
    rows = [[A, B, None], [None, None, rise * one], [None, 0 * one, None]]
    return scipy.sparse.block_array(rows, format="csr")
