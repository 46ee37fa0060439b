"""The acoustic and elastic equations stay bounded: near the limit of dt, and for long."""

import re
from fractions import Fraction

import exact
import numpy as np
import pytest
from support import (
    RICKER,
    boundaries_of,
    command,
    echoes_and_peaks,
    energies,
    frames,
    random_medium,
    refusal,
    rough,
    run,
    save,
)

import wavesim
from wavesim.planning import make_plan

pytestmark = rough  # most start from noise
slow = pytest.mark.slow

FLUID = {"equation": "acoustic", "vp": 2000.0, "rho": 1000.0}
SOLID = {"equation": "elastic", "vp": 2000.0, "vs": 1100.0, "rho": 2000.0}


def noise(shape, medium, boundary, order=8):
    values = np.random.default_rng(1).standard_normal(list(shape.values()))
    return {
        "grid": {"shape": shape, "spacing": 10.0, "order": order},
        "medium": medium,
        "boundary": boundary,
        "initial": {"p": {"data": values, "axes": list(shape)}},
    }


def levels(scenario, steps, dt=None, field="p", backend="cpu"):
    """The field's RMS at 101 even times."""
    scenario = scenario | {"time": {"steps": steps} | ({"dt": dt} if dt else {})}
    scenario["snapshots"] = [{"every_steps": steps // 100, "fields": [field]}]
    values = frames(run(scenario, backend=backend), field=field).astype(float)
    return np.sqrt(np.mean(values.reshape(len(values), -1) ** 2, axis=1))


def stated_limit(scenario, dt=1.0):
    message = refusal(scenario | {"time": {"steps": 1, "dt": dt}})
    return float(re.search(r"limit is (\S+) s", message)[1])


@pytest.mark.parametrize(
    ("medium", "order"),
    [
        *((FLUID, order) for order in (2, 8, 16)),
        *((SOLID, order) for order in (4, 8)),
        *(pytest.param(FLUID, order, marks=slow) for order in (4, 6, 10, 12, 14)),
        *(pytest.param(SOLID, order, marks=slow) for order in (2, 6, 10, 12, 14, 16)),
    ],
)
@pytest.mark.quick(1)
def test_the_limit_is_sharp_with_every_kind_of_boundary(medium, order):
    half = [Fraction(k, 2) for k in range(1 - order, order, 2)]
    limit = 2 / np.sqrt(2) / abs(np.array(exact.difference(half, 1))).sum() * 10 / 2000
    scenario = noise(
        {"z": 30, "x": 32}, medium, boundaries_of(z="free absorbing", x="absorbing rigid"), order
    )
    assert stated_limit(scenario, 1.01 * limit) == pytest.approx(limit, rel=1e-3)
    level = levels(scenario, 2000, 0.99 * limit)
    assert level.max() < 2 * level[0]


@pytest.mark.parametrize("medium", [FLUID, SOLID])
@pytest.mark.parametrize(("axes", "courant"), [("xz", 0.5497), ("xyz", 0.4488)])
def test_the_known_courant_numbers(medium, axes, courant):
    found = stated_limit(noise(dict.fromkeys(axes, 20), medium, {"z_min": "free"}))
    assert found * 2000 / 10 == pytest.approx(courant, abs=1e-4)


@pytest.mark.parametrize("equation", ["acoustic", "elastic"])
@pytest.mark.quick(1)
def test_an_air_pocket_in_water_lowers_the_limit(equation, monkeypatch, backend):
    """On a staircase, the limit that is stated is the true one: 1% over it, the field blows up."""
    air = {
        "kind": "box",
        "bounds": {"x": [300.0, 310.0], "z": [300.0, 310.0]},
        "vp": 343.0,
        "rho": 1.2,
    }
    medium = {
        "equation": equation,
        "vp": 1500.0,
        "rho": 1000.0,
        "regions": [air],
        "sampling": "nodes",
    }
    medium |= {"vs": 0.0} if equation == "elastic" else {}
    scenario = noise({"z": 64, "x": 64}, medium, {"default": "rigid"})
    limit = stated_limit(scenario)
    assert limit / (0.5497 * 10 / 1500) == pytest.approx(0.80, abs=0.01)
    for dt in None, 0.999 * limit:
        level = levels(scenario, 5000, dt, backend=backend)
        assert level.max() < 3 * level[0]  # the pocket's own mode beats against the others
    monkeypatch.setattr("wavesim.grid.timestep.check_stable", lambda *_: None)
    with pytest.raises(wavesim.RunError, match=r"factor of .*e\+[12].*x = 3.0, z = 3.0.*CFL"):
        levels(scenario, 100, 1.01 * limit, backend=backend)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("equation", "lossy"), [("acoustic", True), ("elastic", False)])
@pytest.mark.quick(1)
def test_the_stated_limit_is_stable_for_any_contrast(equation, lossy, seed):
    """Each node is air, water, rock, steel, or a foam that widens when it is stretched."""
    shape, rng = {"z": 24, "x": 21}, np.random.default_rng(seed)
    matter = np.array(
        [[343, 0, 1.2], [1500, 0, 1e3], [3e3, 1700, 2300], [5900, 3200, 7800], [900, 750, 30]]
    )
    chosen = matter[rng.choice(5, (24, 21), p=rng.dirichlet(np.ones(5)))]
    medium = {"equation": equation} | ({"qp": 8.0} if lossy else {})
    for k, name in enumerate(("vp", "vs", "rho")):
        if name != "vs" or equation == "elastic":
            medium[name] = {"data": chosen[..., k], "axes": ["z", "x"]}
    scenario = noise(shape, medium, boundaries_of(z="free rigid", x="periodic periodic"))
    # The pressure itself may rise, as the energy spreads from soft nodes to stiff ones.
    found = energies(scenario | {"time": {"dt": stated_limit(scenario)}}, 30_000, 100)
    assert found[50:].mean() < 1.05 * found[:50].mean()


def layers(equation, lossy):
    columns = {
        "vp": [1500.0, 4500, 1800, 3000, 2000],
        "rho": [1000.0, 2600, 1900, 2300, 2100],
        **({"vs": [0.0, 2600, 500, 1700, 1100]} if equation == "elastic" else {}),
    }
    losses = {"qp": 300.0} | ({"qs": 200.0} if equation == "elastic" else {})
    medium = {name: {"data": np.repeat(v, 6), "axes": ["z"]} for name, v in columns.items()}
    return medium | {"equation": equation} | (losses if lossy else {})


@slow
@pytest.mark.parametrize("cells", [3, 6, 20])
@pytest.mark.parametrize("lossy", [False, True])
@pytest.mark.parametrize("equation", ["acoustic", "elastic"])
def test_layers_in_a_thin_boundary_do_not_grow_in_200000_steps(equation, lossy, cells, backend):
    boundary = {"z_min": "free", "absorbing_cells": cells}
    scenario = noise({"z": 30, "x": 36}, layers(equation, lossy), boundary)
    level = levels(scenario, 200_000, 0.001, "div", backend)
    assert level[50:].max() < level[10:50].max() < level[1]


@slow
@pytest.mark.parametrize("boundaries", ["free free", "free rigid"])
def test_a_plate_that_runs_into_absorbing_boundaries_does_not_grow(boundaries):
    level = levels(
        noise({"z": 20, "x": 36}, SOLID, boundaries_of(z=boundaries)), 100_000, 0.0025, "vz"
    )
    assert level[-10:].mean() < level[45:55].mean() < level[1]


@slow
@pytest.mark.parametrize("equation", ["acoustic", "elastic"])
def test_a_rigid_box_does_not_grow_in_200000_steps(equation, backend):
    shape = {"z": 32, "x": 32}
    scenario = noise(shape, random_medium(equation, shape), {"default": "rigid"})
    level = levels(scenario, 200_000, 0.0015, "div", backend)
    assert level[-20:].mean() == pytest.approx(level[1:21].mean(), rel=0.03)


@slow
@pytest.mark.parametrize(("nodes", "top"), [(4, 100.0), (8, 100.0), (4, 0.0)])
def test_a_steel_plate_in_or_on_water_does_not_grow(nodes, top):
    steel = {"kind": "layer", "top": top, "bottom": top + 10 * (nodes - 1)}
    medium = {"equation": "elastic", "vp": 1500.0, "vs": 0.0, "rho": 1000.0}
    medium["regions"] = [steel | {"vp": 5900.0, "vs": 3200.0, "rho": 7800.0}]
    scenario = noise({"z": 36, "x": 24}, medium, {} if top else {"z_min": "free"})
    level = levels(scenario, 50_000, 0.0008, "div")
    assert level[50:].max() < level[10:50].max() < level[1]


def marmousi(data, window=np.s_[:, :], margin=0):
    medium = {"equation": "elastic"}
    for name in "vp", "vs", "rho":
        values = np.fromfile(next((data / "marmousi2").glob(f"*.{name}")), "<f4").reshape(500, 174)
        values = np.pad(values[window], [(margin, margin), (0, margin)], "edge")
        medium[name] = {"data": values, "axes": ["x", "z"]}
    return {
        "grid": {"shape": dict(zip("xz", values.shape, strict=True)), "spacing": 20.0}
        | {"origin": {"x": -20.0 * margin}},
        "medium": medium,
        "boundary": {"z_min": "free"},
        "sources": [
            {"at": {"x": 1000.0, "z": 40.0}, "wavelet": {"kind": "ricker", "frequency": 5.0}}
        ],
    }


@slow
@pytest.mark.soak
def test_elastic_marmousi_stays_bounded_for_100000_steps(data, backend, record_property):
    level = levels(marmousi(data), 100_000, 0.0022, "vz", backend)
    record_property("late level", float(level[-10:].mean() / level[1]))
    assert level[-10:].mean() < level[45:55].mean() < 0.01 * level[1]


def worst_echo(scenario_with, receivers, margin, backend):
    """The largest echo, relative to each receiver's peak."""
    listening = {"receivers": [{"at": receivers, "fields": ["vx", "vz"]}]}
    bounded, wide = scenario_with(0) | listening, scenario_with(margin) | listening
    echoes, peaks = echoes_and_peaks(bounded, wide, backend)
    return float((echoes / peaks).max())


@slow
def test_the_echo_on_elastic_marmousi(data, backend, record_property):
    def part(margin):
        return marmousi(data, np.s_[200:300, :100], margin) | {
            "time": {"duration": 4.0, "dt": 0.002}
        }

    places = [{"x": x, "z": z} for x in (0.0, 500, 1500, 1980) for z in (100.0, 460, 1200, 1980)]
    record_property("echo", echo := worst_echo(part, places, 350, backend))
    assert echo < 1e-3


@pytest.mark.parametrize(
    ("medium", "boundary", "tolerance"),
    [
        (FLUID, {}, 1e-4),
        (SOLID, {}, 1e-4),
        (SOLID, {"z_min": "free"}, 1e-4),
        (FLUID, {"layer": "supergrid"}, 1e-3),
        (SOLID, {"layer": "supergrid"}, 1e-3),
        (SOLID, {"damping": "light"}, 1e-3),
        (SOLID, {"damping": "strong"}, 1e-3),
        (SOLID, {"damping": "heavy"}, 1e-2),
    ],
)
@pytest.mark.quick(1)
def test_the_echo_in_a_uniform_medium(medium, boundary, tolerance, backend, record_property):
    free = "z_min" in boundary

    def box(margin):
        source = {"at": {"x": 300.0, "z": 20.0 if free else 300.0}, "wavelet": RICKER}
        return {
            "grid": {
                "shape": {"x": 61 + 2 * margin, "z": 61 + (2 - free) * margin},
                "spacing": 10.0,
            }
            | {"origin": {"x": -10.0 * margin, "z": -10.0 * margin * (not free)}},
            "medium": medium,
            "boundary": boundary,
            "time": {"duration": 1.0, "dt": 0.002},
            "sources": [source | {"kind": "force", "direction": {"x": 1.0, "z": 0.6}}],
        }

    along = np.linspace(0, 600, 7)
    places = [{"x": x, "z": 600.0} for x in along] + [{"x": 600.0, "z": z} for z in along]
    record_property("echo", echo := worst_echo(box, places, 90, backend))
    assert echo < tolerance


ROOM = {"kind": "box", "bounds": {"x": [0.0, 3.0], "y": [0.0, 2.0], "z": [0.0, 1.5]}, "rho": 1.2}


def test_check_prints_the_true_limit_though_dt_is_far_below_it(tmp_path):
    scenario = {
        "grid": {"shape": {"x": 38, "y": 28, "z": 23}, "spacing": 0.1}
        | {"origin": dict.fromkeys("xyz", -0.35), "stencil": "taylor"},
        "medium": {"equation": "acoustic", "vp": 343.0, "rho": 21.53, "regions": [ROOM]}
        | {"sampling": "nodes"},  # on which the cheap bound falls short
        "boundary": {"default": "rigid"},
        "time": {"duration": 0.1, "dispersion_correction": False},
        "sources": [{"at": dict.fromkeys("xyz", 1.0), "wavelet": RICKER | {"frequency": 250.0}}],
    }
    printed = command("check", save(scenario, tmp_path / "room.toml"), "--backend", "cpu")[1]
    limit = 1e-6 * float(re.search(r"limit is (?:at least )?([\d.]+) µs", printed)[1])
    assert limit == pytest.approx(0.4488 * 0.1 / 343, rel=0.01)
    assert "`wavesim check` gives the CFL" in make_plan(scenario, "cpu").summary["dt"]
