"""What a reduced model must reproduce: the inputs, band, times and outputs of a grid scenario."""

import functools
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError, raise_all
from wavesim.grid import channels
from wavesim.grid.plan import GridPlan
from wavesim.physics.grid import Axis
from wavesim.physics.sources import SourceGroup
from wavesim.physics.time_dispersion import WIDEST_BAND
from wavesim.physics.wavelets import LowPass, Sampled, Wavelet
from wavesim.quantities import quantity
from wavesim.scenario import outputs, survey
from wavesim.scenario.base import numbered
from wavesim.scenario.document import Document
from wavesim.scenario.tables import GridScenario
from wavesim.solver.schedules import MATRIX_MAPS
from wavesim.solver.stepper import Area, Map
from wavesim.store.contents import LABELLED

_MARGIN = 1.15  # by which the trained band is wider than the scenario's wavelets need
_SAMPLES_PER_PERIOD = 8  # at the top of the band, at least
_MOST_SUBDIVISION = 8  # of the longest step that would do, to put outputs on steps


@dataclass(frozen=True)
class Input:
    """A table of sources. Its points keep their delays and weights relative to this signal."""

    key: str
    table: survey.Wavelet
    wavelet: Wavelet
    delay: float
    amplitude: float  # by which the weights are divided


@dataclass(frozen=True)
class Receivers:
    table: survey.Receiver
    kept: Array  # which of the points this shot has
    columns: Mapping[str, Array]  # their coordinates and labels
    every_steps: int  # of the reduced model


@dataclass(frozen=True)
class Target:
    given: Document
    plan: GridPlan
    shot: int
    tolerance: float
    inputs: Sequence[Input]
    pulse: LowPass
    most_above: float  # the share of a wavelet that may lie above the band
    grid_dt: float  # with which the grid is trained
    training_precision: str
    dt: float  # of the reduced model
    steps: int
    receivers: Mapping[str, Receivers]
    snapshots: Sequence[tuple[Area, Array]]  # with the reduced model's steps of their frames
    maps: Sequence[tuple[Map, outputs.Map]]
    box: Area  # the nodes and the fields of the basis

    @property
    def duration(self) -> float:
        return self.steps * self.dt

    @property
    def axes(self) -> Sequence[Axis]:
        return self.plan.program.layout.grid.axes

    @property
    def wavelength(self) -> float:
        """The shortest that the scenario's own wavelets make."""
        paths = (path for path in ("medium/vp", "medium/vs") if path in self.plan.contents)
        speeds = (_values(self.plan, path) for path in paths)
        slowest = min((v.min(initial=np.inf, where=v > 0) for v in speeds), default=np.inf)
        return float(f"{min(slowest, self.plan.pml_speed) / self.plan.top_frequency:.3g}")

    def area_table(self, area: Area, of_box: bool) -> dict[str, Any]:
        """Return the keys that select its nodes, out of the grid or out of the box."""
        table: dict[str, Any] = {"name": area.name, "fields": list(area.fields)}
        stride = area.window[0].step // (self.box.window[0].step if of_box else 1)
        for axis, nodes, box in zip(self.axes, area.window, self.box.window, strict=True):
            own, whole = axis.coordinates[nodes], axis.coordinates[box if of_box else slice(None)]
            if not np.array_equal(own, whole[::stride]):
                table.setdefault("window", {})[axis.name] = own[[0, -1]].tolist()
        return table | ({"stride": stride} if stride > 1 else {})

    def grid_receivers(self, **sampling: float) -> list[Document]:
        """Return the scenario's tables of receivers, with other sample times."""
        tables = self.given.get("receivers", [])
        timing = "every", "every_steps", "sample_rate"
        return [
            {key: value for key, value in table.items() if key not in timing} | sampling
            for table in (tables if isinstance(tables, list) else [tables])
        ]

    def training_outputs(self) -> dict[str, Any]:
        """Some equations have a field only if an output names it, so one node's frame does."""
        node = {axis.name: axis.origin for axis in self.axes}
        frame = {"times": [0.0], "window": node, "fields": list(self.box.fields)}
        return {"receivers": self.grid_receivers(), "snapshots": [frame], "maps": []}


