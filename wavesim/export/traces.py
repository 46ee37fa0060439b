"""Select the traces to export, and read them in blocks of bounded size."""

import warnings
from collections.abc import Iterator

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.quantities import name_shots, plural, quantity
from wavesim.store.result import Result

BLOCK_VALUES = 1 << 22


class Traces:
    """The samples written so far of one field at one group of receivers, for a range of shots.

    `receivers` and `sources` map each axis to (shot, point) coordinates, padded with NaN.
    `source_burial` is the depth of draped sources below the ground. `shot_numbers` and
    `channels`, as (shot, receiver), are the user's own, or else count from 1. So do shots that the
    user numbered 0, 1, 2 and so on, since a header takes zero for no number.
    """

    def __init__(self, result: Result, group: str | None, field: str | None, shot: int | None):
        self.result = result
        self.name, self.field = _select_field(result, group, field)
        self.array = result.traces[self.name][self.field]  # (shot, time, receiver)
        coords, done = self.array.coords, result.steps_done
        self.shots, self.has_shot_axis = _select_shots(done, result.steps, shot), shot is None
        rows = slice(self.shots.start, self.shots.stop)
        self.time, self.dtype = coords["time"], self.array.dtype
        self.interval = float(self.time[1]) if len(self.time) > 1 else result.dt
        if (last_step := done[rows].min()) < result.steps:
            self.time = self.time[self.time / result.dt - 1e-6 <= last_step]
            end = f"{self.time[-1]:.6g} s, of {result.steps * result.dt:.6g} s"
            warnings.warn(f"the run is unfinished: the traces end at {end}", stacklevel=1)

        labels = coords[self.array.dims[-1]]  # receiver numbers, or rows of a matrix run's state
        axes = "xyz" if self.array.dims[-1] == "receiver" else ""  # the outputs of C have none
        positions = {axis: coords[axis][rows] for axis in axes if axis in coords}
        padded = next(iter(positions.values()), np.tile(labels, (len(self.shots), 1)))
        self.receiver_counts = np.isfinite(padded).sum(axis=1).tolist()  # for each shot
        self.labels = labels[: max(self.receiver_counts)]
        self.receivers = {axis: at[:, : len(self.labels)] for axis, at in positions.items()}
        numbers = coords.get("shot_number", indices := np.arange(len(done)))
        self.shot_numbers = (indices + 1 if np.array_equal(numbers, indices) else numbers)[rows]
        counted = np.broadcast_to(np.arange(1, len(labels) + 1), (len(done), len(labels)))
        given = coords.get("channel", counted) if positions else counted  # not a matrix's outputs
        self.channels = given[rows, : len(self.labels)]
        self.sources = {a: result.sources[a][rows] for a in "xyz" if a in result.sources}
        self.shape = (*[len(self.shots)] * self.has_shot_axis, len(self.time), len(self.labels))
        self.source_burial = _source_burial(result)
        nodes = next(iter(result.medium.values())).coords if result.medium else {}
        self.finest_spacing = min((float(at[1] - at[0]) for at in nodes.values()), default=0.0)

    def __str__(self) -> str:
        return (
            f'{self.field} at the receivers "{self.name}": {name_shots(self.shots)}, '
            f"{plural(len(self.time), 'sample')} {quantity(self.interval, 's', 8)} apart, "
            f"{plural(len(self.labels), 'receiver')}"
        )

    def time_windows(self, shot: int) -> Iterator[tuple[slice, Array]]:
        """Yield consecutive time windows, with their samples as (time, receiver)."""
        for times in _split(len(self.time), BLOCK_VALUES // len(self.labels)):
            yield times, self.array[shot, times, : len(self.labels)]

    def tiles(self, shot: int, count: int) -> Iterator[tuple[slice, slice, Array]]:
        """Yield the first `count` traces, transposed to (receiver, time), a tile at a time."""
        # A tile that is wide along both axes is quick to read and quick to write.
        length = min(len(self.time), BLOCK_VALUES // min(count, 1024))
        for receivers in _split(count, BLOCK_VALUES // length):
            for times in _split(len(self.time), length):
                yield receivers, times, self.array[shot, times, receivers].T

    def require_real(self, file_format: str) -> None:
        if self.dtype.kind == "c":
            raise ScenarioError(
                f"{self.field} is complex, and {file_format} holds only real numbers; "
                "export it as .npy, .mat or .csv"
            )


def _source_burial(result: Result) -> float | None:
    """Return the depth below the surface that all sources were given, if there is one."""
    depths = set()
    for table in result.scenario.get("sources", []):
        at, line = table.get("at", {}), table.get("line")
        places = [line["from"], line["to"]] if line else at if isinstance(at, list) else [at]
        depths |= {place.get("below_surface", table.get("below_surface")) for place in places}
    return depths.pop() if len(depths) == 1 and "z" in result.sources else None


def _select_field(result: Result, group: str | None, field: str | None) -> tuple[str, str]:
    """Return the names of the receiver group and the field, filling in unambiguous defaults."""
    groups = result.traces
    if not groups:
        raise ScenarioError("the run has no traces; export it as .h5, or run it with [[receivers]]")
    if group is not None and group not in groups:
        raise ScenarioError(f"--receivers {group}: the run has only {', '.join(groups)}")
    names = list(groups) if group is None else [group]
    if not (matches := [name for name in names if field is None or field in groups[name]]):
        known = sorted({recorded for name in names for recorded in groups[name]})
        raise ScenarioError(f"--field {field}: those receivers have only {', '.join(known)}")
    if len(matches) > 1 and "main" not in matches:
        raise ScenarioError(f"choose the receivers with --receivers, out of {', '.join(matches)}")
    name = "main" if "main" in matches else matches[0]
    if field is None and len(groups[name]) > 1:
        raise ScenarioError(f"choose a field with --field, out of {', '.join(groups[name])}")
    return name, field or next(iter(groups[name]))


def _select_shots(done: Array, steps: int, shot: int | None) -> range:
    """Return the requested shot, or else the finished shots, or else those that have begun."""
    if shot is not None and not 0 <= shot < len(done):
        raise ScenarioError(f"--shot {shot}: the run's shots go from 0 to {len(done) - 1}")
    if done[shot or 0] < 0:
        raise ScenarioError(f"shot {shot or 0} has no samples yet; wait for the run, or resume it")
    if shot is not None:
        return range(shot, shot + 1)
    shots = range(int(np.cumprod(done >= (steps if done[0] == steps else 0)).sum()))
    if len(shots) < len(done):
        exported = f"{name_shots(shots)} of its {len(done):,}"
        warnings.warn(f"the run is unfinished: exporting {exported}", stacklevel=1)
    return shots


def _split(count: int, length: int) -> list[slice]:
    length = max(length, 1)
    return [slice(start, min(start + length, count)) for start in range(0, count, length)]
