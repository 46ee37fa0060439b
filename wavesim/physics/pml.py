"""The perfectly matched layer (PML), in its convolutional, frequency-shifted form (CFS-CPML).

Inside the PML an axis is stretched by s = 1 + d(x) / (α + iω), so that

    ∂f  →  ∂f / s          ∂∂f  →  (∂∂f - (s'/s) ∂f) / s²

With F = 1 / (α + d + iω), these need only 1/s = 1 - d F and s'/s = d' F. Each F is a recursive
convolution with one memory variable, which no other cell reads. A stage therefore stays one pass
over memory, and its stencil is no wider in the PML than outside it.

A PML is not passive. It amplifies backward modes, whose group and phase velocities are opposite,
and it can feed a trapped mode through that mode's evanescent tail. supergrid.py has the layer for
such media. A *damped* PML only delays the growth: α starts high and falls with depth, and a
sponge also attenuates every field.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from wavesim.arrays import Array
from wavesim.physics.grid import Axis
from wavesim.physics.terms import Derivative

# Of the damping profile d(x). The usual quadratic reflects 1e-3 in this form of the PML, since
# d' then has a kink where the layer starts.
POWER = 4
ROWS = DECAY, GAIN, GRADIENT_GAIN, SPONGE = range(4)  # of the table that `profiles` returns

# The power by which α falls, and the sponge's strength relative to the peak of d: over the whole
# layer, and in its last cells.
_DAMPED = {"light": (2, 0.0, 0.05), "strong": (1, 0.005, 0.05), "heavy": (1, 0.06, 0.05)}


@dataclass(frozen=True)
class Convolution:
    """One recursive convolution, whose output y is added to a derivative:

        t = gain × input;   y = memory + t;   memory = decay × y + t

    The input is that derivative as corrected so far, unless `input` names another.
    """

    memory: str  # the name of its array, which checkpoints store
    gain: int  # a row of the profiles
    input: Derivative | None = None


def convolutions(derivative: Derivative) -> list[Convolution]:
    """Return the convolutions that, applied in order, stretch a derivative."""
    name = f"{derivative.field.name}_{derivative.axis * derivative.order}_memory"
    if derivative.order == 1:
        return [Convolution(name + "_centred" * derivative.centred, GAIN)]
    return [
        Convolution(f"{name}0", GRADIENT_GAIN, replace(derivative, order=1, centred=True)),
        Convolution(f"{name}1", GAIN),
        Convolution(f"{name}2", GAIN),
    ]


def design_reflection(cells: int) -> float:
    """Return the theoretical reflection coefficient R at normal incidence; at θ it is R^cos θ.

    A smaller R would need a steeper profile, whose discretisation would reflect more than that.
    """
    return float(10.0 ** -min(2 + 0.3 * cells, 12))


def profiles(axis: Axis, speed: float, dt: float) -> Array:
    """Return the convolutions' constants by the trapezoidal rule, as (staggered, row, cell).

    They are zero outside the PML. The SPONGE row is the relative change of a field in one step.
    """
    cells = max(axis.absorbing)
    crossings = speed * dt / (cells * axis.spacing)  # the share of the layer crossed in one step
    depth = np.where(np.abs(axis.depth) < 1, 0, axis.depth / cells)
    peak = (POWER + 1) / 2 * -math.log(design_reflection(cells)) * crossings
    damping = peak * np.abs(depth) ** POWER
    gradient = peak * POWER / cells * np.abs(depth) ** (POWER - 1) * np.sign(depth)
    # Without α a nearly static mode grows. The first value is over twice the least that stops
    # it, judged by the eigenvalues of a step. The second keeps rounding errors from building up
    # in the corners. A larger α would absorb less at the lowest frequencies.
    alpha, sponge = np.full(depth.shape, max(100 / cells**3.6, 0.05) * crossings), 0 * depth
    alpha *= all(boundary.is_shifted for boundary in axis.boundaries)
    for side, boundary in zip((-1, 1), axis.boundaries, strict=True):
        if boundary.damping in _DAMPED:
            (fade, whole, last), inward = _DAMPED[boundary.damping], np.clip(side * depth, 0, 1)
            alpha = np.maximum(alpha, (inward > 0) * cells * crossings * (1 - inward) ** fade)
            sponge += peak * (whole * inward**POWER + last * inward**32)
    half = 1 / (2 + alpha + damping)
    rows = [(2 - alpha - damping) * half, -damping * half, -gradient * half]
    return np.where(depth != 0, [*rows, np.expm1(-sponge)], 0.0).swapaxes(0, 1)
