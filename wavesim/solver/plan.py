"""The plan: the decisions about a run, as frozen data, made before anything is written."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wavesim.backends.base import Backend
from wavesim.errors import ScenarioError
from wavesim.inputs import InputRecord
from wavesim.quantities import size
from wavesim.scenario.base import ArrayReference
from wavesim.scenario.tables import Scenario
from wavesim.solver.stepper import Map, Snapshots, Stepper
from wavesim.split import ALONE, Split
from wavesim.store.contents import Contents
from wavesim.version import NUMERICS_VERSION

_LEAST_TRANSFER, _MOST_TRANSFER = 8 << 20, 2 << 30

# The decisions that affect results and do not follow from its scenario alone. They are stored
# with the result. A planner makes each with `setdefault`, so a resumed run repeats them.
Choices = dict[str, Any]


@dataclass(frozen=True)
class PlanOptions:
    stored_choices: Mapping[str, Any] | None = None  # those of a run that is being resumed
    ranks: int = 1  # that step different shots; all ranks of a split count as one
    split: Split = ALONE
    least_batch: int = 1  # the largest batch that has a checkpoint already
    interactive: bool = False  # for a Simulation: one shot, all of whose fields can be read and set
    live: bool = False  # whether its user sees the fields between steps, so that none is corrected
    find_limit: bool = False  # spend time on the CFL limit even where dt is far below it
    is_refined: bool = False  # halve the grid's spacing, and keep the model and the survey

    def first_choices(self) -> Choices:
        """Return the stored choices or, for a new run, only the present numerics version."""
        if self.stored_choices is None:
            return {"numerics": NUMERICS_VERSION}
        choices = {"numerics": 1, **self.stored_choices}
        if choices["numerics"] > NUMERICS_VERSION:
            raise ScenarioError(
                f"the run has numerics version {choices['numerics']}, and this wavesim knows up to "
                f"{NUMERICS_VERSION}; resume it with a newer wavesim"
            )
        return choices

    def batch_size(self, shots: int, most: int) -> int:
        """Return the size that splits the shots most evenly, in the fewest rounds of the ranks."""
        rounds = math.ceil(shots / (max(1 if self.interactive else most, 1) * self.ranks))
        return max(math.ceil(shots / (rounds * self.ranks)), min(self.least_batch, shots))


@dataclass(frozen=True)
class Memory:
    """The memory that a run needs, in bytes."""

    device: int  # all that the stepper holds
    state: int  # the part of that which a checkpoint saves
    transfer: int  # the staging buffer for output, on the device and again on the host
    pinned_result: bool = False  # whether output comes so fast that a result in memory is pinned
    setup: int = 0  # on the host, for the weights of points or for a preparation
    libraries: int = 0  # on a GPU's host, for the compiler or cuBLAS; they reuse what setup frees


@dataclass(frozen=True)
class Plan:
    scenario: Scenario  # with dt and the default outputs filled in
    choices: Choices
    inputs: InputRecord
    live_inputs: Sequence[ArrayReference]  # those that are read from their files during the run
    backend: str
    dt: float
    steps: int
    shots: int
    batch_size: int  # the most shots that are stepped together
    cells: int  # updated in one step of one shot
    snapshots: Sequence[Snapshots]
    maps: Sequence[Map]
    contents: Contents
    memory: Memory
    summary: Mapping[str, str]  # for `wavesim check` and the report
    warnings: Sequence[str]
    backend_reason: str
    prepared_bytes: int = field(default=0, kw_only=True)  # what `build` leaves in the run folder
    remarks: Sequence[str] = field(default=(), kw_only=True)  # which a run prints as it starts
    split: Split = field(default=ALONE, kw_only=True)  # its memory and arrays are this rank's

    @property
    def first_shots(self) -> Sequence[int]:
        """The shots at which a new batch must begin."""
        return [0]


@dataclass(frozen=True)
class Built:
    """A plan's stepper. Accuracy checks on the device may have revised the plan's choices."""

    stepper: Stepper
    choices: Choices
    warnings: Sequence[str] = ()
    seconds_for_powers: float = 0.0
    remarks: Sequence[str] = ()


class DoesNotFit(ScenarioError):
    """A grid is too large for its device, by the factor `excess`. More ranks might hold it."""

    excess = 1.0


def check_device_memory(key: str, needed: int, backend: Backend, split: Split | None = None) -> int:
    """Raise an error unless that many bytes fit on the device, and return how many are left.

    Only a grid gives its `split`, all of whose ranks then fail or pass together. Some of them may
    share a device.
    """
    own = backend.place, backend.free_memory(), needed
    ranks = (split or ALONE).allgather(own)
    totals = {place: sum(n for other, _, n in ranks if other == place) for place, *_ in ranks}
    spare = own[1] - totals[backend.place]
    devices = ((free, totals[place]) for place, free, _ in ranks)
    free, needed = min(devices, key=lambda pair: pair[0] - pair[1])
    if needed + _LEAST_TRANSFER <= free:
        return spare
    where = " on one device" * bool(split and split.size > 1)
    message = (
        f"{key}: the run needs {size(needed)} of memory{where}, and {size(free)} is free on the "
        f"{backend.name} back end; make it smaller, or use a larger device"
    )
    if not split:
        raise ScenarioError(message)
    error = DoesNotFit(f"{message}, or more MPI ranks with run.split")
    error.excess = needed / max(free, 1)
    raise error


def transfer_size(frame: int, spare: int) -> int:
    """Return room for two frames, so that one is written while the next is computed.

    With less, frames go in pieces, and the steps wait for the disk.
    """
    return max(min(2 * frame + _LEAST_TRANSFER, _MOST_TRANSFER, spare // 2), _LEAST_TRANSFER)
