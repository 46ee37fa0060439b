"""Reads a result whose datasets may be compressed, as in an exported copy."""

from pathlib import Path
from typing import Any, BinaryIO, cast

import h5py
import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.store.contents import Variable
from wavesim.store.folder import RunFolder
from wavesim.store.result_file import Reader


def find_result(path: Path) -> Path:
    """Return the result file, given a run folder, its result.h5, or a copy under any name."""
    return path if path.is_file() else RunFolder.holding(path).result


class AnyReader(Reader):
    """A reader that also accepts compressed datasets. Resuming needs the stricter `Reader`."""

    needs_contiguous = False

    def read(self, path: str) -> Array:
        if self.offsets[path] is None and self.variables[path].nbytes:
            return cast(Array, _Chunked(self._file, path, self.variables[path]))
        return super().read(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path, self.attributes.get("run_id"))


def _reopen(path: Path, run_id: str | None) -> AnyReader:
    reader = AnyReader(path)
    if reader.attributes.get("run_id") != run_id:
        raise ScenarioError(
            f"{path} holds another run than the one that was pickled; read it with wavesim.open"
        )
    return reader


class _Chunked:
    """An array-like view of a chunked dataset. Indexing reads the selection's bounding box."""

    def __init__(self, file: BinaryIO, path: str, variable: Variable) -> None:
        self._file, self._path = file, path
        self.shape, self.dtype = variable.shape, variable.dtype

    def __getitem__(self, index: Any) -> Any:
        np.broadcast_to(False, self.shape)[index]  # raises NumPy's own error for a bad index
        parts = [
            expanded
            for part in (index if isinstance(index, tuple) else (index,))
            for expanded in _expand_mask(part)
        ]
        spare = len(self.shape) - sum(part is not None and part is not ... for part in parts)
        box: list[slice] = []
        within = []
        for part in parts:
            if part is ...:
                box += [slice(None)] * spare
            elif part is not None:
                span, part = _split(part, self.shape[len(box)])
                box.append(span)
            within.append(part)
        with h5py.File(self._file, "r") as root:
            return root[self._path][tuple(box)][tuple(within)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.copy(), dtype)

    def copy(self) -> Any:
        return self[...]


def _expand_mask(part: Any) -> tuple[Any, ...]:
    """Replace a boolean mask by the indices of its true values, and keep any other index."""
    is_mask = np.ndim(part) > 0 and np.asarray(part).dtype == bool
    return np.nonzero(part) if is_mask else (part,)


def _split(part: Any, count: int) -> tuple[slice, Any]:
    """Split an index into an ascending slice, which HDF5 can read, and an index into that."""
    if isinstance(part, slice):
        order = slice(None, None, 1 if (part.step or 1) > 0 else -1)
        span = range(count)[part][order]
        return (slice(span[0], span[-1] + 1, span.step) if span else slice(0)), order
    picked = np.asarray(part, int) % count
    if not picked.size:
        return slice(0), picked
    return slice(picked.min(), picked.max() + 1), picked - picked.min()
