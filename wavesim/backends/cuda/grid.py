"""Launches the kernels of grid runs on the GPU."""

import math
from collections.abc import Hashable, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupy.cuda import driver

from wavesim.arrays import Array, DeviceArray
from wavesim.backends.cuda import compiler, streams
from wavesim.codegen import cuda, structs
from wavesim.codegen.program import Program
from wavesim.codegen.temporal_blocking import TILE, WARP, Pipeline, Tiling

_MOST_GRAPHS = 64
BRANCHES, SHARE = 2, 0.5
_TALLEST_STRIP = 63 * TILE[0]  # in rows: a strip has a 64-bit mask of its tiles
_CACHE_SHARE = 0.2  # of the L2 cache, for the fields and coefficients of one list of tiles
_TILE_STREAMS = 2  # so that one list of tiles fills the gaps between the launches of another


class _Shots(NamedTuple):
    """The consecutive shots of a launch."""

    first: DeviceArray  # the number of the first in its batch
    count: int  # type: ignore[assignment]


class _Kernel:
    """Passes structs as plain bytes, since CuPy is slow to describe their members."""

    def __init__(self, module: Any, name: str) -> None:
        self.function = module.get_function(name)

    def __call__(self, grid: Sequence[int], block: Sequence[int], arguments: Sequence[Any]) -> None:
        plain = (a.view(f"V{a.itemsize}") if a.dtype.names else a for a in arguments)
        self.function(grid, block, tuple(plain))


