"""Media that guide or trap waves decay in their absorbing layers, and a run that grows stops."""

import copy
import itertools
import re

import numpy as np
import pytest
import scipy.special
from random_media import KINDS, SPACING, guiding_model, slowest
from support import (
    RICKER,
    ROCK,
    boundaries_of,
    command,
    echoes_and_peaks,
    misfit,
    refusal,
    resume,
    rough,
    run,
    same_bytes,
    save,
    sweep,
    traces,
)

import wavesim
from wavesim.physics import supergrid
from wavesim.physics.grid import Axis, Boundary
from wavesim.planning import make_plan

pytestmark = rough
slow, gpu = pytest.mark.slow, pytest.mark.gpu


def energy_of(stepper, before, now):
    """What leapfrog conserves, with ρ v(t - dt/2) v(t + dt/2); in the absorbing layers too."""

    def total(fields):
        arrays = stepper._fields.arrays
        kept = {name: arrays[name].copy() for name in fields}
        for name, values in fields.items():
            arrays[name][...] = values
        energy = stepper._energy.energies(stepper._fields.structs[0, :1])[0]
        for name, values in kept.items():
            arrays[name][...] = values
        return energy

    halves = {k: (v - before[k]) / 2 if k in stepper._velocities else 0 * v for k, v in now.items()}
    return total({k: v - halves[k] for k, v in now.items()}) - total(halves)


def fields_after_a_step(simulation):
    simulation.step()
    stepper = simulation._stepper
    return {name: stepper._fields.arrays[name].copy() for name in stepper._scheme.fields}


def energies(scenario, steps, backend):
    """Start from noise at the CFL limit, and return two energies after each tenth of the run.

    One is that of the fields. The other is that of their change in a step, which leaves out the
    eddies and static stresses that stay for ever.
    """
    shape, rng = scenario["grid"]["shape"], np.random.default_rng(0)
    rho = scenario["medium"]["rho"]["data"]
    rho = rho.reshape(rho.shape + (1,) * (len(shape) - rho.ndim))
    noise = (rng.standard_normal(list(shape.values())) / np.sqrt(rho) for _ in shape)
    initial = {f"v{a}": {"data": v, "axes": list(shape)} for a, v in zip(shape, noise, strict=True)}
    scenario = scenario | {"initial": initial, "receivers": [{"at": dict.fromkeys(shape, 0.0)}]}
    message = refusal(scenario | {"time": {"steps": 1, "dt": 1.0}})
    scenario["time"] = {"steps": steps, "dt": float(re.search(r"limit is (\S+) s", message)[1])}
    simulation, found = wavesim.Simulation(scenario, backend), []
    for _ in range(10):
        simulation.step(steps // 10 - 3)
        a, b, c = (fields_after_a_step(simulation) for _ in range(3))
        changes = ({name: new[name] - old[name] for name in old} for old, new in ((a, b), (b, c)))
        found.append([energy_of(simulation._stepper, *pair) for pair in ((b, c), changes)])
    return np.transpose(found)


def assert_decays(scenario, steps, backend, record_property):
    """The measure is a little off on a free surface, and leaves out the relaxation mechanisms."""
    whole, waves = energies(scenario, steps, backend)
    record_property("last over first", float(waves[-1] / waves[0]))
    assert waves[-1] < waves[0]
    assert (whole[1:] < 1.05 * np.minimum.accumulate(whole)[:-1]).all()


@pytest.mark.parametrize("seed", [1, 16, 23])
def test_a_random_model_decays(seed, backend, record_property):
    assert_decays(guiding_model(seed), 10_000, backend, record_property)


@pytest.mark.parametrize("seed", sweep(range(12, 18), 2))
def test_a_random_model_of_each_kind_decays_over_100000_steps(seed, record_property):
    assert_decays(guiding_model(seed), 100_000, "cpu", record_property)


@slow
@gpu
@pytest.mark.parametrize(
    ("axes", "seed"), [*(("zx", n) for n in range(200)), *(("zyx", n) for n in range(200, 220))]
)
def test_all_random_models_decay_over_100000_steps(axes, seed, record_property):
    assert_decays(guiding_model(seed, axes), 100_000, "cuda", record_property)


def layered_echo(seed, backend, axes="zx", margin=250):
    """The largest echo in a random layered solid, relative to each receiver's peak."""
    scenario = guiding_model(seed, axes)
    scenario["grid"]["order"], shape = 8, scenario["grid"]["shape"]
    fastest, frequency = scenario["medium"]["vp"]["data"].max(), slowest(scenario) / (12 * SPACING)
    duration = 1.5 / frequency + 2 * margin * SPACING / fastest
    width, depth = (shape["x"] - 1) * SPACING, (shape["z"] - 1) * SPACING
    aside = {"y": 70.0} if "y" in axes else {}
    places = [
        {"x": x * width, "z": z * depth} | aside for x in (0, 0.3, 1) for z in (0, 0.3, 0.7, 1)
    ]
    force = {
        "kind": "force",
        "direction": {"x": 1.0, "z": 0.6},
        "at": {"x": width / 2, "z": 50.0} | aside,
    }
    scenario |= {
        "time": {"duration": duration, "dt": 0.25 * SPACING / fastest},
        "sources": [force | {"wavelet": {"kind": "ricker", "frequency": frequency}}],
        "receivers": [{"at": places, "fields": ["vx", "vz"]}],
    }

    wide = copy.deepcopy(scenario)
    above, below = (margin * (key not in wide["boundary"]) for key in ("z_min", "z_max"))
    for value in (value for value in wide["medium"].values() if isinstance(value, dict)):
        value["data"] = np.pad(value["data"], (above, below), "edge")
    wide["grid"]["shape"] = {
        a: n + (above + below if a == "z" else 2 * margin) for a, n in shape.items()
    }
    wide["grid"]["origin"] = dict.fromkeys(axes, -SPACING * margin) | {"z": -SPACING * above}

    echoes, peaks = echoes_and_peaks(scenario, wide, backend)
    moving = peaks > 0  # a receiver on a rigid boundary is still
    return float((echoes[moving] / peaks[moving]).max())


LAYERED = [seed for seed in range(48) if KINDS[seed % len(KINDS)] != "rough density"]


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=slow) for seed in (12, 14, 15, 16))]
)
def test_the_echo_of_a_layered_solid(seed, record_property):
    record_property("echo", echo := layered_echo(seed, "cpu"))
    assert echo < 1e-3


