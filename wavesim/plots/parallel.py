"""Draws figures in forked processes, since matplotlib uses only one core."""

import os
import pickle
import tempfile
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from wavesim import launcher
from wavesim.backends import host

_MOST_PROCESSES = 8


def processes() -> int:
    return min(host.cores(), _MOST_PROCESSES) if launcher.may_fork else 1


def results_of(jobs: Sequence[Callable[[], Any]]) -> list[Any]:
    """If a child fails, its jobs are done again here, so that an error shows as it would alone."""
    count, found = min(processes(), len(jobs)), dict[int, Any]()
    with ExitStack() as files, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)  # no child uses the GPU
        children = {}
        for first in range(count) if count > 1 else ():
            file = files.enter_context(tempfile.TemporaryFile())
            if not (child := os.fork()):
                try:
                    pickle.dump({k: jobs[k]() for k in range(first, len(jobs), count)}, file)
                    file.flush()
                    os._exit(0)
                finally:
                    os._exit(1)
            children[child] = file
        for child, file in children.items():
            if os.waitpid(child, 0)[1] == 0:
                file.seek(0)
                found |= pickle.load(file)
    return [found[k] if k in found else job() for k, job in enumerate(jobs)]
