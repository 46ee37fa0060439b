"""Anisotropic solids: against sums of plane waves, Stroh's Rayleigh speed, and turned models."""

import numpy as np
import pytest
from exact_anisotropy import (
    CFRP,
    SHALE,
    ZINC,
    of_force,
    plane_waves,
    rayleigh_speed,
    speed_range,
    triclinic,
)
from geometry_cases import ROCK, WATER, grid, place, turned
from support import RICKER, energies, misfit, refusal, resume, rough, run, small, traces

from wavesim.planning import make_plan

slow = pytest.mark.slow
ELASTIC = {"equation": "elastic"}
FORCE = {"kind": "force", "wavelet": RICKER}


def velocities(result, axes="xz"):
    """The times, and the first shot as (time, receiver, axis)."""
    found = [traces(result, field=f"v{axis}") for axis in axes]
    return found[0][0], np.stack([values for _, values in found], axis=-1)


@pytest.mark.parametrize(
    ("solid", "axes"),
    [
        (SHALE, "xz"),
        (SHALE | {"tilt": 35.0}, "xz"),
        (ZINC, "xz"),
        (ZINC | {"tilt": -25.0}, "xz"),
        pytest.param(SHALE, "xyz", marks=slow),
        pytest.param(SHALE | {"tilt": 35.0, "azimuth": 50.0}, "xyz", marks=slow),
        pytest.param(triclinic(0), "xyz", marks=slow),
    ],
)
def test_a_force_against_the_sum_of_plane_waves(solid, axes, backend, record_property):
    """At 3.5 points per shortest wavelength, where an isotropic solid errs by 0.7% in 2D."""
    slowest, count = speed_range(solid, axes)[0], len(axes)
    spacing, distance = slowest / 25 / 3.5, (6 if count == 2 else 2.5) * slowest / 10
    directions = np.abs(np.random.default_rng(1).standard_normal((6, count)))
    directions[::2, 0] *= -1
    offsets = distance * directions / np.linalg.norm(directions, axis=1)[:, None]
    source, force = np.array([3.0, 7, 5][:count]), [0.6, 0.8] if count == 2 else [0.6, 0.48, 0.64]
    receivers = {"at": list(map(place, source + offsets)), "fields": [f"v{a}" for a in axes]}
    scenario = {
        "grid": grid(
            offsets.min(0).clip(None, 0) - 6 * spacing, offsets.max(0) + 6 * spacing, spacing
        ),
        "medium": ELASTIC | solid,
        "boundary": {"absorbing_cells": 20 if count == 2 else 6},
        "time": {"duration": 0.3 + distance / slowest},
        "sources": [FORCE | {"at": place(source), "direction": place(force)}],
        "receivers": [receivers | {"every": 0.008}],
    }
    t, found = velocities(run(scenario, backend=backend), axes)
    expected = of_force(solid, axes, force, offsets, t[t > 0.29])
    worst = max(misfit(found[t > 0.29, k], expected[:, k]) for k in range(6))
    record_property("misfit", worst)
    assert worst < 0.01


@rough
@pytest.mark.parametrize("lossy", [False, True])
@pytest.mark.quick(1)
def test_without_anisotropy_it_is_the_isotropic_equation(lossy):
    rock = ELASTIC | ROCK | {"vp": {"value": 3200.0, "gradient": {"z": 1.0}}}
    rock |= {"qp": 40.0, "qs": 25.0} if lossy else {}
    tables = {"time": {"steps": 300, "dt": 0.001}, "boundary": {"z_min": "free", "layer": "pml"}}
    plain, turned_one = (
        traces(run(small(medium=rock | keys, **tables)))[1] for keys in ({}, {"tilt": 33.0})
    )
    assert misfit(turned_one, plain) < 2e-5


