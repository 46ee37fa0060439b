"""Computes states that each follow from the one before, by single steps or by a matrix power."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from wavesim.arrays import Array, DeviceArray, to_host, widened
from wavesim.matrix.blocks import BlockSequence
from wavesim.matrix.integrators import Explicit, Linear, Update
from wavesim.matrix.linalg import is_sparse, shape_of, to_dense
from wavesim.matrix.operators import Dense, Device, InputWindow, vectors
from wavesim.matrix.plan import BlockPlan

_MOST_CAPTURED = 4096  # products in one CUDA graph

# From the states (shot, row), the input and its rise over a substep, to the states after it.
Substep = Callable[[DeviceArray, DeviceArray, DeviceArray], DeviceArray]


class _Graphs:
    """Runs a loop of products from a CUDA graph, of which there is one for each pair of buffers."""

    def __init__(self, device: Device, possible: bool) -> None:
        self._device, self._possible = device, possible
        self._known: dict[tuple[int, int, int], Callable[[], None]] = {}

    def run(self, loop: Callable[..., None], states: DeviceArray, before: DeviceArray) -> None:
        if not self._possible:
            loop(states, before)
            return
        address = self._device.backend.address
        if (key := (address(states), address(before), len(states))) not in self._known:
            self._known[key] = self._device.algebra.capture(partial(loop, states, before))
        self._known[key]()


class LinearSteps:
    """Takes single steps of a linear rule. A step reads `taps` samples of the input."""

    def __init__(self, device: Device, rule: Linear, panel_rows: int | None) -> None:
        self.width, self.taps = shape_of(rule.A)[0], len(rule.B)
        self.A, self._B = device.operator(rule.A, panel_rows), [device.operator(B) for B in rule.B]
        self._graphs = _Graphs(device, is_sparse(rule.A))  # cuBLAS calls cannot be captured

    def fill(self, states: DeviceArray, before: DeviceArray, u: DeviceArray | None) -> None:
        """Compute the `states` that follow `before`, whose input is u[0]."""
        if u is not None:
            for tap, B in enumerate(self._B):
                B.apply(vectors(u[tap : tap + len(states)]), vectors(states), add=tap > 0)
        self._graphs.run(self._loop, states, before)

    def _loop(self, states: DeviceArray, before: DeviceArray) -> None:
        for state in states:
            self.A.apply(before, state, add=self.taps > 0)
            before = state


class ExplicitSteps:
    """Takes single steps of an explicit integrator, with the interface of LinearSteps."""

    def __init__(self, device: Device, rule: Explicit, length: int) -> None:
        self.width, self.taps = rule.updates[0].matrix.shape[0], 2 * bool(rule.inputs)
        self._rule, self._xp, self._copy = rule, device.xp, device.algebra.copy
        distinct = {id(update.matrix): update.matrix for update in rule.all_updates}
        self._operators = {
            key: device.algebra.sparse(A, device.dtype) for key, A in distinct.items()
        }
        self._scratch = list(device.states(3, self.width))
        self._inputs = device.states(length, 2 * rule.inputs)
        self._graphs = _Graphs(device, length * rule.products <= _MOST_CAPTURED)

    def fill(self, states: DeviceArray, before: DeviceArray, u: DeviceArray | None) -> None:
        if u is not None:
            count, inputs = len(states), self._rule.inputs
            self._inputs[:count, :, :inputs] = u[:count]
            self._xp.subtract(u[1 : count + 1], u[:count], out=self._inputs[:count, :, inputs:])
        self._graphs.run(self._loop, states, before)

    def _loop(self, states: DeviceArray, before: DeviceArray) -> None:
        rule, copy = self._rule, self._copy
        for state, inputs in zip(states, self._inputs, strict=False):
            y = self._scratch[0]
            copy(before, y)
            if self.taps:
                copy(inputs, y[:, -inputs.shape[1] :])
            y = self._apply(rule.corrections.before, y)
            for _ in range(rule.substeps):
                y = self._apply(rule.updates, y)
            y = self._apply(rule.corrections.after, y)
            copy(y, state)
            before = state

    def _apply(self, updates: Sequence[Update], start: DeviceArray) -> DeviceArray:
        y = start
        for matrix, scale, from_start in updates:
            out = next(a for a in self._scratch if a is not y and a is not start)
            self._operators[id(matrix)].update(y, out, start if from_start else y, scale)
            y = out
        return y


class CalledSteps:
    """Takes single steps by calling a function for each substep, on the host or on the device."""

    def __init__(
        self,
        device: Device,
        width: int,
        substep: Substep,
        count: int,
        has_input: bool,
        on_host: bool,
    ) -> None:
        self.width, self.taps = width, 2 * has_input
        self._xp, self._substep, self._count = device.xp, substep, count
        self._fetch = to_host if on_host else device.xp.asarray

    @np.errstate(over="ignore", invalid="ignore")  # it is found when the state blows up
    def fill(self, states: DeviceArray, before: DeviceArray, u: DeviceArray | None) -> None:
        y, count = self._fetch(before), self._count
        samples = self._fetch(u) if u is not None else None
        for step, state in enumerate(states):
            for part in range(count):
                if samples is None:
                    y = self._substep(y, None, None)
                else:
                    rise = (samples[step + 1] - samples[step]) / count
                    y = self._substep(y, samples[step] + part * rise, rise)
            state[...] = self._xp.asarray(y)


class MatrixPower:
    """Advances k consecutive states by k steps at once: x[n+k] = Aᵏ x[n] + Σ Aᵏ⁻¹⁻ⁱ B u[n+i]."""

    def __init__(self, device: Device, rule: Linear, steps: LinearSteps, k: int) -> None:
        """Form the power by repeated squaring in double precision, and round it once."""
        xp, wide = device.xp, widened(device.dtype)
        self._device, self._steps, self._k = device, steps, k
        assert isinstance(steps.A, Dense)
        unrounded = np.can_cast(rule.A.dtype, device.dtype)
        A = steps.A.stack.astype(wide, order="C") if unrounded else device.stack(rule.A, wide)
        # responses[i, tap × input] is the impulse response Aⁱ B.
        inputs = [xp.asarray(to_dense(B).T.astype(wide)) for B in rule.B]
        first = xp.concatenate(inputs)[None] if inputs else xp.zeros((1, 0, steps.width), wide)
        power, responses = A, first

        def advanced(matrix: DeviceArray) -> DeviceArray:
            out = xp.empty(responses.shape, wide)
            if inputs:
                device.algebra.multiply(matrix, vectors(responses), vectors(out), False)
            return out

        with np.errstate(over="ignore", invalid="ignore"):  # `is_accurate` finds an overflow
            for bit in f"{k:b}"[1:]:
                responses, power = xp.concatenate([responses, advanced(power)]), power @ power
                if bit == "1":
                    responses, power = xp.concatenate([first, advanced(A)]), A @ power
            self._power = Dense(device, power.astype(device.dtype, order="C"))
            self._forcing = self._forcing_matrix(responses) if inputs else None
        self._inputs = len(inputs[0]) if inputs else 0
        self._windows: dict[int, DeviceArray] = {}

    def apply(self, before: DeviceArray, states: DeviceArray, u: DeviceArray | None) -> None:
        """Compute the block of `states` that follows the block `before`, whose inputs begin u."""
        self._power.apply(vectors(before), vectors(states))
        if self._forcing and u is not None:
            xp, shots = self._device.xp, states.shape[1]
            shape = self._k, shots, self._k + self._steps.taps - 1, self._inputs
            if shots not in self._windows:
                self._windows[shots] = xp.empty(shape, u.dtype)
            windows, step = self._windows[shots], u.itemsize * self._inputs
            strides = step * shots, step, step * shots, u.itemsize
            windows[...] = xp.lib.stride_tricks.as_strided(u, shape, strides)
            self._forcing.apply(windows.reshape(self._k * shots, -1), vectors(states), add=True)

    def is_accurate(self, initial: Array | None, stored_as: np.dtype) -> bool:
        """Compare it with single steps from a random state, the initial state, and a random input.

        A rounded power makes the same error in every block, and a non-normal or growing matrix
        amplifies that error. Single precision has no digits to spare for any growth.
        """
        device, steps, k = self._device, self._steps, self._k
        rng, u = np.random.default_rng(0), None
        start = np.zeros((3 if steps.taps else 2, steps.width), device.dtype)
        start[:] = rng.standard_normal(steps.width)
        if initial is not None and initial[0].any():
            start[1] = initial[0]
        if steps.taps:
            noise = rng.standard_normal((2 * k + 1, 1, self._inputs)) * [[0], [0], [1]]
            u = device.xp.asarray(noise.astype(device.dtype))
        plain, ours = (device.states(n * k, steps.width, len(start)) for n in (2, 1))
        plain[0] = device.xp.asarray(start)
        steps.fill(plain[1:], plain[0], u)
        self.apply(plain[:k], ours, u)
        with np.errstate(over="ignore", invalid="ignore"):
            squares, errors = (
                to_host((abs(x).astype(float) ** 2).sum(axis=2)) for x in (plain, ours - plain[k:])
            )
            error = np.sqrt(errors.sum(axis=0) / (squares.sum(axis=0) + 1e-300)).max() / (k + 16)
            growth = np.sqrt(squares[:, 0].max() / squares[0, 0])
        if device.dtype == widened(device.dtype):
            return bool(error <= (1e-14 if device.dtype == stored_as else 1e-11))
        return bool(error <= 4 * float(np.finfo(device.dtype).eps) and growth <= 1.05)

    def _forcing_matrix(self, responses: DeviceArray) -> Dense:
        """Return the matrix that maps a window of the input, earliest first, to the state."""
        xp, taps, k = self._device.xp, self._steps.taps, self._k
        by_tap = responses[::-1].reshape(k, taps, -1, self._steps.width)
        total = xp.zeros((k + taps - 1, *by_tap.shape[2:]), responses.dtype)
        for tap in range(taps):
            total[tap : tap + k] += by_tap[:, tap]
        return Dense(self._device, vectors(total).astype(self._device.dtype)[None].swapaxes(1, 2))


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
