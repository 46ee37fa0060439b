"""Writes the statements that update one vector of cells. Every device runs these same ones.

A translation unit is: constants, the device's vector type, `common.h`, the statements, and the
device's skeleton. Only numbers and the names of wavesim's own equations get into the text.
"""

from collections.abc import Iterable, Iterator
from importlib.resources import files
from textwrap import indent

from wavesim.kernels.layout import MARK_VECTORS, strides_of
from wavesim.kernels.program import Program, Sums
from wavesim.physics import absorbing, stencils
from wavesim.physics.terms import (
    Derivative,
    Drive,
    Operand,
    Stage,
    Term,
    Update,
    Value,
    operands_of,
    terms_of,
)


def source(program: Program, device: str, constants: dict[str, int]) -> str:
    """The whole text for "cpu" or "cuda". `constants` are those that its skeleton asks for."""
    vector, skeleton = {"cpu": ("cpu.h", "cpu.c"), "cuda": ("cuda.h", "cuda.cu")}[device]
    emitter = _Emitter(program)
    defines = (f"#define {k} {value}" for k, value in (emitter.constants() | constants).items())
    stages = (emitter.stage(*numbered) for numbered in enumerate(program.equation.stages))
    return "\n".join([*defines, _read(vector), _read("common.h"), *stages, _read(skeleton)])


def _read(name: str) -> str:
    return files("wavesim.kernels").joinpath(name).read_text()


