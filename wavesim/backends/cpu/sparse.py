"""Sparse products by the compiled C of `sparse.c`, which has the bits of SciPy's."""

import ctypes
import functools
import hashlib
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, Matrix
from wavesim.backends.base import Unavailable
from wavesim.backends.cpu import compiler
from wavesim.codegen.stage import defines, template

_C_TYPES = {np.dtype(np.float32): ("float", "int"), np.dtype(np.float64): ("double", "long long")}
_LARGEST = 2**31 - 1024  # rows or columns, since they are numbered in 32 bits
_CACHE_LINE = 64

# These mirror the structs of sparse.c.
_CSR, _JOB = struct.Struct("3P2q"), struct.Struct("P" + 5 * "Pq" + "3qd")
_SEGMENT_BYTES, _PACKED_WORDS = 40, 10


class Packed:
    """A CSR matrix in sliced ELLPACK format."""

    def __init__(self, matrix: Matrix) -> None:
        self.csr, library = matrix, _library(matrix.dtype)
        rows, lanes = matrix.shape[0], library.lanes()
        room = 2 * (int(matrix.nnz) + rows + lanes)  # what stays unused is never paged in
        sizes = (rows // lanes + 1) * _SEGMENT_BYTES, room * matrix.dtype.itemsize, room * 4
        self._arrays = [_aligned_bytes(size) for size in sizes]
        self.first_row = int(matrix.indptr.searchsorted(0, "right")) - 1  # that has an entry
        self._struct = np.zeros(_PACKED_WORDS, np.uint64)
        self._struct[:4] = [*(array.ctypes.data for array in self._arrays), self.first_row]
        self.address = self._struct.ctypes.data
        parts = (matrix.indptr, np.int64), (matrix.indices, np.int32), (matrix.data, matrix.dtype)
        csr = [np.require(part, dtype, ["C", "A"]) for part, dtype in parts]
        described = _CSR.pack(*(part.ctypes.data for part in csr), *matrix.shape)
        library.pack(described, ctypes.c_void_p(self.address))

    @functools.cached_property
    def works_in_place(self) -> bool:
        """Whether x += matrix x can overwrite x: no row reads an earlier one that changes."""
        columns, counts = self.csr.indices[: self.csr.nnz], np.diff(self.csr.indptr)
        rows = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        return not ((columns < rows) & (counts > 0)[columns]).any()

    @functools.cached_property
    def reusable_rows(self) -> bytes | None:
        """A hash of the rows that read only the columns before `first_row`, if there are any.

        x += matrix x does not change those columns, so the sums of these rows stay valid.
        """
        csr, counts = self.csr, np.diff(self.csr.indptr)
        late = np.flatnonzero(csr.indices[: csr.nnz] >= self.first_row)
        chosen = np.ones(len(counts), bool)
        chosen[csr.indptr.searchsorted(late, "right") - 1] = False
        if not counts[chosen].any():
            return None
        digest = hashlib.sha256(np.where(chosen, counts, -1).data)
        entries = np.repeat(chosen, counts)
        for part in csr.indices, csr.data:
            digest.update(part[: csr.nnz][entries])
        return digest.digest()


class Job(NamedTuple):
    """out = base + scale × matrix x or, without a matrix, out = x. Each row of x is a shot."""

    matrix: Packed | None
    x: Array
    out: Array
    base: Array | None = None
    scale: float = 1.0
    skips: int = 0  # the matrix's empty rows before this one need not be written
    saves: Array | None = None  # receives the sums, before they are scaled
    reuses: Array | None = None  # holds the sums of the matrix's `reusable_rows`


class Table:
    """Jobs of one type, which one call carries out.

    `independent` promises that all have the same shots, and that no shot touches another's memory.
    """

    def __init__(self, jobs: Sequence[Job], *, independent: bool = False) -> None:
        self._jobs = jobs  # which keep their arrays alive
        self._library, self._independent = _library(jobs[0].out.dtype), independent
        places = {id(None): (0, 0)}  # finding an address is slow, and most arrays recur
        packed = []
        for job in jobs:
            words = [job.matrix.address if job.matrix else 0]
            for array in job.x, job.out, job.base, job.saves, job.reuses:
                if array is not None and id(array) not in places:
                    places[id(array)] = array.ctypes.data, array.strides[0] // array.itemsize
                words += places[id(array)]
            packed.append(_JOB.pack(*words, *job.out.shape, job.skips, job.scale))
        self._packed = b"".join(packed)

    def run(self) -> None:
        self._library.run(self._packed, ctypes.c_longlong(len(self._jobs)), self._independent)


def pack(matrix: Matrix) -> Packed | None:
    """Return the matrix as the C needs it, or None if SciPy must multiply by it."""
    if matrix.format != "csr" or max(matrix.shape) > _LARGEST or not is_compiled(matrix.dtype):
        return None
    return Packed(matrix)


def product_job(
    matrix: Packed, x: Array, out: Array, base: Array | None, scale: float
) -> Job | None:
    """Return the job, or None if the C cannot work on these arrays."""
    (rows, columns), dtype = matrix.csr.shape, matrix.csr.dtype
    widths = (x, columns), (out, rows), (out if base is None else base, rows)
    suits = all(_suits(array, dtype, (len(x), width)) for array, width in widths)
    return Job(matrix, x, out, base, scale) if suits else None


def copy_job(source: Array, target: Array) -> Job | None:
    suits = all(_suits(array, target.dtype, target.shape) for array in (source, target))
    return Job(None, source, target) if suits and is_compiled(target.dtype) else None


@functools.cache
def is_compiled(dtype: np.dtype) -> bool:
    """Return whether the C serves this type. It needs a real type, and a C compiler.

    A run must resume with the same bits whether or not it finds a compiler. So the C is also not
    used where SciPy rounds otherwise, as it does if it was built with fused multiply-adds.
    """
    if dtype not in _C_TYPES:
        return False
    try:
        _library(dtype)
    except (Unavailable, OSError):
        return False
    values = np.random.default_rng(0).standard_normal((40, 35)).astype(dtype)
    matrix = scipy.sparse.csr_array(values[:35])
    for x in values[:1], values[35:]:  # SciPy has one routine for a vector, and one for several
        out = np.zeros_like(x)
        Table([Job(Packed(matrix), x, out)]).run()
        if not np.array_equal(out, (matrix @ x.T).T):
            return False
    return True


@functools.cache
def _library(dtype: np.dtype) -> ctypes.CDLL:
    real, integer = _C_TYPES[dtype]
    constants = defines({"real": real, "integer": integer, "REAL_BYTES": dtype.itemsize})
    return compiler.library(f"{constants}\n{template('sparse.c')}")


def _suits(array: Array, dtype: np.dtype, shape: tuple[int, ...]) -> bool:
    if array.dtype != dtype or array.shape != shape or array.ndim != 2:
        return False
    return array.flags.aligned and (shape[1] == 1 or array.strides[1] == array.itemsize)


def _aligned_bytes(size: int) -> Array:
    whole = np.empty(size + _CACHE_LINE, np.uint8)
    return whole[-whole.ctypes.data % _CACHE_LINE :]
