"""Pictures of a field at chosen steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from wavesim.arrays import Array
from wavesim.outputs.base import NEVER
from wavesim.steppers.base import Stepper
from wavesim.store.contents import Store
from wavesim.store.writer import Writer


@dataclass(frozen=True)
class Frames:
    name: str
    fields: Sequence[str]
    steps: Array  # rising
    shots: Sequence[int]
    window: tuple[slice, ...]

    @property
    def nodes(self) -> int:
        return math.prod(len(range(s.start, s.stop, s.step)) for s in self.window)


@dataclass(frozen=True)
class Snapshots:
    frames: Frames
    writer: Writer
    store: Store

    def next_due(self, stepper: Stepper) -> int:
        steps = self.frames.steps
        later = np.searchsorted(steps, stepper.step, side="right")
        return int(steps[later]) if later < len(steps) and self._wanted(stepper) else NEVER

    def fire(self, stepper: Stepper) -> None:
        frames = self.frames
        number = int(np.searchsorted(frames.steps, stepper.step))
        if number == len(frames.steps) or frames.steps[number] != stepper.step:
            return
        for field in frames.fields:
            sink = partial(self.store.write, f"snapshots/{frames.name}/{field}")
            for shot in self._wanted(stepper):
                frame = stepper.field(field)[stepper.shots.index(shot)][frames.window]
                place = frames.shots.index(shot) * len(frames.steps) + number
                self.writer.send(frame, sink, place * frame.nbytes)

    def _wanted(self, stepper: Stepper) -> list[int]:
        return [shot for shot in stepper.shots if shot in self.frames.shots]
