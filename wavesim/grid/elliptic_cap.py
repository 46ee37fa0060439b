"""Makes an anisotropic fluid elliptic at its sharp contrasts, so that they make no shear artefact.

A P wave carries a second pressure in proportion to the anellipticity. Where that must change
suddenly, as at a seabed, the artefact makes up the difference. So ε - δ is tapered to zero toward
the contrast, over a few of the artefact's wavelengths. That *cap* alone would make oblique P waves
early. To first order their delay is linear in ε - δ, so the rock just beyond the cap takes on what
the cap has lost, and a wave that crosses both is on time at any angle.
"""

import itertools
from collections.abc import Mapping

import numpy as np

from wavesim.arrays import Array
from wavesim.distributed import as_array
from wavesim.physics import transverse_isotropy
from wavesim.physics.grid import Axis, Grid

# In P wavelengths from a contrast: the end of the cap, and that of the rock which makes up for it.
THICKNESS, REACH = 0.6, 1.7
_SPAN = 1 / 16  # in wavelengths, to each side of a node: a change within it counts as sudden
# The least contrast that is capped; and the next, where those lie too close together.
WEAK, STRONG = 0.02, 0.1
_MOST_GAIN = 1.0  # the share by which ε - δ may rise beyond a cap
# The mean of ε - δ that the rock may lose within so many wavelengths. Waves at 45° to the axis are
# then about 0.2% early.
_MOST_LOSS, _AVERAGED = 0.01, 5.0

Values = Mapping[str, Array]


def shares(grid: Grid, values: Values, is_matter: Array, frequency: float) -> Array | None:
    """Return the share of ε - δ to take from each node, or None if there is no sharp contrast.

    Caps that crowd each other leave no rock to make up for them. There the arrival times come
    first, and only the top of the anelliptic rock is sure to keep its cap.
    """
    excess = (values["epsilon"] - values["delta"]) * is_matter
    is_anelliptic, wavelength = excess > transverse_isotropy.ROUNDING, values["vp"] / frequency
    if not is_anelliptic.any():
        return None
    longest = float((wavelength * is_anelliptic).max())
    shortest = float(np.where(is_anelliptic, wavelength, longest).min())
    contrast = contrasts(grid, values, is_matter, _SPAN * shortest)
    is_capped, dropped_below = contrast > WEAK, [STRONG, np.inf]
    while is_capped.any():
        distance = _distances(grid, is_capped, REACH * longest) / wavelength
        share = _compensated(grid, values, excess, distance, longest)
        if not dropped_below:
            return share
        is_crowded = _blurred(grid, share * excess, _AVERAGED * longest) > _MOST_LOSS
        is_spare = is_crowded & is_capped & ~_is_top(grid, is_anelliptic, THICKNESS * shortest / 2)
        if not is_spare.any():
            return share
        is_capped = is_capped & ~(is_spare & (contrast < dropped_below.pop(0)))
    return None


def contrasts(grid: Grid, values: Values, is_matter: Array, span: float) -> Array:
    """Estimate by how much a P wave's second pressure changes across each node, over its first.

    That ratio is about 2η sin²θ, for the angle θ to the axis. So it changes with the anellipticity,
    with the axis, and with the speed, which refracts the wave.
    """
    kappa, n = transverse_isotropy.anellipticity(values), transverse_isotropy.axis(values)
    found = np.zeros([1] * kappa.ndim, kappa.dtype)
    for number, axis in enumerate(grid.axes):
        cells = max(round(span / axis.spacing), 1)
        kappas, speeds, matter, *parts = (
            _neighbours(array, number, axis, cells)
            for array in (kappa, values["vp"], is_matter, *n.values())
        )
        cosine = sum(before * after for before, after in parts)
        turn = np.sqrt(np.maximum(1 - cosine**2, 0)) + np.abs(np.log(speeds[0] / speeds[1]))
        change = np.abs(kappas[0] - kappas[1]) + np.minimum(*kappas) * turn
        found = np.maximum(found, change * (matter[0] & matter[1]))
    return found


def _compensated(
    grid: Grid, values: Values, excess: Array, distance: Array, longest: float
) -> Array:
    """Return the share that the caps take, less that which the rock beyond them is given."""
    taken = 1 - _ramp(distance, 0, THICKNESS)
    middle = 1.5 * THICKNESS
    room = _ramp(distance, THICKNESS / 3, middle) - _ramp(distance, middle, REACH)
    # Each node hands out its loss in proportion to the room around it, which conserves the sum.
    around = _blurred(grid, room * excess, REACH * longest)
    handed = taken * excess / np.maximum(around, transverse_isotropy.ROUNDING)
    gain = np.minimum(_blurred(grid, handed, REACH * longest), _MOST_GAIN)
    # δ goes at most half the way to its bound of -0.5.
    most = (0.25 + values["delta"] / 2) / np.maximum(excess, transverse_isotropy.ROUNDING)
    return as_array(taken - room * np.minimum(gain, most)).astype(excess.dtype)


def _ramp(x: Array, start: float, end: float) -> Array:
    return as_array(np.sin(np.pi / 2 * ((x - start) / (end - start)).clip(0, 1)) ** 2)


def _is_top(grid: Grid, is_anelliptic: Array, depth: float) -> Array:
    """Mark the nodes that lie at most so far under the first anelliptic one of their column."""
    rows = np.arange(len(is_anelliptic)).reshape(-1, *[1] * (is_anelliptic.ndim - 1))
    first = np.where(is_anelliptic, rows, len(rows)).min(axis=0, keepdims=True)
    is_covered = (first > 0) & (first < len(rows))
    return as_array(is_covered & (rows <= first + 1 + depth / grid.axes[0].spacing))


def _distances(grid: Grid, is_marked: Array, reach: float) -> Array:
    """Return the distance to the nearest marked node, or the reach if that is less."""
    squares = np.where(is_marked, np.float32(0), np.float32(reach**2))
    for number, axis in enumerate(grid.axes):
        # The k-th step from a node adds 2k - 1 to the square of its distance in cells.
        for k in range(1, min(int(reach / axis.spacing) + 2, squares.shape[number])):
            nearest = np.minimum(*_neighbours(squares, number, axis, 1))
            nearest += (2 * k - 1) * axis.spacing**2
            if not (nearest < squares).any():
                break
            squares = np.minimum(squares, nearest)
    return as_array(np.sqrt(squares))


def _blurred(grid: Grid, values: Array, reach: float) -> Array:
    """Average under a triangle that reaches so far along each axis."""
    for number, axis in enumerate(grid.axes):
        halved = (round(reach / axis.spacing / 2**k) for k in itertools.count(1))
        for cells in itertools.takewhile(bool, halved):
            values = values / 2 + np.add(*_neighbours(values, number, axis, cells)) / 4
    return values


def _neighbours(values: Array, number: int, axis: Axis, cells: int) -> tuple[Array, Array]:
    """Return the values so many cells before and after each node. The grid's ends mirror them."""
    if (count := values.shape[number]) == 1:
        return values, values
    nodes = np.pad(np.arange(count), cells, "wrap" if axis.periodic else "symmetric")
    return values.take(nodes[:count], number), values.take(nodes[-count:], number)
