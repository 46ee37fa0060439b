"""The tables that describe space: the grid, the medium and its faces."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from wavesim.physics.grid import Face
from wavesim.scenario.base import (
    ArrayReference,
    AxisName,
    BareArray,
    Count,
    List,
    Number,
    Pair,
    Position,
    Positive,
    Reference,
    Spacing,
    Table,
)


class GridTable(Table):
    shape: Annotated[dict[AxisName, Count], Field(min_length=1)]
    spacing: Spacing
    origin: Position = Field(default_factory=dict)
    order: Literal[2, 4, 6, 8, 10, 12, 14, 16] = 8


class Gradient(Table):
    """value + gradient · position"""

    value: Number
    gradient: Position = Field(default_factory=dict)


def _form(value: Any) -> str:
    if not isinstance(value, dict):
        return "<number>" if isinstance(value, int | float) else f"<{type(value).__name__}>"
    return "<Gradient>" if {"value", "gradient"} & value.keys() else "<ArrayReference>"


Property = Annotated[
    Annotated[Positive, Tag("<number>")]
    | Annotated[Gradient, Tag("<Gradient>")]
    | Annotated[ArrayReference, Tag("<ArrayReference>")],
    Discriminator(
        _form,
        custom_error_type="property",
        custom_error_message="must be a number, { value, gradient } or { file, axes }",
    ),
    BareArray,
]


class Box(Table):
    kind: Literal["box"]
    bounds: dict[AxisName, Pair[Number]]
    vp: Property


class Ellipsoid(Table):
    kind: Literal["ellipsoid"]
    center: Position
    radii: Spacing
    vp: Property


class Layer(Table):
    kind: Literal["layer"]
    top: Number | None = None
    bottom: Number | None = None
    dip: dict[AxisName, Annotated[float, Field(gt=-90, lt=90)]] = Field(default_factory=dict)
    vp: Property

    def model_post_init(self, context: Any) -> None:
        if not self.given("top", "bottom"):
            raise ValueError("needs a top, a bottom or both")


Region = Annotated[Box | Ellipsoid | Layer, Field(discriminator="kind")]


class Medium(Table):
    equation: Literal["scalar"] = "scalar"
    vp: Property
    regions: List[Region] = Field(default_factory=list)


class Boundary(Table):
    default: Face = "absorbing"
    x_min: Face | None = None
    x_max: Face | None = None
    y_min: Face | None = None
    y_max: Face | None = None
    z_min: Face | None = None
    z_max: Face | None = None
    absorbing_cells: Annotated[Count, Field(ge=2, le=1000)] = 20


class Initial(Table):
    p: Reference
