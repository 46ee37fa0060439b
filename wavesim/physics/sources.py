"""The strengths and time signals of sources.

A pressure source is s(t) δ on the right of p_tt / c² - ∇²p. In a first-order system that is a
volume injection rate q = δ ∫s dt / ρ. A force is f = s δ, and a moment tensor f = -s M·∇δ.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, Matrix
from wavesim.physics.grid import Grid
from wavesim.physics.interpolation import lagrange
from wavesim.physics.terms import Expression
from wavesim.physics.time_dispersion import Transform
from wavesim.physics.wavelets import Wavelet

# More distinct delays than this are interpolated from a table with so many entries in the
# wavelet's shortest period. A cubic through four of those is good to 1e-4.
_MANY_DELAYS, _KNOTS_PER_PERIOD = 1024, 25


def strengths(
    grid: Grid, kind: str, areas: Array | None, vp: Array, vs: Array, rho: Array
) -> Array:
    """Return the factor of each point's source term, given the medium at the points.

    `areas` is given if the points sample a surface. They share a force or moment by area. A sheet
    of pressure sources radiates (c/2) ∫s dt to either side, so a surface that is to radiate the
    wavelet takes 2/c of its time derivative per unit area. In a solid it takes more, by the ratio
    of the P-wave modulus to the bulk modulus.
    """
    # δ in one cell, times the h that the coefficients divide by.
    delta = grid.finest / math.prod(axis.spacing for axis in grid.axes)
    if kind != "pressure":
        return delta * (np.ones_like(vp) if areas is None else areas / areas.sum())
    bulk_share = 1 - 2 * (1 - 1 / len(grid.axes)) * (vs / vp) ** 2
    sheet = 1 if areas is None else 2 * areas / (vp * bulk_share)
    return sheet * delta * (1 if grid.stencil.staggered else grid.finest) / rho


def delay_spacing(wavelet: Wavelet) -> float | None:
    """Return the spacing of the table of delays, or None if the points cannot share one."""
    if wavelet.spectrum and wavelet.columns == 1:
        return 1 / (_KNOTS_PER_PERIOD * wavelet.spectrum.highest)
    return None


@dataclass(frozen=True)
class SourceGroup:
    """The points of one [[sources]] table. `delays` and `weights` have one row, or one a shot."""

    key: str
    kind: str
    is_surface: bool
    pattern: Expression
    positions: Array  # (shot, point, axis)
    wavelet: Wavelet
    delays: Array  # (shot, point)
    weights: Array  # (shot, point): the amplitude times the strength
    delay_spacing: float | None

    @property
    def most_signals(self) -> int:
        return max(len(self._distinct(shot)[0]) for shot in range(len(self.delays)))

    @property
    def shares_signals(self) -> bool:
        """Whether all shots have the same ones."""
        return len(self.delays) == 1 and not self.wavelet.varies_by_shot

    def shares(self, shot: int) -> Matrix:
        """Return the weight of each distinct signal at each point, as (point, signal)."""
        weights = self.weights[shot % len(self.weights)]
        return scipy.sparse.diags_array(weights) @ self._distinct(shot)[1]

    def signals(
        self, shot: int, steps: int, dt: float, staggered: bool, transform: Transform | None = None
    ) -> Array:
        """Return the distinct signals, as (step, signal).

        Row n serves the step that ends at sample n. Row zero serves the initial half step.
        """
        columns, delays = self._distinct(shot)[0].T

        def true(times: Array) -> Array:
            return self.wavelet.delayed(times * dt, dt, shot, columns.astype(int), delays)

        def sample(count: int, halves: bool = False) -> Array:
            if transform:
                return transform.forward(true, count, halves)
            return true(np.arange(count) + 0.5 * halves)

        if self.kind != "pressure":
            values = sample(steps + 1)
            values[0] *= 2  # the initial half step halves it, and it must count in full
            return values
        if self.is_surface:
            values = np.diff(sample(steps, halves=True), axis=0, prepend=0) / dt
        else:
            values = sample(steps)
        values = np.cumsum(values, axis=0) * dt if staggered else values
        return np.pad(values, [(1, 0), (0, 0)])

    def _distinct(self, shot: int) -> tuple[Array, Matrix]:
        """Return each signal's wavelet column and delay, and the points' shares in the signals."""
        delays = self.delays[shot % len(self.delays)]
        point, shares = np.arange(len(delays)), np.ones(len(delays))
        if (spacing := self.delay_spacing) and len(np.unique(delays)) > _MANY_DELAYS:
            knots = np.floor(delays / spacing)[:, None] + np.arange(-1, 3)
            cubic = lagrange(knots - delays[:, None] / spacing, np.isfinite(knots))[0]
            point, shares, delays = point.repeat(4), cubic.ravel(), knots.ravel() * spacing
        wanted, which = np.unique(point % self.wavelet.columns + 1j * delays, return_inverse=True)
        return np.c_[wanted.real, wanted.imag], scipy.sparse.csr_array(
            (shares, (point, which.ravel()))
        )
