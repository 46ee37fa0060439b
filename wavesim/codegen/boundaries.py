"""Generates what a stage does near a boundary: SBP closures, absorbing layers and ghost cells.

stage.py lists the C variables that this code uses, and templates/boundaries.h has its functions.
"""

from collections.abc import Iterator

from wavesim.codegen.layout import strides_of
from wavesim.codegen.statements import Statements, block, dot, name_of
from wavesim.physics import boundaries, pml, supergrid, terms
from wavesim.physics.terms import Derivative, Field, Stage, Update


class BoundaryStatements:
    def __init__(self, statements: Statements, stage: Stage) -> None:
        self._statements, self._stage, self._program = statements, stage, statements.program
        self._layout, self._grid = self._program.layout, self._program.layout.grid
        self._last = len(self._grid.axes) - 1  # the axis along which vectors lie
        self._derivatives = [leaf for leaf in terms.leaves(stage) if isinstance(leaf, Derivative)]

    def prefetches(self) -> Iterator[str]:
        """Prefetch the layers' memory variables, whose loads come late, behind a branch."""
        for axis, _, memories in self._stretched():
            if names := [*memories, *self._subtracted(axis)]:
                yield self._in_layer(axis, [f"prefetch(a.{name} + layer_at);" for name in names])

    def derivatives(self) -> Iterator[str]:
        """Correct the interior derivatives by the SBP closure, and stretch them in the layers."""
        for derivative in self._derivatives:
            if derivative in self._program.closures:
                yield from self._closure(derivative)
        for axis, derivatives, memories in self._stretched():
            lines = [f"Vec {name} = load(a.{name} + layer_at);" for name in memories]
            lines += [line for derivative in derivatives for line in self._stretch(derivative)]
            lines += [f"STORE(a.{name} + layer_at, {name});" for name in memories]
            if self._stage == self._program.scheme.stages[0]:
                for name, field in self._program.dissipations(axis).items():
                    lines.append(f"STORE(a.{name} + layer_at, {self._dissipation(axis, field)});")
            yield self._in_layer(axis, lines)

    def results(self) -> Iterator[str]:
        """Damp the new values in the absorbing layers, and zero those that a boundary fixes."""
        fields = [update.field for update in self._stage]
        for axis in self._program.profiles:
            if lines := [
                f"{field.name}_next = {field.name}_next - LOAD(a.{name} + layer_at);"
                for name, field in self._subtracted(axis).items()
            ]:
                yield self._in_layer(axis, lines)
            if any(side.damping != "none" for side in self._grid.axes[axis].boundaries):
                lines = []
                for field in fields:
                    loss, new = (
                        self._profile(axis, field.position, pml.SPONGE),
                        field.name + "_next",
                    )
                    lines.append(f"{new} = fused({loss}, {new}, {new});")
                yield block(self._if_in_layer(axis), lines)
        for field in fields:
            for number, along in enumerate(self._grid.axes):
                for cell in boundaries.dirichlet_nodes(along, field):
                    lane = cell % self._layout.lanes if number == self._last else 0
                    zero = f"[{lane}] = 0" if number == self._last else " = splat(0)"
                    yield f"if (boundary && {along.name} == {cell - lane}) {field.name}_next{zero};"

    def store(self, update: Update) -> Iterator[str]:
        """Store a new value, and copy it to the ghost cells that some stencil reads."""
        field, last = update.field, self._grid.names[-1]
        counts = {axis.name: axis.count(axis.name in field.position) for axis in self._grid.axes}
        readers = (x for x in terms.leaves(self._program.scheme.updates) if x.field == field)
        read_along = "".join(map(terms.stencil_axes, readers))
        value = {1: f"{field.name}_next", -1: f"splat(-1) * {field.name}_next"}
        # The rows that hold this value: a condition, an address and a sign for each.
        rows, row = [("boundary", f"a.{update.target.name} + at", 1)], f"{last}, {counts[last]}"
        lines = [f"store_cells({rows[0][1]}, {value[1]}, {row}, boundary);"]
        for number, index in enumerate(self._grid.names):
            ghosts = self._layout.ghost_cells(number, field) if index in read_along else []
            for condition, address, sign in rows[
                : None if self._program.reads_corners(field) else 1
            ]:
                for g in ghosts:
                    signed = value[sign * g.sign]
                    if number == self._last:
                        rule = f"{index}, {g.first}, {g.last}, {g.pivot}, {g.direction}"
                        lines.append(
                            f"if ({condition}) ghosts_in_row({address}, {signed}, {rule});"
                        )
                        continue
                    near = f"{condition} && {index} >= {g.first} && {index} <= {g.last}"
                    distance = f"({g.pivot} + {g.direction - 1}LL * {index})"
                    ghost = f"{address} + {dot([distance], [self._layout.strides[number]])}"
                    lines.append(f"if ({near}) store_cells({ghost}, {signed}, {row}, boundary);")
                    rows.append((near, ghost, sign * g.sign))
        # A staggered field has one row fewer than the grid.
        exists = " && ".join(f"{name} < {counts[name]}" for name in field.position if name != last)
        yield from [block(f"if (!boundary || ({exists}))", lines)] if exists else lines

    def _stretched(self) -> Iterator[tuple[int, list[Derivative], list[str]]]:
        """Yield each axis with layers, the derivatives along it, and their PML memory variables."""
        for axis in self._program.profiles:
            along = [d for d in self._derivatives if self._program.axis_of(d) == axis]
            yield axis, along, [c.memory for d in along for c in self._program.convolutions(d)]

    def _subtracted(self, axis: int) -> dict[str, Field]:
        """Return the dissipation arrays of the fields that this stage updates."""
        updated = [update.field for update in self._stage]
        return {
            k: field for k, field in self._program.dissipations(axis).items() if field in updated
        }

    def _dissipation(self, axis: int, field: Field) -> str:
        """Return the call that computes it. A row beyond a narrow halo has no weight."""
        index, address = self._grid.names[axis], f"a.{field.name} + at"

        def shifted(k: int) -> str:
            if axis == self._last:
                return f"load_shifted({address}, {k})"
            exists = f"{index} + {k} >= 0 && {index} + {k} < {self._layout.cells[axis]}"
            row = k if abs(k) <= self._grid.stencil.radius else f"({exists} ? {k} : 0)"
            return f"load({address} + {row} * {self._layout.strides[axis]}LL)"

        values = map(shifted, range(-supergrid.REACH, supergrid.REACH + 1))
        weights = (self._profile(axis, field.position, row) for row in supergrid.DISSIPATION)
        return f"dissipation({', '.join([*values, *weights])})"

    def _closure(self, derivative: Derivative) -> Iterator[str]:
        number, index, name = (
            self._program.axis_of(derivative),
            derivative.axis,
            name_of(derivative),
        )
        axis, stencil, table = (
            self._grid[index],
            self._grid.stencil,
            self._program.closures[derivative],
        )
        (_, inputs, pitch), stride = self._program.shapes[table], self._layout.strides[number]
        rows, unit = (
            boundaries.closure_rows(stencil),
            self._layout.lanes if number == self._last else 1,
        )
        near = (
            f"{index} < {rows}",
            f"{index} + {unit} > {axis.count(index in derivative.position) - rows}",
        )
        first = 0, axis.count(index in derivative.field.position) - inputs
        for side in (side for side in (0, 1) if boundaries.has_closure(axis, stencil)[side]):
            cells = f"a.{derivative.field.name} + at + ({first[side]} - {index}) * {stride}LL"
            call = (
                f"{name}, {cells}, a.{table} + {side * inputs * pitch} + {index}, {inputs}, {pitch}"
            )
            call = f"in_row({call})" if number == self._last else f"across_rows({call}, {stride}LL)"
            yield f"if (boundary && {near[side]}) {name} = closure_{call};"

    def _stretch(self, derivative: Derivative) -> Iterator[str]:
        name, axis = name_of(derivative), self._program.axis_of(derivative)
        if self._grid.axes[axis].has_supergrid:
            phi = self._profile(axis, derivative.position, supergrid.STRETCHING)
            yield f"{name} = {phi} * {name};"
        decay = self._profile(axis, derivative.position, pml.DECAY)
        for convolution in self._program.convolutions(derivative):
            if convolution.input:
                yield from self._statements.derivative(convolution.input)
            gain = self._profile(axis, derivative.position, convolution.gain)
            scaled = f"{gain} * {name_of(convolution.input or derivative)}"
            yield f"{name} = {name} + convolve(&{convolution.memory}, {decay}, {scaled});"

    def _profile(self, axis: int, position: str, row: int) -> str:
        table, index = self._program.profiles[axis], self._grid.names[axis]
        _, rows, length = self._program.shapes[table]
        start = ((index in position) * rows + row) * length
        address = f"a.{table} + {start}LL + {index}"
        return f"load({address})" if axis == self._last else f"splat(*({address}))"

    def _if_in_layer(self, axis: int) -> str:
        layers, index = self._layout.layers(axis), self._grid.names[axis]
        return f"if (boundary && ({index} < {layers.low} || {index} >= {layers.high}))"

    def _in_layer(self, axis: int, lines: list[str]) -> str:
        """Run lines only in the layers, with `layer_at` as the offset of their memory variables."""
        layers, indices = self._layout.layers(axis), [*self._grid.names]
        index = indices[axis]
        indices[axis] = f"({index} < {layers.low} ? {index} : {index} - {layers.gap})"
        if layers.skipped:
            indices[0] = f"({indices[0]} - {layers.skipped})"
        offset = dot(["shot", *indices], strides_of((1, *layers.shape)))
        located = [f"const offset layer_at = {offset};"] * any("layer_at" in line for line in lines)
        return block(self._if_in_layer(axis), [*located, *lines])
