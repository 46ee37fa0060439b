#!/usr/bin/env python3
"""Kills runs at random moments, and compares what they end with to unbroken runs.

Each try is `wavesim run --resume`, forked from a process that has its imports done, so that
SIGKILL falls in planning, laying out, resuming, stepping and saving. After each kill the result
must open, and all that `steps_done` vouches for must be right. At the end every dataset must
have the bytes of the unbroken run's. soak_cases.py has the scenarios.
"""

import argparse
import collections
import itertools
import multiprocessing
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import tomli_w
from soak_cases import CASES

import wavesim
import wavesim.cli
import wavesim.grid.planner
import wavesim.matrix.planner

PROCESSES = multiprocessing.get_context("fork")  # safe, since this process never uses the GPU


def command(arguments):
    sys.argv[1:] = arguments
    wavesim.cli.main()


class Case:
    def __init__(self, name, parent, backend):
        self.name, self.backend = name, backend
        self.whole, self.broken = parent / f"{name}_whole", parent / f"{name}_broken"
        scenario, self.scenario = CASES[name](parent, backend), parent / f"{name}.toml"
        self.scenario.write_text(tomli_w.dumps(scenario))
        for _ in range(2):  # the first compiles
            shutil.rmtree(self.whole, ignore_errors=True)
            started = time.perf_counter()
            self.attempt(self.whole)
        self.expected = wavesim.open(self.whole)
        stepping = self.expected.timing["seconds"]
        self.set_up, self.stepping = time.perf_counter() - started - stepping, stepping

    def attempt(self, folder, *options, seconds=None):
        """Whether it had to be killed."""
        arguments = ["run", str(self.scenario), "-o", str(folder), "--backend", self.backend]
        arguments += ["--resume", "--no-plot", "--quiet", *options]
        process = PROCESSES.Process(target=command, args=[arguments])
        process.start()
        process.join(seconds)
        process.kill()
        process.join()
        if process.exitcode > 0:
            raise SystemExit(f"{self.name}: the run in {folder} ended with {process.exitcode}")
        return process.exitcode != 0

    def kills(self, rng):
        """Takes one run to its end, and yields where each kill fell."""
        shutil.rmtree(self.broken, ignore_errors=True)
        if rng.random() < 0.25:  # so that kills fall in its lengthening too
            self.attempt(self.broken, "--set", f"time.steps={self.expected.steps // 3}")
        for tries in itertools.count(1):
            share = rng.uniform(0, 0.15 * tries)  # grows, so that any run comes to an end
            early = rng.random() < 0.3
            seconds = self.set_up * rng.random() if early else self.set_up + share * self.stepping
            before = self._state()
            if not self.attempt(self.broken, seconds=seconds):
                break
            self._check_vouched()
            yield self._moment(before)
        self._check_all()

    def _state(self):
        return {path: path.stat().st_mtime_ns for path in self.broken.rglob("*.*")}

    def _moment(self, before):
        changed = {path.name for path, _ in self._state().items() - before.items()}
        if any(name.endswith(".ckpt.partial") for name in changed):
            return "while writing a checkpoint"
        if "result.h5.partial" in changed:
            return "while laying out or lengthening the result"
        if any(name.endswith(".ckpt") for name in changed):
            return "between checkpoints"
        if "result.h5" in changed:
            return "after starting or resuming, before a new checkpoint"
        return "in set-up"

    def _check_vouched(self):
        if not (self.broken / "result.h5").exists():
            return
        found = wavesim.open(self.broken)
        for kind in "traces", "snapshots":
            for name, fields in getattr(found, kind).items():
                for field, array in fields.items():
                    steps = np.ceil(array.coords["time"] / found.dt - 1e-6)
                    for row, shot in enumerate(array.coords["shot"]):
                        part = row, slice(np.sum(steps <= found.steps_done[shot]))
                        expected = getattr(self.expected, kind)[name][field]
                        self._compare(f"{kind}/{name}/{field}", array[part], expected[part])

    def _check_all(self):
        with (
            h5py.File(self.whole / "result.h5") as whole,
            h5py.File(self.broken / "result.h5") as broken,
        ):
            names = []
            whole.visit(names.append)
            for name in names:
                if isinstance(whole[name], h5py.Dataset):
                    self._compare(name, broken[name][...], whole[name][...])

    def _compare(self, name, found, expected):
        if found.shape != expected.shape or found.tobytes() != expected.tobytes():
            raise SystemExit(f"{self.name}: /{name} differs between {self.broken} and {self.whole}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: {', '.join(CASES)}")
    parser.add_argument("--kills", type=int, default=200, help="at least so many")
    parser.add_argument("--backend", choices=("cuda", "cpu"), default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no case {unknown.pop()}")

    parent = Path(tempfile.mkdtemp(prefix="wavesim-soak-"))  # it stays if something is wrong
    cases = [Case(name, parent, options.backend) for name in options.cases or CASES]
    rng, moments, runs = random.Random(options.seed), collections.Counter(), 0
    while moments.total() < options.kills:
        moments.update(cases[runs % len(cases)].kills(rng))
        runs += 1
    shutil.rmtree(parent)
    print(f"{moments.total()} kills in {runs} runs, and no difference")
    for moment, count in moments.most_common():
        print(f"{count:5} {moment}")


if __name__ == "__main__":
    main()
