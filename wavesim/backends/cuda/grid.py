"""Launches the kernels of grid runs on the GPU."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from itertools import cycle
from typing import Any, NamedTuple

import cupy
import numpy as np

from wavesim.arrays import Array, DeviceArray, even_ranges, round_up
from wavesim.backends.cuda import compiler, streams
from wavesim.backends.cuda.compiler import Kernel
from wavesim.backends.cuda.strips import TemporalBlocking
from wavesim.codegen import cuda, wavefront
from wavesim.codegen.program import Program

_MOST_GRAPHS = 64


class _Shots(NamedTuple):
    """The consecutive shots of a launch."""

    origin: DeviceArray  # the first of them, and a number to add to the step; see cuda.cu
    number: int


class GridKernels:
    """Several steps are replayed as a CUDA graph, since a launch can take longer than a step."""

    def __init__(self, program: Program) -> None:
        cache_bytes = cupy.cuda.Device().attributes["L2CacheSize"]
        self._group_shots = cuda.group_shots(program, cache_bytes)
        rows = cuda.band_rows(program, cache_bytes)
        self._bands = partial(wavefront.bands, program, rows) if rows else None
        module = compiler.module(cuda.source(program, has_bands=bool(rows)), cuda.OPTIONS)
        self._launch_shape = cache(partial(cuda.launch_shape, program))
        self._planes = program.layout.planes
        self._stages = [Kernel(module, f"run_stage{k}") for k in range(len(program.scheme.stages))]
        self._multiply, self._probe = Kernel(module, "multiply"), Kernel(module, "probe")
        self._energy = Kernel(module, "energy")
        self._separable = Kernel(module, "multiply_separable")
        self._resample, self._reduce = Kernel(module, "resample"), Kernel(module, "reduce")
        self._couple, self._commit = Kernel(module, "couple"), Kernel(module, "commit")
        self._is_coupled = bool(program.cut and program.cut.coupled)
        self._lanes = program.layout.lanes
        self._blocking = TemporalBlocking(program, module) if program.steps_per_pass else None
        self._graphs: dict[Hashable, Any] = {}  # the least recently used first
        self._streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(cuda.STREAMS)]
        self._zero, *self._origins = cupy.asarray(np.zeros((1 + cuda.STREAMS, 2), np.int32))

    def run_steps(
        self, arrays: Array, probes: Sequence[Array], shots: int, steps: range, first_stage: int = 0
    ) -> None:
        every = _Shots(self._zero, shots)
        if len(steps) == 1:
            self._step(arrays[0, :1], probes, every, steps.start, first_stage)
        elif self._bands and not probes:
            self._in_bands(arrays, shots, steps)
        else:
            key = arrays.tobytes(), *(probe.tobytes() for probe in probes), steps
            work = partial(self._steps, arrays, probes, steps)
            if 0 < self._group_shots < shots:
                self._in_groups(key, work, shots)
            else:
                self._replay((*key, shots), partial(work, every))

    def run_stage(
        self, arrays: Array, shots: int, step: int, stage: int, planes: range, couples: bool
    ) -> None:
        self._run_stage(arrays, _Shots(self._zero, shots), step, stage, planes, couples)

    def set_points(self, shots: int, sources: Array, receivers: Array) -> None:
        if self._blocking:
            self._graphs.clear()  # they hold the tiles of the previous batch
            self._blocking.set_points(shots, sources, receivers)

    def observe(self, probe: Array, shots: int, step: int = 0) -> None:
        self._observe(probe, _Shots(self._zero, shots), step)

    def multiply(self, product: Array, entries: int) -> None:
        self._multiply((entries // 128 + 1,), (128,), (product,))

    def multiply_separable(self, product: Array, entries: int) -> None:
        self._separable((entries // 128 + 1,), (128,), (product,))

    def resample(self, job: Array, vectors: int) -> None:
        self._resample((vectors // 64 + 1,), (64,), (job,))

    def reduce(self, job: Array, vectors: int) -> None:
        self._reduce((vectors // 128 + 1,), (128,), (job,))

    def sum_energy(self, arrays: Array, energy: Array, shots: int, entries: int) -> None:
        self._energy((entries // 128 + 1, shots), (128,), (arrays, energy))

    def _replay(self, key: Hashable, work: Callable[[], None]) -> None:
        self._graphs[key] = graph = self._graphs.pop(key, None) or streams.capture(work)
        if len(self._graphs) > _MOST_GRAPHS:
            del self._graphs[next(iter(self._graphs))]
        graph.launch()

    def _in_groups(self, key: Hashable, work: Callable[[_Shots], None], shots: int) -> None:
        """Take one group of shots after another through all of the steps, while it is cached."""
        for group in even_ranges(shots, math.ceil(shots / self._group_shots)):
            jobs, parts = [], even_ranges(len(group), cuda.STREAMS)
            for origin, part in zip(self._origins, parts, strict=True):
                origin[:1].fill(group.start + part.start)
                jobs += [partial(work, _Shots(origin, len(part)))] * bool(part)
            self._replay((key, len(group)), partial(streams.concurrently, jobs, self._streams))

    def _in_bands(self, arrays: Array, shots: int, steps: range) -> None:
        """A pass has an even number of steps, so that the next begins with the same structs."""
        origin, most = self._origins[0], round_up(cuda.BAND_LEVELS // len(self._stages), 2)
        for shot in range(shots):
            origin[:1].fill(shot)
            for first in range(0, len(steps), most):
                count = min(most, len(steps) - first)
                origin[1:].fill(steps[first])
                work = partial(self._pass, arrays, _Shots(origin, 1), count)
                self._replay((arrays.tobytes(), count), work)

    def _pass(self, arrays: Array, shot: _Shots, steps: int) -> None:
        """Each level of a band waits for the level before it, in the band above."""
        assert self._bands
        stages, current = len(self._stages), cupy.cuda.get_current_stream()
        bands, above = self._bands(steps * stages), [streams.mark()] * (steps * stages)
        for band, stream in zip(bands, cycle(self._streams)):
            with stream:
                done = above[:1]
                for level, planes in enumerate(band):
                    stream.wait_event(above[level])
                    if planes:
                        step, stage = divmod(level, stages)
                        self._run_stage(arrays[0, step % 2, None], shot, step, stage, planes, False)
                    done.append(streams.mark())
            above = done
        for stream in self._streams[: len(bands)]:
            current.wait_event(streams.mark(stream))

    def _steps(self, arrays: Array, probes: Sequence[Array], steps: range, shots: _Shots) -> None:
        (here, there), done = arrays[:, :, None], 0
        while self._blocking and done + self._blocking.steps <= len(steps):
            self._blocking.launch(here, there, steps[done])  # an even number of steps
            here, there, done = there, here, done + self._blocking.steps
        for count in range(done, len(steps)):
            self._step(here[count % 2], probes, shots, steps[count], 0)

    def _step(
        self, arrays: Array, probes: Sequence[Array], shots: _Shots, step: int, first: int
    ) -> None:
        for stage in range(first, len(self._stages)):
            self._run_stage(arrays, shots, step, stage, self._planes, True)
        for probe in probes:
            self._observe(probe, shots, step)

    def _run_stage(
        self, arrays: Array, shots: _Shots, step: int, stage: int, planes: range, couples: bool
    ) -> None:
        if couples and self._is_coupled and stage in (0, len(self._stages) - 1):
            self._run_coupling(arrays, shots, step, min(stage, 1))
        blocks, panels, block = self._launch_shape(planes)
        arguments = arrays, shots.origin, *map(np.int32, (step, planes.start, planes.stop))
        self._stages[stage]((blocks, shots.number, panels), block, arguments)

    def _observe(self, probe: Array, shots: _Shots, step: int) -> None:
        blocks = math.prod(probe["nodes"][0].tolist()) // 128 + 1
        self._probe((blocks, shots.number), (128,), (probe, shots.origin, np.int32(step)))

    def _run_coupling(self, arrays: Array, shots: _Shots, step: int, stage: int) -> None:
        rows, states = (
            arrays[k][0, stage : stage + 2].astype(np.int64) for k in ("first_row", "first_state")
        )
        if count := int(rows[1] - rows[0]):
            self._couple((count // 128 + 1, shots.number), (128,), (arrays, shots.origin, *rows))
        if count := int(states[1] - states[0]) // self._lanes:
            arguments = arrays, shots.origin, *states, np.int32(step), np.int32(stage)
            self._commit((count // 128 + 1, shots.number), (128,), arguments)
