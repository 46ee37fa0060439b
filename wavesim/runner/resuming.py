"""Resumes or lengthens a stored run, with the choices that it began with."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wavesim.errors import ScenarioError
from wavesim.mpi.communicator import Planning
from wavesim.planning import make_plan
from wavesim.quantities import plural, size
from wavesim.runner import jobs, manifest, splitting
from wavesim.runner.batches import Options
from wavesim.runner.logger import Logger
from wavesim.scenario import document
from wavesim.scenario.document import Document
from wavesim.solver.plan import Plan, PlanOptions
from wavesim.store import result_file
from wavesim.store.checkpoints import Checkpoints
from wavesim.store.contents import STEPS_DONE
from wavesim.store.folder import RunFolder
from wavesim.store.result_file import Reader


def resume(
    folder: RunFolder, scenario: Document | None, length: dict[str, float], options: Options
) -> None:
    """Resume a run. `scenario` replaces the stored one, and `length` may set duration or steps."""
    Reader(folder.result)  # no lock is left in a folder that is not wavesim's
    with jobs.as_bad_folder(folder), folder.locked():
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
        planner = partial(plan_again, scenario, length, before, folder, options.backend)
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
        # An unprepared run has taken no step, so it begins as a new run does.
        if jobs.UNPREPARED in plan.choices:
            choices = {k: v for k, v in plan.choices.items() if k != jobs.UNPREPARED}
            plan = replace(plan, choices=choices)
        preparation = jobs.preparation_for(options)
        preparation.load(folder.prepared, before["run_id"])
        if not (job := jobs.build_job(plan, options, logger, preparation)):
            return preparation.save(folder.prepared, before["run_id"])
        with jobs.as_run_errors(plan, logger):
            jobs.keep_edits(folder, logger)
            if jobs.UNPREPARED in json.loads(before["choices"]):
                return jobs.create(plan, job, folder, logger, preparation)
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
                result_file.resize(folder.result, plan.contents, attributes, jobs.model_writer(job))
            # A resume is given the first plan's choices, so only that plan says why they were made.
            summary = (folder.read_plan() or {}).get("summary", {})
            usual = plan.split.size if asked else max(plan.split.size, earlier)
            folder.write_plan(summary, plan.warnings, usual)
            return jobs.run_as_root(job, folder, under_way)


def plan_again(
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
