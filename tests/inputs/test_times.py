"""The times that a file gives for the samples of a wavelet or an input."""

import numpy as np
import pytest
from files import grid, write_netcdf, write_rsf, write_su
from numpy.testing import assert_array_equal
from support import refusal, resume, rough, run, small, traces, warning_inputs

from wavesim import ScenarioError
from wavesim.inputs import SPEED, Inputs
from wavesim.scenario.base import ArrayReference
from wavesim.scenario.survey import Samples
from wavesim.solver.wavelets import make_wavelet

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TIMES = 0.002 * np.arange(250)
PHASE = (np.pi * 12 * (TIMES - 0.125)) ** 2
PULSE = (1 - 2 * PHASE) * np.exp(-PHASE)


def save(tmp_path, header="time pulse", times=TIMES, form="%.10g"):
    rows = np.c_[times, np.resize(PULSE, len(times))]
    np.savetxt(path := tmp_path / "w.txt", rows, [form, "%.17g"], header=header, comments="")
    return path


def wavelet(path, **keys):
    with warning_inputs() as inputs:
        return make_wavelet("wavelet", Samples(file=str(path), **keys), 1, 1, inputs)


@pytest.mark.parametrize("key", [None, "pulse", "1"])
@pytest.mark.parametrize(
    ("header", "scale"),
    [
        ("time pulse", 1),
        ("# t pulse", 1),
        ("Time (ms) pulse", 1e3),
        ("t_us pulse", 1e6),
        ("t pulse\nms V", 1e3),
        ("# t pulse\n# ms -", 1e3),
    ],
)
def test_a_column_of_times_sets_dt_and_must_agree_with_it(header, scale, key, tmp_path):
    path = save(tmp_path, header, TIMES * scale)
    for found in wavelet(path, key=key), wavelet(path, key=key, dt=0.002):
        assert found.interval == 0.002
        assert_array_equal(found.samples.ravel(), PULSE)
    with pytest.raises(
        ScenarioError, match=r"dt is 0\.0025 s, but the times in its file are 0\.002"
    ):
        wavelet(path, key=key, dt=0.0025)


@pytest.mark.parametrize("form", ["%.4f", "%f", "%g", "%.3e", "%.18e"])
@pytest.mark.quick(1)
def test_rounded_times_agree_with_their_dt(form, tmp_path):
    rng = np.random.default_rng(0)
    for dt in [1 / 3000, 1 / 44100, 1.5e-4, 1e-8, *10 ** rng.uniform(-8, -1, 20)]:
        times = (dt * np.arange(rng.integers(3, 3000))).astype(rng.choice(["f4", "f8"]))
        assert wavelet(save(tmp_path, "t (s) pulse", times, form), dt=dt).interval == dt


@pytest.mark.parametrize("dt", [None, 0.001])
def test_a_missing_row_is_named(dt, tmp_path):
    path = save(tmp_path, times=np.delete(0.001 * np.arange(5000), 4000))
    with pytest.raises(ScenarioError, match=r"at line 4002, 4\.001 follows 3\.999"):
        wavelet(path, dt=dt)


def test_times_without_a_unit_may_be_milliseconds_or_sample_numbers(tmp_path):
    for times in TIMES * 1000, np.arange(1, 251):
        assert wavelet(save(tmp_path, times=times), dt=0.002).interval == 0.002
    with pytest.raises(ScenarioError, match="add dt"):
        wavelet(tmp_path / "w.txt")


def test_times_that_do_not_start_at_zero(tmp_path):
    path = save(tmp_path, times=TIMES + 0.1)
    with pytest.raises(ScenarioError, match=r"set delay = 0\.1 to keep them, or dt = 0\.002"):
        wavelet(path)
    with pytest.warns(UserWarning, match=r"set delay = 0\.1"):
        wavelet(path, dt=0.002)
    assert wavelet(path, delay=0.1).interval == 0.002


def test_the_time_axis_of_a_binary_file(tmp_path):
    coords = {"time": ("time", TIMES.astype("f4"), {"units": "seconds"})}
    for path in (
        write_netcdf(tmp_path / "w.nc", PULSE, ("time",), coords),
        write_rsf(tmp_path / "w.rsf", PULSE, "label1=Time d1=2 unit1=ms"),
    ):
        assert wavelet(path).interval == 0.002
        with pytest.raises(ScenarioError, match=r"are 0\.002 s apart"):
            wavelet(path, dt=0.004)


def test_a_trace_header_or_an_unnamed_column_gives_way_to_dt(tmp_path):
    content = bytearray(write_su(su := tmp_path / "w.su", PULSE[None]).read_bytes())
    content[116:118] = (2000).to_bytes(2)
    su.write_bytes(content)
    assert wavelet(su).interval == 0.002
    for path, key in (su, None), (save(tmp_path, ""), "1"):
        assert wavelet(path, key=key, dt=0.002).interval == 0.002
        with pytest.warns(UserWarning, match=r"its file suggests that the samples are 0\.002"):
            assert wavelet(path, key=key, dt=0.004).interval == 0.004


def test_a_comment_about_time_is_no_heading(tmp_path):
    reference = ArrayReference(file=str(save(tmp_path, "Rig 4, left side\n# time series", PULSE)))
    u = Inputs().signal("u", reference, {"time": None, "input": None}, ["time", "input"])
    assert u.shape == (250, 2)


def test_an_input_from_a_result_keeps_its_times(tmp_path):
    first = {"operator": {"form": "step", "A": 0.9 * np.eye(2)}, "initial": {"state": np.ones(2)}}
    run(first | {"time": {"steps": 10, "dt": 0.002}, "snapshots": [{"every_steps": 2}]}, tmp_path)
    u = {"file": tmp_path / "result.h5", "key": "snapshots/main/state"}
    u["axes"] = ["shot", "time", "input"]
    second = {"operator": {"form": "synthesis", "A": np.ones((5, 2))}, "input": {"u": u}}
    assert run(second).dt == 0.004
    assert "time.dt is 0.002 s, but the times" in refusal(second, set=["time.dt=0.002"])
    assert run(second, set=["time.dt=0.002", "input.u.dt=0.004"]).steps == 10


@rough
def test_a_run_by_the_times_of_its_wavelet_resumes_only_with_the_same_times(tmp_path):
    def shot(wavelet, *folder):
        return traces(run(small(), *folder, set={"sources.0.wavelet": wavelet}))[1]

    found = shot({"file": save(tmp_path)}, tmp_path / "run")
    assert_array_equal(found, shot({"data": PULSE, "dt": 0.002}))
    resume(tmp_path / "run", steps=210)
    save(tmp_path, times=TIMES * 2)
    with pytest.raises(ScenarioError, match=r"w\.txt has changed"):
        resume(tmp_path / "run", steps=220)


def test_values_whose_unit_version_0_1_0_overlooked_hash_differently(tmp_path):
    def digest(title):
        (path := tmp_path / "vp.txt").write_text(f"{title}\n5000\n6000\n")
        (inputs := Inputs()).on_grid("vp", ArrayReference(file=str(path)), grid(z=2), SPEED)
        return inputs.record().digests()

    assert digest("# vp (m/s)") == digest("# vp") != digest("# vp (ft/s)")
