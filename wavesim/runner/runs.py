"""The ways to carry out a scenario: in memory, from the start, resumed, or as a worker rank."""

import json
import math
import signal
import socket
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wavesim import backends, launcher, mpi
from wavesim.backends import host
from wavesim.errors import RunError, ScenarioError
from wavesim.grid.plan import GridPlan
from wavesim.mpi.communicator import BUILD, Communicator, Planning, Work
from wavesim.planning import build, make_plan, result_attributes
from wavesim.quantities import plural, size
from wavesim.runner import manifest, splitting
from wavesim.runner.batches import BatchRun, Job, Options, work_left
from wavesim.runner.logger import Logger, WorkerLogger
from wavesim.scenario import document
from wavesim.scenario.document import Document
from wavesim.signals import STOP_SIGNALS, DeferredSignals
from wavesim.solver.plan import Plan, PlanOptions
from wavesim.solver.preparation import OutOfTime, Preparation
from wavesim.store import durable, result_file
from wavesim.store.checkpoints import Checkpoints
from wavesim.store.contents import STEPS_DONE, Store
from wavesim.store.folder import RunFolder
from wavesim.store.memory import MemoryStore
from wavesim.store.result import Result
from wavesim.store.result_file import Reader

_UNPREPARED = "unprepared"  # among the choices of a run that was stopped before they were all made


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
    if not (job := _build(plan, options, logger, _preparation(options))):
        return Result(MemoryStore(plan.contents, result_attributes(plan, plan.choices)))
    pinned = plan.memory.pinned_result and plan.contents.nbytes < free // 4  # it cannot be swapped
    with _as_run_errors(plan, logger):
        attributes = result_attributes(plan, job.built.choices)
        zeros = job.built.stepper.backend.host_zeros if pinned else None
        store = MemoryStore(plan.contents, attributes, zeros)
        _introduce(job)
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
    with _as_bad_folder(folder):
        folder.check_idle()
        folder.check_vacant(overwrite)
        splitting.check_ranks(asked := splitting.asked_for(scenario), options.comm)
        planner = partial(make_plan, scenario, options.backend)
        request = Planning(asked or 1, options.backend)
        plan = splitting.plan_together(planner, request, not asked, options.comm)
        folder.check_room(disk_needed(plan, options.comm.size), reclaimed=True)
        logger, preparation = Logger(options.quiet, folder), _preparation(options)
        job = _build(plan, options, logger, preparation)
        with folder.locked():
            folder.check_vacant(overwrite)  # again, now that nobody else can change it
            with _as_run_errors(plan, logger):
                _keep_edits(folder, logger)
                folder.clear()
                _create(plan, job, folder, logger, preparation)


