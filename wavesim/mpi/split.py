"""The ranks that share one grid. They depend on each other, so one's failure ends every wait."""

import ctypes
import os
import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

from mpi4py import MPI
from mpi4py.util import pkl5

from wavesim.arrays import Array
from wavesim.errors import RunError
from wavesim.mpi.shared_file import ParallelFile
from wavesim.split import Message, Split

T = TypeVar("T")

_BUSY_SECONDS, _POLL_SECONDS = 0.05, 0.001  # a wait spins at first, and then leaves its core


class Abandoned(RunError):
    """A rank has stopped waiting for one that failed. Its messages are still under way."""


class MpiSplit(Split):
    has_peers = True

    def __init__(self, ranks: MPI.Intracomm, is_background: bool = False) -> None:
        self.rank, self.size, self._ranks = ranks.rank, ranks.size, ranks
        self._background = self if is_background else MpiSplit(ranks.Dup(), True)
        self._busy_seconds = 0 if is_background else _BUSY_SECONDS
        self._failure: str | None = None
        self._abandoned: list[MPI.Request] = []  # which keep their buffers alive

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
        self._wait([self._ranks.Ibarrier()])  # the collectives on objects cannot be polled
        return self._ranks.allgather(value)

    def alltoall(self, values: Sequence[T]) -> list[T]:
        self._wait([self._ranks.Ibarrier()])
        others = [None if rank == self.rank else value for rank, value in enumerate(values)]
        found = pkl5.Intracomm(self._ranks).alltoall(others)  # which has no limit of 2 GB
        found[self.rank] = values[self.rank]
        return found

    def exchange(self, sent: Sequence[Message], received: Sequence[Message]) -> Callable[[], None]:
        requests = [self._ranks.Irecv(values, peer, tag) for peer, tag, values in received]
        requests += [self._ranks.Isend(values, peer, tag) for peer, tag, values in sent]
        return partial(self._wait, requests)

    def write_at(self, path: Path, data: Array, position: int) -> None:
        with ParallelFile(path) as file:
            file.write_at(data, position)

    def _wait(self, requests: list[MPI.Request]) -> None:
        busy_until = time.monotonic() + self._busy_seconds
        while not MPI.Request.Testall(requests):
            if self._failure:
                self._abandoned += requests
                raise Abandoned(self._failure)
            if time.monotonic() < busy_until:
                os.sched_yield()
            else:
                time.sleep(_POLL_SECONDS)
