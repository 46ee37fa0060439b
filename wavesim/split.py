"""The interface through which the ranks that share one grid talk to each other.

A grid is split along its slowest axis. An index of that axis is a *plane*, also in 2D, and the
planes of one rank are its *slab*. Most methods are collective: all ranks call them in turn.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from wavesim.arrays import Array, DeviceArray, along, even_ranges

T = TypeVar("T")


class Span(NamedTuple):
    """The indices that a rank holds of an array, along an axis that has `length` in all."""

    axis: int
    own: range
    length: int

    def whole_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        return *shape[: self.axis], self.length, *shape[self.axis + 1 :]


class Message(NamedTuple):
    peer: int
    tag: int
    values: DeviceArray  # contiguous


class Split:
    """The split of a process that has the grid to itself. That of an MPI job extends it."""

    rank, size = 0, 1
    has_peers = False  # a split that `wavesim check` only describes has none, whatever its size
    is_cuda_aware = False  # whether a message may lie on a GPU

    @property
    def is_first(self) -> bool:
        """The first rank speaks for all, holds the receivers, and records the progress."""
        return self.rank == 0

    @property
    def background(self) -> "Split":
        """The same ranks, for use by the thread that syncs to disk."""
        return self

    def slabs(self, planes: int) -> list[range]:
        """Divide this number of planes evenly among the ranks. This is local."""
        return even_ranges(planes, self.size)

    def allgather(self, value: T) -> list[T]:
        return [value]

    def alltoall(self, values: Sequence[T]) -> list[T]:
        """Send one value to each rank, and return one from each."""
        return list(values)

    def barrier(self) -> None:
        self.allgather(None)

    def agreed(self, value: T) -> T:
        """Return the first rank's value. Whatever depends on a clock is decided so."""
        return self.allgather(value)[0]

    def joined(self, part: Array) -> Array:
        """Return the parts of all ranks, one after the other."""
        return np.concatenate(self.allgather(part))

    def exchange(self, sent: Sequence[Message], received: Sequence[Message]) -> Callable[[], None]:
        """Start sending and receiving, and return a function that waits for both."""
        raise NotImplementedError

    def write_at(self, path: Path, data: Array, position: int) -> None:
        """Write to a file that the other ranks write too. This is local."""
        with path.open("r+b") as file:
            file.seek(position)
            file.write(data.data)


ALONE = Split()


def own_part(whole: Array, span: Span | None) -> Array:
    return whole[along(span.axis, slice(span.own.start, span.own.stop))] if span else whole


def indices_within(values: range, slab: range) -> range:
    """Return the indices of those of some ascending values that lie in a slab."""
    return range(bisect_left(values, slab.start), bisect_left(values, slab.stop))
