"""Find the outputs of a run that can be drawn, and read them in bounded memory."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wavesim.arrays import PIECE_BYTES, Array
from wavesim.plots.raster import Index, find_raster
from wavesim.plots.style import Unit, join
from wavesim.quantities import prefixed
from wavesim.store.result import LazyArray, Result

_PEAK_SEARCH_NODES = 160  # along each axis, in one pass


@dataclass(eq=False)
class Series:
    """One field of one output for one shot, as far as it has been written."""

    result: Result
    kind: str  # "snapshots", "traces" or "maps"
    name: str
    field: str
    shot: int
    steps_done: Array  # read once, so that the figures of a running simulation agree
    gain: float  # colour limits are divided by it

    def __post_init__(self) -> None:
        result, shot = self.result, self.shot
        self.array: LazyArray = getattr(result, self.kind)[self.name][self.field]
        self.coords = coords = self.array.coords
        self.row = int(np.searchsorted(coords["shot"], shot))  # an output may skip shots
        self.is_complex = self.array.dtype.kind == "c"
        axes = [dim for dim in self.array.dims if dim not in ("shot", "time", "frequency")]
        self.nodes = {axis: coords[axis] for axis in axes}
        is_on_mesh = result.mesh and axes == ["index"]
        self.raster = find_raster(result, coords["index"]) if is_on_mesh else None
        if self.raster:
            self.nodes = self.raster.nodes
        self.ndim = sum(len(nodes) > 1 for nodes in self.nodes.values())

        # A map has no time axis, and is written at the last step.
        times = np.array([result.steps * result.dt]) if self.kind == "maps" else coords["time"]
        steps = np.ceil(times / result.dt - 1e-6)
        self.times: Array = times[steps <= self.steps_done[shot]]
        is_written = self.steps_done[coords["shot"]] >= steps.min(initial=np.inf)
        self.written_shots: list[int] = coords["shot"][is_written].tolist()

        # A matrix run may have node numbers for coordinates, and step numbers for times.
        placed = coords if self.kind == "traces" and axes == ["receiver"] else self.nodes
        positions = [placed[axis] for axis in "zyx" if axis in placed]
        is_in_metres = positions and has_metres(result)
        self.length_unit = Unit.for_lengths(positions) if is_in_metres else Unit()
        self.time_unit, self.time_name = Unit(), "step"
        if has_seconds(result):
            end = float(times.max(initial=0)) or result.dt
            self.time_unit, self.time_name = Unit(*prefixed(end, "s")), "t"
        self.time_label = self.time_unit.label(self.time_name)

        self.map_kind: str = _tables(result, self.kind).get(self.name, {}).get("kind", "")
        name = "" if self.name in ("main", self.map_kind) else self.name
        which_shot = f"shot {shot}" if len(self.steps_done) > 1 else ""
        what = f"{self.map_kind} map".strip() if self.kind == "maps" else self.kind
        self.subject = join(f"{what} of {self.field}", name)
        self.title, self.caption = join(name, which_shot), join(self.subject, which_shot)
        self.label = f"{self.name}_{self.field}_shot{shot}"

    def read(self, *index: Index) -> Array:
        if self.raster:
            leading, pixels = index[: -len(self.nodes)], index[-len(self.nodes) :]
            return self.raster.read(read(self.array, self.row, *leading, slice(None)), pixels)
        return read(self.array, self.row, *index)

    def sample_shots(self, count: int) -> list[int]:
        """Return up to `count` evenly spaced shots, out of those that hold data."""
        return [self.written_shots[k] for k in evenly_spaced(len(self.written_shots), count)]

    def frame_title(self, frame: int) -> str:
        """Format a frame's time, with the same decimals for all frames so a movie is steady."""
        unit, times = self.time_unit, self.coords["time"]
        gap = np.diff(times).min() if len(times) > 1 else max(times[0] / 100, self.result.dt)
        decimals = max(math.ceil(0.7 - math.log10(gap / unit.size)), 0) if unit.symbol else 0
        return f"{self.time_name} = {times[frame] / unit.size:.{decimals}f} {unit.symbol}".strip()

    def peak(self, *leading: int) -> tuple[float, dict[str, int]]:
        """Return the largest magnitude in a frame and its node, by a coarse-to-fine search."""
        if self.raster:
            return self.raster.peak(read(self.array, self.row, *leading, slice(None)))
        spans = [range(len(nodes)) for nodes in self.nodes.values()]
        while True:
            grid = [span[decimate(len(span), _PEAK_SEARCH_NODES)] for span in spans]
            values = np.nan_to_num(np.abs(self.read(*leading, *_slices(grid))))
            best = np.unravel_index(values.argmax(), values.shape)
            node = [tried[k] for tried, k in zip(grid, best, strict=True)]
            if all(tried.step == 1 for tried in grid):
                return float(values[best]), dict(zip(self.nodes, node, strict=True))
            spans = [
                range(max(at - 2 * tried.step, span.start), min(at + 2 * tried.step + 1, span.stop))
                for at, tried, span in zip(node, grid, spans, strict=True)
            ]


