"""Absorption as a power of frequency, against Szabo's causal dispersion law."""

import numpy as np
import pytest
from scipy.special import hankel2
from support import misfit, refusal, resume, run, traces

from wavesim.planning import make_plan
from wavesim.scenario import document

TISSUE = {"equation": "acoustic", "vp": 1540.0, "rho": 1050.0, "reference_frequency": 1e6}
PULSE = {"kind": "ricker", "frequency": 1e6, "delay": 2e-6}
BAND = 0.28e6, 2.25e6  # which holds 99.8% of that pulse's energy


def law(value, power):
    return {"value": value, "unit": "dB/cm/MHz", "power": power}


def wavenumber(f, speed, value, power):
    """For exp(iωt - ikx), with the speed at 1 MHz."""
    f = np.maximum(f, 1.0)

    def alpha(f):
        return value * 100 * np.log(10) / 20 * (f / 1e6) ** power

    if power == 1:
        change = -alpha(1e6) / (np.pi**2 * 1e6) * np.log(f / 1e6)
    else:
        change = np.tan(np.pi * power / 2) * (alpha(f) / f - alpha(1e6) / 1e6) / (2 * np.pi)
    return 2 * np.pi * f * (1 / speed + change) - 1j * alpha(f)


def line(medium, depths, duration=5e-5, **tables):
    return {
        "run": {"precision": "float64"},
        "grid": {"shape": {"z": 401}, "spacing": 1e-4},
        "medium": medium,
        "time": {"duration": duration},
        "sources": [{"at": {"z": 0.002}, "wavelet": PULSE}],
        "receivers": [{"at": [{"z": z} for z in depths]}],
    } | tables


def measured(t, near, far, distance):
    """The frequencies of the band, and the wavenumber between two traces."""
    f = np.fft.rfftfreq(4 * len(t), t[1])
    inside = (f > BAND[0]) & (f < BAND[1])
    ratio = np.fft.rfft(far, 4 * len(t))[inside] / np.fft.rfft(near, 4 * len(t))[inside]
    return f[inside], ratio, distance


def assert_follows(f, ratio, distance, speed, value, power):
    k = wavenumber(f, speed, value, power)
    error = 1j * np.log(ratio * np.exp(1j * k * distance)) / distance
    assert abs(error.imag / k.imag).max() < 0.03
    # The error of phase, against the decay there or at the reference.
    assert abs(error.real / np.minimum(k.imag, np.interp(1e6, f, k.imag))).max() < 0.1


@pytest.mark.parametrize("corrected", [True, False])
@pytest.mark.parametrize("power", [0.0, 0.4, 1.0, 1.1, 1.5, 1.9, 2.0])
def test_the_decay_and_the_dispersion_follow_the_law(power, corrected):
    scenario = line(TISSUE | {"attenuation": law(0.75, power)}, [0.005, 0.025], 8e-5)
    scenario["time"] |= {"dispersion_correction": corrected}
    t, p = traces(run(scenario))
    f, ratio, distance = measured(t, *p.T, 0.02)
    if corrected:
        assert_follows(f, ratio, distance, 1540, 0.75, power)
    else:  # leapfrog has a dispersion of its own
        alpha = -wavenumber(f, 1540, 0.75, power).imag
        np.testing.assert_allclose(-np.log(abs(ratio)) / distance, alpha, rtol=0.03)


@pytest.mark.parametrize("seed", range(6))
def test_each_region_has_a_power_of_its_own(seed):
    """Only the losses differ, so the interface hardly reflects. It lies anywhere in its cell."""
    rng = np.random.default_rng(seed)
    upper, lower = ((rng.uniform(0.2, 1.5), rng.uniform(0.3, 2)) for _ in range(2))
    lower = (lower[0], 1.0) if seed == 0 else lower
    top = rng.uniform(0.012, 0.018)
    region = {"kind": "layer", "top": top, "attenuation": law(*lower)}
    medium = TISSUE | {"attenuation": law(*upper), "regions": [region]}
    result = run(line(medium, [0.005, 0.028]))
    t, p = traces(result)
    f = np.fft.rfftfreq(2 * len(t), t[1])
    phase = (top - 0.005) * wavenumber(f, 1540, *upper) + (0.028 - top) * wavenumber(
        f, 1540, *lower
    )
    expected = np.fft.irfft(np.fft.rfft(p[:, 0], 2 * len(t)) * np.exp(-1j * phase))[: len(t)]
    assert misfit(p[:, 1], expected) < 0.03
    np.testing.assert_allclose(result.medium["attenuation_power"][[0, -1]], [upper[1], lower[1]])


