"""The gradients and divergences of pseudo_acoustic.py, along the symmetry axis and across it.

If the axis is z, each velocity belongs to one of the two. If it is tilted, the velocities are
interpolated to the nodes and projected there, and the forces return by the transposed
interpolations. Only the projected part takes that way, so its errors are in proportion to the
anisotropy. A stage cannot differentiate a product, so the stage before it stores each one.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from wavesim.physics.equations import staggered
from wavesim.physics.equations.staggered import derivative, velocity
from wavesim.physics.grid import Grid
from wavesim.physics.terms import (
    Coefficient,
    Derivative,
    Expression,
    Field,
    Intermediate,
    Interpolation,
    InverseMean,
    Position,
    SourceTerm,
    Stage,
    Update,
    total,
)


class Projections(NamedTuple):
    before: Sequence[Stage]  # those that come before the pressures' stage
    along: Expression  # h ∇·(V v)
    across: Expression  # h ∇·(H v)
    after: Sequence[Stage]  # the last of them updates the velocities


def of(grid: Grid, p: Field, excess: Field, stores_flux: bool) -> Projections:
    if not grid.is_tilted:
        return _upright(grid, p, excess, stores_flux)
    return (_near_surfaces if grid.surfaces == "sharp" else _tilted)(grid, p, excess)


def axis(a: str) -> Coefficient:
    return Coefficient(f"axis_{a}")


def weights(a: str) -> tuple[Coefficient, Coefficient]:
    """Return the root of the buoyancy, and its inverse. Both are zero in an isotropic fluid."""
    return Coefficient(f"root_buoyancy_{a}", a), Coefficient(f"root_density_{a}", a)


def pushes(grid: Grid, p: Field, excess: Field) -> tuple[Stage, dict[str, dict[str, Field]]]:
    """Return a stage that stores V p + H (p + e), and its fields by both axes."""
    across = Intermediate("across", _nmo("") * (p + excess))
    stage, fields = [], {a: dict[str, Field]() for a in grid.names}
    for a, b in itertools.combinations_with_replacement(grid.names, 2):
        projected = axis(a) * Intermediate(f"projected_{b}", axis(b) * (p - across))
        fields[a][b] = fields[b][a] = replace(p, name=f"push_{a}{b}")
        stage.append(Update(fields[a][b], projected + across if a == b else projected))
    return tuple(stage), fields


def _upright(grid: Grid, p: Field, excess: Field, stores_flux: bool) -> Projections:
    """With `stores_flux`, the arrays of vx and vy hold H v, which saves a stage."""
    fluxes, scaled, momentum = {}, [], []
    for a in grid.names:
        v, gradient, density = velocity(grid, a), derivative(grid, p, a), "density"
        if a != "z" and stores_flux:
            fluxes[a], density = v, "lateral_density"
            gradient += derivative(grid, excess, a)
        elif a != "z":
            fluxes[a], gradient = (
                _vector(grid, "across", a, a),
                _lateral_gradient(grid, p, excess, a),
            )
            scaled.append(Update(fluxes[a], _nmo(a) * v))
        momentum.append(Update(v, v + InverseMean(density, a) * (SourceTerm(v) - gradient)))
    along = total(derivative(grid, velocity(grid, a), a) for a in grid.names if a == "z")
    across = _divergence(grid, fluxes, derivative) if fluxes else 0 * along
    return Projections([tuple(scaled)] if scaled else [], along, across, [tuple(momentum)])


def _tilted(grid: Grid, p: Field, excess: Field) -> Projections:
    """Centred derivatives join the projections on the nodes to the pressures."""
    scaled = {a: _vector(grid, "scaled", a, a) for a in grid.names}
    along, lifted = ({a: _vector(grid, k, a, "") for a in grid.names} for k in ("along", "lifted"))
    speed = _axial("axial_velocity", {a: _on_node(velocity(grid, a)) for a in grid.names})
    projection = []
    for a in grid.names:
        part = Intermediate(f"part_{a}", axis(a) * speed)
        projection += [
            Update(scaled[a], _nmo(a) * velocity(grid, a)),
            Update(along[a], part),
            Update(lifted[a], _nmo("") * part),
        ]
    slope, excess_slope = (
        _axial(f"axial_{field.name}", {a: _centred(grid, field, a) for a in grid.names})
        for field in (p, excess)
    )
    difference = Intermediate("difference", slope - _nmo("") * (slope + excess_slope))
    forces = tuple(Update(along[a], axis(a) * difference) for a in grid.names)
    momentum = staggered.momentum_updates(
        grid, lambda a: -_lateral_gradient(grid, p, excess, a) - Interpolation(along[a], a)
    )
    return Projections(
        [tuple(projection)],
        _divergence(grid, along, _centred),
        _divergence(grid, scaled, derivative) - _divergence(grid, lifted, _centred),
        [forces, momentum],
    )


def _near_surfaces(grid: Grid, p: Field, excess: Field) -> Projections:
    """Take only staggered derivatives, since those are masked at sharp surfaces.

    It is √ρ v that is projected, so that no light fluid or small cut cell is amplified.
    """
    weighted, along, across = (
        {a: _vector(grid, name, a, a) for a in grid.names}
        for name in ("weighted", "along", "across")
    )
    nodal = {a: _vector(grid, "projected", a, "") for a in grid.names}
    length = _axial("axial", {a: _on_node(weighted[a]) for a in grid.names})
    projection = tuple(Update(nodal[a], axis(a) * length) for a in grid.names)
    velocities, fluxes, gradients = list[Update](), list[Update](), list[Update]()
    for a in grid.names:
        v, (root, inverse) = velocity(grid, a), weights(a)
        velocities.append(Update(weighted[a], inverse * v))
        part = Intermediate(f"part_{a}", root * Interpolation(nodal[a], a))
        fluxes += [Update(along[a], part), Update(across[a], _nmo(a) * (v - part))]
        difference = derivative(grid, p, a) - _lateral_gradient(grid, p, excess, a)
        gradients.append(Update(weighted[a], root * difference))
    momentum = staggered.momentum_updates(
        grid,
        lambda a: (
            -_lateral_gradient(grid, p, excess, a)
            - Intermediate(f"part_{a}", weights(a)[1] * Interpolation(nodal[a], a))
        ),
    )
    return Projections(
        [tuple(velocities), projection, tuple(fluxes)],
        _divergence(grid, along, derivative),
        _divergence(grid, across, derivative),
        [tuple(gradients), projection, momentum],
    )


def _vector(grid: Grid, name: str, a: str, position: Position) -> Field:
    """Return a component of a vector that mirrors as a velocity does."""
    return Field(f"{name}_{a}", position, velocity(grid, a).parity)


def _nmo(position: Position) -> Coefficient:
    return InverseMean("inverse_nmo", position)


def _lateral_gradient(grid: Grid, p: Field, excess: Field, a: str) -> Expression:
    gradient = derivative(grid, p, a) + derivative(grid, excess, a)
    return Intermediate(f"lateral_gradient_{a}", _nmo(a) * gradient)


def _on_node(field: Field) -> Expression:
    return Interpolation(field, "")


def _centred(grid: Grid, field: Field, a: str) -> Expression:
    return grid.finest / grid[a].spacing * Derivative(field, a, centred=True)


def _axial(name: str, components: Mapping[str, Expression]) -> Intermediate:
    return Intermediate(name, total(axis(a) * value for a, value in components.items()))


def _divergence(
    grid: Grid, vector: Mapping[str, Field], slope: Callable[[Grid, Field, str], Expression]
) -> Expression:
    return total(slope(grid, field, a) for a, field in vector.items())