@slow
@gpu
@pytest.mark.parametrize("seed", LAYERED)
def test_the_echo_of_all_layered_solids(seed, record_property):
    record_property("echo", echo := layered_echo(seed, "cuda"))
    assert echo < 1e-3


@slow
@gpu
@pytest.mark.parametrize("seed", LAYERED[:5])
def test_the_echo_of_layered_solids_in_3d(seed, record_property):
    record_property("echo", echo := layered_echo(seed, "cuda", "zyx", 140))
    assert echo < 1e-3


@pytest.mark.parametrize("cells", [(22, 22), (40, 0), (0, 61)])
@pytest.mark.parametrize("staggered", [0, 1])
def test_the_dissipation_only_removes_energy_and_only_in_the_layer(cells, staggered):
    sides = (
        Boundary("absorbing", n, layer="supergrid", steepness=4) if n else Boundary() for n in cells
    )
    axis = Axis("x", 9, 1.0, 0.0, tuple(sides))
    phi, *weights = supergrid.profiles(axis, 1.0, 0.5)[staggered, :, : axis.count(staggered)]
    unit = np.pad(np.eye(len(phi)), [(3, 3), (0, 0)])
    differences = np.diff(unit, 3, axis=0)
    loss = sum(w[:, None] * differences[k : k + len(phi)] for k, w in enumerate(weights))
    form = loss / phi[:, None]  # weighted as the energy is
    np.testing.assert_allclose(form, form.T, atol=1e-14)
    assert np.linalg.eigvalsh(form).min() > -1e-14 and np.linalg.eigvalsh(form).max() > 1
    assert not loss[abs(axis.depth[staggered, : len(phi)]) < 1].any()


