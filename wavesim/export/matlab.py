"""Traces as .mat: version 5, which more programs read, or 7.3 where they are too large for it."""

import math
from typing import Any, BinaryIO

import numpy as np
import scipy.io

from wavesim.arrays import Array
from wavesim.export import hdf5
from wavesim.export.traces import Traces

MOST_VERSION_5_BYTES = 256 << 20  # it is put together in memory

_CHUNK = 256, 1024  # receivers, samples


def write_mat(traces: Traces, file: BinaryIO) -> str | None:
    vectors = {"time": traces.time, "shot": np.array(traces.shots), "receiver": traces.labels}
    variables = {name: values.astype(float)[:, None] for name, values in vectors.items()}
    variables |= traces.receivers | {f"source_{a}": each for a, each in traces.sources.items()}
    if math.prod(traces.shape) * traces.dtype.itemsize > MOST_VERSION_5_BYTES:
        _write_version_73(traces, variables, file)
        return "in MAT version 7.3"
    shots = slice(traces.shots.start, traces.shots.stop)
    values = traces.array[shots, : len(traces.time), : len(traces.labels)]
    scipy.io.savemat(file, {"traces": values.reshape(traces.shape), **variables})
    return None


def _write_version_73(traces: Traces, variables: dict[str, Array], file: BinaryIO) -> None:
    """HDF5 behind a header, with the axes of each array reversed."""
    number = np.finfo(traces.dtype).dtype
    dtype = np.dtype([("real", number), ("imag", number)]) if traces.dtype.kind == "c" else number
    shape = traces.shape[::-1]
    chunks = (*map(min, shape, _CHUNK), *[1] * traces.has_shot_axis)
    with hdf5.writing(file, userblock_size=512) as root:
        for name, values in variables.items():
            _classify(root.create_dataset(name, data=values.T), values.dtype)
        _classify(dataset := root.create_dataset("traces", shape, dtype, chunks=chunks), number)
        for row, shot in enumerate(traces.shots):
            for receivers, times, tile in traces.tiles(shot, len(traces.labels)):
                place = (receivers, times, *[row] * traces.has_shot_axis)
                dataset[place] = np.ascontiguousarray(tile).view(dtype)
    file.seek(0)
    file.write(b"MATLAB 7.3 MAT-file, HDF5 schema 1.00 .".ljust(116) + bytes(8) + b"\0\2IM")


def _classify(dataset: Any, number: np.dtype) -> None:
    dataset.attrs["MATLAB_class"] = np.bytes_("single" if number.itemsize == 4 else "double")
