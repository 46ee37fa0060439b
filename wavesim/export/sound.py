"""Traces as .wav, with a channel for each receiver."""

import math
import struct
from typing import BinaryIO

import numpy as np

from wavesim.errors import ScenarioError
from wavesim.export.traces import Traces

_FLOAT_SAMPLES = 3
_MOST_BYTES = 2**32 - 1024


def write_wav(traces: Traces, file: BinaryIO) -> str:
    """Players clip at 1, so the values are scaled, by a power of two, which loses no digit."""
    traces.require_real("WAV")
    if len(traces.shots) > 1:
        raise ScenarioError("a .wav file holds one shot; choose it with --shot")
    shot, channels, rate = traces.shots[0], len(traces.labels), round(1 / traces.interval)
    if not math.isclose(rate * traces.interval, 1, rel_tol=1e-9):
        raise ScenarioError(
            f"WAV needs a whole number of samples a second, not {1 / traces.interval:.10g}; "
            "run it with such a sample_rate in [[receivers]], or export it as .npy or .csv"
        )
    frame = channels * traces.dtype.itemsize
    if frame >= 2**16 or frame * max(len(traces.time), rate) > _MOST_BYTES:
        raise ScenarioError(
            f"{channels:,} channels of {len(traces.time):,} samples at {rate:,} Hz are too much "
            "for WAV, which holds 64 kB a sample, 4 GB a second and 4 GB in all; export as .npy"
        )
    power = -math.frexp(max(np.abs(block).max() for _, block in traces.rows(shot)))[1]
    remark = f"scaled by 2^{power} to lie within ±1"
    layout = (channels, rate, rate * frame, frame, 8 * traces.dtype.itemsize)
    comment = f"{traces.field} times 2^{power}\0".encode()
    head = (
        b"WAVE"
        + _chunk(b"fmt ", struct.pack("<HHIIHHH", _FLOAT_SAMPLES, *layout, 0))
        + _chunk(b"fact", struct.pack("<I", len(traces.time)))
        + _chunk(b"LIST", b"INFO" + _chunk(b"ICMT", comment))
        + struct.pack("<4sI", b"data", size := frame * len(traces.time))
    )
    file.write(struct.pack("<4sI", b"RIFF", len(head) + size) + head)
    for _, block in traces.rows(shot):
        file.write(np.ldexp(block, power).astype(traces.dtype.newbyteorder("<")).tobytes())
    return remark


def _chunk(name: bytes, content: bytes) -> bytes:
    return struct.pack("<4sI", name, len(content)) + content + bytes(len(content) % 2)
