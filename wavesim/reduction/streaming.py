"""A streaming SVD on the device: an orthonormal basis of frames that arrive one at a time.

Frames wait in a block. The part of a full block that the basis cannot express is decomposed, and
those of its singular vectors that matter join the basis (block Gram-Schmidt, done twice). The basis
is rotated only once, as it is written.
"""

from collections.abc import Iterator

import numpy as np

from wavesim.arrays import PIECE_BYTES, Array, DeviceArray, to_host
from wavesim.backends.base import Backend
from wavesim.errors import ScenarioError, unstable
from wavesim.quantities import size

FAINT = 0.01  # of the loudest; a fainter frame or trace is held to the accuracy of one this loud
_BLOCK, _BLOCK_BYTES = 96, 1 << 30


class StreamingBasis:
    def __init__(self, backend: Backend, values: int, dtype: np.dtype, tolerance: float) -> None:
        """`tolerance` is the relative error that a frame may have in the basis."""
        self._backend, self._xp = backend, backend.xp
        self._tolerance = max(tolerance, 20 * float(np.finfo(dtype).eps))
        length = int(np.clip(_BLOCK_BYTES // (values * dtype.itemsize), 8, _BLOCK))
        self._check_room(length * values * dtype.itemsize)
        self._block, self._waiting = self._xp.empty((length, values), dtype), 0
        width = PIECE_BYTES // (length * dtype.itemsize)
        self._pieces = [slice(first, first + width) for first in range(0, values, width)]
        self._vectors: list[DeviceArray] = []  # what each block has added, as (vector, value)
        self._coefficients: list[Array] = []
        self._loudest = self._norm = 0.0  # the largest value and the largest norm so far

    @property
    def rank(self) -> int:
        return sum(map(len, self._vectors))

    def add(self, frame: DeviceArray) -> None:
        self._block[self._waiting].reshape(frame.shape)[...] = frame
        self._waiting += 1
        if self._waiting == len(self._block):
            self._absorb()

    def take_coefficients(self) -> Array:
        """Return those of the frames since the last call, as (frame, vector)."""
        self._absorb()
        blocks, self._coefficients, self._loudest = self._coefficients, [], 0.0
        return np.vstack([np.pad(c, [(0, 0), (0, self.rank - c.shape[1])]) for c in blocks])

    def combined(self, weights: Array) -> Iterator[Array]:
        """Yield the basis times `weights`, as (value, combination), a few rows at a time."""
        xp, values = self._xp, self._block.shape[1]
        mixing = xp.asarray(weights.astype(self._block.dtype))
        width = max(PIECE_BYTES // (4 * max(weights.shape)), 1)
        for first in range(0, values, width):
            none = self._block[:0, first : first + width]
            part = xp.concatenate([none, *(q[:, first : first + width] for q in self._vectors)])
            yield to_host(part.T @ mixing)

    def _absorb(self) -> None:
        frames, self._waiting = self._block[: self._waiting], 0
        if not len(frames):
            return
        # In any units, the values must neither overflow nor underflow as they are squared.
        peaks = np.maximum(to_host(frames.max(axis=1)), -to_host(frames.min(axis=1))).astype(float)
        if not np.isfinite(peaks).all():
            raise unstable("the field blew up in training; wavesim run on the scenario shows why")
        self._loudest = max(self._loudest, peaks.max(), 1e-30)
        scales = np.maximum(peaks, 1e-9 * self._loudest)
        frames /= self._xp.asarray(scales[:, None].astype(frames.dtype))
        old = self._project_out(_flushed(frames))
        gram = self._gram(frames, np.dtype(float))
        norms = scales * np.sqrt(gram.diagonal() + (old**2).sum(axis=1))
        self._norm = max(norms.max(), self._norm if self._coefficients else 1e-300)
        weights = scales / np.maximum(norms, FAINT * self._norm)
        new, added = self._orthonormalise(frames, gram, weights, self._tolerance)
        if len(added):  # rounding has left the faintest of them far from orthogonal
            old += new @ self._project_out(added)
            gram = self._gram(added, added.dtype)
            mixing, added = self._orthonormalise(added, gram, np.ones(len(added)), 0.1)
            self._vectors.append(added)
            new = new @ mixing
        self._coefficients.append(scales[:, None] * np.hstack([old, new]))

    def _project_out(self, rows: DeviceArray) -> Array:
        """Subtract their parts along the basis, and return the coefficients of those."""
        parts = [rows @ vectors.T for vectors in self._vectors]
        for piece in self._pieces:
            for part, vectors in zip(parts, self._vectors, strict=True):
                rows[:, piece] -= part @ vectors[:, piece]
        return np.hstack([np.zeros((len(rows), 0)), *map(to_host, parts)])

    def _gram(self, rows: DeviceArray, dtype: np.dtype) -> Array:
        parts = (rows[:, piece].astype(dtype, copy=False) for piece in self._pieces)
        return sum(to_host(part @ part.T).astype(float) for part in parts)  # type: ignore[return-value]

    def _orthonormalise(
        self, rows: DeviceArray, gram: Array, weights: Array, least: float
    ) -> tuple[Array, DeviceArray]:
        """Return C and Q with rows ≈ C Q, for the weighted rows' singular values above `least`."""
        squares, vectors = np.linalg.eigh(gram * weights * weights[:, None])
        values, vectors = np.sqrt(squares[kept := squares > least**2]), vectors[:, kept]
        self._check_room(len(values) * rows[0].nbytes)
        mixing = self._xp.asarray((vectors.T * weights / values[:, None]).astype(rows.dtype))
        return vectors * values / weights[:, None], _flushed(mixing @ rows)

    def _check_room(self, needed: int) -> None:
        if needed + 4 * PIECE_BYTES > (free := self._backend.free_memory()):
            raise ScenarioError(
                f"the basis needs another {size(needed)}, and {size(free)} is free on the "
                f"{self._backend.name} back end; give the snapshots a stride or a window, or "
                "shorten the run"
            )


def _flushed(rows: DeviceArray) -> DeviceArray:
    """Round the faint values ahead of a wave to zero, in place. Their products would be denormal,
    which makes a CPU many times slower. The rows' largest values must be near one."""
    step = float(np.finfo(rows.dtype).tiny) ** 0.25
    rows += step
    rows -= step
    return rows
