"""Generates the function that gives the energy in one cell, from an equation's own formula.

It works in double precision, since the square of a float32 field may overflow or underflow.
"""

import itertools
from dataclasses import astuple, dataclass

from wavesim.codegen.program import Program
from wavesim.codegen.statements import block, dot
from wavesim.physics.terms import Coefficient, InverseMean, shifted


@dataclass(frozen=True)
class Formula:
    """A C expression. It has the arithmetic of an array, so an equation need not know of C."""

    text: str

    def __str__(self) -> str:
        return self.text

    def __add__(self, other: object) -> "Formula":
        return Formula(f"({self} + {other})")

    def __sub__(self, other: object) -> "Formula":
        return Formula(f"({self} - {other})")

    def __mul__(self, other: object) -> "Formula":
        return Formula(f"({self} * {other})")

    def __truediv__(self, other: object) -> "Formula":
        return Formula(f"({self} / {other})")

    def __rtruediv__(self, other: object) -> "Formula":
        return Formula(f"({other} / {self})")

    def __pow__(self, power: int) -> "Formula":
        return Formula(f"({' * '.join([self.text] * power)})")

    def clip(self, least: object) -> "Formula":
        return Formula(f"({self} > {least} ? {self} : {least})")

    __radd__, __rmul__ = __add__, __mul__


def function(program: Program) -> str:
    """Return `cell_energy`. A *row* is an index of the slowest axis, and a *column* of the rest."""
    layout, names = program.layout, program.layout.grid.names
    means: dict[str, Formula] = {}  # each gets a variable, since repeats would be slow to compile

    def mean(array: str, axes: str, component: str = "") -> Formula:
        means[name := f"mean_{array}_{axes}_{component}"] = with_cut_cells(array, axes, component)
        return Formula(name)

    def with_cut_cells(array: str, axes: str, component: str) -> Formula:
        wanted = array, shifted("", axes), component
        for number, slot in enumerate(program.cut.slots if program.cut else ()):
            if isinstance(slot, Coefficient) and astuple(slot) == wanted:
                inverted = int(isinstance(slot, InverseMean))
                return Formula(f"cut_mean(a, model_at, {number}, {inverted}, {plain(array, axes)})")
        return plain(array, axes)

    def plain(array: str, axes: str) -> Formula:
        if array in program.uniform:
            return Formula(f"(double)*a.{array}")
        start = "at" if array in program.scheme.fields else "model_at"
        steps = (
            (0, stride) for name, stride in zip(names, layout.strides, strict=True) if name in axes
        )
        values = [f"(double)a.{array}[{start} + {sum(c)}LL]" for c in itertools.product(*steps)]
        return Formula(f"(({' + '.join(values)}) / {len(values)})")

    densities = list(program.equation.energy(layout.grid, mean))
    indices = ["row", "column / CELLS2", "column % CELLS2"]
    indices = [indices[0], *indices[4 - len(names) :]]
    lines = [
        *(f"const offset {name} = {index};" for name, index in zip(names, indices, strict=True)),
        f"const offset model_at = {layout.origin}LL + {dot(names, layout.strides)};",
        "const offset at = model_at + shot * FIELD_SIZE;",
        *(f"const double {name} = {value};" for name, value in means.items()),
        "double sum = 0;",
    ]
    for position, density in densities:
        volumes = (
            f"a.{table}[{(name in position) * program.shapes[table][-1]} + {name}]"
            for name, table in zip(names, program.volumes, strict=True)
        )
        lines.append(f"sum += finite_part({' * '.join([str(density), *volumes])});")
    parameters = "const Arrays a, const offset shot, const offset row, const offset column"
    return block(f"INLINE double cell_energy({parameters})", [*lines, "return sum;"]) + "\n"
