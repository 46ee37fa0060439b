"""Copies between host and device, through pinned memory, on streams of their own."""

import itertools
import math
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import cupy
import cupyx
import numpy as np
from cupy.cuda import runtime

from wavesim.arrays import Array, DeviceArray, corner, is_mapped
from wavesim.backends import host
from wavesim.backends.cuda.streams import mark
from wavesim.split import Message, Split

_ALIGNMENT = 256  # of CuPy's own arrays; cuBLAS may take another kernel for less
_LEAST_SHARE = 2 << 20  # bytes for one thread to copy


def pinned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Allocate outside CuPy's pool, which would round up to a power of two and never free."""
    memory = cupy.cuda.PinnedMemory(max(math.prod(shape) * dtype.itemsize, 1))
    array: Array = np.ndarray(shape, dtype, cupy.cuda.PinnedMemoryPointer(memory, 0))
    array.fill(0)
    return array


class Channel:
    """Gathers into a staging buffer, which a second stream copies to pinned memory."""

    def __init__(self, size: int, direct: bool) -> None:
        self._staging = cupy.empty(size, np.uint8)
        self._pinned = cupyx.empty_pinned(1 if direct else size, np.uint8)
        self._stream = cupy.cuda.Stream(non_blocking=True)

    def send(self, array: DeviceArray, start: int, into: Array | None) -> Callable[[], Array]:
        span = slice(start, start + array.nbytes)
        staged, pinned = self._staging[span], self._pinned[span] if into is None else into
        assert pinned.nbytes == array.nbytes
        staged.view(array.dtype).reshape(array.shape)[...] = array
        self._stream.wait_event(mark())
        staged.data.copy_to_host_async(pinned.ctypes.data, array.nbytes, self._stream)
        arrived = mark(self._stream)

        def receive() -> Array:
            self._staging.device.use()  # a new thread would open a context on the first GPU
            arrived.synchronize()
            return np.asarray(pinned)

        return receive

    def __del__(self) -> None:
        if hasattr(self, "_stream"):  # the buffers must outlast the copies
            self._stream.synchronize()


class Exchange:
    """Passes device arrays between ranks: by CUDA-aware MPI, or else through pinned buffers."""

    def __init__(self, split: Split, sent: Sequence[Message], received: Sequence[Message]) -> None:
        self._split, self._sent, self._received = split, sent, received
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._outgoing, self._incoming = (
            [m._replace(values=pinned_zeros(m.values.shape, m.values.dtype)) for m in messages]
            for messages in (((), ()) if split.is_cuda_aware else (sent, received))
        )

    def start(self) -> Callable[[], None]:
        """The host must first launch the work that overlaps, so the messages wait until then."""
        return partial(self._complete, mark())

    def _complete(self, computed: Any) -> None:
        if self._split.is_cuda_aware:
            computed.synchronize()
            self._split.exchange(self._sent, self._received)()
            return
        stream = self._stream
        stream.wait_event(computed)
        for (*_, array), (*_, pinned) in zip(self._sent, self._outgoing, strict=True):
            array.data.copy_to_host_async(pinned.ctypes.data, array.nbytes, stream)
        stream.synchronize()  # which also frees the incoming buffers of the last exchange
        self._split.exchange(self._outgoing, self._incoming)()
        for (*_, array), (*_, pinned) in zip(self._received, self._incoming, strict=True):
            array.data.copy_from_host_async(pinned.ctypes.data, array.nbytes, stream)
        cupy.cuda.get_current_stream().wait_event(mark(stream))

    def __del__(self) -> None:
        self._stream.synchronize()  # the buffers must outlast the copies


class DeviceUploader:
    """Pads, converts and aligns parts that are on the device already."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._buffer = cupy.empty(shape, dtype)

    def put(self, part: DeviceArray) -> DeviceArray:
        buffer = self._buffer
        if part.shape != buffer.shape:
            buffer.fill(0)
        elif (
            part.dtype == buffer.dtype
            and part.flags.c_contiguous
            and part.data.ptr % _ALIGNMENT == 0
        ):
            return part
        if part.size:
            corner(buffer, part.shape)[...] = part
        return buffer


class HostUploader:
    """Triple buffering: one part is in use, the next crosses the bus, and a third is staged.

    Staging copies a part into pinned memory. A source that can be pinned in place needs none.
    """

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, source: Array) -> None:
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._direct = source.dtype == dtype and source.shape[1:] == shape[1:] and self._pin(source)
        self._slots = [_Slot(shape, dtype, staged=not self._direct) for _ in range(3)]
        self._turns, self._last = itertools.cycle(self._slots), self._slots[-1]
        self._cores = host.cores()
        self._threads = ThreadPoolExecutor(self._cores, "wavesim-upload")

    def put(self, part: Array) -> DeviceArray:
        self._last.used = mark()
        slot = self._last = next(self._turns)
        slot.copied.synchronize()
        pinned = part if self._direct else self._stage(part, slot.pinned)
        self._stream.wait_event(slot.used)
        if pinned.size:
            slot.array.data.copy_from_host_async(pinned.ctypes.data, pinned.nbytes, self._stream)
        slot.copied = mark(self._stream)
        cupy.cuda.get_current_stream().wait_event(slot.copied)
        if len(pinned) < len(slot.array):
            slot.array[len(pinned) :] = 0
        return slot.array

    def _stage(self, part: Array, buffer: Array) -> Array:
        """Stage a part on several threads, since one cannot keep up with the bus."""
        buffer = buffer[: len(part)]
        if part.shape != buffer.shape:
            buffer.fill(0)
        target = corner(buffer, part.shape)
        count = max(
            -(-len(part) // self._cores), _LEAST_SHARE * len(part) // max(part.nbytes, 1), 1
        )
        shares = (slice(first, first + count) for first in range(0, len(part), count))
        list(self._threads.map(lambda rows: np.copyto(target[rows], part[rows], "unsafe"), shares))
        return buffer

    def _pin(self, source: Array) -> bool:
        if not source.flags.c_contiguous or is_mapped(source) or source.nbytes > host.free_memory():
            return False
        try:
            runtime.hostRegister(source.ctypes.data, source.nbytes, 0)
        except runtime.CUDARuntimeError:  # it is pinned already, or the system will not
            return bool(
                runtime.pointerGetAttributes(source.ctypes.data).type == runtime.memoryTypeHost
            )
        weakref.finalize(self, _unpin, source, self._stream).atexit = False
        return True


class _Slot:
    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, staged: bool) -> None:
        self.pinned, self.array = (
            pinned_zeros(shape if staged else (0,), dtype),
            cupy.empty(shape, dtype),
        )
        self.copied = self.used = mark()


def _unpin(source: Array, stream: Any) -> None:
    stream.synchronize()
    runtime.hostUnregister(source.ctypes.data)
