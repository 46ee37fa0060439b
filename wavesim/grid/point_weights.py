"""The interpolation weights of the sources and receivers of a batch of shots."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse

from wavesim.arrays import Array
from wavesim.codegen.program import STATES
from wavesim.grid.cut.sampling import Sampler
from wavesim.grid.plan import GridPlan
from wavesim.grid.recording import ReceiverGroup
from wavesim.physics.interpolation import Interpolator
from wavesim.physics.sources import SourceGroup
from wavesim.physics.terms import Expression, Field

_POINTS_AT_ONCE = 2048  # in 3D, each may have a thousand weights
_MANY_POINTS = 256  # of a source, beyond which their weights are summed without being listed


class Weights(NamedTuple):
    """Interpolation weights of one array in COO form. A row is a receiver, or a source signal."""

    field: str
    row: Array
    offset: Array  # in the field's array; the coupling's states count on from its end
    weight: Array


class PointWeights:
    """It lasts for a whole run, and computes what all shots share only once."""

    def __init__(self, plan: GridPlan, sampler: Sampler | None) -> None:
        self._plan, self._layout, self._sampler = plan, plan.program.layout, sampler
        self._signals: dict[str, Array] = {}  # by the source's key
        self._weights: dict[tuple[str, ...], list[Weights]] = {}

    def of_sources(self, shots: range) -> tuple[list[Weights], list[tuple[SourceGroup, Array]]]:
        """Return all source weights, and the signals. Weight row i takes signal column i.

        The columns go source by source, so that a cell sums them in one order in any batch.
        """
        weights, signals, stop = list[Weights](), list[tuple[SourceGroup, Array]](), 0
        for source, (slot, shot) in itertools.product(self._plan.sources, enumerate(shots)):
            if not (slot and source.shares_signals):
                signals.append((source, self._signals_of(source, shot)))
                first, stop = stop, stop + signals[-1][1].shape[1]
            weights += self._placed(self._of_source(source, shot), slot, first)
        return weights, signals

    def of_receivers(self, shots: range) -> Iterator[tuple[ReceiverGroup, str, list[Weights]]]:
        for group in self._plan.recording.receivers:
            for field in group.fields:
                weights, count = list[Weights](), group.positions.shape[1]
                for slot, shot in enumerate(shots):
                    weights += self._placed(self._of_group(group, field, shot), slot, slot * count)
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

    def _of_source(self, source: SourceGroup, shot: int) -> list[Weights]:
        """Return the adjoint of sampling, summed over the points that share each signal."""
        is_shared = len(source.weights) == len(source.delays) == 1
        if is_shared and not source.positions.strides[0] and (source.key,) in self._weights:
            return self._weights[source.key,]
        shares, found, layout = source.shares(shot), [], self._layout
        positions = source.positions[shot]
        if len(positions) > _MANY_POINTS:
            is_near = self._is_near(positions)[:, None]
            for term in source.pattern.terms:
                interpolator = Interpolator(layout.grid, leaf := term.leaves[0], inject=True)
                signal, cell, weight = interpolator.summed(
                    np.where(is_near, np.nan, positions), shares
                )
                found.append(
                    Weights(leaf.field.name, signal, layout.offsets(cell), term.factor * weight)
                )
            positions = np.where(is_near, positions, np.nan) if is_near.any() else positions[:0]
        points = source.pattern, source.kind == "pressure", positions
        for field, point, offset, weight in self._in_pieces(*points, inject=True):
            offsets, which = np.unique(offset, return_inverse=True)
            matrix = scipy.sparse.csr_array(
                (weight, (which, point)), (len(offsets), shares.shape[0])
            )
            summed = (matrix @ shares).tocoo()
            found.append(Weights(field, summed.col, offsets[summed.row], summed.data))
        self._weights[source.key,] = found
        return found

    def _of_group(self, group: ReceiverGroup, field: str, shot: int) -> list[Weights]:
        if group.positions.strides[0] or (group.name, field) not in self._weights:
            value = self._plan.program.scheme.observables[field].value
            found = (
                self._on_nodes(field, group.positions[shot])
                if group.on_nodes
                else self._in_pieces(value, field == "p", group.positions[shot], inject=False)
            )
            self._weights[group.name, field] = list(found)
        return self._weights[group.name, field]

    def _on_nodes(self, name: str, positions: Array) -> Iterator[Weights]:
        """Return the weights that a probe has."""
        layout, scheme, sampler = self._layout, self._plan.program.scheme, self._sampler
        nodes, value = layout.grid.nearest_nodes(positions), scheme.observables[name].value
        if scheme.is_nodal(name):
            cells = nodes + np.array([axis.absorbing[:1] for axis in layout.grid.axes])
            yield Weights(
                name, np.arange(len(positions)), layout.offsets(cells), np.ones(len(positions))
            )
            return
        if sampler and layout.grid.surfaces == "sharp":
            is_near = sampler.is_near(nodes)
            if len(near := np.flatnonzero(is_near)):
                yield from self._located(sampler.at_nodes(value, nodes[:, near]), near)
            positions = np.where(is_near[:, None], np.nan, positions)
        yield from self._interpolated(value, positions, inject=False)

    def _placed(self, weights: list[Weights], slot: int, first: int) -> Iterator[Weights]:
        """Move one shot's weights to its slot in the batch, and number their rows from `first`."""
        layout = self._layout
        for field, row, offset, weight in weights:
            start = slot * layout.size
            if field == STATES:
                start = layout.shots * layout.size + slot * self._plan.program.shapes[STATES][1]
            yield Weights(field, row + first, offset + start, weight)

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
