"""A stopped run ends with the same bytes as an unbroken one."""

import copy
import errno
import shutil
import zlib

import h5py
import numpy as np
import pytest
from support import frames, resume, rough, run, same_bytes, small

import wavesim
from wavesim.store.result_file import ResultFile

SURVEY = {"shots": {"count": 3, "shift": {"x": 40.0}}}


def checkpoints(folder):
    return sorted((folder / "checkpoints").iterdir())


@pytest.mark.parametrize("stops", [[73], [0], [60], [1, 2, 199], [90, 90, 10]])
def test_stops_change_no_byte(stops, tmp_path, backend):
    run(small(), tmp_path / "whole", backend=backend)
    result = run(small(), tmp_path / "broken", backend=backend, stop_after=stops[0])
    assert not result.complete
    assert result.steps_done == [stops[0]]
    for stop in stops[1:]:
        resume(tmp_path / "broken", backend=backend, stop_after=stop)
    assert resume(tmp_path / "broken", backend=backend).complete
    assert same_bytes(tmp_path / "whole", tmp_path / "broken")


@rough
@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_3d_with_every_kind_of_boundary_and_an_initial_field(precision, tmp_path, backend):
    noise = np.random.default_rng(0).standard_normal((13, 14, 15))
    scenario = {
        "run": {"precision": precision},
        "grid": {"shape": {"x": 15, "y": 14, "z": 13}, "spacing": 10.0},
        "medium": {"vp": 2000.0},
        "boundary": {
            "z_min": "free",
            "x_max": "rigid",
            "y_min": "periodic",
            "y_max": "periodic",
            "absorbing_cells": 5,
        },
        "initial": {"p": {"data": noise, "axes": ["z", "y", "x"]}},
        "time": {"steps": 100},
        "receivers": [{"at": {"x": 3.0, "y": 134.0, "z": 7.0}, "every_steps": 3}],
        "snapshots": [{"every_steps": 10}],
        "maps": [
            {"kind": "peak"},
            {"kind": "rms", "stride": 2},
            {"kind": "spectrum", "frequencies": [9.0]},
        ],
    }
    run(scenario, tmp_path / "whole", backend=backend)
    run(scenario, tmp_path / "broken", backend=backend, stop_after=37)
    with pytest.raises(wavesim.ScenarioError, match=r"initial\.p: this array was in memory"):
        resume(tmp_path / "broken")
    other = scenario | {"initial": {"p": {"data": -noise, "axes": ["z", "y", "x"]}}}
    with pytest.raises(wavesim.ScenarioError, match=r"initial\.p: the array has changed"):
        resume(tmp_path / "broken", other)
    resume(tmp_path / "broken", scenario, backend=backend)
    assert same_bytes(tmp_path / "whole", tmp_path / "broken")


def test_a_survey_resumes_in_the_shot_under_way(tmp_path, backend, monkeypatch):
    monkeypatch.setattr("wavesim.grid.batching._MOST_SHOTS", 1)
    run(small(**SURVEY), tmp_path / "whole", backend=backend)
    folder = tmp_path / "broken"
    assert run(small(**SURVEY), folder, backend=backend, stop_after=200).steps_done.tolist() == [
        200,
        -1,
        -1,
    ]
    assert resume(folder, backend=backend, stop_after=73).steps_done.tolist() == [200, 73, -1]
    assert [path.name for path in checkpoints(folder)] == ["shot00001_step000000073.ckpt"]
    resume(folder, backend=backend)
    assert same_bytes(tmp_path / "whole", folder)
    assert checkpoints(folder) == []


def test_the_last_two_checkpoints_are_kept(tmp_path):
    run(small(checkpoint={"every_steps": 45}), tmp_path)
    assert [path.stem[-3:] for path in checkpoints(tmp_path)] == ["180", "200"]


def test_checkpoints_by_the_clock(tmp_path):
    run(small(checkpoint={"every_wall": 1e-6}), tmp_path)
    assert len(checkpoints(tmp_path)) == 2


def flip(position):
    return lambda data: data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


@pytest.mark.parametrize(
    "damage", [flip(30), flip(900), flip(-50), lambda data: data[:-100], lambda data: b""]
)
@pytest.mark.quick(2)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(either, damage, tmp_path):
    scenario, folder = either(checkpoint={"every_steps": 50}), tmp_path / "broken"
    run(scenario, tmp_path / "whole")
    run(scenario, folder, stop_after=120)
    newest = checkpoints(folder)[-1]
    newest.write_bytes(damage(newest.read_bytes()))
    with pytest.warns(UserWarning, match=f"{newest.name} is damaged"):
        assert resume(folder, stop_after=109).steps_done == [109]
    assert "from step 100" in (folder / "run.log").read_text()
    resume(folder)
    assert same_bytes(tmp_path / "whole", folder)