def find_target(given: Document, plan: GridPlan, shot: int, tolerance: float) -> Target:
    scenario = plan.scenario
    assert isinstance(scenario, GridScenario)
    tables = numbered("sources", scenario.sources)
    raise_all(_obstacles(plan, tables))
    inputs = [_input(source, tables[source.key], shot) for source in plan.sources]
    pulse, grid_dt, above = _band(plan, inputs, tolerance)
    frames = [request for request in plan.snapshots if shot in request.shots and len(request.times)]
    pairs = [pair for pair in zip(plan.maps, scenario.maps, strict=True) if shot in pair[0].shots]
    maps = [pair for pair in pairs if pair[1].kind in MATRIX_MAPS]
    for kind in sorted({table.kind for _, table in pairs} - set(MATRIX_MAPS)):
        _warn(f"a reduced model has no maps of {kind}, so they are left out")
    if any(abs(f) > pulse.top for request, _ in maps for f in request.frequencies):
        _warn(f"a map has frequencies above the wavelets' band, which ends at {pulse.top:g} Hz")
    intervals = {
        table.name: table.interval or (table.every_steps or 0) * plan.dt
        for table in scenario.receivers
    }
    dt = _time_step(plan, pulse, intervals, [r.times for r in frames], [m for m, _ in maps])
    times = {name: _values(plan, f"traces/{name}/time") for name in intervals}
    ends = [own[-1] for own in (*times.values(), *(request.times for request in frames))]
    # A map without a stop goes on to the grid's last step, which may lie after the duration.
    is_open = any(table.stop is None for _, table in maps)
    end = (not is_open and scenario.time.duration) or plan.steps * plan.dt
    whole = math.floor(end / dt + 1e-6)
    steps = max(round(max(ends, default=0) / dt), whole, 1)
    receivers = {
        table.name: _receivers(plan, table, shot, _steps_between(intervals[table.name], plan, dt))
        for table in scenario.receivers
    }
    snapshots = [(r, np.unique(np.rint(r.times / dt).astype(int))) for r in frames]
    box = _box(plan, [*frames, *(request for request, _ in maps)], shot)
    return Target(
        given=given,
        plan=plan,
        shot=shot,
        tolerance=tolerance,
        inputs=inputs,
        pulse=pulse,
        most_above=max(tolerance, float(f"{1.5 * above:.2g}")),
        grid_dt=grid_dt,
        training_precision=scenario.run.precision,
        dt=dt,
        steps=steps,
        receivers=receivers,
        snapshots=snapshots,
        maps=maps,
        box=box,
    )


def _obstacles(plan: GridPlan, tables: Mapping[str, survey.Source]) -> Iterator[str]:
    if plan.program.equation.is_nonlinear:
        yield "medium.b_over_a: only a linear scenario can be reduced; remove it"
    if plan.initial:
        yield "initial: a reduced model starts from rest, and is driven by sources; remove it"
    for key, table in tables.items():
        if table.wavelet and not table.wavelet.amplitude:
            yield f"{key}.wavelet: is silent, so it gives no band to train on; give it an amplitude"
    for source in plan.sources:
        if source.wavelet.columns > 1 or not tables[source.key].wavelet:
            yield (
                f"{source.key}: its points have wavelets of their own, and a table is one input; "
                "give them one wavelet, or each a table"
            )


def _input(source: SourceGroup, table: survey.Source, shot: int) -> Input:
    """The earliest point takes the input's own delay, since none can emit ahead of the input."""
    assert table.wavelet
    wavelet, earliest = source.wavelet, float(source.delays[shot % len(source.delays)].min())
    if isinstance(wavelet, Sampled):
        wavelet = Sampled(wavelet.samples[:, [shot % wavelet.samples.shape[1]]], wavelet.interval)
    delay = min(table.wavelet.delay, earliest)
    return Input(source.key, table.wavelet, wavelet, delay, table.wavelet.amplitude)


def _band(
    plan: GridPlan, inputs: Sequence[Input], tolerance: float
) -> tuple[LowPass, float, float]:
    """Return a pulse that passes the scenario's wavelets, the grid's step for that pulse, and the
    share of a wavelet that it rejects. That is large only if the grid cannot carry it either."""
    spectra = [spectrum for given in inputs if (spectrum := given.wavelet.spectrum)]
    if not spectra:
        raise ScenarioError("sources: none emits anything, so there is no band to train on")
    carried = min(plan.pml_speed / (2 * plan.program.layout.grid.finest), 0.38 / plan.dt)
    top = min(max(spectrum.below(carried).highest for spectrum in spectra), carried)
    times = np.arange(plan.steps + 1 + LowPass(top).lag(plan.dt)) * plan.dt
    signals = lifted = np.transpose([i.wavelet.at(times - i.delay, plan.dt) for i in inputs])
    for _ in range(_derivatives(plan)):
        lifted = np.diff(lifted, axis=0, prepend=0)
    while top < carried and LowPass(top).rejected(lifted, plan.dt).max() > tolerance / 3:
        top = min(1.03 * top, carried)
    # The transforms carry only so wide a band. The margin gives way first, and then the step.
    widest = WIDEST_BAND / (2 * math.pi * LowPass(1).stop * plan.dt) if plan.transform else carried
    pulse = LowPass(float(f"{max(min(_MARGIN * top, 0.99 * widest), top):.3g}"))
    dt = plan.dt * (min(widest / pulse.top, 1) if plan.transform else 1)
    return pulse, dt, float(pulse.rejected(signals, plan.dt).max())


