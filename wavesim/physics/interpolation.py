"""Interpolation weights for sources and receivers that lie between grid points.

Values come from a sinc under a Kaiser window (Hicks, Geophysics 67, 2002). Derivatives, and values
near a solid's boundary, come from the Lagrange polynomial through the same cells.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import i0

from wavesim.arrays import Array, Matrix
from wavesim.physics import boundaries
from wavesim.physics.grid import Grid
from wavesim.physics.terms import Derivative, Field, Leaf

# The window's half-width and shape keep the error under 3e-4 down to four points per wavelength.
RADIUS, KAISER_BETA = 5, 7.9
# That error does not fall with the spacing, so a refined grid takes a window for longer waves.
_REFINED_BETA = 10.5
_POINTS_AT_ONCE = 1024  # whose temporary arrays stay in the cache


def windowed_sinc(distance: Array, radius: float, beta: float) -> Array:
    window = i0(beta * np.sqrt(np.maximum(1 - (distance / radius) ** 2, 0))) / i0(beta)
    at_sample = distance == np.rint(distance)
    inside = np.abs(distance) < radius
    return np.asarray(np.where(at_sample, distance == 0, np.sinc(distance) * window * inside))


def lagrange(distance: Array, used: Array) -> tuple[Array, Array]:
    """Return the weights for the value and for the derivative. All arrays are (point, tap)."""
    value, slope = np.empty(distance.shape), np.empty(distance.shape)
    for first in range(0, len(distance), _POINTS_AT_ONCE):
        some = slice(first, first + _POINTS_AT_ONCE)
        found = _lagrange_by_tap(distance[some].T.copy(), used[some].T.copy())
        value[some], slope[some] = (weights.T for weights in found)
    return value, slope


def _lagrange_by_tap(distance: Array, used: Array) -> tuple[Array, Array]:
    """The arrays are (tap, point), since NumPy is slow along a short last axis."""
    value, slope = used.astype(float), np.zeros(distance.shape)
    for is_used, other in zip(used, distance, strict=True):
        factor = is_used & (distance != other)
        rate = np.divide(1, distance - other, where=factor, out=np.zeros(distance.shape))
        level = np.where(factor, -other * rate, 1)
        value, slope = value * level, slope * level + value * rate
    return value, slope


def value_weights(distance: Array, missing: Array, beta: float = KAISER_BETA) -> Array:
    """Return a windowed sinc as (point, tap), or a polynomial for a point that misses any tap."""
    weight, near = windowed_sinc(distance, RADIUS, beta), missing.any(axis=1)
    weight[near] = lagrange(distance[near], _used(distance[near], missing[near]))[0]
    return weight


def _used(distance: Array, missing: Array) -> Array:
    return np.asarray(~missing & (np.abs(distance) < RADIUS))


class Product(NamedTuple):
    """Weights of a field that are a product over the axes."""

    field: Field
    along: Sequence[tuple[Array, Array]]  # the cells and weights on each axis, as (point, tap)
    last_order: int  # of the derivative along the last axis
    factors: Array  # of each point


def listed(along: Sequence[tuple[Array, Array]], point: Array) -> tuple[Array, Array, Array]:
    """Return a product for some points as COO: the point, the cell (axis, entry), the weight."""
    cell, weight = np.empty((0, len(point)), np.int64), np.ones(len(point))
    for cells, weights in along:
        entry, tap = np.nonzero((weights != 0)[point])
        point = point[entry]
        cell = np.vstack([cell[:, entry], cells[point, tap]])
        weight = weight[entry] * weights[point, tap]
    return point, cell, weight


def summed(along: Sequence[tuple[Array, Array]], shares: Matrix) -> tuple[Array, Array, Array]:
    """Like `listed`, but sum all points into rows by their `shares`, which are (point, row).

    The first result is then the row. The sum is one sparse product, of the weights along the last
    axis with those along the others.
    """
    shares, (*across, last) = shares.tocoo(), along
    point, count = shares.row, len(shares.row)
    if not count:
        return point, np.zeros((len(along), 0), np.int64), np.zeros(0)
    *shape, length = (int(cells.max()) + 1 for cells, _ in along)
    line, weight = np.zeros((count, 1), np.int64), shares.data[:, None]
    for size, (cells, weights) in zip(shape, across, strict=True):
        line = (line[:, :, None] * size + cells[point, None]).reshape(count, -1)
        weight = (weight[:, :, None] * weights[point, None]).reshape(count, -1)
    rows, which = np.unique(shares.col, return_inverse=True)
    factors = (
        (line, weight, math.prod(shape)),
        (which[:, None] * length + last[0][point], last[1][point], len(rows) * length),
    )
    left, right = (
        scipy.sparse.csr_array(
            (w.ravel(), k.ravel(), k.shape[1] * np.arange(count + 1)), (count, n)
        )
        for k, w, n in factors
    )
    total = (right.T.tocsr() @ left).tocoo()
    which, cell = np.divmod(total.row, length)
    others = np.unravel_index(total.col, shape) if across else ()
    return rows.astype(np.int32)[which], np.array([*others, cell], np.int64), total.data


@dataclass(frozen=True)
class Interpolator:
    """Samples a field or its derivative at arbitrary points.

    With `inject` it gives the adjoint: a discrete delta function at each point.
    """

    grid: Grid
    operand: Leaf
    inject: bool = False

    def weights(self, positions: Array) -> tuple[Array, Array, Array]:
        """Return sparse (COO) weights: the point, the cell as (axis, entry), and the weight.

        `positions` is (point, axis). Rows of NaN are padding, and get no entries.
        """
        pairs = zip(self.grid.axes, positions.T, strict=True)
        along = [self.along(axis.name, np.nan_to_num(x, nan=axis.origin)) for axis, x in pairs]
        return listed(along, np.flatnonzero(~np.isnan(positions[:, 0])))

    def shared(self, name: str, coordinates: Array) -> tuple[Array, Array]:
        """Like `along` for nodes, but give each half of the values on its two sides."""
        axis, staggered = self.grid[name], name in self.operand.field.position
        node = np.rint(axis.locate(coordinates)).astype(np.int64)[:, None] + axis.absorbing[0]
        cell, count = node - np.arange(1 + staggered), axis.count(staggered)
        cell = cell % count if axis.periodic else cell.clip(0, count - 1)
        return cell, np.full(cell.shape, 1 / cell.shape[1])

    def along(self, name: str, coordinates: Array, order: int = 0) -> tuple[Array, Array]:
        """Return the cells and weights on one axis, as (point, tap). Ghost cells are mirrored.

        `order` is that of a further derivative along it. Two in all are the most.
        """
        axis, field = self.grid[name], self.operand.field
        staggered = name in field.position
        count = axis.count(staggered)
        centre = axis.snap(axis.locate(coordinates) - staggered / 2)[:, None] + axis.absorbing[0]
        cell = np.floor(centre).astype(np.int64) + np.arange(1 - RADIUS, RADIUS + 1)
        distance, (low, high) = cell - centre, axis.boundaries
        missing = (low.solid & (cell < 0)) | (high.solid & (cell >= count))
        order += isinstance(self.operand, Derivative) and self.operand.axis == name
        if order == 2:
            slopes = [lagrange(distance - x, _used(distance, missing))[1] for x in (-0.01, 0.01)]
            weight = (slopes[1] - slopes[0]) / 0.02
        elif order:
            weight = lagrange(distance, _used(distance, missing))[1]
        else:
            beta = _REFINED_BETA if self.grid.is_refined else KAISER_BETA
            weight = value_weights(distance, missing, beta)
        return mirrored(self.grid, name, field, cell, weight, self.inject)


def mirrored(
    grid: Grid, name: str, field: Field, cell: Array, weight: Array, inject: bool
) -> tuple[Array, Array]:
    """Move weights from the ghost cells of an axis to the cells whose images they are."""
    axis, staggered = grid[name], name in field.position
    count = axis.count(staggered)
    if axis.periodic:
        return cell % count, weight
    pivots = -staggered, 2 * (axis.cells - 1) - staggered
    while cell.min(initial=0) < 0 or cell.max(initial=0) >= count:
        for side, pivot in enumerate(pivots):
            ghost = cell >= count if side else cell < 0
            cell[ghost] = pivot - cell[ghost]
            weight[ghost] *= field.parity[name][side]
    if inject:
        weight /= boundaries.quadrature_weights(axis, grid.stencil, staggered)[cell]
        weight[np.isin(cell, boundaries.dirichlet_nodes(axis, field))] = 0
    return cell, weight
