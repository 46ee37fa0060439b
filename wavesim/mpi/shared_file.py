"""Files that many ranks write at once: result.h5, and the checkpoints of a split grid."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mpi4py import MPI

from wavesim.arrays import Array
from wavesim.store import durable
from wavesim.store.result_file import ResultFile

_LONGEST_PATH = 200  # Open MPI 4 overruns a buffer of 256 bytes with a path and its own suffix


class ParallelFile:
    """Writes by MPI-IO, since plain writes from two nodes to one page can undo each other on NFS.

    Each rank opens it by itself, so that none ever waits for another.
    """

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_WRONLY)
        name, alias = path.absolute(), Path(f"/proc/self/fd/{self._descriptor}")
        # ROMIO, the MPI-IO of MPICH and Intel MPI, may take all before a colon for a file system.
        if (":" in str(name) or len(bytes(name)) > _LONGEST_PATH) and alias.exists():
            name = alias
        with _as_os_errors():
            self._file = MPI.File.Open(MPI.COMM_SELF, str(name), MPI.MODE_RDWR)

    def __enter__(self) -> "ParallelFile":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)
        with _as_os_errors():
            self._file.Close()

    def sync(self) -> None:
        with _as_os_errors():
            self._file.Sync()
        durable.flush_drive(self._descriptor)

    def write_at(self, data: Array, position: int) -> None:
        status = MPI.Status()
        with _as_os_errors():
            self._file.Write_at(position, [data.data.cast("B"), MPI.BYTE], status)
        if (written := status.Get_count(MPI.BYTE)) != data.nbytes:  # Open MPI says no more
            raise OSError(errno.EIO, f"MPI-IO wrote {written:,} of {data.nbytes:,} bytes")


class SharedFile(ResultFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._shared = ParallelFile(path)

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._shared.__exit__()

    def sync(self) -> None:
        self._shared.sync()

    def _write_at(self, data: Array, position: int) -> None:
        self._shared.write_at(data, position)


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except MPI.Exception as error:
        raise OSError(errno.EIO, " ".join(str(error).split())) from error
