"""Source time functions and their spectra."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wavesim.arrays import Array, round_up
from wavesim.physics.interpolation import windowed_sinc

Shape = Callable[[Array], Array]

CHIRP_TAPER = 0.05  # of the duration, at each end
_MOST_CYCLES = 1000  # longer signals have much the same band as one of this length
_SPECTRUM_COLUMNS = 16  # of a sampled wavelet, which stand for all
_QUIET = 0.01  # of the peak


@dataclass(frozen=True)
class Spectrum:
    frequency: Array
    power: Array  # sums to one
    mean: float  # |∫s dt| / ∫|s| dt

    @classmethod
    def of(cls, samples: Array, dt: float, *, periodic: bool = False) -> "Spectrum | None":
        """Of the columns of `samples` together. Silence has none."""
        peak = np.abs(samples).max()
        if peak == 0:
            return None
        columns = samples.reshape(len(samples), -1).astype(float) / peak
        length = len(columns) if periodic else round_up(4 * len(columns), 1024)
        power = np.sum(np.abs(np.fft.rfft(columns, length, axis=0)) ** 2, axis=1)
        mean = np.abs(columns.sum(axis=0)).sum() / np.abs(columns).sum()
        return cls(np.fft.rfftfreq(length, dt), power / power.sum(), float(mean))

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
        return float(self.frequency[np.searchsorted(np.cumsum(self.power), 0.999)])


@dataclass(frozen=True)
class Formula:
    """A wavelet that is known at any time, counted from its delay."""

    shape: Shape
    spectrum: Spectrum | None
    onset: float = 0.0  # before this it is silent, to within 1%
    columns = 1

    @property
    def band(self) -> Spectrum | None:
        return self.spectrum

    def at(self, times: Array, dt: float, shot: int = 0, column: int = 0) -> Array:
        return self.shape(times)


@dataclass(frozen=True)
class Sampled:
    samples: Array  # (time, shot, source), where the last two may have length one
    interval: float
    onset = 0.0

    @cached_property
    def spectrum(self) -> Spectrum | None:
        return Spectrum.of(self._loudest, self.interval)

    @property
    def band(self) -> Spectrum | None:
        """The spectrum without that of a drop at the end, which no finer grid would carry."""
        if not self.drop:
            return self.spectrum
        left = np.arange(len(self.samples), 0, -1)[:, None]
        return Spectrum.of(self._loudest * _ramp(left, len(left) / 2), self.interval)

    @property
    def drop(self) -> float:
        """The last sample as a share of the peak, or zero if it is too small to matter."""
        last, peak = float(np.abs(self._loudest[-1]).max()), float(np.abs(self._loudest).max())
        return last / peak if last > _QUIET * peak else 0.0

    @property
    def end(self) -> float:
        return len(self.samples) * self.interval

    @property
    def columns(self) -> int:
        return int(self.samples.shape[2])

    def at(self, times: Array, dt: float, shot: int = 0, column: int = 0) -> Array:
        """`times` are `dt` apart."""
        return _resample(
            self.samples[:, shot % self.samples.shape[1], column], self.interval, times, dt
        )

    @cached_property
    def _loudest(self) -> Array:
        columns = self.samples.reshape(len(self.samples), -1)
        return columns[:, np.argsort(np.abs(columns).max(axis=0))[-_SPECTRUM_COLUMNS:]]


def gaussian(frequency: float) -> Formula:
    return _pulse(lambda t: np.exp(-((np.pi * frequency * t) ** 2)), frequency)


def step(frequency: float) -> Formula:
    """Rises from 0 to 1 at the rate of a gaussian. Only that change makes waves."""
    rise = np.vectorize(lambda t: math.erfc(-np.pi * frequency * t) / 2, [float])
    return replace(gaussian(frequency), shape=rise)


def ricker(frequency: float) -> Formula:
    def shape(t: Array) -> Array:
        a = (np.pi * frequency * t) ** 2
        return np.asarray((1 - 2 * a) * np.exp(-a))

    return _pulse(shape, frequency)


def tone_burst(frequency: float, cycles: float) -> Formula:
    """A sine under a Hann window."""

    def lasting(duration: float) -> Shape:
        return lambda t: np.sin(2 * np.pi * frequency * t) * _taper(t, duration, duration / 2)

    short = min(cycles, _MOST_CYCLES) / frequency
    spectrum = _spectrum(lasting(short), 0, short, max(frequency, 1 / short))
    return Formula(lasting(cycles / frequency), spectrum)


def sine(frequency: float, ramp_cycles: float) -> Formula:
    def shape(t: Array) -> Array:
        return np.asarray(np.sin(2 * np.pi * frequency * t) * _ramp(t, ramp_cycles / frequency))

    return Formula(shape, Spectrum(np.array([frequency]), np.ones(1), 0.0))


def chirp(start: float, stop: float, duration: float) -> Formula:
    """A linear sweep from one frequency to another."""

    def lasting(length: float) -> Shape:
        def shape(t: Array) -> Array:
            phase = 2 * np.pi * t * (start + (stop - start) * t / (2 * length))
            return np.asarray(np.sin(phase) * _taper(t, length, CHIRP_TAPER * length))

        return shape

    top = max(start, stop, 1 / duration)
    short = min(duration, _MOST_CYCLES / top)
    return Formula(lasting(duration), _spectrum(lasting(short), 0, short, top))


def _resample(samples: Array, interval: float, times: Array, dt: float) -> Array:
    """`samples`, `interval` apart and zero outside, at `times` that are `dt` apart.

    Frequencies that `dt` cannot hold are filtered out.
    """
    radius, shape = 16, 10.0  # within 1e-4 up to 0.8 of the Nyquist frequency
    widen = max(dt / interval, 1.0)
    where = times / interval
    where = np.where(np.abs(where - np.rint(where)) < 1e-7, np.rint(where), where)
    reach = np.ceil(radius * widen)
    near = np.flatnonzero((where > -reach) & (where < len(samples) + reach))
    nearest = np.floor(where[near])
    on_samples = widen == 1 and np.array_equal(nearest, where[near])
    first = (nearest if on_samples else np.clip(nearest + 1 - reach, 0, len(samples))).astype(
        np.int64
    )
    values = np.zeros(len(times))
    for offset in range(1 if on_samples else int(min(2 * reach, len(samples)))):
        index = first + offset
        weight = windowed_sinc((index - where[near]) / widen, radius, shape) / widen
        inside = (index >= 0) & (index < len(samples))
        values[near] += weight * inside * samples.take(index, mode="clip")
    return values


def _pulse(shape: Shape, frequency: float) -> Formula:
    return Formula(
        shape, _spectrum(shape, -2 / frequency, 2 / frequency, frequency), -0.85 / frequency
    )


def _spectrum(shape: Shape, start: float, stop: float, frequency: float) -> Spectrum | None:
    dt = 1 / (16 * frequency)
    return Spectrum.of(shape(np.arange(start, stop, dt)), dt)


def _ramp(t: Array, length: float) -> Array:
    """Rises as a half cosine from 0 at time zero to 1 at `length`."""
    fraction = np.clip(t / length, 0, 1) if length else t >= 0
    return np.asarray(np.sin(np.pi / 2 * fraction) ** 2)


def _taper(t: Array, duration: float, length: float) -> Array:
    return np.asarray(_ramp(t, length) * _ramp(duration - t, length))
