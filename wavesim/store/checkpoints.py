"""Checkpoint files.

Each is a line of JSON that lists the arrays, their bytes in C order, and the CRC-32 of all that
as four little-endian bytes. So any damage is found before anything in the file is believed.
"""

import json
import math
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wavesim.arrays import PIECE_BYTES, Array, DeviceArray
from wavesim.errors import ScenarioError
from wavesim.store import durable
from wavesim.store.writer import Writer
from wavesim.version import FORMAT_VERSION

NAME = re.compile(rf"shot(\d+)_step(\d+)\.ckpt({re.escape(durable.PARTIAL)})?")

_CRC_BYTES, _LONGEST_HEADER = 4, 1 << 20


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
        path = self._path(shots, step)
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

    def under_way(self) -> dict[range, int]:
        """The groups of shots that seem to have a checkpoint, with the step of their newest."""
        found: dict[range, int] = {}
        for path in sorted(self._folder.glob("shot*.ckpt")):
            with (
                suppress(OSError, ValueError, LookupError, TypeError, AttributeError),
                path.open("rb") as file,
            ):
                header = json.loads(file.readline(_LONGEST_HEADER))
                shots, step = range(*header["shots"]), int(header["step"])
                counts = {shape[0] for _, shape in header["arrays"].values()}
                # The checksum would take long, so the header must at least agree with itself.
                agrees = path == self._path(shots, step) and counts <= {len(shots)}
                if agrees and header["run_id"] == self._run_id:
                    found[shots] = step
        return found

    def drop_strays(
        self, groups: Sequence[range], complain: Callable[[str], None], wanted: Array
    ) -> None:
        """Removes those that no group would look at. `wanted` tells the unfinished shots."""
        firsts = {shots.start for shots in groups}
        for path in sorted(self._folder.glob("shot*")):
            if (match := NAME.fullmatch(path.name)) and (shot := int(match[1])) not in firsts:
                if not match[3] and wanted[shot : shot + 1].any():
                    complain(f"the checkpoint {path} is damaged or of another run; it is left out")
                path.unlink()

    def remove(self, shots: range, keep: tuple[Path, ...] = ()) -> None:
        for path in self._folder.glob(f"shot{shots.start:05}_*"):
            if NAME.fullmatch(path.name) and path not in keep:
                path.unlink()

    def _path(self, shots: range, step: int) -> Path:
        return self._folder / f"shot{shots.start:05}_step{step:09}.ckpt"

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
