"""Matrices, state buffers and input samples on the device."""

import numpy as np

from wavesim.arrays import PIECE_BYTES, Array, DeviceArray, Matrix, round_up, to_host
from wavesim.backends.base import Backend, Operator, upload
from wavesim.matrix.linalg import array_module, is_matrix_free, is_sparse

_RESIDENT_BYTES = 64 << 20  # larger inputs stream in while the steps go on
_STAGED_BYTES = 512 << 20  # a larger matrix is uploaded fastest by threads, through pinned buffers


class Device:
    """A back end, and the type and number of shots that one run computes with."""

    def __init__(self, backend: Backend, dtype: np.dtype, shots: int) -> None:
        self.backend, self.algebra, self.xp = backend, backend.algebra(), backend.xp
        self.dtype, self.shots = dtype, shots

    def states(self, steps: int, width: int, shots: int | None = None) -> DeviceArray:
        """Return zeros as (step, shot, row). Each state starts on a cache line, for speed."""
        shape = steps, shots or self.shots, round_up(width, 32) if width > 32 else width
        return self.xp.zeros(shape, self.dtype)[..., :width]

    def stack(self, matrix: Array, dtype: np.dtype | None = None) -> DeviceArray:
        """Upload dense blocks in their own memory order. The CPU uses a mapped file in place."""
        dtype = self.dtype if dtype is None else dtype
        if matrix.strides[1] < matrix.strides[2] and min(matrix.shape[1:]) > 1:
            return self.stack(matrix.mT, dtype).swapaxes(1, 2)
        if self.xp is np and matrix.dtype == dtype and matrix.flags.c_contiguous:
            return matrix
        target = self.xp.empty(matrix.shape, dtype)
        if self.xp is np or len(matrix) > 1 or target.nbytes < _STAGED_BYTES:
            upload(self.backend, target, matrix)
            return target
        rows = max(PIECE_BYTES // target[0, 0].nbytes, 1)
        uploader = self.algebra.uploader((rows, matrix.shape[2]), dtype, matrix[0])
        for first in range(0, matrix.shape[1], rows):
            part = matrix[0, first : first + rows]
            target[0, first : first + rows] = uploader.put(part)[: len(part)]
        return target

    def operator(self, matrix: Matrix, panel_rows: int | None = None) -> Operator:
        if is_matrix_free(matrix):
            return Matvec(self, matrix)
        if is_sparse(matrix):
            return self.algebra.sparse(matrix, self.dtype)
        if panel_rows and len(matrix) == 1:
            return Panels(self, matrix[0], panel_rows)
        return Dense(self, self.stack(matrix))


class Dense:
    """A dense block-diagonal matrix on the device, as (block, row, column)."""

    def __init__(self, device: Device, stack: DeviceArray) -> None:
        self._algebra, self.stack = device.algebra, stack

    def apply(self, x: DeviceArray, out: DeviceArray, *, add: bool = False) -> None:
        self._algebra.multiply(self.stack, x, out, add)


class Panels:
    """A matrix that is larger than the device, and passes through it some rows at a time."""

    def __init__(self, device: Device, matrix: Array, rows: int) -> None:
        self._algebra, self._matrix, self._rows = device.algebra, matrix, rows
        self._uploader = device.algebra.uploader((rows, matrix.shape[1]), device.dtype, matrix)

    def apply(self, x: DeviceArray, out: DeviceArray, *, add: bool = False) -> None:
        for first in range(0, len(self._matrix), self._rows):
            rows = self._matrix[first : first + self._rows]
            panel = self._uploader.put(rows)[None, : len(rows)]
            self._algebra.multiply(panel, x, out[:, first : first + len(rows)], add)


class Matvec:
    """A LinearOperator. Its vectors are copied to the host or the GPU, wherever it works."""

    def __init__(self, device: Device, operator: Matrix) -> None:
        self._xp, self._own, self._operator = device.xp, array_module(operator), operator

    @np.errstate(over="ignore", invalid="ignore")  # it is found when the state blows up
    def apply(self, x: DeviceArray, out: DeviceArray, *, add: bool = False) -> None:
        own, times = self._own, self._times
        for vector, row in zip(to_host(x) if own is np else own.asarray(x), out, strict=True):
            product = to_host(times(vector)) if self._xp is np else self._xp.asarray(times(vector))
            row[...] = row + product if add else product

    def _times(self, vector: DeviceArray) -> DeviceArray:
        if vector.dtype.kind == "c" and self._operator.dtype.kind != "c":  # it may take only reals
            return self._times(vector.real) + 1j * self._times(vector.imag)
        return self._operator.matvec(vector.copy()).ravel()


def is_streamed(samples: DeviceArray) -> bool:
    return isinstance(samples, np.ndarray) and samples.nbytes > _RESIDENT_BYTES


class InputWindow:
    """Brings `count` samples of an input (time, shot or one for all, input) to the device."""

    def __init__(self, device: Device, samples: DeviceArray, count: int) -> None:
        streamed = is_streamed(samples)
        if isinstance(samples, np.ndarray) and not streamed:
            samples = device.xp.asarray(samples.astype(device.dtype, copy=False))
        self._samples, self.count = samples, count
        shape = count, device.shots, samples.shape[2]
        self._uploader = device.algebra.uploader(shape, device.dtype, samples)
        self._broadcast = np.broadcast_to if streamed else device.xp.broadcast_to

    def read(self, first: int, shots: range) -> DeviceArray:
        """Return the samples from `first` on, which are zero after the input's end."""
        part = self._samples[first : first + self.count]
        if part.shape[1] > 1:
            part = part[:, shots.start : shots.stop]
        elif len(shots) > 1:
            part = self._broadcast(part, (len(part), len(shots), part.shape[2]))
        return self._uploader.put(part)


def vectors(states: DeviceArray) -> DeviceArray:
    """View an array (step, shot, row) as a matrix with one state in each row."""
    return states.reshape(-1, states.shape[-1])
