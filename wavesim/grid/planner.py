"""Plans a grid run: reads and checks the scenario, and makes every choice."""

from dataclasses import replace

import numpy as np

from wavesim.arrays import Array
from wavesim.backends.base import Backend
from wavesim.codegen.program import Program
from wavesim.errors import collect
from wavesim.grid import (
    acquisition,
    aperture,
    batching,
    channels,
    checks,
    discretisation,
    losses,
    shear_artefact,
    slabs,
    space,
    timestep,
)
from wavesim.grid.aperture import Aperture
from wavesim.grid.discretisation import Discretisation
from wavesim.grid.model import Model
from wavesim.grid.on_device import plan_device
from wavesim.grid.plan import GridPlan
from wavesim.grid.reading import read_scenario
from wavesim.grid.regions import Phase
from wavesim.grid.sampling import Sampling
from wavesim.inputs import Inputs
from wavesim.quantities import percent, plural, quantity
from wavesim.scenario.tables import GridScenario
from wavesim.solver import schedules
from wavesim.solver.contents import ContentsBuilder
from wavesim.solver.plan import PlanOptions
from wavesim.store.contents import LABELLED, Contents


def plan_grid(
    scenario: GridScenario, backend: Backend, reason: str, options: PlanOptions, inputs: Inputs
) -> GridPlan:
    reading = read_scenario(scenario, backend, options, inputs)
    settled, grid, choices, warnings = (
        reading.scenario,
        reading.grid,
        reading.choices,
        reading.warnings,
    )
    fields, exposures = list(reading.lossless.observables), list(reading.lossless.exposures)
    derived = list(channels.derived_units(fields, grid.names))
    chosen, *_ = collect(
        lambda: discretisation.choose(settled, reading.model, reading.survey, choices, options),
        lambda: acquisition.check_inside(settled, reading.survey, grid),
        lambda: schedules.check_outputs(settled, fields, grid.axes, exposures, derived),
    )
    model = shear_artefact.with_remedy(chosen.model, scenario.medium.shear_artefact, choices)
    sampling, survey = chosen.sampling, reading.survey
    dt, steps = sampling.dt, sampling.steps
    choices.setdefault("pml_speed", chosen.step.speed)
    speed = choices["pml_speed"]
    acquisition.check_in_material(settled, survey, model.medium)
    warnings += [*sampling.warnings, *checks.warnings(replace(chosen, model=model), survey)]
    stepped, outputs, most = model, sampling, survey.shots
    if cuts := aperture.find(model, sampling, survey):  # the first subgrid stands for all
        stepped, outputs = aperture.cut_out(cuts, 0, choices)
        most = int(np.diff([*cuts.first_shots, survey.shots]).max())
    program, coefficients, cut, weigher, cancellers, memory = plan_device(
        stepped, outputs, speed, choices["numerics"], most, backend, options, warnings
    )
    method = f"{scenario.medium.equation} wave equation in {program.layout.dtype}"
    as_given = {"grid": scenario.grid, "boundary": scenario.boundary}
    as_given["run"] = scenario.run.model_copy(update={"split": None})  # no result depends on it
    weights = ", with optimized weights" * bool(model.grid.stencil.band)
    is_alone = options.ranks == options.split.size == 1
    return GridPlan(
        scenario=sampling.scenario.model_copy(update=as_given),
        choices=choices,
        inputs=inputs.record(),
        live_inputs=(),
        backend=backend.name,
        backend_reason=reason,
        dt=dt,
        steps=steps,
        shots=survey.shots,
        batch_size=program.layout.shots,
        cells=stepped.grid.cells,
        snapshots=sampling.snapshots,
        maps=sampling.maps,
        contents=_contents(model, program, survey, sampling, choices["numerics"] > 1),
        memory=memory,
        summary={
            "method": f"{method}, order {grid.stencil.order} in space{weights}",
            **_medium_summary(model),
            "dt": str(chosen.step),
            "time": f"{plural(steps, 'step')}, to {quantity(steps * dt, 's')}",
            **_accuracy_summary(chosen),
            "survey": str(survey),
            **_aperture_summary(cuts),
            **batching.summary(program),
            **slabs.summary(program.layout, options.split),
        },
        warnings=warnings,
        program=program,
        coefficients=coefficients,
        pml_speed=speed,
        top_frequency=model.top_frequency,
        long_wave_share=model.long_wave_share,
        prepares_ahead=is_alone and not options.interactive and backend.xp is not np,
        checks_energy=scenario.run.check_energy,
        has_gain=model.equation.has_gain(model.grid, model.material),
        initial=stepped.initial,
        sources=model.sources,
        cancellers=cancellers,
        recording=outputs.recording,
        transform=sampling.transform,
        misfit=chosen.misfit,
        tolerance=scenario.accuracy.tolerance,
        cut=cut,
        weigher=weigher,
        aperture=cuts,
        split=options.split,
    )


