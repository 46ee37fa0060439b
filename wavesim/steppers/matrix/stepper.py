"""Shows blocks of states to the driver as if they came one step at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Array, DeviceArray
from wavesim.backends.base import upload
from wavesim.steppers.base import Recorded
from wavesim.steppers.matrix.blocks import Blocks
from wavesim.steppers.matrix.readers import Folder, Picker, Probe, Recorder
from wavesim.steppers.requests import Frames, Map

_TRACE_BYTES = 8 << 20


@dataclass
class Track:
    """Blocks of the states at every step, or only at some `steps`."""

    blocks: Blocks
    steps: Array | None = None
    number: int = 0

    def sample(self, step: int) -> int:
        """The latest at or before `step`."""
        return (
            step if self.steps is None else max(int(self.steps.searchsorted(step, "right")) - 1, 0)
        )

    @property
    def start(self) -> int:
        return self.number * self.blocks.length

    def end(self, step: int) -> int:
        """The last step before the next block's first, or a step beyond all."""
        following = (self.sample(step) // self.blocks.length + 1) * self.blocks.length
        if self.steps is None:
            return following - 1
        return int(self.steps[following]) - 1 if following < len(self.steps) else 1 << 62


@dataclass(frozen=True)
class Wiring:
    """Which rows of the tracks' states the outputs take, by the output's name and field."""

    probes: Sequence[Probe]
    maps: Sequence[tuple[Map, str, Array]]
    frames: Mapping[tuple[str, str], Array]


class MatrixStepper:
    """Traces and maps read the track of every step. Frames read it too, or one of their own."""

    shots: range
    step: int
    since: int

    def __init__(
        self,
        main: Track | None,
        pictured: Track,
        wiring: Wiring,
        blocked: bool,
        cause: str,
        stored_as: np.dtype,
    ) -> None:
        device = pictured.blocks.device
        self._device, self._main, self._pictured, self._blocked = device, main, pictured, blocked
        self._tracks = {"state": main} if main else {}
        if pictured is not main:
            self._tracks["frames"] = pictured
        self.blow_up_cause, self._stored_as = cause, stored_as
        length = main.blocks.length if main else 1
        traced = sum(p.matrix.shape[-2] / p.every_steps for p in wiring.probes) * device.shots
        self.longest_burst = (
            max(int(_TRACE_BYTES / device.dtype.itemsize / traced), length) if traced else 1 << 62
        )
        self.longest_burst = min(self.longest_burst, max(1 << 20, length))
        self._recorders = [
            Recorder(device, probe, length, self.longest_burst) for probe in wiring.probes
        ]
        self._folders = {(m.name, field): Folder(device, m, rows) for m, field, rows in wiring.maps}
        self._pickers = {key: Picker(device, rows) for key, rows in wiring.frames.items()}

    def start(self, shots: range) -> None:
        self.shots, self.step, self.since = shots, 0, -1
        for track in self._tracks.values():
            track.blocks.start(shots)
            self._compute(track, 0)
        for folder in self._folders.values():
            folder.sums.fill(0)
        for recorder in self._recorders:
            recorder.held = 0
            recorder.record(0, -1, 0)

    def restore(self, shots: range, step: int, state: Mapping[str, Array]) -> None:
        self.shots, self.step, self.since = shots, step, step
        for name, part in self.state().items():
            upload(self._device.backend, part, state[name])
        for track in self._tracks.values():
            self._compute(track, track.sample(step) // track.blocks.length)

    def advance(self, to: int) -> None:
        self.since = self.step
        for recorder in self._recorders:
            recorder.held = 0
        for track in self._tracks.values():
            reached = self.since
            while track.sample(to) >= track.start + track.blocks.length:
                if track is self._main:
                    reached = self._record(track, reached, track.start + track.blocks.length - 1)
                    for folder in self._folders.values():
                        folder.fold(track.blocks.block, track.start, reached, folder.sums)
                track.blocks.leave()
                self._compute(track, track.number + 1)
            if track is self._main:
                self._record(track, reached, to)
        self.step = to

    def block_end(self, step: int) -> int:
        return (self._main or self._pictured).end(step) if self._blocked else step

    def shows_until(self, step: int) -> int:
        return self._pictured.end(step)

    def frames(self, request: Frames, field: str, steps: Array) -> DeviceArray:
        track = self._pictured
        samples = (steps if track.steps is None else track.steps.searchsorted(steps)) - track.start
        gaps = np.diff(samples)
        evenly = len(gaps) == 0 or gaps.min() == gaps.max()
        index = slice(samples[0], samples[-1] + 1, int(gaps.max(initial=1))) if evenly else samples
        values = self._pickers[request.name, field](track.blocks.block[index])
        return values.swapaxes(0, 1)

    def map_sums(self, request: Map, field: str) -> DeviceArray:
        assert self._main
        total = self._folders[request.name, field].total(
            self._main.blocks.block, self._main.start, self.step
        )
        return total[: len(self.shots)]

    def traces(self) -> list[Recorded]:
        return [each.recorded(len(self.shots)) for each in self._recorders if each.held]

    def state(self) -> dict[str, DeviceArray]:
        parts = {name: track.blocks.carry.swapaxes(0, 1) for name, track in self._tracks.items()}
        parts |= {f"map{k}": folder.sums for k, folder in enumerate(self._folders.values())}
        return {name: part[: len(self.shots)] for name, part in parts.items() if part.size}

    def is_finite(self) -> bool:
        """Later states of the block do not count: the run may end before them."""
        present = (
            t.blocks.block[t.sample(self.step) - t.start, : len(self.shots)]
            for t in self._tracks.values()
        )
        limit = float(np.finfo(self._stored_as).max)  # which may be less than the blocks can hold
        return all(bool((abs(states) <= limit).all()) for states in present)

    def _compute(self, track: Track, number: int) -> None:
        track.number = number
        track.blocks.compute(number, self.shots)
        if track is self._main:
            for recorder in self._recorders:
                recorder.read(track.blocks.block)

    def _record(self, track: Track, since: int, step: int) -> int:
        for recorder in self._recorders:
            recorder.record(track.start, since, step)
        return step
