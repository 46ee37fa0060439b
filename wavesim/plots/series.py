"""One field of one output for one shot, as far as it has been written."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from wavesim.arrays import Array
from wavesim.plots import reading
from wavesim.plots.reading import Index
from wavesim.plots.style import Scale
from wavesim.plots.survey import Survey
from wavesim.quantities import prefixed
from wavesim.store.result import LazyArray, Result

_TABLES = {"snapshots": "snapshots", "traces": "receivers", "maps": "maps"}


@dataclass(frozen=True, eq=False)
class Series:
    result: Result
    kind: str  # "snapshots", "traces" or "maps"
    name: str
    field: str
    array: LazyArray
    coords: dict[str, Array]
    steps_done: Array  # read once, so that a run that is going on holds still
    shot: int
    gain: float = 1.0  # by which its scales are lowered

    @classmethod
    def all_of(
        cls, result: Result, kind: str, field: str | None = None, shot: int | None = None
    ) -> Iterator["Series"]:
        """Those that hold anything yet. Without `shot`, each output shows its first."""
        done = result.steps_done
        for name, each in _in_order(result, kind):
            if field in (None, each):
                array = getattr(result, kind)[name][each]
                series = cls(result, kind, name, each, array, array.coords, done, 0)
                chosen = series.written_shots[:1] if shot is None else [shot]
                yield from (series.of_shot(k) for k in chosen if k in series.written_shots)

    def of_shot(self, shot: int) -> "Series":
        return replace(self, shot=shot)

    @cached_property
    def written_shots(self) -> list[int]:
        shots = self.coords["shot"]
        first = self.result.steps if self.kind == "maps" else self._steps.min(initial=2**62)
        return list(shots[self.steps_done[shots] >= first].tolist())

    @cached_property
    def row(self) -> int:
        """Of the shot in the array."""
        return int(np.searchsorted(self.coords["shot"], self.shot))

    @cached_property
    def times(self) -> Array:
        return np.asarray(self.coords["time"][self._steps <= self.steps_done[self.shot]])

    @cached_property
    def survey(self) -> Survey:
        return Survey.of(self.result, self.shot)

    @property
    def table(self) -> dict[str, Any]:
        """The scenario's table for this output."""
        tables = self.result.scenario.get(_TABLES[self.kind], [])
        return next((table for table in tables if table["name"] == self.name), {})

    def read(self, *index: Index) -> Array:
        return reading.read(self.array, self.row, *index)

    @property
    def is_complex(self) -> bool:
        return self.array.dtype.kind == "c"

    @property
    def axes(self) -> list[str]:
        return [dim for dim in self.array.dims if dim not in ("shot", "time", "frequency")]

    @property
    def nodes(self) -> dict[str, Array]:
        return {axis: self.coords[axis] for axis in self.axes}

    @property
    def wide_axes(self) -> list[str]:
        return [axis for axis in self.axes if len(self.coords[axis]) > 1]

    @cached_property
    def lengths(self) -> Scale:
        """A matrix run counts nodes."""
        if not self.result.medium:
            return Scale()
        places = (self.coords[axis].ravel() for axis in "zyx" if axis in self.coords)
        return Scale.of_lengths(np.array([np.nanmax(np.abs(each)) for each in places]))

    @cached_property
    def clock(self) -> tuple[str, Scale]:
        """The name and scale of time."""
        if counts_steps(self.result):
            return "step", Scale()
        return "t", Scale(*prefixed(float(self.coords["time"][-1]) or self.result.dt, "s"))

    def when(self, frame: int) -> str:
        name, scale = self.clock
        return f"{name} = {self.times[frame] / scale.size:.{self._decimals}f} {scale.unit}".strip()

    @property
    def label(self) -> str:
        return f"{self.name}_{self.field}_shot{self.shot}"

    @property
    def title(self) -> str:
        parts = [self.name] * (self.name not in ("main", self.table.get("kind")))
        return ", ".join(parts + [f"shot {self.shot}"] * (len(self.steps_done) > 1))

    @property
    def caption(self) -> str:
        what = f"{self.table.get('kind', '')} map" if self.kind == "maps" else self.kind
        return ", ".join(filter(None, [f"{what} of {self.field}".strip(), self.title]))

    @property
    def _steps(self) -> Array:
        return np.asarray(np.rint(self.coords["time"] / self.result.dt), np.int64)

    @cached_property
    def _decimals(self) -> int:
        """The same for all frames, so that the clock of a movie does not jitter."""
        scale, times = self.clock[1], self.coords["time"]
        gap = np.diff(times).min() if len(times) > 1 else max(times[0] / 100, self.result.dt)
        return max(math.ceil(0.7 - math.log10(gap / scale.size)), 0) if scale.unit else 0


def counts_steps(result: Result) -> bool:
    """A matrix run with no dt of its own has no time in seconds."""
    return result.dt == 1 and not result.medium


def _in_order(result: Result, kind: str) -> list[tuple[str, str]]:
    """Outputs and their fields, as the scenario lists them. A file sorts them by name."""
    stored = [(name, field) for name, fields in getattr(result, kind).items() for field in fields]
    tables = result.scenario.get(_TABLES[kind], [])
    listed = [(table["name"], field) for table in tables for field in table.get("fields", [])]
    return [pair for pair in dict.fromkeys(listed + stored) if pair in stored]
