"""Steps the unfinished shots of a plan. A new run and a resumed one take this same path."""

import json
import math
import time
from dataclasses import dataclass, field
from typing import Any

from wavesim.driver import Pace, drive
from wavesim.outputs.base import Output
from wavesim.outputs.maps import Maps
from wavesim.outputs.saving import Policy, Saving, mark_done
from wavesim.outputs.snapshots import Snapshots
from wavesim.outputs.traces import Traces
from wavesim.plan import Plan
from wavesim.quantities import name_shots, plural
from wavesim.runner.interrupts import Interrupts
from wavesim.runner.journal import Journal, Progress
from wavesim.steppers.base import Prepared, Stepper
from wavesim.store import durable
from wavesim.store.checkpoints import Checkpoints
from wavesim.store.contents import STEPS_DONE, Store
from wavesim.store.folder import RunFolder
from wavesim.store.writer import Writer


@dataclass(frozen=True)
class Options:
    backend: str = "auto"
    stop_after: int | None = None
    max_time: float = math.inf
    quiet: bool = False
    started: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class Job:
    plan: Plan
    prepared: Prepared
    options: Options
    journal: Journal


def execute(job: Job, store: Store, folder: RunFolder | None = None) -> dict[str, Any]:
    """Returns the timing, which a folder also keeps."""
    backend, journal = job.plan.backend, job.journal
    journal.say(f"using {backend.name} on {backend.device} ({job.plan.backend_reason})")
    for warning in job.prepared.warnings:
        journal.warn(warning)
    checkpoints = Checkpoints(folder.checkpoints, store.attributes["run_id"]) if folder else None
    with Interrupts(enabled=folder is not None) as interrupts:
        with Writer(backend, job.plan.memory.transfer, store) as writer:
            steps, seconds = _Run(job, store, checkpoints, interrupts, writer).step_all()
        rate = steps * job.plan.cells / seconds / 1e9
        journal.say(f"{plural(steps, 'step')} in {seconds:.3g} s, {rate:.3g} Gcell/s")
        timing = {
            "backend": backend.name,
            "device": backend.device,
            "steps": steps,
            "seconds": seconds,
            "gigacells_per_second": rate,
            "seconds_for_powers": job.prepared.seconds,
        }
        if folder and steps:
            durable.write_text(folder.timing, json.dumps(timing, indent=2) + "\n")
    return timing


class _Run:
    def __init__(
        self,
        job: Job,
        store: Store,
        checkpoints: Checkpoints | None,
        interrupts: Interrupts,
        writer: Writer,
    ) -> None:
        plan, every = job.plan, job.plan.scenario.checkpoint
        self._plan, self._options, self._journal = plan, job.options, job.journal
        self._stepper: Stepper = job.prepared.stepper
        self._store, self._checkpoints, self._interrupts, self._writer = (
            store,
            checkpoints,
            interrupts,
            writer,
        )
        self._done = store.read(STEPS_DONE).copy()
        policy = Policy(
            plan.steps, plan.memory.state, every.every_steps, every.every_wall, plan.check_inputs
        )
        self._saving = Saving(writer, store, checkpoints, policy)
        self._outputs: list[Output] = [
            Traces(writer),
            *(Snapshots(frames, writer) for frames in plan.frames),
            *(Maps(request, plan.steps, writer) for request in plan.maps),
            self._saving,
        ]

    def step_all(self) -> tuple[int, float]:
        """The steps taken, and the seconds until their results had left the device."""
        plan, stepper, stop_after = self._plan, self._stepper, self._options.stop_after
        last = plan.steps if stop_after is None else min(stepper.block_end(stop_after), plan.steps)
        groups = [g for g in plan.groups if self._done[g.start : g.stop].min() < plan.steps]
        plan.backend.fence()()
        started = time.perf_counter()
        self._begin(groups[0])
        done = (plan.shots - sum(map(len, groups))) * plan.steps + len(groups[0]) * stepper.step
        with Progress(plan, done, self._options.quiet, started) as progress:
            pace = Pace(plan.backend.fence, lambda steps: progress.add(steps, stepper.shots))
            for shots in groups:
                if shots != stepper.shots:
                    self._begin(shots)
                drive(stepper, self._outputs, last, pace, lambda: bool(self._reason_to_stop(last)))
                pace.catch_up()
                if (reason := self._reason_to_stop(last)) or shots == groups[-1]:
                    self._writer.drain()
                seconds = time.perf_counter() - started
                keep = stepper.step < plan.steps or len(plan.groups) == 1
                self._saving.commit(stepper, checkpoint=keep)
                if not keep:
                    self._saving.forget(shots)
                if reason:
                    break
        if stepper.step < plan.steps or stepper.shots != groups[-1]:
            self._journal.say(
                f"stopping at step {stepper.step} of {name_shots(stepper.shots)}: {reason}"
            )
        return progress.steps, seconds

    def _begin(self, shots: range) -> None:
        """Goes to the newest good checkpoint of these shots, or else to step zero."""
        stepper, checkpoints, done = (
            self._stepper,
            self._checkpoints,
            self._done[shots.start : shots.stop],
        )
        saved = checkpoints.newest(shots, done.min(), self._journal.warn) if checkpoints else None
        step = saved.step if saved else -1
        if done.max() > step:
            mark_done(self._store, shots, step)  # what comes after is about to be written again
        if saved:
            self._journal.say(f"resuming {name_shots(shots)} from step {step}")
            stepper.restore(shots, step, saved.state)
        else:
            stepper.start(shots)
        self._saving.begin(stepper)
        for output in [] if saved else self._outputs:
            output.fire(stepper)

    def _reason_to_stop(self, last: int) -> str | None:
        options, step = self._options, self._stepper.step
        if self._interrupts.received:
            return f"received {self._interrupts.received.name}"
        if time.monotonic() - options.started >= options.max_time:
            return "the time limit is reached"
        if options.stop_after is not None and step >= max(options.stop_after, last):
            return "as asked"
        return None
