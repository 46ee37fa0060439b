"""Chooses the stencil's weights, the time step, and whether to remove time dispersion.

These depend on one another. Optimized weights lower the CFL limit a little. With the correction,
dt can lie near that limit; without it, dt must be short enough for leapfrog to be accurate.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from wavesim.errors import ScenarioError
from wavesim.grid import timestep
from wavesim.grid.accuracy import SHARE, Predictor
from wavesim.grid.acquisition import Survey
from wavesim.grid.model import Model
from wavesim.grid.sampling import Sampling, has_huge_maps, plan_sampling, relative_cost
from wavesim.grid.timestep import TimeStep
from wavesim.physics import dispersion
from wavesim.physics.time_dispersion import WIDEST_BAND, Transform
from wavesim.scenario.outputs import EXPOSURES
from wavesim.scenario.properties import Wall
from wavesim.scenario.tables import GridScenario
from wavesim.solver.plan import Choices, PlanOptions

_HIGHEST_PHASE = 1.1  # Ω dt at the top of the band, above which the correction would cut it off
_POWER_LAW_ERROR = 0.008  # of α at the top of the band, that the time step may add
_WORTH = 1.5  # a corrected run is the more accurate, so it may cost this much more
_NEEDED = 3  # and this much again, if dt is given, and too long for leapfrog to be accurate


@dataclass(frozen=True)
class Discretisation:
    model: Model  # with the chosen weights
    step: TimeStep
    sampling: Sampling
    predictor: Predictor
    about_correction: str

    @property
    def misfit(self) -> float:
        dt = 0 if self.sampling.transform else self.step.dt
        return self.predictor.misfit(self.model.grid, dt)


def choose(
    scenario: GridScenario, model: Model, survey: Survey, choices: Choices, options: PlanOptions
) -> Discretisation:
    time, numerics, fixed = scenario.time, choices["numerics"], None
    if time.dt or time.steps or numerics < 3:  # then dt does not depend on the other choices
        accurate = min(_leapfrog_dt(model), _lossy_dt(model))
        fixed = timestep.choose(model, time.dt, accurate, scenario.receivers, options.find_limit)
    duration = time.duration or (time.steps or 0) * (fixed.dt if fixed else 0)
    predictor = Predictor(scenario, model, survey, duration)
    if numerics > 2:
        model, fixed = _with_weights(model, predictor, fixed, choices, options.find_limit)
    short = min(_uncorrected_dt(model, predictor, scenario.accuracy.tolerance), _lossy_dt(model))

    def at(step: TimeStep, band: float | None, remark: str) -> Discretisation:
        transform = Transform(min(2 * math.pi * band * step.dt, WIDEST_BAND)) if band else None
        # An automatic dt is stored with the correction that it was chosen for.
        settled = time if fixed else time.model_copy(update={"dispersion_correction": bool(band)})
        given = scenario.model_copy(update={"time": settled})
        sampling = plan_sampling(given, model, survey, step.dt, transform, numerics)
        return Discretisation(model, step, sampling, predictor, remark)

    def uncorrected(reason: str) -> Discretisation:
        choices.update({"corrected_band": None} if numerics > 2 else {})
        step = fixed or timestep.choose(
            model, None, short, scenario.receivers, options.find_limit, may_resample=True
        )
        shorter = "; the step is shorter instead" * (not fixed and step.reason == "accuracy")
        return at(step, None, f"not removed, {reason}{shorter}")

    removed = "removed by the forward and inverse transforms"
    if fixed and (numerics < 3 or "corrected_band" in choices):
        band = choices.get("corrected_band")
        return at(fixed, band, removed) if band else uncorrected("as the run began")
    is_asked = time.dispersion_correction
    if is_asked is False or (options.live and not is_asked):
        return uncorrected("as asked" if is_asked is False else "so that the fields are physical")
    if obstacle := _obstacle(scenario, model, fixed):
        if is_asked and not model.initial and model.sources:
            raise ScenarioError(
                f"time.dispersion_correction: cannot be done, {obstacle}; remove it"
            )
        return uncorrected(obstacle)
    # A step ends one frame at most. Those closer than even an uncorrected step are merged.
    longest = min(_corrected_dt(scenario, model), max(_frame_interval(scenario), short))
    step = fixed or timestep.choose(model, None, longest, (), options.find_limit, digits=3)
    costly = "since that would cost too much for these outputs"
    if not is_asked and scenario.maps and has_huge_maps(at(step, None, "").sampling, model):
        return uncorrected(costly)
    corrected = at(step, band := _bandwidth(model), removed)
    # With a given dt this does not depend on the run's length, so a longer run chooses alike.
    shortening = step.dt / (_leapfrog_dt(model) if fixed else short)
    worth = _WORTH * (1 if shortening <= 1 else shortening * (_NEEDED if fixed else 1))
    if not is_asked and relative_cost(corrected.sampling, model, bool(fixed)) > worth:
        return uncorrected(costly)
    choices["corrected_band"] = band
    return corrected


def _with_weights(
    model: Model, predictor: Predictor, fixed: TimeStep | None, choices: Choices, find_limit: bool
) -> tuple[Model, TimeStep | None]:
    """Optimize the weights, unless a time step that is fixed would then be too near the limit."""
    grid, is_stored = model.grid, "stencil_band" in choices
    best = predictor.weights(grid.stencil, grid.coarsest)
    if (
        band := choices.setdefault("stencil_band", None if best == grid.stencil else best.band)
    ) is None:
        return model, fixed
    stencil = replace(grid.stencil, band=band, fits_rayleigh_waves=True)
    fitted = replace(model, grid=replace(grid, stencil=stencil))
    again = fixed and timestep.if_stable(fitted, fixed, find_limit)
    if fixed and not (again or is_stored):
        choices["stencil_band"] = None
        return model, fixed
    return fitted, again or fixed


def _leapfrog_dt(model: Model) -> float:
    """Return the step at which leapfrog is about as accurate as the stencil, period for period."""
    stencil, spectra = model.grid.stencil, model.carried_spectra
    return min(
        (dispersion.accurate_dt(s, stencil, model.cell_time) for s in spectra), default=math.inf
    )


def _uncorrected_dt(model: Model, predictor: Predictor, tolerance: float) -> float:
    """Shorten that step if the run is so long that its errors would exceed the tolerance."""
    if math.isinf(dt := _leapfrog_dt(model)):
        return dt
    of_grid = predictor.misfit(model.grid)
    if (found := max(wave.step_misfit(dt) for wave in predictor.waves)) > tolerance:
        dt *= math.sqrt(min(max(SHARE * tolerance, of_grid) / found, 1))
    while model.steepening and of_grid < 0.9 * tolerance < predictor.misfit(model.grid, dt):
        dt *= 0.9  # for the harmonics, the errors of the stencil and of the step may add up
    return dt


def _corrected_dt(scenario: GridScenario, model: Model) -> float:
    """Losses and walls take the trapezoidal rule, which leaves a relative error of (ω dt)² / 8."""
    conditions = [side for _, side in scenario.boundary] + [r.wall for r in scenario.medium.regions]
    longest = min(_HIGHEST_PHASE / (2 * math.pi * _highest(model)), timestep.least_lifted(model))
    if model.material.relaxation or any(isinstance(side, Wall) for side in conditions):
        centre = max(spectrum.centre for spectrum in model.carried_spectra)
        phase = math.sqrt(8 * SHARE * scenario.accuracy.tolerance)
        return min(longest, phase / (2 * math.pi * centre), _lossy_dt(model))
    return longest


def _lossy_dt(model: Model) -> float:
    """The trapezoidal rule shifts frequencies by up to (ω dt)² / 8, which a power law feels."""
    fit = model.material.relaxation
    if not fit or not (slope := max(abs(power - 1) for power in fit.tables)):
        return math.inf
    return math.sqrt(8 * _POWER_LAW_ERROR / slope) / (2 * math.pi * fit.band[1])


def _frame_interval(scenario: GridScenario) -> float:
    gaps = (
        np.diff(np.unique(t.times)) if t.times else [t.every or math.inf]
        for t in scenario.snapshots
    )
    return float(min((gap for table in gaps for gap in table), default=math.inf))


def _obstacle(scenario: GridScenario, model: Model, fixed: TimeStep | None) -> str | None:
    if model.equation.is_nonlinear:
        return "since the equation is nonlinear"
    if kinds := [table.kind for table in scenario.maps if table.kind in EXPOSURES]:
        return f"since a map of {kinds[0]} needs the physical fields"
    if model.initial:
        return "since the run starts from an initial field"
    if not model.carried_spectra:
        return "since no source emits anything"
    if fixed and 2 * math.pi * _highest(model) * fixed.dt > 1.3 * _HIGHEST_PHASE:
        return "since the sources' band is too wide for this time step"
    return None


def _highest(model: Model) -> float:
    return max(spectrum.highest for spectrum in model.carried_spectra)


def _bandwidth(model: Model) -> float:
    """Return the frequency up to which the outputs keep what the sources emit, in hertz."""
    emitted = max(source.wavelet.bandwidth for source in model.sources)
    carried = model.fastest / (2 * model.grid.finest)
    return float(f"{max(min(emitted, carried), 1.25 * _highest(model)):.2g}")
