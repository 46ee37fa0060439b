"""Ties the sources and receivers of one shot to the grid.

A step kernel sees neither points nor wavelets. It reads *drives* at the few vectors that are
marked as driven, and copies out *taps* at those marked as tapped. Two sparse products around
a whole chunk of steps turn wavelets into drives and taps into traces. So a step is one launch,
and nothing in it depends on the time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, DeviceArray
from wavesim.backends.base import Backend, Kernels
from wavesim.kernels.layout import MARK_VECTORS
from wavesim.kernels.program import MOST_STEPS, Program
from wavesim.physics.interpolation import footprint
from wavesim.physics.terms import Equation
from wavesim.steppers.base import Recorded

_CHUNK_BYTES = 32 << 20
_TRACE_BYTES = 2 << 20  # small, so that traces leave while later ones are computed


@dataclass(frozen=True)
class Sources:
    """Point k adds strength[k] × signals[step, signal[k]] to the drive of this kind."""

    kind: str
    positions: Array  # (point, axis)
    strength: Array
    signal: Array
    signals: Array


@dataclass(frozen=True)
class Receivers:
    name: str
    positions: Array  # (point, axis)
    fields: Sequence[str]
    every_steps: int


class Coupling:
    def __init__(
        self,
        backend: Backend,
        kernels: Kernels,
        program: Program,
        sources: Sequence[Sources],
        receivers: Sequence[Receivers],
    ) -> None:
        layout, equation, xp = program.layout, program.equation, backend.xp
        self._lanes, self._fields = layout.lanes, list(equation.units)
        driven = _Marked(program, [each.positions for each in sources], inject=True)
        tapped = _Marked(program, [each.positions for each in receivers], inject=False)
        marks = np.zeros((layout.marks, 4), np.uint32)
        driven.mark(marks[:, :2])
        tapped.mark(marks[:, 2:])
        self._marks, self._tapped = xp.asarray(marks), xp.asarray(tapped.vectors)

        drives, taps = len(equation.drives) * driven.cells, len(self._fields) * tapped.cells
        size = layout.dtype.itemsize
        self.chunk = _steps_within(_CHUNK_BYTES, (drives + taps) * size, MOST_STEPS)
        self._drives = xp.zeros((self.chunk, drives), layout.dtype)
        self._taps = xp.zeros((self.chunk, len(self._fields), tapped.cells), layout.dtype)
        self.arguments = [
            *map(backend.address, (self._marks, self._drives, self._taps)),
            *(len(driven.vectors), drives, len(tapped.vectors), taps),
        ]

        self._spread = None
        if sources:
            self._signals = xp.asarray(np.hstack([s.signals for s in sources], dtype=layout.dtype))
            spread = [
                _spreading(equation, *pair) for pair in zip(sources, driven.weights, strict=True)
            ]
            self._spread = _Matrix(backend, kernels, scipy.sparse.hstack(spread), layout.dtype)

        traced = sum(len(r.positions) * len(r.fields) * size / r.every_steps for r in receivers)
        self.longest_burst = max(_steps_within(_TRACE_BYTES, traced, 1 << 16), self.chunk)
        self._recorders = []
        for each, weights in zip(receivers, tapped.weights, strict=True):
            samples = self.longest_burst // each.every_steps + 1
            buffers = xp.zeros((len(each.fields), samples, len(each.positions)), layout.dtype)
            gather = _Matrix(backend, kernels, weights, layout.dtype)
            self._recorders.append(_Recorder(each, gather, buffers))

    def drive(self, step: int, count: int) -> None:
        """Prepares the drives of the `count` steps that follow `step`."""
        if self._spread:
            self._spread.multiply(self._signals[step : step + count], self._drives[:count])

    def record(self, step: int, count: int) -> None:
        """Turns the taps of the `count` steps that followed `step` into trace samples."""
        for recorder in self._recorders:
            every = recorder.receivers.every_steps
            due = self._taps[-(step + 1) % every : count : every]
            if recorder.held == 0:
                recorder.first = step // every + 1
            rows = slice(recorder.held, recorder.held + len(due))
            for name, buffer in zip(recorder.receivers.fields, recorder.buffers, strict=True):
                recorder.weights.multiply(due[:, self._fields.index(name)], buffer[rows])
            recorder.held += len(due)

    def record_start(self, arrays: Mapping[str, DeviceArray]) -> None:
        """Records sample zero, which no step has tapped."""
        for number, name in enumerate(self._fields):
            self._taps[0, number] = arrays[name].reshape(-1, self._lanes)[self._tapped].ravel()
        self.record(-1, 1)

    def clear(self) -> None:
        for recorder in self._recorders:
            recorder.held = 0

    def traces(self) -> list[Recorded]:
        return [
            Recorded(each.receivers.name, name, each.first, buffer[None, : each.held])
            for each in self._recorders
            if each.held
            for name, buffer in zip(each.receivers.fields, each.buffers, strict=True)
        ]


class _Marked:
    """The vectors that some groups of points touch, and each group's (point, cell) weights."""

    def __init__(self, program: Program, groups: list[Array], *, inject: bool) -> None:
        layout, lanes = program.layout, program.layout.lanes
        signs = program.equation.image_signs
        prints = [footprint(layout.grid, points, signs, inject=inject) for points in groups]
        offsets = [layout.offsets(each.cell) for each in prints]
        self.vectors = np.unique(np.concatenate([np.empty(0, np.int64), *offsets]) // lanes)
        self.cells = len(self.vectors) * lanes
        self.weights = [
            scipy.sparse.csr_array(
                (
                    each.weight,
                    (each.point, self.vectors.searchsorted(at // lanes) * lanes + at % lanes),
                ),
                shape=(len(points), self.cells),
            )
            for points, each, at in zip(groups, prints, offsets, strict=True)
        ]

    def mark(self, table: Array) -> None:
        """Fills the two columns of the marks table: the bits, and the first vector's number."""
        run, bit = np.divmod(self.vectors, MARK_VECTORS)
        runs, first = np.unique(run, return_index=True)
        table[runs, 0] = np.add.reduceat(1 << bit, first)
        table[runs, 1] = first


class _Matrix:
    """A sparse matrix on the device, whose rows are summed in a fixed order."""

    def __init__(
        self, backend: Backend, kernels: Kernels, entries: scipy.sparse.sparray, dtype: np.dtype
    ) -> None:
        entries = entries.tocsr().sorted_indices()
        parts = (entries.indptr, np.int64), (entries.indices, np.int64), (entries.data, dtype)
        self._arrays = [backend.xp.asarray(part.astype(kind)) for part, kind in parts]
        self._address, self._kernels = backend.address, kernels

    def multiply(self, vectors: DeviceArray, out: DeviceArray) -> None:
        """Each row of `out` becomes the product with that row of `vectors`."""
        if out.size:
            addresses = map(self._address, [*self._arrays, vectors, out])
            strides = (each.strides[0] // each.itemsize for each in (vectors, out))
            product = np.array([*addresses, out.shape[1], len(out), *strides], np.uint64)
            self._kernels.multiply(product, out.size)


@dataclass
class _Recorder:
    receivers: Receivers
    weights: _Matrix
    buffers: DeviceArray  # (field, sample, receiver)
    first: int = 0
    held: int = 0


def _spreading(
    equation: Equation, sources: Sources, weights: scipy.sparse.sparray
) -> scipy.sparse.sparray:
    """From the signals of some sources to the driven cells of every kind."""
    points = np.arange(len(sources.positions))
    shape = len(points), sources.signals.shape[1]
    emits = scipy.sparse.csr_array((sources.strength, (points, sources.signal)), shape=shape)
    kinds = [[float(kind == sources.kind)] for kind in equation.drives]
    return scipy.sparse.kron(kinds, weights.T @ emits, format="coo")


def _steps_within(budget: int, bytes_per_step: float, most: int) -> int:
    """A power of two, so that few different graphs are needed."""
    return 1 << int(min(max(budget / max(bytes_per_step, 1), 1), most)).bit_length() - 1
