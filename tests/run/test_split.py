"""A grid that is split among ranks gives the bytes of one process, however the run goes."""

import contextlib
import os
import re
import signal
import sys
import time

import numpy as np
import pytest
import split_scenarios
from mpi_jobs import LAUNCHER, OPEN_MPI, Job, ranks, survey
from split_scenarios import scenario_of, stopped_and_resumed
from support import command, refusal, rough, run, same_bytes, save, small, start, sweep

import wavesim
from wavesim.planning import make_plan
from wavesim.solver.plan import PlanOptions
from wavesim.split import Split

SOAK = [pytest.mark.slow, pytest.mark.soak]
GROUPS = [
    pytest.param(2, "arrays-zx-2"),
    pytest.param(3, "arrays-zx-0 arrays-zx-1 arrays-zx-4 aperture-zx-11", marks=pytest.mark.slow),
    pytest.param(2, "arrays-zx-5 arrays-zx-7 arrays-zx-8 arrays-zyx-1", marks=pytest.mark.slow),
    pytest.param(2, "regions-zx-0 regions-zx-1 regions-zx-2 regions-zx-3", marks=pytest.mark.slow),
    pytest.param(2, "arrays-zyx-2 regions-zyx-5", marks=pytest.mark.slow),
    *(
        pytest.param(2 + k % 2, f"arrays-zx-{k} regions-zx-{k} regions-zx-{5000 + k}", marks=SOAK)
        for k in range(9, 21)
    ),
    *(
        pytest.param(2, f"arrays-zyx-{k} regions-zyx-{k} regions-zx-{6000 + k}", marks=SOAK)
        for k in range(6, 14)
    ),
]


@rough
@pytest.mark.parametrize(("count", "cases"), GROUPS)
def test_results_and_checkpoints_have_the_same_bytes(count, cases, backend, tmp_path):
    program = LAUNCHER, "-n", count, sys.executable, split_scenarios.__file__
    job = start(tmp_path, backend, *cases.split(), program=program, **OPEN_MPI)
    said = "".join(job.communicate(timeout=1200))
    assert job.returncode == 0, said
    for case in cases.split():
        saved = stopped_and_resumed(scenario_of(case), tmp_path / "alone" / case, backend)
        assert saved and saved == {name: (tmp_path / case / name).read_bytes() for name in saved}
        assert same_bytes(tmp_path / "alone" / case, tmp_path / case), case
        result = wavesim.open(tmp_path / case)
        assert result.timing["split"] == count
        assert result.traces["main"]["p"][...].any()


def lateral(folder):
    """A medium that varies along both axes, so that it is distributed."""
    np.save(folder / "vp.npy", np.random.default_rng(0).uniform(2000, 2500, (31, 41)))
    return {"vp": {"file": str(folder / "vp.npy"), "axes": ["z", "x"]}}


@pytest.fixture
def job(tmp_path):
    return Job(survey(3, medium=lateral(tmp_path)), tmp_path, "cpu", split=2)


@pytest.fixture
def long_job(tmp_path):
    steps = 3000
    scenario = survey(1, time={"steps": steps, "dt": 0.002}, checkpoint={"every_steps": 100})
    scenario["sources"][0]["wavelet"] = {"kind": "sine", "frequency": 10.0}
    return Job(scenario, tmp_path, "cpu", split=2)


@pytest.mark.slow
def test_splitting_combines_with_spreading_shots(job):
    status, said = command(*job.arguments, **ranks(4))
    assert status == 0, said
    assert same_bytes(job.alone, job.folder)
    assert "600/600 steps, 4 ranks" in said and "warning" not in said
    assert "split: 2 ranks share the grid, in slabs of 21 cells along z" in job.log
    assert sorted(re.findall(r"rank (\d): using", job.log)) == ["1", "2", "3"]


@pytest.mark.slow
def test_a_checkpoint_resumes_with_any_split_or_none(tmp_path, backend):
    job = Job(survey(1, medium=lateral(tmp_path)), tmp_path, backend)
    run(job.path, job.folder, backend=backend, set={"time.steps": 150}, stop_after=31)
    again = "resume", job.folder, "--no-plot", "--backend", backend
    # The first of these also lengthens the run. The second takes the largest split that it can.
    for arguments, count, step in [
        ((*job.arguments, "--set", "run.split=3"), 3, 64),
        (again, 2, 99),
        (again, 1, 130),
        (again, 3, 171),
    ]:
        status, said = command(*arguments, "--stop-after", step, **ranks(count))
        assert (status, said.count("resuming shot 0 from step")) == (3, 1), said
        timing = wavesim.open(job.folder).timing
        assert (timing["split"], timing["steps"] < 50, job.done) == (count, True, [step])
    job.finish()


