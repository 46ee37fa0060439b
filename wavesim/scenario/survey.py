"""The tables that describe sources, receivers and shots."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from wavesim.scenario.base import (
    ArrayReference,
    AxisName,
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
Place = dict[Literal["x", "y", "z", "below_surface"], Number]


class Line(Table):
    start: Place = Field(alias="from")
    to: Place
    count: PointCount


class Arc(Table):
    """Points on a circle. Angles are in degrees, from the plane's first axis toward its second."""

    center: Place
    radius: Positive
    angles: Pair[Number]
    count: PointCount
    plane: Pair[AxisName] | None = None


class Disc(Table):
    center: Place
    diameter: Positive
    facing: Place


class Bowl(Table):
    apex: Place
    diameter: Positive
    curvature_radius: Positive
    facing: Place

    def model_post_init(self, context: Any) -> None:
        if self.diameter > 2 * self.curvature_radius:
            raise ValueError("its diameter is over twice its curvature_radius; correct one of them")


class Points(Table):
    at: Some[Place] | None = None
    line: Line | None = None
    arc: Arc | None = None
    disc: Disc | None = None
    bowl: Bowl | None = None
    points: Reference | None = None
    below_surface: Number | None = None

    def model_post_init(self, context: Any) -> None:
        self.exactly_one("at", "line", "arc", "disc", "bowl", "points")


class Signal(Table):
    amplitude: Number = 1.0
    delay: Number = 0.0


class Pulse(Table):
    """A pulse wavelet. Its default delay is long enough for it to start from zero."""

    kind: Literal["ricker", "gaussian", "step"]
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
    dt: Positive | None = None


def _wavelet_form(value: Any) -> str | None:
    if isinstance(value, dict):
        if "kind" not in value and {"file", "data"} & value.keys():
            return "<Samples>"
        kinds = {
            "ricker": Pulse,
            "gaussian": Pulse,
            "step": Pulse,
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
        '"ricker", "gaussian", "step", "tone_burst", "sine" and "chirp"',
    ),
    BareArray,
]


class Focus(Table):
    x: Number | None = None
    y: Number | None = None
    z: Number | None = None
    speed: Positive | None = None


class Tensor(Table):
    """A moment tensor. It is symmetric, so xz also sets zx."""

    xx: Number | None = None
    yy: Number | None = None
    zz: Number | None = None
    xy: Number | None = None
    xz: Number | None = None
    yz: Number | None = None


class Source(Points):
    kind: Literal["pressure", "force", "moment"] = "pressure"
    direction: Position | None = None
    tensor: Tensor | None = None
    wavelet: Wavelet
    delays: Some[Number] | None = None
    weights: Some[Number] | None = None
    focus: Focus | None = None

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        for kind, key, example in ("force", "direction", "z"), ("moment", "tensor", "xz"):
            if (self.kind == kind) != bool(self.given(key)):
                raise ValueError(
                    f'kind = "{kind}" and {key} go together, as in {key} = {{ {example} = 1.0 }}; '
                    "give both or neither"
                )


class Receiver(Points, Traces):
    moves: bool = False

    def model_post_init(self, context: Any) -> None:
        Points.model_post_init(self, context)
        Traces.model_post_init(self, context)


class Shots(Table):
    count: Annotated[Count, Field(le=10**6)] | None = None
    shift: Position = Field(default_factory=dict)
    aperture: dict[AxisName, Positive] | None = None

    def model_post_init(self, context: Any) -> None:
        if not self.count and (self.shift or not self.aperture):
            raise ValueError("count is missing; add it")
