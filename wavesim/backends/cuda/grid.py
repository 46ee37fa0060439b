"""Grid kernels on the GPU."""

from typing import Any

import cupy
import numpy as np

from wavesim.arrays import Array
from wavesim.backends.cuda import queues
from wavesim.kernels import launch
from wavesim.kernels.program import Program

_MOST_GRAPHS = 64


class GridKernels:
    """Steps are replayed as CUDA graphs, since a launch from Python takes longer than a step."""

    def __init__(self, program: Program) -> None:
        self._launch = launch.Launch.of(program)
        module = cupy.RawModule(code=self._launch.source, options=launch.OPTIONS)
        stages = range(len(program.equation.stages))
        self._stages = [module.get_function(f"run_stage{stage}") for stage in stages]
        self._multiply = module.get_function("multiply")
        self._graphs: dict[tuple[bytes, int], Any] = {}

    def run_steps(self, arrays: Array, steps: int) -> None:
        key = arrays.tobytes(), steps
        self._graphs[key] = self._graphs.pop(key, None) or self._capture(arrays, steps)
        self._graphs[key].launch()
        if len(self._graphs) > _MOST_GRAPHS:
            del self._graphs[next(iter(self._graphs))]

    def multiply(self, product: Array, entries: int) -> None:
        self._multiply((entries // 128 + 1,), (128,), (_struct(product),))

    def _capture(self, arrays: Array, steps: int) -> Any:
        arguments = [_struct(row) for row in arrays]
        blocks, block = (self._launch.blocks,), self._launch.block[::-1]

        def work() -> None:
            for step in range(steps):
                for stage in self._stages:
                    stage(blocks, block, (arguments[step % 2], np.int32(step)))

        return queues.capture(work)


def _struct(words: Array) -> Array:
    """CuPy passes an array of one element by value."""
    return words.view([("words", words.dtype, words.shape)])
