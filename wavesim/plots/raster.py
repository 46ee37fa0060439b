"""Rasterise values on a mesh, so that they are drawn as those of a fine grid are."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from wavesim.arrays import Array, Matrix
from wavesim.geometry.elements import ELEMENTS, element_nodes
from wavesim.store.mesh import ROUNDING, StoredMesh, stored_mesh
from wavesim.store.result import Result

Index = int | slice

# A surface in 3D is seen from these sides, from which its panels are not mirror images.
VIEWPOINTS = {"x": -1, "y": 1, "z": 1}

_PIXELS = {1: 4000, 2: 700, 3: 500}  # along the longest side, by the number of axes
_LEAST_PIXELS, _CANDIDATES_AT_ONCE = 120, 1 << 19
_CURVED_GAP = 0.01  # in barycentric coordinates, between the parts of second-order solids


class _View(NamedTuple):
    weights: Matrix  # (pixel, stored point)
    is_outside: Array  # by pixel, with the shape of the line or plane


class Raster:
    """A grid of pixels over a mesh, whose values are linear in each triangle or tetrahedron."""

    def __init__(self, mesh: StoredMesh, numbers: Array) -> None:
        """`numbers` are those of the points that an output stores."""
        self._mesh, self._numbers = mesh, numbers
        self._cells = [(ELEMENTS[k], element_nodes(k, at)) for k, at in mesh.cells.items()]
        self.is_shell = self._cells[0][0].ndim < len(mesh.names)
        used = mesh.coordinates[mesh.is_used]
        shares = np.ptp(used, axis=0) / mesh.extents.max()
        counts = np.maximum(shares * _PIXELS[len(shares)], _LEAST_PIXELS).astype(int)
        axes = map(np.linspace, used.min(axis=0), used.max(axis=0), counts)
        self.nodes: dict[str, Array] = dict(zip(mesh.names, axes, strict=True))
        self._columns = _stored_columns(mesh, numbers)
        self._views: dict[str, _View] = {}

    def read(self, values: Array, index: Sequence[Index]) -> Array:
        """Return a line or plane of pixels, given values whose last axis is the stored points."""
        weights, is_outside = self._view(index)
        pixels = weights @ values.reshape(-1, values.shape[-1]).T
        return np.asarray(pixels.T.reshape(*values.shape[:-1], *is_outside.shape), values.dtype)

    def is_outside(self, index: Sequence[Index]) -> Array:
        return self._view(index).is_outside

    def peak(self, values: Array) -> tuple[float, dict[str, int]]:
        """Return the largest magnitude, and the pixel at the centre of a cell that has it."""
        sizes = np.nan_to_num(np.abs(values))[self._columns]
        point = np.argmax(np.where(self._mesh.is_used, sizes, -1))
        around = (cell for _, cells in self._cells for cell in cells[(cells == point).any(axis=1)])
        centre = self._mesh.coordinates[next(around)].mean(axis=0)
        pairs = zip(self.nodes.items(), centre, strict=True)
        return float(sizes[point]), {a: int(abs(nodes - at).argmin()) for (a, nodes), at in pairs}

    def _view(self, index: Sequence[Index]) -> _View:
        if (key := repr(index)) not in self._views:  # slices cannot be hashed before Python 3.12
            self._views[key] = self._rasterise(index)
        return self._views[key]

    def _rasterise(self, index: Sequence[Index]) -> _View:
        import scipy.sparse  # slow to import, and only meshes need it

        axes = [np.atleast_1d(at[k]) for at, k in zip(self.nodes.values(), index, strict=True)]
        is_shown = np.array([isinstance(k, slice) for k in index])
        shape = [len(at) for at, shown in zip(axes, is_shown, strict=True) if shown]
        points, height = self._mesh.coordinates, None
        if self.is_shell:
            normal = int(is_shown.argmin())
            height = VIEWPOINTS[self._mesh.names[normal]] * points[:, normal]
            points, axes = points[:, is_shown], axes[:normal] + axes[normal + 1 :]
        count, width = math.prod(shape), len(axes) + 1
        best = np.full(count, -np.inf)
        corners, weights = np.zeros((count, width), np.int64), np.zeros((count, width))
        for element, cells in self._cells:
            margin = _CURVED_GAP if element.linear and element.ndim == 3 else ROUNDING
            cut = cells[_pixel_boxes(points, cells, axes)[1].all(axis=1)]
            simplices = cut[:, element.simplices].reshape(-1, width)
            for pixels, found, local in _covered(points, simplices, axes, margin):
                # Of several candidates, the nearest to the viewer wins, or else the best fit.
                score = local.min(axis=1) if height is None else (height[found] * local).sum(axis=1)
                np.maximum.at(best, pixels, score)
                wins = score == best[pixels]
                corners[pixels[wins]], weights[pixels[wins]] = found[wins], local[wins]
        is_inside = np.isfinite(best)
        starts = np.r_[0, width * is_inside.cumsum()]
        entries = weights[is_inside].ravel(), self._columns[corners[is_inside]].ravel(), starts
        matrix = scipy.sparse.csr_array(entries, (count, len(self._numbers)))
        return _View(matrix, ~is_inside.reshape(shape))


_FOUND: WeakKeyDictionary[Result, dict[bytes, Raster | None]] = WeakKeyDictionary()


def find_raster(result: Result, numbers: Array) -> Raster | None:
    """Return the raster of an output with these points, or None if they cover no line or area.

    All fields and shots share it. A curved line, such as a frame of beams, has none.
    """
    found = _FOUND.setdefault(result, {})
    if (key := numbers.tobytes()) not in found:
        whole, stride = stored_mesh(result), max(np.ptp(numbers[:2]), 1)
        cells = whole.cells_within(np.arange(numbers[0], numbers[-1] + stride))
        mesh = StoredMesh(whole.points, cells)
        fills = any(ELEMENTS[kind].ndim >= min(len(whole.names), 2) for kind in cells)
        found[key] = Raster(mesh, numbers) if fills else None
    return found[key]


def _stored_columns(mesh: StoredMesh, numbers: Array) -> Array:
    """Return where each point's value is stored, or that of the nearest point that has one."""
    if len(numbers) == len(mesh.points):
        return numbers
    from scipy.spatial import KDTree  # slow to import

    columns = KDTree(mesh.points[numbers]).query(mesh.points)[1]
    columns[numbers] = np.arange(len(numbers))
    return np.asarray(columns)


