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
from functools import cached_property

import numpy as np

from wavesim.arrays import Array
from wavesim.grid.cut.cells import FLUID, SOLID
from wavesim.grid.cut.stored import Window
from wavesim.grid.cut.welded_windows import Site, WeldedMedium, WeldedWindows
from wavesim.grid.cut.windows import is_gradient
from wavesim.grid.regions import Phase
from wavesim.physics import anisotropy, stiffness
from wavesim.physics.equations.base import Material
from wavesim.physics.grid import Grid
from wavesim.physics.terms import Derivative, Expression, Field, Position, Scheme, shifted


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
        self._medium, self._grid = welded.medium, welded.grid
        self._relaxation, self._scheme, self._names = welded.relaxation, scheme, welded.grid.names
        self._windows = WeldedWindows(welded, self.domain)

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
            nodes, weights = self._windows.around(position, site)
            added = self._contrasts(through, position, nodes, site, np.linalg.inv)
            for k, part in zip(group, added, strict=True):
                yield from self._windows.of_field(
                    fields[k], site, nodes, weights * (factors[..., k, None] + part)
                )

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

        excess = (
            f(self._windows.moduli(position, nodes, block))
            - f(block(site.points.material))[:, None]
        )
        excess = excess[..., [coupled.index(k) for k in group]]
        return np.asarray(np.einsum("mps,ptsr->rmpt", factors[..., coupled], excess))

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
                nodes, weights = self._windows.around(names[a], site)
                yield from self._windows.of_field(
                    velocities[a], site, nodes, wanted[:, None] * weights[:1]
                )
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
            nodes, weights = self._windows.around(position, site)
            added = self._contrasts(of_stresses, position, nodes, site, np.asarray)
            for strain, part in zip(group, added, strict=True):
                for a, b in np.argwhere(self._strains[strain]).tolist():
                    d = Derivative(self._scheme.fields[f"v{self._names[a]}"], self._names[b])
                    yield from self._windows.of_field(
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
        for (point, normal, _, near, far, _), error in self._windows.kinks(position, site):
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
            for (point, normal, _, near, far, _), error in self._windows.kinks(
                self._names[a], site
            ):
                share = wanted[point, a] * normal[:, a] * error
                softening = (1 / self._bulk(far) - 1 / self._bulk(near))[:, 0, 0]
                of_dilatation[point] -= share * bulk[point] * softening
                of_along[point] += share * rho[point] * (1 / far.density - 1 / near.density)
        of_slopes = np.einsum("p,pma->mpa", of_along, site.along)
        factors = np.r_[wanted[None], of_slopes]
        yield from self._of_fluxes(fields, factors, site, site.along / rho[:, None, None])
        yield from self._divergence(of_dilatation, site)

    def _divergence(self, factors: Array, site: Site) -> Iterator[Window]:
        nodes, weights = self._windows.around("", site)
        ratio = (
            self._windows.moduli("", nodes, self._bulk) / self._bulk(site.points.material)[:, None]
        )
        weights = factors[:, None] * weights[:1] * ratio[..., 0, 0]
        for a in self._names:
            d = Derivative(self._scheme.fields[f"v{a}"], a)
            yield from self._windows.of_field(d, site, nodes, weights)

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
