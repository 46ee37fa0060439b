"""Finds the depth of the topmost free surface, from which `below_surface` counts."""

import numpy as np

from wavesim.arrays import Array, take
from wavesim.errors import ScenarioError
from wavesim.geometry.positions import describe
from wavesim.grid.regions import FILLING, Phase, Regions

_BISECTIONS = 24


def draped(key: str, positions: Array, regions: Regions) -> Array:
    """Add the surface's depth to that of each position. The last axis holds the coordinates."""
    is_given, result = ~np.isnan(positions[..., 0]), positions.copy()
    columns = positions[is_given] * (np.arange(positions.shape[-1]) > 0)
    distinct, which = np.unique(columns, axis=0, return_inverse=True)
    result[is_given, 0] += _surface(key, distinct, regions)[which.ravel()]
    return result


def _surface(key: str, points: Array, regions: Regions) -> Array:
    grid, down = regions.grid, regions.grid.axes[0]
    is_void = regions.fillings == Phase.VOID

    def in_void(depth: Array, which: Array) -> Array:
        return np.asarray(is_void[regions.owners_at(np.c_[depth, points[which, 1:]])[:, -1]])

    def fail(which: Array, problem: str) -> None:
        where = describe(grid, np.r_[down.origin, points[which[0], 1:]])
        raise ScenarioError(
            f"{key}: below_surface finds no free surface from {where}, since {problem}"
        )

    depth, every = np.full(len(points), down.origin), np.arange(len(points))
    is_covered = in_void(depth, every)
    if down.boundaries[0].kind != "free" and not is_covered.all():
        remedy = f'set boundary.{down.name}_min = "free", or start the grid above a void\'s surface'
        fail(every[~is_covered], f"material reaches the top of the grid there; {remedy}")
    # Start from the first material node in the nearest column, and bracket the surface from there.
    first = np.asarray(regions.on_nodes(is_void[regions.owners[:, FILLING]])).argmin(axis=0)[None]
    which, step = every[is_covered], down.spacing / 2
    depth[which] += take(first, grid.nearest_nodes(points[which])) * down.spacing
    moving = which
    while len(moving := moving[~in_void(depth[moving], moving)]):
        depth[moving] = np.maximum(depth[moving] - step, down.origin)
    moving = which
    while len(moving := moving[in_void(depth[moving] + step, moving)]):
        depth[moving] += step
        if depth.max() > down.end:
            fail(
                np.flatnonzero(depth > down.end),
                "a void fills the grid's whole depth there; move it",
            )
    for _ in range(_BISECTIONS):
        step /= 2
        depth[which] += step * in_void(depth[which] + step, which)
    return depth
