"""What holds for any geometry: reciprocity, energy, bounded fields, and the same bits."""

import emulator
import numpy as np
import pytest
from geometry_cases import ROCK, WATER, grid, medium, place, plan_of
from random_geometry import ANISOTROPIC, SPACING, TRANSVERSE, random_geometry
from support import (
    RICKER,
    assert_same_outputs,
    compiled,
    energies,
    misfit,
    resume,
    rough,
    run,
    same_bytes,
    sweep,
    traces,
)
from threadpoolctl import threadpool_limits

from wavesim import Simulation
from wavesim.backends.cpu import Cpu
from wavesim.codegen import cuda
from wavesim.grid.regions import Phase
from wavesim.physics import stability

pytestmark = rough
slow, soak = pytest.mark.slow, pytest.mark.soak
NODES = {"z": (40, 80), "zx": (24, 44), "zyx": (14, 20)}
DOUBLE = {"run": {"precision": "float64"}}


def cases(anisotropic=True, **counts):
    """Each count is a pair: the seeds that always run, and all of them.

    Anisotropic solids and fluids each add a quarter as many. CI runs up to 12, and in 3D one.
    """
    listed = [
        pytest.param(
            axes,
            first + seed,
            marks=[slow] * (seed >= quick / share)
            + [soak] * (seed >= (1 if len(axes) == 3 else 12 / share)),
        )
        for first, share in [(0, 1), *[(ANISOTROPIC, 4), (TRANSVERSE, 4)] * anisotropic]
        for axes, (quick, every) in counts.items()
        for seed in range(-(-every // share))
    ]
    return pytest.mark.parametrize(("axes", "seed"), listed)


def geometry(axes, seed, passive=False, nodes=None):
    scenario = random_geometry(seed, axes, nodes or NODES[axes], passive)
    scenario["boundary"] |= {"absorbing_cells": 10} if len(axes) == 3 else {}
    shape = scenario["grid"]["shape"]
    noise = np.random.default_rng(seed).standard_normal(list(shape.values()))
    return scenario | {"initial": {"p": {"data": noise, "axes": list(axes)}}, "time": {"steps": 1}}


def points_in_material(scenario, count, seed):
    """Random points. On these small grids most lie near a surface. None reaches into a PML."""
    plan, rng = plan_of(scenario), np.random.default_rng(seed)
    grid = plan.program.layout.grid
    low, high = np.transpose(
        [
            [5 * a.spacing * (side.condition == "absorbing") for side in a.boundaries]
            for a in grid.axes
        ]
    )
    points = rng.uniform(low, [axis.end for axis in grid.axes] - high, (2000, len(grid.axes)))
    if plan.cut:
        points = points[plan.cut.marked.cut.medium.at_points(points, False)[1] < Phase.VOID]
    return [dict(zip(grid.names, point.tolist(), strict=True)) for point in points[:count]]


def survey(axes, seed):
    """A geometry with two shots, and every kind of source and output."""
    scenario = geometry(axes, seed)
    at, equation = points_in_material(scenario, 8, seed), scenario["medium"]["equation"]
    wavelet, fields = RICKER | {"delay": 0.01}, ["p"] if equation == "scalar" else ["p", "vz"]
    sources = [{"at": at[:2], "wavelet": wavelet}]
    if equation != "scalar":
        sources += [{"at": at[2:4], "wavelet": wavelet, "kind": "force", "direction": {"z": 1.0}}]
    scenario["initial"]["p"]["data"] *= 1e-3
    return scenario | {
        "time": {"steps": 40},
        "shots": {"count": 2, "shift": {"z": 1e-3 * SPACING}},
        "sources": sources,
        "receivers": [{"at": at, "fields": fields}],
        "snapshots": [{"every_steps": 13, "fields": fields}],
        "maps": [{"kind": "rms", "fields": fields}],
    }


def eigenvalues(scenario):
    """Those of one time step, whose matrix is found by stepping each unit vector."""
    settings = {"run": {"precision": "float64", "check_energy": False}, "time": {"steps": 9}}
    simulation = Simulation(scenario | settings, "cpu")
    simulation.step(8)
    state = simulation.state()
    arrays = [values.reshape(-1) for name, values in state.arrays.items() if name != "energy"]
    used = [np.flatnonzero(values) for values in arrays]
    rows = []
    for values, index in zip(arrays, used, strict=True):
        for entry in index:
            for other in arrays:
                other.fill(0)
            values[entry] = 1
            simulation.restore(state)
            simulation.step()
            after = (v.ravel() for name, v in simulation.state().arrays.items() if name != "energy")
            rows.append(np.concatenate([v[k] for v, k in zip(after, used, strict=True)]))
    return np.linalg.eigvals(np.array(rows))


@cases(z=(2, 12), zx=(4, 24))
@pytest.mark.quick(1)
def test_no_mode_gains_or_loses_energy(axes, seed, record_property):
    scenario = geometry(axes, seed, passive=True, nodes=(14, 19))
    found = eigenvalues(scenario)
    # The eigenvalues of halo cells are zero. Those of static fields are one, and ill-conditioned.
    waves = found[(np.abs(found) > 1e-3) & (np.abs(found - 1) > 1e-3)]
    record_property("change", worst := float(np.abs(np.abs(waves) - 1).max()))
    assert len(waves) > 1
    assert worst < 1e-10


@cases(z=(2, 12), zx=(4, 24), zyx=(0, 4))
@pytest.mark.parametrize(("kind", "field"), [("pressure", "p"), ("force", "vz"), ("moment", "div")])
@pytest.mark.quick(1)
def test_sources_and_receivers_can_be_exchanged(axes, seed, kind, field, record_property):
    scenario = geometry(axes, seed) | DOUBLE | {"time": {"steps": 150}}
    if scenario["medium"]["equation"] == "scalar":  # whose PML is not quite symmetric in any medium
        sides, kind, field = scenario["boundary"], "pressure", "p"
        sides |= {key: "free" for key, side in sides.items() if side == "absorbing"}
    scenario["medium"] |= {"shear_artefact": "keep"} if seed >= TRANSVERSE else {}
    at = points_in_material(scenario, 4, seed)
    del scenario["initial"]
    source = {"kind": kind, "wavelet": RICKER | {"frequency": 30.0, "delay": 0.05}}
    source |= {"direction": {"z": 1.0}} if kind == "force" else {}
    source |= {"tensor": {a + a: 1.0 for a in axes}} if kind == "moment" else {}
    scenario["receivers"] = [{"at": at, "fields": [field]}]
    found = []
    for point in at:
        shot = scenario | {"sources": [source | {"at": point}]}
        strength = plan_of(shot).sources[0].weights.item()  # a pressure's depends on the medium
        found.append(traces(run(shot), field=field)[1] / strength)
    found = np.array(found) * (1 - np.eye(4))[:, None]
    record_property("misfit", worst := float(misfit(found, found.T)))
    grid = plan_of(shot).program.layout.grid  # interpolation ignores a supergrid layer's stretching
    assert worst < (1e-5 if grid.is_tilted and grid.has_supergrid else 1e-11)


@cases(anisotropic=False, z=(2, 20), zx=(8, 40), zyx=(1, 8))
def test_dt_stays_near_the_limit_of_the_fastest_material(axes, seed):
    scenario = geometry(axes, seed)
    del scenario["initial"]
    wavelet = RICKER | {"frequency": 1e-3, "delay": 1500.0}  # so slow that only stability counts
    at = points_in_material(geometry(axes, seed), 1, seed)
    lossless = {"qp": np.inf, "qs": np.inf}
    tables = [scenario["medium"], *scenario["medium"]["regions"]]
    for table in tables:
        table |= {key: value for key, value in lossless.items() if key in table}
    plan = plan_of(scenario | {"sources": [{"at": at, "wavelet": wavelet}]})
    fastest = max(table.get("vp", 0) for table in tables)
    assert plan.dt >= 0.7 * stability.cfl_limit(plan.program.layout.grid, fastest)


def assert_bounded(scenario, steps, backend="cpu"):
    found = energies(scenario, steps, 100, backend)
    assert found[10:].max() < 2 * found[:10].max()


@cases(z=(2, 12), zx=(8, 8), zyx=(0, 8))
@pytest.mark.quick(1)
def test_noise_stays_bounded(axes, seed, backend):
    assert_bounded(geometry(axes, seed), 1000, backend)


@pytest.mark.parametrize("seed", sweep(range(100), 8))
def test_noise_stays_bounded_for_100_000_steps(seed):
    assert_bounded(geometry("zx", 1000 + seed, passive=seed % 3 == 0), 100_000)


@cases(z=(1, 4), zx=(3, 8), zyx=(0, 2))
@pytest.mark.quick(1)
def test_a_run_resumes_with_the_same_bytes(axes, seed, backend, tmp_path):
    scenario = survey(axes, seed)
    run(scenario, tmp_path / "whole", backend=backend)
    run(scenario, tmp_path / "parts", backend=backend, stop_after=17)
    resume(tmp_path / "parts", scenario, backend=backend)
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")


@cases(z=(0, 2), zx=(1, 8), zyx=(0, 3))
@pytest.mark.quick(0)
def test_the_sweep_that_tells_cut_rows_apart_gives_the_same_bits(axes, seed, monkeypatch):
    scenario = survey(axes, seed)
    plain = run(scenario)
    monkeypatch.setattr("wavesim.codegen.cpu._LARGE_CELLS", 0)
    monkeypatch.setattr("wavesim.backends.cpu._CELLS_PER_THREAD", 1)
    assert_same_outputs(run(scenario), plain, 0)


@pytest.mark.quick(0)
def test_a_joint_fit_in_3d_does_not_depend_on_the_number_of_cores():
    at = [place([60 + 7 * k, 90, 9 + k]) for k in range(9)]
    scenario = DOUBLE | {
        "grid": grid((0, 0, -30), (200, 200, 150), 8.0),
        "medium": medium(ROCK, [({"kind": "layer", "bottom": 0.0, "dip": {"x": 7.0}}, WATER)]),
        "boundary": {"absorbing_cells": 8},
        "time": {"steps": 30},
        "sources": [{"at": at[4], "wavelet": RICKER | {"delay": 0.02}}],
        "receivers": [{"at": at, "fields": ["p", "div"]}],
    }
    with threadpool_limits(1):
        expected = run(scenario)
    with threadpool_limits(2):
        assert_same_outputs(run(scenario), expected)


@pytest.mark.gpu
@cases(z=(4, 4), zx=(16, 16), zyx=(8, 8))
def test_gpu_equals_cpu(axes, seed):
    scenario = survey(axes, seed) | DOUBLE
    assert_same_outputs(run(scenario, backend="cuda"), run(scenario), 1e-11)


@cases(z=(0, 2), zx=(1, 8), zyx=(0, 3))
@pytest.mark.quick(1)
def test_the_emulated_gpu_equals_the_cpu_in_a_batch_of_shots(axes, seed, monkeypatch):
    if not emulator.is_available():
        pytest.skip("the emulator needs Linux and a C++ compiler")
    scenario, kernels = survey(axes, seed) | DOUBLE, emulator.grid_kernels()
    on_cpu = run(scenario)
    monkeypatch.setattr(Cpu, "compile", lambda _, program: kernels(program))
    monkeypatch.setattr(Cpu, "vector_bytes", cuda.VECTOR_BYTES)
    monkeypatch.setattr(Cpu, "cached_bytes", 1 << 30)
    assert plan_of(scenario).batch_size == 2
    assert_same_outputs(run(scenario), on_cpu, 1e-11)


@cases(zx=(1, 8), zyx=(1, 4))
@pytest.mark.quick(2)
def test_the_cuda_kernels_compile(axes, seed, nvrtc, monkeypatch):
    monkeypatch.setattr(Cpu, "vector_bytes", cuda.VECTOR_BYTES)
    source = cuda.source(plan_of(survey(axes, seed)).program)
    assert compiled(nvrtc, source, (*cuda.OPTIONS, "-arch=sm_90")) == (0, "")


@pytest.mark.parametrize("seed", sweep([5808], 0))
def test_the_energy_check_lets_a_stable_tilted_solid_run(seed):
    scenario = random_geometry(seed, "zyx", (14, 20), passive=True) | {"time": {"steps": 9000}}
    scenario["boundary"] |= {"absorbing_cells": 10}
    rest = {"initial": {"p": {"data": np.ones(scenario["grid"]["shape"]["x"]), "axes": ["x"]}}}
    at, wavelet = points_in_material(scenario | rest, 4, 1), {"kind": "ricker", "frequency": 15.0}
    scenario |= {"sources": [{"at": at, "wavelet": wavelet}], "receivers": [{"at": at}]}
    early, late = np.array_split(traces(run(scenario))[1][1000:], 2)
    assert np.linalg.norm(late) < 2 * np.linalg.norm(early)
