"""The weights of many points in 3D, kept as products along the axes.

A point between the nodes has a thousand weights. Here it has one *entry* for each of its hundred
rows of cells, and one set of *taps* along the rows, which all its entries share. The kernels are in
templates/points.h.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array, Matrix
from wavesim.codegen.layout import Layout
from wavesim.physics.grid import Grid
from wavesim.physics.interpolation import RADIUS, Product

TAPS = 2 * RADIUS
_MANY_POINTS = 32  # in a group; fewer are not worth a second kernel
_POINTS_AT_ONCE = 512

# Returns the places of a field's cells among the values that the kernel sees.
Columns = Callable[[str, Array], Array]


@dataclass(frozen=True)
class Separable:
    """The weights of some points in one field, for the terms that have the same taps."""

    field: str
    row: Array  # of each point, as in a Weights
    start: Array  # the offset of each point's first tap, without its parts along z and y
    strides: Sequence[int]  # along z and y
    cells: Array  # (z or y, point, tap)
    weights: Array  # (term, z or y, point, tap)
    taps: Array  # (point, tap)
    # Of a source's signals, as (point, signal) in CSR with sorted columns. `row` is the first.
    shares: Matrix | None = None

    def entries(self) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the point, the offset and the weight of each, for some points at a time."""
        for first in range(0, len(self.row), _POINTS_AT_ONCE):
            some = slice(first, first + _POINTS_AT_ONCE)
            products = (z[some, :, None] * y[some, None] for z, y in self.weights)
            weights = functools.reduce(np.add, products)
            z, y = (
                s * cells[some].astype(np.int64)
                for s, cells in zip(self.strides, self.cells, strict=True)
            )
            offsets, is_used = (self.start[some, None] + z)[..., None] + y[:, None], weights != 0
            point = np.arange(first, first + len(z))
            if is_used.all():
                yield point.repeat(weights[0].size), offsets.ravel(), weights.ravel()
            else:
                yield point.repeat(is_used.sum(axis=(1, 2))), offsets[is_used], weights[is_used]

    def vectors(self, lanes: int) -> Array:
        """Marking them is much faster than sorting."""
        low, high = (
            int(end(self.start) + np.dot(self.strides, end(self.cells, (1, 2)))) // lanes
            for end in (np.min, np.max)
        )
        is_touched = np.zeros(high - low + TAPS, bool)
        for _, offset, _ in self.entries():
            for tap in *range(0, TAPS, lanes), TAPS - 1:
                is_touched[(offset + tap) // lanes - low] = True
        return np.flatnonzero(is_touched) + low


class Entries(NamedTuple):
    """The arrays of a SeparableProduct, in its order."""

    ranges: Array  # of the entries of each output, as (output, first or stop)
    points: Array
    columns: Array
    weights: Array
    taps: Array


def suits(grid: Grid, positions: Array) -> Array:
    """Return which of a group's points (point, axis) to keep so: all, if most gain by it."""
    last = grid.axes[-1]
    if len(grid.axes) < 3 or len(positions) <= _MANY_POINTS or last.periodic or last.cells <= TAPS:
        return np.zeros(len(positions), bool)
    z, y, x = (axis.locate(k) % 1 > 0 for axis, k in zip(grid.axes, positions.T, strict=True))
    return np.asarray((x & y & z) | (2 * (x & (y | z)).sum() > len(positions)))


def of_products(layout: Layout, products: Iterable[Product], row: Array) -> Iterator[Separable]:
    """Those of one field must have the same cells."""
    grid, alike = layout.grid, defaultdict(list)
    for field, ((z, of_z), *others), last_order, factors in products:
        alike[field, last_order].append([(z, of_z * factors[:, None]), *others])
    for (field, _), group in alike.items():
        (z, _), (y, _), (x, of_x) = group[0]
        first = np.minimum(
            x.min(axis=1), grid.axes[-1].count(grid.names[-1] in field.position) - TAPS
        )
        taps = np.zeros(x.shape)  # a boundary may have mirrored some onto others
        np.add.at(taps, (np.arange(len(x))[:, None], x - first[:, None]), of_x)
        pads = [[(0, 0), (0, max(z.shape[1], y.shape[1]) - own.shape[1])] for own in (z, y)]
        cells = np.array([np.pad(z, pads[0], "edge"), np.pad(y, pads[1], "edge")], np.int32)
        weights = [[np.pad(along[k][1], pads[k]) for k in (0, 1)] for along in group]
        values = np.array(weights, layout.dtype), taps.astype(layout.dtype)
        yield Separable(field.name, row, layout.origin + first, layout.strides[:2], cells, *values)


def gathering(parts: Sequence[Separable], columns: Columns, rows: int) -> Entries:
    """Return the entries by the receiver that they add to."""
    (points, places, weights), _ = _listed(parts, columns)
    row = np.concatenate([part.row for part in parts]).astype(np.int32)[points]
    if (row[1:] < row[:-1]).any():
        order = np.argsort(row, kind="stable")
        for array in row, points, places, weights:  # one at a time, to save memory
            array[:] = array[order]
    starts = row.searchsorted(np.arange(rows + 1, dtype=row.dtype))
    taps = np.concatenate([part.taps for part in parts])
    return Entries(np.c_[starts[:-1], starts[1:]], points, places, weights, taps)


def scattering(parts: Sequence[Separable], columns: Columns, values: int, lanes: int) -> Entries:
    """Return the entries by the vector that they add to. The taps have zeros to either side.

    The parts must be in the order of their fields' columns.
    """
    (points, places, weights), stops = _listed(parts, columns)
    for span in itertools.starmap(slice, itertools.pairwise([0, *stops.values()])):
        order = _sort(places[span])  # a field at a time, to save memory
        for array in points, weights:
            array[span] = array[span].take(order)
    first = np.arange(0, values, lanes, dtype=places.dtype)
    ranges = np.c_[places.searchsorted(first - TAPS + 1), places.searchsorted(first + lanes)]
    taps = np.pad(np.concatenate([part.taps for part in parts]), [(0, 0), (lanes, lanes)])
    return Entries(ranges, points, places, weights, taps)


def _sort(places: Array) -> Array:
    """Sort 32-bit integers in place, and return their stable order. It is faster than argsort."""
    keys = places.astype(np.int64)
    keys <<= 32
    keys |= np.arange(len(keys), dtype=np.uint32)
    keys.sort()
    np.right_shift(keys, 32, out=places, casting="unsafe")
    keys &= 0xFFFFFFFF
    return keys


def _listed(parts: Sequence[Separable], columns: Columns) -> tuple[list[Array], dict[str, int]]:
    """Return the entries' points, columns and weights; and where those of each field stop.

    The points count on from part to part.
    """
    most = sum(len(part.row) * part.cells.shape[-1] ** 2 for part in parts)
    found = [np.empty(most, dtype) for dtype in (np.int32, np.int32, parts[0].taps.dtype)]
    first, stop, stops = 0, 0, {}
    for part in parts:
        for point, offset, weight in part.entries():
            start, stop = stop, stop + len(point)
            values = point + first, columns(part.field, offset), weight
            for array, new in zip(found, values, strict=True):
                array[start:stop] = new
        first, stops[part.field] = first + len(part.row), stop
    return [array[:stop] for array in found], stops
