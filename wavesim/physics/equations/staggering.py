"""What the acoustic and the elastic equation share: Virieux's grid, and motion on it.

Pressure and normal stresses lie on the nodes, at whole steps. A velocity lies half a cell along
its own axis, and half a step ahead. A shear stress lies half a cell along both of its axes.
"""

from collections.abc import Callable, Mapping

from wavesim.physics import faces
from wavesim.physics.grid import Grid
from wavesim.physics.terms import (
    Derivative,
    Drive,
    Field,
    Inverse,
    Observable,
    Signs,
    Stage,
    Sum,
    Update,
    Value,
    term,
    total,
)

Slope = Callable[[str, str], Sum]  # of a field along an axis

# Image signs at a free face and at a rigid one, each in a fluid and then in a solid. A solid is
# clamped at a rigid face, where a fluid slides. A traction has the opposite of its velocity's.
Parity = tuple[Signs, Signs]
ACROSS: Parity = (1, 1), (-1, -1)  # velocity, across the face
ALONG: Parity = (-1, 1), (1, -1)  # velocity, along it
PUSH: Parity = (-1, -1), (1, 1)  # normal traction
DRAG: Parity = (1, -1), (-1, 1)  # shear traction
IN_PLANE: Parity = (-1, 1), (1, 1)  # a stress that is no traction


def place(
    grid: Grid, between: str, own: str, parities: tuple[Parity, Parity], ahead: bool = False
) -> Field:
    """A field has the first parity about the faces of its `own` axes, and the second elsewhere."""
    signs = {a.name: faces.signs(a, *parities[a.name not in own]) for a in grid.axes}
    return Field(signs, tuple(name for name in grid.names if name in between), ahead)


def velocities(grid: Grid) -> dict[str, Field]:
    return {f"v{a}": place(grid, a, a, (ACROSS, ALONG), ahead=True) for a in sorted(grid.names)}


def slopes(grid: Grid, fields: Mapping[str, Field]) -> Slope:
    def slope(field: str, axis: str) -> Sum:
        shift = -1 if axis in fields[field].between else 1
        return grid.finest / grid[axis].spacing * term(Derivative(field, axis, shift=shift))

    return slope


def motion(grid: Grid, force: Callable[[str], Sum]) -> Stage:
    """ρ v_t = force + f. Between two nodes the density is their mean."""
    return tuple(
        Update(v, term(Value(v)) + Inverse("density", (a,)) * (force(a) + term(Drive(v))))
        for a in grid.names
        for v in [f"v{a}"]
    )


def gradient(grid: Grid, component: str, axis: str) -> Sum:
    """Of the velocity, per metre, as a receiver takes it."""
    return 1 / grid[axis].spacing * term(Derivative(f"v{component}", axis))


def observed_motion(grid: Grid) -> dict[str, Observable]:
    return {
        **{name: Observable(term(Value(name)), "m/s") for name in velocities(grid)},
        "div": Observable(total(gradient(grid, a, a) for a in grid.names), "1/s"),
    }
