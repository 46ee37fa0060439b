"""Generates the arithmetic of a stage, for one vector of cells.

Every template on every device runs these same statements. Their order and their fused
multiply-adds are fixed, so the results are the same to the last bit.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from textwrap import indent

from wavesim.codegen.layout import strides_of
from wavesim.codegen.program import Accumulator, Program
from wavesim.physics import terms
from wavesim.physics.terms import (
    Coefficient,
    Derivative,
    Expression,
    Field,
    Intermediate,
    Interpolation,
    InverseMean,
    Operand,
    Product,
    Stage,
    Term,
    Update,
)

# Returns the C expression for an array's vector, shifted by a number of cells along each axis.
Read = Callable[[str, Mapping[str, int]], str]


@dataclass(frozen=True)
class Statements:
    program: Program
    read: Read

    def inputs(self, stage: Stage) -> Iterator[str]:
        """Define the coefficients, and all operands but source terms, by the interior stencils."""
        leaves = terms.leaves(stage)
        kind = "Vec" if self.program.cut else "const Vec"
        for coefficient in terms.coefficients(stage):
            yield f"{kind} {name_of(coefficient)} = {self._coefficient(coefficient)};"
        for field in (leaf for leaf in leaves if isinstance(leaf, Field)):
            yield f"const Vec {field.name} = {self.read(field.name, {})};"
        for leaf in leaves:
            if isinstance(leaf, Derivative):
                yield from self.derivative(leaf)
            elif isinstance(leaf, Interpolation):
                yield from self._interpolation(leaf)

    def derivative(self, derivative: Derivative) -> Iterator[str]:
        field, axis, stencil = derivative.field, derivative.axis, self.program.layout.grid.stencil

        def at(k: int) -> str:
            return self.read(field.name, {axis: k})

        pairs = [(k, -k) for k in range(1, stencil.radius + 1)]
        if derivative.order == 2:
            parts = [at(0), *(f"{at(after)} + {at(before)}" for after, before in pairs)]
        else:
            pairs = pairs if derivative.centred else self._neighbours(field, axis)
            parts = [f"{at(after)} - {at(before)}" for after, before in pairs]
        weights = map(self._number, self.program.weights(derivative))
        return _weighted_sum(name_of(derivative), list(zip(weights, parts, strict=True))[::-1])

    def intermediates(self, stage: Stage) -> Iterator[str]:
        for part in terms.intermediates(stage):
            yield from self._sum(part.name, part.name, part.value)

    def result(self, update: Update) -> Iterator[str]:
        """Define the field's next value."""
        return self._sum(f"{update.field.name}_next", update.field.name, update.value)

    def _sum(self, name: str, prefix: str, value: Expression) -> Iterator[str]:
        """Terms that share a coefficient are summed first."""
        groups: dict[Coefficient | None, list[Term]] = {}
        for term in value.terms:
            groups.setdefault(term.coefficient, []).append(term)
        parts: list[tuple[float | str, str]] = []
        for coefficient, group in groups.items():
            scaled = [(self._number(term.factor), name_of(term.operand)) for term in group]
            if coefficient is None:
                parts += scaled
            else:
                partial = f"{prefix}_by_{name_of(coefficient)}"
                yield from _weighted_sum(partial, scaled)
                parts.append((name_of(coefficient), partial))
        yield from _weighted_sum(name, parts)

    def _number(self, value: float) -> float | str:
        numbers = self.program.numbers
        is_argument = value in numbers and value not in (1, -1)
        return f"splat(a.numbers[{numbers.index(value)}])" if is_argument else value

    def _neighbours(self, field: Field, axis: str) -> list[tuple[int, int]]:
        """Return the shifts of the values ½, 1½, ... cells after and before the next position."""
        back = int(axis in field.position)
        return [(k + 1 - back, -k - back) for k in range(self.program.layout.grid.stencil.radius)]

    def _interpolation(self, interpolation: Interpolation) -> Iterator[str]:
        """Sum along one axis after the other."""
        field, weights = interpolation.field, self.program.layout.grid.stencil.midpoint

        def summed(name: str, axes: str, shift: Mapping[str, int]) -> Iterator[str]:
            parts = []
            for weight, pair in zip(weights, self._neighbours(field, axes[0]), strict=True):
                shifts = [{**shift, axes[0]: k} for k in pair]
                values = [self.read(field.name, each) for each in shifts] if len(axes) == 1 else []
                for each in shifts if len(axes) > 1 else ():
                    values.append(f"{name}_{each[axes[0]] + len(weights)}")
                    yield from summed(values[-1], axes[1:], each)
                parts.append((self._number(weight), " + ".join(values)))
            yield from _weighted_sum(name, parts[::-1])

        return summed(name_of(interpolation), terms.stencil_axes(interpolation), {})

    def _coefficient(self, coefficient: Coefficient) -> str:
        name, inverse = coefficient.name, isinstance(coefficient, InverseMean)
        if name in self.program.uniform:
            return f"inverse(splat(*a.{name}))" if inverse else f"splat(*a.{name})"
        if not isinstance(coefficient, InverseMean):
            return self.read(name, {})
        corners = itertools.product((0, 1), repeat=len(coefficient.position))
        values = [self.read(name, dict(zip(coefficient.position, c, strict=True))) for c in corners]
        return f"splat({len(values)}) * inverse({' + '.join(values)})"


