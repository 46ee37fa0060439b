"""The properties of an anisotropic solid, and the stiffness and speeds that follow from them.

A solid has Thomsen's parameters or, where c33 is not zero, a stiffness. A fluid ignores both.

Losses are the same for any tilt. The whole stiffness relaxes as the S waves' modulus does, and an
isotropic pressure term makes up the difference for the slowest P wave, as far as the solid stays
passive.
"""

import itertools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from wavesim.arrays import Array, in_window
from wavesim.distributed import blockwise
from wavesim.physics import stiffness
from wavesim.physics.equations.base import Material, Property
from wavesim.physics.stiffness import CONSTANTS, VOIGT

_FINITE = "it must be finite"
THOMSEN = tuple(Property(name, "1", "any", _FINITE, 0.0) for name in ("epsilon", "delta", "gamma"))
ANGLES = tuple(Property(name, "degree", "any", _FINITE, 0.0) for name in ("tilt", "azimuth"))
STIFFNESS = tuple(Property(name, "Pa", "any", _FINITE, 0.0, "stiffness") for name in CONSTANTS)
ROUNDING = 1e-6  # a coupling between strains below this counts as none
_PIECE, _MOST_THREADS = 1 << 13, 4  # a thread makes the matrices of so many nodes at once

Values = Mapping[str, Array]


def completed(given: Values) -> dict[str, Array] | None:
    """Fill in the constants that a table leaves out, or return None if it gives too few.

    With c33, they are those of transverse isotropy about z. Without, they are those of a cube.
    """
    c, is_cubic = dict(given), "c33" not in given
    if not is_cubic and "c66" not in c and {"c11", "c12"} <= c.keys():
        c["c66"] = (c["c11"] - c["c12"]) / 2
    alike = ["c11 c22 c33", "c44 c55 c66", "c12 c13 c23" if is_cubic else "c13 c23"]
    for names in map(str.split, alike):
        for name in names if (known := [name for name in names if name in c]) else ():
            c.setdefault(name, c[known[0]])
    if not is_cubic and {"c11", "c66"} <= c.keys():
        c.setdefault("c12", c["c11"] - 2 * c["c66"])
    if is_cubic and "c44" not in c and {"c11", "c12"} <= c.keys():  # which is isotropic
        c |= dict.fromkeys(["c44", "c55", "c66"], (c["c11"] - c["c12"]) / 2)
    return c if {"c11", "c12", "c13", "c44"} <= c.keys() else None


def derived(values: Values, names: Sequence[str]) -> dict[str, Array]:
    """Return vp and vs, the ratios of the speed bounds to those, and masks of the valid nodes.

    `coupling` is the largest factor by which a shear strain couples to another strain, and
    `bulk_ratio` the Reuss bulk modulus over that of the slowest P wave. Ignored values become 0.
    """
    found = {"vp": values["vp"], "vs": values["vs"]}
    with np.errstate(all="ignore"):  # bad values are reported afterwards
        for speed, constant in {"vp": "c33", "vs": "c55"}.items() if "c33" in values else ():
            own = np.sqrt(np.abs(values[constant]) / values["rho"])
            found[speed] = np.where(values["c33"] != 0, own, values[speed])
        is_solid, has_stiffness = found["vs"] > 0, values.get("c33", np.zeros(())) != 0
        for group, is_used in (THOMSEN, is_solid & ~has_stiffness), (ANGLES, is_solid):
            for name in (p.name for p in group if values[p.name].any() and not is_used.all()):
                found[name] = np.where(is_used, values[name], 0)
        return found | in_pieces(lambda part: _derived(part, names), {**values, **found})


def moduli(material: Material, names: Sequence[str]) -> list[Array]:
    """Return the unrelaxed stiffness for a grid's strains, and then each relaxation strength."""
    pairs = stiffness.strains(names)
    own = stiffness.part(_whole(material.properties), pairs)
    if not (fit := material.relaxation):
        return [own]
    of_p, of_s = (
        fit.moduli(np.ones(()), material.inverse_q[c], material.power(c)) for c in ("vp", "vs")
    )
    slowest = material.density * (material["vp"].astype(float) * material["slowest_p_ratio"]) ** 2
    pressures = [p - s for p, s in zip(of_p, of_s, strict=True)]
    for k, omega in enumerate(fit.frequencies, 1):
        excess = np.maximum(-pressures[k] - of_s[k] * material["bulk_ratio"], 0)
        pressures[k] = pressures[k] + excess
        pressures[0] = pressures[0] + excess / (1 + (2 * np.pi * fit.reference / omega) ** 2)
    is_normal = np.arange(len(pairs)) < len(names)
    return [
        s[..., None, None] * own
        + (slowest * pressure)[..., None, None] * np.outer(*[is_normal] * 2)
        for s, pressure in zip(of_s, pressures, strict=True)
    ]


def p_losses(material: Material, frequency: float) -> tuple[Array, Array]:
    """Return 1/Q of the slowest and of the fastest P wave, as `moduli` makes them."""
    p, s = (material.inverse_q_at(c, frequency) for c in ("vp", "vs"))
    pressure = np.maximum(p - s, -s * material["bulk_ratio"])
    share = (material["slowest_p_ratio"] / material["fastest_p_ratio"]) ** 2
    return s + pressure, s + pressure * share


