"""The cost model that picks the length of time blocks."""

import math
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Matrix, widened
from wavesim.backends.base import Speeds
from wavesim.matrix.linalg import is_matrix_free, is_sparse, shape_of

_WIDE = 512  # vectors, beyond which a product gets no more efficient
_WORTHWHILE = 150  # times the cost of a call: a block this long hides the host's work
_LONGEST_SECONDS = 0.1
_LONGEST = 4096
_LONGEST_PLAIN = 128


@dataclass(frozen=True)
class Size:
    """The size of the work of one step."""

    rows: int
    columns: int
    entries: int
    sparse: bool
    products: int = 1  # in one step, whose matrices have `entries` in all
    passes: float = 1.0  # how often a step reads those entries

    @classmethod
    def of(cls, matrix: Matrix) -> "Size":
        if is_matrix_free(matrix):  # it is applied to one vector at a time, as a sparse one is
            return cls(*shape_of(matrix), 8 * matrix.shape[0], True)
        sparse = is_sparse(matrix)
        return cls(*shape_of(matrix), matrix.nnz if sparse else matrix.size, sparse)

    def bytes(self, dtype: np.dtype) -> int:
        return self.entries * (dtype.itemsize + 4 * self.sparse) + 8 * self.rows * self.sparse


@dataclass(frozen=True)
class Costs:
    speeds: Speeds
    dtype: np.dtype
    shots: int

    def product(self, size: Size, steps: int = 1) -> float:
        """Return the seconds that a product with the states of that many steps takes."""
        vectors = steps * self.shots
        moved = (
            size.passes * size.bytes(self.dtype)
            + size.products * vectors * (size.rows + size.columns) * self.dtype.itemsize
        )
        arithmetic = self._arithmetic(2 * size.passes * size.entries * vectors, self.dtype) * (
            10 if size.sparse else 1
        )
        return size.products * self.speeds.call + moved / self.speeds.bandwidth + arithmetic

    def plain_length(self, size: Size, most: int, on_host: float = 0.0) -> int:
        """Return the length of a block of single steps, whose outputs are read together.

        `on_host` is the seconds that a step takes there, for each shot.
        """
        in_time = int(_LONGEST_SECONDS / (self.product(size) + self.shots * on_host))
        return max(min(in_time, most, _LONGEST_PLAIN, 4096 // size.products), 1)

    def synthesis_length(self, size: Size, samples: int, most: int) -> int:
        """Return an efficient length, evened out so that little of the last block is padding."""
        per_step = (self.product(size, _WIDE) - self.product(size, 0)) / _WIDE
        wanted = max(_WIDE / self.shots, _WORTHWHILE * self.speeds.call / per_step)
        longest = max(min(math.ceil(wanted), most, _LONGEST), 1)
        return math.ceil(
            samples / max(math.ceil(samples / longest - 0.25 * (1.34 * longest < most)), 1)
        )

    def recurrence(self, size: Size, inputs: int, steps: int, length: int) -> float:
        """Return the seconds that the whole run takes with a matrix power of that length."""
        n = size.rows
        plain = (
            self.product(size)
            + bool(inputs) * self.product(Size(n, inputs, n * inputs, False), 1) / 8
        )
        if length == 1:
            return steps * plain
        powers = self.power_seconds(size, inputs, length)
        block = self.product(size, length)
        if inputs:
            block += self.product(Size(n, length * inputs, n * length * inputs, False), length)
        first_and_check = 3 * length * plain
        return powers + first_and_check + steps / length * max(block, 6 * self.speeds.call)

    def power_seconds(self, size: Size, inputs: int, length: int) -> float:
        cube, wide = 2 * size.entries * (size.entries // size.rows), widened(self.dtype)
        squarings = math.log2(length) * (4 * self.speeds.call + self._arithmetic(cube, wide))
        return squarings + self._arithmetic(2 * size.entries * length * inputs, wide)

    def power_bytes(self, size: Size, inputs: int, length: int) -> int:
        """Return the memory beyond the matrix itself that forming a power takes."""
        wide = widened(self.dtype).itemsize * (3 * size.entries + 4 * size.rows * length * inputs)
        blocks = (2 * self.shots + 6) * length * size.rows + self.shots * length**2 * inputs
        return wide + self.dtype.itemsize * (size.entries + blocks)

    def best_power(self, size: Size, inputs: int, steps: int, free: int) -> int:
        lengths = [2**power for power in range(1, _LONGEST.bit_length())]
        fitting = [
            k for k in lengths if 2 * k <= steps and self.power_bytes(size, inputs, k) < free
        ]
        return min([1, *fitting], key=lambda length: self.recurrence(size, inputs, steps, length))

    def suits_tensor_cores(self, size: Size, per_product: int, samples: int) -> bool:
        wide = min(per_product * self.shots, size.columns, size.rows // 16) >= 64
        large = size.entries * samples * self.shots >= 1 << 30
        return self.speeds.tensor_cores and self.dtype == np.float32 and wide and large

    def _arithmetic(self, operations: float, dtype: np.dtype) -> float:
        rate = self.speeds.single if dtype.char in "fF" else self.speeds.double
        return operations * (4 if dtype.kind == "c" else 1) / rate
