"""Steps a finite-difference scheme, on any back end."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import numpy as np

from wavesim.arrays import Array, DeviceArray
from wavesim.backends.base import Backend, upload
from wavesim.codegen.program import STATES
from wavesim.grid.aliasing import AliasingMonitor
from wavesim.grid.cut.device import MEMORIES, VELOCITIES
from wavesim.grid.energy import EnergyMonitor, growth_cause
from wavesim.grid.fields import Fields
from wavesim.grid.plan import GridPlan
from wavesim.grid.point_batches import BatchWeights, PointTables
from wavesim.grid.points import Points
from wavesim.grid.probes import Maps, Probe
from wavesim.solver.stepper import Area, Map, Snapshots, Stepper, TraceSamples
from wavesim.split import Span, own_part

_ENERGY = "energy_record"  # its name in a checkpoint


class GridStepper(Stepper):
    """At step n the fields hold time n dt, and the half-step fields hold (n + ½) dt."""

    def __init__(self, plan: GridPlan, backend: Backend) -> None:
        program, scheme, grid = plan.program, plan.program.scheme, plan.program.layout.grid
        self.backend, self._plan, self._scheme, self.shots = backend, plan, scheme, range(0)
        self._fields, self.kernels = Fields(plan, backend), backend.compile(program)
        self._weights = BatchWeights(plan)
        self._maps = Maps(plan, backend, self.kernels, self._fields)
        self._probes = {
            (request.name, name): (request, self._probe(request, name))
            for request in plan.recording.snapshots
            for name in request.fields
            if not scheme.is_nodal(name)
        }
        self._aliasing = AliasingMonitor(plan) if program.equation.is_nonlinear else None
        self._next_tables: Future[PointTables] | None = None
        self._whole_grid_probes: dict[str, Probe] = {}
        self._velocities = [name for name, field in scheme.fields.items() if field.half_step]
        self._memories, self._evolving = list(program.memories), [*scheme.fields, *program.memories]
        if STATES in program.shapes:
            self._velocities.append(VELOCITIES)
            self._memories.append(MEMORIES)
            self._evolving.append(STATES)
        self.field_names, self.settable_names = list(scheme.observables), list(scheme.initial)
        self.field_shape, self.dtype = grid.shape, program.layout.dtype
        self.blow_up_cause = f"huge amplitudes, or {growth_cause(plan)}"

    def start(self, shots: range) -> None:
        self._reset(shots, 0)
        self._fields.set_initial(self._plan.initial)
        self._record_start()
        if self._plan.initial or self._velocities:
            self._start_leapfrog(with_sources=True)
            self._fields.halo.refresh()
        self._maps.refresh_probes(shots)

    def advance(self, to: int) -> None:
        """A velocity's frame is the mean of its values before and after the last step."""
        due = self._probes_due(to)
        if staggered_in_time := [probe for probe in due if probe.half_step]:
            self._run(to - 1)
            self._fields.halo.refresh()
            for probe in staggered_in_time:
                probe.read(self._fields.arrays, len(self.shots))
        self._run(to)
        if due:
            self._fields.halo.refresh()
        for probe in due:
            probe.read(self._fields.arrays, len(self.shots), mean=probe.half_step)

    def state(self, with_maps: bool = True) -> dict[str, DeviceArray]:
        if self._fields.cut:
            self._fields.cut.gather_states()
        return {name: part[: len(self.shots)] for name, (part, _) in self._state(with_maps).items()}

    def state_span(self, name: str) -> Span | None:
        return self._state(with_maps=True)[name][1]

    def output_planes(self, area: Area) -> range | None:
        layout = self._plan.program.layout
        return layout.span_of(area.window, 0).own if layout.slab else None

    def state_signature(self) -> object:
        shapes = {name: part.shape for name, part in self.state().items()}
        return self._plan.program.layout.grid, self._plan.dt, self.dtype, shapes

    def restore(
        self, shots: range, step: int, state: Mapping[str, DeviceArray], with_maps: bool = True
    ) -> None:
        self._reset(shots, step)
        # An older checkpoint has no record to compare with, so no energy counts as too high.
        state = {_ENERGY: np.full((len(shots), 2), np.inf), **state}
        for name, (part, span) in self._state(with_maps).items():
            upload(self.backend, part[: len(shots)], own_part(state[name], span))
        for field in self._scheme.fields.values():
            self._fields.fill_halo(field)
        self._fields.halo.refresh()
        self._maps.refresh_probes(shots)

    def field(self, name: str) -> DeviceArray:
        if self._scheme.is_nodal(name):
            return self.blanked(self._fields.nodes(name)[0]).copy()
        if name not in self._whole_grid_probes:
            area = Area(name, [name], self.shots, tuple(slice(0, n, 1) for n in self.field_shape))
            self._whole_grid_probes[name] = self._probe(area, name)
        probe = self._whole_grid_probes[name]
        with self._at_whole_step() if probe.half_step else nullcontext():
            probe.read(self._fields.arrays, 1)
        return self.blanked(probe.values[0]).copy()

    def set_field(self, name: str, values: DeviceArray) -> None:
        """Add the state that a run would start from if the change were its only initial field.

        By linearity, that leaves the other fields at this time as they are, though the leapfrog
        scheme stores them half a step or a whole step away.
        """
        arrays, change = self._fields.arrays, values - self.field(name)
        before = {key: arrays[key].copy() for key in self._evolving}
        for key in before:
            arrays[key].fill(0)
        self._fields.set_initial({name: change})
        self._start_leapfrog(with_sources=False)
        for key, old in before.items():
            arrays[key] += old
        is_sharp = self._plan.program.layout.grid.surfaces == "sharp"
        if self._scheme.is_nodal(name) and not is_sharp:  # the sum above has rounding errors
            self._fields.nodes(name)[0] = values
            self._fields.fill_halo(self._scheme.fields[name])
        self._energy.disturb(self.step)
        if self.step == 0:
            with self._at_whole_step():
                self._record_start()
        self._maps.refresh_probes(self.shots)

    def block_end(self, step: int) -> int:
        return step

    def frame_deadline(self, step: int) -> int:
        return step

    def frames(self, request: Snapshots, field: str, steps: Array) -> DeviceArray:
        if self._scheme.is_nodal(field):
            values = self._fields.nodes(field)[:, *self._plan.program.layout.local(request.window)]
        else:
            values = self._probes[request.name, field][1].values
        return self.blanked(values[: len(self.shots), None], request.window)

    def map_sums(self, request: Map, field: str) -> DeviceArray:
        sums = self.sums(request, field)
        if field == "intensity":  # the length of its mean
            sums = functools.reduce(self.backend.xp.hypot, abs(sums).swapaxes(0, 1))[:, None]
        return self.blanked(sums, request.window)

    def sums(self, request: Map, field: str) -> DeviceArray:
        """View the sums themselves, with the ghost values in voids."""
        return self._maps.sums(request, field)[: len(self.shots)]

    def blanked(self, values: DeviceArray, window: Sequence[slice] = ()) -> DeviceArray:
        return self._fields.cut.blanked(values, window) if self._fields.cut else values

    def take_traces(self) -> list[TraceSamples]:
        self._end_chunk()
        self.traces_full_at = self.step + self._points.buffered_steps
        return self._points.take_traces()

    def take_warnings(self) -> Iterable[str]:
        return self._aliasing.take_warnings() if self._aliasing else ()

    def is_finite(self) -> bool:
        arrays = self._fields.arrays
        with np.errstate(over="ignore", invalid="ignore"):  # a sum needs no second array
            own = all(math.isfinite(arrays[name].sum()) for name in self._plan.program.state)
        return all(self._plan.split.allgather(own))

    def _state(self, with_maps: bool) -> dict[str, tuple[DeviceArray, Span | None]]:
        maps = self._maps.state() if with_maps else {}
        return {**self._fields.state(), **maps, _ENERGY: (self._energy.record, None)}

    def _probe(self, area: Area, name: str) -> Probe:
        setting = self.backend, self.kernels, self._plan.program, self._fields.cut
        return Probe(*setting, area, self._scheme.observables[name])

    def _reset(self, shots: range, step: int) -> None:
        if shots != self.shots:
            tables = self._tables_for(shots)
            self._points = Points(self._plan, tables, self.backend, self.kernels)
            self._fields.set_struct_members(self._points.struct_members)
            self._energy = EnergyMonitor(
                self._plan, self.backend, self.kernels, self._fields.cut, shots, tables.drive
            )
        self._energy.reset()
        self.shots, self.step, self._chunk, self._single_steps = shots, step, range(step, step), 0
        self.take_traces()
        for name in (*self._plan.program.state, "map_weights"):
            self._fields.arrays[name].fill(0)

    def _tables_for(self, shots: range) -> PointTables:
        """Also start on those of the batch that is likely to follow."""
        plan, tables = self._plan, self._next_tables and self._next_tables.result()
        if not tables or tables.shots != shots:
            tables = PointTables(plan, shots, self._weights)
        following, self._next_tables = range(plan.shots)[shots.stop :][: plan.batch_size], None
        if following and plan.prepares_ahead:
            thread = ThreadPoolExecutor(1, "wavesim-prepare")
            self._next_tables = thread.submit(PointTables, plan, following, self._weights)
            thread.shutdown(wait=False)
        return tables

    def _run(self, to: int) -> None:
        """Take the steps in chunks. Repeated single steps get their sources prepared ahead."""
        while self.step < to:
            measured = self._energy.next_step(self.step)
            looked = self._aliasing.next_step(self.step) if self._aliasing else to
            count = min(min(to, measured, looked) - self.step, self._points.chunk_steps)
            self._single_steps = self._single_steps + 1 if count == 1 else 0
            if count > 1 or self.step not in self._chunk:
                self._end_chunk()
                ahead = min(
                    self._single_steps,
                    self._points.chunk_steps,
                    self._plan.recording.steps - self.step,
                )
                self._chunk = range(self.step, self.step + max(count, ahead))
                self._points.prepare(self.step, len(self._chunk))
                self._maps.prepare(self.step, len(self._chunk))
            row = self.step - self._chunk.start
            self._run_steps(self._maps.probes, range(row, row + count))
            self._fields.swap_time_levels(count)
            self.step += count
            if self.step == measured:
                self._energy.measure(self.step, self._fields.structs[0, :1])
            if self._aliasing and self.step == looked:
                p = self._scheme.initial["p"].terms[0]
                nodes = self._fields.nodes(p.leaves[0].field.name)
                self._aliasing.look(self.step, self.shots, nodes, p.factor)

    def _run_steps(self, probes: Sequence[Array], rows: range, first_stage: int = 0) -> None:
        arguments = self._fields.structs, probes, len(self.shots), rows, first_stage
        self._fields.halo.run_steps(self.kernels, *arguments)

    def _end_chunk(self) -> None:
        self._points.record(self._chunk.start, self.step - self._chunk.start)
        self._chunk = range(self.step, self.step)

    def _probes_due(self, step: int) -> list[Probe]:
        return [
            probe
            for request, probe in self._probes.values()
            if request.between(step - 1, step) and request.includes_any(self.shots)
        ]

    def _record_start(self) -> None:
        self._points.record_start(self._fields.arrays)
        self._maps.record_start(self.shots)
        for probe in self._probes_due(0):
            probe.read(self._fields.arrays, len(self.shots))

    def _start_leapfrog(self, with_sources: bool) -> None:
        """Start the leapfrog scheme from fields that all hold the same time.

        The kernel computes v + dt v_t. Applied to 2 v and then halved, that is v + ½ dt v_t.
        The scalar equation starts with p_t = 0, so its previous time level is p + ½ dt² c² ∇²p.
        That is the mean of p and of the kernel's update from two equal time levels.
        """
        arrays = self._fields.arrays
        pairs = [(u.field.name, u.into.name) for u in self._scheme.updates if u.into]
        for name, before in pairs:
            arrays[before][...] = arrays[name]
        for name in self._velocities:
            arrays[name] *= 2
        self._update_velocities(with_sources)
        for name, before in pairs:
            arrays[before] += arrays[name]
        for name in (*self._velocities, *(before for _, before in pairs)):
            arrays[name] *= 0.5
        for name in self._memories:
            arrays[name].fill(0)

    @contextmanager
    def _at_whole_step(self) -> Iterator[None]:
        """Hold the velocities at the time of the stresses within this context.

        Their last increment Δ depends only on the present stresses. Recompute it, and use v - Δ/2.
        """
        arrays, names = self._fields.arrays, (*self._velocities, *self._memories)
        saved = {name: arrays[name].copy() for name in names if self._velocities}
        try:
            if saved:
                self._update_velocities(with_sources=True)
            for name in self._velocities:
                arrays[name][...] = saved[name] - (arrays[name] - saved[name]) / 2
            yield
        finally:
            for name, values in saved.items():
                arrays[name][...] = values

    def _update_velocities(self, with_sources: bool) -> None:
        """Repeat the velocity update of the step just taken, and record nothing."""
        self._end_chunk()
        self._single_steps = 0
        self._fields.arrays["map_weights"].fill(0)
        if with_sources:
            self._points.prepare(self.step - 1, 1)
        else:
            self._points.silence()
        self._run_steps([], range(1), self._scheme.velocity_stage)
