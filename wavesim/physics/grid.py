"""A regular grid and what lies beyond its faces."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from wavesim.arrays import Array

Face = Literal["absorbing", "free", "rigid", "periodic"]
Damping = Literal["none", "light", "strong", "heavy"]  # of a layer; see absorbing.py

ON_NODE = 1e-6  # in cells: this close to a node counts as on it, so that 0.3 / 0.1 is 3


@dataclass(frozen=True)
class Axis:
    """The user sees *nodes*. The solver works on *cells*: the nodes and the absorbing layers."""

    name: str
    nodes: int
    spacing: float
    origin: float
    faces: tuple[Face, Face]
    absorbing_cells: int
    solid: tuple[bool, bool] = (False, False)  # whether a solid touches a free or rigid face
    damping: tuple[Damping, Damping] = ("none", "none")

    def __str__(self) -> str:
        return f"{self.name} runs from {self.origin:.10g} to {self.end:.10g}"

    @property
    def layers(self) -> tuple[int, int]:
        """The absorbing cells before the first node and after the last."""
        low, high = (self.absorbing_cells * (face == "absorbing") for face in self.faces)
        return low, high

    @property
    def cells(self) -> int:
        return self.nodes + sum(self.layers)

    @property
    def periodic(self) -> bool:
        return self.faces[0] == "periodic"

    def count(self, between: bool) -> int:
        """How many values a field has along it, on the cells or `between` them."""
        return self.cells - (between and not self.periodic)

    @property
    def end(self) -> float:
        return self.origin + (self.nodes - 1) * self.spacing

    @property
    def coordinates(self) -> Array:
        return self.origin + np.arange(self.nodes) * self.spacing

    def locate(self, positions: Array) -> Array:
        """Positions as fractional node numbers."""
        return self.snap((positions - self.origin) / self.spacing)

    @staticmethod
    def snap(index: Array) -> Array:
        return np.where(np.abs(index - np.rint(index)) < ON_NODE, np.rint(index), index)

    def holds(self, positions: Array) -> Array:
        index = self.locate(positions)
        return (index >= 0) & (index <= self.nodes - (not self.periodic))


@dataclass(frozen=True)
class Grid:
    axes: tuple[Axis, ...]  # slowest first: z, y, x
    order: int
    staggered: bool = False

    def __getitem__(self, name: str) -> Axis:
        return self.axes[self.names.index(name)]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.nodes for axis in self.axes)

    @property
    def cells(self) -> int:
        return math.prod(axis.cells for axis in self.axes)

    @property
    def radius(self) -> int:
        """How many cells a stencil reaches to either side."""
        return self.order // 2

    @property
    def finest(self) -> float:
        """The smallest spacing. Equations measure length in it, so no unit reaches a kernel."""
        return min(axis.spacing for axis in self.axes)

    @property
    def coarsest(self) -> float:
        return max(axis.spacing for axis in self.axes)

    @property
    def mesh(self) -> dict[str, Array]:
        """The coordinates of the nodes, shaped to broadcast against each other."""
        return dict(zip(self.names, np.ix_(*(a.coordinates for a in self.axes)), strict=True))
