"""Matrix products on the CPU: dense ones by NumPy's BLAS, and sparse ones by C or else SciPy."""

from collections.abc import Callable

import numpy as np

from wavesim.arrays import Array, Matrix, corner, pieces
from wavesim.backends.base import Speeds
from wavesim.backends.cpu.replay import Runner
from wavesim.backends.cpu.sparse import copy_job, pack, product_job

_ignoring_overflow = np.errstate(over="ignore", invalid="ignore")  # it is reported later

_CACHE_BYTES = 1 << 20


class CpuAlgebra:
    def __init__(self, cores: int) -> None:
        self.speeds = Speeds(4e-6, 1e10 * cores**0.5, 5e10 * cores, 2.5e10 * cores, False)
        self._runner = Runner()

    @_ignoring_overflow
    def multiply(self, matrix: Array, x: Array, out: Array, add: bool, scale: float = 1.0) -> None:
        x, out = (v.reshape(len(v), len(matrix), -1).swapaxes(0, 1) for v in (x, out))
        if add or scale != 1:
            product = scale * (x @ matrix.mT)
            out[...] = out + product if add else product
        else:
            np.matmul(x, matrix.mT, out=out)

    def sparse(self, matrix: Matrix, dtype: np.dtype) -> "_Sparse":
        return _Sparse(matrix.astype(dtype, copy=False), self._runner)

    def copy(self, source: Array, target: Array) -> None:
        if not self._runner.take(copy_job(source, target)):
            target[...] = source

    def uploader(self, shape: tuple[int, ...], dtype: np.dtype, source: Array) -> "_Uploader":
        return _Uploader(np.empty(shape, dtype))

    @_ignoring_overflow
    def running_sum(self, block: Array, total: Array) -> None:
        for piece in pieces(block, max(_CACHE_BYTES, block[0].nbytes)):
            sums = block[piece].astype(total.dtype)
            sums[0] += total
            block[piece] = np.cumsum(sums, axis=0, out=sums)
            total[...] = sums[-1]

    @_ignoring_overflow
    def accumulate(
        self, kind: str, block: Array, rows: Array | None, weights: Array, sums: Array
    ) -> None:
        peak = sums[:, 0]
        for piece in pieces(block, max(_CACHE_BYTES, 8 * block[0].nbytes)):
            states = block[piece] if rows is None else block[piece][..., rows]
            if kind == "peak":
                np.maximum(peak, np.abs(states).max(axis=0), out=peak)
            elif kind == "rms":
                sums[:, 0] += np.square(np.abs(states), dtype=float).sum(axis=0)
            else:
                sums += weights[piece].T @ states.swapaxes(0, 1)

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        return self._runner.compile(work)


class _Sparse:
    def __init__(self, matrix: Matrix, runner: Runner) -> None:
        self._matrix, self._packed, self._runner = matrix, pack(matrix), runner

    def apply(self, x: Array, out: Array, *, add: bool = False) -> None:
        self.update(x, out, out if add else None, 1.0)

    def update(self, x: Array, out: Array, base: Array | None, scale: float) -> None:
        job = product_job(self._packed, x, out, base, scale) if self._packed else None
        if not self._runner.take(job):
            self._update_by_scipy(x, out, base, scale)

    @_ignoring_overflow
    def _update_by_scipy(self, x: Array, out: Array, base: Array | None, scale: float) -> None:
        product = (self._matrix @ x.T).T
        if scale != 1:
            product *= float(scale)  # which rounds it to the product's type first, as the C does
        out[...] = product if base is None else base + product


class _Uploader:
    def __init__(self, buffer: Array) -> None:
        self._buffer = buffer

    @_ignoring_overflow
    def put(self, part: Array) -> Array:
        buffer = self._buffer
        if (part.shape, part.dtype) == (buffer.shape, buffer.dtype) and part.flags.c_contiguous:
            return part
        if part.shape != buffer.shape:
            buffer.fill(0)
        corner(buffer, part.shape)[...] = part
        return buffer