class GridKernels:
    """Several steps are replayed as a CUDA graph, since a launch can take longer than a step."""

    def __init__(self, program: Program) -> None:
        module = compiler.module(cuda.source(program), cuda.OPTIONS)
        self._launch_shape = cache(partial(cuda.launch_shape, program))
        self._planes = program.layout.planes
        self._stages = [_Kernel(module, f"run_stage{k}") for k in range(len(program.scheme.stages))]
        self._multiply, self._probe = _Kernel(module, "multiply"), _Kernel(module, "probe")
        self._energy = _Kernel(module, "energy")
        self._separable = _Kernel(module, "multiply_separable")
        self._resample, self._reduce = _Kernel(module, "resample"), _Kernel(module, "reduce")
        self._couple, self._commit = _Kernel(module, "couple"), _Kernel(module, "commit")
        self._is_coupled = bool(program.cut and program.cut.coupled)
        self._lanes = program.layout.lanes
        self._blocking = _TemporalBlocking(program, module) if program.steps_per_pass else None
        self._graphs: dict[Hashable, Any] = {}  # the least recently used first
        self._zero, *self._firsts = cupy.asarray(np.zeros((1 + BRANCHES, 1), np.int32))
        self._streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(BRANCHES)]
        state, room = program.bytes_of(*program.state), cupy.cuda.Device().attributes["L2CacheSize"]
        self._cached_shots = int(
            (SHARE * room - program.bytes + state) * program.layout.shots // state
        )

    def run_steps(
        self, arrays: Array, probes: Sequence[Array], shots: int, steps: range, first_stage: int = 0
    ) -> None:
        if len(steps) == 1:
            self._step(arrays[0, :1], probes, _Shots(self._zero, shots), steps.start, first_stage)
        elif self._blocking or not 0 < self._cached_shots < shots:
            self._graph(arrays, probes, [_Shots(self._zero, shots)], steps).launch()
        else:
            groups = math.ceil(shots / self._cached_shots)
            for first, stop in pairwise(shots * k // groups for k in range(groups + 1)):
                ends = sorted({first + (stop - first) * k // BRANCHES for k in range(BRANCHES + 1)})
                parts = [_Shots(self._firsts[k], b - a) for k, (a, b) in enumerate(pairwise(ends))]
                for part, start in zip(parts, ends, strict=False):
                    part.first.fill(start)
                self._graph(arrays, probes, parts, steps).launch()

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

    def _graph(
        self, arrays: Array, probes: Sequence[Array], parts: Sequence[_Shots], steps: range
    ) -> Any:
        places = ((part.first.data.ptr, part.count) for part in parts)
        key = arrays.tobytes(), *(probe.tobytes() for probe in probes), *places, steps
        jobs = [partial(self._steps, arrays, probes, part, steps) for part in parts]
        work = partial(streams.concurrently, jobs, self._streams) if jobs[1:] else jobs[0]
        self._graphs[key] = graph = self._graphs.pop(key, None) or streams.capture(work)
        if len(self._graphs) > _MOST_GRAPHS:
            del self._graphs[next(iter(self._graphs))]
        return graph

    def _steps(self, arrays: Array, probes: Sequence[Array], shots: _Shots, steps: range) -> None:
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
        counters = map(np.int32, (step, planes.start, planes.stop))
        self._stages[stage]((blocks, shots.count, panels), block, (arrays, shots.first, *counters))

    def _observe(self, probe: Array, shots: _Shots, step: int) -> None:
        blocks = math.prod(probe["nodes"][0].tolist()) // 128 + 1
        self._probe((blocks, shots.count), (128,), (probe, shots.first, np.int32(step)))

    def _run_coupling(self, arrays: Array, shots: _Shots, step: int, stage: int) -> None:
        rows, states = (
            arrays[k][0, stage : stage + 2].astype(np.int64) for k in ("first_row", "first_state")
        )
        if count := int(rows[1] - rows[0]):
            self._couple((count // 128 + 1, shots.count), (128,), (arrays, shots.first, *rows))
        if count := int(states[1] - states[0]) // self._lanes:
            arguments = arrays, shots.first, *states, np.int32(step), np.int32(stage)
            self._commit((count // 128 + 1, shots.count), (128,), arguments)


class _TemporalBlocking:
    """Launches one pass: the strips, and then the tiles; see codegen/temporal_blocking.py."""

    def __init__(self, program: Program, module: Any) -> None:
        self.steps, scheme = program.steps_per_pass, program.scheme
        self._pipeline, device = Pipeline(program, self.steps), cupy.cuda.Device().attributes
        strips = compiler.module(cuda.strips_source(program), cuda.OPTIONS)
        self._strips = _Kernel(strips, "run_strips")
        self._copy = _Kernel(module, "copy_tiles")
        self._stages = [_Kernel(module, f"run_tiles{k}") for k in range(len(scheme.stages))]
        blocks = driver.occupancyMaxActiveBlocksPerMultiprocessor(
            self._strips.function.kernel.ptr, WARP, 0
        )
        self._resident: int = blocks * device["MultiProcessorCount"]
        self._streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(_TILE_STREAMS)]
        tile_bytes = WARP * cuda.VECTOR_BYTES * (len(scheme.fields) + len(scheme.coefficients))
        self._most_tiles = max(int(_CACHE_SHARE * device["L2CacheSize"] / tile_bytes), 1)

    def set_points(self, shots: int, sources: Array, receivers: Array) -> None:
        layout = self._pipeline.program.layout
        tiling = Tiling.of(self._pipeline, shots, sources, receivers)
        self._lists = [(cupy.asarray(tiles), n) for tiles, n in tiling.lists(self._most_tiles)]
        self._is_recomputed, (rows, columns) = cupy.asarray(tiling.is_recomputed), tiling.interior
        across = math.ceil(len(columns) / self._pipeline.width)
        band = self._band(len(rows), shots * across)
        self._grid = across, math.ceil(len(rows) / band), shots
        self._sweep = structs.pack(
            structs.SWEEP,
            is_recomputed=self._is_recomputed.data.ptr,
            origin=layout.origin,
            field_size=layout.size,
            pitch=layout.strides[0],
            tiles=tiling.is_recomputed.shape[1:],
            rows=(rows.start, rows.stop),
            band=band,
            columns=(columns.start, columns.stop),
        )

    def launch(self, here: Array, there: Array, step: int) -> None:
        """Step from the buffer `here` to `there`. Each has the structs for even and odd steps."""
        self._strips(self._grid, (WARP,), (here[0], there[0], np.int32(step), self._sweep))
        levels = [(n, stage) for n in range(self.steps) for stage in self._stages]

        def recompute(tiles: Any, exact: int) -> None:
            """Take one list of tiles through all steps while it is in the cache."""
            for level, (n, stage) in enumerate(levels, 1):
                needed = tiles[:exact] if level == len(levels) else tiles
                self._on(needed, stage, here[n % 2], np.int32(step + n), np.int32(exact))
            self._on(tiles[:exact], self._copy, here[0], there[0])

        streams.concurrently([partial(recompute, *tiles) for tiles in self._lists], self._streams)

    def _band(self, rows: int, strips: int) -> int:
        """Return the height of a strip that wastes least on partial waves and on halo rows."""

        def cost(band: int) -> int:
            waves: int = math.ceil(strips * math.ceil(rows / band) / self._resident)
            return waves * (band + 2 * self._pipeline.reach)

        return min(range(1, min(rows, _TALLEST_STRIP) + 1), key=cost)

    def _on(self, tiles: Any, kernel: Any, *arguments: object) -> None:
        blocks = math.ceil(len(tiles) / cuda.TILE_WARPS)
        kernel((blocks,), (WARP, cuda.TILE_WARPS), (tiles, np.int32(len(tiles)), *arguments))
