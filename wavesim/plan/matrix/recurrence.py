"""Plans the blocks of a recurrence: single steps, or leaps by a power of the matrix."""

import time
from dataclasses import replace

import numpy as np

from wavesim.arrays import DeviceArray, widened
from wavesim.physics.continuous import Explicit, Linear
from wavesim.plan.matrix.budget import PLAIN_BYTES, Budget
from wavesim.plan.matrix.engine import Coverage, Engine
from wavesim.plan.matrix.methods import Method
from wavesim.plan.matrix.system import System
from wavesim.quantities import plural
from wavesim.steppers.matrix.leap import Leap, Trial
from wavesim.steppers.matrix.operators import Device
from wavesim.steppers.matrix.recurrence import Recurrence
from wavesim.steppers.matrix.rules import ExplicitRule, LinearRule


class RecurrenceEngine(Engine):
    def __init__(
        self, budget: Budget, method: Method, system: System, u: DeviceArray | None, steps: int
    ) -> None:
        self._budget, self._method, self._u, self._initial = budget, method, u, system.initial
        self._samples = steps + 1
        self.coverage, size, costs = Coverage(system.width), method.step, budget.costs
        if method.name == "step":
            held, self._panel_rows = budget.place("state", system.matrices["A"])
        else:
            held, self._panel_rows = size.bytes(costs.dtype), None
        free = budget.free - held
        most = budget.steps_within(min(PLAIN_BYTES, free // 4), size.rows, u)
        self._plain_length = costs.plain_length(size, min(most, steps + 1))

        leap, why = self._choose_leap(self._samples, free)
        self.per_product = leap = budget.choices.settle("state.time_block", leap)
        self.length = budget.choices.settle(
            "state.length", leap if leap > 1 else self._plain_length
        )
        self.words = f"{plural(leap, 'step')} a product; {why}"
        self.carry_bytes = budget.bytes_of(leap, size.rows)
        self.bytes = held + budget.input_bytes(u, 2 * self.length)
        if leap > 1:
            self.bytes += costs.leap_bytes(size, method.inputs, leap)
        else:
            self.bytes += budget.bytes_of(self.length + 4, size.rows)

    def build(self, device: Device) -> Recurrence:
        method = self._method.make()
        if isinstance(method, Explicit):
            explicit = ExplicitRule(device, method, self.length)
            return Recurrence(device, explicit, None, self._u, self.length, self._initial)
        if self.per_product > 1 and (leaping := self._leaping(device, method)):
            return leaping
        rule = LinearRule(device, method, self._panel_rows)
        return Recurrence(device, rule, None, self._u, self.length, self._initial)

    def _choose_leap(self, samples: int, free: int) -> tuple[int, str]:
        costs, asked = self._budget.costs, self._budget.time_block
        size, inputs = self._method.step, self._method.inputs
        if size.sparse or self._panel_rows:
            why = "powers of a sparse matrix fill in" if size.sparse else "the powers would not fit"
            if asked and asked > 1:
                self._budget.warnings.append(f"operator.time_block is not used, since {why}")
            return 1, why
        if asked:
            return min(asked, samples), "as asked"
        if (leap := costs.best_leap(size, inputs, samples, free)) == 1:
            return 1, "the powers would cost more than they save"
        plain, ours = (costs.recurrence(size, inputs, samples, k) for k in (1, leap))
        return leap, f"predicted to be {plain / ours:.3g} times as fast as single steps"

    def _leaping(self, device: Device, linear: Linear) -> Recurrence | None:
        """In the first precision that passes the check, if any does."""
        choices, own = self._budget.choices, device.dtype
        settled = choices.get("state.precision")
        for dtype in [np.dtype(settled)] if settled else self._precisions():
            device = Device(device.backend, dtype, device.shots)
            rule = LinearRule(device, linear, None)
            device.backend.fence()()
            started = time.perf_counter()
            leap = Leap(device, linear, rule, self.length)
            passed = settled or _passes(leap.trial(self._initial), dtype, own)
            self.seconds += time.perf_counter() - started
            if passed:
                choices["state.precision"] = dtype.name
                return Recurrence(device, rule, leap, self._u, self.length, self._initial)
        self._budget.warnings.append(
            f"a time block of {self.length} steps is less accurate than single steps on this "
            "matrix, which may be far from normal or growing; going one step at a time"
        )
        self.per_product, self.length = 1, self._plain_length
        choices.update({"state.time_block": 1, "state.length": self.length})
        return None

    def _precisions(self) -> list[np.dtype]:
        """The run's own; then double, if that fits and still beats single steps."""
        costs, size, inputs = self._budget.costs, self._method.step, self._method.inputs
        wide = replace(costs, dtype=widened(costs.dtype))
        plain = costs.recurrence(size, inputs, self._samples, 1)
        faster = (
            self._budget.time_block
            or wide.recurrence(size, inputs, self._samples, self.length) < plain
        )
        useful = wide.dtype != costs.dtype and faster and 3 * self.bytes < self._budget.free
        return [costs.dtype, wide.dtype] if useful else [costs.dtype]


def _passes(trial: Trial, dtype: np.dtype, own: np.dtype) -> bool:
    """A rounded power errs in the same way at every leap, and a matrix that makes some states
    grow amplifies that. Single precision has no digits to spare for it.
    """
    if dtype == widened(dtype):
        return trial.error <= (1e-14 if dtype == own else 1e-11)
    return trial.error <= 4 * float(np.finfo(dtype).eps) and trial.growth <= 1.05
