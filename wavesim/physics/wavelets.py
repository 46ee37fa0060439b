"""Wavelets, also called source time functions, and their spectra."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wavesim.arrays import Array, round_up
from wavesim.physics.interpolation import windowed_sinc

CHIRP_TAPER = 0.05  # of the duration, at each end
_MOST_CYCLES = 1000  # a longer signal has much the same band as one of this length
_SPECTRUM_COLUMNS = 16
_SILENT = 1e-30  # of the peak
_NEGLIGIBLE = 1e-7  # of the energy


@dataclass(frozen=True)
class Spectrum:
    frequency: Array
    power: Array  # sums to one
    mean: float  # |∫s dt| / ∫|s| dt

    @classmethod
    def of(cls, samples: Array, dt: float, *, periodic: bool = False) -> "Spectrum | None":
        """Return the summed power spectrum of the columns, or None if all samples are zero."""
        peak = np.abs(samples).max()
        if peak == 0:
            return None
        columns = samples.reshape(len(samples), -1).astype(float) / peak
        length = len(columns) if periodic else round_up(4 * len(columns), 1024)
        power = np.sum(np.abs(np.fft.rfft(columns, length, axis=0)) ** 2, axis=1)
        mean = np.abs(columns.sum(axis=0)).sum() / np.abs(columns).sum()
        return cls(np.fft.rfftfreq(length, dt), power / power.sum(), float(mean))

    def below(self, top: float) -> "Spectrum":
        """Return the part up to a frequency; or the whole, if most of the energy lies above it."""
        power = np.where(self.frequency <= top, self.power, 0)
        return replace(self, power=power / power.sum()) if power.sum() > 0.5 else self

    @property
    def centre(self) -> float:
        return float(self.power @ self.frequency)

    @property
    def lowest(self) -> float:
        """The frequency above which 99.9% of the energy lies."""
        return float(self.frequency[np.searchsorted(np.cumsum(self.power), 0.001)])

    @property
    def highest(self) -> float:
        """The frequency below which 99.9% of the energy lies."""
        return self.top(0.001)

    def top(self, share: float) -> float:
        """Return the frequency above which a share of the energy lies."""
        return float(self.frequency[np.searchsorted(np.cumsum(self.power), 1 - share)])


class Wavelet(ABC):
    """Its times are counted from its delay."""

    @abstractmethod
    def at(self, times: Array, dt: float = 0.0, shot: int = 0, column: int = 0) -> Array:
        """Return its values at `times`, which are `dt` apart."""

    def delayed(self, times: Array, dt: float, shot: int, columns: Array, delays: Array) -> Array:
        """Return the values of these columns with these delays, as (time, column)."""
        return self.at(times[:, None] - delays)

    @property
    @abstractmethod
    def spectrum(self) -> Spectrum | None: ...

    @property
    def bandwidth(self) -> float:
        """The frequency above which what is emitted, noise and all, is negligible."""
        return self.spectrum.top(_NEGLIGIBLE) if self.spectrum else 0.0

    @property
    def peak(self) -> float:
        return 1.0

    @property
    def onset(self) -> float:
        """The time before which it is under 1% of its peak."""
        return 0.0

    @property
    def columns(self) -> int:
        """One if all source points share the wavelet, or else the number of points."""
        return 1

    @property
    def varies_by_shot(self) -> bool:
        return False

    def _sampled_spectrum(self, start: float, stop: float, frequency: float) -> Spectrum | None:
        dt = 1 / (16 * frequency)
        return Spectrum.of(self.at(np.arange(start, stop, dt)), dt)


@dataclass(frozen=True)
class Gaussian(Wavelet):
    frequency: float

    def at(self, times: Array, dt: float = 0.0, shot: int = 0, column: int = 0) -> Array:
        return np.exp(-((np.pi * self.frequency * times) ** 2))

    @cached_property
    def spectrum(self) -> Spectrum | None:
        return self._sampled_spectrum(-2 / self.frequency, 2 / self.frequency, self.frequency)

    @property
    def onset(self) -> float:
        return -0.85 / self.frequency


class Ricker(Gaussian):
    def at(self, times: Array, dt: float = 0.0, shot: int = 0, column: int = 0) -> Array:
        a = (np.pi * self.frequency * times) ** 2
        return np.asarray((1 - 2 * a) * np.exp(-a))


class Step(Gaussian):
    """Rises from 0 to 1 as the integral of a Gaussian, whose spectrum its waves have."""

    def at(self, times: Array, dt: float = 0.0, shot: int = 0, column: int = 0) -> Array:
        x = np.asarray(-np.pi * self.frequency * times)
        values, rising = np.where(x < 0, 1.0, 0.0), ~((x < -7) | (x > 28))  # beyond, erfc is 2 or 0
        values[rising] = np.vectorize(math.erfc, [float])(x[rising]) / 2
        return values

    @cached_property
    def spectrum(self) -> Spectrum | None:
        return Gaussian(self.frequency).spectrum


@dataclass(frozen=True)
class ToneBurst(Wavelet):
    """A sine under a Hann window."""

    frequency: float
    cycles: float

    def at(self, times: Array, dt: float = 0.0, shot: int = 0, column: int = 0) -> Array:
        duration = self.cycles / self.frequency
        return np.sin(2 * np.pi * self.frequency * times) * _taper(times, duration, duration / 2)

    @cached_property
    def spectrum(self) -> Spectrum | None:
        short = replace(self, cycles=min(self.cycles, _MOST_CYCLES))
        duration = short.cycles / self.frequency
        return short._sampled_spectrum(0, duration, max(self.frequency, 1 / duration))


@dataclass(frozen=True)
class Sine(Wavelet):
    frequency: float
    ramp_cycles: float

    def at(self, times: Array, dt: float = 0.0, shot: int = 0, column: int = 0) -> Array:
        envelope = ramp(times, self.ramp_cycles / self.frequency)
        return np.sin(2 * np.pi * self.frequency * times) * envelope

    @property
    def spectrum(self) -> Spectrum:
        return Spectrum(np.array([self.frequency]), np.ones(1), 0.0)

    def with_onset(self, duration: float) -> Spectrum | None:
        """Return the spectrum of its first part, which fades out gently."""
        cycles = np.clip(duration * self.frequency, 8, _MOST_CYCLES)
        times = np.arange(16 * cycles) / (16 * self.frequency)
        return Spectrum.of(self.at(times) * ramp(times[::-1], times[-1] / 2) ** 2, times[1])

    @property
    def bandwidth(self) -> float:
        """That of its onset."""
        return ToneBurst(self.frequency, max(2 * self.ramp_cycles, 1e-3)).bandwidth


@dataclass(frozen=True)
class Chirp(Wavelet):
    """A linear sweep from one frequency to another."""

    start: float
    stop: float
    duration: float

    def at(self, times: Array, dt: float = 0.0, shot: int = 0, column: int = 0) -> Array:
        start, stop, duration = self.start, self.stop, self.duration
        phase = 2 * np.pi * times * (start + (stop - start) * times / (2 * duration))
        return np.asarray(np.sin(phase) * _taper(times, duration, CHIRP_TAPER * duration))

    @cached_property
    def spectrum(self) -> Spectrum | None:
        top = max(self.start, self.stop, 1 / self.duration)
        short = replace(self, duration=min(self.duration, _MOST_CYCLES / top))
        return short._sampled_spectrum(0, short.duration, top)


@dataclass(frozen=True)
class LowPass(Wavelet):
    """A sinc under a Kaiser window. Its spectrum is one up to `top`, and zero beyond `stop`."""

    top: float

    @property
    def stop(self) -> float:
        return 1.25 * self.top

    @property
    def onset(self) -> float:
        return -15 / self.top  # which leaves ripples of 2e-6

    def at(self, times: Array, dt: float = 0.0, shot: int = 0, column: int = 0) -> Array:
        rate = self.top + self.stop
        return rate * windowed_sinc(times * rate, -self.onset * rate, 11.9)

    @cached_property
    def spectrum(self) -> Spectrum | None:
        return self._sampled_spectrum(self.onset, -self.onset, self.top)

    def lag(self, dt: float) -> int:
        """Return its half-length, in samples."""
        return math.ceil(-self.onset / dt)

    def rejected(self, signals: Array, dt: float) -> Array:
        """Return the share of each signal's RMS that this filter stops. Time is the first axis.

        The signals are zero before their start. Their last `lag` samples only serve the filter.
        """
        lag, columns = self.lag(dt), signals.reshape(len(signals), -1)
        taps = -dt * self.at(np.arange(-lag, lag + 1) * dt)
        taps[lag] += 1
        length = round_up(len(columns) + 2 * lag, 1024)
        spectra = np.fft.rfft(columns, length, axis=0) * np.fft.rfft(taps, length)[:, None]
        stopped = np.fft.irfft(spectra, length, axis=0)[: len(columns)]
        rest, whole = (np.linalg.norm(part, axis=0) for part in (stopped, columns))
        return np.asarray(rest / (whole + (whole == 0))).reshape(signals.shape[1:])


@dataclass(frozen=True)
class Sampled(Wavelet):
    samples: Array  # (time, shot, source), where the last two may have length one
    interval: float

    def at(self, times: Array, dt: float = 0.0, shot: int = 0, column: int = 0) -> Array:
        samples = self.samples[:, shot % self.samples.shape[1], column]
        return _resample(samples, self.interval, times, dt)

    def delayed(self, times: Array, dt: float, shot: int, columns: Array, delays: Array) -> Array:
        pairs = zip(columns, delays, strict=True)
        return np.stack([self.at(times - delay, dt, shot, k) for k, delay in pairs], axis=1)

    @cached_property
    def spectrum(self) -> Spectrum | None:
        return Spectrum.of(self.loudest, self.interval)

    @property
    def peak(self) -> float:
        return float(np.abs(self.samples).max())

    @property
    def end(self) -> float:
        return len(self.samples) * self.interval

    @property
    def columns(self) -> int:
        return int(self.samples.shape[2])

    @property
    def varies_by_shot(self) -> bool:
        return bool(self.samples.shape[1] > 1)

    @property
    def bandwidth(self) -> float:
        spectrum = Spectrum.of(self.telling, self.interval)
        return spectrum.top(_NEGLIGIBLE) if spectrum else 0.0

    @cached_property
    def telling(self) -> Array:
        """The loudest few columns and those with the most high frequencies, as (time, column)."""
        columns = self.samples.reshape(len(self.samples), -1)
        if columns.shape[1] <= _SPECTRUM_COLUMNS:
            return self.loudest
        sharpness = np.abs(np.diff(columns, 2, axis=0)).max(axis=0, initial=0)
        return np.hstack(
            [self.loudest, columns[:, np.argsort(sharpness)[-_SPECTRUM_COLUMNS // 4 :]]]
        )

    @cached_property
    def loudest(self) -> Array:
        """The loudest few columns, which stand for all, as (time, column)."""
        columns = self.samples.reshape(len(self.samples), -1)
        return columns[:, np.argsort(np.abs(columns).max(axis=0))[-_SPECTRUM_COLUMNS:]]


def _resample(samples: Array, interval: float, times: Array, dt: float) -> Array:
    """Interpolate samples that are `interval` apart, and zero outside, without aliasing."""
    radius, beta = 16, 10.0  # within 1e-4 up to 0.8 of the Nyquist frequency
    widen = max(dt / interval, 1.0)
    where = times / interval
    where = np.where(np.abs(where - np.rint(where)) < 1e-7, np.rint(where), where)
    reach = np.ceil(radius * widen)
    sounding = np.flatnonzero(np.abs(samples) > _SILENT * np.abs(samples).max())
    start, stop = sounding.min(initial=len(samples)) - reach, sounding.max(initial=0) + 1 + reach
    near, values = np.flatnonzero((where > start) & (where < stop)), np.zeros(len(times))
    nearest = np.floor(where[near])
    on_samples = widen == 1 and np.array_equal(nearest, where[near])
    first = nearest if on_samples else np.clip(nearest + 1 - reach, 0, len(samples))
    offsets = np.arange(1 if on_samples else int(min(2 * reach, len(samples))))[:, None]
    for part in np.array_split(np.arange(len(near)), len(near) * len(offsets) // (1 << 16) + 1):
        index = first[part].astype(np.int64) + offsets
        weight = windowed_sinc((index - where[near[part]]) / widen, radius, beta) / widen
        inside = (index >= 0) & (index < len(samples))
        values[near[part]] = np.cumsum(weight * inside * samples.take(index, mode="clip"), 0)[-1]
    return values


def ramp(t: Array, length: float) -> Array:
    """Rise as a half cosine, from 0 at time zero to 1 at `length`."""
    fraction = np.clip(t / length, 0, 1) if length else t >= 0
    return np.asarray(np.sin(np.pi / 2 * fraction) ** 2)


def _taper(t: Array, duration: float, length: float) -> Array:
    return np.asarray(ramp(t, length) * ramp(duration - t, length))
