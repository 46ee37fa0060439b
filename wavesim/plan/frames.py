"""When and where snapshots are taken."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.outputs.snapshots import Frames
from wavesim.physics.grid import Axis, Grid
from wavesim.plan import space
from wavesim.quantities import plural
from wavesim.scenario.survey import Receiver
from wavesim.scenario.tables import Snapshots

DEFAULT_FRAMES = 20
_MOST_FRAMES = 10**8


def default_snapshots(steps: int) -> Snapshots:
    return Snapshots(every_steps=max(steps // DEFAULT_FRAMES, 1))


def check_outputs(key: str, tables: Sequence[Receiver | Snapshots], fields: Sequence[str]) -> None:
    for number, table in enumerate(tables):
        if table.name in (earlier.name for earlier in tables[:number]):
            raise ScenarioError(
                f'{key}.{number}.name: "{table.name}" is taken; give each [[{key}]] its own name'
            )
        if not set(table.fields) <= set(fields) or len(set(table.fields)) < len(table.fields):
            raise ScenarioError(
                f"{key}.{number}.fields: found {table.fields}; "
                f"name each once, out of this equation's {', '.join(fields)}"
            )


def make_frames(
    key: str, table: Snapshots, grid: Grid, shots: int, steps: int, dt: float, warnings: list[str]
) -> Frames:
    window: Mapping[Any, float | list[float]] = table.window
    space.check_axes(f"{key}.window", window, grid.names)
    chosen = sorted(set(table.shots)) if table.shots else range(shots)
    if chosen[-1] >= shots:
        raise ScenarioError(
            f"{key}.shots: there is no shot {chosen[-1]}; the run has {plural(shots, 'shot')}, "
            "counted from 0"
        )
    due = _steps_due(key, table, steps, dt)
    if len(due) == 0 or max(table.times or [0]) / dt > steps + 0.5:
        warnings.append(
            f"{key}: asks for times outside the run or outside its own start and stop, and gets "
            f"{plural(len(due), 'frame')}; the run ends at {steps * dt:.6g} s"
        )
    nodes = (
        _nodes(f"{key}.window.{a.name}", a, window.get(a.name), table.stride) for a in grid.axes
    )
    return Frames(table.name, table.fields, due, chosen, tuple(nodes))


def _steps_due(key: str, table: Snapshots, steps: int, dt: float) -> Array:
    """Each time is taken to its nearest step. A regular series counts from `start`."""
    first = min((table.start or 0) / dt, steps + 1)
    last = steps if table.stop is None else min(round(table.stop / dt), steps)
    if table.times:
        due = np.rint(np.array(table.times) / dt)
    else:
        every = table.every_steps or max((table.every or 0) / dt, 1)
        count = max(math.floor((last - first) / every) + 2, 0)
        if count > _MOST_FRAMES:
            raise ScenarioError(f"{key}: asks for {count:.3g} frames; space them further apart")
        due = np.floor(first + every * np.arange(count) + 0.5 + 1e-6)
    return np.unique(due[(due >= round(first)) & (due <= last)]).astype(np.int64)


def _nodes(key: str, axis: Axis, extent: float | list[float] | None, stride: int) -> slice:
    if extent is None:
        return slice(0, axis.nodes, stride)
    index = axis.locate(np.sort(np.atleast_1d(extent)))
    if isinstance(extent, list):
        first, last = max(math.ceil(index[0]), 0), min(math.floor(index[1]), axis.nodes - 1)
    else:
        first = last = round(index[0])
    if not 0 <= first <= last < axis.nodes:
        raise ScenarioError(f"{key}: {extent} takes in no node; the grid's {space.span(axis)}")
    return slice(first, last + 1, stride)
