"""What a solid that touches a face asks of it."""

from dataclasses import replace

import numpy as np

from wavesim.arrays import Array, largest_jump
from wavesim.errors import ScenarioError
from wavesim.physics.grid import Axis, Damping, Grid
from wavesim.physics.material import Material

# Shear impedances that trap waves: between neighbours on a face, and over all of it.
_STEP, _RANGE = 2.2, 10


def fit_faces(grid: Grid, material: Material, asked: Damping | None) -> Grid:
    """Notes which closed faces are solid, and how far each absorbing layer must be damped."""
    if asked and not material.vs.any():
        raise ScenarioError("boundary.damping: only an elastic solid needs it; remove it")
    axes = []
    for number, axis in enumerate(grid.axes):
        sides = list(zip(axis.faces, (0, -1), strict=True))
        low, high = (
            face in ("free", "rigid") and bool(material.vs.take(node, number).any())
            for face, node in sides
        )
        before, after = (
            asked or _damping(grid, material, number, node) if face == "absorbing" else "none"
            for face, node in sides
        )
        axes.append(replace(axis, solid=(low, high), damping=(before, after)))
    return replace(grid, axes=tuple(axes))


def _damping(grid: Grid, material: Material, number: int, node: int) -> Damping:
    vp, vs, rho = (each.take(node, number) for each in (material.vp, material.vs, material.rho))
    if not vs.any():
        return "none"
    others = [axis for axis in grid.axes if axis is not grid.axes[number]]
    if not vs.all() and any(_has_plate(vs > 0, *each) for each in enumerate(others)):
        return "heavy"
    impedance = np.where(vs > 0, rho * vs, np.nan)
    if (
        any(_is_closed(axis) for axis in grid.axes)
        or largest_jump(impedance) > _STEP
        or np.nanmax(impedance) > _RANGE * np.nanmin(impedance)
    ):
        return "strong"
    return "light" if any(np.ptp(each) for each in (vp, vs, rho)) else "none"


def _has_plate(solid: Array, number: int, axis: Axis) -> bool:
    """Whether some line meets two surfaces of a solid, as across a plate or a flooded crack."""
    lines = np.moveaxis(solid, number, 0)
    surfaces = np.count_nonzero(np.diff(lines, axis=0), axis=0)
    surfaces = surfaces + axis.periodic * (lines[0] != lines[-1])
    for face, end in zip(axis.faces, (lines[0], lines[-1]), strict=True):
        surfaces = surfaces + end * (face in ("free", "rigid"))
    return bool((surfaces >= 2).any())


def _is_closed(axis: Axis) -> bool:
    return set(axis.faces) <= {"free", "rigid"}
