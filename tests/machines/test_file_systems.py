"""File systems that lack some calls, macOS's own sync, and file names that are not UTF-8."""

import errno
import fcntl
import os
import shutil
import sys

import numpy as np
import pytest
import segyio
from support import MODEL, assert_same_outputs, command, refusal, resume, run, save, small

import wavesim

CAFE = os.fsdecode(b"caf\xe9")
any_bytes = pytest.mark.skipif(sys.platform != "linux", reason="macOS allows only UTF-8 names")


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize("number", [524, errno.ENOSYS, errno.ENOTSUP])
def test_a_file_system_without_locks_or_preallocation(number, tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", failing(number))
    monkeypatch.setattr(os, "posix_fallocate", failing(number), raising=False)
    run(small(), tmp_path, stop_after=50)
    assert_same_outputs(resume(tmp_path), run(small()))


def test_a_lock_that_fails_for_another_reason_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", failing(errno.EIO))
    assert "Input/output error" in refusal(small(), output=tmp_path)


def test_on_macos_every_sync_reaches_the_drive(tmp_path, monkeypatch):
    synced, flushed = [], []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, 51)))
    monkeypatch.setattr(fcntl, "fcntl", lambda file, n: flushed.append((os.fstat(file).st_ino, n)))
    run(small(), tmp_path, stop_after=50)
    assert sorted(flushed) == sorted(synced)
    for path in tmp_path, tmp_path / "result.h5", *tmp_path.glob("checkpoints/*"):
        assert (path.stat().st_ino, 51) in flushed

    monkeypatch.setattr(fcntl, "fcntl", failing(errno.EIO))
    with pytest.raises(wavesim.RunError, match="Input/output error"):
        resume(tmp_path)
    monkeypatch.setattr(fcntl, "fcntl", failing(errno.ENOTSUP))  # as on an SMB share
    assert resume(tmp_path).complete


@any_bytes
@pytest.mark.parametrize("model", ["vp.npy", "vp.sgy"])
@pytest.mark.parametrize("moves", ["the run", "everything"])
def test_inputs_in_a_folder_whose_name_is_not_utf8(model, moves, tmp_path):
    (folder := tmp_path / "plain").mkdir()
    np.save(folder / "vp.npy", MODEL.T)
    segyio.tools.from_array2D(str(folder / "vp.sgy"), MODEL.T.copy(), format=5)
    scenario = small(medium={"vp": {"file": model, "axes": ["x", "z"]}})
    expected = run(save(scenario, folder / "shot.toml"))
    folder = folder.rename(tmp_path / CAFE)
    assert "no file" not in refusal(folder / "shot.toml", set={"time.dt": 1.0})
    assert refusal(folder / "shot.toml", set={"medium.vp.file": "no.npy"}).count("no file") == 1
    stopped = run(folder / "shot.toml", folder / "run", stop_after=50)
    assert_same_outputs(run(stopped.scenario), expected)
    if moves == "the run":
        moved = shutil.move(folder / "run", tmp_path)
    else:
        moved = folder.rename(tmp_path / "renamed") / "run"
    assert_same_outputs(resume(moved), expected)


@pytest.mark.quick(0)
@any_bytes
@pytest.mark.parametrize("encoding", ["utf-8:strict", "ascii:strict"])
def test_commands_print_any_name(encoding, tmp_path):
    save(small(), tmp_path / f"{CAFE}.toml")
    options, folder = {"cwd": tmp_path, "PYTHONIOENCODING": encoding}, f"outputs/{CAFE}"
    status, said = command("run", f"{CAFE}.toml", "--stop-after", 50, **options)
    assert status == 3
    if encoding.startswith("utf-8"):
        assert f"wavesim resume '{folder}'" in said  # the very bytes, so that it can be pasted
    assert command("resume", folder, **options)[0] == 0
    assert r"outputs/caf\xe9/result.h5" in (tmp_path / folder / "run.log").read_text("utf-8")
    assert command("export", folder, f"{CAFE}.csv", **options)[0] == 0
