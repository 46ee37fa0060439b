"""Rules that take a recurrence forward one step at a time."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from wavesim.arrays import DeviceArray
from wavesim.physics.continuous import Explicit, Linear
from wavesim.physics.matrices import is_sparse, shape_of
from wavesim.steppers.matrix.operators import Device, vectors

MOST_REPLAYED = 4096  # products in one graph


class Rule(Protocol):
    width: int  # of its state
    taps: int  # the samples of the input that one step reads

    def fill(self, states: DeviceArray, before: DeviceArray, u: DeviceArray | None) -> None:
        """`states` become those that follow `before`, whose input is u[0]."""


class _Replays:
    """Loops that always run between the same buffers, by where they start and how long they are."""

    def __init__(self, device: Device, possible: bool) -> None:
        self._device, self._possible = device, possible
        self._known: dict[tuple[int, int, int], Callable[[], None]] = {}

    def run(self, loop: Callable[..., None], states: DeviceArray, before: DeviceArray) -> None:
        if not self._possible:
            loop(states, before)
            return
        key = (
            self._device.backend.address(states),
            self._device.backend.address(before),
            len(states),
        )
        if key not in self._known:
            self._known[key] = self._device.algebra.replay(partial(loop, states, before))
        self._known[key]()


class LinearRule:
    def __init__(self, device: Device, linear: Linear, panel_rows: int | None) -> None:
        self.width, self.taps = shape_of(linear.A)[0], len(linear.B)
        self.A, self._B = (
            device.operator(linear.A, panel_rows),
            [device.operator(b) for b in linear.B],
        )
        self._replays = _Replays(device, is_sparse(linear.A))  # cuBLAS cannot be replayed

    def fill(self, states: DeviceArray, before: DeviceArray, u: DeviceArray | None) -> None:
        if u is not None:
            for tap, B in enumerate(self._B):
                B.apply(vectors(u[tap : tap + len(states)]), vectors(states), add=tap > 0)
        self._replays.run(self._loop, states, before)

    def _loop(self, states: DeviceArray, before: DeviceArray) -> None:
        for state in states:
            self.A.apply(before, state, add=self.taps > 0)
            before = state


class ExplicitRule:
    def __init__(self, device: Device, method: Explicit, length: int) -> None:
        self.width, self.taps = method.stages[0].matrix.shape[0], 2 * bool(method.inputs)
        self._method, self._xp = method, device.xp
        matrices = {id(stage.matrix): stage.matrix for stage in method.stages}
        uploaded = {
            key: device.algebra.sparse(matrix, device.dtype) for key, matrix in matrices.items()
        }
        self._operators = [uploaded[id(stage.matrix)] for stage in method.stages]
        self._scratch = list(device.states(3, self.width))
        self._inputs = device.states(length, 2 * method.inputs)
        products = length * method.substeps * len(method.stages)
        self._replays = _Replays(device, products <= MOST_REPLAYED)

    def fill(self, states: DeviceArray, before: DeviceArray, u: DeviceArray | None) -> None:
        if u is not None:
            count, inputs = len(states), self._method.inputs
            self._inputs[:count, :, :inputs] = u[:count]
            self._xp.subtract(u[1 : count + 1], u[:count], out=self._inputs[:count, :, inputs:])
        self._replays.run(self._loop, states, before)

    def _loop(self, states: DeviceArray, before: DeviceArray) -> None:
        for state, inputs in zip(states, self._inputs, strict=False):
            y = self._scratch[0]
            self._copy(before, y)
            if self.taps:
                self._copy(inputs, y[:, -inputs.shape[1] :])
            for _ in range(self._method.substeps):
                start = y
                for stage, operator in zip(self._method.stages, self._operators, strict=True):
                    out = next(
                        each for each in self._scratch if each is not y and each is not start
                    )
                    operator.update(y, out, start if stage.from_start else y, stage.scale)
                    y = out
            self._copy(y, state)
            before = state

    def _copy(self, values: DeviceArray, out: DeviceArray) -> None:
        self._xp.positive(values, out=out)  # a kernel, which a graph can hold
