"""Several stages in one pass over the memory of a 2D grid: a time block.

A warp streams down a strip of columns. Each stage of each step is a *level*, which works a
stencil's radius behind the one before. What a level makes waits in registers for those that read
it, and neighbours in the row come from the neighbouring threads. The inputs arrive early, in
rings of shared memory. So only the first values are read from memory, and only the last written.

The arithmetic is that of `statements.py`, far from any face or source. See `pipeline.cu`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from wavesim.arrays import round_up
from wavesim.kernels import emitter
from wavesim.kernels.program import Program
from wavesim.kernels.statements import Statements, block, name_of
from wavesim.physics.terms import Drive, Stage, operands_of

WARP = 32
EARLY = 3  # rows that are asked for before they are needed, where there is room

# Of vectors that a thread may hold in registers and in shared memory. With more, too few warps
# would be left to cover the memory's delay.
_MOST_QUEUED, _MOST_IN_RINGS = 44, 56


class _Version(NamedTuple):
    array: str
    level: int  # that made it; zero for an input

    def __str__(self) -> str:
        return f"{self.array}_{self.level}"


class _Use(NamedTuple):
    level: int
    down: int  # rows from the cell that is being made
    across: int


class _Level(NamedTuple):
    number: int
    step: int
    stage: Stage
    sees: Mapping[str, _Version]


def steps_per_pass(program: Program) -> int:
    """As many as fit. Zero if this program has no time blocks."""
    layout, equation = program.layout, program.equation
    if len(layout.cells) != 2 or layout.grid.radius > layout.lanes:
        return 0
    if not all(equation.is_stored(each.field) for each in program.sums):
        return 0
    swaps = any(update.into for update in equation.updates)  # which must come out even
    return next((n for n in ((4, 2) if swaps else (4, 2, 1)) if Pipeline(program, n).fits), 0)


@dataclass(frozen=True)
class Pipeline:
    program: Program
    steps: int

    @property
    def reach(self) -> int:
        """In cells, of a whole pass."""
        return self.steps * len(self.program.equation.stages) * self._radius

    @property
    def margin(self) -> int:
        """The columns at each side of a strip that it reads, but does not make."""
        return round_up(self.reach, self.program.layout.lanes)

    @property
    def width(self) -> int:
        return WARP * self.program.layout.lanes - 2 * self.margin

    @property
    def early(self) -> int:
        return min((_MOST_IN_RINGS - sum(self._arrived.values())) // len(self._arrived), EARLY)

    @property
    def fits(self) -> bool:
        queued = sum(self._queues.values())
        return queued <= _MOST_QUEUED and self.early > 0 and self.width >= 4 * self.margin

    def source(self) -> str:
        rings = (f"__shared__ Vec {v}_ring[{rows}][WARP];" for v, rows in self._rings.items())
        queues = (f"Vec {version}[{rows}];" for version, rows in self._queues.items())
        place = "const Strip s, const int n"
        advance = [*self._intake(), *(self._level(level) for level in self._levels[0])]
        return "\n".join(
            [
                *rings,
                block("struct Queues", queues) + ";",
                block(f"INLINE void request(const Arrays a, {place})", self._requests()),
                block(
                    f"INLINE void advance(Queues &q, const Arrays a, const Arrays b, {place})",
                    advance,
                ),
            ]
        )

    @property
    def _radius(self) -> int:
        return self.program.layout.grid.radius

    @cached_property
    def _levels(self) -> tuple[list[_Level], dict[str, _Version]]:
        """And the versions that the fields have after the last."""
        equation, levels = self.program.equation, list[_Level]()
        current = {name: _Version(name, 0) for name in (*equation.fields, *equation.coefficients)}
        for step in range(self.steps):
            for stage in equation.stages:
                levels.append(_Level(len(levels) + 1, step, stage, dict(current)))
                for update in stage:
                    current[update.target] = current[update.field]
                    current[update.field] = _Version(update.field, len(levels))
        return levels, {name: current[name] for name in equation.fields}

    @cached_property
    def _uses(self) -> dict[_Version, list[_Use]]:
        uses = defaultdict(list)
        for level in self._levels[0]:

            def note(array: str, shift: Mapping[str, int], level: _Level = level) -> str:
                uses[level.sees[array]].append(self._use(level, shift))
                return ""

            list(Statements(self.program, note).inputs(level.stage))
        return dict(uses)

    def _use(self, level: _Level, shift: Mapping[str, int]) -> _Use:
        return _Use(level.number, *(shift.get(name, 0) for name in self.program.layout.grid.names))

    def _behind(self, use: _Use) -> int:
        """How far the row that it reads is behind row n of the stream."""
        return use.level * self._radius - use.down

    def _newest(self, version: _Version) -> int:
        """The same of the newest row that is held. An input comes no earlier than it must."""
        return version.level * self._radius or min(map(self._behind, self._uses[version]))

    def _span(self, version: _Version) -> int:
        return max(map(self._behind, self._uses[version])) - self._newest(version) + 1

    @cached_property
    def _queues(self) -> dict[_Version, int]:
        """The rows in registers: of what levels make, and of fields with a slope down the rows."""
        fields = self.program.equation.fields
        return {
            version: self._span(version)
            for version, uses in self._uses.items()
            if version.level or (version.array in fields and any(use.down for use in uses))
        }

    @cached_property
    def _arrived(self) -> dict[_Version, int]:
        """The rows of each input that are read from its ring."""
        inputs = (version for version in self._uses if not version.level)
        return {v: 1 if v in self._queues else self._span(v) for v in inputs}

    @cached_property
    def _rings(self) -> dict[_Version, int]:
        return {version: rows + self.early for version, rows in self._arrived.items()}

    def _slot(self, version: _Version, age: int) -> str:
        rows = self._rings[version]
        return f"{version}_ring[(n + {-age % rows}u) % {rows}][threadIdx.x]"

    def _requests(self) -> Iterator[str]:
        """Each input is wanted only as far beyond the strip's rows as the later levels reach."""
        for version in self._rings:
            beyond = max(
                abs(u.down) + self.reach - u.level * self._radius for u in self._uses[version]
            )
            is_field = version.array in self.program.equation.fields
            first = f"a.{version.array} + s.{'in_field' if is_field else 'in_model'}"
            row = f"n - {self._newest(version)}"
            yield f"fetch({self._slot(version, 0)}, {first}, s, {row}, {beyond});"

    def _intake(self) -> Iterator[str]:
        return (f"push(q.{v}, {self._slot(v, 0)});" for v in self._rings if v in self._queues)

    def _level(self, level: _Level) -> str:
        rows: dict[tuple[_Version, int], list[int]] = defaultdict(list)

        def read(array: str, shift: Mapping[str, int]) -> str:
            version, use = level.sees[array], self._use(level, shift)
            age = self._behind(use) - self._newest(version)
            rows[version, age].append(use.across)
            return f"{version}_{age}.shifted({use.across})"

        statements = Statements(self.program, read)
        lines = list(statements.inputs(level.stage))
        for (version, age), shifts in rows.items():
            held = f"q.{version}[{age}]" if version in self._queues else self._slot(version, age)
            left, right = max(-min(shifts), 0), max(*shifts, 0)
            lines.insert(0, f"const Row<{left}, {right}> {version}_{age}({held});")
        drives = (each for each in operands_of(level.stage) if isinstance(each, Drive))
        lines += [f"const Vec {name_of(each)} = UNDRIVEN;" for each in drives]
        lines += [line for update in level.stage for line in statements.result(update)]

        row, stores, folds = f"n - {level.number * self._radius}", list[str](), list[str]()
        for update in level.stage:
            made, value = _Version(update.field, level.number), f"{update.field}_next"
            lines += [f"push(q.{made}, {value});"] * (made in self._queues)
            names = (name for name, last in self._levels[1].items() if last == made)
            stores += [f"store(b.{name} + s.in_field + rows({row}), {value});" for name in names]
            folds += emitter.folds(self.program, update.field)
        if stores:
            lines.append(block(f"if (owns(s, {row}))", stores))
        if folds:
            down, across = self.program.layout.grid.names
            place = f"shot = s.shot, {down} = s.top + {row}, {across} = s.column"
            head = f"const int {place}, step = s.step + {level.step};"
            lines.append(block(f"if (owns(s, {row}) && is_quiet(s, {row}))", [head, *folds]))
        return block("", lines)
