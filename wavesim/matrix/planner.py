"""Plans a matrix run: reads and checks the scenario, and makes every choice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wavesim.arrays import Array, to_host
from wavesim.backends.base import Backend
from wavesim.errors import ScenarioError, collect, raise_all
from wavesim.inputs import Inputs
from wavesim.matrix import blocking, linalg, methods
from wavesim.matrix.costs import Costs
from wavesim.matrix.operators import is_streamed
from wavesim.matrix.plan import BlockPlan, MatrixPlan, SynthesisPlan, TraceSelection
from wavesim.matrix.system import System, field_names, load_system, output_axes
from wavesim.matrix.timestep import plan_time
from wavesim.physics.grid import Axis
from wavesim.quantities import plural
from wavesim.scenario.base import numbered
from wavesim.scenario.matrices import Rows
from wavesim.scenario.tables import MatrixScenario
from wavesim.solver import schedules
from wavesim.solver.contents import ContentsBuilder
from wavesim.solver.plan import Choices, Memory, PlanOptions, check_device_memory, transfer_size
from wavesim.solver.stepper import Area, Map, Snapshots
from wavesim.store.contents import Contents

_LEAST_STATES = 16  # that the device holds for each shot of a batch
_MOST_SUM_BYTES = 16  # of one value in a plane of a map


@dataclass(frozen=True)
class _Outputs:
    """The requested outputs, and the rows of the state that they select."""

    axes: Sequence[Axis]
    field_rows: Mapping[str, Array]
    receivers: Sequence[tuple[Rows, int]]  # with the steps between their samples
    snapshots: Sequence[Snapshots]
    maps: Sequence[Map]

    def rows(self, area: Area, field: str = "state") -> Array:
        return self.field_rows[field][area.window].ravel()

    @property
    def map_bytes(self) -> int:
        return _MOST_SUM_BYTES * sum(request.planes * request.values for request in self.maps)


def plan_matrix(
    scenario: MatrixScenario, backend: Backend, reason: str, options: PlanOptions, inputs: Inputs
) -> MatrixPlan:
    table, warnings, free = scenario.operator, list[str](), backend.free_memory()
    choices = _first_choices(options.first_choices(), backend.name)

    def system_and_times() -> tuple[Any, ...]:
        system = load_system(scenario, inputs, may_rest=options.interactive)
        dt, steps, u = plan_time(scenario, system, inputs, warnings)
        system = replace(system, u=to_host(u) if u is not None and backend.xp is np else u)
        with_defaults = schedules.with_defaults(scenario, system.fields, steps, dt)
        return (
            system,
            dt,
            steps,
            with_defaults,
            _outputs(with_defaults, system, steps, dt, choices["numerics"], warnings),
        )

    (system, dt, steps, scenario, outputs), _ = collect(
        system_and_times, lambda: schedules.check_outputs(scenario, field_names(table))
    )
    width = system.width + (0 if system.u is None else system.u.shape[2])
    per_shot = _LEAST_STATES * width * system.dtype.itemsize + 2 * outputs.map_bytes
    most = free // 4 // per_shot  # a batch leaves most of the device to the matrices
    batch_size = choices.setdefault("shots_at_once", options.batch_size(system.shots, most))
    costs = Costs(backend.algebra().speeds, system.dtype, batch_size)
    asked = None if table.time_block == "auto" else table.time_block
    budget = blocking.Budget(costs, asked, free, backend.xp is np)

    blocks: Mapping[str, Any]
    notes = dict[str, str]()
    if table.form == "synthesis":
        A, accumulate = system.matrices["A"], bool(table.accumulate)
        largest = system.largest["operator.A"] * system.largest.get("input.u", 1) * A.shape[-1]
        if largest > float(np.finfo(system.dtype).max):
            warnings.append(f"operator.A times input.u may be too large for {system.dtype}")
        description = "x[n] = x[n-1] + A u[n]" if accumulate else "x[n] = A u[n]"
        product = blocking.Product(A, system.u, steps + 1, system.initial, accumulate)
        if options.interactive:
            blocks = {"state": blocking.plan_synthesis(budget, "state", product, choices)}
        else:
            blocks = _restricted_syntheses(budget, product, system, outputs, choices)
    else:
        choices.setdefault("method", table.method or "auto")
        # The warnings of `inputs` are issued even with an error, of which they may be the cause.
        method = methods.choose(table.form, system, dt, steps, free, choices, inputs.warnings)
        description, choices["method"] = method.description, method.name
        notes |= method.notes
        budget = replace(budget, costs=replace(costs, dtype=method.dtype))
        blocks = {
            "state": blocking.plan_recurrence(budget, method, system, steps + 1, choices, warnings)
        }
    for_traces, for_frames = (
        blocks.get("state") or blocks["frames"],
        blocks.get("frames") or blocks["state"],
    )

    live = [scenario.input.u if scenario.input else None]
    if backend.xp is np:
        live += [table.A, table.B, table.C]
    elif any(plan.panel_rows for plan in blocks.values()):
        live.append(table.A)
    labels = {"state": "time block", "frames": "frame block"}
    return MatrixPlan(
        scenario=scenario,
        choices=choices,
        inputs=inputs.record(),
        live_inputs=list(filter(None, live)),
        backend=backend.name,
        backend_reason=reason,
        dt=dt,
        steps=steps,
        shots=system.shots,
        batch_size=batch_size,
        cells=system.size,
        snapshots=outputs.snapshots,
        maps=outputs.maps,
        contents=_contents(system, outputs, steps, dt),
        memory=_memory(list(blocks.values()), for_frames, outputs, costs, backend),
        summary={
            "method": f"{description}; in {system.dtype}",
            **_system_summary(system),
            **notes,
            "time": f"{plural(steps, 'step')} of {dt:.6g}, to {steps * dt:.6g}",
            "shots": f"{system.shots:,}, in batches of {batch_size:,}",
            **{labels[name]: plan.description for name, plan in blocks.items()},
        },
        warnings=warnings,
        form=table.form,
        dtype=system.dtype,
        blocks=blocks,
        field_rows=outputs.field_rows,
        traces=_trace_selections(system, outputs, for_traces),
        map_columns=[
            (request, field, for_traces.columns(outputs.rows(request, field)))
            for request in outputs.maps
            for field in request.fields
        ],
        frame_columns={
            (request.name, field): for_frames.columns(outputs.rows(request, field))
            for request in outputs.snapshots
            for field in request.fields
        },
    )


def _first_choices(stored: Mapping[str, Any], backend: str) -> Choices:
    """Return the stored choices, without those that belong to another kind of device."""
    dropped = () if stored.get("backend") == backend else ("panel_rows", "split")
    return {key: v for key, v in stored.items() if not key.endswith(dropped)} | {"backend": backend}


def _outputs(
    scenario: MatrixScenario,
    system: System,
    steps: int,
    dt: float,
    numerics: int,
    warnings: list[str],
) -> _Outputs:
    axes, rows = output_axes(scenario.operator, system.size)
    tables = numbered("receivers", scenario.receivers)
    _, (intervals, snapshots, maps) = collect(
        lambda: raise_all(
            f"{key}.rows: there is no row {max(table.rows)}; "
            f"the state has {system.size:,}, counted from 0"
            for key, table in tables.items()
            if max(table.rows) >= system.size
        ),
        lambda: schedules.Schedules(axes, system.shots, steps, dt, numerics, warnings).requests(
            scenario
        ),
    )
    receivers = list(zip(scenario.receivers, intervals, strict=True))
    for key, (table, every) in zip(tables, receivers, strict=True):
        if table.name == "main" and "C" in system.matrices and every > 1:
            raise ScenarioError(
                f'{key}: "main" also holds C x, at every step; '
                "give these receivers a name of their own"
            )
    field_rows = {field: rows + k * system.size for k, field in enumerate(system.fields)}
    return _Outputs(axes, field_rows, receivers, snapshots, maps)


def _restricted_syntheses(
    budget: blocking.Budget,
    product: blocking.Product,
    system: System,
    outputs: _Outputs,
    choices: Choices,
) -> dict[str, SynthesisPlan]:
    """Compute only what outputs need: some rows at every step, and others at the frames' steps."""
    C, blocks = system.matrices.get("C"), dict[str, SynthesisPlan]()
    rows = [np.array(table.rows) for table, _ in outputs.receivers]
    rows += [outputs.rows(request) for request in outputs.maps]
    if rows or C is not None:
        blocks["state"] = blocking.plan_synthesis(
            budget, "state", product.with_rows(rows, C), choices
        )
        if blocks["state"].rows is None:
            return blocks
        budget = replace(budget, free=budget.free - blocks["state"].bytes)
    if outputs.snapshots:
        steps = np.unique(np.concatenate([request.steps for request in outputs.snapshots]))
        product = product.with_rows([outputs.rows(request) for request in outputs.snapshots])
        blocks["frames"] = blocking.plan_synthesis(
            budget, "frames", product.with_steps(steps), choices
        )
    return blocks


