"""A sequence of states that is computed one time block at a time, and its simplest kind."""

from abc import ABC, abstractmethod

from wavesim.arrays import DeviceArray, corner, widened
from wavesim.backends.base import Operator, upload
from wavesim.matrix.operators import Device, InputWindow, vectors
from wavesim.matrix.plan import BlockPlan, SynthesisPlan


class BlockSequence(ABC):
    """Block b holds the samples from b × `length` on, and is always computed whole.

    A product's rounding depends on its shape, so the shape must not depend on where a run stops.
    A block follows from the input and from the `carry`, which is what the block before left it.
    A checkpoint saves the carry, and a resumed run computes the block again.
    """

    def __init__(self, device: Device, plan: BlockPlan, block: DeviceArray, carry: DeviceArray):
        self.device, self.plan, self.carry, self._block = device, plan, carry, block
        self.length, self.number, self.shots = plan.length, 0, range(0)
        self._input: InputWindow | None = None

    @property
    def block(self) -> DeviceArray:
        """The present block, as (sample, shot, row)."""
        return self._block[: self.length]

    @property
    def first(self) -> int:
        """The number of the present block's first sample."""
        return self.number * self.length

    def sample(self, step: int) -> int:
        """Return the number of the latest sample at or before `step`."""
        steps = self.plan.steps
        return step if steps is None else max(int(steps.searchsorted(step, "right")) - 1, 0)

    def end(self, step: int) -> int:
        """Return the last step before the next block begins, or a step beyond any run."""
        steps, following = self.plan.steps, (self.sample(step) // self.length + 1) * self.length
        if steps is None:
            return following - 1
        return int(steps[following]) - 1 if following < len(steps) else 1 << 62

    def set_input(self, u: DeviceArray) -> None:
        assert self._input
        self._input = InputWindow(self.device, u, self._input.count)

    def inputs(self) -> DeviceArray:
        """Return the input at each sample of the present block, as (sample, shot, input)."""
        assert self._input
        return self._input.read(self.first, self.shots)[: self.length]

    def set_initial(self, shots: range) -> None:
        if self.carry.size:
            self.carry[...] = 0
        if (initial := self.plan.initial) is not None:  # it may be narrower than the state
            initial = initial[shots.start : shots.stop] if len(initial) > 1 else initial
            target = corner(self.carry[-1], (len(shots), initial.shape[1]))
            upload(self.device.backend, target, initial)

    def shorten(self, step: int) -> None:
        """Go on from `step` in blocks of one state, which the caller is about to set."""
        self.length, self.number = 1, step

    @property
    def last(self) -> DeviceArray:
        """The state at the end of the block, from which the next block follows."""
        return self.block[-1]

    @abstractmethod
    def compute(self, number: int, shots: range) -> None:
        """Make that block the present one. The carry must be its own."""

    @abstractmethod
    def carry_over(self) -> None:
        """Make the next block's carry from the present block."""


class Synthesis(BlockSequence):
    """x[n] = A u[n], or its running sum, which is kept in double precision."""

    def __init__(self, device: Device, plan: SynthesisPlan, operator: Operator) -> None:
        shape = int(plan.accumulate), device.shots, plan.width
        carry = device.xp.zeros(shape, widened(device.dtype))
        super().__init__(device, plan, device.states(plan.length, plan.width), carry)
        self._operator, self._total = operator, carry.copy()
        self._input = InputWindow(device, plan.u, plan.length)

    @property
    def last(self) -> DeviceArray:
        return self._total[0]

    def compute(self, number: int, shots: range) -> None:
        self.number, self.shots, block = number, shots, self.block
        u = self.inputs()
        if self.plan.per_product > 1:
            self._operator.apply(vectors(u), vectors(block))
        else:
            for sample, state in zip(u, block, strict=True):
                self._operator.apply(sample, state)
        if self.carry.size:
            self._total[...] = self.carry
            self.device.algebra.running_sum(block, self._total[0])

    def carry_over(self) -> None:
        self.carry, self._total = self._total, self.carry
