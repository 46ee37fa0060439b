"""The isotropic elastic wave equation, for solids and the fluids beside them."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array, along
from wavesim.distributed import as_array
from wavesim.physics import attenuation, heating, nonlinearity
from wavesim.physics.equations import staggered
from wavesim.physics.equations.base import (
    B_OVER_A,
    QP,
    RHO,
    VP,
    CellMean,
    CellMedium,
    EnergyTerms,
    Equation,
    Material,
    Property,
    QualityFactor,
    SpeedBounds,
)
from wavesim.physics.equations.staggered import velocity_gradient
from wavesim.physics.grid import Grid
from wavesim.physics.terms import (
    Coefficient,
    Expression,
    InverseMean,
    Observable,
    Scheme,
    SourceTerm,
    Update,
    shifted,
    total,
)

_VS_RULE = "it must be from 0 to under 0.866 of vp, or the bulk modulus would not be positive"


class Hooke(NamedTuple):
    """Hooke's law for one step. Each stress is named by its two axes."""

    updates: dict[str, list[Update]]  # of the stress, and then of its memory variables
    strains: Mapping[str, Expression]  # the rates that drive those
    earlier: Sequence[list[Update]] = ()  # any stages before: on the nodes, and then between them


class Elastic(Equation):
    """σ_t = λ tr(D) I + 2 μ D and ρ v_t = ∇·σ + f, where D is the strain rate. 2D is plane strain.

    Between nodes μ is the harmonic mean, so no shear stress reaches across a fluid. The pressure
    is minus the mean of the stored normal stresses, so in 2D it leaves out σyy.
    """

    properties = VP, Property("vs", "m/s", "non-negative", _VS_RULE), RHO
    options: tuple[tuple[Property, ...], ...] = ((B_OVER_A,),)
    quality_factors = QP, QualityFactor("qs", "vs", "shear_attenuation")
    averages = True

    def scheme(self, grid: Grid, mechanisms: int) -> Scheme:
        axes, d = sorted(grid.names), partial(staggered.derivative, grid)
        v, sigma = partial(staggered.velocity, grid), partial(staggered.stress, grid)
        pairs = list(itertools.combinations_with_replacement(axes, 2))
        rates = {  # of strain; a shear strain counts twice
            a + b: total(d(v(i), j) for i, j in dict.fromkeys([(a, b), (b, a)]))
            + SourceTerm(sigma(a, b))
            for a, b in pairs
        }
        updates, strains, earlier = self.hooke(grid, rates, mechanisms)
        for a in axes if self.is_nonlinear else ():
            updates[a + a][0] = nonlinearity.steepened(updates[a + a][0], -1)
        heated = [(updates[k], strains[k]) for k in rates if "heating" in self.needs]
        heat, exposures = heating.of(grid, heated)
        stages = [*earlier, [*itertools.chain(*updates.values()), *heat]]
        if earlier:  # the memory variables go with the strains that drive them
            stages[-1] = [own[0] for own in updates.values()]
            for update in (*(r for own in updates.values() for r in own[1:]), *heat):
                stages[bool(update.field.position)].append(update)
        velocity_stage = staggered.momentum_updates(
            grid, lambda a: total(d(sigma(a, b), b) for b in axes)
        )
        stresses = {sigma(a, b).name: sigma(a, b) for a, b in pairs}
        trace = total(sigma(a, a) for a in axes)
        p = -1 / len(axes) * trace
        return Scheme(
            stages=(*map(tuple, stages), velocity_stage),
            observables={
                "p": Observable(p, "Pa"),
                **staggered.motion_observables(grid),
                **_curls(grid),
                **{name: Observable(stress, "Pa") for name, stress in stresses.items()},
            },
            initial={"p": -trace, **staggered.velocities(grid), **stresses},
            sources=staggered.source_patterns(grid, p),
            is_weighted=grid.surfaces == "sharp" and grid.has_solid,
            exposures=exposures
            | staggered.intensities(grid, lambda a: {b: -sigma(a, b) for b in axes}),
        )

    def hooke(self, grid: Grid, rates: Mapping[str, Expression], mechanisms: int) -> Hooke:
        """Return the updates of the stresses, given the strain rates by their two axes."""
        normal = sorted(a + a for a in grid.names)

        def law(pair: str, suffix: str) -> Expression:
            """The suffix picks the instantaneous moduli, or those of one relaxation mechanism."""
            lam, mu = (
                Coefficient(f"lame{suffix}"),
                InverseMean(f"compliance{suffix}", shifted(*pair)),
            )
            if pair not in normal:
                return mu * rates[pair]
            if grid.surfaces != "none":  # a cut cell is orthorhombic
                parts = (_cut_lame(suffix, pair[0], c[0]) * rates[c] for c in normal)
                return total(parts) + mu * (2 * rates[pair])
            return lam * total(rates[c] for c in normal) + mu * (2 * rates[pair])

        updates = {
            pair: attenuation.viscoelastic_updates(
                staggered.stress(grid, *pair), partial(law, pair), mechanisms
            )
            for pair in rates
        }
        return Hooke(updates, rates)

    def coefficients(self, grid: Grid, material: Material, dt: float) -> dict[str, Array]:
        scale, frequencies = dt / grid.finest, material.relaxation_frequencies
        mu = material.moduli("vs")
        lame = [m - 2 * shear for m, shear in zip(material.moduli("vp"), mu, strict=True)]
        discrete = partial(attenuation.discrete_moduli, frequencies=frequencies, dt=dt)
        with np.errstate(divide="ignore"):  # a fluid's compliance is infinite
            compliances = {f"compliance{k}": 1 / (scale * m) for k, m in discrete(mu).items()}
        return {
            "density": material["rho"] / scale,  # ρ h / dt
            **{f"lame{k}": scale * m for k, m in discrete(_free_surface(grid, lame, mu)).items()},
            **compliances,
            **attenuation.decay_factors(frequencies, dt),
            **nonlinearity.coefficients(material),
        }

    def cut_coefficients(
        self, grid: Grid, medium: CellMedium, frequencies: Array, dt: float
    ) -> dict[Coefficient, Array]:
        """Split each normal stiffness into 2μ on its diagonal, and a λ for each pair of axes."""
        scale, count = dt / grid.finest, len(grid.axes)
        discrete = partial(attenuation.discrete_moduli, frequencies=frequencies, dt=dt)
        found, axes = staggered.cut_buoyancy(medium.buoyancy, scale), list(enumerate(grid.names))
        pairs = list(itertools.combinations(range(count), 2))
        for k, stiffness in discrete(medium.normal).items():
            c = np.broadcast_to(scale * stiffness, (len(stiffness), count, count))
            mu = sum(
                ((c[:, i, i] + c[:, j, j]) / 4 - c[:, i, j] / 2 for i, j in pairs), 0 * c[:, 0, 0]
            )
            found[InverseMean(f"compliance{k}")] = mu = mu / max(len(pairs), 1)
            for (i, a), (j, b) in itertools.combinations_with_replacement(axes, 2):
                found[_cut_lame(k, a, b)] = c[:, i, j] - 2 * mu * (i == j)
        for position in (shifted(a, b) for a, b in itertools.combinations(grid.names, 2)):
            moduli = [shear[position] for shear in medium.shear] or [
                0 * c[:, 0, 0] for c in medium.normal
            ]
            for k, modulus in discrete(moduli).items():
                found[InverseMean(f"compliance{k}", position)] = scale * modulus
        return found

    def speeds(self, material: Material) -> SpeedBounds:
        return SpeedBounds(
            fastest_p=material["vp"], slowest_p=material["vp"], slowest_s=material["vs"]
        )

    def energy(self, grid: Grid, mean: CellMean) -> EnergyTerms:
        yield from staggered.kinetic_energy(grid, mean)
        normal, compliance = {a: mean(f"s{a}{a}", "") for a in grid.names}, mean("compliance", "")
        if grid.surfaces == "none":
            isotropic = sum(normal.values()) / len(normal)
            # With the plane-stress λ of a free surface, the bulk modulus need not be positive.
            bulk = (mean("lame", "") + 2 / len(normal) / compliance).clip(0.1 / compliance)
            yield "", isotropic**2 / bulk
            yield "", compliance / 2 * sum((stress - isotropic) ** 2 for stress in normal.values())
        else:
            c = {
                (a, b): mean("lame", "", _cut_lame("", a, b).component) + 2 * (a == b) / compliance
                for a, b in itertools.product(normal, normal)
            }
            yield from staggered.normal_energy(normal, c)
        for a, b in itertools.combinations(sorted(grid.names), 2):
            yield a + b, mean("compliance", a + b) * mean(f"s{a}{b}", "") ** 2

    def has_gain(self, grid: Grid, material: Material) -> bool:
        for frequency in material.relaxation.band if material.relaxation else ():
            p_loss, s_loss = (
                material.inverse_q_at(c, frequency) * material[c] ** 2 for c in ("vp", "vs")
            )
            if np.any(p_loss < 0.999 * _shear_weight(grid) * s_loss):
                return True
        return False

    def constraints(self, values: Mapping[str, Array]) -> Iterator[tuple[str, Array, str]]:
        yield from super().constraints(values)
        vp, vs = values["vp"], values["vs"]
        too_fast = (vp > 0) & (vs >= math.sqrt(3 / 4) * vp)  # a bad vp has an error of its own
        yield "vs", ~too_fast, _VS_RULE

    def initial_errors(self, material: Material, initial: Mapping[str, Array]) -> Iterator[str]:
        names = ["sxx", "szz", "syy"][: material["vs"].ndim]
        first, *others = stresses = [initial.get(name, np.zeros(())) for name in names]
        differences = (abs(stress - first) * (material["vs"] == 0) for stress in others)
        unequal = max(map(np.max, differences), default=0)
        if unequal > 1e-3 * max(abs(stress).max() for stress in stresses):
            yield (
                f"initial: {' and '.join(sorted(names))} differ in a fluid, where vs = 0, so it "
                "would accelerate for ever; make them equal there, or give p"
            )

    def warnings(self, grid: Grid, material: Material) -> Iterator[str]:
        if self.has_gain(grid, material):
            yield (
                "medium: qs is so far below qp that the bulk modulus has a negative Q, and waves "
                f"may grow; keep qp under {1 / _shear_weight(grid):.2g} (vp/vs)² qs"
            )


