"""What is taken from each block of states: traces, and the sums of maps."""

from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Array, DeviceArray, Matrix, widened
from wavesim.physics.matrices import shape_of
from wavesim.steppers.base import Recorded
from wavesim.steppers.matrix.operators import Device, vectors
from wavesim.steppers.requests import Map


@dataclass(frozen=True)
class Probe:
    """A trace: `matrix` times the leading entries of the state."""

    name: str
    field: str
    matrix: Matrix
    every_steps: int


class Recorder:
    def __init__(self, device: Device, probe: Probe, length: int, burst: int) -> None:
        self._probe, self._operator = probe, device.operator(probe.matrix)
        count, self._width = shape_of(probe.matrix)
        self._block = device.states(length, count)
        self._buffer = device.states(burst // probe.every_steps + 1, count)
        self._first = self.held = 0

    def read(self, block: DeviceArray) -> None:
        self._operator.apply(vectors(block)[:, : self._width], vectors(self._block))

    def record(self, block_start: int, since: int, step: int) -> None:
        """Keeps the samples after `since` and up to `step`, which lie in the last block read."""
        every = self._probe.every_steps
        first = since // every + 1
        if count := step // every + 1 - first:
            self._first = self._first if self.held else first
            self._buffer[self.held : self.held + count] = self._block[
                first * every - block_start :: every
            ][:count]
            self.held += count

    def recorded(self, shots: int) -> Recorded:
        samples = self._buffer[: self.held, :shots].swapaxes(0, 1)
        return Recorded(self._probe.name, self._probe.field, self._first, samples)


class Picker:
    """Some rows of the state, in some order."""

    def __init__(self, device: Device, rows: Array) -> None:
        first, count = int(rows[0]), len(rows)
        self.run = slice(first, first + count) if (np.diff(rows) == 1).all() else None
        self.rows = None if self.run else device.xp.asarray(rows.astype(np.int64))

    def __call__(self, states: DeviceArray) -> DeviceArray:
        return states[..., self.run] if self.run else states.take(self.rows, axis=-1)


class Folder:
    """The sums of one map of one field, over the blocks before the present one."""

    def __init__(self, device: Device, request: Map, rows: Array) -> None:
        self._device, self._request = device, request
        order = np.argsort(rows)  # neighbouring threads should read neighbouring values
        self._rows, self._back = Picker(device, rows[order]), Picker(device, np.argsort(order))
        real = np.finfo(device.dtype).dtype
        dtype = {"peak": real, "rms": widened(real), "spectrum": widened(device.dtype)}[
            request.kind
        ]
        self.sums = device.xp.zeros((device.shots, request.planes, len(rows)), dtype)
        self._total, self._weights = self.sums.copy(), request.weights(device.xp)

    def fold(self, block: DeviceArray, block_start: int, step: int, sums: DeviceArray) -> None:
        """Takes in the block's samples up to `step`."""
        taken = self._request.steps
        first, stop = max(block_start, taken.start), min(step + 1, taken.stop)
        if first < stop:
            states = block[
                first - block_start : stop - block_start, :, self._rows.run or slice(None)
            ]
            weights = self._weights(first, stop) if self._request.kind == "spectrum" else None
            self._device.algebra.fold(self._request.kind, states, self._rows.rows, weights, sums)

    def total(self, block: DeviceArray, block_start: int, step: int) -> DeviceArray:
        """With the present block too, as (shot, plane, ...). The sums stay as they are."""
        self._total[...] = self.sums
        self.fold(block, block_start, step, self._total)
        return self._back(self._total).reshape(*self.sums.shape[:2], *self._request.shape)