@rough
def test_a_stiffness_in_any_form_is_the_same_solid():
    c11, c12, c13, c33, c44 = ZINC["stiffness"].values()
    thomsen = {
        "vp": (c33 / 7100) ** 0.5,
        "vs": (c44 / 7100) ** 0.5,
        "epsilon": (c11 - c33) / (2 * c33),
        "delta": ((c13 + c44) ** 2 - (c33 - c44) ** 2) / (2 * c33 * (c33 - c44)),
        "gamma": ((c11 - c12) / 2 - c44) / (2 * c44),
    }
    in_plane = {"c11": {"value": 165.0, "unit": "GPa"}, "c13": c13, "c33": c33, "c55": c44}
    on_its_side = {"c11": c33, "c13": c13, "c33": c11, "c55": c44}
    as_region = {"kind": "layer", "top": -100.0, "stiffness": ZINC["stiffness"]}
    media = [
        ZINC,
        thomsen,
        {"stiffness": in_plane},
        {"stiffness": on_its_side, "tilt": 90.0},
        {"vp": 1500.0, "vs": 0.0, "regions": [as_region]},
    ]
    scenarios = (
        small(medium=ELASTIC | {"rho": 7100.0} | medium, time={"steps": 300, "dt": 0.001})
        | {"grid": {"shape": {"x": 41, "z": 31}, "spacing": 10.0, "stencil": "taylor"}}
        for medium in media
    )
    first, *others = (traces(run(scenario))[1] for scenario in scenarios)
    assert max(misfit(other, first) for other in others) < 1e-4


@rough
@pytest.mark.parametrize(
    ("solid", "slope"),
    [
        (SHALE, None),
        (SHALE | {"tilt": 30.0}, None),
        pytest.param(SHALE | {"tilt": -70.0}, 17.0, marks=slow),
        pytest.param(SHALE, 17.0, marks=slow),
        pytest.param(ZINC, None, marks=slow),
        pytest.param(ZINC | {"tilt": -25.0}, None, marks=slow),
    ],
)
@pytest.mark.quick(1)
def test_the_speed_of_rayleigh_waves(solid, slope, record_property):
    """At 20 points per wavelength, on a free boundary or on the slope of a void."""
    speed, along = rayleigh_speed(solid), turned(slope or 0)[:, 0]
    spacing, distances = speed / 200, speed * np.array([1.0, 1.6])
    end = distances[1] * along + [speed / 10, 0.3 * speed]
    scenario = {
        "grid": grid((-speed / 10, -0.05 * speed * bool(slope)), end, spacing),
        "medium": ELASTIC | solid | {"tilt": solid.get("tilt", 0) - (slope or 0.0)},
        "boundary": {"z_min": "free"},
        "time": {"duration": 2.0},
        "sources": [FORCE | {"at": place([0, 0]), "direction": {"z": 1.0}}],
        "receivers": [{"at": [place(x * along) for x in distances], "fields": ["vz"]}],
    }
    if slope:
        void = {"kind": "layer", "bottom": 0.0, "dip": {"x": slope}, "void": True}
        scenario["medium"]["regions"] = [void]
    t, vz = traces(run(scenario), field="vz")
    lag = t[:, None] - distances / speed
    near, far = (vz * np.exp(-(((lag - 0.15) / 0.12) ** 4) - 2j * np.pi * 10 * lag)).sum(axis=0)
    record_property("error", error := abs(np.angle(far / near)) / (2 * np.pi * 10 * 0.6))
    assert error < 0.002


@pytest.mark.parametrize(
    ("upper", "losses"),
    [
        (ROCK, {}),
        pytest.param(WATER, {}, marks=slow),
        pytest.param({"void": True}, {}, marks=slow),
        pytest.param({"rigid": True}, {}, marks=slow),
        pytest.param(ROCK, {"qp": 30.0, "qs": 18.0}, marks=slow),
    ],
)
@rough
def test_turning_the_whole_model_changes_nothing(upper, losses, record_property):
    """A flat interface over an upright shale, against both turned by 24°; at ten points.

    An isotropic solid under a rigid body differs by 1.9% in this.
    """
    points = np.array([[260.0, 20], [-230, 120], [150, 260], [-60, 7]])

    def record(degrees):
        turn = turned(degrees)
        above = {"kind": "layer", "bottom": 0.0, "dip": {"x": degrees}} | upper
        above |= dict.fromkeys(["epsilon", "delta", "gamma"], 0.0) if "vp" in upper else {}
        source = {"at": place(turn @ [0, 100]), "direction": place(turn @ [0.6, 0.8])}
        scenario = {
            "grid": grid((-850, -450), (850, 600), 6.4),
            "medium": ELASTIC | SHALE | losses | {"tilt": -degrees, "regions": [above]},
            "time": {"duration": 0.48},
            "sources": [FORCE | source],
            "receivers": [
                {
                    "at": list(map(place, points @ turn.T)),
                    "fields": ["vx", "vz", "p"],
                    "every": 0.004,
                }
            ],
        }
        result = run(scenario)
        return velocities(result)[1] @ turn, traces(result)[1]

    (flat, flat_p), (dipping, dipping_p) = record(0.0), record(24.0)
    record_property("misfit", worst := max(misfit(dipping[:, k], flat[:, k]) for k in range(4)))
    record_property("of p", of_p := max(misfit(dipping_p[:, k], flat_p[:, k]) for k in range(4)))
    assert worst < 0.03 and of_p < 0.05


