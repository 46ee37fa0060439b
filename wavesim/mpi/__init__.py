"""Shares a run among the ranks of an MPI job. Only such a job imports mpi4py."""

import math
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from wavesim import launcher
from wavesim.errors import ScenarioError
from wavesim.mpi.communicator import Communicator

__all__ = ["Communicator", "join", "reports_outcome"]

_ALONE = "or add --no-mpi if each process is meant to run by itself"
_WATCHDOG = """
import os, select, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
if not select.select([sys.stdin], [], [], int(sys.argv[1]))[0]:
    print(sys.argv[2], file=sys.stderr, flush=True)
    os.kill(os.getppid(), signal.SIGKILL)
"""

_latest = Communicator()


def reports_outcome() -> bool:
    """Return whether this process is the one to tell the user how its latest run has ended."""
    return _latest.reports_outcome


@contextmanager
def join(folder: Path | None, mpi: bool) -> Iterator[Communicator]:
    """Yield a communicator. With `mpi` it spans the ranks that were started on `folder`."""
    global _latest
    _latest, size = Communicator(), launcher.size() if mpi else 1
    if size == 1:
        yield _latest
        return
    if folder is None:
        raise ScenarioError("the ranks of an MPI job write to one run folder; give an output")
    with ExitStack() as stack:
        with _deadline():
            _check_mpi(size)
            from wavesim.mpi import job

            _latest = stack.enter_context(job.join(folder))
        yield _latest


@contextmanager
def _deadline() -> Iterator[None]:
    """Time the start from a watchdog process, since no Python runs while MPI waits for a rank."""
    seconds = launcher.timeout()
    message = f"error: a rank has not joined the job in {seconds} s; {launcher.IF_SLOW}"
    command = sys.executable, "-IS", "-c", _WATCHDOG, str(seconds), message
    with subprocess.Popen(command, stdin=subprocess.PIPE):  # it leaves when its input closes
        yield


def _check_mpi(size: int | None) -> None:
    least = size or launcher.least_size()
    started = f"a launcher has started {size or f'{least} or more'} processes"
    try:
        from mpi4py import MPI
    except ModuleNotFoundError:
        raise ScenarioError(
            f"{started}, but mpi4py is not installed; "
            f"run pip install '.[mpi]' in wavesim's folder, {_ALONE}"
        ) from None
    except (ImportError, RuntimeError, OSError) as error:
        raise ScenarioError(
            f"{started}, but mpi4py finds no MPI library ({str(error).splitlines()[0]}); "
            f"load the launcher's MPI module, {_ALONE}"
        ) from None
    library = " ".join(MPI.Get_library_version().split()[:3]).rstrip(",")
    if not least <= MPI.COMM_WORLD.size <= (size or math.inf):
        raise ScenarioError(
            f"{started}, but MPI sees {MPI.COMM_WORLD.size}, so each would run every shot. "
            f"mpi4py uses {library}; use that library's mpirun, or give srun the --mpi that "
            f"suits it, {_ALONE}"
        )
    if MPI.Query_thread() < MPI.THREAD_MULTIPLE:
        raise ScenarioError(f"{library} does not offer MPI_THREAD_MULTIPLE; use a build that does")
