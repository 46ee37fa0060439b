"""A run never destroys what it did not write."""

import errno
import os
import shutil
import types

import pytest
from support import refusal, resume, run, same_bytes, small

import wavesim


def listing(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_folder_that_holds_a_run_is_refused(either, tmp_path):
    run(either(), tmp_path)
    before = listing(tmp_path)
    assert "--overwrite" in refusal(either(), output=tmp_path)
    assert "time.dt" in refusal(either(), output=tmp_path, overwrite=True, set=["time.dt=-1"])
    assert "unstable" in refusal(small(), output=tmp_path, overwrite=True, set=["time.dt=1"])
    assert listing(tmp_path) == before


@pytest.mark.quick(1)
def test_overwrite_removes_only_what_wavesim_wrote(either, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "holds other files, such as notes.txt" in refusal(either(), output=tmp_path)
    run(either(), tmp_path, overwrite=True, plot=True)
    (tmp_path / "plots/mine.png").write_text("mine")
    (tmp_path / "checkpoints/mine.ckpt").write_text("mine")
    run(either(time={"steps": 90, "dt": 0.002}), tmp_path, overwrite=True)
    files = listing(tmp_path)
    assert [name for name in sorted(files) if files[name] == b"mine"] == [
        "checkpoints/mine.ckpt",
        "notes.txt",
        "plots/mine.png",
    ]
    assert [name for name in files if "shot0" in name] == [
        "checkpoints/shot00000_step000000090.ckpt"
    ]


@pytest.mark.parametrize("name", ["scenario.toml", "result.h5"])
def test_a_users_file_with_one_of_our_names_is_never_overwritten(name, tmp_path):
    (tmp_path / name).write_text("mine")
    assert f"{name} would be overwritten" in refusal(small(), output=tmp_path, overwrite=True)
    refusal(small(), output=tmp_path, resume=True)
    assert listing(tmp_path) == {name: b"mine"}


def test_a_run_killed_while_it_laid_out_its_file_can_start_again(tmp_path):
    (tmp_path / "run.lock").touch()
    (tmp_path / "result.h5.partial").write_text("half")
    assert run(small(), tmp_path, resume=True).complete


def test_a_run_that_could_not_create_its_file_can_start_again(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(wavesim.RunError, match="No space"):
        patch.setattr("wavesim.store.durable.reserve", full)
        run(small(), tmp_path, resume=True)
    assert run(small(), tmp_path, resume=True).complete


@pytest.mark.filterwarnings("ignore:.*is a record that wavesim rewrites")
@pytest.mark.parametrize("state", ["is missing", "cannot be read"])
def test_a_lost_result_is_named_and_the_advice_works(state, tmp_path):
    run(small(), tmp_path, stop_after=50)
    result = tmp_path / "result.h5"
    result.unlink() if state == "is missing" else os.truncate(result, 2000)
    before = listing(tmp_path)
    with pytest.raises(wavesim.ScenarioError) as caught:
        resume(tmp_path)
    refusals = [refusal(small(), output=tmp_path, resume=again) for again in (False, True)]
    for message in str(caught.value), *refusals:
        assert f"result.h5 {state}" in message
        assert "--resume" not in message
    assert listing(tmp_path) == before
    assert "--overwrite" in refusals[0]
    assert run(small(), tmp_path, overwrite=True).complete


@pytest.mark.parametrize("option", ["resume", "overwrite"])
def test_the_result_alone_makes_a_run_folder(option, tmp_path):
    whole, part, copy = (tmp_path / name for name in ("whole", "part", "copy"))
    run(small(), whole)
    run(small(), part, stop_after=50)
    copy.mkdir()
    shutil.copy(part / "result.h5", copy)
    assert "already holds a run" in refusal(small(), output=copy)
    run(small(), copy, **{option: True})
    assert same_bytes(whole, copy)


def test_a_disk_too_small_is_refused_up_front(either, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=5_000))
    assert "of disk, and 5 kB is free" in refusal(either(), output=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    assert "is a file" in refusal(small(), output=tmp_path / "file")
    assert "cannot use" in refusal(small(), output=tmp_path / "file/run")


def test_opening_what_is_not_a_run(tmp_path):
    with pytest.raises(wavesim.ScenarioError, match=r"holds no result\.h5"):
        wavesim.open(tmp_path)
    (tmp_path / "result.h5").write_text("text")
    with pytest.raises(wavesim.ScenarioError, match="cannot be read as a wavesim result"):
        wavesim.open(tmp_path)
