"""Interpolates a field near a welded interface, by what is continuous across it.

Strains and stresses jump there, and a wide stencil makes them ring on both sides. The traction and
the strains along the interface do not jump. So those are interpolated, from the scheme's own
derivatives and averaged stiffnesses, and Hooke's law of the point's material gives the rest.

With N for the matrix from stress to traction, C for that material's stiffness, and w for the
interpolation weights of the cells j,

    Γ = Nᵀ (N C Nᵀ)⁻¹ N
    ε = Σ w εⱼ + Γ Σ w (Cⱼ - C) εⱼ
    σ = Σ w σⱼ + (C - C Γ C) Σ w (Cⱼ⁻¹ - C⁻¹) σⱼ

A fluid's velocity follows the last rule, with the buoyancy for C. Velocities also have a kink at
the interface. Its size follows from the strain, and it is taken out before the interpolation.

A wanted value is held as *factors* of the strains or stresses at the point. Their first axis is for
those themselves, and then for their derivative along each of the grid's axes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array, take
from wavesim.grid.cut.cells import FLUID, SOLID, CutCells
from wavesim.grid.cut.feet import Interface, find_interfaces
from wavesim.grid.cut.tables import CutTables
from wavesim.grid.cut.windows import Points, is_gradient, signature_of
from wavesim.grid.regions import Phase
from wavesim.physics import anisotropy, boundaries, stiffness
from wavesim.physics.equations.base import Material
from wavesim.physics.grid import Grid
from wavesim.physics.interpolation import lagrange
from wavesim.physics.terms import Derivative, Expression, Field, Position, Scheme, shifted

_RADIUS = 3  # of the Lagrange polynomial, in cells
# In cells from an interface, for a value and for a gradient. Beyond, a fit is as good and cheaper.
_REACH = 2, 3
_ALIGNED = 0.999  # the cosine from a normal to a grid axis: about 2.5°
_POINTS_AT_ONCE = 256


class Window(NamedTuple):
    """Weights of one field's values around some points."""

    field: Field
    points: Points
    nodes: Array  # (axis, point, tap)
    weights: Array  # (point, tap)


class Site(NamedTuple):
    """Some points, and the interfaces around them."""

    points: Points
    interfaces: list[Interface]
    normal: Array  # (point, axis), of the interface that matters most

    @property
    def along(self) -> Array:
        """The projection onto that interface, as (point, axis, axis)."""
        n = self.normal
        return np.asarray(np.eye(n.shape[1]) - n[:, None] * n[..., None])


def applies(cells: CutCells, value: Expression, domain: Phase) -> bool:
    """Tell whether a value has a rule here. A fluid's pressure is smooth enough for a fit."""
    if not cells.medium.regions.averages:
        return False
    if domain == SOLID:
        return "vs" in cells.material.properties
    if cells.medium.equation.is_pseudo_acoustic or not value.fields[0].half_step:
        return False
    return not is_gradient(value) or bool(_of_divergence(value, cells.grid))


def _of_divergence(value: Expression, grid: Grid) -> float:
    """Return the factor by which a gradient is a multiple of the divergence, or else zero."""
    gradient = _gradient_of(value, grid)
    first = float(gradient[0, 0])
    return first * np.allclose(gradient, first * np.eye(len(gradient)), 1e-9, 0)


def _gradient_of(value: Expression, grid: Grid) -> Array:
    """Return the factors of ∂v_a/∂b in a value, as (a, b)."""
    found, number = np.zeros((len(grid.axes), len(grid.axes))), grid.names.index
    for term in value.terms:
        if isinstance(d := term.leaves[0], Derivative):
            found[number(d.field.position), number(d.axis)] += term.factor * grid[d.axis].spacing
    return found


