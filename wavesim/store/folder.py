"""The run folder: the files that wavesim owns in it, and the locks that guard them."""

import errno
import fcntl
import itertools
import json
import re
import shutil
import time
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from wavesim.errors import ScenarioError
from wavesim.quantities import size
from wavesim.store import checkpoints, durable
from wavesim.store.result_file import Reader

FIGURE = re.compile(r"((snapshots|frame|traces|wiggles|map)_.+|setup)_shot\d+(_step\d+)?\.png")
_WHOLE_SHOT_FIGURE = re.compile(r"(?:snapshots|traces|wiggles|map)_.+_shot(\d+)\.png")
_NO_LOCKS = errno.ENOLCK, *durable.UNSUPPORTED  # from a file system without locks


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.result, self.scenario = path / "result.h5", path / "scenario.toml"
        self.log, self.timing = path / "run.log", path / "timing.json"
        self.checkpoints, self.plots = path / "checkpoints", path / "plots"
        self.plan, self.report = path / "plan.json", path / "report.html"
        self.prepared = path / "prepared.npz"
        self._lock = path / "run.lock"  # not result.h5, which other programs lock as they read
        self._ranks_lock = path / "ranks.lock"

    @classmethod
    def holding(cls, path: Path) -> "RunFolder":
        """Return the folder of an existing run, given that folder or its result.h5."""
        folder = cls(path.parent if path.name == "result.h5" else path)
        if not folder.result.is_file():
            if folder._lock.exists() and folder._has_saved_work():
                raise folder._result_lost()
            raise ScenarioError(f"{folder.path} holds no result.h5; name the folder of a run")
        return folder

    def check_vacant(self, overwrite: bool) -> None:
        """Raise an error if a new run would overwrite or mix with files without permission."""
        if not self.path.exists():
            return
        if not self.path.is_dir():
            raise ScenarioError(f"{self.path} is a file; give -o a folder")
        ours, resumable = list(self._own_files()), self._has_readable_result()
        if ours and not self._lock.exists() and not resumable:
            raise ScenarioError(
                f"{ours[0]} would be overwritten, and no run in {self.path} made it; "
                "choose another folder with -o"
            )
        if overwrite:
            return
        if resumable:
            raise ScenarioError(
                f"{self.path} already holds a run; continue it with --resume, "
                "replace it with --overwrite, or choose another folder with -o"
            )
        if self._has_saved_work():
            raise self._result_lost()
        if not self._lock.exists() and (other := next(self.path.iterdir(), None)):
            raise ScenarioError(
                f"{self.path} holds other files, such as {other.name}; choose another folder "
                "with -o, or add --overwrite to write beside them"
            )

    def check_room(self, needed: int, reclaimed: bool = False) -> None:
        """Raise an error if the disk is too full. `reclaimed` counts what `clear` would free."""
        place = self.path.absolute()
        free = shutil.disk_usage(next(p for p in (place, *place.parents) if p.exists())).free
        if reclaimed:
            free += sum(path.stat().st_size for path in self._own_files())
        if needed > free:
            raise ScenarioError(
                f"{self.path}: the run needs {size(needed)} of disk, and {size(free)} is free; "
                "take fewer snapshots, give them a stride or a window, or use another disk"
            )

    def read_timing(self) -> dict[str, Any] | None:
        return _read_json(self.timing)

    def read_plan(self) -> dict[str, Any] | None:
        """Return the plan's `summary`, `warnings` and `split`. Old folders have none."""
        return _read_json(self.plan)

    def write_plan(self, summary: Mapping[str, str], warnings: Iterable[str], split: int) -> None:
        plan = {"summary": summary, "warnings": list(warnings), "split": split}
        durable.write_text(self.plan, json.dumps(plan, indent=2) + "\n")

    def remove_report(self, shots: Container[int] = ()) -> None:
        """Remove the report, and those figures of `shots` that further steps would change."""
        found = map(_WHOLE_SHOT_FIGURE.fullmatch, (path.name for path in self.plots.glob("*")))
        figures = [self.plots / name[0] for name in found if name and int(name[1]) in shots]
        for path in self.report, *figures:
            with suppress(OSError):
                path.unlink()

    def is_running(self) -> bool:
        return _is_held(self._lock, "rb", fcntl.LOCK_SH) or self._has_workers()

    def check_idle(self) -> None:
        if self.is_running():
            raise self._in_use()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the exclusive lock. The system releases it at exit, so it is never stale."""
        self.path.mkdir(parents=True, exist_ok=True)
        with self._lock.open("ab") as file:
            # Retry, because `is_running` in another process holds the lock for an instant.
            for _ in range(5):
                if _try_lock(file.fileno(), fcntl.LOCK_EX) and not self._has_workers():
                    break
                time.sleep(0.02)
            else:
                raise self._in_use()
            yield

    @contextmanager
    def shared(self) -> Iterator[None]:
        """Hold the workers' shared lock, which guards the folder if they outlive the root rank."""
        with self._ranks_lock.open("a+b") as file:
            while not _try_lock(file.fileno(), fcntl.LOCK_SH):
                time.sleep(0.02)
            yield

    def set_aside_edits(self) -> Path | None:
        """Rename scenario.toml if it differs from the result's copy, and return its new path."""
        with suppress(ScenarioError, UnicodeError):
            if not self.scenario.exists():
                return None
            if self.scenario.read_text("utf-8") == Reader(self.result).attributes["scenario"]:
                return None
        names = (self.path / f"scenario.edited{number}.toml" for number in itertools.count(1))
        return self.scenario.rename(next(name for name in names if not name.exists()))

    def clear(self) -> None:
        for path in reversed(list(self._own_files())):  # result.h5 last, as it marks a run
            path.unlink()
        for folder in self.checkpoints, self.plots:
            with suppress(OSError):
                folder.rmdir()

    def _has_readable_result(self) -> bool:
        with suppress(ScenarioError):
            Reader(self.result)
            return True
        return False

    def _has_saved_work(self) -> bool:
        """Return whether there is more here than a run leaves that fails before its first step."""
        return any(
            path not in (self.log, self.plan) and path.suffix != durable.PARTIAL
            for path in self._own_files()
        )

    def _result_lost(self) -> ScenarioError:
        state = "cannot be read" if self.result.exists() else "is missing"
        return ScenarioError(
            f"{self.path} holds files of a run, but its result.h5 {state}; put the original back, "
            "begin again with run --overwrite, or choose another folder with -o"
        )

    def _has_workers(self) -> bool:
        return _is_held(self._ranks_lock, "r+b", fcntl.LOCK_EX)

    def _in_use(self) -> ScenarioError:
        return ScenarioError(
            f"{self.path} is in use by another wavesim process; "
            "wait for it, or choose another folder with -o"
        )

    def _own_files(self) -> Iterator[Path]:
        records = self.scenario, self.log, self.timing, self.plan, self.report
        for path in self.result, *records, self.prepared:
            yield from filter(Path.exists, (path, durable.partial(path)))
        for folder, name in (self.checkpoints, checkpoints.NAME), (self.plots, FIGURE):
            yield from (path for path in folder.glob("*") if name.fullmatch(path.name))


def _read_json(path: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError):
        return dict(json.loads(path.read_text()))
    return None


def _is_held(lock: Path, mode: str, kind: int) -> bool:
    """Return whether the lock is taken. On NFS, an exclusive lock needs a writable `mode`."""
    with suppress(OSError), lock.open(mode) as file:
        return not _try_lock(file.fileno(), kind)
    return False


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):
            return False
        if error.errno not in _NO_LOCKS:
            raise
    return True
