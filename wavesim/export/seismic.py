"""Write traces as SEG-Y, or as Seismic Unix (SU), which is SEG-Y without the file headers.

This does not use segyio, which cannot create SU files and writes only one header at a time.
"""

import math
import warnings
from typing import Any, BinaryIO

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.export.topography import ground_and_water
from wavesim.export.traces import Traces
from wavesim.quantities import quantity
from wavesim.version import __version__

Fields = dict[str, Any]

_MAX_INT16 = 2**15 - 1  # many readers take the two-byte fields as signed
_MAX_ROUNDING = 0.01  # of a coordinate, in grid cells

# Header fields by their SU names, with the first byte (from 1, as in the standard) and the type.
_TRACE_HEADER = {
    "tracl": (1, "i4"),
    "tracr": (5, "i4"),
    "fldr": (9, "i4"),
    "tracf": (13, "i4"),
    "ep": (17, "i4"),
    "trid": (29, "i2"),
    "offset": (37, "i4"),
    "gelev": (41, "i4"),
    "selev": (45, "i4"),
    "sdepth": (49, "i4"),
    "swdep": (61, "i4"),
    "gwdep": (65, "i4"),
    "scalel": (69, "i2"),
    "scalco": (71, "i2"),
    "sx": (73, "i4"),
    "sy": (77, "i4"),
    "gx": (81, "i4"),
    "gy": (85, "i4"),
    "counit": (89, "i2"),
    "lagb": (107, "i2"),
    "ns": (115, "u2"),
    "dt": (117, "u2"),
}
# SU keeps floats of its own from byte 181 on, so only SEG-Y has these.
_SEGY_TRACE_HEADER = _TRACE_HEADER | {"cdpx": (181, "i4"), "cdpy": (185, "i4"), "unit": (203, "i2")}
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

# The standard's codes, with x as in-line and y as cross-line. Any other seismic trace has 1.
_COMPONENTS = {"p": 11} | {
    motion + axis: code for motion in "uva" for axis, code in {"z": 12, "y": 13, "x": 14}.items()
}
_UNITS = {"Pa": 1, "m": 5, "m/s": 6, "m/s^2": 7}


def write_segy(traces: Traces, file: BinaryIO) -> str | None:
    """Write SEG-Y revision 1, or revision 2 for double precision and for counts above 32,767."""
    interval = _checked_interval(traces, "SEG-Y", 2**31 - 1)
    samples, count, is_double = len(traces.time), len(traces.labels), traces.dtype.itemsize == 8
    fields = {
        "ntrpr": count if count <= _MAX_INT16 else 0,
        "hdt": interval,
        "hns": _sample_count(traces),
        "format": 6 if is_double else 5,
        "tsort": 1,
        "mfeet": 1,
        "revision": 1,
        "fixed_length": 1,
    }
    if is_double or max(samples, count) > _MAX_INT16:
        fields |= {"revision": 2, "extntrpr": count, "exthns": samples, "byte_order": 0x01020304}
    file.write(_text_header(traces, fields["revision"]))
    file.write(_pack_headers(_BINARY_HEADER, 400, ">", 1, fields).tobytes())
    notes = _write_traces(
        traces, interval, traces.dtype.newbyteorder(">"), _SEGY_TRACE_HEADER, file
    )
    return "; ".join(["in SEG-Y revision 2"] * (fields["revision"] == 2) + notes)


def write_su(traces: Traces, file: BinaryIO) -> str | None:
    interval = _checked_interval(traces, "SU", _MAX_INT16)
    if traces.dtype.itemsize > 4:
        peak = max(np.abs(b).max() for shot in traces.shots for _, b in traces.time_windows(shot))
        if peak and not float(np.finfo("f4").tiny) < peak < float(np.finfo("f4").max):
            raise ScenarioError(
                f"{traces.field} reaches {peak:.3g}, outside the range of SU's float32; "
                "export it as .sgy"
            )
        warnings.warn("SU holds float32, so the samples are rounded; .sgy keeps them", stacklevel=1)
    return "; ".join(_write_traces(traces, interval, np.dtype("<f4"), _TRACE_HEADER, file))


def _checked_interval(traces: Traces, kind: str, max_samples: int) -> int:
    """Check that the format can hold the traces, and return the sample interval in microseconds."""
    traces.require_real(kind)
    exact = traces.interval * 1e6
    if not (round(exact) <= _MAX_INT16 and math.isclose(exact, round(exact), rel_tol=1e-9)):
        raise ScenarioError(
            f"the samples are {exact:.10g} µs apart, but readers of {kind} take only whole "
            f"microseconds, up to {_MAX_INT16:,}; export them as .mat, .npy or .csv, or run it "
            "with such an interval, by time.dt or every in [[receivers]]"
        )
    if len(traces.time) > max_samples:
        raise ScenarioError(
            f"the traces have {len(traces.time):,} samples, and {kind} holds {max_samples:,}; "
            f"export them as {'.sgy' if kind == 'SU' else '.npy'}"
        )
    if len(traces.shots) * len(traces.labels) >= 2**31:
        raise ScenarioError(f"{kind} cannot number so many traces; export one --shot at a time")
    for name, numbers in {"shot": traces.shot_numbers, "channel": traces.channels}.items():
        if (largest := max(numbers.max(), -numbers.min())) >= 2**31:
            raise ScenarioError(
                f"the {name} numbers reach {largest}, and {kind} holds up to {2**31 - 1}; "
                "run it with smaller ones, or export it as .h5"
            )
    return round(exact)


