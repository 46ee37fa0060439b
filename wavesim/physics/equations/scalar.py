"""The wave equation for pressure in a fluid of constant density."""

import numpy as np

from wavesim.arrays import Array
from wavesim.physics import faces
from wavesim.physics.grid import Grid
from wavesim.physics.material import Material
from wavesim.physics.terms import (
    Coefficient,
    Derivative,
    Drive,
    Equation,
    Field,
    Observable,
    Update,
    Value,
    term,
    total,
)


def equation(grid: Grid, solids: int = 0) -> Equation:
    """p_tt / c² - ∇²p = s(t) δ(x - xs), with p in pascals, by leapfrog.

    Everything lies on the nodes and at whole steps. The one coefficient is the squared Courant
    number (c dt / h)².
    """
    p, p_before, s = term(Value("p")), term(Value("p_before")), term(Drive("p"))
    laplacian = total(
        (grid.finest / axis.spacing) ** 2 * term(Derivative("p", axis.name, 2))
        for axis in grid.axes
    )
    p_next = 2 * p - p_before + Coefficient("courant2") * (laplacian + s)
    field = Field({axis.name: faces.signs(axis, (-1, -1), (1, 1)) for axis in grid.axes})
    return Equation(
        stages=((Update("p", p_next, into="p_before"),),),
        fields={"p": field, "p_before": field},
        observables={"p": Observable(p, "Pa")},
        initial={"p": 1},
    )


def coefficients(grid: Grid, material: Material, dt: float) -> dict[str, Array]:
    courant = material.vp * (dt / grid.finest)
    return {"courant2": np.square(courant, out=courant)}
