"""Takes arrays off the device and writes them, while the steps go on."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from wavesim.arrays import PIECE_BYTES, Array, DeviceArray, pieces, round_up
from wavesim.backends.base import Backend

Sink = Callable[[int, Array], None]  # takes a position in bytes, and the bytes for it

_ALIGNMENT = 256
_MOST_WAITING = 256


class _InFlight(NamedTuple):
    start: int
    stop: int
    job: Future[None]


class Writer:
    """Arrays pass through a fixed ring, so a slow disk slows the loop and memory stays flat.

    One thread writes, in order. Another waits for the disk, so that syncing holds up no writes.
    After a failure in either, no later job runs, and the next call raises the error.
    """

    def __init__(self, backend: Backend, size: int) -> None:
        self._channel, self._size, self._head = backend.channel(size), size, 0
        self._in_flight: deque[_InFlight] = deque()
        self._writing = ThreadPoolExecutor(1, "wavesim-write")
        self._syncing = ThreadPoolExecutor(1, "wavesim-sync")
        self._last_sync: Future[None] | None = None
        self._error: BaseException | None = None

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error and not isinstance(error, Exception):
            self._error = error  # the user wants out now; what is not committed does not count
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

    def send(self, array: DeviceArray, sink: Sink, position: int = 0) -> None:
        """Gives `sink` the bytes of `array` as it is now, in C order, from `position` on."""
        for piece in pieces(array, min(PIECE_BYTES, self._size // 2)):
            part = array[piece]
            start = self._reserve(part.nbytes)
            receive = self._channel.send(part, start)
            job = self._writing.submit(self._guard, _deliver, receive, sink, position)
            self._in_flight.append(_InFlight(start, self._head, job))
            position += part.nbytes

    def afterwards(self, job: Callable[[], None]) -> None:
        """Runs `job` once all that has been sent is written."""
        self.check()
        written = self._writing.submit(lambda: None)

        def when_written() -> None:
            written.result()
            self._guard(job)

        self._last_sync = self._syncing.submit(when_written)

    def wait(self) -> None:
        """For all that `afterwards` was given."""
        if self._last_sync:
            self._last_sync.result()
        self.check()

    def _reserve(self, count: int) -> int:
        start = self._head if self._head + count <= self._size else 0
        self._head = round_up(start + count, _ALIGNMENT)
        waiting = self._in_flight
        while waiting and (
            waiting[0].job.done()
            or len(waiting) > _MOST_WAITING
            or any(each.start < self._head and start < each.stop for each in waiting)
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


def _deliver(receive: Callable[[], Array], sink: Sink, position: int) -> None:
    sink(position, receive())