def test_a_checkpoint_ahead_of_an_older_copy_of_the_result_is_not_believed(either, tmp_path):
    folder = tmp_path / "broken"
    run(either(), tmp_path / "whole")
    run(either(), folder, stop_after=50)
    backup = (folder / "result.h5").read_bytes()
    resume(folder, stop_after=150)
    (folder / "result.h5").write_bytes(backup)
    with pytest.warns(UserWarning, match="is ahead of the result file"):
        resume(folder)
    assert same_bytes(tmp_path / "whole", folder)


def test_a_mistyped_length_can_be_taken_back(either, tmp_path):
    run(either(time={"steps": 300, "dt": 0.002}), tmp_path / "whole")
    run(either(), tmp_path / "changed")
    resume(tmp_path / "changed", steps=30_000, stop_after=250)
    resume(tmp_path / "changed", steps=300)
    assert same_bytes(tmp_path / "whole", tmp_path / "changed")


def test_lengthening_keeps_what_a_user_has_added(tmp_path):
    run(small(), tmp_path)
    (tmp_path / "scenario.toml").write_text("# mine")
    with h5py.File(tmp_path / "result.h5", "r+") as file:
        file.create_dataset("picks/first", data=[1.0, 2.0], compression="gzip")
        file.attrs["note"] = file["traces/main/p"].attrs["note"] = "mine"
    with pytest.warns(UserWarning, match="yours is now"):
        assert resume(tmp_path, steps=300).complete
    assert (tmp_path / "scenario.edited1.toml").read_text() == "# mine"
    with h5py.File(tmp_path / "result.h5") as file:
        assert file["picks/first"][...].tolist() == [1, 2]
        assert file.attrs["note"] == file["traces/main/p"].attrs["note"] == "mine"


