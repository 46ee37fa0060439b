"""Reads a grid scenario onto its grid, and settles that grid first if it is left to "auto"."""

import functools
from dataclasses import replace

import numpy as np

from wavesim.backends.base import Backend
from wavesim.codegen.layout import Layout
from wavesim.codegen.program import Program
from wavesim.errors import ScenarioError
from wavesim.grid import acquisition, resolution, slabs, space
from wavesim.grid.model import Model, equation_of, read_model
from wavesim.grid.regions import Regions, read_regions
from wavesim.inputs import Inputs
from wavesim.physics.terms import Scheme
from wavesim.scenario.tables import GridScenario
from wavesim.solver.plan import Choices, PlanOptions
from wavesim.split import Split


class Reading:
    """Reads a scenario whose grid is settled. Each part is read once, when it is first needed."""

    def __init__(
        self,
        scenario: GridScenario,
        backend: Backend,
        options: PlanOptions,
        inputs: Inputs,
        choices: Choices,
        is_automatic: bool = False,
    ) -> None:
        self.scenario, self.inputs, self.choices = scenario, inputs, choices
        self._may_rest, self.warnings = options.interactive, list[str]()
        self.equation, dtype = equation_of(scenario), np.dtype(scenario.run.precision)
        grid = space.make_grid(scenario.grid, scenario.boundary, self.equation.staggered)
        grid = replace(grid, is_automatic=is_automatic)
        self.grid = grid.refined() if options.is_refined else grid
        self.layout = Layout.of(self.grid, dtype, backend.vector_bytes)
        self.lossless = self.equation.scheme(self.grid, 0)
        if not (scenario.shots and scenario.shots.aperture):
            _check_size(scenario, self.lossless, self.layout, backend, options.split)

    @functools.cached_property
    def regions(self) -> Regions:
        medium = self.scenario.medium
        sampling = medium.sampling or ("average" if self.choices["numerics"] > 1 else "nodes")
        averages = sampling == "average" and self.equation.averages
        return read_regions(medium, self.grid, self.inputs, averages, self.warnings)

    @functools.cached_property
    def survey(self) -> acquisition.Survey:
        grid, numerics = self.grid.given, self.choices["numerics"]
        return acquisition.place(self.scenario, grid, self.inputs, lambda: self.regions, numerics)

    @functools.cached_property
    def model(self) -> Model:
        if not (self.scenario.sources or self.scenario.initial or self._may_rest):
            raise ScenarioError("nothing would move: add a [[sources]] table or an [initial] field")
        parts = lambda: self.regions, lambda: self.survey
        return read_model(
            self.scenario, self.grid, *parts, self.inputs, self.choices, self.warnings
        )


def read_scenario(
    scenario: GridScenario, backend: Backend, options: PlanOptions, inputs: Inputs
) -> Reading:
    choices = options.first_choices()
    if not resolution.is_automatic(scenario):
        return Reading(scenario, backend, options, inputs, choices)
    trials: list[Reading] = []
    is_automatic = scenario.grid.spacing == "auto"

    def read(settled: GridScenario) -> tuple[Model, acquisition.Survey]:
        fresh = Inputs(options.split), dict(choices)
        trials[:] = [Reading(settled, backend, options, *fresh, is_automatic)]
        return trials[0].model, trials[0].survey

    chosen = choices.get("grid") or resolution.choose(scenario, read)
    settled = resolution.settled(scenario, chosen)
    grid, boundary = settled.grid, settled.boundary
    if trials and (trials[0].scenario.grid, trials[0].scenario.boundary) == (grid, boundary):
        reading = trials[0]  # the last trial was on the grid that is chosen
        vars(inputs).update(vars(reading.inputs))
    else:
        reading = Reading(settled, backend, options, inputs, choices, is_automatic)
    reading.choices["grid"] = chosen
    return reading


def _check_size(
    scenario: GridScenario, scheme: Scheme, layout: Layout, backend: Backend, split: Split
) -> None:
    """Check a lower bound on the memory, so that a huge grid fails before any array is made."""
    medium = scenario.medium
    given = (getattr(medium, name) for name in medium.named)
    varies = bool(medium.regions) or any(  # a property is a number, a gradient or an array
        not isinstance(value, float) and getattr(value, "gradient", True) for value in given
    )
    uniform = scheme.coefficients[1:] if varies else scheme.coefficients  # one must be whole
    least = Program(equation_of(scenario), scheme, layout, frozenset(uniform))
    slabs.check_memory(least.bytes // split.size, layout, backend, split)
