"""Divides the cells near surfaces between a fluid and a solid, and finds each one's unknowns.

The fluid and the solid are separate *domains*, which overlap in cut cells. A void belongs to the
fluid domain, as a fluid without pressure, and a rigid body to the solid one, as a solid at rest.
What is neither void nor rigid is *matter*.

A body under about two cells thick would share its unknowns between its two sides. So it joins the
domain around it, as a material with extreme properties.
"""

import itertools

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, Matrix, take
from wavesim.distributed import as_array
from wavesim.grid.cut import quadrature
from wavesim.grid.cut.lattice import Lattice, Means
from wavesim.grid.medium import DENSITY_JUMP, Medium
from wavesim.grid.painter import Parts
from wavesim.grid.regions import Phase
from wavesim.physics.equations.base import Material
from wavesim.physics.grid import Grid
from wavesim.physics.terms import Position, shifted

FLUID, SOLID, VOID, RIGID = Phase
Links = dict[tuple[Position, str], Array]  # by the position of the unknowns, and the axis

_LIKE = {"free": VOID, "rigid": RIGID}
_WELL_WITHIN = {FLUID: 0.02, SOLID: 0.3}  # the least share of a cell that a wide stencil may read
_LEAST_MATTER = 0.02  # a cell with less, beside a void or rigid body, counts as lying within it
_SIMILAR = 0.02  # the relative difference up to which two cells' shares count as equal


