"""Matrix products on the CPU, by NumPy's BLAS and SciPy."""

from collections.abc import Callable

import numpy as np

from wavesim.arrays import Array, Matrix, corner, pieces
from wavesim.backends.algebra import Speeds

_quietly = np.errstate(over="ignore", invalid="ignore")  # a state that blows up is found later

_CACHE_BYTES = 1 << 20


class CpuAlgebra:
    def __init__(self, cores: int) -> None:
        self.speeds = Speeds(4e-6, 1e10 * cores**0.5, 5e10 * cores, 2.5e10 * cores, False)

    @_quietly
    def multiply(self, matrix: Array, x: Array, out: Array, add: bool, scale: float = 1.0) -> None:
        x, out = (each.reshape(len(each), len(matrix), -1).swapaxes(0, 1) for each in (x, out))
        if add or scale != 1:
            product = scale * (x @ matrix.mT)
            out[...] = out + product if add else product
        else:
            np.matmul(x, matrix.mT, out=out)

    def sparse(self, matrix: Matrix, dtype: np.dtype) -> "_Sparse":
        return _Sparse(matrix.astype(dtype, copy=False))

    def stream(self, shape: tuple[int, ...], dtype: np.dtype, source: Array) -> "_Stream":
        return _Stream(np.empty(shape, dtype))

    @_quietly
    def running_sum(self, block: Array, total: Array) -> None:
        for piece in pieces(block, max(_CACHE_BYTES, block[0].nbytes)):
            sums = block[piece].astype(total.dtype)
            sums[0] += total
            block[piece] = np.cumsum(sums, axis=0, out=sums)
            total[...] = sums[-1]

    @_quietly
    def fold(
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

    def replay(self, work: Callable[[], None]) -> Callable[[], None]:
        return _quietly(work)


class _Sparse:
    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix

    def apply(self, x: Array, out: Array, *, add: bool = False) -> None:
        self.update(x, out, out if add else None, 1.0)

    @_quietly
    def update(self, x: Array, out: Array, base: Array | None, scale: float) -> None:
        product = (self._matrix @ x.T).T
        if scale != 1:
            product *= scale
        out[...] = product if base is None else base + product


class _Stream:
    def __init__(self, buffer: Array) -> None:
        self._buffer = buffer

    @_quietly
    def put(self, part: Array) -> Array:
        buffer = self._buffer
        if (part.shape, part.dtype) == (buffer.shape, buffer.dtype) and part.flags.c_contiguous:
            return part
        if part.shape != buffer.shape:
            buffer.fill(0)
        corner(buffer, part.shape)[...] = part
        return buffer