def _pixel_boxes(points: Array, cells: Array, axes: Sequence[Array]) -> tuple[Array, Array]:
    """Return the first pixel of each cell's bounding box, and its size, both as (cell, axis)."""
    first, stop = [], []
    for pixels, along in zip(axes, points.T, strict=True):
        at, slack = along[cells], ROUNDING * np.ptp(along)
        first.append(np.searchsorted(pixels, at.min(axis=1) - slack))
        stop.append(np.searchsorted(pixels, at.max(axis=1) + slack))
    return np.transpose(first), np.subtract(stop, first).T


def _covered(
    points: Array, simplices: Array, axes: Sequence[Array], margin: float
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield the pixels within the simplices, with their corners and barycentric coordinates."""
    first, sizes = _pixel_boxes(points, simplices, axes)
    counts = sizes.prod(axis=1)
    simplices, first, sizes, counts = (at[counts > 0] for at in (simplices, first, sizes, counts))
    origins = points[simplices[:, 0]]
    edges = points[simplices[:, 1:]] - origins[:, None]
    is_solid = abs(np.linalg.det(edges)) > 1e-9 * np.linalg.norm(edges, axis=2).prod(axis=1)
    solid = np.flatnonzero(is_solid)
    batches = counts[solid].cumsum() // _CANDIDATES_AT_ONCE
    for part in np.split(solid, np.flatnonzero(np.diff(batches)) + 1):
        own = np.arange(len(part)).repeat(counts[part])
        rest = np.arange(len(own)) - (counts[part].cumsum() - counts[part])[own]
        pixel, rows = [], part[own]
        for axis in range(len(axes)):
            rest, step = np.divmod(rest, sizes[rows, axis])
            pixel.append(first[rows, axis] + step)
        offsets = (
            np.column_stack([at[k] for at, k in zip(axes, pixel, strict=True)]) - origins[rows]
        )
        local = np.einsum("pa,pac->pc", offsets, np.linalg.inv(edges[part])[own])
        local = np.column_stack([1 - local.sum(axis=1), local])
        is_inside = (local >= -margin).all(axis=1)
        numbers = np.ravel_multi_index([k[is_inside] for k in pixel], [len(at) for at in axes])
        yield np.asarray(numbers), simplices[rows[is_inside]], local[is_inside]
