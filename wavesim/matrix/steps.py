"""Takes single steps of a recurrence: by a matrix, by an explicit integrator, or by a function."""

import weakref
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from wavesim.arrays import DeviceArray, to_host
from wavesim.matrix.integrators import Explicit, Linear, Update
from wavesim.matrix.linalg import is_sparse, shape_of
from wavesim.matrix.operators import Device, vectors

_MOST_CAPTURED = 4096  # products in one CUDA graph

# From the states (shot, row), the input and its rise over a substep, to the states after it.
Substep = Callable[[DeviceArray, DeviceArray, DeviceArray], DeviceArray]


class _Graphs:
    """Runs a loop of products from a CUDA graph, of which there is one for each pair of buffers."""

    def __init__(
        self, device: Device, steps: "LinearSteps | ExplicitSteps", possible: bool
    ) -> None:
        self._device, self._possible = device, possible
        # The steps hold these graphs, and a cycle would keep their arrays after the run.
        self._loop: Callable[..., None] = partial(type(steps).loop, weakref.proxy(steps))
        self._known: dict[tuple[int, int, int], Callable[[], None]] = {}

    def run(self, states: DeviceArray, before: DeviceArray) -> None:
        if not self._possible:
            self._loop(states, before)
            return
        address = self._device.backend.address
        if (key := (address(states), address(before), len(states))) not in self._known:
            self._known[key] = self._device.algebra.capture(partial(self._loop, states, before))
        self._known[key]()


class LinearSteps:
    """Takes single steps of a linear rule. A step reads `taps` samples of the input."""

    def __init__(self, device: Device, rule: Linear, panel_rows: int | None) -> None:
        self.width, self.taps = shape_of(rule.A)[0], len(rule.B)
        self.A, self._B = device.operator(rule.A, panel_rows), [device.operator(B) for B in rule.B]
        self._graphs = _Graphs(device, self, is_sparse(rule.A))  # cuBLAS calls cannot be captured

    def fill(self, states: DeviceArray, before: DeviceArray, u: DeviceArray | None) -> None:
        """Compute the `states` that follow `before`, whose input is u[0]."""
        if u is not None:
            for tap, B in enumerate(self._B):
                B.apply(vectors(u[tap : tap + len(states)]), vectors(states), add=tap > 0)
        self._graphs.run(states, before)

    def loop(self, states: DeviceArray, before: DeviceArray) -> None:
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
        self._graphs = _Graphs(device, self, length * rule.products <= _MOST_CAPTURED)

    def fill(self, states: DeviceArray, before: DeviceArray, u: DeviceArray | None) -> None:
        if u is not None:
            count, inputs = len(states), self._rule.inputs
            self._inputs[:count, :, :inputs] = u[:count]
            self._xp.subtract(u[1 : count + 1], u[:count], out=self._inputs[:count, :, inputs:])
        self._graphs.run(states, before)

    def loop(self, states: DeviceArray, before: DeviceArray) -> None:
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
