"""The examples with hills, a hole and splayed walls agree with calculations by hand."""

import numpy as np
import pytest
from scipy.signal import hilbert
from support import ROOT, command, misfit, run, traces

import wavesim


def example(name, duration):
    """Its traces, up to the time that a test needs."""
    scenario = wavesim.load(ROOT / f"scenarios/{name}.toml")
    return run(scenario | {"time": {"duration": duration}, "snapshots": [], "maps": []})


def elevation(x):
    return 40 + 16 * np.sin(2 * np.pi * x / 450) + 5 * np.cos(2 * np.pi * x / 180)


def test_the_hills_are_copied_with_their_elevations(tmp_path):
    assert command("example", "hills", cwd=tmp_path)[0] == 0
    x, listed = np.loadtxt(tmp_path / "hills.csv", delimiter=",", skiprows=1).T
    assert listed == pytest.approx(elevation(x), abs=0.0051)  # it has two decimals


@pytest.mark.quick(0)
def test_first_breaks_over_the_hills_follow_the_head_wave(record_property):
    """Each end of the path adds h cos(θc) / v1, where h is the elevation above the bedrock."""
    result = example("hills", 0.4)
    t, vz = traces(result, field="vz")
    x, z = (result.traces["main"]["vz"].coords[axis][0] for axis in "xz")
    assert -z == pytest.approx(elevation(x), abs=0.15)  # a tenth of a cell

    delay_time = (elevation(300.0) + elevation(x)) * np.sqrt(1 / 1200**2 - 1 / 2800**2)
    expected = abs(x - 300) / 2800 + delay_time
    far = np.flatnonzero((abs(x - 300) > 200) & (abs(x - 300) < 500))
    lags = []
    for trace, arrival in zip(abs(vz.T[far]), expected[far], strict=True):
        level = 0.05 * trace[t < arrival + 1.5 / 17].max()
        k = np.argmax(trace > level)
        lags.append(np.interp(level, trace[k - 1 : k + 1], t[k - 1 : k + 1]) - arrival)
    record_property("scatter_seconds", np.ptp(lags))
    record_property("lag_seconds", np.mean(lags))
    # The Ricker wavelet itself reaches 5% of its peak 0.77 periods after it starts.
    assert np.mean(lags) == pytest.approx(0.77 / 17, abs=0.1 / 17)
    assert np.ptp(lags) < 0.1 / 17 < np.ptp(delay_time[far]) / 5


@pytest.mark.slow
def test_the_echoes_of_the_immersion_test_arrive_on_time(record_property):
    t, p = traces(example("immersion", 26e-6))
    envelope, burst = abs(hilbert(p[:, 0])), 3 / 2.25e6
    for name, metal in {"front_wall": 0.0, "hole": 0.0135, "back_wall": 0.025}.items():
        expected = 2 * 0.012 / 1480 + 2 * metal / 6320 + burst / 2
        gate = abs(t - expected) < burst
        error = t[gate][envelope[gate].argmax()] - expected
        record_property(f"{name}_seconds", error)
        assert abs(error) < 0.25 / 2.25e6  # a quarter of a period, or 0.35 mm of aluminium


def test_the_studio_starts_with_the_direct_sound_and_its_image_in_the_floor(record_property):
    t, p = traces(example("studio", 0.02))
    direct = np.hypot(4.8 - 1.8, 2.4 - 2.7)
    expected = np.zeros_like(t)
    for r in direct, np.hypot(direct, 2 * (3.0 - 1.75)):
        a = (np.pi * 200 * (t - 1.5 / 200 - r / 343)) ** 2
        expected += (1 - 2 * a) * np.exp(-a) / (4 * np.pi * r)
    early = t < 1.5 / 200 + direct / 343 - 0.5e-3  # the nearest wall's echo starts about then
    record_property("misfit", error := misfit(p[early, 0], expected[early]))
    assert error < 0.02
