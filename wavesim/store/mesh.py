"""The mesh of a matrix run, and its layout under /mesh in the result."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wavesim.arrays import Array
from wavesim.store.contents import Contents
from wavesim.store.result import Result

ROUNDING = 1e-6  # of a mesh's size, since many files have single precision or seven digits


@dataclass(frozen=True, eq=False)
class StoredMesh:
    points: Array  # (point, xyz), in metres
    cells: Mapping[str, Array]  # the point numbers as (cell, node), by meshio's name for the type

    @cached_property
    def is_used(self) -> Array:
        """Whether each point belongs to a cell. The centre of an arc, say, does not."""
        is_used = np.zeros(len(self.points), bool)
        for cells in self.cells.values():
            is_used[cells] = True
        return is_used

    @cached_property
    def extents(self) -> Array:
        """The lengths of the cells' bounding box along x, y and z."""
        return np.asarray(np.ptp(self.points[self.is_used], axis=0))

    @property
    def names(self) -> tuple[str, ...]:
        """The axes along which the mesh extends, in the order z, y, x."""
        is_wide = self.extents > ROUNDING * self.extents.max()
        return tuple(name for name in "zyx" if is_wide["xyz".index(name)])

    @cached_property
    def coordinates(self) -> Array:
        """The points as (point, axis), along the axes of `names`."""
        return self.points[:, ["xyz".index(name) for name in self.names]]

    def cells_within(self, numbers: Array) -> dict[str, Array]:
        """Return the cells all of whose points have one of these numbers."""
        found = {kind: at[np.isin(at, numbers).all(axis=1)] for kind, at in self.cells.items()}
        return {kind: cells for kind, cells in found.items() if len(cells)}

    def add_to(self, contents: Contents) -> None:
        contents.add_scale("mesh/index", np.arange(len(self.points)))
        for name, values in zip("xyz", self.points.T, strict=True):
            contents.add(f"mesh/{name}", ("index",), values, "m")
        for kind, cells in self.cells.items():
            dims = f"{kind}_cell", f"{kind}_node"
            for dim, count in zip(dims, cells.shape, strict=True):
                contents.add_scale(f"mesh/{dim}", np.arange(count))
            contents.add(f"mesh/{kind}", dims, cells)


def stored_mesh(result: Result) -> StoredMesh:
    """Read the mesh of a result that has one."""
    cells = {kind: np.asarray(at) for kind, at in result.mesh.items() if at.ndim == 2}
    return StoredMesh(np.column_stack([np.asarray(result.mesh[name]) for name in "xyz"]), cells)
