"""Finds which table of the medium holds at each node, in each cut cell, and at any point.

Places are told apart by a *label*, which stands for the tables that own each property there. No
values are looked at here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from wavesim.arrays import Array
from wavesim.distributed import elementwise, own_slab
from wavesim.errors import collect_each
from wavesim.geometry.regions import around_nodes, read_shape
from wavesim.geometry.shapes import Shape
from wavesim.grid.painter import Painter, Parts
from wavesim.grid.refinement import needs_refining
from wavesim.inputs import Inputs
from wavesim.physics.grid import ON_NODE, Grid
from wavesim.scenario import regions as tables
from wavesim.scenario.base import numbered
from wavesim.scenario.medium import Medium
from wavesim.split import Split

# The last two columns of owners: the side of an array's contact that a place is on, and the last
# table of any kind, which tells whether the place holds a material.
SIDE, FILLING = -2, -1


class Phase(IntEnum):
    FLUID, SOLID, VOID, RIGID = range(4)  # a wall is a rigid body that absorbs


@dataclass(frozen=True)
class Regions:
    """Table 0 is [medium] itself, and the regions follow. Arrays broadcast to the grid.

    The owners have one column for each property, and then the columns SIDE and FILLING.
    """

    grid: Grid
    keys: list[str]
    tables: list[Any]
    shapes: list[tuple[Shape, Array]]  # of tables 1 and up, each with the columns that it sets
    owners: Array  # (label, column): the number of the last shape that sets that column
    windows: list[tuple[slice, ...]]  # outside which a table owns no node
    labels: Array  # on the nodes
    parts: Parts
    averages: bool  # false if each cell is filled with its node's label
    split: Split  # among whose ranks the labels, and all values on the nodes, are distributed

    @property
    def fillings(self) -> Array:
        """Each table's Phase. It is FLUID for any material, as only the values tell a solid."""
        regions = self.tables[1:]
        phases = (Phase.VOID if t.void else Phase.RIGID * (not t.is_material) for t in regions)
        return np.array([Phase.FLUID, *phases], np.uint8)

    def owners_at(self, points: Array) -> Array:
        """Return the owners at these points, as (point, column)."""
        if not self.averages:
            last = np.array(self.labels.shape)[:, None] - 1
            return np.asarray(
                self.owners[self.labels[*self.grid.nearest_nodes(points).clip(0, last)]]
            )
        owners = np.zeros((len(points), self.owners.shape[1]), int)
        for number, (shape, sets) in enumerate(self.shapes, 1):
            owners[np.ix_(shape.distance(points) <= ON_NODE * self.grid.finest, sets)] = number
        return owners

    def on_nodes(self, by_label: Array) -> Array:
        """Give each node the value of its label."""
        return elementwise(by_label.__getitem__, self.labels)

    def share(self, phase: Phase) -> Array:
        """Return the share of each node's cell that voids or rigid bodies take."""
        is_phase = self.fillings[self.owners[:, FILLING]] == phase
        share, parts = self.on_nodes(is_phase.astype(np.float32)), self.parts
        cells, which = np.unique(np.ravel_multi_index(parts.node, share.shape), return_inverse=True)
        sums = np.zeros(len(cells), np.float32)
        np.add.at(sums, which, is_phase[parts.label] * parts.share.mean(axis=0))
        share[np.unravel_index(cells, share.shape)] = sums
        return share

    def on(self, grid: Grid) -> "Regions":
        """Paint the same regions on another grid."""
        shapes, columns = self.shapes[: len(self.keys) - 1], self.owners.shape[1]
        return _painted(
            grid, self.keys, self.tables, shapes, columns, self.averages, self.split, []
        )

    def with_contacts(self, sides: Sequence[Array]) -> "Regions":
        """Add the smooth surfaces that run around these sets of nodes."""
        sets = np.zeros(self.owners.shape[1], bool)
        sets[SIDE] = True
        grids = (
            self.grid.given if needs_refining(side, self.grid) else self.grid for side in sides
        )
        shapes = self.shapes + [(shape, sets) for shape in map(around_nodes, sides, grids)]
        setting = len(sets), self.averages, self.split, list[str]()
        return _painted(self.grid, self.keys, self.tables, shapes, *setting)


def read_regions(
    medium: Medium, grid: Grid, inputs: Inputs, averages: bool, warnings: list[str]
) -> Regions:
    """Paint the regions in order, so that later ones win. Only with `averages` are cells cut."""
    equation, given = medium.make_equation(), numbered("medium.regions", medium.regions)
    columns: list[tuple[str, ...]] = [(p.name,) for p in equation.properties]
    columns += [(q.name, q.attenuation) for q in equation.quality_factors]

    def read(key: str, table: tables.Region) -> tuple[Shape, Array]:
        shape = read_shape(
            key, _widened(table, grid.given) if averages else table, grid.given, inputs
        )
        return shape, np.array([*(any(map(table.sets, keys)) for keys in columns), False, True])

    keys, every = ["medium", *given], [medium, *given.values()]
    shapes = collect_each(read, given.items())
    return _painted(grid, keys, every, shapes, len(columns) + 2, averages, inputs.split, warnings)


def _painted(
    grid: Grid,
    keys: list[str],
    every: list[Any],
    shapes: list[tuple[Shape, Array]],
    columns: int,
    averages: bool,
    split: Split,
    warnings: list[str],
) -> Regions:
    painter = Painter(grid, [shape for shape, _ in shapes], columns, averages)
    windows: list[tuple[slice, ...]] = [(slice(None),)]
    for number, (shape, sets) in enumerate(shapes, 1):
        window, is_found = painter.paint(number, shape, sets)
        windows.append(window)
        if not is_found and number < len(keys):
            warnings.append(
                f"{keys[number]} covers no node of the grid; check its position and size"
            )
    owners, (labels, parts) = np.array(list(painter.known)), painter.finish()
    labels = own_slab(labels, split)
    return Regions(grid, keys, every, shapes, owners, windows, labels, parts, averages, split)


def _widened(table: tables.Region, grid: Grid) -> tables.Region:
    """A box or layer of no thickness names a row of nodes, and so stands for their cells."""
    update: dict[str, object] = {}
    if isinstance(table, tables.Box):
        half = {axis.name: axis.spacing / 2 for axis in grid.axes}
        flat = ((a, low) for a, (low, high) in table.bounds.items() if low == high and a in half)
        update["bounds"] = {**table.bounds, **{a: [x - half[a], x + half[a]] for a, x in flat}}
    elif isinstance(table, tables.Layer) and isinstance(top := table.top, float):
        reach = grid.axes[0].spacing / 2
        update |= {"top": top - reach, "bottom": top + reach} if top == table.bottom else {}
    widened: tables.Region = table.model_copy(update=update)
    return widened
