"""The messages and the progress bar of a run, on the terminal and in run.log.

store/history.py reads some entries of the log back, so their wording is part of the stored format.
"""

import sys
import time
import warnings
from contextlib import suppress

from tqdm import tqdm

from wavesim.mpi import Communicator
from wavesim.quantities import name_shots, quantity
from wavesim.solver.plan import Plan
from wavesim.store.folder import RunFolder
from wavesim.text import escape_bytes


class Logger:
    """`info` and `warn` reach the user and the folder's log. `note` reaches only the log."""

    def __init__(self, quiet: bool, folder: RunFolder | None = None) -> None:
        self.quiet, self._folder = quiet, folder

    def info(self, message: str) -> None:
        self.note(message)
        if not self.quiet:
            with suppress(OSError):  # a closed terminal must not end the run
                tqdm.write(message, file=sys.stderr)

    def warn(self, message: str) -> None:
        self.note(f"warning: {message}")
        warnings.warn(message, stacklevel=1)

    def error(self, message: str) -> None:
        self.note(f"error: {message}")

    def note(self, message: str) -> None:
        if self._folder:  # nor must a log that cannot be written
            with suppress(OSError), self._folder.log.open("a", encoding="utf-8") as file:
                file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {escape_bytes(message)}\n")


class WorkerLogger(Logger):
    """Sends its lines to the root rank's logger. The first rank of a split speaks for the rest."""

    def __init__(self, comm: Communicator, is_first: bool) -> None:
        super().__init__(quiet=True)
        self._comm, self._send = comm, comm.send_log if is_first else lambda *_: None

    def info(self, message: str) -> None:
        self._send("info", message)

    def warn(self, message: str) -> None:
        self._send("warn", message)

    def error(self, message: str) -> None:
        self._send("error", message)

    def note(self, message: str) -> None:
        self._comm.send_log("note", message)


class Progress:
    """A bar over the steps of all shots, whichever rank takes them."""

    def __init__(self, plan: Plan, comm: Communicator, logger: Logger, saved: int) -> None:
        self._plan, self._comm, self._logger, self._saved = plan, comm, logger, saved
        self._bar = tqdm(
            total=plan.shots * plan.steps,
            initial=saved,
            disable=logger.quiet,
            dynamic_ncols=True,
            mininterval=0.2 if sys.stderr.isatty() else 15,  # a batch job's log stays short
            bar_format="{percentage:3.0f}%|{bar}| {n}/{total} steps{postfix}, {remaining} left",
        )
        self.started = time.perf_counter()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def show(self, shots: range, step: int) -> None:
        """Show that this rank has got that far, and log what the workers have sent."""
        plan, comm = self._plan, self._comm
        for kind, message in comm.received_logs():
            getattr(self._logger, kind)(message)
        if self._logger.quiet:
            return
        if comm.size > 1:
            parts = [f"{comm.size} ranks"]
        else:
            parts = [name_shots(shots)] * (len(shots) < plan.shots)
            parts += [f"t = {quantity(step * plan.dt, 's')}"]
        rate = comm.all_steps * plan.cells / (time.perf_counter() - self.started) / 1e9
        self._bar.set_postfix_str(", ".join([*parts, f"{rate:.3g} Gcell/s"]), refresh=False)
        self._bar.update(min(self._saved + comm.all_steps, plan.shots * plan.steps) - self._bar.n)
