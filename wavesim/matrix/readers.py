"""Reads traces, frames and the sums of maps from each block of states."""

import numpy as np

from wavesim.arrays import Array, DeviceArray, Matrix, widened
from wavesim.backends.base import Operator
from wavesim.matrix.blocks import BlockSequence
from wavesim.matrix.layout import Readout
from wavesim.matrix.linalg import shape_of
from wavesim.matrix.operators import Device, vectors
from wavesim.matrix.plan import TraceSelection
from wavesim.solver.stepper import Map, TraceSamples

MAP_BYTES = 256 << 20  # of the states that one product with a basis yields for a map


class TraceRecorder:
    """Gathers the samples of up to `steps` steps on the device."""

    def __init__(self, blocks: BlockSequence, selection: TraceSelection, steps: int) -> None:
        device, (count, self._width) = blocks.device, shape_of(selection.matrix)
        self._blocks, self._selection = blocks, selection
        self._operator = device.operator(selection.matrix)
        self._of_block = device.states(blocks.length, count)
        self._buffer = device.states(steps // selection.every_steps + 1, count)
        self._first = self.held = 0
        if selection.feedthrough is not None:
            self._feedthrough = device.operator(selection.feedthrough)

    def read_block(self) -> None:
        states = self._blocks.block
        out = vectors(self._of_block[: len(states)])
        self._operator.apply(vectors(states)[:, : self._width], out)
        if self._selection.feedthrough is not None:
            self._feedthrough.apply(vectors(self._blocks.inputs()), out, add=True)

    def record(self, since: int, step: int) -> None:
        """Keep the samples after `since` and up to `step`, which lie in the block last read."""
        every = self._selection.every_steps
        first = since // every + 1
        if count := step // every + 1 - first:
            self._first = self._first if self.held else first
            samples = self._of_block[first * every - self._blocks.first :: every]
            self._buffer[self.held : self.held + count] = samples[:count]
            self.held += count

    def take(self, shots: int) -> TraceSamples:
        samples, self.held = self._buffer[: self.held, :shots].swapaxes(0, 1), 0
        return TraceSamples(self._selection.name, self._selection.field, self._first, samples)


class Selector:
    """Selects entries along the last axis, by a view if they are consecutive."""

    def __init__(self, device: Device, columns: Array) -> None:
        first, count = int(columns[0]), len(columns)
        self.span = slice(first, first + count) if (np.diff(columns) == 1).all() else None
        self.index = None if self.span else device.xp.asarray(columns.astype(np.int64))

    def __call__(self, states: DeviceArray) -> DeviceArray:
        return states[..., self.span] if self.span else states.take(self.index, axis=-1)


class Bases:
    """Holds each basis on the device once, however many outputs use it."""

    def __init__(self, device: Device, panel_rows: int | None) -> None:
        self.device, self._panel_rows = device, panel_rows
        self._operators: dict[int, tuple[Matrix, Operator]] = {}

    def operator(self, basis: Matrix) -> Operator:
        if id(basis) not in self._operators:
            self._operators[id(basis)] = basis, self.device.operator(basis, self._panel_rows)
        return self._operators[id(basis)][1]


class Reader:
    """Reads an output's values from states (time, shot, row).

    A product with a basis always takes `length` states, since its rounding depends on its shape.
    """

    def __init__(self, bases: Bases, readout: Readout, length: int = 1) -> None:
        device, self.shape, self.length = bases.device, readout.shape, length
        self.columns = Selector(device, readout.columns)
        self._basis = None if readout.basis is None else bases.operator(readout.basis)
        if self._basis:
            self._coefficients = device.states(length, len(readout.columns))
            self._product = device.states(length, readout.values)
            self._rows = None if readout.rows is None else Selector(device, readout.rows)

    def __call__(self, states: DeviceArray) -> DeviceArray:
        if not self._basis:
            return self.columns(states)
        self._coefficients[: len(states)] = self.columns(states)
        self._basis.apply(vectors(self._coefficients), vectors(self._product))
        values = self._product[: len(states)]
        return self._rows(values) if self._rows else values


class MapAccumulator:
    """The sums of one map of one field."""

    def __init__(self, blocks: BlockSequence, request: Map, readout: Readout, bases: Bases) -> None:
        self._blocks, self._request, device = blocks, request, blocks.device
        self._shape, columns, self._reader = readout.shape, readout.columns, None
        if readout.basis is not None:
            fitting = MAP_BYTES // (device.shots * readout.values * device.dtype.itemsize)
            length = max(min(fitting, blocks.length), 1)
            self._reader = Reader(bases, readout._replace(rows=None), length)
            columns = np.arange(readout.values) if readout.rows is None else readout.rows
        order = np.argsort(columns)  # neighbouring threads should read neighbouring values
        self._sorted = Selector(device, columns[order])
        self._unsort = Selector(device, np.argsort(order))
        real = np.finfo(device.dtype).dtype
        dtypes = {"peak": real, "rms": widened(real), "spectrum": widened(device.dtype)}
        shape = device.shots, request.bins, len(columns)
        self.sums = device.xp.zeros(shape, dtypes[request.kind])
        self._total, self._weights = self.sums.copy(), request.weights(device.xp)

    def add(self, since: int, step: int, sums: DeviceArray) -> None:
        """Add the present block's samples after `since` and up to `step` to `sums`."""
        blocks, kind, taken = self._blocks, self._request.kind, self._request.steps
        end, length = min(step + 1, taken.stop), (self._reader or blocks).length
        for first in range(max(since + 1, taken.start), end, length):
            stop = min(first + length, end)
            states = blocks.block[first - blocks.first : stop - blocks.first]
            states = self._reader(states) if self._reader else states
            states = states[..., self._sorted.span or slice(None)]
            weights = self._weights(first, stop) if kind == "spectrum" else None
            blocks.device.algebra.accumulate(kind, states, self._sorted.index, weights, sums)

    def total(self, since: int, step: int) -> DeviceArray:
        """Return the sums with those samples added, as (shot, bin, ...), and keep the sums."""
        self._total[...] = self.sums
        self.add(since, step, self._total)
        return self._unsort(self._total).reshape(*self.sums.shape[:2], *self._shape)
