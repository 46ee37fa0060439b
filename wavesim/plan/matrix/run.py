"""Plans a run of the user's own matrices."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from wavesim.arrays import Array, to_host
from wavesim.backends.base import Backend
from wavesim.errors import ScenarioError
from wavesim.physics import matrices
from wavesim.plan import resources
from wavesim.plan.base import Memory, Plan
from wavesim.plan.contents import ContentsBuilder
from wavesim.plan.inputs import Inputs
from wavesim.plan.matrix import economy, methods, system
from wavesim.plan.matrix.costs import Costs
from wavesim.plan.matrix.engines import Choices, Context, Engine, RecurrenceEngine, SynthesisEngine
from wavesim.plan.matrix.time import plan_time
from wavesim.plan.outputs import Outputs, with_defaults
from wavesim.quantities import plural
from wavesim.scenario.tables import MatrixScenario
from wavesim.steppers.base import Prepared
from wavesim.steppers.matrix.operators import Device, is_streamed
from wavesim.steppers.matrix.readers import Probe
from wavesim.steppers.matrix.stepper import MatrixStepper, Track, Wiring
from wavesim.steppers.requests import Area, Frames
from wavesim.store.contents import Contents

_CAUSES = {
    "step": "an eigenvalue of A larger than one in size; check A, and the step it was made for",
    "synthesis": 'values too large for the precision; scale them, or set run.precision = "float64"',
    "rate": "an eigenvalue of A with a positive real part; check its signs",
    "second_order": "negative stiffness or damping; check their signs",
}
_STATES_HELD = 16  # for each shot of a group, at the least


class MatrixRun:
    def __init__(
        self, scenario: MatrixScenario, backend: Backend, reason: str, choices: Mapping[str, Any]
    ) -> None:
        self.backend, self.reason, self.inputs = backend, reason, Inputs()
        self.choices, self.table = Choices(choices, backend.name), scenario.operator
        self.warnings: list[str] = []
        self.system = system.load(scenario, self.inputs)
        self.axes, self.rows = system.picture(self.table, self.system.size)
        self.dt, self.steps, self.u = plan_time(scenario, self.system, self.inputs, self.warnings)
        if self.u is not None and backend.xp is np:
            self.u = to_host(self.u)
        scenario = scenario.model_copy(
            update={"time": scenario.time.model_copy(update={"dt": self.dt})}
        )
        self.scenario = with_defaults(scenario, self.system.fields, self.steps)
        self._plan_outputs()
        self._plan_engines()

    def plan(self) -> Plan:
        engines, shots, itemsize = (
            self.engines.values(),
            self.system.shots,
            self.system.dtype.itemsize,
        )
        sums = self.group * sum(2 * 8 * each.planes * each.values for each in self.maps)
        held = sum(engine.bytes for engine in engines) + 2 * sums
        spare = resources.check_memory("operator", held, self.backend)
        length = (self.engines.get("frames") or self.engines["state"]).length
        frames = sum(each.values * self._frames_per_block(each, length) for each in self.frames)
        transfer = resources.transfer_size(frames * self.group * itemsize + sums // 4, spare)
        return Plan(
            scenario=self.scenario,
            inputs=self.inputs,
            backend=self.backend,
            backend_reason=self.reason,
            dt=self.dt,
            steps=self.steps,
            groups=[range(k, min(k + self.group, shots)) for k in range(0, shots, self.group)],
            cells=self.system.size,
            frames=self.frames,
            maps=self.maps,
            contents=self._contents(),
            memory=Memory(held, sum(e.state_bytes for e in engines) + sums, transfer, direct=True),
            facts=self._facts(),
            warnings=list(self.warnings),
            prepare=self._prepare,
            check_inputs=self._check_inputs,
        )

    def _plan_outputs(self) -> None:
        scenario, size = self.scenario, self.system.size
        outputs = Outputs(self.axes, self.system.shots, self.steps, self.dt, self.warnings)
        self.frames, self.maps = outputs.frames(scenario.snapshots), outputs.maps(scenario.maps)
        self.every_steps = outputs.every_steps(scenario.receivers)
        for k, table in enumerate(scenario.receivers):
            if max(table.rows) >= size:
                raise ScenarioError(
                    f"receivers.{k}.rows: there is no row {max(table.rows)}; "
                    f"the state has {size:,}, counted from 0"
                )
            if table.name == "main" and self.table.C and self.every_steps[k] > 1:
                raise ScenarioError(
                    f'receivers.{k}: "main" also holds C x, at every step; '
                    "give these receivers a name of their own"
                )

    def _plan_engines(self) -> None:
        found, free = self.system, self.backend.free_memory()
        widest = (
            found.width
            + (0 if self.u is None else self.u.shape[2])
            + sum(4 * m.planes * m.values for m in self.maps) // _STATES_HELD
        )
        groups = math.ceil(
            found.shots / max(free // 4 // (_STATES_HELD * widest * found.dtype.itemsize), 1)
        )
        self.group = self.choices.settle("shots_at_once", math.ceil(found.shots / groups))
        costs = Costs(self.backend.algebra().speeds, found.dtype, self.group)
        asked = None if self.table.time_block == "auto" else self.table.time_block
        context = Context(costs, self.choices, asked, free, self.backend.xp is np, self.warnings)
        whole = economy.Part(found.matrices.get("A"), found.initial, None)
        self.parts = {"state": whole}
        self.frame_steps: Array | None = None
        self.engines: dict[str, Engine] = {}
        if self.table.form == "synthesis":
            self.method = "x[n] = A u[n]" + " + x[n-1]" * bool(self.table.accumulate)
            self._plan_synthesis(context)
        else:
            method = methods.choose(self.table, found, self.dt, free, self.choices.get("method"))
            self.method, self.choices["method"] = method.words, method.name
            self.engines["state"] = RecurrenceEngine(
                context, method, whole.A, self.u, found.initial, self.steps
            )

    def _plan_synthesis(self, context: Context) -> None:
        """Frames get a product of their own, unless the whole state is needed at every step."""
        A, C, initial = (
            self.system.matrices["A"],
            self.system.matrices.get("C"),
            self.system.initial,
        )
        accumulate, self.parts = bool(self.table.accumulate), {}
        wanted = [np.array(t.rows) for t in self.scenario.receivers] + [
            self._rows_of(m) for m in self.maps
        ]
        if wanted or C is not None:
            part = self.parts["state"] = economy.take_rows(A, initial, wanted, C)
            self.engines["state"] = SynthesisEngine(
                context, "state", part.A, self.u, self.steps + 1, accumulate, part.initial
            )
        if self.frames and (not self.parts or self.parts["state"].rows is not None):
            part = self.parts["frames"] = economy.take_rows(
                A, initial, [self._rows_of(f) for f in self.frames]
            )
            steps = self.frame_steps = np.unique(
                np.concatenate([each.steps for each in self.frames])
            )
            u = economy.take_samples(self.u, steps, accumulate)
            self.engines["frames"] = SynthesisEngine(
                context, "frames", part.A, u, max(len(steps), 1), accumulate, part.initial
            )

    def _frames_per_block(self, frames: Frames, length: int) -> int:
        if self.frame_steps is not None or len(frames.steps) == 0:
            return min(len(frames.steps), length)
        return int(frames.steps.searchsorted(frames.steps[0] + length))

    def _rows_of(self, area: Area, field: str = "state") -> Array:
        return np.asarray(self.rows[area.window].ravel() + self._offset(field))

    def _offset(self, field: str) -> int:
        return self.system.fields.index(field) * self.system.size

    def _wiring(self) -> Wiring:
        main = self.parts.get("state") or self.parts["frames"]
        pictured, probes = self.parts.get("frames", main), []
        width = self.system.width if main.rows is None else matrices.shape_of(main.A)[0]
        for table, every in zip(self.scenario.receivers, self.every_steps, strict=True):
            for field in table.fields or ():
                rows = main.places(np.array(table.rows) + self._offset(field))
                probes.append(Probe(table.name, field, matrices.selection(rows, width), every))
        if (C := self.system.matrices.get("C")) is not None:
            if main.rows is not None:
                C = matrices.selection(np.arange(len(main.rows), width), width)
            probes.append(Probe("main", "output", C, 1))
        return Wiring(
            probes,
            [
                (m, field, main.places(self._rows_of(m, field)))
                for m in self.maps
                for field in m.fields
            ],
            {
                (f.name, field): pictured.places(self._rows_of(f, field))
                for f in self.frames
                for field in f.fields
            },
        )

    def _prepare(self) -> Prepared:
        device, known = Device(self.backend, self.system.dtype, self.group), len(self.warnings)
        tracks = {
            name: Track(engine.build(device), self.frame_steps if name == "frames" else None)
            for name, engine in self.engines.items()
        }
        main, engines = tracks.get("state"), self.engines.values()
        stepper = MatrixStepper(
            device,
            main,
            tracks.get("frames") or tracks["state"],
            self._wiring(),
            blocked=next(iter(engines)).leap > 1,
            cause=_CAUSES[self.table.form],
        )
        return Prepared(
            stepper, self.choices, self.warnings[known:], sum(e.seconds for e in engines)
        )

    def _check_inputs(self) -> None:
        """Those that are still being read."""
        in_use = self.backend.xp is np or any(
            v for k, v in self.choices.items() if k.endswith("panel_rows")
        )
        A = [self.table.A] if in_use and self.table.A else []
        u = [self.scenario.input.u] if self.scenario.input and self.scenario.input.u else []
        self.inputs.check_untouched(A + u)

    def _contents(self) -> Contents:
        units = dict.fromkeys([*self.system.fields, "output"], "")
        builder = ContentsBuilder(
            Contents(self.system.shots), self.axes, "", self.dt, self.system.dtype, units
        )
        for table, every in zip(self.scenario.receivers, self.every_steps, strict=True):
            builder.add_traces(
                table.name,
                table.fields or (),
                range(0, self.steps + 1, every),
                np.array(table.rows),
            )
        if (C := self.system.matrices.get("C")) is not None:
            shared = any(table.name == "main" for table in self.scenario.receivers)
            channels = np.arange(matrices.shape_of(C)[0])
            builder.add_traces(
                "main",
                ["output"],
                range(self.steps + 1),
                channels,
                "channel" if shared else "receiver",
            )
        builder.add_areas(self.frames, self.maps)
        return builder.contents

    def _facts(self) -> dict[str, str]:
        facts = {"method": f"{self.method}; in {self.system.dtype}"}
        facts |= {f"  {key}": matrices.describe(each) for key, each in self.system.matrices.items()}
        if self.u is not None:
            where = "streamed from the host" if is_streamed(self.u) else "held on the device"
            facts["  u"] = (
                f"{plural(len(self.u), 'sample')} of {plural(self.u.shape[2], 'input')}, {where}"
            )
        facts["time"] = (
            f"{plural(self.steps, 'step')} of {self.dt:.6g}, to {self.steps * self.dt:.6g}"
        )
        facts["shots"] = f"{self.system.shots:,}, in groups of {self.group:,}"
        labels = {"state": "time block", "frames": "frame block"}
        return facts | {labels[name]: engine.words for name, engine in self.engines.items()}
