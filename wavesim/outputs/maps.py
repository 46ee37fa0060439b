"""Peak, RMS and spectrum maps, written when their shots are finished."""

from dataclasses import dataclass

from wavesim.arrays import PIECE_BYTES, DeviceArray, pieces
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
                self._write(f"maps/{self.request.name}/{field}", row, part)

    def _write(self, path: str, row: int, sums: DeviceArray) -> None:
        """In pieces, since the device may have no room for a second map."""
        real, imaginary = (
            (sums[:, 0::2], sums[:, 1::2]) if self.request.frequencies else [sums[:, 0]] * 2
        )
        for piece in pieces(real, PIECE_BYTES // 8):
            shot, *rest = (each.start for each in piece)
            self.writer.write(
                path, (row + shot, *rest), self._finish(real[piece], imaginary[piece])
            )

    def _finish(self, sums: DeviceArray, imaginary: DeviceArray) -> DeviceArray:
        samples = max(len(self.request.steps), 1)
        if self.request.kind == "spectrum":
            return (sums + 1j * imaginary) * (2 / samples)
        return (sums / samples) ** 0.5 if self.request.kind == "rms" else sums
