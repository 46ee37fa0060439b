"""The sparse LU factors of a complex matrix, as plain arrays that a run can store.

SuperLU computes them. Its own solver cannot be stored, so codegen/templates/triangular.c solves.
"""

import ctypes
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
import scipy.sparse.linalg

from wavesim.arrays import Array, Matrix
from wavesim.backends.cpu import compiler
from wavesim.codegen.stage import template

_PARTS = "starts", "columns", "values"  # of each triangle, as in the C struct
_VECTORS = "into", "out_of", "scales_in", "scales_out"


class Singular(Exception):
    """Its argument is a row at which the matrix is singular, or None."""


class Fill(NamedTuple):
    """A rough estimate of a factorisation, good to a factor of about three."""

    entries: float
    seconds: float

    @classmethod
    def of(cls, pattern: Matrix) -> "Fill":
        """The bandwidth after renumbering is about the size of the mesh's largest separator."""
        links, rows = (pattern + pattern.T).tocoo(), pattern.shape[0]
        place = np.argsort(scipy.sparse.csgraph.reverse_cuthill_mckee(links.tocsr(), True))
        reach = np.zeros(rows, np.int64)
        np.maximum.at(reach, links.row, place[links.row] - place[links.col])
        separator = float(np.quantile(reach, 0.8))
        entries = links.nnz * (1 + 0.7 * math.log2(1 + separator)) + 30 * separator**2
        entries = min(entries, links.nnz + 2 * rows * separator)
        return cls(entries, 1e-7 * entries + 1e-8 * separator**3)


def factorise(matrix: Matrix) -> dict[str, Array]:
    """Factorise the transpose, whose factors by columns are those of the matrix by rows."""
    diagonal, largest = abs(matrix.diagonal()), abs(matrix).max(axis=1).toarray().ravel()
    if not largest.all():
        raise Singular(int(largest.argmin()))
    # Degrees of freedom have different units, and a penalty would dwarf its neighbours' pivots.
    scales = np.where(diagonal > 0, diagonal, largest) ** -0.5
    scaling = scipy.sparse.diags_array(scales)
    transpose = scipy.sparse.csc_array((scaling @ matrix @ scaling).T)
    try:
        if diagonal.all():  # a symmetric ordering then has half the fill
            options = {"SymmetricMode": True}
            lu = scipy.sparse.linalg.splu(transpose, "MMD_AT_PLUS_A", 0.01, options=options)
        else:
            lu = scipy.sparse.linalg.splu(transpose)
    except RuntimeError as error:
        raise (Singular(None) if "singular" in str(error) else MemoryError(error)) from None
    lower, upper, into, out_of = lu.U.T, lu.L.T, lu.perm_c.copy(), lu.perm_r.copy()
    del lu
    if abs(pivots := lower.diagonal()).min() < 1e-15:
        raise Singular(int(np.flatnonzero(into == abs(pivots).argmin())[0]))
    lower.data /= pivots.repeat(np.diff(lower.indptr))
    arrays = dict(zip(_VECTORS, (into, out_of, scales / pivots[into], scales), strict=True))
    for name, factor in ("lower", lower), ("upper", upper):
        factor.setdiag(0)
        factor.eliminate_zeros()
        parts = factor.indptr, factor.indices, factor.data
        arrays |= {f"{name}.{key}": part for key, part in zip(_PARTS, parts, strict=True)}
    return arrays


class Solver:
    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._arrays = {  # which must outlive the pointers
            key: np.ascontiguousarray(a, np.int32 if a.dtype.kind == "i" else None)
            for key, a in arrays.items()
        }
        address = {key: array.ctypes.data for key, array in self._arrays.items()}
        self._triangles = np.array(
            [[address[f"{name}.{key}"] for key in _PARTS] for name in ("lower", "upper")], np.uintp
        )
        self._work = np.empty(len(arrays["into"]), complex)
        self._solve = compiler.library(template("triangular.c")).solve
        self._solve.argtypes = [ctypes.c_void_p] * 6 + [ctypes.c_int] * 2 + [ctypes.c_void_p] * 2
        self._fixed = [triangle.ctypes.data for triangle in self._triangles]
        self._fixed += [*(address[key] for key in _VECTORS), len(self._work)]

    def __call__(self, vectors: Array) -> Array:
        """Solve for each row of `vectors`, which may be overwritten."""
        vectors = np.ascontiguousarray(vectors, complex)
        self._solve(*self._fixed, len(vectors), vectors.ctypes.data, self._work.ctypes.data)
        return vectors
