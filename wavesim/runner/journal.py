"""What a run says: on the terminal, and in its log."""

import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from wavesim.plan import Plan
from wavesim.quantities import quantity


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

    def __init__(self, plan: Plan, done: int, quiet: bool) -> None:
        self._plan, self._started, self._done = plan, time.perf_counter(), done
        self.steps = 0  # taken by this process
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

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    @property
    def gigacells_per_second(self) -> float:
        return self.steps * self._plan.cells / self.seconds / 1e9

    def add(self, steps: int) -> None:
        plan = self._plan
        self.steps += steps
        shot, step = divmod(self._done + self.steps - 1, plan.steps)
        parts = [
            f"t = {quantity((step + 1) * plan.dt, 's')}",
            f"{self.gigacells_per_second:.3g} Gcell/s",
        ]
        self._bar.set_postfix_str(
            ", ".join([f"shot {shot}"] * (plan.shots > 1) + parts), refresh=False
        )
        self._bar.update(steps)
