"""Grid cases, beside whichever peers are installed.

Every case is order 8 in float32 on a random model, with 20 absorbing cells on each boundary, one
source, and a receiver on every fourth node of one line. wavesim starts from a random field, so
it gains nothing on zeros. The time of a step is the difference between a long and a short run,
each the best of a few, which leaves set-up out. wavesim's runs are parts of one Simulation, since
its planning takes seconds on large grids, and varies by as much as the steps take. A survey's
are whole runs. Cells include the absorbing layers.
"""

import functools
import importlib
import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from peers import CELLS, DT, FREQUENCY, ORDER, PEERS, SPACING

import wavesim
from wavesim import backends
from wavesim.physics import supergrid


@dataclass(frozen=True)
class Case:
    shape: tuple  # slowest axis first
    steps: int
    shots: int = 1
    equation: str = "scalar"
    layer: str = "pml"  # as the other solvers have
    symmetry: str = "isotropic"  # or "VTI" or "TTI"

    @property
    def cells(self):
        layer = CELLS + supergrid.EXTRA_CELLS[len(self.shape)] * (self.layer == "supergrid")
        return self.shots * math.prod(n + 2 * layer for n in self.shape)

    @property
    def least_bytes(self):
        """That a cell moves in a step, if each stage reads and writes its arrays just once."""
        n = len(self.shape)
        stresses, moduli = (1, 1) if self.equation == "acoustic" else (n * (n + 1) // 2, 2)
        if self.symmetry != "isotropic":  # with the fewest arrays that describe the medium
            is_fluid = self.equation == "acoustic"
            stresses, moduli = (2, 3) if is_fluid else (stresses, n + 2)
            moduli += (n - 1) * (self.symmetry == "TTI")
        return 16 if self.equation == "scalar" else 4 * (3 * (n + stresses) + moduli + 1)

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
        "density2d": Case((4096, 4096), 1500, equation="acoustic"),
        "density3d": Case((384, 384, 384), 400, equation="acoustic"),
        "elastic2d": Case((4096, 4096), 1000, equation="elastic"),
        "elastic3d": Case((320, 320, 320), 300, equation="elastic"),
        "supergrid2d": Case((4096, 4096), 1000, equation="elastic", layer="supergrid"),
        "supergrid3d": Case((320, 320, 320), 300, equation="elastic", layer="supergrid"),
        "vti2d": Case((4096, 4096), 800, equation="acoustic", symmetry="VTI"),
        "vti3d": Case((320, 320, 320), 250, equation="acoustic", symmetry="VTI"),
        "elastic_vti2d": Case((4096, 4096), 600, equation="elastic", symmetry="VTI"),
        "elastic_vti3d": Case((256, 256, 256), 200, equation="elastic", symmetry="VTI"),
        "tti2d": Case((4096, 4096), 400, equation="acoustic", symmetry="TTI", layer="supergrid"),
        "tti3d": Case((320, 320, 320), 120, equation="acoustic", symmetry="TTI"),
        "elastic_tti2d": Case((4096, 4096), 300, equation="elastic", symmetry="TTI"),
        "elastic_tti3d": Case((256, 256, 256), 80, equation="elastic", symmetry="TTI"),
    },
    "cpu": {
        "line2d": Case((400, 2001), 1500),
        "cube3d": Case((256, 256, 256), 80),
        "tti2d": Case((1024, 2048), 150, equation="acoustic", symmetry="TTI"),
        "tti3d": Case((160, 160, 160), 30, equation="acoustic", symmetry="TTI"),
    },
}