@pytest.mark.parametrize("tilt", [0.0, 40.0])
def test_a_plane_wave_loses_what_q_says(tilt):
    """With qp = qs, every wave has that Q."""
    solid = SHALE | {"tilt": tilt}
    omega, polarisations = (values[0] for values in plane_waves(solid, np.array([[0, 1.0]]), "xz"))
    for speed, direction in zip(omega, polarisations.T, strict=True):
        row = [{"z": 100.0, "x": 10.0 * k} for k in range(5)]
        scenario = {
            "grid": {"shape": {"z": 91, "x": 5}, "spacing": 10.0},
            "medium": ELASTIC | solid | {"qp": 25.0, "qs": 25.0, "reference_frequency": 10.0},
            "boundary": {"x_min": "periodic", "x_max": "periodic"},
            "time": {"duration": 1.2},
            "sources": [FORCE | {"at": row, "direction": place(direction)}],
            "receivers": [{"at": [place([0, 300]), place([0, 800])], "fields": ["vx", "vz"]}],
        }
        t, v = velocities(run(scenario))
        near, far = np.exp(-2j * np.pi * 10 * t) @ (v @ direction)
        phase = 2 * np.pi * 10 * 500 / speed
        error = np.log(far / near * np.exp(1j * phase))
        assert -error.real == pytest.approx(phase / (2 * 25), rel=0.03)
        assert abs(error.imag) < 1e-3 * phase


@pytest.mark.parametrize("tilt", [0.0, 45.0])
def test_an_automatic_grid_meets_its_tolerance_in_a_composite(tilt):
    solid = CFRP | {"tilt": tilt}
    offsets = np.array([[540.0, 360], [-540, 540], [100, 600]])
    scenario = {
        "grid": {"extent": {"x": [-800.0, 800.0], "z": [-300.0, 900.0]}, "spacing": "auto"},
        "medium": ELASTIC | solid,
        "time": {"duration": 0.6},
        "sources": [FORCE | {"at": place([0, 0]), "direction": {"z": 1.0}}],
        "receivers": [{"at": list(map(place, offsets)), "fields": ["vx", "vz"], "every": 0.008}],
    }
    t, found = velocities(run(scenario))
    expected = of_force(solid, "xz", [0, 1], offsets, t[t > 0.29])
    assert max(misfit(found[t > 0.29, k], expected[:, k]) for k in range(3)) < 0.01


@rough
@pytest.mark.parametrize(("qp", "qs"), [(40.0, 30.0), (30.0, 60.0), (300.0, 15.0)])
def test_a_composite_stays_passive_and_its_slow_p_wave_has_qp(qp, qs):
    medium = ELASTIC | CFRP | {"qp": qp, "qs": qs, "reference_frequency": 10.0}
    scenario = {
        "grid": {"shape": {"x": 91}, "spacing": 10.0},
        "medium": medium,
        "time": {"duration": 1.0},
        "sources": [FORCE | {"at": {"x": 100.0}, "direction": {"x": 1.0}}],
        "receivers": [{"at": [{"x": 300.0}, {"x": 800.0}], "fields": ["vx"]}],
    }
    t, vx = traces(run(scenario), field="vx")
    near, far = abs(np.exp(-2j * np.pi * 10 * t) @ vx)
    assert np.pi * 10 * 500 / (14e9 / 1600) ** 0.5 / np.log(near / far) == pytest.approx(
        qp, rel=0.03
    )
    box = small(medium=medium | {"tilt": 30.0}, time={"duration": 0.5}, maps=[{"kind": "heating"}])
    heating = run(box | {"boundary": {"default": "periodic"}}).maps["heating"]["heating"][0]
    assert heating.min() > -1e-6 * heating.max()


