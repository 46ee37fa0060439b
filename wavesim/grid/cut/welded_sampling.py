"""Picks the sources and receivers that lie at a welded interface, and gives them its rules.

An interface counts as *flat* if it is a jump in an array, or if all regions are layers along one
axis. Away from sharp surfaces, the rules then apply along that axis alone, and the other axes take
the usual interpolation. So the weights are products, which take a fraction of the time and memory.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from wavesim.arrays import Array
from wavesim.grid.cut import interfaces
from wavesim.grid.cut.cells import FLUID, SOLID
from wavesim.grid.cut.interfaces import Interface
from wavesim.grid.cut.stored import Weights, Window, as_stored
from wavesim.grid.cut.welded import WeldedFluid, WeldedSolid, is_divergence
from wavesim.grid.cut.welded_windows import Site, WeldedMedium
from wavesim.grid.cut.windows import Points, is_gradient, signature_of
from wavesim.grid.medium import Medium
from wavesim.grid.regions import Phase
from wavesim.physics import boundaries, interpolation
from wavesim.physics.interpolation import Interpolator, Product, mirrored
from wavesim.physics.terms import Expression, Field, Scheme

# Of the Lagrange polynomial, in cells. A point takes the first that keeps clear of sharp surfaces.
_RADII = 3, 2, 1
# In cells from an interface, for a value and for a gradient. Beyond, a fit is as good, and cheaper
# unless the interface is flat.
_REACH = 2, 3
# By the distance in cells, the jump in an array at which a sinc gets a velocity about 2% wrong.
_VELOCITY_JUMPS = {1: 0.3, 2: 0.9}
_ALIGNED = 0.999  # the cosine from a normal to a grid axis: about 2.5°
_POINTS_AT_ONCE = 256, 4096  # at any interface, and at a flat one


def domains_with_rule(welded: WeldedMedium, value: Expression) -> list[Phase]:
    return [domain for domain in welded.domains if _has_rule(welded.medium, value, domain)]


def _has_rule(medium: Medium, value: Expression, domain: Phase) -> bool:
    """Tell whether a value has a rule. A fluid's pressure is smooth enough to need none."""
    if not medium.regions.averages:
        return False
    if domain == SOLID:
        return "vs" in medium.nodal.properties
    if medium.equation.is_pseudo_acoustic or not value.fields[0].half_step:
        return False
    return not is_gradient(value) or is_divergence(value, medium.regions.grid)


def is_at_jump(medium: Medium, value: Expression, nodes: Array) -> Array:
    """Tell at which nodes (axis, point) an array's jump would spoil the usual interpolation."""
    limits = {_REACH[is_gradient(value)]: interfaces.LEAST_JUMP}
    if value.fields[0].half_step and not is_gradient(value):
        limits = _VELOCITY_JUMPS
    found = [interfaces.roughness(medium, nodes, reach) > jump for reach, jump in limits.items()]
    return np.asarray(np.any(found, axis=(0, 1)))


