"""The tables that describe sources, receivers and shots."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag, model_validator

from wavesim.arrays import is_labelled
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
    T,
    Table,
)
from wavesim.scenario.outputs import Traces

PointCount = Annotated[Count, Field(le=10**7)]
Place = dict[Literal["x", "y", "z", "below_surface"], Number]
OneOrTwo = Annotated[Some[T], Field(max_length=2)]


def _is_reference(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    is_nested = isinstance(first, list) or getattr(first, "ndim", 0) > 0
    is_array = getattr(value, "ndim", 0) > 1 or is_labelled(value)
    return isinstance(value, dict | ArrayReference) or is_nested or is_array


ListOrReference = Annotated[
    Annotated[Some[T], Tag("<list>")] | Annotated[Reference, Tag("<ArrayReference>")],
    Discriminator(lambda value: "<ArrayReference>" if _is_reference(value) else "<list>"),
]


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


class Rectangle(Table):
    center: Place
    size: OneOrTwo[Positive]
    facing: Place
    along: Position | None = None  # the direction of the first size


class TransducerArray(Rectangle):
    """`size` is that of each element."""

    kind: Literal["linear", "curved", "matrix"]
    count: OneOrTwo[Annotated[Count, Field(le=10**5)]]
    pitch: OneOrTwo[Positive]
    radius: Positive | None = None

    def model_post_init(self, context: Any) -> None:
        if (self.kind == "curved") != bool(self.radius):
            raise ValueError('kind = "curved" and radius go together; give both or neither')
        if self.kind != "matrix" and len(self.count + self.pitch) > 2:
            raise ValueError('only kind = "matrix" has two counts or pitches; give one of each')


class Fiber(Table):
    path: ListOrReference[Place]
    spacing: Positive
    gauge_length: Positive


class Points(Table):
    at: Some[Place] | None = None
    line: Line | None = None
    arc: Arc | None = None
    disc: Disc | None = None
    bowl: Bowl | None = None
    rectangle: Rectangle | None = None
    array: TransducerArray | None = None
    points: Reference | None = None
    below_surface: Number | None = None


SURFACES = "disc", "bowl", "rectangle", "array"
_FORMS = "at", "line", "arc", *SURFACES, "points"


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


class Mechanism(Table):
    """A double couple, in degrees."""

    strike: Number
    dip: Number
    rake: Number


Angle = Annotated[float, Field(gt=-90, lt=90)]
Foci = Annotated[
    Annotated[Focus, Tag("<Focus>")] | Annotated[Some[Focus], Tag("<list>")],
    Discriminator(lambda value: "<Focus>" if isinstance(value, dict | Focus) else "<list>"),
]


class Source(Points):
    kind: Literal["pressure", "force", "moment"] = "pressure"
    direction: Position | None = None
    tensor: Tensor | None = None
    mechanism: Mechanism | None = None
    wavelet: Wavelet | None = None
    time_reversal: ArrayReference | None = None
    delays: ListOrReference[Number] | None = None
    weights: ListOrReference[Number] | None = None
    apodisation: Literal["hann", "hamming"] | None = None
    focus: Foci | None = None
    steer: Some[OneOrTwo[Angle]] | None = None

    def model_post_init(self, context: Any) -> None:
        self.exactly_one(*_FORMS, "time_reversal")
        self.exactly_one("wavelet", "time_reversal")
        self.at_most_one("tensor", "mechanism")
        self.at_most_one("focus", "steer")
        self.at_most_one("below_surface", "time_reversal")
        if self.time_reversal and (self.kind != "pressure" or not self.time_reversal.file):
            raise ValueError("time_reversal makes pressure sources from the file of a result")
        if (keys := self.given("steer", "apodisation")) and not self.array:
            raise ValueError(f"{keys[0]} is for an array; remove it")
        options = ("force", ["direction"], "z"), ("moment", ["tensor", "mechanism"], "xz")
        for kind, (key, *others), example in options:
            is_given = bool(self.given(key, *others))
            if is_given != (self.kind == kind) and (is_given or not self.points):
                raise ValueError(
                    f'kind = "{kind}" and {key} go together, as in {key} = {{ {example} = 1.0 }}; '
                    "give both or neither"
                )

    @property
    def beams(self) -> int | None:
        """The number of shots that its steering angles or its list of foci ask for."""
        listed = self.steer or self.focus
        return len(listed) if isinstance(listed, list) else None


class Receiver(Points, Traces):
    fiber: Fiber | None = None
    moves: bool = False
    average: bool | None = None
    direction: Position | None = None

    @model_validator(mode="before")
    @classmethod
    def _default_field(cls, table: Any) -> Any:
        defaults = {"fiber": "strain_rate", "direction": "v_along"}
        found = [v for k, v in defaults.items() if isinstance(table, dict) and k in table]
        return {"fields": found[:1]} | table if found else table

    def model_post_init(self, context: Any) -> None:
        self.exactly_one(*_FORMS, "fiber")
        self.at_most_one("fiber", "average")
        Traces.model_post_init(self, context)
        fields = self.fields or []
        if (fields != ["strain_rate"]) if self.fiber else "strain_rate" in fields:
            raise ValueError("a fiber records strain_rate alone, and no other points do")
        if bool(self.direction) != ("v_along" in fields) and (self.direction or not self.points):
            raise ValueError("direction and the field v_along go together; give both or neither")


class Shots(Table):
    count: Annotated[Count, Field(le=10**6)] | None = None
    shift: Position = Field(default_factory=dict)
    aperture: dict[AxisName, Positive] | None = None

    def model_post_init(self, context: Any) -> None:
        if not self.count and (self.shift or not self.aperture):
            raise ValueError("count is missing; add it")
