"""Describes every variable of a result. The description is complete before the first step."""

import math
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from wavesim.arrays import Array
from wavesim.quantities import size

STEPS_DONE = "steps_done"
LABELLED = "channel", "station", "area"  # what receivers may have beside their positions
COORDINATES = "z", "y", "x", "shot_number", *LABELLED  # those that need not name a dimension


@dataclass(frozen=True)
class Variable:
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    units: str
    values: Array | None  # None if the run fills it

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Contents(dict[str, Variable]):
    """The variables by path. A dimension's coordinates are the sibling variable of that name."""

    def __init__(self, shots: int) -> None:
        self.add_scale("shot", np.arange(shots))
        self.add(STEPS_DONE, ("shot",), np.full(shots, -1, np.int64))

    def add(self, path: str, dims: tuple[str, ...], values: Array, units: str = "") -> None:
        self[path] = Variable(dims, values.shape, values.dtype, units, values)

    def add_scale(self, path: str, values: Array, units: str = "") -> None:
        self.add(path, (posixpath.basename(path),), values, units)

    def reserve(self, path: str, dims: tuple[str, ...], dtype: np.dtype, units: str) -> None:
        shape = tuple(self[sibling(path, dim)].shape[0] for dim in dims)
        self[path] = Variable(dims, shape, dtype, units, None)

    @property
    def nbytes(self) -> int:
        return sum(variable.nbytes for variable in self.values())


class Source(Protocol):
    """A readable result, which holds each variable as contiguous bytes in C order."""

    @property
    def attributes(self) -> Mapping[str, Any]: ...

    @property
    def variables(self) -> Mapping[str, Variable]: ...

    def read(self, path: str) -> Array:
        """Return a lazy view of a variable, which reads no data until it is used."""


class Store(Source, Protocol):
    direct: bool  # whether the device may write directly into the arrays that `read` returns

    def write(self, path: str, start: int, data: Array) -> None:
        """Write `data` at the byte offset `start` of a variable. Any thread may call this."""

    def sync(self) -> None:
        """Wait until everything written so far would survive a power cut."""


def sibling(path: str, name: str) -> str:
    return posixpath.join(posixpath.dirname(path), name)


def coordinates_of(source: Source, path: str) -> dict[str, str]:
    """Return the paths of a variable's coordinates by name. They lie along its own dimensions."""
    known, dims = source.variables, source.variables[path].dims
    paths = {name: sibling(path, name) for name in (*dims, *COORDINATES)}
    return {name: at for name, at in paths.items() if at in known and {*known[at].dims} <= {*dims}}


def describe_shape(dims: tuple[str, ...], shape: tuple[int, ...], nbytes: int) -> str:
    return ", ".join(f"{dim} {n}" for dim, n in zip(dims, shape, strict=True)) + f"; {size(nbytes)}"