def test_a_q_that_a_composite_cannot_have_is_warned_of():
    scenario = small(medium=ELASTIC | CFRP | {"qp": 60.0, "qs": 30.0}, time={"duration": 0.3})
    with pytest.warns(UserWarning, match="where qp is 60, the fastest P waves have a Q of 31"):
        make_plan(scenario | {"accuracy": {"tolerance": 0.5}}, "cpu")


@rough
def test_arrays_may_hold_water():
    def layers(water, solid):
        return {"data": np.where(np.arange(31) < 8, water, solid), "axes": ["z"]}

    c, k = ZINC["stiffness"], 2.25e9
    delta = ((c["c13"] + c["c44"]) ** 2 - (c["c33"] - c["c44"]) ** 2) / (c["c33"] - c["c44"])
    thomsen = {
        "vp": layers(1500, (c["c33"] / 7100) ** 0.5),
        "vs": layers(0, (c["c44"] / 7100) ** 0.5),
        "epsilon": layers(np.nan, (c["c11"] - c["c33"]) / (2 * c["c33"])),
        "delta": delta / (2 * c["c33"]),
    }
    constants = {name: layers(k * (name != "c44"), value) for name, value in c.items()}
    first, second = (
        traces(
            run(
                small(
                    medium=ELASTIC | keys | {"rho": layers(1000, 7100)},
                    time={"steps": 300, "dt": 8e-4},
                )
            )
        )[1]
        for keys in (thomsen, {"stiffness": constants})
    )
    assert misfit(first, second) < 1e-4


def rough_solid(seed, axes="zx"):
    """Its tilts, Thomsen's parameters, speeds and density are random from node to node."""
    rng, count = np.random.default_rng(seed), 24 if len(axes) == 2 else 12

    def noise(low, high):
        return {"data": rng.uniform(low, high, [count] * len(axes)), "axes": list(axes)}

    vp = noise(*[(3000, 3001), (2500, 4000), (800, 4000)][seed % 3])
    medium = {
        "vp": vp,
        "vs": vp | {"data": vp["data"] * noise(0.35, 0.55)["data"]},
        "rho": noise(*[(2400, 2401), (1500, 2800)][seed % 2]),
        "epsilon": noise(0.05, 0.6),
        "delta": noise(-0.2, 0.1),
        "gamma": noise(0, 0.2),
        "tilt": noise(-90, 90),
    } | ({"azimuth": noise(0, 360)} if len(axes) == 3 else {})
    return {
        "grid": {"shape": dict.fromkeys(axes, count), "spacing": 10.0},
        "medium": ELASTIC | medium,
        "boundary": {"default": "periodic"},
        "initial": {"vx": noise(-1, 1), "vz": noise(-1, 1)},
    }


def at_the_limit(scenario):
    """With the step that a slow source would get, which only stability limits."""
    wavelet = RICKER | {"frequency": 1e-3, "delay": 1500.0}
    source = {"at": dict.fromkeys(scenario["grid"]["shape"], 50.0), "wavelet": wavelet}
    at_rest = {key: table for key, table in scenario.items() if key != "initial"}
    plan = make_plan(at_rest | {"sources": [source], "time": {"steps": 1}}, "cpu")
    return scenario | {"time": {"dt": plan.dt}}


@rough
@pytest.mark.parametrize(
    ("axes", "seed"),
    [*(("zx", n) for n in range(12)), *(pytest.param("zyx", n, marks=slow) for n in range(3))],
)
def test_a_rough_tilt_keeps_its_energy(axes, seed, backend):
    found = energies(at_the_limit(rough_solid(seed, axes)), 2000, 20, backend)
    assert 0.8 < found[-5:].mean() / found[:5].mean() < 1.25


