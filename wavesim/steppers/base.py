"""What the driver and the outputs ask of a stepper, whatever it simulates."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from wavesim.arrays import Array, DeviceArray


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
    longest_burst: int  # the most steps whose traces it can hold

    def start(self, shots: range) -> None:
        """Goes to step zero of these shots."""

    def restore(self, shots: range, step: int, state: Mapping[str, Array]) -> None:
        """Goes to where it was when it showed `state`, on this device or another."""

    def advance(self, to: int) -> None: ...

    def field(self, name: str) -> DeviceArray:
        """As (shot, ...), without absorbing cells."""

    def traces(self) -> list[Recorded]:
        """What the last `start` or `advance` recorded."""

    def state(self) -> dict[str, DeviceArray]: ...

    def is_finite(self) -> bool:
        """Waits for the device."""
