"""The nodes that a region covers."""

import functools
from collections.abc import Iterable

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.physics.grid import ON_NODE, Grid
from wavesim.plan.grid import space
from wavesim.scenario.medium import Box, Ellipsoid, Layer


def inside(key: str, region: Box | Ellipsoid | Layer, grid: Grid) -> Array:
    """Nodes on a region's surface belong to it."""
    mesh, slack = grid.mesh, ON_NODE * grid.finest
    if isinstance(region, Box):
        space.check_axes(f"{key}.bounds", region.bounds, grid.names)
        return _all(
            (mesh[name] >= min(ends) - slack) & (mesh[name] <= max(ends) + slack)
            for name, ends in region.bounds.items()
        )
    if isinstance(region, Ellipsoid):
        centre = space.vector(f"{key}.center", region.center, grid.names)
        radii = space.vector(f"{key}.radii", region.radii, grid.names)
        squares = (((x - c) / r) ** 2 for x, c, r in zip(mesh.values(), centre, radii, strict=True))
        return np.asarray(sum(squares) <= 1 + ON_NODE)
    down = grid.names[0]
    if down in region.dip:
        raise ScenarioError(f"{key}.dip: a layer lies across {down}, so it cannot dip along it")
    space.check_axes(f"{key}.dip", region.dip, grid.names)
    depth = mesh[down]
    for name, degrees in sorted(region.dip.items()):
        depth = depth - np.tan(np.radians(degrees)) * mesh[name]
    top = -np.inf if region.top is None else region.top
    bottom = np.inf if region.bottom is None else region.bottom
    return np.asarray((depth >= top - slack) & (depth <= bottom + slack))


def _all(masks: Iterable[Array]) -> Array:
    return functools.reduce(np.logical_and, masks, np.array(True))
