"""Impulse responses and resampled traces as WAV, against exact answers."""

import re
import shutil
from functools import partial

import numpy as np
import pytest
from scipy.io import wavfile
from scipy.signal import butter, freqs
from support import command, misfit, rough, run

from wavesim import ScenarioError
from wavesim.cli.emission import rebuild
from wavesim.export import export, fourier

pytestmark = rough

C = 343.0
RICKER = {"kind": "ricker", "frequency": 300.0}


def duct(wavelet=RICKER, **tables):
    """The wave has 2 m to go, and its echo from the rigid end 4 m."""
    return {
        "grid": {"shape": {"x": 81}, "spacing": 0.05},
        "medium": {"vp": C},
        "boundary": {"x_min": "rigid"},
        "time": {"duration": 0.15},
        "sources": [{"at": {"x": 1.0}, "wavelet": wavelet}],
        "receivers": [{"at": {"x": 3.0}}],
    } | tables


def sound(folder, **options):
    said = export(folder, folder / "out.wav", overwrite=True, **options)
    rate, samples = wavfile.read(folder / "out.wav")
    return samples / 2.0 ** int(re.search(r"2\^(-?\d+)", said)[1]), rate, said


def response(folder, **options):
    return sound(folder, emission=partial(rebuild, folder), **options)


def band(said):
    found = re.search(r"from (.+?Hz) \(-3 dB\) to (.+?Hz), fading to zero at (.+?Hz)", said)
    return [float(f.split()[0]) * (1000 if "k" in f else 1) for f in found.groups()]


def in_band(spectrum, rate, said):
    """The first second of a signal, through the filters that the message gives."""
    corner, high, highest = band(said)
    f = np.fft.rfftfreq(4 * rate, 1 / rate)
    gain = freqs(*butter(3, corner, "highpass", analog=True), f)[1]
    gain *= (1 + np.cos(np.pi * np.interp(f, [high, highest], [0, 1]))) / 2
    return np.fft.irfft(spectrum(f) * gain)[:rate]


def arrivals(distances, amplitudes):
    return lambda f: np.exp(-2j * np.pi * f[:, None] * distances / C) @ amplitudes


def test_a_direct_wave_and_its_image(tmp_path, record_property):
    wavelet = {"kind": "ricker", "frequency": 300.0, "amplitude": -7.0, "delay": 0.008}
    scenario = {
        "grid": {"shape": {"x": 31, "y": 9, "z": 17}, "spacing": 0.1},
        "medium": {"vp": C},
        "boundary": {"z_min": "rigid", "absorbing_cells": 10},
        "time": {"duration": 0.06},
        "sources": [{"at": {"x": 0.3, "y": 0.4, "z": 1.2}, "wavelet": wavelet}],
        "receivers": [{"at": {"x": 2.7, "y": 0.4, "z": 1.0}}],
    }
    run(scenario, tmp_path)
    found, rate, said = response(tmp_path, sample_rate=48000)
    distances = np.hypot(2.4, [0.2, 2.2])
    assert rate == 48000
    assert found.argmax() / rate == pytest.approx(distances[0] / C, abs=1e-4)
    exact = in_band(arrivals(distances, 1 / (4 * np.pi * distances)), rate, said)
    count = round(0.9 * len(found))  # the rest fades out
    record_property("misfit", error := misfit(found[:count], exact[:count]))
    assert error < 0.01
    assert band(said)[0] < 20
    assert band(said)[1] > 600


def heard(samples, rate):
    """What a response makes of a pulse from 200 to 400 Hz."""
    times = np.arange(0.04 * rate) / rate
    pulse = np.exp(-(((times - 0.02) / 0.006) ** 2)) * np.sin(2 * np.pi * 300 * times)
    return np.convolve(samples, pulse)[: round(0.07 * rate)]


@pytest.mark.parametrize(
    "wavelet",
    [
        RICKER,
        {"kind": "ricker", "frequency": 450.0, "delay": 0.02, "amplitude": 1e4},
        {"kind": "gaussian", "frequency": 400.0},
        {"kind": "step", "frequency": 400.0},
        {"kind": "chirp", "frequencies": [50.0, 900.0], "duration": 0.05},
        {"file": "clap.wav", "delay": 0.002},
    ],
    ids=lambda wavelet: wavelet.get("kind", "clap"),
)
def test_every_wavelet_gives_the_same_response(wavelet, tmp_path, monkeypatch, record_property):
    """A force in 1D sends p = s/2 ahead and -s/2 behind."""
    monkeypatch.chdir(tmp_path)
    noise = np.random.default_rng(0).normal(size=100) * np.exp(-np.arange(100) / 15)
    wavfile.write("clap.wav", 5000, noise)
    scenario = duct(wavelet, medium={"equation": "acoustic", "vp": C, "rho": 1.2})
    scenario["sources"][0] |= {"kind": "force", "direction": {"x": 1.0}}
    run(scenario, tmp_path / "run")
    samples, rate, said = response(tmp_path / "run", sample_rate=8000)
    found = heard(samples, rate)
    exact = heard(in_band(arrivals([2, 4], [0.5, -0.5]), rate, said), rate)
    assert band(said)[0] < 20
    assert band(said)[1] > 600
    record_property("misfit", error := misfit(found, exact))
    assert error < 0.01


