"""The sparse operator that couples a fluid to the solids and walls that it touches.

In a cell that both domains share, the grid's arrays hold the solid's unknowns. The fluid's are
*states* of this operator, as are the memory variables of walls. Before each stage, one sparse
product gives the states' next values, and source terms for the grid's own update.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, Matrix, round_up
from wavesim.codegen.layout import ROW_ALIGNMENT
from wavesim.grid.cut.cells import FLUID, SOLID
from wavesim.grid.cut.lifting import contact_weights
from wavesim.grid.cut.marked import MarkedCells
from wavesim.grid.cut.walls import WallCells
from wavesim.physics import boundaries, pml, supergrid
from wavesim.physics.terms import Derivative, Field, Position, Scheme


@dataclass(frozen=True)
class Coupling:
    """A column is a field and a marked cell, in that order, or after those a state."""

    fields: Sequence[str]
    source_terms: Mapping[str, Matrix]  # by field: (marked cell, column)
    update: Matrix  # (state, column)
    shared: Mapping[Position, tuple[int, Array]]  # the first state, and the marked cell of each
    memories: range  # the states of the PML
    second_stage: int  # the first state that the velocity stage updates
    injection: Matrix  # from a source term at each state to the change of all
    energy: Array  # the weight of each state's square
    planes: Array  # of each state's cell, or -1 for the padding between the kinds of state


@dataclass(frozen=True)
class FluidCoefficients:
    """For each row, in the units of the acoustic scheme; see attenuation.discrete_moduli."""

    bulk: Mapping[str, Array]
    buoyancy: Mapping[str, Array]
    decay: Sequence[float]


def couple(
    marked: MarkedCells,
    scheme: Scheme,
    fluid: FluidCoefficients,
    walls: Sequence[WallCells],
    dt: float,
    speed: float,
) -> Coupling:
    """`speed` is the one that the absorbing layers are tuned for. `walls` are stepped by dt."""
    return _Assembly(marked, scheme, fluid, walls, dt, speed).coupling()


def _scaled(factors: Array | float, matrix: Matrix) -> Matrix:
    scaled = scipy.sparse.csr_array(matrix, copy=True)
    scaled.data *= np.broadcast_to(factors, matrix.shape[:1]).repeat(np.diff(scaled.indptr))
    scaled.eliminate_zeros()
    return scaled


class _Assembly:
    """Each matrix here has a row for every marked cell, though few of them have entries."""

    def __init__(
        self,
        marked: MarkedCells,
        scheme: Scheme,
        fluid: FluidCoefficients,
        walls: Sequence[WallCells],
        dt: float,
        speed: float,
    ) -> None:
        self._marked, self._grid, self._fluid, self._walls = marked, marked.grid, fluid, walls
        grid, (term, *_) = marked.grid, scheme.initial["p"].terms
        self._pressure, self._sign = term.leaves[0].field, term.factor
        self._velocities = {a: scheme.fields[f"v{a}"] for a in grid.names}
        self._relaxing = [f"{self._pressure.name}_relaxing{k}" for k in range(len(fluid.decay))]
        self._fields = [self._pressure.name, *self._relaxing, *(f"v{a}" for a in grid.names)]
        self._profiles = {
            a.name: (supergrid.profiles if a.has_supergrid else pml.profiles)(a, speed, dt)
            for a in grid.axes
            if any(a.absorbing)
        }
        self._live = {p: marked.is_live(FLUID, p) & self._exists(p) for p in ("", *grid.names)}
        for number, axis in enumerate(grid.axes):
            self._live[""] &= ~np.isin(
                marked.cell[number], boundaries.dirichlet_nodes(axis, self._pressure)
            )
        self._shared = {p: live & marked.is_live(SOLID, p) for p, live in self._live.items()}
        self._wall_weights = [
            grid.finest * marked.of_rows(w.weight, 0) * self._live[""] for w in walls
        ]

        first_stage = dict.fromkeys([self._pressure.name, *self._relaxing], self._shared[""])
        for number, (wall, weight) in enumerate(zip(walls, self._wall_weights, strict=True)):
            first_stage |= {f"wall{number}_{k}": weight > 0 for k in range(len(wall.admittance.A))}
        memories = [
            {
                f"{kind}_{a}": self._shared[a * on_half] & self._in_pml(a, a * on_half)
                for a in grid.names
            }
            for kind, on_half in (("divergence", False), ("gradient", True))
        ]
        velocities = {f"v{a}": self._shared[a] for a in grid.names}
        self._states: dict[str, tuple[int, Array]] = {}
        self._size, self._ends = 0, []
        for group in first_stage, *memories, velocities:
            for name, has_state in group.items():
                self._states[name] = self._size, np.flatnonzero(has_state)
                self._size += round_up(int(has_state.sum()), ROW_ALIGNMENT)
            self._ends.append(self._size)
        self._first_state = len(self._fields) * marked.count
        self._updates: dict[str, Matrix] = {}

    def coupling(self) -> Coupling:
        marked = self._marked
        bulk = {k: self._marked.of_rows(m, 0) for k, m in self._fluid.bulk.items()}
        p, *relaxing = (self._values(name, "") for name in (self._pressure.name, *self._relaxing))
        compression, source_terms = -self._wall_outflow(p, relaxing), {}
        shared = {"": self._states[self._pressure.name]}
        injection = [self._injection(name, "", factor) for name, factor in self._compressed(bulk)]
        energy = self._energy(self._pressure.name, "", bulk[""])
        for a, velocity in self._velocities.items() if SOLID in marked.cut.domains else ():
            flux, name = self._values(velocity.name, a), velocity.name
            outflow, push = self._contact(velocity)
            divergence = self._derivative(Derivative(velocity, a), flux, name) + outflow
            compression -= self._stretched(divergence, a, "", f"divergence_{a}")
            gradient = self._derivative(Derivative(self._pressure, a), p, self._pressure.name)
            force = -self._stretched(gradient, a, a, f"gradient_{a}")
            buoyancy, shared[a] = marked.of_rows(self._fluid.buoyancy[a], 0), self._states[name]
            change = _scaled(buoyancy, force) - self._dissipation(velocity)
            self._updates[name] = self._state(name) + change
            on_solid = self._stretched(push @ p, a, a, None)
            source_terms[name] = _scaled(~self._shared[a], force) + on_solid
            injection.append(self._injection(name, a, buoyancy))
            energy += self._energy(name, a, buoyancy)
        source_terms[self._pressure.name] = _scaled(self._sign * ~self._shared[""], compression)
        p, *relaxing = map(self._state, (self._pressure.name, *self._relaxing))
        kept = [
            sum(relaxing, p),
            *(d * r for d, r in zip(self._fluid.decay, relaxing, strict=True)),
        ]
        for (name, factor), old in zip(self._compressed(bulk), kept, strict=True):
            self._updates[name] = old + _scaled(factor, compression)
        update = sum(self._to_states(name) @ rows for name, rows in self._updates.items())
        planes = np.full(self._size, -1)
        for first, cell in self._states.values():
            planes[first : first + len(cell)] = marked.cell[0, cell]
        return Coupling(
            fields=self._fields,
            source_terms=source_terms,
            update=update,
            shared=shared,
            memories=range(self._ends[0], self._ends[2]),
            second_stage=self._ends[1],
            injection=sum(injection),
            energy=energy,
            planes=planes,
        )

    def _compressed(self, bulk: Mapping[str, Array]) -> list[tuple[str, Array]]:
        """Return the pressure and its memory variables, each with its factor of the compression."""
        memories = ((name, -bulk[str(k)]) for k, name in enumerate(self._relaxing))
        return [(self._pressure.name, bulk[""]), *memories]

    def _wall_outflow(self, p: Matrix, relaxing: Sequence[Matrix]) -> Matrix:
        """Return the part that is known before the step. The rest has lowered the bulk modulus.

        A wall's state x needs the pressure after the step. So x - B p / 2 is stored instead.
        """
        outflow = scipy.sparse.csr_array(p.shape)
        for number, (wall, weight) in enumerate(zip(self._walls, self._wall_weights, strict=True)):
            y, half = wall.admittance, _scaled((weight > 0) / 2, p)
            names = [f"wall{number}_{k}" for k in range(len(y.A))]
            x = [self._state(name) + b * half for name, b in zip(names, y.B, strict=True)]
            for name, row, b in zip(names, y.A, y.B, strict=True):
                self._updates[name] = sum(
                    (a * old for a, old in zip(row, x, strict=True) if a), b * half
                )
            outflow += _scaled(weight * y.D, sum((r / 2 for r in relaxing), p))
            outflow += _scaled(
                weight, sum((c * old for c, old in zip(y.C, x, strict=True)), 0 * half)
            )
        return outflow

    def _contact(self, velocity: Field) -> tuple[Matrix, Matrix]:
        """Return the outflow that the solid's velocity causes, and the transpose: its force."""
        marked, a, axis = self._marked, velocity.position, self._grid[velocity.position]
        weights = np.array([marked.of_rows(w, 0) for w in contact_weights(marked.cut, a)]).T
        which = np.flatnonzero(weights.any(axis=1) & self._live[""])
        weights = weights[which] * self._grid.finest / axis.spacing
        taps = marked.taps(which, a, True, np.array([-1, 0]))
        is_moving = marked.is_live(SOLID, a) & self._exists(a)
        signs = np.array([1, *velocity.parity[a]])[taps.side]
        matrix = self._matrix(which, a, taps.cell, weights * signs)
        matrix = matrix @ scipy.sparse.diags_array(is_moving * 1.0)
        index, volume = marked.cell[self._grid.names.index(a)], np.ones(axis.cells)
        volume[[0, -1]] = [0.5 if side.reflects else 1 for side in axis.boundaries]
        return matrix @ self._own(velocity.name, is_moving), _scaled(volume[index], matrix).T

    def _derivative(self, d: Derivative, values: Matrix, name: str) -> Matrix:
        """Return all of it where it feeds a state, and elsewhere what the states add to it."""
        marked, which = self._marked, np.flatnonzero(self._live[d.position])
        feeds, is_shared = self._shared[d.position], marked.cut.is_shared(d.field.position)
        which = which[feeds[which] | (marked.read_by(d, which, is_shared) > 0)]
        table, entry = marked.stencils(d, which, FLUID)
        taps = marked.taps(which, d.axis, d.axis in d.field.position, marked.offsets(d))
        weights = table[entry] * np.array([1, *d.field.parity[d.axis]])[taps.side]
        weights *= self._grid.finest / self._grid[d.axis].spacing
        matrix = self._matrix(which, d.axis, taps.cell, weights)
        return _scaled(feeds, matrix) @ values + _scaled(~feeds, matrix) @ self._state(name)

    def _stretched(
        self, derivative: Matrix, axis: str, position: Position, memory: str | None
    ) -> Matrix:
        """Apply an absorbing layer. Surfaces run straight through it, so only states need a PML."""
        if self._grid[axis].has_supergrid:
            return _scaled(self._profile(axis, position, supergrid.STRETCHING), derivative)
        if memory and len(self._states[memory][1]):
            gain = self._profile(axis, position, pml.GAIN) * self._shared[position]
            added = self._state(memory) + (scaled := _scaled(gain, derivative))
            self._updates[memory] = (
                _scaled(self._profile(axis, position, pml.DECAY), added) + scaled
            )
            return derivative + added
        return derivative

    def _dissipation(self, velocity: Field) -> Matrix:
        marked, position = self._marked, velocity.position
        total = scipy.sparse.csr_array((marked.count, marked.count))
        for a in (axis.name for axis in self._grid.axes if axis.has_supergrid):
            rows = np.transpose([self._profile(a, position, row) for row in supergrid.DISSIPATION])
            which = np.flatnonzero(self._shared[position] & rows.any(axis=1))
            third = [np.convolve(unit, [-1, 3, -3, 1]) for unit in np.eye(rows.shape[1])]
            offsets = np.arange(-supergrid.REACH, supergrid.REACH + 1)
            taps = marked.taps(which, a, a in position, offsets)
            total += self._matrix(which, a, taps.cell, rows[which] @ third * (taps.side == 0))
        return total @ self._state(velocity.name)

    def _matrix(self, which: Array, axis: str, index: Array, weights: Array) -> Matrix:
        """Return a stencil along an axis as a matrix between the marked cells."""
        marked, (entry, tap) = self._marked, np.nonzero(weights)
        cell = marked.cell[:, which[entry]]
        cell[self._grid.names.index(axis)] = index[entry, tap]
        column = marked.find(cell)
        entries = weights[entry, tap] * (column >= 0), (which[entry], np.maximum(column, 0))
        return scipy.sparse.csr_array(entries, (marked.count, marked.count))

    def _values(self, name: str, position: Position) -> Matrix:
        """Return the fluid's values of a field, wherever they are stored."""
        in_grid = self._own(name, self._live[position] & ~self._shared[position])
        return in_grid * (1 if position else self._sign) + self._state(name)

    def _own(self, name: str, is_wanted: Array) -> Matrix:
        cell = np.flatnonzero(is_wanted)
        return self._selection(cell, self._fields.index(name) * self._marked.count + cell)

    def _state(self, name: str) -> Matrix:
        first, cell = self._states[name]
        return self._selection(cell, self._first_state + first + np.arange(len(cell)))

    def _selection(self, cell: Array, column: Array) -> Matrix:
        shape = self._marked.count, self._first_state + self._size
        starts = np.bincount(cell + 1, minlength=shape[0] + 1).cumsum()  # the cells are ascending
        return scipy.sparse.csr_array((np.ones(len(cell)), column, starts), shape)

    def _to_states(self, name: str) -> Matrix:
        return self._state(name)[:, self._first_state :].T.tocsr()

    def _injection(self, name: str, position: Position, factor: Array) -> Matrix:
        driven = f"v{position}" if position else self._pressure.name
        return self._to_states(name) @ _scaled(factor, self._to_states(driven).T)

    def _energy(self, name: str, position: Position, coefficient: Array) -> Array:
        weight = np.divide(1, coefficient, np.zeros(len(coefficient)), where=coefficient > 0)
        for index, axis in zip(self._marked.cell, self._grid.axes, strict=True):
            volumes = boundaries.quadrature_weights(axis, self._grid.stencil, axis.name in position)
            weight *= volumes.take(index, mode="clip")
        return np.asarray(self._to_states(name) @ weight)

    def _profile(self, axis: str, position: Position, row: int) -> Array:
        index = self._marked.cell[self._grid.names.index(axis)]
        return np.asarray(self._profiles[axis][int(axis in position), row, index])

    def _in_pml(self, axis: str, position: Position) -> Array | bool:
        has_pml = axis in self._profiles and not self._grid[axis].has_supergrid
        return has_pml and self._profile(axis, position, pml.GAIN) != 0

    def _exists(self, position: Position) -> Array:
        """A staggered field has one row fewer than the grid."""
        counts = np.array([axis.count(axis.name in position) for axis in self._grid.axes])
        return np.asarray((self._marked.cell < counts[:, None]).all(axis=0))
