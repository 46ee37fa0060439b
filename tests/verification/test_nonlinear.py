"""Nonlinear fluids, against the solutions of Fubini and of Burgers's equation."""

import re
import warnings

import numpy as np
import pytest
from scipy.special import hankel1, ive, jv
from support import frames, misfit, refusal, resume, rough, run, traces

import wavesim
from wavesim.planning import make_plan

F, SPEED, RHO, BETA = 1e6, 1500.0, 1000.0, 3.5
WATER = {"equation": "acoustic", "vp": SPEED, "rho": RHO, "b_over_a": 5.0}
WAVELENGTH, START = SPEED / F, 0.003
HARMONICS = np.arange(1, 4)
slow = pytest.mark.slow


def shock_distance(amplitude):
    return RHO * SPEED**3 / (BETA * 2 * np.pi * F * amplitude)


def plane_wave(amplitude, distance, medium=WATER, spacing="auto", **tables):
    """In 1D a source radiates c/2 times the integral of its wavelet."""
    wavelet = {"kind": "sine", "frequency": F, "amplitude": amplitude * 4 * np.pi * F / SPEED}
    return {
        "run": {"precision": "float64"},
        "grid": {"extent": {"z": [0.0, START + 1.02 * distance]}, "spacing": spacing},
        "medium": medium,
        "time": {"duration": distance / SPEED + 16 / F},
        "sources": [{"at": {"z": START}, "wavelet": wavelet}],
        "receivers": [{"at": {"z": START + distance}, "sample_rate": 64 * F}],
    } | tables


def harmonics(result, periods=4):
    t, p = (values[-64 * periods :] for values in traces(result))
    return abs(np.exp(-2j * np.pi * F * HARMONICS[:, None] * t) @ p[:, 0]) * 2 / len(t)


def fubini(sigma):
    return 2 * jv(HARMONICS, HARMONICS * sigma) / (HARMONICS * sigma)


@pytest.mark.parametrize(
    ("amplitude", "medium"),
    [(1e6, WATER), (3.3e6, WATER), (2e6, WATER | {"equation": "elastic", "vs": 0.0})],
)
def test_the_harmonics_are_fubinis(amplitude, medium, backend, record_property):
    scenario = plane_wave(amplitude, 0.6 * shock_distance(amplitude), medium)
    error = abs(harmonics(run(scenario, backend=backend)) / (amplitude * fubini(0.6)) - 1).max()
    record_property("error", float(error))
    assert error < 0.02


def test_a_pulse_steepens_as_poissons_solution_says():
    """Each value travels at c + β p / ρc, so the peaks arrive early and the troughs late."""
    distance, amplitude = 0.03, 2e6
    wavelet = {"kind": "ricker", "frequency": F, "delay": 2 / F, "amplitude": 2 * amplitude}
    source = {"at": {"z": START}, "kind": "force", "direction": {"z": 1.0}, "wavelet": wavelet}
    t, p = traces(run(plane_wave(amplitude, distance, sources=[source])))
    emitted = np.linspace(0, 4 / F, 4000)
    a = (np.pi * (F * emitted - 2)) ** 2
    values = amplitude * (1 - 2 * a) * np.exp(-a)
    arrival = emitted + distance / SPEED * (1 - BETA * values / (RHO * SPEED**2))
    assert misfit(p[:, 0], np.interp(t, arrival, values)) < 0.01


