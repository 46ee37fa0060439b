"""Picks a few single signals and initial states that stand for all that moves a system.

An integrator's error is judged on each by itself, so that a loud, slow one cannot hide a faint,
fast one in another shot or on another input.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Array, DeviceArray, Matrix, spread, to_host
from wavesim.matrix.phase_errors import input_spectrum, mixed

_COMPONENTS = 3  # of a shot's inputs
_MOST_VALUES = 1 << 24  # of the input that are searched for the roughest signal


@dataclass(frozen=True)
class Excitation:
    """An initial state, or else a load and its signal."""

    initial: Array | None
    load: Array | None
    signal: Array  # at every step of the run

    def spectrum(self, dt: float) -> tuple[Array, Array]:
        """Return ω dt, and the share of each in the displacements of the waves along a bar."""
        with np.errstate(all="ignore"):
            omega, power = input_spectrum(self.signal[:, None, None], dt)
            power = power / np.maximum(omega * dt * len(self.signal), 2 * np.pi) ** 2
            return omega * dt, np.nan_to_num(power / power.sum())


def of_initial_states(initial: Array | None, stiffness: Matrix, steps: int) -> list[Excitation]:
    """Take a sum of the shots, and the roughest."""
    if initial is None:
        return []
    chosen = [mixed(initial)]
    if len(initial) > 1:
        parts = initial.reshape(-1, stiffness.shape[0]).T
        roughness = _ratio(stiffness @ parts, parts).reshape(len(initial), -1).max(axis=1)
        chosen.append(initial[roughness.argmax()])
    return [Excitation(state, None, np.zeros(steps + 1)) for state in chosen]


def of_inputs(u: DeviceArray | None, B: Matrix | None, steps: int) -> list[Excitation]:
    """Take the loudest shot and the roughest. `u` is (time, shot, input)."""
    if u is None or B is None or len(u := u[: steps + 1]) < 2:
        return []
    shots = spread(u.shape[1], max(_MOST_VALUES // (len(u) * u.shape[2]), 1))
    some = to_host(u[:, shots])
    roughness = _ratio(np.diff(some, 2, axis=0, prepend=some[:1]), some)
    chosen = {int(abs(some).max(axis=(0, 2)).argmax()), int(roughness.max(axis=1).argmax())}
    return [
        Excitation(None, B @ weights, np.pad(signal, (0, steps + 1 - len(signal))))
        for shot in sorted(chosen)
        for weights, signal in _components(some[:, shot], int(roughness[shot].argmax()))
    ]


def _components(signals: Array, roughest: int) -> Iterator[tuple[Array, Array]]:
    """Yield each input; or of many, the principal components and the roughest."""
    peaks = abs(signals).max(axis=0).astype(float)
    used = np.flatnonzero(peaks).tolist()
    for number in used if len(used) <= _COMPONENTS else [roughest]:
        yield np.eye(1, len(peaks), number)[0], signals[:, number]
    if len(used) > _COMPONENTS:
        scaled = signals / np.where(peaks > 0, peaks, 1)
        _, values, directions = np.linalg.svd(scaled[spread(len(scaled), 256)], False)
        for direction in directions[values > 1e-3 * values[0]][:_COMPONENTS]:
            yield direction * peaks, scaled @ direction.conj()


def _ratio(changes: Array, values: Array) -> Array:
    return np.asarray(abs(changes).sum(axis=0) / (abs(values).sum(axis=0).astype(float) + 1e-300))
