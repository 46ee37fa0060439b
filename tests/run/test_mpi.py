"""Real ranks under a real launcher give what one process gives, however they end."""

import os
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import systems
from mpi_jobs import LAUNCHER, OPEN_MPI, Job, ranks, survey
from support import ROOT, command, misfit, resume, run, same_bytes, start

import wavesim


def passes_signals_on():
    sleeper = (
        "import os, signal, time; signal.signal(signal.SIGUSR1, lambda *_: os.write(1, b'heard'));"
        "print(flush=True); time.sleep(2)"
    )
    launcher = start(program=(LAUNCHER, "-n", 1, sys.executable, "-c", sleeper), **OPEN_MPI)
    launcher.stdout.readline()
    launcher.send_signal(signal.SIGUSR1)
    return "heard" in launcher.communicate(timeout=60)[0]


@pytest.fixture
def job(tmp_path):
    return Job(survey(), tmp_path, "cpu")


@pytest.fixture
def long_job(tmp_path, backend):
    steps = 10_000
    scenario = survey(
        3,
        time={"steps": steps, "dt": 0.002},
        snapshots=[{"every_steps": steps // 50}],
        checkpoint={"every_steps": steps // 20},
    )
    scenario["sources"][0]["wavelet"] = {"kind": "sine", "frequency": 10.0}
    return Job(scenario, tmp_path, backend)


def test_ranks_write_the_file_that_one_process_writes(tmp_path, backend):
    scenario = survey()
    scenario["receivers"][0]["every_steps"] = 20  # to be warned of
    parent = tmp_path / ("at 10:30" + 240 * "!")  # MPI-IO minds colons, and long paths
    parent.mkdir()
    with pytest.warns(UserWarning, match="alias"):
        job = Job(scenario, parent, backend)
    status, said = command(*job.arguments, **ranks(3))
    assert status == 0, said
    assert same_bytes(job.alone, job.folder)
    for text in said, job.log:
        assert [text.count(phrase) for phrase in ("warning:", "1,400 steps in", "results are")] == [
            1
        ] * 3
    assert "1400/1400 steps, 3 ranks" in said
    assert sorted(re.findall(r"rank (\d): using", job.log)) == ["1", "2"]
    assert wavesim.open(job.folder).timing["ranks"] == 3
    names = {path.name for path in job.folder.rglob("*")} - {"ranks.lock"}
    assert names <= {path.name for path in job.alone.rglob("*")}


@pytest.mark.quick(0)
def test_mpi_io_is_given_no_colon(job, tmp_path):
    old_romio = """
class File(MPI.File):
    def Open(comm, name, mode, real=MPI.File.Open):
        assert ":" not in name
        return real(comm, name, mode)
MPI.File = File
"""
    folder = tmp_path / os.fsdecode(b"caf\xe9_20:30")
    status, said = command(*job.arguments, "-o", folder, **ranks(2, old_romio))
    assert status == 0, said
    assert same_bytes(job.alone, folder)


@pytest.mark.quick(0)
def test_a_launcher_that_does_not_tell_the_size(job):
    if "HYDRA" not in command("--version", program=[LAUNCHER])[1]:
        pytest.skip("only MPICH's launcher has -pmi-port")
    program = LAUNCHER, "-pmi-port", "-n", 2, sys.executable, "-m", "wavesim"
    status, said = command(*job.arguments, program=program)
    assert status == 0, said
    assert wavesim.open(job.folder).timing["ranks"] == 2
    assert same_bytes(job.alone, job.folder)


@pytest.mark.slow
def test_a_free_rank_takes_the_next_shots(tmp_path):
    job = Job(survey(12), tmp_path, "cpu")
    slow = """
from wavesim.grid.stepper import GridStepper
import wavesim
begin = GridStepper.start
def start(self, shots):
    print(f"<{rank} takes {shots.start}>\\n", end="", flush=True)
    while rank == 0 and min(wavesim.open(sys.argv[4]).steps_done[1:]) < 200:
        time.sleep(0.05)
    begin(self, shots)
GridStepper.start = start
"""
    status, said = command(*job.arguments, **ranks(2, slow))
    assert status == 0, said
    taken = sorted((int(shot), rank) for rank, shot in re.findall(r"<(\d) takes (\d+)>", said))
    assert taken == [(0, "0"), *((shot, "1") for shot in range(1, 12))]
    assert same_bytes(job.alone, job.folder)


@pytest.mark.slow
def test_a_run_resumes_on_other_numbers_of_ranks_and_repeats_nothing(job):
    status, said = command(*job.arguments, "--stop-after", 73, **ranks(3))
    assert (status, said.count("continue with:")) == (3, 1)
    assert job.done == [73] * 3 + [-1] * 4
    assert resume(job.folder, stop_after=200).steps_done.tolist() == [200, 73, 73] + [-1] * 4
    assert command("resume", job.folder, "--no-plot", "--backend", "cpu", **ranks(2))[0] == 0
    assert wavesim.open(job.folder).timing["steps"] == 7 * 200 - 200 - 2 * 73
    assert same_bytes(job.alone, job.folder)
    status, said = command(*job.arguments, **ranks(2))
    assert (status, said.count("the run is complete")) == (0, 1)


@pytest.mark.slow
def test_ranks_lengthen_a_run_and_the_first_plots_it(job):
    run(job.path, job.folder, set={"time.steps": 120})
    assert command("resume", job.folder, "--steps", 200, "--backend", "cpu", **ranks(2))[0] == 0
    assert same_bytes(job.alone, job.folder)
    assert job.log.count("figures are in") == 1


@pytest.mark.quick(0)
def test_matrix_shots_are_shared_too(tmp_path, backend):
    A, B = systems.stable(40), systems.noise((40, 2))
    u = systems.noise((90, 9, 2))
    np.savez(tmp_path / "system.npz", A=A, B=B, u=u)
    A_, B_, u_ = ({"file": "system.npz", "key": key} for key in "ABu")
    scenario = {
        "operator": {"form": "step", "A": A_, "B": B_, "time_block": 8},
        "input": {"u": u_ | {"axes": ["time", "shot", "input"]}},
        "time": {"steps": 100},
        "snapshots": [{"every_steps": 1}],
    }
    job = Job(scenario, tmp_path, backend)
    assert command(*job.arguments, "--stop-after", 30, **ranks(2))[0] == 3
    assert job.done == [31] * 9
    assert len(list(job.folder.glob("checkpoints/*"))) == 2
    status, said = command(*job.arguments, **ranks(3))
    assert (status, "only 2 of 3 ranks can work" in said) == (0, True)
    expected = systems.recurrence(A, B, u, np.zeros(40), 100)
    assert misfit(systems.states(wavesim.open(job.folder)), expected) < 1e-13


@pytest.mark.slow
@pytest.mark.parametrize("target", ["launcher", "one rank", "every rank"])
def test_on_a_signal_all_ranks_checkpoint_and_leave(target, long_job):
    if target == "launcher" and not passes_signals_on():
        pytest.skip("this launcher does not pass SIGUSR1 on, even to a program that only sleeps")
    launcher, processes = long_job.under_way(2)
    targets = {"launcher": [launcher.pid], "one rank": processes[1:], "every rank": processes}
    for process in targets[target]:
        os.kill(process, signal.SIGUSR1)
    said = launcher.communicate(timeout=60)[1]
    assert (launcher.returncode, said.count("continue with:")) == (3, 1), said
    stops = re.findall(r"stopping at step (\d+) of shots? (\d).*received SIGUSR1", said)
    assert len(stops) == 2
    for step, shot in stops:
        assert long_job.done[int(shot)] == int(step)
        assert (long_job.folder / f"checkpoints/shot{shot:0>5}_step{step:0>9}.ckpt").exists()
    long_job.finish()


def signal_in(module, function, rank):
    return f"""
import signal, {module} as module
wrapped = module.{function}
def signalled(*arguments, **options):
    for _ in range(2 * (rank == {rank})):
        os.kill(os.getpid(), signal.SIGUSR1)
    return wrapped(*arguments, **options)
module.{function} = signalled
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "place", [("wavesim", "run", 0), ("wavesim", "run", 1), ("wavesim.runner.jobs", "build", 0)]
)
def test_signals_before_the_first_step_stop_all_ranks_too(place, job):
    status, said = command(*job.arguments, **ranks(2, signal_in(*place)))
    assert (status, said.count("continue with:")) == (3, 1), said
    job.finish()


@pytest.mark.slow
def test_a_signal_while_the_first_rank_plots_harms_nothing(job):
    to_all = """
import signal, wavesim.plots
processes = MPI.COMM_WORLD.allgather(os.getpid())
def draw_all(*_):
    time.sleep(1)
    for process in processes:
        os.kill(process, signal.SIGUSR1)
wavesim.plots.draw_all = draw_all
"""
    assert command("run", job.path, "-o", job.folder, **ranks(2, to_all))[0] == 0


@pytest.mark.slow
def test_a_signal_to_an_idle_rank_stops_the_others(tmp_path):
    job = Job(survey(2, time={"steps": 100_000, "dt": 0.002}, snapshots=[]), tmp_path, "cpu")
    late = """
import os, signal, threading, wavesim.cli, wavesim.runner.workers as workers
follow = workers.run_as_worker
def then_signalled(*arguments):
    follow(*arguments)
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGUSR1]).start()
workers.run_as_worker = then_signalled
wavesim.cli.main()
"""
    program = LAUNCHER, "-n", 3, sys.executable, "-c", late  # MPI must start within the command
    status, said = command(*job.arguments, program=program, **OPEN_MPI)
    assert (status, "received SIGUSR1" in said) == (3, True), said
    assert max(job.done) < 100_000


@pytest.mark.slow
def test_a_rank_that_never_joins_ends_the_job(job):
    absent = "-n", 1, sys.executable, "-c", "import time; time.sleep(200)"
    launcher = start(*job.arguments, ":", *absent, **ranks(1), WAVESIM_RANK_TIMEOUT="2")
    assert "a rank has not joined the job in 2 s" in launcher.communicate(timeout=60)[1]
    assert launcher.returncode != 0


@pytest.mark.slow
def test_the_time_limit_stops_all_ranks(job):
    status, said = command(*job.arguments, "--max-time", 0, **ranks(2))
    assert (status, "the time limit is reached" in said) == (3, True)
    assert 0 < job.done[0] < 200
    job.finish()


@pytest.mark.slow
@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_rank_ends_the_job(victim, long_job):
    launcher, processes = long_job.under_way(2)
    os.kill(processes[victim], signal.SIGKILL)
    launcher.communicate(timeout=60)
    assert launcher.returncode != 0
    long_job.finish()


@pytest.mark.slow
@pytest.mark.parametrize("victim", [0, 1])
def test_a_rank_that_falls_silent_ends_the_job(victim, long_job):
    """As when a node is lost, or a launcher does not act on a death."""
    launcher, processes = long_job.under_way(2, WAVESIM_RANK_TIMEOUT="3")
    os.kill(processes[victim], signal.SIGSTOP)
    said = launcher.communicate(timeout=60)[1]
    assert launcher.returncode != 0
    assert f"error: rank {victim} has been silent for 3 s" in said
    assert "continue with:" in said
    long_job.finish()


@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.slow
def test_a_rank_whose_disk_fails_ends_the_job_with_one_message(victim, job):
    failing = f"""
from wavesim.store.result_file import ResultFile
write = ResultFile.write
def fail(self, path, start, data):
    if rank == {victim} and path == "maps/peak/p":
        raise OSError(28, "No space left on device")
    write(self, path, start, data)
ResultFile.write = fail
"""
    status, said = command(*job.arguments, **ranks(2, failing))
    (error,) = re.findall("error: (.*)", said)
    assert status == 1
    assert error.startswith("rank 1: " * victim + "cannot write the results")
    assert f"error: {error}" in job.log
    assert job.done[victim] < 200
    job.finish()


@pytest.mark.slow
def test_a_bug_on_one_rank_shows_its_traceback_and_hangs_nobody(job):
    bug = "import wavesim.runner.jobs\nif rank: wavesim.runner.jobs.step = lambda *_: 1 / 0"
    launcher = start(*job.arguments, **ranks(2, bug))
    said = launcher.communicate(timeout=60)[1]
    assert launcher.returncode == 1
    assert "error: rank 1: ZeroDivisionError" in said
    assert said.count("Traceback") == 1
    job.finish()


@pytest.mark.slow
def test_bad_input_is_told_once(job):
    status, said = command(*job.arguments, "--set", "time.dt=1", **ranks(2))
    assert (status, said.count("unstable")) == (2, 1)
    assert not job.folder.exists()


@pytest.mark.slow
def test_ranks_with_folders_of_their_own_run_by_themselves(job):
    own = "sys.argv[4] += str(rank)"
    assert command(*job.arguments, **ranks(2, own))[0] == 0
    assert all(same_bytes(job.alone, Path(f"{job.folder}{rank}")) for rank in (0, 1))


@pytest.mark.slow
def test_from_python_with_arrays_in_memory(tmp_path):
    script = f"""
import sys
sys.path.insert(0, {str(ROOT / "tests")!r})
from support import *
scenario = small(medium=random_medium("acoustic", dict(z=31, x=41)), time=dict(steps=200))
scenario["shots"] = dict(count=4, shift=dict(x=9.0))
alone = run(scenario)
shared = run(scenario, {str(tmp_path)!r}, mpi=True, stop_after=50)
assert not shared.complete
shared = resume({str(tmp_path)!r}, scenario, mpi=True)
assert np.array_equal(shared.traces["main"]["p"], alone.traces["main"]["p"])
print("<equal>")
"""
    status, said = command(program=(LAUNCHER, "-n", 2, sys.executable, "-c", script), **OPEN_MPI)
    assert (status, said.count("<equal>")) == (0, 2), said


@pytest.mark.slow
def test_a_launcher_never_runs_copies(job, tmp_path):
    status, said = command(*job.arguments, SLURM_STEP_NUM_TASKS="8")
    assert status == 2
    assert "has started 8 processes, but MPI sees 1" in said

    unknown = "import wavesim.launcher as l; l.size = lambda: None; l.least_size = lambda: 4"
    status, said = command(*job.arguments, **ranks(1, unknown))
    assert (status, "has started 4 or more processes, but MPI sees 1" in said) == (2, True)

    (tmp_path / "mpi4py.py").write_text("raise ModuleNotFoundError(name='mpi4py')")
    without = {"PYTHONPATH": f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}"}
    status, said = command(*job.arguments, OMPI_COMM_WORLD_SIZE="8", **without)
    assert (status, "pip install '.[mpi]'" in said) == (2, True)
    assert not job.folder.exists()
    assert command(*job.arguments, "--no-mpi", PMI_SIZE="8", **without)[0] == 0
    assert command(*job.arguments, SLURM_NTASKS="8", **without)[0] == 0  # a batch script's
