"""Assembles what is simulated: the medium, the boundaries, the sources and their frequencies."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError, collect, collect_each, raise_all
from wavesim.grid import absorbing, channels, harmonics, losses, medium, sources
from wavesim.grid.acquisition import Survey
from wavesim.grid.cut.cells import CutCells
from wavesim.grid.cut.search import find_cut_cells
from wavesim.grid.given import Given, read_values
from wavesim.grid.harmonics import Steepening
from wavesim.grid.initial import read_initial
from wavesim.grid.medium import Medium
from wavesim.grid.regions import Phase, Regions
from wavesim.inputs import Inputs
from wavesim.physics.band import signal_spectra
from wavesim.physics.equations.acoustic import StaggeredScalar
from wavesim.physics.equations.base import Equation, Material, SpeedBounds
from wavesim.physics.grid import Grid
from wavesim.physics.sources import SourceGroup, merged
from wavesim.physics.stability import cfl_limit
from wavesim.physics.wavelets import Spectrum
from wavesim.scenario.base import numbered
from wavesim.scenario.medium import Boundary
from wavesim.scenario.properties import Wall
from wavesim.scenario.tables import GridScenario
from wavesim.solver.plan import Choices

_LONG_WAVE = 500  # in cells


@dataclass(frozen=True)
class Model:
    equation: Equation
    grid: Grid
    material: Material
    medium: Medium
    cut: CutCells | None
    speeds: SpeedBounds  # on the nodes; a void or rigid body has no S waves
    slowest: float  # of all waves in the model
    fastest: float
    initial: Mapping[str, Array]
    sources: Sequence[SourceGroup]
    spectra: Mapping[str, Spectrum]  # of each wavelet and initial field, by its key
    carried_spectra: Sequence[Spectrum]  # with those of other shots, as far as the grid holds them
    has_jumps: bool  # whether a model's file has any, which were filtered for an automatic grid
    steepening: Mapping[str, Steepening]  # by the keys of `spectra`, which include the harmonics
    artefact_remedy: str | None = None  # as medium.shear_artefact, if the medium has one
    cap_shares: Array | None = None  # of ε - δ, which elliptic caps take from each node

    @property
    def cell_time(self) -> float:
        """The time in which the slowest wave crosses the widest cell."""
        return self.grid.coarsest / self.slowest

    @property
    def longest_wavelength(self) -> float:
        """That of the fastest wave, at the lowest of the spectra's centres."""
        return self.fastest / min((s.centre for s in self.carried_spectra), default=math.inf)

    @property
    def highest_frequency(self) -> float:
        return max((spectrum.highest for spectrum in self.spectra.values()), default=0)

    @property
    def top_frequency(self) -> float:
        """A bound on the band. That of an initial field rises with the speed where it lies."""
        tops = (
            spectrum.highest * (self.fastest / self.slowest if key.startswith("initial.") else 1)
            for key, spectrum in self.spectra.items()
        )
        return max(tops, default=math.inf)

    @property
    def long_wave_share(self) -> float:
        """The largest share of a spectrum's energy in waves that a layer may fail to absorb."""
        top = self.fastest / (_LONG_WAVE * self.grid.finest)
        return max(
            (float(s.power[s.frequency < top].sum()) for s in self.carried_spectra), default=1
        )


def equation_of(scenario: GridScenario) -> Equation:
    """Return the scenario's equation. Only a staggered grid holds voids, rigid bodies and walls."""
    outputs = *scenario.receivers, *scenario.snapshots, *scenario.maps
    fields = (name for table in outputs for name in table.fields or ())
    needs = {name for field in fields for name in channels.observables(field, "xyz")}
    needs |= {table.kind for table in scenario.maps} | {table.kind for table in scenario.sources}
    for force in (table for table in scenario.sources if table.kind == "force"):
        given = force.direction or {"x": 1.0, "y": 1.0}  # its table of points may hold any
        needs |= {f"v{a}" for a, part in given.items() if part}
    needs |= {name for name, value in scenario.initial or () if value is not None}
    equation = scenario.medium.make_equation(needs)
    has_walls = any(isinstance(value, Wall) for _, value in scenario.boundary)
    has_surfaces = has_walls or not all(region.is_material for region in scenario.medium.regions)
    return StaggeredScalar() if has_surfaces and not equation.staggered else equation


