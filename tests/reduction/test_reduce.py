"""Reduced models, against exact solutions and against ordinary grid runs."""

import warnings

import exact
import numpy as np
import pytest
from support import misfit, random_medium, run, sweep

import wavesim

RICKER = {"kind": "ricker", "frequency": 12.0}


def reduce(scenario, folder, **options):
    return wavesim.reduce(scenario, folder, **{"backend": "cpu", "quiet": True} | options)


def layered(**tables):
    """Its weights and dt do not depend on the wavelet, so that other runs have the same grid."""
    line = {"from": {"x": 5.0, "z": 22.0}, "to": {"x": 795.0, "z": 60.0}, "count": 12}
    return {
        "grid": {"shape": {"x": 81, "z": 51}, "spacing": 10.0, "stencil": "taylor"},
        "medium": {"vp": 1800.0, "regions": [{"kind": "layer", "top": 233.0, "vp": 2600.0}]},
        "boundary": {"z_min": "free"},
        "time": {"duration": 0.8, "dt": 0.0016},
        "sources": [{"at": {"x": 253.0, "z": 104.0}, "wavelet": RICKER}],
        "receivers": [{"line": line, "every": 0.004}],
        "snapshots": [{"every": 0.08}],
    } | tables


def errors(found, expected, shot=0):
    """Each output's misfit. Their shapes, coordinates and units must be the same."""
    misfits = {}
    for kind in "traces", "snapshots", "maps":
        assert getattr(found, kind).keys() == getattr(expected, kind).keys()
        for name, fields in getattr(expected, kind).items():
            for field, theirs in fields.items():
                ours = getattr(found, kind)[name][field]
                assert (ours.dims, ours.units) == (theirs.dims, theirs.units)
                assert ours.shape[1:] == theirs.shape[1:]
                for dim in ours.dims[1:]:
                    assert np.allclose(ours.coords[dim], theirs.coords[dim], 1e-9, 1e-12)
                misfits[f"{kind}/{name}/{field}"] = misfit(ours[0].astype(complex), theirs[shot])
    return misfits


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return reduce(layered(), tmp_path_factory.mktemp("reduced"))


@pytest.mark.parametrize(
    "wavelet",
    [
        RICKER,
        {"kind": "ricker", "frequency": 5.0, "amplitude": -3e4},
        {"kind": "gaussian", "frequency": 10.0},
        {"kind": "tone_burst", "frequency": 18.0, "cycles": 8},
        {"kind": "sine", "frequency": 15.0, "ramp_cycles": 5},
    ],
    ids=lambda wavelet: wavelet["kind"],
)
def test_it_replays_other_wavelets(model, wavelet, backend):
    with warnings.catch_warnings(action="ignore"):  # of the Gaussian's mean
        expected = run(layered(), set={"sources.0.wavelet": wavelet})
    found = run(model, set={"input.wavelet": wavelet}, backend=backend)
    assert max(errors(found, expected).values()) < 1e-3
    assert model.error < 1e-3


def test_it_matches_the_green_function_with_defaults(tmp_path, backend):
    scenario = {
        "grid": {"shape": {"x": 121, "z": 101}, "spacing": 10.0},
        "medium": {"vp": 2000.0},
        "time": {"duration": 0.7},
        "sources": [{"at": {"x": 313.0, "z": 404.0}, "wavelet": RICKER}],
        "receivers": [{"at": {"x": 913.0, "z": 654.0}}],
    }
    model, other = reduce(scenario, tmp_path, backend=backend), {"input.wavelet.frequency": 9.0}
    added = {"receivers.1": {"name": "new", "at": {"x": 613.0, "z": 804.0}}}
    result = run(model, set=other | added, backend=backend)
    for name, distance in ("main", 650.0), ("new", 500.0):
        traces = result.traces[name]["p"]
        expected = exact.point_source(2, traces.coords["time"], distance, 2000.0, 9.0, 1.5 / 9)
        assert misfit(traces[0, :, 0], expected) < 1e-3