def resume(
    folder: RunFolder, scenario: Document | None, length: dict[str, float], options: Options
) -> None:
    """Resume a run. `scenario` replaces the stored one, and `length` may set duration or steps."""
    Reader(folder.result)  # no lock is left in a folder that is not wavesim's
    with _as_bad_folder(folder), folder.locked():
        stored, logger = Reader(folder.result), Logger(options.quiet, folder)
        before, done = stored.attributes, stored.read(STEPS_DONE).copy()
        shapes = {path: variable.shape for path, variable in stored.variables.items()}
        del stored  # it would keep a replaced file on disk
        complete = done.min() == before["steps"]
        if complete and scenario is None and not length:
            return logger.info("the run is complete; lengthen it with --duration or --steps")
        under_way = Checkpoints(folder.checkpoints, before["run_id"]).under_way()
        asked, earlier = splitting.asked_for(scenario), (folder.read_plan() or {}).get("split", 1)
        least_batch = max(map(len, under_way), default=1)
        request = Planning(asked or earlier, options.backend, before, least_batch)
        planner = partial(_plan_again, scenario, length, before, folder, options.backend)
        plan, now = splitting.plan_together(planner, request, not asked, options.comm)
        if asked and asked != plan.split.size:
            used, ranks = plan.split.size, plural(options.comm.size, "rank")
            logger.warn(f"run.split is {asked}, but the job has {ranks}; using {used} instead")
        outputs = ((path, v.shape) for path, v in plan.contents.items() if v.values is None)
        if resized := plan.steps != before["steps"]:
            _check_length(plan, done.max() + 1 if length else before["steps"], folder)
        elif any(shapes[path] != shape for path, shape in outputs):
            raise ScenarioError(
                f"time.duration: it changes by less than a step of {plan.dt:g} s; keep it as it "
                "was, or change it by more"
            )
        elif complete:
            return logger.info("the run is complete")
        if _UNPREPARED in plan.choices:  # nothing has been stepped, so it begins as a new run does
            plan = replace(
                plan, choices={k: v for k, v in plan.choices.items() if k != _UNPREPARED}
            )
        preparation = _preparation(options)
        preparation.load(folder.prepared, before["run_id"])
        if not (job := _build(plan, options, logger, preparation)):
            return preparation.save(folder.prepared, before["run_id"])
        with _as_run_errors(plan, logger):
            _keep_edits(folder, logger)
            if _UNPREPARED in json.loads(before["choices"]):
                return _create(plan, job, folder, logger, preparation)
            preparation.save(folder.prepared, before["run_id"])
            folder.remove_report(np.flatnonzero(done < plan.steps).tolist())
            if resized:
                unsaved = np.sum(done == before["steps"]) and range(plan.shots) not in under_way
                again = "; its finished shots are run again" if unsaved else ""
                logger.info(
                    f"changing the run to {plural(plan.steps, 'step')} and "
                    f"{size(plan.contents.nbytes)} of results{again}"
                )
                attributes = now | {"run_id": before["run_id"]}
                result_file.resize(folder.result, plan.contents, attributes, _model_writer(job))
            # A resume is given the first plan's choices, so only that plan says why they were made.
            summary = (folder.read_plan() or {}).get("summary", {})
            usual = plan.split.size if asked else max(plan.split.size, earlier)
            folder.write_plan(summary, plan.warnings, usual)
            return _run_as_root(job, folder, under_way)


def run_as_worker(
    folder: RunFolder, scenario: Document | None, length: dict[str, float], options: Options
) -> None:
    """Join the run that the root rank starts or resumes.

    The root's peers set it up with the root. The others wait, and then plan it as a resume would.
    """
    comm = options.comm

    def planned(request: Planning) -> Plan:
        planning = splitting.options_for(request.split, request.least_batch, comm)
        with warnings.catch_warnings(action="ignore"):  # the root issues them
            if request.attributes:
                stored = request.attributes, folder, request.backend
                return _plan_again(scenario, length, *stored, planning)[0]
            assert scenario is not None
            return make_plan(scenario, request.backend, planning)

    def built(plan: Plan, attributes: manifest.Attributes | None = None) -> Job:
        preparation = Preparation(quiet=True)
        if attributes:
            preparation.load(folder.prepared, attributes["run_id"])
        return Job(plan, build(plan, preparation), options, WorkerLogger(comm, plan.split.is_first))

    with suppress(ScenarioError):  # opening a GPU takes seconds, which pass while the root plans
        backends.choose(options.backend)
    work, job = splitting.follow_root(planned, built, comm)
    if not work:
        return
    with _as_bad_folder(folder), folder.shared():
        request = Planning(work.split, work.backend, work.attributes, max(map(len, work.batches)))
        if job:  # a peer of the root has planned with its own copy of the scenario
            now = manifest.describe(job.plan, job.built.choices, folder.path)
            manifest.check_same(work.attributes, now, folder.path)
        job = job or built(planned(request), work.attributes)
        plan = job.plan
        job.logger.note(f"using {job.built.stepper.backend.device} on {socket.gethostname()}")
        with _as_run_errors(plan, job.logger), comm.open(folder.result) as file:
            if file.attributes != work.attributes or plan.steps != work.attributes["steps"]:
                raise RunError(
                    f"{folder.result} or its scenario is not the one that rank 0 sees; "
                    "all ranks need the same command and a shared file system"
                )
            _step(job, work, file, folder)


def _preparation(options: Options) -> Preparation:
    return Preparation(options.quiet, options.started + options.max_time)


def _build(plan: Plan, options: Options, logger: Logger, preparation: Preparation) -> Job | None:
    """Return None if the time limit comes first."""
    options.comm.ask_peers(plan.split.size, BUILD)
    try:
        return Job(plan, build(plan, preparation), options, logger)
    except OutOfTime as error:
        warnings.warn(f"{error}, which must be done in one go; allow it more time", stacklevel=1)
        return None


