"""Values and slopes between samples.

Values come from a sinc under a Kaiser window (Hicks, Geophysics 67, 2002). Slopes, and values
next to a solid's face, come from the polynomial through the cells within the same reach.
"""

from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Array
from wavesim.physics import faces
from wavesim.physics.grid import Grid
from wavesim.physics.terms import Derivative, Field, Operand

# Together these keep the error under 3e-4 down to four points per wavelength.
RADIUS, SHAPE = 5, 7.9


def windowed_sinc(distance: Array, radius: float, shape: float) -> Array:
    window = np.i0(shape * np.sqrt(np.maximum(1 - (distance / radius) ** 2, 0))) / np.i0(shape)
    at_sample = distance == np.rint(distance)
    inside = np.abs(distance) < radius
    return np.where(at_sample, distance == 0, np.sinc(distance) * window * inside)


def polynomial(distance: Array, used: Array) -> tuple[Array, Array]:
    """Lagrange's weights for the value and for the slope. All arrays are (point, tap)."""
    value, slope = used.astype(float), np.zeros(distance.shape)
    for tap, other in enumerate(distance.T[:, :, None]):
        factor = used[:, [tap]] & (distance != other)
        rate = np.divide(1, distance - other, where=factor, out=np.zeros(distance.shape))
        level = np.where(factor, -other * rate, 1)
        value, slope = value * level, slope * level + value * rate
    return value, slope


@dataclass(frozen=True)
class Footprint:
    """How points are spread over cells: entry k ties `point[k]` to the cell `cell[:, k]`."""

    point: Array
    cell: Array
    weight: Array


@dataclass(frozen=True)
class Reading:
    """A field's value or slope. With `inject`, the transpose: a unit put in at a point."""

    grid: Grid
    field: Field
    operand: Operand
    inject: bool = False

    def footprint(self, positions: Array) -> Footprint:
        """For (point, axis). Rows of NaN are padding, and touch no cell."""
        point = np.flatnonzero(~np.isnan(positions[:, 0]))
        cell, weight = np.empty((0, len(point)), np.int64), np.ones(len(point))
        for axis, column in zip(self.grid.axes, positions.T, strict=True):
            cells, weights = self.along(axis.name, np.nan_to_num(column, nan=axis.origin))
            entry, tap = np.nonzero((weights != 0)[point])
            point = point[entry]
            cell = np.vstack([cell[:, entry], cells[point, tap]])
            weight = weight[entry] * weights[point, tap]
        return Footprint(point, cell, weight)

    def along(self, name: str, positions: Array) -> tuple[Array, Array]:
        """Cells and weights (point, tap) on one axis. Taps behind a mirror fold back."""
        axis, between, signs = self.grid[name], name in self.field.between, self.field.signs[name]
        count, radius = axis.count(between), self.grid.radius
        centre = axis.snap(axis.locate(positions) - between / 2)[:, None] + axis.layers[0]
        cell = np.floor(centre).astype(np.int64) + np.arange(1 - RADIUS, RADIUS + 1)
        distance = cell - centre

        low, high = axis.solid
        missing = (low & (cell < 0)) | (high & (cell >= count))
        used = ~missing & (np.abs(distance) < RADIUS)
        if isinstance(self.operand, Derivative) and self.operand.axis == name:
            weight = polynomial(distance, used)[1]
        else:
            weight, near = windowed_sinc(distance, RADIUS, SHAPE), missing.any(axis=1)
            weight[near] = polynomial(distance[near], used[near])[0]
        if axis.periodic:
            return cell % count, weight

        pivots = -between, 2 * (axis.cells - 1) - between
        while cell.min(initial=0) < 0 or cell.max(initial=0) >= count:
            for side, pivot in enumerate(pivots):
                behind = cell >= count if side else cell < 0
                cell[behind] = pivot - cell[behind]
                weight[behind] *= signs[side]
        if self.inject:
            weight /= faces.widths(axis, radius, between)[cell]
            for sign, wall in zip(signs, (0, count - 1), strict=True):
                weight[cell == wall] *= between or sign >= 0
        return cell, weight
