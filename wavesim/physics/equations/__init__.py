"""The wave equations. Each module gives its terms, and the coefficients that these name.

Lengths are in the grid's finest spacing h, so coefficients carry dt / h and no unit reaches a
kernel.
"""

from typing import Protocol

from wavesim.arrays import Array
from wavesim.physics.equations import acoustic, elastic, scalar
from wavesim.physics.grid import Grid
from wavesim.physics.material import Material
from wavesim.physics.terms import Equation


class Physics(Protocol):
    def equation(self, grid: Grid, solids: int) -> Equation:
        """`solids` counts the standard linear solids of a lossy medium."""

    def coefficients(self, grid: Grid, material: Material, dt: float) -> dict[str, Array]: ...


BY_NAME: dict[str, Physics] = {"scalar": scalar, "acoustic": acoustic, "elastic": elastic}
