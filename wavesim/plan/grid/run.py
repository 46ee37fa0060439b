"""Plans a finite-difference run."""

from dataclasses import replace

import numpy as np

from wavesim.backends.base import Backend
from wavesim.errors import ScenarioError
from wavesim.kernels.layout import Layout
from wavesim.kernels.program import Program
from wavesim.physics import absorbing, scalar
from wavesim.plan import resources, timing
from wavesim.plan.base import Memory, Plan
from wavesim.plan.contents import ContentsBuilder
from wavesim.plan.grid import medium, points, sources, space
from wavesim.plan.grid.accuracy import Accuracy
from wavesim.plan.inputs import Inputs
from wavesim.plan.outputs import Outputs, with_defaults
from wavesim.quantities import plural, quantity
from wavesim.scenario.tables import GridScenario
from wavesim.steppers.base import Prepared
from wavesim.steppers.grid.coupling import Receivers, Sources
from wavesim.steppers.grid.maps import sums_of
from wavesim.steppers.grid.stepper import GridStepper
from wavesim.store.contents import Contents


class GridRun:
    def __init__(self, scenario: GridScenario, backend: Backend, reason: str) -> None:
        if not scenario.sources and not scenario.initial:
            raise ScenarioError("nothing would move: add a [[sources]] table or an [initial] field")
        self.scenario, self.backend, self.reason, self.inputs = scenario, backend, reason, Inputs()
        self.warnings: list[str] = []
        self._plan_space()
        self._plan_survey()
        self._plan_time()
        self._plan_outputs()

    def plan(self) -> Plan:
        return Plan(
            scenario=self.scenario,
            inputs=self.inputs,
            backend=self.backend,
            backend_reason=self.reason,
            dt=self.dt,
            steps=self.steps,
            groups=[range(shot, shot + 1) for shot in range(self.placement.shots)],
            cells=self.grid.cells,
            frames=self.frames,
            maps=self.maps,
            contents=self._contents(),
            memory=self._memory(),
            facts=self._facts(),
            warnings=self.warnings,
            prepare=self._prepare,
        )

    def _plan_space(self) -> None:
        scenario = self.scenario
        self.grid = grid = space.make_grid(scenario.grid, scenario.boundary)
        self.dtype = dtype = np.dtype(scenario.run.precision)
        self.equation = scalar.equation(grid)
        uniform = self.equation.coefficients if medium.is_uniform(scenario.medium) else []
        layout = Layout(grid, dtype, self.backend.vector_bytes // dtype.itemsize)
        self.program = Program(self.equation, layout, frozenset(uniform))
        # Before any array is built, so that an absurd grid is refused at once.
        resources.check_memory("grid.shape", self.program.bytes, self.backend)
        self.vp = medium.make_speed(scenario.medium, grid, dtype, self.inputs, self.warnings)
        self.initial = medium.make_initial(scenario.initial, grid, dtype, self.inputs)

    def _plan_survey(self) -> None:
        self.placement = points.place(self.scenario, self.grid, self.inputs, self.warnings)
        self.sources = [
            sources.make_group(f"sources.{k}", table, self.placement.sources[k], self.inputs)
            for k, table in enumerate(self.scenario.sources)
        ]
        self.accuracy = Accuracy.of(self.grid, self.vp, self.sources, self.initial)
        self.warnings += self.accuracy.wavelet_warnings()
        if self.placement.shots > 1 and not any(group.varies_by_shot for group in self.sources):
            self.warnings.append("shots: all have the same sources; give [shots] a shift")

    def _plan_time(self) -> None:
        time, fastest = self.scenario.time, self.accuracy.fastest
        self.limit = scalar.stable_dt(self.grid, fastest)
        if time.dt:
            timing.check_dt(time.dt, self.limit, fastest)
            self.dt, self.dt_reason = time.dt, "as given"
        else:
            accurate, receivers = self.accuracy.accurate_dt(), self.scenario.receivers
            self.dt, self.dt_reason = timing.choose_dt(self.limit, accurate, receivers)
        self.steps = timing.count_steps(time, self.dt)
        self.warnings += self.accuracy.rounding_warnings(self.dtype, self.steps)
        for group in self.sources:
            self.warnings += group.timing_warnings(self.steps * self.dt)

    def _plan_outputs(self) -> None:
        self.scenario = with_defaults(self.scenario, list(self.equation.units), self.steps, self.dt)
        scenario, dt = self.scenario, self.dt
        outputs = Outputs(self.grid.axes, self.placement.shots, self.steps, dt, self.warnings)
        self.frames, self.maps = outputs.frames(scenario.snapshots), outputs.maps(scenario.maps)
        self.every_steps = outputs.every_steps(scenario.receivers)
        self.program = replace(self.program, sums=sums_of(self.grid, self.maps))
        for k, positions in enumerate(self.placement.receivers):
            key = f"receivers.{k}"
            self.warnings += self.accuracy.aliasing_warnings(key, self.every_steps[k] * dt)
            self.warnings += self.accuracy.grazing_warnings(
                key, self.sources, positions, self.steps * dt
            )

    def _contents(self) -> Contents:
        contents, placement = Contents(self.placement.shots), self.placement
        builder = ContentsBuilder(
            contents, self.grid.axes, "m", self.dt, self.dtype, self.equation.units
        )
        builder.add_medium("vp", self.vp, "m/s")
        if placement.sources:
            builder.add_positions("sources", "source", np.concatenate(placement.sources, axis=1))
        for table, positions, every in zip(
            self.scenario.receivers, placement.receivers, self.every_steps, strict=True
        ):
            builder.add_positions(f"traces/{table.name}", "receiver", positions)
            builder.add_traces(
                table.name,
                table.fields or (),
                range(0, self.steps + 1, every),
                np.arange(positions.shape[1]),
            )
        builder.add_areas(self.frames, self.maps)
        return contents

    def _memory(self) -> Memory:
        signals = sum(group.most_signals for group in self.sources) * self.steps
        resources.check_host_memory("sources", 3 * 8 * signals)  # in double, while they are made
        held = self.program.bytes + signals * self.dtype.itemsize
        spare = resources.check_memory("grid.shape", held, self.backend)
        frame = sum(each.values for each in self.frames) * self.dtype.itemsize
        state = self.program.bytes_of(*self.program.state)
        return Memory(held, state, resources.transfer_size(frame, spare))

    def _facts(self) -> dict[str, str]:
        speeds = sorted({self.accuracy.slowest, self.accuracy.fastest})
        limit = quantity(self.limit, "s")
        return {
            "method": f"scalar wave equation in {self.dtype}, order {self.grid.order} in space",
            **space.facts(self.grid),
            "vp": " to ".join(f"{speed:.6g}" for speed in speeds) + " m/s",
            "dt": f"{quantity(self.dt, 's')}, {self.dt_reason}; the stability limit is {limit}",
            "time": f"{plural(self.steps, 'step')}, to {quantity(self.steps * self.dt, 's')}",
            **self.accuracy.facts(self.dt),
            "survey": str(self.placement),
        }

    def _prepare(self) -> Prepared:
        profiles = {
            axis: absorbing.profiles(self.grid.axes[axis], self.accuracy.fastest, self.dt)
            for axis in self.program.profiles
        }
        coefficients = scalar.coefficients(self.grid, self.vp, self.dt)
        return Prepared(
            GridStepper(
                self.backend,
                self.program,
                coefficients,
                profiles,
                self.initial,
                self._survey,
                self.maps,
            )
        )

    def _survey(self, shot: int) -> tuple[list[Sources], list[Receivers]]:
        scale = scalar.source_strength(self.grid)
        emitting = [group.of_shot(shot, self.steps, self.dt, scale) for group in self.sources]
        listening = [
            Receivers(
                table.name,
                self.placement.receivers[k][shot],
                table.fields or (),
                self.every_steps[k],
            )
            for k, table in enumerate(self.scenario.receivers)
        ]
        return emitting, listening
