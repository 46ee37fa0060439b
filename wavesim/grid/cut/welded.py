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

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array
from wavesim.grid.cut.cells import FLUID, SOLID
from wavesim.grid.cut.interfaces import Interface, nodal_material
from wavesim.grid.cut.stored import Window
from wavesim.grid.cut.tables import CutTables
from wavesim.grid.cut.windows import Points, is_gradient
from wavesim.grid.medium import Medium
from wavesim.grid.regions import Phase
from wavesim.physics import anisotropy, stiffness
from wavesim.physics.attenuation import Relaxation
from wavesim.physics.equations.base import Material
from wavesim.physics.grid import Grid
from wavesim.physics.interpolation import lagrange
from wavesim.physics.terms import Derivative, Expression, Field, Leaf, Position, Scheme, shifted


@dataclass(frozen=True)
class WeldedMedium:
    """The medium as the scheme has it. If its interfaces are all in arrays, it has no tables."""

    medium: Medium
    grid: Grid
    relaxation: Relaxation | None
    tables: CutTables | None

    @cached_property
    def domains(self) -> list[Phase]:
        if self.tables:
            return self.tables.marked.cut.domains
        return [Phase(int(self.medium.phase.max()))]


class Site(NamedTuple):
    """Some points, and the interfaces around them."""

    points: Points
    factors: Array  # of the value's terms, as (term, point)
    interfaces: list[Interface]
    normal: Array  # (point, axis), of the interface that matters most
    radius: int  # of the Lagrange polynomial, in cells
    flat_axis: int | None  # the normal of flat interfaces, along which alone the rules are applied

    @property
    def along(self) -> Array:
        """The projection onto that interface, as (point, axis, axis)."""
        n = self.normal
        return np.asarray(np.eye(n.shape[1]) - n[:, None] * n[..., None])


def is_divergence(value: Expression, grid: Grid) -> bool:
    """Tell whether a gradient is a multiple of the divergence."""
    gradient = _gradients_of(value, grid).sum(axis=0)
    return np.allclose(gradient, gradient[0, 0] * np.eye(len(gradient)), 1e-9, 0)


def _gradients_of(value: Expression, grid: Grid) -> Array:
    """Return the factors of ∂v_a/∂b in a value, as (term, a, b)."""
    found, number = np.zeros((len(value.terms), len(grid.axes), len(grid.axes))), grid.names.index
    for own, term in zip(found, value.terms, strict=True):
        if isinstance(d := term.leaves[0], Derivative):
            own[number(d.field.position), number(d.axis)] = term.factor * grid[d.axis].spacing
    return found


