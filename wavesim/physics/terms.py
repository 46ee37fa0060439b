"""The small closed language in which equations are written.

An equation is a list of stages, a stage a list of updates, and an update a sum of terms. A term
is a number times an optional coefficient times one operand. All updates of a stage read the
values from before that stage.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from wavesim.physics.grid import Face


@dataclass(frozen=True)
class Value:
    field: str


@dataclass(frozen=True)
class Derivative:
    """Along one axis, per cell."""

    field: str
    axis: str
    order: int


@dataclass(frozen=True)
class Drive:
    """What the sources of one kind put into the cell at this step."""

    kind: str


Operand = Value | Derivative | Drive


@dataclass(frozen=True)
class Term:
    operand: Operand
    factor: float = 1.0
    coefficient: str | None = None


@dataclass(frozen=True)
class Sum:
    terms: tuple[Term, ...]

    def __add__(self, other: "Sum") -> "Sum":
        return Sum(self.terms + other.terms)

    def __sub__(self, other: "Sum") -> "Sum":
        return self + -1 * other

    def __rmul__(self, factor: float) -> "Sum":
        return Sum(tuple(replace(term, factor=factor * term.factor) for term in self.terms))


@dataclass(frozen=True)
class Coefficient:
    """A property of the medium: one number, or one for each node."""

    name: str

    def __mul__(self, other: Sum) -> Sum:
        assert all(term.coefficient is None for term in other.terms), "one coefficient a term"
        return Sum(tuple(replace(term, coefficient=self.name) for term in other.terms))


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


@dataclass(frozen=True)
class Equation:
    stages: tuple[Stage, ...]
    units: Mapping[str, str]  # of the fields that can be recorded
    image_signs: Mapping[Face, int]  # of the field's mirror image behind a free or rigid face

    @property
    def updates(self) -> list[Update]:
        return [update for stage in self.stages for update in stage]

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(n for u in self.updates for n in (u.field, u.target)))

    @property
    def coefficients(self) -> list[str]:
        return list(dict.fromkeys(t.coefficient for t in terms_of(self.updates) if t.coefficient))

    @property
    def derivatives(self) -> list[Derivative]:
        return [each for each in operands_of(self.updates) if isinstance(each, Derivative)]

    @property
    def drives(self) -> list[str]:
        return [each.kind for each in operands_of(self.updates) if isinstance(each, Drive)]


def terms_of(updates: Iterable[Update]) -> Iterator[Term]:
    return (term for update in updates for term in update.value.terms)


def operands_of(updates: Iterable[Update]) -> list[Operand]:
    return list(dict.fromkeys(term.operand for term in terms_of(updates)))
