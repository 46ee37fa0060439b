"""Shares the shots of a run among the ranks of an MPI job. Only such a job imports mpi4py."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wavesim.errors import ScenarioError
from wavesim.ranks.team import Team

__all__ = ["Team", "join", "speaks"]

# Where launchers tell a process the size of its job. Slurm's comes last, since mpirun may use
# srun to reach the nodes. SLURM_NTASKS would not do: a batch script has it without any launcher.
_SIZES = ("OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_ALONE = "or add --no-mpi if each process is meant to run by itself"

_latest = Team()


def speaks() -> bool:
    """Whether this process is the one to tell the user how its latest run has ended."""
    return _latest.speaks


@contextmanager
def join(folder: Path | None, mpi: bool) -> Iterator[Team]:
    """The team of this process: with `mpi`, all those that a launcher has started on `folder`."""
    global _latest
    _latest, size = Team(), _launched() if mpi else 1
    if size == 1:
        yield _latest
        return
    if folder is None:
        raise ScenarioError("the ranks of an MPI job write to one run folder; give an output")
    _check_mpi(size)
    from wavesim.ranks import job

    with job.join(folder) as _latest:
        yield _latest


def _launched() -> int:
    """The number of processes that were started along with this one."""
    names = _SIZES[:-1] if "SLURM_PTY_PORT" in os.environ else _SIZES  # a shell from srun --pty
    sizes = (os.environ.get(name, "") for name in names)
    return max(int(next(filter(str.isdecimal, sizes), 1)), 1)


def _check_mpi(size: int) -> None:
    started = f"a launcher has started {size} processes"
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
    if MPI.COMM_WORLD.size != size:
        raise ScenarioError(
            f"{started}, but MPI sees {MPI.COMM_WORLD.size}, so each would run every shot. "
            f"mpi4py uses {library}; use that library's mpirun, or give srun the --mpi that "
            f"suits it, {_ALONE}"
        )
    if MPI.Query_thread() < MPI.THREAD_MULTIPLE:
        raise ScenarioError(f"{library} does not offer MPI_THREAD_MULTIPLE; use a build that does")
