"""Makes the grid and its boundaries from a scenario, and describes them."""

import math
from typing import Any

import numpy as np

from wavesim.errors import ScenarioError, collect, collect_each
from wavesim.geometry.positions import check_axes, vector
from wavesim.physics.grid import Axis, Boundary, Grid
from wavesim.physics.stencils import Stencil
from wavesim.scenario import medium as tables
from wavesim.scenario.properties import Wall

_MOST_NODES = 2**31 - 1024


def make_grid(table: tables.GridTable, boundary: tables.Boundary, staggered: bool) -> Grid:
    """The table's spacing and order must be numbers; see resolution.py."""
    assert table.spacing != "auto" and table.order != "auto"
    given_spacing = table.spacing
    shape: dict[Any, Any] = dict(table.shape or table.extent or {})
    names = tuple(name for name in "zyx" if name in shape)
    given = boundary.given(*(f"{name}_{side}" for name in "xyz" for side in ("min", "max")))
    spacings, origins, boundaries, _ = collect(
        lambda: vector("grid.spacing", given_spacing, names).tolist(),
        lambda: vector("grid.origin", table.origin, names, default=0).tolist(),
        lambda: collect_each(_boundaries, ((boundary, name) for name in names)),
        lambda: collect_each(check_axes, ((f"boundary.{key}", key[0], names) for key in given)),
    )
    for number, name in enumerate(names if table.extent else ()):
        origins[number], end = shape[name]
        length, is_periodic = end - origins[number], boundaries[number][0].kind == "periodic"
        if (cells := math.ceil(Axis.snap(np.array(length / spacings[number])))) > _MOST_NODES:
            raise ScenarioError(f"grid.extent.{name}: takes {cells:.3g} nodes; check the units")
        shape[name] = max(cells, 1) + (not is_periodic)
        if not math.isclose(cells * spacings[number], length, rel_tol=1e-9):
            spacings[number] = length / max(cells, 1)
    axes = map(Axis, names, map(shape.__getitem__, names), spacings, origins, boundaries)
    grid = Grid(tuple(axes), Stencil(table.order, staggered))
    key = "shape" if table.shape else "extent"
    for axis in grid.axes:
        if axis.cells < (needed := grid.stencil.radius + (not axis.periodic)):
            raise ScenarioError(
                f"grid.{key}.{axis.name}: order {table.order} needs at least {needed} nodes "
                f"between these boundaries, not {axis.nodes}; add nodes or lower grid.order"
            )
    return grid


def summary(grid: Grid) -> dict[str, str]:
    shape = " × ".join(map(str, grid.shape[::-1]))
    rows = {"grid": f"{shape} nodes, {grid.cells:,} cells with the absorbing layers"}
    for axis in grid.axes[::-1]:
        extent = f"{axis.origin:.8g} to {axis.end:.8g} m by {axis.spacing:.8g} m"
        low, high = (boundary.condition for boundary in axis.boundaries)
        rows[f"  {axis.name}"] = f"{extent}; {low} to {high}"
    if layers := dict.fromkeys(
        _layer(b) for a in grid.axes for b in a.boundaries if b.condition == "absorbing"
    ):
        rows["absorbing"] = "; ".join(layers)
    return rows


def _boundaries(table: tables.Boundary, name: str) -> tuple[Boundary, ...]:
    sides = [getattr(table, f"{name}_{side}") or table.default for side in ("min", "max")]
    low, high = (side if isinstance(side, str) else "a wall" for side in sides)
    if (low == "periodic") != (high == "periodic"):
        raise ScenarioError(
            f"boundary: {name}_min is {low}, {name}_max is {high}; make both periodic or neither"
        )
    return tuple(
        Boundary("rigid", is_wall=True)
        if isinstance(side, Wall)
        else Boundary(side, table.absorbing_cells * (side == "absorbing"))
        for side in sides
    )


def _layer(boundary: Boundary) -> str:
    kind = "a PML" if boundary.layer == "pml" else "a supergrid layer"
    damping = f" with {boundary.damping} damping" * (boundary.damping != "none")
    return f"{kind} of {boundary.absorbing_cells} cells{damping}"
