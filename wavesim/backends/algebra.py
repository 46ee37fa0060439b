"""What matrix steppers ask of a device.

Vectors are the rows of 2D arrays, which may be views with any stride between rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from wavesim.arrays import DeviceArray, Matrix


@dataclass(frozen=True)
class Speeds:
    """Nominal figures, good enough to choose between methods."""

    call: float  # seconds to set one product going
    bandwidth: float  # bytes a second
    single: float  # operations a second in a large product
    double: float
    tensor_cores: bool


class Operator(Protocol):
    def apply(self, x: DeviceArray, out: DeviceArray, *, add: bool = False) -> None:
        """Each row of `out` becomes, or gains, the product with that row of `x`."""


class SparseOperator(Operator, Protocol):
    """Its rows are summed in a fixed order, and it can be replayed."""

    def update(
        self, x: DeviceArray, out: DeviceArray, base: DeviceArray | None, scale: float
    ) -> None:
        """out = base + scale × product"""


class Stream(Protocol):
    def put(self, part: DeviceArray) -> DeviceArray:
        """`part`, from the host or the device, as a device array of the stream's type and shape.

        What it does not fill is zero. The result is valid until the next call.
        """


class Algebra(Protocol):
    speeds: Speeds

    def multiply(
        self, matrix: DeviceArray, x: DeviceArray, out: DeviceArray, add: bool, scale: float = 1.0
    ) -> None:
        """As `Operator.apply`, for a dense stack of diagonal blocks (block, row, column)."""

    def sparse(self, matrix: Matrix, dtype: np.dtype) -> SparseOperator: ...

    def stream(self, shape: tuple[int, ...], dtype: np.dtype, source: DeviceArray) -> Stream:
        """For parts of `source`, which is on the host or the device."""

    def running_sum(self, block: DeviceArray, total: DeviceArray) -> None:
        """Adds each (shot, row) of `block` to `total`, in double, and leaves that in its place."""

    def fold(
        self,
        kind: str,
        block: DeviceArray,
        rows: DeviceArray | None,
        weights: DeviceArray,
        sums: DeviceArray,
    ) -> None:
        """Takes `rows` of `block` (time, shot, row) into the `sums` (shot, plane, row) of a map."""

    def replay(self, work: Callable[[], None]) -> Callable[[], None]:
        """A faster way to repeat `work`: sparse products and copies between fixed arrays."""
