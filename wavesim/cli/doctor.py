"""`wavesim doctor`: runs a small case with a known answer on each back end."""

import platform
from importlib.metadata import version
from importlib.util import find_spec

import numpy as np

from wavesim import api, backends
from wavesim.backends import nvidia
from wavesim.backends.base import Unavailable
from wavesim.cli.reports import print_table
from wavesim.errors import RunError, ScenarioError
from wavesim.physics.wavelets import Ricker
from wavesim.quantities import size
from wavesim.simulation import BackendName
from wavesim.version import __version__

_SPEED, _DISTANCE, _FREQUENCY, _DELAY = 1500.0, 105.0, 10.0, 0.15
_SCENARIO = {
    "grid": {"shape": {"x": 24, "y": 12, "z": 12}, "spacing": 10.0},
    "medium": {"vp": _SPEED},
    "boundary": {"absorbing_cells": 12},
    "time": {"duration": 0.35},
    "sources": [
        {
            "at": {"x": 50.0, "y": 55.0, "z": 55.0},
            "wavelet": {"kind": "ricker", "frequency": _FREQUENCY, "delay": _DELAY},
        }
    ],
    "receivers": [{"at": {"x": 50.0 + _DISTANCE, "y": 55.0, "z": 55.0}}],
}


def examine() -> bool:
    """Print the findings, and return whether a back end works and none that is installed fails."""
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "h5py"))
    rows = {"wavesim": f"{__version__} on Python {platform.python_version()}; {libraries}"}
    verdicts = []
    names: tuple[BackendName, ...] = "cpu", "cuda"
    for name in names:
        try:
            backend = backends.load(name)
            misfit = _misfit(name)
            verdicts.append(misfit < 0.005)
            rows[name] = (
                f"{'works' if verdicts[-1] else 'WRONG'}: {backend.device}, "
                f"{size(backend.free_memory())} free; {misfit:.2%} from the analytical solution"
            )
        except Unavailable as why:
            rows[name] = f"not available: {why}"
            if name == "cuda" and not nvidia.fitting_extra() and not find_spec("cupy"):
                rows[name] += "; with a GPU, install its driver and the extra cuda12 or cuda13"
        except (ScenarioError, RunError) as error:
            verdicts.append(False)
            rows[name] = f"BROKEN: {error}"
    print_table(rows)
    return bool(verdicts) and all(verdicts)


def _misfit(backend: BackendName) -> float:
    trace = api.run(_SCENARIO, backend=backend, quiet=True).traces["main"]["p"]
    retarded = trace.coords["time"] - _DELAY - _DISTANCE / _SPEED
    exact = Ricker(_FREQUENCY).at(retarded) / (4 * np.pi * _DISTANCE)
    return float(np.linalg.norm(trace[0, :, 0] - exact) / np.linalg.norm(exact))