class Welded(ABC):
    """What a solid and a fluid share. A *component* is a strain of one, or an axis of the other."""

    domain: Phase

    def __init__(self, welded: WeldedMedium, scheme: Scheme) -> None:
        self._medium, self._grid, self._tables = welded.medium, welded.grid, welded.tables
        self._relaxation, self._scheme, self._names = welded.relaxation, scheme, welded.grid.names
        self._spacings = np.array([axis.spacing for axis in self._grid.axes])

    @abstractmethod
    def weights(self, value: Expression, site: Site) -> Iterator[Window]: ...

    @abstractmethod
    def _moduli(self, material: Material) -> Array:
        """Return C, as (point, component, component)."""

    @property
    @abstractmethod
    def _groups(self) -> dict[Position, list[int]]:
        """The components that lie at each position."""

    def _of_fluxes(
        self, fields: list[Field], factors: Array, site: Site, tangential: Array
    ) -> Iterator[Window]:
        """Apply the rule for σ. `tangential` is C - C Γ C."""
        through = np.einsum("psr,mpr->mps", tangential, factors)
        for position, group in self._groups.items():
            nodes, weights = self._window(position, site)
            added = self._contrasts(through, position, nodes, site, np.linalg.inv)
            for k, part in zip(group, added, strict=True):
                yield from self._windows(
                    fields[k], site, nodes, weights * (factors[..., k, None] + part)
                )

    def _kinks(self, position: Position, site: Site) -> Iterator[tuple[Interface, Array]]:
        """Yield each interface, and what interpolation makes of a unit change of slope at it."""
        nodes, weights = self._window(position, site)
        offset = nodes - self._centres(position, site.points)[..., None]
        for interface in site.interfaces:
            step = interface.normal * self._spacings
            beyond = np.einsum("apt,pa->pt", offset[:, interface.point], step)
            cell = np.linalg.norm(step, axis=1, keepdims=True)
            ramp = self._grid.stencil.ramp((beyond - interface.distance[:, None]) / cell) * cell
            yield interface, (weights[0, interface.point] * ramp).sum(axis=1)

    def _windows(self, leaf: Leaf, site: Site, nodes: Array, weights: Array) -> Iterator[Window]:
        """Turn the weights of a leaf and of its slopes, as `_window` has them, into its field's."""
        d = leaf if isinstance(leaf, Derivative) else None
        if site.flat_axis is None:
            summed = weights.sum(axis=0)
            nodes, summed = self._differenced(d, site, nodes, summed) if d else (nodes, summed)
            yield Window(leaf.field, site.points, self._wrapped(nodes), summed)
            return
        for slope, own in zip(["", *self._names], weights, strict=False):
            read, orders = nodes, [int(a == slope) for a in self._names]
            if not own.any():
                continue
            if d and (number := self._names.index(d.axis)) != site.flat_axis:
                orders[number] += 1
                own = own / self._spacings[number]
            elif d:
                read, own = self._differenced(d, site, nodes, own)
            yield Window(leaf.field, site.points, read, own, tuple(orders))

    def _differenced(
        self, d: Derivative, site: Site, nodes: Array, weights: Array
    ) -> tuple[Array, Array]:
        """Turn a derivative's nodes and weights into its field's, by the scheme's stencils."""
        number, width = self._names.index(d.axis), 2 * site.radius
        shape = len(weights), *self._widths(site)
        stencils = self._stencils(d, self._wrapped(nodes).reshape(len(nodes), -1))
        parts = (weights.ravel() * stencils.T).reshape(-1, *shape) / self._spacings[number]
        parts = np.moveaxis(parts, number + 2, 1)
        summed = np.zeros((width + len(parts) - 1, *parts.shape[2:]))
        for tap, part in enumerate(parts):
            summed[tap : tap + width] += part
        summed, corner = np.moveaxis(summed, 0, number + 1), nodes[:, :, :1].copy()
        corner[number] += (d.axis not in d.field.position) - self._grid.stencil.radius
        read = corner + np.indices(summed.shape[1:]).reshape(len(nodes), 1, -1)
        return read, summed.reshape(len(weights), -1)

    def _stencils(self, d: Derivative, nodes: Array) -> Array:
        """Return a derivative's stencil at each of these nodes, as (node, tap)."""
        if not self._tables:
            half = self._grid.stencil.staggered_first
            return np.array([[*(-weight for weight in half[::-1]), *half]])
        marked = self._tables.marked
        entry = marked.find(nodes + [axis.absorbing[:1] for axis in self._grid.axes])
        table, masked = marked.stencils(d, entry[entry >= 0], self.domain)
        stencil = np.zeros(len(entry), int)
        stencil[entry >= 0] = masked
        return np.asarray(table[stencil])

    def _widths(self, site: Site) -> list[int]:
        axes = range(len(self._names))
        return [2 * site.radius if site.flat_axis in (None, number) else 1 for number in axes]

    def _window(self, position: Position, site: Site) -> tuple[Array, Array]:
        """Return a position's nodes around each point, as (axis, point, tap).

        With them come the weights for the value, and then for its derivative along each axis. Along
        a flat interface there is only the nearest node, and the derivative is left to be taken.
        """
        widths, corners, pairs = self._widths(site), [], []
        for centre, width in zip(self._centres(position, site.points), widths, strict=True):
            corners.append(np.floor(centre + 1 - width / 2).astype(int)[:, None])
            x = corners[-1] + np.arange(width) - centre[:, None]
            pairs.append(lagrange(x, np.ones(x.shape, bool)) if width > 1 else [1 + 0 * x] * 2)
        weights = [
            reduce(_outer, (pair[number == along] for number, pair in enumerate(pairs))) / spacing
            for along, spacing in enumerate([1.0, *self._spacings], -1)
        ]
        return corners + np.indices(widths).reshape(len(widths), 1, -1), np.array(weights)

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
        """Look up the moduli of cut cells. Any other has the harmonic mean of its nodes' moduli."""
        low, shape = nodes.min(axis=(1, 2))[:, None], np.ptp(nodes, axis=(1, 2)) + 1
        flat, which = np.unique(np.ravel_multi_index(nodes - low[..., None], shape), False, True)
        cells = np.unravel_index(flat, shape) + low
        corners = itertools.product(*(range(1 + (a in position)) for a in self._names))
        around = cells[:, None] + np.transpose(list(corners))[..., None]
        moduli = of_material(nodal_material(self._medium, around.reshape(len(cells), -1)))
        moduli = moduli.reshape(around.shape[1:] + moduli.shape[1:])
        row = np.full(len(flat), -1)
        if self._tables:
            lattice = self._tables.marked.cut.lattice
            row = lattice.rows(cells)
            row[np.any([lattice.is_rim[a][row] for a in position], axis=0) & (row >= 0)] = -1
            moduli[:, row >= 0] = self._tables.moduli[self.domain][position][row[row >= 0]]
        found, is_mixed = moduli[0], (moduli != moduli[0]).any(axis=(0, 2, 3))
        found[is_mixed] = np.linalg.inv(np.linalg.inv(moduli[:, is_mixed]).mean(axis=0))
        return np.asarray(found[which.reshape(nodes.shape[1:])])

    def _lossy(self, material: Material) -> Material:
        """Return it with the relaxation that gives its unrelaxed moduli, as the cells have them."""
        wide = material.map(lambda values: values.astype(float))
        return replace(wide, relaxation=self._relaxation)


