"""What the waves travel through."""

from dataclasses import dataclass, replace

import numpy as np

from wavesim.arrays import Array
from wavesim.physics.attenuation import Solids


@dataclass(frozen=True)
class Material:
    """Arrays broadcast to the grid's nodes, so a uniform property is a single number.

    A loss is 1/Q. What an equation does not use is one for ρ, and otherwise zero.
    """

    vp: Array
    vs: Array
    rho: Array
    p_loss: Array
    s_loss: Array
    solids: Solids | None = None

    @property
    def rates(self) -> Array:
        return self.solids.rates if self.solids else np.empty(0)

    def moduli(self, speed: Array, loss: Array) -> list[Array]:
        """Of one kind of wave: unrelaxed, and then the part of that which each solid gives up."""
        modulus = self.rho * np.square(speed)
        if not self.solids:
            return [modulus]
        unrelaxed = self.solids.unrelaxed(modulus, loss)
        return [unrelaxed, *self.solids.defects(unrelaxed, loss)]

    def unrelaxed(self) -> "Material":
        """Lossless, with the speeds that the shortest waves have."""
        if not self.solids:
            return self
        vp, vs = (
            np.sqrt(self.solids.unrelaxed(np.square(speed), loss))
            for speed, loss in ((self.vp, self.p_loss), (self.vs, self.s_loss))
        )
        return replace(self, vp=vp, vs=vs, solids=None)
