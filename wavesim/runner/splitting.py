"""Chooses how many ranks share each shot's grid, and has the root's peers set it up too."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np

from wavesim import backends
from wavesim.errors import ScenarioError
from wavesim.mpi.communicator import BUILD, Communicator, Planning, Work
from wavesim.quantities import plural
from wavesim.runner.batches import Job
from wavesim.scenario.document import Document
from wavesim.solver.plan import DoesNotFit, Plan, PlanOptions
from wavesim.store import result_file

T = TypeVar("T")


def asked_for(scenario: Document | None) -> int | None:
    """Return `run.split`, or None if it is automatic. The planner reports any bad value."""
    table = scenario.get("run") if scenario and "operator" not in scenario else None
    size = table.get("split") if isinstance(table, dict) else None
    is_number = isinstance(size, int | float | np.integer)
    return int(size) if size and is_number and 1 <= size < 2**63 and size % 1 == 0 else None


def check_ranks(size: int | None, comm: Communicator) -> None:
    if size and comm.size % size:
        raise ScenarioError(
            f"run.split is {size}, and the job has {plural(comm.size, 'rank')}; start it with "
            f'mpirun -n {size} or a multiple of that, or set run.split = "auto"'
        )


def plan_together(
    plan: Callable[[PlanOptions], T], request: Planning, is_automatic: bool, comm: Communicator
) -> T:
    """Plan on the root and its peers. An automatic split grows until a slab fits a device.

    A size that does not divide the job, as may be that of a run which is resumed, is lowered.
    """
    sizes = [size for size in range(1, comm.size + 1) if comm.size % size == 0]
    size = max(size for size in sizes if size <= request.split)
    too_large: tuple[str, ...] = ()
    while True:
        if size > 1:
            backend = backends.choose(request.backend)[0].name
            comm.ask_peers(size, request._replace(split=size, backend=backend))
        try:
            return plan(options_for(size, request.least_batch, comm))
        except DoesNotFit as error:
            if not is_automatic or size == comm.size:
                raise
            least = max(size * error.excess, size + 1)
            size = min((larger for larger in sizes if larger >= least), default=comm.size)
            too_large = error.args
        except ScenarioError as error:  # such as slabs that would be too thin
            error.args = *too_large, *error.args
            raise


def follow_root(
    planned: Callable[[Planning], Plan], built: Callable[[Plan], Job], comm: Communicator
) -> tuple[Work | None, Job | None]:
    """Do what the root asks until its work comes, and return that if this rank has a part in it.

    Only the root's peers are asked anything, so only they have a job by then.
    """
    job = None
    while not isinstance(message := comm.receive(), Work | None):
        if isinstance(message, Planning):
            with suppress(DoesNotFit):  # the root finds the same, and may try a larger split
                plan = planned(message)
        elif message == BUILD:
            job = built(plan)
        else:
            write_model(plan, Path(message), comm)
    if job or not message:
        return message, job
    is_spare = comm.rank // message.split >= len(message.batches)
    return None if is_spare or comm.split(message.split).agreed(comm.stop_reason) else message, None


def options_for(size: int, least_batch: int, comm: Communicator) -> PlanOptions:
    return PlanOptions(ranks=comm.size // size, split=comm.split(size), least_batch=least_batch)


def write_model(plan: Plan, draft: Path, comm: Communicator) -> None:
    """Write each rank's slab of the model into a result that the root is creating."""
    if plan.split.size > 1:
        if comm.is_root:
            comm.ask_peers(plan.split.size, draft)
        with comm.open(draft) as file:
            result_file.fill_slabs(file, plan.contents)
        plan.split.barrier()
