"""What is recorded, when and where, and how it reads back."""

import subprocess
import sys
import threading
import time
import tracemalloc

import h5py
import numpy as np
import pytest
import scipy.sparse
import xarray
from support import RICKER, frames, refusal, rough, run, small, traces

import wavesim
from wavesim.planning import make_plan
from wavesim.store.result_file import ResultFile

EVERY_STEP = [{"every_steps": 1}]
PLAIN = {"steps": 200, "dt": 0.002, "dispersion_correction": False}  # as a movie has


@pytest.fixture(scope="module")
def movie():
    return frames(run(small(snapshots=EVERY_STEP, time=PLAIN)))


@pytest.mark.parametrize(
    ("table", "steps"),
    [
        ({"every_steps": 70}, [0, 70, 140]),
        ({"every": 0.1}, [0, 50, 100, 150, 200]),
        ({"every": 0.1334}, [0, 67, 133, 200]),
        ({"times": [0.3, 0.0, 0.1511, 0.3]}, [0, 76, 150]),
        ({"every": 0.05, "start": 0.11, "stop": 0.21}, [55, 80, 105]),
        ({"every": 1e-9, "start": 0.396}, [198, 199, 200]),
    ],
)
def test_snapshot_times(table, steps, movie):
    array = run(small(snapshots=[table], time=PLAIN)).snapshots["main"]["p"]
    np.testing.assert_allclose(array.coords["time"], np.array(steps) * 0.002)
    np.testing.assert_array_equal(array[0], movie[steps])


def test_windows_strides_and_slices(movie, backend):
    tables = [
        {
            "name": "part",
            "every_steps": 50,
            "stride": 3,
            "window": {"x": [95.0, 1e6], "z": [20.0, 200.0]},
        },
        {"name": "well", "every_steps": 50, "window": {"x": 203.0}},
    ]
    result = run(small(snapshots=tables, time=PLAIN), backend=backend)
    part, well = (result.snapshots[name]["p"] for name in ("part", "well"))
    assert part.dims == well.dims == ("shot", "time", "z", "x")
    np.testing.assert_array_equal(part.coords["x"], np.arange(100, 401, 30))
    np.testing.assert_array_equal(well.coords["x"], [200])
    np.testing.assert_allclose(part[0], movie[::50, 2:21:3, 10::3], atol=1e-7)
    np.testing.assert_allclose(well[0], movie[::50, :, 20:21], atol=1e-7)


def test_times_after_the_end_are_left_out_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="snapshots.0.*gets 0 frames"):
        result = run(small(snapshots=[{"times": [5.0]}]), tmp_path, plot=True)
    assert result.snapshots["main"]["p"][...].shape == (1, 0, 31, 41)


@pytest.mark.parametrize(
    "interval", [{"every_steps": 3}, {"every": 0.006}, {"sample_rate": 1 / 0.006}]
)
def test_trace_intervals(interval, backend):
    scenario = small(time={"steps": 1000, "dt": 0.002})
    scenario["receivers"].append(scenario["receivers"][0] | {"name": "slow"} | interval)
    result = run(scenario, backend=backend)
    for fine, coarse in zip(traces(result), traces(result, "slow"), strict=True):
        np.testing.assert_array_equal(coarse, fine[::3])


@pytest.mark.parametrize("rates", [[250.0], [44100.0], [250.0, 100.0]])
def test_samples_lie_at_the_rate_that_is_asked_for(rates):
    at = {"x": 100.0, "z": 100.0}
    receivers = [{"name": f"r{k}", "at": at, "sample_rate": rate} for k, rate in enumerate(rates)]
    result = run(small(time={"duration": 0.1}, receivers=receivers))
    for k, rate in enumerate(rates):
        np.testing.assert_allclose(
            traces(result, f"r{k}")[0], np.arange(round(0.1 * rate) + 1) / rate
        )


