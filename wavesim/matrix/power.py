"""Advances a dense recurrence by a whole time block in one product, with a power of its matrix."""

from collections.abc import Sequence

import numpy as np

from wavesim import backends
from wavesim.arrays import Array, DeviceArray, Matrix, to_host, widened
from wavesim.matrix.linalg import to_dense
from wavesim.matrix.operators import Dense, Device, vectors
from wavesim.matrix.steps import LinearSteps
from wavesim.solver.preparation import Arrays


@np.errstate(over="ignore", invalid="ignore")  # `is_accurate` finds an overflow
def raised(backend: str, A: DeviceArray, B: Sequence[Matrix], k: int) -> Arrays:
    """Return Aᵏ by repeated squaring, and the impulse responses Aⁱ B as (i, tap × input, row)."""
    xp, algebra = (loaded := backends.load(backend)).xp, loaded.algebra()
    inputs = [xp.asarray(to_dense(tap).T.astype(A.dtype)) for tap in B]
    width = len(A) * A.shape[1]
    first = xp.concatenate(inputs)[None] if inputs else xp.zeros((1, 0, width), A.dtype)
    power, responses = A, first

    def advanced(matrix: DeviceArray) -> DeviceArray:
        out = xp.empty(responses.shape, A.dtype)
        if inputs:
            algebra.multiply(matrix, vectors(responses), vectors(out), False)
        return out

    for bit in f"{k:b}"[1:]:
        responses, power = xp.concatenate([responses, advanced(power)]), power @ power
        if bit == "1":
            responses, power = xp.concatenate([first, advanced(A)]), A @ power
    return {"power": power, "responses": responses}


class MatrixPower:
    """Advances k consecutive states by k steps at once: x[n+k] = Aᵏ x[n] + Σ Aᵏ⁻¹⁻ⁱ B u[n+i]."""

    def __init__(self, device: Device, steps: LinearSteps, power: Arrays) -> None:
        """`power` is what `raised` returns, which is rounded here once."""
        self._device, self._steps, responses = device, steps, power["responses"]
        self._k, self._inputs = len(responses), responses.shape[1] // max(steps.taps, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            self._power = Dense(device, power["power"].astype(device.dtype, order="C", copy=False))
            self._forcing = self._forcing_matrix(responses) if steps.taps else None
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
