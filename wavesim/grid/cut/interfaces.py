"""Finds the welded interfaces near points: the surfaces of regions, and the jumps in arrays.

An array's jump lies midway between two nodes. Its size is the change in the logarithm of a modulus
or of a fluid's density.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.ndimage

from wavesim.arrays import Array, Indices, take
from wavesim.grid.cut.cells import VOID
from wavesim.grid.cut.feet import TINY, on_shapes
from wavesim.grid.medium import Medium
from wavesim.physics.equations.base import Material
from wavesim.physics.grid import ON_NODE, Grid

LEAST_JUMP = 0.1  # that spoils the interpolation of a strain by about 5%
_LEAST_KINK = 0.02  # the jump from which a velocity's kink is taken out, beside a larger one
_NORMAL_RADIUS = 3  # in cells, within which a staircase's mean normal is taken


class Interface(NamedTuple):
    """Where two materials meet, near some points."""

    point: Array  # in ascending order
    normal: Array  # (point, axis), away from the point
    distance: Array  # in metres
    near: Material
    far: Material

    def of(self, points: Array) -> "Interface":
        """Keep these points, which ascend too, and number them anew."""
        kept = np.isin(self.point, points)
        near, far = (side.map(lambda values: values[kept]) for side in (self.near, self.far))
        point = points.searchsorted(self.point[kept])
        return Interface(point, self.normal[kept], self.distance[kept], near, far)


def find_interfaces(medium: Medium, centre: Array, reach: int) -> list[Interface]:
    """Return those within so many cells. `centre` is (axis, point), in node numbers."""
    found = [*_of_regions(medium, centre, reach), *_of_arrays(medium, centre, reach)]
    return [interface for interface in found if len(interface.point)]


def has_arrays(medium: Medium) -> bool:
    return any(given.values.size > 1 for tables in medium.given for given in tables.values())


def roughness(medium: Medium, nodes: Array, reach: int) -> Array:
    """Return about the largest jump of an array within so many cells of nodes (axis, point).

    It is a second difference along an axis, so that a smooth gradient has none.
    """
    found = np.zeros(nodes.shape[1])
    for step in np.eye(len(nodes), dtype=int) if has_arrays(medium) else ():
        line = nodes[..., None] + step[:, None, None] * np.arange(-reach, reach + 1)
        second = np.diff(_levels(medium, line, reach), 2)
        found = np.fmax(found, np.fmax.reduce(np.abs(second), axis=(0, 2)))
    return found


def _of_regions(medium: Medium, centre: Array, reach: int) -> Iterator[Interface]:
    grid = medium.regions.grid
    origin, spacing = np.transpose([(axis.origin, axis.spacing) for axis in grid.axes])
    points = origin + centre.T * spacing
    for number, point, feet, normal in on_shapes(medium, grid, points, reach):
        is_inside = medium.regions.shapes[number - 1][0].distance(points[point])
        normal = np.where(is_inside[:, None] <= ON_NODE * grid.finest, normal, -normal)
        sides = [feet + side * TINY * grid.finest * normal for side in (-1, 1)]
        owners = [medium.regions.owners_at(places) for places in sides]
        (near, phase), (far, beyond) = (medium.at(grid.nearest_nodes(feet), o) for o in owners)
        # Where two shapes share a face, it is the later one's.
        is_own = (np.maximum(*owners) * (owners[0] != owners[1])).max(axis=1) == number
        distance = np.linalg.norm(feet - points[point], axis=1)
        kept = is_own & (phase == beyond) & (phase < VOID)
        near, far = (side.map(lambda values: values[kept]) for side in (near, far))  # noqa: B023
        yield Interface(point[kept], normal[kept], distance[kept], near, far)


def _of_arrays(medium: Medium, centre: Array, reach: int) -> Iterator[Interface]:
    """Walk from each point along the axis that is nearest to the normal, in both directions."""
    grid, nearest = medium.regions.grid, np.rint(centre).astype(int)
    point = np.flatnonzero(roughness(medium, nearest, reach - 1) > LEAST_JUMP)
    if not len(point):
        return
    node, spacing = nearest[:, point], np.array([axis.spacing for axis in grid.axes])
    normal = _staircase_normals(medium, node)
    step = np.eye(len(node), dtype=int)[np.abs(normal * spacing).argmax(axis=1)]
    cell = (normal * spacing * step).sum(axis=1)  # its signed length along the normal
    offset = ((centre[:, point] - node) * step.T).sum(axis=0)
    line = node[..., None] + step.T[..., None] * np.arange(-reach, reach + 1)
    levels = _levels(medium, line, reach)
    for side, k in itertools.product((-1, 1), range(reach)):
        ends = reach + side * k, reach + side * (k + 1)
        kept = (np.abs(levels[..., ends[0]] - levels[..., ends[1]]) > _LEAST_KINK).any(axis=0)
        near, far = (nodal_material(medium, line[:, kept, end]) for end in ends)
        away = side * np.sign(cell)[:, None] * normal
        distance = (k + 0.5 - side * offset) * np.abs(cell)
        yield Interface(point[kept], away[kept], distance[kept], near, far)


def _staircase_normals(medium: Medium, nodes: Array) -> Array:
    """Return the main direction of the smoothed gradients around nodes, as (point, axis)."""
    count, width = len(nodes), 2 * _NORMAL_RADIUS + 1
    offsets = np.indices([width] * count).reshape(count, 1, -1) - _NORMAL_RADIUS
    levels = _levels(medium, nodes[..., None] + offsets, offsets.shape[-1] // 2)
    levels, axes = levels.reshape(2, -1, *[width] * count), range(2, 2 + count)
    pairs = zip(medium.regions.grid.axes, axes, strict=True)
    slopes = [np.nan_to_num(np.gradient(levels, axis.spacing, axis=k)) for axis, k in pairs]
    smooth = np.array([scipy.ndimage.gaussian_filter(s, 1.0, axes=axes) for s in slopes])
    smooth = smooth.reshape(count, 2, -1, width**count) * np.exp(-(offsets**2).sum(axis=0) / 8)
    return np.asarray(np.linalg.eigh(np.einsum("alpt,blpt->pab", smooth, smooth))[1][..., -1])


def nodal_material(medium: Medium, nodes: Indices) -> Material:
    inside = _inside(medium.regions.grid, nodes)
    return medium.nodal.map(lambda values: take(values, inside))


def _levels(medium: Medium, nodes: Array, own: int) -> Array:
    """Return the two logarithms that may jump, at nodes (axis, point, tap).

    They are NaN where the region or the phase differs from that of the tap `own`.
    """
    inside, nodal = _inside(medium.regions.grid, nodes), medium.nodal
    shear = nodal.properties.get("vs", np.zeros([1] * len(nodes)))
    rho, vp, vs, label, phase = (
        take(values, inside)
        for values in (nodal.density, nodal["vp"], shear, medium.regions.labels, medium.phase)
    )
    is_like = (label == label[:, [own]]) & (phase == phase[:, [own]])
    levels = np.log([rho * vp**2, rho * np.where(vs > 0, vs, 1) ** 2], dtype=float)
    return np.where(is_like, levels, np.nan)


def _inside(grid: Grid, nodes: Indices) -> list[Array]:
    """The medium continues beyond the grid as it is on the boundary, unless it is periodic."""
    pairs = zip(nodes, grid.axes, strict=True)
    return [k % axis.nodes if axis.periodic else k.clip(0, axis.nodes - 1) for k, axis in pairs]
