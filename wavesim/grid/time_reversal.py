"""The sheet of dipoles that sends recorded pressures back from a closed surface.

A sheet of monopoles radiates p / cos θ at the angle θ from its normal. A sheet of dipoles radiates
p to its front at every angle, and -p to its back. So it serves where the front is known, and where
no reflecting boundary cancels it.
"""

import numpy as np

from wavesim.arrays import Array
from wavesim.geometry.normals import inward_normals
from wavesim.grid.medium import Medium
from wavesim.physics.interpolation import RADIUS
from wavesim.physics.sources import DIPOLE_CELLS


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
    half = DIPOLE_CELLS * grid.finest / 2
    return moved(half, -half).reshape(len(positions), -1, len(grid.axes))
