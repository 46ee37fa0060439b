"""The interpolation weights of the sources and receivers of a batch of shots."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, Matrix
from wavesim.codegen.program import STATES
from wavesim.grid import channels, separable, slabs
from wavesim.grid.cut.sampling import Sampler
from wavesim.grid.cut.welded_sampling import WeldedSampler, domains_with_rule, is_at_jump
from wavesim.grid.plan import GridPlan
from wavesim.grid.point_parts import Part, Weights, by_field, in_slab, placed
from wavesim.grid.recording import ReceiverGroup
from wavesim.grid.shear_artefact import Canceller
from wavesim.physics.interpolation import Interpolator
from wavesim.physics.sources import SourceGroup
from wavesim.physics.terms import Expression, Field, Sum

_POINTS_AT_ONCE = 2048  # in 3D, each may have a thousand weights
_MANY_POINTS = 256  # of a source or a group of elements, beyond which their weights are not listed


class PointWeights:
    """It lasts for a whole run, and computes what all shots share only once.

    Of a split grid, it gives the sources' weights within the slab, with their offsets there. Those
    of this rank's receivers may lie in any slab, so they have offsets in the whole grid.
    """

    def __init__(self, plan: GridPlan, sampler: Sampler | None) -> None:
        self._plan, self._layout, self._sampler = plan, plan.program.layout.whole, sampler
        self._slab = plan.program.layout
        self._welded = WeldedSampler(plan.welded, plan.program.scheme) if plan.welded else None
        self._signals: dict[str, Array] = {}  # by the source's key
        self._weights: dict[tuple[str, ...], Sequence[Part]] = {}

    def of_sources(self, shots: range) -> tuple[list[Part], list[tuple[SourceGroup, Array]]]:
        """Return all source weights, and the signals. Weight row i takes signal column i.

        The columns go source by source, so that a cell sums them in one order in any batch.
        """
        weights, signals, stop = list[Part](), list[tuple[SourceGroup, Array]](), 0
        sources = [(source, partial(self._of_source, source)) for source in self._plan.sources]
        sources += [(c.injection, partial(self._of_canceller, c)) for c in self._plan.cancellers]
        for (source, compute), (slot, shot) in itertools.product(sources, enumerate(shots)):
            if not (slot and source.shares_signals):
                signals.append((source, self._signals_of(source, shot)))
                first, stop = stop, stop + signals[-1][1].shape[1]
            if source.varies_by_shot or (source.key,) not in self._weights:
                self._weights[source.key,] = [in_slab(part, self._slab) for part in compute(shot)]
            weights += placed(
                self._weights[source.key,], self._plan.program, self._slab, slot, first
            )
        return weights, signals

    def of_receivers(self, shots: range) -> Iterator[tuple[ReceiverGroup, str, list[Part]]]:
        for group in self._plan.recording.receivers:
            for field in group.fields:
                weights, count = list[Part](), len(slabs.own_points(group, self._slab).own)
                for slot, shot in enumerate(shots):
                    parts = self._of_group(group, field, shot)
                    weights += placed(parts, self._plan.program, self._layout, slot, slot * count)
                yield group, field, weights

    def forget(self) -> None:
        self._signals.clear()
        self._weights.clear()

    def _signals_of(self, source: SourceGroup, shot: int) -> Array:
        if not (source.shares_signals and source.key in self._signals):
            plan, staggered = self._plan, self._layout.grid.stencil.staggered
            self._signals[source.key] = source.signals(
                shot, plan.recording.steps, plan.dt, staggered, plan.transform
            )
        return self._signals[source.key]

    def _of_source(self, source: SourceGroup, shot: int) -> Sequence[Part]:
        """Return the adjoint of sampling, summed over the points that share each signal."""
        shares, factors = source.shares(shot), source.weights_of_terms(shot)
        is_pressure, positions = source.kind == "pressure", source.positions[shot]
        # The points of a surface share few signals, so their sum is smaller.
        suits = self._suits(positions) & (not source.is_surface)
        each = np.array(factors or [np.ones(len(positions))] * len(source.pattern.terms))
        found, positions = self._at_interfaces(
            source.pattern, each, is_pressure, positions, shares, suits, inject=True
        )
        if len(apart := np.flatnonzero(suits & self._is_plain(positions))):
            terms = [(t, f[apart]) for t, f in zip(source.pattern.terms, each, strict=True)]
            kept = separable.weights_of(self._layout, terms, positions[apart], 0 * apart, True)
            theirs = shares.tocsr()[apart].sorted_indices()
            found += [replace(part, shares=theirs) for part in kept]
            positions = positions.copy()
            positions[apart] = np.nan
        if np.isnan(positions[:, 0]).all():
            return found
        parts: list[tuple[Expression, Matrix]] = [(source.pattern, shares)]
        if factors:
            pairs = zip(source.pattern.terms, factors, strict=True)
            parts = [(Sum((term,)), scipy.sparse.diags_array(f) @ shares) for term, f in pairs]
        for value, own in parts:
            found += self._summed(value, is_pressure, positions, own, inject=True)
        return found

    def _summed(
        self, value: Expression, is_pressure: bool, positions: Array, shares: Matrix, inject: bool
    ) -> Iterator[Weights]:
        """Sum the weights of points into rows, by their `shares` as (point, row)."""
        layout = self._layout
        if not (count := np.isfinite(positions[:, 0]).sum()):
            return
        if count > _MANY_POINTS:
            is_near = self._is_near(positions)[:, None]
            for term in value.terms:
                interpolator = Interpolator(layout.grid, leaf := term.leaves[0], inject)
                row, cell, weight = interpolator.summed(
                    np.where(is_near, np.nan, positions), shares
                )
                yield Weights(leaf.field.name, row, layout.offsets(cell), term.factor * weight)
            positions = np.where(is_near, positions, np.nan) if is_near.any() else positions[:0]
        for part in self._in_pieces(value, is_pressure, positions, inject):
            yield part.shared(shares)

    def _at_interfaces(
        self,
        value: Expression,
        factors: Array,
        is_pressure: bool,
        positions: Array,
        shares: Matrix,
        suits: Array,
        inject: bool,
    ) -> tuple[list[Part], Array]:
        """Return the weights of the points at welded interfaces, and the positions without them.

        `factors` is (term, point). The weights of the points that it `suits` may stay separable.
        """
        layout, welded, found = self._layout, self._welded, list[Part]()
        if not (welded and (model := self._plan.welded) and domains_with_rule(model, value)):
            return found, positions
        is_near = is_at_jump(model.medium, value, layout.grid.nearest_nodes(positions))
        near = np.flatnonzero((is_near | self._is_near(positions)) & ~np.isnan(positions[:, 0]))
        left, shares = positions.copy(), shares.tocsr()
        sites = welded.sites(value, factors[:, near], positions[near], is_pressure)
        for site in sites if len(near) else ():
            left[taken := near[site.points.number]] = np.nan
            if site.flat_axis in (0, 1) and suits[taken].any():
                own, products = shares[taken].sorted_indices(), welded.products(value, site, inject)
                kept = separable.of_products(layout, products, 0 * taken if inject else own.indices)
                found += (replace(part, shares=own if inject else None) for part in kept)
            else:
                listed = by_field(self._located(welded.weights(value, site, inject), near))
                found += (part.shared(shares) for part in listed)
        return found, left

    def _of_canceller(self, canceller: Canceller, shot: int) -> Sequence[Part]:
        return [
            Weights(field, np.full(len(weight), signal), self._layout.offsets(cell), weight)
            for field, signal, cell, weight in canceller.weights(shot, self._plan.program.scheme)
        ]

    def _of_group(self, group: ReceiverGroup, field: str, shot: int) -> Sequence[Part]:
        if group.positions.strides[0] or (group.name, field) not in self._weights:
            own, found = slabs.own_points(group, self._slab).own, list[Part]()
            if group.on_nodes:
                found += self._on_nodes(field, group.positions[shot], own)
            elif own or self._welded:  # all ranks read the medium, as each holds a part of it
                found += (part for part in self._of_channels(group, field, shot) if own)
            self._weights[group.name, field] = found
        return self._weights[group.name, field]

    def _of_channels(self, group: ReceiverGroup, field: str, shot: int) -> Iterator[Part]:
        positions, count = group.positions[shot], group.positions.shape[1]
        for name, factors in channels.components(group, field, shot, self._layout.grid.names):
            value = self._plan.program.scheme.observables[name].value
            places = group.footprint.nodes(positions) if group.footprint else positions
            channel, every = np.arange(count).repeat(factors.shape[1]), np.arange(len(places))
            suits = self._suits(positions) if not group.footprint else np.zeros(len(places), bool)
            if self._welded:
                each = np.tile(factors.ravel(), (len(value.terms), 1))
                channels_of = scipy.sparse.csr_array((np.ones(len(places)), (every, channel)))
                found, places = self._at_interfaces(
                    value, each, name == "p", places, channels_of, suits, inject=False
                )
                yield from found
            if group.footprint:
                shares = scipy.sparse.csr_array((factors.ravel(), (every, channel)))
                yield from self._summed(value, name == "p", places, shares, inject=False)
                continue
            if len(apart := np.flatnonzero(is_apart := suits & self._is_plain(places))):
                terms = [(term, factors[apart, 0]) for term in value.terms]
                yield from separable.weights_of(self._layout, terms, places[apart], apart, False)
            others = np.where(is_apart[:, None], np.nan, places)
            for part in self._in_pieces(value, name == "p", others, inject=False):
                yield part._replace(weight=part.weight * factors[part.row, 0])

    def _on_nodes(self, name: str, positions: Array, own: range) -> Iterator[Weights]:
        """Return the weights that a probe has, for the `own` positions."""
        layout, scheme, sampler = self._layout, self._plan.program.scheme, self._sampler
        value, mine = scheme.observables[name].value, positions[own.start : own.stop]
        if scheme.is_nodal(name):
            cells = layout.grid.nearest_nodes(mine) + [a.absorbing[:1] for a in layout.grid.axes]
            yield Weights(name, np.arange(len(mine)), layout.offsets(cells), np.ones(len(mine)))
            return
        if sampler and layout.grid.surfaces == "sharp":
            is_near = sampler.is_near(nodes := layout.grid.nearest_nodes(positions))
            near = np.flatnonzero(is_near)
            found = sampler.at_nodes(value, nodes[:, near]) if len(near) else ()
            for part in self._located(found, near - own.start):
                yield part.only((part.row >= 0) & (part.row < len(own)))
            mine = np.where(is_near[own.start : own.stop, None], np.nan, mine)
        yield from self._interpolated(value, mine, inject=False)

    def _suits(self, positions: Array) -> Array:
        """Tell whose weights to keep separable. The first version summed them in another order."""
        suits = separable.suits(self._layout.grid, positions)
        return suits if self._plan.choices["numerics"] > 1 else np.zeros_like(suits)

    def _is_plain(self, positions: Array) -> Array:
        return np.asarray(~np.isnan(positions[:, 0]) & ~self._is_near(positions))

    def _in_pieces(
        self, value: Expression, is_pressure: bool, positions: Array, inject: bool
    ) -> Iterator[Weights]:
        for start in range(0, len(positions), _POINTS_AT_ONCE):
            some = positions[start : start + _POINTS_AT_ONCE]
            for part in self._of_points(value, is_pressure, some, inject):
                yield part._replace(row=part.row + start)

    def _of_points(
        self, value: Expression, is_pressure: bool, positions: Array, inject: bool
    ) -> Iterator[Weights]:
        """Interpolate with a windowed sinc, or near a surface from the point's own side."""
        is_near = self._is_near(positions)
        if self._sampler and len(near := np.flatnonzero(is_near)):
            found = self._sampler.at_points(value, positions[near], is_pressure, inject)
            yield from self._located(found, near)
        yield from self._interpolated(value, np.where(is_near[:, None], np.nan, positions), inject)

    def _is_near(self, positions: Array) -> Array:
        if not self._sampler:
            return np.zeros(len(positions), bool)
        is_near = self._sampler.is_near(self._layout.grid.nearest_nodes(positions))
        return np.asarray(is_near & ~np.isnan(positions[:, 0]))

    def _located(
        self, found: Iterable[tuple[Field | None, Array, Array, Array]], rows: Array
    ) -> Iterator[Weights]:
        for field, point, place, weight in found:
            name, offset = (field.name, self._layout.offsets(place)) if field else (STATES, place)
            yield Weights(name, rows[point], offset, weight)

    def _interpolated(self, value: Expression, positions: Array, inject: bool) -> Iterator[Weights]:
        layout = self._layout
        for term in value.terms:
            leaf = term.leaves[0]
            point, cell, weight = Interpolator(layout.grid, leaf, inject).weights(positions)
            yield Weights(leaf.field.name, point, layout.offsets(cell), term.factor * weight)
