"""The term language, in which the discrete equations are written.

A scheme is a list of stages, a stage a list of updates, and an update a sum of terms. A term is
a number, times at most one coefficient, times an operand. Write them in that order with +, - and *:

    Update(p, p - Coefficient("bulk") * Derivative(vx, "x"))

Every operand and coefficient has a position in the cell of the staggered grid. An update raises
ValueError unless all of its terms lie where its field does.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from dataclasses import field as attribute
from functools import cached_property

# The axes along which a value lies half a cell after its node, in the order z, y, x. So "" is the
# node itself, and "zx" is where σxz lies.
Position = str
# The signs of a field's mirror image at the two ends of an axis: 1 if it is even about that
# boundary, -1 if it is odd, and 0 if the boundary does not reflect.
Parity = tuple[int, int]


def shifted(position: Position, axes: str) -> Position:
    """Return the position half a cell away along each of `axes`."""
    return "".join(sorted(set(position) ^ set(axes), reverse=True))


class Expression:
    """An operand or a sum of terms, with the arithmetic that builds larger sums."""

    @property
    def terms(self) -> tuple["Term", ...]:
        assert isinstance(self, Operand)
        return (Term(self),)

    def __add__(self, other: "Expression") -> "Sum":
        return Sum(self.terms + other.terms)

    def __sub__(self, other: "Expression") -> "Sum":
        return self + -1 * other

    def __neg__(self) -> "Sum":
        return -1 * self

    def __rmul__(self, factor: float) -> "Sum":
        return Sum(tuple(replace(term, factor=factor * term.factor) for term in self.terms))

    def __mul__(self, other: "Expression") -> "Sum":
        pairs = [(a, b) for a in self.terms for b in other.terms]
        products = (Term(Product(a.operand, b.operand), a.factor * b.factor) for a, b in pairs)
        if any(term.coefficient for pair in pairs for term in pair):
            raise ValueError("multiply the fields first, and their product by the coefficient")
        return Sum(tuple(products))

    @property
    def fields(self) -> list["Field"]:
        return list(dict.fromkeys(leaf.field for term in self.terms for leaf in term.leaves))


@dataclass(frozen=True)
class Field(Expression):
    """An array that the scheme updates. As an operand it stands for its own value."""

    name: str
    position: Position = ""
    parity: Mapping[str, Parity] = attribute(default_factory=dict, compare=False, repr=False)
    half_step: bool = False  # whether it holds the time half a step after the other fields

    @property
    def field(self) -> "Field":
        return self


@dataclass(frozen=True)
class Derivative(Expression):
    """A derivative in grid units, not divided by h. A first one is staggered unless `centred`."""

    field: Field
    axis: str
    order: int = 1  # 1 or 2; the order of accuracy is that of the grid
    centred: bool = False

    @property
    def staggered(self) -> bool:
        return self.order == 1 and not self.centred

    @property
    def position(self) -> Position:
        return shifted(self.field.position, self.axis if self.staggered else "")


@dataclass(frozen=True)
class Interpolation(Expression):
    """A field's value at another position, to the order of the grid's stencil."""

    field: Field
    position: Position


@dataclass(frozen=True)
class SourceTerm(Expression):
    """What the sources inject into a field during this step."""

    field: Field

    @property
    def position(self) -> Position:
        return self.field.position


@dataclass(frozen=True)
class Product(Expression):
    left: "Operand"
    right: "Operand"


@dataclass(frozen=True)
class Intermediate(Expression):
    """A sum that a stage computes once, under this name. It may be a factor of a product."""

    name: str
    value: Expression


Leaf = Field | Derivative | Interpolation | SourceTerm
Operand = Leaf | Product | Intermediate


def factors_of(operand: Operand) -> tuple[Leaf | Intermediate, ...]:
    if isinstance(operand, Product):
        return *factors_of(operand.left), *factors_of(operand.right)
    return (operand,)


def leaves_of(operand: Operand) -> Iterator[Leaf]:
    for factor in factors_of(operand):
        if isinstance(factor, Intermediate):
            yield from (leaf for term in factor.value.terms for leaf in term.leaves)
        else:
            yield factor


def stencil_axes(leaf: Leaf) -> str:
    """Return the axes along which an operand reads the neighbours of a cell."""
    return (
        leaf.axis if isinstance(leaf, Derivative) else shifted(leaf.field.position, leaf.position)
    )


@dataclass(frozen=True)
class Coefficient:
    """An array that the equation computes from the medium, for one position in the cell.

    It has a value for each node, or broadcasts to that shape. Along a staggered axis, entry i is
    the value at i + ½. A position of None declares a single number, which holds everywhere.

    Coefficients that differ only in their `component` read the same array, except in cut cells.
    """

    name: str
    position: Position | None = ""
    component: str = ""

    def __mul__(self, other: Expression) -> "Sum":
        if any(term.coefficient for term in other.terms):
            raise ValueError(f"{self.name}: a term takes one coefficient; store their product")
        return Sum(tuple(replace(term, coefficient=self) for term in other.terms))


@dataclass(frozen=True)
class InverseMean(Coefficient):
    """One over the mean of a nodal array on the nodes around `position`.

    So 1 / mean(ρ) is the buoyancy, and 1 / mean(1/μ) is the harmonic mean of μ. The kernel
    computes it, so one array serves all positions, which saves memory traffic.
    """

    position: Position = ""


@dataclass(frozen=True)
class Term:
    operand: Operand
    factor: float = 1.0
    coefficient: Coefficient | None = None

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return tuple(leaves_of(self.operand))


@dataclass(frozen=True)
class Sum(Expression):
    summands: tuple[Term, ...]

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.summands


def total(parts: Iterable[Expression]) -> Sum:
    return Sum(tuple(term for part in parts for term in part.terms))


@dataclass(frozen=True)
class Update:
    """`field` becomes `value`. All updates of a stage read the values from before that stage.

    A field whose neighbours the stage reads cannot be overwritten in place. Its new values go
    `into` the array of its previous time level, and the two arrays swap names after the step.
    """

    field: Field
    value: Expression
    into: Field | None = None

    def __post_init__(self) -> None:
        for part in (*leaves([self]), *coefficients([self])):
            if part.position not in (None, self.field.position):
                raise ValueError(
                    f"{self.field.name} lies at {self.field.position!r}, but its update has a term "
                    f"at {part.position!r}: {part}; interpolate it, or correct the term"
                )

    @property
    def target(self) -> Field:
        return self.into or self.field


Stage = tuple[Update, ...]


def leaves(updates: Iterable[Update]) -> list[Leaf]:
    """Return the distinct operands of these updates in order, with products taken apart."""
    return list(dict.fromkeys(x for u in updates for term in u.value.terms for x in term.leaves))


def intermediates(updates: Iterable[Update]) -> list[Intermediate]:
    """Return the distinct ones, each after those that it uses."""

    def within(value: Expression) -> Iterator[Intermediate]:
        for factor in (factor for term in value.terms for factor in factors_of(term.operand)):
            if isinstance(factor, Intermediate):
                yield from (*within(factor.value), factor)

    return list(dict.fromkeys(found for update in updates for found in within(update.value)))


def all_terms(updates: Sequence[Update]) -> list[Term]:
    """Return the terms of these updates, and then those of their intermediates."""
    sums: list[Update | Intermediate] = [*updates, *intermediates(updates)]
    return [term for part in sums for term in part.value.terms]


def coefficients(updates: Sequence[Update]) -> list[Coefficient]:
    return list(dict.fromkeys(filter(None, (term.coefficient for term in all_terms(updates)))))


def _without(unused: set[SourceTerm], value: Expression) -> Sum:
    def pruned(operand: Operand) -> Operand:
        if isinstance(operand, Product):
            return Product(pruned(operand.left), pruned(operand.right))
        if isinstance(operand, Intermediate):
            return replace(operand, value=_without(unused, operand.value))
        return operand

    kept = (term for term in value.terms if unused.isdisjoint(factors_of(term.operand)))
    return Sum(tuple(replace(term, operand=pruned(term.operand)) for term in kept))


@dataclass(frozen=True)
class Observable:
    """A quantity that can be recorded: a sum of fields and their first derivatives.

    Each term is interpolated to the receiver or node by itself, so their positions may differ.
    """

    value: Expression
    unit: str
    is_density: bool = False  # if so, the nodes around a value share it, which keeps its integral

    def __post_init__(self) -> None:
        if any(term.coefficient or len(term.leaves) > 1 for term in self.value.terms):
            raise ValueError("an observable has no coefficients or products; store it in a field")

    @property
    def half_step(self) -> bool:
        return any(field.half_step for field in self.value.fields)


@dataclass(frozen=True)
class Exposure:
    """A quantity whose mean over time can be mapped. If it is a vector, the map has its length.

    Each component is a sum of observables at whole steps, each times a velocity or times nothing.
    """

    components: Sequence[Sequence[tuple[Observable, Observable | None]]]
    unit: str


@dataclass(frozen=True)
class Scheme:
    """An equation, discretised on one grid. A time step runs its stages in order."""

    stages: tuple[Stage, ...]
    observables: Mapping[str, Observable]  # the first is the default output
    # For each observable that a user may set, what one unit of it adds to each field. In a solid
    # "p" has -σxx - σzz, so p = 1 sets both normal stresses to -1.
    initial: Mapping[str, Expression]
    # Source patterns by kind and component, such as ["force"]["z"]. A source is the transpose of a
    # receiver that records its pattern, which is why reciprocity holds on the grid.
    sources: Mapping[str, Mapping[str, Expression]]
    is_weighted: bool = False  # whether cut cells store the fields on the nodes times their share
    exposures: Mapping[str, Exposure] = attribute(default_factory=dict)

    def __post_init__(self) -> None:
        for stage in self.stages:
            written = {update.target for update in stage}
            if clash := [x for x in leaves(stage) if stencil_axes(x) and x.field in written]:
                raise ValueError(
                    f"a stage overwrites {clash[0].field.name} while it reads its neighbours; "
                    "split the stage, or update the field into a second array"
                )

    @cached_property
    def updates(self) -> list[Update]:
        return [update for stage in self.stages for update in stage]

    @cached_property
    def fields(self) -> dict[str, Field]:
        return {f.name: f for update in self.updates for f in (update.field, update.target)}

    @property
    def partners(self) -> dict[str, str]:
        """For each array of a field with two time levels, the one that it swaps names with."""
        pairs = {u.field.name: u.into.name for u in self.updates if u.into}
        return pairs | {before: name for name, before in pairs.items()}

    @property
    def used_coefficients(self) -> list[Coefficient]:
        return coefficients(self.updates)

    @property
    def coefficients(self) -> list[str]:
        """The names of their arrays."""
        return list(dict.fromkeys(c.name for c in self.used_coefficients))

    @property
    def inverted(self) -> set[str]:
        """The names of the coefficient arrays that are read through an InverseMean."""
        return {c.name for c in self.used_coefficients if isinstance(c, InverseMean)}

    @property
    def derivatives(self) -> list[Derivative]:
        return [leaf for leaf in leaves(self.updates) if isinstance(leaf, Derivative)]

    @property
    def injected(self) -> list[str]:
        """The names of the fields that have a source term."""
        return [leaf.field.name for leaf in leaves(self.updates) if isinstance(leaf, SourceTerm)]

    @property
    def velocity_stage(self) -> int:
        """The first stage after the stress or pressure update; or the last, if none follows it."""
        stresses = {f for value in self.initial.values() for f in value.fields if not f.half_step}
        last = max(k for k, stage in enumerate(self.stages) if stresses & {u.field for u in stage})
        return min(last + 1, len(self.stages) - 1)

    def is_nodal(self, observable: str) -> bool:
        """Return whether it is a field on the nodes at whole steps, and needs no interpolation."""
        field = self.fields.get(observable)
        return field is not None and not (field.position or field.half_step or self.is_weighted)

    def with_sources_in(self, fields: Iterable[Field]) -> "Scheme":
        """Return the scheme without the source terms of any other field."""
        unused = set(map(SourceTerm, set(self.fields.values()) - set(fields)))

        stages = (
            tuple(replace(update, value=_without(unused, update.value)) for update in stage)
            for stage in self.stages
        )
        return replace(self, stages=tuple(stages))
