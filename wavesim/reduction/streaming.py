"""A basis of frames that arrive one at a time, which is built on the device as they do.

It is a randomized, streaming QR factorisation. Each frame is reduced to a short random *sketch*,
which keeps the angles between frames nearly as they are. A pivoted Cholesky factorisation of the
sketches' Gram matrix tells which frames the earlier ones cannot express, and only those are kept.
They are never orthogonalised: the one large product is made as the basis is written.
"""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from wavesim.arrays import PIECE_BYTES, Array, DeviceArray, round_up, to_host
from wavesim.backends.base import Backend
from wavesim.errors import ScenarioError, unstable
from wavesim.quantities import size

FAINT = 0.01  # of the loudest; a fainter frame or trace is held to the accuracy of one this loud
_BLOCK, _BLOCK_BYTES = 96, 1 << 30  # of the frames that are judged together
_ROUNDING = 3e-7  # of a frame, as noise that keeps the coefficients of the others small
_SILENCE = np.full(2, 1e-30)
_DWARFED = 0.1  # the share of the waves in the frames' norm, below which they need more digits
_FOLDS = 3  # in a sketch


class StreamingBasis:
    def __init__(
        self, backend: Backend, values: int, frames: int, dtype: np.dtype, tolerance: float
    ) -> None:
        """`tolerance` is the relative error that each of that many frames may have in the basis."""
        self._backend, self._values, self._tolerance = backend, values, tolerance
        # A fold of length n adds up the values that lie n apart, with random signs. The folds'
        # lengths have no common factor, so two values seldom meet in more than one.
        lengths, rng = 2 * max(frames, 1000) + 1 + np.arange(_FOLDS), np.random.default_rng(0)
        self._signs = [
            backend.xp.asarray(rng.choice([-1, 1], (round_up(values, n) // n, n)).astype(dtype))
            for n in (lengths.tolist() if values > lengths.sum() else [])
        ]
        width = max((signs.size for signs in self._signs), default=values)
        count = int(np.clip(_BLOCK_BYTES // (width * dtype.itemsize), 8, _BLOCK))
        self._check_room(2 * count * width * dtype.itemsize)
        self._block, self._waiting = backend.xp.zeros((count, width), dtype), 0
        self._kept: list[DeviceArray] = []  # of each block, scaled to a norm of one at most
        self._sketches = np.zeros((0, int(lengths.sum()) if self._signs else values))
        self._factor = np.zeros((0, 0))  # lower triangular; the basis is its inverse times those
        self._coefficients: list[Array] = []
        self._is_dwarfed = False
        self._loudest = _SILENCE  # the largest norms so far, of a frame and of its waves

    @property
    def rank(self) -> int:
        return len(self._factor)

    def add(self, frame: DeviceArray) -> None:
        self._block[self._waiting, : self._values].reshape(frame.shape)[...] = frame
        self._waiting += 1
        if self._waiting == len(self._block):
            self._absorb()

    def take_coefficients(self) -> Array:
        """Return those of the frames since the last call, as (frame, vector)."""
        self._absorb()
        self._is_dwarfed |= bool(self._loudest[1] < _DWARFED * self._loudest[0])
        blocks, self._coefficients, self._loudest = self._coefficients, [], _SILENCE
        return np.vstack([np.pad(c, [(0, 0), (0, self.rank - c.shape[1])]) for c in blocks])

    def combined(self, weights: Array) -> Iterator[Array]:
        """Yield the basis times `weights`, as (value, combination), a few rows at a time."""
        xp, none = self._backend.xp, self._block[:0, : self._values]
        mixing = scipy.linalg.solve_triangular(self._factor, weights, "T", lower=True)
        # If what sources leave behind dwarfs the waves, single precision would cancel them.
        dtype = np.dtype(float) if self._is_dwarfed else none.dtype
        on_device = xp.asarray(mixing.astype(dtype))
        width = max(PIECE_BYTES // (4 * max(weights.shape)), 1)
        for first in range(0, self._values, width):
            part = xp.concatenate([rows[:, first : first + width] for rows in (none, *self._kept)])
            product = _flushed(part.astype(dtype, copy=False)).T @ on_device
            yield to_host(product.astype(none.dtype, copy=False))

    def _absorb(self) -> None:
        frames, self._waiting = self._block[: self._waiting], 0
        if not len(frames):
            return
        if not np.isfinite(sketches := self._sketched(frames)).all():
            raise unstable("the field blew up in training; wavesim run on the scenario shows why")
        norms = np.linalg.norm(sketches, axis=1)
        # What a source leaves behind may dwarf its waves, whose size shows in second differences.
        waves = np.linalg.norm(np.diff(sketches, 2, axis=0), axis=1).max(initial=0)
        self._loudest = np.maximum(self._loudest, [norms.max(), waves])
        scales = np.maximum(norms, FAINT * self._loudest[0])[:, None]
        share = min(max(waves, FAINT * self._loudest[1]) / scales.max(), 1)
        sketches /= scales
        old = scipy.linalg.solve_triangular(self._factor, self._sketches @ sketches.T, lower=True).T
        rest = sketches @ sketches.T - old @ old.T + _ROUNDING**2 * np.eye(len(frames))
        chosen, new = _pivoted_cholesky(rest, max(share * self._tolerance, 3 * _ROUNDING))
        self._coefficients.append(scales * np.hstack([old, new]))
        if chosen:
            self._check_room(len(chosen) * frames[0].nbytes)
            kept = frames.take(self._backend.xp.asarray(chosen), axis=0)[:, : self._values]
            kept /= self._backend.xp.asarray(scales[chosen].astype(kept.dtype))
            self._kept.append(kept)
            self._sketches = np.vstack([self._sketches, sketches[chosen]])
            before = np.pad(self._factor, [(0, 0), (0, len(chosen))])
            self._factor = np.vstack([before, np.hstack([old, new])[chosen]])

    def _sketched(self, frames: DeviceArray) -> Array:
        xp, count = self._backend.xp, len(frames)
        folds = [
            xp.einsum("fij,ij->fj", frames[:, : signs.size].reshape(count, *signs.shape), signs)
            for signs in self._signs
        ]
        return np.hstack([to_host(fold) for fold in folds or [frames]], dtype=float)

    def _check_room(self, needed: int) -> None:
        if needed + 4 * PIECE_BYTES > (free := self._backend.free_memory()):
            raise ScenarioError(
                f"the basis needs another {size(needed)}, and {size(free)} is free on the "
                f"{self._backend.name} back end; give the snapshots a stride or a window, or "
                "shorten the run"
            )


def _pivoted_cholesky(gram: Array, tolerance: float) -> tuple[list[int], Array]:
    """Return the pivots and L with gram ≈ L Lᵀ, so that no row has more than the tolerance left."""
    chosen, columns, rest = list[int](), np.zeros((len(gram), 0)), gram.copy()
    while rest[pivot := int(rest.diagonal().argmax()), pivot] > tolerance**2:
        column = rest[:, [pivot]] / np.sqrt(rest[pivot, pivot])
        chosen, columns = [*chosen, pivot], np.hstack([columns, column])
        rest -= column * column.T
    return chosen, columns


def _flushed(rows: DeviceArray) -> DeviceArray:
    """Round the faint values ahead of a wave to zero, in place.

    Their products would be denormal, which makes a CPU many times slower.
    """
    step = float(np.finfo(rows.dtype).tiny) ** 0.25
    rows += step
    rows -= step
    return rows
