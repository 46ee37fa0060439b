"""An equation on a layout: everything that decides the text of its kernels."""

import math
from dataclasses import dataclass
from functools import cached_property

from wavesim.arrays import round_up
from wavesim.kernels.layout import Layout
from wavesim.physics import absorbing
from wavesim.physics.terms import Derivative, Equation

MOST_STEPS = 256  # that one call of a program's kernels takes


@dataclass(frozen=True)
class Sums:
    """The planes of one map of one field. Its rows are whole vectors, whatever the stride."""

    name: str
    kind: str
    field: str
    planes: int
    column: int  # of its first plane in the table of weights
    cells: tuple[range, ...]


@dataclass(frozen=True)
class Program:
    equation: Equation
    layout: Layout
    uniform: frozenset[str]  # the coefficients that are one number
    sums: tuple[Sums, ...] = ()

    def axis_of(self, derivative: Derivative) -> int:
        return self.layout.grid.names.index(derivative.axis)

    def filters(self, derivative: Derivative) -> list[absorbing.Filter]:
        absorbs = any(self.layout.grid.axes[self.axis_of(derivative)].layers)
        return absorbing.stretch(derivative) if absorbs else []

    @cached_property
    def memories(self) -> dict[str, int]:
        """The absorbing layers' memory variables, with the axis of each."""
        return {
            each.memory: self.axis_of(derivative)
            for derivative in self.equation.derivatives
            for each in self.filters(derivative)
        }

    @cached_property
    def profiles(self) -> dict[int, str]:
        """The name of each absorbing axis's table of filter constants."""
        return {axis: f"{self.layout.grid.names[axis]}_profiles" for axis in self.memories.values()}

    def stored(self, sums: Sums) -> tuple[range, ...]:
        """The cells that the planes hold."""
        *leading, row = sums.cells
        lanes = self.layout.lanes
        return *leading, range(row[0] // lanes * lanes, round_up(row[-1] + 1, lanes))

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of all arrays that stay on the device from shot to shot."""
        layout, equation = self.layout, self.equation
        return {
            **dict.fromkeys(equation.fields, (layout.size,)),
            **{c: (1 if c in self.uniform else layout.size,) for c in equation.coefficients},
            **{name: layout.slab(axis).shape for name, axis in self.memories.items()},
            **{
                name: (3, round_up(layout.cells[axis], layout.lanes))
                for axis, name in self.profiles.items()
            },
            **{each.name: (each.planes, *map(len, self.stored(each))) for each in self.sums},
            "map_weights": (MOST_STEPS, sum(each.planes for each in self.sums) or 1),
        }

    def bytes_of(self, *names: str) -> int:
        return self.layout.dtype.itemsize * sum(math.prod(self.shapes[name]) for name in names)

    @property
    def state(self) -> list[str]:
        """The arrays that a step changes."""
        return [*self.equation.fields, *self.memories, *(each.name for each in self.sums)]

    @property
    def bytes(self) -> int:
        return self.bytes_of(*self.shapes)