def plan_subgrid(plan: GridPlan, shot: int, backend: Backend) -> GridPlan:
    """Return the plan for the shots that share a subgrid with this one."""
    assert plan.aperture
    model, sampling = aperture.cut_out(plan.aperture, shot, plan.choices)
    speed = plan.pml_speed
    if model.grid.has_supergrid:  # which the whole model may lack, and which may have to damp less
        speed = min(speed, timestep.choose(model, plan.dt, plan.dt, (), False).speed)
    options = PlanOptions(least_batch=plan.batch_size, split=plan.split)
    numerics = plan.choices["numerics"]
    device = plan_device(model, sampling, speed, numerics, plan.batch_size, backend, options, [])
    return replace(
        plan,
        **device._asdict(),
        shots=plan.aperture.series_of(shot).stop,
        snapshots=sampling.snapshots,
        maps=sampling.maps,
        recording=sampling.recording,
        pml_speed=speed,
        initial=model.initial,
        aperture=None,
    )


def _aperture_summary(cuts: Aperture | None) -> dict[str, str]:
    if not cuts:
        return {}
    shape, count = " × ".join(map(str, cuts.shape[::-1])), len(cuts.first_shots)
    return {
        "aperture": f"each shot is stepped on {shape} nodes, in {plural(count, 'place')} in all"
    }


def _stored_medium(model: Model) -> list[tuple[str, Array, str]]:
    """Return the name, values and unit of each property. Q is that at the reference frequency."""
    material, equation = model.material, model.equation
    stored = [
        (p.name, material[p.name], p.unit)
        for p in equation.properties
        if p.default != 0 or material[p.name].any()
    ]
    for q in equation.quality_factors:
        if material.relaxation and material.inverse_q[q.speed].any():
            with np.errstate(divide="ignore"):
                quality = 1 / material.inverse_q_at(q.speed, material.relaxation.reference)
            stored.append((q.name, quality, "1"))
        if q.speed in material.powers:
            stored.append((f"{q.attenuation}_power", material.powers[q.speed], "1"))
    return stored


def _contents(
    model: Model, program: Program, survey: acquisition.Survey, sampling: Sampling, has_labels: bool
) -> Contents:
    """A run that the first version began has no room for the labels of shots and receivers."""
    units = {name: observable.unit for name, observable in program.scheme.observables.items()}
    units |= {name: exposure.unit for name, exposure in program.scheme.exposures.items()}
    units |= channels.derived_units(units, model.grid.names)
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
        columns = survey.receiver_tables[number].columns
        for name in (name for name in LABELLED if name in columns and has_labels):
            values = np.broadcast_to(columns[name], group.positions.shape[:2])
            unit = ("1", "m", "m^2")[len(model.grid.axes) - 1] * (name == "area")
            builder.contents.add(f"traces/{group.name}/{name}", ("shot", "receiver"), values, unit)
    if (numbers := survey.shot_numbers) is not None and has_labels:
        is_whole = (numbers % 1 == 0).all() and np.abs(numbers).max() < 2**53
        for path in "", *(f"traces/{series.group.name}/" for series in sampling.traces):
            values = numbers.astype(np.int64) if is_whole else numbers
            builder.contents.add(f"{path}shot_number", ("shot",), values)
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
        rows["attenuation"] = losses.describe(fit)
    rows |= shear_artefact.summary(model)
    if model.steepening:
        sigma = max(model.steepening.values()).sigma
        rows["nonlinearity"] = f"the waves steepen to about {sigma:.2g} of the shock distance"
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
