"""The base class of scenario tables, and the types of their values."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
)

from wavesim.arrays import is_labelled


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)

    def given(self, *keys: str) -> list[str]:
        return [key for key in keys if getattr(self, key) is not None]

    def at_most_one(self, *keys: str) -> None:
        if len(given := self.given(*keys)) > 1:
            raise ValueError(f"{' and '.join(given)} exclude each other; keep one")

    def exactly_one(self, *keys: str) -> None:
        self.at_most_one(*keys)
        if not self.given(*keys):
            raise ValueError(f"needs one of {', '.join(keys)}")


def _to_int(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _check_not_tiny(value: float) -> float:
    if value < 1 / LIMIT:
        raise ValueError(f"{value:g} is too small to compute with")
    return value


def _to_list(value: Any) -> Any:
    """Convert an array, a range or a single value to a list."""
    if is_labelled(value) and hasattr(value, "attrs"):  # a DataArray
        if (unit := value.attrs.get("units")) not in (None, "", "1", "m", "s", "Hz"):
            raise ValueError(f"is in {unit}, which is not converted here; give plain numbers")
        value = value.to_numpy()
        if value.dtype.kind in "mM":
            raise ValueError(f"holds {value.dtype} values; give numbers, in seconds")
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, list | range) else [value]


T = TypeVar("T")
List = Annotated[list[T], BeforeValidator(_to_list)]
Some = Annotated[list[T], Field(min_length=1), BeforeValidator(_to_list)]
Pair = Annotated[list[T], Field(min_length=2, max_length=2), BeforeValidator(_to_list)]

LIMIT = 1e30  # physical values lie between 1 / LIMIT and LIMIT in magnitude, or are zero
Number = Annotated[float, Field(ge=-LIMIT, le=LIMIT)]
Positive = Annotated[float, Field(gt=0, le=LIMIT), AfterValidator(_check_not_tiny)]
NotNegative = Annotated[float, Field(ge=0, le=LIMIT)]
Count = Annotated[int, Field(ge=1, le=2**31 - 1024), BeforeValidator(_to_int)]
Index = Annotated[int, Field(ge=0, lt=2**31), BeforeValidator(_to_int)]
Name = Annotated[str, Field(pattern=r"^\w[\w .+-]*$", max_length=64)]

AxisName = Literal["x", "y", "z"]
Position = dict[AxisName, Number]

# The tags of a union are in angle brackets, so that error messages can leave them out of keys.
Spacing = Annotated[
    Annotated[Positive, Tag("<number>")] | Annotated[dict[AxisName, Positive], Tag("<axes>")],
    Discriminator(lambda value: "<axes>" if isinstance(value, dict) else "<number>"),
]


class ArrayReference(Table):
    file: str | None = None
    data: Any = None
    key: str | None = None
    axes: Some[str] | None = None
    dtype: str | None = None
    shape: dict[str, Count] | None = None
    unit: str | None = None
    spacing: Spacing | None = None
    origin: Position | None = None

    def model_post_init(self, context: Any) -> None:
        if self.file is None and self.data is None:
            raise ValueError('needs a file, as in { file = "name.npy" }')
        self.at_most_one("file", "data")


def _to_reference(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError(f'is text; write a number without quotes, or {{ file = "{value}" }}')
    return {"data": value} if hasattr(value, "shape") or isinstance(value, list) else value


BareArray = BeforeValidator(_to_reference)
Reference = Annotated[ArrayReference, BareArray]


def numbered(key: str, tables: Iterable[T]) -> dict[str, T]:
    """Return the tables of a list under the keys that messages use, such as sources.0."""
    return {f"{key}.{number}": table for number, table in enumerate(tables)}
