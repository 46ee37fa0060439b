"""A scheme on a memory layout: everything that determines the source of its kernels."""

import math
from dataclasses import dataclass
from functools import cached_property

from wavesim.arrays import round_up
from wavesim.codegen.layout import MASK_VECTORS, Layout
from wavesim.physics import boundaries, pml, supergrid, terms
from wavesim.physics.equations import Equation
from wavesim.physics.terms import Coefficient, Derivative, Field, Interpolation, Scheme

MOST_STEPS = 256  # in one call of the kernels
STATES = "coupling_states"  # the name of their array, which checkpoints store
_MASK_BYTES = 20  # for each word of the point bitmask: any_points and a PointMask


@dataclass(frozen=True)
class Accumulator:
    """The running sums of one map of one observable."""

    name: str  # of its array, which checkpoints store
    kind: str  # that of the map, or "mean" for an exposure
    observable: str  # or exposure
    bins: int
    column: int  # of its first bin in the table of weights
    cells: tuple[range, ...]


@dataclass(frozen=True)
class CutProgram:
    """The form of the cut cells' tables. Only its first two members affect the source."""

    slots: tuple[Coefficient | Derivative, ...]  # what the table holds for each vector
    coupled: tuple[str, ...]  # the fields to which the coupling adds a source term
    vectors: int
    stencils: int
    states: int


