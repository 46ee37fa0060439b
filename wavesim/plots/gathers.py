"""Figures of traces."""

import numpy as np
from matplotlib.figure import Figure

from wavesim.arrays import Array
from wavesim.plots import style
from wavesim.plots.series import Series, thinned

_MOST_CURVES = 8


def draw(series: Series) -> Figure:
    """A few traces as curves; more as an image, with time running down."""
    positions = {a: series.coords[a][series.row] for a in "xyz" if a in series.coords}
    positions = positions or {dim: series.coords[dim] for dim in series.axes}
    count = int(np.isfinite(next(iter(positions.values()))).sum())
    positions = {axis: values[:count] for axis, values in positions.items()}
    return (_curves if count <= _MOST_CURVES else _image)(series, positions, count)


def _curves(series: Series, positions: dict[str, Array], count: int) -> Figure:
    figure = Figure(figsize=(10, 1.2 + 1.4 * max(count, 2)))
    panels = figure.subplots(count, 1, sharex=True, squeeze=False).ravel()
    (name, clock), scale = series.clock, series.lengths
    some = thinned(len(series.times), 200_000)
    for number, axes in enumerate(panels):
        axes.plot(
            series.times[some] / clock.size, series.read(some, number), "#053061", linewidth=0.9
        )
        place = ", ".join(scale.text(axis, at[number]) for axis, at in positions.items())
        axes.set_title(place, loc="right")
        axes.set_ylabel(series.quantity)
        axes.margins(x=0)
    panels[-1].set_xlabel(clock.label(name))
    if series.title:
        figure.suptitle(series.title)
    return figure


def _image(series: Series, positions: dict[str, Array], count: int) -> Figure:
    rows, columns = thinned(len(series.times), 4000), thinned(count, 2000)
    values = series.read(rows, columns)
    label, across = _abscissa(positions, count, series.lengths)
    name, clock = series.clock
    limit = style.colour_limit([values], 98.5)

    figure = Figure(figsize=(9, 7))
    axes = figure.subplots()
    start, end = style.edges(series.times[rows] / clock.size)
    image = axes.imshow(
        values,
        style.WAVES,
        vmin=-limit,
        vmax=limit,
        aspect="auto",
        extent=(*style.edges(across[columns]), end, start),
    )
    axes.set(xlabel=label, ylabel=clock.label(name), title=series.title)
    figure.colorbar(image, label=series.quantity, extend="both", shrink=0.7)
    return figure


def _abscissa(positions: dict[str, Array], count: int, scale: style.Scale) -> tuple[str, Array]:
    """The coordinate along which receivers are evenly spaced, or else their number."""
    axis = max(positions, key=lambda name: np.ptp(positions[name]))
    gaps = np.diff(positions[axis])
    if gaps[0] == 0 or not np.allclose(gaps, gaps[0], rtol=1e-3, atol=0):
        return "receiver", np.arange(count)
    return scale.label(axis), positions[axis] / scale.size
