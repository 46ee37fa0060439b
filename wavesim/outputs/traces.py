"""The samples that receivers have gathered on the device."""

from dataclasses import dataclass

from wavesim.steppers.base import Stepper
from wavesim.store.writer import Writer


@dataclass(frozen=True)
class Traces:
    writer: Writer

    def next_due(self, stepper: Stepper) -> int:
        return stepper.step + stepper.longest_burst

    def fire(self, stepper: Stepper) -> None:
        for recorded in stepper.traces():
            path = f"traces/{recorded.receivers}/{recorded.field}"
            for shot, samples in zip(stepper.shots, recorded.samples, strict=True):
                self.writer.write(path, (shot, recorded.first), samples)