def find_series(
    result: Result, kind: str, name: str | None, field: str | None, shot: int | None, gain: float
) -> Iterator[Series]:
    """Yield the matching series that hold data. Without `shot`, take each output's first shot."""
    stored = [(output, f) for output, fields in getattr(result, kind).items() for f in fields]
    listed = [(n, f) for n, table in _tables(result, kind).items() for f in table.get("fields", [])]
    steps_done = result.steps_done
    for output, quantity in dict.fromkeys(listed + stored):  # the scenario's order, not the file's
        if (output, quantity) in stored and name in (None, output) and field in (None, quantity):
            series = Series(result, kind, output, quantity, 0, steps_done, gain)
            shots = series.written_shots[:1] if shot is None else [shot]
            yield from (replace(series, shot=k) for k in shots if k in series.written_shots)


def describe_missing(result: Result, found: Iterable[Series], shot: int | None) -> Iterator[str]:
    """Yield a sentence for each output that is not among `found`, which says why."""
    drawn, steps_done = {(s.kind, s.name, s.field) for s in found}, result.steps_done
    for kind in "snapshots", "traces", "maps":
        for name, fields in getattr(result, kind).items():
            for field in (field for field in fields if (kind, name, field) not in drawn):
                shots = fields[field].coords["shot"].tolist()
                series = Series(result, kind, name, field, shots[0], steps_done, 1.0)
                if shot is not None and shot not in shots:
                    why = f"not recorded for shot {shot}"
                elif shot in series.written_shots or (shot is None and series.written_shots):
                    why = "left out by --field or --snapshots"
                elif kind == "maps":
                    why = "a map is written only when its shot finishes"
                elif len(series.coords["time"]):
                    why = "nothing has been written"
                else:
                    why = "none of the times lies within the run"
                yield f"{series.subject[0].upper()}{series.subject[1:]}: {why}."


def has_seconds(result: Result) -> bool:
    """Return False for a matrix run without a `dt`, whose time is a count of steps."""
    return result.dt != 1 or bool(result.medium)


def has_metres(result: Result) -> bool:
    """Return False for a matrix run whose coordinates are node numbers."""
    operator = result.scenario.get("operator", {})
    return bool(result.medium or operator.keys() & {"mesh", "spacing", "origin"})


def read(array: LazyArray, *index: Index) -> Array:
    """Return `array[index]`, with NaN in place of values that are not finite."""
    spans = [
        range(count)[part] if isinstance(part, slice) else range(part, part + 1)
        for part, count in zip(index, array.shape, strict=True)
    ]
    values = np.empty([len(span) for span in spans], array.dtype)
    if values.size:
        _read_in_pieces(values, array, spans, 0)
    values[~np.isfinite(values)] = np.nan
    return values[tuple(slice(None) if isinstance(part, slice) else 0 for part in index)]


def decimate(count: int, limit: int) -> slice:
    """Return the slice with the smallest stride that takes at most `limit` of `count` items."""
    return slice(0, count, max(-(-count // limit), 1))


def animation_frames(count: int, limit: int) -> list[int]:
    """Return at most `limit` frames: those at a constant stride from the first, and the last."""
    return [*range(count - 1)[decimate(count - 1, max(limit - 1, 1))], count - 1]


def evenly_spaced(count: int, limit: int) -> list[int]:
    """Return at most `limit` indices into `count` items, including the first and the last."""
    return sorted({round(index) for index in np.linspace(0, count - 1, min(limit, count))})


def _read_in_pieces(values: Array, array: LazyArray, spans: list[range], axis: int) -> None:
    # Mapped pages count as memory, and a thin slice can touch every page of a file. So no single
    # read spans more than PIECE_BYTES of it.
    span, stride = spans[axis], math.prod(array.shape[axis + 1 :]) * array.dtype.itemsize
    count = max(PIECE_BYTES // (stride * span.step), 1)
    for start in range(0, len(span), count):
        piece = [*spans[:axis], span[start : start + count], *spans[axis + 1 :]]
        target = values[*[slice(None)] * axis, start : start + count]
        if stride > PIECE_BYTES:
            _read_in_pieces(target, array, piece, axis + 1)
        else:
            target[...] = array[_slices(piece)]


def _slices(spans: list[range]) -> tuple[slice, ...]:
    return tuple(slice(span.start, span.stop, span.step) for span in spans)


def _tables(result: Result, kind: str) -> dict[str, dict[str, Any]]:
    """Return the scenario's tables for one kind of output, by name."""
    tables = result.scenario.get("receivers" if kind == "traces" else kind, [])
    return {table["name"]: table for table in tables}
