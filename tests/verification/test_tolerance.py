"""Optimized weights, the predicted misfit, and the grid that a tolerance picks."""

import json

import exact
import h5py
import numpy as np
import pytest
from exact_layers import layered
from support import RICKER, ROCK, misfit, refusal, resume, rough, run, same_bytes, small, traces

from wavesim.codegen import cuda
from wavesim.physics.stencils import BANDS, Stencil
from wavesim.planning import make_plan


def random_case(seed):
    """Return a scenario without a grid, its extent, and the exact pressure at given times."""
    rng = np.random.default_rng(seed)
    axes = ["x", "xz", "xz", "xz", "xyz"][seed % 5]
    speed, frequency = rng.uniform(300, 5000), 10 ** rng.uniform(0, 6)
    wavelength = speed / frequency
    direction = np.abs(rng.standard_normal(len(axes))) * (rng.random(len(axes)) < 0.7)
    direction[0] += 0.3
    offset = (
        direction / np.linalg.norm(direction) * wavelength * rng.uniform(3, 40 / len(axes) ** 1.5)
    )
    margin, distance = wavelength * rng.uniform(2, 3, len(axes)), np.linalg.norm(offset)
    medium = {"vp": speed} | ({"equation": "acoustic", "rho": 1234.0} if seed % 2 else {})

    def at(position):
        return dict(zip(axes, position.tolist(), strict=True))

    scenario = {
        "medium": medium,
        "time": {"duration": distance / speed + 4 / frequency},
        "sources": [{"at": at(margin), "wavelet": {"kind": "ricker", "frequency": frequency}}],
        "receivers": [{"at": at(margin + offset), "every": 0.05 / frequency}],
    }
    extent = {axis: [0.0, end] for axis, end in at(2 * margin + offset).items()}
    return (
        scenario,
        extent,
        lambda t: exact.point_source(len(axes), t, distance, speed, frequency, 1.5 / frequency),
    )


def true_misfit(scenario, truth):
    t, p = traces(run(scenario))
    return misfit(p[:, 0], truth(t))


def seeds(count):
    return [pytest.param(k, marks=[pytest.mark.slow] * (k >= 5)) for k in range(count)]


@rough
@pytest.mark.parametrize("seed", seeds(50))
@pytest.mark.quick(1)
def test_the_prediction_is_within_a_factor_of_two(seed, record_property):
    scenario, extent, truth = random_case(seed)
    rng = np.random.default_rng(1000 + seed)
    order = int(rng.choice([2, 4, 6, 8, 12, 16]))
    points = {2: 50, 4: 14, 6: 9.5, 8: 8}.get(order, 6.5) * rng.uniform(
        0.8, 1.2
    )  # per peak wavelength
    points = min(points, 25) if len(extent) == 3 else points
    wavelength = scenario["medium"]["vp"] / scenario["sources"][0]["wavelet"]["frequency"]
    stencil = str(rng.choice(["optimized", "taylor"]))
    scenario["grid"] = {
        "extent": extent,
        "spacing": wavelength / points,
        "order": order,
        "stencil": stencil,
    }
    scenario["time"]["dispersion_correction"] = bool(rng.random() < 0.7)
    ratio = make_plan(scenario, "cpu").misfit / true_misfit(scenario, truth)
    record_property("predicted over true", ratio)
    assert 0.5 < ratio < 2


@pytest.mark.parametrize("seed", seeds(30))
@pytest.mark.quick(1)
def test_an_automatic_grid_meets_the_tolerance_and_no_more(seed, record_property):
    scenario, extent, truth = random_case(seed)
    tolerance = [0.01, 0.001, 0.05][seed % 3]
    scenario |= {
        "grid": {"extent": extent, "spacing": "auto"},
        "accuracy": {"tolerance": tolerance},
    }
    record_property("share of the tolerance", share := true_misfit(scenario, truth) / tolerance)
    assert 0.2 < share < 1


