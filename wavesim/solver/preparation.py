"""Carries out the long computations that must precede the steps, such as a factorisation.

Each shows its progress, can be stopped, and is kept in the run folder so that a resume skips it.
"""

import math
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.store import durable

Arrays = Mapping[str, Array]
NOTICEABLE_SECONDS = 0.3  # from which a computation is announced and kept
_LONG_SECONDS = 2.0  # from which it gets its own process, since a library call cannot be stopped


class OutOfTime(Exception):
    """The run's time limit came before the preparation had finished."""


@dataclass(frozen=True)
class Effort:
    """What a preparation is expected to take."""

    name: str
    seconds: float
    peak_bytes: int  # on the host
    kept_bytes: int

    @property
    def is_noticeable(self) -> bool:
        return self.seconds >= NOTICEABLE_SECONDS


class Preparation:
    def __init__(self, quiet: bool = False, deadline: float = math.inf) -> None:
        """`deadline` is a value of `time.monotonic`."""
        self._quiet, self._deadline = quiet, deadline
        self._kept: dict[str, dict[str, Array]] = {}  # by the name of the effort
        self._saved_for: str | None = None  # the run whose file holds all of those

    def load(self, path: Path, run_id: str) -> None:
        """Take what an earlier `save` of this run left, unless it is missing or damaged."""
        unreadable = OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile
        with suppress(*unreadable), path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
            if arrays.pop("run_id") == run_id:
                self._saved_for = run_id
                for label, values in arrays.items():
                    name, key = label.split(": ", 1)
                    self._kept.setdefault(name, {})[key] = values

    def save(self, path: Path, run_id: str) -> None:
        """Write whatever has been finished, and free its memory."""
        kept, self._kept = self._kept, {}
        if kept and self._saved_for != run_id:
            arrays = {f"{name}: {key}": own[key] for name, own in kept.items() for key in own}
            with durable.partial(path).open("wb") as file:
                np.savez(file, run_id=np.array(run_id), **arrays)  # type: ignore[arg-type]
            durable.commit(path)

    def obtain(self, effort: Effort | None, compute: Callable[[], Arrays]) -> Arrays:
        """Return the stored arrays, or else compute them. With an effort, `compute` must pickle."""
        if effort and effort.name in self._kept:
            return self._kept[effort.name]
        if not (effort and effort.is_noticeable):
            return compute()
        text = f"computing {effort.name}, which may take about {effort.seconds:,.1f} s"
        on_terminal = sys.stderr.isatty()  # a batch job's log gets a line each minute
        bar = tqdm(
            bar_format=f"{text}: {{elapsed}}" + "\n" * (not on_terminal),
            disable=self._quiet,
            mininterval=1 if on_terminal else 60,
            miniters=0,
        )
        with bar:
            is_long = effort.seconds >= _LONG_SECONDS
            arrays = self._in_process(effort, compute, bar.update) if is_long else compute()
        self._kept[effort.name], self._saved_for = dict(arrays), None
        return arrays

    def _in_process(
        self, effort: Effort, compute: Callable[[], Arrays], tick: Callable[[], object]
    ) -> Arrays:
        command = [sys.executable, "-c", f"from {__name__} import serve; serve()"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        with (
            tempfile.TemporaryFile() as answer,
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=answer, env=environment, process_group=0
            ) as child,
        ):
            try:
                assert child.stdin
                pickle.dump(compute, child.stdin)
                child.stdin.flush()
                while child.poll() is None:
                    if time.monotonic() >= self._deadline:
                        raise OutOfTime(f"the time limit came while computing {effort.name}")
                    time.sleep(0.05)
                    tick()
            finally:
                child.kill()
            if child.returncode:
                raise ScenarioError(
                    f"computing {effort.name} ended with status {child.returncode}, perhaps for "
                    "lack of memory; use a larger computer, or another operator.method"
                )
            answer.seek(0)
            outcome = pickle.load(answer)
        if isinstance(outcome, Exception):
            raise outcome
        return dict(outcome)


def serve() -> None:
    """Call the function that comes on standard input, and send back its value or its error."""
    compute = pickle.load(sys.stdin.buffer)

    def follow_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # which returns once the parent has gone
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # a library may print
        try:
            outcome = compute()
        except Exception as error:
            outcome = error
        pickle.dump(outcome, answer, pickle.HIGHEST_PROTOCOL)
