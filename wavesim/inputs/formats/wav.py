"""Reader of WAV files, whose samples are integers of 8 to 32 bits or floats."""

import warnings
from pathlib import Path

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.inputs.formats.base import Dimension, LabelledArray, Shape, reading
from wavesim.quantities import plural


def read(path: Path, key: str | None, shape: Shape) -> LabelledArray:
    """Read the samples as (time, channel), or one channel if `key` gives its number."""
    from scipy.io import wavfile

    with reading(path, "WAV"), warnings.catch_warnings(record=True) as remarks:
        warnings.simplefilter("always")  # most are about metadata that SciPy skips
        rate, samples = wavfile.read(path)
    if not (rate and samples.size):
        raise ScenarioError(f"{path} has no {'samples' if rate else 'sample rate'}; save it again")
    is_cut = any("EOF" in str(remark.message) for remark in remarks)
    samples = _choose_channels(path, samples.reshape(len(samples), -1), key, shape)
    time = Dimension("time", np.arange(len(samples)) / rate, "s")
    return LabelledArray(
        _to_full_scale(samples),
        dimensions=(time, Dimension("channel"))[: samples.ndim],
        warning=f"{path} is shorter than its header says, so its end may be lost" * is_cut or None,
        times=time,
    )


def _choose_channels(path: Path, samples: Array, key: str | None, shape: Shape) -> Array:
    count = samples.shape[1]
    has = f"{path} has {plural(count, 'channel')}"
    if key and not (key.isdecimal() and int(key) < count):
        raise ScenarioError(f'{has}; key must be the number of one, from "0" to "{count - 1}"')
    if key or count == 1:
        return samples[:, int(key or 0)] if len(shape) < 2 else samples[:, [int(key or 0)]]
    if list(shape)[-1:] == ["time"]:  # it is the only axis, or in the place of the channels
        raise ScenarioError(
            f'{has}; pick one with key = "0", or give one to each source point with '
            'axes = ["time", "source"]'
        )
    return samples


def _to_full_scale(samples: Array) -> Array:
    """Scale integers to ±1. SciPy puts 24 bits at the top of 32, and 8 bits have no sign."""
    if samples.dtype.kind == "f":
        return samples.astype(samples.dtype.newbyteorder("="))
    return np.asarray(samples / 2.0 ** (8 * samples.itemsize - 1) - (samples.dtype.kind == "u"))
