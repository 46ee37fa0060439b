"""Times temporal blocking against single steps on the user's device, and caches the verdict.

The pipeline is sized for an H100. A GPU with less shared memory holds fewer of its warps, and one
with a large cache gains less from it, so either may be faster with single steps.
"""

import hashlib
import math
import time
from contextlib import suppress

import numpy as np

from wavesim.backends import host
from wavesim.backends.base import Backend, Unavailable
from wavesim.codegen import cuda, structs
from wavesim.codegen.program import Program

_STEPS = 16  # of one timing: an even number of passes
# The best of so many timings counts. They go on for long enough that an idle GPU raises its clock.
_FEWEST_TIMINGS, _LEAST_SECONDS = 4, 0.1
_MARGIN = 1.05  # for what the trial leaves out: sources and receivers slow temporal blocking down
_VERDICTS = "single steps\n", "temporal blocking\n"  # as a cached file gives them

_known: dict[str, bool] = {}  # which serves where the cache cannot be written


def blocking_wins(blocked: Program, single: Program, backend: Backend) -> bool:
    """Return whether a shot is clearly faster in the first of these batches than in the second."""
    name = _key(blocked, backend)
    path = host.cache_folder() / f"{name}.txt"
    if name not in _known:
        with suppress(OSError, ValueError):  # not there yet, or damaged
            _known[name] = bool(_VERDICTS.index(path.read_text()))
    if name not in _known:
        expected: tuple[type[Exception], ...] = Unavailable, *backend.failures
        try:
            _known[name] = _MARGIN * _seconds(blocked, backend) < _seconds(single, backend)
        except expected:  # if single steps fail too, the run reports that as it starts
            return False
        finally:
            backend.release_memory()
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(_VERDICTS[_known[name]])
    return _known[name]


def _key(blocked: Program, backend: Backend) -> str:
    """Grids and batches whose sizes round to the same power of two share a verdict."""
    cells = blocked.layout.grid.cells
    sizes = [round(math.log2(count)) for count in (cells, cells * blocked.layout.shots)]
    key = repr((backend.device, sizes, cuda.strips_source(blocked)))
    return hashlib.sha256(key.encode()).hexdigest()[:32]


def _seconds(program: Program, backend: Backend) -> float:
    """Return the time for `_STEPS` steps of one shot, on arrays of zeros and without points."""
    xp, shots, dtype = backend.xp, program.layout.shots, program.layout.dtype
    backend.release_memory()
    kernels, no_points = backend.compile(program), np.zeros(0, np.int64)
    kernels.set_points(shots, no_points, no_points)
    first = {name: xp.zeros(shape, dtype) for name, shape in program.shapes.items()}
    first["map_weights"][:-1] = 1
    second = {name: xp.zeros_like(first[name]) for name in program.double_buffered}
    here, there = ({name: backend.address(held[name]) for name in held} for held in (first, second))
    masks = xp.zeros((program.mask_words, 2), np.uint32)
    members = dict.fromkeys(("any_points", "cut_masks"), backend.address(masks))
    arrays = structs.pack_arrays(program, here, there, **members)

    timings: list[float] = []
    while len(timings) < _FEWEST_TIMINGS or sum(timings[1:]) < _LEAST_SECONDS:
        start = time.perf_counter()
        kernels.run_steps(arrays, [], shots, range(_STEPS))
        backend.fence()()
        timings.append(time.perf_counter() - start)
    return min(timings) / shots
