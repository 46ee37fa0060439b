"""Plans the blocks of a synthesis, cut down to the rows and samples that its outputs take."""

from dataclasses import replace

import numpy as np

from wavesim.arrays import Array, DeviceArray
from wavesim.backends.algebra import Operator
from wavesim.plan.matrix import economy
from wavesim.plan.matrix.budget import BLOCK_BYTES, PLAIN_BYTES, Budget
from wavesim.plan.matrix.costs import Size
from wavesim.plan.matrix.engine import Coverage, Engine
from wavesim.plan.matrix.system import System
from wavesim.plan.matrix.takings import Takings
from wavesim.quantities import plural
from wavesim.steppers.matrix.operators import Dense, Device
from wavesim.steppers.matrix.split import Split
from wavesim.steppers.matrix.synthesis import Synthesis


def plan_engines(
    budget: Budget, system: System, takings: Takings, u: DeviceArray, steps: int, accumulate: bool
) -> dict[str, Engine]:
    """Frames get a product of their own, unless the whole state is needed at every step."""
    whole = economy.Part(system.matrices["A"], u, steps + 1, system.initial, accumulate)
    C, engines = system.matrices.get("C"), dict[str, Engine]()
    if (wanted := takings.rows_at_every_step()) or C is not None:
        engines["state"] = main = SynthesisEngine(budget, "state", whole.with_rows(wanted, C))
        if main.coverage.rows is None:
            return engines
        budget = replace(budget, free=budget.free - main.bytes)
    if takings.frames:
        due: Array = np.unique(np.concatenate([each.steps for each in takings.frames]))
        part = whole.with_rows(takings.rows_of_frames()).with_steps(due)
        engines["frames"] = SynthesisEngine(budget, "frames", part)
    return engines


class SynthesisEngine(Engine):
    def __init__(self, budget: Budget, name: str, part: economy.Part) -> None:
        self._budget, self._name, self._part = budget, name, part
        self._size = size = Size.of(part.A)
        self.coverage = Coverage(size.rows, part.rows, part.steps)
        held, self._panel_rows = budget.place(name, part.A)

        length, why = self._choose_length(budget.free - held)
        self.length = budget.choices.settle(f"{name}.length", length)
        self.per_product = 1 if budget.time_block == 1 else self.length
        worthwhile = self._suits_tensor_cores() and 5 * held < budget.free
        self._split = budget.choices.get(f"{name}.split", worthwhile)

        self.carry_bytes = budget.bytes_of(2 * part.accumulate, size.rows)
        self.bytes = 3 * held if self._split else held
        self.bytes += budget.bytes_of(self.length, size.rows) + 2 * self.carry_bytes
        self.bytes += budget.input_bytes(part.u, self.length)
        words = [
            f"{plural(self.per_product, 'sample')} of {plural(size.rows, 'row')} a product",
            why,
        ]
        if self._split:
            words.append("split into float16 for the tensor cores")
        if self._panel_rows:
            words.append(f"in panels of {plural(self._panel_rows, 'row')}")
        self.words = "; ".join(words)

    def build(self, device: Device) -> Synthesis:
        part, operator = self._part, device.operator(self._part.A, self._panel_rows)
        if self._split:
            operator = self._checked_split(device, operator)
        self._budget.choices[f"{self._name}.split"] = isinstance(operator, Split)
        return Synthesis(
            device,
            operator,
            part.u,
            width=self._size.rows,
            length=self.length,
            one_product=self.per_product > 1,
            accumulate=part.accumulate,
            initial=part.initial,
        )

    def _choose_length(self, free: int) -> tuple[int, str]:
        budget, size, u, samples = self._budget, self._size, self._part.u, self._part.samples
        if budget.time_block == 1:
            most = budget.steps_within(min(PLAIN_BYTES, free // 4), size.rows, u)
            return budget.costs.plain_length(size, min(most, samples)), "as asked"
        if budget.time_block:
            return min(budget.time_block, samples), "as asked"
        if self._panel_rows:
            most = budget.steps_within(free // 2, size.rows, u)
            return min(most, samples), "the most that fit, since each block sends the matrix again"
        most = budget.steps_within(min(BLOCK_BYTES, free // 4), size.rows, u)
        length = budget.costs.synthesis_length(size, samples, most)
        return (
            length,
            "all there are" if length == samples else "efficient within the memory allowed",
        )

    def _suits_tensor_cores(self) -> bool:
        costs, size = self._budget.costs, self._size
        if not costs.speeds.tensor_cores or costs.dtype != np.float32:
            return False
        if size.sparse or len(self._part.A) > 1 or self._panel_rows:
            return False
        wide = min(self.per_product * costs.shots, size.columns, size.rows // 16) >= 64
        return wide and size.entries * self._part.samples * costs.shots >= 1 << 30

    def _checked_split(self, device: Device, dense: Operator) -> Operator:
        assert isinstance(dense, Dense)
        split = Split(device, dense.stack[0], self._part.u)
        if self._budget.choices.get(f"{self._name}.split") or split.is_accurate(dense.stack[0]):
            return split
        self._budget.warnings.append(
            "operator.A and input.u span too wide a range for the tensor cores; "
            "using plain float32, which is slower"
        )
        return dense
