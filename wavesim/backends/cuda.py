"""The GPU back end, and the only module that imports CuPy."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import cupy
import cupyx
import numpy as np

from wavesim.arrays import Array, DeviceArray
from wavesim.kernels import launch
from wavesim.kernels.program import Program

_MOST_GRAPHS = 64


class Cuda:
    """Computes on the caller's current device and stream."""

    name = "cuda"
    vector_bytes = launch.VECTOR_BYTES
    xp: ModuleType = cupy
    failures: tuple[type[Exception], ...] = (
        MemoryError,
        cupy.cuda.runtime.CUDARuntimeError,
        cupy.cuda.driver.CUDADriverError,
    )

    def __init__(self) -> None:
        properties = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)
        self.device = str(properties["name"].decode())
        # Finds a missing compiler, or one that does not fit the card, while there is a choice.
        cupy.RawKernel('extern "C" __global__ void probe() {}', "probe")((1,), (1,), ())

    def free_memory(self) -> int:
        return int(cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes())

    def address(self, array: DeviceArray) -> int:
        return int(array.data.ptr)

    def compile(self, program: Program) -> "_Kernels":
        return _Kernels(program)

    def channel(self, size: int) -> "_Channel":
        return _Channel(size)

    def fence(self) -> Callable[[], None]:
        wait: Callable[[], None] = _mark(cupy.cuda.get_current_stream()).synchronize
        return wait


class _Kernels:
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
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                for step in range(steps):
                    for stage in self._stages:
                        stage(blocks, block, (arguments[step % 2], np.int32(step)))
            finally:
                graph = stream.end_capture()
        return graph


class _Channel:
    """Gathers into a staging buffer, which a second stream copies to pinned memory."""

    def __init__(self, size: int) -> None:
        self._staging = cupy.empty(size, np.uint8)
        self._pinned = cupyx.empty_pinned(size, np.uint8)
        self._stream = cupy.cuda.Stream(non_blocking=True)

    def send(self, array: DeviceArray, start: int) -> Callable[[], Array]:
        span = slice(start, start + array.nbytes)
        staged, pinned = self._staging[span], self._pinned[span]
        staged.view(array.dtype).reshape(array.shape)[...] = array
        self._stream.wait_event(_mark(cupy.cuda.get_current_stream()))
        staged.data.copy_to_host_async(pinned.ctypes.data, array.nbytes, self._stream)
        arrived = _mark(self._stream)

        def receive() -> Array:
            arrived.synchronize()
            return np.asarray(pinned)

        return receive


def _mark(stream: Any) -> Any:
    return stream.record(cupy.cuda.Event(block=True, disable_timing=True))


def _struct(words: Array) -> Array:
    """CuPy passes an array of one element by value."""
    return words.view([("words", words.dtype, words.shape)])
