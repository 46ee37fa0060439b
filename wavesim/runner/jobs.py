"""What new and resumed runs share: building a job from a plan, and carrying it out in a folder."""

import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from wavesim import backends
from wavesim.errors import RunError, ScenarioError
from wavesim.grid.plan import GridPlan
from wavesim.mpi.communicator import BUILD, Work
from wavesim.planning import build
from wavesim.quantities import plural
from wavesim.runner import manifest, splitting
from wavesim.runner.batches import BatchRun, Job, Options, work_left
from wavesim.runner.logger import Logger
from wavesim.signals import STOP_SIGNALS, DeferredSignals
from wavesim.solver.plan import Plan
from wavesim.solver.preparation import OutOfTime, Preparation
from wavesim.store import durable, result_file
from wavesim.store.checkpoints import Checkpoints
from wavesim.store.contents import STEPS_DONE, Store
from wavesim.store.folder import RunFolder

UNPREPARED = "unprepared"  # among the choices of a run that was stopped before they were all made


def preparation_for(options: Options) -> Preparation:
    return Preparation(options.quiet, options.started + options.max_time)


def build_job(plan: Plan, options: Options, logger: Logger, preparation: Preparation) -> Job | None:
    """Return None if the time limit comes first."""
    options.comm.ask_peers(plan.split.size, BUILD)
    try:
        return Job(plan, build(plan, preparation), options, logger)
    except OutOfTime as error:
        warnings.warn(f"{error}, which must be done in one go; allow it more time", stacklevel=1)
        return None


def create(
    plan: Plan, job: Job | None, folder: RunFolder, logger: Logger, preparation: Preparation
) -> None:
    """Create the result and run the job. Without one, leave a run that a resume can begin."""
    choices = job.built.choices if job else plan.choices | {UNPREPARED: True}
    attributes = manifest.describe(plan, choices, folder.path)
    complete = model_writer(job) if job else None
    result_file.create(folder.result, plan.contents, attributes, complete=complete)
    folder.write_plan(plan.summary, plan.warnings, plan.split.size)
    for label, text in plan.summary.items():
        logger.note(f"{label}: {text}")
    for warning in plan.warnings:
        logger.note(f"warning: {warning}")
    preparation.save(folder.prepared, attributes["run_id"])
    if job:
        run_as_root(job, folder, {})


def model_writer(job: Job) -> Callable[[Path], None]:
    return lambda draft: splitting.write_model(job.plan, draft, job.options.comm)


def keep_edits(folder: RunFolder, logger: Logger) -> None:
    if kept := folder.set_aside_edits():
        logger.warn(f"{folder.scenario} is a record that wavesim rewrites; yours is now {kept}")


def run_as_root(job: Job, folder: RunFolder, under_way: Mapping[range, int]) -> None:
    plan, comm = job.plan, job.options.comm
    with comm.open(folder.result) as file:
        durable.write_text(folder.scenario, file.attributes["scenario"])
        introduce(job)
        work = work_left(plan, file.attributes, file.read(STEPS_DONE).copy(), under_way)
        checkpoints = Checkpoints(folder.checkpoints, file.attributes["run_id"])
        checkpoints.drop_strays(work.batches, job.logger.warn, work.done < plan.steps)
        if (busy := len(work.batches) * work.split) < comm.size:
            advice = "; raise run.split to share each grid" * isinstance(plan, GridPlan)
            job.logger.warn(
                f"only {busy} of {comm.size} ranks can work, on "
                f"{plural(len(work.batches), 'batch')} of shots{advice}"
            )
        comm.broadcast_work(work)
        try:
            step(job, work, file, folder)
        finally:
            folder.remove_report()  # one that was drawn meanwhile says that the run is going on


def introduce(job: Job) -> None:
    backend, size = job.built.stepper.backend, job.options.comm.size
    others = f", as the first of {size} ranks" * (size > 1)
    others += f", {job.plan.split.size} of which share each grid" * (job.plan.split.size > 1)
    job.logger.info(f"using {backend.name} on {backend.device} ({job.plan.backend_reason}){others}")
    for remark in *job.plan.remarks, *job.built.remarks:
        job.logger.info(remark)
    for warning in job.built.warnings:
        job.logger.warn(warning)


def step(job: Job, work: Work, file: Store, folder: RunFolder) -> None:
    comm, run_id = job.options.comm, work.attributes["run_id"]
    checkpoints = Checkpoints(folder.checkpoints, run_id, job.plan.split)
    with DeferredSignals(STOP_SIGNALS) as deferred:
        deferred.report_to(comm.request_stop)
        timing = BatchRun(job, work, file, checkpoints).run_batches()
        if comm.is_root and timing["steps"]:
            durable.write_text(folder.timing, json.dumps(timing, indent=2) + "\n")


@contextmanager
def as_bad_folder(folder: RunFolder) -> Iterator[None]:
    """Before a run has begun, a folder that cannot be used is bad input."""
    try:
        yield
    except OSError as error:
        raise ScenarioError(f"cannot use {folder.path} ({error}); choose another folder") from error


@contextmanager
def as_run_errors(plan: Plan, logger: Logger) -> Iterator[None]:
    expected: tuple[type[Exception], ...] = RunError, OSError, *backends.load(plan.backend).failures
    try:
        yield
    except expected as error:
        cause = "cannot write the results" if isinstance(error, OSError) else "the device failed"
        message = str(error) if isinstance(error, RunError) else f"{cause}: {error}"
        logger.error(message)
        if isinstance(error, RunError):
            raise
        raise RunError(message) from error
