"""Finds the welded interfaces near points: the surfaces of regions, and the jumps in arrays.

An array's jump lies midway between two nodes. Its size is the change in the logarithm of a modulus
or of a fluid's density.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array, Indices, take
from wavesim.grid.cut.cells import VOID
from wavesim.grid.cut.feet import TINY, on_shapes
from wavesim.grid.medium import Medium
from wavesim.physics.equations.base import Material
from wavesim.physics.grid import ON_NODE
from wavesim.physics.interpolation import RADIUS

LEAST_JUMP = 0.1  # that spoils the interpolation of a strain by about 5%
_LEAST_KINK = 0.02  # the jump from which a velocity's kink is taken out, beside a larger one
_BESIDE = 2  # in cells from a point, where further lines tell along which axis a staircase runs


class Interface(NamedTuple):
    """Where two materials meet, near some points."""

    point: Array  # in ascending order
    normal: Array  # (point, axis), away from the point
    distance: Array  # in metres
    near: Material
    far: Material
    is_flat: bool  # whether it counts as normal to a grid axis, all around these points

    def of(self, points: Array) -> "Interface":
        """Keep these points, which ascend too, and number them anew."""
        kept = np.isin(self.point, points)
        near, far = (side.map(lambda values: values[kept]) for side in (self.near, self.far))
        point = points.searchsorted(self.point[kept])
        return Interface(point, self.normal[kept], self.distance[kept], near, far, self.is_flat)


def find_interfaces(medium: Medium, centre: Array, reach: int) -> list[Interface]:
    """Return an array's within `reach` cells, and all of regions that a sinc would cross.

    `centre` is (axis, point), in node numbers.
    """
    found = [*_of_regions(medium, centre, RADIUS + 1), *_of_arrays(medium, centre, reach)]
    return [interface for interface in found if len(interface.point)]


def has_arrays(medium: Medium) -> bool:
    return any(given.values.size > 1 for tables in medium.given for given in tables.values())


def roughness(medium: Medium, nodes: Array, reach: int) -> Array:
    """Return about the largest jump of an array within so many cells of nodes (axis, point).

    It is a second difference along each axis, so that a smooth gradient has none.
    """
    found = np.zeros(nodes.shape)
    for number, step in enumerate(np.eye(len(nodes), dtype=int)):
        if has_arrays(medium) and any(values.shape[number] > 1 for values in medium.nodal.arrays):
            line = nodes[..., None] + step[:, None, None] * np.arange(-reach, reach + 1)
            second = np.diff(_levels(medium, line), 2)
            found[number] = np.fmax.reduce(np.abs(second), axis=(0, 2), initial=0)
    return found


def _of_regions(medium: Medium, centre: Array, reach: int) -> Iterator[Interface]:
    grid = medium.regions.grid
    origin, spacing = np.transpose([(axis.origin, axis.spacing) for axis in grid.axes])
    points = origin + centre.T * spacing
    are_layers = sum(count > 1 for count in medium.regions.labels.shape) < 2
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
        yield Interface(point[kept], normal[kept], distance[kept], near, far, are_layers)


def _of_arrays(medium: Medium, centre: Array, reach: int) -> Iterator[Interface]:
    """Walk from each point in both directions, along the axis on which most lines meet a jump."""
    grid, nearest = medium.regions.grid, np.rint(centre).astype(int)
    point = np.flatnonzero(roughness(medium, nearest, reach - 1).max(axis=0) > LEAST_JUMP)
    node, steps = nearest[:, point], np.eye(len(centre), dtype=int)
    shifts = _BESIDE * np.r_[0 * steps[:1], steps, -steps]
    met = np.sum([roughness(medium, node + shift[:, None], reach + 1) for shift in shifts], axis=0)
    step = steps[met.argmax(axis=0)]
    offset = ((centre[:, point] - node) * step.T).sum(axis=0)
    line = node[..., None] + step.T[..., None] * np.arange(-reach, reach + 1)
    levels, spacing = _levels(medium, line), step @ [axis.spacing for axis in grid.axes]
    for side, k in itertools.product((-1, 1), range(reach)):
        ends = reach + side * k, reach + side * (k + 1)
        kept = (np.abs(levels[..., ends[0]] - levels[..., ends[1]]) > _LEAST_KINK).any(axis=0)
        near, far = (nodal_material(medium, line[:, kept, end]) for end in ends)
        distance = (k + 0.5 - side * offset) * spacing
        yield Interface(point[kept], 1.0 * side * step[kept], distance[kept], near, far, True)


def nodal_material(medium: Medium, nodes: Indices) -> Material:
    inside = medium.regions.grid.inside(nodes)
    return medium.nodal.map(lambda values: take(values, inside))


def _levels(medium: Medium, nodes: Array) -> Array:
    """Return the two logarithms that may jump, at nodes (axis, point, tap).

    They are NaN where the region or the phase differs from that of the middle tap.
    """
    inside, nodal = medium.regions.grid.inside(nodes), medium.nodal
    shear = nodal.properties.get("vs", np.zeros([1] * len(nodes)))
    rho, vp, vs, label, phase = (
        take(values, inside)
        for values in (nodal.density, nodal["vp"], shear, medium.regions.labels, medium.phase)
    )
    own = [nodes.shape[-1] // 2]
    is_like = (label == label[:, own]) & (phase == phase[:, own])
    levels = np.log([rho * vp**2, rho * np.where(vs > 0, vs, 1) ** 2], dtype=float)
    return np.where(is_like, levels, np.nan)