def test_a_decay_that_is_cut_off_keeps_its_early_response(tmp_path, record_property):
    walls = {"default": {"absorption": 0.2}}
    medium = {"equation": "acoustic", "vp": C, "rho": 1.2}
    found = []
    for name, duration in ("short", 0.2), ("long", 1.0):
        run(duct(boundary=walls, medium=medium, time={"duration": duration}), tmp_path / name)
        found.append(response(tmp_path / name, sample_rate=8000)[0][:1200])
    record_property("misfit", error := misfit(*found))
    assert error < 0.02


def test_a_closed_room(tmp_path, record_property):
    """Its response grows without bound, and must still give back the trace."""
    scenario = {
        "grid": {"shape": {"x": 21, "y": 15}, "spacing": 0.1},
        "medium": {"vp": C},
        "boundary": {"default": "rigid"},
        "time": {"duration": 0.3},
        "sources": [{"at": {"x": 0.3, "y": 0.4}, "wavelet": RICKER}],
        "receivers": [{"at": {"x": 1.7, "y": 1.0}, "sample_rate": 8000}],
    }
    trace = run(scenario, tmp_path).traces["main"]["p"][0, :2000, 0]
    found, rate, said = response(tmp_path)
    phase = (np.pi * 300 * (np.arange(100) / rate - 0.005)) ** 2
    again = np.convolve(found, (1 - 2 * phase) * np.exp(-phase))[:2000]
    exact = in_band(lambda f: np.fft.rfft(trace, 4 * rate), rate, said)
    record_property("misfit", error := misfit(again[:1900], exact[:1900]))
    assert error < 0.01


@pytest.mark.slow
def test_the_command(tmp_path):
    run(duct(), tmp_path)
    status, said = command(
        "export", tmp_path, tmp_path / "ir.wav", "--impulse-response", "--sample-rate", "44100"
    )
    assert (status, wavfile.read(tmp_path / "ir.wav")[0]) == (0, 44100)
    assert "(the limit of the wavelet); scaled by 2^" in said


def test_the_limits_of_the_band(tmp_path):
    run(duct({"kind": "ricker", "frequency": 1000.0}), tmp_path)
    said = response(tmp_path)[2]
    assert "kHz (the limit of the grid)" in said
    assert band(said)[1] == pytest.approx(0.8 * C / (4 * 0.05), rel=0.01)
    assert "(the limit of --sample-rate)" in response(tmp_path, sample_rate=1000)[2]
    for name, rate, words in ("a.npy", 8000, "is for .wav files"), ("a.wav", 0, "must be positive"):
        with pytest.raises(ScenarioError, match=words):
            export(tmp_path, tmp_path / name, sample_rate=rate)


def test_a_wavelet_file_may_move_with_the_run_but_not_change(tmp_path):
    (first := tmp_path / "first").mkdir()
    pulses = np.outer(np.diff(np.hanning(30), 2), [1, -3])
    wavfile.write(first / "a.wav", 8000, pulses)
    wavelet = {"file": str(first / "a.wav"), "axes": ["time", "shot"]}
    run(duct(wavelet, shots={"count": 2}), first / "run")
    before = response(first / "run", shot=0)[0]
    shutil.move(first, moved := tmp_path / "moved")
    assert misfit(response(moved / "run", shot=1)[0], before) < 1e-3
    wavfile.write(moved / "a.wav", 16000, pulses)
    with pytest.raises(ScenarioError, match="has changed since the run began"):
        response(moved / "run", shot=0)
    (moved / "a.wav").unlink()
    with pytest.raises(ScenarioError, match=r"sources.0.wavelet: there is no file .*a.wav"):
        response(moved / "run", shot=0)


TWO = [{"at": {"x": x}, "wavelet": RICKER | {"amplitude": x}} for x in (1.0, 2.0)]


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        (duct(sources=TWO), "sources.0.wavelet and sources.1.wavelet are different"),
        (duct({"kind": "sine", "frequency": 300.0}), "leaves no time for a response"),
        (duct({"data": np.hanning(9), "dt": 1e-3}), "was in memory"),
        (duct(RICKER | {"amplitude": 0.0}), "emit nothing"),
        (duct({"kind": "tone_burst", "frequency": 3000.0, "cycles": 20}), "next to nothing"),
        (duct(initial={"p": {"data": np.hanning(81), "axes": ["x"]}}), "initial"),
    ],
)
def test_runs_without_a_response(scenario, words, tmp_path):
    run(scenario, tmp_path)
    with pytest.raises(ScenarioError, match=words):
        response(tmp_path)
    assert not (tmp_path / "out.wav").exists()


def test_traces_at_another_rate(tmp_path, record_property):
    receivers = [
        {"at": {"x": 3.0}, "every": 3e-4},
        {"name": "fine", "at": {"x": 3.0}, "sample_rate": 44100},
    ]
    fine = run(duct(receivers=receivers), tmp_path).traces["fine"]["p"][0, :, 0]
    found, rate, _ = sound(tmp_path, sample_rate=44100)
    assert (rate, len(found)) == (44100, len(fine))
    record_property("misfit", error := misfit(found, fine))
    assert error < 1e-3


def test_a_lower_rate_does_not_alias():
    times = np.arange(48000) / 48000
    tones = np.sin(2 * np.pi * 3100 * times) + np.sin(2 * np.pi * 4100 * times)
    found = fourier.resample(tones, 1 / 48000, 8000, 8000)
    assert np.abs(found - np.sin(2 * np.pi * 3100 * times[::6]))[:-100].max() < 1e-4
