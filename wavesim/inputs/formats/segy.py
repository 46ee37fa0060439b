"""The reader of SEG-Y, and of SU, which is SEG-Y without the file headers.

The traces are located here, because segyio knows no additional trace headers, and relies on every
field of the binary header. Bytes are numbered from 1, as in the standard.
"""

import math
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.inputs.formats.arrays import unphysical_fraction
from wavesim.inputs.formats.base import SAMPLES, Dimension, LabelledArray, Shape, reading

ByteOrder = Literal["big", "little"]

_BYTE_ORDERS: tuple[ByteOrder, ...] = ("big", "little")
_FILE_HEADER, _TEXT_RECORD, _TRACE_HEADER = 3600, 3200, 240  # in bytes
_IBM_FLOAT = 1
_SAMPLE_TYPES = {_IBM_FLOAT: "u4", 5: "f4", 6: "f8"}  # by the format code
_SAMPLE_TYPES |= {2: "i4", 3: "i2", 8: "i1", 9: "i8", 10: "u4", 11: "u2", 12: "u8", 16: "u1"}
_TRACE_FIELDS = {"ns": (115, "u2"), "dt": (117, "u2"), "iline": (189, "i4"), "xline": (193, "i4")}
_END_OF_TEXT = [text.encode(code) for code in ("ascii", "cp037") for text in ("EndText", "ENDTEXT")]


class _Layout(NamedTuple):
    """Where the traces lie in a file."""

    start: int
    end: int
    headers: int  # on each trace
    samples: int

    def map(self, content: Array, sample_type: str, order: ByteOrder) -> Array | None:
        """Return the traces as records, or None unless a whole number of them fits."""
        skipped = _TRACE_HEADER * self.headers
        size, room = skipped + self.samples * np.dtype(sample_type).itemsize, self.end - self.start
        if not self.samples or not size <= room or room % size:
            return None
        fields: Any = {name: (kind, byte - 1) for name, (byte, kind) in _TRACE_FIELDS.items()}
        fields["samples"] = f"({self.samples},){sample_type}", skipped
        return np.asarray(content[self.start : self.end].view(np.dtype(fields).newbyteorder(order)))


def read(path: Path, shape: Shape) -> LabelledArray:
    """Read SEG-Y or SU as (trace, sample), or as a cube if `shape` has three axes."""
    is_su = path.suffix.lower() == ".su"
    with reading(path, "SU" if is_su else "SEG-Y"):
        content = _map(path)
        records, code, warning = _su_traces(path, content) if is_su else _segy_traces(path, content)
        traces = _decode(np.asarray(records["samples"]), code)
    times = Dimension("", float(records["dt"][0]) * np.arange(traces.shape[1]), "µs")
    array = LabelledArray(traces, warning=warning, times=times)
    bins = _bin_traces(records["iline"], records["xline"])
    if bins is not None and 1 not in bins.shape:
        return array._replace(values=traces[bins] if len(shape) == 3 else traces)
    if len(shape) == 3:
        _check_no_gaps(path, records["iline"], records["xline"])
        return array._replace(values=_reshape_to_cube(path, traces, shape))
    return array._replace(dimensions=(Dimension(), Dimension(SAMPLES)))


def read_headers(
    path: Path, fields: Mapping[str, tuple[int, str]]
) -> tuple[dict[str, Array], str | None, str | None]:
    """Read trace header fields, given by first byte and type, with a unit of length and a warning.

    The unit is None unless the binary header states one.
    """
    is_su = path.suffix.lower() == ".su"
    with reading(path, "SU" if is_su else "SEG-Y"):
        content = _map(path)
        records, _, warning = _su_traces(path, content) if is_su else _segy_traces(path, content)
        order: ByteOrder = "big" if records.dtype["ns"].str[0] == ">" else "little"
        layout: Any = {name: (kind, byte - 1) for name, (byte, kind) in fields.items()}
        dtype = np.dtype(layout).newbyteorder(order)
        rows = records.view(np.uint8).reshape(len(records), -1)
        headers = np.ascontiguousarray(rows[:, : dtype.itemsize]).view(dtype)[:, 0]
    unit = None if is_su else {1: "m", 2: "ft"}.get(_field(content, 3255, 2, order))
    return {name: headers[name].astype(np.int64) for name in fields}, unit, warning


