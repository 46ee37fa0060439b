"""Temporal blocking and batches of shots must give the bits of single steps of single shots."""

import emulator
import numpy as np
import pytest
from support import RICKER, compiled, misfit, random_medium, resume, rough, run, same_bytes

from wavesim.backends.cpu import Cpu
from wavesim.codegen import cuda
from wavesim.codegen.temporal_blocking import TILE, Pipeline, Tiling
from wavesim.planning import make_plan

pytestmark = rough
KINDS = [
    ("scalar", 8, "float32"),
    ("acoustic", 8, "float32"),
    ("elastic", 2, "float32"),
    ("lossy acoustic", 2, "float32"),
    ("scalar", 6, "float32"),
    ("acoustic", 4, "float32"),
    ("scalar", 4, "float64"),
]
BOUNDARIES = ["absorbing", "absorbing", "free", "rigid"]


@pytest.fixture(autouse=True)
def blocks_on_small_grids(monkeypatch):
    monkeypatch.setattr("wavesim.grid.batching._FEWEST_CELLS", 0)
    monkeypatch.setattr("wavesim.grid.batching._LEAST_INTERIOR", 0.3)
    monkeypatch.setattr("wavesim.grid.trial.blocking_wins", lambda *_: True)


def random_scenario(seed, most_z=400, most_x=500):
    kind, order, precision = KINDS[seed % len(KINDS)]
    rng, (*lossy, equation) = np.random.default_rng(seed), kind.split()
    shape = {"z": int(rng.integers(130, most_z)), "x": int(rng.integers(150, most_x))}
    boundary = {"absorbing_cells": int(rng.integers(2, 23))}
    for axis in shape:
        pair = ["periodic"] * 2 if rng.random() < 0.2 else rng.choice(BOUNDARIES, 2).tolist()
        boundary |= {f"{axis}_min": pair[0], f"{axis}_max": pair[1]}

    def points(count):
        places = rng.uniform(0, [10.0 * (shape["z"] - 1), 10.0 * (shape["x"] - 30)], (count, 2))
        places[::2] = places[::2].round(-1)
        return {"data": places, "axes": ["z", "x"]}

    fields = ["p"] if equation == "scalar" else ["p", "vx"]
    stored = ["sxx" if equation == "elastic" else "p"]
    medium = random_medium(equation, shape, bool(lossy), seed)
    if equation == "elastic":  # whose fluid pocket would be a sharp surface
        medium["sampling"] = "nodes"
    else:
        body = {"kind": "ellipsoid", "center": {"x": 803.0, "z": 611.0}, "radii": 52.0}
        medium["regions"] = [body | {"vp": 2222.0}] * (seed % 2)
    sources = [{"points": points(4), "wavelet": RICKER | {"delay": 0.03}}]
    if equation != "scalar":
        sources.append(sources[0] | {"points": points(2), "kind": "force", "direction": {"z": 1.0}})
    pulse = {"data": rng.standard_normal(list(shape.values())), "axes": ["z", "x"]}
    maps = [
        {"kind": "peak", "fields": stored},
        {"kind": "rms", "fields": stored, "stride": 3, "start": 0.011, "stop": 0.07},
        {
            "kind": "spectrum",
            "fields": stored,
            "frequencies": [9.0],
            "window": {"x": [170.0, 990.0]},
        },
    ]
    return {
        "run": {"precision": precision},
        "grid": {
            "shape": shape,
            "spacing": 10.0,
            "order": order,
        },
        "medium": medium | ({"vp": 2500.0} if seed % 9 == 4 else {}),
        "boundary": boundary,
        **({} if lossy else {"initial": {"p": pulse}}),  # noise would take too many mechanisms
        "time": {"steps": int(rng.integers(90, 330)), "dt": 0.001, "dispersion_correction": False},
        "shots": {"count": int(rng.integers(1, 4)), "shift": {"x": 93.0}},
        "sources": sources,
        "receivers": [
            {"points": points(7), "fields": fields, "every_steps": int(rng.integers(1, 4))}
        ],
        "snapshots": [{"every_steps": int(rng.integers(5, 60)), "fields": fields}],
        "maps": [maps[seed % 4]] if seed % 4 < 3 and not lossy else [],
    }