def _trace_selections(system: System, outputs: _Outputs, block: BlockPlan) -> list[TraceSelection]:
    found = []
    for table, every in outputs.receivers:
        for field in table.fields or ():
            rows = np.array(table.rows) + system.fields.index(field) * system.size
            matrix = linalg.selection(block.columns(rows), block.width)
            found.append(TraceSelection(table.name, field, matrix, every))
    if (C := system.matrices.get("C")) is not None:
        if block.rows is not None:  # the blocks hold C x already
            C = linalg.selection(np.arange(len(block.rows), block.width), block.width)
        found.append(TraceSelection("main", "output", C, 1))
    return found


def _contents(system: System, outputs: _Outputs, steps: int, dt: float) -> Contents:
    contents, units = Contents(system.shots), dict.fromkeys([*system.fields, "output"], "")
    builder = ContentsBuilder(contents, outputs.axes, "", system.dtype, units)
    for table, every in outputs.receivers:
        times = np.arange(0, steps + 1, every) * dt
        builder.add_traces(table.name, table.fields or (), times, np.array(table.rows))
    if "C" in system.matrices:
        dim = "channel" if "traces/main/receiver" in contents else "receiver"
        labels = np.arange(linalg.shape_of(system.matrices["C"])[0])
        builder.add_traces("main", ["output"], np.arange(steps + 1) * dt, labels, dim)
    builder.add_areas(outputs.snapshots, outputs.maps)
    return contents


def _memory(
    blocks: Sequence[BlockPlan],
    for_frames: BlockPlan,
    outputs: _Outputs,
    costs: Costs,
    backend: Backend,
) -> Memory:
    sums = costs.shots * outputs.map_bytes
    held = sum(plan.bytes for plan in blocks) + 2 * sums
    spare, values = check_device_memory("operator", held, backend), 0
    for request in outputs.snapshots:  # the frames of one block leave the device together
        offsets = request.steps - request.steps[:1]
        samples = offsets if for_frames.steps is None else np.arange(len(offsets))
        values += request.values * int(np.sum(samples < for_frames.length))
    leaving = values * costs.shots * costs.dtype.itemsize + sums // 4
    state = sum(plan.carry_bytes for plan in blocks) + sums
    return Memory(held, state, transfer_size(leaving, spare), pinned_result=True)


def _system_summary(system: System) -> dict[str, str]:
    rows = {f"  {key}": linalg.describe(matrix) for key, matrix in system.matrices.items()}
    if (u := system.u) is not None:
        where = "streamed from the host" if is_streamed(u) else "held on the device"
        rows["  u"] = f"{plural(len(u), 'sample')} of {plural(u.shape[2], 'input')}, {where}"
    return rows
