"""Steps the unfinished shots of a run in batches, with checkpoints, whether new or resumed."""

import bisect
import itertools
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wavesim.arrays import Array
from wavesim.mpi.communicator import Communicator, Work
from wavesim.quantities import name_shots, plural
from wavesim.runner.logger import Logger, Progress
from wavesim.simulation import Simulation
from wavesim.solver.plan import Built, Plan
from wavesim.store.checkpoints import Checkpoints
from wavesim.store.contents import STEPS_DONE, Store

_WAIT_SECONDS = 0.02  # for the other ranks, between looks at their progress
_COMMIT_SECONDS = 1.0
_LEAST_SECONDS = 30.0  # between checkpoints by the clock
_STEPPING_RATIO = 25  # step for this many times as long as it takes to write a checkpoint
_ASSUMED_RATE = 5e8  # of a checkpoint in bytes a second, until one has been timed


@dataclass(frozen=True)
class Options:
    backend: str = "auto"
    stop_after: int | None = None
    max_time: float = math.inf
    quiet: bool = False
    started: float = field(default_factory=time.monotonic)
    comm: Communicator = field(default_factory=Communicator)


@dataclass(frozen=True)
class Job:
    plan: Plan
    built: Built
    options: Options
    logger: Logger


def work_left(
    plan: Plan, attributes: Mapping[str, Any], done: Array, under_way: Mapping[range, int]
) -> Work:
    """Put the unfinished shots in batches. Those `under_way` keep their checkpoint's batch."""
    batches, unassigned = [], done < plan.steps
    shot_steps = plan.steps * int(np.sum(~unassigned))
    for shots, step in under_way.items():
        if len(shots) <= plan.batch_size and unassigned[shots.start : shots.stop].any():
            batches.append(shots)
            shot_steps += step * int(np.sum(unassigned[shots.start : shots.stop]))
            unassigned[shots.start : shots.stop] = False
    # Join consecutive shots, whose number less their index is constant. Never cross a multiple of
    # the batch size, since the rounding of a matrix run depends on which shots share a product.
    numbered = enumerate(np.flatnonzero(unassigned).tolist())
    firsts = plan.first_shots

    def batch_of(index: int, shot: int) -> tuple[int, ...]:
        first = firsts[bisect.bisect(firsts, shot) - 1]
        return shot - index, first, (shot - first) // plan.batch_size

    for _, run in itertools.groupby(numbered, lambda pair: batch_of(*pair)):
        neighbours = [shot for _, shot in run]
        batches.append(range(neighbours[0], neighbours[-1] + 1))
    batches.sort(key=lambda shots: shots.start)
    return Work(attributes, plan.backend, done, batches, shot_steps, plan.split.size)


