"""The ranks of a job. All of them step, and the root also schedules the batches and writes the log.

Workers talk only to the root. A worker tells the root when it leaves, for whatever reason. The root
stops the others if that was a failure, waits for them, and tells each how the run has ended.
Only the ranks of a split also talk to each other. The root tells them if one of them has failed.
"""

import itertools
import os
import queue
import threading
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from mpi4py import MPI
from mpi4py.run import set_abort_status

from wavesim.backends import host
from wavesim.errors import RunError, ScenarioError
from wavesim.mpi.communicator import Communicator, Request, Work
from wavesim.mpi.messenger import Messenger
from wavesim.mpi.shared_file import SharedFile
from wavesim.mpi.split import Abandoned, MpiSplit
from wavesim.split import ALONE, Split
from wavesim.store.result_file import ResultFile


@contextmanager
def join(folder: Path) -> Iterator[Communicator]:
    """Ranks that were given different folders get communicators of their own."""
    node = MPI.COMM_WORLD.Split_type(MPI.COMM_TYPE_SHARED)
    mine = host.allowed_cores()
    sharers = sum(bool(mine & theirs) for theirs in node.allgather(mine))
    host.local_rank = host.LocalRank(node.rank, sharers)
    node.Free()
    ranks = MPI.COMM_WORLD.Split(zlib.crc32(os.fsencode(folder.absolute())) >> 1)
    try:
        if ranks.size == 1:
            yield Communicator()
        else:
            with (_Worker if ranks.rank else _Root)(ranks) as comm:
                yield comm
    finally:
        host.local_rank = None


class _Rank(Communicator, ABC):
    def __init__(self, ranks: MPI.Comm) -> None:
        super().__init__()
        self.rank, self.size, self._ranks = ranks.rank, ranks.size, ranks
        self._splits: dict[int, MpiSplit] = {}
        self._failures: dict[int, str] = {}  # by rank
        peers = range(1, self.size) if self.is_root else [0]
        self._messenger = Messenger(ranks, peers, self._receive, lambda: self.steps)

    def __enter__(self) -> "_Rank":
        self._messenger.open()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            outcome = self._leave(error and _portable(error))
            self._messenger.close()
        except BaseException:
            set_abort_status(1)  # the others cannot know that this one has gone
            raise
        if outcome and (not error or _portable(error) is error):  # a bug keeps its traceback
            raise outcome

    def request_stop(self, reason: str) -> None:
        if not self.stop_reason:
            self.stop_reason = reason
            self._messenger.send_all("stop", reason)

    def open(self, path: Path) -> ResultFile:
        return SharedFile(path)

    def split(self, size: int) -> Split:
        if size > 1 and size not in self._splits:
            first = self.rank // size * size
            group = self._ranks.group.Incl(range(first, first + size))
            self._splits[size] = MpiSplit(cast(MPI.Intracomm, self._ranks).Create_group(group))
            self._tell_splits()
        return self._splits.get(size, ALONE)

    def _has_failed(self, rank: int, cause: str) -> None:
        self._failures.setdefault(rank, cause)
        self._tell_splits()

    def _tell_splits(self) -> None:
        for size, split in list(self._splits.items()):
            for rank, cause in list(self._failures.items()):
                if rank // size == self.rank // size:
                    split.fail(cause)

    @abstractmethod
    def _receive(self, rank: int, message: tuple[Any, ...]) -> None:
        """Handle a message, on the messenger's thread."""

    @abstractmethod
    def _leave(self, error: BaseException | None) -> BaseException | None:
        """Return the error that ended the run, if there was one."""