def test_an_uncorrected_automatic_dt_has_two_digits():
    dt = run(small(time={"duration": 0.2, "dispersion_correction": False})).dt
    assert dt == float(f"{dt:.2g}")


def test_without_an_output_table_there_are_about_20_snapshots():
    result = run(small(receivers=[], snapshots=[], time={"duration": 0.4}))
    assert 19 <= len(frames(result)) <= 22


def test_each_shot_equals_a_run_of_its_own(backend):
    def streamer(x, **more):
        return [
            {"at": {"x": x + 50, "z": 20.0}, **more},
            {"name": "fixed", "at": {"x": 300.0, "z": 200.0}},
        ]

    def source(x):
        return [{"at": {"x": x, "z": 104.0}, "wavelet": RICKER}]

    survey = run(
        small(
            sources=source(53.0),
            receivers=streamer(53.0, moves=True),
            shots={"count": 3, "shift": {"x": 44.0}},
            snapshots=[{"every_steps": 90, "shots": [2, 0]}],
        ),
        backend=backend,
    )
    np.testing.assert_array_equal(survey.traces["main"]["p"].coords["x"], [[103], [147], [191]])
    np.testing.assert_array_equal(survey.sources["x"], [[53], [97], [141]])
    np.testing.assert_array_equal(survey.snapshots["main"]["p"].coords["shot"], [0, 2])
    alone = run(
        small(sources=source(141.0), receivers=streamer(141.0), snapshots=[{"every_steps": 90}]),
        backend=backend,
    )
    for name in "main", "fixed":
        np.testing.assert_array_equal(survey.traces[name]["p"][2], traces(alone, name)[1])
    np.testing.assert_array_equal(survey.snapshots["main"]["p"][1], frames(alone))


def test_the_file_reads_unaided(tmp_path):
    result = run(small(shots={"count": 2, "shift": {"x": 10.0}}), tmp_path)
    in_memory = run(result.scenario)
    with h5py.File(tmp_path / "result.h5") as file:
        assert file.attrs["format_version"] == 1
        assert file.attrs["dt"] == 0.002
        assert file.attrs["scenario"] == (tmp_path / "scenario.toml").read_text()
        assert file["steps_done"][...].tolist() == [200, 200]
        np.testing.assert_array_equal(file["medium/vp"][:, 7], 2000 + 10 * np.arange(31))
        np.testing.assert_array_equal(file["sources/x"], [[53], [63]])
        assert file["snapshots/main/p"].dims[2][0].attrs["units"] == "m"
        assert wavesim.open(tmp_path).complete  # while h5py holds it
    for kind in "snapshots", "traces":
        lazy = getattr(in_memory, kind)["main"]["p"]
        with xarray.open_dataset(
            tmp_path / "result.h5", group=f"{kind}/main", engine="h5netcdf"
        ) as group:
            assert group.p.dims == lazy.dims
            assert group.p.attrs["units"] == "Pa"
            np.testing.assert_array_equal(group.p, lazy)
            assert set(group.p.coords) == set(lazy.coords)
            for name, values in lazy.coords.items():
                np.testing.assert_array_equal(group[name], values)


def test_lazy_arrays_index_like_numpy(tmp_path):
    array = run(small(), tmp_path).snapshots["main"]["p"]
    whole = np.asarray(array)
    for index in np.s_[0, -1], np.s_[..., ::-2], np.s_[0, [5, 1], :, None], (0, 4, 10, 5):
        np.testing.assert_array_equal(array[index], whole[index])


def test_a_result_does_not_share_the_callers_arrays():
    vp = np.full((31, 41), 2000, "f4")
    result = run(small(medium={"vp": {"data": vp, "axes": ["z", "x"]}}))
    vp[...] = 1
    assert result.medium["vp"][3, 3] == 2000


