"""Finite-difference weights on unit spacing."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from wavesim.arrays import Array

_Kind = Literal["staggered", "centred", "second", "midpoint"]

# The bands for which each order has optimized weights, in radians per cell. Below them the Taylor
# weights are as good. Above them the long waves would pay too much for the short ones.
_BAND_RANGES = {
    4: (2, 8),
    6: (3, 12),
    8: (4, 15),
    10: (6, 17),
    12: (7, 18),
    14: (8, 19),
    16: (9, 20),
}
BANDS: dict[int, list[float]] = {2: []} | {
    order: [k / 10 for k in range(low, high + 1)] for order, (low, high) in _BAND_RANGES.items()
}


@dataclass(frozen=True)
class Stencil:
    """The weights of one width. Each list holds w[1] to w[radius].

    Taylor weights are the most accurate for very long waves. *Optimized* weights are still exact in
    that limit, but have the least squared error over wavenumbers k, weighted by exp(-(k / band)⁴).
    """

    order: int
    staggered: bool = False  # whether the equation is a first-order system on a staggered grid
    band: float = 0.0  # zero for the Taylor weights
    fits_rayleigh_waves: bool = False  # whether its SBP closure does; see boundaries.py

    @property
    def radius(self) -> int:
        return self.order // 2

    @property
    def centred_first(self) -> list[float]:
        """f' ≈ Σ w[k] (f(k) - f(-k))"""
        if self.band and self.staggered:
            return list(_optimized(self.radius, self.band, "centred"))
        if self.band:  # a PML needs those that match the second derivative
            return [k * weight / 2 for k, weight in enumerate(self.second, 1)]
        radius, middle = self.radius, math.comb(self.order, self.radius)
        return [
            (-1) ** (k + 1) * math.comb(self.order, radius + k) / (k * middle)
            for k in range(1, radius + 1)
        ]

    @property
    def staggered_first(self) -> list[float]:
        """f' ≈ Σ w[k] (f(k - ½) - f(½ - k))"""
        if self.band:
            return list(_optimized(self.radius, self.band, "staggered"))
        odd = range(1, self.order, 2)
        return [math.prod(j * j / (j * j - k * k) for j in odd if j != k) / k for k in odd]

    @property
    def midpoint(self) -> list[float]:
        """f ≈ Σ w[k] (f(k - ½) + f(½ - k))"""
        if self.band:
            return list(_optimized(self.radius, self.band, "midpoint"))
        return [(k - 0.5) * weight for k, weight in enumerate(self.staggered_first, 1)]

    @property
    def second(self) -> list[float]:
        """f'' ≈ Σ w[k] (f(k) + f(-k) - 2 f(0))"""
        if self.band:
            return list(_optimized(self.radius, self.band, "second"))
        return [2 * weight / k for k, weight in enumerate(self.centred_first, 1)]

    def masked_first(
        self, links: Sequence[bool], symmetric: Sequence[bool], one_sided: bool = False
    ) -> Array:
        """Return the staggered derivative on a row of values, as a matrix with a row for each link.

        A link says whether two neighbours may share a wide stencil. The derivative is F δ, where
        F = 1 + Σ c[k] Δₖᵀ Δₖ for the k-th differences Δₖ. A difference that spans a broken link is
        left out. The first correction is by far the largest, so it is left out of whole rows
        instead, which keeps every row accurate. That suits a flux that vanishes at the surface.
        Rows that are marked `symmetric` keep it, so that a uniform flux has no divergence.
        With `one_sided`, any other row at the end of a run of links takes that of its neighbour.
        """
        matrix = difference = np.eye(len(links))
        is_whole = np.array(links)
        for k in range(1, self.radius):
            difference, is_whole = np.diff(difference, axis=0), is_whole[1:] & is_whole[:-1]
            term = difference.T @ (is_whole[:, None] * difference)
            if k == 1:
                is_inner, is_end = term.diagonal() == 2, (term.diagonal() == 1) > symmetric
                neighbours = (term < 0) & is_inner & is_end[:, None] & one_sided
                term = (np.diag(is_inner | symmetric) | neighbours) @ term
            matrix = matrix + self._correction(k) * term
        return np.asarray(matrix @ np.diff(np.eye(len(links) + 1), axis=0))

    def _correction(self, k: int) -> float:
        """Return c[k] of `masked_first`. For Taylor weights these are the series of the arcsine."""
        if not self.band:
            return math.comb(2 * k, k) / (16.0**k * (2 * k + 1))
        weights = enumerate(self.staggered_first)
        return (-1.0) ** k * math.fsum(
            w * (2 * j + 1) / (2 * k + 1) * math.comb(j + k, 2 * k) for j, w in weights
        )

    @property
    def can_be_masked(self) -> bool:
        """Whether each correction adds to the last, so that any of them can be left out."""
        return all(self._correction(k) > 0 for k in range(1, self.radius))

    def rounded_second(self, dtype: np.dtype) -> list[float]:
        """Return w[0] to w[radius] of f'' ≈ w[0] f(0) + Σ w[k] (f(k) + f(-k)), exact in `dtype`.

        Weights rounded one by one do not sum to zero, and a constant field then grows
        exponentially. So the tail sums w[k] + w[k+1] + ... are rounded instead, each to the
        precision of w[k-1]. Their differences are then exact, and sum to exactly zero.
        """
        exact = self.second
        inward = [math.fsum(exact), *exact[:-1]]
        ulps = [float(np.spacing(dtype.type(abs(weight)))) for weight in inward]
        tails = [round(math.fsum(exact[k:]) / ulp) * ulp for k, ulp in enumerate(ulps)]
        return [-2 * tails[0], *(a - b for a, b in itertools.pairwise([*tails, 0.0]))]

    def ramp(self, cells: Array) -> Array:
        """Return the discrete max(x, 0), whose staggered derivative is a step's mean in each cell.

        It is the true ramp under a filter that undoes the stencil's outer weights.
        """
        k, shifts = np.pi * (np.arange(16) + 0.5) / 16, np.arange(-8, 9)
        taps = (
            2 * np.sin(k / 2) / self.modified_wavenumber(k) @ np.cos(np.outer(k, shifts)) / len(k)
        )
        added = taps @ np.maximum(shifts - shifts[:, None], 0) - shifts.clip(0)
        return np.asarray(cells.clip(0) + np.interp(cells, shifts, added, 0, 0))

    def modified_wavenumber(self, wavenumber: Array | float) -> Array:
        """Return what the differences make of a wavenumber. Both are in radians per cell."""
        reach = np.arange(1, self.radius + 1)
        if self.staggered:
            sines = np.sin(np.multiply.outer(wavenumber, reach - 0.5))
            return np.asarray(2 * sines @ self.staggered_first)
        sines = np.sin(np.multiply.outer(wavenumber, reach) / 2)
        return np.asarray(2 * np.sqrt(sines**2 @ self.second))

    def centred_wavenumber(self, wavenumber: Array) -> Array:
        """Return the same for the centred first derivative."""
        phases = np.multiply.outer(wavenumber, np.arange(1, self.radius + 1))
        return np.asarray(2 * np.sin(phases) @ self.centred_first)

    def midpoint_response(self, wavenumber: Array) -> Array:
        """Return the factor by which interpolation to the midpoints scales a wave."""
        phases = np.multiply.outer(wavenumber, np.arange(self.radius) + 0.5)
        return np.asarray(2 * np.cos(phases) @ self.midpoint)


