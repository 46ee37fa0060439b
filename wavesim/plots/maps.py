"""Figures of maps."""

import numpy as np
from matplotlib.figure import Figure

from wavesim.plots import style
from wavesim.plots.planes import Plane, line_of
from wavesim.plots.series import Series, thinned
from wavesim.quantities import quantity

_MOST_FREQUENCIES = 4


def draw(series: Series) -> Figure:
    """A spectrum shows its magnitude at a few of its frequencies."""
    planes: dict[tuple[int, ...], list[str]] = {(): []}
    if (frequencies := series.coords.get("frequency")) is not None:
        some = range(len(frequencies))[thinned(len(frequencies), _MOST_FREQUENCIES)]
        planes = {(k,): [quantity(frequencies[k], "Hz")] for k in some}
    figure = (_curves if len(series.wide_axes) < 2 else _images)(series, planes)
    figure.suptitle(series.title)
    return figure


def _curves(series: Series, titles: dict[tuple[int, ...], list[str]]) -> Figure:
    figure = Figure(figsize=(10, 4))
    axes, (label, nodes, index) = figure.subplots(), line_of(series)
    for leading, title in titles.items():
        axes.plot(nodes, series.read(*leading, *index), label="".join(title))
    axes.set(xlabel=label, ylabel=series.quantity, ylim=(0, None))
    if () not in titles:
        axes.legend(frameon=False)
    return figure


def _images(series: Series, titles: dict[tuple[int, ...], list[str]]) -> Figure:
    planes = Plane.all_of(series)
    cells = [(leading, plane) for leading in titles for plane in planes]
    ratio = max(plane.ratio for plane in planes)
    columns = len(planes) if len(planes) > 1 or ratio < 0.7 else min(len(cells), 2)
    rows, width = -(-len(cells) // columns), min(9 / columns, 5 / ratio)
    figure = Figure(
        figsize=(columns * (width + 1.7), rows * (width * ratio + 0.8) + 0.4), layout="compressed"
    )
    for number, (leading, plane) in enumerate(cells):
        axes, values = figure.add_subplot(rows, columns, number + 1), plane.frame(*leading)
        top = float(np.percentile(values, 99.8)) or float(values.max()) or 1.0
        image = plane.show(axes, values, cmap=style.LEVELS, vmin=0, vmax=top)
        plane.mark(axes)
        axes.set_title(", ".join(titles[leading] + plane.place), loc="left", pad=7)
        bar = axes.inset_axes((1.03, 0, 0.03, 1))
        figure.colorbar(image, cax=bar, label=series.quantity, extend="max")
    return figure