class _Root(_Rank):
    def __init__(self, ranks: MPI.Comm) -> None:
        super().__init__(ranks)
        self._batch_numbers = itertools.count()
        self._steps_of = dict.fromkeys(range(1, self.size), 0)
        self._working, self._all_left = set(self._steps_of), threading.Event()
        self._logs: queue.SimpleQueue[tuple[str, str]] = queue.SimpleQueue()
        self._failure: str | None = None

    @property
    def all_steps(self) -> int:
        return self.steps + sum(self._steps_of.values())

    def ask_peers(self, size: int, request: Request) -> None:
        for rank in range(1, size):
            self._messenger.send(rank, "answer", request)

    def broadcast_work(self, work: Work) -> None:
        # Each split begins with the batch of its number.
        self._batch_numbers = itertools.count(self.size // work.split)
        self._messenger.send_all("answer", work)

    def schedule(self, work: Work) -> Iterator[range]:
        yield work.batches[0]
        while (number := next(self._batch_numbers)) < len(work.batches):
            yield work.batches[number]

    def received_logs(self) -> Iterator[tuple[str, str]]:
        with suppress(queue.Empty):
            while True:
                yield self._logs.get_nowait()

    def wait(self, seconds: float) -> bool:
        if (finished := self._all_left.wait(seconds)) and self._failure:
            raise RunError(self._failure)
        return finished

    def _receive(self, rank: int, message: tuple[Any, ...]) -> None:
        match message:
            case "alive", steps:
                self._steps_of[rank] = steps
            case ("free",):
                self._messenger.send(
                    rank, "answer", None if self.stop_reason else next(self._batch_numbers)
                )
            case "log", kind, line:
                self._logs.put((kind, f"rank {rank}: {line}"))
            case "stop", reason:
                self.request_stop(reason)
            case "left", steps, error:
                self._steps_of[rank] = steps
                _abort_if_abandoned(error)
                self._dismiss(rank, error and f"rank {rank}: {str(error) or 'interrupted'}")
            case "lost", cause:
                self._dismiss(rank, cause)

    def _dismiss(self, rank: int, failure: str | None) -> None:
        if failure:
            self._failure = self._failure or failure
            self.request_stop(f"rank {rank} has failed")
            self._has_failed(rank, self._failure)
            self._messenger.send_all("failed", rank)
        self._working.discard(rank)
        if not self._working:
            self._all_left.set()

    def _leave(self, error: BaseException | None) -> BaseException | None:
        self.request_stop("rank 0 has failed" if error else "the run has ended")
        if error:
            _abort_if_abandoned(error)
            self._messenger.send_all("failed", 0)
        self._messenger.send_all("answer", None)  # to those who still wait for work
        self._all_left.wait()
        self._messenger.send_all("end", error)
        return None


class _Worker(_Rank):
    reports_outcome = False

    def __init__(self, ranks: MPI.Comm) -> None:
        super().__init__(ranks)
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._outcome: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def receive(self) -> Work | Request | None:
        return cast(Work | Request | None, self._answers.get())

    def schedule(self, work: Work) -> Iterator[range]:
        number = self.rank // work.split
        while number is not None and number < len(work.batches):
            yield work.batches[number]
            self._messenger.send(0, "free")
            number = self._answers.get()

    def send_log(self, kind: str, message: str) -> None:
        self._messenger.send(0, "log", kind, message)

    def _receive(self, rank: int, message: tuple[Any, ...]) -> None:
        match message:
            case "answer", answer:
                self._answers.put(answer)
            case "stop", reason:
                self.stop_reason = self.stop_reason or reason
            case "failed", failed:
                self._has_failed(failed, f"rank {failed} has failed")
            case "end", error:
                self._outcome.put(error)
            case "lost", cause:
                self.stop_reason, self.reports_outcome = cause, True
                self._has_failed(self.rank, cause)  # no word of the others can come any more
                self._answers.put(None)
                self._outcome.put(RunError(cause))

    def _leave(self, error: BaseException | None) -> BaseException | None:
        self._messenger.send(0, "left", self.steps, error)
        return self._outcome.get()


def _abort_if_abandoned(error: BaseException | None) -> None:
    """At the exit, MPI might wait for its messages. The root aborts, once it has told the user."""
    if isinstance(error, Abandoned):
        set_abort_status(1)


def _portable(error: BaseException) -> BaseException:
    """Return an error that can be pickled, for another rank."""
    if isinstance(error, ScenarioError | RunError | KeyboardInterrupt):
        return error
    return RunError(f"{type(error).__name__}: {error}")
