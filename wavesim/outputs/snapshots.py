"""Pictures of a field at chosen steps."""

from dataclasses import dataclass

from wavesim.outputs.base import NEVER, rows_of
from wavesim.steppers.base import Stepper
from wavesim.steppers.requests import Frames
from wavesim.store.writer import Writer


@dataclass(frozen=True)
class Snapshots:
    frames: Frames
    writer: Writer

    def next_due(self, stepper: Stepper) -> int:
        steps = self.frames.steps
        later = steps.searchsorted(stepper.step, "right")
        if later == len(steps) or not any(shot in self.frames.shots for shot in stepper.shots):
            return NEVER
        return stepper.shows_until(int(steps[later]))

    def fire(self, stepper: Stepper) -> None:
        frames = self.frames
        first, stop = frames.steps.searchsorted([stepper.since, stepper.step], "right").tolist()
        if first == stop or not (rows := rows_of(frames, stepper)):
            return
        for field in frames.fields:
            values = stepper.frames(frames, field, frames.steps[first:stop])
            for row, shot in rows:
                self.writer.write(f"snapshots/{frames.name}/{field}", (row, first), values[shot])
