"""Files that appear whole or not at all."""

import errno
import os
from contextlib import suppress
from pathlib import Path

from wavesim.arrays import Array

PARTIAL = ".partial"


def partial(path: Path) -> Path:
    return path.with_name(path.name + PARTIAL)


def commit(path: Path) -> None:
    """Moves the partial file into place, with its bytes on disk before its name."""
    _sync(partial(path))
    partial(path).replace(path)
    try:
        _sync(path.parent)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems cannot
            raise


def write_text(path: Path, text: str) -> None:
    partial(path).write_text(text, encoding="utf-8")
    commit(path)


def write_at(descriptor: int, data: Array, position: int) -> None:
    rest = data.data.cast("B")
    while rest:
        written = os.pwrite(descriptor, rest, position)
        rest, position = rest[written:], position + written


def reserve(path: Path) -> None:
    """Claims the blocks of a sparse file, so that a disk cannot fill under it later."""
    if hasattr(os, "posix_fallocate"):
        with path.open("r+b") as file:
            try:
                os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.ENOTSUP):
                    raise


def discard(path: Path) -> None:
    with suppress(OSError):
        partial(path).unlink()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