class MapStatements:
    """Generates the code that adds a field's new value to a map.

    The code uses the C variables `shot`, `z`, `y` and `x`. A step that the map leaves out has
    weights of zero.
    """

    def __init__(self, program: Program, accumulator: Accumulator) -> None:
        self.accumulator = accumulator
        shot, self.stride, *strides = strides_of(program.shapes[accumulator.name])
        cells = list(zip(program.layout.grid.names, program.stored_cells(accumulator), strict=True))
        self.contains = " && ".join(
            f"{i} >= {r.start} && {i} < {r.stop} && ({i} - {r.start}) % {r.step} == 0"
            for i, r in cells
        )
        indices = ["shot", *(f"({i} - {r.start}) / {r.step}" for i, r in cells)]
        self.address = f"a.{accumulator.name} + {dot(indices, [shot, *strides])}"  # in bin zero

    @classmethod
    def of_field(cls, program: Program, field: str) -> list["MapStatements"]:
        nodal = program.scheme.is_nodal(field)
        return [cls(program, a) for a in program.accumulators if nodal and a.observable == field]

    def includes_step(self, step: str) -> str:
        """Test the step's weight; in a spectrum, the first cosine and sine."""
        if self.accumulator.kind == "frames":  # each bin has steps of its own
            return "1"
        bins = range(min(self.accumulator.bins, 2))
        return " | ".join(f"({self._weight(step, index)} != 0)" for index in bins)

    def accumulated(self, before: str, value: str, step: str, index: int | str) -> str:
        return f"accumulate_{self.accumulator.kind}({before}, {value}, {self._weight(step, index)})"

    @property
    def has_changed(self) -> str:
        """Whether to store `sum`. A peak mostly stays as it was `before`, and needs no write."""
        return "differ(sum, before)" if self.accumulator.kind.startswith("peak") else "1"

    def ahead(self, is_held: bool) -> Iterator[str]:
        """Start to read the map. Sums that are held cost registers, but save a second wait."""
        name = self.accumulator.name
        if is_held:
            yield f"if ({self.contains}) prefetch_ahead({self.address});"
            yield f"const int {name}_is_due = ({self.contains}) & ({self.includes_step('step')});"
            yield f"const Vec {name} = {self.contains} ? load({self.address}) : splat(0);"
        elif self.accumulator.kind != "frames":
            yield f"if ({self.contains}) prefetch({self.address});"

    def in_stage(self, is_held: bool) -> str:
        name = self.accumulator.name
        address = f"{self.address} + bin * {self.stride}LL"
        value = self.accumulated("before", f"{self.accumulator.observable}_next", "step", "bin")
        is_frames = self.accumulator.kind == "frames"
        lines = (
            *[f"if ({self._weight('step', 'bin')} == 0) continue;"] * is_frames,
            f"const Vec before = {name if is_held else f'load({address})'};",
            f"const Vec sum = {value};",
            f"if ({self.has_changed}) store({address}, sum);",
        )
        loop = block(f"for (int bin = 0; bin < {self.accumulator.bins}; bin++)", lines)
        is_due = f"{self.contains} && ({self.includes_step('step')})"
        return block(f"if ({f'{name}_is_due' if is_held else is_due})", [loop])

    def _weight(self, step: str, index: int | str) -> str:
        column = self.accumulator.column
        return f"constant(a.map_weights + ({step}) * MAP_COLUMNS + {column} + {index})"


def name_of(part: Operand | Coefficient) -> str:
    """Return the C variable, or for a product the expression, that holds a part of a term."""
    match part:
        case InverseMean():
            return "_".join(("inverse", part.name, *part.position))
        case Coefficient() if part.component:
            return f"{part.name}_{part.component}"
        case Coefficient() | Field() | Intermediate():
            return part.name
        case Derivative():
            return f"{part.field.name}_{part.axis * part.order}" + "_centred" * part.centred
        case Interpolation():
            return f"{part.field.name}_at_{part.position or 'node'}"
        case Product():
            return f"{name_of(part.left)} * {name_of(part.right)}"
    return f"{part.field.name}_source"


def dot(indices: Iterable[str], strides: Iterable[int]) -> str:
    return " + ".join(f"{i} * {stride}LL" for i, stride in zip(indices, strides, strict=True))


def block(head: str, lines: Iterable[str]) -> str:
    return head + " {\n" + indent("\n".join(lines), "  ") + "\n}"


def _weighted_sum(name: str, parts: Iterable[tuple[float | str, str]]) -> Iterator[str]:
    """Define name = Σ factor × value, summed in the order given."""
    for count, (factor, value) in enumerate(parts):
        vector = factor if isinstance(factor, str) else f"splat((real){float(factor)!r})"
        if count == 0:
            yield f"Vec {name} = {value};" if factor == 1 else f"Vec {name} = {vector} * ({value});"
        elif factor in (1, -1):
            yield f"{name} = {name} {'+' if factor == 1 else '-'} ({value});"
        else:
            yield f"{name} = fused({vector}, {value}, {name});"
