"""The examples in the manual run as written, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import tomllib

import pytest
from support import ROOT, command, run

from wavesim.codegen import cuda, stage
from wavesim.planning import make_plan

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL, ARCHITECTURE = ROOT / "docs/tutorial.md", ROOT / "docs/architecture.md"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def run_python(page):
    for code in blocks(page, "python"):
        exec(code, {})
    return len(blocks(page, "python"))


def run_commands(page):
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        status, said = command(*arguments)
        assert (program, status) == ("wavesim", 3 if "exits with 3" in line else 0), said
        assert "warning" not in said


@pytest.fixture(autouse=True)
def with_the_scenarios(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, page in {"shot": PAGES[0], "echo": TUTORIAL}.items():
        (tmp_path / f"{name}.toml").write_text(blocks(page, "toml")[0])


@pytest.mark.quick(0)
def test_the_python_examples_run():
    assert sum(run_python(page) for page in PAGES if page != TUTORIAL) >= 3


def test_the_kernel_in_the_manual_is_the_generated_one(monkeypatch):
    monkeypatch.setattr("wavesim.backends.cpu.Cpu.vector_bytes", cuda.VECTOR_BYTES)
    (scenario,), (kernel,) = (blocks(ARCHITECTURE, language) for language in ("toml", "c"))
    assert stage.function(make_plan(tomllib.loads(scenario), "cpu").program, 0) == kernel


def test_the_call_trace_in_the_manual_is_the_real_one(monkeypatch):
    def run_steps(kernels, arrays, probes, shots, steps, first_stage):
        if len(steps) > 2:  # the first two are taken as the run starts
            raise LookupError

    monkeypatch.setattr("wavesim.backends.cpu._Kernels.run_steps", run_steps)
    with pytest.raises(LookupError) as caught:
        run("shot.toml", "shot")
    calls = [(call.path, call.name) for call in caught.traceback]
    listed = [line.split()[:2] for line in blocks(ARCHITECTURE, "text")[0].splitlines()]
    assert calls[-len(listed) : -1] == [
        (ROOT / "wavesim" / file, name) for file, name in listed[:-1]
    ]


@pytest.mark.slow
def test_the_tutorial_runs(tmp_path):
    run_commands(TUTORIAL)
    assert run_python(TUTORIAL)
    assert all((tmp_path / name).exists() for name in ("echo.png", "echo.gif", "sea.sgy"))


@pytest.mark.slow
def test_the_commands_for_reducing_run(tmp_path):
    run_commands(ROOT / "docs/reduced_models.md")
    assert (tmp_path / "outputs/replay/report.html").exists()


@pytest.mark.slow
def test_the_commands_for_resuming_run(tmp_path):
    run_commands(ROOT / "docs/resuming.md")
    assert "the run is complete" in (tmp_path / "outputs/shot/run.log").read_text()


@pytest.mark.parametrize(("status", "calls"), [(0, ""), (1, ""), (3, "requeue 42\n")])
def test_the_slurm_script_requeues_only_a_stopped_run(status, calls, tmp_path):
    for name, text in {"srun": f"exit {status}", "scontrol": 'echo "$@"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    (script,) = blocks(ROOT / "docs/clusters.md", "bash")
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "42"}
    done = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, calls)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_scenarios_are_toml(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in headings]
    assert all(map(tomllib.loads, blocks(page, "toml")))
