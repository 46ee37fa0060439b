"""Launches the kernels of temporal blocking in shared memory."""

import math
from functools import partial
from typing import Any

import cupy
import numpy as np
from cupy.cuda import driver

from wavesim.arrays import Array
from wavesim.backends.cuda import compiler, streams
from wavesim.backends.cuda.compiler import Kernel
from wavesim.codegen import cuda, structs
from wavesim.codegen.program import Program
from wavesim.codegen.temporal_blocking import TILE, WARP, Pipeline, Tiling

_TALLEST_STRIP = 63 * TILE[0]  # in rows: a strip has a 64-bit mask of its tiles
_CACHE_SHARE = 0.2  # of the L2 cache, for the fields and coefficients of one list of tiles


class TemporalBlocking:
    """Launches one pass: the strips, and then the tiles; see codegen/temporal_blocking.py."""

    def __init__(self, program: Program, module: Any) -> None:
        self.steps, scheme = program.steps_per_pass, program.scheme
        self._pipeline, device = Pipeline(program, self.steps), cupy.cuda.Device().attributes
        strips = compiler.module(cuda.strips_source(program), cuda.OPTIONS)
        self._strips = Kernel(strips, "run_strips")
        self._copy = Kernel(module, "copy_tiles")
        self._stages = [Kernel(module, f"run_tiles{k}") for k in range(len(scheme.stages))]
        blocks = driver.occupancyMaxActiveBlocksPerMultiprocessor(
            self._strips.function.kernel.ptr, WARP, 0
        )
        self._resident: int = blocks * device["MultiProcessorCount"]
        self._streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(cuda.STREAMS)]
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
