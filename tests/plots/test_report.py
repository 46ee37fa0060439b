"""report.html, as headless Chromium shows it."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from urllib.parse import unquote

import numpy as np
import pytest
from pictures import likeness, names, panels, pixels
from support import ROOT, command, rough, run, small

import wavesim
from wavesim import plots
from wavesim.runner.logger import Logger
from wavesim.store.folder import RunFolder

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage "
    "--virtual-time-budget=10000 --dump-dom"
)
ACOUSTIC = {"equation": "acoustic", "vp": 2000.0, "rho": 1000.0}


@pytest.fixture
def chromium(tmp_path):
    """Opens a page, and gives what the page's script saw."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")

    def chromium(page, *options):
        flags = [*FLAGS.split(), *options, f"--user-data-dir={tmp_path / 'profile'}"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)  # as root it starts in no other way
        done = subprocess.run([program, *flags, page.as_uri()], capture_output=True, timeout=120)
        seen = re.search(r"<body>SEEN (\S+)\s*</body>", done.stdout.decode())
        assert seen, done.stderr.decode()
        return json.loads(unquote(seen[1]))

    return chromium


@pytest.fixture
def browse(chromium, tmp_path):
    """Opens a copy, far from the run's other files, and gives what drive_report.js saw."""

    def browse(folder):
        script = (ROOT / "tests/plots/drive_report.js").read_text()
        copy = tmp_path / "copy.html"
        copy.write_bytes(
            (folder / "report.html").read_bytes() + f"<script>{script}</script>".encode()
        )
        return chromium(copy)

    return browse


def panel_of(view):
    (panel,) = panels(pixels(io.BytesIO(base64.b64decode(view["src"].partition(",")[2]))))
    return panel


@pytest.mark.slow
def test_the_player_follows_its_controls(browse, tmp_path):
    tables = [{"every_steps": 50, "fields": ["vz", "p"]}]
    scenario = small(medium=ACOUSTIC, snapshots=tables, shots={"count": 2, "shift": {"x": 250.0}})
    result = run(scenario | {"receivers": []}, tmp_path / "run", plot=True)
    seen, fields = browse(tmp_path / "run"), result.snapshots["main"]

    assert (seen["fields"], seen["opened"]["shots"]) == (["vz", "p"], ["0", "1"])
    assert (seen["opened"]["frames"], seen["opened"]["note"]) == (5, "")
    for state, clock, values in [
        ("slid", "t = 200 ms", fields["vz"][0, 2]),
        ("lastShot", "t = 200 ms", fields["vz"][1, 2]),
        ("lastField", "t = 200 ms", fields["p"][1, 2]),
        ("playing", "t = 300 ms", fields["p"][1, 3]),
    ]:
        assert seen[state]["clock"] == clock
        assert likeness(panel_of(seen[state]), values) > 0.95
    assert seen["playing"]["button"] == "Pause"
    assert seen["paused"] == seen["playing"] | {"button": "Play"}

    assert sorted(seen["captions"]) == names(tmp_path / "run/plots")
    assert min(seen["frameWidth"], *seen["widths"]) > 500
    assert {"method", "grid", "dt", "sampling", "survey"} <= set(seen["plan"])
    assert seen["summary"][0] == "complete"
    assert f"{result.timing['gigacells_per_second']:.3g} Gcell/s" in seen["summary"][3]


@pytest.mark.slow
def test_on_a_phone_with_scripts_and_without(chromium, tmp_path):
    tables = [{"every_steps": 50, "fields": ["vz", "p"]}]
    scenario = small(medium=ACOUSTIC, snapshots=tables, shots={"count": 2, "shift": {"x": 250.0}})
    run(scenario | {"receivers": []}, tmp_path / "run", plot=True)
    shutil.copy(tmp_path / "run/report.html", tmp_path / "copy.html")
    shutil.copy(ROOT / "tests/plots/phone.html", tmp_path)
    (tmp_path / "elsewhere.html").write_text("Another page")
    seen = chromium(tmp_path / "phone.html", "--allow-file-access-from-files")
    on, off = seen["on"], seen["off"]

    assert on["chosen"][:3] == ["p", "1", "1"]
    assert on["returned"] == on["chosen"]  # after Back
    assert on["chosen"][3] != on["opened"][3]
    assert "needs JavaScript" in off["text"]
    assert "needs JavaScript" not in on["text"]
    assert (len(on["pictures"]), len(off["pictures"])) == (4, 3)
    for picture in on["pictures"] + off["pictures"]:
        assert picture["afterwards"] == picture["fitted"] < 0.5
        assert picture["enlarged"] > 0.75  # 9 pt at 130 dpi is then 12 px
        assert max(picture["right"], picture["pageWidth"]) <= 360  # only the picture scrolls
    for words in "acoustic wave equation in 2D", "41 × 31 nodes", "10 Hz Ricker", "to 400 ms":
        assert words in off["firstScreen"]