def test_an_automatic_grid_resolves_rayleigh_waves(backend, record_property):
    force = {"at": {"x": 50.0, "z": 0.0}, "kind": "force", "direction": {"z": 1.0}}
    scenario = {
        "grid": {"extent": {"x": [0.0, 1300.0], "z": [0.0, 400.0]}, "spacing": "auto"},
        "medium": ROCK,
        "boundary": {"z_min": "free"},
        "time": {"duration": 1.1},
        "sources": [force | {"wavelet": RICKER}],
        "receivers": [{"at": {"x": 1250.0, "z": 0.0}, "fields": ["vz"], "every": 0.004}],
    }
    t, found = traces(run(scenario, backend=backend), field="vz")
    layer = {key: ROCK[key] for key in ("vp", "vs", "rho")} | {"top": 0.0}
    expected = layered(t, exact.ricker, [layer], [0, 0], [[1200.0, 0]], force=[0, 1])[1][..., 1]
    record_property("misfit", error := misfit(found, expected))
    assert error < 0.01


@pytest.mark.parametrize("depth", [400.0, pytest.param(233.0, marks=pytest.mark.slow)])
def test_an_automatic_grid_resolves_the_reflection_from_a_solid_s_boundary(depth, record_property):
    """The source is too deep for Rayleigh waves, but the SBP closure needs a fine grid too."""
    couple = {"at": {"x": 100.0, "z": depth}, "kind": "moment", "tensor": {"xz": 1.0}}
    places = [[500.0, 0.0], [800.0, 0.0], [700.0, 150.0]]
    scenario = {
        "grid": {"extent": {"x": [0.0, 900.0], "z": [0.0, 500.0]}, "spacing": "auto"},
        "medium": ROCK,
        "boundary": {"z_min": "free"},
        "time": {"duration": 0.8},
        "sources": [couple | {"wavelet": RICKER}],
        "receivers": [{"points": {"data": places, "axes": ["x", "z"]}, "fields": ["vz"]}],
    }
    t, found = traces(run(scenario), field="vz")
    layer = {key: ROCK[key] for key in ("vp", "vs", "rho")} | {"top": 0.0}
    expected = layered(t, exact.ricker, [layer], [100, depth], places, moment=1 - np.eye(2))[1]
    record_property("misfit", error := misfit(found, expected[..., 1]))
    assert error < 0.01


def test_an_automatic_grid_resolves_the_s_waves_of_an_explosion_in_a_shale():
    scenario = {
        "grid": {"extent": {"x": [0.0, 900.0], "z": [0.0, 600.0]}, "spacing": "auto"},
        "medium": ROCK | {"vs": 1200.0, "epsilon": 0.25, "delta": -0.05},
        "time": {"duration": 1.0},
        "sources": [{"at": {"x": 200.0, "z": 130.0}, "wavelet": RICKER}],
        "receivers": [{"at": {"x": 800.0, "z": 400.0}, "fields": ["vz"], "every": 0.004}],
    }
    own, fine = (run(scenario, set=keys) for keys in ({}, {"grid.spacing": 8.0}))
    assert misfit(traces(own, field="vz")[1], traces(fine, field="vz")[1]) < 0.01


def test_an_automatic_grid_meets_its_own_prediction_far_along_a_void():
    force = {"at": {"x": 300.0, "z": 150.0}, "kind": "force", "direction": {"z": 1.0}}
    scenario = {
        "grid": {"extent": {"x": [0.0, 1900.0], "z": [-53.0, 400.0]}, "spacing": "auto"},
        "medium": ROCK | {"regions": [{"kind": "layer", "bottom": 0.0, "void": True}]},
        "time": {"duration": 1.2},
        "sources": [force | {"wavelet": RICKER}],
        "receivers": [{"at": {"x": 1800.0, "z": 0.0}, "fields": ["vz"]}],
    }
    assert not make_plan(scenario, "cpu").warnings


def automatic(**tables):
    return (
        small(
            grid={"extent": {"x": [0.0, 400.0], "z": [0.0, 300.0]}, "spacing": "auto"},
            time={"duration": 0.4},
            snapshots=[],
        )
        | tables
    )


