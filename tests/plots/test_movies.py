"""Movies, judged by decoding them."""

import itertools
import os
import signal
import sys
import time

import imageio_ffmpeg
import numpy as np
import pytest
from pictures import coloured, leaving_pulse, likeness, names, panels
from PIL import Image, ImageSequence
from support import command, frames, run, small, start

import wavesim
from wavesim import plots
from wavesim.plots import movies
from wavesim.plots.series import animation_frames


def decoded(path):
    if path.suffix == ".gif":
        with Image.open(path) as movie:
            return [
                np.asarray(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(movie)
            ]
    reader = imageio_ffmpeg.read_frames(str(path))
    width, height = next(reader)["size"]
    return [
        np.frombuffer(frame, np.uint8).reshape(height, width, 3).astype(int) for frame in reader
    ]


def save_movie(result, path, **choice):
    return plots.draw_movie(result, path, **{"field": None, "shot": None, "output": None} | choice)


@pytest.mark.quick(0)
@pytest.mark.parametrize("name", ["pulse.gif", pytest.param("-a: b.mp4", marks=pytest.mark.slow)])
def test_a_pulse_that_has_left_the_box_leaves_empty_frames(name, tmp_path):
    result = run(leaving_pulse(), tmp_path / "run")
    status, said = command("plot", "run", f"--movie={name}", cwd=tmp_path)
    assert status == 0
    assert "19/19 frames" in said
    pictures = decoded(tmp_path / name)
    shown = [panels(picture)[0] for picture in pictures]
    assert len(shown) == 19
    for frame in 2, 3:
        assert coloured(shown[frame]) > 0.2
        assert likeness(shown[frame], frames(result)[frame]) > 0.95
    assert frames(result)[-1].any()  # a scale for each frame would show this
    assert max(map(coloured, shown[6:])) < 0.002  # the source's star
    titles = [picture[:30] for picture in pictures]
    assert all(abs(a - b).max() > 100 for a, b in itertools.pairwise(titles))


@pytest.mark.slow
def test_a_pulse_that_leaves_in_the_first_hundredth_of_a_run_still_sets_the_scale(tmp_path):
    result = run(leaving_pulse(steps=30_000, frames=600))
    assert "201 of 601 frames" in save_movie(result, tmp_path / "pulse.gif")
    with Image.open(tmp_path / "pulse.gif") as movie:
        assert movie.n_frames == 201
        movie.seek(1)
        assert coloured(panels(np.asarray(movie.convert("RGB"), int))[0]) > 0.2
        movie.seek(200)
        assert coloured(panels(np.asarray(movie.convert("RGB"), int))[0]) < 0.002


def test_a_thinned_animation_keeps_its_first_and_last_frames_and_a_steady_pace():
    for count, limit in itertools.product(range(1, 700), (8, 40, 60, 300)):
        chosen = animation_frames(count, limit)
        assert (chosen[0], chosen[-1]) == (0, count - 1)
        assert len(chosen) == count if count <= limit else limit / 2 <= len(chosen) <= limit
        assert len(set(np.diff(chosen[:-1]))) <= 1


def test_a_stopped_run_is_animated_as_far_as_it_is_written_and_its_model_stays_grey(tmp_path):
    save_movie(run(small(), stop_after=100), tmp_path / "part.gif")
    pictures = decoded(tmp_path / "part.gif")
    assert len(pictures) == 4
    deep = panels(pictures[0])[0][250:-5, 5:-5]
    assert np.ptp(deep, axis=2).max() == 0 < np.ptp(deep)


@pytest.mark.slow
def test_the_chosen_snapshots_field_and_shot_are_animated(tmp_path):
    tables = [{"every_steps": 100}, {"name": "side", "every_steps": 60, "fields": ["p", "vz"]}]
    medium = {"equation": "acoustic", "vp": 2000.0, "rho": 1000.0}
    scenario = small(medium=medium, snapshots=tables, shots={"count": 2, "shift": {"x": 250.0}})
    result = run(scenario, tmp_path / "run")
    choice = "--snapshots", "side", "--field", "vz", "--shot", 1
    assert command("plot", "run", "--movie", "m.gif", *choice, cwd=tmp_path)[0] == 0
    (panel,) = panels(decoded(tmp_path / "m.gif")[2])
    assert likeness(panel, result.snapshots["side"]["vz"][1, 2]) > 0.95


@pytest.mark.slow
def test_a_line_is_animated_as_a_curve_of_one_scale(tmp_path):
    scenario = leaving_pulse(snapshots=[{"every_steps": 100, "window": {"z": 200.0}}])
    save_movie(run(scenario), tmp_path / "line.mp4")
    curves = [panels(picture)[0][5:-20, 5:-5] for picture in decoded(tmp_path / "line.mp4")]
    heights = [np.ptp(np.argwhere(curve.max(axis=2) < 170)[:, 0]) for curve in curves]
    assert heights[-1] < 4 < 100 < heights[1]


@pytest.mark.parametrize(
    ("tables", "name", "choice", "message"),
    [
        ({}, "m.avi", {}, "use one of .gif, .mp4"),
        ({}, "missing/m.gif", {}, "there is no folder"),
        ({}, "m.gif", {"shot": 3}, "--shot 3"),
        ({}, "m.mp4", {}, r"pip install '\.\[movie\]'"),
        ({"snapshots": []}, "m.gif", {}, "the run takes no snapshots"),
        ({"snapshots": [{"times": [0.3]}]}, "m.gif", {}, "nothing of that to draw yet"),
    ],
)
def test_a_movie_that_cannot_be_made_is_an_error(
    tables, name, choice, message, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(wavesim.ScenarioError, match=message):
        save_movie(run(small(**tables), stop_after=50), tmp_path / name, **choice)
    assert not list(tmp_path.iterdir())


def test_a_failure_of_ffmpeg_is_reported_and_keeps_the_old_movie(tmp_path, monkeypatch):
    ffmpeg, movie = tmp_path / "ffmpeg", tmp_path / "m.mp4"
    ffmpeg.write_text("#!/bin/sh\necho No space left on device >&2\nexit 1\n")
    ffmpeg.chmod(0o755)
    movie.write_text("old")
    monkeypatch.setattr(movies, "_find_ffmpeg", lambda: str(ffmpeg))
    with pytest.raises(OSError, match="ffmpeg failed: No space left"):
        save_movie(run(small()), movie)
    assert (names(tmp_path), movie.read_text()) == (["ffmpeg", "m.mp4"], "old")


@pytest.mark.slow
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["process", "terminal"])
def test_an_interrupted_movie_leaves_no_file(send, tmp_path):
    """A terminal sends Ctrl-C to the whole process group, and so to ffmpeg too."""
    run(leaving_pulse(frames=900), tmp_path / "run")
    in_own_group = "import os, runpy; os.setpgrp(); runpy.run_module('wavesim', None, '__main__')"
    program = sys.executable, "-c", in_own_group
    process = start("plot", "run", "--movie", "m.mp4", cwd=tmp_path, program=program)
    draft = tmp_path / "m.mp4.partial"
    while process.poll() is None and not (draft.exists() and draft.stat().st_size):
        time.sleep(0.01)
    send(process.pid, signal.SIGINT)
    assert process.communicate()[1].endswith("interrupted\n")
    assert (process.returncode, names(tmp_path)) == (130, ["run"])
