"""An array of the model of which each rank of a split holds one slab.

All ranks run the planner together, and it treats such an array as NumPy's own. Arithmetic works on
the slabs. Reductions and look-ups give every rank the same plain result, so all make the same
choices, and those of a single process. Nothing here sums over ranks, since that would round
differently. Any operation that is not listed gathers the whole array first: its result is right,
but it saves no memory. So does `np.asarray`, for which `as_array` stands in.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partialmethod
from typing import Any, TypeVar, cast

import numpy as np
import scipy.sparse
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from wavesim.arrays import Array, DeviceArray, Matrix, along, pieces, round_up
from wavesim.split import Split

T = TypeVar("T")

_FEWEST_PLANES = 2  # of a slab; one would look like an array that broadcasts


class DistributedArray(NDArrayOperatorsMixin):
    """`own` holds the `planes` of this rank. The first axis is divided evenly among the ranks."""

    def __init__(self, own: Array, length: int, split: Split) -> None:
        self.own, self.split, self.planes = own, split, split.slabs(length)[split.rank]
        self.shape, self.dtype, self.ndim = (length, *own.shape[1:]), own.dtype, own.ndim
        self.size = math.prod(self.shape)
        assert len(own) == len(self.planes)

    def __len__(self) -> int:
        return self.shape[0]

    def fetch(self, planes: Array | range) -> Array:
        """Return some planes. Each rank may ask for other ones."""
        wanted, slabs = np.asarray(planes, int), self.split.slabs(len(self))
        owners = np.searchsorted([slab.stop for slab in slabs], wanted, "right")
        asked = self.split.alltoall([wanted[owners == k] - s.start for k, s in enumerate(slabs)])
        found = np.empty((len(wanted), *self.shape[1:]), self.dtype)
        for rank, part in enumerate(self.split.alltoall([_rows(self.own, k) for k in asked])):
            found[owners == rank] = part
        return found

    def in_order(self) -> Iterator[Array]:
        """Yield all values on the first rank, a piece at a time. The others must iterate too."""
        split, own = self.split, [self.own[piece] for piece in pieces(self.own)]
        for rank, count in enumerate(split.allgather(len(own))):
            for k in range(count):
                sent = [own[k] if rank == split.rank else None, *[None] * (split.size - 1)]
                if (piece := split.alltoall(sent)[rank]) is not None:
                    yield piece

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.fetch(range(len(self))), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(_whole(self), name)

    def __bool__(self) -> bool:
        raise ValueError("the truth of an array is ambiguous; use any() or all()")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "reduce" and ufunc in _ORDERLESS:
            return self._reduce(ufunc, **{"axis": 0, **options})
        (out, *_) = options.get("out", [self])
        if method != "__call__" or ufunc.signature or not isinstance(out, DistributedArray):
            return _gathered(getattr(ufunc, method), inputs, options)
        return elementwise(ufunc, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in _ELEMENTWISE:
            return elementwise(function, *args, **options)
        if function in _FUNCTIONS and any(isinstance(a, DistributedArray) for a in args):
            return _FUNCTIONS[function](*args, **options)
        return _gathered(function, args, options)

    def __getitem__(self, index: Any) -> Any:
        first, *rest = index if isinstance(index, tuple) else (index,)
        if isinstance(first, DistributedArray):  # a mask
            return self.split.joined(self.own[first.own])
        if all(isinstance(k, np.ndarray | np.integer) for k in (first, *rest)) and rest:
            return self._look_up(*np.broadcast_arrays(first, *rest))
        if first is None or any(np.ndim(k) for k in (first, *rest) if k is not ...):
            return _whole(self)[index]
        if first is ... and len(rest) - rest.count(None) < self.ndim:
            return self._like(self.own[index])
        first, *rest = rest if first is ... else (first, *rest)
        if (own := self.own[:, *rest]).ndim == 1:
            return self.split.joined(own)[first]
        lateral = self._like(own)
        return lateral if first == slice(None) else lateral.take(np.arange(len(self))[first], 0)

    def __setitem__(self, index: Any, values: Any) -> None:
        """It takes all planes, one plane, or a list of nodes."""
        first, *rest = index if isinstance(index, tuple) else (index,)
        if first is ... or (isinstance(first, slice) and first == slice(None)):
            self.own[index] = _own(values, self.planes, len(self), self.own[index].ndim)
        elif np.ndim(first):
            planes, *rest, values = np.broadcast_arrays(first, *rest, values)
            mine = (planes >= self.planes.start) & (planes < self.planes.stop)
            self.own[planes[mine] - self.planes.start, *(k[mine] for k in rest)] = values[mine]
        elif (plane := range(len(self))[int(first)]) in self.planes:
            self.own[plane - self.planes.start, *rest] = values

    def astype(self, dtype: Any, copy: bool = True) -> "DistributedArray":
        return self._like(self.own.astype(dtype, copy=copy))

    def copy(self, order: Any = "C") -> "DistributedArray":
        return self._like(self.own.copy(order))

    def clip(self, *bounds: Any) -> Any:
        return elementwise(np.clip, self, *bounds)

    def take(self, indices: Any, axis: int, mode: Any = "raise") -> Any:
        if axis:
            return self._like(self.own.take(indices, axis, mode=mode))
        planes = np.arange(len(self)).take(indices, mode=mode)
        if planes.size < _FEWEST_PLANES * self.split.size:
            return self.fetch(np.ravel(planes)).reshape(*planes.shape, *self.shape[1:])
        own = self.split.slabs(len(planes))[self.split.rank]
        return DistributedArray(self.fetch(planes[own.start : own.stop]), len(planes), self.split)

    @property
    def flat(self) -> "_Flat":
        return _Flat(self)

    def _reduce(
        self, ufunc: np.ufunc, axis: Any = None, keepdims: bool = False, **more: Any
    ) -> Any:
        if "where" in more:
            more["where"] = _own(more["where"], self.planes, len(self), self.ndim)
        part = ufunc.reduce(self.own, axis, keepdims=keepdims, **more)
        if axis is None or 0 in normalize_axis_tuple(axis, self.ndim):
            return ufunc.reduce(self.split.allgather(part))
        return self.split.joined(part) if part.size == len(part) else self._like(part)

    min, max = partialmethod(_reduce, np.minimum), partialmethod(_reduce, np.maximum)
    any, all = partialmethod(_reduce, np.logical_or), partialmethod(_reduce, np.logical_and)

    def _first(self, find: Callable[[Array], np.intp]) -> np.intp:
        place, before = find(self.own), self.planes.start * math.prod(self.shape[1:])
        values, places = zip(
            *self.split.allgather((self.own.flat[place], before + place)), strict=True
        )
        return np.intp(places[find(np.array(values))])

    argmin, argmax = partialmethod(_first, np.argmin), partialmethod(_first, np.argmax)

    def _like(self, own: Array) -> "DistributedArray":
        return DistributedArray(own, len(self), self.split)

    def _look_up(self, planes: Array, *rest: Array) -> Any:
        planes, slabs = planes % len(self), self.split.slabs(len(self))
        masks = [(planes >= slab.start) & (planes < slab.stop) for slab in slabs]
        mine = masks[self.split.rank]
        part = self.own[planes[mine] - self.planes.start, *(k[mine] for k in rest)]
        found = np.empty(planes.shape + part.shape[1:], self.dtype)
        for mask, values in zip(masks, self.split.allgather(part), strict=True):
            found[mask] = values
        return found[()]


class _Flat:
    def __init__(self, array: DistributedArray) -> None:
        self._array = array

    def __getitem__(self, index: int) -> Any:
        return self._array[np.unravel_index(index, self._array.shape)]


def distributed(make: Callable[[slice], Array], shape: Sequence[int], split: Split) -> Array:
    """Return an array of which `make` gives some planes. A line or a plane stays plain."""
    if not split.has_peers or shape[0] < _FEWEST_PLANES * split.size or math.prod(shape[1:]) == 1:
        return make(slice(None))
    own = split.slabs(shape[0])[split.rank]
    return cast(Array, DistributedArray(make(slice(own.start, own.stop)), shape[0], split))


def own_slab(whole: Array, split: Split) -> Array:
    """Copy it, so that the rest can be freed. Of a memory-mapped file, nothing else is read."""
    if not split.has_peers:
        return whole
    return distributed(lambda planes: np.array(whole[planes]), whole.shape, split)


def as_array(values: Any) -> Array:
    return cast(Array, values) if isinstance(values, DistributedArray) else np.asarray(values)


def broadcast_like(values: Array, shape: Sequence[int], others: Iterable[object]) -> Array:
    """Broadcast a small array. The result is distributed if one of the others is."""
    whole = np.broadcast_to(values, shape)
    splits = [array.split for array in others if isinstance(array, DistributedArray)]
    is_plain = not splits or isinstance(whole, DistributedArray)
    return whole if is_plain else distributed(whole.__getitem__, shape, splits[0])


def planes_of(values: DeviceArray, planes: Array | range) -> DeviceArray:
    """Return some planes of an array that broadcasts to the grid, as a plain one that does."""
    if isinstance(values, DistributedArray):
        return values.fetch(planes)
    if values.ndim == 0 or len(values) == 1:
        return values
    return values[planes.start : planes.stop] if isinstance(planes, range) else values[planes]


def elementwise(function: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Call a function that treats each node by itself, with this rank's part of each array.

    Arrays may lie in lists and dicts. The shapes of the results must not depend on the values.
    """
    found: list[DistributedArray] = []
    _mapped(
        lambda a: found.append(a) if isinstance(a, DistributedArray) else a, (arguments, options)
    )
    if not found:
        return function(*arguments, **options)
    first, length = found[0], len(found[0])

    def local(values: Any) -> Any:
        return _own(values, first.planes, length, first.ndim)

    def whole(own: Any) -> Any:
        varies = isinstance(own, np.ndarray) and own.ndim >= first.ndim
        return first._like(own) if varies and len(own) == len(first.own) else own

    return cast(T, _mapped(whole, function(*_mapped(local, arguments), **_mapped(local, options))))


