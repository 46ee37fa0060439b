"""Finite elements of first and second order, by meshio's names and in its node order."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wavesim.arrays import Array


@dataclass(frozen=True, eq=False)
class Element:
    """A reference cell: the unit simplex along its first axes, and 0 to 1 along any others."""

    simplex_axes: int
    nodes: Array  # (node, axis), with the corners first
    powers: Array  # (node, axis): the monomials that the shape functions span
    linear: "Element | None" = None  # the element of its corners, if it is of second order

    @property
    def ndim(self) -> int:
        return int(self.nodes.shape[1])

    def shape_functions(self, local: Array) -> Array:
        """Return their values as (point, node), at local coordinates given as (point, axis)."""
        return np.asarray(_monomials(local, self.powers) @ self._coefficients)

    def gradients(self, local: Array) -> Array:
        """Return the shape functions' derivatives as (point, axis, node)."""
        slopes = [
            self.powers[:, axis] * _monomials(local, (self.powers - step).clip(0))
            for axis, step in enumerate(np.eye(self.ndim, dtype=int))
        ]
        return np.asarray(np.stack(slopes, axis=1) @ self._coefficients)

    def clamped(self, local: Array) -> Array:
        """Move local coordinates that lie outside the cell onto its boundary."""
        local = local.clip(0, 1)
        simplex = local[:, : self.simplex_axes]
        simplex /= simplex.sum(axis=1, keepdims=True).clip(1)
        return local

    @cached_property
    def simplices(self) -> Array:
        """The nodes of segments, triangles or tetrahedra that fill the cell."""
        from scipy.spatial import Delaunay  # slow to import

        if self.ndim == 1:
            return np.lib.stride_tricks.sliding_window_view(self.nodes[:, 0].argsort(), 2)
        # Two cells may split their common face along different diagonals. If that face is warped,
        # the tetrahedron of its four corners is the gap between them.
        faces = [*(self.nodes == 0).T, *(self.nodes == 1).T, self.nodes[:, :2].sum(axis=1) == 1]
        faces = faces[: -1 if self.simplex_axes == 1 else None] if self.ndim == 3 else []
        gaps = [np.flatnonzero(face) for face in faces if face.sum() == 4 and not self.linear]
        return np.vstack([Delaunay(self.nodes).simplices, *gaps])

    @cached_property
    def _coefficients(self) -> Array:
        return np.linalg.inv(_monomials(self.nodes, self.powers))


def _monomials(local: Array, powers: Array) -> Array:
    table = np.stack([np.ones_like(local), local, local * local], axis=2)
    return np.asarray(table[:, np.arange(local.shape[1]), powers].prod(axis=2))


def _powers(ndim: int, simplex_axes: int, order: int) -> Array:
    powers = np.array(list(itertools.product(range(order + 1), repeat=ndim)))
    return np.asarray(powers[powers[:, :simplex_axes].sum(axis=1) <= order])


def _linear(simplex_axes: int, corners: str) -> Element:
    """Each word of `corners` has the coordinates of one."""
    nodes = np.array([list(word) for word in corners.split()], float)
    return Element(simplex_axes, nodes, _powers(nodes.shape[1], simplex_axes, 1))


def _quadratic(linear: Element, middles: str) -> Element:
    """Each word of `middles` names the corners around one further node."""
    added = [linear.nodes[list(map(int, word))].mean(axis=0) for word in middles.split()]
    nodes, powers = np.vstack([linear.nodes, added]), _powers(linear.ndim, linear.simplex_axes, 2)
    if len(nodes) < len(powers):  # a serendipity element
        powers = powers[(powers == 2).sum(axis=1) <= 1]
    return Element(linear.simplex_axes, nodes, powers, linear)


_LINE = _linear(1, "0 1")
_TRIANGLE = _linear(2, "00 10 01")
_QUAD = _linear(1, "00 10 11 01")
_TETRA = _linear(3, "000 100 010 001")
_WEDGE = _linear(2, "000 100 010 001 101 011")
_HEXAHEDRON = _linear(1, "000 100 110 010 001 101 111 011")
_HEXAHEDRON_EDGES = "01 12 23 30 45 56 67 74 04 15 26 37"

ELEMENTS = {
    "line": _LINE,
    "line3": _quadratic(_LINE, "01"),
    "triangle": _TRIANGLE,
    "triangle6": _quadratic(_TRIANGLE, "01 12 20"),
    "quad": _QUAD,
    "quad8": _quadratic(_QUAD, "01 12 23 30"),
    "quad9": _quadratic(_QUAD, "01 12 23 30 0123"),
    "tetra": _TETRA,
    "tetra10": _quadratic(_TETRA, "01 12 20 03 13 23"),
    "pyramid": _HEXAHEDRON,
    "wedge": _WEDGE,
    "wedge18": _quadratic(_WEDGE, "01 12 20 34 45 53 03 14 25 0143 1254 2035"),
    "hexahedron": _HEXAHEDRON,
    "hexahedron20": _quadratic(_HEXAHEDRON, _HEXAHEDRON_EDGES),
    "hexahedron27": _quadratic(
        _HEXAHEDRON, f"{_HEXAHEDRON_EDGES} 0374 1265 0154 3267 0123 4567 01234567"
    ),
}


def element_nodes(kind: str, cells: Array) -> Array:
    """Return the point at each node of `ELEMENTS[kind]`. A pyramid is a collapsed hexahedron."""
    return cells[:, [0, 1, 2, 3, 4, 4, 4, 4]] if kind == "pyramid" else cells
