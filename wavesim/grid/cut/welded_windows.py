"""The cells around points at a welded interface, as the scheme has them.

It gives the rules of welded.py their interpolation weights and the cells' moduli, and turns the
weights of a derivative into those of its field.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array
from wavesim.grid.cut.interfaces import Interface, nodal_material
from wavesim.grid.cut.stored import Window
from wavesim.grid.cut.tables import CutTables
from wavesim.grid.cut.windows import Points
from wavesim.grid.medium import Medium
from wavesim.grid.regions import Phase
from wavesim.physics.attenuation import Relaxation
from wavesim.physics.equations.base import Material
from wavesim.physics.grid import Grid
from wavesim.physics.interpolation import lagrange
from wavesim.physics.terms import Derivative, Leaf, Position


@dataclass(frozen=True)
class WeldedMedium:
    """The medium as the scheme has it. If its interfaces are all in arrays, it has no tables."""

    medium: Medium
    grid: Grid
    relaxation: Relaxation | None
    tables: CutTables | None

    @cached_property
    def domains(self) -> list[Phase]:
        if self.tables:
            return self.tables.marked.cut.domains
        return [Phase(int(self.medium.phase.max()))]


class Site(NamedTuple):
    """Some points, and the interfaces around them."""

    points: Points
    factors: Array  # of the value's terms, as (term, point)
    interfaces: list[Interface]
    normal: Array  # (point, axis), of the interface that matters most
    radius: int  # of the Lagrange polynomial, in cells
    flat_axis: int | None  # the normal of flat interfaces, along which alone the rules are applied

    @property
    def along(self) -> Array:
        """The projection onto that interface, as (point, axis, axis)."""
        n = self.normal
        return np.asarray(np.eye(n.shape[1]) - n[:, None] * n[..., None])


class WeldedWindows:
    def __init__(self, welded: WeldedMedium, domain: Phase) -> None:
        self._medium, self._grid, self._tables = welded.medium, welded.grid, welded.tables
        self._domain, self._names = domain, welded.grid.names
        self._spacings = np.array([axis.spacing for axis in self._grid.axes])

    def kinks(self, position: Position, site: Site) -> Iterator[tuple[Interface, Array]]:
        """Yield each interface, and what interpolation makes of a unit change of slope at it."""
        nodes, weights = self.around(position, site)
        offset = nodes - self._centres(position, site.points)[..., None]
        for interface in site.interfaces:
            step = interface.normal * self._spacings
            beyond = np.einsum("apt,pa->pt", offset[:, interface.point], step)
            cell = np.linalg.norm(step, axis=1, keepdims=True)
            ramp = self._grid.stencil.ramp((beyond - interface.distance[:, None]) / cell) * cell
            yield interface, (weights[0, interface.point] * ramp).sum(axis=1)

    def of_field(self, leaf: Leaf, site: Site, nodes: Array, weights: Array) -> Iterator[Window]:
        """Turn the weights of a leaf and of its slopes, as `around` has them, into its field's."""
        d = leaf if isinstance(leaf, Derivative) else None
        if site.flat_axis is None:
            summed = weights.sum(axis=0)
            nodes, summed = self._differenced(d, site, nodes, summed) if d else (nodes, summed)
            yield Window(leaf.field, site.points, self._wrapped(nodes), summed)
            return
        for slope, own in zip(["", *self._names], weights, strict=False):
            read, orders = nodes, [int(a == slope) for a in self._names]
            if not own.any():
                continue
            if d and (number := self._names.index(d.axis)) != site.flat_axis:
                orders[number] += 1
                own = own / self._spacings[number]
            elif d:
                read, own = self._differenced(d, site, nodes, own)
            yield Window(leaf.field, site.points, read, own, tuple(orders))

    def _differenced(
        self, d: Derivative, site: Site, nodes: Array, weights: Array
    ) -> tuple[Array, Array]:
        """Turn a derivative's nodes and weights into its field's, by the scheme's stencils."""
        number, width = self._names.index(d.axis), 2 * site.radius
        shape = len(weights), *self._widths(site)
        stencils = self._stencils(d, self._wrapped(nodes).reshape(len(nodes), -1))
        parts = (weights.ravel() * stencils.T).reshape(-1, *shape) / self._spacings[number]
        parts = np.moveaxis(parts, number + 2, 1)
        summed = np.zeros((width + len(parts) - 1, *parts.shape[2:]))
        for tap, part in enumerate(parts):
            summed[tap : tap + width] += part
        summed, corner = np.moveaxis(summed, 0, number + 1), nodes[:, :, :1].copy()
        corner[number] += (d.axis not in d.field.position) - self._grid.stencil.radius
        read = corner + np.indices(summed.shape[1:]).reshape(len(nodes), 1, -1)
        return read, summed.reshape(len(weights), -1)

    def _stencils(self, d: Derivative, nodes: Array) -> Array:
        """Return a derivative's stencil at each of these nodes, as (node, tap)."""
        if not self._tables:
            half = self._grid.stencil.staggered_first
            return np.array([[*(-weight for weight in half[::-1]), *half]])
        marked = self._tables.marked
        entry = marked.find(nodes + [axis.absorbing[:1] for axis in self._grid.axes])
        table, masked = marked.stencils(d, entry[entry >= 0], self._domain)
        stencil = np.zeros(len(entry), int)
        stencil[entry >= 0] = masked
        return np.asarray(table[stencil])

    def _widths(self, site: Site) -> list[int]:
        axes = range(len(self._names))
        return [2 * site.radius if site.flat_axis in (None, number) else 1 for number in axes]

    def around(self, position: Position, site: Site) -> tuple[Array, Array]:
        """Return a position's nodes around each point, as (axis, point, tap).

        With them come the weights for the value, and then for its derivative along each axis. Along
        a flat interface there is only the nearest node, and the derivative is left to be taken.
        """
        widths, corners, pairs = self._widths(site), [], []
        for centre, width in zip(self._centres(position, site.points), widths, strict=True):
            corners.append(np.floor(centre + 1 - width / 2).astype(int)[:, None])
            x = corners[-1] + np.arange(width) - centre[:, None]
            pairs.append(lagrange(x, np.ones(x.shape, bool)) if width > 1 else [1 + 0 * x] * 2)
        weights = [
            reduce(_outer, (pair[number == along] for number, pair in enumerate(pairs))) / spacing
            for along, spacing in enumerate([1.0, *self._spacings], -1)
        ]
        return corners + np.indices(widths).reshape(len(widths), 1, -1), np.array(weights)

    def _centres(self, position: Position, points: Points) -> Array:
        return np.asarray(points.centre - np.array([[a in position] for a in self._names]) / 2)

    def _wrapped(self, nodes: Array) -> Array:
        pairs = zip(nodes, self._grid.axes, strict=True)
        return np.array([node % axis.nodes if axis.periodic else node for node, axis in pairs])

    def moduli(
        self, position: Position, nodes: Array, of_material: Callable[[Material], Array]
    ) -> Array:
        """Look up the moduli of cut cells. Any other has the harmonic mean of its nodes' moduli."""
        low, shape = nodes.min(axis=(1, 2))[:, None], np.ptp(nodes, axis=(1, 2)) + 1
        flat, which = np.unique(np.ravel_multi_index(nodes - low[..., None], shape), False, True)
        cells = np.unravel_index(flat, shape) + low
        corners = itertools.product(*(range(1 + (a in position)) for a in self._names))
        around = cells[:, None] + np.transpose(list(corners))[..., None]
        moduli = of_material(nodal_material(self._medium, around.reshape(len(cells), -1)))
        moduli = moduli.reshape(around.shape[1:] + moduli.shape[1:])
        row = np.full(len(flat), -1)
        if self._tables:
            lattice = self._tables.marked.cut.lattice
            row = lattice.rows(cells)
            row[np.any([lattice.is_rim[a][row] for a in position], axis=0) & (row >= 0)] = -1
            moduli[:, row >= 0] = self._tables.moduli[self._domain][position][row[row >= 0]]
        found, is_mixed = moduli[0], (moduli != moduli[0]).any(axis=(0, 2, 3))
        found[is_mixed] = np.linalg.inv(np.linalg.inv(moduli[:, is_mixed]).mean(axis=0))
        return np.asarray(found[which.reshape(nodes.shape[1:])])


def _outer(first: Array, second: Array) -> Array:
    return np.asarray(first[..., None] * second[:, None]).reshape(len(first), -1)
