"""Plans what the device holds for a model: its program, its coefficients and their memory."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wavesim.arrays import PIECE_BYTES, Array
from wavesim.backends import host
from wavesim.backends.base import Backend
from wavesim.codegen.layout import Layout
from wavesim.codegen.program import Accumulator, Program
from wavesim.grid import (
    batching,
    channels,
    elliptic_zone,
    energy,
    point_memory,
    points,
    shear_artefact,
    slabs,
    timestep,
)
from wavesim.grid.cut import tables
from wavesim.grid.cut.interfaces import has_arrays
from wavesim.grid.cut.sampling import fields_like, fields_read
from wavesim.grid.cut.tables import CutTables
from wavesim.grid.cut.walls import find_walls
from wavesim.grid.cut.welded_sampling import domains_with_rule, is_at_jump
from wavesim.grid.cut.welded_windows import WeldedMedium
from wavesim.grid.history import history_steps, weight_counts
from wavesim.grid.model import Model
from wavesim.grid.point_tables import Footprint
from wavesim.grid.point_weights import Weigher
from wavesim.grid.recording import Recording
from wavesim.grid.sampling import Sampling
from wavesim.grid.shear_artefact import Canceller
from wavesim.physics import stability
from wavesim.physics.equations.pseudo_acoustic import EXCESS
from wavesim.physics.terms import Expression, Field, Scheme
from wavesim.scenario.tables import GridScenario
from wavesim.solver.plan import Memory, PlanOptions, transfer_size
from wavesim.solver.stepper import Area, Map
from wavesim.split import Split

_FITTED_BYTES = {1: 500, 2: 1500, 3: 1000}  # for a node, by the dimensions; 2D has joint fits
# The float64 arrays that exist at once, while a wavelet is sampled or resampling weights are made.
_SIGNAL_COPIES, _RESAMPLING_COPIES = 5, 8
_COMPILER_BYTES = 90 << 20  # that NVRTC takes on the host


class OnDevice(NamedTuple):
    program: Program
    coefficients: Mapping[str, Array]
    cut: CutTables | None
    weigher: Weigher
    cancellers: Sequence[Canceller]
    memory: Memory


def plan_device(
    model: Model,
    sampling: Sampling,
    speed: float,
    numerics: int,
    shots: int,
    backend: Backend,
    options: PlanOptions,
    warnings: list[str],
) -> OnDevice:
    """The absorbing layers are tuned for `speed`, and a batch has at most so many `shots`."""
    record, dtype = sampling.recording, np.dtype(sampling.scenario.run.precision)
    split = options.split  # whose ranks may have different processors, but need equal rows
    layout = Layout.of(model.grid, dtype, min(split.allgather(backend.vector_bytes)))
    layout = slabs.own_layout(layout, split)
    model = elliptic_zone.applied(model)
    coefficients, cut = _discretise(sampling.scenario, model, layout, sampling.dt, speed, warnings)
    cancellers = shear_artefact.cancellers(model)
    welded = _welded(model, cut, record)
    program = _program(model, layout, coefficients, welded, bool(cancellers), record)
    weigher = Weigher(layout, program.scheme, welded, keeps_products=numerics > 1)
    sizes = point_memory.table_sizes(weigher, program, model.sources, record.receivers, shots)
    weight_bytes = point_memory.device_bytes(sizes, dtype.itemsize)
    extra_bytes = dtype.itemsize * _extra_values(model, program, sampling) + weight_bytes
    program = batching.arrange(program, shots, extra_bytes, backend, options)
    batch = min(split.allgather(program.layout.shots))
    program = replace(program, layout=replace(program.layout, shots=batch))
    kept = sum(len(s.group.fields) * weight_counts(s, sampling.steps)[1] for s in record.series)
    shared_bytes = dtype.itemsize * kept + (cut.bytes if cut else 0)
    chunk_bytes = points.chunk_bytes(program.layout, sum(s.listed + s.entries for s in sizes))
    memory = _memory(program, shared_bytes + chunk_bytes, extra_bytes, sampling, backend, split)
    for_weights, is_on_host = point_memory.host_bytes(sizes, batch), backend.xp is np
    if is_on_host and batch == shots:  # no buffer is written until the only tables are finished
        for_weights = max(for_weights - chunk_bytes - memory.transfer, 0)
    else:  # new tables are made beside those that are in use
        for_weights += batch * weight_bytes
    memory = replace(memory, setup=_setup_bytes(model, program, sampling) + for_weights)
    needed = memory.setup + memory.device * is_on_host
    host.check_memory("sources and receivers: preparing the run", needed)
    return OnDevice(program, coefficients, cut, weigher, cancellers, memory)


def _discretise(
    scenario: GridScenario,
    model: Model,
    layout: Layout,
    dt: float,
    speed: float,
    warnings: list[str],
) -> tuple[dict[str, Array], CutTables | None]:
    """Return the coefficients on the nodes, and the tables that replace them in cut cells."""
    grid, equation, material, cut = model.grid, model.equation, model.material, None
    if model.cut and not equation.staggered:
        vp = tables.averaged_speeds(model.cut, material["vp"], stability.cfl_limit(grid, dt))
        material = replace(material, properties={"vp": vp})
    elif model.cut:
        walls = find_walls(model.cut, scenario.boundary, warnings)
        is_near_limit = dt > timestep.CUT_SAFETY["welded"] * timestep.cut_limit(model)
        needs_lifting = is_near_limit or grid.surfaces == "sharp"
        cut = tables.make_tables(
            model.cut, walls, equation, material, layout, dt, speed, needs_lifting
        )
    return equation.coefficients(grid, material, dt), cut


def _welded(model: Model, cut: CutTables | None, record: Recording) -> WeldedMedium | None:
    """Return None if no source or receiver can need more than the usual interpolation."""
    grid, medium = model.grid, model.medium
    welded = WeldedMedium(medium, grid, model.material.relaxation, cut)
    if cut or not has_arrays(medium):
        return welded if cut else None
    for positions, value, footprint in _point_groups(model, record):
        if domains_with_rule(welded, value):
            shots = positions if positions.strides[0] else positions[:1]
            places = (footprint.nodes(shots) if footprint else shots).reshape(-1, len(grid.axes))
            nodes = grid.nearest_nodes(places[~np.isnan(places[:, 0])])
            distinct = np.unique(np.ravel_multi_index(nodes, grid.shape))
            if is_at_jump(medium, value, np.array(np.unravel_index(distinct, grid.shape))).any():
                return welded
    return None


def _point_groups(
    model: Model, record: Recording
) -> Iterator[tuple[Array, Expression, Footprint | None]]:
    """Yield the positions (shot, point, axis) of each group of points, with each of its values."""
    grid, observables = model.grid, model.equation.scheme(model.grid, 0).observables
    for source in model.sources:
        yield source.positions, source.pattern, None
    for group in (group for group in record.receivers if not group.on_nodes):
        for name in (k for field in group.fields for k in channels.observables(field, grid.names)):
            yield group.positions, observables[name].value, group.footprint


def _program(
    model: Model,
    layout: Layout,
    coefficients: Mapping[str, Array],
    welded: WeldedMedium | None,
    has_cancellers: bool,
    record: Recording,
) -> Program:
    scheme = model.equation.scheme(model.grid, len(model.material.relaxation_frequencies))
    cut = welded.tables if welded else None

    def read(value: Expression) -> list[Field]:
        if welded and domains_with_rule(welded, value):
            return fields_like(scheme, value.fields[0])
        return fields_read(cut.marked.cut, scheme, value) if cut else value.fields

    injected = [field for source in model.sources for field in read(source.pattern)]
    injected += [scheme.fields[name] for name in cut.program.coupled] if cut else []
    injected += [scheme.fields["p"], scheme.fields[EXCESS]] if has_cancellers else []
    fields = (name for group in record.receivers for name in group.fields)
    names = (k for name in fields for k in channels.observables(name, model.grid.names))
    recorded = (scheme.observables[name].value for name in names)
    sampled = sorted({field.name for value in recorded for field in read(value)})
    uniform = frozenset(name for name, values in coefficients.items() if values.size == 1)
    accumulators = _accumulators(layout, scheme, record.maps)
    return Program(
        model.equation,
        scheme.with_sources_in(injected),
        layout,
        uniform,
        tuple(sampled),
        accumulators,
        cut=cut.program if cut else None,
    )


def _accumulators(layout: Layout, scheme: Scheme, maps: Sequence[Map]) -> tuple[Accumulator, ...]:
    found: list[Accumulator] = []
    for request in maps:
        planes, *lateral = (
            range(nodes.start + axis.absorbing[0], nodes.stop + axis.absorbing[0], nodes.step)
            for axis, nodes in zip(layout.grid.axes, request.window, strict=True)
        )
        own = layout.span_of(request.window, 0).own
        cells = planes[own.start : own.stop] if layout.slab else planes, *lateral
        for field in request.fields:
            name, column = f"map{len(found)}", sum(earlier.bins for earlier in found)
            is_exposure = request.kind == "mean"
            count = len(scheme.exposures[field].components) if is_exposure else request.bins
            found.append(Accumulator(name, request.kind, field, count, column, cells))
    return tuple(found)


def _extra_values(model: Model, program: Program, sampling: Sampling) -> int:
    """Count a shot's values on the device beyond the program's, such as signals and histories."""
    record, scheme, layout = sampling.recording, program.scheme, program.layout
    signals = sum(source.most_signals for source in model.sources) * record.steps
    host.check_memory("sources: preparing the run", _signal_bytes(model, record, 1))
    areas: list[Area] = [*record.snapshots, *record.maps]
    buffered = points.buffered_steps(record.receivers, program.layout)
    histories = (
        len(series.group.fields)
        * len(slabs.own_points(series.group, layout).own)
        * (
            history_steps(series, sampling.steps, record.steps, buffered)
            + math.ceil(buffered / series.interval)
        )
        for series in record.series
    )
    # Intensity takes two readings of each velocity, and a copy for its length.
    exposed = sum(_own_values(request, layout) for request in record.maps if request.kind == "mean")
    probed = (area for area in areas for field in area.fields if not scheme.is_nodal(field))
    return (
        signals
        + exposed * 2 * len(model.grid.axes)
        + energy.sums_size(layout)
        + sum(slabs.own_nodes(area.window, layout) for area in probed)
        + sum(histories)
    )


def _own_values(area: Area, layout: Layout) -> int:
    return len(area.fields) * slabs.own_nodes(area.window, layout)


def _signal_bytes(model: Model, record: Recording, shots: int) -> int:
    """Estimate those of a batch's signals on the host, where one source is sampled at a time."""
    counts = [source.most_signals for source in model.sources]
    copies = (1 if source.shares_signals else shots for source in model.sources)
    held = sum(count * copy for count, copy in zip(counts, copies, strict=True))
    return 8 * record.steps * (held + (_SIGNAL_COPIES - 1) * max(counts, default=0))


