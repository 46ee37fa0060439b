"""Passes, groups of shots and wide vectors, which must give the bits of plain single steps."""

import emulator
import numpy as np
import pytest
from support import RICKER, assert_same_outputs, random_medium, rough, run, sweep

from wavesim.backends import host
from wavesim.backends.cpu import Cpu
from wavesim.codegen import cpu, cuda, layout, wavefront
from wavesim.planning import make_plan

MEDIA = "scalar", "acoustic", "lossy elastic", "tilted acoustic", "elastic", "tilted elastic"
H100_CACHE = 50 << 20


def random_scenario(seed):
    """A solid gets no map, since that of its pressure would need single steps."""
    rng, (*options, equation) = np.random.default_rng(seed), MEDIA[seed % len(MEDIA)].split()
    axes = "zyx" if seed // len(MEDIA) % 3 == 1 else "zx"
    shape = {axis: int(rng.integers(19, 34 if "y" in axes else 90)) for axis in axes}
    medium = random_medium(equation, shape, "lossy" in options, seed)
    if "tilted" in options:
        medium |= {"epsilon": 0.1, "delta": 0.05, "tilt": 35.0}
    faces = [f"{axis}_{side}" for axis in axes for side in ("min", "max")]
    sides = rng.choice(["absorbing", "free", "rigid"], len(faces)).tolist()
    layers = {"absorbing_cells": int(rng.integers(3, 9))}
    if equation == "elastic":
        layers["layer"] = ["pml", "supergrid"][rng.integers(2)]

    def points(count):
        ends = [10.0 * nodes - 14 for nodes in shape.values()]
        return {"data": rng.uniform(0, ends, (count, len(axes))), "axes": list(axes)}

    order = int(rng.choice([2, 4, 8] if "y" in axes else [2, 4, 8, 12, 16]))
    return {
        "run": {"precision": ["float32", "float64"][seed % 5 == 4]},
        "grid": {"shape": shape, "spacing": 10.0, "order": order},
        "medium": medium,
        "boundary": dict(zip(faces, sides, strict=True)) | layers,
        "initial": {"p": {"data": rng.standard_normal(list(shape.values())), "axes": list(axes)}},
        "time": {"steps": 61, "dt": 0.0005},
        "shots": {"count": 2, "shift": {"x": 3.0}},
        "sources": [{"points": points(3), "wavelet": RICKER | {"delay": 0.02}}],
        "receivers": [{"points": points(5)}],
        "snapshots": [{"every_steps": 27}, {"name": "end", "every_steps": 61}],
        "maps": [{"kind": "rms"}] * (equation != "elastic"),
    }