@functools.cache
def _optimized(radius: int, band: float, kind: _Kind) -> tuple[float, ...]:
    """Fit the weights. They are rounded, so that no linear algebra library affects their bits."""
    k, reach = np.linspace(0, np.pi, 257)[1:, None], np.arange(1, radius + 1)
    weight, target, exact = np.exp(-((k / band) ** 4)), k, 1.0
    if kind == "staggered":
        responses, moments = 2 * np.sin(k * (reach - 0.5)), 2 * reach - 1
    elif kind == "centred":
        responses, moments, exact = 2 * np.sin(k * reach), reach, 0.5
    elif kind == "second":  # the square of the wavenumber, linearised
        responses, moments, target = 2 * np.sin(k * reach / 2) ** 2 / k, reach**2, k / 2
    else:
        responses, moments, exact = 2 * np.cos(k * (reach - 0.5)), np.ones_like(reach), 0.5
        weight, target = k * weight, np.ones_like(k)
    # The first weight follows from the others, since Σ moment × weight is exact for long waves.
    matrix = weight * (responses[:, 1:] - responses[:, :1] * moments[1:])
    rest = np.linalg.lstsq(matrix, weight * (target - exact * responses[:, :1]))[0][:, 0]
    rest = np.round(rest * 2**30) / 2**30
    return float(exact - rest @ moments[1:]), *rest.tolist()
