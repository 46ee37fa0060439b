"""Reading a result whose datasets may be compressed, as in an exported copy."""

from pathlib import Path
from typing import Any, BinaryIO, cast

import h5py
import numpy as np

from wavesim.arrays import Array
from wavesim.store.folder import RunFolder
from wavesim.store.result_file import Reader


def find_result(path: Path) -> Path:
    """`path` is the folder of a run, its result, or a copy of that under any name."""
    return path if path.is_file() else RunFolder.holding(path).result


class AnyReader(Reader):
    """For looking at results. A run can continue only in a file that `Reader` takes."""

    needs_contiguous = False

    def read(self, path: str) -> Array:
        if self.offsets[path] is None and self.variables[path].nbytes:
            return cast(Array, _Chunked(self._file, path, self.variables[path].shape))
        return super().read(path)


class _Chunked:
    """As much of an array as a `Result` uses. An index reads the box around what it picks."""

    def __init__(self, file: BinaryIO, path: str, shape: tuple[int, ...]) -> None:
        self._file, self._path, self._shape = file, path, shape

    def __getitem__(self, index: Any) -> Any:
        np.broadcast_to(False, self._shape)[index]  # raises NumPy's own errors for a bad one
        parts = [
            each
            for part in (index if isinstance(index, tuple) else (index,))
            for each in _plain(part)
        ]
        spare = len(self._shape) - sum(part is not None and part is not ... for part in parts)
        box: list[slice] = []
        within = []
        for part in parts:
            if part is ...:
                box += [slice(None)] * spare
            elif part is not None:
                span, part = _split(part, self._shape[len(box)])
                box.append(span)
            within.append(part)
        with h5py.File(self._file, "r") as root:
            return root[self._path][tuple(box)][tuple(within)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.copy(), dtype)

    def copy(self) -> Any:
        return self[...]


def _plain(part: Any) -> tuple[Any, ...]:
    """A mask stands for the indices of its true values."""
    is_mask = np.ndim(part) > 0 and np.asarray(part).dtype == bool
    return np.nonzero(part) if is_mask else (part,)


def _split(part: Any, count: int) -> tuple[slice, Any]:
    """A rising slice, which HDF5 can read, and the index within it."""
    if isinstance(part, slice):
        turn = slice(None, None, 1 if (part.step or 1) > 0 else -1)
        rising = range(count)[part][turn]
        return (slice(rising[0], rising[-1] + 1, rising.step) if rising else slice(0)), turn
    picked = np.asarray(part, int) % count
    if not picked.size:
        return slice(0), picked
    return slice(picked.min(), picked.max() + 1), picked - picked.min()
