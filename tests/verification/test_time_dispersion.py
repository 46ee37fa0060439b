"""With dt near the CFL limit, every kind of output is right at its own time and place."""

import exact
import h5py
import numpy as np
import pytest
import scipy.special
from support import RICKER, ROCK, misfit, refusal, resume, rough, run, same_bytes, small, traces

import wavesim
from wavesim.physics.time_dispersion import Transform
from wavesim.planning import make_plan

SPEED, SOURCE = 2000.0, {"x": 203.0, "z": 296.0}
WATER = {"equation": "acoustic", "vp": SPEED, "rho": 1000.0}
ASKED = {"dispersion_correction": True}


def long_path(medium=None, **tables):
    """Seven wavelengths in 2D, over which plain leapfrog at this dt errs by 5%."""
    return {
        "grid": {"shape": {"x": 141, "z": 51}, "spacing": 12.5},
        "medium": medium or {"vp": SPEED},
        "time": {"duration": 1.1},
        "sources": [{"at": SOURCE, "wavelet": RICKER}],
        "receivers": [{"at": {"x": 1603.0, "z": 296.0}, "every": 0.004}],
    } | tables


def distances(array):
    x, z = np.meshgrid(array.coords["x"], array.coords["z"])
    return np.hypot(x - SOURCE["x"], z - SOURCE["z"])


@pytest.mark.parametrize("time", [0.0, 0.4, 7.0, 33.3, 900.7, 20_000.0])
def test_the_inverse_weights_are_bessel_functions(time):
    transform, times = Transform(0.5), np.array([time])
    (first,), (last,) = transform.span(times)
    weights = transform.inverse(times)[:, 0]
    steps = np.arange(max(first, round(0.98 * time)), last + 1)
    expected = scipy.special.jv(2 * steps, 2 * time) * np.where(steps, 2, 1)
    np.testing.assert_allclose(weights[steps - first], expected, atol=2e-5)


@pytest.mark.parametrize("medium", [None, WATER, WATER | {"equation": "elastic", "vs": 0.0}])
def test_traces_are_right_with_dt_near_the_limit(medium, backend, record_property):
    result = run(long_path(medium), backend=backend)
    t, p = traces(result)
    np.testing.assert_allclose(t, 0.004 * np.arange(276), atol=1e-15)
    assert result.dt > 0.5 * 12.5 / SPEED
    error = misfit(p[:, 0], expected := exact.point_source(2, t, 1400.0, SPEED))
    record_property("misfit", error)
    assert error < 5e-4
    plain = {"time.dt": result.dt, "time.dispersion_correction": False}
    with pytest.warns(UserWarning, match="are long for .* will disperse.* time.dt = "):
        found = run(long_path(medium), backend=backend, set=plain)
    assert misfit(traces(found)[1][:, 0], expected) > 0.04


@pytest.mark.quick(0)
def test_frames_and_maps_are_right_too(backend, record_property):
    area = {"window": {"x": [1200.0, 1500.0], "z": [250.0, 350.0]}, "stride": 2}
    scenario = long_path(
        time={"duration": 1.3} | ASKED,
        snapshots=[area | {"times": [0.8, 0.8417]}],
        maps=[area | {"kind": kind} for kind in ("peak", "rms")]
        + [area | {"kind": "spectrum", "frequencies": [6.0, 17.0]}],
    )
    result = run(scenario, backend=backend)
    frames, t = result.snapshots["main"]["p"], np.arange(0, result.steps * result.dt, 4e-4)
    r = distances(frames)
    assert frames.coords["time"].tolist() == [0.8, 0.8417]
    at_frames = [exact.point_source(2, frames.coords["time"], d, SPEED) for d in r.ravel()]
    p = np.transpose(
        [np.interp(t, t[::2], exact.point_source(2, t[::2], d, SPEED)) for d in r.ravel()]
    )
    waves = np.exp(-2j * np.pi * np.outer([6.0, 17.0], t))
    for name, found, expected, bound in [
        ("frames", frames, np.transpose(at_frames), 5e-4),
        ("peak", result.maps["peak"]["p"], abs(p).max(axis=0), 2e-3),
        ("rms", result.maps["rms"]["p"], np.sqrt(np.mean(p**2, axis=0)), 1e-3),
        ("spectrum", result.maps["spectrum"]["p"], 2 * waves @ p / len(t), 2e-3),
    ]:
        record_property(name, error := misfit(found[0].ravel(), expected.ravel()))
        assert error < bound, name


