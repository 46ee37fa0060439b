"""What the sources emit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.physics.wavelets import Formula, Sampled
from wavesim.plan.inputs import Inputs
from wavesim.plan.wavelets import make_wavelet
from wavesim.quantities import plural
from wavesim.scenario import survey
from wavesim.steppers.grid.coupling import Sources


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
        return max(len(np.unique(self.delays)), self.wavelet.columns)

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
        columns = np.arange(len(self.delays)) % wavelet.columns
        pairs, which = np.unique(np.c_[columns, self.delays], axis=0, return_inverse=True)
        signals = [wavelet.at(times - delay, dt, shot, int(column)) for column, delay in pairs]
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
        make_wavelet(f"{key}.wavelet", table.wavelet, shots, points, inputs),
        delays=table.wavelet.delay + per_point("delays", table.delays, 0),
        amplitudes=table.wavelet.amplitude * per_point("weights", table.weights, 1),
    )
