"""Turns the weights of a field's values into those of the numbers that the device stores.

In a cut cell, a flux is stored times its share of the cell. Where a solid owns the cell, the
fluid's value is one of the coupling's states.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse

from wavesim.arrays import Array
from wavesim.grid.cut.cells import FLUID, SOLID, CutCells
from wavesim.grid.cut.tables import CutTables
from wavesim.grid.cut.windows import Points, is_flux
from wavesim.grid.regions import Phase
from wavesim.physics import boundaries
from wavesim.physics.grid import Grid
from wavesim.physics.terms import Field


class Window(NamedTuple):
    """Weights of one field's values around some points."""

    field: Field
    points: Points
    nodes: Array  # (axis, point, tap)
    weights: Array  # (point, tap)
    # If the nodes are a line across a flat interface: the order of the derivative along each of
    # the other axes, per cell.
    orders: tuple[int, ...] = ()


class Weights(NamedTuple):
    """Sparse (COO) weights. `place` is (axis, entry) in a field, and (entry,) among the states."""

    field: Field | None  # None for the coupling's states
    point: Array
    place: Array
    weight: Array


def stored_share(cells: CutCells, domain: Phase, field: Field) -> Array:
    """Return, for each row, the factor by which a domain stores a field's value."""
    is_live = cells.live[domain].get(field.position, np.zeros(cells.lattice.count, bool))
    weight = cells.share[domain][field.position] * cells.quadrature[domain][field.position]
    return np.asarray(is_live * (weight if is_flux(field, domain) else 1.0))


def as_stored(
    window: Window, grid: Grid, tables: CutTables | None, inject: bool
) -> Iterator[Weights]:
    """With `inject`, give the adjoint."""
    field, points, nodes, weights, _ = window
    point, tap = np.nonzero(weights)
    node, weight, number = nodes[:, point, tap], weights[point, tap], points.number[point]
    cell = node + np.array([axis.absorbing[:1] for axis in grid.axes])
    for index, axis in zip(cell, grid.axes, strict=True) if inject else ():
        staggered = axis.name in field.position
        weight /= boundaries.quadrature_weights(axis, grid.stencil, staggered)[index]
        weight[np.isin(index, boundaries.dirichlet_nodes(axis, field))] = 0
    if not tables:
        yield Weights(field, number, cell, weight)
        return
    cells = tables.marked.cut
    row = cells.lattice.rows(node)
    weight /= np.where(row >= 0, stored_share(cells, points.domain, field)[row], 1)
    is_state = (row >= 0) & (cells.owner(field.position)[row] == SOLID) & (points.domain == FLUID)
    in_grid, in_states = (
        Weights(field, number[k], cell[:, k], weight[k]) for k in (~is_state, is_state)
    )
    yield in_grid
    if is_state.any():
        yield _of_states(tables, field, in_states, inject)


def _of_states(tables: CutTables, field: Field, cells: Weights, inject: bool) -> Weights:
    """Move a fluid's weights from the cells that a solid owns to the coupling's states."""
    assert tables.coupling
    first, shared = tables.coupling.shared[field.position]
    entry = tables.marked.find(cells.place)
    state = shared.searchsorted(entry)
    is_stress = field.name.startswith("s")  # which is -p
    sign = (np.append(shared, -1)[state] == entry) * (-1 if is_stress else 1)
    states = Weights(None, cells.point, first + state * (sign != 0), sign * cells.weight)
    if not inject:
        return states
    # A state has no source term, so the weights are those of its change.
    injection = tables.coupling.injection
    shape = injection.shape[1], states.point.max() + 1
    matrix = scipy.sparse.csr_array((states.weight, (states.place, states.point)), shape)
    change = (injection @ matrix).tocoo()
    return Weights(None, change.col, change.row.astype(np.int64), change.data)
