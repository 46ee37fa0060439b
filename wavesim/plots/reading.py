"""Taking a picture's worth of values from an array of any size."""

import math

import numpy as np

from wavesim.arrays import PIECE_BYTES, Array
from wavesim.store.result import LazyArray

Index = int | slice

_SEARCHED = 160  # nodes along each axis, in one pass of the search for a peak


def read(array: LazyArray, *index: Index) -> Array:
    """`array[index]`, with NaN for what is not finite.

    Mapped pages count as memory, and a thin cut can touch every page of a file. So no single read
    spans more than a piece of it.
    """
    spans = [
        range(count)[part] if isinstance(part, slice) else range(part, part + 1)
        for part, count in zip(index, array.shape, strict=True)
    ]
    values = np.empty([len(span) for span in spans], array.dtype)
    if values.size:
        _fill(values, array, spans, 0)
    values[~np.isfinite(values)] = np.nan
    return values[tuple(slice(None) if isinstance(part, slice) else 0 for part in index)]


def _fill(values: Array, array: LazyArray, spans: list[range], axis: int) -> None:
    """The axes before `axis` have one entry each."""
    span, stride = spans[axis], math.prod(array.shape[axis + 1 :]) * array.dtype.itemsize
    count = max(PIECE_BYTES // (stride * span.step), 1)
    for start in range(0, len(span), count):
        part = [*spans[:axis], span[start : start + count], *spans[axis + 1 :]]
        target = values[*[slice(None)] * axis, start : start + count]
        if stride > PIECE_BYTES:
            _fill(target, array, part, axis + 1)
        else:
            target[...] = array[tuple(slice(each.start, each.stop, each.step) for each in part)]


def thinned(count: int, most: int) -> slice:
    return slice(0, count, max(-(-count // most), 1))


def spread(count: int, most: int) -> list[int]:
    """Indices from the first to the last."""
    return sorted({round(place) for place in np.linspace(0, count - 1, min(most, count))})


def peak(array: LazyArray, *leading: int) -> tuple[float, tuple[int, ...]]:
    """The largest magnitude in a frame and its index, by a coarse search that then closes in."""
    spans = [range(count) for count in array.shape[len(leading) :]]
    while True:
        tried = [span[thinned(len(span), _SEARCHED)] for span in spans]
        cuts = (slice(each.start, each.stop, each.step) for each in tried)
        values = np.nan_to_num(np.abs(read(array, *leading, *cuts)))
        best = np.unravel_index(values.argmax(), values.shape)
        found = tuple(each[place] for each, place in zip(tried, best, strict=True))
        if all(each.step == 1 for each in tried):
            return float(values[best]), found
        spans = [
            range(max(at - 2 * each.step, span.start), min(at + 2 * each.step + 1, span.stop))
            for at, each, span in zip(found, tried, spans, strict=True)
        ]