def noisy_crystal(solid):
    """The noise has no mean, which would be a steady motion and no wave."""
    values = np.pad(np.random.default_rng(0).standard_normal((20, 20)), 1)
    noise = {"data": np.diff(np.diff(values, axis=0), axis=1), "axes": ["z", "x"]}
    scenario = {
        "grid": {"shape": {"z": 21, "x": 21}, "spacing": 10.0},
        "medium": ELASTIC | solid,
        "initial": {"vx": noise, "vz": noise},
    }
    return at_the_limit(scenario)


@rough
@pytest.mark.parametrize("tilt", [0.0, 30.0])
@pytest.mark.parametrize(("steps", "left"), [(4000, 1e-2), pytest.param(100_000, 1e-3, marks=slow)])
def test_waves_in_zinc_decay(tilt, steps, left, backend, record_property):
    """The grid's shortest waves hardly move, so they are slow to leave."""
    found = energies(noisy_crystal(ZINC | {"tilt": tilt}), steps, steps // 40, backend)
    record_property("left", found[-1] / found[0])
    assert found[-1] < left * found[0]
    assert found[-1] <= 1.01 * found[len(found) // 2]


@rough
def test_they_would_grow_in_a_pml():
    scenario = noisy_crystal(ZINC) | {"boundary": {"layer": "pml"}, "run": {"check_energy": False}}
    found = energies(scenario | {"run": scenario["run"] | {"precision": "float64"}}, 3000, 30)
    assert found[-1] > 10 * found.min()


@rough
def test_a_stiffness_is_stored_and_resumed(tmp_path):
    scenario = small(medium=ELASTIC | ZINC | {"tilt": 20.0}, time={"steps": 99})
    run(scenario, tmp_path / "run", stop_after=41)
    np.testing.assert_array_equal(traces(resume(tmp_path / "run"))[1], traces(run(scenario))[1])


def with_a_bad_node(good, bad):
    values = np.full((31, 41), good)
    values[7, 12] = bad
    return {"data": values, "axes": ["z", "x"]}


@pytest.mark.parametrize(
    ("medium", "words"),
    [
        (SHALE | {"delta": with_a_bad_node(0.1, -0.5)}, ("x = 120, z = 70", "positive definite")),
        (SHALE | {"delta": 2.0, "epsilon": 0.0}, ("positive definite",)),
        (
            ZINC | {"stiffness": ZINC["stiffness"] | {"c13": with_a_bad_node(5e10, 11e10)}},
            ("medium.stiffness is not valid at x = 120, z = 70", "positive definite"),
        ),
        (SHALE | {"tilt": 20.0, "azimuth": 30.0}, ("an axis that the grid lacks",)),
        (ZINC | {"vp": 3000.0}, ("stiffness and vp exclude each other",)),
        (ZINC | {"stiffness": {"c11": 1e10, "c33": 1e10}}, ("too few constants",)),
        (ZINC | {"stiffness": {"c11": 165.0, "c12": 31.0, "c44": 40.0}}, ('unit = "GPa"',)),
        (ZINC | {"stiffness": {"c31": 1e10}}, ("medium.stiffness.c31",)),
        (ZINC | {"regions": [{"kind": "layer", "top": 99.0, "vp": 1500.0}]}, ("both vp and vs",)),
        (
            {"equation": "acoustic", "rho": 7100.0, "stiffness": ZINC["stiffness"]},
            ('equation = "elastic"',),
        ),
    ],
)
def test_what_is_no_solid_is_refused(medium, words):
    said = refusal(small(medium=ELASTIC | medium, time={"steps": 9}))
    assert all(part in said for part in words), said


@rough
def test_the_result_holds_what_was_given():
    stored = run(small(medium=ELASTIC | ZINC | {"tilt": 20.0}, time={"steps": 9})).medium
    assert stored["c66"][0, 0] == pytest.approx(6.7e10) and stored["tilt"][0, 0] == 20
    assert stored["vp"][0, 0] == pytest.approx((6.2e10 / 7100) ** 0.5)
    assert not {"c15", "epsilon", "coupling"} & stored.keys()