def _map(path: Path) -> Array:
    return np.memmap(path, mode="r") if path.stat().st_size else np.empty(0, np.uint8)


def _decode(samples: Array, code: int) -> Array:
    if code != _IBM_FLOAT:
        return samples.astype(samples.dtype.newbyteorder("="))
    # tools.native needs this module, which segyio itself loads only when it opens a file.
    import segyio._segyio  # type: ignore[import-untyped]

    return np.asarray(segyio.tools.native(samples.astype(">u4"), code, copy=False))


def _field(content: Array, byte: int, size: int, order: ByteOrder) -> int:
    return int.from_bytes(content[byte - 1 : byte - 1 + size].tobytes(), order)


def _segy_traces(path: Path, content: Array) -> tuple[Array, int, str | None]:
    """Return the traces, their format code, and a warning if the binary header is stale.

    Programs often leave fields of the binary header unset or out of date. So a layout that departs
    from it is accepted if it finds the same sample count in every trace header.
    """
    order, code = _sample_format(path, content)
    kind, stated = _SAMPLE_TYPES[code], _stated_layout(content, order)
    short_count = _field(content, 3221, 2, order)
    layouts = [
        _Layout(start, end, headers, samples)
        for start, end, headers in product(
            (stated.start, _FILE_HEADER), (stated.end, len(content)), (stated.headers, 1)
        )
        for samples in (stated.samples, short_count, _field(content, start + 115, 2, order))
    ]
    fits = {at: found for at in layouts if (found := at.map(content, kind, order)) is not None}
    confirmed = [at for at, found in fits.items() if found["ns"][0] and not np.ptp(found["ns"])]
    if confirmed:  # a layout that joins traces in pairs finds such headers too, but fewer
        layout = max(confirmed, key=lambda at: len(fits[at]))
    elif _lengths_vary(content, stated, np.dtype(kind).itemsize, order):
        raise ScenarioError(f"{path} has traces of different lengths; pad them to one length")
    elif stated in fits:
        layout = stated
    else:
        raise ScenarioError(
            f"{path} cannot be read as SEG-Y: its {len(content):,} bytes are not a whole number of "
            f"traces, given {', '.join(_describe(stated))}; copy it again, or correct its header"
        )
    stale = [a for a, b in zip(_describe(stated), _describe(layout), strict=True) if a != b]
    warning = f"{path} is read by its trace headers, which do not fit {' or '.join(stale)}"
    return fits[layout], code, warning if stale else None


def _sample_format(path: Path, content: Array) -> tuple[ByteOrder, int]:
    """Return the byte order in which the binary header has a valid sample format, and that."""
    if len(content) < _FILE_HEADER:
        raise ScenarioError(f"{path} ends inside the 3,600 bytes of a SEG-Y header; copy it again")
    codes = {order: _field(content, 3225, 2, order) for order in _BYTE_ORDERS}
    for order, code in codes.items():
        if code in _SAMPLE_TYPES:
            return order, code
    raise ScenarioError(
        f"{path} has the SEG-Y sample format {min(codes.values())}, which is not read; save it "
        "with IBM or IEEE floats. If it has no file header, give it the ending .su"
    )


def _stated_layout(content: Array, order: ByteOrder) -> _Layout:
    """Return the layout that the binary header gives."""
    minor, major = sorted(content[3500:3502].tolist())  # some writers swap the two bytes

    def since_revision_2(byte: int, size: int, unit: int = 1) -> int:
        """Return 0 in place of leftovers that could not fit in the file."""
        value = _field(content, byte, size, order)
        return value if major == 2 and value * unit < len(content) else 0

    records = _field(content, 3505, 2, order)
    if records == 0xFFFF:  # -1 means that the last extended textual header says it is the last
        starts = range(_FILE_HEADER, len(content), _TEXT_RECORD)
        texts = (content[start : start + _TEXT_RECORD].tobytes() for start in starts)
        ends = (k for k, text in enumerate(texts, 1) if any(end in text for end in _END_OF_TEXT))
        records = next(ends, 0)
    return _Layout(
        since_revision_2(3521, 8) or _FILE_HEADER + _TEXT_RECORD * records,
        len(content) - _TEXT_RECORD * since_revision_2(3529, 4, _TEXT_RECORD),
        1 + since_revision_2(3507, 2 if minor else 4, _TRACE_HEADER),
        since_revision_2(3269, 4) or _field(content, 3221, 2, order),
    )


