"""What the plans of a recurrence and of a synthesis have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from wavesim.arrays import Array
from wavesim.steppers.matrix.blocks import Blocks
from wavesim.steppers.matrix.operators import Device


@dataclass(frozen=True)
class Coverage:
    """Which rows of the state, and which steps, some blocks hold. None means all."""

    width: int
    rows: Array | None = None  # what follows them in a block, up to `width`, is C x
    steps: Array | None = None

    def places(self, rows: Array) -> Array:
        return rows if self.rows is None else self.rows.searchsorted(rows)


class Engine(ABC):
    """Sizes blocks of states to the device, and later builds them."""

    coverage: Coverage
    length: int  # of a block
    per_product: int  # samples: all of a block, or one
    bytes: int
    carry_bytes: int
    words: str  # the choice and its reason
    seconds = 0.0  # that building spent on powers

    @abstractmethod
    def build(self, device: Device) -> Blocks: ...
