"""Temporal blocking: several time steps in one pass over the memory of a 2D grid.

This is streaming (2.5D) blocking with overlapped tiles. This file analyses the dependencies and
the capacity, and strips.py generates the code. Each warp streams down a strip of columns. Every
stage of every step is one *level* of a software pipeline, and works one stencil radius R behind
the level before. For two acoustic steps, while input row r arrives:

    row r - 4R    level 4    v at step n + 2, which is stored
    row r - 3R    level 3    p at step n + 2, which is stored
    row r - 2R    level 2    v at step n + 1
    row r - R     level 1    p at step n + 1

A level's results wait in a queue of registers until later levels have read them, and neighbours
within a row come from warp shuffles. Inputs are prefetched into ring buffers in shared memory. So
a pass of k steps reads only step n from memory, and writes only step n + k, to a second buffer.

The pipeline knows nothing of boundaries, sources or receivers. Tiles near those are recomputed in
the first buffer with the single-step kernel, and then copied to the second. A band of overlap
tiles around them is stepped too, to supply their neighbours, and is then discarded.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array, round_up
from wavesim.codegen.program import Program
from wavesim.codegen.statements import Statements
from wavesim.physics.terms import Stage

WARP = 32
WARPS = 8  # on a multiprocessor; with more, their queues would spill
TILE = 8, 4  # rows and vectors, which one warp covers
# The 16-byte vectors that each thread has room for: in its 255 registers, and in its share of an
# H100's 228 kB of shared memory.
_MOST_QUEUED, _MOST_IN_RINGS = 44, 54
_PREFETCH_ROWS = range(2, 9)


class Version(NamedTuple):
    """An array's values as one level computes them. Level zero is the input."""

    array: str
    level: int

    def __str__(self) -> str:
        return f"{self.array}_{self.level}"


class Level(NamedTuple):
    number: int
    stage: Stage
    inputs: Mapping[str, Version]


class Use(NamedTuple):
    """A level's read of a version, so many rows below the cell that it is computing."""

    level: int
    down: int = 0


def steps_per_pass(program: Program) -> int:
    """Return the most steps that fit, or zero. A pass of one step gains nothing."""
    layout, scheme = program.layout, program.scheme
    possible = (
        len(layout.cells) == 2
        and layout.grid.stencil.radius <= layout.lanes
        and all(scheme.is_nodal(a.observable) for a in program.accumulators)
        and not any(map(program.reads_corners, scheme.fields.values()))
    )
    return next((steps for steps in (4, 2) if possible and Pipeline(program, steps).fits), 0)


