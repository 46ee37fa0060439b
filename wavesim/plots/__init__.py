"""Figures. They read a `Result` and nothing else, and need no display."""

import math
from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure

from wavesim.errors import ScenarioError
from wavesim.plots import gathers, maps, snapshots, style
from wavesim.plots.series import Series
from wavesim.store.folder import RunFolder
from wavesim.store.result import Result


def draw_all(
    result: Result,
    folder: RunFolder,
    *,
    time: float | None = None,
    field: str | None = None,
    shot: int | None = None,
) -> list[Path]:
    """Saves the figures of one shot, or with `time` just that frame, and returns their paths."""
    _check(result, time, field, shot)
    paths = []
    with style.context():
        for name, figure in _figures(result, time, field, shot):
            folder.plots.mkdir(exist_ok=True)
            paths.append(folder.plots / f"{name}.png")
            figure.savefig(paths[-1])
    return paths


def _figures(
    result: Result, time: float | None, field: str | None, shot: int | None
) -> Iterator[tuple[str, Figure]]:
    for series in Series.all_of(result, "snapshots", field, shot):
        if time is None:
            yield f"snapshots_{series.label}", snapshots.sheet(series)
        else:
            frame = int(abs(series.times - time).argmin())
            step = round(series.times[frame] / result.dt)
            yield f"frame_{series.label}_step{step}", snapshots.single(series, frame)
    if time is None:
        for series in Series.all_of(result, "traces", field, shot):
            yield f"traces_{series.label}", gathers.draw(series)
        for series in Series.all_of(result, "maps", field, shot):
            yield f"map_{series.label}", maps.draw(series)


def _check(result: Result, time: float | None, field: str | None, shot: int | None) -> None:
    groups = *result.snapshots.values(), *result.traces.values(), *result.maps.values()
    fields = {name for group in groups for name in group}
    shots, end = len(result.steps_done), result.steps * result.dt
    if field is not None and field not in fields:
        raise ScenarioError(f"--field {field}: the run has only {', '.join(sorted(fields))}")
    if shot is not None and not 0 <= shot < shots:
        raise ScenarioError(f"--shot {shot}: the run's shots go from 0 to {shots - 1}")
    if time is not None and not (0 <= time <= end or math.isclose(time, end)):
        raise ScenarioError(f"--time {time:g}: the run goes from 0 to {end:g} s")
