"""The parts in which the weights of sources and receivers are kept, and their places in a batch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, Matrix
from wavesim.codegen.layout import Layout
from wavesim.codegen.program import STATES, Program
from wavesim.grid.separable import Separable


class Weights(NamedTuple):
    """Interpolation weights of one array in COO form. A row is a receiver, or a source signal.

    With `shares`, a row is a source point, which mixes the signals from `first_signal` on.
    """

    field: str
    row: Array
    offset: Array  # in the field's array; the coupling's states count on from its end
    weight: Array
    shares: Matrix | None = None  # (point, signal), in CSR with sorted columns
    first_signal: int = 0

    def only(self, kept: Array) -> "Weights":
        return self._replace(row=self.row[kept], offset=self.offset[kept], weight=self.weight[kept])

    def summed(self, shares: Matrix) -> "Weights":
        """Sum the weights of points into rows, by their `shares` as (point, row)."""
        offsets, matrix = self._by_cell(shares.shape[0])
        summed = (matrix @ shares).tocoo()
        return Weights(self.field, summed.col.astype(np.int32), offsets[summed.row], summed.data)

    def with_shares(self, shares: Matrix) -> "Weights":
        """Keep the points apart, and attach their shares in the signals."""
        offsets, matrix = self._by_cell(shares.shape[0])
        points = np.flatnonzero(np.bincount((matrix := matrix.tocoo()).col))
        row = points.searchsorted(matrix.col).astype(np.int32)
        return Weights(self.field, row, offsets[matrix.row], matrix.data, shares[points])

    def _by_cell(self, points: int) -> tuple[Array, Matrix]:
        """Return the distinct offsets, and the weights as (offset, point)."""
        offsets, which = np.unique(self.offset, return_inverse=True)
        shape = len(offsets), points
        return offsets, scipy.sparse.csr_array((self.weight, (which, self.row)), shape)


Part = Weights | Separable


def joined(parts: Sequence[Weights]) -> Weights:
    """They must be of one field, and have no shares."""
    if len(parts) == 1:
        return parts[0]
    arrays = zip(*((part.row, part.offset, part.weight) for part in parts), strict=True)
    row, offset, weight = map(np.concatenate, arrays)
    return Weights(parts[0].field, row, offset, weight)


def by_field(parts: Iterable[Weights]) -> Iterator[Weights]:
    found = defaultdict(list)
    for part in parts:
        found[part.field].append(part)
    return (joined(found.pop(field)) for field in list(found))


def in_slab(part: Part, slab: Layout) -> Part:
    """Drop a source's weights in other slabs. Every rank has room for all states."""
    if not slab.slab or part.field == STATES:
        return part
    first, stop, whole = slab.planes.start, slab.planes.stop, slab.whole
    if isinstance(part, Separable):
        weights = part.weights.copy()
        weights[:, 0] *= (part.cells[0] >= first) & (part.cells[0] < stop)
        return replace(part, start=part.start + slab.origin - whole.origin, weights=weights)
    planes = (part.offset - whole.origin) // whole.strides[0]
    part = part.only((planes >= first) & (planes < stop))
    return part._replace(offset=part.offset + slab.origin - whole.origin)


def placed(
    parts: Sequence[Part], program: Program, layout: Layout, slot: int, first: int
) -> Iterator[Part]:
    """Move one shot's weights to its slot in the batch, and number their rows from `first`."""
    for part in parts:
        start = slot * layout.size
        if part.field == STATES:
            start = layout.shots * layout.size + slot * program.shapes[STATES][1]
        if not (start or first):  # which saves a copy
            yield part
        elif isinstance(part, Separable):
            yield replace(part, row=part.row + first, start=part.start + start)
        elif part.shares is None:
            yield part._replace(row=part.row + first, offset=part.offset + start)
        else:
            yield part._replace(first_signal=first, offset=part.offset + start)
