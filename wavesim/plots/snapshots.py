"""Figures of snapshots."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from wavesim.plots import colours, gathers, limits, lines
from wavesim.plots.film import Stage, title_of
from wavesim.plots.page import Page
from wavesim.plots.planes import Cut
from wavesim.plots.reading import spread
from wavesim.plots.series import Series

_SHEET, _VOLUMES, _FRAME = (11.0, 9.0), (11.0, 12.0), (10.5, 6.5)  # inches for the panels


def sheet(series: Series, limit: float) -> Figure:
    """A few frames from across the run."""
    if not series.wide_axes:
        return gathers.of_node(series)
    cuts = Cut.of_frames(series)
    if len(series.wide_axes) == 1:
        return lines.sheet(series, _chosen(series, cuts, limit, 5), limit)
    most = 6 if len(cuts) == 1 else 4
    frames = _chosen(series, cuts, limit, most // 2 if series.is_complex else most)
    room = _SHEET if len(cuts) == 1 else _VOLUMES
    scene = _Scene(series, cuts, limit, len(frames), room if len(frames) > 1 else _FRAME)
    scene.show(frames)
    return scene.page.figure


def stage(series: Series, limit: float) -> Stage:
    """One frame at a time."""
    if len(series.wide_axes) < 2:
        return lines.stage(series, limit)
    scene = _Scene(series, Cut.of_frames(series), limit, 1, _FRAME)
    return Stage(scene.page.figure, lambda frame: scene.show([frame]), scene.moving)


def _chosen(series: Series, cuts: list[Cut], limit: float, most: int) -> list[int]:
    """Frames from the time in which waves are in sight, at one interval if that can be."""
    first, last = limits.in_sight(series, cuts, limit)
    last = min(max(last, first + most - 1), len(series.times) - 1)
    first = max(min(first, last - most + 1), 0)
    interval, rest = divmod(last - first, most - 1)
    if interval and rest <= (last - first) / 8:
        return list(range(first + rest, last + 1, interval))
    return [first + frame for frame in spread(last + 1 - first, most)]


class _Scene:
    """The model, marks and bars for a number of frames, which `show` fills in."""

    def __init__(
        self, series: Series, cuts: list[Cut], limit: float, count: int, room: tuple[float, float]
    ) -> None:
        self._series, self._cuts = series, cuts
        vp, marks = series.result.medium.get("vp"), series.survey.marks
        models = [] if vp is None else [cut.read_medium(vp) for cut in cuts]
        speeds = np.concatenate(models or [np.zeros(1)], axis=None)
        backdrops = [colours.backdrop(speeds)] if np.ptp(speeds) else []
        self._looks = looks = colours.of_field(
            series.field,
            series.array.units,
            limit,
            is_complex=series.is_complex,
            over_model=bool(backdrops),
        )
        self.page = Page(
            cuts,
            count * len(looks),
            room,
            title=series.title,
            bars=looks + backdrops,
            together=len(looks),
            legend_rows=bool(marks),
        )
        self._tiles = [self.page.panels(number, cuts) for number in range(count * len(looks))]
        self.moving: list[Artist] = []
        drawn = []
        for number, panels in enumerate(self._tiles):
            for place, panel in enumerate(panels):
                for backdrop in backdrops:
                    panel.show(backdrop, models[place])
                image = panel.show(looks[number % len(looks)], np.zeros((1, 1)))
                drawn += panel.mark(marks)
                panel.mark_other_cuts("black")
                axes = panel.axes
                self.moving += [image, *axes.lines, *axes.spines.values(), title_of(axes)]
        self.page.legend(drawn)

    def show(self, frames: Sequence[int]) -> None:
        tiles = enumerate(self._tiles)
        for frame in frames:
            planes = [cut.read(self._series, frame) for cut in self._cuts]
            for look, (number, panels) in zip(self._looks, tiles, strict=False):
                self.page.name(number, panels, self._series.when(frame))
                for panel, values in zip(panels, planes, strict=True):
                    panel.axes.images[-1].set_data(look.convert(values))
