"""The sparse set of cells that lie near a surface."""

import copy

import numpy as np
import scipy.ndimage

from wavesim.arrays import Array, Indices
from wavesim.physics.grid import Grid
from wavesim.physics.terms import Position

Means = dict[Position, Array]  # one value for each row, at every position

_REACH = 2  # the cells on each side of a surface whose coefficients it can change


class Lattice:
    """Numbers the cells near the seeds. A value for each of them is an array of *rows*.

    One cell stands for a whole absorbing layer, and for a whole axis along which nothing varies.
    Coordinates are node numbers, which are negative in the first layer.
    """

    def __init__(self, grid: Grid, seeds: Array) -> None:
        self.names, self.nodes = grid.names, np.array(seeds.shape)
        margins = np.array([axis.absorbing for axis in grid.axes], bool) & (self.nodes > 1)[:, None]
        self._first, self._periodic = -margins[:, 0].astype(int), [a.periodic for a in grid.axes]
        is_near = self.dilated(np.pad(seeds, margins.astype(int), "edge"), _REACH)
        place = np.array(np.nonzero(is_near))
        self.count, own = place.shape[1], np.arange(place.shape[1], dtype=np.int32)
        self._rows = np.zeros(is_near.shape, np.int32)  # from one, as zeros take no memory
        self._rows[is_near] = own + 1
        self._flat = np.flatnonzero(is_near)
        self.cell = place + self._first[:, None]
        self.node = np.clip(self.cell, 0, self.nodes[:, None] - 1)
        # A cell at the rim of the set is its own neighbour, as the medium is smooth there.
        self._pairs: dict[str, tuple[tuple[Array, Array], ...]] = {}
        self.steps, self.is_rim = dict[str, tuple[Array, Array]](), dict[str, Array]()
        for number, axis in enumerate(grid.axes):
            step = np.eye(len(place), dtype=int)[number, :, None]
            down, up = self.rows(self.cell - step), self.rows(self.cell + step)
            self.is_rim[axis.name] = up < 0
            self.steps[axis.name] = down, up = (
                np.where(down < 0, own, down),
                np.where(up < 0, own, up),
            )
            is_mirrored = axis.boundaries[1].reflects & (self.cell[number] == axis.nodes - 1)
            self._pairs[axis.name] = (own, up), (down, np.where(is_mirrored, down, own))

    def deep_in_layers(self) -> "Lattice":
        """Return the same rows, but with those of absorbing layers as their own neighbours."""
        deep, own = copy.copy(self), np.arange(self.count)
        deep.steps, deep._pairs = {}, {}
        for name, cell, node in zip(self.names, self.cell, self.node, strict=True):
            down, up = (np.where(cell == node, step, own) for step in self.steps[name])
            after = np.where(cell == node, self._pairs[name][1][1], own)
            deep.steps[name], deep._pairs[name] = (down, up), ((own, up), (down, after))
        return deep

    def rows(self, cell: Indices) -> Array:
        """Return the row of each cell, given as (axis, ...), or -1 if it is not in the set."""
        return np.asarray(self._rows[*self._places(cell)] - 1)

    def bits_along(
        self, is_set: Array, cell: Array, axis: int, table: Array, entry: Array
    ) -> Array:
        """Tell which of the cells along an axis from these have a row that is set, in one bit each.

        Their coordinates along that axis are `table[entry]`.
        """
        mask, bits = self.mask(is_set), np.zeros(len(entry), np.int64)
        places = self._places([table if k == axis else c for k, c in enumerate(cell)])
        across = sum(places[k] * mask.strides[k] for k in range(len(cell)) if k != axis)
        for taps in places[axis].T[::-1] * mask.strides[axis]:
            bits += bits + mask.take(across + taps.take(entry))
        return bits

    def around(self, values: Array, position: Position, axis: str) -> tuple[Array, Array]:
        """Return values at `position`, for the places half a cell from them along an axis.

        The first array holds the value before each such place, and the second the one after.
        """
        before, after = self._pairs[axis][axis in position]
        return values.take(before), values.take(after)

    def over_cells(self, octants: Array, across: str = "") -> Means:
        """Average values of each octant and row over the cell of every position.

        With an axis `across`, take half the difference between the cell's halves along it.
        """
        means = {"": octants.reshape(*[2] * len(self.names), -1)}
        for name in self.names:
            up, join = self.steps[name][1], np.subtract if name == across else np.add
            means = {
                position + suffix: join(*halves) / 2
                for position, (low, high) in means.items()
                for suffix, halves in (("", (high, low)), (name, (low.take(up, -1), high)))
            }
        return means

    def spread(self, values: Array, cells: int) -> Array:
        """Return the largest value within so many cells along every axis."""
        for down, up in [*self.steps.values()] * cells:
            values = np.maximum(values, np.maximum(values[down], values[up]))
        return values

    def mask(self, is_set: Array) -> Array:
        """Turn one boolean for each row into an array that `look_up` takes."""
        mask = np.zeros(self._rows.shape, bool)
        mask.put(self._flat, is_set)
        return mask

    def dilated(self, mask: Array, cells: int, axis: int | None = None) -> Array:
        """Widen a mask by so many cells, along one axis or along all."""
        for k in range(mask.ndim) if axis is None else [axis]:
            mode = "wrap" if self._periodic[k] else "nearest"
            mask = scipy.ndimage.maximum_filter1d(mask, 2 * cells + 1, k, mode=mode)
        return mask

    def look_up(self, mask: Array, cell: Indices) -> Array:
        return np.asarray(mask[*self._places(cell)])

    def _places(self, cell: Indices) -> list[Array]:
        shape: tuple[int, ...] = self._rows.shape
        return [
            cell[k] % count
            if self._periodic[k]
            else np.clip(cell[k] - self._first[k], 0, count - 1)
            for k, count in enumerate(shape)
        ]