@pytest.mark.slow
@pytest.mark.parametrize("split", [1, 2, 4])
def test_only_a_grid_that_does_not_fit_is_split_automatically(split, tmp_path):
    """A device counts as full when it has 8 MiB left."""
    shots = {"count": 4, "shift": {"x": 3.0}}
    grid = {"shape": {"x": 100, "z": 160}, "spacing": 10.0}
    scenario = small(grid=grid, shots=shots, receivers=[], snapshots=[{"times": [0.2]}])
    scenario["time"]["dispersion_correction"], scenario["medium"] = False, {"vp": 2000.0}
    job = Job(scenario, tmp_path, "cpu")
    needs = {k: bytes_on_a_rank(scenario, k) for k in (1, 2, 4)}
    room = (8 << 20) + 1.25 * needs[split]
    assert split == 1 or room < (8 << 20) + needs[split // 2]
    shared = f"import wavesim.backends.cpu as c; c.Cpu.free_memory = lambda _: {int(room)}"
    if split == 2:  # ranks on one machine gain no memory by a split
        status, said = command(*job.arguments, **ranks(2, shared))
        assert (status, said.count("of memory on one device")) == (2, 1), said
    apart = f"{shared}; import socket; socket.gethostname = lambda: str(rank)"
    status, said = command(*job.arguments, **ranks(4, apart))
    assert status == 0, said
    assert wavesim.open(job.folder).timing["split"] == split
    assert same_bytes(job.alone, job.folder)


def bytes_on_a_rank(scenario, size):
    split = Split()
    split.size = size
    return make_plan(scenario, "cpu", PlanOptions(split=split)).memory.device


@pytest.mark.slow
@pytest.mark.parametrize("hills", [False, True])
def test_a_ranks_memory_falls_with_their_number(hills, tmp_path):
    """It counts from the end of the imports. The files are large enough to be read in parts."""
    shape, rng = {"z": 4200, "x": 2000}, np.random.default_rng(0)
    medium = {"equation": "elastic", "vs": {"value": 900.0, "gradient": {"x": 1e-3, "z": 1e-3}}}
    for name in "vp", "rho":
        np.save(tmp_path / f"{name}.npy", rng.uniform(2000, 3000, [*shape.values()]))
        medium[name] = {"file": f"{name}.npy", "axes": [*shape]}
    ground = {"kind": "layer", "bottom": 50.0, "dip": {"x": 0.1}, "void": True}
    scenario = small(grid={"shape": shape, "spacing": 10.0}, time={"steps": 4}, receivers=[])
    scenario |= {"medium": medium | {"regions": [ground] * hills}, "snapshots": [{"every": 1.0}]}
    save(scenario, tmp_path / "large.toml")
    traced = """
import atexit, wavesim.api
from wavesim.backends.host import used_memory
before = used_memory()[0]
atexit.register(lambda: print(f"<{used_memory()[1] - before}>\\n", end="", flush=True))
"""
    peaks = []
    for count in 1, 2, 4:
        arguments = "-o", tmp_path / str(count), "--no-plot", "--set", f"run.split={count}"
        status, said = command(
            "run", tmp_path / "large.toml", *arguments, "--backend", "cpu", **ranks(count, traced)
        )
        assert status == 0, said
        peaks.append(max(map(int, re.findall(r"<(\d+)>", said))))
    # Each rank has the cut cells of the whole grid.
    assert peaks[1] < (0.7 if hills else 0.6) * peaks[0], peaks
    assert peaks[2] < (0.5 if hills else 0.35) * peaks[0], peaks
    assert same_bytes(tmp_path / "1", tmp_path / "4")


@pytest.mark.slow
@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP, signal.SIGUSR1])
def test_a_rank_that_dies_or_is_told_to_stop_ends_the_job(victim, number, long_job):
    launcher, processes = long_job.under_way(2, WAVESIM_RANK_TIMEOUT="5")
    os.kill(processes[victim], number)
    said = launcher.communicate(timeout=60)[1]
    assert launcher.returncode != 0
    if number == signal.SIGUSR1:
        assert (launcher.returncode, said.count("stopping at step")) == (3, 1), said
    if number == signal.SIGSTOP:
        assert f"error: rank {victim} has been silent for 5 s" in said
    assert 0 < long_job.done[0] < 3000
    long_job.finish()


