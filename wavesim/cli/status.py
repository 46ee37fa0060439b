"""How a command ends: its last words and its exit status."""

import os
import shlex
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from wavesim.errors import RunError, ScenarioError
from wavesim.runner import interrupts

FAILED, BAD_INPUT, STOPPED = 1, 2, 3


@contextmanager
def reporting(folder: Path | None = None) -> Iterator[None]:
    """Turns warnings and expected errors into plain lines. `folder` is where a run is going."""
    warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
    if folder:
        interrupts.leave_at_once = lambda: _abandon(STOPPED, _how_to_resume(folder, "stopped"))
        for number in signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP:
            if signal.getsignal(number) != signal.SIG_IGN:  # as nohup leaves SIGHUP
                signal.signal(number, signal.default_int_handler)
    try:
        yield
    except ScenarioError as error:
        _leave(BAD_INPUT, f"error: {error}")
    except RunError as error:
        _leave(FAILED, f"error: {error}{_how_to_resume(folder, 'what was saved is kept')}")
    except KeyboardInterrupt as interrupt:
        if notes := getattr(interrupt, "__notes__", None):
            _leave(128 + signal.SIGINT, notes[0])
        stopped(folder)


def leave_at_a_signal(tidy: Callable[[], None]) -> None:
    """Without raising an exception, which h5py's finalisers often swallow."""

    def leave(number: int, _: object) -> None:
        tidy()
        _abandon(128 + number, "interrupted")

    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, leave)


def stopped(folder: Path | None) -> NoReturn:
    if how := _how_to_resume(folder, "stopped"):
        _leave(STOPPED, how.strip())
    _leave(128 + signal.SIGINT, "interrupted before anything was written")


def _how_to_resume(folder: Path | None, state: str) -> str:
    if folder is None or not (folder / "result.h5").exists():
        return ""
    command = os.environ.get("WAVESIM_COMMAND", "wavesim")  # scripts/wavesim sets it to itself
    return f"\n{state}; continue with: {shlex.join([command, 'resume', str(folder)])}"


def _abandon(status: int, message: str) -> NoReturn:
    """From a signal handler, which may have cut into a `print`."""
    with suppress(OSError):
        os.write(sys.stderr.fileno(), os.fsencode(message + "\n"))
    os._exit(status)


def _leave(status: int, message: str) -> NoReturn:
    from wavesim import ranks  # not for --help

    if ranks.speaks():
        print(message, file=sys.stderr, flush=True)
    sys.exit(status)
