"""Matrix products on the GPU: dense ones by cuBLAS, the rest by the kernels of `matrix.cu`."""

import functools
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
from cupy.cuda import cublas, runtime

from wavesim.arrays import DeviceArray, Matrix
from wavesim.backends.base import Speeds
from wavesim.backends.cuda import compiler, streams, transfer
from wavesim.codegen import matrix as kernels

_THREADS = 256
_TYPES = {
    "e": runtime.CUDA_R_16F,
    "f": runtime.CUDA_R_32F,
    "d": runtime.CUDA_R_64F,
    "F": runtime.CUDA_C_32F,
    "D": runtime.CUDA_C_64F,
}


class CudaAlgebra:
    def __init__(self) -> None:
        device = cupy.cuda.Device()
        attributes = device.attributes
        single = 3.6e11 * attributes["MultiProcessorCount"]
        ratio = attributes.get("SingleToDoublePrecisionPerfRatio", 32)
        clock = attributes.get("MemoryClockRate", 2e6) * 1e3
        bus = clock * attributes.get("GlobalMemoryBusWidth", 1024) / 4
        # Cards made for double precision do it on their tensor cores, as fast as single.
        double = single if ratio <= 2 else single / ratio
        self.speeds = Speeds(
            1.2e-5, 0.85 * bus, single, double, int(device.compute_capability) >= 70
        )

    def multiply(
        self, matrix: DeviceArray, x: DeviceArray, out: DeviceArray, add: bool, scale: float = 1.0
    ) -> None:
        """Call cuBLAS directly, since CuPy's products would copy these views and cannot add."""
        blocks, rows, columns = matrix.shape
        by_rows = matrix.flags.c_contiguous  # or else each block is stored by columns
        factors = np.array([scale, add], out.dtype)
        alpha, beta = factors.ctypes.data, factors.ctypes.data + factors.itemsize
        operation = cublas.CUBLAS_OP_T if by_rows else cublas.CUBLAS_OP_N
        handle = cupy.cuda.get_cublas_handle()
        head = handle, operation, cublas.CUBLAS_OP_N, rows, len(x), columns, alpha
        a = matrix.data.ptr, _TYPES[matrix.dtype.char], columns if by_rows else rows
        b, c = ((v.data.ptr, _TYPES[v.dtype.char], max(_stride(v), v.shape[1])) for v in (x, out))
        compute = cublas.CUBLAS_COMPUTE_32F if out.dtype.char in "fF" else cublas.CUBLAS_COMPUTE_64F
        tail = compute, cublas.CUBLAS_GEMM_DEFAULT
        if blocks == 1:
            cublas.gemmEx(*head, *a, *b, beta, *c, *tail)
        else:
            cublas.gemmStridedBatchedEx(
                *head, *a, rows * columns, *b, columns, beta, *c, rows, blocks, *tail
            )

    def sparse(self, matrix: Matrix, dtype: np.dtype) -> "_Sparse":
        return _Sparse(matrix, dtype)

    def copy(self, source: DeviceArray, target: DeviceArray) -> None:
        cupy.positive(source, out=target)  # a kernel, which a graph can hold

    def uploader(
        self, shape: tuple[int, ...], dtype: np.dtype, source: DeviceArray
    ) -> transfer.HostUploader | transfer.DeviceUploader:
        if isinstance(source, np.ndarray):
            return transfer.HostUploader(shape, dtype, source)
        return transfer.DeviceUploader(shape, dtype)

    def running_sum(self, block: DeviceArray, total: DeviceArray) -> None:
        steps, shots, rows = block.shape
        sizes = steps, shots, rows, _stride(block, 1)
        _launch(_kernel("running_sum", block.dtype), shots * rows, block, total, *_int64(sizes))

    def accumulate(
        self,
        kind: str,
        block: DeviceArray,
        rows: DeviceArray | None,
        weights: DeviceArray,
        sums: DeviceArray,
    ) -> None:
        shots, bins, count = sums.shape
        sizes = len(block), shots, count, _stride(block, 1), bins
        kernel = _kernel(f"accumulate_{kind}", block.dtype)
        _launch(
            kernel, shots * count, block, _optional(rows), _optional(weights), sums, *_int64(sizes)
        )

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        graph = functools.cache(lambda: streams.capture(work))
        return lambda: graph().launch()


class _Sparse:
    def __init__(self, matrix: Matrix, dtype: np.dtype) -> None:
        packed = kernels.pack(matrix)
        self._arrays = [
            cupy.asarray(a) for a in (packed.starts, packed.columns, matrix.data.astype(dtype))
        ]
        self._rows, self._blocks = matrix.shape[0], -(-matrix.shape[0] * packed.lanes // _THREADS)
        self._kernel = _kernel("sparse", dtype, packed.form)

    def apply(self, x: DeviceArray, out: DeviceArray, *, add: bool = False) -> None:
        self.update(x, out, out if add else None, 1.0)

    def update(
        self, x: DeviceArray, out: DeviceArray, base: DeviceArray | None, scale: float
    ) -> None:
        sizes = self._rows, len(x), _stride(x), _stride(out), 0 if base is None else _stride(base)
        arguments = *self._arrays, x, out, _optional(base), np.float64(scale), *_int64(sizes)
        _launch(self._kernel, self._blocks * len(x) * _THREADS, *arguments)


def _kernel(name: str, dtype: np.dtype, form: kernels.SparseForm = kernels.PLAIN) -> Any:
    return _compiled(name, dtype, form, runtime.getDevice())


@functools.cache
def _compiled(name: str, dtype: np.dtype, form: kernels.SparseForm, device: int) -> Any:
    return compiler.module(kernels.source(dtype, form), kernels.OPTIONS).get_function(name)


def _launch(kernel: Any, threads: int, *arguments: Any) -> None:
    kernel((-(-threads // _THREADS),), (_THREADS,), arguments)


def _stride(array: DeviceArray, axis: int = 0) -> int:
    """Return a stride in values. An axis of one shot has none, so that of time stands in."""
    if axis == 1 and array.shape[1] == 1:
        axis = 0
    return int(array.strides[axis] // array.itemsize)


def _int64(sizes: tuple[int, ...]) -> list[np.int64]:
    return [np.int64(size) for size in sizes]


def _optional(array: DeviceArray | None) -> Any:
    return np.uint64(0) if array is None else array
