"""Write one shot as floating-point audio, with a channel for each receiver."""

import math
import struct
from collections.abc import Callable, Iterable
from typing import BinaryIO

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.export import fourier
from wavesim.export.impulse_response import Deconvolution, Emission
from wavesim.export.traces import Traces
from wavesim.filters import PASS_BAND
from wavesim.quantities import plural, quantity

_WAVE_FORMAT_IEEE_FLOAT = 3
_MAX_WAV_BYTES = 2**32 - 1024


def write_traces(traces: Traces, file: BinaryIO, sample_rate: int | None = None) -> str:
    """Write the samples as they are, or resampled if `sample_rate` is not their own."""
    shot, rate = _only_shot(traces), sample_rate or round(1 / traces.interval)
    if math.isclose(rate * traces.interval, 1, rel_tol=1e-9):
        _check_size(traces, len(traces.time), rate)

        def blocks() -> Iterable[Array]:
            return (block for _, block in traces.time_windows(shot))

        power = _write(traces, file, blocks, len(traces.time), rate, traces.field)
        return f"scaled by 2^{power} to lie within ±1"
    if not sample_rate:
        raise ScenarioError(
            f"WAV needs a whole number of samples a second, not {1 / traces.interval:.10g}; "
            "add one such as --sample-rate 48000, or export it as .npy or .csv"
        )
    count = math.floor(traces.time[-1] * rate + 1e-6) + 1
    sound = _channels(
        traces, count, rate, lambda trace: fourier.resample(trace, traces.interval, rate, count)
    )
    power = _write(traces, file, lambda: [sound], count, rate, traces.field)
    kept = quantity(PASS_BAND * min(rate, 1 / traces.interval) / 2, "Hz", 3)
    return (
        f"resampled to {rate:,} Hz, keeping all up to {kept}; scaled by 2^{power} to lie within ±1"
    )


def write_response(
    traces: Traces, file: BinaryIO, sample_rate: int | None, emission: Emission
) -> str:
    """Write the impulse responses, by default at about the traces' own rate."""
    _only_shot(traces)
    rate = sample_rate or math.ceil(1 / traces.interval - 1e-6)
    inverse = Deconvolution(emission, traces.interval, len(traces.time), rate)
    sound = _channels(traces, inverse.count, rate, inverse)
    what = f"impulse response of {traces.field}, {inverse.band},"
    power = _write(traces, file, lambda: [sound], inverse.count, rate, what)
    return (
        f"as impulse responses of {plural(inverse.count, 'sample')} at {rate:,} Hz, "
        f"{inverse.band}; scaled by 2^{power} to lie within ±1. Divided by that and convolved "
        f"with a wavelet's samples at this rate, they give {traces.field} in {traces.array.units}"
    )


def _only_shot(traces: Traces) -> int:
    traces.require_real("WAV")
    if len(traces.shots) > 1:
        raise ScenarioError("a .wav file holds one shot; choose it with --shot")
    return traces.shots[0]


def _check_size(traces: Traces, count: int, rate: int) -> None:
    channels = len(traces.labels)
    frame_bytes = channels * traces.dtype.itemsize
    if frame_bytes >= 2**16 or frame_bytes * max(count, rate) > _MAX_WAV_BYTES:
        raise ScenarioError(
            f"{channels:,} channels of {count:,} samples at {rate:,} Hz are too much "
            "for WAV, which holds 64 kB a sample, 4 GB a second and 4 GB in all; export as .npy"
        )


def _channels(traces: Traces, count: int, rate: int, convert: Callable[[Array], Array]) -> Array:
    """Convert each whole trace to `count` samples, and return those as (time, channel)."""
    _check_size(traces, count, rate)
    sound = np.empty((count, len(traces.labels)), traces.dtype)
    for k in range(len(traces.labels)):
        sound[:, k] = convert(traces.array[traces.shots[0], : len(traces.time), k].astype(float))
    return sound


def _write(
    traces: Traces,
    file: BinaryIO,
    blocks: Callable[[], Iterable[Array]],
    count: int,
    rate: int,
    what: str,
) -> int:
    """Write blocks of (time, channel), and return the power of two by which they were scaled."""
    # Players clip at 1, and scaling by a power of two loses no precision.
    power = -math.frexp(max(np.abs(block).max() for block in blocks()))[1]
    channels, dtype = len(traces.labels), traces.dtype.newbyteorder("<")
    frame_bytes = channels * dtype.itemsize
    layout = (channels, rate, rate * frame_bytes, frame_bytes, 8 * dtype.itemsize)
    comment = f"{what} times 2^{power}\0".encode()
    header = (
        b"WAVE"
        + _riff_chunk(b"fmt ", struct.pack("<HHIIHHH", _WAVE_FORMAT_IEEE_FLOAT, *layout, 0))
        + _riff_chunk(b"fact", struct.pack("<I", count))
        + _riff_chunk(b"LIST", b"INFO" + _riff_chunk(b"ICMT", comment))
        + struct.pack("<4sI", b"data", size := frame_bytes * count)
    )
    file.write(struct.pack("<4sI", b"RIFF", len(header) + size) + header)
    file.writelines(np.ldexp(block, power).astype(dtype).tobytes() for block in blocks())
    return power


def _riff_chunk(name: bytes, content: bytes) -> bytes:
    return struct.pack("<4sI", name, len(content)) + content + bytes(len(content) % 2)