def _setup_bytes(model: Model, program: Program, sampling: Sampling) -> int:
    """Estimate the temporary arrays. Near sharp surfaces, each node of an area has some."""
    record, shots, axes = sampling.recording, program.layout.shots, len(model.grid.axes)
    block = max((weight_counts(series, sampling.steps)[0] for series in record.series), default=0)
    found = max(_signal_bytes(model, record, shots), _RESAMPLING_COPIES * 8 * block)
    if model.cut and model.grid.surfaces == "sharp":
        for area in (*record.snapshots, *record.maps):
            ranges = (
                range(axis.nodes)[span]
                for axis, span in zip(model.grid.axes, area.window, strict=True)
            )
            near = np.all(
                [np.isin(k, r) for k, r in zip(model.cut.lattice.node, ranges, strict=True)], axis=0
            )
            fields = sum(not program.scheme.is_nodal(name) for name in area.fields)
            found += _FITTED_BYTES[axes] * fields * int(near.sum())
    return found


def _memory(
    program: Program,
    shared_bytes: int,
    extra_bytes: int,
    sampling: Sampling,
    backend: Backend,
    split: Split,
) -> Memory:
    receivers, snapshots = sampling.recording.receivers, sampling.snapshots
    shots, itemsize = program.layout.shots, program.layout.dtype.itemsize
    upload = min(math.prod(program.layout.grid.shape) * itemsize, PIECE_BYTES)
    buffered_steps, step_bytes = points.trace_buffer(receivers, itemsize, shots)
    traces = shots * round(buffered_steps * step_bytes)
    held = program.bytes + shared_bytes + shots * extra_bytes + traces + upload
    spare = slabs.check_memory(held, program.layout, backend, split)
    frame = sum(_own_values(s, program.layout) * min(len(s.shots), shots) for s in snapshots)
    transfer = transfer_size(frame * itemsize + traces, spare)
    return Memory(held, program.bytes_of(*program.state), transfer, libraries=_COMPILER_BYTES)
