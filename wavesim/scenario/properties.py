"""The keys of a material, which are collected from the equations, and those of a wall."""

import itertools
from typing import Annotated, Any

from pydantic import Discriminator, Field, Tag, create_model

from wavesim.physics.equations import EQUATIONS, Equation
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
_SIGNS = {"positive": Positive, "non-negative": NotNegative, "any": Number}
_Quality = Annotated[float, Field(ge=0, allow_inf_nan=True)]


def keys_of(equation: Equation) -> dict[str, Any]:
    """Return the keys that an equation's medium may have, with the type of each."""
    numbers = {p.name: _SIGNS[p.sign] for p in equation.all_properties}
    numbers |= {q.name: _Quality for q in equation.quality_factors}
    keys = {key: Property[number] for key, number in numbers.items()}  # type: ignore[misc, valid-type]
    return keys | {q.attenuation: _Attenuation for q in equation.quality_factors}


def optional_keys(name: str, types: dict[str, Any]) -> Any:
    fields: Any = {key: (annotation | None, None) for key, annotation in types.items()}
    return create_model(name, __base__=Table, **fields)


_KEYS = {key: kind for equation in EQUATIONS.values() for key, kind in keys_of(equation).items()}
_PropertyKeys = optional_keys("PropertyKeys", _KEYS)


class Properties(_PropertyKeys):  # type: ignore[misc, valid-type]
    """The keys of all equations. `Medium` checks that those given suit its own equation."""

    @property
    def named(self) -> list[str]:
        return list(self.given(*_KEYS))

    def model_post_init(self, context: Any) -> None:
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