def medium_of(case):
    rng = np.random.default_rng(0)
    medium = {"vp": 2000 + 1000 * rng.random(case.shape, np.float32)}
    if case.equation == "elastic":
        medium["vs"] = medium["vp"] / np.float32(3**0.5)
    if case.equation != "scalar":
        medium["rho"] = 1800 + 200 * rng.random(case.shape, np.float32)
    ranges = {"epsilon": (0.2, 0.3), "delta": (0, 0.1), "gamma": (0, 0.2)}
    ranges |= {"tilt": (20, 40), "azimuth": (0, 30)} if case.symmetry == "TTI" else {}
    for name, (low, high) in ranges.items() if case.symmetry != "isotropic" else ():
        is_flat = name in ("gamma", "azimuth") and len(case.shape) == 2
        if not (is_flat or (name == "gamma" and case.equation == "acoustic")):
            medium[name] = low + (high - low) * rng.random(case.shape, np.float32)
    return medium


def scenario_of(case, medium):
    axes = {2: ["z", "x"], 3: ["z", "y", "x"]}[len(case.shape)]
    noise = np.random.default_rng(1).random(case.shape, np.float32)

    def position(node):
        return {axis: SPACING * index for axis, index in zip(axes, node, strict=True)}

    source = {"at": position(case.source), "wavelet": {"kind": "ricker", "frequency": FREQUENCY}}
    if case.equation != "scalar":
        source |= {"kind": "force", "direction": {"z": 1.0}}
    field = "vz" if case.equation == "elastic" else "p"
    return {
        "grid": {
            "shape": dict(zip(axes, case.shape, strict=True)),
            "spacing": SPACING,
            "order": ORDER,
        },
        "medium": {"equation": case.equation}
        | {name: {"data": values, "axes": axes} for name, values in medium.items()},
        "boundary": {"absorbing_cells": CELLS, "layer": case.layer},
        "initial": {"p": {"data": noise, "axes": axes}},
        "time": {"steps": case.steps, "dt": DT},
        "sources": [source],
        "receivers": [{"at": [position(node) for node in case.receivers], "fields": [field]}],
        "shots": {"count": case.shots},
    }


def wavesim_run(case, medium, backend):
    scenario = scenario_of(case, medium)
    if case.shots > 1:  # a Simulation steps only one
        options = {"backend": backend, "quiet": True}
        return lambda steps: wavesim.run(scenario, set={"time.steps": steps}, **options)
    scenario["time"]["steps"] *= 20  # room for all repeats
    simulation = wavesim.Simulation(scenario, backend)

    def run(steps):
        simulation.step(steps)
        backends.load(backend).fence()()

    return run


def timed(run):
    def seconds(count):
        start = time.perf_counter()
        run(count)
        return time.perf_counter() - start

    return seconds


def seconds_per_step(run, steps, repeats):
    """`run` gives the seconds that a number of steps have taken."""

    def best(count):
        return min(run(count) for _ in range(repeats))

    short = steps // 5
    run(short)  # compiles
    return (best(steps) - best(short)) / (steps - short)


@functools.cache
def copy_rate(backend):
    """Bytes a second, read and written."""
    xp = importlib.import_module("cupy" if backend == "cuda" else "numpy")
    source, target = xp.ones((2, 1 << 28), np.float32)
    halves = [slice(1 << 27), slice(1 << 27, None)] if backend == "cpu" else [slice(None)]

    def copy(count):
        with ThreadPoolExecutor() as threads:
            for _ in range(count):
                list(threads.map(lambda part: xp.copyto(target[part], source[part]), halves))
        return float(target[0])  # waits

    return 2 * source.nbytes / seconds_per_step(timed(copy), 10 if backend == "cpu" else 200, 2)


def measure(name, backend, repeats):
    """Yields the solver, its seconds a step, and a remark; wavesim comes first."""
    case = CASES[backend][name]
    medium, rate = medium_of(case), copy_rate(backend)
    for solver, prepare in ({"wavesim": wavesim_run} | PEERS).items():
        try:
            run = prepare(case, medium, backend)
        except ModuleNotFoundError:
            continue
        if run:
            step = seconds_per_step(timed(run), case.steps, repeats)
            share = case.cells * case.least_bytes / step / rate
            remark = f"{share:.0%} of a copy's {rate / 1e9:.0f} GB/s"
            yield solver, step, f"{case.cells / step / 1e9:.3g} Gcell/s, {remark}"
