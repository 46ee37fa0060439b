"""One grid on several MPI ranks. Each case starts whole jobs, whose ranks run this file.

The ranks have one thread each, and on a GPU they may share a card.
"""

import filecmp
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import tomli_w
from grid_cases import Case, medium_of, scenario_of

import wavesim
from wavesim.backends import host

LAUNCHER = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")


def saved(case, folder, **tables):
    """Write a grid case with its arrays in files, which the ranks read in parts."""
    scenario = scenario_of(case, medium_of(case)) | tables
    for name, table in (*scenario["medium"].items(), *scenario["initial"].items()):
        if isinstance(table, dict):
            np.save(folder / f"{name}.npy", table.pop("data"))
            table["file"] = f"{name}.npy"
    (folder / "scenario.toml").write_text(tomli_w.dumps(scenario))


def job(folder, ranks, backend, passes=False):
    """Return the most that any rank reports of each figure."""
    command = LAUNCHER, "-n", str(ranks), sys.executable, __file__, str(ranks), backend
    command += ("passes",) * passes
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run(command, cwd=folder, env=environment, check=True)
    reports = [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(ranks)]
    found = {key: max(report[key] for report in reports) for key in reports[0]}
    if ranks > 1:
        pair = folder / "1" / "result.h5", folder / str(ranks) / "result.h5"
        found["files"] = "equal" if filecmp.cmp(*pair, shallow=False) else "UNEQUAL"
        shutil.rmtree(folder / str(ranks))
    return found


def counts(backend):
    return [k for k in (1, 2, 4, 8) if k <= (host.cores() if backend == "cpu" else 2)]


def split_speed(backend):
    """The efficiency is the speed-up over the number of ranks, or on one card the speed-up.

    A slab cannot take several steps in a pass, so the single rank of the comparison does not.
    """
    cube, large = Case((256,) * 3, 180), Case((320,) * 3, 300, equation="elastic")
    with tempfile.TemporaryDirectory() as name:
        saved(cube if backend == "cpu" else large, folder := Path(name))
        if backend == "cpu":
            yield "1 rank", f"{job(folder, 1, backend, True)['stepping'] * 1e6:.0f} µs", "in passes"
            shutil.rmtree(folder / "1")
        for ranks in counts(backend):
            found = job(folder, ranks, backend)
            if ranks == 1:
                alone = found["stepping"]
            efficiency = alone / found["stepping"] / (ranks if backend == "cpu" else 1)
            remark = f"{efficiency:.0%} efficient; the whole job takes {found['job']:.1f} s"
            if ranks > 1:
                remark += f"; {found['files']} files; exchange {found['exchange'] * 1e6:.0f} µs"
            yield f"{ranks} ranks", f"{found['stepping'] * 1e6:.0f} µs", remark


def split_memory(backend):
    """The peak on the host of an elastic cube with a snapshot, without and with hills."""
    side = 320
    x = np.linspace(0, 6, side)
    ground = {"file": "ground.npy", "axes": ["y", "x"]}
    for hills in False, True:
        case = Case((side,) * 3, 4, equation="elastic")
        with tempfile.TemporaryDirectory() as name:
            saved(case, folder := Path(name), snapshots=[{"every_steps": 4}])
            if hills:
                np.save(folder / "ground.npy", 200 + 90 * np.sin(x) * np.cos(x)[:, None])
                scenario = wavesim.load(folder / "scenario.toml")
                scenario["medium"]["regions"] = [{"kind": "layer", "bottom": ground, "void": True}]
                del scenario["receivers"], scenario["initial"], scenario["time"]["dt"]
                (folder / "scenario.toml").write_text(tomli_w.dumps(scenario))
            for ranks in (1, 2, 4) if hills else (1, 2, 4, 8):
                found = job(folder, ranks, backend)
                label = f"{ranks} ranks" + ", hills" * hills
                yield label, f"{found['peak'] / 1e6:.0f} MB", found.get("files", "")


def exchange_alone(stepper, steps=20):
    """The seconds of a step whose kernels do nothing, in the fastest of six tries.

    It sends the same halos again.
    """
    fields, idle, seconds = stepper._fields, Mock(), []
    for _ in range(6):
        start = time.perf_counter()
        fields.halo.run_steps(idle, fields.structs, [], 1, range(steps))
        stepper.backend.fence()()
        seconds.append(time.perf_counter() - start)
    return min(seconds) / steps


def as_a_rank(ranks, backend, passes=False):
    from mpi4py import MPI

    from wavesim.codegen import wavefront
    from wavesim.simulation import Simulation

    if not passes:
        wavefront.is_possible = lambda *_: False
    advance, stepping, exchanges = Simulation._advance, [], [0]

    def timed(simulation, last, after_burst):
        """Time a step in each sixth of the run, without the set-up and the final checkpoint."""
        for stop in np.unique(np.linspace(0, last, 7).astype(int))[1:].tolist():
            simulation._plan.split.allgather(simulation._throttle.catch_up())
            start, steps = time.perf_counter(), stop - simulation.steps_done
            advance(simulation, stop, after_burst)
            simulation._throttle.catch_up()
            stepping.append((time.perf_counter() - start) / steps)
        if simulation._plan.split.size > 1:
            exchanges.append(exchange_alone(simulation._stepper))

    Simulation._advance, start = timed, time.perf_counter()
    options = {"backend": backend, "quiet": True, "plot": False, "set": {"run.split": int(ranks)}}
    wavesim.run("scenario.toml", ranks, mpi=True, **options)
    report = {"job": time.perf_counter() - start, "stepping": min(stepping)}
    report["exchange"], report["peak"] = max(exchanges), host.used_memory()[1]
    Path(f"rank{MPI.COMM_WORLD.rank}.json").write_text(json.dumps(report))


CASES = {
    "cuda": {"split_speed": split_speed},
    "cpu": {"split_speed": split_speed, "split_memory": split_memory},
}

if __name__ == "__main__":
    import warnings

    warnings.simplefilter("ignore")
    as_a_rank(*sys.argv[1:])
