"""Time-steps wavefields on a GPU or CPU, streams them to HDF5, and resumes with the same bytes.

The names here are the whole public API.
"""

from typing import TYPE_CHECKING, Any

from wavesim.errors import RunError, ScenarioError
from wavesim.version import __version__

if TYPE_CHECKING:
    from wavesim.api import Result, Simulation, check, load, open, reduce, resume, run

__all__ = [
    "Result",
    "RunError",
    "ScenarioError",
    "Simulation",
    "__version__",
    "check",
    "load",
    "open",
    "reduce",
    "resume",
    "run",
]


def __getattr__(name: str) -> Any:
    """Load the API on first use, so that `wavesim --help` need not."""
    if name not in __all__:
        raise AttributeError(f"module 'wavesim' has no attribute {name!r}")
    from wavesim import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
