"""Plans what the leapfrog scheme must record, so that resampled outputs can be made from it.

A resampled value depends on steps after its own time. So the scheme runs ahead of the step that the
run has reached, by a *lead* that depends only on that step. Traces are made from the recent
*history* of their receivers. A map is made likewise, as if each of its nodes were a receiver. A
frame is a weighted sum over steps, which the kernels accumulate as they do a map.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from wavesim.arrays import Array, DeviceArray
from wavesim.backends import host
from wavesim.grid.point_tables import Footprint
from wavesim.physics.grid import Axis, Grid
from wavesim.physics.resampling import Resampling
from wavesim.physics.terms import Scheme
from wavesim.solver.stepper import Map, Snapshots

_FRAMES_AT_ONCE = 64  # whose weights are computed together
_NODE_BYTES = 64  # to list the position of a map's node


@dataclass(frozen=True)
class ReceiverGroup:
    """Points that the scheme samples: those of one [[receivers]] table, or the nodes of a map."""

    name: str
    positions: Array  # (shot, point, axis)
    fields: Sequence[str]
    every_steps: int
    on_nodes: bool = False  # whether they take the values that a map has there
    footprint: Footprint | None = None
    direction: Mapping[str, float | Array] | None = None  # of v_along; an array is (shot, point)


@dataclass(frozen=True)
class Series:
    """The samples that are made of a group's history, from time zero on."""

    group: ReceiverGroup
    resampling: Resampling
    interval: float  # in steps
    count: int
    reduced_to: Map | None = None

    def times(self, samples: Array) -> Array:
        return Axis.snap(samples * self.interval)

    def count_by(self, step: int) -> int:
        """Return how many samples lie at or before a step."""
        guess = math.floor(step / self.interval) + 1
        return max(min(guess + int(self.times(np.array(guess)) <= step), self.count), 0)


@dataclass(frozen=True, kw_only=True)
class FrameSums(Map):
    """The frames of one field that are being summed. Frame k has the bin k modulo `bins`."""

    snapshots: str
    times: Array  # in steps, with those after the end that a lengthened run would need
    resampling: Resampling
    half_step: bool
    overlap: int

    @property
    def bins(self) -> int:
        return self.overlap

    def under_way(self, step: int, scheme_step: int) -> range:
        """Return the frames from this step on to which the scheme has begun to add."""
        first = self.resampling.span(self.times)[0]
        return range(
            self.times.searchsorted(step - 1, "right"), first.searchsorted(scheme_step + 1)
        )

    def weights(self, xp: ModuleType) -> Callable[[int, int], DeviceArray]:
        starts, ends = self.resampling.span(self.times)

        @functools.lru_cache(maxsize=2 + self.bins // _FRAMES_AT_ONCE)
        def of_block(block: int) -> Array:
            times = self.times[block * _FRAMES_AT_ONCE :][:_FRAMES_AT_ONCE]
            return self.resampling.weights(times, self.half_step)

        def between(first: int, stop: int) -> DeviceArray:
            table = np.zeros((stop - first, self.bins))
            for frame in range(ends.searchsorted(first), starts.searchsorted(stop)):
                (block, column), start = divmod(frame, _FRAMES_AT_ONCE), starts[frame]
                low, high = max(first, start), min(stop, ends[frame] + 1)
                taps = of_block(block)[low - start : high - start, column]
                table[low - first : high - first, frame % self.bins] = taps
            return xp.asarray(table)

        return between


@dataclass(frozen=True)
class Recording:
    steps: int  # of the scheme
    receivers: Sequence[ReceiverGroup]
    snapshots: Sequence[Snapshots]
    maps: Sequence[Map]
    series: Sequence[Series] = ()
    resamplings: frozenset[Resampling] = frozenset()  # empty if all outputs are taken as they are

    def scheme_step(self, step: int) -> int:
        return scheme_step(self.resamplings, step)


def scheme_step(resamplings: frozenset[Resampling], step: int) -> int:
    """Return the step that the scheme must reach for all outputs up to `step`."""
    return max((int(r.span(np.array(float(step)))[1]) for r in resamplings), default=step)


def map_series(request: Map, grid: Grid, shots: int, resampling: Resampling) -> Series:
    host.check_memory(
        f'maps "{request.name}": correcting it', _NODE_BYTES * math.prod(request.shape)
    )
    axes = (a.coordinates[nodes] for a, nodes in zip(grid.axes, request.window, strict=True))
    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(grid.axes))
    positions = np.broadcast_to(nodes, (shots, *nodes.shape))
    group = ReceiverGroup(f"maps/{request.name}", positions, request.fields, 1, on_nodes=True)
    return Series(group, resampling, 1 / request.substeps, request.steps.stop, request)


def frame_sums(
    request: Snapshots,
    scheme: Scheme,
    dt: float,
    steps: int,
    resampling: Resampling,
    resamplings: frozenset[Resampling],
) -> list[FrameSums]:
    """`request` must reach so far beyond the run's end that no later frame needs its steps."""
    times, last = Axis.snap(request.times / dt), scheme_step(resamplings, steps)
    first = resampling.span(times)[0]
    times, first = times[first <= last], first[first <= last]
    # A bin is free once its frame has been written.
    written = np.max([r.span(np.ceil(times))[1] for r in resamplings], axis=0)
    overlap = first.searchsorted(written, "right") - np.arange(len(times))
    return [
        FrameSums(
            name=f"{request.name}/{field}",
            fields=[field],
            shots=request.shots,
            window=request.window,
            kind="frames",
            steps=range(1, last + 1),
            frequencies=(),
            dt=dt,
            snapshots=request.name,
            times=times,
            resampling=resampling,
            half_step=scheme.observables[field].half_step,
            overlap=int(overlap.max(initial=1)),
        )
        for field in request.fields
        if field in scheme.observables  # any other has an error of its own
    ]
