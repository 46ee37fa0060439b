"""The time blocks of states that each follow from the one before."""

from wavesim.matrix.blocks import BlockSequence
from wavesim.matrix.operators import Device, InputWindow
from wavesim.matrix.plan import BlockPlan
from wavesim.matrix.power import MatrixPower
from wavesim.matrix.steps import CalledSteps, ExplicitSteps, LinearSteps


class Recurrence(BlockSequence):
    """The carry is the state before the block or, for a matrix power, the whole block before."""

    def __init__(
        self,
        device: Device,
        plan: BlockPlan,
        steps: LinearSteps | ExplicitSteps | CalledSteps,
        power: MatrixPower | None = None,
    ) -> None:
        lengths = plan.length, plan.length if power else 1
        super().__init__(device, plan, *(device.states(n, steps.width) for n in lengths))
        self._steps, self._power = steps, power
        count = sum(lengths) + steps.taps - 2
        self._input = None if plan.u is None else InputWindow(device, plan.u, count)

    def compute(self, number: int, shots: range) -> None:
        self.number, self.shots, block = number, shots, self.block
        power = self._power if self.length > 1 else None
        first = max(self.first - (self.length if power else 1), 0)
        u = self._input.read(first, shots) if self._input else None
        if number == 0:
            block[0] = self.carry[-1]
            if self.length > 1:
                self._steps.fill(block[1:], block[0], u)
        elif power:
            power.apply(self.carry, block, u)
        else:
            self._steps.fill(block, self.carry[0], u)

    def carry_over(self) -> None:
        if self._power and self.length > 1:
            self._block, self.carry = self.carry, self._block
        else:
            self.carry[0] = self.last