def test_without_a_checkpoint_of_its_own_a_run_starts_again(tmp_path):
    run(small(), tmp_path / "whole")
    run(small(), tmp_path / "broken", stop_after=50)
    run(small(medium={"vp": 2100.0}), tmp_path / "other", stop_after=50)
    shutil.copy(checkpoints(tmp_path / "other")[0], checkpoints(tmp_path / "broken")[0])
    with pytest.warns(UserWarning, match="belongs to another run"):
        resume(tmp_path / "broken")
    assert same_bytes(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize("tables", [{}, SURVEY])
@pytest.mark.parametrize("stop_after", [None, 73])
def test_a_lengthened_run_equals_one_that_was_long_from_the_start(tables, stop_after, tmp_path):
    run(small(**tables, time={"duration": 0.7}), tmp_path / "long")
    run(small(**tables, time={"duration": 0.35}), tmp_path / "short", stop_after=stop_after)
    resume(tmp_path / "short", duration=0.7)
    assert same_bytes(tmp_path / "long", tmp_path / "short")
    with pytest.raises(wavesim.ScenarioError, match="would cut the run"):
        resume(tmp_path / "short", steps=100)


def test_default_snapshots_keep_their_interval_when_a_run_is_lengthened(tmp_path):
    scenario = small(receivers=[], snapshots=[])
    before = frames(run(scenario, tmp_path))
    after = frames(run(scenario, tmp_path, resume=True, set={"time.steps": 300}))
    assert (len(before), len(after)) == (21, 31)
    np.testing.assert_array_equal(after[:21], before)


def test_run_with_resume_is_safe_to_repeat(either, tmp_path):
    run(either(), tmp_path / "whole")
    for stop in 50, 120, None, None:
        run(either(), tmp_path / "job", resume=True, stop_after=stop)
    assert same_bytes(tmp_path / "whole", tmp_path / "job")
    with pytest.raises(wavesim.ScenarioError, match=r"snapshots\.0\.every_steps is 6, but was 30"):
        run(either(), tmp_path / "job", resume=True, set=["snapshots.0.every_steps=6"])


def test_every_try_under_a_time_limit_gets_further(either, tmp_path):
    done = [run(either(), tmp_path, resume=True, max_time=0).steps_done[0] for _ in range(3)]
    assert 0 < done[0] < done[1] < done[2] < 200


@pytest.fixture
def project(either, tmp_path):
    """A folder with a model file and a stopped run of it, and that run's finished snapshots."""
    folder = tmp_path / "project"
    folder.mkdir()
    scenario = either(folder)
    given = copy.deepcopy(scenario)
    run(scenario, folder / "run", stop_after=73)
    assert scenario == given
    return folder, pictures(run(scenario))


def pictures(result):
    (array,) = result.snapshots["main"].values()
    return array[...]


def test_a_changed_model_is_refused_by_name(project):
    folder, _ = project
    np.save(folder / "model.npy", np.load(folder / "model.npy") * 1.001)
    with pytest.raises(wavesim.ScenarioError, match=r"\.(vp|A): .*model\.npy has changed"):
        resume(folder / "run")


@pytest.mark.parametrize(("moved", "run_folder"), [("project/run", "new"), ("project", "new/run")])
def test_a_moved_run_resumes(moved, run_folder, project, tmp_path):
    (tmp_path / moved).rename(tmp_path / "new")
    np.testing.assert_array_equal(pictures(resume(tmp_path / run_folder)), project[1])


def test_a_copied_project_resumes_from_its_own_model(project, tmp_path):
    folder, expected = project
    shutil.copytree(folder, tmp_path / "copy")
    np.save(folder / "model.npy", np.load(folder / "model.npy") * 1.001)
    np.testing.assert_array_equal(pictures(resume(tmp_path / "copy/run")), expected)


def test_a_checkpoint_of_a_newer_format_is_refused_by_name_and_kept(project):
    (path,) = checkpoints(project[0] / "run")
    data = path.read_bytes()[:-4].replace(b'"format_version": 1', b'"format_version": 7')
    path.write_bytes(data + zlib.crc32(data).to_bytes(4, "little"))
    with pytest.raises(wavesim.ScenarioError, match=f"{path.name} has format 7"):
        resume(project[0] / "run")
    assert path.exists()


def test_a_disk_that_fails_at_frame_3_leaves_a_resumable_run(
    either, tmp_path, monkeypatch, backend
):
    scenario, write = either(checkpoint={"every_steps": 25}), ResultFile.write
    run(scenario, tmp_path / "whole", backend=backend)

    def failing(self, path, start, data):
        if path.startswith("snapshots/") and start >= 3 * data.nbytes:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(self, path, start, data)

    with monkeypatch.context() as patch:
        patch.setattr(ResultFile, "write", failing)
        with pytest.raises(wavesim.RunError, match="No space left on device"):
            run(scenario, tmp_path / "broken", backend=backend)
    assert wavesim.open(tmp_path / "broken").steps_done[0] < 90
    resume(tmp_path / "broken", backend=backend)
    assert same_bytes(tmp_path / "whole", tmp_path / "broken")


@pytest.fixture
def batched(monkeypatch):
    """Sets the size of a batch of shots, as a GPU or a number of ranks would."""
    monkeypatch.setattr("wavesim.backends.cpu.Cpu.cached_bytes", 1 << 30)
    return lambda size: monkeypatch.setattr("wavesim.grid.batching._MOST_SHOTS", size)


def test_shots_are_batched_anew_around_those_that_share_a_checkpoint(batched, tmp_path, backend):
    scenario, folder = small(shots={"count": 8, "shift": {"x": 30.0}}), tmp_path / "broken"
    batched(8)
    run(scenario, tmp_path / "whole", backend=backend)
    batched(1)
    run(scenario, folder, backend=backend, stop_after=200)
    batched(4)
    assert resume(folder, backend=backend, stop_after=50).steps_done.tolist()[:5] == [
        200,
        50,
        50,
        50,
        -1,
    ]
    batched(2)
    assert resume(folder, backend=backend).timing["steps"] == 3 * 150 + 4 * 200
    assert same_bytes(tmp_path / "whole", folder)
    assert checkpoints(folder) == []


def test_a_checkpoint_that_misnames_its_shots_gives_way(batched, tmp_path):
    scenario = small(shots={"count": 8, "shift": {"x": 30.0}}, checkpoint={"every_steps": 50})
    batched(2)
    run(scenario, tmp_path / "whole")
    run(scenario, folder := tmp_path / "broken", stop_after=120)
    newest = checkpoints(folder)[-1]
    newest.write_bytes(newest.read_bytes().replace(b'"shots": [0, 2]', b'"shots": [0, 3]'))
    stray = shutil.copy(newest, newest.with_name("shot00005_step000000120.ckpt"))
    batched(4)
    with pytest.warns(UserWarning, match="damaged") as said:
        assert resume(folder).timing["steps"] == 8 * 200 - 2 * 100
    assert all(path.name in str([w.message for w in said]) for path in (newest, stray))
    assert same_bytes(tmp_path / "whole", folder)
    assert checkpoints(folder) == []
