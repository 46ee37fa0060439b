"""The acoustic wave equation, for sound in a fluid of varying density."""

from dataclasses import replace

from wavesim.arrays import Array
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
)
from wavesim.physics.equations.staggered import derivative, velocity
from wavesim.physics.grid import Grid
from wavesim.physics.terms import Coefficient, Observable, Scheme, SourceTerm, total


class Acoustic(Equation):
    """p_t = K (q - ∇·v) and ρ v_t = f - ∇p, with p in pascals and v in metres a second.

    K = ρ c² is the bulk modulus, q the sources' volume injection rate, and f their body force.
    """

    properties: tuple[Property, ...] = VP, RHO
    options: tuple[tuple[Property, ...], ...] = ((B_OVER_A,),)
    quality_factors: tuple[QualityFactor, ...] = (QP,)
    averages = True

    def scheme(self, grid: Grid, mechanisms: int) -> Scheme:
        p = staggered.pressure(grid)
        compression = SourceTerm(p) - total(
            derivative(grid, velocity(grid, a), a) for a in grid.names
        )
        hooke = attenuation.viscoelastic_updates(
            p, lambda k: Coefficient(f"bulk{k}") * compression, mechanisms
        )
        if self.is_nonlinear:
            hooke[0] = nonlinearity.steepened(hooke[0], 1)
        heat, exposures = heating.of(grid, [(hooke, compression)] * ("heating" in self.needs))
        return Scheme(
            stages=(
                (*hooke, *heat),
                staggered.momentum_updates(grid, lambda a: -derivative(grid, p, a)),
            ),
            observables={"p": Observable(p, "Pa")} | staggered.motion_observables(grid),
            initial={"p": p} | staggered.velocities(grid),
            sources=staggered.source_patterns(grid, p),
            is_weighted=grid.has_solid,
            exposures=exposures | staggered.intensities(grid, lambda a: {a: p}),
        )

    def coefficients(self, grid: Grid, material: Material, dt: float) -> dict[str, Array]:
        scale, frequencies = dt / grid.finest, material.relaxation_frequencies
        bulk = attenuation.discrete_moduli(material.moduli("vp"), frequencies, dt)
        return {
            "density": material.density.astype(material["vp"].dtype, copy=False) / scale,
            **{f"bulk{k}": scale * modulus for k, modulus in bulk.items()},
            **attenuation.decay_factors(frequencies, dt),
            **nonlinearity.coefficients(material),
        }

    def cut_coefficients(
        self, grid: Grid, medium: CellMedium, frequencies: Array, dt: float
    ) -> dict[Coefficient, Array]:
        scale, bulk = dt / grid.finest, attenuation.discrete_moduli(medium.normal, frequencies, dt)
        moduli = {Coefficient(f"bulk{k}"): scale * modulus[:, 0, 0] for k, modulus in bulk.items()}
        return staggered.cut_buoyancy(medium.buoyancy, scale) | moduli

    def energy(self, grid: Grid, mean: CellMean) -> EnergyTerms:
        yield from staggered.kinetic_energy(grid, mean)
        yield "", mean("p", "") ** 2 / mean("bulk", "")


class StaggeredScalar(Acoustic):
    """The scalar equation as an acoustic one of unit density, which can hold voids and walls."""

    properties = (VP,)
    options = quality_factors = ()

    def scheme(self, grid: Grid, mechanisms: int) -> Scheme:
        scheme = super().scheme(grid, mechanisms)
        return replace(
            scheme,
            observables={"p": scheme.observables["p"]},
            initial={"p": scheme.initial["p"]},
            sources={"pressure": scheme.sources["pressure"]},
            exposures={},
        )
