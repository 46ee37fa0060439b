"""Figures of snapshots."""

import math

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from wavesim.plots import style
from wavesim.plots.planes import Plane, line_of
from wavesim.plots.series import Series, thinned

_WIDTH = 12.0  # inches
_PERCENTILE = 99.5


def sheet(series: Series) -> Figure:
    """A few frames from across the run."""
    if len(series.wide_axes) < 2:
        return _lines(series, _spread(series, 5), history=len(series.times) > 1)
    planes = Plane.all_of(series)
    if len(planes) > 1:
        return _panels(series, planes, _spread(series, 3), columns=3)
    columns = 2 if planes[0].ratio < 0.7 else 3
    return _panels(series, planes, _spread(series, 6), columns)


def single(series: Series, frame: int) -> Figure:
    if len(series.wide_axes) < 2:
        return _lines(series, [frame], history=False)
    planes = Plane.all_of(series)
    return _panels(series, planes, [frame], columns=len(planes))


def _spread(series: Series, most: int) -> list[int]:
    """Evenly chosen frames. Time zero is left out where nothing has happened yet."""
    count = len(series.times)
    blank = count > 1 and series.times[0] == 0 and not series.result.scenario.get("initial")
    first = max(count // (most + 1), 1) if blank else 0
    return sorted({round(place) for place in np.linspace(first, count - 1, most)})


def _panels(series: Series, planes: list[Plane], frames: list[int], columns: int) -> Figure:
    cells = [(plane, frame) for frame in frames for plane in range(len(planes))]
    columns = min(columns, len(cells))
    rows = math.ceil(len(cells) / columns)
    ratio = max(plane.ratio for plane in planes)
    panel = min((_WIDTH - 1) / columns, 7 / ratio / math.sqrt(rows))
    margin = 0.8 if len(planes) > 1 else 0.35
    figure = Figure(figsize=(max(panel * columns + 1, 6), rows * (panel * ratio + margin) + 1.2))
    parts = figure.add_gridspec(2, 1, height_ratios=(figure.get_figheight() - 0.7, 0.7))
    main, footer = (figure.add_subfigure(parts[row]) for row in range(2))
    grid = main.subplots(rows, columns, squeeze=False).ravel()

    limit = style.colour_limit([planes[0].frame(f) for f in _spread(series, 6)], _PERCENTILE)
    models = [plane.model() for plane in planes]
    slowest, fastest = float(min(m.min() for m in models)), float(max(m.max() for m in models))
    greys = {"cmap": style.model_greys(), "vmin": slowest, "vmax": max(fastest, 1.001 * slowest)}
    colours = {"cmap": style.see_through_waves(), "vmin": -limit, "vmax": limit}
    smooth = {"interpolation": "bilinear", "interpolation_stage": "data"}
    for axes, (number, frame) in zip(grid, cells, strict=False):
        plane = planes[number]
        model = plane.show(axes, models[number], **greys)
        waves = plane.show(axes, plane.frame(frame), **colours, **smooth)
        plane.mark(axes)
        axes.set_title(", ".join([series.when(frame), *plane.place]), loc="left", pad=7)
        if len(planes) == 1 and len(cells) == len(grid):
            axes.label_outer()
    for axes in grid[len(cells) :]:
        axes.set_visible(False)

    bars = [(waves, series.quantity, "both"), (model, "vp (m/s)", "neither")]
    bars = bars[: 1 + (slowest < fastest)]
    slots = footer.add_gridspec(1, 6, wspace=0.15)
    for number, (image, label, extend) in enumerate(bars):
        start = 3 - len(bars) + 2 * number
        axes = footer.add_subplot(slots[start : start + 2])
        figure.colorbar(image, cax=axes, orientation="horizontal", label=label, extend=extend)
        axes.locator_params(nbins=5)
    if series.title:
        main.suptitle(series.title)
    return figure


def _lines(series: Series, frames: list[int], history: bool) -> Figure:
    """For frames with one axis: some of them as curves, and all as an image over time."""
    label, nodes, index = line_of(series)
    figure = Figure(figsize=(10, 7.5 if history else 4))
    panels = figure.subplots(1 + history, 1, sharex=True, squeeze=False).ravel()
    colours = matplotlib.colormaps["viridis"](np.linspace(0, 0.85, len(frames)))
    for frame, colour in zip(frames, colours, strict=True):
        panels[0].plot(nodes, series.read(frame, *index), color=colour, label=series.when(frame))
    panels[0].legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    panels[0].set(ylabel=series.quantity, title=series.title)
    panels[-1].set_xlabel(label)
    if history:
        some = thinned(len(series.times), 1000)
        values = series.read(some, *index)
        limit = style.colour_limit([values], 99.9)
        name, clock = series.clock
        image = panels[1].pcolormesh(
            nodes,
            series.times[some] / clock.size,
            values,
            cmap=style.WAVES,
            vmin=-limit,
            vmax=limit,
        )
        panels[1].set_ylabel(clock.label(name))
        panels[1].invert_yaxis()
        figure.colorbar(
            image,
            cax=panels[1].inset_axes((1.03, 0, 0.025, 1)),
            label=series.quantity,
            extend="both",
        )
    return figure
