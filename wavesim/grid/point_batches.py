"""Prepares the signals and weights of the sources and receivers of a batch of shots."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from wavesim.arrays import Array
from wavesim.codegen.layout import vector_mask
from wavesim.grid import point_sets, slabs
from wavesim.grid.energy import Drive
from wavesim.grid.plan import GridPlan
from wavesim.grid.point_matrices import Vectors
from wavesim.grid.point_parts import Part, Weights, in_slab, placed
from wavesim.grid.recording import ReceiverGroup
from wavesim.grid.remote_samples import RemoteSamples
from wavesim.grid.shear_artefact import Canceller
from wavesim.physics.sources import SourceGroup


class BatchWeights:
    """It lasts for a whole run, and computes what all shots share only once.

    Of a split grid, it gives the sources' weights within the slab, with their offsets there. Those
    of this rank's receivers may lie in any slab, so they have offsets in the whole grid.
    """

    def __init__(self, plan: GridPlan) -> None:
        self._plan, self._weigher = plan, plan.weigher
        self._slab, self._layout = plan.program.layout, plan.program.layout.whole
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
            if (parts := self._weights.get((source.key,))) is None:
                parts = [in_slab(part, self._slab) for part in compute(shot)]
                if not source.varies_by_shot:
                    self._weights[source.key,] = parts
            weights += placed(parts, self._plan.program, self._slab, slot, first)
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
        points = point_sets.of_source(source, shot)
        return list(self._weigher.weights(points, self._weigher.form(points)))

    def _of_canceller(self, canceller: Canceller, shot: int) -> Sequence[Part]:
        return [
            Weights(field, np.full(len(weight), signal), self._layout.offsets(cell), weight)
            for field, signal, cell, weight in canceller.weights(shot, self._plan.program.scheme)
        ]

    def _of_group(self, group: ReceiverGroup, field: str, shot: int) -> Sequence[Part]:
        if (group.name, field) in self._weights:
            return self._weights[group.name, field]
        own, weigher, found = slabs.own_points(group, self._slab).own, self._weigher, list[Part]()
        if group.on_nodes:
            found += weigher.on_nodes(field, group.positions[shot], own)
        elif own or weigher.reads_medium:
            grid, scheme = self._layout.grid, self._plan.program.scheme
            points = point_sets.of_receivers(group, field, shot, grid, scheme)
            found += (part for part in weigher.weights(points, weigher.form(points)) if own)
        if not group.positions.strides[0]:  # it does not move with the shots
            self._weights[group.name, field] = found
        return found


class PointTables:
    """All that a batch needs from the host. It may be made while the batch before it steps."""

    def __init__(self, plan: GridPlan, shots: range, weights: BatchWeights) -> None:
        program, layout, self.shots = plan.program, plan.program.layout, shots
        (injected, signals), recorded = weights.of_sources(shots), list(weights.of_receivers(shots))
        if shots.stop == plan.shots:  # no later batch needs them
            weights.forget()
        self.sources = Vectors(layout.lanes, program.scheme.injected, injected)
        self.receivers = Vectors(
            layout.lanes, program.sampled, [w for *_, ws in recorded for w in ws]
        )
        self.remote = RemoteSamples(plan, self.receivers.vectors) if layout.slab else None
        self.sampled = (self.remote or self.receivers).vectors
        self.masks = [
            vector_mask(own, program.mask_words) for own in (self.sources.vectors, self.sampled)
        ]
        self.drive, self.injection = Drive.of(plan, signals), None
        if signals:
            self.signals = np.hstack([values for _, values in signals], dtype=layout.dtype)
            self.injection = self.sources.injection(injected, self.signals.shape[1], layout.dtype)
        self.sampling = [
            (group, field, self.receivers.sampling(parts, rows, layout.dtype))
            for group, field, parts in recorded
            for rows in [len(shots) * len(slabs.own_points(group, layout).own)]
        ]
