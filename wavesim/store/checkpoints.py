"""Checkpoint files.

A file holds a line of JSON that lists the arrays, then their bytes in C order, then a CRC-32 of
both as four little-endian bytes. The checksum is verified before any state is restored.

The ranks of a split grid each write and verify a part of one such file, so any split can resume it.
"""

import itertools
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wavesim.arrays import PIECE_BYTES, Array, DeviceArray
from wavesim.errors import ScenarioError
from wavesim.split import ALONE, Span, Split
from wavesim.store import durable
from wavesim.store.checksum import Checksum
from wavesim.store.writer import Writer, strided
from wavesim.version import FORMAT_VERSION

NAME = re.compile(rf"shot(\d+)_step(\d+)\.ckpt({re.escape(durable.PARTIAL)})?")

_CRC_BYTES, _LONGEST_HEADER = 4, 1 << 20


@dataclass(frozen=True)
class Saved:
    step: int
    state: dict[str, Array]


class Checkpoints:
    """`save` and `newest` are collective. Only the split's first rank changes the folder."""

    def __init__(self, folder: Path, run_id: str, split: Split = ALONE) -> None:
        self._folder, self._run_id, self._split = folder, run_id, split

    def save(
        self,
        writer: Writer,
        shots: range,
        step: int,
        state: Mapping[str, DeviceArray],
        span_of: Callable[[str], Span | None],
    ) -> Callable[[], None]:
        """Queue the state for writing, and return a function that commits it once it is written."""
        path, split, spans = self._path(shots, step), self._split, {k: span_of(k) for k in state}
        shapes = {
            k: s.whole_shape(state[k].shape) if s else state[k].shape for k, s in spans.items()
        }
        header = {
            "format_version": FORMAT_VERSION,
            "run_id": self._run_id,
            "shots": [shots.start, shots.stop],
            "step": step,
            "arrays": {name: [part.dtype.str, shapes[name]] for name, part in state.items()},
        }
        line = json.dumps(header)
        line += " " * (-(len(line) + 1) % 64) + "\n"  # so that the arrays are aligned
        sizes = (math.prod(shapes[name]) * part.itemsize for name, part in state.items())
        *starts, end = itertools.accumulate(sizes, initial=len(line))
        draft, checksum = durable.partial(path), Checksum(end)
        if split.is_first:
            self._folder.mkdir(exist_ok=True)
            draft.write_bytes(line.encode())
            checksum.add(0, line.encode())
        split.barrier()  # now the file exists

        def write(position: int, data: Array) -> None:
            checksum.add(position, data.data)
            split.write_at(draft, data, position)

        for (name, part), start in zip(state.items(), starts, strict=True):
            if (span := spans[name]) or split.is_first:
                axis, own, length = span or Span(0, range(len(part)), len(part))
                plane = math.prod(part.shape[axis + 1 :]) * part.itemsize
                runs = start + own.start * plane, len(own) * plane, length * plane
                writer.send(part, strided(write, *runs))

        def commit() -> None:
            if not split.is_first:
                durable.sync_path(draft)
            crc = checksum.combined(split.background)
            if split.is_first:
                split.write_at(draft, np.frombuffer(crc, np.uint8), end)
                durable.commit(path)
                earlier = [older for older_step, older in self._list(shots) if older_step < step]
                self.remove(shots, keep=(path, *earlier[:1]))

        return commit

    def newest(self, shots: range, done: int, warn: Callable[[str], None]) -> Saved | None:
        """Return the newest valid checkpoint up to step `done`, and delete any newer ones."""
        for step, path in self._split.agreed(self._list(shots)):
            try:
                if step > done:
                    raise _Unusable("is ahead of the result file, which must be an older copy")
                return self._load(path, shots)
            except _Unusable as error:
                warn(f"the checkpoint {path} {error}; going back to what came before it")
                self._split.barrier()  # all have read it
                if self._split.is_first:
                    path.unlink(missing_ok=True)
        return None

    def under_way(self) -> dict[range, int]:
        """Return the step of each batch's newest checkpoint, judging by the headers alone."""
        found: dict[range, int] = {}
        for path in sorted(self._folder.glob("shot*.ckpt")):
            with (
                suppress(OSError, ValueError, LookupError, TypeError, AttributeError),
                path.open("rb") as file,
            ):
                header = json.loads(file.readline(_LONGEST_HEADER))
                shots, step = range(*header["shots"]), int(header["step"])
                counts = {shape[0] for _, shape in header["arrays"].values()}
                # A checksum would be slow here, so check only that the header is consistent.
                agrees = path == self._path(shots, step) and counts <= {len(shots)}
                if agrees and header["run_id"] == self._run_id:
                    found[shots] = step
        return found

    def drop_strays(
        self, batches: Sequence[range], warn: Callable[[str], None], unfinished: Array
    ) -> None:
        """Delete the checkpoints that belong to no batch. `unfinished` is a mask of the shots."""
        firsts = {shots.start for shots in batches}
        for path in sorted(self._folder.glob("shot*")):
            if (match := NAME.fullmatch(path.name)) and (shot := int(match[1])) not in firsts:
                if not match[3] and unfinished[shot : shot + 1].any():
                    warn(f"the checkpoint {path} is damaged or of another run; it is left out")
                path.unlink()

    def remove(self, shots: range, keep: tuple[Path, ...] = ()) -> None:
        for path in self._folder.glob(f"shot{shots.start:05}_*") if self._split.is_first else ():
            if NAME.fullmatch(path.name) and path not in keep:
                path.unlink()

    def _path(self, shots: range, step: int) -> Path:
        return self._folder / f"shot{shots.start:05}_step{step:09}.ckpt"

    def _list(self, shots: range) -> list[tuple[int, Path]]:
        """Return the step and path of each checkpoint of a batch, newest first."""
        paths = self._folder.glob(f"shot{shots.start:05}_*.ckpt")
        found = ((int(match[2]), path) for path in paths if (match := NAME.fullmatch(path.name)))
        return sorted(found, reverse=True)

    def _load(self, path: Path, shots: range) -> Saved:
        with path.open("rb") as file:
            length = max(path.stat().st_size - _CRC_BYTES, 0)
            checksum, own = Checksum(length), self._split.slabs(length)[self._split.rank]
            for position in own[::PIECE_BYTES]:
                file.seek(position)
                checksum.add(position, file.read(min(own.stop - position, PIECE_BYTES)))
            file.seek(length)
            if not length or file.read() != checksum.combined(self._split):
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
