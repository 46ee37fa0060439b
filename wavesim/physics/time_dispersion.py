"""The time-dispersion transforms, which remove the error of leapfrog outside the time loop.

At θ radians a step, leapfrog does exactly what the wave equation does at the lower frequency
Ω = 2 sin(θ/2), in any medium. The *forward* transform moves each frequency of a wavelet from Ω to
θ, and the *inverse* moves those of the output back (Koene and others, 2018).
In the time domain both are sums of Bessel functions. With the time τ in steps,

    forward:  s[n] = ∫ s(τ) (2n / τ) J₂ₙ(2τ) dτ          inverse:  u(τ) = Σ 2 J₂ₙ(2τ) u[n]

J₂ₙ(2τ) dies away within a few τ^⅓ steps after n = τ. Before that it oscillates, at the frequency θ
where n = τ cos(θ/2). Beyond the band of the waves these oscillations add nothing, so they are
tapered away. An output then needs only the steps near its own time, which may be any time.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from wavesim.arrays import Array

WIDEST_BAND = 1.7  # Ω dt, which cannot exceed 2
_AIRY_TAIL = 3.5  # times τ^⅓: the steps in which J falls to a millionth
_BEATS = 36.0  # the phase that J gains on the top of the band within the taper, in radians
_BLOCK = 1024  # rows of weights that are computed together
_SILENT = 1e-12  # of a wavelet's peak


@dataclass(frozen=True)
class Transform:
    band: float  # the highest Ω dt that is kept

    def span(self, times: Array) -> tuple[Array, Array]:
        """Return the first and the last step on which each time depends. Both never decrease."""
        last = np.floor(times + _AIRY_TAIL * np.cbrt(times)) + 2
        return np.maximum(np.floor(self._taper(times)[0]), 0).astype(int), last.astype(int)

    def inverse(self, times: Array, half_step: bool = False, order: int = 0) -> Array:
        """Return the weights of the steps from the first of each time's span, as (tap, time).

        With `half_step`, each value is the mean of two that lie half a step to either side. For
        such means, the `order` is as in Resampling.weights.
        """
        kind = ("sums", "means", "rates")[order + 1] if half_step else "whole"
        return self._bessel(times, kind, False)

    def forward(self, sample: Callable[[Array], Array], count: int, halves: bool = False) -> Array:
        """Return what to emit at the first `count` steps, or half a step after each.

        `sample` gives the true signals at whole steps, as (step, signal).
        """
        first, _ = self.span(np.arange(2 * count + 400))
        steps = np.arange(first.searchsorted(count))
        values = sample(steps)
        emitted = np.zeros((count, values.shape[1]))
        emitted[0] = values[0] / 2  # the integral begins here
        for start in range(1, len(steps), _BLOCK):
            times = steps[start : start + _BLOCK]
            level = np.abs(values[times])
            # The peak so far does not depend on the length of the run.
            peak = np.maximum.accumulate(np.abs(values[: times[-1] + 1]).max(axis=1))[times]
            if not len(times := times[level.max(axis=1) > _SILENT * peak]):
                continue
            weights = self._bessel(times.astype(float), "halves" if halves else "whole", True)
            step = first[times] + np.arange(len(weights))[:, None]
            weights *= (step + 0.5 * halves) / times
            starts = len(weights) * np.arange(len(times) + 1)
            matrix = scipy.sparse.csc_array(
                (weights.T.ravel(), step.T.ravel() - step[0, 0], starts)
            )
            part = emitted[step[0, 0] :][: matrix.shape[0]]
            part += (matrix @ values[times])[: len(part)]
        return emitted

    def _taper(self, times: Array) -> tuple[Array, Array]:
        """Return the steps at which the taper begins and at which it reaches one."""
        sine = self.band / 2
        whole = times * np.sqrt(1 - sine**2)
        length = np.sqrt(_BEATS * sine * times) + 0.8 * np.cbrt(_BEATS**2 * times / 4) + 8
        return whole - length, whole

    def _bessel(self, times: Array, kind: str, is_forward: bool) -> Array:
        """Run Miller's recurrence down the orders, for all times at once.

        An inverse that reaches back to step zero needs no taper.
        """
        first, last = self.span(times)
        count, rate = int((last - first).max()) + 1, 1 / np.maximum(times, 1e-9)
        step = first + np.arange(count)[:, None]
        even, odd = np.zeros((2, count + 1, len(times)))  # J₂ₙ and J₂ₙ₊₁, unscaled
        even[last - first, np.arange(len(times))] = 1
        for n in range(count - 1, -1, -1):
            factor = (2 * step[n] + 1) * rate
            odd[n] = (factor + rate) * even[n + 1] - odd[n + 1]
            even[n] += factor * odd[n] - even[n + 1]
        even[1:, times == 0] = odd[:, times == 0] = 0
        start, stop = self._taper(times)
        taper = _smooth_step((step - start) / (stop - start))
        even[0, first == 0] /= 2
        kept = np.where(first > 0, taper, 1)
        scale = np.cumsum(even[:-1] * kept, axis=0)[-1]  # since J₀ + 2 Σ J₂ₙ = 1
        if kind in ("rates", "sums"):  # a difference, or a running sum, lies on whole steps
            odd[:-1] = even[:-1] - even[1:] if kind == "rates" else even[1:]
        if kind in ("means", "rates", "sums"):  # solve (w[n] + w[n + 1]) / 2 = odd[n]
            odd *= 2
            for n in range(count - 1, -1, -1):
                odd[n] -= odd[n + 1]
        return np.asarray(
            (even if kind == "whole" else odd)[:-1] * (taper if is_forward else kept) / scale
        )


def _smooth_step(x: Array) -> Array:
    """Rise from zero to one between x = 0 and 1, with five continuous derivatives."""
    x = np.clip(x, 0, 1)
    cube = x * x * x
    return np.asarray(
        cube * cube * (462 + x * (-1980 + x * (3465 + x * (-3080 + x * (1386 - 252 * x)))))
    )