class Welded(ABC):
    """What a solid and a fluid share. A *component* is a strain of one, or an axis of the other."""

    domain: Phase

    def __init__(self, tables: CutTables, scheme: Scheme) -> None:
        self._tables, self._grid, self._cells = tables, tables.marked.grid, tables.marked.cut
        self._lattice, self._scheme, self._names = self._cells.lattice, scheme, self._grid.names
        self._first = np.array([axis.absorbing[0] for axis in self._grid.axes])[:, None]
        self._spacings = np.array([axis.spacing for axis in self._grid.axes])

    def windows(self, value: Expression, points: Points) -> tuple[Array, Iterator[Window]]:
        """Return which points lie at a welded interface and at no other, and their weights."""
        is_taken = np.zeros(len(points.number), bool)
        if not applies(self._cells, value, self.domain):
            return is_taken, iter(())
        which = np.flatnonzero(self._is_clear(points))
        interfaces = find_interfaces(self._cells, points.centre[:, which], _RADIUS + 1)
        normal, stiffening = self._strongest(interfaces, len(which))
        reach = _REACH[is_gradient(value)] * self._grid.coarsest
        for interface in interfaces:
            is_taken[which[interface.point[interface.distance < reach]]] = True
        is_taken[which] &= stiffening != 0
        if not value.fields[0].half_step:
            # An oblique interface's cells lack the coupling of shear and normal strain. That error
            # of the soft side's strain would be large in the stiff side's stress.
            is_taken[which] &= (stiffening > 0) | (np.abs(normal).max(axis=1) > _ALIGNED)
        taken = np.flatnonzero(is_taken[which])
        batches = (taken[k : k + _POINTS_AT_ONCE] for k in range(0, len(taken), _POINTS_AT_ONCE))
        sites = (
            Site(points.of(which[some]), [i.of(some) for i in interfaces], normal[some])
            for some in batches
        )
        return is_taken, (window for site in sites for window in self._weights(value, site))

    @abstractmethod
    def _weights(self, value: Expression, site: Site) -> Iterator[Window]: ...

    @abstractmethod
    def _moduli(self, material: Material) -> Array:
        """Return C, as (point, component, component)."""

    @property
    @abstractmethod
    def _groups(self) -> dict[Position, list[int]]:
        """The components that lie at each position."""

    def _is_clear(self, points: Points) -> Array:
        """Tell which points' windows meet no sharp surface, and their stencils no boundary."""
        node, stencil = np.rint(points.centre).astype(int), self._grid.stencil
        is_clear = ~self._lattice.look_up(self._is_blocked, node)
        for axis, cell in zip(self._grid.axes, node + self._first, strict=True):
            low, high = (
                _RADIUS + (boundaries.closure_rows(stencil) if side.solid else stencil.radius)
                for side in axis.boundaries
            )
            is_clear &= axis.periodic | ((cell >= low) & (cell < axis.cells - high))
        return is_clear & (points.material["vs"] > 0 if self.domain == SOLID else True)

    @cached_property
    def _is_blocked(self) -> Array:
        cells, lattice = self._cells, self._lattice
        is_partial = np.min([*cells.matter[self.domain].values()], axis=0) < 1 - 1e-6
        is_blocked = is_partial | (cells.thin[""] > 0) | self._tables.is_walled
        if self.domain == SOLID:
            is_blocked |= cells.mean(cells.material["vs"] == 0)[""] > 0
        return lattice.dilated(lattice.mask(is_blocked), _RADIUS)

    def _strongest(self, interfaces: list[Interface], count: int) -> tuple[Array, Array]:
        """Return the normal of the strongest interface near each point, and a measure of it.

        That is positive if the far side is the stiffer, and zero if there is no interface.
        """
        normal, best = np.zeros((count, len(self._names))), np.zeros(count)
        for point, direction, distance, near, far in interfaces:
            contrast = signature_of(far, SOLID) - signature_of(near, SOLID)
            score = contrast / (distance + self._grid.finest / 2) ** 2
            better = np.flatnonzero(np.abs(score) > np.abs(best[point]))
            normal[point[better]], best[point[better]] = direction[better], score[better]
        return normal, best

    def _of_fluxes(
        self, fields: list[Field], factors: Array, site: Site, tangential: Array
    ) -> Iterator[Window]:
        """Apply the rule for σ. `tangential` is C - C Γ C."""
        through = np.einsum("psr,mpr->mps", tangential, factors)
        for position, group in self._groups.items():
            nodes, weights = self._window(position, site.points)
            added = self._contrasts(through, position, nodes, site, np.linalg.inv)
            for k, part in zip(group, added, strict=True):
                summed = (weights * (factors[..., k, None] + part)).sum(axis=0)
                yield Window(fields[k], site.points, nodes, summed)

    def _kinks(self, position: Position, site: Site) -> Iterator[tuple[Interface, Array]]:
        """Yield each interface, and what interpolation makes of a unit change of slope at it."""
        nodes, weights = self._window(position, site.points, is_wrapped=False)
        offset = nodes - self._centres(position, site.points)[..., None]
        for interface in site.interfaces:
            step = interface.normal * self._spacings
            beyond = np.einsum("apt,pa->pt", offset[:, interface.point], step)
            cell = np.linalg.norm(step, axis=1, keepdims=True)
            ramp = self._grid.stencil.ramp((beyond - interface.distance[:, None]) / cell) * cell
            yield interface, (weights[0, interface.point] * ramp).sum(axis=1)

    def _differenced(self, d: Derivative, points: Points, nodes: Array, weights: Array) -> Window:
        """Turn the weights of a derivative into those of its field, by the scheme's stencils."""
        marked, number, width = self._tables.marked, self._names.index(d.axis), 2 * _RADIUS
        entry = marked.find(nodes.reshape(len(nodes), -1) + self._first)
        table, masked = marked.stencils(d, entry[entry >= 0], self.domain)
        stencil = np.zeros(len(entry), int)
        stencil[entry >= 0] = masked
        shape = len(weights), *[width] * len(nodes)
        parts = (weights.ravel() * table[stencil].T).reshape(-1, *shape) / self._spacings[number]
        summed = np.zeros((width + len(parts) - 1, *shape[:-1]))
        for tap, part in enumerate(parts):
            summed[tap : tap + width] += np.moveaxis(part, number + 1, 0)
        summed, corner = np.moveaxis(summed, 0, number + 1), nodes[:, :, :1].copy()
        corner[number] += marked.offsets(d)[0]
        read = corner + np.indices(summed.shape[1:]).reshape(len(nodes), 1, -1)
        return Window(d.field, points, self._wrapped(read), summed.reshape(len(weights), -1))

    def _window(
        self, position: Position, points: Points, is_wrapped: bool = True
    ) -> tuple[Array, Array]:
        """Return a position's nodes around each point, as (axis, point, tap).

        With them come the weights for the value, and then for its derivative along each axis.
        """
        centre, taps = self._centres(position, points), np.arange(2 * _RADIUS)
        corner = np.floor(centre).astype(int)[..., None] + 1 - _RADIUS
        pairs = [lagrange(x, np.ones(x.shape, bool)) for x in corner + taps - centre[..., None]]
        weights = [
            reduce(_outer, (pair[number == along] for number, pair in enumerate(pairs))) / spacing
            for along, spacing in enumerate([1.0, *self._spacings], -1)
        ]
        nodes = corner + np.indices([len(taps)] * len(centre)).reshape(len(centre), 1, -1)
        return self._wrapped(nodes) if is_wrapped else nodes, np.array(weights)

    def _centres(self, position: Position, points: Points) -> Array:
        return np.asarray(points.centre - np.array([[a in position] for a in self._names]) / 2)

    def _wrapped(self, nodes: Array) -> Array:
        pairs = zip(nodes, self._grid.axes, strict=True)
        return np.array([node % axis.nodes if axis.periodic else node for node, axis in pairs])

    def _contrasts(
        self,
        factors: Array,
        position: Position,
        nodes: Array,
        site: Site,
        f: Callable[[Array], Array],
    ) -> Array:
        """Return the factors times f(Cⱼ) - f(C), for each of the components at a position.

        Only a tilt couples those to the components at other positions.
        """
        group, is_tilted = self._groups[position], self.domain == SOLID and self._grid.is_tilted
        coupled = list(range(factors.shape[-1])) if is_tilted else group

        def block(material: Material) -> Array:
            return self._moduli(material)[:, coupled][..., coupled]

        excess = f(self._in_cells(position, nodes, block)) - f(block(site.points.material))[:, None]
        excess = excess[..., [coupled.index(k) for k in group]]
        return np.asarray(np.einsum("mps,ptsr->rmpt", factors[..., coupled], excess))

    def _in_cells(
        self, position: Position, nodes: Array, of_material: Callable[[Material], Array]
    ) -> Array:
        """Look up the moduli of cut cells, and compute those of the others."""
        row, last = self._lattice.rows(nodes), np.array(self._grid.shape)[:, None] - 1
        found = self._tables.moduli[self.domain][position][row].astype(float)
        outside = nodes[:, row < 0].clip(0, last)
        found[row < 0] = of_material(self._cells.medium.nodal.map(lambda v: take(v, outside)))
        return found

    def _lossy(self, material: Material) -> Material:
        """Return it with the relaxation that gives its unrelaxed moduli, as the cells have them."""
        wide = material.map(lambda values: values.astype(float))
        return replace(wide, relaxation=self._tables.relaxation)


