"""Takes traces, snapshots and maps from a stepper, and hands them to the writer."""

import math

from wavesim.arrays import PIECE_BYTES, DeviceArray, pieces
from wavesim.solver.plan import Plan
from wavesim.solver.stepper import Area, Map, Stepper
from wavesim.store.writer import Writer


class Outputs:
    """The stepper may advance as far as `next_step` before `write` must be called."""

    def __init__(self, plan: Plan, stepper: Stepper, writer: Writer) -> None:
        self._plan, self._stepper, self._writer = plan, stepper, writer
        self._written = self.next_step = 0

    def rewind(self, step: int) -> None:
        """Make `step` the first one whose outputs are still to be written."""
        self._written = step - 1

    def write(self) -> None:
        """Write the traces and frames since the last call, and at the last step the maps too."""
        plan, stepper = self._plan, self._stepper
        since, self._written = self._written, stepper.step
        for receivers, field, first, samples in stepper.take_traces():
            self._writer.write_shots(f"traces/{receivers}/{field}", stepper.shots, first, samples)
        self.next_step = min(stepper.traces_full_at, plan.steps)
        for request in plan.snapshots:
            rows, due = self._rows(request), request.between(since, stepper.step)
            for field in request.fields if rows and due else ():
                frames = stepper.frames(request, field, request.steps[due.start : due.stop])
                path = f"snapshots/{request.name}/{field}"
                plane = [own.start] if (own := stepper.output_planes(request)) else []
                for row, shot in rows:
                    self._writer.write(path, (row, due.start, *plane), frames[shot])
            if rows and due.stop < len(request.steps):
                following = stepper.frame_deadline(int(request.steps[due.stop]))
                self.next_step = min(self.next_step, following)
        if since < stepper.step == plan.steps:
            self.write_maps()

    def write_maps(self) -> None:
        """Write the maps over the steps so far."""
        for request in self._plan.maps:
            for field in request.fields if (rows := self._rows(request)) else ():
                sums = self._stepper.map_sums(request, field)
                if len(rows) == len(sums):  # all at once, since a batch may have hundreds of shots
                    self._write_map(request, field, rows[0][0], sums)
                else:
                    for row, shot in rows:
                        self._write_map(request, field, row, sums[shot : shot + 1])

    def _write_map(self, request: Map, field: str, row: int, sums: DeviceArray) -> None:
        """Normalise the sums in pieces, since the device may have no room for a second map."""
        count = request.count(self._stepper.step)
        real = sums[:, 0::2] if request.kind == "spectrum" else sums[:, 0]
        own, limit = self._stepper.output_planes(request), PIECE_BYTES // 8
        axis = 1 + (request.kind == "spectrum")  # that of the planes
        if own is not None:  # a slab is contiguous in the result only for one shot and frequency
            limit = min(limit, math.prod(real.shape[axis:]) * real.dtype.itemsize)
        for piece in pieces(real, limit):
            values = real[piece]
            if request.kind == "spectrum":
                values = (values + 1j * sums[:, 1::2][piece]) * (2 / count)
            elif request.kind == "rms":
                values = (values / count) ** 0.5
            elif request.kind == "mean":
                values = values / count
            index = [span.start for span in piece] + [0] * (axis + 1 - len(piece))
            index[0] += row
            index[axis] += own.start if own else 0
            self._writer.write(f"maps/{request.name}/{field}", tuple(index), values)

    def _rows(self, area: Area) -> list[tuple[int, int]]:
        """Return the index in the output, and in the batch, of each shot that `area` asks for."""
        numbered = enumerate(self._stepper.shots)
        return [(area.shots.index(shot), k) for k, shot in numbered if shot in area.shots]