@pytest.mark.slow
def test_names_paths_and_warnings_stay_text(browse, tmp_path):
    folder = tmp_path / "<b>$x^$ & $name <!--"
    model = tmp_path / "<" / "pre><u>'\"&amp;.npy"
    model.parent.mkdir()
    np.save(model, np.full((31, 41), 2000.0))
    scenario = small(medium={"vp": {"file": str(model), "axes": ["z", "x"]}})
    scenario["snapshots"] = [{"name": "_波 é+1", "times": [0.1, 0.2, 0.3, 9.0]}]
    with pytest.warns(UserWarning, match="outside the run") as caught:
        run(scenario, folder, stop_after=160)
    odd = "</script><i>two\nlines</i>"
    Logger(True, RunFolder(folder)).note(f"warning: {odd}")
    assert command("plot", folder)[0] == 0

    seen = browse(folder)
    assert (seen["title"], seen["fields"]) == (folder.name, ["p (_波 é+1)"])
    assert seen["warnings"] == [*(f"Warning: {w.message}" for w in caught), f"Warning: {odd}"]
    assert tomllib.loads(seen["scenario"])["medium"]["vp"]["file"] == model.name
    assert not {"b", "i", "u"} & set(seen["tags"])
    assert seen["summary"][0] == "stopped after 160 of 200 steps"


@pytest.mark.slow
def test_a_survey_has_a_small_report_that_says_what_it_leaves_out(browse, tmp_path):
    scenario = small(shots={"count": 300, "shift": {"x": 1.0}}, snapshots=[{"every_steps": 2}])
    run(scenario, tmp_path / "run")
    assert command("plot", tmp_path / "run", "--shot", 123)[0] == 0
    assert (tmp_path / "run/report.html").stat().st_size < 5e6
    seen = browse(tmp_path / "run")
    opened = seen["opened"]
    assert (opened["shot"], opened["shots"]) == ("123", ["0", "123", "199", "299"])
    assert re.match(r"35 of 101 frames.*4 of 300 shots", opened["note"])
    assert seen["end"]["clock"] == "t = 400.0 ms"


@pytest.mark.slow
def test_a_run_that_is_going_on_offers_only_what_is_written(browse, tmp_path):
    folder = RunFolder(tmp_path / "run")
    run(small(), folder.path, stop_after=100)
    with folder.locked():
        assert command("plot", folder.path)[0] == 0
    seen = browse(folder.path)
    assert seen["summary"][0] == "running when this was drawn, after 100 of 200 steps"
    assert seen["opened"]["frames"] == 4


@pytest.mark.slow
@rough
def test_a_run_with_nothing_to_show_has_its_set_up_and_no_player(browse, tmp_path):
    run(small(receivers=[], snapshots=[{"times": [9.0]}]), tmp_path / "run", plot=True)
    seen = browse(tmp_path / "run")
    assert (seen["hasPlayer"], seen["captions"]) == (False, ["setup_shot0.png"])


def test_the_report_names_no_other_file_and_goes_with_its_run(tmp_path):
    plots.draw_all(run(small(snapshots=[]), tmp_path), RunFolder(tmp_path))
    page = (tmp_path / "report.html").read_text()
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:", "#figu"}
    assert not re.search(r"https?:|url\(|@import", page)
    run(small(), tmp_path, overwrite=True)
    assert wavesim.open(tmp_path).complete
    assert not {"report.html", "plots"} & set(names(tmp_path))


@pytest.mark.skipif(sys.platform != "linux", reason="only there does the command fork")
def test_several_processes_draw_what_one_does(tmp_path, monkeypatch):
    result, pages = run(small(), tmp_path), []
    for processes in 1, 6:
        monkeypatch.setattr("wavesim.plots.parallel.processes", lambda count=processes: count)
        paths = plots.draw_all(result, RunFolder(tmp_path))
        pages.append([re.sub(rb"Drawn by .*", b"", path.read_bytes()) for path in paths])
    assert pages[0] == pages[1]