def relative(material: Material, names: Sequence[str]) -> Array:
    """Return the stiffness over ρ vp² at points in any solid, as (strain, strain, point)."""
    values = dict.fromkeys((p.name for p in (*THOMSEN, *ANGLES)), np.zeros(1)) | dict(
        material.properties
    )
    own = stiffness.part(_whole(values), stiffness.strains(names))
    return np.asarray(
        np.moveaxis(own, 0, -1) / (material.density * material["vp"].astype(float) ** 2)
    )


def in_pieces(function: Callable[[Values], Values], arrays: Values) -> dict[str, Array]:
    """Apply a function to pieces of arrays that broadcast, as a matrix for each node is large."""
    shape = np.broadcast_shapes(*(values.shape for values in arrays.values()))
    rows = [max(_PIECE // math.prod(shape[k + 1 :]), 1) for k in range(len(shape))]
    found = blockwise(partial(_in_pieces, function, rows), arrays, rows[0])
    return {name: _compact(values) for name, values in found.items()}


def _in_pieces(
    function: Callable[[Values], Values], rows: Sequence[int], arrays: Values
) -> dict[str, Array]:
    shape, settings = np.broadcast_shapes(*(v.shape for v in arrays.values())), np.geterr()
    spans = (
        [slice(k, k + n) for k in range(0, max(count, 1), n)]
        for count, n in zip(shape, rows, strict=True)
    )
    (first, *others), found = itertools.product(*spans), dict[str, Array]()

    def fill(piece: tuple[slice, ...]) -> None:
        parts = {name: in_window(values, piece[: values.ndim]) for name, values in arrays.items()}
        with np.errstate(**settings):  # which a thread does not inherit
            results = function(parts)
        for name, values in results.items():
            if piece is first:
                found[name] = np.empty(shape, bool if values.dtype == bool else arrays["vp"].dtype)
            found[name][piece] = values

    fill(first)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads:
        list(threads.map(fill, others))
    return found


def _compact(values: Array) -> Array:
    """Return one number for all, if they are equal and lie on a grid."""
    is_uniform = values.ndim > 1 and values.size and values.min() == values.max()
    return values[*[slice(1)] * values.ndim].copy() if is_uniform else values


def _unturned(values: Values) -> Array:
    c33, c44 = (values["rho"] * values[speed].astype(float) ** 2 for speed in ("vp", "vs"))
    whole = stiffness.thomsen(c33, c44, *(values[p.name].astype(float) for p in THOMSEN))
    if "c33" not in values:
        return whole
    given = stiffness.matrix({name: values[name] for name in CONSTANTS})
    return np.where(((values["c33"] != 0) & (c44 > 0))[..., None, None], given, whole)


def _whole(values: Values) -> Array:
    return stiffness.turned(_unturned(values), *(values[p.name] for p in ANGLES))


def _derived(values: Values, names: Sequence[str]) -> dict[str, Array]:
    whole, pairs, is_solid = _whole(values), stiffness.strains(names), values["vs"] > 0
    own, scale = stiffness.part(whole, pairs), values["rho"] * values["vp"].astype(float) ** 2
    is_definite = stiffness.is_positive_definite(own) | ~is_solid
    leaving = [pair for pair in VOIGT if sum(axis in names for axis in pair) == 1]
    stray = np.abs(stiffness.part(whole, pairs, leaving)).max((-2, -1)) if leaving else 0
    if len(names) < 3:
        extremes = stiffness.extreme_moduli(own, names)
    else:  # which no turn changes
        extremes = _extremes_in_3d(np.nan_to_num(_unturned(values)), values.get("c33", scale * 0))
    fastest_p, slowest_p, slowest_s = extremes
    shear = values["rho"] * values["vs"].astype(float) ** 2
    parts = stiffness.factors(own, len(names))
    coupling = np.abs(parts.coupling).max((-2, -1), initial=0)
    return {
        "fastest_p_ratio": np.sqrt(fastest_p / scale),
        "slowest_p_ratio": np.sqrt(slowest_p / scale),
        "slowest_s_ratio": np.where(is_solid & (len(names) > 1), np.sqrt(slowest_s / shear), 1),
        "bulk_ratio": np.where(is_solid, stiffness.bulk_modulus(parts.normal) / slowest_p, 1),
        "coupling": coupling * (coupling > ROUNDING),
        "is_definite": is_definite,
        "is_planar": ~np.asarray(stray > ROUNDING * scale),
    }


def _extremes_in_3d(whole: Array, c33: Array) -> Array:
    """Thomsen's solids need only one plane and their SH waves. Others are often few in kind."""
    found = stiffness.extreme_moduli(stiffness.part(whole, stiffness.strains("zx")), "zx")
    found[2] = np.minimum(found[2], whole[..., 5, 5])
    if (is_general := np.broadcast_to(c33 != 0, whole.shape[:-2])).any():
        own = stiffness.part(whole[is_general], stiffness.strains("zyx"))
        checksums = own.reshape(-1, 36) @ np.sqrt(np.arange(2, 38))
        _, first, kind = np.unique(checksums, return_index=True, return_inverse=True)
        found[:, is_general] = stiffness.extreme_moduli(own[first], "zyx")[:, kind]
    return found
