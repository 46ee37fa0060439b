"""Sound in a fluid of varying density."""

from wavesim.arrays import Array
from wavesim.physics import attenuation
from wavesim.physics.equations import staggering
from wavesim.physics.equations.staggering import PUSH
from wavesim.physics.grid import Grid
from wavesim.physics.material import Material
from wavesim.physics.terms import Coefficient, Drive, Equation, Observable, Value, term, total


def equation(grid: Grid, solids: int = 0) -> Equation:
    """p_t = K (q - ∇·v) and ρ v_t = f - ∇p, in pascals and metres a second.

    K = ρ c² is the bulk modulus, q the volume that sources give a unit volume in a second, and
    f their force on it.
    """
    pressure, velocities = staggering.place(grid, "", "", (PUSH, PUSH)), staggering.velocities(grid)
    d = staggering.slopes(grid, {"p": pressure} | velocities)

    squeeze = term(Drive("p")) - total(d(f"v{a}", a) for a in grid.names)
    compression = attenuation.relaxing("p", lambda k: Coefficient(f"bulk{k}") * squeeze, solids)
    motion = staggering.motion(grid, lambda a: -1 * d("p", a))
    return Equation(
        stages=(tuple(compression), motion),
        fields={update.field: pressure for update in compression} | velocities,
        observables={"p": Observable(term(Value("p")), "Pa")} | staggering.observed_motion(grid),
        initial={"p": 1},
    )


def coefficients(grid: Grid, material: Material, dt: float) -> dict[str, Array]:
    pace, rates = dt / grid.finest, material.rates
    bulk = attenuation.stepped(material.moduli(material.vp, material.p_loss), rates, dt)
    return {
        "density": material.rho / pace,
        **{f"bulk{k}": pace * modulus for k, modulus in bulk.items()},
        **attenuation.retentions(rates, dt),
    }