@rough
@pytest.mark.parametrize(
    ("medium", "source", "fields"),
    [
        (WATER | {"qp": 40.0}, {}, ["p", "vx", "div"]),
        (
            WATER,
            {"disc": {"center": SOURCE, "diameter": 150.0, "facing": {"x": 900.0, "z": 296.0}}},
            ["p"],
        ),
        (
            ROCK | {"qp": 80.0, "qs": 50.0},
            {"kind": "force", "direction": {"z": 1.0}},
            ["vz", "sxz"],
        ),
        (ROCK, {"kind": "moment", "tensor": {"xz": 1.0}}, ["vx", "curl", "p"]),
    ],
)
@pytest.mark.quick(1)
def test_every_field_equals_that_of_a_tiny_step(medium, source, fields, backend):
    area = {"fields": fields, "window": {"x": [900.0, 1100.0]}, "stride": 3}
    scenario = long_path(
        medium,
        time={"duration": 0.8} | ASKED,
        sources=[({} if "disc" in source else {"at": SOURCE}) | source | {"wavelet": RICKER}],
        receivers=[{"at": {"x": 1003.0, "z": 351.0}, "every": 0.004, "fields": fields}],
        snapshots=[area | {"every": 0.2, "start": 0.4}],
        maps=[area | {"kind": "peak"}],
    )
    found = run(scenario, backend=backend)
    tiny = run(
        scenario | {"time": {"duration": 0.8, "dt": 1e-4, "dispersion_correction": False}},
        backend=backend,
    )
    assert found.dt > 15 * tiny.dt
    for kind, name in ("traces", "main"), ("snapshots", "main"), ("maps", "peak"):
        for field in fields:
            ours, theirs = (getattr(result, kind)[name][field][...] for result in (found, tiny))
            assert misfit(ours, theirs) < 3e-3, (kind, field)


def with_all_outputs(duration):
    area = {"fields": ["p", "vx"], "window": {"z": [100.0, 200.0]}}
    return small(
        medium=WATER,
        time={"duration": duration} | ASKED,
        receivers=[{"at": {"x": 301.0, "z": 99.0}, "sample_rate": 1234.5, "fields": ["p", "vz"]}],
        snapshots=[area | {"every": 0.037}],
        maps=[
            area | {"kind": "rms"},
            area | {"kind": "spectrum", "frequencies": [9.0], "start": 0.2},
        ],
    )


@pytest.mark.parametrize("shots", [1, 3])
@pytest.mark.quick(1)
def test_stops_and_lengthening_change_no_byte(shots, tmp_path, backend):
    survey = {"shots": {"count": shots, "shift": {"x": 11.0}}}
    whole = run(with_all_outputs(0.9) | survey, tmp_path / "whole", backend=backend)
    part = run(with_all_outputs(0.3) | survey, tmp_path / "parts", backend=backend, stop_after=77)
    with h5py.File(tmp_path / "parts/result.h5") as file:
        for path in "traces/main", "snapshots/main":
            count = np.sum(file[f"{path}/time"][...] <= 77 * part.dt)
            expected = getattr(whole, path[:-5])["main"]["p"][0, :count]
            assert expected.any() and file[f"{path}/p"][0, :count].tobytes() == expected.tobytes()
    for duration in None, 0.4711, 0.9:
        resume(tmp_path / "parts", backend=backend, duration=duration)
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")


def test_a_simulation_is_corrected_only_if_it_asks(backend):
    scenario = with_all_outputs(0.3)
    corrected = wavesim.Simulation(scenario, backend)
    corrected.step(40)
    state = corrected.state()
    corrected.step(30)
    corrected.restore(state)
    corrected.run()
    expected = run(scenario, backend=backend)
    for kind, name in ("traces", "main"), ("snapshots", "main"), ("maps", "rms"):
        np.testing.assert_array_equal(
            *(getattr(r, kind)[name]["p"] for r in (corrected.result(), expected))
        )
    with pytest.raises(wavesim.ScenarioError, match=r"dispersion_correction .* cannot be set"):
        corrected.set_field("p", 0)
    assert wavesim.Simulation(scenario | {"time": {"duration": 0.3}}, backend).dt < corrected.dt / 2


