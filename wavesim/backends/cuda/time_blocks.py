"""Launches the kernels of a time block; see `kernels/tiles.py`."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import cupy
import numpy as np

from wavesim.arrays import Array
from wavesim.kernels.launch import TILE_WARPS
from wavesim.kernels.pipeline import WARP, Pipeline
from wavesim.kernels.program import Program
from wavesim.kernels.tiles import Tiling

_TALLEST = 512  # rows of a strip; taller ones save little on their margins, and end unevenly


class TimeBlocks:
    key: Hashable  # what its launches depend on

    def __init__(self, program: Program, module: Any) -> None:
        self.steps, self._pipeline = (
            program.steps_per_pass,
            Pipeline(program, program.steps_per_pass),
        )
        self._strips, self._keep = map(module.get_function, ("run_strips", "keep_tiles"))
        stages = range(len(program.equation.stages))
        self._stages = [module.get_function(f"run_tiles{stage}") for stage in stages]
        each = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(
            self._strips.kernel.ptr, WARP, 0
        )
        self._resident = each * cupy.cuda.Device().attributes["MultiProcessorCount"]

    def avoid(self, shots: int, driven: Array, tapped: Array) -> None:
        tiling = Tiling.of(self._pipeline, shots, driven, tapped)
        self._tiles, self._is_kept = cupy.asarray(tiling.tiles), cupy.asarray(tiling.is_kept)
        self._kept, (rows, columns) = tiling.kept, tiling.quiet

        # The strips should fill the device a whole number of times.
        across = math.ceil(len(columns) / self._pipeline.width)
        waves = math.ceil(shots * across * len(rows) / (_TALLEST * self._resident))
        band = math.ceil(len(rows) / max(waves * self._resident // (shots * across), 1))
        self._grid = across, math.ceil(len(rows) / band), shots
        self._bounds = np.array(
            [rows.start, rows.stop, band, columns.start, columns.stop], np.int32
        )
        self.key = self._tiles.data.ptr, self._is_kept.data.ptr, len(self._tiles), self._kept

    def launch(self, here: Sequence[Array], there: Sequence[Array], step: int) -> None:
        """`here` and `there` are the arguments of even and of odd steps."""
        source, target, kept = here[step % 2], there[step % 2], np.int32(self._kept)
        self._strips(
            self._grid, (WARP,), (source, target, np.int32(step), self._is_kept, *self._bounds)
        )
        levels = [(n, stage) for n in range(step, step + self.steps) for stage in self._stages]
        for level, (n, stage) in enumerate(levels, 1):
            count = kept if level == len(levels) else np.int32(len(self._tiles))
            self._on_tiles(stage, count, here[n % 2], np.int32(n), self._tiles, count, kept)
        self._on_tiles(self._keep, kept, source, target, self._tiles, kept)

    def _on_tiles(self, kernel: Any, count: np.int32, *arguments: object) -> None:
        kernel((math.ceil(count / TILE_WARPS),), (WARP, TILE_WARPS), arguments)
