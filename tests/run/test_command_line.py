"""Whole commands in processes of their own, with real signals."""

import json
import os
import re
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from support import ROOT, command, frames, run, same_bytes, save, small

import wavesim


@pytest.mark.quick(0)
def test_run_stop_inspect_and_resume(tmp_path):
    save(small(), tmp_path / "tiny.toml")
    status, said = command(
        "run", "tiny.toml", "--stop-after", 73, "--set", "time.steps=150", cwd=tmp_path
    )
    assert status == 3
    assert "continue with: wavesim resume outputs/tiny" in said
    assert all(
        words in said for words in ("using ", "73/150 steps", "t = 146 ms", "Gcell/s", "left")
    )
    folder = tmp_path / "outputs/tiny"
    facts = json.loads(command("info", folder, "--json")[1])
    assert (facts["state"], facts["steps_done"], facts["speed"]["steps"]) == ("stopped", [73], 73)
    assert facts["contents"]["snapshots/main/p"]["shape"] == [1, 6, 31, 41]

    assert command("resume", folder, "--steps", 200, "--quiet") == (0, "")
    assert "200 of 200 steps" in command("info", folder)[1]
    assert len(list((folder / "plots").glob("*.png"))) == 4
    assert "resuming shot 0 from step 73" in (folder / "run.log").read_text()
    status, said = command("plot", folder, "--time", 0.25)
    assert (status, said.strip()) == (0, str(folder / "plots/frame_main_p_shot0_step120.png"))


def test_check_prints_the_plan_and_writes_nothing(tmp_path):
    status, said = command("check", ROOT / "scenarios/salt_dome.toml", cwd=tmp_path)
    assert status == 0
    for words in (
        "1500 to 4500 m/s",
        "stability limit",
        "points per wavelength",
        "from dispersion over the run",
        "memory",
        "disk",
    ):
        assert words in said
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "missing.toml"], "error: cannot read missing.toml"),
        (["run", ROOT / "scenarios/salt_dome.toml", "--max-time", "soon"], "error: --max-time"),
        (["run", ROOT / "scenarios/salt_dome.toml", "--backend", "gpu"], "error: --backend"),
        (["resume", "nowhere"], "error: nowhere holds no result.h5"),
    ],
)
@pytest.mark.quick(1)
def test_bad_input_is_one_line_and_status_2(arguments, words, tmp_path):
    status, said = command(*arguments, cwd=tmp_path)
    assert (status, said.count("\n")) == (2, 1)
    assert said.startswith(words)
    assert not list(tmp_path.iterdir())


@pytest.mark.quick(0)
def test_doctor_runs_a_kernel():
    status, said = command("doctor")
    assert status == 0
    assert "cpu      works" in said


@pytest.mark.quick(0)
def test_cupy_that_cannot_run(either, tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError('libnvrtc.so: cannot open')")
    path = save(either(), tmp_path / "tiny.toml")
    broken = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    status, said = command("check", path, **broken)
    assert status == 0
    assert re.search(r"cpu on .*libnvrtc", said)
    status, said = command("check", path, "--backend", "cuda", **broken)
    assert status == 2
    assert re.search(r"libnvrtc.*install", said)


def test_no_compiler(tmp_path):
    path = save(small(), tmp_path / "tiny.toml")
    status, said = command(
        "run", path, "--backend", "cpu", cwd=tmp_path, CC="false", XDG_CACHE_HOME=str(tmp_path)
    )
    assert status == 2
    assert "pip install '.[cc]'" in said
    assert not (tmp_path / "outputs").exists()


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("ziglang"), reason="needs the cc extra")
def test_the_cc_extra_gives_the_same_values(tmp_path):
    path = save(small(), tmp_path / "tiny.toml")
    assert (
        command(
            "run", path, "-o", tmp_path / "run", "--backend", "cpu", "--no-plot", PATH="", CC=""
        )[0]
        == 0
    )
    np.testing.assert_allclose(
        frames(wavesim.open(tmp_path / "run")), frames(run(small())), atol=1e-7
    )


@pytest.mark.quick(0)
def test_marmousi_stopped_and_resumed(data, tmp_path, backend):
    model = data / "marmousi2/marmousi_II_marine.vp"
    arguments = (
        "run",
        ROOT / "scenarios/marmousi.toml",
        "--set",
        f"medium.vp.file={model}",
        "--backend",
        backend,
    )
    status, said = command(*arguments, "-o", tmp_path / "whole")
    assert (status, "warning" in said) == (0, False)
    assert len(list((tmp_path / "whole/plots").iterdir())) == 4
    assert command(*arguments, "-o", tmp_path / "broken", "--stop-after", 1777)[0] == 3
    assert command("resume", tmp_path / "broken", "--no-plot", "--backend", backend)[0] == 0
    assert same_bytes(tmp_path / "whole", tmp_path / "broken")
    result = wavesim.open(tmp_path / "whole")
    assert result.steps_done == [5000]
    assert (result.medium["vp"][:22] == 1500).all()  # the sea is on top
