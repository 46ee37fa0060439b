"""Figures of frames that have one axis: curves, and an image over space and time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from wavesim.arrays import Array
from wavesim.plots import colours, limits, style
from wavesim.plots.film import Stage, title_of
from wavesim.plots.planes import Cut, interfaces
from wavesim.plots.reading import thinned
from wavesim.plots.series import Series
from wavesim.plots.style import Scale
from wavesim.plots.survey import Marks

_MOST_TIMES, _MOST_PLACES = 1000, 1200
_HIGHEST = 4.0  # times the colour limit; a curve through the source runs off its panel there


@dataclass(frozen=True)
class Profile:
    """A panel of values along a line. Depth runs downward, and other axes across."""

    axes: Axes
    cut: Cut

    @property
    def upright(self) -> bool:
        return self.cut.shown == ("z",)

    def label(self, name: str, ends: tuple[float, float] | None = None) -> None:
        (axis,) = self.cut.shown
        span, along = style.edges(self.cut.along(axis)), self.cut.scale.label(axis)
        if self.upright:
            self.axes.set(ylabel=along, ylim=span[::-1], xlabel=name, xlim=ends)
        else:
            self.axes.set(xlabel=along, xlim=span, ylabel=name, ylim=ends)

    def plot(self, values: Array, **look: object) -> Line2D:
        line = self.axes.add_line(Line2D(*self._xy(values), marker="o" * (len(values) == 1)))
        line.set(**{"color": style.INK} | look)
        self.axes.autoscale_view()
        return line

    def replot(self, line: Line2D, values: Array) -> None:
        line.set_data(*self._xy(values))

    def label_phase(self, field: str) -> None:
        self.label(f"phase of {field} (rad)", (-3.4, 3.4))
        axis = self.axes.xaxis if self.upright else self.axes.yaxis
        axis.set_ticks(list(colours.PHASE_TICKS), list(colours.PHASE_TICKS.values()))

    def outline(self, model: Array) -> None:
        places = self.cut.along(*self.cut.shown)
        crossings = np.flatnonzero(np.diff(np.digitize(model, interfaces(model))))
        for node in crossings if len(crossings) <= 20 else ():
            rule = self.axes.axhline if self.upright else self.axes.axvline
            rule(places[node : node + 2].mean(), color=style.FAINT, linewidth=0.6, linestyle="--")

    def mark(self, marks: Marks) -> list[Line2D]:
        """Along the edge of the panel, clear of the curves."""
        edge, lines = (self.axes.get_xlim() if self.upright else self.axes.get_ylim())[0], []
        for marker, points in marks:
            places = self.cut.scale(points[self.cut.shown[0]])[self.cut.are_near(points)]
            pair = places, np.full(len(places), edge)
            lines += marker.draw(self.axes, *(pair[::-1] if self.upright else pair))
        return lines

    def _xy(self, values: Array) -> tuple[Array, Array]:
        places = self.cut.along(*self.cut.shown)
        return (values, places) if self.upright else (places, values)


def profiles(cut: Cut, count: int, title: str) -> tuple[Figure, list[Profile]]:
    """Panels that share their line."""
    if cut.shown == ("z",):
        figure = Figure(figsize=(max(2.6 * count + 0.6, 4.6), 6), layout="constrained")
        panels = figure.subplots(1, count, sharey=True, squeeze=False)
    else:
        figure = Figure(figsize=(10, max(2.2 * count + 0.6, 3.8)), layout="constrained")
        panels = figure.subplots(count, 1, sharex=True, squeeze=False)
    name_figure(figure, title, cut)
    return figure, [Profile(axes, cut) for axes in panels.flat]


def name_figure(figure: Figure, title: str, cut: Cut) -> None:
    if words := ", ".join(filter(None, [title, *cut.place])):
        figure.suptitle(words, wrap=True)


def phase_of(values: Array, limit: float) -> Array:
    """With gaps where it wraps around, or means little."""
    angles = np.where(np.abs(values) > colours.QUIET * limit, np.angle(values), np.nan)
    return np.where(np.abs(np.diff(angles, append=angles[-1])) > np.pi, np.nan, angles)


def stage(series: Series, limit: float) -> Stage:
    (cut,) = Cut.of_frames(series)
    figure, panels = profiles(cut, 1 + series.is_complex, series.title)
    history = cut.coarser(_MOST_PLACES).read(series, _some_times(series))
    wave = _Wave(series, panels[0], _reach(history, limit))
    wave.add_key()
    phases = [panel.plot(np.zeros(len(cut.along(*cut.shown)))) for panel in panels[1:]]
    for panel in panels[1:]:
        panel.label_phase(series.field)
    for panel in panels:
        panel.axes.label_outer()

    def show(frame: int) -> None:
        values = wave.show(frame)
        for line in phases:
            panels[1].replot(line, phase_of(values, limit))

    return Stage(figure, show, [*wave.lines, *phases, title_of(panels[0].axes)])


def sheet(series: Series, frames: Sequence[int], limit: float) -> Figure:
    """Some frames as curves, beside all of them as an image."""
    (cut,) = Cut.of_frames(series)
    upright, some = cut.shown == ("z",), _some_times(series)
    history = cut.coarser(_MOST_PLACES).read(series, some)
    figure = Figure(figsize=(12 if series.is_complex or upright else 11, 6.5), layout="constrained")
    name_figure(figure, series.title, cut)
    looks = colours.of_field(series.field, series.array.units, limit, is_complex=series.is_complex)
    looks = looks if len(history) > 1 else []
    parts = figure.add_gridspec(1, 1 + len(looks), width_ratios=[1.25] + [1] * len(looks))
    shape = (1, len(frames)) if upright else (len(frames), 1)
    panels = parts[0].subgridspec(*shape).subplots(sharex=True, sharey=True, squeeze=False)
    reach = _reach(history, limit)
    for axes, frame in zip(panels.flat, frames, strict=True):
        wave = _Wave(series, Profile(axes, cut), reach)
        wave.show(frame)
        axes.label_outer()
    wave.add_key()
    for number, look in enumerate(looks, 1):
        profile = Profile(figure.add_subplot(parts[number]), cut.coarser(_MOST_PLACES))
        _show_history(series, profile, look, series.times[some], history)
    return figure


class _Wave:
    """A field's curve; for a complex one, its magnitude over its real part."""

    def __init__(self, series: Series, profile: Profile, reach: float) -> None:
        self._series, self._profile = series, profile
        self._scale = scale = Scale.of_values(reach, series.array.units)
        field, top, cut = series.field, 1.08 * reach / scale.size, profile.cut
        blank = np.zeros(len(cut.along(*cut.shown)))
        if series.is_complex:
            self.lines = [
                profile.plot(blank, label=f"Re {field}", color=style.SECOND_INK, linewidth=0.6),
                profile.plot(blank, label=f"|{field}|"),
            ]
        else:
            self.lines = [profile.plot(blank)]
        profile.label(scale.label(field), (-top, top))
        if (vp := series.result.medium.get("vp")) is not None:
            profile.outline(cut.read_medium(vp))
        profile.mark(series.survey.marks)

    def add_key(self) -> None:
        if self._series.is_complex:
            figure = self._profile.axes.figure
            figure.legend(handles=self.lines[::-1], loc="outside lower left", ncols=2)

    def show(self, frame: int) -> Array:
        values = self._profile.cut.read(self._series, frame)
        for line, part in zip(self.lines, (values.real, np.abs(values)), strict=False):
            self._profile.replot(line, self._scale(part))
        self._profile.axes.set_title(self._series.when(frame))
        return values


def _some_times(series: Series) -> slice:
    return thinned(len(series.times), _MOST_TIMES)


def _reach(history: Array, limit: float) -> float:
    return float(np.clip(limits.largest(history), limit, _HIGHEST * limit))


def _show_history(
    series: Series, profile: Profile, look: colours.Look, times: Array, values: Array
) -> None:
    """Uneven times are stretched over even rows, each of which shows the nearest frame."""
    name, clock = series.clock
    if np.ptp(np.diff(times)) > 0.1 * np.diff(times).mean():
        even = np.linspace(times[0], times[-1], _MOST_TIMES)
        times, values = even, values[np.searchsorted((times[1:] + times[:-1]) / 2, even)]
    when, where = style.edges(clock(times)), style.edges(profile.cut.along(*profile.cut.shown))
    if profile.upright:
        look.show(profile.axes, values.T, (*when, *where[::-1]))
    else:
        look.show(profile.axes, values, (*where, *when[::-1]))
    profile.label(clock.label(name))
    look.bar(profile.axes.inset_axes((1.03, 0.15, 0.04, 0.7)), "vertical")