def test_a_line_source_in_tissue(backend):
    scenario = {
        "grid": {"extent": {"x": [0.0, 0.03], "z": [0.0, 0.02]}, "spacing": "auto"},
        "medium": TISSUE | {"attenuation": law(1.5, 1.5)},
        "time": {"duration": 2.2e-5},
        "sources": [{"at": {"x": 0.0031, "z": 0.0043}, "wavelet": PULSE}],
        "receivers": [{"at": {"x": 0.0251, "z": 0.0163}}],
    }
    t, p = traces(run(scenario, backend=backend))
    a, count = (np.pi * 1e6 * (t - 2e-6)) ** 2, 8 * len(t)
    f = np.fft.rfftfreq(count, t[1])
    green = -0.25j * hankel2(0, wavenumber(f, 1540, 1.5, 1.5) * np.hypot(0.022, 0.012))
    expected = np.fft.irfft(np.fft.rfft((1 - 2 * a) * np.exp(-a), count) * green)[: len(t)]
    assert misfit(p[:, 0], expected) < 0.015


def test_shear_waves_have_a_law_of_their_own():
    solid = {"equation": "elastic", "vp": 2800.0, "vs": 1500.0}
    losses = {"attenuation": law(2.0, 1.2), "shear_attenuation": law(2.0, 1.6)}
    scenario = line(
        TISSUE | solid | losses,
        [],
        grid={"shape": {"z": 201, "x": 4}, "spacing": 1e-4},
        boundary={"x_min": "periodic", "x_max": "periodic", "layer": "pml"},
        sources=[
            {
                "at": [{"z": 0.002, "x": 1e-4 * k} for k in range(4)],
                "kind": "force",
                "direction": {"x": 1.0, "z": 1.0},
                "wavelet": PULSE,
            }
        ],
        receivers=[{"at": [{"z": z, "x": 0.0} for z in (0.005, 0.015)], "fields": ["vx", "vz"]}],
    )
    result = run(scenario)
    for field, speed, power in ("vz", 2800, 1.2), ("vx", 1500, 1.6):
        t, v = traces(result, field=field)
        assert_follows(*measured(t, *v.T, 0.01), speed, 2.0, power)


def test_all_units_mean_value_times_frequency_to_the_power():
    per_kilohertz = {"value": 75 * 1e-3**1.5, "unit": "dB/m/kHz", "power": 1.5}
    as_array = {"data": np.full(401, 0.75), "axes": ["z"], "unit": "dB/cm/MHz", "power": 1.5}
    first, *others = (
        traces(run(line(TISSUE | {"attenuation": given}, [0.025], 2e-5)))[1]
        for given in (law(0.75, 1.5), per_kilohertz, as_array)
    )
    assert max(misfit(other, first) for other in others) < 1e-9


def test_the_result_holds_q_at_the_reference_frequency():
    scenario = line(TISSUE | {"attenuation": law(0.75, 1.5), "reference_frequency": 2e6}, [0.01])
    alpha = -wavenumber(2e6, 1540, 0.75, 1.5).imag
    assert run(scenario).medium["qp"][0] == pytest.approx(np.pi * 2e6 / (alpha * 1540))
    assert "the power law" in make_plan(document.obtain(scenario, ()), "cpu").summary["attenuation"]


def test_a_stopped_run_resumes_with_the_same_bytes(tmp_path):
    scenario = line(TISSUE | {"attenuation": law(0.75, 1.3)}, [0.01], 1e-5)
    run(scenario, tmp_path / "run", stop_after=150)
    np.testing.assert_array_equal(traces(resume(tmp_path / "run"))[1], traces(run(scenario))[1])


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"attenuation": law(0.5, 2.5)}, "medium.attenuation.power"),
        ({"attenuation": law(-0.5, 1.5)}, "medium.attenuation is -0.5 at z = 0"),
        ({"attenuation": {"value": 0.5, "unit": "dB/cm/MHz^1.5"}}, "as in power = 1.5"),
        ({"attenuation": law(300.0, 0.2)}, "is too low for a power law"),
        ({"qp": {"value": 50.0, "power": 1.5}}, "medium.qp.power"),
    ],
)
def test_what_cannot_be_meant_is_refused(keys, words):
    assert words in refusal(line(TISSUE | keys, [0.01]))