class WeldedSolid(Welded):
    domain = SOLID

    def _weights(self, value: Expression, site: Site) -> Iterator[Window]:
        own, names = self._moduli(site.points.material), self._names
        traction = stiffness.across(site.normal, names).mT
        inverse = np.linalg.inv(traction @ own @ traction.mT)
        if not value.fields[0].half_step:
            fields = [self._scheme.fields[f"s{name}"] for name in stiffness.strains(names)]
            wanted = np.tile(_factors_of(value, fields), (1, len(own), 1))
            tangential = own - own @ traction.mT @ inverse @ traction @ own
            of_gradient = np.einsum("psr,pr,sab->pab", tangential, wanted[0], self._strains)
            of_slopes = np.einsum(
                "mps,psr->mpr", self._unkinked(of_gradient, site), np.linalg.inv(own)
            )
            yield from self._of_fluxes(fields, np.r_[wanted, of_slopes], site, tangential)
            return
        gradient = np.tile(_gradient_of(value, self._grid), (1, len(own), 1, 1))
        for term in (term for term in value.terms if isinstance(term.leaves[0], Field)):
            a = names.index((leaf := term.leaves[0]).field.position)
            nodes, weights = self._window(leaf.field.position, site.points)
            yield Window(leaf.field, site.points, nodes, term.factor * weights[0])
            error = self._errors(leaf.field.position, site)[:, a]
            gradient -= term.factor * np.einsum("ps,sab->pab", error, self._strains)

        def of_stresses(gradient: Array) -> Array:
            """Return the factors of Σ w (Cⱼ - C) εⱼ."""
            return np.asarray((traction.mT @ inverse @ gradient @ site.normal[..., None])[..., 0])

        direct = np.einsum("ps,psr,rab->pab", of_stresses(gradient[0]), own, self._strains)
        of_slopes = self._unkinked(gradient[0] - direct, site)
        gradient = np.r_[gradient, np.einsum("mps,sab->mpab", of_slopes, self._strains)]
        yield from self._of_gradients(gradient, of_stresses(gradient), site)

    def _of_gradients(self, gradient: Array, of_stresses: Array, site: Site) -> Iterator[Window]:
        """Apply the rule for ε."""
        for position, group in self._groups.items():
            nodes, weights = self._window(position, site.points)
            added = self._contrasts(of_stresses, position, nodes, site, np.asarray)
            for strain, part in zip(group, added, strict=True):
                for a, b in np.argwhere(self._strains[strain]).tolist():
                    d = Derivative(self._scheme.fields[f"v{self._names[a]}"], self._names[b])
                    summed = (weights * (gradient[..., a, b, None] + part)).sum(axis=0)
                    yield self._differenced(d, site.points, nodes, summed)

    def _unkinked(self, gradient: Array, site: Site) -> Array:
        """Return the factors of the strains' derivatives that take the kink out of a gradient.

        Along the interface, a velocity's derivative has the derivative of the velocity's kink.
        """
        found = np.zeros((len(self._names), len(gradient), len(self._strains)))
        for position, group in self._groups.items():
            there = gradient * self._strains[group].any(axis=0)
            found -= np.einsum("pab,pbm,pas->mps", there, site.along, self._errors(position, site))
        return found

    def _errors(self, position: Position, site: Site) -> Array:
        """Return the error of interpolating each velocity, as (point, axis, the point's strain)."""
        own = self._moduli(site.points.material)
        found = np.zeros((len(own), len(self._names), own.shape[1]))
        for (point, normal, _, near, far), error in self._kinks(position, site):
            traction = stiffness.across(normal, self._names).mT
            for sign, other in (-1, self._moduli(near)), (1, self._moduli(far)):
                slope = np.linalg.solve(
                    traction @ other @ traction.mT, traction @ (own[point] - other)
                )
                found[point] += sign * error[:, None, None] * slope
        return found

    def _moduli(self, material: Material) -> Array:
        material = self._lossy(material)
        if not self._cells.medium.equation.is_isotropic:
            return anisotropy.moduli(material, self._names)[0]
        modulus, mu = (material.moduli(speed)[0][:, None, None] for speed in ("vp", "vs"))
        is_normal = np.arange(len(self._strains)) < len(self._names)
        lame = (modulus - 2 * mu) * np.outer(is_normal, is_normal)
        return np.asarray(lame + mu * np.diag(1 + is_normal))

    @cached_property
    def _strains(self) -> Array:
        """Which ∂v_a/∂b add up to each strain, as (strain, a, b)."""
        names, strains = self._names, stiffness.strains(self._names)
        return np.array([[[{a, b} == {*s} for b in names] for a in names] for s in strains], float)

    @cached_property
    def _groups(self) -> dict[Position, list[int]]:
        positions = [shifted(*name) for name in stiffness.strains(self._names)]
        return {p: [k for k, own in enumerate(positions) if own == p] for p in positions}


