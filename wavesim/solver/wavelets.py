"""Makes a wavelet from its table in the scenario."""

import numpy as np

from wavesim.errors import ScenarioError
from wavesim.inputs import Inputs
from wavesim.physics import wavelets
from wavesim.scenario import survey


def make_wavelet(
    key: str, table: survey.Wavelet, shots: int | None, points: int, inputs: Inputs
) -> wavelets.Wavelet:
    match table:
        case survey.Pulse(kind="ricker"):
            return wavelets.Ricker(table.frequency)
        case survey.Pulse(kind="step"):
            return wavelets.Step(table.frequency)
        case survey.Pulse():
            return wavelets.Gaussian(table.frequency)
        case survey.ToneBurst():
            return wavelets.ToneBurst(table.frequency, table.cycles)
        case survey.Sine():
            return wavelets.Sine(table.frequency, table.ramp_cycles)
        case survey.Chirp():
            return wavelets.Chirp(table.frequencies[0], table.frequencies[1], table.duration)
    axes = {"time": None, "shot": shots, "source": points}
    samples = inputs.array(key, table, axes, {}, default_axes=["time"])
    if len(bad := np.argwhere(~np.isfinite(samples))):
        raise ScenarioError(f"{key}: sample {bad[0][0]} is {samples[tuple(bad[0])]}; correct it")
    return wavelets.Sampled(samples, inputs.wavelet_interval(key, table.dt, table.delay))