def test_a_thin_slow_layer_sets_the_spacing():
    wide = {"extent": {"x": [0.0, 4000.0], "z": [0.0, 300.0]}, "spacing": "auto"}
    thin = {
        "vp": 2000.0,
        "regions": [{"kind": "layer", "top": 151.0, "bottom": 159.0, "vp": 800.0}],
    }
    plain, layer = (
        make_plan(automatic(grid=wide, medium=m), "cpu").choices["grid"]["spacing"]
        for m in ({"vp": 2000.0}, thin)
    )
    assert layer < 0.6 * plain


def test_an_automatic_grid_is_kept_when_the_run_is_lengthened(tmp_path):
    run(automatic(), tmp_path / "short", stop_after=20)
    first = resume(tmp_path / "short")
    before, longer = first.traces["main"]["p"][...], resume(tmp_path / "short", duration=4.0)
    np.testing.assert_array_equal(longer.traces["main"]["p"][:, : before.shape[1]], before)
    run(automatic(), tmp_path / "whole"), run(automatic(), tmp_path / "parts", stop_after=20)
    resume(tmp_path / "parts", automatic())
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")
    with h5py.File(tmp_path / "whole/result.h5") as file:
        assert json.loads(file.attrs["choices"])["grid"].keys() == {
            "spacing",
            "order",
            "absorbing_cells",
        }


@pytest.mark.parametrize(
    ("spacing", "expected"), [(10.0, 10.0), (0.1 * 3 / 0.03, 10.0), (11.0, 400 / 37)]
)
def test_an_extent_is_covered_exactly(spacing, expected):
    grid = {"extent": {"x": [0.0, 400.0], "z": [-20.0, 300.0]}, "spacing": spacing}
    x, z = (run(small(grid=grid)).medium["vp"].coords[axis] for axis in "xz")
    np.testing.assert_allclose([x[1], x[-1], z[0], z[-1]], [expected, 400, -20, 300])


def test_an_automatic_order_is_the_lowest_that_will_do():
    def order(spacing):
        grid = {
            "extent": {"x": [0.0, 400.0], "z": [0.0, 300.0]},
            "spacing": spacing,
            "order": "auto",
        }
        return make_plan(automatic(grid=grid, accuracy={"tolerance": 0.01}), "cpu").choices["grid"][
            "order"
        ]

    assert (order(5.0), order(25.0)) == (4, 8)


@pytest.mark.parametrize(
    ("grid", "words"),
    [
        ({"shape": {"x": 41, "z": 31}, "spacing": "auto"}, "needs extent in place of shape"),
        ({"extent": {"x": [400.0, 0.0]}, "spacing": 1.0}, "give the lower end first"),
        ({"extent": {"x": [0.0, 9.0]}, "origin": {"x": 1.0}, "spacing": 1.0}, "exclude each other"),
        ({"spacing": 1.0}, "needs one of shape, extent"),
        ({"extent": {"x": [0.0, 400.0]}, "spacing": "fine"}, "grid.spacing: must be a number"),
    ],
)
def test_mistakes_in_a_grid(grid, words):
    assert words in refusal(automatic(grid=grid))


def test_an_automatic_grid_needs_a_duration_and_models_with_coordinates():
    assert "give duration" in refusal(automatic(time={"steps": 100}))
    model = {"data": np.full((31, 41), 2000.0), "axes": ["z", "x"]}
    assert "add its spacing in metres" in refusal(automatic(medium={"vp": model}))


@rough
@pytest.mark.parametrize("seed", [1, 2])
def test_optimized_weights_beat_taylor_s_on_a_coarse_grid(seed):
    scenario, extent, truth = random_case(seed)
    wavelength = scenario["medium"]["vp"] / scenario["sources"][0]["wavelet"]["frequency"]
    grid = {"extent": extent, "spacing": wavelength / 8}
    taylor, optimized = (
        true_misfit(scenario | {"grid": grid | {"stencil": s}}, truth)
        for s in ("taylor", "optimized")
    )
    assert optimized < taylor / 3


