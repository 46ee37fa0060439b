"""What run.log says of a run's plan and troubles."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path

_STAMP = re.compile(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d  ", re.MULTILINE)
_TROUBLES = ("warning: ", "error: ")


@dataclass(frozen=True)
class Log:
    facts: list[tuple[str, str]]
    warnings: list[str]  # and errors; each once, however often the run was resumed

    @classmethod
    def read(cls, path: Path) -> "Log | None":
        try:
            text = path.read_text("utf-8", errors="replace")
        except OSError:
            return None
        entries = [entry.rstrip() for entry in _STAMP.split(text)[1:]]
        # The plan comes first, and ends where the run says which device it is using.
        plan = itertools.takewhile(lambda entry: not entry.startswith("using "), entries)
        facts = (entry.partition(": ") for entry in plan if not entry.startswith(_TROUBLES))
        troubles = (entry for entry in entries if entry.startswith(_TROUBLES))
        return cls(
            [(label, words) for label, _, words in facts if words],
            list(dict.fromkeys(entry.removeprefix("warning: ") for entry in troubles)),
        )