class BatchRun(Simulation):
    """A simulation that steps one batch of shots after another, and commits its progress.

    To *commit* is to sync the outputs to disk, and only then to advance the stored `steps_done`.
    """

    def __init__(self, job: Job, work: Work, store: Store, checkpoints: Checkpoints | None) -> None:
        self._attach(job.plan, job.built.stepper, store)
        self._job, self._work, self._checkpoints = job, work, checkpoints
        self._comm, self._logger, self._counted = job.options.comm, job.logger, 0
        self._every_steps = job.plan.scenario.checkpoint.every_steps if checkpoints else None
        self._checkpoint_seconds = job.plan.memory.state / _ASSUMED_RATE
        self._commit_time = self._checkpoint_time = time.monotonic()
        self._last = job.plan.steps
        if job.options.stop_after is not None:
            self._last = min(self._stepper.block_end(job.options.stop_after), self._last)

    def run_batches(self) -> dict[str, Any]:
        """Step this rank's batches, and return the timing of all ranks together."""
        plan, comm, backend = self._plan, self._comm, self._stepper.backend
        backend.fence()()
        with (
            self._writer,
            Progress(plan, comm, self._logger, self._work.shot_steps_done) as self._progress,
        ):
            schedule = comm.schedule(self._work) if plan.split.is_first else iter(())
            shots = plan.split.agreed(next(schedule, None))  # one without a batch never gets here
            while shots:
                reason = self._step_batch(shots)
                if not (shots := None if reason else plan.split.agreed(next(schedule, None))):
                    self._writer.drain()
                end_time = time.perf_counter()
                self._end_batch()
            while not comm.wait(_WAIT_SECONDS):
                self._writer.check()  # the peers may be waiting for this rank's last commit
                self._show_progress()
            self._show_progress()
            seconds = (end_time if comm.size == 1 else time.perf_counter()) - self._progress.started
        shots, step = self._stepper.shots, self.steps_done
        if reason and (step < plan.steps or shots != self._work.batches[-1]):
            self._logger.info(f"stopping at step {step} of {name_shots(shots)}: {reason}")
        steps = comm.all_steps
        rate = steps * plan.cells / seconds / 1e9
        if comm.is_root:
            self._logger.info(f"{plural(steps, 'step')} in {seconds:.3g} s, {rate:.3g} Gcell/s")
        return {
            "backend": backend.name,
            "device": backend.device,
            "steps": steps,
            "seconds": seconds,
            "gigacells_per_second": rate,
            "seconds_for_powers": self._job.built.seconds_for_powers,
            "ranks": comm.size,
            "split": plan.split.size,
        }

    def _step_batch(self, shots: range) -> str | None:
        """Step to the end, unless there is a reason to stop before. Return that reason."""
        self._begin_batch(shots)
        while self.steps_done < self._last:
            every = self._every_steps or self._last
            self._advance(
                min((self.steps_done // every + 1) * every, self._last), self._after_burst
            )
            if self._reason_to_stop():
                break
        self._outputs.write()
        self._throttle.catch_up()
        for warning in self._stepper.take_warnings():
            self._logger.warn(warning)
        self._show_progress()
        return self._reason_to_stop()

    def _begin_batch(self, shots: range) -> None:
        """Go to the newest good checkpoint of these shots, or else to step zero."""
        done, checkpoints = self._work.done[shots.start : shots.stop], self._checkpoints
        saved = checkpoints.newest(shots, done.min(), self._logger.warn) if checkpoints else None
        step = saved.step if saved else -1
        if done.max() > step:
            self._set_steps_done(shots, step)  # what comes after is about to be written again
            self._plan.split.barrier()
        if saved:
            self._logger.info(f"resuming {name_shots(shots)} from step {step}")
            self._restore(shots, step, saved.state)
        else:
            self._start(shots)
        self._checkpoint_step = self.steps_done

    def _after_burst(self) -> str | None:
        step, now = self.steps_done, time.monotonic()
        if self._every_steps:
            due = step % self._every_steps == 0
        else:
            least = max(_LEAST_SECONDS, _STEPPING_RATIO * self._checkpoint_seconds)
            wait = self._plan.scenario.checkpoint.every_wall or least
            due = self._checkpoints is not None and now - self._checkpoint_time >= wait
        stale = now - self._commit_time >= _COMMIT_SECONDS and not self._writer.syncing
        due, stale = self._plan.split.agreed((due, stale))
        if (due or stale) and step < self._plan.steps:
            self._commit(checkpoint=due)
        self._show_progress()
        return self._reason_to_stop()

    def _end_batch(self) -> None:
        """Keep the final checkpoint if one batch holds all shots, so a resume can extend it."""
        shots, checkpoints = self._stepper.shots, self._checkpoints
        keep = self.steps_done < self._plan.steps or len(shots) == self._plan.shots
        self._commit(checkpoint=keep)
        if checkpoints and not keep:
            self._writer.afterwards(lambda: checkpoints.remove(shots))
            self._checkpoint_time = time.monotonic()

    def _commit(self, checkpoint: bool) -> None:
        shots, step, started = self._stepper.shots, self.steps_done, time.monotonic()
        self._outputs.write()
        if self._finite_step < step or step == 0:
            self._check_finite()
        self._plan.inputs.check_untouched(self._plan.live_inputs)
        finish = None
        if checkpoint and self._checkpoints and step != self._checkpoint_step:
            self._writer.wait()  # for the last checkpoint, which tidies the folder as it ends
            state = self._stepper.state(), self._stepper.state_span
            finish = self._checkpoints.save(self._writer, shots, step, *state)
            self._checkpoint_step, self._checkpoint_time = step, time.monotonic()

        def once_written() -> None:
            self._store.sync()
            self._plan.split.background.barrier()  # wait until all slabs are synced
            self._set_steps_done(shots, step)
            if finish:  # last, so that no checkpoint is ever ahead of its result
                finish()
                self._checkpoint_seconds = time.monotonic() - started

        self._writer.afterwards(once_written)
        self._commit_time = time.monotonic()

    def _set_steps_done(self, shots: range, step: int) -> None:
        if self._plan.split.is_first:
            steps = np.full(len(shots), step, np.int64)
            self._store.write(STEPS_DONE, shots.start * steps.itemsize, steps)
            self._store.sync()

    def _show_progress(self) -> None:
        shots, finished = self._stepper.shots, self._throttle.finished
        self._comm.steps += (finished - self._counted) * len(shots) * self._plan.split.is_first
        self._counted = finished
        self._progress.show(shots, self.steps_done)

    def _reason_to_stop(self) -> str | None:
        options = self._job.options
        if time.monotonic() - options.started >= options.max_time:
            self._comm.request_stop("the time limit is reached")
        reason, asked = self._plan.split.agreed(self._comm.stop_reason), options.stop_after
        if asked is not None and self.steps_done >= max(asked, self._last):
            return reason or "as asked"
        return reason
