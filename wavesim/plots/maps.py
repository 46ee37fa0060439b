"""Figures of maps."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from wavesim.arrays import Array
from wavesim.plots import colours, limits, lines, reading, style
from wavesim.plots.page import Page
from wavesim.plots.planes import Cut
from wavesim.plots.series import Series, counts_steps
from wavesim.plots.survey import RECEIVERS
from wavesim.quantities import quantity

Layers = dict[tuple[int, ...], str]  # the index of each frequency that is drawn, and its name

_MOST_FREQUENCIES = 4
_SPIKE = 2.5  # times the strong values; a higher peak is a source's, and is clipped


def draw(series: Series) -> Figure:
    """A spectrum shows its magnitude and phase at a few of its frequencies."""
    layers: Layers = {(): ""}
    title = series.title
    if (frequencies := series.coords.get("frequency")) is not None:
        some = reading.spread(len(frequencies), _MOST_FREQUENCIES)
        layers = {(k,): _frequency(series, frequencies[k]) for k in some}
        if len(some) < len(frequencies):
            title = f"{title}, {len(some)} of {len(frequencies):,} frequencies".removeprefix(", ")
    return (_curves if len(series.wide_axes) < 2 else _images)(series, layers, title)


def _frequency(series: Series, value: float) -> str:
    if counts_steps(series.result):
        return f"{value:g} cycles per step"
    return quantity(value, "Hz", digits=6)


def _name(series: Series) -> str:
    field, kind = series.field, series.table.get("kind", "")
    return {"peak": f"peak |{field}|", "rms": f"rms {field}"}.get(kind, f"|{field}|")


def _limit(planes: Sequence[Array]) -> tuple[float, bool]:
    """The end of the scale, and whether anything lies beyond it."""
    values = np.concatenate([plane.ravel() for plane in planes])
    strong, highest = limits.strong(values, 99, floor=1e-3), limits.largest(values)
    return (strong, True) if 0 < _SPIKE * strong < highest else (highest, False)


def _curves(series: Series, layers: Layers, title: str) -> Figure:
    (cut,) = Cut.all_of(series.nodes, series.lengths, {})
    figure, panels = lines.profiles(cut, 1 + series.is_complex, title)
    curves = {name: cut.read(series, *leading) for leading, name in layers.items()}
    highest = limits.largest(np.concatenate(list(curves.values())))
    scale = style.Scale.of_values(highest, series.array.units)
    inks = (
        colormaps["viridis"](np.linspace(0, 0.8, len(curves))) if len(curves) > 1 else [style.INK]
    )
    for (name, values), ink in zip(curves.items(), inks, strict=True):
        panels[0].plot(scale(np.abs(values)), color=ink, label=name)
        for panel in panels[1:]:
            panel.plot(lines.phase_of(values, limits.largest(values)), color=ink)
            panel.label_phase(series.field)
    panels[0].label(scale.label(_name(series)), (0, 1.05 * highest / scale.size))
    if series.is_complex:
        figure.legend(loc="outside lower center", ncols=len(curves))
    for panel in panels:
        if (vp := series.result.medium.get("vp")) is not None:
            panel.outline(cut.read_medium(vp))
        panel.axes.label_outer()
    panels[0].mark(series.survey.marks)
    return figure


def _images(series: Series, layers: Layers, title: str) -> Figure:
    cuts = {leading: _cuts(series, leading) for leading in layers}
    # A whole line of receivers would hide the beam that it measures.
    marks = [(marker, points) for marker, points in series.survey.marks if marker is not RECEIVERS]
    each = 1 + series.is_complex
    page = Page(
        next(iter(cuts.values())),
        len(layers) * each,
        (10.5, 6.5)
        if each == 1
        else (14.5, 5.0 * len(layers) if len(series.wide_axes) == 3 else 9),
        title=title,
        own_bars=True,
        together=each,
        legend_rows=bool(marks),
    )
    vp, drawn = series.result.medium.get("vp"), []
    for layer, (leading, words) in enumerate(layers.items()):
        planes = [cut.read(series, *leading) for cut in cuts[leading]]
        limit, clipped = _limit(planes)
        looks = [colours.levels(_name(series), series.array.units, limit, clipped)]
        looks += [colours.phase(series.field, limit)] * series.is_complex
        for number, look in enumerate(looks, layer * each):
            panels = page.panels(number, cuts[leading])
            page.name(number, panels, words)
            page.bar_beside(number, look)
            for panel, values in zip(panels, planes, strict=True):
                panel.show(look, values)
                if vp is not None:
                    panel.outline(panel.cut.read_medium(vp), "white")
                panel.mark_other_cuts("white")
                drawn += panel.mark(marks)
    page.legend(drawn)
    return page.figure


def _cuts(series: Series, leading: tuple[int, ...]) -> list[Cut]:
    """A volume is cut at its peak."""
    through = {}
    if len(series.wide_axes) == 3:
        _, index = reading.peak(series.array, series.row, *leading)
        through = dict(zip(series.axes, index, strict=True))
    return Cut.all_of(series.nodes, series.lengths, through)
