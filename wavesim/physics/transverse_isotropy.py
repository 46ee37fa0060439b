"""The properties of a transversely isotropic fluid, and the speeds that follow from them.

Such a fluid stands for a rock whose S waves are of no interest. Its P waves follow Alkhalifah's
dispersion relation (Geophysics 63, 1998). For an angle θ from the symmetry axis, and c in units of
the speed along it,

    c⁴ - (1 + 2 ε sin²θ) c² + 2 (ε - δ) sin²θ cos²θ = 0

The lower root is a slow wave that no rock has, the *shear artefact*. It grows if δ exceeds ε.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from wavesim.arrays import Array
from wavesim.distributed import as_array

ROUNDING = 1e-6  # of ε - δ, and of the components of the axis

Values = Mapping[str, Array]


def is_anisotropic(values: Values) -> Array:
    return as_array((values["epsilon"] != 0) | (values["delta"] != 0))


def anellipticity(values: Values) -> Array:
    """Return 2η = 2 (ε - δ) / (1 + 2δ)."""
    excess = values["epsilon"] - values["delta"]
    return as_array(2 * excess * (excess > ROUNDING) / (1 + 2 * values["delta"]))


def nmo_ratio(values: Values) -> Array:
    """Return the normal-moveout speed over that along the axis."""
    return as_array(np.sqrt(1 + 2 * values["delta"]))


def stiffening(values: Values) -> Array:
    """Return a bound on the factor by which anisotropy raises the largest eigenvalue."""
    return as_array((1 + anellipticity(values)) * np.maximum(1 + 2 * values["delta"], 1))


def projected_share(values: Values) -> float:
    """Return about how much of a speed rests on the projection onto a tilted axis, at most."""
    return float((0.3 * np.abs(nmo_ratio(values) - 1) + 0.06 * anellipticity(values)).max())


def axis(values: Values) -> dict[str, Array]:
    """Return the components of the symmetry axis."""
    tilt, azimuth = (np.radians(values[name]) for name in ("tilt", "azimuth"))
    parts = np.sin(tilt) * np.cos(azimuth), np.sin(tilt) * np.sin(azimuth), np.cos(tilt)
    return {a: n * (np.abs(n) > ROUNDING) for a, n in zip("xyz", parts, strict=True)}


def derived(values: Values, names: Sequence[str]) -> dict[str, Array]:
    """Return the ratios of the speed bounds to vp, and a mask of the nodes whose axis is valid.

    `coupling` is not zero where the axis leans from z toward an axis of the grid.
    """
    with np.errstate(all="ignore"):  # bad values are reported afterwards
        n, matters = axis(values), is_anisotropic(values)
        within, beyond = (
            sum((np.abs(n[a]) for a in "xyz" if (a in names) == is_in), np.zeros(())) > 0
            for is_in in (True, False)
        )
        leans = sum(np.abs(n[a]) for a in names if a != "z") + (n["z"] == 0) * ("z" in names)
        lowest, highest = _extreme_squares(values["epsilon"], values["delta"])
        dtype = values["vp"].dtype
        return {
            "fastest_p_ratio": np.sqrt(highest, dtype=dtype),
            "slowest_p_ratio": np.sqrt(lowest, dtype=dtype),
            "coupling": (matters * leans).astype(dtype),
            "is_planar": ~(matters & within & beyond),
        }


def _extreme_squares(epsilon: Array, delta: Array) -> tuple[Array, Array]:
    """Return those of c². It has a minimum between the axis and its normal only if δ is low."""
    lowest, highest = np.minimum(1 + 2 * epsilon, 1), np.maximum(1 + 2 * epsilon, 1)
    for sine in np.linspace(0, 1, 9)[1:-1].tolist() if (delta < 0).any() else ():
        half = 0.5 + epsilon * sine  # `sine` is sin²θ
        root = np.sqrt(half**2 - 2 * (epsilon - delta) * (sine * (1 - sine)))
        lowest = np.minimum(lowest, half + root)
    return lowest, highest
