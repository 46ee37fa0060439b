"""Checks the values of a medium, and turns them into a Material. Errors name the node at fault."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError, collect, collect_each
from wavesim.geometry.positions import describe
from wavesim.grid.given import Given
from wavesim.inputs.units import attenuation_units
from wavesim.physics.equations.base import Equation, Material, Property, QualityFactor
from wavesim.physics.grid import Grid

_HEADROOM = 100  # below overflow, since losses stiffen a medium and moduli are added up


class Places(NamedTuple):
    """Where values lie: on all nodes, or in a list whose `nodes` are (axis, entry)."""

    grid: Grid
    nodes: Array | None = None


def checked_material(
    equation: Equation,
    given: Sequence[dict[int, Given]],
    arrays: Sequence[Array],
    owners: Sequence[Array],
    places: Places,
) -> Material:
    """Check the values of each column, and convert those of attenuation to 1/Q."""
    values = {p.name: array for p, array in zip(equation.properties, arrays, strict=False)}
    qualities = list(enumerate(equation.quality_factors, len(values)))
    values |= equation.derived(places.grid, values)
    *_, losses = collect(
        *(partial(_check_sign, p, values[p.name], places) for p in equation.properties),
        *(
            partial(check_values, f"medium.{n}", values.get(n), ok, places, rule)
            for n, ok, rule in equation.constraints(values)
        ),
        lambda: collect_each(
            _inverse_q,
            ((q, given[k], arrays[k], owners[k], values[q.speed], places) for k, q in qualities),
        ),
    )
    inverse_q = {q.speed: loss for (_, q), loss in zip(qualities, losses, strict=True)}
    powers = {}
    for k, q in qualities:
        if any(table.power != 1 for table in given[k].values()):
            of_table = np.ones(max(given[k]) + 1, arrays[k].dtype)
            of_table[list(given[k])] = [table.power for table in given[k].values()]
            powers[q.speed] = of_table[owners[k]] + np.zeros_like(inverse_q[q.speed])
    values = {name: array for name, array in values.items() if array.dtype != bool}
    return Material(values, inverse_q, powers=powers)


def _inverse_q(
    quality: QualityFactor,
    tables: dict[int, Given],
    values: Array,
    owner: Array,
    speed: Array,
    places: Places,
) -> Array:
    """Return 1/Q. Where the speed is zero, as vs is in a fluid, any value of Q is accepted."""

    def converted(is_q: bool, power: float) -> tuple[Array, Array, Array, str]:
        """Return 1/Q, the values as the user gave them, which are valid, and the rule."""
        if is_q:
            return 1 / values, values, values >= 1, "Q must be 1 or more, or inf"
        shown, loss = values / attenuation_units(power)["dB/cm/MHz"], values * speed / np.pi
        if power != 1:
            good = (values >= 0) & np.isfinite(values)
            return loss, shown, good, "in dB/cm/MHz, it must be 0 or more"
        angle = 2 * np.arctan(loss / 2)  # αf nepers a metre: tan(δ/2) = αc/2π
        good = (angle >= 0) & (angle <= np.pi / 4)
        good |= ~(np.isfinite(speed) & (speed >= 0))  # that has an error of its own
        rule = "in dB/cm/MHz, it must be 0 or more, and leave a Q of at least 1"
        return np.tan(angle), shown, good, rule

    forms, whole = defaultdict(list), np.zeros_like(values)
    for number, given in tables.items():
        forms[given.key.endswith(f".{quality.name}"), given.power].append(number)
    with np.errstate(all="ignore"):
        for form, numbers in sorted(forms.items(), reverse=True):
            loss, shown, good, rule = converted(*form)
            matters = np.isin(owner, numbers) & (speed > 0 if np.any(speed == 0) else True)
            good = good | ~matters
            blamed = np.broadcast_to(owner, good.shape).flat[good.argmin()] if good.size else 0
            check_values(tables.get(int(blamed), tables[numbers[0]]).key, shown, good, places, rule)
            whole = np.where(matters, loss, whole)
    return whole


def _check_sign(declared: Property, values: Array, places: Places) -> None:
    def allowed(x: Array) -> Array:
        signs = {"positive": x > 0, "non-negative": x >= 0}
        return np.asarray(np.isfinite(x) & signs.get(declared.sign, True))

    if values.size and not allowed(np.array([values.min(), values.max()])).all():
        good, rule = allowed(values), declared.rule
        if (wrong := values.flat[good.argmin()]) == 0 or np.isnan(wrong):
            rule += (
                '; to make such nodes a void, add a [[medium.regions]] table with kind = "mask", '
                f"this model's file and axes, label = {wrong:g} and void = true"
            )
        check_values(f"medium.{declared.name}", values, good, places, rule)


def check_modulus(vp: float, rho: float, dtype: np.dtype) -> None:
    if _HEADROOM * vp * vp * max(rho, 1) > float(np.finfo(dtype).max):
        raise ScenarioError(
            f"medium: vp reaches {vp:g} m/s and rho {rho:g} kg/m³, which makes a modulus too "
            f"large for {dtype}; check their units"
        )


def check_values(key: str, values: Array | None, good: Array, places: Places, rule: str) -> None:
    """Raise an error that names the first node at which `good` is false, if there is one."""
    if not good.all():
        good = good if values is None else np.broadcast_arrays(good, values)[0]
        index, grid = np.unravel_index(np.argmin(good), good.shape), places.grid
        node = index if places.nodes is None else places.nodes[:, index[0]]
        position = np.array([axis.coordinates[i] for axis, i in zip(grid.axes, node, strict=True)])
        value = "not valid" if values is None else f"{np.broadcast_to(values, good.shape)[index]:g}"
        raise ScenarioError(f"{key} is {value} at {describe(grid, position)}; correct it: {rule}")
