"""Checkpoint files.

Each is a line of JSON that lists the arrays, their bytes in C order, and the CRC-32 of all that
as four little-endian bytes. So any damage is found before anything in the file is believed.
"""

import json
import math
import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wavesim.arrays import PIECE_BYTES, Array, DeviceArray
from wavesim.errors import ScenarioError
from wavesim.store import durable
from wavesim.store.writer import Writer
from wavesim.version import FORMAT_VERSION

NAME = re.compile(rf"shot(\d+)_step(\d+)\.ckpt({re.escape(durable.PARTIAL)})?")

_CRC_BYTES = 4


@dataclass(frozen=True)
class Saved:
    step: int
    state: dict[str, Array]


class Checkpoints:
    def __init__(self, folder: Path, run_id: str) -> None:
        self._folder, self._run_id = folder, run_id

    def save(
        self, writer: Writer, shots: range, step: int, state: Mapping[str, DeviceArray]
    ) -> Callable[[], None]:
        """Sends the state on its way. The result, called once that is written, commits it."""
        path = self._folder / f"shot{shots.start:05}_step{step:09}.ckpt"
        header = {
            "format_version": FORMAT_VERSION,
            "run_id": self._run_id,
            "shots": [shots.start, shots.stop],
            "step": step,
            "arrays": {name: [part.dtype.str, part.shape] for name, part in state.items()},
        }
        self._folder.mkdir(exist_ok=True)
        line = json.dumps(header)
        line += " " * (-(len(line) + 1) % 64) + "\n"  # so that the arrays are aligned
        file = _Draft(durable.partial(path), line.encode())
        for part in state.values():
            writer.send(part, file.append)

        def commit() -> None:
            file.finish()
            durable.commit(path)
            earlier = [each for number, each in self._of(shots) if number < step]
            self.remove(shots, keep=(path, *earlier[:1]))

        return commit

    def newest(self, shots: range, done: int, complain: Callable[[str], None]) -> Saved | None:
        """Of those that lie within the `done` steps which the result holds."""
        for step, path in self._of(shots):
            try:
                if step > done:
                    raise _Unusable("is ahead of the result file, which must be an older copy")
                return self._load(path, shots)
            except _Unusable as error:
                complain(f"the checkpoint {path} {error}; going back to what came before it")
                path.unlink(missing_ok=True)
        return None

    def remove(self, shots: range, keep: tuple[Path, ...] = ()) -> None:
        for path in self._folder.glob(f"shot{shots.start:05}_*"):
            if NAME.fullmatch(path.name) and path not in keep:
                path.unlink()

    def _of(self, shots: range) -> list[tuple[int, Path]]:
        """With their steps, newest first."""
        paths = self._folder.glob(f"shot{shots.start:05}_*.ckpt")
        found = ((int(match[2]), path) for path in paths if (match := NAME.fullmatch(path.name)))
        return sorted(found, reverse=True)

    def _load(self, path: Path, shots: range) -> Saved:
        with path.open("rb") as file:
            crc, left = 0, path.stat().st_size - _CRC_BYTES
            while left > 0 and (data := file.read(min(left, PIECE_BYTES))):
                crc, left = zlib.crc32(data, crc), left - len(data)
            if not file.tell() or file.read() != crc.to_bytes(_CRC_BYTES, "little"):
                raise _Unusable("is damaged: its checksum is wrong")
            file.seek(0)
            header, start = json.loads(file.readline()), file.tell()
        if header["format_version"] > FORMAT_VERSION:
            raise ScenarioError(
                f"{path} has format {header['format_version']}; use a newer wavesim"
            )
        if header["run_id"] != self._run_id or header["shots"] != [shots.start, shots.stop]:
            raise _Unusable("belongs to another run")
        state: dict[str, Array] = {}
        for name, (dtype, shape) in header["arrays"].items():
            state[name] = np.memmap(path, dtype, "r", start, tuple(shape))
            start += math.prod(shape) * np.dtype(dtype).itemsize
        return Saved(header["step"], state)


class _Unusable(Exception):
    pass


class _Draft:
    """It holds no file open between writes, so an abandoned one needs no cleaning up."""

    def __init__(self, path: Path, header: bytes) -> None:
        self._path, self._crc = path, zlib.crc32(header)
        path.write_bytes(header)

    def append(self, position: int, data: Array) -> None:
        self._crc = zlib.crc32(data.data, self._crc)
        with self._path.open("ab") as file:
            file.write(data.data)

    def finish(self) -> None:
        with self._path.open("ab") as file:
            file.write(self._crc.to_bytes(_CRC_BYTES, "little"))
