"""Small meshes of every cell type, whose node order comes from VTK, and runs on them."""

import itertools

import meshio
import numpy as np
from vtkmodules.vtkCommonDataModel import vtkGenericCell

VTK_TYPES = {"line": 3, "triangle": 5, "quad": 9, "tetra": 10, "hexahedron": 12, "wedge": 13}
VTK_TYPES |= {"pyramid": 14, "line3": 21, "triangle6": 22, "quad8": 23, "tetra10": 24}
VTK_TYPES |= {"hexahedron20": 25, "quad9": 28, "hexahedron27": 29, "wedge18": 32}


def reference_nodes(kind):
    cell = vtkGenericCell()
    cell.SetCellType(VTK_TYPES[kind])
    nodes = np.reshape(cell.GetRepresentativeCell().GetParametricCoords(), (-1, 3))
    return nodes[:, : cell.GetCellDimension()]


def cube_cells(kind):
    """The nodes of cells that fill the unit cube, as (cell, node, axis)."""
    nodes = reference_nodes(kind)
    if kind.startswith(("triangle", "wedge")):
        return [nodes, np.c_[1 - nodes[:, :2], nodes[:, 2:]]]
    if kind.startswith("tetra"):
        return [nodes @ np.tri(3)[:, order] for order in itertools.permutations(range(3))]
    if kind == "pyramid":
        bases = [np.insert(nodes[:4, :2], k, side, axis=1) for k in range(3) for side in (0, 1)]
        return [np.vstack([base, [0.5] * 3]) for base in bases]
    return [nodes]


def box(kind, count=2, keep=lambda centres: np.ones(len(centres), bool)):
    """Points as (point, xyz) and cells, which fill the unit line, square or cube."""
    cells = np.array(cube_cells(kind))
    ndim = cells.shape[2]
    shifts = np.array(list(np.ndindex(*[count] * ndim)))
    nodes = ((cells + shifts[:, None, None]) / count).reshape(-1, *cells.shape[1:])
    nodes = nodes[keep(nodes.mean(axis=1))]
    points, numbers = np.unique(nodes.reshape(-1, ndim).round(14), axis=0, return_inverse=True)
    return np.pad(points, [(0, 0), (0, 3 - ndim)]), numbers.reshape(len(nodes), -1)


def save_mesh(path, points, **cells):
    meshio.write(path, meshio.Mesh(points, list(cells.items())))
    return {"file": str(path)}


def standing(mesh, values, **tables):
    """A scenario whose state on a mesh is `values` times 1, 2, 3 and 4."""
    return {
        "operator": {"form": "synthesis", "A": values[:, None], "mesh": mesh},
        "input": {"u": {"data": np.arange(1.0, 5.0)[:, None], "dt": 0.5}},
        "snapshots": [{"every_steps": 1}],
    } | tables
