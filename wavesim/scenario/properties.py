"""The keys of a material, which are collected from the equations, and those of a wall."""

import functools
import itertools
from collections import defaultdict
from typing import Annotated, Any

from pydantic import Discriminator, Field, Tag, create_model

from wavesim.physics.anisotropy import THOMSEN
from wavesim.physics.equations import EQUATIONS, all_properties
from wavesim.physics.stiffness import CONSTANTS
from wavesim.scenario.base import (
    ArrayReference,
    BareArray,
    NotNegative,
    Number,
    Position,
    Positive,
    Some,
    T,
    Table,
)


class Gradient(Table):
    """value + gradient · position"""

    value: Number
    gradient: Position = Field(default_factory=dict)
    unit: str | None = None


def _form(value: Any) -> str:
    if isinstance(value, Gradient | ArrayReference):
        return "<Gradient>" if isinstance(value, Gradient) else "<ArrayReference>"
    if not isinstance(value, dict):
        return "<number>" if isinstance(value, int | float) else "<other>"
    return "<Gradient>" if {"value", "gradient"} & value.keys() else "<ArrayReference>"


_FORMS = Discriminator(
    _form,
    custom_error_type="property",
    custom_error_message="must be a number, { value, gradient } or { file, axes }",
)
Property = Annotated[
    Annotated[T, Tag("<number>")]
    | Annotated[Gradient, Tag("<Gradient>")]
    | Annotated[ArrayReference, Tag("<ArrayReference>")],
    _FORMS,
    BareArray,
]
_Power = Annotated[float, Field(ge=0, le=2)] | None  # of frequency


class PowerGradient(Gradient):
    power: _Power = None


class PowerArray(ArrayReference):
    power: _Power = None


_Attenuation = Annotated[
    Annotated[NotNegative, Tag("<number>")]
    | Annotated[PowerGradient, Tag("<Gradient>")]
    | Annotated[PowerArray, Tag("<ArrayReference>")],
    _FORMS,
    BareArray,
]
SPEED_KEYS = "vp", "vs", *(p.name for p in THOMSEN)  # for which a stiffness stands
_SIGNS = {"positive": Positive, "non-negative": NotNegative, "any": Number}
_Quality = Annotated[float, Field(ge=0, allow_inf_nan=True)]


def optional_keys(name: str, types: dict[str, Any]) -> Any:
    fields: Any = {key: (annotation | None, None) for key, annotation in types.items()}
    return create_model(name, __base__=Table, **fields)


def _property(number: Any) -> Any:
    return Property[number]  # type: ignore[misc]


@functools.cache
def keys_of(equation: str) -> dict[str, Any]:
    """Return the keys that an equation's medium may have, with the type of each."""
    tables: dict[str, dict[str, Any]] = defaultdict(dict)
    for p in all_properties(equation):
        tables[p.table][p.name] = _property(_SIGNS[p.sign])
    keys = tables.pop("")
    for q in EQUATIONS[equation].quality_factors:
        keys |= {q.name: _property(_Quality), q.attenuation: _Attenuation}
    return keys | {key: optional_keys(key.title(), inner) for key, inner in tables.items()}


_KEYS = {key: kind for equation in EQUATIONS for key, kind in keys_of(equation).items()}
_PropertyKeys = optional_keys("PropertyKeys", _KEYS)


class Properties(_PropertyKeys):  # type: ignore[misc, valid-type]
    """The keys of all equations. `Medium` checks that those given suit its own equation."""

    @property
    def named(self) -> list[str]:
        return list(self.given(*_KEYS))

    def sets(self, name: str) -> bool:
        """A stiffness stands for the speeds, and speeds take the place of any stiffness."""
        if name in CONSTANTS:
            return bool(self.given("stiffness", "vp"))
        return bool(self.given(name, *["stiffness"] * (name in ("vp", "vs"))))

    def model_post_init(self, context: Any) -> None:
        for other in SPEED_KEYS:
            self.at_most_one("stiffness", other)
        for equation in EQUATIONS.values():
            for quality in equation.quality_factors:
                self.at_most_one(quality.name, quality.attenuation)


class Wall(Table):
    """A locally reacting surface. `absorption` is the share of energy lost at normal incidence."""

    absorption: Some[Annotated[float, Field(ge=0, le=1)]] | None = None
    bands: Some[Positive] | None = None
    impedance: Positive | None = None

    def model_post_init(self, context: Any) -> None:
        self.exactly_one("absorption", "impedance")
        self.at_most_one("impedance", "bands")
        if len(self.absorption or [0]) != len(self.bands or [0]):
            raise ValueError("needs one frequency in bands for each value in absorption")
        if any(low >= high for low, high in itertools.pairwise(self.bands or ())):
            raise ValueError("its bands must be in ascending order; sort them, with absorption")
