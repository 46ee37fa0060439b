"""Values on the grid's nodes: the medium with its regions, and initial fields.

Arrays here broadcast to the grid's shape, so a uniform medium is a single number.
"""

import functools
from collections.abc import Iterable

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.physics.grid import ON_NODE, Grid
from wavesim.plan.grid import space
from wavesim.plan.inputs import PRESSURE, SPEED, Inputs, Units
from wavesim.scenario.base import ArrayReference
from wavesim.scenario.medium import Box, Ellipsoid, Gradient, Initial, Layer, Medium


def make_speed(
    medium: Medium, grid: Grid, dtype: np.dtype, inputs: Inputs, warnings: list[str]
) -> Array:
    vp = _evaluate("medium.vp", medium.vp, grid, dtype, inputs)
    for number, region in enumerate(medium.regions):
        key = f"medium.regions.{number}"
        inside = _inside(key, region, grid)
        if not inside.any():
            warnings.append(f"{key} covers no node of the grid; check its position and size")
        vp = np.where(inside, _evaluate(f"{key}.vp", region.vp, grid, dtype, inputs), vp)
    if not 0 < vp.min() <= vp.max() < np.inf:
        _refuse("medium.vp", vp, np.isfinite(vp) & (vp > 0), grid, "speeds must be positive")
    return vp


def make_initial(
    initial: Initial | None, grid: Grid, dtype: np.dtype, inputs: Inputs
) -> dict[str, Array]:
    if initial is None:
        return {}
    p = _cast(_on_grid("initial.p", initial.p, grid, inputs, PRESSURE), dtype)
    if not -np.inf < p.min() <= p.max() < np.inf:
        _refuse("initial.p", p, np.isfinite(p), grid, "values must be finite")
    return {"p": p}


def is_uniform(medium: Medium) -> bool:
    """As far as can be told without building it."""
    return isinstance(medium.vp, float) and not medium.regions


def _evaluate(
    key: str, given: float | Gradient | ArrayReference, grid: Grid, dtype: np.dtype, inputs: Inputs
) -> Array:
    if isinstance(given, ArrayReference):
        return _cast(_on_grid(key, given, grid, inputs, SPEED), dtype)
    values = np.full([1] * len(grid.axes), given.value if isinstance(given, Gradient) else given)
    if isinstance(given, Gradient):
        space.check_axes(f"{key}.gradient", given.gradient, grid.names)
        values = sum(
            (rate * grid.mesh[name] for name, rate in sorted(given.gradient.items())), values
        )
    return _cast(values, dtype)


def _on_grid(key: str, given: ArrayReference, grid: Grid, inputs: Inputs, units: Units) -> Array:
    return inputs.on_grid(key, given, grid, units)


def _cast(values: Array, dtype: np.dtype) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):  # what is not finite is refused later
        return values.astype(dtype, copy=False)


def _inside(key: str, region: Box | Ellipsoid | Layer, grid: Grid) -> Array:
    """Nodes on a region's surface belong to it."""
    mesh, slack = grid.mesh, ON_NODE * grid.finest
    if isinstance(region, Box):
        space.check_axes(f"{key}.bounds", region.bounds, grid.names)
        return _all(
            (mesh[name] >= min(ends) - slack) & (mesh[name] <= max(ends) + slack)
            for name, ends in region.bounds.items()
        )
    if isinstance(region, Ellipsoid):
        centre = space.vector(f"{key}.center", region.center, grid.names)
        radii = space.vector(f"{key}.radii", region.radii, grid.names)
        squares = (((x - c) / r) ** 2 for x, c, r in zip(mesh.values(), centre, radii, strict=True))
        return np.asarray(sum(squares) <= 1 + ON_NODE)
    down = grid.names[0]
    if down in region.dip:
        raise ScenarioError(f"{key}.dip: a layer lies across {down}, so it cannot dip along it")
    space.check_axes(f"{key}.dip", region.dip, grid.names)
    depth = mesh[down]
    for name, degrees in sorted(region.dip.items()):
        depth = depth - np.tan(np.radians(degrees)) * mesh[name]
    top = -np.inf if region.top is None else region.top
    bottom = np.inf if region.bottom is None else region.bottom
    return np.asarray((depth >= top - slack) & (depth <= bottom + slack))


def _all(masks: Iterable[Array]) -> Array:
    return functools.reduce(np.logical_and, masks, np.array(True))


def _refuse(key: str, values: Array, good: Array, grid: Grid, rule: str) -> None:
    node = np.unravel_index(np.argmin(good), good.shape)
    position = np.array([a.origin + i * a.spacing for a, i in zip(grid.axes, node, strict=True)])
    raise ScenarioError(
        f"{key} is {values[node]:g} at {space.describe(grid, position)}; correct it: {rule}"
    )