@dataclass(frozen=True)
class Program:
    equation: Equation
    scheme: Scheme
    layout: Layout
    uniform: frozenset[str]  # the coefficients that are one number
    sampled: tuple[str, ...] = ()  # the fields that receivers read
    accumulators: tuple[Accumulator, ...] = ()
    steps_per_pass: int = 0  # with temporal blocking, or else zero
    cut: CutProgram | None = None

    def __post_init__(self) -> None:
        for leaf in terms.leaves(self.scheme.updates):
            closed = any(map(self._has_closure, terms.stencil_axes(leaf)))
            if closed and not (isinstance(leaf, Derivative) and leaf.staggered):
                raise ValueError(f"a solid's boundary has no SBP closure for {leaf}")

    @cached_property
    def numbers(self) -> tuple[float, ...]:
        """The stencil weights and the terms' factors, which kernels take as arguments.

        So fitted weights and unequal spacings need no new kernel. The count is even, for alignment.
        """
        stencil = self.layout.grid.stencil
        weights = [w for d in self.scheme.derivatives for w in self.weights(d)]
        weights += [] if stencil.staggered else stencil.centred_first  # for the PML
        if any(isinstance(x, Interpolation) for x in terms.leaves(self.scheme.updates)):
            weights += stencil.midpoint
        factors = [term.factor for term in terms.all_terms(self.scheme.updates)]
        found = tuple(dict.fromkeys([*weights, *(f for f in factors if f not in (1, -1, 2))]))
        return found + (0.0,) * (len(found) % 2)

    def weights(self, derivative: Derivative) -> list[float]:
        stencil = self.layout.grid.stencil
        if derivative.order == 2:
            return stencil.rounded_second(self.layout.dtype)
        return stencil.centred_first if derivative.centred else stencil.staggered_first

    def axis_of(self, derivative: Derivative) -> int:
        return self.layout.grid.names.index(derivative.axis)

    def convolutions(self, derivative: Derivative) -> list[pml.Convolution]:
        axis = self.layout.grid[derivative.axis]
        has_pml = any(axis.absorbing) and not axis.has_supergrid
        return pml.convolutions(derivative) if has_pml else []

    def dissipations(self, number: int) -> dict[str, Field]:
        """Return the dissipation arrays of an axis's supergrid layers, each with its field."""
        axis, fields = self.layout.grid.axes[number], self.scheme.fields.values()
        damped = (field for field in fields if field.half_step and axis.has_supergrid)
        return {supergrid.dissipation_name(field, axis.name): field for field in damped}

    def reads_corners(self, field: Field) -> bool:
        """Return whether a stencil reaches diagonally, so that the halo's corners are needed."""
        leaves = terms.leaves(self.scheme.updates)
        return any(leaf.field == field and len(terms.stencil_axes(leaf)) > 1 for leaf in leaves)

    @cached_property
    def memories(self) -> dict[str, int]:
        """The memory variables of the absorbing layers, with the axis of each."""
        axes = range(len(self.layout.grid.axes))
        return {name: axis for axis in axes for name in self.dissipations(axis)} | {
            convolution.memory: self.axis_of(derivative)
            for derivative in self.scheme.derivatives
            for convolution in self.convolutions(derivative)
        }

    @cached_property
    def profiles(self) -> dict[int, str]:
        """The name of the table of constants, for each axis that has absorbing layers."""
        return {axis: f"{self.layout.grid.names[axis]}_profiles" for axis in self.memories.values()}

    @property
    def volumes(self) -> list[str]:
        """The name of each axis's table of quadrature weights, as (staggered, cell)."""
        return [f"{name}_volumes" for name in self.layout.grid.names]

    @cached_property
    def closures(self) -> dict[Derivative, str]:
        """The name of the table of SBP weights, for each derivative that has one."""
        closed = (d for d in self.scheme.derivatives if self._has_closure(d.axis))
        return {d: f"{d.field.name}_{d.axis}_closure" for d in closed}

    def stored_cells(self, accumulator: Accumulator) -> tuple[range, ...]:
        """Return the cells that its array holds: whole vectors, if a stage fills it."""
        if not self.scheme.is_nodal(accumulator.observable):
            return accumulator.cells
        (*leading, row), lanes = accumulator.cells, self.layout.lanes
        return *leading, range(row[0] // lanes * lanes, round_up(row[-1] + 1, lanes))

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of all arrays that stay on the device from one batch of shots to the next."""
        layout, scheme, stencil = self.layout, self.scheme, self.layout.grid.stencil
        lengths = [round_up(count, layout.lanes) for count in layout.cells]
        inputs = boundaries.closure_rows(stencil) + stencil.radius
        per_shot = {
            **dict.fromkeys(scheme.fields, (layout.size,)),
            **{name: layout.layers(axis).shape for name, axis in self.memories.items()},
            **{a.name: (a.bins, *map(len, self.stored_cells(a))) for a in self.accumulators},
        }
        tables: dict[str, tuple[int, ...]] = {}
        if cut := self.cut:
            tables["cut_values"] = cut.vectors, len(cut.slots), layout.lanes
            tables["cut_stencils"] = cut.stencils, stencil.order
        if cut and cut.coupled:
            per_shot[STATES] = (cut.states,)
            per_shot["coupled"] = (cut.vectors * len(cut.coupled) * layout.lanes + cut.states,)
        return {
            **{name: (layout.shots, *shape) for name, shape in per_shot.items()},
            **{c: (1, 1 if c in self.uniform else layout.size) for c in scheme.coefficients},
            **{name: (2, self._rows(axis), lengths[axis]) for axis, name in self.profiles.items()},
            **{name: (2, inputs, lengths[self.axis_of(d)]) for d, name in self.closures.items()},
            **{name: (2, length) for name, length in zip(self.volumes, lengths, strict=True)},
            **tables,
            # A row for each step, and one more that stays zero.
            "map_weights": (MOST_STEPS + 1, sum(a.bins for a in self.accumulators) or 1),
        }

    @property
    def state(self) -> list[str]:
        """The arrays that a step changes."""
        coupling = [name for name in (STATES, "coupled") if name in self.shapes]
        return [
            *self.scheme.fields,
            *self.memories,
            *(a.name for a in self.accumulators),
            *coupling,
        ]

    @property
    def mask_words(self) -> int:
        """The length of the point bitmask, which covers the shots' fields and then their states."""
        values = self.layout.size + (self.cut.states if self.cut else 0)
        return self.layout.shots * values // (self.layout.lanes * MASK_VECTORS) + 1

    @property
    def double_buffered(self) -> list[str]:
        """The arrays that temporal blocking reads from one buffer and writes to another."""
        return list(self.scheme.fields) if self.steps_per_pass else []

    def bytes_of(self, *names: str) -> int:
        return self.layout.dtype.itemsize * sum(math.prod(self.shapes[name]) for name in names)

    @property
    def bytes(self) -> int:
        masks = _MASK_BYTES * self.mask_words
        return self.bytes_of(*self.shapes, *self.double_buffered) + masks

    def bytes_with(self, shots: int) -> int:
        """Return the bytes that single steps of so many shots of the batch touch."""
        state = self.bytes_of(*self.state)
        return self.bytes_of(*self.shapes) - state + state // self.layout.shots * shots

    def _rows(self, axis: int) -> int:
        return len(supergrid.ROWS if self.layout.grid.axes[axis].has_supergrid else pml.ROWS)

    def _has_closure(self, axis: str) -> bool:
        return any(boundaries.has_closure(self.layout.grid[axis], self.layout.grid.stencil))
