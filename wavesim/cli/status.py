"""How a command ends: its last message and its exit status."""

import atexit
import io
import os
import shlex
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from wavesim import launcher, signals
from wavesim.errors import RunError, ScenarioError

FAILED, BAD_INPUT, STOPPED = 1, 2, 3


def print_any_name() -> None:
    """Print a file name that is not UTF-8 as it is, and escape what another encoding lacks."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            is_utf8 = stream.encoding == "utf-8"
            stream.reconfigure(errors="surrogateescape" if is_utf8 else "backslashreplace")


@contextmanager
def reporting(folder: Path | None = None) -> Iterator[None]:
    """Turn warnings and expected errors into plain lines. `folder` is where a run is going."""
    warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
    try:
        yield
    except ScenarioError as error:
        _leave(BAD_INPUT, f"error: {error}")
    except RunError as error:
        advice = _how_to_resume(folder, "what was saved is kept") if error.is_resumable else ""
        _leave(FAILED, f"error: {error}{advice}")
    except KeyboardInterrupt as interrupt:
        _leave(128 + signal.SIGINT, getattr(interrupt, "__notes__", ["interrupted"])[0])


@contextmanager
def running(folder: Path, mpi: bool) -> Iterator[None]:
    """Do as `reporting` does, for the commands that a signal stops with status 3."""
    logged = _logged(folder)

    def advice() -> str:
        """Until this command has written to the folder, a run there may be another one."""
        how = _how_to_resume(folder, "stopped").strip() if _logged(folder) != logged else ""
        return how or "stopped before it began; continue with the same command"

    signals.exit_at_once = lambda: _abandon(STOPPED, advice())
    for number in signals.STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as nohup leaves SIGHUP
            signal.signal(number, signal.default_int_handler)
    if mpi and launcher.size() != 1:
        _never_leave_alone()
    launcher.may_fork = sys.platform == "linux" and launcher.size() == 1
    with reporting(folder):
        try:
            yield
        except KeyboardInterrupt as interrupt:
            if hasattr(interrupt, "__notes__"):
                raise
            _leave(STOPPED, advice())


def _never_leave_alone() -> None:
    """Defer a rank's signals from before its imports, and ignore them while MPI shuts down."""
    signals.DeferredSignals(signals.STOP_SIGNALS).__enter__()
    for number in signals.STOP_SIGNALS:
        atexit.register(signal.signal, number, signal.SIG_IGN)


def _logged(folder: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        log = (folder / "run.log").stat()
        return log.st_size, log.st_mtime_ns
    return None


def leave_at_a_signal(tidy: Callable[[], None]) -> None:
    """Exit at a signal without an exception, which h5py's finalisers often swallow."""

    def leave(number: int, _: object) -> None:
        tidy()
        _abandon(128 + number, "interrupted")

    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, leave)


def stopped(folder: Path) -> NoReturn:
    _leave(STOPPED, _how_to_resume(folder, "stopped").strip())


def _how_to_resume(folder: Path | None, state: str) -> str:
    if folder is None or not (folder / "result.h5").exists():
        return ""
    command = os.environ.get("WAVESIM_COMMAND", "wavesim")  # scripts/wavesim sets it to itself
    return f"\n{state}; continue with: {shlex.join([command, 'resume', str(folder)])}"


def _abandon(status: int, message: str) -> NoReturn:
    """Exit from a signal handler, which may have interrupted a `print`."""
    with suppress(OSError):
        os.write(sys.stderr.fileno(), os.fsencode(message + "\n"))
    os._exit(status)


def _leave(status: int, message: str) -> NoReturn:
    from wavesim.mpi import reports_outcome  # not for --help

    if reports_outcome():
        print(message, file=sys.stderr, flush=True)
    sys.exit(status)
