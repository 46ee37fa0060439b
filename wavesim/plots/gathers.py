"""Draw traces: a few as curves, and a gather as an image and as wiggles."""

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from wavesim.arrays import Array
from wavesim.plots import colours, style, survey
from wavesim.plots.series import Series, decimate

MAX_CURVES = 8

_MAX_WIGGLES, _MIN_COLUMNS, _MAX_COLUMNS = 60, 400, 1200
_MAX_SAMPLES, _MAX_CURVE_SAMPLES = 4000, 200_000


def trace_count(series: Series) -> int:
    return survey.count(_positions(series))


def draw_curves(series: Series) -> Figure:
    """Draw each trace in a panel of its own. Snapshots of a single node count as one trace."""
    samples, count = decimate(len(series.times), _MAX_CURVE_SAMPLES), trace_count(series)
    values = series.read(samples, *[slice(count)] * len(series.nodes)).reshape(-1, count)
    times, field, positions = (
        series.time_unit(series.times[samples]),
        series.field,
        _positions(series),
    )
    figure = Figure(figsize=(10, 1.0 + 1.4 * max(count, 2)), layout="constrained")
    panels = figure.subplots(count, 1, sharex=True, squeeze=False).ravel()
    for number, (axes, trace) in enumerate(zip(panels, values.T, strict=True)):
        unit = style.Unit.for_values(colours.peak(trace), series.array.units)
        parts = [(trace, field, style.BLUE)]
        if series.is_complex:
            parts = [
                (trace.imag, f"Im {field}", style.GREY),
                (trace.real, f"Re {field}", style.ORANGE),
                (np.abs(trace), f"|{field}|", style.BLUE),
            ]
        for part, label, colour in parts:
            marker = "." if len(times) < 30 else ""
            axes.plot(times, unit(part), color=colour, marker=marker, lw=0.8, label=label)
        location = (series.length_unit.format(axis, at[number]) for axis, at in positions.items())
        axes.set(title=", ".join(location), ylabel=unit.label(field), xmargin=0)
    panels[-1].set_xlabel(series.time_label)
    if series.is_complex:
        panels[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, reverse=True)
    style.add_title(figure, series.title)
    return figure


def draw_image(series: Series) -> Figure:
    """Draw a gather in true amplitude, with time increasing downward."""
    values, times, positions, xlabel = _read_gather(series, _MAX_COLUMNS)
    limit = colours.robust_peak(values, 95, floor=1e-3) / series.gain or 1.0
    scales, values = colours.field_scales(series, limit), _upsample(values)
    extent = (*style.edges(positions), *style.edges(times)[::-1])
    figure = Figure(figsize=(6 + 3 * len(scales), 7), layout="constrained")
    for axes, scale in zip(np.ravel(figure.subplots(1, len(scales))), scales, strict=True):
        scale.draw_image(axes, values, extent)
        axes.set(xlabel=xlabel, xlim=sorted(extent[:2]), ylabel=series.time_label)
        scale.draw_bar(axes.inset_axes((1.02, 0.2, 0.02 * len(scales), 0.6)))
    style.add_title(figure, series.title)
    return figure


def draw_wiggles(series: Series) -> Figure:
    """Draw a gather with each trace normalised to its peak, and its positive lobes filled."""
    values, times, positions, xlabel = _read_gather(series, _MAX_WIGGLES)
    values = np.nan_to_num(values.real).astype(np.float64)
    peaks = np.abs(values).max(axis=0)
    # The floor avoids amplifying a trace on a nodal line, or one that no wave has reached.
    values /= np.maximum(peaks, max(np.median(peaks) / 10, peaks.max() / 1e4) or 1)
    values, gap = np.clip(series.gain * values, -1, 1), abs(positions[1] - positions[0])

    figure = Figure(figsize=(9, 7), layout="constrained")
    axes, traces = figure.subplots(), list(zip(positions, 1.2 * gap * values.T, strict=True))
    curves = [np.column_stack([at + trace, times]) for at, trace in traces]
    closed = np.pad(times, 1, "edge")
    lobes = [np.column_stack([at + np.pad(trace.clip(0), 1), closed]) for at, trace in traces]
    axes.add_collection(PolyCollection(lobes, facecolors="black", linewidths=0))
    axes.add_collection(LineCollection(curves, colors="black", linewidths=0.4))
    axes.set(xlim=(positions.min() - 1.5 * gap, positions.max() + 1.5 * gap), xlabel=xlabel)
    axes.set(ylim=style.edges(times)[::-1], ylabel=series.time_label)
    field, total = f"Re {series.field}" if series.is_complex else series.field, trace_count(series)
    scaling = "each trace scaled to its peak" + f" and gained {series.gain:g}×" * (series.gain != 1)
    subset = f"{len(positions)} of {total:,} traces" if len(positions) < total else ""
    axes.set_title(style.join(series.title, field, scaling, subset), wrap=True)
    return figure


def _read_gather(series: Series, max_traces: int) -> tuple[Array, Array, Array, str]:
    """Return a decimated gather, its times, its horizontal coordinates and the label of those.

    The coordinate is the axis along which the receivers are evenly spaced, or else their number.
    """
    positions, unit, count = _positions(series), series.length_unit, trace_count(series)
    axis = max(positions, key=lambda name: np.ptp(positions[name]))
    coords, label, gaps = unit(positions[axis]), unit.label(axis), np.diff(positions[axis])
    if gaps[0] == 0 or not np.allclose(gaps, gaps[0], rtol=1e-3, atol=0):
        coords, label = np.arange(count), "receiver"
    rows, columns = decimate(len(series.times), _MAX_SAMPLES), decimate(count, max_traces)
    return series.read(rows, columns), series.time_unit(series.times[rows]), coords[columns], label


def _upsample(traces: Array) -> Array:
    """Widen a sparse gather. Dissimilar traces are repeated, as a spline would invent arrivals."""
    count = traces.shape[1]
    factor, scaled = max(_MIN_COLUMNS // count, 1), traces / colours.peak(traces)
    change, size = np.linalg.norm(np.diff(scaled), axis=0), np.linalg.norm(scaled, axis=0)
    if factor == 1 or not np.isfinite(size).all() or np.median(change) >= np.median(size):
        return traces.repeat(factor, axis=1)
    from scipy.interpolate import CubicSpline  # slow to import, and dense gathers do not need it

    centres = ((np.arange(count * factor) + 0.5) / factor - 0.5).clip(0, count - 1)
    return np.asarray(CubicSpline(np.arange(count), traces, axis=1)(centres))


def _positions(series: Series) -> survey.Points:
    """Return the coordinates of the traces, or for a matrix run their row or channel numbers."""
    if series.kind == "snapshots":
        return series.nodes
    ((dim, numbers),) = series.nodes.items()
    axes = [axis for axis in "xyz" if axis in series.coords and dim == "receiver"]
    coords = {axis: series.coords[axis][series.row] for axis in axes}
    return survey.unpadded(coords) or {"channel" if series.field == "output" else "row": numbers}
