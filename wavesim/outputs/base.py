"""What the driver asks of an output."""

import sys
from typing import Protocol

from wavesim.steppers.base import Stepper
from wavesim.steppers.requests import Area

NEVER = sys.maxsize


class Output(Protocol):
    def next_due(self, stepper: Stepper) -> int:
        """The next step, after the present one, at which a burst must end."""

    def fire(self, stepper: Stepper) -> None:
        """Called at step zero and after every burst. Does whatever is due."""


def rows_of(area: Area, stepper: Stepper) -> list[tuple[int, int]]:
    """For each wanted shot under way: its place in the output, and its place in the stepper."""
    return [
        (area.shots.index(shot), k) for k, shot in enumerate(stepper.shots) if shot in area.shots
    ]