def fill_grid(
    equation: Equation,
    grid: Grid,
    regions: Regions,
    given: list[dict[int, Given]],
    boundary: Boundary,
    choices: Choices,
    warnings: list[str],
) -> tuple[Medium, SpeedBounds, Grid, CutCells | None]:
    """Put the medium on a grid, and fit the grid's boundaries to it."""
    painted = medium.paint(equation, regions, given, warnings)
    speeds = equation.speeds(painted.nodal)
    if painted.phase.max() >= Phase.VOID and speeds.slowest_s.any():
        speeds = speeds._replace(slowest_s=speeds.slowest_s * (painted.phase == Phase.SOLID))
    fitted = absorbing.fit_to_medium(grid, painted, speeds, boundary, choices)
    cut = find_cut_cells(painted, fitted)
    return painted, speeds, cut.grid if cut else fitted, cut


def read_model(
    scenario: GridScenario,
    grid: Grid,
    regions: Callable[[], Regions],
    survey: Callable[[], Survey],
    inputs: Inputs,
    choices: Choices,
    warnings: list[str],
) -> Model:
    """Read the model. Its parts are called late, so that their errors show together."""
    equation, dtype = equation_of(scenario), np.dtype(scenario.run.precision)
    lossless = equation.scheme(grid, 0)

    def read_medium() -> tuple[Medium, SpeedBounds, Grid, CutCells | None]:
        given = {"medium": scenario.medium, **numbered("medium.regions", scenario.medium.regions)}
        shapes, values = collect(regions, lambda: read_values(equation, given, grid, dtype, inputs))
        return fill_grid(equation, grid, shapes, values, scenario.boundary, choices, warnings)

    (painted, speeds, grid, cut), initial, tables = collect(
        read_medium,
        lambda: read_initial(scenario.initial, lossless, grid, dtype, inputs),
        lambda: collect_each(
            sources.read,
            [(*table, survey(), lossless, grid, inputs) for table in enumerate(scenario.sources)],
        ),
    )
    raise_all(equation.initial_errors(material := painted.nodal, initial))
    setting = survey(), equation.scheme(grid, 0), grid, painted, choices
    groups = [sources.make_group(table, *setting) for table in tables]
    groups = merged(groups) if choices["numerics"] > 1 else groups
    bounds = [speeds, equation.speeds(cut.matter_items)] if cut else [speeds]
    fastest = max(float(bound.fastest_p.max()) for bound in bounds)
    slowest = min(float(c.min(initial=fastest, where=c > 0)) for bound in bounds for c in bound[1:])
    spectra, lower, carried = {}, list[Spectrum](), fastest / (2 * grid.finest)
    for group in groups:
        if extremes := signal_spectra(group.wavelet, carried):
            lower, spectrum = lower + extremes[:-1], extremes[-1]
            _check_speed_units(key := group.wavelet_key, spectrum, speeds, grid)
            # Only a pressure source leaves its mean behind.
            has_mean = group.kind == "pressure" and not group.is_reversed
            spectra[key] = spectrum if has_mean else replace(spectrum, mean=0)
    for name, values in initial.items():
        if lines := list(_initial_spectra(grid, speeds.fastest_p, values)):
            sharpest = max(lines, key=lambda spectrum: spectrum.highest)
            spectra[f"initial.{name}"] = replace(sharpest, mean=0)
    waves = [spectrum.below(carried) for spectrum in (*spectra.values(), *lower)]
    if choices["numerics"] == 1:  # which fitted Q to the raw spectra
        waves = [group.wavelet.spectrum for group in groups if group.wavelet.spectrum]
        waves += [spectra[key] for key in spectra if key.startswith("initial.")]
    band, centre = losses.band_of(waves, slowest / (4 * grid.coarsest))
    if steepening := _steepening(scenario, equation, grid, material, groups, initial, spectra):
        third = min(3 * max(spectrum.highest for spectrum in waves), carried)
        for key, (sigma, _) in steepening.items():
            spectra[key] = harmonics.with_harmonics(spectra[key], sigma)
        waves = [spectrum.below(carried) for spectrum in (*spectra.values(), *lower)]
        band = losses.band_of(waves, 0, third)[0]  # even faint harmonics are what a user looks at
    model = Model(
        equation,
        grid,
        material,
        painted,
        cut,
        speeds,
        slowest,
        fastest,
        initial,
        groups,
        spectra,
        waves,
        inputs.has_jumps,
        steepening,
    )
    model = replace(model, grid=absorbing.fit_to_waves(grid, model.longest_wavelength, choices))
    materials = [material, cut.matter_items] if cut else [material]
    reference = scenario.medium.reference_frequency
    if not (groups or initial or reference) and any(q.any() for q in material.inverse_q.values()):
        raise ScenarioError(
            "medium.reference_frequency is missing, and no source tells at which frequency the "
            "speeds of this lossy medium hold; add it"
        )
    relaxation = losses.relaxation(materials, band, reference or centre, choices)
    if "heating" in equation.needs and not relaxation:
        raise ScenarioError("maps: a lossless medium has no heating; give it attenuation or qp")
    return replace(model, material=replace(material, relaxation=relaxation))


