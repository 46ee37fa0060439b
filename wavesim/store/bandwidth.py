"""The frequencies that the grid of a stored run holds."""

from typing import NamedTuple

import numpy as np

from wavesim.arrays import pieces
from wavesim.store.result import LazyArray, Result

# Points per wavelength. Low orders need these for a phase speed within 1%, and all others need
# four, for the interpolation of sources and receivers. An automatic order suits its wavelets.
_POINTS_BY_ORDER, _FEWEST_POINTS = {2: 13.0, 4: 5.5}, 4.0


class Bandwidth(NamedTuple):
    lowest_mode: float  # at which the longest side is half of the slowest wave's length
    highest: float  # at which that wave has just enough points per wavelength


def bandwidth(result: Result) -> Bandwidth:
    axes = [x for x in result.medium["vp"].coords.values() if len(x) > 1]
    spacing, side = (max(float(x[k] - x[0]) for x in axes) for k in (1, -1))
    slowest = min(_least(result.medium[name]) for name in ("vp", "vs") if name in result.medium)
    points = _POINTS_BY_ORDER.get(result.scenario["grid"].get("order"), _FEWEST_POINTS)
    return Bandwidth(slowest / (2 * side), slowest / (points * spacing))


def _least(speeds: LazyArray) -> float:
    """Return the lowest speed above zero. Read a slab at a time."""
    slabs = (speeds[index] for index in pieces(speeds))
    return min(float(np.min(slab, initial=np.inf, where=slab > 0)) for slab in slabs)
