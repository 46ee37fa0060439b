"""What the velocity-stress equations share: Virieux's staggered grid, and Newton's law on it.

Pressure and normal stresses lie on the nodes, at whole steps. A velocity lies half a cell along
its own axis, and half a step later. A shear stress lies half a cell along both of its axes.
"""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from wavesim.arrays import Array
from wavesim.physics.boundaries import parity
from wavesim.physics.equations.base import CellMean, EnergyTerms
from wavesim.physics.grid import Grid
from wavesim.physics.terms import (
    Coefficient,
    Derivative,
    Exposure,
    Expression,
    Field,
    InverseMean,
    Observable,
    Position,
    SourceTerm,
    Stage,
    Update,
    shifted,
    total,
)

# The signs of a mirror image at a free boundary and at a rigid one, each as (fluid, solid). A rigid
# boundary clamps a solid, but lets a fluid slip. A traction has the opposite sign to its velocity.
_NORMAL_VELOCITY = (1, 1), (-1, -1)
_TANGENTIAL_VELOCITY = (-1, 1), (1, -1)
_LEAST_PIVOT = 1e-3  # of the trace, in the energy of a fluid, whose stiffness is singular
_NORMAL_TRACTION = (-1, -1), (1, 1)
_SHEAR_TRACTION = (1, -1), (-1, 1)
_IN_PLANE_STRESS = (-1, 1), (1, 1)


def pressure(grid: Grid) -> Field:
    return Field("p", "", {axis.name: parity(axis, *_NORMAL_TRACTION) for axis in grid.axes})


def stress(grid: Grid, a: str, b: str) -> Field:
    traction = _NORMAL_TRACTION if a == b else _SHEAR_TRACTION
    signs = {
        x.name: parity(x, *(traction if x.name in a + b else _IN_PLANE_STRESS)) for x in grid.axes
    }
    return Field(f"s{min(a, b)}{max(a, b)}", shifted(a, b), signs)


def velocity(grid: Grid, a: str) -> Field:
    signs = {
        axis.name: parity(axis, *(_NORMAL_VELOCITY if axis.name == a else _TANGENTIAL_VELOCITY))
        for axis in grid.axes
    }
    return Field(f"v{a}", a, signs, half_step=True)


def derivative(grid: Grid, field: Field, axis: str) -> Expression:
    """Return h ∂field/∂axis, as updates take it."""
    return grid.finest / grid[axis].spacing * Derivative(field, axis)


def velocity_gradient(grid: Grid, component: str, axis: str) -> Expression:
    """Return ∂v/∂axis per metre, as receivers and moment tensors take it."""
    return 1 / grid[axis].spacing * Derivative(velocity(grid, component), axis)


def momentum_updates(grid: Grid, force: Callable[[str], Expression]) -> Stage:
    """Return the stage ρ v_t = force + f. The buoyancy is one over the mean of two nodes' ρ."""
    velocities = {a: velocity(grid, a) for a in grid.names}
    return tuple(
        Update(v, v + InverseMean("density", a) * (force(a) + SourceTerm(v)))
        for a, v in velocities.items()
    )


def between_nodes(grid: Grid, values: Array, position: Position | None) -> Array:
    """Return the mean of an array over the nodes around each place at a position."""
    for number, axis in enumerate(grid.axes):
        if axis.name in (position or "") and values.shape[number] > 1:
            after = np.arange(1, axis.nodes + 1)
            values = (
                values + values.take(after, number, mode="wrap" if axis.periodic else "clip")
            ) / 2
    return values


def cut_buoyancy(buoyancy: Mapping[str, Array], scale: float) -> dict[Coefficient, Array]:
    return {InverseMean("density", a): scale * values for a, values in buoyancy.items()}


def kinetic_energy(grid: Grid, mean: CellMean) -> EnergyTerms:
    """Yield ρ v² h / dt. Strain energy in terms of the scheme's moduli has the same factor."""
    for a in grid.names:
        yield a, mean("density", a) * mean(f"v{a}", "") ** 2


def normal_energy(stress: Mapping[str, Any], c: Mapping[tuple[str, str], Any]) -> EnergyTerms:
    """Yield σᵀ C⁻¹ σ by Gaussian elimination, given the normal stresses and stiffnesses by axis."""
    stress, c, names = dict(stress), dict(c), list(stress)
    least = _LEAST_PIVOT * sum(c[a, a] for a in names)
    for k, a in enumerate(names):
        pivot = c[a, a].clip(least)
        yield "", stress[a] ** 2 / pivot
        for b in names[k + 1 :]:
            stress[b] = stress[b] - c[a, b] / pivot * stress[a]
            c |= {(b, e): c[b, e] - c[a, b] * c[a, e] / pivot for e in names[k + 1 :]}


def velocities(grid: Grid) -> dict[str, Field]:
    return {f"v{a}": velocity(grid, a) for a in sorted(grid.names)}


def motion_observables(grid: Grid) -> dict[str, Observable]:
    divergence = total(velocity_gradient(grid, a, a) for a in grid.names)
    observables = {name: Observable(v, "m/s") for name, v in velocities(grid).items()}
    return observables | {"div": Observable(divergence, "1/s")}


def intensities(
    grid: Grid, pushes: Callable[[str], Mapping[str, Expression]]
) -> dict[str, Exposure]:
    """Return the energy flux. `pushes(a)` gives the force per area across axis a, by component."""
    fluxes = {
        a: [
            (Observable(push, "Pa"), Observable(velocity(grid, b), "m/s"))
            for b, push in pushes(a).items()
        ]
        for a in sorted(grid.names)
    }
    components = {f"intensity_{a}": Exposure([flux], "W/m^2") for a, flux in fluxes.items()}
    return {"intensity": Exposure(list(fluxes.values()), "W/m^2")} | components


def source_patterns(grid: Grid, p: Expression) -> dict[str, dict[str, Expression]]:
    """Return the patterns of all three kinds. A moment's component xz stands for zx too."""
    pairs = map("".join, itertools.combinations_with_replacement(sorted(grid.names), 2))
    return {
        "pressure": {"": p},
        "force": {a: velocity(grid, a) for a in grid.names},
        "moment": {
            pair: total(velocity_gradient(grid, *ab) for ab in dict.fromkeys((pair, pair[::-1])))
            for pair in pairs
        },
    }