@dataclass(frozen=True)
class Pipeline:
    program: Program
    steps: int

    @property
    def radius(self) -> int:
        return self.program.layout.grid.stencil.radius

    @property
    def reach(self) -> int:
        """The radius in cells of a whole pass's domain of dependence."""
        return len(self.levels) * self.radius

    @property
    def margin(self) -> int:
        """The columns at each side of a strip that it reads but does not write."""
        return round_up(self.reach, self.program.layout.lanes)

    @property
    def width(self) -> int:
        return WARP * self.program.layout.lanes - 2 * self.margin

    @cached_property
    def prefetch_rows(self) -> int:
        bins = sum(map(self.bins, self._live_rows))
        held = sum(rows * self.bins(version) for version, rows in self._live_rows.items())
        return min((_MOST_IN_RINGS - held) // bins, _PREFETCH_ROWS[-1])

    @property
    def unrolled_rows(self) -> int:
        """Unrolling a queue's whole length spares moves, but a long body stalls and spills."""
        is_lean = len(self.program.scheme.stages) == 1 and not self.program.accumulators
        return 2 * self.radius + 1 if is_lean or self.radius <= 2 else 3

    @property
    def fits(self) -> bool:
        has_room = (
            sum(self.queues.values()) <= _MOST_QUEUED and self.prefetch_rows in _PREFETCH_ROWS
        )
        return has_room and self.width >= 4 * self.margin  # or too much work is redundant

    @property
    def levels(self) -> list[Level]:
        return self._unrolled[0]

    @property
    def outputs(self) -> dict[str, Version]:
        """The version that each field holds at the end of the pass."""
        return self._unrolled[1]

    @cached_property
    def uses(self) -> dict[Version, list[Use]]:
        uses, down = defaultdict(list), self.program.layout.grid.names[0]
        for level in self.levels:

            def note(array: str, shift: Mapping[str, int], level: Level = level) -> str:
                uses[level.inputs[array]].append(Use(level.number, shift.get(down, 0)))
                return ""

            # Generate the code only to see which loads it makes.
            list(Statements(self.program, note).inputs(level.stage))
        for accumulator in self.program.accumulators:  # updated once a pass, from all k values
            history = self.history(accumulator.observable)
            for version in Version(accumulator.name, 0), *history:
                uses[version].append(Use(history[-1].level))
        return dict(uses)

    @cached_property
    def queues(self) -> dict[Version, int]:
        """The rows held in registers: of results, and of input fields that a stencil spans."""
        fields = self.program.scheme.fields
        return {
            version: self._span(version)
            for version, uses in self.uses.items()
            if version.level or (version.array in fields and any(use.down for use in uses))
        }

    @cached_property
    def rings(self) -> dict[Version, int]:
        """The rows of each input's ring buffer."""
        return {version: rows + self.prefetch_rows for version, rows in self._live_rows.items()}

    def history(self, field: str) -> list[Version]:
        """Return a field's version after each step."""
        levels = (level for level in self.levels if any(u.field.name == field for u in level.stage))
        return [Version(field, level.number) for level in levels]

    def bins(self, version: Version) -> int:
        """Return the number of arrays in an input, which is more than one only for a spectrum."""
        return next((a.bins for a in self.program.accumulators if a.name == version.array), 1)

    def lag(self, version: Version) -> int:
        """Return how many rows its newest is behind row r. An input arrives at its first use."""
        if version.level == 0:
            return min(map(self._behind, self.uses[version]))
        return version.level * self.radius

    def age(self, version: Version, use: Use) -> int:
        """Return how many rows before the version's newest the use reads."""
        return self._behind(use) - self.lag(version)

    def halo_rows(self, version: Version) -> int:
        """Return how far outside a strip's own rows an input is needed."""
        return max(abs(u.down) + self.reach - u.level * self.radius for u in self.uses[version])

    @cached_property
    def _unrolled(self) -> tuple[list[Level], dict[str, Version]]:
        scheme, levels = self.program.scheme, list[Level]()
        current = {name: Version(name, 0) for name in (*scheme.fields, *scheme.coefficients)}
        for stage in scheme.stages * self.steps:
            levels.append(Level(len(levels) + 1, stage, dict(current)))
            for update in stage:  # with `into`, the old value becomes the previous time level
                current[update.target.name] = current[update.field.name]
                current[update.field.name] = Version(update.field.name, len(levels))
        return levels, {name: current[name] for name in scheme.fields}

    @cached_property
    def _live_rows(self) -> dict[Version, int]:
        """The rows of each input that levels read from its ring buffer."""
        inputs = (version for version in self.uses if not version.level)
        return {v: 1 if v in self.queues else self._span(v) for v in inputs}

    def _behind(self, use: Use) -> int:
        return use.level * self.radius - use.down

    def _span(self, version: Version) -> int:
        return max(self.age(version, use) for use in self.uses[version]) + 1


@dataclass(frozen=True)
class Tiling:
    """Divides a batch of grids between the pipeline and the single-step kernel."""

    interior: tuple[range, range]  # the cells that the pipeline sweeps
    is_recomputed: Array  # (shot, row, column) of tiles
    is_overlap: Array

    @classmethod
    def of(cls, pipeline: Pipeline, shots: int, sources: Array, receivers: Array) -> "Tiling":
        """`sources` and `receivers` are the offsets of the vectors that those touch."""
        layout = pipeline.program.layout
        spread = pipeline.reach - pipeline.radius  # how far an error of the first level travels
        size = np.array([TILE[0], TILE[1] * layout.lanes])
        around = -(-spread // size)

        def tiles_at(offsets: Array) -> Array:
            shot, offset = np.divmod(offsets, layout.size)
            row, column = np.divmod(offset - layout.origin, layout.strides[0])
            mask = np.zeros((shots, *-(-np.array(layout.cells) // size)), bool)
            mask[shot, row // size[0], column // size[1]] = True
            return mask

        rows, columns = (
            range(-(-(cells.start + spread) // n), (cells.stop - spread) // n)
            for cells, n in zip(map(layout.interior, (0, 1)), size.tolist(), strict=True)
        )
        recomputed = _dilated(tiles_at(sources), around) | tiles_at(receivers)
        outside = np.ones(recomputed.shape[1:], bool)
        outside[np.ix_(rows, columns)] = False
        recomputed |= outside
        down, across = (
            range(tiles.start * n, max(tiles.start, tiles.stop) * n)
            for tiles, n in zip((rows, columns), size.tolist(), strict=True)
        )
        return cls((down, across), recomputed, _dilated(recomputed, around) & ~recomputed)

    def lists(self, most: int) -> Iterator[tuple[Array, int]]:
        """Yield lists of about `most` tiles, in whole shots, and how many are recomputed."""
        shots, per_shot = len(self.is_recomputed), self.is_recomputed[0].size
        count = math.ceil(np.count_nonzero(self.is_recomputed | self.is_overlap) / most)
        for part in np.array_split(np.arange(shots), min(count, shots)):
            recomputed, overlap = (
                np.flatnonzero(m[part]) for m in (self.is_recomputed, self.is_overlap)
            )
            yield (
                (part[0] * per_shot + np.r_[recomputed, overlap]).astype(np.int32),
                len(recomputed),
            )


def _dilated(mask: Array, by: Array) -> Array:
    mask = mask.copy()
    for lines, count in zip((mask, mask.swapaxes(1, 2)), by, strict=True):
        for _ in range(count):
            lines[:, 1:] |= lines[:, :-1]
            lines[:, :-1] |= lines[:, 1:]
    return mask
