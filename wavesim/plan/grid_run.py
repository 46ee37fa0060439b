"""Plans a finite-difference run."""

import numpy as np

from wavesim import backends
from wavesim.backends.base import Backend
from wavesim.errors import ScenarioError
from wavesim.kernels.layout import Layout
from wavesim.kernels.program import Program
from wavesim.physics import absorbing, scalar
from wavesim.plan import frames, medium, points, resources, sources, space, timing
from wavesim.plan.accuracy import Accuracy
from wavesim.plan.base import Memory, Plan
from wavesim.plan.contents import GridContents
from wavesim.plan.inputs import Inputs
from wavesim.quantities import plural, quantity
from wavesim.scenario.tables import Scenario
from wavesim.steppers.coupling import Receivers, Sources
from wavesim.steppers.grid import GridStepper
from wavesim.store.contents import Contents


def make_plan(scenario: Scenario, backend_name: str) -> Plan:
    """Raises `ScenarioError` for anything that would make the run fail or mislead."""
    if not scenario.sources and not scenario.initial:
        raise ScenarioError("nothing would move: add a [[sources]] table or an [initial] field")
    backend, reason = backends.choose(backend_name)
    run = _GridRun(scenario, backend)
    return Plan(
        scenario=run.scenario,
        inputs=run.inputs,
        backend=backend,
        backend_reason=reason,
        dt=run.dt,
        steps=run.steps,
        groups=[range(shot, shot + 1) for shot in range(run.placement.shots)],
        cells=run.grid.cells,
        frames=run.frames,
        contents=run.contents(),
        memory=run.memory(),
        facts=run.facts(),
        warnings=run.warnings,
        make_stepper=run.stepper,
    )


class _GridRun:
    def __init__(self, scenario: Scenario, backend: Backend) -> None:
        self.scenario, self.backend, self.inputs = scenario, backend, Inputs()
        self.warnings: list[str] = []
        self._plan_space()
        self._plan_survey()
        self._plan_time()
        self._plan_outputs()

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
            self._fill_in(time=time.model_copy(update={"dt": self.dt}))
        self.steps = timing.count_steps(time, self.dt)
        self.warnings += self.accuracy.rounding_warnings(self.dtype, self.steps)
        for group in self.sources:
            self.warnings += group.timing_warnings(self.steps * self.dt)
        signals = sum(group.most_signals for group in self.sources) * self.steps
        self.held = self.program.bytes + signals * self.dtype.itemsize
        resources.check_host_memory("sources", 3 * 8 * signals)  # in double, while they are made
        self.spare = resources.check_memory("grid.shape", self.held, self.backend)

    def _plan_outputs(self) -> None:
        if not self.scenario.receivers and not self.scenario.snapshots:
            self._fill_in(snapshots=[frames.default_snapshots(self.steps)])
        scenario, grid, dt, steps = self.scenario, self.grid, self.dt, self.steps
        frames.check_outputs("receivers", scenario.receivers, list(self.equation.units))
        frames.check_outputs("snapshots", scenario.snapshots, list(self.equation.units))
        self.frames = [
            frames.make_frames(
                f"snapshots.{k}", table, grid, self.placement.shots, steps, dt, self.warnings
            )
            for k, table in enumerate(scenario.snapshots)
        ]
        self.every_steps = []
        for k, table in enumerate(scenario.receivers):
            key, positions = f"receivers.{k}", self.placement.receivers[k]
            self.every_steps.append(timing.steps_between_samples(key, table, dt))
            self.warnings += self.accuracy.aliasing_warnings(key, self.every_steps[k] * dt)
            self.warnings += self.accuracy.grazing_warnings(
                key, self.sources, positions, steps * dt
            )

    def _fill_in(self, **tables: object) -> None:
        self.scenario = self.scenario.model_copy(update=tables)

    def contents(self) -> Contents:
        result = GridContents(
            self.grid, self.placement.shots, self.dt, self.dtype, self.equation.units
        )
        result.add_medium("vp", self.vp, "m/s")
        result.add_sources(self.placement.sources)
        for k, table in enumerate(self.scenario.receivers):
            sampled = range(0, self.steps + 1, self.every_steps[k])
            result.add_traces(table.name, table.fields, self.placement.receivers[k], sampled)
        for each in self.frames:
            result.add_snapshots(each)
        return result.contents

    def memory(self) -> Memory:
        frame = sum(len(each.fields) * each.nodes for each in self.frames) * self.dtype.itemsize
        state = self.program.bytes_of(*self.program.state)
        return Memory(self.held, state, resources.transfer_size(frame, self.spare))

    def facts(self) -> dict[str, str]:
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

    def stepper(self) -> GridStepper:
        profiles = {
            axis: absorbing.profiles(self.grid.axes[axis], self.accuracy.fastest, self.dt)
            for axis in self.program.profiles
        }
        coefficients = scalar.coefficients(self.grid, self.vp, self.dt)
        return GridStepper(
            self.backend, self.program, coefficients, profiles, self.initial, self._survey
        )

    def _survey(self, shot: int) -> tuple[list[Sources], list[Receivers]]:
        scale = scalar.source_strength(self.grid)
        emitting = [group.of_shot(shot, self.steps, self.dt, scale) for group in self.sources]
        listening = [
            Receivers(
                table.name, self.placement.receivers[k][shot], table.fields, self.every_steps[k]
            )
            for k, table in enumerate(self.scenario.receivers)
        ]
        return emitting, listening
