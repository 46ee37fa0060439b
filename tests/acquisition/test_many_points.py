"""Many points in 3D, whose weights are kept as products along the axes."""

import tracemalloc

import emulator
import numpy as np
import pytest
from support import ROCK, assert_same_outputs, rough, run

import wavesim
from wavesim.backends.cpu import Cpu
from wavesim.codegen import cuda

pytestmark = rough
COLUMNS = ["x", "y", "z", "strike", "dip", "rake", "delay", "rise_time"]
STEP = {"kind": "step", "frequency": 10.0, "delay": 0.1}


def fault(patches, receivers, nodes=24, steps=60):
    """Random points, of which many lie near a boundary, and some on nodes."""
    rng, size = np.random.default_rng(0), 20.0 * (nodes - 1)
    table = rng.uniform(0, [size] * 3 + [360, 90, 360, 0.05, 0.1], (patches, 8))
    at = rng.uniform(0, size - 20, (receivers, 3))
    table[::7, :3], at[::7] = table[::7, :3] // 20 * 20, at[::7] // 20 * 20
    return {
        "grid": {"shape": dict.fromkeys("xyz", nodes), "spacing": 20.0},
        "medium": ROCK,
        "boundary": {"absorbing_cells": 4, "z_min": "free", "x_max": "rigid", "layer": "pml"},
        "time": {"steps": steps, "dt": 0.002},
        "sources": [
            {"kind": "moment", "points": {"data": table, "axes": COLUMNS}, "wavelet": STEP}
        ],
        "receivers": [{"points": {"data": at, "axes": list("xyz")}, "fields": ["p", "vx", "div"]}],
    }


def survey():
    scenario = fault(400, 300) | {"run": {"precision": "float64"}}
    scenario["receivers"][0]["moves"] = True
    scenario["sources"][0]["points"]["data"][:, 1] *= 0.9
    return scenario | {"shots": {"count": 2, "shift": {"y": 13.0}}}


@pytest.mark.quick(0)
def test_they_give_what_listed_weights_give(backend, monkeypatch):
    separable = run(survey(), backend=backend)
    monkeypatch.setattr("wavesim.grid.separable._MANY_POINTS", 10**6)
    assert_same_outputs(separable, run(survey(), backend=backend), 1e-12)


@pytest.mark.slow
def test_the_emulated_gpu_equals_the_cpu_in_a_batch_of_shots(monkeypatch):
    if not emulator.is_available():
        pytest.skip("the emulator needs Linux and a C++ compiler")
    scenario, kernels = survey() | {"time": {"steps": 4, "dt": 0.002}}, emulator.grid_kernels()
    on_cpu = run(scenario)
    monkeypatch.setattr(Cpu, "compile", lambda _, program: kernels(program))
    monkeypatch.setattr(Cpu, "vector_bytes", cuda.VECTOR_BYTES)
    monkeypatch.setattr(Cpu, "cached_bytes", 1 << 30)
    assert_same_outputs(run(scenario), on_cpu, 1e-11)


@pytest.mark.slow
@pytest.mark.parametrize(("patches", "receivers", "limit"), [(5000, 0, 20e3), (0, 10_000, 5e3)])
def test_the_memory_of_a_point(patches, receivers, limit, record_property):
    def peak(factor):
        scenario = fault(300 + factor * patches, 300 + factor * receivers, steps=2)
        scenario["receivers"][0]["fields"] = ["vx"]
        tracemalloc.start()
        wavesim.Simulation(scenario, "cpu").step(2)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    record_property("bytes", each := (peak(2) - peak(1)) / (patches + receivers))
    assert each < limit