class WeldedFluid(Welded):
    """The bulk modulus times the divergence is continuous, since the pressure is."""

    domain = FLUID

    def _weights(self, value: Expression, site: Site) -> Iterator[Window]:
        material, count = site.points.material, len(site.normal)
        if is_gradient(value):
            yield from self._divergence(np.full(count, _of_divergence(value, self._grid)), site)
            return
        fields = [self._scheme.fields[f"v{a}"] for a in self._names]
        wanted = _factors_of(value, fields)
        bulk, rho = self._bulk(material)[:, 0, 0], material.density
        # The slope of the normal velocity is the divergence, less that along the interface.
        of_divergence, of_along = np.zeros((2, count))
        for a in np.flatnonzero(wanted):
            for (point, normal, _, near, far), error in self._kinks(self._names[a], site):
                share = wanted[a] * normal[:, a] * error
                softening = (1 / self._bulk(far) - 1 / self._bulk(near))[:, 0, 0]
                of_divergence[point] -= share * bulk[point] * softening
                of_along[point] += share * rho[point] * (1 / far.density - 1 / near.density)
        of_slopes = np.einsum("p,pma->mpa", of_along, site.along)
        factors = np.r_[np.tile(wanted, (1, count, 1)), of_slopes]
        yield from self._of_fluxes(fields, factors, site, site.along / rho[:, None, None])
        yield from self._divergence(of_divergence, site)

    def _divergence(self, factors: Array, site: Site) -> Iterator[Window]:
        nodes, weights = self._window("", site.points)
        ratio = self._in_cells("", nodes, self._bulk) / self._bulk(site.points.material)[:, None]
        for a in self._names:
            d = Derivative(self._scheme.fields[f"v{a}"], a)
            yield self._differenced(
                d, site.points, nodes, factors[:, None] * weights[0] * ratio[..., 0, 0]
            )

    def _bulk(self, material: Material) -> Array:
        return self._lossy(material).moduli("vp")[0][:, None, None]

    def _moduli(self, material: Material) -> Array:
        return np.asarray(np.eye(len(self._names)) / material.density[:, None, None])

    @property
    def _groups(self) -> dict[Position, list[int]]:
        return {name: [number] for number, name in enumerate(self._names)}


def _factors_of(value: Expression, fields: list[Field]) -> Array:
    return np.array([sum(t.factor for t in value.terms if t.leaves[0] == f) for f in fields], float)


def _outer(first: Array, second: Array) -> Array:
    return np.asarray(first[..., None] * second[:, None]).reshape(len(first), -1)
