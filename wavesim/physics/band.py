"""The frequency band of a sampled wavelet: that of its signal, without what recording added.

The raw spectrum of a recording is a poor guide. Noise of 1% can hold more than the 0.1% of the
energy that defines the top of the band, and spreads it up to the Nyquist frequency. An offset or
a plateau puts most of the energy near zero frequency, where a source radiates nothing. These rules
only guide the choice of dt, of the relaxation mechanisms and of the warnings. The source still
emits every sample as it is.
"""

import math
from dataclasses import replace

import numpy as np

from wavesim.arrays import Array
from wavesim.physics.wavelets import Sampled, Spectrum, Wavelet, ramp

_SEGMENTS, _SHORTEST_SEGMENT = 8, 8  # in which the noise is measured; the second is in samples
_NEGLIGIBLE, _MOST_NOISE = 0.01, 0.1  # of the peak, for the last sample
# The rate of change of a Gaussian pulse has twice the pulse's centre frequency. A ratio well above
# that means that the wavelet holds a level for much longer than it takes to reach it.
_PLATEAU_RATIO = 3


def signal_spectra(wavelet: Wavelet, carried: float) -> list[Spectrum]:
    """Return the spectrum of the signal or, if shots differ, the lowest and then the highest.

    `carried` is the highest frequency that the grid holds.
    """
    if not isinstance(wavelet, Sampled):
        return [wavelet.spectrum] if wavelet.spectrum else []
    shots = (replace(wavelet, samples=shot[:, None]) for shot in wavelet.samples.swapaxes(0, 1))
    ends: list[Spectrum] = []
    for spectrum in filter(None, (_signal_spectrum(shot, carried) for shot in shots)):
        ends = [
            min([*ends, spectrum], key=lambda s: s.centre),
            max([*ends, spectrum], key=lambda s: s.highest),
        ]
    return ends[1:] if ends and ends[0] is ends[1] else ends


def _signal_spectrum(wavelet: Sampled, carried: float) -> Spectrum | None:
    if not wavelet.spectrum:
        return None
    recorded = np.flatnonzero(wavelet.telling.any(axis=1))  # padding would hide the noise
    samples, dt = wavelet.telling[recorded[0] : recorded[-1] + 1].astype(float), wavelet.interval
    samples /= np.abs(samples).max()
    pulse, last = samples - _offset(samples), last_value(wavelet)
    is_cut = last > 0
    taper = ramp(np.arange(len(pulse), 0, -1)[:, None], is_cut * len(pulse) / 2)
    spectrum = _fine_spectrum(pulse * taper, dt) or wavelet.spectrum
    # A long burst is steady too, but unlike noise it leaves most frequencies empty.
    typical = np.median(spectrum.power[spectrum.frequency <= carried])
    floor = np.minimum(_steady_power(pulse, spectrum, dt), 10 * typical)
    if (signal := _above(spectrum, floor)).sum() > 0.5:  # or else the noise is the signal
        spectrum = replace(spectrum, power=signal / signal.sum())
    rate = _rate_spectrum(samples, dt) if wavelet.spectrum.mean > 0.5 else None
    if rate and (last > 0.5 or rate.centre > _PLATEAU_RATIO * spectrum.centre):
        return rate  # as for the built-in step
    return spectrum if is_cut else replace(spectrum, mean=wavelet.spectrum.mean)


def last_value(wavelet: Sampled) -> float:
    """Return the last sample as a share of the peak, or zero if it is negligible or mere noise."""
    envelope = np.abs(wavelet.loudest).max(axis=1)
    last, peak = float(envelope[-1]), float(envelope.max())
    noise = min(6 * float(np.median(envelope)), _MOST_NOISE * peak)
    return last / peak if last > max(_NEGLIGIBLE * peak, noise) else 0.0


def _fine_spectrum(samples: Array, dt: float) -> Spectrum | None:
    """Pad a short record, so that the spectrum's frequencies are close together."""
    return Spectrum.of(np.pad(samples, [(0, min(3 * len(samples), 1 << 14)), (0, 0)]), dt)


def _offset(samples: Array) -> Array:
    """Return the level that each column has at both of its ends, if it is at rest there."""
    count = len(samples) // 20 + 1
    ends = np.array([samples[:count], samples[-count:]])
    is_at_rest = ends.std(axis=1) < _MOST_NOISE * np.abs(samples).max(axis=0)
    first, last = ends.mean(axis=1) * is_at_rest
    return np.asarray(np.median([first, last, 0 * first], axis=0))


def _rate_spectrum(samples: Array, dt: float) -> Spectrum | None:
    """Return the spectrum of the rate of change. The level parts would add only noise to it."""
    rate = whole = np.diff(samples, axis=0)
    departure = np.minimum(np.abs(samples - samples[0]), np.abs(samples - samples[-1]))
    moving = np.flatnonzero(departure.max(axis=1) > 2 * _MOST_NOISE * np.abs(samples).max())
    if len(moving):
        margin = 4 * (moving[-1] - moving[0] + 2)
        rate = whole[max(moving[0] - margin, 0) : moving[-1] + margin]
    if not (len(rate) and (spectrum := _fine_spectrum(rate, dt))):
        return None
    floor = _steady_power(whole, spectrum, dt) * np.mean(whole**2) / np.mean(rate**2)
    # Differences amplify noise, so faint lobes count as noise even where the floor is low.
    signal = _above(spectrum, np.maximum(floor, 4e-5 * spectrum.power.max()))
    return Spectrum(spectrum.frequency, signal / signal.sum(), 1.0) if signal.any() else None


def _steady_power(samples: Array, spectrum: Spectrum, dt: float) -> Array:
    """Return the part of a spectrum that is present all the time, as noise of any colour is.

    This is Welch's method, with the lower quartile of the segments in place of their mean.
    """
    length = max(len(samples) // _SEGMENTS, _SHORTEST_SEGMENT)
    if 3 * length > len(samples) or not samples.any():
        return np.zeros(len(spectrum.power))
    window = np.hanning(length + 2)[1:-1]
    segments = np.lib.stride_tricks.sliding_window_view(samples, length, axis=0)[:: length // 2]
    periodograms = np.abs(np.fft.rfft(segments * window)) ** 2 / (window @ window)
    # A periodogram of noise is exponentially distributed, which gives the mean from the quartile.
    density = np.quantile(periodograms, 0.25, axis=0).sum(axis=0) / -math.log(0.75)
    kernel = np.ones(2 * (width := min(len(density) // 8, 4)) + 1)
    smooth = np.convolve(np.pad(density, width, "reflect"), kernel / kernel.sum(), "valid")
    share = smooth / np.mean(samples**2, axis=0).sum() / len(spectrum.power)
    return np.asarray(np.interp(spectrum.frequency, np.fft.rfftfreq(length, dt), share))


def _above(spectrum: Spectrum, floor: Array) -> Array:
    """Return the power in those lobes that rise further above the floor than noise ever does."""
    is_above = spectrum.power > floor
    lobe, threshold = np.cumsum(~is_above), 2 * math.log(len(floor)) + 6
    is_signal = np.isin(lobe, lobe[spectrum.power > threshold * floor]) & is_above
    return np.asarray(np.where(is_signal, spectrum.power, 0))
