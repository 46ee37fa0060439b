"""Some rows of a synthesis, or some of its samples, are a synthesis again."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, DeviceArray, Matrix, to_host, widened
from wavesim.physics import matrices


@dataclass(frozen=True)
class Part:
    A: Matrix
    u: DeviceArray
    samples: int
    initial: Array | None
    accumulate: bool
    rows: Array | None = None  # of the whole state; None for all
    steps: Array | None = None

    def with_rows(self, wanted: list[Array], C: Matrix | None = None) -> "Part":
        """The wanted rows and then those of C x; or the whole, if they are much of it."""
        A, size = self.A, matrices.shape_of(self.A)[0]
        chosen = np.zeros(size, bool)
        for each in wanted:
            chosen[each] = True
        rows = np.flatnonzero(chosen)
        stack = not matrices.is_sparse(A) and len(A) > 1
        count = len(rows) + (0 if C is None else matrices.shape_of(C)[0])
        if count > size / (8 if stack else 2):
            return self
        left = matrices.selection(rows, size)
        if C is not None:
            left = scipy.sparse.vstack([left, matrices.to_sparse(C)], format="csr")
        if C is None and not stack and not matrices.is_sparse(A):
            reduced = A[:, rows]
        else:  # the rows of a stack are mostly zeros
            reduced = matrices.product(left, matrices.to_sparse(A) if stack else A)
        initial = None if self.initial is None else (left @ self.initial.T).T
        return replace(self, A=reduced, initial=initial, rows=rows)

    def with_steps(self, steps: Array) -> "Part":
        u, within = self.u, steps[steps < len(self.u)]
        gaps = np.diff(within)
        if self.accumulate and not np.array_equal(steps, np.arange(len(steps))):
            spans = zip([0, *(steps[:-1] + 1)], steps + 1, strict=True)
            u = np.stack([to_host(u[a:b].sum(axis=0, dtype=widened(u.dtype))) for a, b in spans])
        elif len(gaps) and gaps.min() == gaps.max():  # a view, however large
            u = u[within[0] : within[-1] + 1 : gaps[0]]
        else:
            u = u[within]
        return replace(self, u=u, samples=max(len(steps), 1), steps=steps)
