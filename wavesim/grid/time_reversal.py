"""The sheet of dipoles that sends recorded pressures back from a closed surface.

A sheet of monopoles radiates p / cos θ at the angle θ from its normal. A sheet of dipoles radiates
p to its front at every angle, and -p to its back. So it serves where the front is known, and where
no reflecting boundary cancels it.

Where two faces meet, the waves that their ends diffract do not quite cancel. Near the middle of the
wedge, what is left is the wave of a line of monopoles on the edge. The opposite line removes it.
"""

import numpy as np

from wavesim.arrays import Array
from wavesim.geometry.normals import inward_normals
from wavesim.grid.medium import Medium
from wavesim.physics import sources
from wavesim.physics.grid import Grid
from wavesim.physics.interpolation import RADIUS

_NEIGHBOURS = {2: 5, 3: 15}  # among which another face is looked for, by the number of axes
_LEAST_TURN, _MOST_TURN = np.radians([40, 135])  # between the normals at an edge


def poles(medium: Medium, positions: Array, areas: Array) -> Array | None:
    """Return each point's inner and outer pole, or None if dipoles do not suit.

    The positions and the result are (shot, point, axis). Shots differ at most by a shift.
    """
    regions, equation, grid = medium.regions, medium.equation, medium.regions.grid
    if equation.is_nonlinear or not equation.is_isotropic:
        return None  # the harmonics are estimated for monopoles, and a dipole needs a conormal
    for axis, places in zip(grid.axes, positions.T, strict=True):
        for _, boundary, node in axis.sides():
            is_near = np.abs(axis.locate(places) - node).min() < 1
            if is_near and boundary.condition != "absorbing":
                return None
    if (normals := inward_normals(positions[0], areas)) is None:
        return None

    def moved(*distances: float) -> Array:
        return np.stack([positions + distance * normals for distance in distances], axis=2)

    # Near a region's surface the weights may be one-sided, and too rough to take a difference of.
    around = moved(*grid.coarsest * np.arange(-RADIUS, RADIUS + 1))
    owners = regions.owners_at(around.reshape(-1, len(grid.axes)))
    if (owners != owners[0]).any():
        return None
    half = sources.DIPOLE_CELLS * grid.finest / 2
    return moved(half, -half).reshape(len(positions), -1, len(grid.axes))


def strengths(grid: Grid, poles: Array, areas: Array, rho: Array) -> Array:
    """Return those of the poles, as (shot, pole). Beside an edge, a pair does not sum to zero."""
    inner, outer = poles[0, ::2], poles[0, 1::2]
    normals = (inner - outer) / np.linalg.norm(inner - outer, axis=1, keepdims=True)
    unit = sources.strengths(grid, "pressure", None, np.ones(()), np.zeros(()), rho)
    monopoles = unit * _edge_strengths((inner + outer) / 2, normals, areas)
    return np.asarray(sources.dipole_strengths(grid, areas, rho) + monopoles.repeat(2, axis=1) / 2)


def _edge_strengths(points: Array, normals: Array, areas: Array) -> Array:
    """Each face takes -tan(γ/2) per length of a convex edge, at which its normal turns by γ."""
    import scipy.spatial  # which is slow to load

    axes = points.shape[1]
    near = scipy.spatial.KDTree(points).query(points, _NEIGHBOURS[axes])[1]
    spacing = areas[near].mean(axis=1, keepdims=True) ** (1 / (axes - 1))
    turns = np.arccos(np.einsum("pa,pna->pn", normals, normals[near]).clip(-1, 1))
    is_other = (turns > _LEAST_TURN) & (turns < _MOST_TURN)
    # The edge lies where the plane of the neighbour cuts the point's own.
    offsets = points[:, None] - points[near]
    heights = np.einsum("pna,pna->pn", offsets, normals[near])
    distances = np.abs(heights) / np.sin(turns.clip(_LEAST_TURN, _MOST_TURN))
    is_convex = heights > np.einsum("pna,pa->pn", offsets, normals)
    # The points within a spacing of it share its length, by weights whose integral is one.
    lengths = 2 * areas[:, None] / spacing * (1 - distances / spacing).clip(0) * is_other
    found = np.where(is_convex, -1, 1) * lengths * np.tan(turns.clip(0, _MOST_TURN) / 2)
    # A point beside two edges serves both, so only the first neighbour on each face counts.
    for k in range(1, near.shape[1]):
        cosines = np.einsum("pna,pa->pn", normals[near[:, :k]], normals[near[:, k]])
        found[:, k] *= ~((cosines > np.cos(_LEAST_TURN)) & is_other[:, :k]).any(axis=1)
    return np.asarray(found.sum(axis=1))