@pytest.mark.parametrize("staggered", [False, True])
@pytest.mark.parametrize("order", range(4, 17, 2))
def test_optimized_weights_are_exact_for_long_waves_and_largest_at_nyquist(order, staggered):
    """The CFL limit relies on the second."""
    for band in BANDS[order]:
        found = Stencil(order, staggered, band).modified_wavenumber(np.linspace(1e-5, np.pi, 500))
        assert found[0] == pytest.approx(1e-5, rel=1e-9)
        assert (np.diff(found) > 0).all()


def test_other_weights_need_no_other_kernel():
    plans = [
        make_plan(
            small(
                sources=[{"at": {"x": 53.0, "z": 104.0}, "wavelet": RICKER | {"frequency": f}}],
                snapshots=[],
            ),
            "cpu",
        )
        for f in (12.0, 17.0)
    ]
    assert len({plan.choices["stencil_band"] for plan in plans}) == 2
    assert len({cuda.source(plan.program) for plan in plans}) == 1


@rough
def test_a_dt_at_the_limit_of_taylor_s_weights_still_runs():
    scenario = small(medium={"vp": 2000.0}, time={"steps": 3000, "dt": 0.5546 * 10 / 2000})
    scenario["sources"][0]["wavelet"]["frequency"] = 20.0
    assert make_plan(scenario, "cpu").choices["stencil_band"] is None
    p = traces(run(scenario))[1]
    assert abs(p[-500:]).max() < 1e-3 * abs(p).max()


def line(receiver, **tables):
    return {
        "grid": {"extent": {"x": [0.0, 2000.0]}, "spacing": "auto"},
        "medium": {"vp": 2000.0},
        "time": {"duration": 1.9},
        "sources": [{"at": {"x": 500.0}, "wavelet": RICKER}],
        "receivers": [{"at": {"x": receiver}, "every": 0.002}],
    } | tables


def test_an_automatic_grid_carries_the_echo_from_a_far_boundary():
    t, p = traces(run(line(610.0, boundary={"x_max": "free"})))
    expected = exact.point_source(1, t, 110.0, 2000.0) - exact.point_source(1, t, 2890.0, 2000.0)
    assert misfit(p[t > 1, 0], expected[t > 1]) < 0.01


@pytest.mark.parametrize("medium", [{}, {"equation": "acoustic", "rho": 1000.0}])
def test_an_automatic_grid_keeps_a_jump_in_a_file_where_it_is(medium):
    vp = {"data": np.where(np.arange(2001) < 1000, 2000.0, 3000.0), "spacing": 1.0}
    t, p = traces(run(line(300.0, medium=medium | {"vp": vp})))
    echo = 0.2 * exact.point_source(1, t, 2 * 999.5 - 800, 2000.0)
    assert misfit(p[t > 0.55, 0], echo[t > 0.55]) < 0.01


def test_the_offset_that_a_sine_s_ramp_leaves_does_not_build_up_in_1d():
    """The pressure is the wavelet's integral, whose mean is 1/35 of its amplitude for ever."""
    sine = {"kind": "sine", "frequency": 25.0}
    scenario = line(
        1700.0,
        medium={"equation": "acoustic", "vp": 2000.0, "rho": 1000.0},
        time={"duration": 20.0},
        sources=[{"at": {"x": 500.0}, "wavelet": sine}],
        run={"precision": "float64"},
    )
    last = traces(run(scenario))[1][-400:, 0]
    assert last.mean() / (2**0.5 * last.std()) == pytest.approx(-1 / 35, abs=0.002)


def test_an_automatic_grid_carries_the_onset_of_a_sine():
    sine = {"kind": "sine", "frequency": 15.0, "ramp_cycles": 1.0}
    scenario = line(1700.0, sources=[{"at": {"x": 500.0}, "wavelet": sine}])
    fine = run(scenario, set={"grid.spacing": 4.0, "grid.order": 8})
    assert misfit(traces(run(scenario))[1], traces(fine)[1]) < 0.01


def test_a_tolerance_below_what_interpolation_allows_is_warned_of():
    with pytest.warns(UserWarning, match="interpolation between the nodes errs"):
        plan = make_plan(line(1700.0, accuracy={"tolerance": 1e-5}), "cpu")
    assert plan.choices["grid"]["spacing"] > 15
