"""What the driver and the outputs ask of a stepper, whatever it simulates."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from wavesim.arrays import Array, DeviceArray
from wavesim.steppers.requests import Frames, Map


class Recorded(NamedTuple):
    """Trace samples that are still on the device."""

    receivers: str
    field: str
    first: int  # the number of the first sample
    samples: DeviceArray  # (shot, time, receiver)


class Stepper(Protocol):
    """Runs one group of shots at a time. Arrays that it shows are valid until it advances."""

    shots: range
    step: int
    since: int  # the step before the last `advance`; -1 after `start`
    longest_burst: int  # the most steps whose traces it can hold
    blow_up_cause: str

    def start(self, shots: range) -> None:
        """Goes to step zero of these shots."""

    def restore(self, shots: range, step: int, state: Mapping[str, Array]) -> None:
        """Goes to where it was when it showed `state`, on this device or another."""

    def advance(self, to: int) -> None: ...

    def block_end(self, step: int) -> int:
        """The first end of a time block at or after `step`. Stopping earlier saves no work."""

    def shows_until(self, step: int) -> int:
        """How far it may advance and still show the frame of `step`."""

    def frames(self, request: Frames, field: str, steps: Array) -> DeviceArray:
        """As (shot, time, ...), for steps since the last `advance` began."""

    def map_sums(self, request: Map, field: str) -> DeviceArray:
        """As (shot, plane, ...), up to the present step."""

    def traces(self) -> list[Recorded]:
        """What the last `start` or `advance` recorded."""

    def state(self) -> dict[str, DeviceArray]: ...

    def is_finite(self) -> bool:
        """Waits for the device."""


@dataclass(frozen=True)
class Prepared:
    """A stepper, and what was only learned in making it."""

    stepper: Stepper
    choices: Mapping[str, Any] = dataclasses.field(
        default_factory=dict
    )  # those that a resume must repeat
    warnings: Sequence[str] = ()
    seconds: float = 0.0  # spent on work that only time blocks need
