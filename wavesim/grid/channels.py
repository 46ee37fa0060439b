"""What receivers can record beyond an equation's observables, all of it from the velocities."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from wavesim.arrays import Array
from wavesim.grid.recording import ReceiverGroup

_ORDERS = {f"{name}{a}": order for name, order in (("u", -1), ("a", 1)) for a in "xyz"}
_PROJECTED = {"v_along": "m/s", "strain_rate": "1/s"}


def derived_units(known: Collection[str], axes: Sequence[str]) -> dict[str, str]:
    """Return the unit of each such field that follows from the `known` observables."""
    units = {name: "m" if order < 0 else "m/s^2" for name, order in _ORDERS.items()} | _PROJECTED
    return {k: unit for k, unit in units.items() if all(v in known for v in observables(k, axes))}


def observables(field: str, axes: Sequence[str]) -> list[str]:
    """Return those that a field is made of."""
    if field in _PROJECTED:
        return [f"v{a}" for a in axes]
    return [f"v{field[1]}" if field in _ORDERS else field]


def time_order(field: str) -> int:
    """Return how often its observables are differentiated in time."""
    return _ORDERS.get(field, 0)


def components(
    group: ReceiverGroup, field: str, shot: int, axes: Sequence[str]
) -> Iterator[tuple[str, Array]]:
    """Yield each observable, with its weights as (point, node of the point's quadrature)."""
    count = group.positions.shape[1]
    weights = group.footprint.weights if group.footprint else np.ones((count, 1))
    for number, name in enumerate(observables(field, axes)):
        own = weights[..., number] if field == "strain_rate" else weights
        if field == "v_along" and group.direction:
            part = np.atleast_2d(group.direction.get(axes[number], 0.0))
            own = own * part[shot % len(part), :, None]
        yield name, own
