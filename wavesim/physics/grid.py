"""A regular grid and its boundaries.

The *nodes* are the grid points that the user asks for and sees in results. The *cells* are the
points that the solver updates: the nodes, and the absorbing layers that are added around them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from wavesim.arrays import Array, Indices
from wavesim.physics.stencils import Stencil

BoundaryKind = Literal["absorbing", "free", "rigid", "periodic"]
AbsorbingLayer = Literal["pml", "supergrid"]
Damping = Literal["none", "light", "strong", "heavy"]  # added to a PML; see pml.py

ON_NODE = 1e-6  # in cells: this close to a node counts as on it, so that 0.3 / 0.1 is 3


@dataclass(frozen=True)
class Boundary:
    kind: BoundaryKind = "rigid"
    absorbing_cells: int = 0
    solid: bool = False  # whether it is free or rigid, and a solid touches it
    layer: AbsorbingLayer = "pml"
    steepness: float = 0.0  # of a supergrid layer's stretching
    damping: Damping = "none"
    is_shifted: bool = True  # whether its PML has a frequency shift α
    is_wall: bool = False  # a rigid boundary that also absorbs
    is_empty: bool = False  # a rigid one that no wave reaches, as it lies in voids or rigid bodies
    # A free or rigid one may be a cut surface instead. Its "layer" is then a void or rigid body.
    cut: Literal["free", "rigid"] | None = None

    @property
    def condition(self) -> str:
        """What it is to the user."""
        return "wall" if self.is_wall else "empty" if self.is_empty else self.cut or self.kind

    @property
    def reflects(self) -> bool:
        return self.kind in ("free", "rigid")


@dataclass(frozen=True)
class Axis:
    name: str
    nodes: int
    spacing: float
    origin: float
    boundaries: tuple[Boundary, Boundary] = (Boundary(), Boundary())

    def __str__(self) -> str:
        return f"{self.name} runs from {self.origin:.10g} to {self.end:.10g}"

    def sides(self) -> Iterator[tuple[str, Boundary, int]]:
        """Yield each boundary with its key, such as x_min, and the number of its node."""
        yield f"{self.name}_min", self.boundaries[0], 0
        yield f"{self.name}_max", self.boundaries[1], self.nodes - 1

    @property
    def absorbing(self) -> tuple[int, int]:
        """The numbers of absorbing cells before the first node and after the last."""
        return self.boundaries[0].absorbing_cells, self.boundaries[1].absorbing_cells

    @property
    def has_supergrid(self) -> bool:
        return any(boundary.layer == "supergrid" for boundary in self.boundaries)

    @property
    def depth(self) -> Array:
        """The depth in an absorbing layer as (staggered, cell), in cells; negative in the first."""
        (low, high), index = self.absorbing, np.arange(self.cells) + np.array([[0], [0.5]])
        depth = index - np.clip(index, low, self.cells - 1 - high)
        return np.asarray(depth * np.where(depth < 0, *(not side.cut for side in self.boundaries)))

    @property
    def cells(self) -> int:
        return self.nodes + sum(self.absorbing)

    @property
    def periodic(self) -> bool:
        return self.boundaries[0].kind == "periodic"

    def count(self, staggered: bool) -> int:
        """Return the number of values that a field has along this axis."""
        return self.cells - (staggered and not self.periodic)

    @property
    def end(self) -> float:
        return self.origin + (self.nodes - 1) * self.spacing

    @property
    def coordinates(self) -> Array:
        return self.origin + np.arange(self.nodes) * self.spacing

    def locate(self, positions: Array) -> Array:
        """Convert coordinates to fractional node numbers."""
        return self.snap((positions - self.origin) / self.spacing)

    @staticmethod
    def snap(index: Array) -> Array:
        return np.where(np.abs(index - np.rint(index)) < ON_NODE, np.rint(index), index)

    def contains(self, positions: Array) -> Array:
        index = self.locate(positions)
        return (index >= 0) & (index <= self.nodes - (not self.periodic))


@dataclass(frozen=True)
class Grid:
    axes: tuple[Axis, ...]  # slowest first: z, y, x
    stencil: Stencil
    # What cuts its cells: welded interfaces only, or also sharp surfaces, which no wide stencil may
    # cross. Those are voids, rigid bodies, walls, fluid-solid contacts and large jumps in density.
    surfaces: Literal["none", "welded", "sharp"] = "none"
    has_solid: bool = False  # near those surfaces; a dense fluid beside a light one counts as one
    is_tilted: bool = False  # whether its anisotropy couples fields that lie apart in the cell
    is_automatic: bool = False  # whether its user cannot know where the nodes lie
    is_refined: bool = False  # whether it has half the spacing that its scenario gives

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
    def has_supergrid(self) -> bool:
        return any(axis.has_supergrid for axis in self.axes)

    @property
    def finest(self) -> float:
        """The smallest spacing, h. Equations use it as their unit of length."""
        return min(axis.spacing for axis in self.axes)

    @property
    def coarsest(self) -> float:
        return max(axis.spacing for axis in self.axes)

    def refined(self) -> "Grid":
        axes = (
            replace(a, nodes=2 * a.nodes - (not a.periodic), spacing=a.spacing / 2)
            for a in self.axes
        )
        return replace(self, axes=tuple(axes), is_refined=True)

    @property
    def given(self) -> "Grid":
        """The grid as its scenario gives it, to which the scenario's arrays refer."""
        axes = (replace(a, nodes=(a.nodes + 1) // 2, spacing=2 * a.spacing) for a in self.axes)
        return replace(self, axes=tuple(axes), is_refined=False) if self.is_refined else self

    def nearest_nodes(self, positions: Array) -> Array:
        """Return (axis, ...) for positions (..., axis). NaN gives the first node."""
        pairs = zip(self.axes, np.moveaxis(positions, -1, 0), strict=True)
        nodes = [np.rint(np.nan_to_num(axis.locate(x))) for axis, x in pairs]
        return np.array(self.inside(nodes), int)

    def inside(self, nodes: Indices) -> list[Array]:
        """Wrap node numbers around periodic axes, and clip them to the others."""
        pairs = zip(nodes, self.axes, strict=True)
        return [k % a.nodes if a.periodic else k.clip(0, a.nodes - 1) for k, a in pairs]

    @property
    def mesh(self) -> dict[str, Array]:
        """The coordinates of the nodes, shaped to broadcast against each other."""
        return dict(zip(self.names, np.ix_(*(a.coordinates for a in self.axes)), strict=True))
