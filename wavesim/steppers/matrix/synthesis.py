"""x[n] = A u[n], or its running sum."""

from wavesim.arrays import Array, DeviceArray, widened
from wavesim.backends.algebra import Operator
from wavesim.steppers.matrix.blocks import Blocks
from wavesim.steppers.matrix.operators import Device, Feed, vectors


class Synthesis(Blocks):
    def __init__(
        self,
        device: Device,
        operator: Operator,
        samples: DeviceArray,
        *,
        width: int,
        length: int,
        one_product: bool,
        accumulate: bool,
        initial: Array | None,
    ) -> None:
        carry = device.xp.zeros((int(accumulate), device.shots, width), widened(device.dtype))
        super().__init__(device, device.states(length, width), carry, initial)
        self._total = carry.copy()
        self._operator, self._one_product = operator, one_product
        self._feed = Feed(device, samples, length)

    def compute(self, number: int, shots: range) -> None:
        u = self._feed.samples(number * self.length, shots)
        if self._one_product:
            self._operator.apply(vectors(u), vectors(self.block))
        else:
            for step in range(self.length):
                self._operator.apply(u[step], self.block[step])
        if self.carry.size:
            self._total[...] = self.carry
            self.device.algebra.running_sum(self.block, self._total[0])

    def leave(self) -> None:
        self.carry, self._total = self._total, self.carry
