"""Generates the pipeline of temporal blocking, for templates/strips.cu.

Its arithmetic is that of statements.py, without boundaries or sources. In the C code, `s` is the
thread's strip, `n` the row of its stream, `q` its queues, and `a` and `b` the two buffers.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from wavesim.codegen.statements import MapStatements, Statements, block, name_of
from wavesim.codegen.temporal_blocking import Level, Pipeline, Use, Version
from wavesim.physics.terms import SourceTerm, leaves


class Strips:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._program = pipeline, pipeline.program
        self._down, self._across = self._program.layout.grid.names
        self._maps = {
            Version(sums.accumulator.name, 0): sums
            for field in self._program.scheme.fields
            for sums in MapStatements.of_field(self._program, field)
        }

    def source(self) -> str:
        pipeline, place = self._pipeline, "const Strip s, const int n"
        rings = (
            f"__shared__ Vec {version}_ring[{rows}][{pipeline.bins(version)}][WARP];"
            for version, rows in pipeline.rings.items()
        )
        queues = (f"Vec {version}[{rows}];" for version, rows in pipeline.queues.items())
        intake = (
            f"push(q.{v}, {self._slot(v, 0)});" for v in pipeline.rings if v in pipeline.queues
        )
        advance = [*intake, *(block("", self._level(level)) for level in pipeline.levels)]
        return "\n".join(
            [
                *rings,
                block("struct Queues", queues) + ";",
                block(f"INLINE void fetch_row(const Arrays a, {place})", self._fetches()),
                block(
                    f"INLINE void advance(Queues &q, const Arrays a, const Arrays b, {place})",
                    advance,
                ),
            ]
        )

    def _slot(self, version: Version, age: int, index: int = 0) -> str:
        rows = self._pipeline.rings[version]
        return f"{version}_ring[(n + {-age % rows}u) % {rows}][{index}][threadIdx.x]"

    def _fetches(self) -> Iterator[str]:
        for version in self._pipeline.rings:
            row = f"n - {self._pipeline.lag(version)}"
            if sums := self._maps.get(version):
                bins = range(sums.accumulator.bins)
                copies = (
                    f"fetch_if(wanted, {self._slot(version, 0, k)}, "
                    f"{sums.address} + {k * sums.stride}LL);"
                    for k in bins
                )
                wanted = f"const bool wanted = owns(s, {row}) & ({sums.contains});"
                yield block("", [self._cell(row), wanted, *copies])
            else:
                start = "in_field" if version.array in self._program.scheme.fields else "model_at"
                address = f"a.{version.array} + s.{start} + rows(s, {row})"
                wanted = f"needs(s, {row}, {self._pipeline.halo_rows(version)})"
                yield f"fetch_if({wanted}, {self._slot(version, 0)}, {address});"

    def _level(self, level: Level) -> Iterator[str]:
        pipeline, shifts = self._pipeline, defaultdict(list)

        def read(array: str, shift: Mapping[str, int]) -> str:
            version, across = level.inputs[array], shift.get(self._across, 0)
            age = pipeline.age(version, Use(level.number, shift.get(self._down, 0)))
            shifts[version, age].append(across)
            return f"{version}_{age}.shifted({across})"

        statements = Statements(self._program, read)
        inputs = list(statements.inputs(level.stage))
        for (version, age), reach in shifts.items():
            held = f"q.{version}[{age}]" if version in pipeline.queues else self._slot(version, age)
            yield f"const Row<{-min(*reach, 0)}, {max(*reach, 0)}> {version}_{age}({held});"
        yield from inputs
        sources = (leaf for leaf in leaves(level.stage) if isinstance(leaf, SourceTerm))
        yield from (f"const Vec {name_of(leaf)} = NO_SOURCE;" for leaf in sources)
        yield from statements.intermediates(level.stage)

        row = f"n - {level.number * pipeline.radius}"
        for update in level.stage:
            made, value = Version(update.field.name, level.number), f"{update.field.name}_next"
            yield from statements.result(update)
            if made in pipeline.queues:
                yield f"push(q.{made}, {value});"
            for name in (name for name, last in pipeline.outputs.items() if last == made):
                yield f"store_if(owns(s, {row}), b.{name} + s.in_field + rows(s, {row}), {value});"
            for version, sums in self._maps.items():
                if pipeline.history(sums.accumulator.observable)[-1] == made:
                    yield block("", [self._cell(row), *self._accumulate(version, level, row)])

    def _accumulate(self, version: Version, level: Level, row: str) -> Iterator[str]:
        """Add all steps of a row to a map, without a branch."""
        pipeline, sums = self._pipeline, self._maps[version]
        for index in range(sums.accumulator.bins):
            lines = [f"const Vec before = {self._slot(version, 0, index)};", "Vec sum = before;"]
            for step, made in enumerate(pipeline.history(sums.accumulator.observable)):
                value = f"q.{made}[{pipeline.age(made, Use(level.number))}]"
                now = f"s.step + {step}"
                added = sums.accumulated("sum", value, now, index)
                lines.append(f"sum = chosen({sums.includes_step(now)}, {added}, sum);")
            wanted = f"is_final(s, {row}) & ({sums.contains}) & {sums.has_changed}"
            address = f"{sums.address} + {index * sums.stride}LL"
            yield block("", [*lines, f"store_if({wanted}, {address}, sum);"])

    def _cell(self, row: str) -> str:
        return f"const int shot = s.shot, {self._down} = s.top + {row}, {self._across} = s.column;"