@pytest.mark.parametrize(
    ("tables", "reason"),
    [
        ({"snapshots": [{"every": 0.004}]}, "cost too much"),
        (
            {"maps": [{"kind": "peak"}, {"kind": "rms"}, {"kind": "peak", "name": "again"}]},
            "cost too much",
        ),
        (
            {"initial": {"p": {"data": np.exp(-(np.arange(-70, 71) ** 2) / 30), "axes": ["x"]}}},
            "initial field",
        ),
    ],
)
def test_where_correcting_does_not_pay_the_step_is_shorter(tables, reason):
    scenario = long_path(accuracy={"tolerance": 0.002}, **tables)
    scenario["boundary"] = {"absorbing_cells": 10}
    said = make_plan(scenario, "cpu").summary["time dispersion"]
    assert reason in said and "the step is shorter instead" in said
    if "initial" not in tables:
        t, p = traces(run(scenario))
        assert misfit(p[:, 0], exact.point_source(2, t, 1400.0, SPEED)) < 0.002


@rough
def test_a_band_too_wide_for_a_given_dt_cannot_be_corrected():
    noise = {"data": np.random.default_rng(0).standard_normal(200), "dt": 0.002}
    scenario = small(
        sources=[{"at": SOURCE, "wavelet": noise}], time={"steps": 99, "dt": 0.002} | ASKED
    )
    assert "band is too wide for this time step" in refusal(scenario)


@pytest.mark.parametrize(
    "time", [{}, {"dispersion_correction": False}, {"dt": 7e-4, "dispersion_correction": False}]
)
def test_the_sample_rate_is_free_of_dt(time, backend):
    scenario = long_path(time={"duration": 1.1} | time)
    scenario["receivers"] = [{"at": {"x": 603.0, "z": 296.0}, "sample_rate": 48_000}]
    result = run(scenario, backend=backend)
    t, p = traces(result)
    assert len(t) == 52_801 and result.dt > 20 / 48_000
    assert misfit(p[::37, 0], exact.point_source(2, t[::37], 400.0, SPEED)) < 0.003


@pytest.mark.parametrize("time", [{}, {"dt": 2e-4, "dispersion_correction": False}])
def test_samples_that_are_too_far_apart_are_filtered(time, backend):
    """The pulse at 4 Hz passes as it is, and the burst at 30 Hz does not alias."""
    burst = {"kind": "tone_burst", "frequency": 30.0, "cycles": 24, "delay": 0.1}
    wavelets = {"kind": "ricker", "frequency": 4.0, "delay": 0.5}, burst | {"amplitude": 10.0}
    scenario = {
        "grid": {"shape": {"x": 101}, "spacing": 10.0},
        "medium": {"vp": SPEED},
        "time": {"duration": 1.3} | time,
        "sources": [{"at": {"x": 200.0}, "wavelet": wavelet} for wavelet in wavelets],
        "receivers": [{"at": {"x": 700.0}, "every": 0.025}],
    }
    with pytest.warns(UserWarning, match="keep only up to 16 Hz"):
        t, p = traces(run(scenario, backend=backend))
    assert misfit(p[:, 0], exact.point_source(1, t, 500.0, SPEED, 4.0, 0.5)) < 0.005


def test_a_scenario_that_counts_in_steps_keeps_its_time_step():
    """The released rule gives 0.68 ms here."""
    assert make_plan(small(time={"steps": 100}), "cpu").dt == 0.00068


def test_frames_closer_than_a_stable_step_are_all_kept():
    scenario = long_path(
        snapshots=[{"every": 0.001, "start": 0.2, "stop": 0.25, "window": {"z": 300.0}}]
    )
    times = run(scenario).snapshots["main"]["p"].coords["time"]
    np.testing.assert_allclose(times, np.linspace(0.2, 0.25, 51))


@rough
def test_the_band_covers_a_faint_point_among_many():
    t = 0.001 * np.arange(400)
    samples = np.column_stack([exact.ricker(t, 5.0, 0.2)] * 16 + [0.9 * exact.ricker(t, 25.0)])
    wavelet = {"data": samples, "axes": ["time", "source"], "dt": 0.001}
    scenario = {
        "grid": {"shape": {"x": 401}, "spacing": 5.0},
        "medium": {"vp": SPEED},
        "time": {"duration": 0.4},
        "sources": [{"at": [{"x": 1900.0}] * 16 + [{"x": 100.0}], "wavelet": wavelet}],
        "receivers": [{"at": {"x": 400.0}}],
    }
    t, p = traces(run(scenario))
    assert misfit(p[:, 0], 0.9 * exact.point_source(1, t, 300.0, SPEED, 25.0)) < 1e-3


def test_n_steps_give_the_samples_0_to_n():
    result = run(small(time={"duration": 0.301, "dt": 0.002} | ASKED))
    assert len(traces(result)[0]) == result.steps + 1 == 152
