"""What the driver asks of an output."""

import sys
from typing import Protocol

from wavesim.steppers.base import Stepper

NEVER = sys.maxsize


class Output(Protocol):
    def next_due(self, stepper: Stepper) -> int:
        """The next step, after the present one, at which a burst must end."""

    def fire(self, stepper: Stepper) -> None:
        """Called at step zero and after every burst. Does whatever is due."""
