"""The channels of an optical fibre, for distributed acoustic sensing (DAS).

A channel records the mean over its gauge of the strain rate along the fibre. On a straight part
with the tangent t, the integral of that is the difference of t·v between the ends. So a channel
needs the velocity only at the ends of its gauge, and at the corners between them.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array
from wavesim.backends import host
from wavesim.errors import ScenarioError
from wavesim.scenario.survey import Fiber


class Gauges(NamedTuple):
    centres: Array  # (channel, axis)
    offsets: Array  # of the points from those, as (channel, point, axis)
    weights: Array  # of each velocity at each point, likewise


def subdivided(path: Array, pitch: float) -> Array:
    """Add points, so that none are further apart than the pitch."""
    parts = (
        np.linspace(start, end, math.ceil(np.linalg.norm(end - start) / pitch), endpoint=False)
        for start, end in itertools.pairwise(path)
    )
    return np.concatenate([*parts, path[-1:]])


def gauges(key: str, table: Fiber, path: Array) -> Gauges:
    """The first gauge begins where the path does. `path` is (corner, axis)."""
    path = path[np.r_[True, np.diff(path, axis=0).any(axis=1)]]
    steps, gauge = np.diff(path, axis=0), table.gauge_length
    lengths = np.linalg.norm(steps, axis=1)
    corners, tangents = np.r_[0, lengths.cumsum()], steps / lengths[:, None]
    if (count := math.floor((corners[-1] - gauge) / table.spacing + 1e-9) + 1) < 1:
        raise ScenarioError(
            f"{key}: its path is {corners[-1]:g} m long, which is less than its gauge_length"
        )
    host.check_memory(f"{key}: preparing the run", 200 * count)

    def at(distances: Array) -> Array:
        return np.stack([np.interp(distances, corners, x) for x in path.T], axis=-1)

    starts = table.spacing * np.arange(count)[:, None]
    first = np.minimum(corners.searchsorted(starts, "right") - 1, len(steps) - 1)
    most = int((corners.searchsorted(starts + gauge) - first).max())
    part = np.minimum(first + np.arange(most + 1), len(steps))  # each begins at a corner
    distances = np.clip(corners[part], starts, starts + gauge)
    along = tangents[np.minimum(part[:, :-1], len(steps) - 1)] * (np.diff(distances) > 0)[..., None]
    centres = at(starts[:, 0] + gauge / 2)
    weights = -np.diff(along, axis=1, prepend=0, append=0) / gauge
    return Gauges(centres, at(distances) - centres[:, None], weights)
