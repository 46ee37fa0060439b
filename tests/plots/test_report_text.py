"""What the report says of a run that was stopped, resumed, lengthened or has failed."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup
from pictures import names
from support import RICKER, ROOT, command, resume, rough, run, small, small_matrix

import wavesim
from wavesim import plots
from wavesim.plots.report import text
from wavesim.runner.batches import BatchRun
from wavesim.store.folder import RunFolder

LATE = {"name": "late", "times": [0.6]}


def bare(**tables):
    """Its only output is quick to draw."""
    return small(receivers=[{"at": {"x": 100.0, "z": 50.0}}], snapshots=[]) | tables


def report_of(folder, **options):
    plots.draw_all(wavesim.open(folder), RunFolder(folder), **options)
    return BeautifulSoup((folder / "report.html").read_text(), "html.parser")


def rows(page, table="summary"):
    return {row.th.text: row.td.text for row in page.select(f"#{table} tr")}


def items(page, kind):
    return [item.text for item in page.select(f"li.{kind}")]


def released(tmp_path, *entries):
    """A run that version 0.1.0 stopped at step 90 of 265, with more entries in its log."""
    folder = shutil.copytree(ROOT / "tests/format1/layered_solid", tmp_path / "run")
    with (folder / "run.log").open("a") as log:
        log.writelines(f"2030-01-01 00:00:00  {entry}\n" for entry in entries)
    return folder


def test_the_speed_is_that_of_the_whole_run(tmp_path):
    parts = run(bare(), tmp_path, stop_after=190).timing, resume(tmp_path).timing
    speed = rows(report_of(tmp_path))["speed"]
    rate, seconds = re.fullmatch(r"(\S+) Gcell/s: 200 steps in (\S+) s, with [^;]*", speed).groups()
    total = sum(part["seconds"] for part in parts)
    assert float(seconds) == pytest.approx(total, rel=0.011)
    assert float(rate) == pytest.approx(200 * 61 * 41 / total / 1e9, rel=0.021)
    assert speed.endswith(f"cpu on {parts[0]['device']}")
    assert speed in command("info", tmp_path)[1]

    (tmp_path / "run.log").unlink()
    page = report_of(tmp_path)
    assert re.fullmatch(r".*: 10 steps in .*; not timed: 190 steps", rows(page)["speed"])
    assert "scalar wave equation" in rows(page, "plan")["method"]


def test_each_device_has_its_own_speed(tmp_path):
    gpu = "using cuda on NVIDIA H100 (as asked (twice)), as the first of 4 ranks"
    timings = "1,000 steps in 1 s, 30 Gcell/s", "1,000 steps in 3 s, 10 Gcell/s"
    folder = released(tmp_path, gpu, timings[0], gpu, "rank 1: using X on node", timings[1])
    assert rows(report_of(folder))["speed"].split("; ") == [
        "0.00223 Gcell/s: 90 steps in 0.0263 s, with cpu on AMD EPYC, 2 cores",
        "15 Gcell/s: 2,000 steps in 4 s, with cuda on NVIDIA H100, 4 ranks",
    ]


@rough
def test_a_lengthened_run_has_one_length_and_the_warnings_of_that_length(tmp_path):
    run(bare(snapshots=[LATE], time={"duration": 0.4}), tmp_path)
    page = report_of(tmp_path)
    assert "the run ends at 0.4" in items(page, "warning")[0]
    assert items(page, "missing") == [
        "Snapshots of p, late: none of the times lies within the run."
    ]
    resume(tmp_path, duration=0.8)
    later = report_of(tmp_path)
    assert (items(later, "warning"), rows(later)["warnings"]) == ([], "none")
    assert re.findall(r"steps.*?, to (\d)\d\d", later.get_text("\n")) == ["8"]
    assert "duration = 0.8" in later.select_one("#scenario").text
    assert rows(later, "plan") == rows(page, "plan")


@pytest.mark.parametrize("options", [{}, {"steps": 400, "stop_after": 300, "plot": True}])
@pytest.mark.quick(1)
def test_a_resume_leaves_no_report_or_figure_of_an_earlier_state(options, tmp_path):
    scenario = bare(snapshots=[{"times": [0.1]}], maps=[{"kind": "rms"}])
    result = run(scenario, tmp_path, stop_after=200 if options else 100)
    report_of(tmp_path)
    plots.draw_all(result, RunFolder(tmp_path), time=0.1)
    (tmp_path / "plots/mine.png").touch()
    resume(tmp_path, **options)
    assert "report.html" not in names(tmp_path)
    kept = ["frame_main_p_shot0_step50.png", "mine.png", "setup_shot0.png"]
    assert names(tmp_path / "plots") == kept


def test_a_resume_keeps_what_is_still_true(tmp_path, monkeypatch):
    monkeypatch.setattr("wavesim.grid.batching._MOST_SHOTS", 1)
    folder, scenario = RunFolder(tmp_path), bare(shots={"count": 2, "shift": {"x": 50.0}})
    run(scenario, tmp_path, stop_after=200)
    report_of(tmp_path)
    resume(tmp_path)
    assert "traces_main_p_shot0.png" in names(folder.plots)
    report_of(tmp_path)
    resume(tmp_path)
    assert folder.report.exists()


def test_a_report_that_was_drawn_during_a_run_goes_when_the_run_ends(tmp_path, monkeypatch):
    states, run_batches = [], BatchRun.run_batches

    def draw_first(self):
        states.append(rows(report_of(tmp_path))["state"])
        return run_batches(self)

    monkeypatch.setattr(BatchRun, "run_batches", draw_first)
    run(bare(), tmp_path)
    assert states == ["running when this was drawn, after 0 of 200 steps"]
    assert "report.html" not in names(tmp_path)


def test_a_run_that_blew_up_has_failed(tmp_path):
    operator = {"form": "step", "A": {"data": 2 * np.eye(3)}, "time_block": 1}
    scenario = {"operator": operator, "initial": {"state": np.ones(3)}, "time": {"steps": 2000}}
    with pytest.raises(wavesim.RunError, match="blew up") as caught:
        run(scenario, tmp_path)
    page = report_of(tmp_path)
    assert re.fullmatch(r"failed, with [\d,]+ of 2,000 steps saved", rows(page)["state"])
    assert items(page, "error") == [f"Error: {caught.value}"]
    facts = json.loads(command("info", tmp_path, "--json")[1])
    assert (facts["state"], facts["error"]) == ("failed", str(caught.value))


@pytest.mark.parametrize(
    ("error", "shown"),
    [
        (wavesim.RunError("a < b\nat 3 m/s"), "a < b\nat 3 m/s"),
        (OSError(28, "Full", "/a/b/c"), "cannot write the results: [Errno 28] Full: 'c'"),
    ],
)
def test_any_error_is_a_failure_until_the_run_goes_on(error, shown, tmp_path, monkeypatch):
    def fail(_):
        raise error

    run(bare(), tmp_path, stop_after=50)
    with monkeypatch.context() as patch:
        patch.setattr(BatchRun, "_check_finite", fail)
        with pytest.raises(wavesim.RunError):
            resume(tmp_path)
    page = report_of(tmp_path)
    assert rows(page)["state"] == "failed, with 50 of 200 steps saved"
    assert items(page, "error") == [f"Error: {shown}"]
    resume(tmp_path, stop_after=80)
    page = report_of(tmp_path)
    assert (rows(page)["state"], page.select("li")) == ("stopped after 80 of 200 steps", [])


def test_a_log_of_the_first_release_gives_the_plan_the_warnings_and_the_failure(tmp_path):
    events = "using cpu on A (as asked)", "warning: a checkpoint is damaged", "error: it blew up"
    page = report_of(released(tmp_path, "changing the run to 9 steps and 1 kB of results", *events))
    assert rows(page)["state"] == "failed, with 90 of 265 steps saved"
    assert items(page, "error") == ["Error: it blew up"]
    planned, later = items(page, "warning")
    assert planned.startswith("Warning: before the run's length was changed: grid.spacing gives")
    assert later == "Warning: a checkpoint is damaged"
    plan = rows(page, "plan")
    assert (len(plan), plan["  z"]) == (14, "0 to 140 m by 10 m; free to absorbing")


@rough
def test_a_run_of_the_first_release_is_reported_whole_after_a_resume(tmp_path):
    resume(folder := released(tmp_path))
    page = report_of(folder)
    assert rows(page)["state"] == "complete"
    assert sum(map(int, re.findall(r"(\d+) steps in", rows(page)["speed"]))) == 265
    assert sum("Rayleigh" in warning for warning in items(page, "warning")) == 1


def test_a_result_on_its_own_claims_nothing_that_it_cannot_know(tmp_path):
    (released(tmp_path) / "run.log").unlink()
    page = report_of(tmp_path / "run")
    assert rows(page)["state"] == "unfinished after 90 of 265 steps"
    assert rows(page)["warnings"] == "not known"
    assert "No plan is stored" in page.text
    assert "elastic wave equation in 2D, on 19 × 15 nodes over 180 m × 140 m" in page.header.text


def test_each_output_without_a_figure_has_a_reason(tmp_path):
    snapshots = [{"times": [0.3]}, {"name": "other", "times": [0.1], "shots": [1]}]
    shots = {"count": 2, "shift": {"x": 50.0}}
    run(bare(snapshots=snapshots, maps=[{"kind": "peak"}], shots=shots), tmp_path, stop_after=100)
    assert items(report_of(tmp_path, shot=0), "missing") == [
        "Snapshots of p: nothing has been written.",
        "Snapshots of p, other: not recorded for shot 0.",
        "Peak map of p: a map is written only when its shot finishes.",
    ]
    resume(tmp_path)
    assert items(report_of(tmp_path, output="main"), "missing") == [
        f"{output}: left out by --field or --snapshots."
        for output in ("Snapshots of p, other", "Traces of p", "Peak map of p")
    ]


def test_the_description_names_the_wavelets():
    chirp = {"kind": "chirp", "frequencies": [5.0, 20.0], "duration": 0.3}
    sources = [{"at": {"x": 53.0, "z": 104.0}, "wavelet": w} for w in (RICKER, RICKER, chirp)]
    assert text.description(run(bare(sources=sources))) == (
        "The scalar wave equation in 2D, on 41 × 31 nodes over 400 m × 300 m. "
        "Wavelets: 10 Hz Ricker, 5 Hz to 20 Hz chirp."
    )


def test_the_report_names_no_folder(tmp_path):
    inputs, folder = tmp_path / "secret (old) inputs", tmp_path / "secret place" / "run"
    inputs.mkdir()
    run(small_matrix(inputs, snapshots=[], maps=[]), folder, stop_after=50)
    (folder / "scenario.toml").write_text("# edited")
    with pytest.warns(UserWarning, match="secret place"):
        resume(folder)
    page = report_of(folder)
    assert not re.search(f"secret|{tmp_path.name}", page.text)
    assert 'form "step", read from model.npy, B.npy.' in page.header.text
    (warning,) = items(page, "warning")
    assert re.fullmatch(r"Warning: scenario\.toml is .* now scenario\.edited1\.toml", warning)
    message = f"{inputs}/B.npy holds kg/m^3 and 1 / 2 (/moved/away/x.npy)"
    shortened = text.without_folders(message, wavesim.open(folder), Path())
    assert shortened == "B.npy holds kg/m^3 and 1 / 2 (x.npy)"


def test_a_folder_whose_name_is_not_utf8_is_logged_and_reported(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    run(bare(), folder)
    assert r"caf\xe9/result.h5" in (folder / "run.log").read_text()
    assert rows(report_of(folder))["state"] == "complete"
