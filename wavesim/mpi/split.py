"""The ranks that share one grid. They depend on each other, so one's failure ends every wait."""

import ctypes
import os
import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from mpi4py import MPI
from mpi4py.util import pkl5

from wavesim.arrays import Array
from wavesim.errors import RunError
from wavesim.mpi.shared_file import ParallelFile
from wavesim.split import Message, Split

T = TypeVar("T")

_BUSY_SECONDS, _POLL_SECONDS = 0.05, 0.001  # a wait spins at first, and then leaves its core
_HALO_SECONDS = 2.0  # halos spin longer, as MPI may move a large message only when polled
_LATE_POLLS = 1000  # after a failure, so that all ranks reach an error which they have in common
_OBJECTS = 9  # the tag of their messages


class Abandoned(RunError):
    """A rank has stopped waiting for one that failed. Its messages are still under way."""


class MpiSplit(Split):
    has_peers = True

    def __init__(self, ranks: MPI.Intracomm, is_background: bool = False) -> None:
        self.rank, self.size, self._ranks = ranks.rank, ranks.size, ranks
        self._background = self if is_background else MpiSplit(ranks.Dup(), True)
        self._busy_seconds = 0 if is_background else _BUSY_SECONDS
        self._failure: str | None = None
        self._abandoned: list[object] = []  # requests, which keep their buffers alive

    @cached_property
    def is_cuda_aware(self) -> bool:  # type: ignore[override]
        """Open MPI and MPICH tell it by this function, which mpi4py does not wrap."""
        query = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", None)
        return all(self.allgather(bool(query and query())))

    @property
    def background(self) -> Split:
        return self._background

    def fail(self, cause: str) -> None:
        """End the present wait and all later ones. Any thread may call it."""
        self._failure = self._background._failure = self._failure or cause

    def allgather(self, value: T) -> list[T]:
        return self.alltoall([value] * self.size)

    def alltoall(self, values: Sequence[T]) -> list[T]:
        """Pass messages, since the collectives on objects cannot be polled."""
        ranks, found = pkl5.Intracomm(self._ranks), list(values)  # which has no limit of 2 GB
        others = [(self.rank + k) % self.size for k in range(1, self.size)]
        requests = [ranks.isend(values[rank], rank, _OBJECTS) for rank in others]
        for rank in reversed(others):
            message = self._wait(partial(ranks.improbe, rank, _OBJECTS), requests)
            request = message.irecv()
            found[rank] = self._wait(partial(_received, request), [request, *requests])[0]
        self._wait(lambda: pkl5.Request.testall(requests)[0], requests)
        return found

    def exchange(self, sent: Sequence[Message], received: Sequence[Message]) -> Callable[[], None]:
        requests = [self._ranks.Irecv(values, peer, tag) for peer, tag, values in received]
        requests += [self._ranks.Isend(values, peer, tag) for peer, tag, values in sent]

        def wait() -> None:
            self._wait(partial(MPI.Request.Testall, requests), requests, _HALO_SECONDS)

        return wait

    def write_at(self, path: Path, data: Array, position: int) -> None:
        with ParallelFile(path) as file:
            file.write_at(data, position)

    def _wait(self, poll: Callable[[], T | None], requests: Sequence[object], busy: float = 0) -> T:
        """Poll until it gives something true. What a failed rank has sent may still arrive."""
        start, late = time.monotonic(), 0
        while not (found := poll()):
            if time.monotonic() - start < (busy or self._busy_seconds):
                os.sched_yield()
                continue
            time.sleep(_POLL_SECONDS)
            if self._failure and (late := late + 1) > _LATE_POLLS:
                self._abandoned += requests
                raise Abandoned(self._failure)
        return found


def _received(request: pkl5.Request) -> list[Any]:
    is_complete, value = request.test()
    return [value] * is_complete
