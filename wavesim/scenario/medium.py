"""The tables of the grid, its medium, boundaries and initial fields."""

from collections.abc import Collection, Iterator
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag, model_validator

from wavesim.errors import raise_all
from wavesim.physics.equations import EQUATIONS, Equation, all_properties, make_equation
from wavesim.physics.grid import AbsorbingLayer, Axis, BoundaryKind, Damping, Grid
from wavesim.physics.stencils import Stencil
from wavesim.scenario.base import (
    AxisName,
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
from wavesim.scenario.properties import SPEED_KEYS, Properties, Wall, keys_of, optional_keys
from wavesim.scenario.regions import Region

Automatic = Annotated[Literal["auto"], Tag("<auto>")]


class GridTable(Table):
    shape: Annotated[dict[AxisName, Count], Field(min_length=1)] | None = None
    extent: Annotated[dict[AxisName, Pair[Number]], Field(min_length=1)] | None = None
    spacing: Annotated[
        Annotated[Spacing, Tag("<given>")] | Automatic,
        Discriminator(
            lambda value: "<auto>" if isinstance(value, str) and value == "auto" else "<given>"
        ),
    ]
    origin: Position = Field(default_factory=dict)
    order: Literal[2, 4, 6, 8, 10, 12, 14, 16, "auto"] = 8
    stencil: Literal["optimized", "taylor"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _automatic_order(cls, table: Any) -> Any:
        is_automatic = isinstance(table, dict) and str(table.get("spacing")) == "auto"
        return {"order": "auto"} | table if is_automatic else table

    def model_post_init(self, context: Any) -> None:
        self.exactly_one("shape", "extent")
        if self.extent and self.origin:
            raise ValueError("extent and origin exclude each other; keep one")
        if self.shape and self.spacing == "auto":
            raise ValueError(
                'spacing = "auto" needs extent in place of shape, such as { x = [0.0, 900.0] }'
            )
        for name, (low, high) in (self.extent or {}).items():
            if low >= high:
                raise ValueError(
                    f"extent.{name} runs from {low:g} to {high:g}; give the lower end first"
                )


class Medium(Properties):
    equation: Literal[*EQUATIONS] = next(iter(EQUATIONS))  # type: ignore[valid-type]
    reference_frequency: Positive | None = None
    sampling: Literal["average", "nodes"] | None = None
    shear_artefact: Literal["cancel", "taper", "keep"] | None = None
    regions: List[Region] = Field(default_factory=list)

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        raise_all(self._errors())

    def make_equation(self, needs: Collection[str] = ()) -> Equation:
        """Return the equation, with the options that any of the tables names."""
        named = {name for table in (self, *self.regions) for name in table.named}
        return make_equation(self.equation, named, needs)

    def _errors(self) -> Iterator[str]:
        """Yield the mismatches between the equation and the properties that are given."""
        equation = EQUATIONS[self.equation]
        tables = {"": self, **{f"regions.{k}.": table for k, table in enumerate(self.regions)}}
        named = {where + name: name for where, table in tables.items() for name in table.named}
        for key, name in named.items():
            if name not in keys_of(self.equation):
                other = next(other for other in EQUATIONS if name in keys_of(other))
                yield (
                    f"the {self.equation} equation does not use {key}; "
                    f'remove it, or set equation = "{other}"'
                )
        needed = [p.name for p in equation.properties if p.default is None]
        if missing := [name for name in needed if not self.sets(name)]:
            yield f"the {self.equation} equation needs {' and '.join(missing)}; add it"
        for where, table in tables.items() if "stiffness" in named.values() else ():
            if (given := table.given(*SPEED_KEYS)) and given[:2] != ["vp", "vs"]:
                yield f"{where}{given[0]} may lie over a stiffness, so it needs both vp and vs"
        is_anisotropic = not {"epsilon", "delta"}.isdisjoint(named.values())
        if self.shear_artefact and not (self.equation == "acoustic" and is_anisotropic):
            yield "shear_artefact does nothing without an anisotropic fluid; remove it"
        if self.reference_frequency and {*named.values()} <= {
            p.key for p in all_properties(self.equation)
        }:
            yield "reference_frequency does nothing without qp or attenuation; remove it"


Condition = Annotated[
    Annotated[BoundaryKind, Tag("<kind>")] | Annotated[Wall, Tag("<Wall>")],
    Discriminator(lambda value: "<Wall>" if isinstance(value, dict | Wall) else "<kind>"),
]


class Boundary(Table):
    default: Condition = "absorbing"
    x_min: Condition | None = None
    x_max: Condition | None = None
    y_min: Condition | None = None
    y_max: Condition | None = None
    z_min: Condition | None = None
    z_max: Condition | None = None
    absorbing_cells: Annotated[Count, Field(ge=2, le=1000)] = 20
    layer: AbsorbingLayer | None = None
    damping: Damping | None = None


_CUBE = Grid(tuple(Axis(name, 2, 1, 0) for name in "zyx"), Stencil(2))
_FIELDS = (name for equation in EQUATIONS.values() for name in equation.scheme(_CUBE, 0).initial)
# The fields of all equations in 3D. The planner checks that those given suit the scenario.
Initial = optional_keys("Initial", dict.fromkeys(_FIELDS, Reference))
