"""Copies arrays from the device and writes them in the background, while time stepping goes on."""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from wavesim.arrays import PIECE_BYTES, Array, DeviceArray, pieces, round_up
from wavesim.backends.base import Backend
from wavesim.store.contents import Store

Sink = Callable[[int, Array], None]  # takes a position in bytes, and the bytes for it

_ALIGNMENT = 256
_MOST_WAITING = 256


class _InFlight(NamedTuple):
    start: int
    stop: int
    job: Future[None]


class Writer:
    """Writes through a fixed-size ring buffer, so a slow disk stalls the loop but costs no memory.

    One thread writes, in order. A second thread syncs to disk, so that a sync delays no writes.
    After a failure in either thread, no later job runs, and the next call raises the error.
    """

    def __init__(self, backend: Backend, size: int, store: Store) -> None:
        self._channel = backend.channel(size, direct=store.direct)
        self._store, self._size, self._head = store, size, 0
        self._in_flight: deque[_InFlight] = deque()
        self._writing = ThreadPoolExecutor(1, "wavesim-write")
        self._syncing = ThreadPoolExecutor(1, "wavesim-sync")
        self._last_sync: Future[None] | None = None
        self._error: BaseException | None = None
        self._writing.submit(int)  # starts the thread now, and not in the first burst

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error and not isinstance(error, Exception):
            self._error = error  # on an interrupt, skip the queued jobs, which are not committed
        self._writing.shutdown()
        self._syncing.shutdown()
        if not error:
            self.check()

    @property
    def syncing(self) -> bool:
        return self._last_sync is not None and not self._last_sync.done()

    def check(self) -> None:
        if self._error:
            raise self._error

    def write(self, path: str, index: tuple[int, ...], array: DeviceArray) -> None:
        """Queue `array` for writing into a variable, starting at `index` on its leading axes."""
        store, variable = self._store, self._store.variables[path]
        position = sum(i * math.prod(variable.shape[axis + 1 :]) for axis, i in enumerate(index))
        position *= variable.dtype.itemsize
        with np.errstate(over="ignore"):  # the check for a blow-up comes later
            array = array.astype(variable.dtype, copy=False)
        if store.direct:
            self._send(
                array, lambda *_: None, position, store.read(path).reshape(-1).view(np.uint8)
            )
        else:
            self._send(array, partial(store.write, path), position, None)

    def write_shots(self, path: str, shots: range, first: int, array: DeviceArray) -> None:
        """Like `write` for each shot at the index (shot, first), but in one transfer."""
        store, variable = self._store, self._store.variables[path]
        if store.direct or not array.size:
            for shot, values in zip(shots, array, strict=True):
                self.write(path, (shot, first), values)
            return
        pitch = variable.nbytes // variable.shape[0]
        origin = shots.start * pitch + first * (pitch // variable.shape[1])
        with np.errstate(over="ignore"):
            array = array.astype(variable.dtype, copy=False)
        self.send(array, strided(partial(store.write, path), origin, array[0].nbytes, pitch))

    def send(self, array: DeviceArray, sink: Sink) -> None:
        """Queue the present contents of `array` for `sink`, as bytes in C order."""
        self._send(array, sink, 0, None)

    def drain(self) -> None:
        """Wait until everything queued is written, though not necessarily synced."""
        while self._in_flight:
            self._in_flight.popleft().job.result()
        self.check()

    def afterwards(self, job: Callable[[], None]) -> None:
        """Run `job` on the sync thread, once everything queued so far is written."""
        self.check()
        written = self._writing.submit(lambda: None)

        def when_written() -> None:
            written.result()
            self._guard(job)

        self._last_sync = self._syncing.submit(when_written)

    def wait(self) -> None:
        """Wait until every job given to `afterwards` has finished."""
        if self._last_sync:
            self._last_sync.result()
        self.check()

    def _send(self, array: DeviceArray, sink: Sink, position: int, target: Array | None) -> None:
        for piece in pieces(array, min(PIECE_BYTES, self._size // 2)):
            part = array[piece]
            start = self._reserve(part.nbytes)
            into = None if target is None else target[position : position + part.nbytes]
            receive = self._channel.send(part, start, into)
            job = self._writing.submit(self._guard, _deliver, receive, sink, position)
            self._in_flight.append(_InFlight(start, self._head, job))
            position += part.nbytes

    def _reserve(self, count: int) -> int:
        start = self._head if self._head + count <= self._size else 0
        self._head = round_up(start + count, _ALIGNMENT)
        waiting = self._in_flight
        while waiting and (
            waiting[0].job.done()
            or len(waiting) > _MOST_WAITING
            or any(sent.start < self._head and start < sent.stop for sent in waiting)
        ):
            waiting.popleft().job.result()
        self.check()
        return start

    def _guard(self, job: Callable[..., None], *arguments: object) -> None:
        if self._error is None:
            try:
                job(*arguments)
            except BaseException as error:
                self._error = error


def strided(sink: Sink, origin: int, length: int, pitch: int) -> Sink:
    """Return a sink that passes its bytes on in runs of a `length`, which lie `pitch` apart."""

    def scatter(position: int, data: Array) -> None:
        while len(data):
            run, within = divmod(position, length)
            sink(origin + run * pitch + within, part := data[: length - within])
            position, data = position + len(part), data[len(part) :]

    return scatter


def _deliver(receive: Callable[[], Array], sink: Sink, position: int) -> None:
    sink(position, receive())
