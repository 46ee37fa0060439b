"""The cells of the whole grid whose update a surface changes, and their masked stencils."""

import functools
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array, take
from wavesim.grid.cut.cells import SOLID, VOID, CutCells, Links
from wavesim.grid.regions import Phase
from wavesim.physics.grid import Axis, Grid
from wavesim.physics.stencils import Stencil
from wavesim.physics.terms import Derivative, Position


class Taps(NamedTuple):
    """What a stencil reads along one axis, as (cell, tap). Ghost cells give their mirror image."""

    cell: Array
    side: Array  # 0 within the grid; 1 or 2 beyond its low or high end


class MarkedCells:
    """Cells are (axis, entry), counted from the start of the absorbing layers, and in C order."""

    def __init__(self, cells: CutCells, grid: Grid, links: dict[Phase, Links]) -> None:
        self.cut, self.grid, self._links, lattice = cells, grid, links, cells.lattice
        self._is_held = {  # near a void in a fluid, or near a rigid body in a solid
            d: lattice.spread(cells.share[d][""] > cells.matter[d][""] + 1e-9, 2) for d in links
        }
        self._first = np.array([axis.absorbing[0] for axis in grid.axes])[:, None]
        marked = lattice.mask(np.ones(lattice.count, bool))
        for number, name in enumerate(grid.names):
            is_broken = np.zeros(lattice.count, bool)
            for domain, of_domain in links.items():
                for own in (own for own, axis in of_domain if axis == name):
                    is_used = np.logical_or(*lattice.around(cells.live[domain][own], own, name))
                    is_broken |= is_used & ~of_domain[own, name]
            marked |= lattice.dilated(lattice.mask(is_broken), grid.stencil.radius + 1, number)
        ranges = np.ix_(*(np.arange(a.cells) - a.absorbing[0] for a in grid.axes))
        self.cell = np.array(np.nonzero(lattice.look_up(marked, ranges)), np.int32)
        self._shape = [axis.cells for axis in grid.axes]
        self._flat = np.asarray(np.ravel_multi_index(self.cell, self._shape))
        self.count, self.row = self.cell.shape[1], lattice.rows(self.cell - self._first)
        nodes = np.clip(self.cell - self._first, 0, np.array(grid.shape)[:, None] - 1)
        self.phase = take(cells.medium.phase, nodes)

    def of_rows(self, values: Array, elsewhere: Array | float) -> Array:
        """Return each cell's value in an array of rows, or `elsewhere` if it has no row."""
        return np.where(self.row >= 0, values[self.row], elsewhere)

    def owner(self, position: Position) -> Array:
        return self.of_rows(self.cut.owner(position), np.minimum(self.phase, VOID))

    def is_live(self, domain: Phase, position: Position) -> Array:
        return self.of_rows(self.cut.live[domain][position], self.phase == domain)

    def find(self, cell: Array) -> Array:
        """Return the entry of each of these cells, or -1."""
        known, wanted = self._flat, np.ravel_multi_index(cell, self._shape)
        entry = np.minimum(known.searchsorted(wanted), self.count - 1)
        return np.where(known[entry] == wanted, entry, -1)

    def offsets(self, d: Derivative, margin: int = 0) -> Array:
        """Return those of a derivative's taps, with so many more at each end."""
        reach = self.grid.stencil.radius + margin
        return np.arange(-reach, reach) + (d.axis not in d.field.position)

    def taps(self, which: Array, name: str, staggered: bool, offsets: Array) -> Taps:
        """Return the neighbours of some cells along an axis, for a field that may be staggered."""
        index = self.cell[self.grid.names.index(name), which]
        cell, side = _along(self.grid[name], staggered, offsets)
        return Taps(cell[index], side[index])

    def read_by(self, d: Derivative, which: Array, is_set: Array) -> Array:
        """Return a bit for each tap of a derivative at some cells: whether its row `is_set`."""
        return self._bits(which, d.axis, d.axis in d.field.position, self.offsets(d), is_set)

    def stencils(self, d: Derivative, which: Array, domain: Phase) -> tuple[Array, Array]:
        """Return a derivative's distinct masked stencils, and the one of each cell.

        The first stencil is the plain one.
        """
        radius, staggered = self.grid.stencil.radius, d.axis in d.field.position
        own, offsets = d.position, self.offsets(d, 1)
        is_vector = len(d.field.position) == 1  # as a velocity is
        if to_flux := is_vector == (domain == SOLID):
            own, staggered, offsets = d.field.position, not staggered, np.arange(1 - radius, radius)
        link = self._links[domain].get((own, d.axis), np.zeros(self.cut.lattice.count, bool))
        broken = self._bits(which, d.axis, staggered, offsets, ~link)
        if (is_held := self._is_held[domain]).any():
            masked = np.flatnonzero(broken)
            held = self._bits(which[masked], d.axis, staggered, offsets, is_held)
            broken[masked] += held << len(offsets)
        distinct, entry = distinct_keys(broken)
        stencil = self.grid.stencil  # a solid's quadrature makes up for its narrow stencils instead
        one_sided = domain != SOLID and stencil.band > 0 and radius > 2
        table = [_weights(stencil, key, to_flux, one_sided) for key in distinct.tolist()]
        return np.array(table), entry

    def _bits(
        self, which: Array, name: str, staggered: bool, offsets: Array, is_set: Array
    ) -> Array:
        number, cell = self.grid.names.index(name), self.cell[:, which]
        nodes = _along(self.grid[name], staggered, offsets).cell - self._first[number]
        if not is_set.any():
            return np.zeros(len(which), np.int64)
        return self.cut.lattice.bits_along(is_set, cell - self._first, number, nodes, cell[number])


def _along(axis: Axis, staggered: bool, offsets: Array) -> Taps:
    """Return the taps of every cell of an axis."""
    index, count = np.arange(axis.cells)[:, None] + offsets, axis.count(staggered)
    if axis.periodic:
        return Taps(index % count, np.zeros(index.shape, np.int8))
    side = ((index < 0) + 2 * (index >= count)).astype(np.int8)
    pivots = np.array([0, -staggered, 2 * (axis.cells - 1) - staggered])
    return Taps(np.where(side > 0, pivots[side] - index, index).clip(0, count - 1), side)


def distinct_keys(keys: Array) -> tuple[Array, Array]:
    """Like np.unique with its inverse, for keys that are mostly zero. Zero is always the first."""
    entry, which = np.zeros(len(keys), np.int64), np.flatnonzero(keys)
    distinct, inverse = np.unique(keys[which], return_inverse=True)
    entry[which] = inverse + 1
    return np.r_[0, distinct], entry


@functools.cache
def _weights(stencil: Stencil, key: int, to_flux: bool, one_sided: bool) -> Array:
    """Return a row of the masked derivative or, on the way back from the flux, minus a column.

    The key has a bit for each link that is broken, and then one for each row that stays symmetric.
    """
    count = stencil.order + (-1 if to_flux else 2)
    bits = [bool(key >> k & 1) for k in range(2 * count)]
    matrix = stencil.masked_first([not bit for bit in bits[:count]], bits[count:], one_sided)
    return np.asarray(matrix[stencil.radius - 1] if to_flux else -matrix[1:-1, stencil.radius + 1])
