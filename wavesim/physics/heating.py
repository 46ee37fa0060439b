"""The heat that the relaxation mechanisms make, in watts per cubic metre.

Each mechanism is a spring and a dashpot in series. The dashpot dissipates its stress times its own
strain rate. A memory variable r is in proportion to the first. A second one, e, follows the same
recursion without any modulus, and is in proportion to the second. With the trapezoidal rule of
attenuation.py, the power at the middle of a step is exactly

    Σ (r + r_next) (e + e_next) / (4 h)

over the mechanisms and the stresses. No modulus appears in that, so it holds in cut cells too.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from wavesim.physics.grid import Grid
from wavesim.physics.terms import (
    Coefficient,
    Exposure,
    Expression,
    Field,
    Intermediate,
    Observable,
    Update,
    total,
)


def of(
    grid: Grid, stresses: Sequence[tuple[Sequence[Update], Expression]]
) -> tuple[list[Update], dict[str, Exposure]]:
    """Return the updates that compute it, and the exposure that maps it.

    Each stress comes as its `viscoelastic_updates`, and the strain rate that they take, times h.
    """
    updates, powers = [], defaultdict(list)
    for (stress, *memories), rate in stresses:
        for k, r in enumerate(memories):
            e = replace(r.field, name=f"{stress.field.name}_flowing{k}")
            updates.append(Update(e, Coefficient(f"decay{k}", None) * e - rate))
            r_sum, e_sum = (
                Intermediate(f"{u.field.name}_sum", u.field + u.value) for u in (r, updates[-1])
            )
            powers[e.position].append(0.25 / grid.finest * (r_sum * e_sum))
    parts = []
    for position, power in powers.items():
        heat = Field(f"heat_{position or 'node'}", position, dict.fromkeys(grid.names, (0, 0)))
        updates.append(Update(heat, total(power)))
        parts.append((Observable(heat, "W/m^3", is_density=True), None))
    return updates, {"heating": Exposure([parts], "W/m^3")}