def test_a_newer_format_is_refused_by_name(tmp_path):
    run(small(), tmp_path)
    with h5py.File(tmp_path / "result.h5", "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(wavesim.ScenarioError, match="has format 99"):
        wavesim.open(tmp_path)


def test_frames_larger_than_the_transfer_buffer_go_in_pieces(movie, monkeypatch, tmp_path, backend):
    monkeypatch.setattr("wavesim.grid.on_device.transfer_size", lambda *_: 2048)
    run(small(snapshots=EVERY_STEP, time=PLAIN), tmp_path, backend=backend, stop_after=73)
    result = run(small(snapshots=EVERY_STEP, time=PLAIN), tmp_path, backend=backend, resume=True)
    np.testing.assert_allclose(frames(result), movie, atol=1e-7)


WIDE = {
    "grid": small(grid={"shape": {"x": 80, "z": 80}, "spacing": 10.0}, receivers=[]),
    "matrix": {
        "operator": {
            "form": "step",
            "A": scipy.sparse.eye_array(6400, dtype="f4"),
            "time_block": 1,
        },
        "initial": {"state": np.ones(6400, "f4")},
    },
}


@rough
@pytest.mark.parametrize(("kind", "most"), [("grid", 16e6), ("matrix", 24e6)])  # two blocks
@pytest.mark.quick(1)
def test_memory_stays_flat_with_5000_frames_and_a_slow_disk(kind, most, tmp_path, monkeypatch):
    write, writers = ResultFile.write, set()

    def slow(self, path, start, data):
        if path in ("snapshots/main/p", "snapshots/main/state"):
            writers.add(threading.current_thread())
            time.sleep(3e-4)
        write(self, path, start, data)

    monkeypatch.setattr(ResultFile, "write", slow)
    scenario = WIDE[kind] | {"time": {"steps": 5000, "dt": 0.001}, "snapshots": EVERY_STEP}
    run(scenario, set={"time.steps": 1})  # loads what a run imports
    tracemalloc.start()
    result = run(scenario, tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.complete
    assert threading.main_thread() not in writers
    assert peak < most < 120e6 < (tmp_path / "result.h5").stat().st_size


@pytest.mark.slow
def test_memory_does_not_grow_with_the_number_of_shots(tmp_path):
    peaks = []
    for shots in 1, 100, 1000:  # the first loads what a run imports
        scenario = small(
            shots={"count": shots, "shift": {"x": 0.3}}, maps=[{"kind": "peak"}], time=PLAIN
        )
        tracemalloc.start()
        assert run(scenario, tmp_path / str(shots)).complete
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1] < (tmp_path / "1000/result.h5").stat().st_size / 2


@rough
@pytest.mark.quick(1)
@pytest.mark.parametrize(("signals", "steps"), [(100, 10_000), (1, 20_000)])
def test_the_memory_of_a_long_run_is_foreseen(signals, steps, tmp_path):
    """It is that of the sources' signals, or of the weights of the inverse transform."""
    points = np.c_[np.full((signals, 2), 103.0), np.linspace(0, 10, signals)]
    scenario = small(
        sources=[{"points": {"data": points, "axes": ["x", "z", "delay"]}, "wavelet": RICKER}],
        time={"steps": steps, "dt": 0.002, "dispersion_correction": signals == 1},
        snapshots=[],
    )
    run(scenario, set={"time.steps": 1})  # loads what a run imports
    memory = make_plan(scenario, "cpu").memory
    tracemalloc.start()
    run(scenario, tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert memory.device + memory.transfer + memory.setup == pytest.approx(peak, rel=0.3)


@rough
@pytest.mark.quick(0)
def test_a_result_too_large_for_memory_is_refused():
    scenario = small(time={"steps": 10**7, "dt": 0.001}, snapshots=EVERY_STEP, receivers=[])
    scenario["grid"]["shape"] = {"x": 2000, "z": 100}
    assert "give an output folder" in refusal(scenario)


def test_importing_wavesim_and_asking_for_help_load_nothing_heavy():
    code = (
        "import sys, wavesim.cli; print({'numpy', 'cupy', 'matplotlib', 'h5py'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
