"""Decides how the outputs are taken from the steps: as they are, interpolated, or corrected."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wavesim.arrays import Array
from wavesim.backends import host
from wavesim.errors import collect
from wavesim.grid import channels, recording
from wavesim.grid.acquisition import Survey
from wavesim.grid.model import Model
from wavesim.grid.point_tables import PointTable, directions
from wavesim.grid.recording import FrameSums, ReceiverGroup, Recording, Series
from wavesim.physics.grid import Axis
from wavesim.physics.resampling import LONGEST_FILTERED, Resampling
from wavesim.physics.time_dispersion import Transform
from wavesim.scenario.base import numbered
from wavesim.scenario.survey import Receiver
from wavesim.scenario.tables import GridScenario
from wavesim.solver import schedules
from wavesim.solver.stepper import Map, Snapshots

_MAP_PHASE = 0.4  # between a corrected map's samples, in radians at the top of the corrected band
# The work of resampling, in updates of one field in one cell. They are the same for all devices,
# so that a scenario has the same time step everywhere.
_WEIGHT, _FRAME = 40.0, 4000.0  # on the host: to compute a weight, and to look up a frame's
_TAP, _FRAME_TAP = 0.06, 1.2  # to add a value to a sample, and to a frame
_PROBE, _POINT = 12.0, 8.0  # to interpolate a value to a node, and to record one
_LEAST_STEP = 20_000  # the work that a step of a tiny grid takes as long as
_FREE = 1e9  # the work that nobody minds: about half a second on the host
_LEAST_HISTORY = 32  # the values that a corrected map holds for each node, in a run of ten steps
_SPARE_VALUES = 1 << 26  # that histories and frames may take, beyond as many as the fields do


@dataclass(frozen=True)
class Sampling:
    scenario: GridScenario  # with dt and the default outputs filled in
    dt: float
    steps: int
    transform: Transform | None
    traces: Sequence[Series]  # of each [[receivers]] table
    snapshots: Sequence[Snapshots]
    maps: Sequence[Map]
    recording: Recording
    warnings: Sequence[str]

    def trace_times(self, number: int) -> Array:
        series, interval = self.traces[number], self.scenario.receivers[number].interval
        samples = np.arange(series.count)
        return (
            samples * interval
            if interval and self.recording.series
            else samples * series.interval * self.dt
        )


def plan_sampling(
    scenario: GridScenario,
    model: Model,
    survey: Survey,
    dt: float,
    transform: Transform | None,
    numerics: int,
) -> Sampling:
    """Frames lie at the very times that are given only if the scenario asks for the correction."""
    rounded = not (transform and scenario.time.dispersion_correction)
    scheme, steps = model.equation.scheme(model.grid, 0), schedules.count_steps(scenario.time, dt)
    scenario = schedules.with_defaults(scenario, list(scheme.observables), steps, dt)
    due = schedules.Schedules(model.grid.axes, survey.shots, steps, dt, numerics, [])
    # The lead that a filter needs would spoil the frames and maps that are taken as they are.
    can_filter = numerics > 2 and bool(transform or not (scenario.snapshots or scenario.maps))

    def series(key: str, table: Receiver, points: PointTable) -> Series:
        interval = table.interval / dt if table.interval else table.every_steps or 1
        interval = (
            round(interval) if math.isclose(interval, round(interval), rel_tol=1e-6) else interval
        )
        aliases = table.interval and 2 * model.highest_frequency * table.interval > 1
        is_filtered = can_filter and aliases and interval <= LONGEST_FILTERED
        is_whole = isinstance(interval, int)  # then its samples go on to the last step
        end = steps if is_whole else min((scenario.time.duration or math.inf) / dt, steps)
        count = math.floor(Axis.snap(np.array(end / interval))) + 1
        host.check_memory(f"{key}: preparing the run", 16 * count)
        fields = table.fields or ()
        along = (
            directions(key, table.direction, points, model.grid) if "v_along" in fields else None
        )
        group = ReceiverGroup(
            table.name, points.positions, fields, 1, False, points.footprint, along
        )
        return Series(
            group,
            Resampling(transform, interval if is_filtered else 0),
            min(interval, 1 << 31),
            count,
        )

    tables = zip(
        numbered("receivers", scenario.receivers).items(), survey.receiver_tables, strict=True
    )
    traces, snapshots, maps = collect(
        lambda: [series(*table, points) for table, points in tables],
        lambda: due.snapshots(scenario, rounded),
        lambda: due.maps(scenario, math.ceil(transform.band / _MAP_PHASE) if transform else 1),
    )
    found = Sampling(
        scenario,
        dt,
        steps,
        transform,
        traces,
        snapshots,
        maps,
        Recording(steps, [], [], []),
        due.warnings,
    )
    return replace(found, recording=_recording(found, model, due, rounded))


def _recording(
    sampling: Sampling, model: Model, due: schedules.Schedules, rounded: bool
) -> Recording:
    series, snapshots, maps = list(sampling.traces), sampling.snapshots, list(sampling.maps)
    plain, steps = Resampling(sampling.transform), sampling.steps
    is_as_stepped = all(s.resampling == plain and s.interval % 1 == 0 for s in series)
    is_as_stepped &= not any(channels.time_order(f) for s in series for f in s.group.fields)
    if not plain.transform and is_as_stepped:
        groups = [replace(s.group, every_steps=int(s.interval)) for s in series]
        return Recording(steps, groups, snapshots, maps)
    resamplings = frozenset({plain, *(s.resampling for s in series)})
    last = recording.scheme_step(resamplings, steps)
    if plain.transform:
        series += [recording.map_series(m, model.grid, due.shots, plain) for m in maps]
        later = replace(due, steps=2 * last + 400, warnings=[])
        setting = model.equation.scheme(model.grid, 0), due.dt, steps, plain, resamplings
        requests, snapshots = later.snapshots(sampling.scenario, rounded), []
        maps = [sums for request in requests for sums in recording.frame_sums(request, *setting)]
    return Recording(last, [s.group for s in series], snapshots, maps, series, resamplings)


def has_huge_maps(sampling: Sampling, model: Model) -> bool:
    """Tell whether their histories cannot fit, before `relative_cost` lists all their nodes."""
    scheme = model.equation.scheme(model.grid, len(model.material.relaxation_frequencies))
    held = _LEAST_HISTORY * sum(request.values for request in sampling.maps)
    return held > len(scheme.fields) * model.grid.cells + _SPARE_VALUES


def relative_cost(sampling: Sampling, model: Model, is_fixed: bool) -> float:
    """Return the work of a corrected run over that of its steps, or infinity if it is too large.

    If dt `is_fixed`, no shorter step competes, so any work that is brief counts as free.
    """
    grid, record, steps = model.grid, sampling.recording, sampling.steps
    scheme = model.equation.scheme(grid, len(model.material.relaxation_frequencies))
    state = len(scheme.fields) * grid.cells
    work, weights, held = float((record.steps - steps) * state), 0.0, 0
    for series in record.series:
        first, last = series.resampling.span(np.linspace(0, steps, 17))
        taps, points = (last - first).mean() * series.count, series.group.positions.shape[1]
        weights += _WEIGHT * taps
        for field in series.group.fields:
            work += _TAP * taps * points
            if series.reduced_to:  # other receivers are recorded at every step anyway
                work += steps * points * _POINT * (1 if scheme.is_nodal(field) else 10)
                held += 2 * points * (last - first)[-1]
    for sums in record.maps:
        assert isinstance(sums, FrameSums)
        first, last = sums.resampling.span(sums.times)
        taps = (np.minimum(last, record.steps) - first).sum()
        share = (
            len(sums.shots) / max(len(s.group.positions) for s in record.series)
            if record.series
            else 1
        )
        probes = 0 if scheme.is_nodal(sums.fields[0]) else _PROBE * steps
        work += sums.values * share * (_FRAME_TAP * taps + probes)
        weights += _FRAME * len(sums.times) * sums.bins
        held += sums.values * sums.bins
    if held > state + _SPARE_VALUES:
        return math.inf
    charged = max(work + weights - _FREE, 0) if is_fixed else work + max(weights - _FREE, 0)
    return 1 + charged / (steps * max(state, _LEAST_STEP))
