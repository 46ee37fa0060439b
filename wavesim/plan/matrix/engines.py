"""Sizes the blocks of a recurrence or a synthesis to the device, and later builds them.

Each choice that changes the bits goes through `Choices`, so that a resume repeats it.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from wavesim.arrays import Array, DeviceArray, Matrix
from wavesim.physics import matrices
from wavesim.physics.continuous import Explicit
from wavesim.plan.matrix.costs import Costs, Size
from wavesim.plan.matrix.methods import Method
from wavesim.quantities import plural
from wavesim.steppers.matrix.blocks import Blocks
from wavesim.steppers.matrix.leap import Leap
from wavesim.steppers.matrix.operators import Dense, Device, is_streamed
from wavesim.steppers.matrix.recurrence import Recurrence
from wavesim.steppers.matrix.rules import ExplicitRule, LinearRule, Rule
from wavesim.steppers.matrix.split import Split
from wavesim.steppers.matrix.synthesis import Synthesis

T = TypeVar("T")

_BLOCK_BYTES = 2 << 30
_PLAIN_BYTES = 512 << 20
_STREAM_BYTES = 128 << 20  # of one of the three buffers that a stream has


class Choices(dict[str, Any]):
    def __init__(self, stored: Mapping[str, Any], backend: str) -> None:
        """What depends on the device is chosen anew on another back end."""
        same = stored.get("backend", backend) == backend
        super().__init__(
            {k: v for k, v in stored.items() if same or not k.endswith(("panel_rows", "split"))}
        )
        self["backend"] = backend

    def settle(self, name: str, value: T) -> T:
        chosen: T = self.setdefault(name, value)
        return chosen


@dataclass(frozen=True)
class Context:
    costs: Costs
    choices: Choices
    time_block: int | None  # as asked
    free: int  # bytes
    in_place: bool  # whether the device works on host arrays where they lie
    warnings: list[str]

    def matrix_bytes(self, name: str, matrix: Matrix, size: Size) -> tuple[int, int | None]:
        """What it takes on the device, and the rows of a panel if it must pass through in those."""
        dtype, rows = self.costs.dtype, None
        needed = size.bytes(dtype)
        if isinstance(matrix, np.ndarray):
            stored = matrix.flags.c_contiguous or matrix.mT.flags.c_contiguous
            if self.in_place and stored and matrix.dtype == dtype:
                needed = 0
            elif len(matrix) == 1 and needed > 0.7 * self.free:
                rows = max(
                    min(_STREAM_BYTES, self.free // 16) // (size.columns * dtype.itemsize), 1
                )
        rows = self.choices.settle(f"{name}.panel_rows", rows)
        return (3 * rows * size.columns * dtype.itemsize if rows else needed), rows

    def steps_within(self, budget: int, width: int) -> int:
        return int(budget // (self.costs.shots * width * self.costs.dtype.itemsize))

    def feed_steps(self, samples: DeviceArray | None) -> int:
        """The most steps of the input that may be on the device at once."""
        if samples is None:
            return 1 << 30
        budget = min(_STREAM_BYTES if is_streamed(samples) else 4 * _BLOCK_BYTES, self.free // 16)
        return self.steps_within(budget, samples.shape[2])

    def feed_bytes(self, samples: DeviceArray | None, length: int) -> int:
        if samples is None:
            return 0
        buffer = length * self.costs.shots * samples.shape[2] * self.costs.dtype.itemsize
        return int(
            3 * buffer
            if is_streamed(samples)
            else buffer + samples.nbytes * isinstance(samples, np.ndarray)
        )


class RecurrenceEngine:
    def __init__(
        self,
        context: Context,
        method: Method,
        A: Matrix | None,
        u: DeviceArray | None,
        initial: Array | None,
        steps: int,
    ) -> None:
        self._context, self._method, self._u, self._initial = context, method, u, initial
        costs, size, asked = context.costs, method.step, context.time_block
        self.seconds = 0.0
        held, self._panel_rows = context.matrix_bytes(
            "state", A if method.name == "step" else None, size
        )
        held //= size.products if size.products > 3 else 1  # substeps share their matrices
        free, state = context.free - held, costs.shots * size.rows * costs.dtype.itemsize
        most = min(
            context.steps_within(min(_PLAIN_BYTES, free // 4), size.rows),
            context.feed_steps(u),
            steps + 1,
        )
        self._plain_length = costs.plain_length(size, most)

        if size.sparse or self._panel_rows:
            why = "powers of a sparse matrix fill in" if size.sparse else "the powers would not fit"
            leap = 1
            if asked and asked > 1:
                context.warnings.append(f"operator.time_block = {asked} is not used, since {why}")
        else:
            leap = (
                min(asked, steps + 1)
                if asked
                else costs.best_leap(size, method.inputs, steps, free)
            )
            plain, ours = (costs.recurrence(size, method.inputs, steps + 1, k) for k in (1, leap))
            why = f"predicted to be {plain / ours:.3g} times as fast as single steps"
            why = (
                "as asked"
                if asked
                else why
                if leap > 1
                else "the powers would cost more than they save"
            )
        self.leap = context.choices.settle("state.time_block", leap)
        self.length = context.choices.settle(
            "state.length", self.leap if self.leap > 1 else self._plain_length
        )
        self.words = f"{plural(self.leap, 'step')} a product; {why}"
        self.state_bytes = state * (self.length if self.leap > 1 else 1)
        buffers = (
            costs.leap_bytes(size, method.inputs, self.leap)
            if self.leap > 1
            else state * (self.length + 4)
        )
        self.bytes = held + buffers + context.feed_bytes(u, 2 * self.length)

    def build(self, device: Device) -> Blocks:
        rule: Rule
        method, leap = self._method.make(), None
        if isinstance(method, Explicit):
            rule = ExplicitRule(device, method, self.length)
        else:
            rule = LinearRule(device, method, self._panel_rows)
            if self.leap > 1:
                device.backend.fence()()
                started = time.perf_counter()
                leap = self._checked(Leap(device, method, rule, self.leap))
                self.seconds = time.perf_counter() - started
        return Recurrence(device, rule, leap, self._u, self.length, self._initial)

    def _checked(self, leap: Leap) -> Leap | None:
        choices = self._context.choices
        if choices.get("state.checked") or leap.error(self._initial) <= 1:
            choices["state.checked"] = True
            return leap
        self._context.warnings.append(
            f"a time block of {self.leap} steps is less accurate than single steps on this matrix, "
            "which may be far from normal or growing; going one step at a time"
        )
        self.leap, self.length = 1, self._plain_length
        choices.update({"state.time_block": 1, "state.length": self.length})
        return None


class SynthesisEngine:
    seconds = 0.0

    def __init__(
        self,
        context: Context,
        name: str,
        A: Matrix,
        u: DeviceArray,
        samples: int,
        accumulate: bool,
        initial: Array | None,
    ) -> None:
        self._context, self._name, self._A, self._u = context, name, A, u
        self._accumulate, self._initial = accumulate, initial
        costs, size, asked = context.costs, Size.of(A), context.time_block
        held, self._panel_rows = context.matrix_bytes(name, A, size)
        free = context.free - held
        budget = free // 2 if self._panel_rows else min(_BLOCK_BYTES, free // 4)
        most = min(context.steps_within(budget, size.rows), context.feed_steps(u))
        if asked == 1:
            length = costs.plain_length(size, min(most // 4, samples))
        elif self._panel_rows:  # each block sends the whole matrix again
            length = min(asked or max(most, 1), samples)
        else:
            length = min(asked, samples) if asked else costs.synthesis_length(size, samples, most)
        self.length = context.choices.settle(f"{name}.length", length)
        self.leap = 1 if asked == 1 else self.length

        stack = not size.sparse and len(A) > 1
        large = (
            self.leap * costs.shots >= 64
            and size.columns >= 64
            and size.entries * samples * costs.shots >= 1 << 30
        )
        suits = (
            costs.speeds.tensor_cores
            and costs.dtype == np.float32
            and not (size.sparse or stack or self._panel_rows)
        )
        self._split = context.choices.get(
            f"{name}.split", suits and large and size.rows >= 1024 and 4 * held < free
        )

        state = costs.shots * size.rows * costs.dtype.itemsize
        self.state_bytes = state * accumulate
        self.bytes = (
            held * (1 + 2 * self._split)
            + state * (self.length + 1)
            + context.feed_bytes(u, self.length)
        )
        why = (
            "as asked"
            if asked
            else "the most that fit"
            if self.length == most
            else "enough for an efficient product"
        )
        self.words = f"{plural(self.leap, 'sample')} of {plural(size.rows, 'row')} a product; {why}"
        self.words += "; split into float16 for the tensor cores" * self._split
        self.words += f"; in panels of {self._panel_rows} rows" * bool(self._panel_rows)

    def build(self, device: Device) -> Blocks:
        operator, key = device.operator(self._A, self._panel_rows), f"{self._name}.split"
        if self._split:
            assert isinstance(operator, Dense)
            split = Split(device, operator.stack[0], self._u)
            if self._context.choices.get(key) or split.is_accurate(operator.stack[0]):
                operator = split
            else:
                self._context.warnings.append(
                    "operator.A and input.u span too wide a range for the tensor cores; "
                    "using plain float32, which is slower"
                )
        self._context.choices[key] = isinstance(operator, Split)
        return Synthesis(
            device,
            operator,
            self._u,
            width=matrices.shape_of(self._A)[0],
            length=self.length,
            one_product=self.leap > 1,
            accumulate=self._accumulate,
            initial=self._initial,
        )


Engine = RecurrenceEngine | SynthesisEngine
