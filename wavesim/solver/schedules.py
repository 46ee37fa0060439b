"""Turns the times and windows of a scenario's outputs into steps and nodes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from wavesim.arrays import Array
from wavesim.backends import host
from wavesim.errors import ScenarioError, collect, collect_each, raise_all
from wavesim.physics.grid import Axis
from wavesim.quantities import plural
from wavesim.scenario import outputs as tables
from wavesim.scenario.base import numbered
from wavesim.scenario.matrices import TAKEN_NAMES, MatrixReceiver
from wavesim.scenario.tables import GridScenario, MatrixScenario, Scenario
from wavesim.solver.stepper import Map, Snapshots

S = TypeVar("S", GridScenario, MatrixScenario)
DEFAULT_FRAMES = 20
_MOST_STEPS, _MOST_FRAMES = 2**31 - 1024, 10**8
MATRIX_MAPS = "peak", "rms", "spectrum"
_TIME_BYTES = 16  # for each trace sample: its step and its time
_EXACT = 1e-6  # in steps: this close to a whole number counts as one


def count_steps(time: tables.Time, dt: float) -> int:
    """Return the number of steps, which covers a duration in full."""
    steps = time.steps or max(math.ceil((time.duration or 0) / dt - _EXACT), 1)
    if steps > _MOST_STEPS:
        raise ScenarioError(
            f"time.duration takes {steps:.3g} steps of {dt:.3g} s, and {_MOST_STEPS:.3g} is the "
            "most; check that lengths are in metres and times in seconds"
        )
    return steps


def check_outputs(
    scenario: Scenario,
    fields: Sequence[str],
    axes: Sequence[Axis] = (),
    exposures: Sequence[str] = (),
    derived: Sequence[str] = (),
) -> None:
    """Check what does not depend on dt: names, fields, and with `axes` the windows too.

    Only receivers may record the `derived` fields.
    """
    areas = {**numbered("snapshots", scenario.snapshots), **numbered("maps", scenario.maps)}
    collect(
        lambda: raise_all(_name_errors(scenario, fields, exposures, derived)),
        lambda: (
            axes and collect_each(_window, ((key, table, axes) for key, table in areas.items()))
        ),
    )


def with_defaults(scenario: S, fields: Sequence[str], steps: int, dt: float) -> S:
    """Fill in dt, the default field (the first), and snapshots if there is no other output."""
    groups = _groups(scenario)
    if not any(groups.values()):
        every = max(steps // DEFAULT_FRAMES, 1)
        groups["snapshots"] = [  # the last step is among them either way
            tables.Snapshots(every=steps * dt / DEFAULT_FRAMES)
            if steps % every
            else tables.Snapshots(every_steps=every)
        ]
    for key, group in groups.items():
        groups[key] = [t.model_copy(update={"fields": t.fields or [fields[0]]}) for t in group]
    time = scenario.time.model_copy(update={"dt": dt})
    return scenario.model_copy(update={**groups, "time": time})


def _groups(scenario: Scenario) -> dict[str, Sequence[tables.Output]]:
    return {"receivers": scenario.receivers, "snapshots": scenario.snapshots, "maps": scenario.maps}


def _name_errors(
    scenario: Scenario, fields: Sequence[str], exposures: Sequence[str], derived: Sequence[str]
) -> Iterator[str]:
    for kind, group in _groups(scenario).items():
        owners: dict[str, str] = {}
        for key, table in numbered(kind, group).items():
            if owners.setdefault(table.name, key) != key:
                yield f'{key}.name: "{table.name}" is taken; give each table its own'
            known = [*fields, *derived] if kind == "receivers" else fields
            if isinstance(table, MatrixReceiver) and table.C:  # whose fields are its own
                known = [name for name in table.fields or () if name not in TAKEN_NAMES]
            is_matrix = isinstance(scenario, MatrixScenario)
            if is_matrix and isinstance(table, tables.Map) and table.kind not in MATRIX_MAPS:
                yield f"{key}.kind: {table.kind} needs a grid; use one of {', '.join(MATRIX_MAPS)}"
                continue
            if isinstance(table, tables.Map) and table.kind in tables.EXPOSURES:
                known = [name for name in exposures if name.startswith(table.kind)]
                if not known:
                    yield f'{key}.kind: {table.kind} needs the "acoustic" or "elastic" equation'
                    continue
            if sorted(asked := table.fields or []) != sorted(set(asked) & set(known)):
                yield f"{key}.fields: found {asked}; name each once, out of {', '.join(known)}"


@dataclass(frozen=True)
class Schedules:
    axes: Sequence[Axis]
    shots: int
    steps: int
    dt: float
    numerics: int
    warnings: list[str]

    def _trace_interval(self, key: str, table: tables.Traces) -> int:
        """Return the number of steps between the samples of a table of receivers."""
        every = table.every_steps or 1
        if table.interval is not None:
            ratio = table.interval / self.dt
            if round(ratio) < 1 or abs(ratio - round(ratio)) > _EXACT * ratio:
                raise ScenarioError(
                    f"{key}: its samples, {table.interval:.6g} s apart, do not fall on steps of "
                    f"{self.dt:.6g} s; set time.dt = {table.interval / math.ceil(ratio):.10g}, "
                    "leave dt out, or use every_steps"
                )
            every = min(round(ratio), _MOST_STEPS + 1)
        host.check_memory(f"{key}: preparing the run", _TIME_BYTES * self.steps // every)
        return every

    def requests(self, scenario: Scenario) -> tuple[list[int], list[Snapshots], list[Map]]:
        """Return the trace intervals, the snapshots and the maps, all on whole steps."""
        intervals, snapshots, maps = collect(
            lambda: collect_each(
                self._trace_interval, numbered("receivers", scenario.receivers).items()
            ),
            lambda: self.snapshots(scenario),
            lambda: self.maps(scenario),
        )
        return intervals, snapshots, maps

    def snapshots(self, scenario: Scenario, rounded: bool = True) -> list[Snapshots]:
        """Unless they are `rounded` to steps, frames lie at the very times that are asked for."""
        numbers = numbered("snapshots", scenario.snapshots).items()
        return collect_each(self._snapshots, ((*pair, rounded) for pair in numbers))

    def maps(self, scenario: Scenario, substeps: int = 1) -> list[Map]:
        finer = replace(self, steps=self.steps * substeps, dt=self.dt / substeps)
        found = collect_each(finer._map, numbered("maps", scenario.maps).items())
        return [replace(request, substeps=substeps) for request in found]

    def _snapshots(self, key: str, table: tables.Snapshots, rounded: bool) -> Snapshots:
        if rounded:
            times = (due := self._steps_due(key, table)) * self.dt
        else:
            due, times = self._times_due(key, table)
        if len(due) == 0 or max(table.times or [0]) / self.dt > self.steps + 0.5:
            self._warn_of_times(key, plural(len(due), "frame"))
        return Snapshots(**self._area(key, table), steps=due, times=times)

    def _map(self, key: str, table: tables.Map) -> Map:
        first, last = self._span(table)
        steps, last_weight = range(round(first), max(last + 1, round(first))), 1.0
        is_peak = table.kind.startswith("peak")
        if self.numerics > 1 and not is_peak and table.given("start", "stop"):
            steps, last_weight = self._averaged(table, first) or (steps, last_weight)
        if not steps:
            self._warn_of_times(key, "no sample")
        frequencies = table.frequencies or []
        if max(map(abs, frequencies), default=0) * self.dt > 0.5:
            raise ScenarioError(
                f"{key}.frequencies: steps of {self.dt:g} s hold only up to {0.5 / self.dt:g} Hz; "
                "lower them, or time.dt"
            )
        area = self._area(key, table)
        return Map(
            **area,
            kind="mean" if table.kind in tables.EXPOSURES else table.kind,
            steps=steps,
            frequencies=frequencies,
            dt=self.dt,
            last_weight=last_weight,
        )

    def _averaged(self, table: tables.Map, start: float) -> tuple[range, float] | None:
        """Return steps that last as long as the span, and the weight of the last; None if no step.

        A mean over whole periods must not count both ends. Except in an RMS, the last step may
        count in part, so that the periods need not be whole numbers of steps.
        """
        first = math.floor(start + _EXACT) + 1
        length = math.inf if table.stop is None else table.stop / self.dt - start
        if table.stop is not None and (table.kind == "rms" or abs(length - round(length)) < _EXACT):
            length = round(length)
        length = min(length, self.steps + 1 - first)
        count = math.ceil(length)
        return (range(first, first + count), length + 1 - count) if count > 0 else None

    def _warn_of_times(self, key: str, outcome: str) -> None:
        self.warnings.append(
            f"{key}: asks for times outside the run or outside its own start and stop, and gets "
            f"{outcome}; the run ends at {self.steps * self.dt:.6g} s"
        )

    def _area(self, key: str, table: tables.Area) -> dict[str, Any]:
        shots = sorted(set(table.shots)) if table.shots else range(self.shots)
        if shots[-1] >= self.shots:
            raise ScenarioError(
                f"{key}.shots: there is no shot {shots[-1]}; "
                f"the run has {plural(self.shots, 'shot')}, counted from 0"
            )
        window = _window(key, table, self.axes)
        return {"name": table.name, "fields": table.fields, "shots": shots, "window": window}

    def _span(self, table: tables.Area) -> tuple[float, int]:
        """Return `start` and `stop` in steps. The first is not rounded."""
        last = self.steps if table.stop is None else min(round(table.stop / self.dt), self.steps)
        return min((table.start or 0) / self.dt, self.steps + 1), last

    def _steps_due(self, key: str, table: tables.Snapshots) -> Array:
        """Round each time to its nearest step. A regular series counts from `start`."""
        first, last = self._span(table)
        if table.times:
            due = np.rint(np.array(table.times) / self.dt)
        else:
            every = table.every_steps or max((table.every or 0) / self.dt, 1)
            due = np.floor(_series(key, first, last, every) + 0.5 + 1e-6)
        return np.unique(due[(due >= round(first)) & (due <= last)]).astype(np.int64)

    def _times_due(self, key: str, table: tables.Snapshots) -> tuple[Array, Array]:
        """Return the step that ends each frame, and its time. A step has one frame at most."""
        start, end = table.start or 0, self.steps * self.dt
        stop = end if table.stop is None else min(table.stop, end)
        every = max(table.every or (table.every_steps or 1) * self.dt, self.dt)
        times = np.unique(table.times) if table.times else _series(key, start, stop, every)
        times = times[(times >= start) & (times <= stop + _EXACT * self.dt)]
        due, first = np.unique(np.ceil(Axis.snap(times / self.dt)), return_index=True)
        return due.astype(np.int64), times[first]


def _series(key: str, first: float, last: float, every: float) -> Array:
    if (count := max(math.floor((last - first) / every) + 2, 0)) > _MOST_FRAMES:
        raise ScenarioError(f"{key}: asks for {count:.3g} frames; space them further apart")
    return first + every * np.arange(count)


def _window(key: str, table: tables.Area, axes: Sequence[Axis]) -> tuple[slice, ...]:
    names = [axis.name for axis in axes]
    if extra := [name for name in table.window if name not in names]:
        raise ScenarioError(f"{key}.window: there is no {extra[0]} axis; use {', '.join(names)}")
    extents = ((f"{key}.window.{a.name}", a, table.window.get(a.name), table.stride) for a in axes)
    return tuple(collect_each(_nodes, extents))


def _nodes(key: str, axis: Axis, extent: float | list[float] | None, stride: int) -> slice:
    if extent is None:
        return slice(0, axis.nodes, stride)
    index = axis.locate(np.sort(np.atleast_1d(extent)))
    if isinstance(extent, list):
        first, last = max(math.ceil(index[0]), 0), min(math.floor(index[1]), axis.nodes - 1)
    else:
        first = last = round(index[0])
    if not 0 <= first <= last < axis.nodes:
        raise ScenarioError(f"{key}: {extent} takes in no node; {axis}")
    return slice(first, last + 1, stride)
