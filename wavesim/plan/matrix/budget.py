"""What a matrix run may take of the device, and the choices that it has made."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from wavesim.arrays import DeviceArray, Matrix
from wavesim.plan.matrix.costs import Costs, Size
from wavesim.steppers.matrix.operators import is_streamed

T = TypeVar("T")

PLAIN_BYTES = 512 << 20  # of a block of single steps
BLOCK_BYTES = 2 << 30  # of a block that is one product
_STREAM_BYTES = 128 << 20  # of each of a stream's three buffers


class Choices(dict[str, Any]):
    """Every choice that changes the bits. It is stored with the run, and a resume repeats it."""

    def __init__(self, stored: Mapping[str, Any], backend: str) -> None:
        super().__init__(stored)
        if stored.get("backend") != backend:  # these two belong to the device
            for name in [key for key in self if key.endswith(("panel_rows", "split"))]:
                del self[name]
        self["backend"] = backend

    def settle(self, name: str, value: T) -> T:
        """`value`, unless this was settled before."""
        chosen: T = self.setdefault(name, value)
        return chosen


@dataclass(frozen=True)
class Budget:
    costs: Costs
    choices: Choices
    time_block: int | None  # as asked
    free: int  # bytes
    in_place: bool  # whether the device works on host arrays where they lie
    warnings: list[str]

    def bytes_of(self, steps: int, width: int) -> int:
        """Of that many states of every shot in a group."""
        return steps * self.costs.shots * width * self.costs.dtype.itemsize

    def steps_within(self, limit: int, width: int, u: DeviceArray | None) -> int:
        """The most states that fit in `limit` bytes, and whose input fits beside them."""
        most = limit // self.bytes_of(1, width)
        if u is not None:
            for_input = min(_STREAM_BYTES if is_streamed(u) else 4 * BLOCK_BYTES, self.free // 16)
            most = min(most, for_input // self.bytes_of(1, u.shape[2]))
        return max(most, 1)

    def input_bytes(self, u: DeviceArray | None, steps: int) -> int:
        if u is None:
            return 0
        buffer = self.bytes_of(steps, u.shape[2])
        if is_streamed(u):
            return 3 * buffer
        return buffer + (u.nbytes if isinstance(u, np.ndarray) else 0)

    def place(self, name: str, matrix: Matrix) -> tuple[int, int | None]:
        """Its bytes on the device, and the rows of a panel if it must pass through in those."""
        size, dtype, rows = Size.of(matrix), self.costs.dtype, None
        held, row_bytes = size.bytes(dtype), size.columns * dtype.itemsize
        if not size.sparse:
            contiguous = matrix.flags.c_contiguous or matrix.mT.flags.c_contiguous
            if self.in_place and contiguous and matrix.dtype == dtype:
                held = 0
            elif len(matrix) == 1 and held > 0.7 * self.free:
                rows = max(min(_STREAM_BYTES, self.free // 16) // row_bytes, 1)
        rows = self.choices.settle(f"{name}.panel_rows", rows)
        return (3 * rows * row_bytes if rows else held), rows