@pytest.mark.parametrize("seed", sweep(range(6), 1))
def test_random_kills_while_the_split_changes(seed, tmp_path):
    """What `steps_done` vouches for is right after each kill, and the whole file at the end."""
    rng, steps = np.random.default_rng(seed), 1500
    scenario = survey(1, medium=lateral(tmp_path), time={"steps": steps, "dt": 0.002})
    scenario |= {"checkpoint": {"every_steps": 7}, "snapshots": [{"every_steps": 3}]}
    scenario["sources"][0]["wavelet"] = {"kind": "sine", "frequency": 10.0}
    job = Job(scenario, tmp_path, "cpu")
    expected = job.expected.snapshots["main"]["p"][0]
    for count in rng.integers(2, 4, 6).tolist():
        launcher = start(*job.arguments, "--set", f"run.split={count}", **ranks(count, ""))
        processes = [int(launcher.stdout.readline().split()[-1]) for _ in range(count)]
        before = job.done[0]
        while job.done[0] <= before < steps and launcher.poll() is None:
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.2))
        with contextlib.suppress(ProcessLookupError):  # the run may have ended
            os.kill(processes[rng.integers(count)], signal.SIGKILL)
        launcher.communicate(timeout=60)
        valid = job.done[0] // 3 + 1
        found = wavesim.open(job.folder).snapshots["main"]["p"][0]
        assert valid > 0
        np.testing.assert_array_equal(found[:valid], expected[:valid])
    job.finish()


@pytest.mark.slow
@pytest.mark.parametrize(("victim", "count"), [(0, 2), (1, 2), (3, 4)])
def test_a_rank_whose_disk_fails_ends_the_job_with_one_message(victim, count, job):
    failing = f"""
from wavesim.store.result_file import ResultFile
write = ResultFile.write
def fail(self, path, start, data):
    if rank == {victim} and path == "snapshots/main/p" and start > 10_000:
        raise OSError(28, "No space left on device")
    write(self, path, start, data)
ResultFile.write = fail
"""
    status, said = command(*job.arguments, **ranks(count, failing))
    (error,) = re.findall("error: (.*)", said)
    assert status != 0
    assert error.startswith(f"rank {victim}: " * bool(victim) + "cannot write the results")
    assert job.done[victim // 2] < 200
    job.finish()


@pytest.mark.slow
@pytest.mark.parametrize("victim", [0, 1])
def test_a_last_checkpoint_that_cannot_be_written_ends_the_job(victim, tmp_path):
    job = Job(survey(1), tmp_path, "cpu", split=2)
    failing = f"""
from wavesim.mpi.split import MpiSplit
def fail(*_):
    time.sleep(0.5)  # until the steps have ended
    raise OSError(28, "No space left on device")
if rank == {victim}: MpiSplit.write_at = fail
"""
    status, said = command(*job.arguments, **ranks(2, failing))
    assert (status != 0, said.count("error:"), "No space left" in said) == (True, 1, True), said
    job.finish()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "cause"),
    [("sources.0.at.x=70", "sources.0.at.x is 70.0, but was 53.0"), (None, "differs between")],
)
def test_ranks_with_different_inputs_are_refused(setting, cause, job, tmp_path):
    np.save(tmp_path / "stale.npy", np.load(tmp_path / "vp.npy") + 1)
    setting = setting or f"medium.vp.file='{tmp_path / 'stale.npy'}'"
    status, said = command(*job.arguments, **ranks(2, f'sys.argv += ["--set", "{setting}"] * rank'))
    assert (status != 0, said.count("error:"), cause in said) == (True, 1, True), said
    assert max(job.done) == -1


@pytest.mark.slow
def test_a_model_with_jumps_is_filtered_onto_an_automatic_grid_in_slabs(tmp_path):
    z, x = np.mgrid[:301, :401]
    np.save(tmp_path / "fine.npy", np.where(z > 150 + 0.2 * x, 2600, 2000).astype("f4"))
    scenario = small(time={"duration": 0.3}, snapshots=[], boundary={})
    scenario["grid"] = {"extent": {"x": [0.0, 400.0], "z": [0.0, 300.0]}, "spacing": "auto"}
    scenario["medium"] = {"vp": {"file": "fine.npy", "axes": ["z", "x"], "spacing": 1.0}}
    job = Job(scenario, tmp_path, "cpu", split=2)
    assert job.expected.medium["vp"][...].max() > 2600  # the filter's ripple
    assert command(*job.arguments, **ranks(2))[0] == 0
    assert same_bytes(job.alone, job.folder)


