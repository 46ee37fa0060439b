"""What all forms have in common: a sequence of states, made a block at a time."""

from abc import ABC, abstractmethod

from wavesim.arrays import Array, DeviceArray, corner
from wavesim.backends.base import upload
from wavesim.steppers.matrix.operators import Device


class Blocks(ABC):
    """Block b holds the samples from b × `length` on, and is always computed whole.

    The bits of a product depend on its shape, so where a run stops must not. A block follows
    from the input and the `carry` alone. A checkpoint saves the carry, and a resume computes the
    block again.
    """

    def __init__(
        self, device: Device, block: DeviceArray, carry: DeviceArray, initial: Array | None
    ) -> None:
        """`initial` is (shot or one for all, row), and may be narrower than the state."""
        self.device, self.block, self.carry, self._initial = device, block, carry, initial
        self.length = len(block)

    def start(self, shots: range) -> None:
        if self.carry.size:
            self.carry[...] = 0
        if self._initial is not None:
            initial = (
                self._initial[shots.start : shots.stop] if len(self._initial) > 1 else self._initial
            )
            upload(
                self.device.backend, corner(self.carry[-1], (len(shots), initial.shape[1])), initial
            )

    @abstractmethod
    def compute(self, number: int, shots: range) -> None: ...

    @abstractmethod
    def leave(self) -> None:
        """Makes the carry of the next block from this one."""
