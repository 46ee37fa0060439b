"""Fourier sums between any two sample rates, by the chirp z-transform."""

import numpy as np
import scipy.fft

from wavesim.arrays import Array
from wavesim.filters import PASS_BAND

_MARGIN = 200  # samples at the lower rate, beyond which the anti-alias filter no longer rings


def spectrum(samples: Array, interval: float, spacing: float, count: int) -> Array:
    """Return the Fourier integral at `count` frequencies that are `spacing` apart, from zero."""
    from scipy.signal import zoom_fft  # which is slow to load

    return np.asarray(interval * zoom_fft(samples, [0, count * spacing], count, fs=1 / interval))


def signal(values: Array, spacing: float, rate: float, count: int) -> Array:
    """Return the first `count` samples of the real signal that has this one-sided spectrum."""
    return np.asarray(
        2 * spectrum(values.conj(), spacing, 1 / rate, count).real - spacing * values[0].real
    )


def ramp(x: Array, start: float, stop: float) -> Array:
    """Go as a half cosine from 0 at `start` to 1 at `stop`, which may be the lower of the two."""
    return np.asarray(np.sin(np.pi / 2 * np.clip((x - start) / (stop - start), 0, 1)) ** 2)


def resample(trace: Array, interval: float, rate: float, count: int) -> Array:
    """Return `count` samples at another rate, without what would alias at either rate."""
    nyquist = min(rate, 1 / interval) / 2
    margin = min(round(_MARGIN / (2 * nyquist * interval)), _MARGIN * len(trace))
    padded = np.pad(trace, margin, "reflect", reflect_type="odd")  # so the ends do not ring
    index = np.arange(len(padded))
    padded *= ramp(index, 0, margin / 2) * ramp(index[::-1], 0, margin / 2)
    length = scipy.fft.next_fast_len(len(padded), real=True)
    frequency = scipy.fft.rfftfreq(length, interval)
    values = (
        interval * scipy.fft.rfft(padded, length) * ramp(frequency, nyquist, PASS_BAND * nyquist)
    )
    values *= np.exp(2j * np.pi * frequency * margin * interval)
    return signal(values[frequency < nyquist], frequency[1], rate, count)
