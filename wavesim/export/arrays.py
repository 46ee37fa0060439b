"""Write traces in the general-purpose formats: NumPy, CSV and MATLAB."""

import math
from typing import BinaryIO

import numpy as np
import scipy.io

from wavesim.arrays import Array
from wavesim.export import hdf5
from wavesim.export.traces import Traces

MAX_MAT5_BYTES = 256 << 20  # SciPy assembles a version 5 file in memory

_MAT_CHUNK = 256, 1024  # receivers, samples


def write_npy(traces: Traces, file: BinaryIO) -> None:
    header = {"descr": traces.dtype.str, "fortran_order": False, "shape": traces.shape}
    np.lib.format.write_array_header_1_0(file, header)
    for shot in traces.shots:
        file.writelines(block.tobytes() for _, block in traces.time_windows(shot))


def write_csv(traces: Traces, file: BinaryIO) -> None:
    """Write a row for each time, with enough digits to read every value back exactly."""
    parts = ["_real", "_imag"] if traces.dtype.kind == "c" else [""]
    columns = [f"{traces.field}_{label}{part}" for label in traces.labels for part in parts]
    several, real = len(traces.shots) > 1, np.finfo(traces.dtype).dtype
    file.write((",".join(["shot"] * several + ["time", *columns]) + "\n").encode())
    formats = ["%.15g", *["%.9g" if real.itemsize == 4 else "%.17g"] * len(columns)]
    for shot in traces.shots:
        line = f"{shot}," * several + ",".join(formats)
        for times, block in traces.time_windows(shot):
            np.savetxt(file, np.column_stack([traces.time[times], block.view(real)]), line)


def write_mat(traces: Traces, file: BinaryIO) -> str | None:
    """Write MAT version 5, which more programs read, or version 7.3 if the traces are large."""
    vectors = {"time": traces.time, "shot": np.array(traces.shots), "receiver": traces.labels}
    variables = {name: values.astype(float)[:, None] for name, values in vectors.items()}
    if "shot_number" in (coords := traces.array.coords):
        variables["shot_number"] = coords["shot_number"][traces.shots].astype(float)[:, None]
    if "channel" in coords:
        variables["channel"] = coords["channel"][traces.shots, : len(traces.labels)].astype(float)
    variables |= traces.receivers | {f"source_{axis}": at for axis, at in traces.sources.items()}
    if math.prod(traces.shape) * traces.dtype.itemsize > MAX_MAT5_BYTES:
        _write_mat73(traces, variables, file)
        return "in MAT version 7.3"
    shots = slice(traces.shots.start, traces.shots.stop)
    values = traces.array[shots, : len(traces.time), : len(traces.labels)]
    scipy.io.savemat(file, {"traces": values.reshape(traces.shape), **variables})
    return None


def _write_mat73(traces: Traces, variables: dict[str, Array], file: BinaryIO) -> None:
    """Write HDF5 behind a MATLAB header, with axes reversed because MATLAB is column-major."""
    real, classes = np.finfo(traces.dtype).dtype, {4: np.bytes_("single"), 8: np.bytes_("double")}
    dtype = np.dtype([("real", real), ("imag", real)]) if traces.dtype.kind == "c" else real
    shape = traces.shape[::-1]
    chunks = (*map(min, shape, _MAT_CHUNK), *[1] * traces.has_shot_axis)
    with hdf5.create(file, userblock_size=512) as root:
        for name, at in variables.items():
            root.create_dataset(name, data=at.T).attrs["MATLAB_class"] = classes[at.itemsize]
        dataset = root.create_dataset("traces", shape, dtype, chunks=chunks)
        dataset.attrs["MATLAB_class"] = classes[real.itemsize]
        for row, shot in enumerate(traces.shots):
            for receivers, times, tile in traces.tiles(shot, len(traces.labels)):
                index = (receivers, times, *[row] * traces.has_shot_axis)
                dataset[index] = np.ascontiguousarray(tile).view(dtype)
    file.seek(0)
    file.write(b"MATLAB 7.3 MAT-file, HDF5 schema 1.00 .".ljust(116) + bytes(8) + b"\0\2IM")
