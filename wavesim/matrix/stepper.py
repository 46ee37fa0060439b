"""Builds and steps a matrix run."""

from collections.abc import Mapping

import numpy as np

from wavesim.arrays import Array, DeviceArray
from wavesim.backends.base import Backend, upload
from wavesim.matrix.blocks import BlockSequence
from wavesim.matrix.builder import Builder, Judge
from wavesim.matrix.linalg import shape_of
from wavesim.matrix.plan import MatrixPlan, RecurrencePlan
from wavesim.matrix.readers import Bases, MapAccumulator, Reader, TraceRecorder
from wavesim.scenario.document import to_toml
from wavesim.solver.plan import Built
from wavesim.solver.preparation import Preparation
from wavesim.solver.stepper import Map, Snapshots, Stepper, TraceSamples

# The trace buffers of one shot, and the least and most of a batch. A flush writes every shot.
_SHOT_TRACE_BYTES, _TRACE_BYTES = 512 << 10, (8 << 20, 64 << 20)
_BLOW_UP_CAUSES = {
    "step": "an eigenvalue of A larger than one in size; check A, and the step it was made for",
    "synthesis": 'values too large for the precision; scale them, or set run.precision = "float64"',
    "rate": "an eigenvalue of A with a positive real part; check its signs",
    "second_order": "negative stiffness or damping; check their signs",
}


def build_matrix(plan: MatrixPlan, backend: Backend, preparation: Preparation) -> Built:
    builder = Builder(plan, backend, preparation)
    blocks = {
        name: builder.recurrence(part)
        if isinstance(part, RecurrencePlan)
        else builder.synthesis(name, part)
        for name, part in plan.blocks.items()
    }
    stepper = MatrixStepper(plan, blocks, builder.judge_input)
    return Built(stepper, builder.choices, builder.warnings, builder.seconds, builder.remarks)


