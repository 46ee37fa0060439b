"""The memory layout of fields: halos, row padding, slabs, and the absorbing layers' memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wavesim.arrays import Array, DeviceArray, along, round_up
from wavesim.physics import boundaries, interpolation
from wavesim.physics.grid import Grid
from wavesim.physics.terms import Field
from wavesim.split import Span, indices_within

ROW_ALIGNMENT = 32  # in values: rows start on a cache line
MASK_VECTORS = 32  # the vectors that one word of the point bitmask covers
_CACHE_PERIOD = 512  # planes a multiple of this apart would compete for the same cache sets
_LEAST_VECTORS, _NARROW_BYTES = 10, 32  # in a row, and the size of a vector if there would be fewer


@dataclass(frozen=True)
class GhostCells:
    """Cells `first` to `last` of an axis are copied, times `sign`, to pivot + direction × cell."""

    first: int
    last: int
    pivot: int
    direction: int
    sign: int


@dataclass(frozen=True)
class Layers:
    """The absorbing layers at both ends of one axis, stored without the `gap` between them."""

    low: int  # cells before this one are stored,
    high: int  # and so are this one and those after it
    shape: tuple[int, ...]
    skipped: int  # the planes that lie before those of this slab

    @property
    def gap(self) -> int:
        return self.high - self.low


@dataclass(frozen=True)
class Layout:
    """A field is one flat array for each shot: its cells, inside a halo of one stencil radius.

    Kernels work on vectors of `lanes` cells along the last axis, each aligned in memory. If the
    grid is split, the arrays hold one slab of it, but cells keep their numbers in the whole grid.
    """

    grid: Grid
    dtype: np.dtype
    lanes: int
    shots: int = 1  # the batch size
    slab: range | None = None

    @classmethod
    def of(cls, grid: Grid, dtype: np.dtype, vector_bytes: int) -> "Layout":
        """A short row takes narrower vectors, since wide ones would waste much at its ends."""
        is_short = grid.axes[-1].cells * dtype.itemsize < _LEAST_VECTORS * vector_bytes
        size = min(vector_bytes, _NARROW_BYTES) if is_short else vector_bytes
        return cls(grid, dtype, size // dtype.itemsize)

    @cached_property
    def whole(self) -> "Layout":
        return replace(self, slab=None)

    @property
    def planes(self) -> range:
        """The cells of the slowest axis that this rank updates."""
        return self.slab or range(self.cells[0])

    @property
    def halo(self) -> int:
        """Its depth along the slowest axis. That of a slab also serves to interpolate to nodes."""
        return max(self.grid.stencil.radius, interpolation.RADIUS if self.slab else 0)

    @property
    def node_planes(self) -> range:
        """The nodes of the slowest axis that lie in those cells."""
        axis = self.grid.axes[0]
        return indices_within(range(axis.absorbing[0], axis.absorbing[0] + axis.nodes), self.planes)

    @property
    def planes_with_nodes(self) -> slice:
        """The same, as an index of `planes`."""
        axis = self.grid.axes[0]
        own = indices_within(self.planes, range(axis.absorbing[0], axis.absorbing[0] + axis.nodes))
        return slice(own.start, own.stop)

    def span_of(self, window: Sequence[slice], axis: int) -> Span:
        """Return which planes of a window of nodes lie here. An array has them on `axis`."""
        nodes = range(self.grid.shape[0])[window[0]]
        return Span(axis, indices_within(nodes, self.node_planes), len(nodes))

    def local(self, window: Sequence[slice]) -> tuple[slice, ...]:
        """Return the part of a window that lies here, as an index of what `nodes_of` gives."""
        own, first = self.span_of(window, 0).own, self.node_planes.start
        nodes = range(self.grid.shape[0])[window[0]][own.start : own.stop]
        kept = slice(nodes[0] - first, nodes[-1] + 1 - first, nodes.step) if nodes else slice(0)
        return kept, *window[1:]

    def held(self, planes: Array) -> Array:
        """Return the planes of the slab or its halo that hold these. A periodic axis wraps."""
        if not self.slab:
            return planes
        first = self.slab.start - self.halo
        if self.grid.axes[0].periodic:
            planes = (planes - first) % self.cells[0] + first
        assert ((planes >= first) & (planes < self.slab.stop + self.halo)).all()
        return planes

    @cached_property
    def cells(self) -> tuple[int, ...]:
        return tuple(axis.cells for axis in self.grid.axes)

    @cached_property
    def _padded(self) -> tuple[int, ...]:
        halo = 2 * self.grid.stencil.radius
        row = round_up(round_up(self.cells[-1], self.lanes) + halo, ROW_ALIGNMENT)
        rows = [count + halo for count in self.cells[:-1]]
        if self.slab:
            rows[0] = len(self.slab) + 2 * self.halo
        if len(rows) == 2 and rows[1] * row % _CACHE_PERIOD == 0:
            rows[1] += 1
        return (*rows, row)

    @cached_property
    def strides(self) -> tuple[int, ...]:
        return strides_of(self._padded)

    @property
    def origin(self) -> int:
        """The offset of the whole grid's first cell, which may lie far before a slab's array."""
        radius = self.grid.stencil.radius
        before = self.planes.start - (self.halo - radius)
        return ROW_ALIGNMENT + radius * sum(self.strides[:-1]) - before * self.strides[0]

    @property
    def size(self) -> int:
        return math.prod(self._padded) + 2 * ROW_ALIGNMENT

    def offsets(self, cell: Array) -> Array:
        """Return the flat offsets of cells given as (axis, entry)."""
        return np.asarray(self.origin + np.array(self.strides, np.int64) @ cell)

    def with_halo(self, flat: DeviceArray) -> DeviceArray:
        """View an array as (shot, z, y, x), like the next two. A coefficient has one shot."""
        start = ROW_ALIGNMENT - self.grid.stencil.radius
        return flat[:, start : start + math.prod(self._padded)].reshape(-1, *self._padded)

    def cells_of(self, flat: DeviceArray) -> DeviceArray:
        radius, planes = self.grid.stencil.radius, slice(self.halo, self.halo + len(self.planes))
        return self.with_halo(flat)[:, planes, *(slice(radius, radius + n) for n in self.cells[1:])]

    def nodes_of(self, flat: DeviceArray) -> DeviceArray:
        window = [slice(a.absorbing[0], a.absorbing[0] + a.nodes) for a in self.grid.axes]
        return self.cells_of(flat)[:, self.planes_with_nodes, *window[1:]]

    def layers(self, axis: int) -> Layers:
        """On the last axis they are widened to whole vectors."""
        before, after = self.grid.axes[axis].absorbing
        shape = [*self.cells[:-1], round_up(self.cells[-1], self.lanes)]
        unit = self.lanes if axis == len(shape) - 1 else 1
        high = (self.cells[axis] - after) // unit * unit if after else shape[axis]
        low = min(round_up(before, unit), high)
        shape[axis] -= high - low
        if not self.slab:
            return Layers(low, high, tuple(shape), 0)
        ends = self.slab.start, self.slab.stop
        first, stop = ends if axis else (min(k, low) + max(k - high, 0) for k in ends)
        return Layers(low, high, (stop - first, *shape[1:]), first)

    def layers_of(self, memory: DeviceArray, axis: int) -> dict[str, tuple[DeviceArray, Span]]:
        """View the two layers within a memory variable. Their shapes do not depend on `lanes`."""
        (before, after), cells = self.grid.axes[axis].absorbing, self.cells[axis]
        layers, memory, found = self.layers(axis), memory[..., : self.cells[-1]], {}
        sides = {"min": (range(before), 0), "max": (range(cells - after, cells), layers.gap)}
        for side, (layer, gap) in ((side, pair) for side, pair in sides.items() if pair[0]):
            span, first = Span(1, self.planes, self.cells[0]), layer.start - gap
            count = len(layer)
            if axis == 0:
                span = Span(1, indices_within(layer, self.planes), len(layer))
                first, count = max(first + span.own.start - layers.skipped, 0), len(span.own)
            found[side] = memory[along(axis + 1, slice(first, first + count))], span
        return found

    def ghost_cells(self, number: int, field: Field) -> list[GhostCells]:
        """Return what fills the halo of an axis. Behind a layer or an SBP closure it stays zero."""
        axis, stencil = self.grid.axes[number], self.grid.stencil
        cells, radius, staggered = axis.cells, stencil.radius, int(axis.name in field.position)
        if axis.periodic and self.slab and number == 0:  # the halo exchange fills it
            return []
        if axis.periodic:
            return [
                GhostCells(0, radius - 1, cells, 1, 1),
                GhostCells(cells - radius, cells - 1, -cells, 1, 1),
            ]
        mirrors = [(1 - staggered, -staggered), (cells - 1 - radius, 2 * (cells - 1) - staggered)]
        sides = mirrors, field.parity[axis.name], boundaries.has_closure(axis, stencil)
        return [
            GhostCells(first, first + radius - 1, pivot, -1, sign)
            for (first, pivot), sign, closed in zip(*sides, strict=True)
            if sign and not closed
        ]

    def interior(self, number: int) -> range:
        """Return the cells of an axis that no boundary affects; on the last, in whole vectors."""
        axis, stencil = self.grid.axes[number], self.grid.stencil
        unit = self.lanes if number == len(self.cells) - 1 else 1
        low, high = (
            layer or 1 + (boundaries.closure_rows(stencil) if closed else stencil.radius)
            for layer, closed in zip(
                axis.absorbing, boundaries.has_closure(axis, stencil), strict=True
            )
        )
        start = round_up(low, unit)
        return range(start, max(start, (axis.cells - high) // unit * unit))


def vector_mask(vectors: Array, words: int) -> Array:
    """Return each word's bits, and the count of the marked vectors before it.

    A kernel finds a vector's index as that count plus the popcount of the lower bits.
    """
    mask, (word, bit) = np.zeros((words, 2), np.uint32), np.divmod(vectors, MASK_VECTORS)
    used, first = np.unique(word, return_index=True)
    mask[used, 0] = np.add.reduceat(1 << bit, first)
    mask[:, 1] = np.repeat(np.r_[first, len(vectors)], np.diff(np.r_[-1, used, words - 1]))
    return mask


def strides_of(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
