"""The small closed language in which equations are written.

An equation is a list of stages, a stage a list of updates, and an update a sum of terms. A term
is a number times an optional coefficient times one operand. All updates of a stage read the
values from before that stage.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Value:
    field: str


@dataclass(frozen=True)
class Derivative:
    """Along one axis, per cell. A staggered one lies half a cell after (+1) or before (-1)."""

    field: str
    axis: str
    order: int = 1
    shift: int = 0


@dataclass(frozen=True)
class Drive:
    """What the sources put into a field's cell at this step."""

    field: str


Operand = Value | Derivative | Drive


@dataclass(frozen=True)
class Coefficient:
    """A property of the medium: one number, or one for each node."""

    name: str

    def __mul__(self, other: "Sum") -> "Sum":
        assert all(term.coefficient is None for term in other.terms), "one coefficient a term"
        return Sum(tuple(replace(term, coefficient=self) for term in other.terms))


@dataclass(frozen=True)
class Inverse(Coefficient):
    """One over a property's mean, on the nodes around a point that lies `between` them."""

    between: tuple[str, ...] = ()


@dataclass(frozen=True)
class Term:
    operand: Operand
    factor: float = 1.0
    coefficient: Coefficient | None = None


@dataclass(frozen=True)
class Sum:
    terms: tuple[Term, ...]

    def __add__(self, other: "Sum") -> "Sum":
        return Sum(self.terms + other.terms)

    def __sub__(self, other: "Sum") -> "Sum":
        return self + -1 * other

    def __rmul__(self, factor: float) -> "Sum":
        return Sum(tuple(replace(term, factor=factor * term.factor) for term in self.terms))

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(term.operand.field for term in self.terms))


def term(operand: Operand) -> Sum:
    return Sum((Term(operand),))


def total(parts: Iterable[Sum]) -> Sum:
    return sum(parts, Sum(()))


@dataclass(frozen=True)
class Update:
    """`field` becomes `value`.

    A field whose neighbours the stage reads cannot be overwritten in place. Its new values go
    `into` the array of its previous time level, and the two trade names after the step.
    """

    field: str
    value: Sum
    into: str | None = None

    @property
    def target(self) -> str:
        return self.into or self.field


Stage = tuple[Update, ...]
Signs = tuple[int, int]  # of a mirror image behind the two faces of an axis; 0 if there is none


@dataclass(frozen=True)
class Field:
    """Where its values lie. One that lies on a face, and is odd about it, is zero there."""

    signs: Mapping[str, Signs]  # by axis
    between: tuple[str, ...] = ()  # the axes along which it lies half a cell after the nodes
    ahead: bool = False  # by half a step


@dataclass(frozen=True)
class Observable:
    """What can be recorded: values and slopes of fields, without coefficients."""

    value: Sum
    unit: str


@dataclass(frozen=True)
class Equation:
    stages: tuple[Stage, ...]
    fields: Mapping[str, Field]
    observables: Mapping[str, Observable]  # the first is the default
    initial: Mapping[str, float]  # what a pascal of initial pressure makes of the fields

    @property
    def updates(self) -> list[Update]:
        return [update for stage in self.stages for update in stage]

    @property
    def coefficients(self) -> list[str]:
        return list(dict.fromkeys(each.name for each in coefficients_of(self.updates)))

    @property
    def derivatives(self) -> list[Derivative]:
        return [each for each in operands_of(self.updates) if isinstance(each, Derivative)]

    @property
    def drives(self) -> list[str]:
        """The fields that sources reach."""
        return [each.field for each in operands_of(self.updates) if isinstance(each, Drive)]

    def is_ahead(self, value: Sum) -> bool:
        return any(self.fields[name].ahead for name in value.fields)

    def is_stored(self, observable: str) -> bool:
        """Whether it is a field that lies on the nodes and at whole steps."""
        field = self.fields.get(observable)
        return field is not None and not field.between and not field.ahead

    def driven_at(self, fields: Iterable[str]) -> "Equation":
        """Without the drives of any other field."""
        idle = {Drive(name) for name in self.drives} - {Drive(name) for name in fields}

        def pruned(update: Update) -> Update:
            terms = (term for term in update.value.terms if term.operand not in idle)
            return replace(update, value=Sum(tuple(terms)))

        return replace(self, stages=tuple(tuple(map(pruned, stage)) for stage in self.stages))


def terms_of(updates: Iterable[Update]) -> Iterator[Term]:
    return (term for update in updates for term in update.value.terms)


def operands_of(updates: Iterable[Update]) -> list[Operand]:
    return list(dict.fromkeys(term.operand for term in terms_of(updates)))


def coefficients_of(updates: Iterable[Update]) -> list[Coefficient]:
    return list(dict.fromkeys(term.coefficient for term in terms_of(updates) if term.coefficient))
