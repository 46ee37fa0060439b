"""Sources and receivers in one form: the points at which a value is injected or sampled.

The weights of the points add up in *rows*. A row is a source's signal, or a receiver's channel.
"""

import math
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

    def count_when_summed(self, grid: Grid) -> int:
        """Return about how many single points would have as many weights as the rows have.

        Points share most of their cells if they lie in one block, which is as wide as their
        interpolation. So each row counts once for every block that holds any of its points.
        """
        blocks, rows = self.blocks(grid), self.rows
        if self.shares is not None:
            blocks, rows = blocks.repeat(np.diff(self.shares.indptr)), self.shares.indices
        return len(np.unique(blocks * (int(rows.max(initial=0)) + 1) + rows))

    def blocks(self, grid: Grid) -> Array:
        """Return the number of each point's block."""
        shape = [math.ceil(nodes / TAPS) for nodes in grid.shape]
        return np.asarray(np.ravel_multi_index(grid.nearest_nodes(self.positions) // TAPS, shape))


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