class WeldedSampler:
    def __init__(self, welded: WeldedMedium, scheme: Scheme) -> None:
        self._welded, self._grid, self._medium = welded, welded.grid, welded.medium
        self._rules = {FLUID: WeldedFluid(welded, scheme), SOLID: WeldedSolid(welded, scheme)}
        # In cells. A product needs plain stencils and whole cells as far as the first of these.
        self._reaches = (
            max(interpolation.RADIUS, _RADII[0] + self._grid.stencil.radius) + 1,
            *_RADII,
        )
        self._closeness = functools.cache(functools.partial(_closeness, welded, self._reaches))

    def sites(
        self, value: Expression, factors: Array, positions: Array, is_pressure: bool
    ) -> Iterator[Site]:
        """Yield the points that have a rule. `factors` are those of the terms, as (term, point)."""
        material, phase = self._medium.at_points(positions, is_pressure)
        centre = np.array([a.locate(x) for a, x in zip(self._grid.axes, positions.T, strict=True)])
        for domain in domains_with_rule(self._welded, value):
            every = Points(np.arange(len(phase)), centre, np.nan * phase, material, domain)
            if domain == SOLID:
                has_rule = material["vs"] > 0
            else:  # whose rule for a gradient is that of the divergence
                has_rule = (factors == factors[0]).all(axis=0) | (not is_gradient(value))
            yield from self._sites(value, factors, every.of((phase == domain) & has_rule))

    def weights(self, value: Expression, site: Site, inject: bool) -> Iterator[Weights]:
        """Return the weights at an interface that is not flat."""
        for window in self._rules[site.points.domain].weights(value, site):
            yield from as_stored(window, self._grid, self._welded.tables, inject)

    def products(self, value: Expression, site: Site, inject: bool) -> Iterator[Product]:
        """Return the weights at a flat interface. Those of a field share their cells."""
        grid, lines = self._grid, defaultdict[Field, list[Window]](list)
        normal = site.flat_axis
        assert normal is not None
        for window in self._rules[site.points.domain].weights(value, site):
            lines[window.field].append(window)

        @functools.cache
        def across(field: Field, number: int, order: int) -> tuple[Array, Array]:
            axis = grid.axes[number]
            coordinates = axis.origin + site.points.centre[number] * axis.spacing
            return Interpolator(grid, field, inject).along(axis.name, coordinates, order)

        for field, windows in lines.items():
            nodes, summed = _summed(windows, normal, site.points.centre[normal])
            for orders, weights in summed.items():
                cells = nodes + grid.axes[normal].absorbing[0]
                own = mirrored(grid, grid.names[normal], field, cells, weights, inject)
                along = [own if k == normal else across(field, k, n) for k, n in enumerate(orders)]
                yield Product(field, along, orders[-1], np.ones(len(nodes)))

    def _sites(self, value: Expression, factors: Array, points: Points) -> Iterator[Site]:
        radii = np.select([self._is_clear(points, r) for r in _RADII], _RADII)
        points, radii = points.of(radii > 0), radii[radii > 0]
        found = interfaces.find_interfaces(self._medium, points.centre, _RADII[0] + 1)
        normal, stiffening = self._strongest(found, len(radii))
        is_taken, reach = np.zeros(len(radii), bool), _REACH[is_gradient(value)]
        is_flat = self._is_far_from_sharp(points, self._reaches[0])
        for interface in found:
            limit = np.minimum(radii[interface.point], reach) * self._grid.coarsest
            is_taken[interface.point[interface.distance < limit]] = True
            cosine = np.abs((interface.normal * normal[interface.point]).sum(axis=1))
            is_flat[interface.point] &= interface.is_flat & (cosine > _ALIGNED)
        is_taken = (is_taken | is_flat) & (stiffening != 0)
        if not value.fields[0].half_step:
            # An oblique interface's cells lack the coupling of shear and normal strain. That error
            # of the soft side's strain would be large in the stiff side's stress.
            is_taken &= (stiffening > 0) | (np.abs(normal).max(axis=1) > _ALIGNED)
        axes = np.where(is_flat, np.abs(normal).argmax(axis=1), -1)
        for radius, axis in np.unique(np.c_[radii, axes][is_taken], axis=0).tolist():
            taken = np.flatnonzero(is_taken & (radii == radius) & (axes == axis))
            for first in range(0, len(taken), count := _POINTS_AT_ONCE[axis >= 0]):
                own = points.of(some := taken[first : first + count])
                near = [part for part in (i.of(some) for i in found) if len(part.point)]
                flat_axis = axis if axis >= 0 else None
                yield Site(own, factors[:, own.number], near, normal[some], radius, flat_axis)

    def _is_clear(self, points: Points, radius: int) -> Array:
        """Tell which points' windows meet no sharp surface, and their stencils no boundary."""
        is_clear, stencil = self._is_far_from_sharp(points, radius), self._grid.stencil
        for axis, node in zip(self._grid.axes, np.rint(points.centre), strict=True):
            low, high = (
                radius + (boundaries.closure_rows(stencil) if side.solid else stencil.radius)
                for side in axis.boundaries
            )
            cell = node + axis.absorbing[0]
            is_clear &= axis.periodic | ((cell >= low) & (cell < axis.cells - high))
        return is_clear

    def _is_far_from_sharp(self, points: Points, cells: int) -> Array:
        if not (tables := self._welded.tables):
            return np.ones(len(points.number), bool)
        nodes = np.rint(points.centre).astype(int)
        closeness = tables.marked.cut.lattice.look_up(self._closeness(points.domain), nodes)
        return np.asarray(closeness <= sum(reach > cells for reach in self._reaches))

    def _strongest(self, found: list[Interface], count: int) -> tuple[Array, Array]:
        """Return the normal of the strongest interface near each point, and a measure of it.

        That is positive if the far side is the stiffer, and zero if there is no interface.
        """
        normal, best = np.zeros((count, len(self._grid.axes))), np.zeros(count)
        for point, direction, distance, near, far, _ in found:
            contrast = signature_of(far, SOLID) - signature_of(near, SOLID)
            score = contrast / (distance + self._grid.finest / 2) ** 2
            better = np.flatnonzero(np.abs(score) > np.abs(best[point]))
            normal[point[better]], best[point[better]] = direction[better], score[better]
        return normal, best


def _closeness(welded: WeldedMedium, reaches: Sequence[int], domain: Phase) -> Array:
    """Count, for each node, the `reaches` within which a sharp surface lies."""
    assert welded.tables
    cells = welded.tables.marked.cut
    is_partial = np.min([*cells.matter[domain].values()], axis=0) < 1 - 1e-6
    is_blocked = is_partial | (cells.thin[""] > 0) | welded.tables.is_walled
    if domain == SOLID:
        is_blocked |= cells.mean(cells.material["vs"] == 0)[""] > 0
    mask = cells.lattice.mask(is_blocked)
    count = np.zeros(mask.shape, np.uint8)
    for reach in reaches:
        count[cells.lattice.dilated(mask, reach)] += 1
    return count


def _summed(
    windows: Iterable[Window], axis: int, centre: Array
) -> tuple[Array, dict[tuple[int, ...], Array]]:
    """Return the nodes (point, tap) along an axis, and the weights there by their derivatives."""
    middle = np.floor(centre).astype(int)[:, None]
    offsets = [(window, window.nodes[axis] - middle) for window in windows]
    taps = np.arange(min(k.min() for _, k in offsets), max(k.max() for _, k in offsets) + 1)
    found = defaultdict[tuple[int, ...], Array](lambda: np.zeros((len(middle), len(taps))))
    for window, offset in offsets:
        found[window.orders][np.arange(len(middle))[:, None], offset - taps[0]] += window.weights
    return middle + taps, found
