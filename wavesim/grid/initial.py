"""Reads the fields that [initial] gives, on the grid's nodes."""

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError, collect_each
from wavesim.grid.given import UNITS, cast
from wavesim.grid.material import Places, check_values
from wavesim.grid.refinement import refined
from wavesim.inputs import Inputs
from wavesim.physics.grid import Grid
from wavesim.physics.terms import Scheme
from wavesim.scenario.base import ArrayReference, Table


def read_field(
    name: str, reference: ArrayReference, scheme: Scheme, grid: Grid, inputs: Inputs
) -> Array:
    return inputs.on_grid(f"initial.{name}", reference, grid, UNITS[scheme.observables[name].unit])


def read_initial(
    table: Table | None, scheme: Scheme, grid: Grid, dtype: np.dtype, inputs: Inputs
) -> dict[str, Array]:
    def read(name: str, reference: ArrayReference) -> tuple[str, Array]:
        key = f"initial.{name}"
        if name not in scheme.initial:
            raise ScenarioError(
                f"{key}: is no field of this equation on this grid; use {', '.join(scheme.initial)}"
            )
        values = cast(read_field(name, reference, scheme, grid, inputs), dtype)
        values = refined(values, grid, is_material=False)
        if not -np.inf < values.min() <= values.max() < np.inf:
            check_values(key, values, np.isfinite(values), Places(grid), "values must be finite")
        return name, values

    given = [(name, reference) for name, reference in table or () if reference]
    if table and not given:
        raise ScenarioError("initial: needs a field, such as p")
    return dict(collect_each(read, given))
