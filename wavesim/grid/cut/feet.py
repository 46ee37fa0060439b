"""Projects points onto the surfaces near them, where boundary conditions hold."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array
from wavesim.grid.cut.cells import FLUID, RIGID, VOID, CutCells
from wavesim.grid.medium import Medium
from wavesim.grid.regions import FILLING, Phase
from wavesim.physics.grid import Grid

NOTHING, WALL = -1, RIGID + 1  # what may lie beyond a foot, besides a Phase
_REACH = 2  # in cells
TINY = 0.01  # of a cell


class Feet(NamedTuple):
    """The feet of the perpendiculars from each point, and from the places a cell away from it."""

    offset: Array  # (axis, point, foot): from the point, in cells
    normal: Array  # (axis, point, foot)
    beyond: Array  # (point, foot)

    @property
    def is_loaded(self) -> Array:
        """Which feet lie under the fluid that is within a cell of their point, if there is one."""
        distance = np.where(self.beyond == FLUID, np.linalg.norm(self.offset, axis=0), np.inf)
        least = distance.min(axis=1, keepdims=True, initial=np.inf)
        nearest = (self.normal * (distance == least)).sum(axis=2, keepdims=True)
        return np.asarray((least < 1) & (distance < 2) & ((self.normal * nearest).sum(axis=0) > 0))

    @property
    def curvature(self) -> Array:
        """The largest between any two feet of each point, per cell. Parallel faces have none."""
        is_used = self.beyond != NOTHING
        cosine = (self.normal[..., None] * self.normal[..., None, :]).sum(axis=0)
        apart = np.linalg.norm(self.offset[..., None] - self.offset[..., None, :], axis=0)
        rate = np.sqrt(np.maximum(1 - cosine**2, 0)) / np.maximum(apart, 1)
        return np.asarray(rate.max((1, 2), initial=0, where=is_used[..., None] & is_used[:, None]))

    def of(self, points: Array) -> "Feet":
        return Feet(self.offset[:, points], self.normal[:, points], self.beyond[points])


def find_feet(cells: CutCells, grid: Grid, domain: Phase, centre: Array) -> Feet:
    """Return the feet on a domain's surfaces. `centre` is (axis, point), in node numbers."""
    medium, count = cells.medium, centre.shape[1]
    origin, spacing = np.transpose([(axis.origin, axis.spacing) for axis in grid.axes])
    points = origin + centre.T * spacing
    steps = np.r_[[0 * spacing], np.diag(spacing), -np.diag(spacing)]
    starts = (points[:, None] + steps).reshape(-1, len(spacing))

    def phase_at(places: Array) -> Array:
        owners = medium.regions.owners_at(places)
        is_wall = np.array([bool(getattr(t, "wall", None)) for t in medium.regions.tables])
        phase = medium.at(grid.nearest_nodes(places), owners)[1]
        return np.where(is_wall[owners[:, FILLING]], WALL, phase)

    found = [(np.empty(0, int), starts[:0], starts[:0], np.empty(0, int))]
    shapes = on_shapes(medium, grid, starts, _REACH) if grid.surfaces == "sharp" else ()
    if projected := [parts[1:] for parts in shapes]:
        start, feet, normal = map(np.concatenate, zip(*projected, strict=True))
        inner, outer = (phase_at(feet + side * TINY * grid.finest * normal) for side in (-1, 1))
        beyond = np.where(inner == domain, outer, inner)
        normal = np.where((inner == domain)[:, None], normal, -normal)
        row = cells.lattice.rows(grid.nearest_nodes(feet))
        is_thin = ((row >= 0) & (cells.thin[""][row] > 0)) | ~np.isin(beyond, cells.domains)
        is_joined = is_thin & (beyond < VOID)
        kept = ((inner == domain) != (outer == domain)) & ~is_joined
        found.append((start[kept], feet[kept], normal[kept], beyond[kept]))
    for number, axis in enumerate(grid.axes):
        across = np.arange(len(spacing)) == number
        for _, boundary, node in (side for side in axis.sides() if side[1].cut or side[1].is_wall):
            start = np.flatnonzero(np.abs(axis.locate(starts[:, number]) - node) < _REACH)
            feet = np.where(across, axis.coordinates[node], starts[start])
            kind = WALL if boundary.is_wall else VOID if boundary.cut == "free" else RIGID
            found.append((start, feet, across + 0 * feet, np.full(len(start), kind)))
    start, feet, normal, beyond = map(np.concatenate, zip(*found, strict=True))

    point = start // len(steps)
    order, counts = np.argsort(point, kind="stable"), np.bincount(point, minlength=count)
    is_used = np.arange(counts.max(initial=0)) < counts[:, None]
    padded = np.zeros((2, len(spacing), *is_used.shape))
    padded[..., is_used] = ((feet - points[point]) / spacing)[order].T, normal[order].T
    kinds = np.full(is_used.shape, NOTHING)
    kinds[is_used] = beyond[order]
    return Feet(padded[0], padded[1], kinds)


def on_shapes(
    medium: Medium, grid: Grid, points: Array, reach: float
) -> Iterator[tuple[int, Array, Array, Array]]:
    """Yield each shape's number, the points that are near it, their feet, and its normals there."""
    shifts = TINY * grid.finest * np.eye(points.shape[1])
    for number, (shape, _) in enumerate(medium.regions.shapes if len(points) else (), 1):
        which = np.flatnonzero(np.abs(shape.distance(points)) < reach * grid.coarsest)
        if not len(feet := points[which]):
            continue
        for _ in range(2):  # Newton's method
            level = shape.distance(feet)[:, None]
            slope = (np.transpose([shape.distance(feet + s) for s in shifts]) - level) / shifts[
                0, 0
            ]
            size = np.maximum(np.linalg.norm(slope, axis=1, keepdims=True), 1e-3)
            feet = feet - level * slope / size**2
        yield number, which, feet, slope / size
