"""The interface of a stepper, which holds a state on a device and advances it through time."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple, Protocol

import numpy as np

from wavesim.arrays import Array, DeviceArray
from wavesim.backends.base import Backend
from wavesim.split import Span


@dataclass(frozen=True)
class Area:
    """A request for output on a box of nodes, its `window`."""

    name: str
    fields: Sequence[str]
    shots: Sequence[int]
    window: tuple[slice, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(range(nodes.start, nodes.stop, nodes.step)) for nodes in self.window)

    @property
    def values(self) -> int:
        """The number of values for one shot, in one frame or one bin of a map."""
        return len(self.fields) * math.prod(self.shape)

    def includes_any(self, shots: range) -> bool:
        return any(shot in self.shots for shot in shots)


@dataclass(frozen=True)
class Snapshots(Area):
    steps: Array  # ascending; the values at one step are a *frame*
    times: Array  # of the frames, in seconds. A resampled one may lie just before its step

    def between(self, since: int, step: int) -> range:
        """Return the numbers of the frames after `since`, up to and including `step`."""
        return range(*self.steps.searchsorted((since, step), "right").tolist())


@dataclass(frozen=True)
class Map(Area):
    """A reduction over time at each node.

    It accumulates in arrays called *bins*, such as max |p|, or Σ p cos ωt and -Σ p sin ωt.
    """

    kind: str  # as in the scenario, or "mean" for an exposure
    steps: range
    frequencies: Sequence[float]
    dt: float
    last_weight: float = 1.0  # of the last step in a spectrum or a mean
    substeps: int = 1  # of a resampled map, whose `steps` and `dt` are these parts of a step

    def count(self, step: int) -> float:
        """Return the number of samples up to a step, by which the sums are divided."""
        step *= self.substeps
        if step >= self.steps.stop - 1 and self.steps:
            return len(self.steps) - 1 + self.last_weight
        return max(step + 1 - self.steps.start, 1)

    @property
    def bins(self) -> int:
        return 2 * len(self.frequencies) or 1

    def weights(self, xp: ModuleType) -> Callable[[int, int], DeviceArray]:
        """Return a function that computes them on the device for some steps, as (step, bin)."""
        per_step = xp.asarray(np.multiply(self.frequencies, self.dt))

        def between(first: int, stop: int) -> DeviceArray:
            if self.frequencies:
                cycles = xp.arange(first, stop, dtype=float)[:, None] * per_step
                weights = xp.exp(-2j * np.pi * (cycles % 1)).view(float)
            else:
                weights = xp.ones((stop - first, 1))
            if stop == self.steps.stop:
                weights[-1] *= self.last_weight
            return weights

        return between


class TraceSamples(NamedTuple):
    receivers: str
    field: str
    first: int  # the number of the first sample
    samples: DeviceArray  # (shot, time, receiver)


class Stepper(Protocol):
    """Steps one batch of shots at a time. The views that it returns last until it advances."""

    backend: Backend
    shots: range
    step: int
    traces_full_at: int  # the step by which `take_traces` must be called
    blow_up_cause: str
    field_names: Sequence[str]  # for `field`
    settable_names: Sequence[str]  # for `set_field`
    field_shape: tuple[int, ...]
    dtype: np.dtype

    def start(self, shots: range) -> None:
        """Go to step zero of these shots."""

    def advance(self, to: int) -> None: ...

    def state(self) -> dict[str, DeviceArray]:
        """Return views of all that a checkpoint needs, each with the shot as its first axis."""

    def state_span(self, name: str) -> Span | None:
        """Return this rank's part of an array of the state, or None if every rank has all of it."""
        return None

    def output_planes(self, area: Area) -> range | None:
        """Return which planes of an output this rank has, or None unless the grid is split."""
        return None

    def state_signature(self) -> object:
        """Return a value that is equal for steppers which can restore each other's states."""

    def restore(self, shots: range, step: int, state: Mapping[str, DeviceArray]) -> None:
        """Restore a whole checkpoint, which any device and any split may have saved."""

    def field(self, name: str) -> DeviceArray:
        """Return a copy of the first shot's field, on the nodes and at the present step."""

    def set_field(self, name: str, values: DeviceArray) -> None:
        """Replace a field of the only shot, and leave the others at this time as they are."""

    def block_end(self, step: int) -> int:
        """Return the last step of the time block with `step`; stopping earlier saves no work."""

    def frame_deadline(self, step: int) -> int:
        """Return how far it may advance and still return the frame of `step`."""

    def frames(self, request: Snapshots, field: str, steps: Array) -> DeviceArray:
        """Return frames within the last advance, as (shot, time, ...)."""

    def map_sums(self, request: Map, field: str) -> DeviceArray:
        """Return a map's sums up to the present step, as (shot, bin, ...)."""

    def take_traces(self) -> list[TraceSamples]:
        """Return the samples recorded since the last call, and empty the buffers."""

    def take_warnings(self) -> Iterable[str]:
        """Return what the steps since the last call have shown to be doubtful."""
        return ()

    def is_finite(self) -> bool:
        """Wait for the device, and return whether the state is free of NaN and infinity."""