def pairs_of_outputs(first, second):
    for kind in "traces", "snapshots", "maps":
        for name, fields in getattr(first, kind).items():
            for field, values in fields.items():
                yield values[...], getattr(second, kind)[name][field][...]


def assert_same_values(first, second):
    for found, expected in pairs_of_outputs(first, second):
        is_same = found.tobytes() == expected.tobytes()  # pytest is slow to show how bytes differ
        assert is_same


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(21))
def test_temporal_blocking_gives_the_bits_of_single_steps(seed, monkeypatch):
    scenario = random_scenario(seed)
    assert "in each pass" in make_plan(scenario, "cuda").summary["stepping"]
    blocked = run(scenario, backend="cuda")
    monkeypatch.setattr("wavesim.codegen.temporal_blocking.steps_per_pass", lambda _: 0)
    monkeypatch.setattr("wavesim.grid.batching._MOST_SHOTS", 1)
    assert_same_values(blocked, run(scenario, backend="cuda"))


@pytest.mark.parametrize("device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("case", ["corrected", pytest.param("nonlinear", marks=pytest.mark.slow)])
@pytest.mark.quick(1)
def test_corrected_or_nonlinear_outputs_have_the_same_bits_with_blocking(case, device, monkeypatch):
    scenario = random_scenario(0, most_z=170, most_x=280)
    del scenario["initial"]
    scenario["time"] = {"steps": 70, "dt": 0.0015, "dispersion_correction": True}
    scenario["sources"][0]["wavelet"] = RICKER | {"frequency": 30.0, "delay": 0.05}
    scenario["snapshots"] = [{"times": [0.0712, 0.1]}]
    scenario["maps"] = [{"kind": "peak", "window": {"z": 500.0}}]
    if case == "nonlinear":
        scenario["grid"]["order"] = 4
        scenario["medium"] |= {"equation": "acoustic", "rho": 1000.0, "b_over_a": 1e9}
        scenario["time"]["dispersion_correction"] = False
        scenario["maps"] = [{"kind": "peak_negative"}]
    backend, expected = "cuda" if device == "cuda" else "cpu", run(scenario)
    if device == "emulated":
        if not emulator.is_available():
            pytest.skip("the emulator needs Linux and a C++ compiler")
        kernels = emulator.grid_kernels()
        monkeypatch.setattr(Cpu, "compile", lambda _, program: kernels(program))
        monkeypatch.setattr(Cpu, "vector_bytes", cuda.VECTOR_BYTES)
        monkeypatch.setattr(Cpu, "has_temporal_blocking", True)
    assert "in each pass" in make_plan(scenario, backend).summary["stepping"]
    blocked = run(scenario, backend=backend)
    monkeypatch.setattr("wavesim.codegen.temporal_blocking.steps_per_pass", lambda _: 0)
    assert_same_values(blocked, run(scenario, backend=backend))
    assert all(misfit(*pair) < 1e-5 for pair in pairs_of_outputs(blocked, expected))


@pytest.mark.parametrize(
    "seed", [k if k in (1, 6) else pytest.param(k, marks=pytest.mark.slow) for k in range(14)]
)
@pytest.mark.quick(0)
def test_emulated_blocking_gives_the_bits_of_single_steps(seed, monkeypatch, record_property):
    """Runs the GPU's kernels and launches on the CPU, and also compares with the CPU back end."""
    if not emulator.is_available():
        pytest.skip("the emulator needs Linux and a C++ compiler")
    scenario, kernels = random_scenario(seed, most_z=170, most_x=280), emulator.grid_kernels()
    scenario["time"]["steps"] = 75
    scenario["snapshots"][0]["every_steps"] = 13 + 2 * (seed % 5)  # passes leave steps over
    on_cpu = run(scenario)
    monkeypatch.setattr(Cpu, "compile", lambda _, program: kernels(program))
    monkeypatch.setattr(Cpu, "vector_bytes", cuda.VECTOR_BYTES)
    single = run(scenario)

    monkeypatch.setattr(Cpu, "has_temporal_blocking", True)
    monkeypatch.setattr("wavesim.grid.batching._MOST_SHOTS", 2)  # so a third starts a new batch
    if seed % 2:  # the tiles of a whole batch fit in one list
        monkeypatch.setitem(emulator.ATTRIBUTES, "L2CacheSize", 1 << 30)
    assert "in each pass" in make_plan(scenario, "cpu").summary["stepping"]
    blocked = run(scenario)
    assert_same_values(blocked, single)
    worst = max(misfit(*pair) for pair in pairs_of_outputs(blocked, on_cpu))
    record_property("misfit", float(worst))
    assert worst < (1e-5 if scenario["run"]["precision"] == "float32" else 1e-12)


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.quick(1)
def test_batches_of_shots_resume_with_the_same_bytes(seed, backend, tmp_path, monkeypatch):
    scenario = random_scenario(seed) | {"shots": {"count": 5, "shift": {"x": 31.0}}}
    scenario["time"]["steps"] = 70
    monkeypatch.setattr("wavesim.grid.batching._MOST_SHOTS", 1)
    alone = run(scenario, backend=backend)
    monkeypatch.setattr("wavesim.grid.batching._MOST_SHOTS", 3)
    monkeypatch.setattr(Cpu, "cached_bytes", 1 << 30)
    assert_same_values(run(scenario, tmp_path / "whole", backend=backend), alone)
    stopped = run(scenario, tmp_path / "parts", backend=backend, stop_after=37)
    assert list(stopped.steps_done) == [37, 37, 37, -1, -1]
    monkeypatch.setattr("wavesim.grid.batching._MOST_SHOTS", 2)
    resume(tmp_path / "parts", scenario, backend=backend)
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")


@pytest.fixture
def program_of(monkeypatch):
    """As a GPU would have it."""
    monkeypatch.setattr(Cpu, "vector_bytes", cuda.VECTOR_BYTES)
    monkeypatch.setattr(Cpu, "has_temporal_blocking", True)
    return lambda seed: make_plan(random_scenario(seed), "cpu").program


@pytest.mark.parametrize("seed", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in (1, 2, 6))])
@pytest.mark.quick(0)
def test_the_kernels_compile(seed, program_of, nvrtc):
    program = program_of(seed)
    for source in cuda.source(program), cuda.strips_source(program):
        assert compiled(nvrtc, source, [*cuda.OPTIONS, "-arch=sm_80"]) == (0, "")


