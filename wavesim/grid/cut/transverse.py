"""Averages the anisotropy of a transversely isotropic fluid over cut cells.

To first order in Thomsen's parameters, plain means are right. The axis stays that of the node.
"""

import numpy as np

from wavesim.arrays import Array
from wavesim.grid.cut.cells import FLUID, SOLID, CutCells
from wavesim.grid.cut.lattice import Means
from wavesim.physics import transverse_isotropy
from wavesim.physics.equations.base import Transverse


def averaged(cells: CutCells, is_walled: Array) -> Transverse:
    """A cell that a wall draws from is elliptic, since only the first pressure feels that."""
    values, names = cells.material.properties, cells.grid.names

    def mean(of_items: Array) -> Means:
        """Average over the domain that the grid holds. Where it has no matter, take the node's."""
        found = dict.fromkeys(["", *names], of_items[: cells.lattice.count].astype(float))
        for domain in FLUID, SOLID:
            sums, matter = cells.mean(of_items * cells.is_in(domain)), cells.matter[domain]
            for p, other in found.items():
                is_own = (cells.owner(p) == domain) & (matter[p] > 0)
                found[p] = np.divide(sums[p], matter[p], other.copy(), where=is_own)
        return found

    inverse_nmo = mean(1 / transverse_isotropy.nmo_ratio(values))
    share = mean(transverse_isotropy.is_anisotropic(values))
    return Transverse(
        mean(transverse_isotropy.anellipticity(values))[""] * (cells.thin[""] == 0) * ~is_walled,
        {p: 1 / inverse for p, inverse in inverse_nmo.items()},
        {a: (share[a] > 0) & (cells.thin[a] == 0) for a in names},
    )


def stiffening(cells: CutCells, means: Transverse) -> Array:
    """Return the most by which the anisotropy raises the eigenvalues around each row."""
    nmo = np.max(list(means.nmo_ratio.values()), axis=0, initial=1)
    return np.asarray(
        cells.lattice.spread(1 + means.anellipticity, 1) * cells.lattice.spread(nmo, 1) ** 2
    )
