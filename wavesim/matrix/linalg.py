"""Matrices on the host, which are CSR, or dense and block-diagonal as (block, row, column).

A large LinearOperator stays *matrix-free*: only its products with vectors are known.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import numpy as np
import scipy.sparse

from wavesim import backends
from wavesim.arrays import PIECE_BYTES, Array, Matrix, pieces, to_host, widened
from wavesim.backends import host


def is_sparse(matrix: Matrix) -> bool:
    return bool(scipy.sparse.issparse(matrix))


def is_matrix_free(matrix: Matrix) -> bool:
    return hasattr(matrix, "matvec")


def is_dense(matrix: Matrix) -> bool:
    return not (is_sparse(matrix) or is_matrix_free(matrix))


def array_module(operator: Matrix) -> ModuleType:
    """Return NumPy or CuPy, whichever a LinearOperator takes its vectors from."""
    is_cupy = any(kind.__module__.startswith("cupyx") for kind in type(operator).__mro__)
    return backends.load("cuda").xp if is_cupy else np


def applied(operator: Matrix, vector: Array) -> Array:
    """Give it a copy with one axis, since the user's function may expect that, or change it."""
    return to_host(operator.matvec(array_module(operator).array(vector))).ravel()


def shape_of(matrix: Matrix) -> tuple[int, int]:
    blocks = len(matrix) if is_dense(matrix) else 1
    return blocks * matrix.shape[-2], blocks * matrix.shape[-1]


def describe(matrix: Matrix) -> str:
    size = "{} × {}".format(*matrix.shape[-2:])
    if is_matrix_free(matrix):
        return f"{size}, a LinearOperator"
    if is_sparse(matrix):
        return f"{size}, sparse with {matrix.nnz:,} entries"
    return size if len(matrix) == 1 else f"{len(matrix)} blocks of {size}"


def transposed(matrix: Matrix) -> Matrix:
    return matrix.T.tocsr() if is_sparse(matrix) else matrix.mT


def to_sparse(matrix: Matrix) -> Matrix:
    if is_sparse(matrix):
        return matrix
    blocks = np.arange(len(matrix) + 1)
    native = np.ascontiguousarray(matrix, matrix.dtype.newbyteorder("="))
    whole = scipy.sparse.bsr_array((native, blocks[:-1], blocks), shape=shape_of(matrix)).tocsr()
    whole.eliminate_zeros()
    return whole


def to_dense(matrix: Matrix) -> Array:
    """Return it as an array with two axes."""
    return np.asarray(
        matrix[0] if not is_sparse(matrix) and len(matrix) == 1 else to_sparse(matrix).toarray()
    )


def selection(rows: Array, width: int) -> Matrix:
    """Return the matrix that selects these entries of a vector."""
    count = np.arange(len(rows))
    return scipy.sparse.csr_array((np.ones(len(rows)), (count, rows)), shape=(len(rows), width))


def some_rows(matrix: Matrix, rows: Array | slice) -> Matrix | None:
    """Return these rows as a matrix, or None if they are not stored as such."""
    if is_sparse(matrix):
        return matrix[rows]
    return matrix[:, rows] if is_dense(matrix) and len(matrix) == 1 else None


def split_rows(matrix: Matrix, count: int) -> list[Matrix]:
    """Split it into so many matrices of equal height."""
    if count == 1:
        return [matrix]
    rows = shape_of(matrix)[0] // count
    if is_matrix_free(matrix):
        matrix = entries_of(matrix)
    whole = matrix if some_rows(matrix, slice(0)) is not None else to_sparse(matrix)
    return [some_rows(whole, slice(k * rows, (k + 1) * rows)) for k in range(count)]


def product(left: Matrix, right: Matrix) -> Matrix:
    """Multiply in double precision. `left` has few rows, and a dense `right` is read in pieces."""
    dtype = widened(np.result_type(left.dtype, right.dtype))
    left = to_sparse(left).astype(dtype)
    if is_matrix_free(right):
        return np.stack([left @ column for column in _columns(right)], axis=1)[None]
    if is_sparse(right):
        return (left @ right).tocsr()
    blocks, rows, columns = right.shape
    result, left = np.zeros((left.shape[0], blocks, columns), dtype), left.tocsc()
    for block in range(blocks):
        for (part,) in pieces(right[block], max(32 << 20, right[block, 0].nbytes)):
            factor = left[:, block * rows : (block + 1) * rows][:, part]
            used = np.flatnonzero(np.diff(factor.indptr))  # a selection touches few rows
            result[:, block] += factor[:, used] @ right[block, part][used].astype(dtype)
    return result.reshape(1, len(result), -1)


def diagonal(matrix: Matrix) -> Array:
    """Return the diagonal of a square matrix."""
    return np.ravel(matrix.diagonal() if is_sparse(matrix) else matrix.diagonal(0, 1, 2))


def diagonal_of(matrix: Matrix) -> Array | None:
    """Return the diagonal of a diagonal matrix, and None for any other."""
    sparse = to_sparse(matrix)
    entries = diagonal(sparse)
    return entries if np.count_nonzero(entries) == sparse.count_nonzero() else None


def largest(matrix: Matrix) -> float:
    """Return the largest magnitude of any real or imaginary part. NaN and infinity pass on."""
    if is_matrix_free(matrix):
        return 0.0  # its products are tested as it is loaded
    values = matrix.data if is_sparse(matrix) else matrix

    def of_piece(piece: tuple[slice, ...]) -> float:
        parts = (values[piece].real, values[piece].imag)[: 1 + (values.dtype.kind == "c")]
        return float(np.max([(float(part.max()), -float(part.min())) for part in parts]))

    with ThreadPoolExecutor(host.cores()) as threads:
        is_large = isinstance(values, np.ndarray) and values.nbytes > PIECE_BYTES
        found = (threads.map if is_large else map)(of_piece, pieces(values))
        return float(np.max([0.0, *found]))


def first_not_finite(matrix: Matrix) -> tuple[int, ...] | None:
    """Return the index of the first NaN or infinity, in an array of any shape on any device."""
    if is_sparse(matrix):
        found = first_not_finite(matrix.data) if matrix.nnz else None
        return found and (
            int(matrix.indptr.searchsorted(found[0], "right")) - 1,
            int(matrix.indices[found[0]]),
        )
    for piece in pieces(matrix):
        if not (good := np.isfinite(matrix[piece])).all():
            starts = [span.start for span in piece] + [0] * (matrix.ndim - len(piece))
            place = np.unravel_index(int(good.argmin()), good.shape)
            return tuple(int(start + index) for start, index in zip(starts, place, strict=True))
    return None


def entries_of(operator: Matrix) -> Matrix:
    """Return the matrix of a LinearOperator, which is sparse if it is mostly zeros."""
    dense = np.stack(list(_columns(operator)), axis=1).astype(operator.dtype, copy=False)[None]
    return to_sparse(dense) if 10 * np.count_nonzero(dense) < dense.size else dense


def _columns(operator: Matrix) -> Iterator[Array]:
    count = operator.shape[1]
    return (applied(operator, np.eye(1, count, k, operator.dtype)[0]) for k in range(count))