def _derivatives(plan: GridPlan) -> int:
    """Return how often outputs may differentiate a wavelet, which lifts its high frequencies."""
    of_sources = max(["pressure", "force", "moment"].index(source.kind) for source in plan.sources)
    fields = (field for table in plan.scenario.receivers for field in table.fields or ())
    return of_sources + max([0, *map(channels.time_order, fields)])


def _time_step(
    plan: GridPlan,
    pulse: LowPass,
    intervals: Mapping[str, float],
    frames: Sequence[Array],
    maps: Sequence[Map],
) -> float:
    """Return a step on which the samples of as many outputs as possible fall.

    Receivers without an interval, and maps, take every step; if possible, the very same ones.
    """
    longest = min([1 / (_SAMPLES_PER_PERIOD * pulse.top), *(request.dt for request in maps)])
    stated = [interval for interval in intervals.values() if interval]
    times = [time for own in frames for time in own.tolist() if time]
    usual = [plan.dt] * (0 in intervals.values()) + [request.dt for request in maps]
    longest = min([longest, *usual])
    for wanted in stated + times + usual, stated + times, stated + usual, stated:
        if not wanted:
            continue
        if divisor := _common_divisor(wanted, min([longest, *stated]) / _MOST_SUBDIVISION):
            dt = float(f"{divisor / math.ceil(divisor / longest - 1e-6):.12g}")
            break
    else:
        if stated:
            raise ScenarioError(
                "receivers: no step of a reduced model divides all of their sample intervals; "
                "make these multiples of the shortest"
            )
        dt = float(f"{longest:.2g}")
    if (shift := max((abs(t - round(t / dt) * dt) for t in times), default=0)) > 1e-4 * dt:
        _warn(f"the reduced model's frames fall on its steps, up to {quantity(shift, 's', 3)} away")
    return dt


def _common_divisor(times: Sequence[float], least: float) -> float | None:
    unit = min(times)
    for time in times:
        ratio = Fraction(time / unit).limit_denominator(max(math.floor(unit / least), 1))
        if abs(ratio - time / unit) > 1e-6:
            return None
        unit /= ratio.denominator
    return unit


def _steps_between(interval: float, plan: GridPlan, dt: float) -> int:
    ratio = (interval or plan.dt) / dt
    return round(ratio) if interval or math.isclose(ratio, round(ratio), rel_tol=1e-6) else 1


def _receivers(plan: GridPlan, table: survey.Receiver, shot: int, every_steps: int) -> Receivers:
    names = *plan.program.layout.grid.names[::-1], *LABELLED
    paths = {name: f"traces/{table.name}/{name}" for name in names}
    columns = {name: _values(plan, p)[shot] for name, p in paths.items() if p in plan.contents}
    kept = ~np.isnan(columns["x"] if "x" in columns else columns[names[0]])
    if any(s.group.name == table.name and s.resampling.filtered_for for s in plan.recording.series):
        _warn(
            f'the grid run passes the traces "{table.name}" through an anti-alias filter, and the '
            "reduced model does not; sample them more finely"
        )
    return Receivers(table, kept, {name: c[kept] for name, c in columns.items()}, every_steps)


def _box(plan: GridPlan, areas: Sequence[Area], shot: int) -> Area:
    """Return the least box that holds these areas, or the whole grid if there are none."""
    grid, observables = plan.program.layout.grid, plan.program.scheme.observables
    if not areas:
        whole = tuple(slice(0, axis.nodes, 1) for axis in grid.axes)
        return Area("basis", [next(iter(observables))], [shot], whole)
    by_axis = list(zip(*(area.window for area in areas), strict=True))
    starts = [min(nodes.start for nodes in own) for own in by_axis]
    stride = functools.reduce(
        math.gcd,
        (
            math.gcd(n.step, n.start - a)
            for own, a in zip(by_axis, starts, strict=True)
            for n in own
        ),
    )
    window = tuple(
        slice(start, max(nodes.stop for nodes in own), stride)
        for own, start in zip(by_axis, starts, strict=True)
    )
    return Area("basis", list(dict.fromkeys(f for a in areas for f in a.fields)), [shot], window)


def _values(plan: GridPlan, path: str) -> Array:
    values = plan.contents[path].values
    assert values is not None
    return values


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)
