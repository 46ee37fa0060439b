"""A stepper whose outputs are resampled in time, which is how time dispersion is removed."""

from collections.abc import Iterable, Mapping

import numpy as np

from wavesim.arrays import Array, DeviceArray, round_up
from wavesim.backends.base import Backend, upload
from wavesim.codegen import structs
from wavesim.errors import ScenarioError
from wavesim.grid import channels, slabs
from wavesim.grid.history import Form, History, history_steps
from wavesim.grid.plan import GridPlan
from wavesim.grid.points import buffered_steps
from wavesim.grid.recording import FrameSums
from wavesim.grid.stepper import GridStepper
from wavesim.solver.stepper import Area, Map, Snapshots, Stepper, TraceSamples
from wavesim.split import Span, own_part


def grid_stepper(plan: GridPlan, backend: Backend) -> Stepper:
    return (ResampledStepper if plan.recording.resamplings else GridStepper)(plan, backend)


class ResampledStepper(Stepper):
    """All outputs up to `step` are final, and the leapfrog scheme is ahead; see recording.py."""

    def __init__(self, plan: GridPlan, backend: Backend) -> None:
        self.backend, self._plan, self._recording = backend, plan, plan.recording
        layout, observables = plan.program.layout, plan.program.scheme.observables
        self._scheme = scheme = GridStepper(plan, backend)
        self.field_names, self.settable_names = scheme.field_names, scheme.settable_names
        self.field_shape, self.dtype = scheme.field_shape, scheme.dtype
        self.blow_up_cause, self.shots = scheme.blow_up_cause, range(0)
        self.step: int = 0
        self._traces: list[TraceSamples] = []
        self._buffered = buffered_steps(self._recording.receivers, layout)
        self._histories: dict[tuple[str, str], History] = {}
        self._maps: dict[tuple[str, str], DeviceArray] = {}  # as (bin, channel)
        self._map_weights = {request.name: request.weights(backend.xp) for request in plan.maps}
        for series in self._recording.series:
            rows = history_steps(series, plan.steps, self._recording.steps, self._buffered)
            points = len(slabs.own_points(series.group, layout).own)
            width = round_up(layout.shots * points, layout.lanes)
            for field in series.group.fields:
                key, order = (series.group.name, field), channels.time_order(field)
                half_step = observables[channels.observables(field, layout.grid.names)[0]].half_step
                form = Form(half_step, order, plan.dt)
                self._histories[key] = History(series, form, rows, layout, backend, scheme.kernels)
                if request := series.reduced_to:
                    self._maps[key] = backend.xp.zeros((request.bins, width), layout.dtype)
        self._frames = {
            (sums.snapshots, sums.fields[0]): sums
            for sums in self._recording.maps
            if isinstance(sums, FrameSums)
        }

    def start(self, shots: range) -> None:
        self._scheme.start(shots)
        self._reset(shots, 0, -1)
        self.advance(0)

    def advance(self, to: int) -> None:
        scheme, target = self._scheme, self._recording.scheme_step(to)
        for sums in self._frames.values() if to > self.step else ():
            bins, now = scheme.sums(sums, sums.fields[0]), (self.step - 1, self.step)
            for frame in range(*sums.times.searchsorted(now, "right")):  # it has been written
                bins[:, frame % sums.bins] = 0
        while scheme.step < target:
            scheme.advance(min(target, scheme.traces_full_at))
            if scheme.step == scheme.traces_full_at:
                self._collect()
        self.step = to

    def state(self) -> dict[str, DeviceArray]:
        self._resample()
        parts = self._scheme.state(with_maps=not self._plan.transform)
        for (name, field), history in self._histories.items():
            parts[f"history/{name}/{field}"] = history.needed(self.step)
            if (sums := self._maps.get((name, field))) is not None:
                parts[f"{name}/{field}"] = history.by_shot(sums)
        for sums in self._frames.values():
            bins = self._scheme.sums(sums, sums.fields[0])
            for frame in sums.under_way(self.step, self._scheme.step):
                parts[f"snapshots/{sums.name}/{frame}"] = bins[:, frame % sums.bins]
        return parts

    def state_span(self, name: str) -> Span | None:
        for (group, field), history in self._histories.items():
            if name.removeprefix("history/") == f"{group}/{field}":
                return history.span
        for sums in self._frames.values():
            if name.startswith(f"snapshots/{sums.name}/"):
                return self._plan.program.layout.span_of(sums.window, 1)
        return self._scheme.state_span(name)

    def output_planes(self, area: Area) -> range | None:
        return self._scheme.output_planes(area)

    def state_signature(self) -> object:
        """A state holds unfinished outputs, so these must be the same too."""
        series = [
            (s.group.name, s.group.fields, s.group.positions.shape[1], s.interval, s.resampling)
            for s in self._recording.series
        ]
        frames = [(sums.name, sums.times.tolist()) for sums in self._frames.values()]
        return self._scheme.state_signature(), series, frames

    def restore(self, shots: range, step: int, state: Mapping[str, DeviceArray]) -> None:
        ahead = self._recording.scheme_step(step)
        self._scheme.restore(shots, ahead, state, with_maps=not self._plan.transform)
        self._reset(shots, step, ahead)
        known = self._scheme.state()
        for name, part in self.state().items():
            if name not in known:
                upload(self.backend, part, own_part(state[name], self.state_span(name)))
        # A lengthened run may have samples within this last step that the shorter one had not.
        self._traces = []
        for key, history in self._histories.items():
            if key not in self._maps:
                history.repeat(step)

    def field(self, name: str) -> DeviceArray:
        return self._scheme.field(name)

    def set_field(self, name: str, values: DeviceArray) -> None:
        if not self._is_level:
            cause = "time.dispersion_correction" if self._plan.transform else "an anti-alias filter"
            raise ScenarioError(
                f"{name}: with {cause} the fields are ahead of the time, so they cannot be set"
            )
        self._resample()
        self._scheme.set_field(name, values)
        if self.step == 0:
            self._reset(self.shots, 0, -1)

    def block_end(self, step: int) -> int:
        return step

    def frame_deadline(self, step: int) -> int:
        return step

    def frames(self, request: Snapshots, field: str, steps: Array) -> DeviceArray:
        if not (sums := self._frames.get((request.name, field))):
            return self._scheme.frames(request, field, steps)
        index = int(request.steps.searchsorted(steps[0])) % sums.bins
        values = self._scheme.sums(sums, field)[:, index : index + 1] + 0  # which turns -0 to 0
        return self._scheme.blanked(values, request.window)

    def map_sums(self, request: Map, field: str) -> DeviceArray:
        if (key := (f"maps/{request.name}", field)) not in self._maps:
            return self._scheme.map_sums(request, field)
        self._resample()
        sums = self._histories[key].by_shot(self._maps[key])
        shape = slabs.own_shape(request.window, self._plan.program.layout)
        return self._scheme.blanked(sums.reshape(*sums.shape[:2], *shape), request.window)

    def take_traces(self) -> list[TraceSamples]:
        self._resample()
        traces, self._traces = self._traces, []
        self.traces_full_at = self.step + self._buffered
        return traces

    def take_warnings(self) -> Iterable[str]:
        return self._scheme.take_warnings()

    def is_finite(self) -> bool:
        return self._scheme.is_finite()

    @property
    def _is_level(self) -> bool:
        return self._recording.steps == self._plan.steps

    def _reset(self, shots: range, step: int, scheme_step: int) -> None:
        self.shots, self.step, self._traces = shots, step, []
        self.traces_full_at = step + self._buffered
        for history in self._histories.values():
            history.reset(len(shots), step, scheme_step)
        for sums in self._maps.values():
            sums.fill(0)

    def _collect(self) -> None:
        for name, field, _, values in self._scheme.take_traces():
            self._histories[name, field].append(values)

    def _resample(self) -> None:
        """Make the traces up to the present step, and add to the maps."""
        self._collect()
        for key, history in self._histories.items():
            for first, samples in history.resample(self.step):
                if request := history.series.reduced_to:
                    self._reduce(request, first, samples, self._maps[key])
                else:
                    self._traces.append(TraceSamples(*key, first, history.by_shot(samples)))

    def _reduce(self, request: Map, first: int, samples: DeviceArray, sums: DeviceArray) -> None:
        start, stop = max(first, request.steps.start), first + len(samples)
        if start >= stop:
            return
        xp, address = self.backend.xp, self.backend.address
        weights = xp.asarray(self._map_weights[request.name](start, stop), self.dtype)
        addresses = map(address, (samples[start - first :], weights, sums))
        counts = structs.PROBE_KINDS.index(request.kind), stop - start, *sums.shape
        job = np.array([(*addresses, *counts)], structs.REDUCTION)
        self._scheme.kernels.reduce(job, sums.size // self._plan.program.layout.lanes)
