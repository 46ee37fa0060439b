"""A timing on the device chooses between temporal blocking and single steps, once."""

import emulator
import numpy as np
import pytest
from support import RICKER, rough, run

import wavesim
from wavesim.backends.base import Unavailable
from wavesim.backends.cpu import Cpu
from wavesim.codegen import cuda
from wavesim.grid import trial
from wavesim.planning import make_plan

pytestmark = rough


def survey(nodes=300, order=4, equation="scalar", **tables):
    return {
        "grid": {"shape": {"x": nodes, "z": nodes}, "spacing": 10.0, "order": order},
        "medium": {"equation": equation, "vp": 2000.0}
        | ({"rho": 1e3} if equation != "scalar" else {}),
        "time": {"steps": 20, "dt": 0.001, "dispersion_correction": False},
        "shots": {"count": 3, "shift": {"x": 10.0}},
        "sources": [{"at": {"x": 500.0, "z": 500.0}, "wavelet": RICKER}],
        "receivers": [{"at": {"x": 520.0, "z": 500.0}}],
    } | tables


def blocks(scenario, backend="cpu"):
    return "in each pass" in wavesim.check(scenario, backend=backend).summary.get("stepping", "")


def verdicts(folder):
    return list(folder.glob("wavesim/*.txt"))


@pytest.fixture(autouse=True)
def new_device(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(trial, "_known", {})
    monkeypatch.setattr("wavesim.grid.batching._FEWEST_CELLS", 0)
    monkeypatch.setattr("wavesim.grid.batching._LEAST_INTERIOR", 0.3)
    monkeypatch.setattr(Cpu, "vector_bytes", cuda.VECTOR_BYTES)
    monkeypatch.setattr(Cpu, "has_temporal_blocking", True)


@pytest.fixture
def clock(monkeypatch):
    """Stands in for the timings. Single steps take a second, and blocked ones `clock.blocked`."""

    def seconds(program, backend):
        seconds.calls += 1
        return seconds.blocked if program.steps_per_pass else 1.0

    seconds.calls, seconds.blocked = 0, 0.5
    monkeypatch.setattr(trial, "_seconds", seconds)
    return seconds


@pytest.mark.parametrize(("seconds", "wins"), [(0.9, True), (0.99, False), (1.1, False)])
def test_the_faster_way_is_planned_and_a_later_process_repeats_it(seconds, wins, clock):
    clock.blocked = seconds
    assert blocks(survey()) == wins
    clock.blocked = 2.0 if wins else 0.5
    trial._known.clear()
    program = make_plan(survey(), "cpu").program
    assert bool(program.steps_per_pass) == bool(program.double_buffered) == wins
    assert program.layout.shots == (3 if wins else 1)
    assert clock.calls == 2


def test_a_verdict_holds_for_one_device_kernel_and_rough_size(clock, monkeypatch, tmp_path):
    blocks(survey())
    blocks(survey(nodes=290))
    assert len(verdicts(tmp_path)) == 1
    blocks(survey(nodes=600))
    blocks(survey(order=8))
    monkeypatch.setattr("wavesim.backends.host.processor", lambda: ("another", ""))
    blocks(survey())
    assert len(verdicts(tmp_path)) == 4


def test_a_grid_that_cannot_be_blocked_is_not_timed(clock):
    assert not blocks(survey(order=16))
    assert not clock.calls


@pytest.mark.parametrize("damage", [b"", b"temporal", b"\xff\xfe"])
def test_a_damaged_verdict_is_replaced(damage, clock, tmp_path):
    blocks(survey())
    (path,) = verdicts(tmp_path)
    path.write_bytes(damage)
    trial._known.clear()
    assert blocks(survey())
    assert path.read_text() == "temporal blocking\n"


def test_without_a_cache_a_process_times_once(clock, tmp_path):
    (tmp_path / "wavesim").write_text("a file in place of the folder")
    assert blocks(survey())
    assert blocks(survey())
    assert clock.calls == 2


@pytest.mark.parametrize("error", [MemoryError, Unavailable])
def test_a_trial_that_fails_means_single_steps_and_is_not_cached(error, monkeypatch, tmp_path):
    def fail(backend, program):
        raise error

    monkeypatch.setattr(Cpu, "compile", fail)
    assert not blocks(survey())
    assert not verdicts(tmp_path)
    assert not trial._known


@pytest.mark.parametrize("device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("equation", ["scalar", "acoustic"])
@pytest.mark.quick(0)
def test_a_real_trial_gives_a_verdict_that_check_and_run_share(
    equation, device, monkeypatch, tmp_path
):
    backend = "cuda" if device == "cuda" else "cpu"
    if device == "emulated":
        emulator.replace_cpu(monkeypatch)
    scenario = survey(150, equation=equation, maps=[{"kind": "peak"}])
    body = {"kind": "ellipsoid", "center": {"x": 803.0, "z": 611.0}, "radii": 52.0}
    scenario["medium"]["regions"] = [body | {"vp": 2222.0}]
    wins = blocks(scenario, backend)
    (path,) = verdicts(tmp_path)
    assert (path.read_text() == "temporal blocking\n") == wins
    monkeypatch.delattr(trial, "_seconds")
    assert np.isfinite(run(scenario, backend=backend).maps["peak"]["p"][...]).all()