class MatrixStepper(Stepper):
    """Computes a time block of states ahead, and exposes one step of it at a time.

    Traces and maps read blocks that hold every step. Snapshots read the same blocks, except in a
    synthesis, where they may have their own with other rows. Once a field has been set, the blocks
    have one state each, since states computed ahead would be lost at the next `set_field`.
    """

    def __init__(self, plan: MatrixPlan, blocks: Mapping[str, BlockSequence], judge: Judge) -> None:
        self._judge = judge
        self._plan, self._sequences, self._edited = plan, blocks, False
        self._trace_blocks = traced = blocks.get("state") or blocks["frames"]
        self._frame_blocks = blocks.get("frames") or traced
        device, self.dtype = traced.device, plan.dtype
        self.backend, self.blow_up_cause = device.backend, _BLOW_UP_CAUSES[plan.form]
        own = {name: field for name, field in plan.fields.items() if field.basis is None}
        self.field_names, self.field_shape = list(plan.fields), next(iter(own.values())).rows.shape
        self.settable_names = list(own) if traced.carry.size else []
        per_step = device.shots * sum(shape_of(t.matrix)[0] / t.every_steps for t in plan.traces)
        room = np.clip(_SHOT_TRACE_BYTES * device.shots, *_TRACE_BYTES) / device.dtype.itemsize
        fitting = int(room / per_step) if per_step else 1 << 20
        self._buffered_steps = max(min(fitting, plan.steps + 1, 1 << 20), traced.length)
        self._recorders = [TraceRecorder(traced, t, self._buffered_steps) for t in plan.traces]
        self._bases = bases = Bases(device, plan.basis_panel_rows)
        self._maps = {
            (key := (request.name, field)): MapAccumulator(
                traced, request, plan.map_readouts[key], bases
            )
            for request in plan.maps
            for field in request.fields
        }
        self._frames = {
            key: Reader(bases, readout, plan.frames_at_once.get(key[0], 1))
            for key, readout in plan.frame_readouts.items()
        }
        self._fields: dict[str, Reader] = {}

    def start(self, shots: range) -> None:
        self._reset(shots, 0, edited=False)
        for blocks in self._sequences.values():
            blocks.set_initial(shots)
            self._compute(blocks, 0)
        self._clear_outputs()

    def advance(self, to: int) -> None:
        for blocks in self._sequences.values():
            while blocks.sample(to) >= (following := blocks.first + blocks.length):
                if blocks is self._trace_blocks:
                    self._record(following - 1)
                    self._accumulate(following - 1)
                blocks.carry_over()
                self._compute(blocks, blocks.number + 1)
        self.step = to
        if self._edited:
            self._accumulate(to)

    def state(self) -> dict[str, DeviceArray]:
        if self._edited:
            parts = {"present": self._trace_blocks.last}
        else:
            parts = {name: blocks.carry.swapaxes(0, 1) for name, blocks in self._sequences.items()}
        parts |= {f"map{number}": sums.sums for number, sums in enumerate(self._maps.values())}
        return {name: part[: len(self.shots)] for name, part in parts.items() if part.size}

    def state_signature(self) -> object:
        """A restore computes a block again, so the operator, input and blocks must be the same."""
        plan, length = self._plan, self._trace_blocks.plan.length
        return to_toml(plan.scenario), plan.inputs.digests(), self.shots, length

    def restore(self, shots: range, step: int, state: Mapping[str, DeviceArray]) -> None:
        self._reset(shots, step, edited="present" in state)
        for name, part in self.state().items():
            upload(self.backend, part, state[name])
        if self._edited:
            self._apply_edit()
        else:
            for blocks in self._sequences.values():
                self._compute(blocks, blocks.sample(step) // blocks.length)
            self._summed = self._trace_blocks.first - 1

    def field(self, name: str) -> DeviceArray:
        reader = self._reader(name)
        return (
            reader(self._present(self._trace_blocks)[None]).reshape(reader.shape).astype(self.dtype)
        )

    def set_field(self, name: str, values: DeviceArray) -> None:
        self._record(self.step)
        self._accumulate(self.step)
        state, columns = self._present(self._trace_blocks).copy(), self._reader(name).columns
        state[0, columns.span or columns.index] = values.ravel()
        self._edited = True
        self._trace_blocks.shorten(self.step)
        self._trace_blocks.last[...] = state
        self._apply_edit()
        if self.step == 0:
            self._clear_outputs()
            self._accumulate(0)

    def set_input(self, plan: MatrixPlan) -> None:
        """Take the input of a plan that differs in nothing else."""
        self._plan = plan
        self._trace_blocks.set_input(plan.blocks["state"].u)

    def warnings_about(self, plan: MatrixPlan) -> list[str]:
        """Judge the integrator on the input of such a plan."""
        return self._judge(plan.blocks["state"].u, plan.steps)

    def block_end(self, step: int) -> int:
        return self._trace_blocks.end(step) if self._trace_blocks.plan.per_product > 1 else step

    def frame_deadline(self, step: int) -> int:
        ends = [self._frame_blocks.end(step)]
        for request in self._plan.snapshots:
            if request.name in self._plan.frames_at_once:
                ends += self._together(request, step)[-1:].tolist()
        return min(ends)

    def frames(self, request: Snapshots, field: str, steps: Array) -> DeviceArray:
        blocks, held, wanted = self._frame_blocks, self._frame_blocks.plan.steps, slice(None)
        if request.name in self._plan.frames_at_once:
            together = self._together(request, int(steps[0]))
            first = int(together.searchsorted(steps[0]))
            steps, wanted = together, slice(first, first + len(steps))
        samples = (steps if held is None else held.searchsorted(steps)) - blocks.first
        gaps = np.diff(samples)
        evenly = len(gaps) == 0 or gaps.min() == gaps.max()
        index = slice(samples[0], samples[-1] + 1, int(gaps.max(initial=1))) if evenly else samples
        return self._frames[request.name, field](blocks.block[index])[wanted].swapaxes(0, 1)

    def map_sums(self, request: Map, field: str) -> DeviceArray:
        return self._maps[request.name, field].total(self._summed, self.step)[: len(self.shots)]

    def take_traces(self) -> list[TraceSamples]:
        self._record(self.step)
        self.traces_full_at = self.step + self._buffered_steps
        return [recorder.take(len(self.shots)) for recorder in self._recorders if recorder.held]

    def is_finite(self) -> bool:
        """Later states of the block do not count, since the run may end before them."""
        limit = float(np.finfo(self.dtype).max)  # the blocks may have a trial type
        # CuPy takes seconds to compile `all`, and no time for `max`, which passes NaN on.
        return all(float(abs(self._present(b)).max()) <= limit for b in self._sequences.values())

    def _reset(self, shots: range, step: int, edited: bool) -> None:
        self.shots, self._edited = shots, edited
        self.step = self._recorded = self._summed = step  # traces and maps have reached these
        self.take_traces()
        self._trace_blocks.length = self._trace_blocks.plan.length
        if edited:
            self._trace_blocks.shorten(step)

    def _clear_outputs(self) -> None:
        self.take_traces()
        self._recorded = self._summed = -1
        for accumulator in self._maps.values():
            accumulator.sums.fill(0)

    def _present(self, blocks: BlockSequence) -> DeviceArray:
        return blocks.block[blocks.sample(self.step) - blocks.first, : len(self.shots)]

    def _reader(self, field: str) -> Reader:
        if field not in self._fields:
            self._fields[field] = Reader(self._bases, self._plan.fields[field].readout())
        return self._fields[field]

    def _together(self, request: Snapshots, step: int) -> Array:
        """Return the frames' steps that share a product with the first at or after `step`.

        They are counted from the start of its block, so they do not depend on where a run stops.
        """
        length, count = self._frame_blocks.length, self._plan.frames_at_once[request.name]
        start = step - step % length
        first, frame, stop = request.steps.searchsorted([start, step, start + length])
        first += (frame - first) // count * count
        return (
            request.steps[first : min(first + count, stop)] if frame < stop else request.steps[:0]
        )

    def _compute(self, blocks: BlockSequence, number: int) -> None:
        blocks.compute(number, self.shots)
        if blocks is self._trace_blocks:
            for recorder in self._recorders:
                recorder.read_block()

    def _apply_edit(self) -> None:
        self._trace_blocks.block[0] = self._trace_blocks.last  # a running sum stores it apart
        for recorder in self._recorders:
            recorder.read_block()

    def _record(self, step: int) -> None:
        for recorder in self._recorders:
            recorder.record(self._recorded, step)
        self._recorded = step

    def _accumulate(self, step: int) -> None:
        for accumulator in self._maps.values():
            accumulator.add(self._summed, step, accumulator.sums)
        self._summed = step
