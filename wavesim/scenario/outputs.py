"""The tables for time, checkpoints and outputs, which grid and matrix scenarios share."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag, model_validator

from wavesim.scenario.base import (
    Count,
    Index,
    Name,
    NotNegative,
    Number,
    Pair,
    Positive,
    Some,
    Table,
)


class Time(Table):
    duration: Positive | None = None
    steps: Count | None = None
    dt: Positive | None = None

    def model_post_init(self, context: Any) -> None:
        self.exactly_one("duration", "steps")


class Checkpoint(Table):
    every_steps: Count | None = None
    every_wall: Positive | None = None

    def model_post_init(self, context: Any) -> None:
        self.at_most_one("every_steps", "every_wall")


class Output(Table):
    name: Name = "main"
    fields: Some[str] | None = None  # the planner fills in the default field


class Traces(Output):
    every: Positive | None = None
    every_steps: Count | None = None
    sample_rate: Positive | None = None

    def model_post_init(self, context: Any) -> None:
        self.at_most_one("every", "every_steps", "sample_rate")

    @property
    def interval(self) -> float | None:
        """The sample interval in seconds, or None unless `every` or `sample_rate` gives it."""
        return 1 / self.sample_rate if self.sample_rate else self.every


Extent = Annotated[
    Annotated[Number, Tag("<number>")] | Annotated[Pair[Number], Tag("<range>")],
    Discriminator(lambda value: "<range>" if hasattr(value, "__len__") else "<number>"),
]


class Area(Output):
    stride: Count = 1
    window: dict[str, Extent] = Field(default_factory=dict)
    start: NotNegative | None = None
    stop: NotNegative | None = None
    shots: Some[Index] | None = None


class Snapshots(Area):
    every: Positive | None = None
    every_steps: Count | None = None
    times: Some[NotNegative] | None = None

    def model_post_init(self, context: Any) -> None:
        self.exactly_one("every", "every_steps", "times")


EXPOSURES = "intensity", "heating"  # the kinds of map that are also the names of their fields
_KINDS = "peak", "peak_positive", "peak_negative", "rms", "spectrum", *EXPOSURES


class Map(Area):
    kind: Literal[*_KINDS]  # type: ignore[valid-type]
    frequencies: Some[Number] | None = None

    @model_validator(mode="before")
    @classmethod
    def _named_for_its_kind(cls, table: Any) -> Any:
        if not (isinstance(table, dict) and (kind := str(table.get("kind"))) in _KINDS):
            return table
        return {"name": kind} | ({"fields": [kind]} if kind in EXPOSURES else {}) | table

    def model_post_init(self, context: Any) -> None:
        if (self.kind == "spectrum") != bool(self.frequencies):
            raise ValueError('frequencies and kind = "spectrum" go together; give both or neither')
