"""Values between samples, by a sinc under a Kaiser window (Hicks, Geophysics 67, 2002)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Array
from wavesim.physics.grid import Axis, Face, Grid

# Together these keep the error under 3e-4 down to four points per wavelength.
RADIUS, SHAPE = 5, 7.9


def windowed_sinc(distance: Array, radius: float, shape: float) -> Array:
    window = np.i0(shape * np.sqrt(np.maximum(1 - (distance / radius) ** 2, 0))) / np.i0(shape)
    at_sample = distance == np.rint(distance)
    inside = np.abs(distance) < radius
    return np.where(at_sample, distance == 0, np.sinc(distance) * window * inside)


@dataclass(frozen=True)
class Footprint:
    """How points are spread over cells: entry k ties `point[k]` to the cell `cell[:, k]`."""

    point: Array
    cell: Array
    weight: Array


def footprint(
    grid: Grid, positions: Array, image_signs: Mapping[Face, int], *, inject: bool
) -> Footprint:
    """The weights that read a field at `positions` (point, axis), or `inject` a unit there.

    Rows of NaN are padding, and touch no cell.
    """
    point = np.flatnonzero(~np.isnan(positions[:, 0]))
    cell, weight = np.empty((0, len(point)), np.int64), np.ones(len(point))
    for axis, column in zip(grid.axes, positions.T, strict=True):
        cells, weights = _along(axis, np.nan_to_num(column, nan=axis.origin), image_signs, inject)
        entry, tap = np.nonzero((weights != 0)[point])
        point = point[entry]
        cell = np.vstack([cell[:, entry], cells[point, tap]])
        weight = weight[entry] * weights[point, tap]
    return Footprint(point, cell, weight)


def _along(
    axis: Axis, positions: Array, image_signs: Mapping[Face, int], inject: bool
) -> tuple[Array, Array]:
    """Cells and weights (point, tap) on one axis. Taps behind a face fold back onto the grid."""
    centre = axis.locate(positions)[:, None] + axis.layers[0]
    cell = np.floor(centre).astype(np.int64) + np.arange(1 - RADIUS, RADIUS + 1)
    weight = windowed_sinc(cell - centre, RADIUS, SHAPE)
    if axis.periodic:
        return cell % axis.cells, weight

    walls = list(zip(axis.faces, (0, axis.cells - 1), (-1, 1), strict=True))
    while cell.min(initial=0) < 0 or cell.max(initial=0) >= axis.cells:
        for face, wall, outward in walls:
            behind = (cell - wall) * outward > 0
            cell[behind] = 2 * wall - cell[behind]
            weight[behind] *= image_signs.get(face, 0)
    if inject:  # a source on a face coincides with its own image
        for face, wall, _ in walls:
            weight[cell == wall] *= 1 + image_signs.get(face, 0)
    return cell, weight
