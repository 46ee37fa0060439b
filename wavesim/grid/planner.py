"""Plans a grid run: reads and checks the scenario, and makes every choice."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from wavesim.arrays import PIECE_BYTES, Array
from wavesim.backends import host
from wavesim.backends.base import Backend
from wavesim.codegen.layout import Layout
from wavesim.codegen.program import Accumulator, Program
from wavesim.errors import collect
from wavesim.grid import (
    acquisition,
    batching,
    checks,
    discretisation,
    energy,
    points,
    space,
    timestep,
)
from wavesim.grid.cut import tables
from wavesim.grid.cut.sampling import fields_read
from wavesim.grid.cut.tables import CutTables
from wavesim.grid.cut.walls import find_walls
from wavesim.grid.discretisation import Discretisation
from wavesim.grid.history import history_steps
from wavesim.grid.model import Model, describe_band
from wavesim.grid.plan import GridPlan
from wavesim.grid.reading import read_scenario
from wavesim.grid.recording import ReceiverGroup
from wavesim.grid.regions import Phase
from wavesim.grid.sampling import Sampling
from wavesim.inputs import Inputs
from wavesim.physics import stability
from wavesim.physics.grid import Grid
from wavesim.physics.terms import Expression, Field
from wavesim.quantities import percent, plural, quantity
from wavesim.scenario.tables import GridScenario
from wavesim.solver import schedules
from wavesim.solver.contents import ContentsBuilder
from wavesim.solver.plan import Memory, PlanOptions, check_device_memory, transfer_size
from wavesim.solver.stepper import Area, Map
from wavesim.store.contents import Contents


def plan_grid(
    scenario: GridScenario, backend: Backend, reason: str, options: PlanOptions, inputs: Inputs
) -> GridPlan:
    reading = read_scenario(scenario, backend, options, inputs)
    grid, equation, choices, warnings = (
        reading.grid,
        reading.equation,
        reading.choices,
        reading.warnings,
    )
    settled, dtype = reading.scenario, reading.layout.dtype
    chosen, *_ = collect(
        lambda: discretisation.choose(settled, reading.model, reading.survey, choices, options),
        lambda: acquisition.check_inside(settled, reading.survey, grid),
        lambda: schedules.check_outputs(settled, list(reading.lossless.observables), grid.axes),
    )
    model, sampling, record = chosen.model, chosen.sampling, chosen.sampling.recording
    dt, steps, survey = sampling.dt, sampling.steps, reading.survey
    scenario = sampling.scenario.model_copy(
        update={"grid": scenario.grid, "boundary": scenario.boundary}
    )
    choices.setdefault("pml_speed", chosen.step.speed)
    acquisition.check_in_material(scenario, survey, model.medium)
    warnings += [*sampling.warnings, *checks.warnings(chosen, survey)]
    layout = replace(reading.layout, grid=model.grid)
    coefficients, cut = _discretise(scenario, model, layout, dt, choices["pml_speed"], warnings)
    program = _program(model, layout, coefficients, cut, record.receivers, record.maps)
    extra_bytes = dtype.itemsize * _extra_values(model, program, sampling)
    program = batching.arrange(program, survey.shots, extra_bytes, backend, options)
    method = f"{scenario.medium.equation} wave equation in {dtype}"
    weights = ", with optimized weights" * bool(model.grid.stencil.band)
    return GridPlan(
        scenario=scenario,
        choices=choices,
        inputs=inputs.record(),
        live_inputs=(),
        backend=backend.name,
        backend_reason=reason,
        dt=dt,
        steps=steps,
        shots=survey.shots,
        batch_size=program.layout.shots,
        cells=model.grid.cells,
        snapshots=sampling.snapshots,
        maps=sampling.maps,
        contents=_contents(model, program, survey, sampling),
        memory=_memory(program, cut.bytes if cut else 0, extra_bytes, sampling, backend),
        summary={
            "method": f"{method}, order {grid.stencil.order} in space{weights}",
            **_medium_summary(model),
            "dt": str(chosen.step),
            "time": f"{plural(steps, 'step')}, to {quantity(steps * dt, 's')}",
            **_accuracy_summary(chosen),
            "survey": str(survey),
            **batching.summary(program),
        },
        warnings=warnings,
        program=program,
        coefficients=coefficients,
        pml_speed=choices["pml_speed"],
        top_frequency=model.top_frequency,
        long_wave_share=model.long_wave_share,
        prepares_ahead=options.ranks == 1 and not options.interactive and backend.xp is not np,
        checks_energy=scenario.run.check_energy,
        has_gain=equation.has_gain(model.grid, model.material),
        initial=model.initial,
        sources=model.sources,
        recording=record,
        transform=sampling.transform,
        misfit=chosen.misfit,
        cut=cut,
    )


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


def _program(
    model: Model,
    layout: Layout,
    coefficients: Mapping[str, Array],
    cut: CutTables | None,
    receivers: Sequence[ReceiverGroup],
    maps: Sequence[Map],
) -> Program:
    scheme = model.equation.scheme(model.grid, len(model.material.relaxation_frequencies))

    def read(value: Expression) -> list[Field]:
        return fields_read(cut.marked.cut, scheme, value) if cut else value.fields

    injected = [field for source in model.sources for field in read(source.pattern)]
    injected += [scheme.fields[name] for name in cut.program.coupled] if cut else []
    recorded = (scheme.observables[name].value for group in receivers for name in group.fields)
    sampled = sorted({field.name for value in recorded for field in read(value)})
    uniform = frozenset(name for name, values in coefficients.items() if values.size == 1)
    accumulators = _accumulators(model.grid, maps)
    return Program(
        model.equation,
        scheme.with_sources_in(injected),
        layout,
        uniform,
        tuple(sampled),
        accumulators,
        cut=cut.program if cut else None,
    )


def _accumulators(grid: Grid, maps: Sequence[Map]) -> tuple[Accumulator, ...]:
    found: list[Accumulator] = []
    for request in maps:
        cells = tuple(
            range(nodes.start + axis.absorbing[0], nodes.stop + axis.absorbing[0], nodes.step)
            for axis, nodes in zip(grid.axes, request.window, strict=True)
        )
        for field in request.fields:
            name, column = f"map{len(found)}", sum(earlier.planes for earlier in found)
            found.append(Accumulator(name, request.kind, field, request.planes, column, cells))
    return tuple(found)


def _extra_values(model: Model, program: Program, sampling: Sampling) -> int:
    """Count a shot's values on the device beyond the program's, such as signals and histories."""
    record, scheme = sampling.recording, program.scheme
    signals = sum(source.most_signals for source in model.sources) * record.steps
    host.check_memory("sources: preparing the run", 3 * 8 * signals)  # three copies in float64
    areas: list[Area] = [*record.snapshots, *record.maps]
    buffered = points.buffered_steps(record.receivers, program.layout)
    histories = (
        len(series.group.fields)
        * series.group.positions.shape[1]
        * (
            history_steps(series, sampling.steps, record.steps, buffered)
            + math.ceil(buffered / series.interval)
        )
        for series in record.series
    )
    return (
        signals
        + energy.sums_size(model.grid)
        + sum(math.prod(a.shape) for a in areas for f in a.fields if not scheme.is_nodal(f))
        + sum(histories)
    )


def _memory(
    program: Program, shared_bytes: int, extra_bytes: int, sampling: Sampling, backend: Backend
) -> Memory:
    receivers, snapshots = sampling.recording.receivers, sampling.snapshots
    shots, itemsize = program.layout.shots, program.layout.dtype.itemsize
    upload = min(math.prod(program.layout.grid.shape) * itemsize, PIECE_BYTES)
    buffered_steps, step_bytes = points.trace_buffer(receivers, itemsize, shots)
    traces = shots * round(buffered_steps * step_bytes)
    held = program.bytes + shared_bytes + shots * extra_bytes + traces + upload
    spare = check_device_memory("grid.shape", held, backend)
    frame = sum(request.values * min(len(request.shots), shots) for request in snapshots)
    return Memory(
        held, program.bytes_of(*program.state), transfer_size(frame * itemsize + traces, spare)
    )


def _stored_medium(model: Model) -> list[tuple[str, Array, str]]:
    """Return the name, values and unit of each property, and of each Q that is finite anywhere."""
    material, equation = model.material, model.equation
    losses = ((q.name, material.inverse_q[q.speed]) for q in equation.quality_factors)
    with np.errstate(divide="ignore"):
        qualities = [(name, 1 / loss, "1") for name, loss in losses if loss.any()]
    return [(p.name, material[p.name], p.unit) for p in equation.properties] + qualities


def _contents(
    model: Model, program: Program, survey: acquisition.Survey, sampling: Sampling
) -> Contents:
    units = {name: observable.unit for name, observable in program.scheme.observables.items()}
    builder = ContentsBuilder(
        Contents(survey.shots), model.grid.axes, "m", program.layout.dtype, units
    )
    regions, is_empty = model.medium.regions, model.medium.shown_phase >= Phase.VOID
    for name, values, unit in _stored_medium(model):
        builder.add_medium(
            name, np.where(is_empty, np.nan, values) if is_empty.any() else values, unit
        )
    for phase in sorted(set(regions.fillings.tolist()) - {Phase.FLUID}):
        builder.add_medium(Phase(phase).name.lower(), regions.share(Phase(phase)), "1")
    if survey.sources:
        builder.add_positions("sources", "source", np.concatenate(survey.sources, axis=1))
    for number, group in enumerate(series.group for series in sampling.traces):
        builder.add_positions(f"traces/{group.name}", "receiver", group.positions)
        labels = np.arange(group.positions.shape[1])
        builder.add_traces(group.name, group.fields, sampling.trace_times(number), labels)
    builder.add_areas(sampling.snapshots, sampling.maps)
    return builder.contents


def _medium_summary(model: Model) -> dict[str, str]:
    rows = space.summary(model.grid)
    for name, values, unit in _stored_medium(model):
        ends = " to ".join(f"{end:.6g}" for end in sorted({values.min(), values.max()}))
        rows[name] = f"{ends} {unit}".removesuffix(" 1")
    if model.cut:
        rows["surfaces"] = "placed within the cells that they cut"
    if fit := model.material.relaxation:
        rows["attenuation"] = (
            f"{plural(len(fit.frequencies), 'relaxation mechanism')}, within {fit.error:.1%} of "
            f"constant Q from {describe_band(fit.band)}; "
            f"speeds hold at {quantity(fit.reference, 'Hz')}"
        )
    return rows


def _accuracy_summary(chosen: Discretisation) -> dict[str, str]:
    if not (highest := (model := chosen.model).highest_frequency):
        return {}
    return {
        "sampling": f"{1 / (highest * model.cell_time):.3g} points per wavelength at "
        f"{quantity(highest, 'Hz', 3)}, the top of the band",
        "time dispersion": chosen.about_correction,
        "misfit": f"about {percent(chosen.misfit)} from dispersion over the run; the tolerance is "
        f"{percent(chosen.sampling.scenario.accuracy.tolerance)}",
    }