class WeldedSolid(Welded):
    domain = SOLID

    def weights(self, value: Expression, site: Site) -> Iterator[Window]:
        own, names = self._moduli(site.points.material), self._names
        traction = stiffness.across(site.normal, names).mT
        inverse = np.linalg.inv(traction @ own @ traction.mT)
        if not value.fields[0].half_step:
            fields = [self._scheme.fields[f"s{name}"] for name in stiffness.strains(names)]
            wanted = _factors_of(value, fields, site)[None]
            tangential = own - own @ traction.mT @ inverse @ traction @ own
            of_gradient = np.einsum("psr,pr,sab->pab", tangential, wanted[0], self._strains)
            of_slopes = np.einsum(
                "mps,psr->mpr", self._unkinked(of_gradient, site), np.linalg.inv(own)
            )
            yield from self._of_fluxes(fields, np.r_[wanted, of_slopes], site, tangential)
            return
        gradient = np.einsum("tp,tab->pab", site.factors, _gradients_of(value, self._grid))[None]
        velocities = [self._scheme.fields[f"v{a}"] for a in names]
        for a, wanted in enumerate(_factors_of(value, velocities, site).T):
            if wanted.any():
                nodes, weights = self._window(names[a], site)
                yield from self._windows(velocities[a], site, nodes, wanted[:, None] * weights[:1])
                error = self._errors(names[a], site)[:, a]
                gradient -= np.einsum("p,ps,sab->pab", wanted, error, self._strains)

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
            nodes, weights = self._window(position, site)
            added = self._contrasts(of_stresses, position, nodes, site, np.asarray)
            for strain, part in zip(group, added, strict=True):
                for a, b in np.argwhere(self._strains[strain]).tolist():
                    d = Derivative(self._scheme.fields[f"v{self._names[a]}"], self._names[b])
                    yield from self._windows(
                        d, site, nodes, weights * (gradient[..., a, b, None] + part)
                    )

    def _unkinked(self, gradient: Array, site: Site) -> Array:
        """Return the factors of the strains' derivatives that take the kink out of a gradient.

        Along the interface, a velocity's derivative has the derivative of the velocity's kink.
        """
        found = np.zeros((len(self._names), len(gradient), len(self._strains)))
        for position, group in self._groups.items():
            there = gradient * self._strains[group].any(axis=0)
            if (lateral := there @ site.along).any():
                found -= np.einsum("pam,pas->mps", lateral, self._errors(position, site))
        return found

    def _errors(self, position: Position, site: Site) -> Array:
        """Return the error of interpolating each velocity, as (point, axis, the point's strain)."""
        own = self._moduli(site.points.material)
        found = np.zeros((len(own), len(self._names), own.shape[1]))
        for (point, normal, _, near, far, _), error in self._kinks(position, site):
            traction = stiffness.across(normal, self._names).mT
            for sign, other in (-1, self._moduli(near)), (1, self._moduli(far)):
                slope = np.linalg.solve(
                    traction @ other @ traction.mT, traction @ (own[point] - other)
                )
                found[point] += sign * error[:, None, None] * slope
        return found

    def _moduli(self, material: Material) -> Array:
        material = self._lossy(material)
        if not self._medium.equation.is_isotropic:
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

    def weights(self, value: Expression, site: Site) -> Iterator[Window]:
        material, count = site.points.material, len(site.normal)
        if is_gradient(value):
            factors = _gradients_of(value, self._grid)[:, 0, 0] @ site.factors
            yield from self._divergence(factors, site)
            return
        fields = [self._scheme.fields[f"v{a}"] for a in self._names]
        wanted = _factors_of(value, fields, site)
        bulk, rho = self._bulk(material)[:, 0, 0], material.density
        # The slope of the normal velocity is the divergence, less that along the interface.
        of_dilatation, of_along = np.zeros((2, count))
        for a in np.flatnonzero(wanted.any(axis=0)):
            for (point, normal, _, near, far, _), error in self._kinks(self._names[a], site):
                share = wanted[point, a] * normal[:, a] * error
                softening = (1 / self._bulk(far) - 1 / self._bulk(near))[:, 0, 0]
                of_dilatation[point] -= share * bulk[point] * softening
                of_along[point] += share * rho[point] * (1 / far.density - 1 / near.density)
        of_slopes = np.einsum("p,pma->mpa", of_along, site.along)
        factors = np.r_[wanted[None], of_slopes]
        yield from self._of_fluxes(fields, factors, site, site.along / rho[:, None, None])
        yield from self._divergence(of_dilatation, site)

    def _divergence(self, factors: Array, site: Site) -> Iterator[Window]:
        nodes, weights = self._window("", site)
        ratio = self._in_cells("", nodes, self._bulk) / self._bulk(site.points.material)[:, None]
        weights = factors[:, None] * weights[:1] * ratio[..., 0, 0]
        for a in self._names:
            d = Derivative(self._scheme.fields[f"v{a}"], a)
            yield from self._windows(d, site, nodes, weights)

    def _bulk(self, material: Material) -> Array:
        return self._lossy(material).moduli("vp")[0][:, None, None]

    def _moduli(self, material: Material) -> Array:
        return np.asarray(np.eye(len(self._names)) / material.density[:, None, None])

    @property
    def _groups(self) -> dict[Position, list[int]]:
        return {name: [number] for number, name in enumerate(self._names)}


def _factors_of(value: Expression, fields: list[Field], site: Site) -> Array:
    """Return them as (point, field)."""
    of_terms = [[term.factor * (term.leaves[0] == f) for f in fields] for term in value.terms]
    return np.asarray(site.factors.T @ of_terms)


def _outer(first: Array, second: Array) -> Array:
    return np.asarray(first[..., None] * second[:, None]).reshape(len(first), -1)