def _steepening(
    scenario: GridScenario,
    equation: Equation,
    grid: Grid,
    material: Material,
    groups: Sequence[SourceGroup],
    initial: Mapping[str, Array],
    spectra: Mapping[str, Spectrum],
) -> dict[str, Steepening]:
    if not equation.is_nonlinear:
        return {}
    time = scenario.time
    dt = time.dt or cfl_limit(grid, float(material["vp"].max()))
    beams = harmonics.Beams(grid, material, time.duration or (time.steps or 0) * dt)
    loud = {group.wavelet_key: group for group in groups if group.wavelet_key in spectra}
    found = beams.of_sources(list(loud.values()), [spectra[key].centre for key in loud])
    others = {
        key: beams.of_initial(initial, s.centre) for key, s in spectra.items() if key not in loud
    }
    return dict(zip(loud, found, strict=True)) | others


def _check_speed_units(key: str, spectrum: Spectrum, speeds: SpeedBounds, grid: Grid) -> None:
    for name, values in ("vp", speeds.fastest_p), ("vs", speeds.slowest_s):
        if 0 < (top := float(values.max())) < 20 and top / spectrum.centre < 0.2 * grid.coarsest:
            raise ScenarioError(
                f"medium.{name} is at most {top:g} m/s, so the waves of {key} are far shorter than "
                'a cell; give speeds in m/s, or add unit = "km/s" to the model\'s file'
            )


def _initial_spectra(grid: Grid, vp: Array, values: Array) -> Iterator[Spectrum]:
    """Yield the spectra of an initial field's waves, along each grid line through its peak."""
    peak = max(values.argmax(), values.argmin(), key=lambda place: abs(values.flat[place]))
    node: tuple[Any, ...] = np.unravel_index(peak, values.shape)
    speed = float(np.broadcast_to(vp, grid.shape)[node])
    for number, axis in enumerate(grid.axes):
        line = np.asarray(values[(*node[:number], slice(None), *node[number + 1 :])])
        line = np.ldexp(line, -np.frexp(values[node])[1])  # so that no sum overflows
        if np.ptp(line):
            cycle = line if axis.periodic else np.concatenate([line, line[-2:0:-1]])
            if spectrum := Spectrum.of(cycle - cycle.mean(), axis.spacing / speed, periodic=True):
                yield spectrum
