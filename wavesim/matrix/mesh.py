"""The mesh whose points are the entries of a matrix run's state, and interpolation on it."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, Matrix, spread
from wavesim.errors import ScenarioError
from wavesim.geometry.elements import ELEMENTS, Element, element_nodes
from wavesim.inputs import Inputs
from wavesim.scenario.base import ArrayReference
from wavesim.store.mesh import ROUNDING, StoredMesh

_OFF_SURFACE = 0.2  # of a cell's radius: a curved shell or beam does not lie in its flat cells
_BULGE = 1.25  # how far a curved cell may reach, relative to its farthest node
_NEWTON_STEPS = 20
_PAIRS_AT_ONCE = 20_000  # of a position and a cell that may hold it


@dataclass(frozen=True, eq=False)
class Mesh(StoredMesh):
    def weights(self, key: str, positions: Array) -> Matrix:
        """Return the elements' shape functions at positions given along the axes of `names`."""
        positions = np.asarray(positions, float)
        misses = np.full(len(positions), np.inf)
        width = max(len(ELEMENTS[kind].nodes) for kind in self.cells)
        columns, values = np.zeros((len(positions), width), int), np.zeros((len(positions), width))
        for kind, listed in self.cells.items():
            element, cells = ELEMENTS[kind], element_nodes(kind, listed)
            rows, found, local, miss = self._locate(element, cells, positions)
            is_nearer = miss < misses[rows]
            rows, count = rows[is_nearer], len(element.nodes)
            misses[rows], values[rows] = miss[is_nearer], 0
            columns[rows, :count] = cells[found[is_nearer]]
            values[rows, :count] = element.shape_functions(local[is_nearer])
        if len(outside := positions[np.isinf(misses)]):
            raise ScenarioError(f"{key}: {self._describe_outside(outside)}")
        rows, nodes = np.nonzero(np.abs(values) > 1e-13)
        entries = values[rows, nodes], (rows, columns[rows, nodes])
        return scipy.sparse.csr_array(entries, (len(positions), len(self.points)))

    def _locate(self, element: Element, cells: Array, positions: Array) -> list[Array]:
        """Return the numbers of the positions that lie in these cells.

        With them come each one's cell, its local coordinates and its distance from that cell.
        """
        from scipy.spatial import KDTree  # slow to import

        points = self.coordinates
        centres = np.column_stack([along[cells].mean(axis=1) for along in points.T])
        radii = np.max([np.linalg.norm(points[nodes] - centres, axis=1) for nodes in cells.T], 0)
        is_embedded = element.ndim < len(self.names)
        slack = ROUNDING * self.extents.max() + is_embedded * _OFF_SURFACE * radii
        reach, parts = _BULGE * radii + slack, []
        tree = KDTree(positions)
        near = np.flatnonzero(tree.query(centres, distance_upper_bound=reach.max())[0] <= reach)
        lists = tree.query_ball_point(centres[near], reach[near])
        rows = np.array([row for listed in lists for row in listed], int)
        found = near.repeat([len(listed) for listed in lists])
        for part in np.array_split(np.arange(len(rows)), len(rows) // _PAIRS_AT_ONCE + 1):
            parts.append(_invert(element, points[cells[found[part]]] - positions[rows[part], None]))
        local, miss = map(np.concatenate, zip(*parts, strict=True))
        order = np.flatnonzero(miss <= slack[found])
        order = order[miss[order].argsort(kind="stable")]
        best = order[np.unique(rows[order], return_index=True)[1]]
        return [rows[best], found[best], local[best], miss[best]]

    def _describe_outside(self, positions: Array) -> str:
        def text(position: Array) -> str:
            pairs = zip(self.names[::-1], position[::-1], strict=True)
            return ", ".join(f"{name} = {at:.7g}" for name, at in pairs)

        used = self.coordinates[self.is_used]
        nearest = used[np.linalg.norm(used - positions[0], axis=1).argmin()]
        others = f"; {len(positions):,} points lie outside in all" * (len(positions) > 1)
        return (
            f"the point at {text(positions[0])} lies outside the mesh, whose nearest node is at "
            f"{text(nearest)}, in metres{others}; move it, or check the mesh's unit"
        )


def load_mesh(key: str, reference: ArrayReference, inputs: Inputs) -> Mesh:
    points, cells = inputs.element_mesh(key, reference, ELEMENTS)
    for kind, listed in cells.items():
        if element_nodes(kind, listed).shape[1] != len(ELEMENTS[kind].nodes):
            raise ScenarioError(
                f"{key}: {reference.file} has {kind} cells of {listed.shape[1]} points; "
                "save it again"
            )
    mesh = Mesh(points, {k: _in_node_order(ELEMENTS[k], at, points) for k, at in cells.items()})
    if len(mesh.names) < max(ELEMENTS[kind].ndim for kind in cells):
        raise ScenarioError(f"{key}: the cells of {reference.file} are all flat; check its points")
    return mesh


def _in_node_order(element: Element, cells: Array, points: Array) -> Array:
    """Sort the nodes of second-order cells by where they lie, since formats differ in that."""
    if element.linear is None:
        return cells
    from scipy.optimize import linear_sum_assignment  # slow to import

    sample, corners = points[cells[spread(len(cells), 100)]], len(element.linear.nodes)
    if element.ndim == 1:  # Abaqus lists the middle node between the ends
        lengths = np.linalg.norm(sample[:, 1:] - sample[:, :1], axis=2).sum(axis=0)
        return cells if lengths[0] > lengths[1] else cells[:, [0, 2, 1]]
    expected = element.linear.shape_functions(element.nodes[corners:]) @ sample[:, :corners]
    distances = np.linalg.norm(expected[:, :, None] - sample[:, None, corners:], axis=3)
    order = linear_sum_assignment(distances.sum(axis=0))[1]
    return np.asarray(cells[:, np.r_[:corners, corners + order]])


def _invert(element: Element, nodes: Array) -> tuple[Array, Array]:
    """Find the origin in cells given as (cell, node, axis), by the Gauss-Newton method.

    Return its local coordinates, moved into the cell, and the distance that then remains.
    """
    local = np.tile(element.nodes.mean(axis=0), (len(nodes), 1))
    active = np.arange(len(nodes))
    for _ in range(_NEWTON_STEPS):
        at, cells = local[active], nodes[active]
        jacobian = element.gradients(at) @ cells
        residual = np.einsum("cn,cna->ca", element.shape_functions(at), cells)
        normal = jacobian @ jacobian.swapaxes(1, 2)
        # The damping keeps a collapsed cell solvable, and does not move the solution.
        damping = 1e-14 * np.trace(normal, axis1=1, axis2=2) + np.finfo(float).tiny
        normal += damping[:, None, None] * np.eye(element.ndim)
        step = np.linalg.solve(normal, jacobian @ residual[..., None])[..., 0]
        local[active] = (at - step).clip(-0.25, 1.25)
        active = active[np.abs(local[active] - at).max(axis=1) > 1e-12]
    local = element.clamped(local)
    residual = np.einsum("cn,cna->ca", element.shape_functions(local), nodes)
    return local, np.linalg.norm(residual, axis=1)
