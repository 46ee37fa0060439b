"""Whether a run fits in memory."""

from wavesim.backends import host
from wavesim.backends.base import Backend
from wavesim.errors import ScenarioError
from wavesim.quantities import size

_LEAST_TRANSFER, _MOST_TRANSFER = 8 << 20, 2 << 30


def check_memory(key: str, needed: int, backend: Backend) -> int:
    """Returns what is left."""
    free = backend.free_memory()
    if needed + _LEAST_TRANSFER > free:
        raise ScenarioError(
            f"{key}: the run needs {size(needed)} of memory, and {size(free)} is free on the "
            f"{backend.name} back end; make it smaller, or use a larger device"
        )
    return free - needed


def check_host_memory(key: str, needed: int) -> None:
    if needed > (free := host.free_memory()):
        raise ScenarioError(
            f"{key}: preparing the run takes {size(needed)} of this computer's memory, and "
            f"{size(free)} is free; make it smaller or shorter"
        )


def transfer_size(frame: int, spare: int) -> int:
    """Room for two sets of frames, so that one is written while the next is computed.

    With less, frames go in pieces, and the steps wait for the disk.
    """
    wanted = min(2 * frame + _LEAST_TRANSFER, _MOST_TRANSFER, spare // 2)
    return max(wanted, _LEAST_TRANSFER)
