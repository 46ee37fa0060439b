"""Starts real ranks under a real launcher, and compares what they write with one process."""

import os
import re
import shutil
import sys
import time
from pathlib import Path

from support import resume, run, same_bytes, save, small, start

import wavesim

LAUNCHER = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}

# The command line, after some lines that may treat one rank differently.
PRELUDE = """
import os, sys, time
from mpi4py import MPI
rank = MPI.COMM_WORLD.rank
print(f"rank {{rank}} is process {{os.getpid()}}\\n", end="", flush=True)
{}
from wavesim.cli import main
main()
"""


# Each rank waits at its first checkpoint until it is told to stop, so that however fast the device
# is, the job cannot end before the test has acted.
HELD = """
from wavesim.runner.batches import BatchRun
commit = BatchRun._commit
def held(self, checkpoint):
    commit(self, checkpoint)
    deadline = time.monotonic() + 100  # no rank outlives a test that has failed
    while checkpoint and not self._comm.stop_reason:
        assert time.monotonic() < deadline
        time.sleep(0.01)
BatchRun._commit = held
"""


def ranks(count, prelude=None):
    python = ("-m", "wavesim") if prelude is None else ("-c", PRELUDE.format(prelude))
    return {"program": (LAUNCHER, "-n", count, sys.executable, *python), **OPEN_MPI}


def survey(shots=7, **tables):
    scenario = small(
        shots={"count": shots, "shift": {"x": 7.0 / shots}}, maps=[{"kind": "peak"}], **tables
    )
    scenario["receivers"].append({"name": "towed", "at": {"x": 99.0, "z": 31.0}, "moves": True})
    return scenario


class Job:
    """A scenario, its result from one process, and the arguments that run it again."""

    def __init__(self, scenario, parent, backend, split=1):
        self.path, self.backend = save(scenario, parent / "survey.toml"), backend
        self.alone, self.folder = parent / "alone", parent / "ranks"
        self.expected = run(self.path, self.alone, backend=backend)
        options = "--resume", "--no-plot", "--backend", backend
        self.arguments = "run", self.path, "-o", self.folder, *options
        self.arguments += ("--set", f"run.split={split}") * (split > 1)
        self._split = split

    @property
    def done(self):
        exists = (self.folder / "result.h5").exists()
        return wavesim.open(self.folder).steps_done.tolist() if exists else [-1]

    @property
    def log(self):
        return (self.folder / "run.log").read_text()

    def under_way(self, count, **environment):
        """The launcher and its ranks' process numbers, once each rank has saved something."""
        launcher = start(*self.arguments, **ranks(count, HELD), **environment)
        found = dict(re.findall(r"\d+", launcher.stdout.readline()) for _ in range(count))
        while len(self._saving()) < count // self._split:
            assert launcher.poll() is None, launcher.communicate()
            time.sleep(0.005)
        return launcher, [int(found[str(rank)]) for rank in range(count)]

    def finish(self):
        resume(self.folder, backend=self.backend)
        assert same_bytes(self.alone, self.folder)

    def _saving(self):
        return {path.name.split("_")[0] for path in self.folder.glob("checkpoints/*.ckpt")}