@pytest.mark.slow
def test_a_file_that_one_rank_cannot_read_ends_the_job(job):
    blind = "import os.path\nif rank: os.path.isfile = lambda path: 'vp.npy' not in str(path)"
    status, said = command(*job.arguments, **ranks(2, blind))
    (error,) = re.findall("error: (.*)", said)
    assert status != 0 and error.startswith("rank 1: medium.vp: ")
    assert not job.folder.exists()


@pytest.mark.slow
def test_a_damaged_checkpoint_is_left_out_by_all_ranks(long_job):
    run(long_job.path, long_job.folder, stop_after=250)
    newest = max(long_job.folder.glob("checkpoints/*.ckpt"))
    content = bytearray(newest.read_bytes())
    content[-100] ^= 1  # in the part that the second rank verifies
    newest.write_bytes(content)
    status, said = command(*long_job.arguments, "--stop-after", 300, **ranks(2))
    assert (status, said.count("is damaged"), said.count("from step 200")) == (3, 1, 1), said
    long_job.finish()


@pytest.mark.slow
def test_a_bad_value_in_any_slab_is_told_once_with_its_place(job, tmp_path):
    vp = np.load(tmp_path / "vp.npy")
    vp[27, 5] = -1
    np.save(tmp_path / "vp.npy", vp)
    status, said = command(*job.arguments, **ranks(2))
    assert (status, said.count("error:")) == (2, 1), said
    assert refusal(job.path) in said and "z = 270" in said


@pytest.mark.slow
def test_a_growing_field_is_told_once(tmp_path):
    scenario = small()
    values = np.zeros((31, 41))
    values[28, 20:22] = 3e38, -3e38
    np.save(tmp_path / "huge.npy", values)
    scenario["initial"] = {"p": {"file": "huge.npy", "axes": ["z", "x"]}}
    arguments = "run", save(scenario, tmp_path / "loud.toml"), "-o", tmp_path / "out"
    status, said = command(*arguments, "--set", "run.split=2", "--backend", "cpu", **ranks(2))
    assert (status, said.count("error:"), "blew up" in said) == (1, 1, True), said


def test_a_split_needs_its_ranks(tmp_path):
    for output in None, tmp_path / "out":
        said = refusal(small(run={"split": 4}), output=output)
        assert said.startswith("run.split is 4, and the job has 1 rank; start it with mpirun -n 4")
    assert not (tmp_path / "out").exists()
    assert run(small(run={"split": "auto"})).complete


@pytest.mark.parametrize("value", [0, -2, 2.5, "two", True])
def test_a_bad_split_is_refused(value):
    assert refusal(small(run={"split": value})).startswith("run.split: must be")


def test_check_gives_the_memory_of_a_rank_and_the_limits_of_a_split():
    cube = {"shape": dict.fromkeys("xyz", 400), "spacing": 10.0}
    source = {"at": dict.fromkeys("xyz", 99.0), "wavelet": {"kind": "ricker", "frequency": 5.0}}
    scenario = small(grid=cube, sources=[source], receivers=[], snapshots=[{"times": [0.0]}])
    scenario["medium"] = {"vp": 2000.0}
    whole, split = (wavesim.check(scenario, backend="cpu", set={"run.split": k}) for k in (1, 4))
    assert 0.25 < split.memory / whole.memory < 0.33
    assert "on each rank" in split.summary["memory"] and "4 ranks" in split.summary["split"]
    for size in 69, 10**9:
        with pytest.raises(wavesim.ScenarioError, match=r"needs 6 cells along z.*split is 68"):
            wavesim.check(scenario, backend="cpu", set={"run.split": size})
    line = {"grid": {"shape": {"x": 900}, "spacing": 10.0}, "medium": {"vp": 2000.0}}
    line |= {"time": {"steps": 9}, "sources": [source | {"at": {"x": 99.0}}], "run": {"split": 2}}
    with pytest.raises(wavesim.ScenarioError, match="a 1D grid cannot be split"):
        wavesim.check(line, backend="cpu")
