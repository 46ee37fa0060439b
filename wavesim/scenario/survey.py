"""The tables that describe sources, receivers and shots."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from wavesim.scenario.base import (
    ArrayReference,
    BareArray,
    Count,
    NotNegative,
    Number,
    Pair,
    Position,
    Positive,
    Reference,
    Some,
    Table,
)
from wavesim.scenario.outputs import Traces

PointCount = Annotated[Count, Field(le=10**7)]


class Line(Table):
    start: Position = Field(alias="from")
    to: Position
    count: PointCount


class Points(Table):
    at: Some[Position] | None = None
    line: Line | None = None
    points: Reference | None = None

    def model_post_init(self, context: Any) -> None:
        self.exactly_one("at", "line", "points")


class Signal(Table):
    amplitude: Number = 1.0
    delay: Number = 0.0


class Pulse(Table):
    """By default it peaks late enough to start from rest."""

    kind: Literal["ricker", "gaussian"]
    frequency: Positive
    amplitude: Number = 1.0
    delay: Number = Field(default_factory=lambda table: 1.5 / table.get("frequency", 1))


class ToneBurst(Signal):
    kind: Literal["tone_burst"]
    frequency: Positive
    cycles: Positive


class Sine(Signal):
    kind: Literal["sine"]
    frequency: Positive
    ramp_cycles: NotNegative = 3.0


class Chirp(Signal):
    kind: Literal["chirp"]
    frequencies: Pair[NotNegative]
    duration: Positive


class Samples(ArrayReference, Signal):
    dt: Positive


def _wavelet_form(value: Any) -> str | None:
    if isinstance(value, dict):
        if "kind" not in value and {"file", "data"} & value.keys():
            return "<Samples>"
        kinds = {
            "ricker": Pulse,
            "gaussian": Pulse,
            "tone_burst": ToneBurst,
            "sine": Sine,
            "chirp": Chirp,
        }
        table = kinds.get(str(value.get("kind")))
        return f"<{table.__name__}>" if table else None
    return f"<{type(value).__name__}>"


Wavelet = Annotated[
    Annotated[Pulse, Tag("<Pulse>")]
    | Annotated[ToneBurst, Tag("<ToneBurst>")]
    | Annotated[Sine, Tag("<Sine>")]
    | Annotated[Chirp, Tag("<Chirp>")]
    | Annotated[Samples, Tag("<Samples>")],
    Discriminator(
        _wavelet_form,
        custom_error_type="wavelet",
        custom_error_message="must be a table with a file and its dt, or with one of the kinds "
        '"ricker", "gaussian", "tone_burst", "sine" and "chirp"',
    ),
    BareArray,
]


class Source(Points):
    kind: Literal["pressure"] = "pressure"
    wavelet: Wavelet
    delays: Some[Number] | None = None
    weights: Some[Number] | None = None


class Receiver(Points, Traces):
    moves: bool = False

    def model_post_init(self, context: Any) -> None:
        Points.model_post_init(self, context)
        Traces.model_post_init(self, context)


class Shots(Table):
    count: Annotated[Count, Field(le=10**6)]
    shift: Position = Field(default_factory=dict)