def test_it_never_grows(model):
    A = np.load(model.scenario.with_name("model.npz"))["A"]
    assert np.linalg.norm(A, 2) <= 1 + 1e-12
    scenario = wavesim.load(model.scenario) | {"snapshots": [], "time": {"steps": 100_000}}
    scenario["input"] = {"u": np.random.default_rng(0).standard_normal(500)}
    with pytest.warns(UserWarning, match="trained for|leaves the reduced") as caught:
        traces = abs(run(scenario).traces["main"]["p"][0])
    assert len(caught) == 2
    assert traces[len(traces) // 2 :].max() < 1e-6 * traces.max()


def test_many_wavelets_are_the_shots_of_one_run(model, tmp_path):
    times, frequencies = 0.001 * np.arange(600)[:, None], np.array([7.0, 9.0, 11.0])
    samples = exact.ricker(times, frequencies, 1.5 / frequencies)
    wavelet = {"data": samples, "axes": ["time", "shot"], "dt": 0.001}
    found = run(model, tmp_path / "run", set={"input.wavelet": wavelet}, plot=True)
    for shot, frequency in enumerate(frequencies):
        expected = run(layered(), set={"sources.0.wavelet.frequency": frequency})
        assert misfit(found.traces["main"]["p"][shot], expected.traces["main"]["p"][0]) < 1e-3
    assert np.array_equal(found.traces["main"]["p"].coords["x"][0], np.linspace(5, 795, 12))
    assert (tmp_path / "run" / "report.html").exists()


@pytest.mark.quick(0)
def test_each_table_of_sources_is_an_input(tmp_path):
    array = {"line": {"from": {"x": 500.0, "z": 300.0}, "to": {"x": 600.0, "z": 300.0}, "count": 3}}
    burst = {"kind": "tone_burst", "frequency": 10.0, "cycles": 5, "amplitude": 1e-3}
    force = array | {"kind": "force", "direction": {"z": 1.0}, "delays": [0.0, 0.011, 0.03]}
    scenario = layered(
        medium={"equation": "acoustic", "vp": 2000.0, "rho": 1500.0},
        sources=[*layered()["sources"], force | {"wavelet": burst}],
        snapshots=[
            {"every": 0.16, "fields": ["p", "vz"], "stride": 2, "window": {"x": [100.0, 700.0]}},
            {"name": "line", "times": [0.4], "stride": 4, "window": {"z": 200.0}},
        ],
        maps=[{"kind": "spectrum", "frequencies": [10.0], "stride": 2, "start": 0.0, "stop": 0.8}],
    )
    scenario["receivers"][0]["fields"] = ["p", "vx", "az", "uz"]
    model = reduce(scenario, tmp_path)
    for silent in 0, 1:
        found = run(model, set={f"input.wavelet.{silent}.amplitude": 0.0})
        expected = run(scenario, set={f"sources.{silent}.wavelet.amplitude": 1e-25})
        assert max(errors(found, expected).values()) < 1e-3


def test_a_burst_at_the_top_of_the_band(tmp_path):
    scenario = layered(time={"duration": 2.4, "dt": 0.001}, snapshots=[{"every": 0.4}])
    model = reduce(scenario, tmp_path)
    times = np.arange(2400) * 0.001 - 1.1
    samples = np.cos(2 * np.pi * 0.93 * model.top_frequency * times) * np.exp(-((times / 0.3) ** 2))
    wavelet = {"data": samples, "dt": 0.001}
    with warnings.catch_warnings(action="ignore"):  # of the grid's dispersion
        expected = run(scenario, set={"sources.0.wavelet": wavelet})
    assert max(errors(run(model, set={"input.wavelet": wavelet}), expected).values()) < 1e-3


def test_the_ground_comes_to_rest_beside_a_moment_that_stays(tmp_path):
    step = {"kind": "step", "frequency": 10.0, "amplitude": 1e15}
    source = {"kind": "moment", "tensor": {"xz": 1.0}, "at": {"x": 203.0, "z": 150.0}}
    scenario = layered(
        medium={"equation": "elastic", "vp": 3000.0, "vs": 1800.0, "rho": 2000.0},
        time={"duration": 1.0},
        accuracy={"tolerance": 0.05},
        sources=[source | {"wavelet": step}],
        receivers=[{"at": {"x": 220.0, "z": 160.0}, "fields": ["vz"], "every": 0.004}],
        snapshots=[{"every": 0.2, "fields": ["vz"]}],
    )
    assert max(errors(run(reduce(scenario, tmp_path)), run(scenario)).values()) < 1e-3


def test_a_receiver_between_the_nodes_of_a_coarse_basis_is_warned_of(tmp_path):
    model = reduce(layered(snapshots=[{"every": 0.4, "stride": 5}]), tmp_path)
    run(model, set={"receivers": [{"at": {"x": 500.0, "z": 250.0}}]})
    with pytest.warns(UserWarning, match="too far apart to interpolate"):
        run(model, set={"receivers": [{"at": {"x": 520.0, "z": 250.0}}]})


def test_the_rank_follows_the_tolerance_or_is_as_asked(model, tmp_path):
    rough = reduce(layered(), tmp_path / "rough", tolerance=0.05)
    small = reduce(layered(), tmp_path / "small", rank=20)
    assert small.rank == 20 < rough.rank < model.rank
    assert np.load(tmp_path / "small" / "basis.npy").shape == (81 * 51, 20)
    expected = run(layered())
    assert max(errors(run(rough), expected).values()) < 0.05
    assert small.error / 4 < max(errors(run(small), expected).values()) < 4 * small.error


def test_waves_that_leave_early_need_a_small_rank(tmp_path):
    scenario = layered(medium={"vp": 2000.0}, time={"duration": 4.0}, snapshots=[{"every": 0.4}])
    model = reduce(scenario, tmp_path)
    assert model.rank < 0.5 * model.top_frequency * model.duration
    assert max(errors(run(model), run(scenario)).values()) < 1e-3


def random_scenario(seed):
    rng = np.random.default_rng(seed)
    shape = [{"x": 400}, {"x": 90, "z": 60}, {"x": 75, "z": 66}, {"x": 26, "y": 22, "z": 24}][
        seed % 4
    ]
    equation = rng.choice(["scalar", "acoustic", "elastic"][: 2 + (len(shape) > 1)])
    lossy = equation != "scalar" and rng.random() < 0.4

    def place():
        return {axis: rng.uniform(20, 10 * count - 30) for axis, count in shape.items()}

    medium = random_medium(equation, shape, lossy, seed)
    if rng.random() < 0.6:
        medium = {k: v if k == "equation" else v["data"].mean() for k, v in medium.items()}
        body = {"kind": "ellipsoid", "center": place(), "radii": rng.uniform(30, 60)}
        medium["regions"] = [body | {"vp": 3300.0}]
    frequency = rng.uniform(5, 9) if equation == "elastic" else rng.uniform(10, 20)
    wavelet = [
        {"kind": "ricker", "frequency": frequency},
        {"kind": "tone_burst", "frequency": frequency, "cycles": 4},
    ][rng.integers(2)]
    source, fields = {"at": place(), "wavelet": wavelet}, ["p"]
    if equation != "scalar":
        source |= [{}, {"kind": "force", "direction": {"x": 1.0}}][rng.integers(2)]
        fields = [["p", "vx"], ["vx"]][rng.integers(2)]
    sides = rng.choice(["absorbing", "absorbing", "free", "rigid"], 2 * len(shape))
    names = [f"{axis}_{side}" for axis in shape for side in ("min", "max")]
    return {
        "grid": {"shape": shape, "spacing": 10.0},
        "medium": medium,
        "boundary": dict(zip(names, sides.tolist(), strict=True)),
        "time": {"duration": round(rng.uniform(6, 14) / frequency, 1)},
        "sources": [source],
        "receivers": [{"at": [source["at"], place(), place()], "every": 0.004, "fields": fields}],
        "snapshots": [{"every": 0.1, "fields": fields}],
    }


# Seed 15 is a 3D solid that needs training in float64. The other solids take minutes each.
FIRST = [2, 4, 5, 6, 8, 15, 26, 29]


@pytest.mark.parametrize("seed", [0, 1, *sweep(dict.fromkeys([*FIRST, *range(2, 60)]), 8)])
def test_random_scenarios_with_defaults(seed, tmp_path, record_property):
    scenario = random_scenario(seed)
    with warnings.catch_warnings(action="ignore"):  # of the grid's own accuracy
        model, expected = reduce(scenario, tmp_path), run(scenario)
    error = max(errors(run(model), expected).values())
    record_property("replay", error)
    record_property("reported", model.error)
    assert max(error, model.error) < 1e-3


@pytest.mark.slow
def test_the_reported_error_counts_a_loud_frame_just_before_the_wavelets_peak(tmp_path):
    """That frame holds nearly all of the pressure. The others alone would overstate the error."""
    scenario = random_scenario(3)
    scenario["boundary"] |= {"layer": "pml", "absorbing_cells": 6}
    with warnings.catch_warnings(action="ignore"):  # of the grid's own accuracy
        model, expected = reduce(scenario, tmp_path), run(scenario)
    error = errors(run(model), expected)["snapshots/main/p"]
    assert error / 3 < model.errors["snapshots/main/p"] < 3 * error
