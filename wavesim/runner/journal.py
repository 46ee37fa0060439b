"""What a run says: on the terminal, and in its log."""

import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from wavesim.plan import Plan
from wavesim.quantities import name_shots, quantity


class Journal:
    def __init__(self, quiet: bool, log: Path | None = None) -> None:
        self.quiet, self._log = quiet, log

    def say(self, message: str) -> None:
        self.note(message)
        if not self.quiet:
            with suppress(OSError):  # a closed terminal must not end the run
                tqdm.write(message, file=sys.stderr)

    def warn(self, message: str) -> None:
        self.note(f"warning: {message}")
        warnings.warn(message, stacklevel=1)

    def note(self, message: str) -> None:
        if self._log:  # nor must a log that cannot be written
            with suppress(OSError), self._log.open("a", encoding="utf-8") as file:
                file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {message}\n")


class Progress:
    """A bar over the steps of all shots."""

    def __init__(self, plan: Plan, done: int, quiet: bool, started: float) -> None:
        self._plan, self._started, self._done, self._quiet = plan, started, done, quiet
        self.steps = 0  # taken by this process, summed over shots
        self._bar = tqdm(
            total=plan.shots * plan.steps,
            initial=done,
            disable=quiet,
            dynamic_ncols=True,
            mininterval=0.2 if sys.stderr.isatty() else 15,  # a batch job's log stays short
            bar_format="{percentage:3.0f}%|{bar}| {n}/{total} steps{postfix}, {remaining} left",
        )

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def add(self, steps: int, shots: range) -> None:
        plan = self._plan
        self.steps += steps * len(shots)
        if self._quiet:
            return
        step = (self._done + self.steps - 1 - shots.start * plan.steps) // len(
            shots
        ) % plan.steps + 1
        rate = self.steps * plan.cells / (time.perf_counter() - self._started) / 1e9
        parts = [name_shots(shots)] * (len(plan.groups) > 1)
        parts += [f"t = {quantity(step * plan.dt, 's')}", f"{rate:.3g} Gcell/s"]
        self._bar.set_postfix_str(", ".join(parts), refresh=False)
        self._bar.update(steps * len(shots))