class _Emitter:
    def __init__(self, program: Program) -> None:
        self.program, self.layout, self.equation = program, program.layout, program.equation
        self.names = self.layout.grid.names
        self.last = len(self.names) - 1

    def constants(self) -> dict[str, object]:
        """Skeletons always see three axes. A grid with fewer lacks the leading ones."""
        layout, missing = self.layout, 3 - len(self.names)
        cells = (1,) * missing + layout.cells
        interior = [range(1)] * missing + [layout.interior(a) for a in range(len(self.names))]
        stages = range(len(self.equation.stages))
        return {
            "real": "float" if layout.dtype.itemsize == 4 else "double",
            "LANES": layout.lanes,
            "MARK_VECTORS": MARK_VECTORS,
            "ARRAYS": ", ".join(f"*{name}" for name in self.program.shapes),
            "EACH_STAGE(DO)": " ".join(f"DO({stage})" for stage in stages),
            **{f"CELLS{axis}": count for axis, count in enumerate(cells)},
            **{f"INTERIOR_START{axis}": each.start for axis, each in enumerate(interior)},
            **{f"INTERIOR_STOP{axis}": each.stop for axis, each in enumerate(interior)},
        }

    def stage(self, number: int, stage: Stage) -> str:
        """The constant `edge` is false where layers, images and partial vectors can be left out."""
        indices = ["i0", "i1"][: 3 - len(self.names)] + list(self.names)
        parameters = ", ".join(f"const int {index}" for index in (*indices, "step", "edge"))
        operands = operands_of(stage)
        lines = [
            f"const offset at = {self.layout.origin}LL + {_dot(self.names, self.layout.strides)};",
            *(
                self._prefetch(o)
                for o in operands
                if isinstance(o, Derivative) and self.program.filters(o)
            ),
            "const Marks marks = marks_at(a, at);",
        ]
        for name in dict.fromkeys(t.coefficient for t in terms_of(stage) if t.coefficient):
            value = f"splat(*a.{name})" if name in self.program.uniform else f"load(a.{name} + at)"
            lines.append(f"const Vec {name} = {value};")
        # Plain loads come first, so that they are under way before the first branch.
        for kind in (Value, Derivative, Drive):
            lines += [line for o in operands if isinstance(o, kind) for line in self._operand(o)]
        lines += [line for update in stage for line in self._sum(update)]
        lines += [line for update in stage for line in self._store(update)]
        return _block(f"INLINE void stage{number}(const Arrays a, {parameters})", lines) + "\n"

    def _operand(self, operand: Operand) -> Iterator[str]:
        name = _name(operand)
        if isinstance(operand, Value):
            yield f"const Vec {name} = load(a.{operand.field} + at);"
        elif isinstance(operand, Drive):
            kind = self.equation.drives.index(operand.kind)
            yield f"const Vec {name} = drive(a, marks, at, step, {kind});"
        else:
            yield from self._derivative(operand)
            if self.program.filters(operand):
                yield self._stretch(operand)

    def _derivative(self, derivative: Derivative) -> Iterator[str]:
        name, axis, radius = (
            _name(derivative),
            self.program.axis_of(derivative),
            self.layout.grid.radius,
        )

        def neighbour(k: int) -> str:
            if axis == self.last:
                return f"load_shifted(a.{derivative.field} + at, {k})"
            return f"load(a.{derivative.field} + at + {k * self.layout.strides[axis]}LL)"

        if derivative.order == 1:
            weights = stencils.first_derivative(radius)
            parts = [f"{neighbour(k)} - {neighbour(-k)}" for k in range(1, radius + 1)]
        else:
            weights = stencils.rounded_second_derivative(radius, self.layout.dtype)
            parts = [
                neighbour(0),
                *(f"{neighbour(k)} + {neighbour(-k)}" for k in range(1, radius + 1)),
            ]
        yield from _accumulate(name, reversed(list(zip(weights, parts, strict=True))))

    def _prefetch(self, derivative: Derivative) -> str:
        """Asks early for the memory variables, whose loads sit behind a branch."""
        filters = self.program.filters(derivative)
        return self._in_slab(
            derivative, [f"prefetch(a.{each.memory} + in_slab);" for each in filters]
        )

    def _stretch(self, derivative: Derivative) -> str:
        name, axis = _name(derivative), self.program.axis_of(derivative)
        table, filters = self.program.profiles[axis], self.program.filters(derivative)

        def profile(row: int) -> str:
            address = f"a.{table} + {row * self.program.shapes[table][1]}LL + {derivative.axis}"
            return f"load({address})" if axis == self.last else f"splat(*({address}))"

        lines = [f"Vec {each.memory} = load(a.{each.memory} + in_slab);" for each in filters]
        lines.append(f"const Vec decay = {profile(absorbing.DECAY)};")
        for each in filters:
            if each.input:
                lines += self._derivative(each.input)
            driven = f"{profile(each.profile)} * {_name(each.input or derivative)}"
            lines.append(f"{name} = {name} + filter(&{each.memory}, decay, {driven});")
        lines += [f"store(a.{each.memory} + in_slab, {each.memory});" for each in filters]
        return self._in_slab(derivative, lines)

    def _in_slab(self, derivative: Derivative, lines: list[str]) -> str:
        """Runs `lines` in the layers of the derivative's axis."""
        axis, index = self.program.axis_of(derivative), derivative.axis
        slab, indices = self.layout.slab(axis), list(self.names)
        indices[axis] = f"({index} < {slab.low} ? {index} : {index} - {slab.gap})"
        place = f"const offset in_slab = {_dot(indices, strides_of(slab.shape))};"
        return _block(
            f"if (edge && ({index} < {slab.low} || {index} >= {slab.high}))", [place, *lines]
        )

    def _sum(self, update: Update) -> Iterator[str]:
        """Terms that share a coefficient are added before it multiplies them."""
        groups: dict[str | None, list[Term]] = {}
        for term in update.value.terms:
            groups.setdefault(term.coefficient, []).append(term)
        parts: list[tuple[float | str, str]] = []
        for coefficient, terms in groups.items():
            scaled = [(term.factor, _name(term.operand)) for term in terms]
            if coefficient is None:
                parts += scaled
            else:
                yield from _accumulate(f"{update.field}_by_{coefficient}", scaled)
                parts.append((coefficient, f"{update.field}_by_{coefficient}"))
        yield from _accumulate(f"{update.field}_next", parts)

    def _store(self, update: Update) -> Iterator[str]:
        """Stores a new value, its images in the halo, and a copy for the receivers."""
        value, address = f"{update.field}_next", f"a.{update.target} + at"
        yield f"store_cells({address}, {value}, {self.names[-1]}, edge);"
        for axis, index in enumerate(self.names):
            if not any(
                d.field == update.field and d.axis == index for d in self.equation.derivatives
            ):
                continue
            for image in self.layout.images(axis, self.equation.image_signs):
                function = "image_in_row" if axis == self.last else "image_of_row"
                rule = f"{image.first}, {image.last}, {image.pivot}, {image.direction}"
                stride = "" if axis == self.last else f", {self.layout.strides[axis]}LL"
                signed = value if image.sign > 0 else f"splat(-1) * {value}"
                yield f"if (edge) {function}({address}, {signed}, {index}, {rule}{stride});"
        if update.field in self.equation.units:
            number = list(self.equation.units).index(update.field)
            yield f"tap(a, marks, at, step, {number}, {value});"
        yield from (
            self._fold(each, value) for each in self.program.sums if each.field == update.field
        )

    def _fold(self, sums: Sums, value: str) -> str:
        """Takes a new value into a map. Its weights are zero at the steps that it leaves out."""
        stored, columns = self.program.stored(sums), self.program.shapes["map_weights"][1]
        plane, *strides = strides_of(self.program.shapes[sums.name])
        pairs = list(zip(self.names, stored, strict=True))
        inside = [
            f"{i} >= {r.start} && {i} < {r.stop} && ({i} - {r.start}) % {r.step} == 0"
            for i, r in pairs
        ]
        place = _dot((f"({i} - {r.start}) / {r.step}" for i, r in pairs), strides)
        weights = f"a.map_weights + step * {columns} + {sums.column}"
        arguments = f"a.{sums.name} + {place}, {value}, {weights}, {sums.planes}, {plane}LL"
        return _block(f"if ({' && '.join(inside)})", [f"fold_{sums.kind}({arguments});"])


def _name(operand: Operand) -> str:
    if isinstance(operand, Derivative):
        return f"{operand.field}_{operand.axis * operand.order}"
    return operand.field if isinstance(operand, Value) else f"{operand.kind}_drive"


def _accumulate(name: str, parts: Iterable[tuple[float | str, str]]) -> Iterator[str]:
    """name = Σ factor × value. The order and the fused operations are fixed, and so the bits."""
    for count, (factor, value) in enumerate(parts):
        vector = factor if isinstance(factor, str) else f"splat((real){float(factor)!r})"
        if count == 0:
            yield f"Vec {name} = {value};" if factor == 1 else f"Vec {name} = {vector} * ({value});"
        elif factor in (1, -1):
            yield f"{name} = {name} {'+' if factor == 1 else '-'} ({value});"
        else:
            yield f"{name} = fused({vector}, {value}, {name});"


def _dot(indices: Iterable[str], strides: Iterable[int]) -> str:
    return " + ".join(f"{i} * {stride}LL" for i, stride in zip(indices, strides, strict=True))


def _block(head: str, lines: Iterable[str]) -> str:
    return head + " {\n" + indent("\n".join(lines), "  ") + "\n}"