class CutCells:
    """An *item* is a piece of one material: first each row's node, then the parts of cells, and
    last the voids and rigid bodies beyond boundaries. `row` gives the row of each.

    The unknowns that are `live` are those on which a domain's energy depends. They include ghost
    values just beyond its surface.
    """

    def __init__(
        self,
        medium: Medium,
        grid: Grid,
        lattice: Lattice,
        parts: Parts,
        material: Material,
        phases: Array,
    ) -> None:
        self.medium, self.grid, self.lattice, regions = medium, grid, lattice, medium.regions
        self.positions = [
            "".join(axes)
            for count in range(len(grid.axes) + 1)
            for axes in itertools.combinations(grid.names, count)
        ]
        part, beyond, self.row, self._octants = _gather(parts, grid, lattice)
        first_beyond = lattice.count + len(part)

        def joined(nodal: Array, parts: Array) -> Array:
            own = take(nodal, lattice.node)
            return np.concatenate([own, take(parts, part[None]), own[self.row[first_beyond:]]])

        self.material = medium.nodal.map(joined, material)
        self.phase = joined(medium.phase, phases)
        self.phase[first_beyond:] = beyond
        self.label = joined(regions.labels, parts.label)
        self.domain, self.is_thin = self._domains()
        self.is_matter = (self.phase < VOID) | self.is_thin
        self.domains = [Phase(d) for d in np.unique(self.domain[self.is_matter])]
        self.share = {d: self.mean(self.domain == d) for d in (FLUID, SOLID)}
        self.matter = {d: self.mean(self.is_in(d)) for d in (FLUID, SOLID)}
        plain: Means = dict.fromkeys(self.positions, np.ones(()))
        self.quadrature = {FLUID: plain, SOLID: plain}
        if SOLID in self.domains and self.share[FLUID][""].any():
            octants = self._octants @ (self.domain == SOLID).astype(float)
            self.quadrature[SOLID] = quadrature.factors(lattice, octants)
        self.thin = self.mean(self.is_thin)
        self.live = {d: self._live(d) for d in (FLUID, SOLID)}

    @property
    def matter_items(self) -> Material:
        return self.material.map(lambda values: values[self.phase < VOID])

    def is_in(self, domain: Phase) -> Array:
        """Return which items are matter of a domain."""
        return np.asarray(self.is_matter & (self.domain == domain))

    def mean(self, values: Array) -> Means:
        """Average one value for each item over the cell of every position."""
        return self.lattice.over_cells(self._octants @ values.astype(float))

    def mean_matrix(self, position: Position) -> Matrix:
        """Return `mean` for one position, as (row, item)."""
        count, names, parts = self.lattice.count, self.grid.names, []
        for octant, halves in enumerate(itertools.product((0, 1), repeat=len(names))):
            rows = np.arange(count)
            for name, is_high in zip(names, halves, strict=True):
                rows = (
                    rows if is_high or name not in position else self.lattice.steps[name][1][rows]
                )
            parts.append(self._octants[octant * count + rows])
        return sum(parts[1:], parts[0]) / len(parts)

    def gradients(self, values: Array) -> Means:
        """Return the gradient within the cell of every position, as (axis, row), per metre."""
        octants = self._octants @ values.astype(float)
        rises = [(self.lattice.over_cells(octants, a.name), 4 / a.spacing) for a in self.grid.axes]
        return {p: np.array([rise[p] * scale for rise, scale in rises]) for p in self.positions}

    def owner(self, position: Position) -> Array:
        """Return the domain whose unknown the grid's array holds, or VOID if neither has one."""
        fluid, solid = (self.live[d].get(position, False) for d in (FLUID, SOLID))
        return np.where(solid, SOLID, np.where(fluid, FLUID, np.full(self.lattice.count, VOID)))

    def is_shared(self, position: Position) -> Array:
        """Return where both domains have an unknown."""
        return np.asarray(self.live[FLUID][position] & self.live[SOLID][position])

    def links(self, domain: Phase, density: Means) -> Links:
        """Return where a wide stencil may join two neighbouring unknowns.

        Both must lie well within the domain, or equally far, and be of like density. A link lies
        between the two, where their flux does.
        """
        links, lattice, live = {}, self.lattice, self.live[domain]
        share, matter = self.share[domain], self.matter[domain]
        for own, axis in self.derivatives(domain):
            flux, (before, after) = shifted(own, axis), lattice.around(share[own], own, axis)
            is_linked = live[flux] & (self.thin[flux] == 0)
            is_linked &= np.logical_and(*lattice.around(live[own], own, axis))
            is_linked &= ~is_jump(*lattice.around(density[own], own, axis))
            is_within = np.minimum(before, after) > _WELL_WITHIN[domain]
            is_linked &= is_within | _are_equal(before, after)
            filled = [matter[p] / np.maximum(share[p], 1e-9) for p in (own, flux)]
            for side in lattice.around(filled[0], own, axis):
                is_linked &= _are_equal(side, filled[1])
            links[own, axis] = is_linked
        return links

    def derivatives(self, domain: Phase) -> list[tuple[Position, str]]:
        """List the positions of a fluid's pressure or a solid's velocities, each with each axis."""
        names = self.grid.names
        return list(itertools.product(names if domain == SOLID else [""], names))

    def _domains(self) -> tuple[Array, Array]:
        """Return each item's domain, and whether it is part of a thin body."""
        lattice, phase = self.lattice, self.phase
        is_coating = np.zeros(lattice.count, bool)
        for number, axis in enumerate(self.grid.axes):
            for _, boundary, node in axis.sides():
                is_like = phase[: lattice.count] == _LIKE.get(boundary.kind, -1)
                for down, up in (steps for a, steps in lattice.steps.items() if a != axis.name):
                    is_like &= is_like[down] & is_like[up]
                is_coating |= is_like & (lattice.cell[number] == node)

        def is_near(items: Array) -> Array:
            return lattice.spread(self.mean(items)[""] > 0, 1)[self.row]

        def is_thick(items: Array) -> Array:
            """Tell whether they fill a cube of 1½ cells nearby, or coat a like boundary."""
            if not items.any():
                return items
            means = self.mean(items)
            is_core = means[""] > 1 - 1e-6
            for name in self.grid.names:
                is_core &= np.maximum(*lattice.around(means[name], name, name)) > 1 - 1e-6
            return lattice.spread(is_core | (is_coating & items[: lattice.count]), 2)[self.row]

        is_solid = (phase == SOLID) | (phase == RIGID)
        thick_fluid = is_thick(~is_solid)
        moves = np.where(
            is_solid,
            ~is_thick(is_solid) & thick_fluid & is_near(phase == FLUID),
            ~thick_fluid & is_near(phase == SOLID),
        )
        is_thin = moves.copy()
        for empty in VOID, RIGID:
            is_thin |= (phase == empty) & ~is_thick(phase == empty)
        return np.where(is_solid ^ moves, SOLID, FLUID), is_thin

    def _live(self, domain: Phase) -> Means:
        """Find the unknowns: a fluid's pressure or a solid's velocities, and their fluxes."""
        share, matter, live = self.share[domain], self.matter[domain], {}
        is_held = {
            p: (share[p] > matter[p] + 1e-9) & (matter[p] < _LEAST_MATTER) for p in self.positions
        }
        for own, axis in self.derivatives(domain):
            flux = shifted(own, axis)
            live[flux] = (matter[flux] > 0) & ~is_held[flux]
            is_used = np.logical_or(*self.lattice.around(live[flux], flux, axis))
            live[own] = live.get(own, matter[own] > 0) | is_used
            is_held[own] |= np.logical_or(*self.lattice.around(is_held[flux], flux, axis))
        return {position: is_live & ~is_held[position] for position, is_live in live.items()}


