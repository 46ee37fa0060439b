"""Traces as SEG-Y and SU, which is SEG-Y's traces without its file header.

They are laid out here because segyio cannot create SU, and writes a header at a time.
"""

import math
import warnings
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.export.geometry import Geometry
from wavesim.export.traces import Traces
from wavesim.version import __version__

_MOST_SHORT = 2**15 - 1  # many readers take the two-byte fields as signed

# Each field's first byte, counted from 1 as the standard does, and its type. The names are SU's.
_TRACE_HEADER = {
    "tracl": (1, "i4"),
    "tracr": (5, "i4"),
    "fldr": (9, "i4"),
    "tracf": (13, "i4"),
    "ep": (17, "i4"),
    "trid": (29, "i2"),
    "offset": (37, "i4"),
    "gelev": (41, "i4"),
    "sdepth": (49, "i4"),
    "scalel": (69, "i2"),
    "scalco": (71, "i2"),
    "sx": (73, "i4"),
    "sy": (77, "i4"),
    "gx": (81, "i4"),
    "gy": (85, "i4"),
    "counit": (89, "i2"),
    "ns": (115, "u2"),
    "dt": (117, "u2"),
}
_BINARY_HEADER = {
    "ntrpr": (13, "i2"),
    "hdt": (17, "u2"),
    "hns": (21, "u2"),
    "format": (25, "i2"),
    "tsort": (29, "i2"),
    "mfeet": (55, "i2"),
    "extntrpr": (61, "i4"),
    "exthns": (69, "i4"),
    "byte_order": (97, "i4"),
    "revision": (301, "u1"),
    "fixed_length": (303, "i2"),
}


def write_segy(traces: Traces, file: BinaryIO) -> str | None:
    """Revision 1, or 2 where the traces need it."""
    interval, geometry = _check(traces, "SEG-Y", 2**31 - 1), Geometry(traces)
    samples, count, is_double = len(traces.time), len(traces.labels), traces.dtype.itemsize == 8
    fields = {
        "ntrpr": _short(count),
        "hdt": interval,
        "hns": _short(samples),
        "format": 6 if is_double else 5,
        "tsort": 1,
        "mfeet": 1,
        "revision": 1,
        "fixed_length": 1,
    }
    if is_double or max(samples, count) > _MOST_SHORT:
        fields |= {"revision": 2, "extntrpr": count, "exthns": samples, "byte_order": 0x01020304}
    file.write(_text_header(traces, fields["revision"]))
    file.write(_headers(_BINARY_HEADER, 400, ">", 1, fields).tobytes())
    _write_traces(traces, geometry, interval, traces.dtype.newbyteorder(">"), file)
    return "; ".join(["in SEG-Y revision 2"] * (fields["revision"] == 2) + geometry.remarks)


def write_su(traces: Traces, file: BinaryIO) -> str | None:
    interval, geometry = _check(traces, "SU", _MOST_SHORT), Geometry(traces)
    if traces.dtype.itemsize > 4:
        peak = max(np.abs(b).max() for shot in traces.shots for _, b in traces.rows(shot))
        if peak and not float(np.finfo("f4").tiny) < peak < float(np.finfo("f4").max):
            raise ScenarioError(
                f"{traces.field} reaches {peak:.3g}, outside the range of SU's float32; "
                "export it as .sgy"
            )
        warnings.warn("SU holds float32, so the samples are rounded; .sgy keeps them", stacklevel=1)
    _write_traces(traces, geometry, interval, np.dtype("<f4"), file)
    return "; ".join(geometry.remarks)


def _check(traces: Traces, kind: str, most_samples: int) -> int:
    """Gives the sample interval in microseconds."""
    traces.require_real(kind)
    exact = traces.interval * 1e6
    if not (round(exact) <= _MOST_SHORT and math.isclose(exact, round(exact), rel_tol=1e-9)):
        raise ScenarioError(
            f"the samples are {exact:.10g} µs apart, but readers of {kind} take only whole "
            f"microseconds, up to {_MOST_SHORT:,}; export them as .mat, .npy or .csv, or run it "
            "with such an interval, by time.dt or every in [[receivers]]"
        )
    if len(traces.time) > most_samples:
        raise ScenarioError(
            f"the traces have {len(traces.time):,} samples, and {kind} holds {most_samples:,}; "
            f"export them as {'.sgy' if kind == 'SU' else '.npy'}"
        )
    if len(traces.shots) * len(traces.labels) >= 2**31:
        raise ScenarioError(f"{kind} cannot number so many traces; export one --shot at a time")
    return round(exact)


def _write_traces(
    traces: Traces, geometry: Geometry, interval: int, dtype: np.dtype, file: BinaryIO
) -> None:
    start, before, length = file.tell(), 0, 240 + len(traces.time) * dtype.itemsize
    for row, shot in enumerate(traces.shots):
        numbers = np.arange(1, (count := traces.count(row)) + 1)
        fields = {
            **geometry.of_shot(row),
            **dict.fromkeys(("tracl", "tracr"), before + numbers),
            **dict.fromkeys(("fldr", "ep"), shot + 1),
            "tracf": numbers,
            "trid": 1,
            "ns": _short(len(traces.time)),
            "dt": interval,
        }
        headers = _headers(_TRACE_HEADER, 240, dtype.str[0], count, fields)
        for receivers, times, tile in traces.tiles(shot, count):
            for k, samples in enumerate(np.ascontiguousarray(tile, dtype), receivers.start):
                skipped = 240 + times.start * dtype.itemsize if times.start else 0
                file.seek(start + (before + k) * length + skipped)
                file.write((b"" if skipped else headers[k].tobytes()) + samples.tobytes())
        before += count


def _headers(
    layout: dict[str, tuple[int, str]],
    size: int,
    order: str,
    count: int,
    fields: Mapping[str, int | Array],
) -> Array:
    """As rows of bytes."""
    headers = np.zeros((count, size), np.uint8)
    for name, values in fields.items():
        first, kind = layout[name]
        headers[:, first - 1 : first - 1 + int(kind[1])].view(order + kind)[:, 0] = values
    return headers


def _short(count: int) -> int:
    """Zero sends a reader to the extended field, where a wrapped count would mislead it."""
    return count if count <= _MOST_SHORT else 0


def _text_header(traces: Traces, revision: int) -> bytes:
    lines = [
        f"Synthetic traces from wavesim {__version__}",
        f"Field {traces.field}" + f", in {traces.array.units}" * bool(traces.array.units),
        f"Receivers {traces.name}",
        "The first sample is at time zero. Lengths are in metres.",
        "Bytes 9-12: shot, from 1. Bytes 13-16: receiver, from 1.",
        "Bytes 73-88: x and y of source and receiver, with the scalar in 71-72.",
        "Bytes 41-44: receiver elevation, -z. 49-52: source depth, z. Scalar 69-70.",
        "Bytes 37-40: horizontal offset, to the nearest metre.",
        "A shot of several sources is placed at their mean position.",
    ]
    lines += [""] * (38 - len(lines))
    lines += ["SEG Y REV1" if revision == 1 else "SEG-Y_REV2.0", "END TEXTUAL HEADER"]
    cards = (f"C{number:2} {line:76.76}" for number, line in enumerate(lines, 1))
    return "".join(cards).encode("cp037", errors="replace")
