"""Waves in an isotropic solid, and in the fluids beside it."""

import itertools
from functools import partial

import numpy as np

from wavesim.arrays import Array, along
from wavesim.physics import attenuation
from wavesim.physics.equations import staggering
from wavesim.physics.equations.staggering import DRAG, IN_PLANE, PUSH, gradient
from wavesim.physics.grid import Grid
from wavesim.physics.material import Material
from wavesim.physics.terms import (
    Coefficient,
    Drive,
    Equation,
    Inverse,
    Observable,
    Sum,
    Value,
    term,
    total,
)


def equation(grid: Grid, solids: int = 0) -> Equation:
    """σ_t = λ tr(ε) I + 2 μ ε and ρ v_t = ∇·σ + f, where ε is the strain rate. 2D is plane strain.

    Between nodes μ is the harmonic mean, so no shear stress reaches across a fluid.
    """
    axes = sorted(grid.names)
    pairs = list(itertools.combinations_with_replacement(axes, 2))
    places = {
        _stress(a, b): staggering.place(
            grid, "" if a == b else a + b, a + b, (PUSH if a == b else DRAG, IN_PLANE)
        )
        for a, b in pairs
    }
    velocities = staggering.velocities(grid)
    d = staggering.slopes(grid, places | velocities)
    stretch = {a: d(f"v{a}", a) + term(Drive(_stress(a, a))) for a in axes}

    def hooke(a: str, b: str, k: str) -> Sum:
        mu = Inverse(f"compliance{k}", places[_stress(a, b)].between)
        if a == b:
            return Coefficient(f"lame{k}") * total(stretch.values()) + mu * (2 * stretch[a])
        return mu * (d(f"v{a}", b) + d(f"v{b}", a))

    stresses = {
        _stress(a, b): attenuation.relaxing(_stress(a, b), partial(hooke, a, b), solids)
        for a, b in pairs
    }
    motion = staggering.motion(grid, lambda a: total(d(_stress(a, b), b) for b in axes))

    pressure = -1 / len(axes) * total(term(Value(_stress(a, a))) for a in axes)
    return Equation(
        stages=(tuple(itertools.chain(*stresses.values())), motion),
        fields={u.field: places[name] for name in stresses for u in stresses[name]} | velocities,
        observables={
            "p": Observable(pressure, "Pa"),
            **staggering.observed_motion(grid),
            **_curls(grid),
            **{name: Observable(term(Value(name)), "Pa") for name in stresses},
        },
        initial={_stress(a, a): -1 for a in axes},
    )


def coefficients(grid: Grid, material: Material, dt: float) -> dict[str, Array]:
    pace, rates = dt / grid.finest, material.rates
    mu = material.moduli(material.vs, material.s_loss)
    whole = material.moduli(material.vp, material.p_loss)
    lame = _under_free_faces(grid, [m - 2 * s for m, s in zip(whole, mu, strict=True)], mu)
    with np.errstate(divide="ignore"):  # a fluid's is infinite
        compliance = {k: 1 / (pace * m) for k, m in attenuation.stepped(mu, rates, dt).items()}
    return {
        "density": material.rho / pace,
        **{f"lame{k}": pace * m for k, m in attenuation.stepped(lame, rates, dt).items()},
        **{f"compliance{k}": values for k, values in compliance.items()},
        **attenuation.retentions(rates, dt),
    }


def _stress(a: str, b: str) -> str:
    return f"s{min(a, b)}{max(a, b)}"


def _curls(grid: Grid) -> dict[str, Observable]:
    return {
        f"curl_{c}" if len(grid.axes) == 3 else "curl": Observable(
            gradient(grid, b, a) - gradient(grid, a, b), "1/s"
        )
        for a, b, c in ("yzx", "zxy", "xyz")
        if {a, b} <= set(grid.names)
    }


def _under_free_faces(grid: Grid, lame: list[Array], mu: list[Array]) -> list[Array]:
    """On a free face the normal strain is whatever leaves no stress. The rest sees a lower λ.

    Each list holds the unrelaxed modulus, and then what each solid gives up.
    """

    def lowered(lame: Array, mu: Array) -> Array:
        return np.asarray(2 * mu * (lame / (lame + 2 * mu)))

    for number, axis in enumerate(grid.axes):
        for face, solid, node in zip(axis.faces, axis.solid, (0, -1), strict=True):
            if face != "free" or not solid:
                continue
            line = np.empty([axis.nodes if other is axis else 1 for other in grid.axes])
            shape = np.broadcast_shapes(line.shape, *(each.shape for each in (*lame, *mu)))
            lame, on = [np.broadcast_to(each, shape).copy() for each in lame], along(number, node)
            (first, shear), *defects = (
                (each[on].copy(), np.broadcast_to(other, shape)[on])
                for each, other in zip(lame, mu, strict=True)
            )
            lame[0][on] = lowered(first, shear)
            for each, (less, less_shear) in zip(lame[1:], defects, strict=True):
                each[on] = lame[0][on] - lowered(first - less, shear - less_shear)
    return lame
