"""Grid cases, beside whichever peers are installed.

Every case is order 8 in float32 on a random model, with 20 absorbing cells on each face, one
source, and a receiver on every fourth node of one line. wavesim starts from a random field, so
it gains nothing on zeros. The time of a step is the difference between a long and a short run,
each the best of a few, which leaves set-up out. Cells include the absorbing layers.
"""

import math
import time
from dataclasses import dataclass

import numpy as np
from peers import CELLS, DT, FREQUENCY, ORDER, PEERS, SPACING

import wavesim


@dataclass(frozen=True)
class Case:
    shape: tuple  # slowest axis first
    steps: int
    shots: int = 1

    @property
    def cells(self):
        return self.shots * math.prod(n + 2 * CELLS for n in self.shape)

    @property
    def source(self):
        return [n // 2 for n in self.shape]

    @property
    def receivers(self):
        return [[2, *self.source[1:-1], x] for x in range(0, self.shape[-1], 4)]


CASES = {
    "cuda": {
        "line2d": Case((400, 2001), 10001),
        "survey2d": Case((751, 2301), 1200, shots=32),
        "large2d": Case((8192, 8192), 1500),
        "large3d": Case((512, 512, 512), 800),
    },
    "cpu": {
        "line2d": Case((400, 2001), 1500),
        "cube3d": Case((256, 256, 256), 80),
    },
}


def wavesim_run(case, vp, backend):
    axes = {2: ["z", "x"], 3: ["z", "y", "x"]}[vp.ndim]
    noise = np.random.default_rng(1).random(case.shape, np.float32)

    def position(node):
        return {axis: SPACING * index for axis, index in zip(axes, node, strict=True)}

    scenario = {
        "grid": {
            "shape": dict(zip(axes, case.shape, strict=True)),
            "spacing": SPACING,
            "order": ORDER,
        },
        "medium": {"vp": {"data": vp, "axes": axes}},
        "boundary": {"absorbing_cells": CELLS},
        "initial": {"p": {"data": noise, "axes": axes}},
        "sources": [
            {"at": position(case.source), "wavelet": {"kind": "ricker", "frequency": FREQUENCY}}
        ],
        "receivers": [{"at": [position(node) for node in case.receivers]}],
        "shots": {"count": case.shots},
    }
    return lambda steps: wavesim.run(
        scenario | {"time": {"steps": steps, "dt": DT}}, backend=backend, quiet=True
    )


def seconds_per_step(run, steps, repeats):
    def best(count):
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            run(count)
            times.append(time.perf_counter() - start)
        return min(times)

    short = steps // 5
    run(short)  # compiles
    return (best(steps) - best(short)) / (steps - short)


def measure(name, backend, repeats):
    """Yields the solver, its seconds a step, and a remark; wavesim comes first."""
    case = CASES[backend][name]
    vp = 2000 + 1000 * np.random.default_rng(0).random(case.shape, np.float32)
    for solver, prepare in ({"wavesim": wavesim_run} | PEERS).items():
        try:
            run = prepare(case, vp, backend)
        except ModuleNotFoundError:
            continue
        if run:
            step = seconds_per_step(run, case.steps, repeats)
            yield solver, step, f"{case.cells / step / 1e9:.3g} Gcell/s"
