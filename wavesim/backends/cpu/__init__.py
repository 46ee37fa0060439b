"""The CPU back end: NumPy arrays, and C on all cores."""

import ctypes
import math
import socket
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import ModuleType

import numpy as np

from wavesim.arrays import Array
from wavesim.backends import host
from wavesim.backends.base import Start
from wavesim.backends.cpu import compiler
from wavesim.backends.cpu.algebra import CpuAlgebra
from wavesim.codegen import cpu
from wavesim.codegen.program import Program
from wavesim.quantities import plural
from wavesim.split import Message, Split

_CELLS_PER_THREAD = 20_000  # with fewer, the barrier after each stage costs more than it saves
_TAPS_PER_THREAD = 200_000  # likewise for starting a thread to resample


class Cpu:
    name = "cpu"
    vector_bytes = 64 if "avx512f" in host.processor()[1].split() else 32
    has_temporal_blocking, cached_bytes = False, 0
    xp: ModuleType = np
    failures: tuple[type[Exception], ...] = (MemoryError,)

    def __init__(self) -> None:
        self._cores, self.place = host.cores(), socket.gethostname()
        self.device = f"{host.processor()[0]}, {plural(self._cores, 'core')}"

    def free_memory(self) -> int:
        return host.free_memory()

    def release_memory(self) -> None:
        pass

    def address(self, array: Array) -> int:
        return array.ctypes.data

    def compile(self, program: Program) -> "_Kernels":
        source = cpu.source(program, _threads_for(program.layout.grid.cells, self._cores))
        return _Kernels(compiler.library(source), program, self._cores)

    def algebra(self) -> CpuAlgebra:
        return CpuAlgebra(self._cores)

    def host_zeros(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        return np.zeros(shape, dtype)

    def channel(self, size: int, *, direct: bool) -> "_Channel":
        return _Channel(size)

    def exchange(self, split: Split, sent: Sequence[Message], received: Sequence[Message]) -> Start:
        return partial(split.exchange, sent, received)

    def fence(self) -> Callable[[], None]:
        return lambda: None


def _threads_for(cells: int, cores: int) -> int:
    return min(cores, cells // _CELLS_PER_THREAD + 1)


class _Kernels:
    def __init__(self, library: ctypes.CDLL, program: Program, cores: int) -> None:
        self._library, self._layout, self._cores = library, program.layout, cores
        self._stages = len(program.scheme.stages)
        self._threads = self._threads_for(program.layout.planes)

    def run_steps(
        self, arrays: Array, probes: Sequence[Array], shots: int, steps: range, first_stage: int = 0
    ) -> None:
        stages = range(first_stage, self._stages)
        self._run(arrays.tobytes(), probes, shots, steps, stages, self._layout.planes, True)

    def run_stage(
        self, arrays: Array, shots: int, step: int, stage: int, planes: range, couples: bool
    ) -> None:
        steps, stages = range(step, step + 1), range(stage, stage + 1)
        self._run(arrays.tobytes(), (), shots, steps, stages, planes, couples)

    def set_points(self, shots: int, sources: Array, receivers: Array) -> None:
        pass

    def observe(self, probe: Array, shots: int, step: int = 0) -> None:
        self._run(None, [probe], shots, range(step, step + 1), range(0), self._layout.planes, False)

    def multiply(self, product: Array, entries: int) -> None:
        self._library.multiply(product.tobytes())

    def multiply_separable(self, product: Array, entries: int) -> None:
        self._in_parts(self._library.multiply_separable, product, self._threads)

    def resample(self, job: Array, vectors: int) -> None:
        parts = self._threads if vectors * job["taps"][0] > _TAPS_PER_THREAD * self._threads else 1
        self._in_parts(self._library.resample, job, parts)

    def reduce(self, job: Array, vectors: int) -> None:
        self._library.reduce(job.tobytes())

    def sum_energy(self, arrays: Array, energy: Array, shots: int, entries: int) -> None:
        self._library.energy(arrays.tobytes(), energy.tobytes(), shots)

    def _run(
        self,
        arrays: bytes | None,
        probes: Sequence[Array],
        shots: int,
        steps: range,
        stages: range,
        planes: range,
        couples: bool,
    ) -> None:
        ends = (end for span in (steps, stages, planes) for end in (span.start, span.stop))
        structs, threads = b"".join(probe.tobytes() for probe in probes), self._threads_for(planes)
        self._library.run_steps(arrays, structs, len(probes), shots, *ends, couples, threads)

    def _threads_for(self, planes: range) -> int:
        return _threads_for(len(planes) * math.prod(self._layout.cells[1:]), self._cores)

    @staticmethod
    def _in_parts(kernel: Callable[[bytes, int, int], object], job: Array, parts: int) -> None:
        with ThreadPoolExecutor(parts) as threads:
            for part in range(1, parts):
                threads.submit(kernel, job.tobytes(), part, parts)
            kernel(job.tobytes(), 0, parts)


class _Channel:
    def __init__(self, size: int) -> None:
        self._buffer = np.empty(size, np.uint8)

    def send(self, array: Array, start: int, into: Array | None) -> Callable[[], Array]:
        copy = self._buffer[start : start + array.nbytes] if into is None else into
        copy.view(array.dtype).reshape(array.shape)[...] = array
        return lambda: copy
