"""The stiffness of cut cells in an anisotropic solid, as that of a finely layered medium.

The layers share their mean strain, but each may add a jump in displacement across itself. Those
jumps make the tractions equal, and sum to zero. That is the Schoenberg-Muir average. With N
for stiffness.across, A = Nᵀ C N and P = C N A⁻¹, the result is

    ⟨C - P A Pᵀ⟩ + ⟨P⟩ ⟨A⁻¹⟩⁻¹ ⟨P⟩ᵀ
"""

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, Matrix
from wavesim.grid.cut.cells import SOLID, CutCells
from wavesim.grid.cut.lattice import Means
from wavesim.physics import stiffness
from wavesim.physics.equations.base import Tilt
from wavesim.physics.terms import Position, shifted

_ROWS = 1 << 14  # that are averaged at once
_LEAST_SHARE = 0.25  # by which an interpolated strain is divided
# The products between the strains in a square need a margin. It grows with the couplings.
_MARGIN, _GROWTH = 1.15, 1.5
_DIAGONAL = 2.0  # the factor of a coupling's diagonal that stands for all of it in lifting


def layered(cells: CutCells, of_items: Array, position: Position) -> Array:
    """Average the items' stiffnesses over the solid in each cell of a position.

    A cell without an interface takes the mean compliance. One without solid takes any stiffness.
    """
    weights = cells.mean_matrix(position) @ scipy.sparse.diags_array(cells.is_in(SOLID) * 1.0)
    weights.eliminate_zeros()
    normals, totals = _normals(cells, position), weights.sum(axis=1)
    weights = scipy.sparse.diags_array(1 / np.maximum(totals, 1e-30)) @ weights
    found = np.tile(of_items[cells.is_in(SOLID).argmax()], (cells.lattice.count, 1, 1))
    for has_normal in False, True:
        rows = np.flatnonzero((totals > 0) & (normals.any(axis=1) == has_normal))
        for some in (rows[k : k + _ROWS] for k in range(0, len(rows), _ROWS)):
            jumps = stiffness.across(normals[some], cells.grid.names) if has_normal else None
            found[some] = _average(weights[some], of_items, jumps)
    return found


def tilt(cells: CutCells, coupling: Means, normal: Array, shear: Means) -> Tilt:
    """Weight the couplings of each position's cells, given the weighted moduli.

    A thin body is so much stiffer or softer than its neighbours that it is left out of them.
    """
    axes, positions = len(cells.grid.axes), list(shear)
    share = {p: cells.share[SOLID][p] * cells.quadrature[SOLID][p] for p in ("", *positions)}
    is_coupled = {p: cells.live[SOLID][p] & (cells.thin[p] == 0) for p in share}
    # Beside a rigid body, a cell's strain is that of its matter times this.
    moving = {p: cells.matter[SOLID][p] / np.maximum(cells.share[SOLID][p], 1e-9) for p in share}
    weights = np.array(cells.grid.stencil.midpoint)
    normalising = {}
    stiffening: Means = {p: np.zeros(()) for p in share}
    for s, to in enumerate(positions):
        for j, source in enumerate(["", *positions[:s]], axes - 1):
            read = _interpolated(cells, share[source] * moving[source], source, to, weights)
            factor = is_coupled[to] * moving[to] / np.maximum(read, _LEAST_SHARE)
            normalising[to, source] = factor
            factor = factor * coupling[to][:, s, j] if source else factor
            added = _interpolated(cells, shear[to] * factor**2, to, source, weights**2)
            added *= _DIAGONAL * (share[source] * is_coupled[source]) ** 2
            if not source:
                nodal = coupling[""][:, s, :axes]
                added = added[:, None, None] * np.abs(nodal[:, :, None] * nodal[:, None])
            stiffening[source] = stiffening[source] + added
    diagonals = [(np.diagonal(stiffening[""], 0, 1, 2).T, np.diagonal(normal, 0, 1, 2).T)]
    diagonals += [(stiffening[p][None], shear[p][None]) for p in positions[:-1]]
    shares = np.concatenate([added / (added + own + 1e-30) for added, own in diagonals])
    is_cut = _normals(cells, "").any(axis=1) | (cells.matter[SOLID][""] < 1 - 1e-6)
    strength = cells.lattice.spread(shares.max(axis=0) * is_cut, 1)
    share = {p: share[p] * is_coupled[p] for p in share}
    return Tilt(coupling, share, normalising, stiffening, _MARGIN + _GROWTH * np.sqrt(strength))


def _interpolated(
    cells: CutCells, values: Array, source: Position, to: Position, weights: Array
) -> Array:
    lattice = cells.lattice
    for axis in shifted(to, source):
        (down, up), (before, after) = lattice.steps[axis], lattice.around(values, source, axis)
        values, source = np.zeros_like(values), shifted(source, axis)
        for weight in weights:
            values, before, after = values + weight * (before + after), before[down], after[up]
    return values


def _average(weights: Matrix, of_items: Array, jumps: Array | None) -> Array:
    """`weights` is (cell, item), and each of its rows sums to one."""

    def mean(values: Array) -> Array:
        return np.add.reduceat(weights.data[:, None, None] * values, weights.indptr[:-1])

    own = of_items[weights.indices]
    if jumps is None:
        return np.linalg.inv(mean(np.linalg.inv(own)))
    jumps = jumps.repeat(np.diff(weights.indptr), axis=0)
    tractions = own @ jumps
    compliance = np.linalg.inv(jumps.mT @ tractions)
    p = tractions @ compliance
    return np.asarray(
        mean(own - p @ tractions.mT) + mean(p) @ np.linalg.solve(mean(compliance), mean(p).mT)
    )


def _normals(cells: CutCells, position: Position) -> Array:
    """Return those of the interfaces as (row, axis), of any length; zero if there is none."""
    labels, rises = cells.mean(cells.label), []
    for axis in cells.grid.axes:
        beside = shifted(position, axis.name)
        before, after = cells.lattice.around(labels[beside], beside, axis.name)
        rises.append((after - before) * (np.abs(after - before) > 1e-6) / axis.spacing)
    return np.transpose(rises)
