"""Reverberation times, against decays that are known in closed form."""

import re

import numpy as np
import pytest
from support import rough, run

from wavesim.plots.report import reverberation
from wavesim.plots.series import find_series
from wavesim.store import decay

pytestmark = rough

RATE, C, LENGTH = 8000, 343.0, 3.0


def modes(frequencies, seconds, duration):
    """Modes that each fall by 60 dB in their own time."""
    times = np.arange(duration * RATE)[:, None] / RATE
    return (np.sin(2 * np.pi * times * frequencies) * 1e-3 ** (times / seconds)).sum(axis=1)


def times_of(signal, centre):
    return [time and time.seconds for time in decay.reverberation_times(signal, 1 / RATE, centre)]


def test_each_octave_has_its_own_time():
    centres, seconds = np.array([63.0, 125, 250, 500, 1000]), np.array([1.5, 1.2, 0.8, 0.6, 0.5])
    signal = modes(centres, seconds, 1.5)
    for centre, expected in zip(centres, seconds, strict=True):
        assert times_of(signal, centre) == pytest.approx([expected] * 2, rel=0.02)


def test_decaying_noise():
    noise = np.random.default_rng(0).normal(size=(20, RATE)) * 1e-3 ** (
        np.arange(RATE) / RATE / 0.8
    )
    found = np.mean([times_of(signal, 1000) for signal in noise], axis=0)
    assert found == pytest.approx([0.8, 0.8], rel=0.02)


@pytest.mark.parametrize(("decibels", "given"), [(0.01, 0), (30, 0), (41, 1), (51, 2)])
def test_a_decay_must_be_long_enough(decibels, given):
    seconds = 60 / decibels
    expected = [pytest.approx(seconds, rel=0.005)] * given + [None] * (2 - given)
    assert times_of(modes(250, seconds, 1), 250) == expected


def test_the_filter_s_ringing_is_no_reverberation():
    assert times_of(np.eye(1, RATE, 100)[0], 63) == [None, None]
    assert times_of(modes(63, 0.05, 1), 63) == [None, None]
    assert times_of(modes(63, 0.12, 1), 63) == pytest.approx([0.12, 0.12], rel=0.02)


def test_a_mode_of_another_octave_gives_no_time():
    assert times_of(modes(250, 0.8, 1), 125) == [None, None]


def test_two_slopes_are_marked():
    signal = modes(230, 0.3, 2) + 0.05 * modes(280, 1.2, 2)
    assert decay.reverberation_times(signal, 1 / RATE, 250)[1].is_bent
    assert not decay.reverberation_times(modes(230, 0.3, 2), 1 / RATE, 250)[1].is_bent


def duct(absorption=0.2, **tables):
    return {
        "grid": {"shape": {"x": 61}, "spacing": LENGTH / 60},
        "medium": {"equation": "acoustic", "vp": C, "rho": 1.2},
        "boundary": {"default": {"absorption": absorption}},
        "time": {"duration": 0.7},
        "sources": [{"at": {"x": 0.4}, "wavelet": {"kind": "ricker", "frequency": 350.0}}],
        "receivers": [{"at": {"x": 2.75}, "sample_rate": RATE}],
    } | tables


def section(scenario):
    result = run(scenario)
    return reverberation.html(result, list(find_series(result, "traces", None, None, None, 1)))


def source(**wavelet):
    return [{"at": {"x": 0.4}, "wavelet": wavelet}]


@pytest.mark.parametrize(
    "tables",
    [
        {},
        {
            "sources": source(kind="chirp", frequencies=[60.0, 900.0], duration=0.3),
            "time": {"duration": 1.0},
        },
    ],
    ids=["ricker", "chirp"],
)
def test_a_duct(tables, record_property):
    """Each crossing ends at a wall, which leaves 1 - α of the energy."""
    html, exact = section(duct(**tables)), 6 * LENGTH / C / -np.log10(1 - 0.2)
    assert re.findall(r"<th>([\d.]+) k?Hz", html) == ["63", "125", "250", "500"]
    found = np.array(re.findall(r"<td>([\d.]+)</td>", html), float)
    record_property("error", np.abs(found / exact - 1).max())
    assert found == pytest.approx([exact] * 8, rel=0.02)


def test_only_a_room_has_the_section():
    assert not section(duct(boundary={"x_min": {"absorption": 0.2}}))
    assert not section(duct(boundary={"default": "rigid"}, time={"duration": 0.3}))
    assert not section(duct(sources=source(kind="sine", frequency=250.0)))
    assert "No reverberation time can be given" in section(duct(time={"duration": 0.2}))


def test_walls_may_be_regions_and_the_report_shows_the_table(tmp_path):
    scenario = duct(boundary={})
    room = {
        "kind": "box",
        "bounds": {"x": [0.2, 2.9]},
        "outside": True,
        "wall": {"absorption": 0.2},
    }
    scenario["medium"]["regions"] = [room]
    run(scenario, tmp_path, plot=True)
    html = (tmp_path / "report.html").read_text()
    found = np.array(re.findall(r"<td>([\d.]+)</td>", html), float)
    assert found == pytest.approx([6 * 2.7 / C / -np.log10(0.8)] * 8, rel=0.02)


def test_sources_whose_end_is_not_stored_give_a_report_without_the_table(tmp_path):
    short = {"duration": 0.05}
    run(duct(time=short), tmp_path / "first")
    np.save(tmp_path / "delays.npy", [0.01])
    delayed = duct()["sources"][0] | {"delays": {"file": str(tmp_path / "delays.npy")}}
    reversal = {"time_reversal": {"file": str(tmp_path / "first" / "result.h5")}}
    for name, table in {"delayed": delayed, "reversed": reversal}.items():
        run(duct(sources=[table], time=short), tmp_path / name, plot=True)
        assert "<h2>Reverberation" not in (tmp_path / name / "report.html").read_text()
