"""What a run is asked to record over an area: frames, and maps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Array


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

    def weights(self) -> Array:
        """As (each of `steps`, plane)."""
        if self.kind != "spectrum":
            return np.ones((len(self.steps), 1))
        cycles = np.multiply.outer(
            np.arange(self.steps.start, self.steps.stop) * self.dt, self.frequencies
        )
        return np.asarray(np.exp(-2j * np.pi * (cycles % 1))).view(float)
