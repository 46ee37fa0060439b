"""Remove the wavelet from traces by regularised deconvolution, which leaves impulse responses."""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.export import fourier
from wavesim.filters import PASS_BAND
from wavesim.quantities import quantity

_EDGE = 0.01  # of the peak of the wavelet's amplitude spectrum, where its band ends
_LOWER_EDGE = 1e-3  # where it begins; the lower that is, the less its filter shifts the phase
_DAMPING = 1e-4  # of that peak: Tikhonov's parameter, which bounds the gain in a notch
_LATE = 1e-3  # the share of the wavelet's energy that may come after its end
_FADE = 0.1  # the share of a trace, and of its response, that fades out to spare a click
_FEWEST_PERIODS = 4  # in a response, at the top of its band
_PADDING = 4  # times the length of a trace, so that the inverse filter does not wrap round


class Emission(NamedTuple):
    """The wavelet of a shot from time zero to the end of the run, with its delay and amplitude."""

    samples: Array
    interval: float
    carried: float  # the highest frequency that the grid carries
    is_step: bool  # then it never ends, so that its rate of change is removed from the trace's


class Band(NamedTuple):
    """A Butterworth high-pass filter of order three, and a zero-phase cosine flank at the top.

    The high-pass must be causal. A room's response rises as 1/f² below its modes, so with zero
    phase much of it would ring before time zero, and be lost.
    """

    corner: float
    high: float  # where the flank begins
    highest: float
    limit: str  # what sets the top

    def high_pass(self, frequency: Array) -> Array:
        s = 1j * frequency / self.corner
        return np.asarray(s**3 / ((s + 1) * (s**2 + s + 1)))

    def __str__(self) -> str:
        corner, high, highest = (quantity(f, "Hz", 3) for f in self[:3])
        return (
            f"from {corner} (-3 dB) to {high}, fading to zero at {highest} "
            f"(the limit of {self.limit})"
        )


class Deconvolution:
    """Turns a trace of `length` samples into `count` samples of its response, at `rate`.

    The response is that of a digital filter: its samples are h(t) / rate.
    """

    def __init__(self, emission: Emission, interval: float, length: int, rate: int) -> None:
        duration, dt = (length - 1) * interval, emission.interval
        samples = emission.samples[: math.floor(duration / dt + 1e-6) + 1]
        samples = np.diff(samples, prepend=0) if emission.is_step else samples
        if not (duration and samples.any()):
            raise ScenarioError("the sources emit nothing before the traces end; lengthen the run")
        limits = {
            "the grid": emission.carried,
            "the traces' sample rate": PASS_BAND / (2 * interval),
            "--sample-rate": rate / 2,
        }
        limit = min(limits, key=limits.__getitem__)
        self._interval, self._rate = interval, rate
        self._padded = scipy.fft.next_fast_len(_PADDING * length, real=True)
        self._spacing = 1 / (self._padded * interval)
        frequency = self._spacing * np.arange(math.floor(limits[limit] / self._spacing) + 1)
        wavelet = fourier.spectrum(samples, dt, self._spacing, len(frequency))
        peak = np.abs(wavelet).max()
        # Interpolation keeps this edge from moving with the length of the run.
        lowest = np.interp(_LOWER_EDGE * peak, np.maximum.accumulate(np.abs(wavelet)), frequency)
        lowest = max(float(lowest), 1 / duration)
        highest = frequency[np.abs(wavelet) >= _EDGE * peak][-1]
        if peak < _EDGE * dt * np.abs(scipy.fft.rfft(samples)).max() or highest <= lowest:
            raise ScenarioError(
                f"the wavelet has next to nothing from {quantity(1 / duration, 'Hz', 3)}, one "
                f"period in the run, to {quantity(limits[limit], 'Hz', 3)}, the limit of {limit}; "
                "raise that limit, lengthen the run, or use another wavelet"
            )
        high = highest - min(highest / 5, (highest - lowest) / 4)
        limit = limit if highest == frequency[-1] else "the wavelet"
        self.band = Band(lowest, high, highest, limit)

        end = _end(samples, dt)
        if (duration - end) * highest < _FEWEST_PERIODS:
            raise ScenarioError(
                f"the wavelet sounds until {quantity(end, 's', 3)} of the traces' "
                f"{quantity(duration, 's', 3)}, which leaves no time for a response; "
                "lengthen the run, or use a shorter wavelet"
            )
        self.count = math.floor((duration - end) * rate) + 1
        self._fade = fourier.ramp(np.arange(length) * interval, duration, (1 - _FADE) * duration)
        high_pass = self.band.high_pass(frequency)
        # Damping is not causal, so it yields to the high-pass filter where that does its work.
        damping = _DAMPING * peak * np.maximum(np.abs(high_pass), _DAMPING)
        self._inverse = wavelet.conj() / (np.abs(wavelet) ** 2 + damping**2)
        self._inverse *= high_pass * fourier.ramp(frequency, highest, high)
        if emission.is_step:
            self._inverse *= 1 - np.exp(-2j * np.pi * frequency * dt)

    def __call__(self, trace: Array) -> Array:
        values = self._interval * scipy.fft.rfft(trace * self._fade, self._padded)
        response = values[: len(self._inverse)] * self._inverse
        samples = fourier.signal(response, self._spacing, self._rate, self.count) / self._rate
        fade = fourier.ramp(np.arange(self.count), self.count, (1 - _FADE) * self.count)
        return np.asarray(samples * fade)


def _end(samples: Array, dt: float) -> float:
    """Return the time by which nearly all of the energy has been emitted."""
    energy = np.cumsum((samples / np.abs(samples).max()) ** 2)
    return dt * int(np.searchsorted(energy, (1 - _LATE) * energy[-1]))
