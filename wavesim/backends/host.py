"""What this machine has: cores, memory, a processor and perhaps a C compiler."""

import math
import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wavesim.errors import ScenarioError
from wavesim.quantities import size

C_COMPILERS = "cc", "gcc", "clang"

_PROBE = "#include <pthread.h>\n#include <stdatomic.h>\natomic_int probe;\n"
_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For each version of cgroups: the file with the memory limit, and the entries of memory.stat that
# count against it. The page cache is not among them, since the kernel reclaims it as needed.
_MEMORY_LIMITS = {"memory.limit_in_bytes": "total_rss|total_shmem", "memory.max": "anon|shmem"}


class LocalRank(NamedTuple):
    """The place of a process among the MPI ranks on this machine."""

    number: int
    sharers: int  # the ranks that may run on its cores, itself included


local_rank: LocalRank | None = None  # set while this process is part of an MPI job


def allowed_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def cores() -> int:
    """Return this process's share of the cores that it may use, at most OMP_NUM_THREADS."""
    limits = [len(allowed_cores())]
    for group in _cgroups("cpu"):
        version1 = " ".join(_read(group / f"cpu.cfs_{part}_us") for part in ("quota", "period"))
        if quota := re.fullmatch(r"(\d+) (\d+)", _read(group / "cpu.max") or version1):
            limits.append(math.ceil(int(quota[1]) / int(quota[2])))
    limits = [max(limit // (local_rank.sharers if local_rank else 1), 1) for limit in limits]
    if asked := re.match(r"[1-9]\d*", os.environ.get("OMP_NUM_THREADS", "")):
        limits.append(int(asked[0]))
    return min(limits)


def free_memory() -> int:
    """Return the bytes that are left on this machine, and in any job or container around us."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    if available := re.search(r"MemAvailable: *(\d+)", _read("/proc/meminfo")):
        limits.append(1024 * int(available[1]))
    for group in _cgroups("memory"):
        for name, entries in _MEMORY_LIMITS.items():
            if (limit := _read(group / name)).isdecimal():
                used = re.findall(rf"\b(?:{entries}) (\d+)", _read(group / "memory.stat"))
                limits.append(max(int(limit) - sum(map(int, used)), 0))
    return min(limits)


def used_memory() -> tuple[int, int]:
    """Return the bytes that this process holds, and the most it has held; or zeros, off Linux."""
    found = (
        re.search(rf"{key}:\s*(\d+)", _read("/proc/self/status")) for key in ("VmRSS", "VmHWM")
    )
    now, most = (1024 * int(match[1]) if match else 0 for match in found)
    return now, most


def check_memory(task: str, needed: int) -> None:
    """Raise an error that begins with `task`, unless that many bytes are free."""
    if needed > (free := free_memory()):
        raise ScenarioError(
            f"{task} takes {size(needed)} of this computer's memory, and {size(free)} is free; "
            "check its size"
        )


def processor() -> tuple[str, str]:
    """Return the name of the processor, and its instruction sets."""
    text = _read("/proc/cpuinfo", 1 << 13)
    name = re.search(r"^model name\s*: (.*)", text, re.MULTILINE)
    features = re.search(r"^(?:flags|Features)\s*: (.*)", text, re.MULTILINE)
    return name[1] if name else platform.machine(), features[1] if features else platform.node()


def cache_folder() -> Path:
    """Return the folder for compiled libraries and timings. It may not exist, or be read-only."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "wavesim")


def c_compiler() -> str | None:
    """Return the first C compiler on PATH that works. A bare macOS has a cc that does not."""
    for name in filter(shutil.which, C_COMPILERS):
        with suppress(OSError), tempfile.TemporaryDirectory() as work:
            Path(work, "probe.c").write_text(_PROBE)
            command = name, "-std=gnu11", "-fPIC", "-shared", "-pthread", "probe.c"
            if not subprocess.run(command, cwd=work, capture_output=True, check=False).returncode:
                return name
    return None


def _cgroups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroup and its ancestors, whose limits all apply.

    Slurm puts its limits on an ancestor. In a container, only the topmost folder may exist.
    """
    for controllers, path in re.findall(r"^\d+:(.*?):/(.*)", _read(_MEMBERSHIP), re.MULTILINE):
        if not controllers or controller in controllers.split(","):  # version 2 names none
            mount = _CGROUPS / controller if controllers else _CGROUPS
            yield from (mount / group for group in (Path(path), *Path(path).parents))


def _read(path: str | Path, limit: int = -1) -> str:
    try:
        with Path(path).open(errors="surrogateescape") as file:
            return file.read(limit).strip()
    except OSError:
        return ""