def _cut_lame(suffix: str, a: str, b: str) -> Coefficient:
    return Coefficient(f"lame{suffix}", component=min(a, b) + max(a, b))


def _shear_weight(grid: Grid) -> float:
    """Return the w for which the bulk modulus is ρ (vp² - w vs²)."""
    return 2 * (1 - 1 / len(grid.axes))


def _curls(grid: Grid) -> dict[str, Observable]:
    return {
        f"curl_{c}" if len(grid.axes) == 3 else "curl": Observable(
            velocity_gradient(grid, b, a) - velocity_gradient(grid, a, b), "1/s"
        )
        for a, b, c in ("yzx", "zxy", "xyz")
        if {a, b} <= set(grid.names)
    }


def _free_surface(grid: Grid, lame: list[Array], mu: list[Array]) -> list[Array]:
    """Return λ with its plane-stress value 2λμ / (λ + 2μ) on the nodes of a free surface.

    That accounts for the normal strain which keeps the surface free of traction. Each list holds
    the unrelaxed modulus, and then the relaxation strength of each mechanism. With λ′ for the
    plane-stress value, a strength becomes Δλ′ = λ′(λ, μ) - λ′(λ - Δλ, μ - Δμ).
    """

    def plane_stress(lame: Array, mu: Array) -> Array:
        modulus = lame + 2 * mu  # zero in a fluid that lies on another free boundary too
        return as_array(2 * mu * (lame / np.where(modulus == 0, 1, modulus)))

    for number, axis in enumerate(grid.axes):
        for _, boundary, node in axis.sides():
            if boundary.kind != "free" or not boundary.solid:
                continue
            extent = [axis.nodes if other is axis else 1 for other in grid.axes]
            shape = np.broadcast_shapes(extent, *(modulus.shape for modulus in (*lame, *mu)))
            lame, surface = [np.broadcast_to(m, shape).copy() for m in lame], along(number, node)
            lam, *d_lams = (modulus[surface].copy() for modulus in lame)
            shear, *d_mus = (np.broadcast_to(modulus, shape)[surface] for modulus in mu)
            lame[0][surface] = plane_stress(lam, shear)
            for strength, d_lam, d_mu in zip(lame[1:], d_lams, d_mus, strict=True):
                strength[surface] = lame[0][surface] - plane_stress(lam - d_lam, shear - d_mu)
    return lame
