"""Peak, RMS and spectrum maps, written when their shots are finished."""

from dataclasses import dataclass

from wavesim.arrays import DeviceArray
from wavesim.outputs.base import NEVER, rows_of
from wavesim.steppers.base import Stepper
from wavesim.steppers.requests import Map
from wavesim.store.writer import Writer


@dataclass(frozen=True)
class Maps:
    request: Map
    last: int
    writer: Writer

    def next_due(self, stepper: Stepper) -> int:
        return NEVER

    def fire(self, stepper: Stepper) -> None:
        if stepper.step < self.last or not (rows := rows_of(self.request, stepper)):
            return
        for field in self.request.fields:
            sums = stepper.map_sums(self.request, field)
            # All at once if every shot is wanted, since a matrix run may have hundreds.
            runs = (
                [(rows[0][0], sums)]
                if len(rows) == len(sums)
                else [(row, sums[k : k + 1]) for row, k in rows]
            )
            for row, part in runs:
                self.writer.write(f"maps/{self.request.name}/{field}", (row,), self._finish(part))

    def _finish(self, sums: DeviceArray) -> DeviceArray:
        samples = max(len(self.request.steps), 1)
        if self.request.kind == "spectrum":
            return (sums[:, 0::2] + 1j * sums[:, 1::2]) * (2 / samples)
        return (sums / samples) ** 0.5 if self.request.kind == "rms" else sums
