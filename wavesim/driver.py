"""The loop. It knows neither physics nor device."""

import time
from collections.abc import Callable, Sequence

from wavesim.outputs.base import Output
from wavesim.steppers.base import Stepper

BURST_SECONDS = 0.2

Fence = Callable[[], Callable[[], None]]


def drive(
    stepper: Stepper, outputs: Sequence[Output], last: int, pace: "Pace", stop: Callable[[], bool]
) -> None:
    """Steps to `last` in bursts that end wherever an output is due, or until told to stop."""
    while stepper.step < last:
        first = stepper.step
        paced = stepper.block_end(first + pace.steps)
        stepper.advance(min(last, paced, *(output.next_due(stepper) for output in outputs)))
        for output in outputs:
            output.fire(stepper)
        pace.follow(stepper.step - first)
        if stop():
            return


class Pace:
    """Keeps bursts short enough for progress and signals, and the host one burst ahead.

    Where a burst ends never changes the arithmetic.
    """

    def __init__(self, fence: Fence, report: Callable[[int], None]) -> None:
        self.steps = 4  # always a power of two, so that few different graphs are needed
        self._fence, self._report = fence, report
        self._pending: tuple[Callable[[], None], int] | None = None
        self._time = time.perf_counter()

    def follow(self, steps: int) -> None:
        """Notes that a burst has been given to the device, and waits for the one before."""
        queued = self._fence(), steps
        self.catch_up()
        self._pending = queued
        now = time.perf_counter()
        took, self._time = now - self._time, now
        if took > 1.5 * BURST_SECONDS:
            self.steps = max(self.steps // 2, 1)
        elif steps >= self.steps and took < BURST_SECONDS / 2:
            self.steps = 1 << (steps.bit_length() + (took < BURST_SECONDS / 32))

    def catch_up(self) -> None:
        if self._pending:
            (wait, steps), self._pending = self._pending, None
            wait()
            self._report(steps)
