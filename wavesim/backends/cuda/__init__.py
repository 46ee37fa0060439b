"""The GPU back end, and the only package that imports CuPy."""

import socket
from collections.abc import Callable, Sequence
from types import ModuleType

import cupy
import numpy as np

from wavesim.arrays import Array, DeviceArray
from wavesim.backends import host
from wavesim.backends.base import Algebra, Start, Unavailable
from wavesim.backends.cuda import streams, transfer
from wavesim.backends.cuda.grid import GridKernels
from wavesim.codegen import cuda
from wavesim.codegen.program import Program
from wavesim.split import Message, Split


class Cuda:
    """Computes on the caller's current device and stream. Under MPI the local rank picks one."""

    name = "cuda"
    vector_bytes = cuda.VECTOR_BYTES
    xp: ModuleType = cupy
    failures: tuple[type[Exception], ...] = (
        MemoryError,
        Unavailable,  # a matrix run compiles some kernels only as it steps
        cupy.cuda.runtime.CUDARuntimeError,
        cupy.cuda.driver.CUDADriverError,
    )

    def __init__(self) -> None:
        if host.local_rank:
            cupy.cuda.Device(host.local_rank.number % cupy.cuda.runtime.getDeviceCount()).use()
        properties = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)
        self.device = str(properties["name"].decode())
        self.place = f"{socket.gethostname()} {cupy.cuda.Device().pci_bus_id}"
        self.has_temporal_blocking = properties["major"] >= 8  # which brought asynchronous copies
        self.cached_bytes = int(properties["l2CacheSize"]) // 2
        # Detect a missing or unsuitable compiler now, while the CPU can still be chosen.
        cupy.RawKernel('extern "C" __global__ void probe() {}', "probe")((1,), (1,), ())

    def free_memory(self) -> int:
        return int(cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes())

    def release_memory(self) -> None:
        cupy.get_default_memory_pool().free_all_blocks()

    def address(self, array: DeviceArray) -> int:
        return int(array.data.ptr)

    def compile(self, program: Program) -> GridKernels:
        return GridKernels(program)

    def algebra(self) -> Algebra:
        from wavesim.backends.cuda.algebra import CudaAlgebra  # cuBLAS takes long to load

        return CudaAlgebra()

    def host_zeros(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        return transfer.pinned_zeros(shape, dtype)

    def channel(self, size: int, *, direct: bool) -> transfer.Channel:
        return transfer.Channel(size, direct)

    def exchange(self, split: Split, sent: Sequence[Message], received: Sequence[Message]) -> Start:
        return transfer.Exchange(split, sent, received).start

    def fence(self) -> Callable[[], None]:
        wait: Callable[[], None] = streams.mark().synchronize
        return wait
