"""Traces as .npy and .csv."""

from typing import BinaryIO

import numpy as np

from wavesim.export.traces import Traces


def write_npy(traces: Traces, file: BinaryIO) -> None:
    header = {"descr": traces.dtype.str, "fortran_order": False, "shape": traces.shape}
    np.lib.format.write_array_header_1_0(file, header)
    for shot in traces.shots:
        for _, block in traces.rows(shot):
            file.write(block.tobytes())


def write_csv(traces: Traces, file: BinaryIO) -> None:
    """A row for each time, with enough digits to give every value back exactly."""
    parts = ["_real", "_imag"] if traces.dtype.kind == "c" else [""]
    columns = [f"{traces.field}_{label}{part}" for label in traces.labels for part in parts]
    several, number = len(traces.shots) > 1, np.finfo(traces.dtype).dtype
    file.write((",".join(["shot"] * several + ["time", *columns]) + "\n").encode())
    cells = ["%.15g", *["%.9g" if number.itemsize == 4 else "%.17g"] * len(columns)]
    for shot in traces.shots:
        line = f"{shot}," * several + ",".join(cells)
        for times, block in traces.rows(shot):
            np.savetxt(file, np.column_stack([traces.time[times], block.view(number)]), line)
