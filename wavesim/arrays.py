"""Array types, and walking through large arrays in bounded memory."""

import math
import mmap
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
DeviceArray: TypeAlias = Any  # NumPy's on the CPU, CuPy's on a GPU
Matrix: TypeAlias = Any  # a dense array, or one of SciPy's sparse ones
Indices: TypeAlias = Array | Sequence[Array]  # one array for each axis

PIECE_BYTES = 32 << 20


def pieces(array: DeviceArray, limit: int = PIECE_BYTES) -> Iterator[tuple[slice, ...]]:
    """Yield indices that cover `array` in C order, each selecting at most `limit` bytes."""
    shape, items = array.shape, limit // array.dtype.itemsize
    if 0 in shape:
        return
    axis = next(a for a in range(len(shape)) if math.prod(shape[a + 1 :]) <= items)
    count = items // max(math.prod(shape[axis + 1 :]), 1)
    for leading in np.ndindex(*shape[:axis]):
        for start in range(0, shape[axis], count):
            yield (*(slice(i, i + 1) for i in leading), slice(start, start + count))


def to_host(array: DeviceArray) -> Array:
    return np.asarray(array.get() if hasattr(array, "get") else array)


def is_labelled(array: object) -> bool:
    """Return whether the array names its dimensions, as xarray's and a result's arrays do."""
    return isinstance(getattr(array, "dims", None), tuple) and hasattr(array, "shape")


def is_mapped(array: Matrix) -> bool:
    """Return whether the array is a view of a memory-mapped file."""
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def along(axis: int, index: slice | int) -> tuple[slice | int, ...]:
    """Return an index that applies to one axis and takes all of the others."""
    return (*[slice(None)] * axis, index)


def take(values: Array, nodes: Indices) -> Array:
    """Return the values of an array that broadcasts to the grid, at nodes given as (axis, ...)."""
    return np.asarray(values[*(k * (n > 1) for k, n in zip(nodes, values.shape, strict=True))])


def in_window(values: Array, window: Sequence[slice]) -> Array:
    """Return the part of an array that broadcasts to the grid, within a slice of each axis."""
    return values[*(s if n > 1 else slice(None) for s, n in zip(window, values.shape, strict=True))]


def corner(array: DeviceArray, shape: tuple[int, ...]) -> DeviceArray:
    return array[tuple(map(slice, shape))]


def largest_jump(values: Array) -> float:
    """Return the largest ratio between positive neighbours along any axis. NaN is skipped."""
    levels = np.log(values)
    steps = (np.abs(np.diff(levels, axis=axis)) for axis in range(levels.ndim))
    return math.exp(max((np.fmax.reduce(s, axis=None, initial=0) for s in steps), default=0))


def widened(dtype: np.dtype) -> np.dtype:
    """Return the double-precision type that is real or complex as `dtype` is."""
    return np.result_type(dtype, np.float64)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def even_ranges(count: int, parts: int) -> list[range]:
    """Divide `range(count)` into so many parts, whose lengths differ by one at most."""
    return [range(count * k // parts, count * (k + 1) // parts) for k in range(parts)]


def spread(count: int, most: int) -> Array:
    """Return at most so many evenly spaced indices, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
