"""Warnings about scenarios that will run, but may not give what their author expects."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from wavesim.arrays import Array, largest_jump, take
from wavesim.filters import PASS_BAND
from wavesim.grid import accuracy, acquisition, shear_artefact
from wavesim.grid.accuracy import SHARE
from wavesim.grid.cut import checks as cut_checks
from wavesim.grid.discretisation import Discretisation
from wavesim.grid.model import Model
from wavesim.grid.regions import Phase
from wavesim.physics import band, boundaries
from wavesim.physics.grid import Boundary
from wavesim.physics.sources import SourceGroup
from wavesim.physics.wavelets import Sampled
from wavesim.quantities import percent, quantity, round_down
from wavesim.scenario.survey import SURFACES, Receiver, Source

_DENSITY_JUMP = 30  # between neighbours; beyond it, a wide stencil lets waves leak across
_NOTICEABLE = 0.01  # of the direct wave: a reflection from the PML, or the mean of a wavelet
_FEWEST_PERIODS = 0.01  # in a run; with fewer, a unit is likely wrong
# A component is named by its axes: "" for pressure, "z" for a velocity, and "xz" for a strain.
# Other fields, such as the stress sxz, keep their names.
_COMPONENTS = {"p": ""} | {motion + a: a for motion in "uva" for a in "xyz"}
_QUANTITIES = (
    "the pressure",
    "the velocity in that direction",
    "the strain of that moment",
    "that stress",
)
_CAUSES = dict.fromkeys(["boundary", "cut"], ", which excites Rayleigh waves") | {
    "interface": ", whose waves run along an interface",
    "closure": ", whose waves meet the free or rigid boundary of a solid",
    "": "",
}


def warnings(chosen: Discretisation, survey: acquisition.Survey) -> Iterator[str]:
    model, sampling = chosen.model, chosen.sampling
    scenario, dt, steps = sampling.scenario, sampling.dt, sampling.steps
    yield from _medium(model)
    yield from cut_checks.thin_bodies(model.cut)
    yield from model.equation.warnings(model.grid, model.material)
    yield from shear_artefact.warnings(model, scenario.medium.shear_artefact)
    yield from _solid_boundaries(model)
    is_shifted = scenario.shots and any(scenario.shots.shift.values())
    for key, table, positions in acquisition.groups(scenario, survey):
        yield from _cancelled(key, table, positions, model)
        yield from cut_checks.points_on_surfaces(key, table, positions, model.cut)
        if isinstance(table, Receiver) and table.moves and not is_shifted:
            yield f"{key}.moves does nothing without a shift in [shots]"
    yield from _dispersion(chosen)
    yield from _shocks(model)
    yield from _means(model)
    if model.initial and scenario.shots and scenario.shots.aperture:
        yield "shots.aperture: a shot starts only from the part of [initial] that lies within it"
    for source in model.sources:
        yield from _timing(model, source, steps * dt)
    spreads_differ = any("shot" in table.columns for table in survey.receiver_tables)
    if survey.shots > 1 and not (spreads_differ or any(map(_varies_by_shot, model.sources))):
        yield "shots: all have the same sources; give [shots] a shift"
    # In 1D no second axis restores the mean of a field, so its rounding errors add up.
    drift = steps * float(np.finfo(scenario.run.precision).eps)
    if len(model.grid.axes) == 1 and drift > 1e-3:
        yield (
            f"over {steps:,} steps in 1D, {scenario.run.precision} may let the field drift by "
            f'{drift:.1%} of its peak; set run.precision = "float64"'
        )
    for number, series in enumerate(sampling.traces):
        key = f"receivers.{number}"
        yield from _aliasing(model, key, series.interval * dt, series.resampling.filtered_for > 0)
        yield from _grazing_incidence(model, key, series.group.positions, steps * dt)


def _medium(model: Model) -> Iterator[str]:
    rho, order = model.material.density, model.grid.stencil.order
    if (
        "rho" in model.material.properties
        and rho.max() < 25
        and model.speeds.slowest_p.min() > 1400
    ):
        yield (
            f"medium.rho is at most {rho.max():g} kg/m³, far too light for its speeds; "
            'add unit = "g/cm3" if that is meant'
        )
    is_staircase = order > 2 and not model.medium.regions.averages
    if (
        is_staircase
        and rho.max() > _DENSITY_JUMP * rho.min()
        and (jump := largest_jump(rho)) > _DENSITY_JUMP
    ):
        yield (
            f"medium.rho jumps {jump:.0f}-fold between neighbours, so on a staircase at order "
            f'{order} the waves on both sides may be far off; set medium.sampling = "average"'
        )


def _solid_boundaries(model: Model) -> Iterator[str]:
    stencil = model.grid.stencil
    for number, axis in enumerate(model.grid.axes):
        is_solid = any(boundary.solid for boundary in axis.boundaries)
        if stencil.order > 2 and is_solid and not any(boundaries.has_closure(axis, stencil)):
            yield (
                f"grid.shape.{axis.name}: {axis.nodes} nodes across a solid are too few for the "
                f"boundary closure of order {stencil.order}; use "
                f"{2 * boundaries.closure_rows(stencil) + 1} or more, or grid.order = 2"
            )
        for key, boundary, node in axis.sides():
            has_fluid = (model.medium.phase.take(node, number, mode="clip") == Phase.FLUID).any()
            if boundary.kind == "rigid" and boundary.solid and has_fluid:
                yield (
                    f"boundary.{key} is rigid and partly solid, so it also holds the fluid on it "
                    "still, which spoils waves that run along it; set medium.sampling = "
                    '"average"'
                )


def _components(table: Source | Receiver) -> list[str]:
    if isinstance(table, Receiver):
        return [_COMPONENTS.get(name, name) for name in table.fields or ["p"]]
    given = table.tensor or table.direction
    if table.kind != "pressure" and not given:  # its components vary, or come from a mechanism
        return [table.kind]
    return [name for name, size in dict(given).items() if size] if given else [""]


def _cancelled(key: str, table: Source | Receiver, positions: Array, model: Model) -> Iterator[str]:
    """Warn of points that neither emit nor record, since a boundary holds their field at zero."""
    grid, is_sheet = model.grid, isinstance(table, Source) and bool(table.given(*SURFACES))
    components = _components(table)
    kinds: set[str] = set()
    in_fluid = take(model.speeds.slowest_s, grid.nearest_nodes(positions)) == 0
    for component in components:
        # A pressure disc, or any source in 1D, makes a plane P wave, which acts as in a fluid.
        as_fluid = in_fluid | (not component and (is_sheet or len(grid.axes) == 1))
        silent = np.isnan(positions[..., 0])
        for number, axis in enumerate(grid.axes):
            for _, boundary, node in axis.sides():
                on_it = axis.locate(positions[..., number]) == node
                on_it &= np.where(as_fluid, *_is_zero_on(boundary, axis.name, component))
                silent |= on_it
                kinds |= {boundary.condition} if on_it.any() else set()
        if not silent.all():
            return
    where = f"{key}: its points lie on a {' or '.join(sorted(kinds))} boundary"
    if is_sheet and components == [""] and not in_fluid.all():
        yield f'{where}, which cancels the plane wave of a pressure source; use kind = "force"'
    else:
        name = _QUANTITIES[len(components[0])]
        yield f"{where}, where {name} is always zero; move them into the grid"


def _is_zero_on(boundary: Boundary, normal: str, component: str) -> tuple[bool, bool]:
    """Return whether a component vanishes on a boundary: in a fluid, and in a solid.

    In a fluid, a rigid boundary cancels what a mirror reverses, and a free one the rest. A solid
    has no traction or shear strain on a free boundary, and neither moves nor stretches along a
    rigid one.
    """
    is_free, is_rigid = (kind in (boundary.kind, boundary.cut) for kind in ("free", "rigid"))
    if boundary.is_wall:
        return False, component in ("x", "y", "z")
    normals = component.count(normal)
    if component.startswith("s") and len(component) == 3:
        return is_free, is_free and normals > 0
    if not set(component) <= set("xyz"):
        return False, False
    is_strain = len(component) == 2
    is_clamped = is_rigid and (len(component) == 1 or (is_strain and not normals))
    in_fluid = (is_rigid if normals % 2 else is_free) or (is_clamped and boundary.solid)
    return in_fluid, is_clamped or (is_free and is_strain and normals == 1)


def _dispersion(chosen: Discretisation) -> Iterator[str]:
    """Warn if the predicted misfit exceeds the tolerance, and name the larger cause."""
    model, tolerance = chosen.model, chosen.sampling.scenario.accuracy.attainable
    dt = 0 if chosen.sampling.transform else chosen.step.dt
    if (asked := chosen.sampling.scenario.accuracy.tolerance) < tolerance:
        yield (
            f"accuracy.tolerance is {asked:g}, but interpolation between the nodes errs by up to "
            f"3e-4 on any grid; so the grid is chosen and judged by {tolerance:g}"
        )
    for wave in chosen.predictor.waves:
        if (misfit := wave.misfit(model.grid, dt)) <= tolerance:
            continue
        outcome = (
            f"so the waves will disperse: their misfit over the run is about {percent(misfit)}, "
            f"and accuracy.tolerance is {percent(tolerance)}"
        )
        if wave.misfit(model.grid) > min(wave.step_misfit(dt), tolerance):
            highest = model.spectra[wave.key].highest
            spacing = chosen.predictor.spacing_for(model.grid.stencil, SHARE * tolerance)
            worst = max(wave.paths, key=lambda p: replace(wave, paths=[p]).misfit(model.grid))
            cause = _CAUSES[worst.surface or ("closure" if worst.meets_closure else "")]
            yield (
                f"grid.spacing gives {1 / (highest * model.cell_time):.2g} points per wavelength "
                f"at {quantity(highest, 'Hz', 3)} of {wave.key}"
                f"{' and its harmonics' * (wave.key in model.steepening)}"
                f"{cause}, {outcome}; a spacing of {round_down(spacing, 2):g} m would do"
            )
        else:
            longest = dt * math.sqrt(SHARE * tolerance / wave.step_misfit(dt))
            yield (
                f"steps of {quantity(dt, 's')} are long for {wave.key}, {outcome}; "
                f"time.dt = {round_down(longest, 2):g} would do"
            )


def _shocks(model: Model) -> Iterator[str]:
    for key, (_, distance) in model.steepening.items():
        if math.isfinite(distance):
            after = quantity(float(f"{distance:.2g}"), "m")
            yield (
                f"{key} is so loud that a shock forms after about {after}. No grid carries its "
                "harmonics, so the waves will ring; lower the amplitude, or give the absorption"
            )


def _means(model: Model) -> Iterator[str]:
    grid = model.grid
    kinds = {b.condition for axis in grid.axes for b in axis.boundaries}
    for key, spectrum in model.spectra.items():
        if spectrum.mean > _NOTICEABLE and (
            len(grid.axes) == 1 or kinds <= {"rigid", "periodic", "empty"}
        ):
            yield (
                f"{key} has a non-zero mean, which in 1D or in a closed box leaves a pressure "
                "that stays or keeps rising; a ricker wavelet has none"
            )


def _timing(model: Model, source: SourceGroup, duration: float) -> Iterator[str]:
    key, first, wavelet = source.wavelet_key, float(source.delays.min()), source.wavelet
    if first + wavelet.onset > duration:
        yield f"{key}: its delay of {first:g} s puts it after the end of the run"
    elif (spectrum := model.spectra.get(key)) and spectrum.highest * duration < _FEWEST_PERIODS:
        yield (
            f"{key} has no period under {1 / spectrum.highest:.2g} s, and the run lasts "
            f"{duration:.2g} s; check that both are in seconds and hertz"
        )
    elif not isinstance(wavelet, Sampled) and first + wavelet.onset < 0:
        yield (
            f"{key} is already under way at time zero, and is cut off there; "
            f"delay it by {-first - wavelet.onset:.3g} s more"
        )
    elif (
        isinstance(wavelet, Sampled)
        and (last := band.last_value(wavelet))
        and first + wavelet.end < duration
    ):
        yield (
            f"{key} ends at {last:.0%} of its peak, and at {first + wavelet.end:g} s "
            "drops to zero, which makes waves too short for the grid; taper it, or add samples up "
            "to the end of the run"
        )


def _varies_by_shot(source: SourceGroup) -> bool:
    return source.wavelet.varies_by_shot or source.varies_by_shot


def _aliasing(model: Model, key: str, interval: float, is_filtered: bool) -> Iterator[str]:
    if 2 * (highest := model.highest_frequency) * interval > 1:
        passed = quantity(PASS_BAND / (2 * interval), "Hz", 3)
        outcome = f"keep only up to {passed} of" if is_filtered else "will alias"
        yield (
            f"{key}: samples {interval:g} s apart {outcome} the waves, which reach "
            f"{quantity(highest, 'Hz', 3)}; use every = {round_down(0.5 / highest, 2):g} or less"
        )


def _grazing_incidence(model: Model, key: str, receivers: Array, duration: float) -> Iterator[str]:
    """Warn of paths that meet the PML at so flat an angle that it reflects noticeably."""
    for name, echo in accuracy.grazing_echoes(model, model.grid, receivers, duration).items():
        if echo > _NOTICEABLE:
            yield (
                f"{key} lie far along the absorbing boundary {name}, where the PML may reflect "
                f"{echo:.0%} of the direct wave at grazing incidence; raise "
                "boundary.absorbing_cells or move the boundary further off"
            )
