"""What the environment says of the MPI job that this process is part of, if any."""

import os
from pathlib import Path

from wavesim.errors import ScenarioError

# Where launchers tell a process the size of its job. Slurm's comes last, since mpirun may use
# srun to reach the nodes. SLURM_NTASKS would not do: a batch script has it without any launcher.
_SIZES = ("OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")

may_fork = False  # true if wavesim is the whole program, and no rank of an MPI job

IF_SLOW = "if it was only slow, set WAVESIM_RANK_TIMEOUT to more seconds"


def size() -> int | None:
    """Return the number of processes that were started together, or None if only MPI can tell."""
    hydra = "MPI_LOCALNRANKS" in os.environ  # the launcher of MPICH and Intel MPI
    if hydra and "PMI_PORT" in os.environ:  # mpiexec -pmi-port
        return None
    names = list(_SIZES)
    if _in_slurm_shell():  # ignore the size of the shell's own step
        names.remove("SLURM_STEP_NUM_TASKS")
        if "PMI_JOBID" in os.environ and not hydra:  # from srun --mpi=pmi2
            names.remove("PMI_SIZE")
    return next(filter(None, map(_number, names)), 1)


def least_size() -> int:
    """Return a lower bound on the number of processes, for a launcher that gives no size."""
    return max(_number("MPI_LOCALNRANKS"), _number("PMI_ID") + 1)


def timeout() -> int:
    """Return the seconds for which a rank may be silent."""
    given = os.environ.get("WAVESIM_RANK_TIMEOUT", "120")
    if not (given.isdecimal() and int(given)):
        raise ScenarioError(f"WAVESIM_RANK_TIMEOUT is {given!r}; give a whole number of seconds")
    return int(given)


def _in_slurm_shell() -> bool:
    """Return whether this process was started from the shell of `srun --pty`, and not by srun.

    The tasks of a further srun inherit SLURM_PTY_PORT, but their input is never a terminal.
    """
    task = _number("SLURM_TASK_PID")
    if "SLURM_PTY_PORT" not in os.environ or task == os.getpid():
        return False
    try:
        return Path(f"/proc/{task}/fd/0").readlink().parent == Path("/dev/pts")
    except OSError:  # a container may hide the task
        return os.isatty(0)


def _number(name: str) -> int:
    given = os.environ.get(name, "")
    return int(given) if given.isdecimal() else 0
