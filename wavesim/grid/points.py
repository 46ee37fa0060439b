"""Injects the sources of a batch of shots, and records its receivers.

A kernel knows neither points nor wavelets. At the few SIMD vectors of cells that the point bitmask
marks, it adds a prepared source term, or copies out the cells' values (the *samples*). The steps
are taken in *chunks*. One sparse product before a chunk turns signals into source terms, and one
after it interpolates the samples to the receivers. A step then depends only on its place in the
chunk, not on the time, so a chunk can be replayed as a CUDA graph.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import DeviceArray
from wavesim.backends.base import Backend, Kernels
from wavesim.codegen.layout import Layout
from wavesim.codegen.program import MOST_STEPS, STATES
from wavesim.grid import slabs
from wavesim.grid.plan import GridPlan
from wavesim.grid.point_batches import PointTables
from wavesim.grid.point_matrices import PointMatrix
from wavesim.grid.recording import ReceiverGroup
from wavesim.solver.stepper import TraceSamples

_CHUNK_BYTES = 32 << 20
_CHUNK_UPDATES = 1 << 31  # cells times steps: enough to hide a launch; longer graphs build slowly
# The trace buffers of a batch, and the least and most for one shot. Small buffers leave the device
# while later steps run, but each flush costs one write for every shot.
_TRACE_BYTES, _FEWEST_TRACE_BYTES, _MOST_TRACE_BYTES = 8 << 20, 256 << 10, 2 << 20


def trace_buffer(
    receivers: Sequence[ReceiverGroup], itemsize: int, shots: int
) -> tuple[int, float]:
    """Return the steps that the trace buffers hold, and the bytes of one step of one shot."""
    per_step = sum(
        r.positions.shape[1] * len(r.fields) * itemsize / r.every_steps for r in receivers
    )
    budget = min(max(_TRACE_BYTES // shots, _FEWEST_TRACE_BYTES), _MOST_TRACE_BYTES)
    return _steps_within(budget, per_step, 1 << 16), per_step


def buffered_steps(receivers: Sequence[ReceiverGroup], layout: Layout) -> int:
    """Return a bound on the steps between two flushes of the traces. A chunk is never split."""
    steps, step_bytes = trace_buffer(receivers, layout.dtype.itemsize, layout.shots)
    return max(steps, _steps_within(_CHUNK_BYTES, step_bytes * layout.shots, MOST_STEPS))


def chunk_bytes(layout: Layout, values: int) -> int:
    """Estimate those of a chunk's source terms and samples, if a shot has at most so many values.

    Its steps are a power of two, so on average it fills three quarters of its room.
    """
    unlimited = _most_steps(layout, layout.shots) * layout.shots * values * layout.dtype.itemsize
    return min(unlimited, _CHUNK_BYTES * 3 // 4)


class Points:
    def __init__(
        self, plan: GridPlan, tables: PointTables, backend: Backend, kernels: Kernels
    ) -> None:
        shots, sources, sampled, masks = tables.shots, tables.sources, tables.sampled, tables.masks
        self._remote, self._backend = tables.remote, backend
        self._program, self._shots, xp = plan.program, len(shots), backend.xp
        layout, dtype = plan.program.layout, plan.program.layout.dtype
        changed = sources.vectors * layout.lanes
        if plan.cut and plan.program.steps_per_pass:  # a cut cell differs as much as a source does
            starts = np.arange(len(shots))[:, None] * layout.size
            changed = np.r_[changed, (starts + plan.cut.vectors * layout.lanes).ravel()]
        kernels.set_points(len(shots), changed, sampled * layout.lanes)

        samples = len(plan.program.sampled) * len(sampled) * layout.lanes
        step_bytes = (sources.values + max(samples, tables.receivers.values)) * dtype.itemsize
        step_bytes = max(plan.split.allgather(step_bytes))
        self.chunk_steps = _steps_within(_CHUNK_BYTES, step_bytes, _most_steps(layout, len(shots)))
        self._masks = xp.asarray(masks[0][:, 0] | masks[1][:, 0]), xp.asarray(np.hstack(masks))
        first_state = layout.shots * layout.size // layout.lanes
        in_fields, in_states = np.split(sampled, [sampled.searchsorted(first_state)])
        self._sampled_vectors = xp.asarray(in_fields), xp.asarray(in_states - first_state)
        self._source_terms = xp.zeros((self.chunk_steps, sources.values), dtype)
        self._samples = xp.zeros((self.chunk_steps, samples), dtype)
        self.struct_members = {
            "any_points": backend.address(self._masks[0]),
            "masks": backend.address(self._masks[1]),
            "source_terms": backend.address(self._source_terms),
            "samples": backend.address(self._samples),
            "source_vectors": len(sources.vectors),
            "source_terms_per_step": sources.values,
            "receiver_vectors": len(sampled),
            "samples_per_step": samples,
        }

        self._injection = None
        if tables.injection:
            self._signals = xp.asarray(tables.signals)
            self._injection = PointMatrix(backend, kernels, tables.injection)
        buffered = trace_buffer(plan.recording.receivers, dtype.itemsize, layout.shots)[0]
        self.buffered_steps, self._recorders = max(buffered, self.chunk_steps), []
        if plan.recording.series:
            self.buffered_steps = buffered_steps(plan.recording.receivers, layout)
            self.chunk_steps = min(self.chunk_steps, self.buffered_steps)
        for group, field, parts in tables.sampling:
            points = len(slabs.own_points(group, layout).own)
            shape = self.buffered_steps // group.every_steps + 1, len(shots) * points
            sampling = PointMatrix(backend, kernels, parts)
            self._recorders.append(_Recorder(group, field, sampling, xp.zeros(shape, dtype)))

    def prepare(self, step: int, count: int) -> None:
        """Compute the source terms of a chunk: the `count` steps that follow `step`."""
        if self._injection:
            signals = self._signals[step + 1 : step + 1 + count]  # row n is for the step to n
            self._injection.multiply(signals, self._source_terms[:count])

    def silence(self) -> None:
        """Give the first step of the chunk no sources."""
        self._source_terms[0] = 0

    def record(self, step: int, count: int) -> None:
        """Add the samples of a chunk, the `count` steps that followed `step`, to the traces."""
        if not (count and self._recorders):
            return
        samples = self._samples[:count]
        if self._remote:
            samples = self._remote.gathered(samples, self._backend)
        for recorder in self._recorders:
            every = recorder.group.every_steps
            first_row = -(step + 1) % every  # row k holds step + 1 + k
            due = samples[first_row::every]
            if recorder.held == 0:
                recorder.first = step // every + 1
            recorder.sampling.multiply(due, recorder.buffer[recorder.held :][: len(due)])
            recorder.held += len(due)

    def record_start(self, arrays: Mapping[str, DeviceArray]) -> None:
        """Record sample zero, which no step computes. All fields must be at time zero."""
        self.take_traces()
        lanes, names = self._program.layout.lanes, self._program.sampled
        in_fields, in_states = self._sampled_vectors
        samples = self._samples[0].reshape(len(names), len(in_fields) + len(in_states), lanes)
        for sample, name in zip(samples, names, strict=True):
            sample[: len(in_fields)] = arrays[name].reshape(-1, lanes)[in_fields]
        if len(in_states):
            samples[0, len(in_fields) :] = arrays[STATES].reshape(-1, lanes)[in_states]
        self.record(-1, 1)

    def take_traces(self) -> list[TraceSamples]:
        traces = []
        for recorder in (recorder for recorder in self._recorders if recorder.held):
            shape = recorder.held, self._shots, recorder.buffer.shape[1] // self._shots
            samples = recorder.buffer[: recorder.held].reshape(shape)
            traces.append(
                TraceSamples(
                    recorder.group.name, recorder.field, recorder.first, samples.swapaxes(0, 1)
                )
            )
            recorder.held = 0
        return traces


@dataclass
class _Recorder:
    group: ReceiverGroup
    field: str
    sampling: PointMatrix
    buffer: DeviceArray  # (sample, shot and receiver)
    first: int = 0  # the number of the buffer's first sample
    held: int = 0


def _most_steps(layout: Layout, shots: int) -> int:
    return min(max(_CHUNK_UPDATES // (layout.grid.cells * shots), 8), MOST_STEPS)


def _steps_within(budget: int, bytes_per_step: float, most: int) -> int:
    """Return a power of two, so that few different CUDA graphs are needed."""
    return 1 << (int(min(max(budget / max(bytes_per_step, 1), 1), most)).bit_length() - 1)
