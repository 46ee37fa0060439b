"""Draw maps, which reduce a field over time to its peak, a mean or its spectrum."""

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from wavesim.plots import colours, layout, style, survey
from wavesim.plots.bodies import Bodies, material_values
from wavesim.plots.panels import phase_curve
from wavesim.plots.series import Series, evenly_spaced, has_seconds
from wavesim.plots.slices import make_slices
from wavesim.quantities import quantity

Labels = dict[tuple[int, ...], str]  # by frequency index, which is () if there is no such axis

_NAMES = {
    "peak": "peak |{}|",
    "peak_positive": "peak positive {}",
    "peak_negative": "peak negative {}",
    "rms": "rms {}",
    "heating": "{}",
}
_MAX_FREQUENCIES = 4
_SPIKE_RATIO = 2.5  # a peak this far above the robust peak belongs to a source, and is clipped


def draw(series: Series) -> Figure:
    """Draw a map. For a spectrum, draw the magnitude and phase at a few of its frequencies."""
    labels: Labels = {(): ""}
    title, field = series.title, series.field
    if (frequencies := series.coords.get("frequency")) is not None:
        shown = evenly_spaced(len(frequencies), _MAX_FREQUENCIES)
        labels = {(k,): _frequency_label(series, frequencies[k]) for k in shown}
        if len(shown) < len(frequencies):
            title = style.join(title, f"{len(shown)} of {len(frequencies):,} frequencies")
    name = _NAMES.get(series.map_kind, "|{}|").format(field)
    return (_curves if series.ndim < 2 else _images)(series, labels, name, title)


def _frequency_label(series: Series, value: float) -> str:
    return quantity(value, "Hz", 6) if has_seconds(series.result) else f"{value:g} cycles per step"


def _curves(series: Series, labels: Labels, name: str, title: str) -> Figure:
    (line,) = make_slices(series.nodes, series.length_unit, {}, series.raster)
    figure, panels = layout.curve_figure(line, 1 + series.is_complex, title)
    bodies = Bodies(series.result, line)
    curves = [bodies.blanked(line.read(series, *index)) for index in labels]
    peak = colours.peak(np.concatenate(curves))
    unit = style.Unit.for_values(peak, series.array.units)
    palette = colormaps["viridis"](np.linspace(0, 0.8, len(curves))) if curves[1:] else [style.BLUE]
    for label, values, colour in zip(labels.values(), curves, palette, strict=True):
        panels[0].draw_curve(unit(np.abs(values)), color=colour, label=label)
        if series.is_complex:
            panels[1].draw_curve(phase_curve(values, colours.peak(values)), color=colour)
    panels[0].label_axes(unit.label(name), (0, 1.05 * peak / unit.size))
    if series.is_complex:
        panels[1].label_phase(series.field)
    handles = panels[0].axes.get_legend_handles_labels()[0]
    for panel in panels:
        if series.result.medium:
            panel.draw_interfaces(bodies.read_medium("vp"))
        handles += panel.draw_bodies(bodies)
    layout.add_legend(figure, handles, columns=len(curves) + len(bodies.found))
    panels[0].draw_markers(survey.markers(series.result, series.shot))
    return figure


def _images(series: Series, labels: Labels, name: str, title: str) -> Figure:
    peaks = [series.peak(*index)[1] if series.ndim == 3 else {} for index in labels]
    slices = [make_slices(series.nodes, series.length_unit, node, series.raster) for node in peaks]
    # A whole line of receivers would hide the beam that it measures.
    markers = survey.markers(series.result, series.shot)
    markers = [(marker, at) for marker, at in markers if marker is not survey.RECEIVER_ARRAY]
    parts, size = 1, layout.SINGLE_FRAME
    if series.is_complex:
        parts, size = 2, (14.5, 5.0 * len(labels) if series.ndim == 3 else 9)
    grid = layout.PanelGrid([s for s in slices for _ in range(parts)], size, paired=parts == 2)
    handles: list[Artist] = []
    for number, (index, label) in enumerate(labels.items()):
        planes = [plane.read(series, *index) for plane in slices[number]]
        bodies = [Bodies(series.result, plane) for plane in slices[number]]
        values = material_values(planes, bodies)
        robust, peak = colours.robust_peak(values, 99, floor=1e-3), colours.peak(values)
        limit = robust if 0 < _SPIKE_RATIO * robust < peak else peak
        magnitude = colours.magnitude_scale(name, series.array.units, limit, clipped=limit < peak)
        scales = [magnitude, colours.phase_scale(series.field, limit)][:parts]
        for group, scale in enumerate(scales, number * parts):
            grid.set_title(group, label)
            grid.add_side_bar(group, scale)
            for panel, plane, cut in zip(grid.groups[group], planes, bodies, strict=True):
                panel.draw_image(scale, cut.extended(plane))
                if series.result.medium:
                    panel.draw_interfaces(cut.read_medium("vp"))
                panel.draw_crosshairs("white")
                handles += [*panel.draw_markers(markers), *panel.draw_bodies(cut)]
    return grid.finish(title, handles)
