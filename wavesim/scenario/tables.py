"""A whole scenario, with the tables about time and output."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from wavesim.scenario.base import (
    AxisName,
    Count,
    Index,
    List,
    Name,
    NotNegative,
    Number,
    Pair,
    Positive,
    Some,
    Table,
)
from wavesim.scenario.medium import Boundary, GridTable, Initial, Medium
from wavesim.scenario.survey import Receiver, Shots, Source


class Run(Table):
    precision: Literal["float32", "float64"] = "float32"


class Time(Table):
    duration: Positive | None = None
    steps: Count | None = None
    dt: Positive | None = None

    def model_post_init(self, context: Any) -> None:
        self.exactly_one("duration", "steps")


Extent = Annotated[
    Annotated[Number, Tag("<number>")] | Annotated[Pair[Number], Tag("<range>")],
    Discriminator(lambda value: "<range>" if hasattr(value, "__len__") else "<number>"),
]


class Snapshots(Table):
    name: Name = "main"
    every: Positive | None = None
    every_steps: Count | None = None
    times: Some[NotNegative] | None = None
    fields: Some[str] = Field(default_factory=lambda: ["p"])
    stride: Count = 1
    window: dict[AxisName, Extent] = Field(default_factory=dict)
    start: NotNegative | None = None
    stop: NotNegative | None = None
    shots: Some[Index] | None = None

    def model_post_init(self, context: Any) -> None:
        self.exactly_one("every", "every_steps", "times")


class Checkpoint(Table):
    every_steps: Count | None = None
    every_wall: Positive | None = None

    def model_post_init(self, context: Any) -> None:
        self.at_most_one("every_steps", "every_wall")


class Scenario(Table):
    run: Run = Run()
    grid: GridTable
    medium: Medium
    boundary: Boundary = Boundary()
    initial: Initial | None = None
    time: Time
    sources: List[Source] = Field(default_factory=list)
    receivers: List[Receiver] = Field(default_factory=list)
    shots: Shots | None = None
    snapshots: List[Snapshots] = Field(default_factory=list)
    checkpoint: Checkpoint = Checkpoint()
