"""Finite differences on unit spacing, and their errors."""

import itertools
import math

import numpy as np

from wavesim.arrays import Array
from wavesim.physics.grid import Grid


def first_derivative(radius: int) -> list[float]:
    """w[1..radius] of f' ≈ Σ w[k] (f(k) - f(-k))."""
    middle = math.comb(2 * radius, radius)
    return [
        (-1) ** (k + 1) * math.comb(2 * radius, radius + k) / (k * middle)
        for k in range(1, radius + 1)
    ]


def staggered_derivative(radius: int) -> list[float]:
    """w[1..radius] of f' ≈ Σ w[k] (f(k - ½) - f(½ - k))."""
    odd = range(1, 2 * radius, 2)
    return [math.prod(j * j / (j * j - k * k) for j in odd if j != k) / k for k in odd]


def second_derivative(radius: int) -> list[float]:
    """w[1..radius] of f'' ≈ Σ w[k] (f(k) + f(-k) - 2 f(0))."""
    return [2 * weight / k for k, weight in enumerate(first_derivative(radius), 1)]


def rounded_second_derivative(radius: int, dtype: np.dtype) -> list[float]:
    """w[0..radius] of f'' ≈ w[0] f(0) + Σ w[k] (f(k) + f(-k)), each exact in `dtype`.

    Weights rounded one by one do not sum to zero, and a constant field then grows
    exponentially. So it is the sum of each weight with those beyond it that is rounded, to the
    precision of the next weight inward. The differences of these sums are then exact.
    """
    exact = second_derivative(radius)
    inward = [math.fsum(exact), *exact[:-1]]
    quanta = [float(np.spacing(dtype.type(abs(weight)))) for weight in inward]
    tails = [round(math.fsum(exact[k:]) / quantum) * quantum for k, quantum in enumerate(quanta)]
    return [-2 * tails[0], *(a - b for a, b in itertools.pairwise([*tails, 0.0]))]


def apparent_wavenumber(grid: Grid, wavenumber: Array | float) -> Array:
    """The wavenumber, in radians per cell, that the grid's derivatives take a wave to have."""
    reach = np.arange(1, grid.radius + 1)
    if grid.staggered:
        sines = np.sin(np.multiply.outer(wavenumber, reach - 0.5))
        return np.asarray(2 * sines @ staggered_derivative(grid.radius))
    sines = np.sin(np.multiply.outer(wavenumber, reach) / 2)
    return np.asarray(2 * np.sqrt(sines**2 @ second_derivative(grid.radius)))
