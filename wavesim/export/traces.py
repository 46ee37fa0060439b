"""Which traces are exported, and walking through them in bounded memory."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.quantities import name_shots, plural, quantity
from wavesim.store.result import LazyArray, Result

BLOCK_VALUES = 1 << 22


@dataclass(frozen=True)
class Traces:
    """One field of one group of receivers: the valid samples of some shots."""

    name: str
    field: str
    array: LazyArray  # (shot, time, receiver), as stored
    shots: range
    has_shot_axis: bool  # false if one shot was asked for
    time: Array
    interval: float
    labels: Array  # of the receivers: their numbers, or rows of a state
    receivers: dict[str, Array]  # by axis, as (shot, receiver); NaN pads the shots that have fewer
    sources: dict[str, Array]  # likewise
    cell: float  # the grid's finest spacing, or zero without a grid

    def __str__(self) -> str:
        return (
            f'{self.field} at the receivers "{self.name}": {name_shots(self.shots)}, '
            f"{plural(len(self.time), 'sample')} {quantity(self.interval, 's', 8)} apart, "
            f"{plural(len(self.labels), 'receiver')}"
        )

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return (*[len(self.shots)] * self.has_shot_axis, len(self.time), len(self.labels))

    def count(self, row: int) -> int:
        """The receivers that the shot `shots[row]` really has."""
        positions = next(iter(self.receivers.values()), None)
        return len(self.labels) if positions is None else int(np.isfinite(positions[row]).sum())

    def rows(self, shot: int) -> Iterator[tuple[slice, Array]]:
        """Stretches of time, with all receivers."""
        for times in _spans(len(self.time), BLOCK_VALUES // len(self.labels)):
            yield times, self.array[shot, times, : len(self.labels)]

    def tiles(self, shot: int, count: int) -> Iterator[tuple[slice, slice, Array]]:
        """Blocks of (receiver, time), wide enough both ways to read and to write quickly."""
        length = min(len(self.time), BLOCK_VALUES // min(count, 1024))
        for receivers in _spans(count, BLOCK_VALUES // length):
            for times in _spans(len(self.time), length):
                yield receivers, times, self.array[shot, times, receivers].T

    def require_real(self, kind: str) -> None:
        if self.dtype.kind == "c":
            raise ScenarioError(
                f"{self.field} is complex, and {kind} holds only real numbers; "
                "export it as .npy, .mat or .csv"
            )


def select(result: Result, receivers: str | None, field: str | None, shot: int | None) -> Traces:
    name, field = _choose(result, receivers, field)
    array = result.traces[name][field]
    coords, done = array.coords, result.steps_done
    shots = _shots(done, result.steps, shot)
    time, last = coords["time"], int(done[shots.start : shots.stop].min())
    interval = float(time[1]) if len(time) > 1 else result.dt
    if last < result.steps:
        time = time[np.rint(time / result.dt) <= last]
        warnings.warn(
            f"the run is unfinished: the traces end at {time[-1]:.6g} s, "
            f"of {result.steps * result.dt:.6g} s",
            stacklevel=1,
        )
    rows = slice(shots.start, shots.stop)
    positions = {axis: coords[axis][rows] for axis in "xyz" if axis in coords}
    labels = coords[array.dims[-1]]
    if positions:
        labels = labels[: np.isfinite(next(iter(positions.values()))).sum(axis=1).max()]
    spacing = result.scenario.get("grid", {}).get("spacing", 0)
    return Traces(
        name=name,
        field=field,
        array=array,
        shots=shots,
        has_shot_axis=shot is None,
        time=time,
        interval=interval,
        labels=labels,
        receivers={axis: values[:, : len(labels)] for axis, values in positions.items()},
        sources={axis: result.sources[axis][rows] for axis in "xyz" if axis in result.sources},
        cell=min(spacing.values()) if isinstance(spacing, dict) else spacing,
    )


def _choose(result: Result, receivers: str | None, field: str | None) -> tuple[str, str]:
    groups = result.traces
    if not groups:
        raise ScenarioError("the run has no traces; export it as .h5, or run it with [[receivers]]")
    if receivers is not None and receivers not in groups:
        raise ScenarioError(f"--receivers {receivers}: the run has only {', '.join(groups)}")
    names = list(groups) if receivers is None else [receivers]
    if not (fitting := [name for name in names if field is None or field in groups[name]]):
        known = sorted({each for name in names for each in groups[name]})
        raise ScenarioError(f"--field {field}: those receivers have only {', '.join(known)}")
    if len(fitting) > 1 and "main" not in fitting:
        raise ScenarioError(f"choose the receivers with --receivers, out of {', '.join(fitting)}")
    name = "main" if "main" in fitting else fitting[0]
    if field is None and len(groups[name]) > 1:
        raise ScenarioError(f"choose a field with --field, out of {', '.join(groups[name])}")
    return name, field or next(iter(groups[name]))


def _shots(done: Array, steps: int, shot: int | None) -> range:
    """The one asked for; or else those that are finished; or else those that have begun."""
    if shot is not None and not 0 <= shot < len(done):
        raise ScenarioError(f"--shot {shot}: the run's shots go from 0 to {len(done) - 1}")
    if done[shot or 0] < 0:
        raise ScenarioError(f"shot {shot or 0} has no samples yet; wait for the run, or resume it")
    if shot is not None:
        return range(shot, shot + 1)
    shots = range(int(np.cumprod(done >= (steps if done[0] == steps else 0)).sum()))
    if len(shots) < len(done):
        warnings.warn(
            f"the run is unfinished: exporting {name_shots(shots)} of its {len(done):,}",
            stacklevel=1,
        )
    return shots


def _spans(count: int, most: int) -> Iterator[slice]:
    for start in range(0, count, most := max(most, 1)):
        yield slice(start, min(start + most, count))
