"""A wavelet gives the same run whether it is built in or sampled, and clean or noisy."""

import re

import numpy as np
import pytest
import scipy.signal
from support import misfit, rough, run, traces, warnings_of

from wavesim.planning import make_plan

F = 10.0
SHAPES = {
    "ricker": lambda t: (1 - 2 * (np.pi * F * (t - 0.15)) ** 2) * SHAPES["gaussian"](t),
    "gaussian": lambda t: np.exp(-((np.pi * F * (t - 0.15)) ** 2)),
    "step": lambda t: scipy.special.erfc(-np.pi * F * (t - 0.15)) / 2,
    "tone_burst": lambda t: (
        np.sin(2 * np.pi * F * t) * np.sin(np.pi * np.minimum(t * F / 5, 1)) ** 2
    ),
}


def built_in(kind):
    return {"kind": kind, "frequency": F} | (
        {"cycles": 5} if kind == "tone_burst" else {"delay": 0.15}
    )


def lossy(wavelet):
    force = {"at": {"x": 100.0, "z": 150.0}, "kind": "force", "direction": {"x": 1.0}}
    return {
        "grid": {"shape": {"x": 91, "z": 31}, "spacing": 10.0},
        "medium": {"equation": "acoustic", "vp": 2000.0, "rho": 1000.0, "qp": 25.0},
        "time": {"duration": 0.95},
        "sources": [force | {"wavelet": wavelet}],
        "receivers": [{"at": {"x": 800.0, "z": 150.0}, "every_steps": 1}],
    }


def decisions(wavelet):
    plan = make_plan(lossy(wavelet), "cpu")
    return plan.dt, plan.choices["relaxation"]["reference"], plan.choices["relaxation"]["band"][1]


def recording(kind, seed, noise):
    rng = np.random.default_rng(seed)
    dt = rng.choice([0.004, 0.002, 1 / 4410, 1e-4])
    samples = SHAPES[kind](np.arange(0, rng.uniform(1, 3), dt))
    hiss = rng.standard_normal(len(samples))
    if noise == "filtered":
        hiss = scipy.signal.sosfilt(scipy.signal.butter(6, min(200 * dt, 0.8), output="sos"), hiss)
    added = {"none": 0, "offset": 0.02 + 0.003 * hiss}.get(noise, 0.01 * hiss / hiss.std())
    return {"data": samples + added, "dt": float(dt)}


@pytest.mark.parametrize("noise", ["none", "white", "filtered", "offset"])
@pytest.mark.parametrize("kind", SHAPES)
@pytest.mark.quick(2)
def test_a_recording_gets_the_choices_and_warnings_of_the_built_in_wavelet(kind, noise):
    expected = decisions(built_in(kind))
    # In a step's rate of change, noise of 1% is as strong as the signal at the top of the band.
    tolerance = 0.03 if noise == "none" else 0.3 if kind == "step" else 0.15
    for seed in range(4):  # any warning is an error
        assert decisions(recording(kind, seed, noise)) == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("kind", SHAPES)
def test_a_sampled_wavelet_gives_the_trace_of_the_built_in_one(kind):
    sampled = {"data": SHAPES[kind](np.arange(1200) * 0.001), "dt": 0.001}
    (times, expected), (own, found) = (traces(run(lossy(w))) for w in (built_in(kind), sampled))
    assert misfit(np.interp(times, own, found[:, 0]), expected[:, 0]) < 0.003


def test_a_long_flat_top_has_the_band_of_its_edges():
    t = np.arange(6000) * 0.001
    boxcar = {"data": SHAPES["step"](t) - SHAPES["step"](t - 4), "dt": 0.001}
    assert decisions(boxcar) == pytest.approx(decisions(built_in("step")), rel=0.05)


def test_a_weak_second_pulse_of_higher_frequency_is_not_taken_for_noise():
    t = np.arange(2000) * 0.001
    samples = SHAPES["ricker"](t) + 0.2 * SHAPES["ricker"](4 * (t - 0.5))
    samples += 0.002 * np.random.default_rng(0).standard_normal(len(t))
    assert decisions({"data": samples, "dt": 0.001})[2] > 2.5 * decisions(built_in("ricker"))[2]


def test_a_source_of_pure_noise_keeps_its_whole_band():
    samples = np.random.default_rng(0).standard_normal(2000)
    assert re.search("at (49.|500) Hz", warnings_of(lossy({"data": samples, "dt": 0.001}))[0])


@rough
@pytest.mark.parametrize(("rate", "noise"), [(1e8, 0.0), (1e8, 0.01), (5e8, 0.01), (2e7, 0.03)])
def test_an_oscilloscope_record_against_the_exact_constant_q_answer(rate, noise):
    """Kjartansson's solution for those same samples, after 20 wavelengths at Q = 30."""
    frequency, speed, path, gamma = 2e5, 1500.0, 0.15, np.arctan(1 / 30) / np.pi
    t = np.arange(0, 1e-4, 1 / rate)
    samples = SHAPES["tone_burst"](t * frequency / F)
    samples += noise * np.random.default_rng(0).standard_normal(len(t))
    disc = {"center": {"x": 0.01}, "diameter": 1.0, "facing": {"x": 0.1}}
    scenario = {
        "run": {"precision": "float64"},
        "grid": {"shape": {"x": 801}, "spacing": 2.5e-4},
        "medium": {"equation": "acoustic", "vp": speed, "rho": 1000.0, "qp": 30.0},
        "time": {"duration": 1.6e-4},
        "sources": [{"disc": disc, "wavelet": {"data": samples, "dt": 1 / rate}}],
        "receivers": [{"at": {"x": 0.01 + path}}],
    }
    times, found = traces(run(scenario))
    f = np.maximum(np.fft.rfftfreq(length := 8 * len(t), 1 / rate), 1e-3)
    k = 2 * np.pi * f / (speed * (f / frequency) ** gamma) * (1 - 1j * np.tan(np.pi * gamma / 2))
    exact = np.fft.irfft(np.fft.rfft(samples, length) * np.exp(-1j * k * path), length)
    expected = np.interp(times, np.arange(length) / rate, exact)
    assert abs(found).max() == pytest.approx(abs(expected).max(), rel=0.02)
    assert misfit(found[:, 0], expected) < 0.05


def test_the_band_covers_a_shot_that_is_fainter_and_higher_than_the_rest():
    t = np.arange(1000) * 0.0005
    low, high = SHAPES["ricker"](t), 0.05 * SHAPES["ricker"](2 * t)
    shots = {"data": np.stack([low] * 19 + [high], axis=1), "axes": ["time", "shot"], "dt": 0.0005}
    plan = make_plan(lossy(shots) | {"shots": {"count": 20}}, "cpu")
    bottom, top = plan.choices["relaxation"]["band"]
    assert plan.dt <= decisions({"data": high, "dt": 0.0005})[0]
    assert (bottom, top) == pytest.approx((0.234 * F, 2 * 2.27 * F), rel=0.03)
