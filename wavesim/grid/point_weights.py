"""Chooses the way in which each source or receiver is interpolated, and computes its weights.

A point at a welded interface takes that interface's rules, and any other near a surface takes a
fit to its own side. The rest take a windowed sinc. Offsets are those in one shot's whole grid.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, Matrix
from wavesim.codegen.layout import Layout
from wavesim.codegen.program import STATES
from wavesim.grid import separable
from wavesim.grid.cut import stored
from wavesim.grid.cut.sampling import Sampler
from wavesim.grid.cut.welded_sampling import WeldedSampler, domains_with_rule, is_at_jump
from wavesim.grid.cut.welded_windows import WeldedMedium
from wavesim.grid.point_parts import Part, Weights, by_field, joined
from wavesim.grid.point_sets import PointSet
from wavesim.grid.separable import TAPS
from wavesim.physics import interpolation
from wavesim.physics.interpolation import Interpolator, Product
from wavesim.physics.terms import Derivative, Leaf, Scheme, stencil_axes

WEIGHTS_AT_ONCE = 1 << 18  # of one field
_PRODUCTS_AT_ONCE = 4096
_MANY_POINTS = 256  # beyond which their weights are summed without being listed first


class Form(NamedTuple):
    """How the weights of a set of points are kept, so that they are few."""

    is_separable: Array  # for each point: as a product along the axes, if its weights are one
    is_summed: bool  # otherwise in the rows, rather than point by point


class Weigher:
    """Without `keeps_products`, it lists all weights, as the first version did."""

    def __init__(
        self, layout: Layout, scheme: Scheme, welded: WeldedMedium | None, keeps_products: bool
    ) -> None:
        self._layout, self._grid, self._scheme = layout.whole, layout.grid, scheme
        self._medium, self._keeps_products = welded, keeps_products
        self._piece = WEIGHTS_AT_ONCE // TAPS ** len(self._grid.axes)  # in points
        self._welded = WeldedSampler(welded, scheme) if welded else None
        self.sampler = Sampler(welded.tables, scheme) if welded and welded.tables else None
        # If so, all ranks of a split grid must make the same calls, as each holds a part of it.
        self.reads_medium = bool(welded)

    def form(self, points: PointSet) -> Form:
        """A fault's patches each mix many signals, so their sums would have too many weights."""
        count, summed = len(points.rows), self.count_when_summed(points)
        # A separable point has one entry for as many weights as it has taps.
        is_sparse = self._keeps_products and count <= TAPS * summed
        is_summed = summed <= count if points.inject else summed < count
        return Form(separable.suits(self._grid, points.positions) & is_sparse, is_summed)

    def count_when_summed(self, points: PointSet) -> float:
        rows = points.rows if points.shares is None else points.shares.indices
        if np.bincount(rows).max(initial=0) <= 1:  # there is nothing to sum
            return len(rows)
        is_special, grid = self.is_special(points), self._grid
        return sum(
            points.of(points.by_place(grid, np.flatnonzero(kind))).count_when_summed(grid, piece)
            for kind, piece in ((is_special, self._piece), (~is_special, _PRODUCTS_AT_ONCE))
            if kind.any()
        )

    def is_special(self, points: PointSet) -> Array:
        """Tell which points may need more than a windowed sinc."""
        found = self._is_near(points.positions)
        if self._medium and domains_with_rule(self._medium, points.value):
            nodes = self._grid.nearest_nodes(points.positions)
            found |= is_at_jump(self._medium.medium, points.value, nodes)
        return found

    def weights(self, points: PointSet, form: Form) -> Iterator[Part]:
        is_left = np.ones(len(points.rows), bool)
        if len(special := np.flatnonzero(self.is_special(points))):
            special = points.by_place(self._grid, special)
            yield from self._at_interfaces(points, form, special, is_left)
            near = special[is_left[special] & self._is_near(points.positions[special])]
            is_left[near] = False
            for piece in self._pieces(near):
                yield from self._fitted(points.of(piece), form)
        if len(apart := np.flatnonzero(is_left & form.is_separable)):
            yield from self._separable(self._products(some := points.of(apart)), some)
        rest = np.flatnonzero(is_left & ~form.is_separable)
        if len(rest) > _PRODUCTS_AT_ONCE:
            rest = points.by_place(self._grid, rest)
        for piece in self._pieces(rest, _PRODUCTS_AT_ONCE):
            yield from self._listed(self._products(some := points.of(piece)), some, form)

    def on_nodes(self, name: str, positions: Array, own: range) -> Iterator[Weights]:
        """Return the weights that a probe has, for the `own` positions."""
        layout, grid, value = self._layout, self._grid, self._scheme.observables[name].value
        rows, mine = np.arange(len(own)), positions[own.start : own.stop]
        if self._scheme.is_nodal(name):
            cells = grid.nearest_nodes(mine) + [axis.absorbing[:1] for axis in grid.axes]
            yield Weights(name, rows, layout.offsets(cells), np.ones(len(own)))
            return
        if self.sampler and grid.surfaces == "sharp":
            is_near = self.sampler.is_near(nodes := grid.nearest_nodes(positions))
            near = np.flatnonzero(is_near)
            found = self.sampler.at_nodes(value, nodes[:, near]) if len(near) else ()
            for part in self._located(found):
                part = part._replace(row=near[part.row] - own.start)
                yield part.only((part.row >= 0) & (part.row < len(own)))
            rows = rows[~is_near[own.start : own.stop]]
        for piece in self._pieces(rows, _PRODUCTS_AT_ONCE):
            factors = np.ones((len(value.terms), len(piece)))
            some = PointSet(value, False, mine[piece], factors, piece)
            yield from self._listed(self._products(some), some, Form(np.array(False), False))

    def _at_interfaces(
        self, points: PointSet, form: Form, special: Array, is_left: Array
    ) -> Iterator[Part]:
        """Yield the weights of those that have a rule, and clear them in `is_left`."""
        if not (self._welded and self._medium and domains_with_rule(self._medium, points.value)):
            return
        near, value, inject = points.of(special), points.value, points.inject
        for site in self._welded.sites(value, near.factors, near.positions, near.is_pressure):
            is_left[taken := special[site.points.number]] = False
            if site.flat_axis is None:
                found = self._located(self._welded.weights(value, site, inject))
                yield from (_in_rows(part, near, form) for part in by_field(found))
            elif site.flat_axis < 2 and form.is_separable[taken].any():
                products = self._welded.products(value, site, inject)
                yield from self._separable(products, points.of(taken))
            else:
                products = self._welded.products(value, site, inject)
                yield from self._listed(products, points.of(taken), form)

    def _fitted(self, points: PointSet, form: Form) -> Iterator[Weights]:
        assert self.sampler
        found = self.sampler.at_points(
            points.value, points.factors, points.positions, points.is_pressure, points.inject
        )
        return (_in_rows(part, points, form) for part in by_field(self._located(found)))

    def _products(self, points: PointSet) -> Iterator[Product]:
        """Return the windowed sinc of each term."""
        grid = self._grid

        @functools.cache
        def along(name: str, leaf: Leaf) -> tuple[Array, Array]:
            coordinates = points.positions[:, grid.names.index(name)]
            return Interpolator(grid, leaf, points.inject).along(name, coordinates)

        for term, factors in zip(points.value.terms, points.factors, strict=True):
            leaf = term.leaves[0]
            parts = [along(a, leaf if a in stencil_axes(leaf) else leaf.field) for a in grid.names]
            last_order = isinstance(leaf, Derivative) and leaf.axis == grid.names[-1]
            yield Product(leaf.field, parts, int(last_order), term.factor * factors)

    def _separable(self, products: Iterable[Product], points: PointSet) -> Iterator[Part]:
        rows = 0 * points.rows if points.inject else points.rows
        for part in separable.of_products(self._layout, products, rows):
            yield replace(part, shares=points.shares)

    def _listed(
        self, products: Iterable[Product], points: PointSet, form: Form
    ) -> Iterator[Weights]:
        """The products of a field are added up. The first version did that later."""
        alike, count = defaultdict(list), len(points.rows)
        for number, product in enumerate(products):
            alike[product.field if self._keeps_products else number].append(product)
        for group in alike.values():
            if form.is_summed and count > _MANY_POINTS:
                yield self._summed(group, points.as_matrix())
                continue
            for piece in self._pieces(np.arange(count)):
                part = joined([self._of_product(product, piece) for product in group])
                if points.inject or form.is_summed or len(group) > 1:
                    yield _in_rows(part, points, form)
                else:
                    yield part._replace(row=points.rows.astype(np.int32)[part.row])

    def _of_product(self, product: Product, which: Array) -> Weights:
        point, cell, weight = interpolation.listed(product.along, which)
        offset = self._layout.offsets(cell)
        return Weights(product.field.name, point, offset, product.factors[point] * weight)

    def _summed(self, products: Sequence[Product], shares: Matrix) -> Weights:
        parts = []
        for field, along, _, factors in products:
            own = scipy.sparse.diags_array(factors) @ shares
            row, cell, weight = interpolation.summed(along, own)
            parts.append(Weights(field.name, row, self._layout.offsets(cell), weight))
        if len(parts) == 1:
            return parts[0]
        return joined(parts).summed(scipy.sparse.eye_array(shares.shape[1], format="csr"))

    def _pieces(self, which: Array, size: int = 0) -> Iterator[Array]:
        """Take so many at a time that their temporary arrays are small."""
        size = size or self._piece
        return (which[first : first + size] for first in range(0, len(which), size))

    def _is_near(self, positions: Array) -> Array:
        if not self.sampler:
            return np.zeros(len(positions), bool)
        return self.sampler.is_near(self._grid.nearest_nodes(positions))

    def _located(self, found: Iterable[stored.Weights]) -> Iterator[Weights]:
        for field, point, place, weight in found:
            name, offset = (field.name, self._layout.offsets(place)) if field else (STATES, place)
            yield Weights(name, point, offset, weight)


def _in_rows(part: Weights, points: PointSet, form: Form) -> Weights:
    """Turn the weights of points into those of their rows, or attach their shares in the rows."""
    if points.inject and not form.is_summed:
        return part.with_shares(points.as_matrix())
    return part.summed(points.as_matrix())
