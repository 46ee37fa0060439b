"""WAV files as wavelets."""

import wave

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import wavfile
from scipy.signal import butter, fftconvolve, sosfiltfilt
from support import misfit, refusal, rough, run, traces, warnings_of

from wavesim.planning import make_plan

RATE = 44100
PULSE = -0.9 * np.sin(np.linspace(0, 8 * np.pi, 600)) * np.hanning(600)


def duct(file, at=({"x": 1.0},), **wavelet):
    return {
        "grid": {"shape": {"x": 101}, "spacing": 0.05},
        "medium": {"vp": 343.0},
        "time": {"duration": 0.03},
        "sources": [{"at": list(at), "wavelet": {"file": str(file), **wavelet}}],
        "receivers": [{"at": {"x": 3.0}, "sample_rate": 8000}],
    }


def loaded(scenario):
    return make_plan(scenario, "cpu").sources[0].wavelet


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_integers_are_scaled_to_one(width, tmp_path):
    full = 2 ** (8 * width - 1)
    levels = np.rint(PULSE * full).astype(int).tolist()
    with wave.open(str(tmp_path / "a.WAV"), "wb") as file:
        file.setparams((1, width, RATE, 0, "NONE", ""))
        for level in levels:
            file.writeframes(
                (level + 128 * (width == 1)).to_bytes(width, "little", signed=width > 1)
            )
    wavelet = loaded(duct(tmp_path / "a.WAV"))
    assert_array_equal(wavelet.samples.ravel(), np.divide(levels, full))
    assert wavelet.interval == pytest.approx(1 / RATE, rel=1e-12)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_floats_are_kept(dtype, tmp_path):
    wavfile.write(tmp_path / "a.wav", RATE, samples := (3 * PULSE).astype(dtype))
    assert_array_equal(loaded(duct(tmp_path / "a.wav")).samples.ravel(), samples)


def test_channels(tmp_path):
    wavfile.write(path := tmp_path / "a.wav", RATE, both := np.c_[PULSE, -PULSE / 2])
    pair = {"x": 1.0}, {"x": 2.0}
    assert_array_equal(loaded(duct(path, key="1")).samples.ravel(), both[:, 1])
    assert_array_equal(loaded(duct(path, pair, axes=["time", "source"])).samples[:, 0], both)
    for axes in {}, {"axes": ["source", "time"]}:
        assert 'has 2 channels; pick one with key = "0"' in refusal(duct(path, pair, **axes))
    assert 'from "0" to "1"' in refusal(duct(path, key="2"))
    assert "need (600, 1)" in refusal(duct(path, axes=["time", "source"]))


def test_faults(tmp_path):
    wavfile.write(path := tmp_path / "a.wav", RATE, np.pad(PULSE, (0, 50)))
    assert "remove dt" in refusal(duct(path, dt=1 / 48000))
    whole = path.read_bytes()
    path.write_bytes(whole[:-80])
    assert "shorter than its header says" in warnings_of(duct(path))[0]
    path.write_bytes(whole[:30])
    assert "cannot be read as WAV" in refusal(duct(path))
    wavfile.write(path, RATE, PULSE[:0])
    assert "has no samples" in refusal(duct(path))


def test_raw_numbers_may_still_have_that_ending(tmp_path):
    PULSE.tofile(path := tmp_path / "a.wav")
    assert_allclose(loaded(duct(path, dtype="<f8", dt=1 / RATE)).samples.ravel(), PULSE)


@rough
def test_what_the_grid_cannot_carry_does_not_alias(tmp_path, record_property):
    """A clap of white noise, of which the grid holds a sixth. In 1D, p = (c/2) ∫s dt."""
    noise = np.random.default_rng(0).normal(size=900) * np.exp(-np.arange(900) / 130)
    wavfile.write(path := tmp_path / "clap.wav", RATE, clap := np.diff(np.pad(noise, 200)))
    scenario = duct(path) | {"time": {"duration": 0.06}}
    scenario["receivers"][0]["sample_rate"] = RATE
    assert any("points per wavelength" in warning for warning in warnings_of(scenario))
    times, found = traces(run(scenario))
    exact = 343 / 2 * (np.cumsum(clap) - clap / 2) / RATE
    lag = np.sinc(np.arange(len(times)) - 2 / 343 * RATE)
    exact = fftconvolve(exact, lag)[: len(times)]
    low = butter(8, 1000, fs=RATE, output="sos")
    error = misfit(sosfiltfilt(low, found[:, 0]), sosfiltfilt(low, exact))
    record_property("misfit", error)
    assert error < 0.02
