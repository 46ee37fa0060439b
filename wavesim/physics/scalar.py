"""The wave equation for pressure in a fluid of constant density."""

import math

import numpy as np

from wavesim.arrays import Array
from wavesim.physics.grid import Grid
from wavesim.physics.stencils import apparent_wavenumber
from wavesim.physics.terms import (
    Coefficient,
    Derivative,
    Drive,
    Equation,
    Update,
    Value,
    term,
    total,
)


def equation(grid: Grid) -> Equation:
    """p_tt / c² - ∇²p = s(t) δ(x - xs), with p in pascals, by leapfrog.

    Everything lies on the nodes and at whole steps. Lengths are in the finest spacing h, so the
    one coefficient is the squared Courant number (c dt / h)².
    """
    p, p_before, s = term(Value("p")), term(Value("p_before")), term(Drive("pressure"))
    laplacian = total(
        (grid.finest / axis.spacing) ** 2 * term(Derivative("p", axis.name, 2))
        for axis in grid.axes
    )
    p_next = 2 * p - p_before + Coefficient("courant2") * (laplacian + s)
    return Equation(
        stages=((Update("p", p_next, into="p_before"),),),
        units={"p": "Pa"},
        image_signs={"free": -1, "rigid": +1},
    )


def coefficients(grid: Grid, vp: Array, dt: float) -> dict[str, Array]:
    courant = vp * (dt / grid.finest)
    return {"courant2": np.square(courant, out=courant)}


def source_strength(grid: Grid) -> float:
    """What s = 1 adds to the Laplacian of one cell: h² δ, where δ is one over the cell's volume."""
    return grid.finest**2 / math.prod(axis.spacing for axis in grid.axes)


def stable_dt(grid: Grid, top_speed: float) -> float:
    """The step at which the shortest wave on the grid starts to grow."""
    shortest = float(apparent_wavenumber(grid.radius, math.pi))
    return 2 / (top_speed * shortest * math.hypot(*(1 / axis.spacing for axis in grid.axes)))
