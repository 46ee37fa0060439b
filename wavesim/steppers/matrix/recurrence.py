"""States that each follow from the one before."""

from wavesim.arrays import Array, DeviceArray
from wavesim.steppers.matrix.blocks import Blocks
from wavesim.steppers.matrix.leap import Leap
from wavesim.steppers.matrix.operators import Device, Feed
from wavesim.steppers.matrix.rules import Rule


class Recurrence(Blocks):
    """With a leap, each block after the first comes from the whole block before it."""

    def __init__(
        self,
        device: Device,
        rule: Rule,
        leap: Leap | None,
        samples: DeviceArray | None,
        length: int,
        initial: Array | None,
    ) -> None:
        block, carry = (device.states(n, rule.width) for n in (length, length if leap else 1))
        super().__init__(device, block, carry, initial)
        self._rule, self._leap = rule, leap
        count = len(self.carry) + length + rule.taps - 2
        self._feed = None if samples is None else Feed(device, samples, count)

    def compute(self, number: int, shots: range) -> None:
        first = max(number * self.length - len(self.carry), 0)
        u = self._feed.samples(first, shots) if self._feed else None
        if number == 0:
            self.block[0] = self.carry[-1]
            if self.length > 1:
                self._rule.fill(self.block[1:], self.block[0], u)
        elif self._leap:
            self._leap.apply(self.carry, self.block, u)
        else:
            self._rule.fill(self.block, self.carry[0], u)

    def leave(self) -> None:
        if self._leap:
            self.block, self.carry = self.carry, self.block
        else:
            self.carry[0] = self.block[-1]
