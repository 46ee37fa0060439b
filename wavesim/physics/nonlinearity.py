"""Nonlinear sound in a fluid, by Westervelt's equation.

A fluid stiffens as it is compressed: dp = (1 + n p) dq, where q is the pressure that the same
compression would cause in a linear fluid, and n = (2 + B/A) / ρc². That n includes convection, so
with the linear momentum equation it gives Westervelt's equation to second order.

A step that adds Δ to q gives 1 + n p the factor exp(n Δ), which is expanded to second order. So p
stays a function of q, and does not drift.
"""

from dataclasses import replace

import numpy as np

from wavesim.arrays import Array
from wavesim.distributed import as_array
from wavesim.physics.equations.base import B_OVER_A, Material
from wavesim.physics.terms import Coefficient, Intermediate, Sum, Update


def steepened(update: Update, sign: int) -> Update:
    """Add the nonlinear terms to the update of a field that is the pressure, times a sign."""
    p, (old, *increments), n = update.field, update.value.terms, Coefficient("nonlinearity")
    assert old.operand == p
    change = Intermediate(f"{p.name}_change", Sum(tuple(increments)))
    stiffening = Intermediate(f"{p.name}_stiffening", n * (sign * p))
    growth = Intermediate(f"{p.name}_growth", n * (sign * change))
    extra = stiffening + 0.5 * growth + 0.5 * (stiffening * growth)
    return replace(update, value=update.value + Intermediate(f"{p.name}_extra", extra) * change)


def parameter(material: Material) -> Array:
    """Return n, which is zero in a solid."""
    n = (2 + material[B_OVER_A.name]) / (material.density * np.square(material["vp"]))
    return as_array(n * (material["vs"] == 0) if "vs" in material.properties else n)


def coefficients(material: Material) -> dict[str, Array]:
    return {"nonlinearity": parameter(material)} if B_OVER_A.name in material.properties else {}
