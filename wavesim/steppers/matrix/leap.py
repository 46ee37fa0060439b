"""Moves k consecutive states k steps forward at once:

x[n+k] = Aᵏ x[n] + Σ Aᵏ⁻¹⁻ⁱ B u[n+i]
"""

from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array, DeviceArray, to_host, widened
from wavesim.physics.continuous import Linear
from wavesim.physics.matrices import to_dense
from wavesim.steppers.matrix.operators import Dense, Device, vectors
from wavesim.steppers.matrix.rules import LinearRule


class Trial(NamedTuple):
    error: float  # relative, for each step of a leap
    growth: float  # of a random state, at most, within two leaps


class Leap:
    def __init__(self, device: Device, linear: Linear, rule: LinearRule, length: int) -> None:
        """The powers are formed in double precision, and rounded once."""
        xp, wide = device.xp, widened(device.dtype)
        self._device, self._rule, self._length = device, rule, length
        assert isinstance(rule.A, Dense)
        exact_here = np.can_cast(linear.A.dtype, device.dtype)
        A = rule.A.stack.astype(wide, order="C") if exact_here else device.stack(linear.A, wide)
        # responses[i, tap × input] is what that input has become, i steps before the end.
        inputs = [xp.asarray(to_dense(B).T.astype(wide)) for B in linear.B]
        first = responses = (
            xp.concatenate(inputs)[None] if inputs else xp.zeros((1, 0, rule.width), wide)
        )

        def advanced(matrix: DeviceArray) -> DeviceArray:
            out = xp.empty(responses.shape, wide)
            if inputs:
                device.algebra.multiply(matrix, vectors(responses), vectors(out), False)
            return out

        power = A
        with np.errstate(over="ignore", invalid="ignore"):  # `trial` finds it
            for bit in f"{length:b}"[1:]:
                responses, power = xp.concatenate([responses, advanced(power)]), power @ power
                if bit == "1":
                    responses, power = xp.concatenate([first, advanced(A)]), A @ power
            self._power = Dense(device, power.astype(device.dtype, order="C"))
            self._forcing = self._fold_taps(responses) if inputs else None
        self._inputs = len(inputs[0]) if inputs else 0
        self._windows: dict[int, DeviceArray] = {}

    def apply(self, before: DeviceArray, states: DeviceArray, u: DeviceArray | None) -> None:
        """u[0] is the input of before[0]."""
        self._power.apply(vectors(before), vectors(states))
        if self._forcing and u is not None:
            xp, shots = self._device.xp, states.shape[1]
            shape = self._length, shots, self._length + self._rule.taps - 1, self._inputs
            if shots not in self._windows:
                self._windows[shots] = xp.empty(shape, u.dtype)
            windows, step = self._windows[shots], u.itemsize * self._inputs
            strides = step * shots, step, step * shots, u.itemsize
            windows[...] = xp.lib.stride_tricks.as_strided(u, shape, strides)
            self._forcing.apply(
                windows.reshape(self._length * shots, -1), vectors(states), add=True
            )

    def trial(self, initial: Array | None) -> Trial:
        """Compares a leap with single steps: from noise, the run's first state, and driven noise.

        Powers of a non-normal or growing matrix can be much less accurate than its single steps.
        """
        device, rule, length = self._device, self._rule, self._length
        rng, u = np.random.default_rng(0), None
        start = np.zeros((3 if rule.taps else 2, rule.width), device.dtype)
        start[:] = rng.standard_normal(rule.width)
        if initial is not None and initial[0].any():
            start[1] = initial[0]
        if rule.taps:
            noise = rng.standard_normal((2 * length + 1, 1, self._inputs)) * [[0], [0], [1]]
            u = device.xp.asarray(noise.astype(device.dtype))
        plain, leapt = (device.states(n * length, rule.width, len(start)) for n in (2, 1))
        plain[0] = device.xp.asarray(start)
        rule.fill(plain[1:], plain[0], u)
        self.apply(plain[:length], leapt, u)
        with np.errstate(over="ignore", invalid="ignore"):
            squares, errors = (
                to_host((abs(each).astype(float) ** 2).sum(axis=2))
                for each in (plain, leapt - plain[length:])
            )
            error = np.sqrt(errors.sum(axis=0) / (squares.sum(axis=0) + 1e-300)).max()
            growth = np.sqrt(squares[:, 0].max() / squares[0, 0])
        return Trial(float(error) / (length + 16), float(growth))

    def _fold_taps(self, responses: DeviceArray) -> Dense:
        """What takes a window of the input, earliest first, to its share of the state."""
        xp, taps, length = self._device.xp, self._rule.taps, self._length
        by_tap = responses[::-1].reshape(length, taps, -1, self._rule.width)
        total = xp.zeros((length + taps - 1, *by_tap.shape[2:]), responses.dtype)
        for tap in range(taps):
            total[tap : tap + length] += by_tap[:, tap]
        return Dense(self._device, vectors(total).astype(self._device.dtype)[None].swapaxes(1, 2))