def blockwise(
    function: Callable[[Mapping[str, Array]], dict[str, Array]],
    arrays: Mapping[str, Array],
    block: int,
) -> dict[str, Array]:
    """Like `elementwise`, for a function whose rounding depends on its blocks of `block` planes."""
    found: list[object] = list(arrays.values())
    if not (spread := [array for array in found if isinstance(array, DistributedArray)]):
        return function(arrays)
    own, length, split = spread[0].planes, len(spread[0]), spread[0].split
    planes = range(own.start // block * block, min(round_up(own.stop, block), length))
    results = function({name: planes_of(values, planes) for name, values in arrays.items()})
    kept = slice(own.start - planes.start, own.stop - planes.start)
    return {k: cast(Array, DistributedArray(v[kept], length, split)) for k, v in results.items()}


def multiply_along(matrix: Matrix, values: Array, axis: int) -> Array:
    """Apply a sparse matrix to every line of an array along an axis."""
    if not isinstance(values, DistributedArray):
        lines = np.moveaxis(values, axis, 0)
        product = matrix @ lines.reshape(len(lines), -1)
        return np.moveaxis(np.reshape(product, (-1, *lines.shape[1:])), 0, axis)
    if axis:
        return elementwise(lambda own: multiply_along(matrix, own, axis), values)

    def rows_of(planes: slice) -> Array:
        rows = matrix.tocsr()[planes]
        needed, columns = np.unique(rows.indices, return_inverse=True)
        shape = rows.shape[0], len(needed)
        rows = scipy.sparse.csr_array((rows.data, columns, rows.indptr), shape)
        return multiply_along(rows, values.fetch(needed), 0)

    return distributed(rows_of, (matrix.shape[0], *values.shape[1:]), values.split)


def _rows(own: Array, rows: Array) -> Array:
    """Consecutive rows need no copy."""
    return own[rows[0] : rows[-1] + 1] if len(rows) and (np.diff(rows) == 1).all() else own[rows]


def _own(values: Any, planes: range, length: int, ndim: int) -> Any:
    if isinstance(values, DistributedArray):
        assert len(values) == length
        return values.own
    is_along = isinstance(values, np.ndarray) and values.ndim >= ndim and len(values) == length
    return values[planes.start : planes.stop] if is_along else values


def _mapped(function: Callable[[Any], Any], values: Any) -> Any:
    if isinstance(values, dict):
        return {key: _mapped(function, value) for key, value in values.items()}
    if type(values) in (list, tuple):
        return type(values)(_mapped(function, value) for value in values)
    return function(values)


def _whole(values: Any) -> Any:
    """Gather an array. The copy is read-only, since a change to it would be lost."""
    if isinstance(values, DistributedArray):
        values = np.asarray(values)
        values.flags.writeable = False
    return values


def _gathered(function: Callable[..., Any], args: Any, options: Any) -> Any:
    return function(*_mapped(_whole, args), **_mapped(_whole, options))


def _broadcast_to(array: DistributedArray, shape: Sequence[int]) -> Any:
    if len(shape) != array.ndim:
        return np.broadcast_to(np.asarray(array), shape)
    return array._like(np.broadcast_to(array.own, (len(array.own), *shape[1:])))


def _diff(array: DistributedArray, axis: int) -> Any:
    operation = np.not_equal if array.dtype == bool else np.subtract
    return operation(array[along(axis, slice(1, None))], array[along(axis, slice(-1))])


def _pad(array: DistributedArray, widths: Any, mode: Any = "constant", **options: Any) -> Any:
    if mode != "edge":
        return np.pad(_whole(array), widths, mode, **options)
    widths = np.broadcast_to(widths, (array.ndim, 2)).tolist()
    lateral = array._like(np.pad(array.own, [(0, 0), *widths[1:]], mode))
    return lateral.take(np.pad(np.arange(len(array)), widths[0], mode), 0)


def _ptp(array: DistributedArray, axis: Any = None) -> Any:
    return array.max(axis) - array.min(axis)


_ORDERLESS = {np.minimum, np.maximum, np.fmin, np.fmax, np.logical_and, np.logical_or}
_ELEMENTWISE: set[Any] = {
    np.broadcast_arrays,
    np.clip,
    np.interp,
    np.isclose,
    np.where,
    np.zeros_like,
}
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.any: DistributedArray.any,
    np.all: DistributedArray.all,
    np.min: DistributedArray.min,
    np.max: DistributedArray.max,
    np.argmax: DistributedArray.argmax,
    np.argmin: DistributedArray.argmin,
    np.nanmin: lambda array: np.fmin.reduce(array, None),
    np.nanmax: lambda array: np.fmax.reduce(array, None),
    np.ndim: lambda array: array.ndim,
    np.broadcast_to: _broadcast_to,
    np.diff: _diff,
    np.isin: lambda array, values: array._like(np.isin(array.own, values)),
    np.pad: _pad,
    np.ptp: _ptp,
    np.roll: lambda a, shift, axis: a.take(np.arange(a.shape[axis]) - shift, axis, "wrap"),
    np.unique: lambda array: np.unique(array.split.joined(np.unique(array.own))),
}
