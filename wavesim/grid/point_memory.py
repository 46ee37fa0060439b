"""Estimates the memory that the weights of the sources and receivers take.

A point may have one weight or thousands, depending on where it lies. So the weights of a few points
are computed, and their number is scaled to all.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from wavesim.arrays import Array
from wavesim.codegen.program import Program
from wavesim.grid import point_sets, slabs
from wavesim.grid.point_parts import Weights
from wavesim.grid.point_sets import PointSet
from wavesim.grid.point_weights import WEIGHTS_AT_ONCE, Form, Weigher
from wavesim.grid.recording import ReceiverGroup
from wavesim.grid.separable import TAPS
from wavesim.physics.sources import SourceGroup

_FEW_WEIGHTS = 1 << 18  # in all shots, which are not worth an estimate
_SAMPLED, _LEAST_SAMPLE, _LARGEST_SAMPLE = 1 / 24, 16, 128  # of the points of each kind
# The host's bytes for a listed weight: as it is computed, for its copy in each further shot, and
# while its table is made. An entry of a separable table takes the last while that is sorted.
_COMPUTED, _COPIED, _IN_MAKING = 20, 12, 20
_WORKING = 150  # bytes for each weight of the piece that is being computed


@dataclass(frozen=True)
class TableSize:
    """That of one shot, for all sources or for one field of a group of receivers."""

    listed: int
    entries: int  # of separable points
    varies: bool  # whether each shot has weights of its own


def table_sizes(
    weigher: Weigher,
    program: Program,
    sources: Sequence[SourceGroup],
    receivers: Sequence[ReceiverGroup],
    shots: int,
) -> list[TableSize]:
    """The first shot stands for all."""
    grid, scheme = program.layout.grid, program.scheme
    varies = any(source.varies_by_shot for source in sources)
    tables = [([point_sets.of_source(source, 0) for source in sources], varies)]
    for group in (group for group in receivers if not group.on_nodes):
        for field in group.fields:
            points = point_sets.of_receivers(group, field, 0, grid, scheme)
            tables.append(([points], bool(group.positions.strides[0])))
    found = [_of_nodes(weigher, program, g, f) for g in receivers if g.on_nodes for f in g.fields]
    terms = sum(points.factors.size for sets, _ in tables for points in sets)
    if terms * shots * TAPS ** len(grid.axes) > _FEW_WEIGHTS:
        for sets, varies in tables:
            listed, entries = sum((_counts(weigher, points) for points in sets), np.zeros(2))
            found.append(TableSize(int(listed), int(entries), varies))
    return found


def device_bytes(tables: Sequence[TableSize], itemsize: int) -> int:
    """Return those of one shot. A weight comes with eight bytes that say where it belongs."""
    return (8 + itemsize) * sum(table.listed + table.entries for table in tables)


def host_bytes(tables: Sequence[TableSize], shots: int) -> int:
    """Return the peak while a batch's tables are made, beyond the tables themselves."""
    held = sum(
        table.listed * (_COMPUTED * (shots if table.varies else 1) + _COPIED * (shots - 1))
        for table in tables
    )
    largest = max((table.listed + table.entries for table in tables), default=0)
    piece = min(sum(table.listed for table in tables), WEIGHTS_AT_ONCE)
    return held + max(_IN_MAKING * largest * shots, _WORKING * piece)


def _of_nodes(weigher: Weigher, program: Program, group: ReceiverGroup, field: str) -> TableSize:
    sample = group.positions[0, _sample(group.positions.shape[1])]
    parts = weigher.on_nodes(field, sample, range(len(sample)))
    own = slabs.own_points(group, program.layout).own
    return TableSize(sum(len(part.weight) for part in parts) * len(own) // len(sample), 0, False)


def _counts(weigher: Weigher, points: PointSet) -> Array:
    """Return the numbers of listed weights and of separable entries."""
    form, is_special, found = weigher.form(points), weigher.is_special(points), np.zeros(2)
    for special, separable in itertools.product((False, True), repeat=2):
        alike = np.flatnonzero((is_special == special) & (form.is_separable == separable))
        if not len(alike):
            continue
        sample = points.of(alike[_sample(len(alike))])
        count = len(sample.rows)
        shares = scipy.sparse.eye_array(count, format="csr") if points.inject else None
        apart = sample._replace(rows=np.arange(count), shares=shares)
        listed = weigher.count_when_summed(points.of(alike)) if form.is_summed else len(alike)
        for part in weigher.weights(apart, Form(np.full(count, separable), False)):
            if isinstance(part, Weights):
                found[0] += len(part.weight) / count * listed
            else:
                found[1] += sum(len(point) for point, *_ in part.entries()) / count * len(alike)
    return found


def _sample(count: int) -> Array:
    """Return ascending numbers. They are the same on every rank."""
    size = np.clip(round(_SAMPLED * count), _LEAST_SAMPLE, _LARGEST_SAMPLE)
    return np.sort(np.random.default_rng(0).choice(count, min(size, count), replace=False))
