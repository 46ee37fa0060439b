"""Cuts a synthesis down to the rows and samples that its outputs take."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, DeviceArray, Matrix, to_host, widened
from wavesim.physics import matrices


@dataclass(frozen=True)
class Part:
    """Some rows of a synthesis, which is a synthesis again."""

    A: Matrix
    initial: Array | None
    rows: Array | None  # of the whole state; None for all

    def places(self, rows: Array) -> Array:
        return rows if self.rows is None else self.rows.searchsorted(rows)


def take_rows(
    A: Matrix, initial: Array | None, wanted: list[Array], C: Matrix | None = None
) -> Part:
    """The wanted rows and then those of C x; or the whole, if they are much of it."""
    size = matrices.shape_of(A)[0]
    chosen = np.zeros(size, bool)
    for rows in wanted:
        chosen[rows] = True
    rows = np.flatnonzero(chosen)
    stack = not matrices.is_sparse(A) and len(A) > 1
    count = len(rows) + (0 if C is None else matrices.shape_of(C)[0])
    if count > size / (8 if stack else 2):
        return Part(A, initial, None)
    left = matrices.selection(rows, size)
    if C is not None:
        left = scipy.sparse.vstack([left, matrices.to_sparse(C)], format="csr")
    if C is None and not stack and not matrices.is_sparse(A):
        reduced = A[:, rows]
    else:  # the rows of a stack are mostly zeros
        reduced = matrices.product(left, matrices.to_sparse(A) if stack else A)
    return Part(reduced, None if initial is None else (left @ initial.T).T, rows)


def take_samples(u: DeviceArray, steps: Array, accumulate: bool) -> DeviceArray:
    """The input of a synthesis that has only these steps."""
    if accumulate and not np.array_equal(steps, np.arange(len(steps))):
        bounds = zip([0, *(steps[:-1] + 1)], steps + 1, strict=True)
        return np.stack([to_host(u[a:b].sum(axis=0, dtype=widened(u.dtype))) for a, b in bounds])
    steps = steps[steps < len(u)]
    gaps = np.diff(steps)
    if len(gaps) and gaps.min() == gaps.max():
        return u[steps[0] : steps[-1] + 1 : gaps[0]]
    return u[steps]
