"""Runs in processes of their own, which are signalled, killed or refused their disk."""

import resource
import shlex
import signal
import sys
import time

import pytest
from support import ROOT, command, resume, rough, run, same_bytes, save, small, start

import wavesim


@pytest.fixture
def long_run(either, tmp_path, backend):
    """The arguments of a run that takes a few seconds and never falls silent."""
    steps = 100_000 if backend == "cpu" else 600_000
    scenario = either(
        time={"steps": steps, "dt": 0.001},
        snapshots=[{"every_steps": steps // 200}],
        checkpoint={"every_steps": steps // 60},
    )
    if "sources" in scenario:
        scenario["sources"][0]["wavelet"] = {"kind": "sine", "frequency": 10.0}
    path = save(scenario, tmp_path / "long.toml")
    run(path, tmp_path / "whole", backend=backend)
    return ["run", path, "-o", tmp_path / "broken", "--resume", "--no-plot", "--backend", backend]


def wait_for_progress(process, folder, beyond):
    while process.poll() is None:
        if (folder / "result.h5").exists() and wavesim.open(folder).steps_done[0] > beyond:
            return
        time.sleep(0.002)
    assert process.returncode == 0, process.communicate()


@pytest.mark.slow
def test_signals_stop_a_run_at_a_checkpoint_and_a_second_process_is_kept_out(long_run, tmp_path):
    folder, done = tmp_path / "broken", 0
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP:
        process = start(*long_run)
        wait_for_progress(process, folder, done)
        process.send_signal(signal.SIGSTOP)
        for options in {"resume": True}, {"overwrite": True}:
            with pytest.raises(wavesim.ScenarioError, match="in use by another wavesim process"):
                run(long_run[1], folder, **options)
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        said = process.communicate()[1]
        assert process.returncode == 3, said
        assert f"received {number.name}" in said
        done = wavesim.open(folder).steps_done[0]
        assert max((folder / "checkpoints").iterdir()).name.endswith(f"{done}.ckpt")
    _, *advice = shlex.split(said.split("continue with:")[1])
    assert command(*advice, *long_run[-3:])[0] == 0
    assert same_bytes(tmp_path / "whole", folder)


@pytest.mark.quick(1)
def test_the_time_limit_stops_a_run_at_a_checkpoint(either, tmp_path):
    path = save(either(), tmp_path / "tiny.toml")
    status, said = command("run", path, "--max-time", "0s", cwd=tmp_path)
    assert (status, "the time limit is reached" in said) == (3, True)
    assert "continue with: wavesim resume outputs/tiny" in said
    done = wavesim.open(tmp_path / "outputs/tiny").steps_done[0]
    assert (tmp_path / f"outputs/tiny/checkpoints/shot00000_step{done:09}.ckpt").exists()


@pytest.mark.parametrize("old_run", [False, True])
@pytest.mark.quick(1)
def test_a_signal_in_set_up_points_to_no_other_run(old_run, tmp_path):
    path, folder = save(small(), tmp_path / "tiny.toml"), tmp_path / "run"
    if old_run:
        run(path, folder)
    early = "import signal, wavesim.cli, wavesim.runner.runs as runs\n"
    early += "runs.make_plan = lambda *_: signal.raise_signal(signal.SIGUSR1); wavesim.cli.main()"
    assert command(
        "run", path, "-o", folder, "--overwrite", program=(sys.executable, "-c", early)
    ) == (
        3,
        "stopped before it began; continue with the same command\n",
    )
    assert wavesim.open(folder).complete if old_run else not folder.exists()


# A checkpoint that would take an hour, on a disk that is slow for nothing else.
SLOW_CHECKPOINT = """
import time, wavesim.cli, wavesim.split
def write_at(*_):
    print("saving", flush=True)
    time.sleep(3600)
wavesim.split.Split.write_at = write_at
wavesim.cli.main()
"""


@rough
@pytest.mark.quick(1)
def test_a_second_ctrl_c_leaves_at_once(either, tmp_path):
    scenario, folder = either(time={"steps": 10**7, "dt": 0.001}, snapshots=[]), tmp_path / "broken"
    scenario["receivers"][0]["every_steps"] = 1000
    if "grid" in scenario:  # a run of another length might choose otherwise
        scenario["time"]["dispersion_correction"] = False
    arguments = "run", save(scenario, tmp_path / "long.toml"), "-o", folder, "--backend", "cpu"
    process = start(*arguments, program=(sys.executable, "-c", SLOW_CHECKPOINT))
    try:
        wait_for_progress(process, folder, 0)
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "saving\n"
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[1]
    finally:
        process.kill()
    assert (process.returncode, "continue with:" in said) == (3, True), said
    resume(folder, steps=(done := int(wavesim.open(folder).steps_done[0])) + 1000)
    run(scenario, tmp_path / "whole", set={"time.steps": done + 1000})
    assert same_bytes(tmp_path / "whole", folder)


@pytest.mark.quick(1)
def test_writes_that_the_system_refuses_give_status_1_and_a_resumable_run(either, tmp_path):
    scenario, folder = either(), tmp_path / "broken"
    run(scenario, tmp_path / "whole")
    run(scenario, folder, stop_after=49)
    limited = (
        f"import resource, wavesim.cli; resource.setrlimit({resource.RLIMIT_FSIZE}, (9000, 9000))"
    )
    program = sys.executable, "-c", f"{limited}; wavesim.cli.main()"
    status, said = command("resume", folder, "--backend", "cpu", program=program)
    assert status == 1
    assert "cannot write the results: [Errno 27] File too large" in said
    assert "continue with:" in said
    resume(folder)
    assert same_bytes(tmp_path / "whole", folder)


@pytest.mark.slow
def test_kills_at_random_moments_change_no_byte(backend):
    soak = sys.executable, ROOT / "scripts/soak.py"
    status, said = command("--kills", 30, "--seed", 1, "--backend", backend, program=soak)
    assert (status, "no difference" in said) == (0, True), said
