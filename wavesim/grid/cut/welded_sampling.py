"""Picks the sources and receivers that lie at a welded interface, and gives them its rules."""

import functools
from collections.abc import Iterator

import numpy as np

from wavesim.arrays import Array
from wavesim.grid.cut import interfaces
from wavesim.grid.cut.cells import FLUID, SOLID
from wavesim.grid.cut.interfaces import Interface
from wavesim.grid.cut.stored import Weights, Window, as_stored
from wavesim.grid.cut.welded import Site, WeldedFluid, WeldedMedium, WeldedSolid, of_divergence
from wavesim.grid.cut.windows import Points, is_gradient, signature_of
from wavesim.grid.medium import Medium
from wavesim.grid.regions import Phase
from wavesim.physics import boundaries
from wavesim.physics.terms import Expression, Scheme

# Of the Lagrange polynomial, in cells. A point takes the first that keeps clear of sharp surfaces.
_RADII = 3, 2, 1
# In cells from an interface, for a value and for a gradient. Beyond, a fit is as good and cheaper.
_REACH = 2, 3
_VELOCITY_JUMP = 0.3  # in an array; within a cell of a smaller one, a sinc errs by under 2%
_ALIGNED = 0.999  # the cosine from a normal to a grid axis: about 2.5°
_POINTS_AT_ONCE = 256


def applies(medium: Medium, value: Expression, domain: Phase) -> bool:
    """Tell whether a value has a rule. A fluid's pressure is smooth enough to need none."""
    if not medium.regions.averages:
        return False
    if domain == SOLID:
        return "vs" in medium.nodal.properties
    if medium.equation.is_pseudo_acoustic or not value.fields[0].half_step:
        return False
    return not is_gradient(value) or bool(of_divergence(value, medium.regions.grid))


def is_at_jump(welded: WeldedMedium, value: Expression, nodes: Array) -> Array:
    """Tell at which nodes (axis, point) an array's jump would spoil the usual interpolation."""
    medium = welded.medium
    if not any(applies(medium, value, domain) for domain in welded.domains):
        return np.zeros(nodes.shape[1], bool)
    if value.fields[0].half_step and not is_gradient(value):
        return interfaces.roughness(medium, nodes, 1) > _VELOCITY_JUMP
    return interfaces.roughness(medium, nodes, _REACH[is_gradient(value)]) > interfaces.LEAST_JUMP


class WeldedSampler:
    def __init__(self, welded: WeldedMedium, scheme: Scheme) -> None:
        self._welded, self._grid, self._medium = welded, welded.grid, welded.medium
        self._rules = {FLUID: WeldedFluid(welded, scheme), SOLID: WeldedSolid(welded, scheme)}
        self._blocked = functools.cache(self._blocked_nodes)

    def at_points(
        self, value: Expression, positions: Array, is_pressure: bool, inject: bool
    ) -> tuple[Array, Iterator[Weights]]:
        """Return which of these points have a rule, and their weights."""
        grid, is_taken, sites = self._grid, np.zeros(len(positions), bool), list[Site]()
        if domains := [d for d in self._welded.domains if applies(self._medium, value, d)]:
            material, phase = self._medium.at_points(positions, is_pressure)
            centre = np.array([a.locate(x) for a, x in zip(grid.axes, positions.T, strict=True)])
        for domain in domains:
            every = Points(np.arange(len(phase)), centre, np.nan * phase, material, domain)
            has_rule = material["vs"] > 0 if domain == SOLID else True
            sites += self._sites(value, every.of((phase == domain) & has_rule))
        for site in sites:
            is_taken[site.points.number] = True

        def windows() -> Iterator[Window]:
            for site in sites:
                yield from self._rules[site.points.domain].weights(value, site)

        tables = self._welded.tables
        return is_taken, (part for w in windows() for part in as_stored(w, grid, tables, inject))

    def _sites(self, value: Expression, points: Points) -> Iterator[Site]:
        radii = np.select([self._is_clear(points, radius) for radius in _RADII], _RADII)
        points, radii = points.of(radii > 0), radii[radii > 0]
        found = interfaces.find_interfaces(self._medium, points.centre, _RADII[0] + 1)
        normal, stiffening = self._strongest(found, len(radii))
        is_taken, reach = np.zeros(len(radii), bool), _REACH[is_gradient(value)]
        for interface in found:
            limit = np.minimum(radii[interface.point], reach) * self._grid.coarsest
            is_taken[interface.point[interface.distance < limit]] = True
        is_taken &= stiffening != 0
        if not value.fields[0].half_step:
            # An oblique interface's cells lack the coupling of shear and normal strain. That error
            # of the soft side's strain would be large in the stiff side's stress.
            is_taken &= (stiffening > 0) | (np.abs(normal).max(axis=1) > _ALIGNED)
        for radius in _RADII:
            taken = np.flatnonzero(is_taken & (radii == radius))
            for first in range(0, len(taken), _POINTS_AT_ONCE):
                some = taken[first : first + _POINTS_AT_ONCE]
                yield Site(points.of(some), [i.of(some) for i in found], normal[some], radius)

    def _is_clear(self, points: Points, radius: int) -> Array:
        """Tell which points' windows meet no sharp surface, and their stencils no boundary."""
        node, stencil = np.rint(points.centre).astype(int), self._grid.stencil
        is_clear = np.ones(len(points.number), bool)
        if tables := self._welded.tables:
            is_blocked = self._blocked(points.domain, radius)
            is_clear = ~tables.marked.cut.lattice.look_up(is_blocked, node)
        for axis, cell in zip(self._grid.axes, node, strict=True):
            low, high = (
                radius + (boundaries.closure_rows(stencil) if side.solid else stencil.radius)
                for side in axis.boundaries
            )
            cell = cell + axis.absorbing[0]
            is_clear &= axis.periodic | ((cell >= low) & (cell < axis.cells - high))
        return is_clear

    def _blocked_nodes(self, domain: Phase, radius: int) -> Array:
        tables = self._welded.tables
        assert tables
        cells = tables.marked.cut
        is_partial = np.min([*cells.matter[domain].values()], axis=0) < 1 - 1e-6
        is_blocked = is_partial | (cells.thin[""] > 0) | tables.is_walled
        if domain == SOLID:
            is_blocked |= cells.mean(cells.material["vs"] == 0)[""] > 0
        return cells.lattice.dilated(cells.lattice.mask(is_blocked), radius)

    def _strongest(self, found: list[Interface], count: int) -> tuple[Array, Array]:
        """Return the normal of the strongest interface near each point, and a measure of it.

        That is positive if the far side is the stiffer, and zero if there is no interface.
        """
        normal, best = np.zeros((count, len(self._grid.axes))), np.zeros(count)
        for point, direction, distance, near, far in found:
            contrast = signature_of(far, SOLID) - signature_of(near, SOLID)
            score = contrast / (distance + self._grid.finest / 2) ** 2
            better = np.flatnonzero(np.abs(score) > np.abs(best[point]))
            normal[point[better]], best[point[better]] = direction[better], score[better]
        return normal, best
