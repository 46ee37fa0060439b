"""Many points in 3D: the forms in which their weights are kept, and the memory of those."""

import itertools
import pickle
import re
import subprocess
import sys
import tracemalloc

import emulator
import numpy as np
import pytest
from geometry_cases import ROCK as BEDROCK
from geometry_cases import as_arrays, medium, place
from support import RICKER, ROCK, assert_same_outputs, rough, run

import wavesim
from wavesim.backends.cpu import Cpu
from wavesim.codegen import cuda

pytestmark = rough
COLUMNS = ["x", "y", "z", "strike", "dip", "rake", "delay", "rise_time"]
STEP = {"kind": "step", "frequency": 10.0, "delay": 0.1}
CHECK_AND_RUN = """
import pickle, sys, wavesim
from wavesim.backends.host import used_memory

scenario = pickle.load(sys.stdin.buffer)
predicted = wavesim.check(scenario, backend="cpu").summary["host memory"]
wavesim.run(scenario, backend="cpu", quiet=True)
print(predicted, used_memory()[1])
"""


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
    path = [place([31, 42, 77]), place([400, 190, 88]), place([50, 400, 320])]
    fibre = {"path": path, "gauge_length": 50.0, "spacing": 20.0}
    scenario["receivers"].append({"name": "fibre", "fiber": fibre})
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


def crowded(kind, layers):
    """Many points of one kind, at or across an interface."""
    soil, rng = {"vp": 2000.0, "vs": 1000.0, "rho": 2000.0}, np.random.default_rng(1)
    dipping = {"kind": "layer", "top": 223.0, "dip": {"x": 4.0}}
    media = {
        "uniform": medium(soil, []),
        "array": as_arrays([soil, BEDROCK | {"top": 223.0}], 20.0 * np.arange(30)),
        "dipping": medium(soil, [(dipping, BEDROCK)]),
        "void": medium(soil, [(dipping | {"top": 263.0}, "void")]),
    }
    scenario = fault(1, 1, nodes=30, steps=300) | {"medium": media[layers]}
    scenario["sources"] = [{"at": place([101, 102, 103]), "wavelet": RICKER}]
    scenario["receivers"] = [{"at": place([201, 102, 103])}]
    scenario["time"]["dt"] = 0.001
    at = np.c_[rng.uniform(60, 520, (2000, 2)), rng.uniform(170, 250, 2000)]
    array = {"kind": "matrix", "count": 20, "pitch": 24.0, "size": 22.0}
    array |= {"center": place([290, 290, 231]), "facing": place([290, 290, 0])}
    if kind.endswith("fault"):
        table = np.c_[at, rng.uniform(0, [360, 90, 360, 0.5, 0.5], (len(at), 5))]
        if kind == "dense fault":  # whose patches share many of their cells and signals
            table[:, :2], table[:, -2:] = 200 + 0.4 * table[:, :2], 0.4 * table[:, -2:]
        if kind == "moving fault":
            scenario["shots"], scenario["time"]["steps"] = {"count": 3, "shift": {"y": 7.0}}, 100
        points = {"data": table, "axes": COLUMNS}
        scenario["sources"] = [{"kind": "moment", "points": points, "wavelet": STEP}]
    elif kind == "geophones":
        points = {"data": at, "axes": list("xyz")}
        scenario["receivers"] = [{"points": points, "fields": ["vx", "vz"]}]
    elif kind == "fibre":
        path = [place([61 + 450 * (k % 2), 61 + 23 * k, 233]) for k in range(20)]
        scenario["receivers"] = [{"fiber": {"path": path, "gauge_length": 40.0, "spacing": 4.0}}]
    elif kind == "probe":
        scenario["sources"] = [{"array": array, "focus": place([290, 250, 50]), "wavelet": RICKER}]
        scenario["receivers"] = [{"array": array}]
    return scenario


@pytest.mark.quick(1)
@pytest.mark.skipif(sys.platform != "linux", reason="only there does check give the host's memory")
@pytest.mark.parametrize(
    ("kind", "layers"),
    [
        ("probe", "uniform"),
        ("probe", "array"),
        ("dense fault", "dipping"),
        ("moving fault", "dipping"),
        *itertools.product(
            ["fault", "geophones", "fibre"], ["uniform", "array", "dipping", "void"]
        ),
    ],
)
def test_check_foresees_the_peak_of_the_process(kind, layers, record_property):
    output = subprocess.check_output(
        [sys.executable, "-W", "ignore", "-c", CHECK_AND_RUN],
        input=pickle.dumps(crowded(kind, layers)),
    )
    number, prefix, peak = re.search(
        r"about (\S+) (.)B at its peak (\d+)", output.decode()
    ).groups()
    ratio = float(number) * {"M": 1e6, "G": 1e9}[prefix] / int(peak)
    record_property("predicted / peak", round(ratio, 2))
    assert ratio == pytest.approx(1, abs=0.2)


def test_points_whose_weights_would_not_fit_are_refused(monkeypatch):
    monkeypatch.setattr("wavesim.backends.host.free_memory", lambda: 200 << 20)
    wavesim.check(crowded("geophones", "uniform"), backend="cpu")
    with pytest.raises(wavesim.ScenarioError, match="sources and receivers: preparing the run"):
        wavesim.check(crowded("geophones", "dipping"), backend="cpu")