def with_surfaces(seed):
    """Welded regions and voids are cut cells without any coupling."""
    scenario = random_scenario(seed)
    del scenario["maps"]
    centre = {axis: 5.3 * nodes for axis, nodes in scenario["grid"]["shape"].items()}
    body = {"kind": "ellipsoid", "center": centre, "radii": 47.0}
    is_void = (seed + seed // len(MEDIA)) % 2
    scenario["medium"]["regions"] = [body | ({"void": True} if is_void else {"vp": 3400.0})]
    corner = {"at": dict.fromkeys(centre, 23.0)}
    return scenario | {"sources": [corner | {"wavelet": RICKER}], "receivers": [corner]}


def force_passes(monkeypatch, threads):
    monkeypatch.setattr(host, "cores", lambda: threads)
    monkeypatch.setattr("wavesim.backends.cpu._CELLS_PER_THREAD", 1)
    monkeypatch.setattr(cpu, "_CACHED_BYTES", 0)
    monkeypatch.setattr(cpu, "_CACHE_BYTES", 1)
    monkeypatch.setattr(cpu, "_WIDTHS", {2: (1, 13), 3: (1, 5)})


def force_vectors(monkeypatch, size):
    monkeypatch.setattr(Cpu, "vector_bytes", size)
    monkeypatch.setattr(layout, "_LEAST_VECTORS", 0)


@rough
@pytest.mark.parametrize("seed", [1, 4, *sweep([0, 2, 3, *range(5, 54)], 8)])
@pytest.mark.parametrize("make", [random_scenario, with_surfaces])
def test_passes_and_wide_vectors_give_the_same_bits(make, seed, monkeypatch):
    scenario, threads = make(seed), 1 + seed % 3
    force_vectors(monkeypatch, 32)
    expected = run(scenario)
    force_vectors(monkeypatch, 32 if seed % 4 == 3 else 64)
    force_passes(monkeypatch, threads)
    assert "PASS_STEPS 0" not in cpu.source(make_plan(scenario, "cpu").program, threads)
    assert_same_outputs(run(scenario), expected)


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def gpu(request, monkeypatch):
    """The name of a back end that runs the GPU's kernels, on batches of shots."""
    if request.param == "emulated":
        emulator.replace_cpu(monkeypatch)
        monkeypatch.setattr(Cpu, "cached_bytes", 1 << 30)
    monkeypatch.setattr(cuda, "group_shots", lambda *_: 0)
    return "cuda" if request.param == "cuda" else "cpu"


@rough
@pytest.mark.parametrize("seed", [1, *sweep([4, 0, 3, 2, 5, *range(12, 24)], 2)])
@pytest.mark.parametrize("make", [random_scenario, with_surfaces])
def test_bands_give_the_same_bits(make, seed, gpu, monkeypatch):
    scenario, bands, used = make(seed), wavefront.bands, []
    expected = run(scenario, backend=gpu)
    monkeypatch.setattr(cuda, "band_rows", lambda program, _: 2 * wavefront.reach(program) + seed)
    monkeypatch.setattr(wavefront, "bands", lambda *given: used.append(1) or bands(*given))
    assert_same_outputs(run(scenario, backend=gpu), expected)
    assert used


@rough
@pytest.mark.parametrize("seed", [2, *sweep([1, 7], 0)])
def test_groups_of_shots_give_the_same_bits(seed, gpu, monkeypatch):
    """Walls need the coupling's kernels, and a map of a velocity needs a probe."""
    scenario = with_surfaces(seed) | {"shots": {"count": 7, "shift": {"x": 1.0}}}
    body = scenario["medium"]["regions"][0]
    filling = {"vs": 0.0} if "vs" in scenario["medium"] else {"wall": {"absorption": 0.3}}
    scenario["medium"]["regions"] = [{k: body[k] for k in ("kind", "center", "radii")} | filling]
    scenario |= {"maps": [{"kind": "peak", "fields": ["vx"]}], "snapshots": [{"every_steps": 9}]}
    scenario["time"]["steps"] = 18
    plan, expected = make_plan(scenario, gpu), run(scenario, backend=gpu)
    assert plan.batch_size == 7
    assert plan.program.cut.coupled
    monkeypatch.setattr(cuda, "group_shots", lambda *_: 3)
    assert_same_outputs(run(scenario, backend=gpu), expected)


def large_solid():
    shape = {"z": 1500, "x": 2900}
    scenario = random_scenario(4) | {"run": {}, "grid": {"shape": shape, "spacing": 10.0}}
    scenario["medium"] = random_medium("elastic", shape)
    scenario["initial"] = {"p": random_medium("scalar", shape, seed=1)["vp"]}
    scenario["boundary"]["z_max"] = "absorbing"
    return scenario


@pytest.mark.slow
@rough
def test_a_large_solid_gets_bands_that_fit_the_cache(monkeypatch):
    emulator.replace_cpu(monkeypatch)
    program = make_plan(large_solid(), "cpu").program
    rows, row_bytes = cuda.band_rows(program, H100_CACHE), program.bytes / program.layout.cells[0]
    assert 0.4 < cuda.STREAMS * rows * row_bytes / H100_CACHE < 0.51


@pytest.mark.gpu
@rough
def test_a_large_solid_is_stepped_in_bands_without_a_race(monkeypatch):
    scenario = large_solid()
    rows = cuda.band_rows(make_plan(scenario, "cuda").program, H100_CACHE)
    assert rows
    monkeypatch.setattr(cuda, "band_rows", lambda *_: rows)
    in_bands = run(scenario, backend="cuda")
    monkeypatch.setattr(cuda, "band_rows", lambda *_: 0)
    assert_same_outputs(in_bands, run(scenario, backend="cuda"))
