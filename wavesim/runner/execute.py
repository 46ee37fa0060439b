"""Steps the unfinished shots of a plan. A new run and a resumed one take this same path."""

import json
import math
import time
from dataclasses import dataclass, field

from wavesim.arrays import Array
from wavesim.driver import Pace, drive
from wavesim.outputs.base import Output
from wavesim.outputs.saving import Saving, mark_done
from wavesim.outputs.snapshots import Snapshots
from wavesim.outputs.traces import Traces
from wavesim.plan import Plan
from wavesim.quantities import plural
from wavesim.runner.interrupts import Interrupts
from wavesim.runner.journal import Journal, Progress
from wavesim.steppers.base import Stepper
from wavesim.store import durable
from wavesim.store.checkpoints import Checkpoints
from wavesim.store.contents import Store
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
class Destination:
    store: Store
    steps_done: Array
    folder: RunFolder | None = None
    checkpoints: Checkpoints | None = None


def execute(
    plan: Plan, stepper: Stepper, to: Destination, options: Options, journal: Journal
) -> None:
    journal.say(f"using {plan.backend.name} on {plan.backend.device} ({plan.backend_reason})")
    with Interrupts(enabled=to.folder is not None) as interrupts:
        with Writer(plan.backend, plan.memory.transfer) as writer:
            run = _Run(plan, stepper, to, options, journal, interrupts, writer)
            progress = run.step_all()
        summary = {
            "backend": plan.backend.name,
            "device": plan.backend.device,
            "steps": progress.steps,
            "seconds": progress.seconds,
            "gigacells_per_second": progress.gigacells_per_second,
        }
        journal.say(
            f"{plural(progress.steps, 'step')} in {progress.seconds:.3g} s, "
            f"{progress.gigacells_per_second:.3g} Gcell/s"
        )
        if to.folder and progress.steps:
            durable.write_text(to.folder.timing, json.dumps(summary, indent=2) + "\n")


class _Run:
    def __init__(
        self,
        plan: Plan,
        stepper: Stepper,
        to: Destination,
        options: Options,
        journal: Journal,
        interrupts: Interrupts,
        writer: Writer,
    ) -> None:
        self._plan, self._stepper, self._to, self._options = plan, stepper, to, options
        self._journal, self._interrupts = journal, interrupts
        every = plan.scenario.checkpoint
        self._saving = Saving(
            writer, to.store, to.checkpoints, plan.memory.state, every.every_steps, every.every_wall
        )
        self._outputs: list[Output] = [
            Traces(plan.contents, writer, to.store),
            *(Snapshots(frames, writer, to.store) for frames in plan.frames),
            self._saving,
        ]

    def step_all(self) -> Progress:
        plan, stepper, stop_after = self._plan, self._stepper, self._options.stop_after
        last = plan.steps if stop_after is None else min(stop_after, plan.steps)
        groups = [
            g for g in plan.groups if self._to.steps_done[g.start : g.stop].min() < plan.steps
        ]
        self._begin(groups[0])
        done = (plan.shots - sum(map(len, groups))) * plan.steps + len(groups[0]) * stepper.step
        with Progress(plan, done, self._options.quiet) as progress:
            pace = Pace(plan.backend.fence, lambda steps: progress.add(steps * len(stepper.shots)))
            for shots in groups:
                if shots != stepper.shots:
                    self._begin(shots)
                drive(stepper, self._outputs, last, pace, lambda: bool(self._reason_to_stop()))
                pace.catch_up()
                keep = stepper.step < plan.steps or len(plan.groups) == 1
                self._saving.commit(stepper, checkpoint=keep)
                if not keep:
                    self._saving.forget(shots)
                if reason := self._reason_to_stop():
                    break
        if stepper.step < plan.steps or stepper.shots != groups[-1]:
            self._journal.say(
                f"stopping at step {stepper.step} of shot {stepper.shots.start}: {reason}"
            )
        return progress

    def _begin(self, shots: range) -> None:
        """Goes to the newest good checkpoint of these shots, or else to step zero."""
        stepper, to = self._stepper, self._to
        done = to.steps_done[shots.start : shots.stop]
        saved = to.checkpoints and to.checkpoints.newest(shots, done.min(), self._journal.warn)
        step = saved.step if saved else -1
        if done.max() > step:
            mark_done(to.store, shots, step)  # what comes after is about to be written again
        if saved:
            self._journal.say(f"resuming shot {shots.start} from step {step}")
            stepper.restore(shots, step, saved.state)
        else:
            stepper.start(shots)
        self._saving.begin(stepper)
        for output in [] if saved else self._outputs:
            output.fire(stepper)

    def _reason_to_stop(self) -> str | None:
        options = self._options
        if self._interrupts.received:
            return f"received {self._interrupts.received.name}"
        if time.monotonic() - options.started >= options.max_time:
            return "the time limit is reached"
        if options.stop_after is not None and self._stepper.step >= options.stop_after:
            return "as asked"
        return None
