"""Plans a matrix run: reads and checks the scenario, and makes every choice."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wavesim.arrays import to_host
from wavesim.backends.base import Backend
from wavesim.errors import ScenarioError, collect, raise_all
from wavesim.inputs import Inputs
from wavesim.matrix import blocking, linalg, methods, phase_errors
from wavesim.matrix.costs import Costs, Size
from wavesim.matrix.exponential import Exponential
from wavesim.matrix.integrators import Explicit, Linear
from wavesim.matrix.layout import Readout, read_layout
from wavesim.matrix.operators import is_streamed
from wavesim.matrix.outputs import Outputs, plan_contents, plan_outputs
from wavesim.matrix.plan import BlockPlan, MatrixPlan, RecurrencePlan, SynthesisPlan, TraceSelection
from wavesim.matrix.readers import MAP_BYTES
from wavesim.matrix.system import System, check_values, load_input, load_system
from wavesim.matrix.timestep import plan_time
from wavesim.quantities import plural
from wavesim.scenario.matrices import Input, OpenTime
from wavesim.scenario.tables import MatrixScenario
from wavesim.solver import schedules
from wavesim.solver.plan import Choices, Memory, PlanOptions, check_device_memory, transfer_size
from wavesim.solver.preparation import Effort
from wavesim.solver.stepper import Snapshots

Readouts = Mapping[tuple[str, str], Readout]

_LEAST_STATES = 16  # that the device holds for each shot of a batch
_EXPANDED_BYTES = 1 << 30  # of the frames that one product with a basis yields
_CUBLAS_BYTES = 150 << 20


def plan_matrix(
    scenario: MatrixScenario, backend: Backend, reason: str, options: PlanOptions, inputs: Inputs
) -> MatrixPlan:
    table, warnings, free = scenario.operator, list[str](), backend.free_memory()
    choices = _first_choices(options.first_choices(), backend.name)
    numerics = choices["numerics"]

    def system_and_times() -> tuple[Any, ...]:
        system = load_system(scenario, inputs, may_rest=options.interactive)
        layout, (dt, steps, u) = collect(
            lambda: read_layout(table, system.size, system.matrices.get("basis"), inputs),
            lambda: plan_time(scenario, system.u, inputs, warnings),
        )
        system = system.with_input(to_host(u) if u is not None and backend.xp is np else u)
        filled = schedules.with_defaults(scenario, table.field_names, steps, dt)
        due = schedules.Schedules(layout.axes, system.shots, steps, dt, numerics, warnings)
        return system, dt, steps, filled, plan_outputs(filled, system, layout, due, inputs)

    (system, dt, steps, scenario, outputs), *_ = collect(
        system_and_times,
        lambda: schedules.check_outputs(scenario, table.field_names),
        lambda: _check_units(scenario),
    )
    width = system.width + (0 if system.u is None else system.u.shape[2])
    per_shot = _LEAST_STATES * width * system.dtype.itemsize + 2 * outputs.map_bytes
    frames, maps = outputs.readouts(outputs.snapshots), outputs.readouts(outputs.maps)
    expanded = [
        readout for readout in (*frames.values(), *maps.values()) if readout.basis is not None
    ]
    per_shot += 3 * system.dtype.itemsize * sum(readout.values for readout in expanded)
    most = free // 4 // per_shot  # a batch leaves most of the device to the matrices
    batch_size = choices.setdefault("shots_at_once", options.batch_size(system.shots, most))
    costs = Costs(backend.algebra().speeds, system.dtype, batch_size)
    asked = None if table.time_block == "auto" else table.time_block
    budget = blocking.Budget(costs, asked, free, backend.xp is np)
    for_bases, panel_rows = _place_bases(budget, expanded, choices)
    budget = replace(budget, free=(free := free - for_bases))

    blocks: Mapping[str, Any]
    notes, efforts, remark = dict[str, str](), list[Effort](), None
    if table.form == "synthesis":
        A, accumulate = system.matrices["A"], bool(table.accumulate)
        largest = system.largest["operator.A"] * system.largest.get("input.u", 1) * A.shape[-1]
        if largest > float(np.finfo(system.dtype).max):
            warnings.append(f"operator.A times input.u may be too large for {system.dtype}")
        description = "x[n] = x[n-1] + A u[n]" if accumulate else "x[n] = A u[n]"
        product = blocking.Product(A, system.u, steps + 1, system.initial, accumulate)
        if options.interactive or table.basis or any(t.C for t in scenario.receivers):
            blocks = {"state": blocking.plan_synthesis(budget, "state", product, choices)}
        else:
            blocks = _restricted_syntheses(budget, product, system, outputs, frames, maps, choices)
    else:
        choices.setdefault("method", table.method or "auto")
        setting = methods.Setting(system, dt, steps, free, costs, table.method in (None, "auto"))
        # The warnings of `inputs` are issued even with an error, of which they may be the cause.
        method = methods.choose(table.form, setting, choices, inputs.warnings)
        description, choices["method"] = method.description, method.name
        budget = replace(budget, costs=replace(costs, dtype=method.dtype))
        state = blocking.plan_recurrence(budget, method, system, steps + 1, choices, warnings)
        blocks, notes, remark = {"state": state}, dict(method.notes), method.remark
        efforts = [effort for effort in (state.effort, state.power_effort) if effort]
        if long := [f"{e.name}, in about {e.seconds:,.1f} s" for e in efforts if e.is_noticeable]:
            notes["preparation"] = f"{'; '.join(long)} on the host"
    for_traces, for_frames = (
        blocks.get("state") or blocks["frames"],
        blocks.get("frames") or blocks["state"],
    )

    at_once = _frames_at_once(outputs.snapshots, frames, for_frames, budget, choices)
    for_bases += MAP_BYTES * sum(readout.basis is not None for readout in maps.values())
    for_bases += sum(
        3 * budget.state_bytes(at_once.get(name, 0), readout.values)
        for (name, _), readout in frames.items()
    )

    live = [scenario.input.u if scenario.input else None, table.basis if panel_rows else None]
    if backend.xp is np:
        live += [table.A, table.B, table.C, table.basis]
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
        contents=plan_contents(scenario, system, outputs, steps, dt),
        memory=_memory(
            list(blocks.values()), for_frames, outputs, for_bases, efforts, costs, backend
        ),
        summary={
            "method": f"{description}; in {system.dtype}",
            **_system_summary(system),
            **({"choice": remark} if remark else {}),
            **notes,
            "time": f"{plural(steps, 'step')} of {dt:.6g}, to {steps * dt:.6g}",
            "shots": f"{system.shots:,}, in batches of {batch_size:,}",
            **{labels[name]: plan.description for name, plan in blocks.items()},
        },
        warnings=warnings,
        prepared_bytes=sum(effort.kept_bytes for effort in efforts if effort.is_noticeable),
        remarks=[remark] if remark else [],
        system=system,
        form=table.form,
        dtype=system.dtype,
        blocks=blocks,
        fields=outputs.layout.fields,
        traces=_trace_selections(system, outputs, for_traces),
        map_readouts={key: for_traces.readout(readout) for key, readout in maps.items()},
        frame_readouts={key: for_frames.readout(readout) for key, readout in frames.items()},
        frames_at_once=at_once,
        basis_panel_rows=panel_rows,
    )


def plan_input(plan: MatrixPlan, table: Input | None) -> MatrixPlan:
    """Replace the input of an interactive plan. Its time step, length and method stay."""
    if plan.system.u is None:
        raise ScenarioError("input: the scenario has none to replace; begin with a typical one")
    inputs, time = Inputs(), OpenTime(steps=plan.steps, dt=plan.dt)
    scenario = plan.scenario.model_copy(update={"input": table, "time": time})
    u = load_input(scenario, plan.system.matrices, plan.system.size, inputs)
    u = plan_time(scenario, u, inputs, inputs.warnings)[2]
    assert u is not None
    check_values("input.u", u, plan.dtype)
    if u.shape[1] not in (1, plan.shots) or (u.dtype.kind == "c" and plan.dtype.kind != "c"):
        raise ScenarioError(
            f"input: has {plural(u.shape[1], 'shot')} of {u.dtype}, but the scenario has "
            f"{plan.shots:,} of {plan.dtype}; make them agree"
        )
    if plan.choices.get("method") == "central":
        block = plan.blocks["state"]
        assert isinstance(block, RecurrencePlan) and isinstance(block.rule, Explicit)
        error = phase_errors.of_input(u, block.rule, plan.dt, plan.steps)
        inputs.warnings += error.warnings(scenario.operator.method != "central")
    kept = {key: a for key, a in plan.inputs.arrays.items() if not key.startswith("input.")}
    record = replace(plan.inputs, arrays=kept | dict(inputs.record().arrays))
    blocks = {"state": replace(plan.blocks["state"], u=to_host(u) if plan.backend == "cpu" else u)}
    return replace(plan, scenario=scenario, inputs=record, blocks=blocks, warnings=inputs.warnings)


def _first_choices(stored: Mapping[str, Any], backend: str) -> Choices:
    """Return the stored choices, without those that belong to another kind of device."""
    dropped = () if stored.get("backend") == backend else ("panel_rows", "split")
    return {key: v for key, v in stored.items() if not key.endswith(dropped)} | {"backend": backend}


def _check_units(scenario: MatrixScenario) -> None:
    names = [*scenario.operator.field_names, "output"]
    names += [name for table in scenario.receivers if table.C for name in table.fields or ()]
    raise_all(
        f"operator.units.{name}: there is no such field; choose from {', '.join(names)}"
        for name in scenario.operator.units or {}
        if name not in names
    )


def _place_bases(
    budget: blocking.Budget, readouts: Sequence[Readout], choices: Choices
) -> tuple[int, int | None]:
    """Return the bases' bytes on the device, and the rows of a panel if they do not fit."""
    if not (bases := list({id(readout.basis): readout.basis for readout in readouts}.values())):
        return 0, None
    bases.sort(key=lambda basis: -Size.of(basis).entries)  # the largest decides for all
    each = replace(budget, free=budget.free // len(bases))
    placed = [each.place("basis", basis, choices) for basis in bases]
    return sum(held for held, _ in placed), placed[0][1]


def _frames_at_once(
    snapshots: Sequence[Snapshots],
    readouts: Readouts,
    block: BlockPlan,
    budget: blocking.Budget,
    choices: Choices,
) -> dict[str, int]:
    """A product with a basis yields all the frames of a time block, if they fit."""
    found = {}
    for request in snapshots:
        own = [readouts[request.name, field] for field in request.fields]
        if values := sum(readout.values for readout in own if readout.basis is not None):
            in_block = np.unique(request.steps // block.length, return_counts=True)[1]
            fitting = min(_EXPANDED_BYTES, budget.free // 16) // budget.state_bytes(1, values)
            best = max(min(int(in_block.max(initial=1)), fitting), 1)
            found[request.name] = choices.setdefault(f"snapshots.{request.name}.at_once", best)
    return found


def _restricted_syntheses(
    budget: blocking.Budget,
    product: blocking.Product,
    system: System,
    outputs: Outputs,
    frames: Readouts,
    maps: Readouts,
    choices: Choices,
) -> dict[str, SynthesisPlan]:
    """Compute only what outputs need: some rows at every step, and others at the frames' steps."""
    C, blocks = system.matrices.get("C"), dict[str, SynthesisPlan]()
    rows = [matrix.indices for table, _ in outputs.receivers for matrix in table.matrices.values()]
    rows += [readout.columns for readout in maps.values()]
    if rows or C is not None:
        blocks["state"] = blocking.plan_synthesis(
            budget, "state", product.with_rows(rows, C), choices
        )
        if blocks["state"].rows is None:
            return blocks
        budget = replace(budget, free=budget.free - blocks["state"].bytes)
    if outputs.snapshots:
        steps = np.unique(np.concatenate([request.steps for request in outputs.snapshots]))
        product = product.with_rows([readout.columns for readout in frames.values()])
        blocks["frames"] = blocking.plan_synthesis(
            budget, "frames", product.with_steps(steps), choices
        )
    return blocks


def _trace_selections(system: System, outputs: Outputs, block: BlockPlan) -> list[TraceSelection]:
    found = [
        TraceSelection(table.name, field, A if block.rows is None else A[:, block.rows], every)
        for table, every in outputs.receivers
        for field, A in table.matrices.items()
    ]
    if (C := system.matrices.get("C")) is not None:
        if block.rows is not None:  # the blocks hold C x already
            C = linalg.selection(np.arange(len(block.rows), block.width), block.width)
        found.append(TraceSelection("main", "output", C, 1, system.matrices.get("D")))
    return found


def _memory(
    blocks: Sequence[BlockPlan],
    for_frames: BlockPlan,
    outputs: Outputs,
    for_bases: int,
    efforts: Sequence[Effort],
    costs: Costs,
    backend: Backend,
) -> Memory:
    sums = costs.shots * outputs.map_bytes
    held = sum(plan.bytes for plan in blocks) + 2 * sums + for_bases
    spare, values = check_device_memory("operator", held, backend), 0
    for request in outputs.snapshots:  # the frames of one block leave the device together
        offsets = request.steps - request.steps[:1]
        samples = offsets if for_frames.steps is None else np.arange(len(offsets))
        values += request.values * int(np.sum(samples < for_frames.length))
    leaving = values * costs.shots * costs.dtype.itemsize + sums // 4
    state = sum(plan.carry_bytes for plan in blocks) + sums
    transfer = transfer_size(leaving, spare)
    setup = max((effort.peak_bytes for effort in efforts), default=0)
    if backend.xp is np:  # the host is then the device
        held, setup = max(held, setup), 0
    libraries = max(map(_cublas_bytes, blocks))
    return Memory(held, state, transfer, pinned_result=True, setup=setup, libraries=libraries)


def _cublas_bytes(plan: BlockPlan) -> int:
    """Return the host's memory for its kernels, which it loads as dense products need them."""
    if isinstance(plan, SynthesisPlan):
        return _CUBLAS_BYTES * (2 if plan.tensor_cores else not linalg.is_sparse(plan.A))
    assert isinstance(plan, RecurrencePlan)
    is_dense = isinstance(plan.rule, Linear) and not linalg.is_sparse(plan.rule.A)
    return _CUBLAS_BYTES * (is_dense or isinstance(plan.rule, Exponential) or plan.per_product > 1)


def _system_summary(system: System) -> dict[str, str]:
    rows = {f"  {key}": linalg.describe(matrix) for key, matrix in system.matrices.items()}
    if (u := system.u) is not None:
        where = "streamed from the host" if is_streamed(u) else "held on the device"
        rows["  u"] = f"{plural(len(u), 'sample')} of {plural(u.shape[2], 'input')}, {where}"
    return rows