def _gather(parts: Parts, grid: Grid, lattice: Lattice) -> tuple[Array, Array, Array, Matrix]:
    """List the items.

    Return which parts they are, the phases of those beyond boundaries, the row of each item, and
    the matrix from items to octants.
    """
    shape, octants = lattice.nodes.tolist(), len(parts.share)
    known, wanted = (np.ravel_multi_index(tuple(n), shape) for n in (parts.node, lattice.node))
    stop = np.searchsorted(known, wanted, "right")
    counts: Array = np.asarray(stop - np.searchsorted(known, wanted))
    row = np.repeat(np.arange(lattice.count), counts)
    part = np.arange(len(row)) - np.repeat(counts.cumsum() - stop, counts)
    row = np.r_[np.arange(lattice.count), row]
    weights = np.c_[np.tile(counts == 0, (octants, 1)), parts.share[:, part]]
    fillings = np.zeros((octants, lattice.count), np.uint8)
    for number, axis in enumerate(grid.axes):
        halves, beyond = (
            np.moveaxis(a.reshape(*[2] * len(shape), -1), number, 0) for a in (weights, fillings)
        )
        cell, last = lattice.cell[number], axis.nodes - 1
        if not axis.periodic:  # the shapes do not count beyond the grid
            halves[0] = np.where(cell[row] <= 0, halves[1], halves[0])
            halves[1] = np.where(cell[row] >= last, halves[0], halves[1])
        low, high = (int(_LIKE.get(side.cut or "", 0)) for side in axis.boundaries)
        beyond[0] = np.maximum(beyond[0], low * (cell <= 0) + high * (cell > last))
        beyond[1] = np.maximum(beyond[1], low * (cell < 0) + high * (cell >= last))
    kinds = np.array([VOID, RIGID], np.uint8)
    kind, outer = np.nonzero((fillings == kinds[:, None, None]).any(axis=1))
    weights = np.c_[weights * (fillings == 0)[:, row], fillings[:, outer] == kinds[kind]]
    row = np.r_[row, outer]
    octant, item = np.nonzero(weights)
    entries = weights[octant, item], (octant * lattice.count + row[item], item)
    matrix = scipy.sparse.csr_array(entries, (octants * lattice.count, len(row)))
    return part, kinds[kind], row, matrix


def _are_equal(first: Array, second: Array) -> Array:
    return np.asarray(np.minimum(first, second) > (1 - _SIMILAR) * np.maximum(first, second))


def is_jump(first: Array, second: Array | float) -> Array:
    return as_array((first > DENSITY_JUMP * second) | (second > DENSITY_JUMP * first))
