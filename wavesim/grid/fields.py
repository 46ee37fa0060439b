"""Allocates a program's arrays on the device, and puts values into them."""

import itertools
import math
import weakref
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from wavesim.arrays import Array, DeviceArray, along
from wavesim.backends.base import Backend, upload
from wavesim.codegen import structs
from wavesim.codegen.program import STATES
from wavesim.distributed import planes_of
from wavesim.grid.cut.device import CutArrays
from wavesim.grid.halo import Halo
from wavesim.grid.plan import GridPlan
from wavesim.physics import boundaries, pml, supergrid
from wavesim.physics.interpolation import RADIUS, Interpolator
from wavesim.physics.terms import Field, InverseMean, coefficients
from wavesim.split import Span, indices_within

# In bytes. Each array starts further into a page, so that they do not compete for cache sets.
_PAGE, _SKEW = 4096, 384


class Fields:
    """`arrays` has each array under its present name, which swaps with another's as steps go by."""

    def __init__(self, plan: GridPlan, backend: Backend) -> None:
        program, grid = plan.program, plan.program.layout.grid
        self._backend, self._program, self._layout = backend, program, program.layout
        self._starts = itertools.count(0, _SKEW)
        self.arrays = {name: self._zeros(shape) for name, shape in program.shapes.items()}
        self._second = {name: self._zeros(program.shapes[name]) for name in program.double_buffered}
        self._partners = program.scheme.partners
        self._buffer = self._parity = 0  # the swaps of the buffers and partners since the packing
        for number, name in program.profiles.items():
            profiles = supergrid.profiles if grid.axes[number].has_supergrid else pml.profiles
            self._set_table(name, profiles(grid.axes[number], plan.pml_speed, plan.dt))
        for d, name in program.closures.items():
            self._set_table(name, boundaries.closure_table(grid[d.axis], grid.stencil, d.field))
        for axis, name in zip(grid.axes, program.volumes, strict=True):
            for staggered, table in zip((False, True), self.arrays[name], strict=True):
                weights = boundaries.quadrature_weights(axis, grid.stencil, staggered)
                upload(backend, table[: len(weights)], weights)
        fields = weakref.proxy(self)  # a cycle would keep the arrays after their run
        self.halo = Halo(plan, backend, lambda: fields.arrays)
        for name, values in plan.coefficients.items():
            self._set_coefficient(name, values)
        setting = program, backend, self.arrays, plan.split
        sampler = plan.weigher.sampler
        self.cut = CutArrays(plan.cut, sampler, *setting) if plan.cut and sampler else None

    def nodes(self, name: str) -> DeviceArray:
        return self._layout.nodes_of(self.arrays[name])

    def set_struct_members(self, members: Mapping[str, object]) -> None:
        """Build the kernels' Arrays struct for every naming of the arrays, with these additions."""
        members = {**members, **(self.cut.struct_members if self.cut else {})}
        first, second = (
            {name: self._backend.address(array) for name, array in arrays.items()}
            for arrays in (self.arrays, self._second)
        )
        self._structs = structs.pack_arrays(self._program, first, second, **members)
        self._buffer = self._parity = 0

    @property
    def structs(self) -> Array:
        """The Arrays structs, as (this or the other buffer, even or odd step from now)."""
        return self._structs[:: 1 - 2 * self._buffer, :: 1 - 2 * self._parity]

    def swap_time_levels(self, steps: int) -> None:
        """Follow the kernels' swaps: each pass swaps the buffers, and each step the partners."""
        if self._second and steps // self._program.steps_per_pass % 2:
            first = {name: self.arrays[name] for name in self._second}
            self.arrays = self.arrays | self._second
            self._second = first
            self._buffer = 1 - self._buffer
        if steps % 2 and self._partners:
            self.arrays, self._parity = self._swapped(self.arrays), 1 - self._parity
            self._second = self._second and self._swapped(self._second)

    def state(self) -> dict[str, tuple[DeviceArray, Span | None]]:
        """Return views without halos or padding, so that a checkpoint suits any back end."""
        layout, parts = self._layout, dict[str, tuple[DeviceArray, Span | None]]()
        for name in self._program.scheme.fields:
            parts[name] = (
                layout.cells_of(self.arrays[name]),
                Span(1, layout.planes, layout.cells[0]),
            )
        for name, axis in self._program.memories.items():
            for side, layer in layout.layers_of(self.arrays[name], axis).items():
                parts[f"{name}_{side}"] = layer
        if STATES in self.arrays and self.arrays[STATES].size:
            parts[STATES] = self.arrays[STATES], None
        return parts

    def set_initial(self, values: Mapping[str, DeviceArray]) -> None:
        """Set fields that are zero from values on the nodes, by the names of `Scheme.initial`."""
        done = set()
        for name, nodal in values.items():
            for term in self._program.scheme.initial[name].terms:
                field = term.leaves[0].field
                if field.position:
                    moved, cells = self._to_position(nodal, field)
                    target = self._layout.cells_of(self.arrays[field.name])[:, *cells]
                else:
                    moved = planes_of(nodal, self._layout.node_planes)
                    target = self.nodes(field.name)
                if field in done:
                    target += term.factor * self._backend.xp.asarray(moved)
                else:
                    upload(self._backend, target, moved)
                    if term.factor != 1:  # on a GPU, even a factor of one would flush denormals
                        target *= term.factor
                done.add(field)
        if self.cut and done:
            self.cut.distribute()
        for field in done:
            self.fill_halo(field)
        if done:
            self.halo.refresh()

    def fill_halo(self, field: Field) -> None:
        """Apply the boundary conditions to values that no kernel has written."""
        layout, radius = self._layout, self._layout.grid.stencil.radius
        whole = layout.with_halo(self.arrays[field.name])
        held = [layout.planes, *map(range, layout.cells[1:])]
        zeros = [layout.halo - layout.planes.start, *[radius] * (len(held) - 1)]  # where cell 0 is
        for number, axis in enumerate(layout.grid.axes):
            for cell in (k for k in boundaries.dirichlet_nodes(axis, field) if k in held[number]):
                whole[along(number + 1, zeros[number] + cell)] = 0
        for number, zero in enumerate(zeros):
            for g in (g for g in layout.ghost_cells(number, field) if g.first in held[number]):
                start = zero + min(g.pivot + g.direction * cell for cell in (g.first, g.last))
                cells = whole[along(number + 1, slice(zero + g.first, zero + g.last + 1))]
                ghosts = g.sign * cells[along(number + 1, slice(None, None, g.direction))]
                whole[along(number + 1, slice(start, start + radius))] = ghosts

    def _to_position(self, nodal: DeviceArray, field: Field) -> tuple[DeviceArray, list[slice]]:
        """Interpolate from the nodes to a staggered field's positions, and return those too.

        The edge values reach as far into the layers as an interpolation back to the nodes reads.
        """
        layout, grid, xp = self._layout, self._layout.grid, self._backend.xp
        on_nodes, window, taps = Interpolator(grid, replace(field, position="")), [], {}
        for number, axis in enumerate(grid.axes):
            first, stop = axis.absorbing[0], axis.absorbing[0] + axis.nodes
            if is_staggered := axis.name in field.position:
                first, stop = max(first - RADIUS, 0), min(stop - 1 + RADIUS, axis.count(True))
            held = range(axis.cells) if number else layout.planes
            own = indices_within(held, range(first, stop))
            window.append(slice(own.start, own.stop))
            if is_staggered:
                midpoints = np.array(held[window[-1]]) - axis.absorbing[0] + 0.5
                cells, weights = on_nodes.along(axis.name, axis.origin + axis.spacing * midpoints)
                taps[number] = np.clip(cells - axis.absorbing[0], 0, axis.nodes - 1).T, weights.T
        needed: Array | range = layout.node_planes
        if 0 in taps:
            needed = np.unique(taps[0][0])
            taps[0] = needed.searchsorted(taps[0][0]), taps[0][1]
        values = xp.asarray(planes_of(nodal, needed), layout.dtype)
        values = xp.broadcast_to(values, (len(needed), *grid.shape[1:]))
        for number, (nodes, weights) in taps.items():
            lines, by = values.swapaxes(number, -1), xp.asarray(weights, layout.dtype)
            terms = (lines[..., k] * w for k, w in zip(xp.asarray(nodes), by, strict=True))
            values = xp.asarray(sum(terms)).swapaxes(number, -1)
        return values * self._can_change(field, window), window

    def _can_change(self, field: Field, window: list[slice]) -> DeviceArray:
        """Return a mask that is false where a field must stay zero, as shear stress in a fluid."""
        updates = [
            update
            for update in self._program.scheme.updates
            if update.field.position == field.position
        ]
        mask, names = True, self._layout.grid.names
        for mean in (c for c in coefficients(updates) if isinstance(c, InverseMean)):
            finite = self._backend.xp.isfinite(self.arrays[mean.name])
            if mean.name not in self._program.uniform:
                padded = self._layout.with_halo(finite)[0]
                for name in mean.position:
                    padded &= self._backend.xp.roll(padded, -1, names.index(name))
                finite = self._layout.cells_of(finite)[0][*window]
            mask = finite & mask
        return mask

    def _swapped(self, arrays: dict[str, DeviceArray]) -> dict[str, DeviceArray]:
        return {name: arrays[self._partners.get(name, name)] for name in arrays}

    def _set_table(self, name: str, table: Array) -> None:
        upload(self._backend, self.arrays[name][..., : table.shape[-1]], table)

    def _set_coefficient(self, name: str, values: Array) -> None:
        """Upload a coefficient, and extend its edge values through the absorbing layers."""
        if name in self._program.uniform:
            self.arrays[name].fill(values.item())
            return
        layout, grid = self._layout, self._layout.grid
        inverted = name in self._program.scheme.inverted
        self.arrays[name].fill(np.inf if inverted else 0)  # so it has no effect in the halo
        cells, with_nodes = layout.cells_of(self.arrays[name])[0], layout.planes_with_nodes
        lateral = [slice(a.absorbing[0], a.absorbing[0] + a.nodes) for a in grid.axes[1:]]
        for planes, nodes in (
            (slice(with_nodes.start), range(1)),
            (with_nodes, layout.node_planes),
            (slice(with_nodes.stop, None), range(grid.shape[0])[-1:]),
        ):
            upload(self._backend, cells[planes, *lateral], planes_of(values, nodes))
        for number, span in enumerate(lateral, 1):
            first, last = span.start, span.stop - 1
            for layer, node in (slice(first), first), (slice(last + 1, None), last):
                cells[along(number, layer)] = cells[along(number, slice(node, node + 1))].copy()
        if inverted:  # its means reach across periodic boundaries, and into the next slab
            self.fill_halo(Field(name, "", dict.fromkeys(grid.names, (0, 0))))
            self.halo.refresh([name])

    def _zeros(self, shape: tuple[int, ...]) -> DeviceArray:
        size, itemsize = math.prod(shape), self._layout.dtype.itemsize
        padded = self._backend.xp.zeros(size + _PAGE // itemsize, self._layout.dtype)
        start = (next(self._starts) - self._backend.address(padded)) % _PAGE // itemsize
        return padded[start : start + size].reshape(shape)
