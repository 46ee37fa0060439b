"""The tables of a scenario with the user's own matrices."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Tag

from wavesim.errors import raise_all
from wavesim.scenario.base import (
    ArrayReference,
    AxisName,
    BareArray,
    Count,
    Index,
    Name,
    Position,
    Positive,
    Reference,
    Some,
    Spacing,
    Table,
    numbered,
)
from wavesim.scenario.outputs import Time, Traces
from wavesim.scenario.survey import Line, Wavelet

COEFFICIENTS = "coefficients"  # the field that holds the state, if outputs show it through a basis

# The required keys and the optional keys of each form.
_FORMS = {
    "step": (["A"], ["B", "D"]),
    "synthesis": (["A"], ["transpose", "accumulate"]),
    "rate": (["A"], ["E", "B", "D", "method"]),
    "second_order": (["mass", "stiffness"], ["damping", "B", "method"]),
}
# The names of a result's dimensions, coordinates and other arrays, which no field may take.
TAKEN_NAMES = {
    *("x", "y", "z", "time", "shot", "receiver", "index", "frequency", "coefficient"),
    *("channel", "station", "area", "shot_number", "output", COEFFICIENTS),
}

TimeBlock = Annotated[
    Annotated[Literal["auto"], Tag("<text>")] | Annotated[Count, Tag("<number>")],
    Discriminator(lambda value: "<text>" if isinstance(value, str) else "<number>"),
]


class Trained(Table):
    """The limits within which a reduced model meets its tolerance."""

    dt: Positive
    duration: Positive
    top_frequency: Positive
    most_above: Positive  # the share of an input's amplitude that may lie above the band
    wavelength: Positive | None = None  # the shortest, by which positions are judged


class Operator(Table):
    form: Literal["step", "synthesis", "rate", "second_order"]
    A: Reference | None = None
    E: Reference | None = None
    mass: Reference | None = None
    damping: Reference | None = None
    stiffness: Reference | None = None
    B: Reference | None = None
    C: Reference | None = None
    D: Reference | None = None
    basis: Reference | None = None
    transpose: bool | None = None
    accumulate: bool | None = None
    method: Literal["auto", "exact", "central", "taylor", "implicit"] | None = None
    shape: dict[AxisName, Count] | None = None
    axes: Some[AxisName] | None = None
    spacing: Spacing | None = None
    origin: Position | None = None
    mesh: Reference | None = None
    fields: Some[Name] | None = None
    units: dict[str, str] | None = None
    trained: Trained | None = None
    time_block: TimeBlock = "auto"

    @property
    def field_names(self) -> list[str]:
        own = ["state", "velocity"] if self.form == "second_order" else ["state"]
        return [*(self.fields or own), COEFFICIENTS] if self.basis else own

    def model_post_init(self, context: Any) -> None:
        raise_all(self._errors())

    def _errors(self) -> Iterator[str]:
        needed, optional = _FORMS[self.form]
        all_keys = {key for pair in _FORMS.values() for keys in pair for key in keys}
        if extra := self.given(*sorted(all_keys - {*needed, *optional})):
            yield (
                f'form = "{self.form}" does not use {" or ".join(extra)}; '
                f"it takes {', '.join(needed + optional)}"
            )
        if self.trained and self.form != "step":
            yield 'trained belongs to a reduced model, whose form is "step"'
        if missing := [key for key in needed if not self.given(key)]:
            yield f'form = "{self.form}" needs {" and ".join(missing)}'
        if sorted(self.axes or []) != sorted(self.shape or {}) and (
            self.axes or len(self.shape or {}) > 1
        ):
            yield "shape needs axes that name the same axes, slowest first"
        if self.shape and self.mesh:
            yield "shape and mesh exclude each other; keep one"
        if not self.shape and (placed := self.given("spacing", "origin")):
            yield f"{placed[0]} needs a shape"
        if self.D and not self.C:
            yield "D needs C, since the output is C x + D u"
        if self.fields and not self.basis:
            yield "fields names the parts of a basis; give one, or remove it"
        if self.fields and len(set(self.fields) - TAKEN_NAMES) < len(self.fields):
            yield f"fields needs distinct names, other than {', '.join(sorted(TAKEN_NAMES))}"


class Series(ArrayReference):
    dt: Positive | None = None


def _wavelet_count(value: Any) -> str:
    """A list of numbers is one sampled wavelet."""
    is_list = isinstance(value, list) and value and isinstance(value[0], dict | Table)
    return "<each>" if is_list else "<one>"


Wavelets = Annotated[
    Annotated[Wavelet, Tag("<one>")] | Annotated[list[Wavelet], Tag("<each>")],
    Discriminator(_wavelet_count),
]


class Input(Table):
    u: Annotated[Series, BareArray] | None = None
    wavelet: Wavelets | None = None

    @property
    def wavelets(self) -> dict[str, Wavelet]:
        """The wavelet of each input, by its key."""
        if isinstance(self.wavelet, list):
            return numbered("input.wavelet", self.wavelet)
        return {"input.wavelet": self.wavelet} if self.wavelet else {}

    def model_post_init(self, context: Any) -> None:
        self.exactly_one("u", "wavelet")


class InitialState(Table):
    state: Reference | None = None
    velocity: Reference | None = None


class OpenTime(Time):
    """A [time] table whose length is optional. By default, a run lasts as long as its input."""

    def model_post_init(self, context: Any) -> None:
        self.at_most_one("duration", "steps")


class MatrixReceiver(Traces):
    rows: Some[Index] | None = None
    at: Some[Position] | None = None
    line: Line | None = None
    points: Reference | None = None
    C: Reference | None = None
    labels: Reference | None = None

    def model_post_init(self, context: Any) -> None:
        self.exactly_one("rows", "at", "line", "points", "C")
        if self.labels and not self.C:
            raise ValueError("labels describes the rows of C; give that, or use points")
