"""The interface of a back end, which is what the rest of wavesim knows of a device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Protocol

import numpy as np

from wavesim.arrays import Array, DeviceArray, Matrix, pieces
from wavesim.codegen.program import Program
from wavesim.split import Message, Split

# Starts an exchange of what the work so far has computed, and returns a function that completes it.
# Work that is given between the two calls overlaps the exchange.
Start = Callable[[], Callable[[], None]]


class Unavailable(Exception):
    """A back end cannot run here. The message gives the cause and the remedy."""


class Backend(Protocol):
    """Work given to a back end runs in order, but perhaps only after the call has returned."""

    name: str
    device: str
    place: str  # equal for the ranks that share the device
    vector_bytes: int  # of its widest SIMD vector
    has_temporal_blocking: bool
    cached_bytes: int  # a batch of shots is faster than single shots while it fits in this
    xp: ModuleType  # NumPy or CuPy
    failures: tuple[type[Exception], ...]  # what the device raises when it fails

    def free_memory(self) -> int: ...

    def release_memory(self) -> None:
        """Give back to the device what a pool still holds of arrays that have been dropped."""

    def address(self, array: DeviceArray) -> int: ...

    def compile(self, program: Program) -> "Kernels": ...

    def algebra(self) -> "Algebra": ...

    def host_zeros(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        """Allocate host memory that the device can write to directly; on a GPU it is pinned."""

    def channel(self, size: int, *, direct: bool) -> "Channel":
        """Return a channel. `direct` promises that every array goes into `host_zeros` memory."""

    def exchange(self, split: Split, sent: Sequence[Message], received: Sequence[Message]) -> Start:
        """Prepare to send and receive these device arrays again and again."""

    def fence(self) -> Callable[[], None]:
        """Return a function that waits for the work that has been given so far."""


class Kernels(Protocol):
    """The compiled kernels of a grid program. Their arguments are those of codegen/structs.py."""

    def run_steps(
        self, arrays: Array, probes: Sequence[Array], shots: int, steps: range, first_stage: int = 0
    ) -> None:
        """Take a step for each of these rows of the source terms, and run the probes after it.

        `arrays` holds structs as (first or second buffer, even or odd step from now). Passes of
        temporal blocking come first. A single step may skip the stages before `first_stage`.
        """

    def run_stage(
        self, arrays: Array, shots: int, step: int, stage: int, planes: range, couples: bool
    ) -> None:
        """Run one stage on some planes of a slab. If it `couples`, the coupling runs before it."""

    def set_points(self, shots: int, sources: Array, receivers: Array) -> None:
        """Give the offsets of the vectors with points, which temporal blocking must recompute."""

    def observe(self, probe: Array, shots: int, step: int = 0) -> None: ...

    def multiply(self, product: Array, entries: int) -> None: ...

    def multiply_separable(self, product: Array, entries: int) -> None: ...

    def resample(self, job: Array, vectors: int) -> None: ...

    def reduce(self, job: Array, vectors: int) -> None: ...

    def sum_energy(self, arrays: Array, energy: Array, shots: int, entries: int) -> None: ...


class Channel(Protocol):
    """A fixed staging buffer through which device arrays reach the host."""

    def send(self, array: DeviceArray, start: int, into: Array | None) -> Callable[[], Array]:
        """Start to copy `array`, as it is now, through the buffer's bytes from `start` on.

        It ends up there, or in the bytes `into`. Any thread may call the returned function, which
        waits for the copy and returns its bytes.
        """


@dataclass(frozen=True)
class Speeds:
    """Nominal speeds of a device, which are good enough to choose between methods."""

    call: float  # the seconds to launch one product
    bandwidth: float  # bytes a second
    single: float  # floating-point operations a second, in a large product
    double: float
    tensor_cores: bool


class Operator(Protocol):
    def apply(self, x: DeviceArray, out: DeviceArray, *, add: bool = False) -> None:
        """Multiply each row of `x`, and store or add the product in that row of `out`."""


class SparseOperator(Operator, Protocol):
    """Its sums have a fixed order, and `Algebra.capture` can record its products."""

    def update(
        self, x: DeviceArray, out: DeviceArray, base: DeviceArray | None, scale: float
    ) -> None:
        """Compute out = base + scale × product. `out` may be `base`, but may not overlap `x`."""


class Uploader(Protocol):
    def put(self, part: DeviceArray) -> DeviceArray:
        """Return `part` on the device, padded with zeros. It is valid until the next call."""


class Algebra(Protocol):
    """What matrix runs need. Vectors are the rows of 2D arrays, which may have any row stride."""

    speeds: Speeds

    def multiply(
        self, matrix: DeviceArray, x: DeviceArray, out: DeviceArray, add: bool, scale: float = 1.0
    ) -> None:
        """Apply a dense block-diagonal matrix, stored as (block, row, column), like an Operator."""

    def sparse(self, matrix: Matrix, dtype: np.dtype) -> SparseOperator: ...

    def copy(self, source: DeviceArray, target: DeviceArray) -> None:
        """Copy vectors to an array that does not overlap them, in a way that `capture` records."""

    def uploader(self, shape: tuple[int, ...], dtype: np.dtype, source: DeviceArray) -> Uploader:
        """Return an uploader for parts of `source`, which is on the host or the device."""

    def running_sum(self, block: DeviceArray, total: DeviceArray) -> None:
        """Replace `block` by its cumulative sum over time, carried in double precision `total`."""

    def accumulate(
        self,
        kind: str,
        block: DeviceArray,
        rows: DeviceArray,
        weights: DeviceArray,
        sums: DeviceArray,
    ) -> None:
        """Add `rows` of a block (time, shot, row), or all if None, to a map (shot, bin, row)."""

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        """Return a fast way to repeat `work`, which may only call sparse operators and `copy`."""


def upload(backend: Backend, target: DeviceArray, values: DeviceArray) -> None:
    """Broadcast and convert `values` into `target`, with no whole second copy on either side."""
    values = np.broadcast_to(values, target.shape)
    for piece in pieces(target):
        target[piece] = backend.xp.asarray(values[piece].astype(target.dtype, copy=False))
