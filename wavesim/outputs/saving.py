"""Makes progress permanent: moves `steps_done`, and takes checkpoints."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wavesim.errors import RunError
from wavesim.outputs.base import NEVER
from wavesim.quantities import name_shots
from wavesim.steppers.base import Stepper
from wavesim.store.checkpoints import Checkpoints
from wavesim.store.contents import STEPS_DONE, Store
from wavesim.store.writer import Writer

_COMMIT_SECONDS = 1.0
_LEAST_SECONDS = 30.0  # between checkpoints by the clock
_PATIENCE = 25  # steps get this many times as long as a checkpoint took
_ASSUMED_RATE = 5e8  # bytes a second, until one has been timed


def mark_done(store: Store, shots: range, step: int) -> None:
    steps = np.full(len(shots), step, np.int64)
    store.write(STEPS_DONE, shots.start * steps.itemsize, steps)
    store.sync()


@dataclass(frozen=True)
class Policy:
    last: int
    state_bytes: int
    every_steps: int | None
    every_wall: float | None
    check_inputs: Callable[[], None]


class Saving:
    """It must fire after the other outputs, since it vouches for them."""

    def __init__(
        self, writer: Writer, store: Store, checkpoints: Checkpoints | None, policy: Policy
    ) -> None:
        self._writer, self._store, self._checkpoints, self._policy = (
            writer,
            store,
            checkpoints,
            policy,
        )
        self._every_steps = policy.every_steps if checkpoints else None
        self._cost = policy.state_bytes / _ASSUMED_RATE
        self._committed_at = self._saved_at = time.monotonic()
        self._saved: tuple[range, int] | None = None
        self._finite_at = 0

    def begin(self, stepper: Stepper) -> None:
        """For a stepper that has just started, or been restored from its checkpoint."""
        self._finite_at = stepper.step
        self._saved = stepper.shots, stepper.step

    def next_due(self, stepper: Stepper) -> int:
        every = self._every_steps
        return (stepper.step // every + 1) * every if every else NEVER

    def fire(self, stepper: Stepper) -> None:
        if stepper.step == self._policy.last:
            return  # the end of a shot is committed in any case
        now = time.monotonic()
        if self._every_steps:
            due = stepper.step % self._every_steps == 0
        else:
            wait = self._policy.every_wall or max(_LEAST_SECONDS, _PATIENCE * self._cost)
            due = self._checkpoints is not None and now - self._saved_at >= wait
        if due or (now - self._committed_at >= _COMMIT_SECONDS and not self._writer.syncing):
            self.commit(stepper, checkpoint=due)
        elif stepper.step > 8 * (self._finite_at + 32):  # a short run that blows up is told where
            self._check_finite(stepper)

    def commit(self, stepper: Stepper, *, checkpoint: bool) -> None:
        shots, step, started = stepper.shots, stepper.step, time.monotonic()
        self._check_finite(stepper)
        self._policy.check_inputs()
        finish = None
        if checkpoint and self._checkpoints and self._saved != (shots, step):
            self._writer.wait()  # for the last one, which tidies the folder as it ends
            finish = self._checkpoints.save(self._writer, shots, step, stepper.state())
            self._saved, self._saved_at = (shots, step), time.monotonic()

        def job() -> None:
            self._store.sync()
            mark_done(self._store, shots, step)
            if finish:  # last, so that no checkpoint is ever ahead of its result
                finish()
                self._cost = time.monotonic() - started

        self._writer.afterwards(job)
        self._committed_at = time.monotonic()

    def forget(self, shots: range) -> None:
        """Drops the checkpoints of shots whose end has been committed."""
        if checkpoints := self._checkpoints:
            self._writer.afterwards(lambda: checkpoints.remove(shots))
        self._saved_at = time.monotonic()

    def _check_finite(self, stepper: Stepper) -> None:
        if not stepper.is_finite():
            raise RunError(
                f"the field of {name_shots(stepper.shots)} blew up between step {self._finite_at} "
                f"and step {stepper.step}. The likely cause is {stepper.blow_up_cause}"
            )
        self._finite_at = stepper.step