@pytest.mark.parametrize(
    ("goldberg", "sigma"),
    [(4, 0.8), pytest.param(10, 1.5, marks=slow), pytest.param(20, 0.9, marks=slow)],
)
def test_a_lossy_wave_follows_burgerss_equation(goldberg, sigma, record_property):
    """Mendousse's solution, by the Cole-Hopf transformation."""
    amplitude = 1e6
    alpha = 1 / (goldberg * shock_distance(amplitude))
    loss = {"value": alpha, "unit": "Np/m/MHz", "power": 2.0}
    scenario = plane_wave(
        amplitude, sigma * shock_distance(amplitude), WATER | {"attenuation": loss}
    )
    n, phase = np.arange(1, 80)[:, None], 2 * np.pi * np.arange(512) / 512
    terms = (-1.0) ** n * ive(n, goldberg / 2) * np.exp(-(n**2) * sigma / goldberg)
    wave = -4 / goldberg * (n * terms * np.sin(n * phase)).sum(axis=0)
    wave /= ive(0, goldberg / 2) + 2 * (terms * np.cos(n * phase)).sum(axis=0)
    expected = amplitude * abs(np.fft.rfft(wave)[HARMONICS]) / 256
    error = abs(harmonics(run(scenario)) / expected - 1).max()
    record_property("error", float(error))
    assert error < 0.02


def test_only_the_regions_with_b_over_a_are_nonlinear():
    amplitude, linear = 2e6, {key: WATER[key] for key in ("equation", "vp", "rho")}
    layer = {"kind": "layer", "top": 0.01, "bottom": 0.01 + 0.4 * shock_distance(amplitude)}
    medium = linear | {"regions": [layer | {"b_over_a": 5.0}]}
    found = harmonics(run(plane_wave(amplitude, 0.05, medium)))
    np.testing.assert_allclose(found, amplitude * fubini(0.4), rtol=0.02)


def test_the_second_harmonic_of_a_line_source(record_property):
    """To first order it is driven by the square of the linear field, as (∇² + 4k²) p₂ = f."""
    radius, k, strength = 8 * WAVELENGTH, 2 * np.pi / WAVELENGTH, 1e7
    wavelet = {"kind": "sine", "frequency": F, "amplitude": strength / 4}  # it has three images
    scenario = {
        "grid": {"extent": {"x": [0.0, radius], "z": [0.0, radius]}, "spacing": WAVELENGTH / 12},
        "medium": WATER,
        "boundary": {"x_min": "rigid", "z_min": "rigid"},
        "time": {"duration": 20 / F},
        "sources": [{"at": {"x": 0.0, "z": 0.0}, "wavelet": wavelet}],
        "receivers": [{"at": {"x": 0.6 * radius, "z": 0.8 * radius}, "sample_rate": 64 * F}],
    }
    r = np.linspace(0, radius, 20001)[1:]
    f = 2 * BETA * k**2 / (RHO * SPEED**2) * (strength / 4 * hankel1(0, k * r)) ** 2
    second = np.pi / 2 * hankel1(0, 2 * k * radius) * np.trapezoid(jv(0, 2 * k * r) * f * r, r)
    record_property("error", error := float(abs(harmonics(run(scenario))[1] / abs(second) - 1)))
    assert error < 0.02


def test_a_faint_wave_is_the_linear_one():
    scenario = plane_wave(1.0, 0.01, spacing=WAVELENGTH / 10)
    linear = {key: WATER[key] for key in ("equation", "vp", "rho")}
    nonlinear = run(scenario)
    time = scenario["time"] | {"dt": nonlinear.dt, "dispersion_correction": False}
    expected = traces(run(scenario | {"medium": linear, "time": time}))[1]
    assert misfit(traces(nonlinear)[1], expected) < 1e-5
    assert "nonlinearity" not in make_plan(scenario | {"medium": linear}, "cpu").coefficients


def test_the_plan_estimates_the_steepening_and_shortens_the_step():
    summary = make_plan(plane_wave(1e6, 0.5 * shock_distance(1e6)), "cpu").summary
    assert "about 0.51 of the shock distance" in summary["nonlinearity"]
    assert "nonlinear; the step is shorter" in summary["time dispersion"]


def steepening(scenario):
    with warnings.catch_warnings(action="ignore"):
        return float(make_plan(scenario, "cpu").summary["nonlinearity"].split()[5])