def beds(seconds=4.0, **boundary):
    vp = np.where(np.arange(60) // 2 % 2, 2000.0, 4000.0)
    force = {"kind": "force", "direction": {"z": 1.0}, "at": {"x": 300.0, "z": 50.0}}
    return {
        "grid": {"shape": {"x": 60, "z": 60}, "spacing": 10.0},
        "medium": {"equation": "elastic", "rho": 2300.0}
        | {"vp": {"data": vp, "axes": ["z"]}, "vs": {"data": vp / 1.75, "axes": ["z"]}},
        "boundary": {"z_min": "free"} | boundary,
        "time": {"duration": seconds},
        "sources": [force | {"wavelet": {"kind": "ricker", "frequency": 8.0}}],
        "receivers": [{"at": {"x": 400.0, "z": 0.0}, "fields": ["vz"]}],
    }


def test_flat_beds_fall_silent(backend):
    times, vz = traces(run(beds(), backend=backend), field="vz")
    assert abs(vz[times > 3.4]).max() < 1e-3 * abs(vz).max()


def test_growth_in_a_pml_stops_the_run_and_names_the_place_and_the_remedy(backend):
    with pytest.raises(wavesim.RunError) as caught:
        run(beds(damping="light"), backend=backend)
    assert re.search(r"energy of shot 0 rose.*absorbing layer of x_m.*z = \d", str(caught.value))
    assert 'set boundary.layer = "supergrid" with no boundary.damping' in str(caught.value)


@pytest.mark.quick(0)
def test_growth_gives_status_1_also_after_a_resume(tmp_path):
    scenario = beds(damping="light")
    for name in "vp", "vs":
        np.save(tmp_path / f"{name}.npy", scenario["medium"][name].pop("data"))
        scenario["medium"][name]["file"] = f"{name}.npy"
    path, quiet = save(scenario, tmp_path / "beds.toml"), ("--no-plot", "--backend", "cpu")
    status, whole = command("run", path, "-o", tmp_path / "whole", *quiet)
    assert status == 1 and "continue with" not in whole
    assert command("run", path, "-o", tmp_path / "parts", "--stop-after", 500, *quiet)[0] == 3
    status, parts = command("resume", tmp_path / "parts", *quiet)
    assert status == 1 and parts.splitlines()[-1] == whole.splitlines()[-1]


def closed_box(medium, **tables):
    return {
        "grid": {"shape": {"x": 31, "z": 26}, "spacing": 10.0},
        "medium": medium,
        "boundary": boundaries_of(x="rigid rigid", z="free rigid"),
        "time": {"steps": 6000},
        "sources": [{"at": {"x": 113.0, "z": 87.0}, "wavelet": RICKER | {"frequency": 15.0}}],
        "receivers": [{"at": {"x": 200.0, "z": 50.0}}],
    } | tables


def test_a_medium_with_gain_stops_the_run():
    medium = ROCK | {"vs": 2500.0, "qp": 1e4, "qs": 8.0}
    with pytest.raises(wavesim.RunError, match=r"greatest at x = .*negative Q; lower qp"):
        run(closed_box(medium, time={"steps": 30_000}))


HEAVY = {"kind": "layer", "top": 125.0, "vp": 1500.0, "rho": 200.0}


@pytest.mark.parametrize(
    "medium",
    [
        {"vp": {"value": 2000.0, "gradient": {"z": 5.0}}},
        {"equation": "acoustic", "vp": 3000.0, "rho": 2000.0, "regions": [HEAVY]},
        ROCK | {"regions": [HEAVY | {"vs": 0.0}]},
    ],
)
def test_the_measured_energy_of_a_closed_box_is_constant(medium, backend):
    """The strain energy is right only if it makes up for the kinetic energy at every step."""
    simulation = wavesim.Simulation(closed_box(medium), backend)
    simulation.step(1500)
    states = [fields_after_a_step(simulation) for _ in range(100)]
    found = [energy_of(simulation._stepper, *pair) for pair in itertools.pairwise(states)]
    assert np.ptp(found) < 0.1 * np.mean(found)


@pytest.mark.parametrize(("vp", "rho"), [(300.0, 1100.0), (1500.0, 200.0)])
def test_the_measured_energy_is_exact_in_the_cells_that_a_soft_bed_cuts(vp, rho, backend):
    """These cells are far stiffer along the bed than across it."""
    bed = {"kind": "layer", "top": 123.0, "bottom": 136.0, "vp": vp, "vs": vp / 2, "rho": rho}
    scenario = closed_box(ROCK | {"regions": [bed]}, boundary={"default": "rigid"})
    simulation = wavesim.Simulation(scenario, backend)
    simulation.step(1500)
    states = [fields_after_a_step(simulation) for _ in range(100)]
    found = [energy_of(simulation._stepper, *pair) for pair in itertools.pairwise(states)]
    assert np.ptp(found) < 1e-5 * np.mean(found)


@pytest.mark.parametrize(
    "wavelets",
    [
        [{"kind": "sine", "frequency": 12.0}],
        [{"kind": "gaussian", "frequency": 12.0}],  # which injects volume for ever
        [RICKER | {"amplitude": 1e-4}, RICKER | {"delay": 2.0}],
        [RICKER | {"delay": 0.08}],  # which is cut off, and so leaves a faint steady flow
    ],
)
def test_sources_that_still_act_do_not_count_as_growth(wavelets):
    sources = [{"at": {"x": 113.0, "z": 87.0}, "wavelet": wavelet} for wavelet in wavelets]
    medium = {"equation": "acoustic", "vp": 2000.0, "rho": 1000.0}
    scenario = closed_box(medium, sources=sources, boundary={"default": "rigid"})
    assert list(run(scenario | {"time": {"steps": 20_000}}).steps_done) == [20_000]


def test_a_field_that_is_set_does_not_count_as_growth():
    simulation = wavesim.Simulation(closed_box(ROCK), "cpu")
    simulation.step(2100)
    simulation.set_field("vx", 100 * simulation.field("vx"))
    simulation.run()
    assert simulation.steps_done == 6000


def test_a_supergrid_run_resumes_to_the_same_bytes(tmp_path, backend):
    scenario = beds(1.5)
    run(scenario, tmp_path / "whole", backend=backend)
    run(beds(0.7), tmp_path / "parts", backend=backend, stop_after=333)
    resume(tmp_path / "parts", scenario, backend=backend)
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")


def test_reciprocity_holds_for_points_that_reach_into_a_supergrid_layer():
    def trace(start, end):
        scenario = beds(0.6) | {"run": {"precision": "float64"}}
        scenario["sources"][0]["at"], scenario["receivers"][0]["at"] = start, end
        return traces(run(scenario), field="vz")[1]

    a, b = {"x": 3.0, "z": 587.0}, {"x": 590.0, "z": 312.0}
    assert misfit(trace(a, b), trace(b, a)) < 1e-12


FLUID = {"equation": "acoustic", "vp": 2000.0, "rho": 1000.0}
LAYER = {"kind": "layer", "top": 150.0, "vp": 3500.0}
PERIODIC = boundaries_of(x="periodic periodic")


def inclusion(x):
    return {"kind": "ellipsoid", "center": {"x": x, "z": 200.0}, "radii": 30.0, "rho": 50.0}


@pytest.mark.parametrize(
    ("medium", "regions", "boundary", "expected"),
    [
        (ROCK, [], {"z_min": "free"}, "a PML of 20 cells"),
        (ROCK, [inclusion(200.0)], {}, "a PML of 20 cells"),
        (FLUID, [LAYER], {"z_min": "free"}, "a PML of 20 cells"),
        (ROCK, [LAYER], {}, "a supergrid layer of 48 cells"),
        (ROCK, [], boundaries_of(z="free rigid"), "a supergrid layer of 48 cells"),
        (FLUID, [inclusion(340.0)], {"absorbing_cells": 6}, "a supergrid layer of 34 cells"),
        (FLUID, [LAYER], PERIODIC, "a supergrid layer of 48 cells"),
        (ROCK, [], PERIODIC | {"z_min": "free"}, "a supergrid layer of 48 cells"),
        (FLUID, [], PERIODIC, "a PML of 20 cells"),
        (ROCK, [LAYER], {"damping": "heavy"}, "a PML of 20 cells with heavy damping"),
    ],
)
def test_a_pml_is_used_where_nothing_can_grow_in_it(medium, regions, boundary, expected):
    scenario = closed_box(medium | {"regions": regions}, boundary=boundary)
    scenario["grid"]["shape"] = {"x": 41, "z": 41}
    assert make_plan(scenario, "cpu").summary["absorbing"] == expected


def test_a_supergrid_layer_needs_velocities_and_takes_no_damping():
    assert "has none" in refusal(closed_box({"vp": 2000.0}, boundary={"layer": "supergrid"}))
    assert "it is for a PML" in refusal(beds(layer="supergrid", damping="light"))


@pytest.mark.parametrize("points", [12, 50, 200, pytest.param(900, marks=slow)])
def test_a_supergrid_layer_absorbs_short_and_long_waves(points):
    """Against the Green's function in 2D, with so many points per peak wavelength."""
    frequency = 200 / points
    scenario = {
        "grid": {"shape": {"x": 31, "z": 31}, "spacing": 10.0},
        "medium": FLUID,
        "boundary": {"layer": "supergrid"},
        "time": {"duration": 6 / frequency + 0.5, "dt": min(0.0025, 0.002 / frequency)},
        "sources": [
            {"at": {"x": 100.0, "z": 150.0}, "wavelet": {"kind": "ricker", "frequency": frequency}}
        ],
        "receivers": [{"at": {"x": 250.0, "z": 150.0}}],
    }
    times, found = traces(run(scenario))
    a = (np.pi * (frequency * times - 1.5)) ** 2
    omega = 2 * np.pi * np.fft.rfftfreq(length := 16 * len(times), times[1])
    green = -0.25j * scipy.special.hankel2(0, np.maximum(omega, 1e-9) * 150 / 2000)
    expected = np.fft.irfft(np.fft.rfft((1 - 2 * a) * np.exp(-a), length) * green)[: len(times)]
    assert abs(found[:, 0] - expected).max() < 1e-3 * abs(expected).max()


def test_a_dt_at_the_limit_of_elongated_cells_is_allowed_and_stable():
    scenario = beds()
    scenario["grid"] |= {"spacing": {"x": 40.0, "z": 10.0}, "order": 2}
    scenario["time"] = {"steps": 6000, "dt": 0.999 / (4000 * np.hypot(1 / 40, 1 / 10))}
    scenario["medium"] = ROCK | {
        "vp": 4000.0,
        "regions": [{"kind": "layer", "bottom": 95.0, "vs": 900.0}],
    }
    assert "the supergrid layers damp less" in make_plan(scenario, "cpu").summary["dt"]
    times, vz = traces(run(scenario), field="vz")
    assert abs(vz[times > 12]).max() < 0.1 * abs(vz).max()


def test_growth_is_caught_after_a_step_of_moment_unless_the_check_is_off(tmp_path):
    step = {"kind": "step", "frequency": 8.0}
    scenario = beds(6.0, damping="light") | {"run": {"precision": "float64"}}
    scenario["sources"][0] |= {"kind": "moment", "tensor": {"xz": 1.0}, "wavelet": step}
    del scenario["sources"][0]["direction"]
    with pytest.raises(wavesim.RunError, match="energy of shot 0 rose"):
        run(scenario, tmp_path)
    scenario["run"]["check_energy"] = False
    assert traces(resume(tmp_path, scenario), field="vz")[1][-1] != 0


def test_late_echoes_and_faint_pulses_do_not_count_as_growth():
    slow_pulse = {"at": {"x": 113.0, "z": 87.0}, "wavelet": {"kind": "gaussian", "frequency": 0.45}}
    open_box = closed_box(
        {"vp": 2000.0}, boundary={}, sources=[slow_pulse], time={"duration": 100.0}
    )
    assert run(open_box).steps_done[0] > 30_000
    t = np.arange(1500) * 0.001
    bubbles = sum(
        0.5**k * np.sin(90 * t) * np.exp(-(((t - 0.14 * k - 0.07) / 0.02) ** 2)) for k in range(9)
    )
    open_box["sources"][0]["wavelet"] = {"data": bubbles, "dt": 0.001}
    for duration in np.arange(0.95, 1.3, 0.03):
        assert run(open_box | {"time": {"duration": duration}}).steps_done[0] > 0


def test_what_relaxation_returns_after_a_field_is_cleared_does_not_count_as_growth():
    simulation = wavesim.Simulation(closed_box(FLUID | {"qp": 20.0}), "cpu")
    simulation.step(1023)
    for name in "p", "vx", "vz":
        simulation.set_field(name, 0)
    simulation.run()
    assert simulation.field("p").any()
