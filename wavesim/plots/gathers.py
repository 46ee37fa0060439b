"""Figures of traces."""

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from wavesim.arrays import Array
from wavesim.plots import colours, limits, style, survey
from wavesim.plots.reading import thinned
from wavesim.plots.series import Series
from wavesim.plots.style import Scale
from wavesim.plots.survey import Points

_MOST_CURVES, _MOST_WIGGLES, _MOST_COLUMNS = 8, 60, 1200
_MOST_SAMPLES, _MOST_CURVE_SAMPLES = 4000, 200_000
_LEAST_COLUMNS = 400


def count(series: Series) -> int:
    return survey.count(_positions(series))


def are_many(series: Series) -> bool:
    return count(series) > _MOST_CURVES


def draw(series: Series) -> Figure:
    """A few traces as curves; more as an image, with time running down."""
    if are_many(series):
        return _image(series)
    positions, some = _positions(series), thinned(len(series.times), _MOST_CURVE_SAMPLES)
    places = [
        ", ".join(series.lengths.text(axis, at[number]) for axis, at in positions.items())
        for number in range(count(series))
    ]
    return _curves(series, series.times[some], series.read(some, slice(len(places))), places)


def of_node(series: Series) -> Figure:
    """Snapshots of a single node are a trace."""
    some = thinned(len(series.times), _MOST_CURVE_SAMPLES)
    values = series.read(some, *[0] * len(series.axes))[:, None]
    place = ", ".join(series.lengths.text(axis, at[0]) for axis, at in series.nodes.items())
    return _curves(series, series.times[some], values, [place])


def wiggles(series: Series) -> Figure:
    """Each trace at the scale of its own peak, with its positive lobes filled."""
    rows, columns = thinned(len(series.times), _MOST_SAMPLES), thinned(count(series), _MOST_WIGGLES)
    values = np.nan_to_num(series.read(rows, columns).real).astype(np.float64)
    peaks = np.abs(values).max(axis=0)
    # A trace on a node of the radiation, or that no wave has reached, is not blown up.
    values /= np.maximum(peaks, max(np.median(peaks) / 10, peaks.max() / 1e4) or 1)
    values = np.clip(series.gain * values, -1, 1)
    (label, places), (name, clock) = _abscissa(series), series.clock
    places, times = places[columns], clock(series.times[rows])
    gap = abs(places[1] - places[0])

    figure = Figure(figsize=(9, 7), layout="constrained")
    axes, traces = figure.subplots(), list(zip(places, 1.2 * gap * values.T, strict=True))
    curves = [np.column_stack([at + trace, times]) for at, trace in traces]
    closed = np.pad(times, 1, "edge")
    lobes = [np.column_stack([at + np.pad(trace.clip(0), 1), closed]) for at, trace in traces]
    axes.add_collection(PolyCollection(lobes, facecolors="black", linewidths=0))
    axes.add_collection(LineCollection(curves, colors="black", linewidths=0.4))
    axes.set(xlim=(places.min() - 1.5 * gap, places.max() + 1.5 * gap), xlabel=label)
    axes.set(ylim=style.edges(times)[::-1], ylabel=clock.label(name))
    words = [
        series.title,
        "Re " * series.is_complex + series.field,
        "each trace scaled to its peak" + f" and gained {series.gain:g}×" * (series.gain != 1),
    ]
    words += [f"{len(places)} of {count(series):,} traces"] * (len(places) < count(series))
    axes.set_title(", ".join(filter(None, words)), wrap=True)
    return figure


def _curves(series: Series, times: Array, values: Array, places: Sequence[str]) -> Figure:
    figure = Figure(figsize=(10, 1.0 + 1.4 * max(len(places), 2)), layout="constrained")
    panels = figure.subplots(len(places), 1, sharex=True, squeeze=False).ravel()
    (name, clock), field = series.clock, series.field
    for axes, trace, place in zip(panels, values.T, places, strict=True):
        scale = Scale.of_values(limits.largest(trace), series.array.units)
        parts = [(trace, field, style.INK)]
        if series.is_complex:
            parts = [
                (trace.imag, f"Im {field}", style.FAINT),
                (trace.real, f"Re {field}", style.SECOND_INK),
                (np.abs(trace), f"|{field}|", style.INK),
            ]
        for part, label, colour in parts:
            dots = "." * (len(times) < 30)
            axes.plot(clock(times), scale(part), color=colour, marker=dots, lw=0.8, label=label)
        axes.set(title=place, ylabel=scale.label(field), xmargin=0)
    panels[-1].set_xlabel(clock.label(name))
    if series.is_complex:
        panels[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, reverse=True)
    if series.title:
        figure.suptitle(series.title)
    return figure


def _image(series: Series) -> Figure:
    rows, columns = thinned(len(series.times), _MOST_SAMPLES), thinned(count(series), _MOST_COLUMNS)
    values = series.read(rows, columns)
    (label, places), (name, clock) = _abscissa(series), series.clock
    limit = limits.strong(values, 95, floor=1e-3) / series.gain or 1.0
    looks = colours.of_field(series.field, series.array.units, limit, is_complex=series.is_complex)
    across, down = style.edges(places[columns]), style.edges(clock(series.times[rows]))
    values = _widened(values)

    figure = Figure(figsize=(6 + 3 * len(looks), 7), layout="constrained")
    for axes, look in zip(np.ravel(figure.subplots(1, len(looks))), looks, strict=True):
        look.show(axes, values, (*across, *down[::-1]))
        axes.set(xlabel=label, xlim=sorted(across), ylabel=clock.label(name))
        look.bar(axes.inset_axes((1.02, 0.2, 0.02 * len(looks), 0.6)), "vertical")
    if series.title:
        figure.suptitle(series.title)
    return figure


def _widened(traces: Array) -> Array:
    """Smoothly if they are alike. Blending others would draw arrivals that no receiver saw."""
    count = traces.shape[1]
    factor, units = max(_LEAST_COLUMNS // count, 1), traces / limits.largest(traces)
    change, size = np.linalg.norm(np.diff(units), axis=0), np.linalg.norm(units, axis=0)
    if factor == 1 or not np.isfinite(size).all() or np.median(change) >= np.median(size):
        return traces.repeat(factor, axis=1)
    from scipy.interpolate import CubicSpline  # slow to load, and dense gathers do without

    centres = ((np.arange(count * factor) + 0.5) / factor - 0.5).clip(0, count - 1)
    return np.asarray(CubicSpline(np.arange(count), traces, axis=1)(centres))


def _positions(series: Series) -> Points:
    """A matrix run has only the numbers of its rows."""
    places = {axis: series.coords[axis][series.row] for axis in "xyz" if axis in series.coords}
    (numbers,) = series.nodes.values()
    return survey.unpadded(places) or {"channel" if series.field == "output" else "row": numbers}


def _abscissa(series: Series) -> tuple[str, Array]:
    """The coordinate along which receivers are evenly spaced, or else their number."""
    positions, scale = _positions(series), series.lengths
    axis = max(positions, key=lambda name: np.ptp(positions[name]))
    gaps = np.diff(positions[axis])
    if gaps[0] == 0 or not np.allclose(gaps, gaps[0], rtol=1e-3, atol=0):
        return "receiver", np.arange(len(gaps) + 1)
    return scale.label(axis), scale(positions[axis])