def test_the_estimate_is_the_same_however_the_wave_is_made():
    distance, spacing = 0.5 * shock_distance(1e6), WAVELENGTH / 10
    whole, quarter, half = (plane_wave(p, distance, spacing=spacing) for p in (1e6, 2.5e5, 5e5))
    half["sources"][0]["at"] = {"z": 0.0}
    steel = {"kind": "layer", "bottom": 2 * START, "vp": 5900.0, "vs": 3200.0, "rho": 7850.0}
    force = 1e6 * (1 + 5900 * 7850 / (SPEED * RHO))
    from_steel = {"at": {"z": START}, "kind": "force", "direction": {"z": 1.0}}
    from_steel["wavelet"] = {"kind": "sine", "frequency": F, "amplitude": force}
    for scenario in (
        quarter | {"sources": 4 * quarter["sources"]},
        half | {"boundary": {"z_min": "rigid"}},
        whole
        | {"sources": [from_steel]}
        | {"medium": WATER | {"equation": "elastic", "vs": 0.0, "regions": [steel]}},
    ):
        assert steepening(scenario) == pytest.approx(steepening(whole), rel=0.06)


def said(scenario):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = run(scenario)
    return result, " ".join(str(warning.message) for warning in caught)


def test_a_coarse_grid_is_warned_of_before_and_after_the_run():
    _, words = said(plane_wave(2e6, 0.6 * shock_distance(2e6), spacing=WAVELENGTH / 8))
    assert re.search("and its harmonics.*m would do.*the grid did not carry the harmonics", words)


def test_a_shock_is_warned_of():
    _, words = said(plane_wave(5e6, 2 * shock_distance(5e6), spacing=WAVELENGTH / 30))
    assert "a shock forms after about 31 mm" in words and "did not carry" in words


def test_a_field_that_is_set_from_python_is_watched_too():
    scenario = plane_wave(1.0, 0.05, spacing=WAVELENGTH / 10, sources=[])
    scenario["time"] = {"duration": 15 / F}
    simulation = wavesim.Simulation(scenario, "cpu")
    z = np.arange(len(simulation.field("p"))) / 10 - 17
    simulation.set_field("p", 2e7 * np.sin(2 * np.pi * z) * np.exp(-(z**2) / 4))
    with pytest.warns(UserWarning, match="did not carry the harmonics"):
        simulation.run()


@pytest.mark.parametrize("kind", ["sine", "ricker"])
def test_sources_and_interfaces_raise_no_false_alarm(kind):
    bone = {"kind": "ellipsoid", "center": {"x": 0.012, "z": 0.007}, "radii": 0.002}
    scenario = {
        "grid": {"extent": {"x": [0.0, 0.024], "z": [0.0, 0.014]}, "spacing": WAVELENGTH / 10},
        "medium": WATER | {"regions": [bone | {"vp": 2800.0, "rho": 1850.0}]},
        "time": {"duration": 14 / F},
        "sources": [
            {
                "at": {"x": 0.00523, "z": 0.00707},
                "wavelet": {
                    "kind": kind,
                    "frequency": F / (1 + 2 * (kind == "ricker")),
                    "amplitude": 1e6,
                },
            }
        ],
    }
    assert said(scenario)[1] == ""


@rough
def test_a_stopped_run_resumes_with_the_same_bytes(tmp_path):
    scenario = plane_wave(3e6, 0.01, spacing=WAVELENGTH / 20, snapshots=[{"every": 5e-6}])
    run(scenario, tmp_path / "run", stop_after=777)
    np.testing.assert_array_equal(frames(resume(tmp_path / "run")), frames(run(scenario)))


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"medium": {"vp": SPEED, "b_over_a": 5.0}}, 'set equation = "acoustic"'),
        ({"medium": WATER | {"b_over_a": -3.0}}, "medium.b_over_a is -3"),
        ({"time": {"duration": 1e-5, "dispersion_correction": True}}, "the equation is nonlinear"),
    ],
)
def test_what_cannot_be_done_is_refused(tables, words):
    assert words in refusal(plane_wave(1e6, 0.01, **tables))
