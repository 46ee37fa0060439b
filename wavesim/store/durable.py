"""Atomic, durable writes: after a crash, a file is either complete or absent."""

import errno
import fcntl
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from wavesim.arrays import Array

PARTIAL = ".partial"
# How a file system refuses a call that it lacks. 524 is Linux's internal ENOTSUPP, which Cray's DVS
# and Lustre let through.
UNSUPPORTED = errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, 524


def partial(path: Path) -> Path:
    return path.with_name(path.name + PARTIAL)


def commit(path: Path) -> None:
    """Sync the partial file to disk, and only then rename it to `path`."""
    sync_path(partial(path))
    partial(path).replace(path)
    with _if_supported():
        sync_path(path.parent)


def sync(descriptor: int) -> None:
    os.fsync(descriptor)
    flush_drive(descriptor)


def flush_drive(descriptor: int) -> None:
    """Empty the drive's own cache on macOS, where fsync does not."""
    if hasattr(fcntl, "F_FULLFSYNC"):
        with _if_supported():
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def write_text(path: Path, text: str) -> None:
    partial(path).write_text(text, encoding="utf-8")
    commit(path)


def write_at(descriptor: int, data: Array, position: int) -> None:
    rest = data.data.cast("B")
    while rest:
        written = os.pwrite(descriptor, rest, position)
        rest, position = rest[written:], position + written


def reserve(path: Path) -> None:
    """Allocate the blocks of a sparse file, so that later writes cannot run out of disk space."""
    if hasattr(os, "posix_fallocate"):
        with path.open("r+b") as file, _if_supported():
            os.posix_fallocate(file.fileno(), 0, path.stat().st_size)


def discard(path: Path) -> None:
    with suppress(OSError):
        partial(path).unlink()


def sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def syncing(path: Path) -> Iterator[None]:
    """Sync a large file again and again in the background, so that `commit` has little left."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(0.1):
            with suppress(FileNotFoundError):
                sync_path(path)

    with ThreadPoolExecutor(1, "wavesim-sync") as thread:
        synced = thread.submit(repeat)
        try:
            yield
        finally:
            done.set()
    synced.result()  # Linux reports a failed write to one sync only


@contextmanager
def _if_supported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in UNSUPPORTED:
            raise
