"""The samples that receivers have gathered on the device."""

from dataclasses import dataclass
from functools import partial

from wavesim.steppers.base import Stepper
from wavesim.store.contents import Contents, Store
from wavesim.store.writer import Writer


@dataclass(frozen=True)
class Traces:
    contents: Contents
    writer: Writer
    store: Store

    def next_due(self, stepper: Stepper) -> int:
        return stepper.step + stepper.longest_burst

    def fire(self, stepper: Stepper) -> None:
        for recorded in stepper.traces():
            path = f"traces/{recorded.receivers}/{recorded.field}"
            _, length, receivers = self.contents[path].shape
            for shot, samples in zip(stepper.shots, recorded.samples, strict=True):
                position = (shot * length + recorded.first) * receivers * samples.itemsize
                self.writer.send(samples, partial(self.store.write, path), position)
