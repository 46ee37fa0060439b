"""The plan of a matrix run: the data that the planner hands to the stepper.

A matrix run computes consecutive states together, in *time blocks*.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Array, DeviceArray, Matrix
from wavesim.matrix.layout import Field, Readout
from wavesim.matrix.methods import Rule
from wavesim.matrix.system import System
from wavesim.scenario.tables import MatrixScenario
from wavesim.solver.plan import Plan
from wavesim.solver.preparation import Effort


@dataclass(frozen=True)
class BlockPlan:
    width: int  # of the vectors in a block
    rows: Array | None  # the rows of the state that they hold, before C x; None for all
    steps: Array | None  # the steps that the blocks hold; None for all
    length: int  # the states in a block
    per_product: int  # the states that one product yields: all of a block, or one
    panel_rows: int | None  # set if the matrix does not fit, and passes through in row panels
    u: DeviceArray | None  # (time, shot or one for all, input)
    initial: Array | None  # (shot or one for all, row)
    bytes: int
    carry_bytes: int
    description: str  # the choice of length, and its reason

    def readout(self, of_state: Readout) -> Readout:
        """Return it with the columns at which a block's vectors hold those of the state."""
        if self.rows is None:
            return of_state
        return of_state._replace(columns=self.rows.searchsorted(of_state.columns))


@dataclass(frozen=True)
class RecurrencePlan(BlockPlan):
    rule: Rule
    dtype: np.dtype  # of the steps, which may be wider than that of the results
    power_precisions: Sequence[np.dtype]  # in which to try the matrix power, in this order
    plain_length: int  # of a block of single steps, should the power be inaccurate in all
    effort: Effort | None  # of preparing the rule
    power_effort: Effort | None  # on the CPU; a GPU forms a power about as fast as it reads one


@dataclass(frozen=True)
class SynthesisPlan(BlockPlan):
    A: Matrix
    accumulate: bool
    tensor_cores: bool  # whether to try them


@dataclass(frozen=True)
class TraceSelection:
    """Traces that are `matrix` times the leading entries of a block's vectors."""

    name: str
    field: str
    matrix: Matrix
    every_steps: int
    feedthrough: Matrix | None = None  # which multiplies the input


@dataclass(frozen=True)
class MatrixPlan(Plan):
    scenario: MatrixScenario
    system: System
    form: str
    dtype: np.dtype
    # Traces and maps read the blocks called "state", which hold every step. Snapshots read those
    # called "frames", if there are any.
    blocks: Mapping[str, RecurrencePlan | SynthesisPlan]
    fields: Mapping[str, Field]
    traces: Sequence[TraceSelection]
    # These are by the request's name and the field, and their columns are those of the blocks.
    map_readouts: Mapping[tuple[str, str], Readout]
    frame_readouts: Mapping[tuple[str, str], Readout]
    frames_at_once: Mapping[str, int]  # in one product with a basis, by the request's name
    basis_panel_rows: int | None  # set if the basis does not fit the device
