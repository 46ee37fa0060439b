"""What a run is asked to record over an area: frames, and maps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from wavesim.arrays import Array, DeviceArray


@dataclass(frozen=True)
class Area:
    name: str
    fields: Sequence[str]
    shots: Sequence[int]
    window: tuple[slice, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(range(each.start, each.stop, each.step)) for each in self.window)

    @property
    def values(self) -> int:
        """For one shot, at one time or in one plane."""
        return len(self.fields) * math.prod(self.shape)


@dataclass(frozen=True)
class Frames(Area):
    steps: Array  # rising

    def includes(self, step: int, shots: range) -> bool:
        found = self.steps[self.steps.searchsorted(step) :][:1]
        return step in found and any(shot in self.shots for shot in shots)


@dataclass(frozen=True)
class Map(Area):
    """Its sums are planes: max |p|; or Σ |p|²; or Σ p cos ωt and -Σ p sin ωt for each ω."""

    kind: str
    steps: range  # that it takes in
    frequencies: Sequence[float]
    dt: float

    @property
    def planes(self) -> int:
        return 2 * len(self.frequencies) or 1

    def weights(self, xp: ModuleType) -> Callable[[int, int], DeviceArray]:
        """Makes those of a spectrum on the device, for a span of steps, as (step, plane)."""
        per_step = xp.asarray(np.multiply(self.frequencies, self.dt))

        def between(first: int, stop: int) -> DeviceArray:
            cycles = xp.arange(first, stop, dtype=float)[:, None] * per_step
            return xp.exp(-2j * np.pi * (cycles % 1)).view(float)

        return between