def _describe(layout: _Layout) -> list[str]:
    return [
        f"a trace length of {layout.samples:,} (byte 3221 or 3269)",
        f"{layout.headers - 1:,} additional trace headers (byte 3507)",
        f"{layout.start:,} bytes of file headers (byte 3505 or 3521)",
        f"a last trace that ends at {layout.end:,} (byte 3529)",
    ]


def _lengths_vary(content: Array, layout: _Layout, sample_bytes: int, order: ByteOrder) -> bool:
    """Return whether the counts in the trace headers differ, and lead exactly to the end."""
    place, counts = layout.start, set()
    while place < layout.end and (count := _field(content, place + 115, 2, order)):
        counts.add(count)
        place += _TRACE_HEADER * layout.headers + count * sample_bytes
    return place == layout.end and len(counts) > 1


def _su_traces(path: Path, content: Array) -> tuple[Array, int, None]:
    """Map the traces in the byte order in which their count fits the file and they are sane."""
    fits = []
    for order in _BYTE_ORDERS:
        count = _field(content, 115, 2, order)
        records = _Layout(0, len(content), 1, count).map(content, "f4", order)
        if records is not None and count < 2**15 and not np.ptp(records["ns"]):
            fits.append(records)
    if not fits:
        raise ScenarioError(
            f"{path} does not hold SU traces of one length, up to 32,767 samples, in either byte "
            "order; copy it again, or if it has a file header give it the ending .sgy"
        )
    misfits = [unphysical_fraction(records["samples"]) for records in fits]
    if len(set(misfits)) < len(fits) and fits[-1]["samples"].view("u4").any():
        raise ScenarioError(f"{path} makes as much sense in either byte order; save it as SEG-Y")
    return fits[np.argmin(misfits)], 5, None


def _bin_traces(inlines: Array, crosslines: Array) -> Array | None:
    """Return the trace index of every bin, or None unless the traces fill a rectangle once."""
    rows, row = np.unique(inlines, return_inverse=True)
    columns, column = np.unique(crosslines, return_inverse=True)
    if len(rows) * len(columns) != len(row):
        return None
    numbers = np.full((len(rows), len(columns)), -1)
    numbers[row, column] = np.arange(len(row))
    if numbers.min() < 0:
        return None
    for slow, fast, counts in (row, column, numbers.shape), (column, row, numbers.shape[::-1]):
        slow, fast = slow.reshape(counts), fast.reshape(counts)
        if (slow == slow[:, :1]).all() and (fast == fast[:1]).all():
            return np.arange(len(row)).reshape(counts)  # sorted files keep their order
    return numbers


def _check_no_gaps(path: Path, inlines: Array, crosslines: Array) -> None:
    """Reject a cube whose traces are numbered, but leave some bins of their rectangle empty."""
    rows, columns, count = np.unique(inlines), np.unique(crosslines), len(inlines)
    filled, bins = np.unique(np.c_[inlines, crosslines], axis=0), len(rows) * len(columns)
    # Some programs keep other values in these bytes, and those do not come near to filling a grid.
    if max(len(rows), len(columns)) < count < 2 * len(filled) and len(filled) < bins <= 4 * count:
        listed = set(map(tuple, filled.tolist()))
        row, column = next(
            at for at in product(rows.tolist(), columns.tolist()) if at not in listed
        )
        raise ScenarioError(
            f"{path} lacks {bins - len(filled):,} traces of its {len(rows):,} inlines by "
            f"{len(columns):,} crosslines, the first at inline {row}, crossline {column}; "
            "fill them in, or crop the cube to a full rectangle"
        )


def _reshape_to_cube(path: Path, traces: Array, shape: Shape) -> Array:
    slow, fast, _ = shape
    known = [count for count in (shape[slow], shape[fast]) if count]
    counts = [shape[name] or len(traces) // math.prod(known) for name in (slow, fast)]
    if not known or math.prod(counts) != len(traces):
        raise ScenarioError(
            f"{path} has {len(traces):,} traces, and its inline and crossline numbers fill no "
            f"rectangle; give the counts whose product that is, as shape = {{ {slow} = ..., "
            f"{fast} = ... }}, and put the axis of its samples last in axes"
        )
    return traces.reshape(*counts, -1)
