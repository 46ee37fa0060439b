"""The two kinds of scenario."""

from typing import Annotated, Literal

from pydantic import Discriminator, Field, Tag

from wavesim.scenario.base import Count, List, Table
from wavesim.scenario.matrices import InitialState, Input, MatrixReceiver, OpenTime, Operator
from wavesim.scenario.medium import Automatic, Boundary, GridTable, Initial, Medium
from wavesim.scenario.outputs import Checkpoint, Map, Snapshots, Time
from wavesim.scenario.survey import Receiver, Shots, Source

Ranks = Annotated[
    Annotated[Count, Tag("<given>")] | Automatic,
    Discriminator(lambda value: "<auto>" if isinstance(value, str) else "<given>"),
]


class GridSettings(Table):
    precision: Literal["float32", "float64"] = "float32"
    check_energy: bool = True
    split: Ranks | None = None  # None is "auto", and keeps it out of a result


class GridTime(Time):
    dispersion_correction: bool | None = None


class Accuracy(Table):
    tolerance: Annotated[float, Field(ge=1e-5, le=1)] = 0.01

    @property
    def attainable(self) -> float:
        """Interpolation between the nodes errs by a few times 1e-4, however fine the grid is."""
        return max(self.tolerance, 6e-4)


class GridScenario(Table):
    run: GridSettings = GridSettings()
    grid: GridTable
    medium: Medium
    boundary: Boundary = Boundary()
    initial: Initial | None = None
    time: GridTime
    accuracy: Accuracy = Accuracy()
    sources: List[Source] = Field(default_factory=list)
    receivers: List[Receiver] = Field(default_factory=list)
    shots: Shots | None = None
    snapshots: List[Snapshots] = Field(default_factory=list)
    maps: List[Map] = Field(default_factory=list)
    checkpoint: Checkpoint = Checkpoint()


class MatrixSettings(Table):
    precision: Literal["float32", "float64", "complex64", "complex128"] | None = None


class MatrixScenario(Table):
    run: MatrixSettings = MatrixSettings()
    operator: Operator
    input: Input | None = None
    initial: InitialState = InitialState()
    time: OpenTime = OpenTime()
    receivers: List[MatrixReceiver] = Field(default_factory=list)
    snapshots: List[Snapshots] = Field(default_factory=list)
    maps: List[Map] = Field(default_factory=list)
    checkpoint: Checkpoint = Checkpoint()


Scenario = GridScenario | MatrixScenario