def _create(
    plan: Plan, job: Job | None, folder: RunFolder, logger: Logger, preparation: Preparation
) -> None:
    """Create the result and run the job. Without one, leave a run that a resume can begin."""
    choices = job.built.choices if job else plan.choices | {_UNPREPARED: True}
    attributes = manifest.describe(plan, choices, folder.path)
    complete = _model_writer(job) if job else None
    result_file.create(folder.result, plan.contents, attributes, complete=complete)
    folder.write_plan(plan.summary, plan.warnings, plan.split.size)
    for label, text in plan.summary.items():
        logger.note(f"{label}: {text}")
    for warning in plan.warnings:
        logger.note(f"warning: {warning}")
    preparation.save(folder.prepared, attributes["run_id"])
    if job:
        _run_as_root(job, folder, {})


def _model_writer(job: Job) -> Callable[[Path], None]:
    return lambda draft: splitting.write_model(job.plan, draft, job.options.comm)


def _plan_again(
    given: Document | None,
    length: dict[str, float],
    before: manifest.Attributes,
    folder: RunFolder,
    backend: str,
    options: PlanOptions,
) -> tuple[Plan, dict[str, Any]]:
    """Plan the stored run with its stored choices, and return the plan and its attributes."""
    errors, choices = [], json.loads(before["choices"])
    for scenario in [given] if given else manifest.stored_scenarios(before, folder.path):
        manifest.inherit_choices(scenario, before)
        for key, value in length.items():
            document.assign(scenario, f"time.{key}", value)
        try:
            plan = make_plan(scenario, backend, replace(options, stored_choices=choices))
            now = manifest.describe(plan, choices, folder.path)
            manifest.check_same(before, now, folder.path)
            return plan, now
        except ScenarioError as error:
            errors.append(error)
    raise errors[-1]


def _check_length(plan: Plan, least: int, folder: RunFolder) -> None:
    if plan.steps < least:
        raise ScenarioError(
            f"time: {plural(plan.steps, 'step')} would cut the run in {folder.path} short; ask for "
            f"at least {least:,} steps, or continue it as it is with wavesim resume {folder.path}"
        )
    folder.check_room(plan.contents.nbytes + plan.memory.state)


def _keep_edits(folder: RunFolder, logger: Logger) -> None:
    if kept := folder.set_aside_edits():
        logger.warn(f"{folder.scenario} is a record that wavesim rewrites; yours is now {kept}")


def _run_as_root(job: Job, folder: RunFolder, under_way: Mapping[range, int]) -> None:
    plan, comm = job.plan, job.options.comm
    with comm.open(folder.result) as file:
        durable.write_text(folder.scenario, file.attributes["scenario"])
        _introduce(job)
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
            _step(job, work, file, folder)
        finally:
            folder.remove_report()  # one that was drawn meanwhile says that the run is going on


def _introduce(job: Job) -> None:
    backend, size = job.built.stepper.backend, job.options.comm.size
    others = f", as the first of {size} ranks" * (size > 1)
    others += f", {job.plan.split.size} of which share each grid" * (job.plan.split.size > 1)
    job.logger.info(f"using {backend.name} on {backend.device} ({job.plan.backend_reason}){others}")
    for remark in *job.plan.remarks, *job.built.remarks:
        job.logger.info(remark)
    for warning in job.built.warnings:
        job.logger.warn(warning)


def _step(job: Job, work: Work, file: Store, folder: RunFolder) -> None:
    comm, run_id = job.options.comm, work.attributes["run_id"]
    checkpoints = Checkpoints(folder.checkpoints, run_id, job.plan.split)
    with DeferredSignals(STOP_SIGNALS) as deferred:
        deferred.report_to(comm.request_stop)
        timing = BatchRun(job, work, file, checkpoints).run_batches()
        if comm.is_root and timing["steps"]:
            durable.write_text(folder.timing, json.dumps(timing, indent=2) + "\n")


@contextmanager
def _as_bad_folder(folder: RunFolder) -> Iterator[None]:
    """Before a run has begun, a folder that cannot be used is bad input."""
    try:
        yield
    except OSError as error:
        raise ScenarioError(f"cannot use {folder.path} ({error}); choose another folder") from error


@contextmanager
def _as_run_errors(plan: Plan, logger: Logger) -> Iterator[None]:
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
