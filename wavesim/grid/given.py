"""Reads the values that [medium] and each of its regions give for each property."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.ndimage

from wavesim.arrays import Array
from wavesim.distributed import distributed
from wavesim.errors import ScenarioError, collect_each
from wavesim.geometry.positions import check_axes
from wavesim.grid.refinement import (
    needs_refining,
    refined,
    refined_speed,
)
from wavesim.inputs import Inputs, about
from wavesim.inputs.units import (
    ANGLE,
    ATTENUATION,
    DENSITY,
    PRESSURE,
    SPEED,
    Units,
    attenuation_units,
    in_si,
    si_factor,
)
from wavesim.physics import anisotropy
from wavesim.physics.equations.base import Equation
from wavesim.physics.grid import Grid
from wavesim.physics.stiffness import CONSTANTS
from wavesim.scenario.base import ArrayReference, Table
from wavesim.scenario.properties import Gradient

UNITS: dict[str, Units] = {
    "m/s": SPEED,
    "kg/m^3": DENSITY,
    "Pa": PRESSURE,
    "degree": ANGLE,
}  # by the SI unit


class Given(NamedTuple):
    """One table's values of one property, in SI units."""

    key: str
    values: Array
    is_array: bool
    is_refined: bool = False  # whether it is interpolated from every second node
    reach: int = 0  # the nodes over which resampling has spread each sample
    power: float = 1.0  # of frequency, in an attenuation


def read_values(
    equation: Equation, tables: Mapping[str, Table], grid: Grid, dtype: np.dtype, inputs: Inputs
) -> list[dict[int, Given]]:
    """Read what [medium] and its regions give for each property, and then for each Q."""

    def read(units: dict[str, Units], default: float | None, inner: str = "") -> dict[int, Given]:
        found = {0: Given("medium", uniform(default, grid, dtype), False)} if default else {}
        for number, (where, table) in enumerate(tables.items()):
            if inner:
                where, table = f"{where}.{inner}", getattr(table, inner)
            for name in table.given(*units) if table else ():
                key, given = f"{where}.{name}", getattr(table, name)
                power = 1.0 if getattr(given, "power", None) is None else given.power
                known = (
                    _attenuation(key, given, power) if units[name] is ATTENUATION else units[name]
                )
                values = _evaluate(key, given, known, grid, dtype, inputs)
                is_array, reach = isinstance(given, ArrayReference), inputs.reach.get(key, 0)
                is_coarse, values = needs_refining(values, grid), refined(values, grid, True)
                found[number] = Given(key, values, is_array, is_coarse, reach, power)
        return found

    columns = [({p.name: UNITS.get(p.unit, {})}, p.default, p.table) for p in equation.properties]
    columns += [
        ({q.name: {}, q.attenuation: ATTENUATION}, None, "") for q in equation.quality_factors
    ]
    found = collect_each(read, columns)
    by_name = {p.name: column for p, column in zip(equation.properties, found, strict=False)}
    for number, (where, table) in enumerate(tables.items()) if "c33" in by_name else ():
        _complete_stiffness(by_name, number, where, table, uniform(0, grid, dtype))
    for speeds in (by_name[p.name] for p in equation.properties if p.unit == "m/s"):
        for number, speed in speeds.items():
            rho = by_name.get("rho", {}).get(number)
            density = rho.values if rho and rho.is_refined else uniform(1, grid, dtype)
            if speed.is_refined or (density.size > 1 and not speed.is_array):
                values = refined_speed(speed.values, density, grid)
                speeds[number] = speed._replace(values=values, is_array=True, is_refined=True)
    return found


def _complete_stiffness(
    columns: dict[str, dict[int, Given]], number: int, where: str, table: Any, zero: Array
) -> None:
    """Add what a table implies. Zero stands for its speeds or its stiffness, whichever it lacks."""
    constants, implied = {}, list(CONSTANTS) if table.given("vp") else []
    if table.stiffness:
        given = {name: columns[name][number].values for name in table.stiffness.given(*CONSTANTS)}
        constants, implied = anisotropy.completed(given) or {}, [*CONSTANTS, "vp", "vs"]
        if not constants:
            raise ScenarioError(
                f"{where}.stiffness: gives too few constants; it needs at least c11, c13, c33 and "
                "c44 or c55, or for a cubic crystal c11, c12 and c44"
            )
    for name in implied:
        values = constants.get(name, zero)
        columns[name].setdefault(number, Given(f"{where}.{name}", values, values.size > 1))


def without_gaps(given: list[dict[int, Given]], is_empty: Array) -> list[dict[int, Given]]:
    """Resampling spreads the zeros or NaN that mark a void. Take the nearest material there."""
    given = [dict(tables) for tables in given]
    for number, vp in list(given[0].items()):
        if not (vp.reach and is_empty.any()) or (is_valid := vp.values > 0).all():
            continue
        is_near = scipy.ndimage.maximum_filter(is_empty, 2 * vp.reach + 1)
        is_gap = ~is_valid & is_near & ~is_empty
        if not (is_gap.any() and is_valid.any()):
            continue
        nearest = scipy.ndimage.distance_transform_edt(~is_valid, None, False, return_indices=True)
        for tables in (
            t for t in given if number in t and t[number].values.shape == is_valid.shape
        ):
            values = tables[number].values
            tables[number] = tables[number]._replace(
                values=np.where(is_gap, values[*nearest], values)
            )
    return given


def _attenuation(key: str, given: object, power: float) -> Units:
    if not (unit := getattr(given, "unit", None)):
        raise ScenarioError(f'{key}: give its unit, as in {{ value = 0.5, unit = "dB/cm/MHz" }}')
    if si_factor(unit, ATTENUATION) is None:
        raise ScenarioError(
            f"{key}: the unit {unit!r} is not known here; use one of {', '.join(ATTENUATION)}, "
            "and give any exponent of frequency apart, as in power = 1.5"
        )
    return attenuation_units(power)


def _evaluate(
    key: str,
    given: float | Gradient | ArrayReference,
    units: Units,
    grid: Grid,
    dtype: np.dtype,
    inputs: Inputs,
) -> Array:
    unit = getattr(given, "unit", None)
    if isinstance(given, ArrayReference):
        return cast(inputs.on_grid(key, given, grid, units), dtype)
    if not isinstance(given, Gradient):
        return uniform(given, grid, dtype)
    check_axes(f"{key}.gradient", given.gradient, grid.names)
    slopes = [rate * grid.mesh[name] for name, rate in sorted(given.gradient.items())]

    def in_planes(planes: slice) -> Array:
        own = (slope[planes] if len(slope) > 1 else slope for slope in slopes)
        return cast(in_si(sum(own, np.full([1] * len(grid.axes), given.value)), unit, units), dtype)

    with about(key):
        shape = np.broadcast_shapes([1] * len(grid.axes), *(slope.shape for slope in slopes))
        return distributed(in_planes, shape, inputs.split)


def uniform(value: float, grid: Grid, dtype: np.dtype) -> Array:
    return cast(np.full([1] * len(grid.axes), float(value)), dtype)


def cast(values: Array, dtype: np.dtype) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):  # what is not finite is reported later
        return values.astype(dtype, copy=False)
