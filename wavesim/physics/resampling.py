"""Makes samples at any times from the values at whole steps. Times here are counted in steps."""

import math
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Array
from wavesim.filters import PASS_BAND
from wavesim.physics.interpolation import lagrange, windowed_sinc
from wavesim.physics.time_dispersion import Transform

_FILTER_RADIUS, _FILTER_BETA = 24, 8.0  # of the anti-alias filter: 80 dB down at Nyquist
LONGEST_FILTERED = 512  # the sample interval
_LAGRANGE_POINTS = 8


@dataclass(frozen=True)
class Resampling:
    """Without a transform or a filter it interpolates from past steps, so that none is awaited."""

    transform: Transform | None = None
    filtered_for: float = 0.0  # the sample interval, if an anti-alias filter is needed

    def span(self, times: Array) -> tuple[Array, Array]:
        """Return the first and the last step on which each time depends. Both never decrease."""
        if self.transform:
            first, last = self.transform.span(times)
        else:
            last = np.ceil(times).astype(int)
            first = last + 1 - _LAGRANGE_POINTS
        return first - self._reach, last + self._reach

    def weights(self, times: Array, half_step: bool = False, order: int = 0) -> Array:
        """Return the weights of the steps from the first of each time's span, as (tap, time).

        With an `order` of 1 they give the derivative. With -1 they give the integral, from running
        sums, each of which holds it half a step after its own.
        """
        if self.transform:
            weights = self.transform.inverse(times, half_step, order)
        else:
            steps = np.ceil(times)[:, None] + np.arange(1 - _LAGRANGE_POINTS, 1)
            places = np.maximum(steps + 0.5, 0) if order < 0 else steps
            weights = lagrange(places - times[:, None], steps >= -(order < 0))[order > 0].T
            weights *= steps.T >= 0  # an integral starts from zero
            if order > 0:  # the derivative at time zero needs the step after its span
                weights = np.pad(weights, [(0, 1), (0, 0)])
                weights[-2:, times == 0] = [[-1], [1]]
        if not (reach := self._reach):
            return weights
        length, width = len(weights) + 2 * reach, self._width
        kernel = windowed_sinc(np.arange(-reach, reach + 1) / width, _FILTER_RADIUS, _FILTER_BETA)
        response = np.fft.rfft(kernel / kernel.sum(), length)[:, None]
        weights = np.fft.irfft(np.fft.rfft(weights, length, 0) * response, length, 0)
        first, last = self.span(times)
        return np.asarray(weights * (np.arange(length)[:, None] <= last - first))

    @property
    def _width(self) -> float:
        """The distance between the zeros of the filter, which acts before the inverse transform."""
        cutoff = (1 + PASS_BAND) / 2 * math.pi / self.filtered_for
        return math.pi / (2 * math.asin(min(cutoff / 2, 1)) if self.transform else min(cutoff, 3))

    @property
    def _reach(self) -> int:
        return math.floor(_FILTER_RADIUS * self._width) if self.filtered_for else 0
