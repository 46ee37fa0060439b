"""What the sources emit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.physics import wavelets
from wavesim.physics.wavelets import Formula, Spectrum
from wavesim.plan.inputs import Inputs
from wavesim.quantities import plural
from wavesim.scenario import survey
from wavesim.steppers.coupling import Sources

_SPECTRUM_COLUMNS = 16  # of a sampled wavelet, which stand for all


@dataclass(frozen=True)
class Sampled:
    samples: Array  # (time, shot, source), where the last two may have length one
    interval: float
    spectrum: Spectrum | None
    onset: float = 0.0


@dataclass(frozen=True)
class SourceGroup:
    """One [[sources]] table."""

    key: str
    kind: str
    positions: Array  # (shot, point, axis)
    wavelet: Formula | Sampled
    delays: Array  # of each point
    amplitudes: Array

    @property
    def varies_by_shot(self) -> bool:
        by_wavelet = isinstance(self.wavelet, Sampled) and self.wavelet.samples.shape[1] > 1
        return by_wavelet or self.positions.strides[0] != 0

    @property
    def most_signals(self) -> int:
        columns = self.wavelet.samples.shape[2] if isinstance(self.wavelet, Sampled) else 1
        return max(len(np.unique(self.delays)), columns)

    def timing_warnings(self, duration: float) -> Iterator[str]:
        first, wavelet = float(self.delays.min()), self.wavelet
        if first + wavelet.onset > duration:
            yield f"{self.key}.wavelet: its delay of {first:g} s puts it after the end of the run"
        elif isinstance(wavelet, Formula) and first + wavelet.onset < 0:
            yield (
                f"{self.key}.wavelet is already under way at time zero, and is cut off there; "
                f"delay it by {-first - wavelet.onset:.3g} s more"
            )

    def of_shot(self, shot: int, steps: int, dt: float, scale: float) -> Sources:
        """Points that emit the same signal share it."""
        times, wavelet = np.arange(steps) * dt, self.wavelet
        if isinstance(wavelet, Formula):
            delays, which = np.unique(self.delays, return_inverse=True)
            signals = [wavelet.shape(times - delay) for delay in delays]
        else:
            samples = wavelet.samples[:, shot % wavelet.samples.shape[1]]
            columns = np.arange(len(self.delays)) % samples.shape[1]
            pairs, which = np.unique(np.c_[columns, self.delays], axis=0, return_inverse=True)
            signals = [
                wavelets.resample(samples[:, int(column)], wavelet.interval, times - delay, dt)
                for column, delay in pairs
            ]
        strength = scale * self.amplitudes
        return Sources(
            self.kind, self.positions[shot], strength, which.ravel(), np.stack(signals, 1)
        )


def make_group(key: str, table: survey.Source, positions: Array, inputs: Inputs) -> SourceGroup:
    shots, points, _ = positions.shape

    def per_point(name: str, values: list[float] | None, default: float) -> Array:
        if values and len(values) != points:
            raise ScenarioError(
                f"{key}.{name}: has {plural(len(values), 'value')} for "
                f"{plural(points, 'point')}; give one for each"
            )
        return np.array(values or [default] * points, float)

    return SourceGroup(
        key,
        table.kind,
        positions,
        _wavelet(f"{key}.wavelet", table.wavelet, shots, points, inputs),
        delays=table.wavelet.delay + per_point("delays", table.delays, 0),
        amplitudes=table.wavelet.amplitude * per_point("weights", table.weights, 1),
    )


def _wavelet(
    key: str, table: survey.Wavelet, shots: int, points: int, inputs: Inputs
) -> Formula | Sampled:
    match table:
        case survey.Pulse(kind="ricker"):
            return wavelets.ricker(table.frequency)
        case survey.Pulse():
            return wavelets.gaussian(table.frequency)
        case survey.ToneBurst():
            return wavelets.tone_burst(table.frequency, table.cycles)
        case survey.Sine():
            return wavelets.sine(table.frequency, table.ramp_cycles)
        case survey.Chirp():
            return wavelets.chirp(table.frequencies[0], table.frequencies[1], table.duration)
    axes = {"time": None, "shot": shots, "source": points}
    samples = inputs.array(key, table, axes, {}, default_axes=["time"])
    if len(bad := np.argwhere(~np.isfinite(samples))):
        raise ScenarioError(f"{key}: sample {bad[0][0]} is {samples[tuple(bad[0])]}; correct it")
    columns = samples.reshape(len(samples), -1)
    loudest = np.argsort(np.abs(columns).max(axis=0))[-_SPECTRUM_COLUMNS:]
    return Sampled(samples, table.dt, Spectrum.of(columns[:, loudest], table.dt))
