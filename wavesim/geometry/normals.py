"""The normals of a closed curve or surface, which is known only by points on it."""

import math

import numpy as np

from wavesim.arrays import Array

_FITTED = {2: 3, 3: 9}  # the points to which a tangent is fitted, by the number of axes
_BETTER = 16  # how many times as well, in squares, a neighbour's tangent must fit to be taken
_CLOSURE = 0.05  # the share by which the solid angle may differ from a whole one


def inward_normals(points: Array, areas: Array) -> Array | None:
    """Return unit normals as (point, axis), or None unless the points surround their centroid.

    They do if their areas fill the whole solid angle around it, once. That fails for an open or
    folded surface, and for points too uneven to give normals.
    """
    count, axes = points.shape
    if axes == 1 or count < 3 * _FITTED[axes] or areas.min() < 0 or not areas.any():
        return None
    inward = areas @ points / areas.sum() - points
    if not (distances := np.linalg.norm(inward, axis=1)).all():
        return None
    normals = _normals(points)
    heights = (normals * inward).sum(axis=1)
    share = areas @ (np.abs(heights) / distances**axes) / (2 * math.pi * (axes - 1))
    return normals * np.sign(heights)[:, None] if abs(share - 1) < _CLOSURE else None


def _normals(points: Array) -> Array:
    """Fit a tangent at each point. One beside an edge takes that of a neighbour on its face."""
    import scipy.spatial  # which is slow to load

    fitted, own = _FITTED[points.shape[1]], np.arange(len(points))
    near = scipy.spatial.KDTree(points).query(points, 3 * fitted)[1]
    centres = points[near[:, :fitted]].mean(axis=1)
    spread = points[near[:, :fitted]] - centres[:, None]
    squares, directions = np.linalg.eigh(spread.mT @ spread / fitted)
    normals = directions[..., 0]
    heights = ((points[:, None] - centres[near]) * normals[near]).sum(axis=-1)
    misfits = squares[near, 0] + heights**2
    misfits[:, 0] /= _BETTER
    return np.asarray(normals[near[own, misfits.argmin(axis=1)]])
