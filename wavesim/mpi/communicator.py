"""The interface through which a run talks to the other ranks, if there are any."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from wavesim.arrays import Array
from wavesim.split import ALONE, Split
from wavesim.store.result_file import ResultFile


@dataclass(frozen=True)
class Work:
    """What is left of a run, as the root rank found it."""

    attributes: Mapping[str, Any]
    backend: str
    done: Array  # steps, by shot
    batches: Sequence[range]  # of unfinished shots
    shot_steps_done: int = 0  # the steps that need not be taken again, summed over shots
    split: int = 1  # the ranks that share each batch


class Planning(NamedTuple):
    """Asks the ranks that share the root's grid, its *peers*, to plan the run with it."""

    split: int
    backend: str
    attributes: Mapping[str, Any] | None = None  # of the result, if the run is resumed
    least_batch: int = 1


# After that, the root asks them to build their steppers, and to write their part of a new result.
BUILD = "build"
Request = Planning | str | Path


class Communicator:
    """The communicator of a process on its own. The root and the workers of a job extend it."""

    rank, size, reports_outcome = 0, 1, True

    def __init__(self) -> None:
        self.stop_reason: str | None = None  # set once all ranks are to stop
        self.steps = 0  # that this process has taken, summed over shots

    @property
    def is_root(self) -> bool:
        return self.rank == 0

    @property
    def all_steps(self) -> int:
        """The steps of all ranks, by the workers' latest heartbeats."""
        return self.steps

    def request_stop(self, reason: str) -> None:
        """Ask all ranks to stop at a checkpoint. A signal handler may call it."""
        self.stop_reason = self.stop_reason or reason

    def open(self, path: Path) -> ResultFile:
        return ResultFile(path)

    def split(self, size: int) -> Split:
        """Return this rank's split, of `size` consecutive ranks. All of them must call it."""
        return ALONE

    def ask_peers(self, size: int, request: Request) -> None:
        """Send a request to the other ranks of the root's split."""

    def broadcast_work(self, work: Work) -> None:
        """Tell the workers to begin."""

    def receive(self) -> Work | Request | None:
        """Wait for the root. None means that the run has ended."""
        return None

    def schedule(self, work: Work) -> Iterator[range]:
        """Yield the batches of a split, whose first rank asks for the next one when it is free."""
        return iter(work.batches)

    def send_log(self, kind: str, message: str) -> None:
        """Pass a line to the root's logger."""

    def received_logs(self) -> Iterator[tuple[str, str]]:
        """Yield the lines that workers have sent since the last call."""
        return iter(())

    def wait(self, seconds: float) -> bool:
        """Return whether the workers finish within that time. Raise RunError if one has failed."""
        return True
