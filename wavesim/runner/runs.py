"""Starts a new run, in memory or in a folder."""

import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from wavesim import launcher, mpi
from wavesim.backends import host
from wavesim.errors import ScenarioError
from wavesim.mpi.communicator import Communicator, Planning
from wavesim.planning import make_plan, result_attributes
from wavesim.quantities import size
from wavesim.runner import jobs, splitting
from wavesim.runner.batches import BatchRun, Options, work_left
from wavesim.runner.logger import Logger
from wavesim.scenario.document import Document
from wavesim.signals import STOP_SIGNALS, DeferredSignals
from wavesim.solver.plan import Plan
from wavesim.store.contents import STEPS_DONE
from wavesim.store.folder import RunFolder
from wavesim.store.memory import MemoryStore
from wavesim.store.result import Result


def disk_needed(plan: Plan, ranks: int = 1) -> int:
    """Count the result and, for each busy rank, two checkpoints and a third being written."""
    busy = min(ranks, plan.split.size * math.ceil(plan.shots / plan.batch_size))
    return plan.contents.nbytes + 3 * busy * plan.memory.state + plan.prepared_bytes


@contextmanager
def joined(folder: Path | None, use_mpi: bool) -> Iterator[Communicator]:
    """Join the other ranks. A signal then stops all, since one that left would hang the rest."""
    numbers = STOP_SIGNALS if use_mpi and launcher.size() != 1 else ()
    with DeferredSignals(numbers) as deferred, mpi.join(folder, use_mpi) as comm:
        deferred.report_to(comm.request_stop)
        yield comm


def in_memory(scenario: Document, options: Options) -> Result:
    splitting.check_ranks(splitting.asked_for(scenario), options.comm)
    plan = make_plan(scenario, options.backend)
    if plan.contents.nbytes > (free := host.free_memory()):
        raise ScenarioError(
            f"the result takes {size(plan.contents.nbytes)}, and {size(free)} of memory is free; "
            "give an output folder, or take fewer snapshots"
        )
    logger = Logger(options.quiet)
    if not (job := jobs.build_job(plan, options, logger, jobs.preparation_for(options))):
        return Result(MemoryStore(plan.contents, result_attributes(plan, plan.choices)))
    pinned = plan.memory.pinned_result and plan.contents.nbytes < free // 4  # it cannot be swapped
    with jobs.as_run_errors(plan, logger):
        attributes = result_attributes(plan, job.built.choices)
        zeros = job.built.stepper.backend.host_zeros if pinned else None
        store = MemoryStore(plan.contents, attributes, zeros)
        jobs.introduce(job)
        work = work_left(plan, attributes, store.read(STEPS_DONE).copy(), {})
        try:
            with DeferredSignals([signal.SIGINT]) as deferred:
                deferred.report_to(options.comm.request_stop)
                return Result(store, BatchRun(job, work, store, None).run_batches())
        except KeyboardInterrupt as interrupt:
            interrupt.result = Result(store)  # type: ignore[attr-defined]
            interrupt.add_note("what was computed is kept in sys.last_value.result")
            raise


def start(scenario: Document, folder: RunFolder, overwrite: bool, options: Options) -> None:
    with jobs.as_bad_folder(folder):
        folder.check_idle()
        folder.check_vacant(overwrite)
        splitting.check_ranks(asked := splitting.asked_for(scenario), options.comm)
        planner = partial(make_plan, scenario, options.backend)
        request = Planning(asked or 1, options.backend)
        plan = splitting.plan_together(planner, request, not asked, options.comm)
        folder.check_room(disk_needed(plan, options.comm.size), reclaimed=True)
        logger, preparation = Logger(options.quiet, folder), jobs.preparation_for(options)
        job = jobs.build_job(plan, options, logger, preparation)
        with folder.locked():
            folder.check_vacant(overwrite)  # again, now that nobody else can change it
            with jobs.as_run_errors(plan, logger):
                jobs.keep_edits(folder, logger)
                folder.clear()
                jobs.create(plan, job, folder, logger, preparation)
