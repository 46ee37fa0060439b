"""The sparse matrices that turn signals into source terms, and samples into traces."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, DeviceArray, Matrix
from wavesim.backends.base import Backend, Kernels
from wavesim.codegen import structs
from wavesim.codegen.program import STATES
from wavesim.errors import ScenarioError
from wavesim.grid import separable
from wavesim.grid.point_parts import Part, Weights
from wavesim.grid.separable import Entries, Separable

Csr = list[Array]  # the starts of the rows, the columns and the weights

_LONGEST_TABLE = 1 << 22


class Tables(NamedTuple):
    """The matrix is the sum of the first two, times the third."""

    listed: Csr
    separable: Entries | None = None
    shares: Csr | None = None  # from the signals to the points of sources that are kept apart


class Vectors:
    """The vectors that some weights touch. A kernel sees their values as (field, vector, lane)."""

    def __init__(self, lanes: int, fields: Sequence[str], parts: Sequence[Part]) -> None:
        self._lanes, self._fields = lanes, fields
        touched = (
            p.vectors(lanes) if isinstance(p, Separable) else _unrepeated(p.offset // lanes)
            for p in parts
        )
        self.vectors = _unrepeated(np.sort(_joined(list(touched))))
        self.values = len(fields) * len(self.vectors) * lanes
        if self.values >= 2**31 and any(isinstance(part, Separable) for part in parts):
            raise ScenarioError("the points touch over 2³¹ values of the fields; use fewer")

    def injection(self, parts: Sequence[Part], signals: int, dtype: np.dtype) -> Tables:
        apart = [part for part in parts if isinstance(part, Separable)]
        apart.sort(key=lambda part: self._fields.index(part.field))
        listed = [part for part in parts if isinstance(part, Weights)]
        if not apart and all(part.shares is None for part in listed):
            return Tables(_csr(self._matrix(listed, signals).T, dtype))
        # The separable points come first, then the signals as they are, and then the other points.
        shares = [(part.shares, int(part.row[0])) for part in apart if part.shares is not None]
        first = sum(own.shape[0] for own, _ in shares)
        shares.append((scipy.sparse.eye_array(signals, format="csr"), 0))
        count = first + signals
        for k, part in enumerate(listed):
            listed[k] = part._replace(row=part.row + (first if part.shares is None else count))
            if part.shares is not None:
                shares.append((part.shares, part.first_signal))
                count += part.shares.shape[0]
        entries = None
        if apart:
            entries = separable.scattering(apart, self._columns, self.values, self._lanes)
        return Tables(_csr(self._matrix(listed, count).T, dtype), entries, _stacked(shares, dtype))

    def sampling(self, parts: Sequence[Part], rows: int, dtype: np.dtype) -> Tables:
        apart = [part for part in parts if isinstance(part, Separable)]
        entries = separable.gathering(apart, self._columns, rows) if apart else None
        return Tables(_csr(self._matrix(parts, rows), dtype), entries)

    def _columns(self, field: str, offsets: Array) -> Array:
        vector = offsets // self._lanes
        first = 0 if field == STATES else self._fields.index(field) * len(self.vectors)
        return np.asarray((self._ranks(vector) - vector + first) * self._lanes + offsets)

    def _ranks(self, vectors: Array) -> Array:
        """Return their places in `self.vectors`, from a table if that is quicker than searching."""
        if len(vectors) > len(self.vectors) and self._rank_table is not None:
            return np.asarray(self._rank_table[vectors - self.vectors[0]])
        return np.asarray(self.vectors.searchsorted(vectors))

    @cached_property
    def _rank_table(self) -> Array | None:
        places = self.vectors - self.vectors[0]
        if places[-1] >= _LONGEST_TABLE:
            return None
        table = np.zeros(places[-1] + 1, np.int32)
        table[places] = np.arange(len(places))
        return table

    def _matrix(self, parts: Sequence[Part], rows: int) -> Matrix:
        """Return the listed weights as a matrix whose columns are the kernel's values."""
        weights = [part for part in parts if isinstance(part, Weights)]
        index = np.int32 if max(rows, self.values) < 2**31 else np.int64
        columns = _joined([self._columns(p.field, p.offset).astype(index) for p in weights], index)
        indices = _joined([part.row for part in weights], index), columns
        return scipy.sparse.csr_array(
            (_joined([part.weight for part in weights], float), indices), (rows, self.values)
        )


class PointMatrix:
    """Such a matrix on the device, whose rows are summed in a fixed order."""

    def __init__(self, backend: Backend, kernels: Kernels, tables: Tables) -> None:
        self._listed, self._separable, self._shares = (
            [backend.xp.asarray(array) for array in arrays or ()] for arrays in tables
        )
        self._backend, self._kernels = backend, kernels

    def multiply(self, x: DeviceArray, out: DeviceArray) -> None:
        """Multiply each row of `x`, and store the product in that row of `out`."""
        if not out.size:
            return
        if self._shares:
            signals, x = x, self._backend.xp.empty((len(x), len(self._shares[0]) - 1), x.dtype)
            self._multiply(self._shares, signals, x)
        self._multiply(self._listed, x, out)
        if self._separable:
            outputs, width = len(self._separable[0]), self._separable[-1].shape[1]
            members = *self._members(self._separable, x, out, outputs), bool(self._shares), width
            product = np.array([members], structs.SEPARABLE_PRODUCT)
            self._kernels.multiply_separable(product, outputs * len(out))

    def _multiply(self, arrays: Csr, x: DeviceArray, out: DeviceArray) -> None:
        product = np.array([self._members(arrays, x, out, out.shape[1])], structs.PRODUCT)
        self._kernels.multiply(product, out.size)

    def _members(self, arrays: Csr, x: DeviceArray, out: DeviceArray, rows: int) -> tuple[int, ...]:
        strides = (array.strides[0] // array.itemsize for array in (x, out))
        return *map(self._backend.address, [*arrays, x, out]), rows, len(out), *strides


def _csr(matrix: Matrix, dtype: np.dtype) -> Csr:
    (matrix := matrix.tocsr()).sort_indices()
    return [
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int64),
        matrix.data.astype(dtype),
    ]


def _stacked(shares: Sequence[tuple[Matrix, int]], dtype: np.dtype) -> Csr:
    """Return them one below the other. Each comes with the column of its first signal."""
    starts = np.cumsum(_joined([np.zeros(1, int), *(np.diff(own.indptr) for own, _ in shares)]))
    columns, weights = np.empty(starts[-1], np.int64), np.empty(starts[-1], dtype)
    stop = 0
    for own, first in shares:
        span = slice(stop, stop := stop + own.nnz)
        np.add(own.indices, np.int64(first), out=columns[span])
        weights[span] = own.data
    return [starts, columns, weights]


def _unrepeated(numbers: Array) -> Array:
    """Drop each that equals the one before it."""
    return np.asarray(numbers[np.diff(numbers, prepend=-1) != 0])


def _joined(parts: list[Array], dtype: type = np.int64) -> Array:
    return np.concatenate([np.empty(0, dtype), *parts], dtype=dtype)
