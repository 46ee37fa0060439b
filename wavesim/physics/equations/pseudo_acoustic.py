"""The acoustic wave equation with a vertical or tilted symmetry axis (VTI or TTI)."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from wavesim.arrays import Array
from wavesim.physics import attenuation, heating, nonlinearity, transverse_isotropy
from wavesim.physics.anisotropy import ANGLES, THOMSEN
from wavesim.physics.equations import projections, staggered
from wavesim.physics.equations.acoustic import Acoustic
from wavesim.physics.equations.base import (
    B_OVER_A,
    CellMean,
    CellMedium,
    EnergyTerms,
    Equation,
    Material,
    SpeedBounds,
)
from wavesim.physics.grid import Grid
from wavesim.physics.terms import (
    Coefficient,
    Expression,
    Field,
    InverseMean,
    Observable,
    Scheme,
    SourceTerm,
    Update,
)

EXCESS = "excess"  # the name of the second pressure
_LEAST_EXCESS = 0.01  # of the bulk modulus, in the energy; an elliptic fluid has none
# If a run needs none of these, an upright fluid may store its flux in place of its velocity.
_LATERAL = {"vx", "vy", "div", "moment", "intensity"}


class PseudoAcoustic(Acoustic):
    """A fluid with a pressure p along its axis n, and p + e across it.

        ρ v_t = f - V ∇p - H ∇(p + e)        V = n nᵀ,  H = √(1 + 2δ) (1 - V)
          p_t = K (q - ∇·(V v) - ∇·(H v))
          e_t = -2η K ∇·(H v)

    Each divergence is the adjoint of a gradient, so ρ v² + p² / K + e² / 2ηK is conserved, however
    rough the medium is. In flat layers this is the elastic equation with vs = 0. That one has
    ∇·(H p) for H ∇p, so at any other interface a uniform pressure would push, and long waves
    would be reflected for no physical reason.
    """

    options = (*THOMSEN, *ANGLES), (B_OVER_A,)
    is_isotropic = False

    def scheme(self, grid: Grid, mechanisms: int) -> Scheme:
        p = staggered.pressure(grid)
        excess = replace(p, name=EXCESS)
        parts = projections.of(grid, p, excess, self._stores_flux(grid))
        rates = {
            "bulk": (p, SourceTerm(p) - parts.along - parts.across),
            "excess_bulk": (excess, SourceTerm(excess) - parts.across),
        }
        hooke = [
            (_hooke(field, name, rate, mechanisms), rate) for name, (field, rate) in rates.items()
        ]
        if self.is_nonlinear:
            hooke[0][0][0] = nonlinearity.steepened(hooke[0][0][0], 1)
        heat, exposures = heating.of(grid, hooke if "heating" in self.needs else [])
        stages = [*parts.before, (*(u for own, _ in hooke for u in own), *heat), *parts.after]
        if "intensity" in self.needs:
            stage, pushes = projections.pushes(grid, p, excess)
            stages.insert(-1, stage)
            exposures |= staggered.intensities(grid, pushes.__getitem__)
        hidden = _LATERAL if self._stores_flux(grid) else set()
        observables = {"p": Observable(p, "Pa")} | staggered.motion_observables(grid)
        return Scheme(
            stages=tuple(stages),
            observables={k: value for k, value in observables.items() if k not in hidden},
            initial={"p": p}
            | {k: v for k, v in staggered.velocities(grid).items() if k not in hidden},
            sources=staggered.source_patterns(grid, p),
            is_weighted=grid.has_solid,
            exposures=exposures,
        )

    def derived(self, grid: Grid, values: Mapping[str, Array]) -> dict[str, Array]:
        return transverse_isotropy.derived(values, grid.names)

    def coefficients(self, grid: Grid, material: Material, dt: float) -> dict[str, Array]:
        found, values = super().coefficients(grid, material, dt), material.properties
        anellipticity = transverse_isotropy.anellipticity(values)
        found |= {f"excess_{k}": anellipticity * m for k, m in found.items() if "bulk" in k}
        nmo = transverse_isotropy.nmo_ratio(values)
        if self._stores_flux(grid):
            found["lateral_density"] = found["density"] / nmo**2
        else:
            found["inverse_nmo"] = 1 / nmo
            found |= {f"axis_{a}": n for a, n in transverse_isotropy.axis(values).items()}
        for a in grid.names if grid.is_tilted and grid.surfaces == "sharp" else ():
            density, share = (
                staggered.between_nodes(grid, nodal.astype(nmo.dtype), a)
                for nodal in (found["density"], transverse_isotropy.is_anisotropic(values))
            )
            found |= {c.name: w for c, w in _weights(a, (share > 0) / density).items()}
        used = self.scheme(grid, len(material.relaxation_frequencies)).coefficients
        return {name: found[name] for name in used}

    def cut_coefficients(
        self, grid: Grid, medium: CellMedium, frequencies: Array, dt: float
    ) -> dict[Coefficient, Array]:
        found, means = super().cut_coefficients(grid, medium, frequencies, dt), medium.transverse
        assert means
        bulk = {c.name: modulus for c, modulus in found.items() if not c.position}
        found |= {Coefficient(f"excess_{k}"): means.anellipticity * m for k, m in bulk.items()}
        found |= {InverseMean("inverse_nmo", at): nmo for at, nmo in means.nmo_ratio.items()}
        for a in grid.names:
            buoyancy = found[InverseMean("density", a)]
            found[InverseMean("lateral_density", a)] = buoyancy * means.nmo_ratio[a] ** 2
            found |= _weights(a, buoyancy * means.is_projected[a])
            if grid.surfaces == "sharp":  # NaN keeps the node's own
                found[projections.axis(a)] = np.where(bulk["bulk"] > 0, np.nan, 0)
        used = self.scheme(grid, len(frequencies)).used_coefficients
        return {coefficient: found[coefficient] for coefficient in used if coefficient in found}

    def speeds(self, material: Material) -> SpeedBounds:
        vp, none = material["vp"], super().speeds(material).slowest_s
        return SpeedBounds(vp * material["fastest_p_ratio"], vp * material["slowest_p_ratio"], none)

    def for_stability(self, material: Material) -> tuple[Equation, Material]:
        """An isotropic fluid that is as stiff and as light in every direction stands in for it."""
        values = material.properties
        vp = material["vp"] * np.sqrt(transverse_isotropy.stiffening(values))
        rho = material["rho"] / np.maximum(1 + 2 * values["delta"], 1)
        return Acoustic(), Material({"vp": vp, "rho": rho}, {})

    def energy(self, grid: Grid, mean: CellMean) -> EnergyTerms:
        for a in grid.names:
            density = "lateral_density" if self._stores_flux(grid) and a != "z" else "density"
            yield a, mean(density, a) * mean(f"v{a}", "") ** 2
        yield "", mean("p", "") ** 2 / (bulk := mean("bulk", ""))
        yield "", mean(EXCESS, "") ** 2 / mean("excess_bulk", "").clip(_LEAST_EXCESS * bulk)

    def constraints(self, values: Mapping[str, Array]) -> Iterator[tuple[str, Array, str]]:
        yield from super().constraints(values)
        epsilon, delta = values["epsilon"], values["delta"]
        yield "delta", ~(delta <= -0.5), "it must be above -0.5"
        rule = (
            "it exceeds epsilon there, and the acoustic equation would grow without bound; lower "
            'it to epsilon, or set equation = "elastic" and give vs'
        )
        yield "delta", ~(delta > epsilon + transverse_isotropy.ROUNDING), rule
        rule = (
            "the waves would move the fluid along an axis that the grid lacks; keep the symmetry "
            "axis within the grid or across it, or add that axis"
        )
        yield "tilt", values["is_planar"], rule

    def _stores_flux(self, grid: Grid) -> bool:
        return not grid.is_tilted and _LATERAL.isdisjoint(self.needs)


def _weights(a: str, buoyancy: Array) -> dict[Coefficient, Array]:
    root, (first, second) = np.sqrt(buoyancy), projections.weights(a)
    return {first: root, second: np.divide(1, root, np.zeros_like(root), where=root > 0)}


def _hooke(field: Field, modulus: str, rate: Expression, mechanisms: int) -> list[Update]:
    return attenuation.viscoelastic_updates(
        field, lambda suffix: Coefficient(modulus + suffix) * rate, mechanisms
    )
