"""The perfectly matched layer, as a rewrite of derivatives.

Inside a layer the axis is stretched by s = 1 + d(x) / (α + iω), so that

    ∂f  →  ∂f / s          ∂∂f  →  (∂∂f - (s'/s) ∂f) / s²

With F = 1 / (α + d + iω), these need only 1/s = 1 - d F and s'/s = d' F. Each F is a recursive
filter with one memory variable, which no other cell reads. A step therefore stays one pass over
memory, and reaches no further inside a layer than outside it.

A solid that guides waves has some whose energy runs against their crests, and a matched layer
makes those grow. A *damped* layer gives up some of its match to stop that: α starts high and
fades with depth, and every field also decays a little, as in a sponge.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from wavesim.arrays import Array
from wavesim.physics.grid import Axis
from wavesim.physics.terms import Derivative

# Of the damping profile. The square that is usual elsewhere echoes at 1e-3 in this form,
# since d' has a kink where the layer starts.
POWER = 4

ROWS = DECAY, GAIN, SLOPE, SPONGE = range(4)  # of `profiles`

# The power by which α fades, and the sponge's shares of the peak damping: over the whole layer,
# and in its last cells. These are the weakest that kept a range of layered models from growing.
_DAMPED = {"light": (2, 0.0, 0.05), "strong": (1, 0.005, 0.05), "heavy": (1, 0.06, 0.05)}


@dataclass(frozen=True)
class Filter:
    """One correction to a derivative v:

        t = profile × input;   y = memory + t;   memory = decay × y + t;   v = v + y

    The input is v itself, unless another derivative is named.
    """

    memory: str
    profile: int
    input: Derivative | None = None


def stretch(derivative: Derivative) -> list[Filter]:
    """The corrections, in order, that turn a derivative into its stretched form."""
    name = f"{derivative.field}_{derivative.axis * derivative.order}_memory"
    if derivative.order == 1:
        return [Filter(name, GAIN)]
    return [
        Filter(f"{name}0", SLOPE, replace(derivative, order=1)),
        Filter(f"{name}1", GAIN),
        Filter(f"{name}2", GAIN),
    ]


def design_reflection(cells: int) -> float:
    """What returns from behind the layer at normal incidence; at angle θ, this to the cos θ.

    A steeper profile would echo more than that from its own sampling.
    """
    return float(10.0 ** -min(2 + 0.3 * cells, 12))


def profiles(axis: Axis, speed: float, dt: float) -> Array:
    """The filters' constants, by the trapezoid rule, as (on or between cells, row, cell).

    They are zero outside the layers. The last row is what the sponge adds to a field in a step,
    relative to its value.
    """
    cells, (low, high) = axis.absorbing_cells, axis.layers
    crossings = speed * dt / (cells * axis.spacing)  # of the layer, in one step
    index = np.arange(axis.cells) + np.array([[0], [0.5]])
    depth = np.maximum(index - (axis.cells - 1 - high), 0) - np.maximum(low - index, 0)
    depth = np.where(np.abs(depth) < 1, 0, depth / cells)

    peak = (POWER + 1) / 2 * -math.log(design_reflection(cells)) * crossings
    damping = peak * np.abs(depth) ** POWER
    slope = peak * POWER / cells * np.abs(depth) ** (POWER - 1) * np.sign(depth)
    # Without α a nearly static mode grows. The first value is over twice the least that stops
    # it, by the eigenvalues of a step. The second keeps rounding errors from building up in the
    # corners. More would let the lowest frequencies through.
    alpha, sponge = np.full(depth.shape, max(100 / cells**3.6, 0.05) * crossings), 0 * depth
    for side, level in zip((-1, 1), axis.damping, strict=True):
        if level in _DAMPED:
            (fade, whole, last), inward = _DAMPED[level], np.clip(side * depth, 0, 1)
            alpha = np.maximum(alpha, (inward > 0) * cells * crossings * (1 - inward) ** fade)
            sponge += peak * (whole * inward**POWER + last * inward**32)

    half = 1 / (2 + alpha + damping)
    rows = [(2 - alpha - damping) * half, -damping * half, -slope * half]
    return np.where(depth != 0, [*rows, np.expm1(-sponge)], 0.0).swapaxes(0, 1)
