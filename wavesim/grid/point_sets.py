"""Sources and receivers in one form: the points at which a value is injected or sampled.

The weights of the points add up in *rows*. A row is a source's signal, or a receiver's channel.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, Matrix
from wavesim.grid import channels
from wavesim.grid.recording import ReceiverGroup
from wavesim.grid.separable import TAPS
from wavesim.physics.grid import Grid
from wavesim.physics.sources import SourceGroup
from wavesim.physics.terms import Expression, Scheme, Sum


class PointSet(NamedTuple):
    value: Expression
    is_pressure: bool
    positions: Array  # (point, axis)
    factors: Array  # of the value's terms, as (term, point)
    rows: Array  # the channel of each point, or the first of its signals
    shares: Matrix | None = None  # of a source's signals, as (point, signal) in CSR

    @property
    def inject(self) -> bool:
        return self.shares is not None

    def of(self, which: Array) -> "PointSet":
        """Keep the points with these numbers."""
        if np.array_equal(which, np.arange(len(self.rows))):
            return self
        return self._replace(
            positions=self.positions[which],
            factors=self.factors[:, which],
            rows=self.rows[which],
            shares=None if self.shares is None else self.shares[which],
        )

    def as_matrix(self) -> Matrix:
        """Return the share of each point in each row."""
        if self.shares is not None:
            return self.shares
        return scipy.sparse.csr_array(
            (np.ones(count := len(self.rows)), self.rows, np.arange(count + 1))
        )

    def count_when_summed(self, grid: Grid, piece: int) -> float:
        """Return about how many single points would have as many weights as the rows have.

        The points are summed in pieces of that length. Those of one piece and one row have a weight
        in each cell of the box around them, unless they are too few to fill it.
        """
        shares = self.as_matrix().tocsc()
        point, row = shares.indices, np.arange(shares.shape[1]).repeat(np.diff(shares.indptr))
        first = np.flatnonzero(np.diff(row * len(self.rows) + point // piece, prepend=-1))
        nodes = grid.nearest_nodes(self.positions).astype(np.int32)[:, point]
        extents = np.maximum.reduceat(nodes, first, 1) - np.minimum.reduceat(nodes, first, 1)
        boxes = (1 + extents / TAPS).prod(axis=0)
        return float(np.minimum(boxes, np.diff(first, append=len(point))).sum())

    def by_place(self, grid: Grid, which: Array) -> Array:
        """Sort those numbers by row, and then by blocks that are as wide as the interpolation.

        Then the points that add to the same weights mostly fall into one piece.
        """
        blocks = grid.nearest_nodes(self.positions[which]) // TAPS
        return which[np.lexsort((*blocks[::-1], self.rows[which]))]


def of_source(source: SourceGroup, shot: int) -> PointSet:
    positions, shares = source.positions[shot], source.shares(shot).tocsr().sorted_indices()
    terms = len(source.pattern.terms)
    factors = np.array(source.weights_of_terms(shot) or np.ones((terms, len(positions))))
    first = np.append(shares.indices, 0)[shares.indptr[:-1]]
    is_pressure = source.kind == "pressure"
    return _used(PointSet(source.pattern, is_pressure, positions, factors, first, shares))


def of_receivers(
    group: ReceiverGroup, field: str, shot: int, grid: Grid, scheme: Scheme
) -> PointSet:
    centres = group.positions[shot]
    positions = group.footprint.nodes(centres) if group.footprint else centres
    every = list(channels.components(group, field, shot, grid.names))
    used = [(name, weights) for name, weights in every if weights.any()] or every
    terms = [(t, weights) for name, weights in used for t in scheme.observables[name].value.terms]
    value, factors = Sum(tuple(t for t, _ in terms)), np.array([w.ravel() for _, w in terms])
    rows = np.arange(len(centres)).repeat(len(positions) // len(centres))
    return _used(PointSet(value, field == "p", positions, factors, rows))


def _used(points: PointSet) -> PointSet:
    """Drop the padding of a shot that has fewer points than others, or of a fibre's gauge."""
    is_given = ~np.isnan(points.positions[:, 0])
    return points.of(np.flatnonzero(is_given & points.factors.any(axis=0)))
