"""What each kind of source puts into an equation's drives.

A source is the transpose of a receiver, which is why reciprocity holds on the grid: pressure of
one that records pressure, a force of velocity, and a moment of the velocity's gradient.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Array
from wavesim.physics.equations.staggering import gradient
from wavesim.physics.grid import Grid
from wavesim.physics.terms import Equation, Sum, Value, term, total

Sample = Callable[[Array], Array]  # wavelets at evenly spaced times, as (time, wavelet)


@dataclass(frozen=True)
class _Kind:
    grid: Grid
    areas: Array | None  # of the points, if they sample a surface

    @property
    def _delta(self) -> float:
        """δ in one cell, times the h that turns it into a difference between cells."""
        return self.grid.finest / math.prod(axis.spacing for axis in self.grid.axes)


@dataclass(frozen=True)
class Pressure(_Kind):
    """p_tt / c² - ∇²p = s δ. A staggered equation gets the volume q = ∫s dt / ρ in a second.

    A sheet of such sources radiates (c/2) ∫s dt to either side. So a surface that is to radiate
    the wavelet takes 2/c of its rate of change, for each unit of area. In a solid it takes more,
    by the ratio of the P wave's modulus to the bulk modulus.
    """

    def pattern(self, equation: Equation) -> Sum:
        return equation.observables["p"].value

    def strength(self, vp: Array, vs: Array, rho: Array) -> Array:
        yielding = 1 - 2 * (1 - 1 / len(self.grid.axes)) * (vs / vp) ** 2
        sheet = 1 if self.areas is None else 2 * self.areas / (vp * yielding)
        return sheet * self._delta * (1 if self.grid.staggered else self.grid.finest) / rho

    def signals(self, sample: Sample, steps: int, dt: float) -> Array:
        """Row n serves the step that ends at sample n."""
        if self.areas is None:
            values = sample(np.arange(steps) * dt)
        else:
            values = np.diff(sample((np.arange(steps) + 0.5) * dt), axis=0, prepend=0) / dt
        values = np.cumsum(values, axis=0) * dt if self.grid.staggered else values
        return np.pad(values, [(1, 0), (0, 0)])


@dataclass(frozen=True)
class _Push(_Kind):
    """The points of a surface share the whole by their areas."""

    def strength(self, vp: Array, vs: Array, rho: Array) -> Array:
        return self._delta * (
            np.ones_like(vp) if self.areas is None else self.areas / self.areas.sum()
        )

    def signals(self, sample: Sample, steps: int, dt: float) -> Array:
        values = sample(np.arange(steps + 1) * dt)
        values[0] *= 2  # the start keeps half of a step, and the first sample counts in full
        return values


@dataclass(frozen=True)
class Force(_Push):
    """f = s δ, along a unit vector."""

    direction: Array

    def pattern(self, equation: Equation) -> Sum:
        parts = zip(self.grid.names, self.direction.tolist(), strict=True)
        return total(part * term(Value(f"v{axis}")) for axis, part in parts if part)


@dataclass(frozen=True)
class Moment(_Push):
    """f = -s M·∇δ."""

    tensor: Mapping[str, float]  # its upper triangle

    def pattern(self, equation: Equation) -> Sum:
        return total(
            part * gradient(self.grid, *pair)
            for name, part in self.tensor.items()
            for pair in dict.fromkeys((name, name[::-1]))
            if part
        )


Emission = Pressure | Force | Moment