def _write_traces(
    traces: Traces, interval: int, dtype: np.dtype, layout: Fields, file: BinaryIO
) -> list[str]:
    """Write every trace with its header, and return a note if positions had to be rounded."""
    sources, receivers = _locate(traces)
    midpoints = [
        (sources[axis][:, None] + receivers[axis]) / 2
        for axis in "xy"
        if "cdpx" in layout and axis in sources
    ]
    tables = sources, receivers
    horizontal = [table[axis] for table in tables for axis in "xy" if axis in table]
    vertical = [table[name] for table in tables for name in ("z", "surface") if name in table]
    water = [table["water"] for table in tables if "water" in table]
    xy_scalar, xy_error = _coordinate_scalar(traces, horizontal, midpoints)
    z_scalar, z_error = _coordinate_scalar(traces, vertical, water)
    delay = round(1e3 * (_wavelet_delay(traces) or 0))
    common: Fields = {
        "trid": _COMPONENTS.get(traces.field, 1),
        "unit": _UNITS.get(traces.array.units, 0),
        "lagb": delay if abs(delay) <= _MAX_INT16 else 0,
        "ns": _sample_count(traces),
        "dt": interval,
    }
    start, written, trace_bytes = file.tell(), 0, 240 + len(traces.time) * dtype.itemsize
    for row, count in enumerate(traces.receiver_counts):
        shot, numbers = traces.shots[row], written + np.arange(1, count + 1)
        fields = common | {"tracl": numbers, "tracr": numbers}
        fields |= dict.fromkeys(("fldr", "ep"), traces.shot_numbers[row])
        fields["tracf"] = traces.channels[row, :count]
        if receivers:
            source = {name: at[row] for name, at in sources.items()}
            spread = {name: at[row, :count] for name, at in receivers.items()}
            fields |= _geometry_fields(source, spread, xy_scalar, z_scalar)
        fields = {name: values for name, values in fields.items() if name in layout}
        headers = _pack_headers(layout, 240, dtype.str[0], count, fields)
        for columns, times, tile in traces.tiles(shot, count):
            for k, samples in enumerate(np.ascontiguousarray(tile, dtype), columns.start):
                skipped = 240 + times.start * dtype.itemsize if times.start else 0
                file.seek(start + (written + k) * trace_bytes + skipped)
                file.write((b"" if skipped else headers[k].tobytes()) + samples.tobytes())
        written += count
    error = max(xy_error, z_error)
    return [f"positions are rounded by up to {quantity(error, 'm', 2)}"] if error else []


def _locate(traces: Traces) -> tuple[Fields, Fields]:
    """Return the coordinates of each shot's source and of its receivers, with the `water` depth.

    A source also has the z of the `surface` above it, if that is not taken to be zero.
    """
    sources = {axis: np.nanmean(at, axis=1) for axis, at in traces.sources.items()}
    receivers = dict(traces.receivers)
    if "z" not in receivers:
        return sources, receivers
    is_given, shots = np.isfinite(receivers["z"]), len(sources.get("z", []))
    points = {axis: np.r_[sources.get(axis, []), at[is_given]] for axis, at in receivers.items()}
    ground, water = ground_and_water(traces.result, points)
    receivers["water"] = np.zeros(is_given.shape)
    receivers["water"][is_given] = np.nan_to_num(water[shots:])
    if sources:
        sources["water"] = np.nan_to_num(water[:shots])
        if traces.source_burial is not None:
            sources["surface"] = sources["z"] - traces.source_burial
        elif np.isfinite(ground[:shots]).any():
            sources["surface"] = np.nan_to_num(np.minimum(ground[:shots], sources["z"]))
    return sources, receivers


def _geometry_fields(source: Fields, receivers: Fields, xy_scalar: int, z_scalar: int) -> Fields:
    """Return the header fields that locate one shot, given its coordinates by axis, in metres."""
    gx, gy, gz = (receivers.get(axis, 0.0) for axis in "xyz")
    sx, sy, sz = (source.get(axis, 0.0) for axis in "xyz")
    surface = np.rint(source.get("surface", 0.0) * z_scalar)
    is_areal = {"x", "y"} <= receivers.keys()  # along a line, the offset has a sign
    offset = np.hypot(gx - sx, gy - sy) if is_areal else (gx - sx) + (gy - sy)
    horizontal = {"sx": sx, "sy": sy, "gx": gx, "gy": gy}
    if source:
        horizontal |= {"cdpx": (sx + gx) / 2, "cdpy": (sy + gy) / 2}
    return {
        **{name: np.rint(metres * xy_scalar) for name, metres in horizontal.items()},
        "gelev": np.rint(-gz * z_scalar),
        "selev": -surface,
        "sdepth": np.rint(sz * z_scalar) - surface,
        "swdep": np.rint(source.get("water", 0.0) * z_scalar),
        "gwdep": np.rint(receivers.get("water", 0.0) * z_scalar),
        "offset": np.rint(offset) if source else 0,
        "scalco": -xy_scalar if xy_scalar > 1 else 1,  # a negative scalar is a divisor
        "scalel": -z_scalar if z_scalar > 1 else 1,
        "counit": 1,
    }


