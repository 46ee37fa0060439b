"""The elastic wave equation in an anisotropic solid.

If the solid's mirror planes are the grid's, Hooke's law joins only strains that lie together. If it
is *tilted*, a shear strain also couples to the others, which lie elsewhere in the cell; see
tilted.py.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from wavesim.arrays import Array, along
from wavesim.physics import anisotropy, attenuation, nonlinearity, stiffness
from wavesim.physics.anisotropy import ANGLES, STIFFNESS, THOMSEN
from wavesim.physics.equations import staggered, tilted
from wavesim.physics.equations.base import (
    B_OVER_A,
    CellMean,
    CellMedium,
    EnergyTerms,
    Equation,
    Material,
    SpeedBounds,
)
from wavesim.physics.equations.elastic import Elastic, Hooke
from wavesim.physics.grid import Grid
from wavesim.physics.terms import (
    Coefficient,
    Expression,
    InverseMean,
    shifted,
    total,
)

_Q_ERROR = 0.4  # of 1/Q in some direction, above which there is a warning


class Anisotropic(Elastic):
    options = (*THOMSEN, *ANGLES), (*THOMSEN, *ANGLES, *STIFFNESS), (B_OVER_A,)
    is_isotropic = False

    def hooke(self, grid: Grid, rates: Mapping[str, Expression], mechanisms: int) -> Hooke:
        def law(pair: str, rate: Expression, suffix: str) -> Expression:
            if pair[0] != pair[1]:
                return _shear(pair, suffix) * rate
            return total(_normal(pair[0], a, suffix) * rates[a + a] for a in grid.names)

        tilt = tilted.TiltedHooke(grid, rates)
        strains = {pair: tilt.strain(pair) if grid.is_tilted else rates[pair] for pair in rates}
        updates = {
            pair: attenuation.viscoelastic_updates(
                staggered.stress(grid, *pair), partial(law, pair, strain), mechanisms
            )
            for pair, strain in strains.items()
        }
        if not grid.is_tilted:
            return Hooke(updates, strains)
        return Hooke(updates, strains, tilt.stages(updates))

    def derived(self, grid: Grid, values: Mapping[str, Array]) -> dict[str, Array]:
        return anisotropy.derived(values, grid.names)

    def coefficients(self, grid: Grid, material: Material, dt: float) -> dict[str, Array]:
        scale, frequencies = dt / grid.finest, material.relaxation_frequencies
        pairs, axes = stiffness.strains(grid.names), len(grid.axes)
        arrays = {f"free_{k}": mask for k, mask in _free_surfaces(grid).items()}
        arrays |= {f"loss_{c}": loss for c, loss in material.inverse_q.items()}
        arrays |= {f"power_{c}": power for c, power in material.powers.items()}

        def of_piece(piece: Mapping[str, Array]) -> dict[str, Array]:
            losses = {c: piece[f"loss_{c}"] for c in material.inverse_q}
            powers = {c: piece[f"power_{c}"] for c in material.powers}
            own = Material(piece, losses, material.relaxation, powers)
            parts = [
                stiffness.factors(c, axes) for c in _relaxed(anisotropy.moduli(own, grid.names))
            ]
            normal = [part.normal for part in parts]
            for k in (k for k in range(axes) if f"free_{k}" in piece):
                is_free = piece[f"free_{k}"][..., None, None]
                normal = [np.where(is_free, stiffness.condensed(c, k), c) for c in normal]
            shear = _relaxed([part.shear for part in parts])
            medium = CellMedium(
                {},
                _relaxed(normal),
                [dict(zip(pairs[axes:], np.moveaxis(s, -1, 0), strict=True)) for s in shear],
            )
            with np.errstate(divide="ignore"):  # a fluid's compliance is infinite
                found = {
                    c.name: 1 / values if isinstance(c, InverseMean) else values
                    for c, values in _moduli(grid, medium, frequencies, dt).items()
                }
            for (s, pair), (j, other) in tilted.couplings(grid):
                found[tilted.coupling(pair, other).name] = parts[0].coupling[..., s, j]
            return found

        found = anisotropy.in_pieces(of_piece, {**material.properties, **arrays})
        for (_, pair), (_, other) in tilted.couplings(grid):
            coupling = tilted.coupling(pair, other)
            found[coupling.name] = staggered.between_nodes(
                grid, found[coupling.name], coupling.position
            )
        if grid.is_tilted and grid.surfaces == "sharp":
            weights = *map(tilted.normalising, pairs[axes:]), *map(tilted.share, pairs[axes:-1])
            found |= {c.name: np.ones([1] * axes, material["vp"].dtype) for c in weights}
        return {
            "density": material["rho"] / scale,
            **found,
            **attenuation.decay_factors(frequencies, dt),
            **nonlinearity.coefficients(material),
        }

    def cut_coefficients(
        self, grid: Grid, medium: CellMedium, frequencies: Array, dt: float
    ) -> dict[Coefficient, Array]:
        count, pairs = len(grid.axes), stiffness.strains(grid.names)[len(grid.axes) :]
        normal = [np.broadcast_to(c, (len(c), count, count)) for c in medium.normal]
        zero = np.zeros(len(normal[0]))
        shear = medium.shear or [{} for _ in normal]
        shear = [{pair: s.get(shifted(*pair), zero) for pair in pairs} for s in shear]
        found = staggered.cut_buoyancy(medium.buoyancy, dt / grid.finest)
        found |= _moduli(grid, medium._replace(normal=normal, shear=shear), frequencies, dt)
        if tilt := medium.tilt:
            for (s, pair), (j, other) in tilted.couplings(grid):
                own, source = tilted.coupling(pair, other), shifted(*other)
                weight = tilt.normalising[shifted(*pair), source] if source else tilt.share[""]
                found[own] = tilt.coupling[own.position or ""][:, s, j] * weight
            for pair in pairs if grid.surfaces == "sharp" else ():
                found[tilted.normalising(pair)] = tilt.normalising[shifted(*pair), ""]
                found |= (
                    {tilted.share(pair): tilt.share[shifted(*pair)]} if pair != pairs[-1] else {}
                )
        return found

    def speeds(self, material: Material) -> SpeedBounds:
        bounds = zip(SpeedBounds._fields, ("vp", "vp", "vs"), strict=True)
        return SpeedBounds(*(material[c] * material[f"{bound}_ratio"] for bound, c in bounds))

    def unrelaxed(self, material: Material) -> Material:
        """A fast P wave may stiffen as much as the S waves do."""
        found = material.unrelaxed()
        is_solid, p = material["vs"] > 0, found["vp"] / material["vp"]
        s = found["vs"] / np.where(is_solid, material["vs"], 1)
        ratio = material["fastest_p_ratio"] * np.maximum(s / p, 1)
        return replace(found, properties={**found.properties, "fastest_p_ratio": ratio})

    def for_stability(self, material: Material) -> tuple[Equation, Material]:
        """An isotropic solid as fast as this one is in any direction stands in for it."""
        vp = self.speeds(material).fastest_p
        properties = {"vp": vp, "vs": np.minimum(material["vs"], 0.7 * vp), "rho": material["rho"]}
        return Elastic(), Material(properties, {})

    def energy(self, grid: Grid, mean: CellMean) -> EnergyTerms:
        """The couplings take each shear stress as if it lay on its node."""
        yield from staggered.kinetic_energy(grid, mean)
        names, pairs = grid.names, stiffness.strains(grid.names)
        stress = {pair: mean(f"s{pair}", "") for pair in pairs}
        for (_, pair), (_, other) in reversed(list(tilted.couplings(grid))):
            stress[other] = (
                stress[other] - mean(tilted.coupling(pair, other).name, "") * stress[pair]
            )
        for pair in pairs[len(names) :]:
            yield pair, mean(_shear(pair, "").name, pair) * stress[pair] ** 2
        c = {(a, b): mean(_normal(a, b, "").name, "") for a in names for b in names}
        yield from staggered.normal_energy({a: stress[a + a] for a in names}, c)

    def constraints(self, values: Mapping[str, Array]) -> Iterator[tuple[str, Array, str]]:
        yield from Equation.constraints(self, values)
        is_given = (
            np.isfinite(values["vp"] + values["vs"]) & (values["vp"] > 0) & (values["rho"] > 0)
        )
        has_stiffness, is_good = (
            values.get("c33", np.zeros(())) != 0,
            values["is_definite"] | ~is_given,
        )
        has_thomsen = (values["epsilon"] != 0) | (values["delta"] != 0) | (values["gamma"] != 0)
        rule = "with the speeds, epsilon and gamma, it must make a positive definite stiffness"
        yield "delta", is_good | ~has_thomsen, rule
        yield "vs", is_good | has_thomsen | has_stiffness, "it must give a positive bulk modulus"
        if "c33" in values:
            is_fluid = (values["c55"] == 0) & (values["c33"] > 0)
            for name in "c11", "c13":
                is_fluid = is_fluid & np.isclose(values[name], values["c33"], rtol=1e-4)
            is_good = (is_good & (values["c55"] > 0)) | is_fluid
            yield (
                "stiffness",
                is_good | ~has_stiffness,
                "it must be positive definite, or a fluid's",
            )
            is_tiny = has_stiffness & (values["vp"] < 20) & (values["rho"] > 100)
            rule = (
                'it is far too small for the density; give Pa, or each as { value, unit = "GPa" }'
            )
            yield "stiffness", ~is_tiny, rule
        rule = (
            "the waves would move the solid along an axis that the grid lacks; keep the grid's "
            "axes in a mirror plane of the solid, or add that axis"
        )
        yield "tilt", values["is_planar"], rule

    def has_gain(self, grid: Grid, material: Material) -> bool:
        return False

    def warnings(self, grid: Grid, material: Material) -> Iterator[str]:
        if not material.relaxation:
            return
        asked = material.inverse_q_at("vp", reference := material.relaxation.reference)
        for name, found in zip(
            ("slow", "fast"), anisotropy.p_losses(material, reference), strict=True
        ):
            asked, found = np.broadcast_arrays(asked, found)
            k = np.argmax(np.abs(found - asked) - _Q_ERROR * asked)
            if abs(found.flat[k] - asked.flat[k]) > _Q_ERROR * asked.flat[k] > 0:
                yield (
                    f"medium: where qp is {1 / asked.flat[k]:.3g}, the {name}est P waves have a Q "
                    f"of {1 / found.flat[k]:.3g}, since an anisotropic solid relaxes mostly as its "
                    "S waves do; bring qs nearer to qp"
                )
                return


def _normal(a: str, b: str, suffix: str) -> Coefficient:
    return Coefficient(f"normal_{min(a, b)}{max(a, b)}{suffix}")


def _shear(pair: str, suffix: str) -> Coefficient:
    return InverseMean(f"compliance_{pair}{suffix}", shifted(*pair))


def _relaxed(moduli: list[Array]) -> list[Array]:
    """Turn Mᵤ and each ΔM into Mᵤ and each Mᵤ - ΔM, or back."""
    return [moduli[0], *(moduli[0] - other for other in moduli[1:])]


def _moduli(
    grid: Grid, medium: CellMedium, frequencies: Array, dt: float
) -> dict[Coefficient, Array]:
    """`medium.shear` is by the strain here."""
    scale, found = dt / grid.finest, dict[Coefficient, Array]()
    discrete = partial(attenuation.discrete_moduli, frequencies=frequencies, dt=dt)
    for k, c in discrete(medium.normal).items():
        for (i, a), (j, b) in itertools.combinations_with_replacement(enumerate(grid.names), 2):
            found[_normal(a, b, k)] = scale * c[..., i, j]
    for pair in medium.shear[0]:
        for k, modulus in discrete([shear[pair] for shear in medium.shear]).items():
            found[_shear(pair, k)] = scale * modulus
    return found


def _free_surfaces(grid: Grid) -> dict[int, Array]:
    """Return a mask of the nodes on a solid's free boundaries, for each axis that has one."""
    masks: dict[int, Array] = {}
    for number, axis in enumerate(grid.axes):
        for _, boundary, node in axis.sides():
            if boundary.kind == "free" and boundary.solid:
                shape = [axis.nodes if other is axis else 1 for other in grid.axes]
                masks.setdefault(number, np.zeros(shape, bool))[along(number, node)] = True
    return masks