@pytest.mark.parametrize("seed", range(12))
def test_no_error_can_reach_a_cell_that_is_recomputed(seed, program_of):
    """Follows where values go wrong, stage by stage, in the strips and in the tiles."""
    program = program_of(seed)
    layout, pipeline = program.layout, Pipeline(program, program.steps_per_pass)
    radius, rng = layout.grid.stencil.radius, np.random.default_rng(seed)
    sources, receivers = rng.integers(0, layout.cells, (2, 5, 2)).swapaxes(1, 2)
    tiling = Tiling.of(pipeline, 1, layout.offsets(sources), layout.offsets(receivers))

    def cells_of(tiles):
        mask = np.zeros(tiling.is_recomputed.shape[1:], bool)
        mask.flat[tiles] = True
        return mask.repeat(TILE[0], 0).repeat(TILE[1] * layout.lanes, 1)[*map(slice, layout.cells)]

    def spread(wrong):
        padded, reach = np.pad(wrong, radius), range(-radius, radius + 1)
        moved = [np.roll(padded, k, axis) for k in reach for axis in (0, 1)]
        return np.any(moved, axis=0)[radius:-radius, radius:-radius]

    special = np.ones(layout.cells, bool)
    special[np.ix_(layout.interior(0), layout.interior(1))] = False
    special[*sources] = True
    ((tiles, count),) = tiling.lists(100)
    kept, stepped = cells_of(tiles[:count]), cells_of(tiles)
    in_strips, in_tiles = special, ~stepped
    for _ in range(pipeline.reach // radius - 1):
        in_strips, in_tiles = spread(in_strips), spread(in_tiles)
    swept = np.zeros(layout.cells, bool)
    swept[np.ix_(*tiling.interior)] = True
    assert kept[*receivers].all()
    assert not (kept & in_tiles).any()
    assert (kept | (swept & ~in_strips)).all()
    assert not kept.all()