def _coordinate_scalar(
    traces: Traces, positions: list[Array], derived: list[Array]
) -> tuple[int, float]:
    """Return the power of ten that makes lengths integers, and the rounding error in metres.

    The `derived` lengths share the scalar, but rounding them is not counted as an error.
    """
    metres, others = (
        np.nan_to_num(np.concatenate([[0], *(at.ravel() for at in arrays)]))
        for arrays in (positions, derived)
    )
    if (largest := np.abs(np.r_[metres, others]).max()) >= 2**29:  # so that offsets fit too
        raise ScenarioError(
            f"a position of {largest:.6g} m is too large for a trace header; export as .mat"
        )
    for scalar in (10**power for power in range(5) if largest * 10**power < 2**31 - 1):
        error, other = (np.abs(np.rint(at * scalar) / scalar - at).max() for at in (metres, others))
        if max(error, other) <= 1e-14 * largest:
            break
    if error <= 1e-14 * largest:
        return scalar, 0.0
    if error > _MAX_ROUNDING * traces.finest_spacing:
        raise ScenarioError(
            f"trace headers hold these positions in steps of {quantity(1 / scalar, 'm')}, "
            f"which is too coarse for cells of {quantity(traces.finest_spacing, 'm')}; "
            "export as .mat, which keeps them exactly"
        )
    return scalar, error


def _pack_headers(layout: Fields, size: int, order: str, count: int, fields: Fields) -> Array:
    """Return `count` headers as rows of `size` bytes, in the byte order `order`."""
    headers = np.zeros((count, size), np.uint8)
    for name, values in fields.items():
        first, kind = layout[name]
        headers[:, first - 1 : first - 1 + int(kind[1])].view(order + kind)[:, 0] = values
    return headers


def _sample_count(traces: Traces) -> int:
    """Return the unsigned count, or else zero, which tells readers to use the extended field."""
    return len(traces.time) if len(traces.time) < 2**16 else 0


def _wavelets(traces: Traces) -> list[dict[str, Any]]:
    reversed_traces = {"kind": "time-reversed traces", "delay": 0.0}
    tables = traces.result.scenario.get("sources", [])
    return [table.get("wavelet", reversed_traces) for table in tables]


def _wavelet_delay(traces: Traces) -> float | None:
    """Return the delay in seconds that the wavelets of all sources share, if there is one."""
    delays = {wavelet["delay"] for wavelet in _wavelets(traces)}
    return delays.pop() if len(delays) == 1 else None


def _describe_wavelets(traces: Traces) -> list[str]:
    lines = [
        f"Wavelet: {wavelet.get('kind', 'sampled')}"
        + (f", {wavelet['frequency']:.6g} Hz" if "frequency" in wavelet else "")
        + f", with a delay of {1e3 * wavelet['delay']:.9g} ms."
        for wavelet in _wavelets(traces)
    ]
    if len(lines := list(dict.fromkeys(lines))) > 10:
        lines[9:] = [f"There are {len(lines) - 9:,} more wavelets."]
    if delay := _wavelet_delay(traces):
        lines += [
            "Bytes 107-108: that delay, to the nearest ms. It is not in bytes 109-110.",
            f"For times that count from the wavelet's zero, shift by {-1e3 * delay:.9g} ms.",
        ]
    return lines


def _text_header(traces: Traces, revision: int) -> bytes:
    lines = [
        f"Synthetic traces from wavesim {__version__}",
        f"Field {traces.field}" + f", in {traces.array.units}" * bool(traces.array.units),
        f"Receivers {traces.name}",
        "The first sample is at time zero. Lengths are in metres.",
        "Bytes 9-12 and 17-20: shot number. Bytes 13-16: channel number.",
        "Bytes 29-30: 11 pressure, 12 z (positive down), 13 y, 14 x, 1 other fields.",
        "Bytes 73-88: x and y of source and receiver, with the scalar in 71-72.",
        "Bytes 181-188: x and y of the midpoint, with the same scalar.",
        "Bytes 41-52: receiver elevation, surface at source, depth. Scalar 69-70.",
        "Bytes 61-68: water depth at source and receiver, or zero. Scalar 69-70.",
        "Bytes 37-40: horizontal offset, to the nearest metre.",
        "A shot of several sources is placed at their mean position.",
        *_describe_wavelets(traces),
    ]
    lines += [""] * (38 - len(lines))
    lines += ["SEG Y REV1" if revision == 1 else "SEG-Y_REV2.0", "END TEXTUAL HEADER"]
    cards = (f"C{number:2} {line:76.76}" for number, line in enumerate(lines, 1))
    return "".join(cards).encode("cp037", errors="replace")
