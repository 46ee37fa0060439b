"""The algebra of stiffness matrices, in Voigt's notation. Their last two axes are the matrix.

A whole one is 6 × 6, for the strains xx, yy, zz, yz, xz and xy, where a shear strain counts twice.
That of a grid has only the `strains` along the grid's axes.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array

VOIGT = "xx", "yy", "zz", "yz", "xz", "xy"
CONSTANTS = {f"c{i + 1}{j + 1}": (i, j) for i in range(6) for j in range(i, 6)}
_ANGLES = 36  # in half a turn, at which phase speeds are sampled


def strains(names: Sequence[str]) -> list[str]:
    """List a grid's normal strains in the order of its axes, and then its shear strains."""
    return [a + a for a in names] + ["".join(ab) for ab in itertools.combinations(sorted(names), 2)]


def part(whole: Array, rows: Sequence[str], columns: Sequence[str] | None = None) -> Array:
    first, second = ([VOIGT.index(name) for name in side] for side in (rows, columns or rows))
    return whole[..., np.array(first, int)[:, None], second]


def matrix(constants: Mapping[str, Array]) -> Array:
    shape = np.broadcast_shapes(*(c.shape for c in constants.values()))
    whole = np.moveaxis(np.zeros((6, 6, *shape)), (0, 1), (-2, -1))  # each entry is contiguous
    for name, values in constants.items():
        i, j = CONSTANTS[name]
        whole[..., i, j] = whole[..., j, i] = values
    return whole


def thomsen(c33: Array, c44: Array, epsilon: Array, delta: Array, gamma: Array) -> Array:
    """Return the stiffness with its axis along z, or NaN if δ is too low."""
    c11, c66 = c33 * (1 + 2 * epsilon), c44 * (1 + 2 * gamma)
    with np.errstate(invalid="ignore"):
        c13 = np.sqrt((c33 - c44) * (c33 * (1 + 2 * delta) - c44)) - c44
    normal = {"c11": c11, "c22": c11, "c33": c33, "c12": c11 - 2 * c66, "c13": c13, "c23": c13}
    return matrix(normal | {"c44": c44, "c55": c44, "c66": c66})


def turned(whole: Array, tilt: Array, azimuth: Array) -> Array:
    """Turn about y by the tilt, from z toward x; and then about z, from x toward y. In degrees."""
    for degrees, (a, b) in (tilt, "zx"), (azimuth, "xy"):
        if degrees.any():
            angle = np.radians(degrees, dtype=float)
            entries = np.moveaxis(whole, (-2, -1), (0, 1))
            entries = entries.reshape(6, 6, *[1] * (angle.ndim + 2 - whole.ndim), *whole.shape[:-2])
            for _ in range(2):
                entries = _turned_rows(entries, a, b, np.cos(angle), np.sin(angle)).swapaxes(0, 1)
            whole = np.moveaxis(entries, (0, 1), (-2, -1))
    return whole


def _turned_rows(rows: Array, a: str, b: str, cos: Array, sin: Array) -> Array:
    """Turn stresses, which lie along the first axis, from the axis a toward b."""
    (c,) = set("xyz") - {a, b}
    pairs = a + a, b + b, a + b, a + c, b + c, c + c
    order = [VOIGT.index("".join(sorted(pair))) for pair in pairs]
    aa, bb, ab, ac, bc, cc = (rows[k] for k in order)
    found = np.empty((6, *np.broadcast_shapes(aa.shape, cos.shape)))
    change = sin**2 * (aa - bb) + 2 * cos * sin * ab
    shear = cos * sin * (aa - bb) + (cos**2 - sin**2) * ab
    turned = aa - change, bb + change, shear, cos * ac - sin * bc, sin * ac + cos * bc, cc
    for k, row in zip(order, turned, strict=True):
        found[k] = row
    return found


def across(normals: Array, names: Sequence[str]) -> Array:
    """Return the strains of a unit jump of each displacement across planes, as (..., strain, axis).

    `normals` is (..., axis). With this matrix N, Nᵀ C N is the Christoffel matrix.
    """
    found = np.zeros((*normals.shape[:-1], len(strains(names)), len(names)))
    for row, pair in enumerate(strains(names)):
        a, b = map(names.index, pair)
        found[..., row, a], found[..., row, b] = normals[..., b], normals[..., a]
    return found


def extreme_moduli(own: Array, names: Sequence[str]) -> Array:
    """Return ρ c² of the fastest and the slowest P wave, and of the slowest S wave, as (3, ...)."""
    fastest = slowest_p = slowest_s = np.full(own.shape[:-2], np.nan)
    jumps = across(_directions(len(names)), names)
    entries = np.ascontiguousarray(np.moveaxis(own, (-2, -1), (0, 1)))
    for jump in jumps:
        g = np.tensordot(np.einsum("ia,jb->abij", jump, jump), entries)
        if len(names) == 2:
            mean, half = (g[0, 0] + g[1, 1]) / 2, (g[0, 0] - g[1, 1]) / 2
            radius = np.sqrt(half**2 + g[0, 1] ** 2)
            s, p = mean - radius, mean + radius
        else:
            values = np.linalg.eigvalsh(np.moveaxis(g, (0, 1), (-2, -1)))
            s, p = values[..., 0], values[..., -1]
        fastest, slowest_p = np.fmax(fastest, p), np.fmin(slowest_p, p)
        slowest_s = np.fmin(slowest_s, s)
    return np.array([fastest, slowest_p, slowest_s])


class Factors(NamedTuple):
    """A strain energy as a sum of squares, εₙᵀ normal εₙ + Σ shear[s] (εₛ + Σ coupling[s, j] εⱼ)².

    The last sum is over the normal strains, and the shear strains before s.
    """

    normal: Array  # (..., axis, axis)
    shear: Array  # (..., shear strain)
    coupling: Array  # (..., shear strain, strain)


def factors(own: Array, axes: int) -> Factors:
    """Eliminate the shear strains, from the last. A fluid has none."""
    shear = np.zeros((*own.shape[:-2], own.shape[-1] - axes))
    coupling = np.zeros((*shear.shape, own.shape[-1]))
    for s in reversed(range(shear.shape[-1])):
        shear[..., s] = pivot = own[..., -1, -1]
        coupling[..., s, : axes + s] = own[..., -1, :-1] / np.where(pivot, pivot, 1)[..., None]
        own = condensed(own, axes + s)[..., :-1, :-1]
    return Factors(own, shear, coupling)


def condensed(own: Array, row: int) -> Array:
    """Return the stiffness if one strain is free to keep its stress zero, as in plane stress."""
    column = own[..., :, row, None]
    pivot = column[..., row, None, :]
    return np.asarray(own - column * (column.mT / np.where(pivot, pivot, 1)))


def bulk_modulus(normal: Array) -> Array:
    """Return that under a pressure, which is one over the sum of the normal compliances."""
    bordered = np.pad(normal, [(0, 0)] * (normal.ndim - 2) + [(1, 0)] * 2, constant_values=1)
    bordered[..., 0, 0] = 0
    for row in reversed(range(1, bordered.shape[-1])):
        bordered = condensed(bordered, row)[..., :-1, :-1]
    return np.asarray(-1 / bordered[..., 0, 0])


def is_positive_definite(own: Array) -> Array:
    is_good = np.array(True)
    for row in reversed(range(own.shape[-1])):
        is_good, own = is_good & (own[..., row, row] > 0), condensed(own, row)[..., :-1, :-1]
    return is_good


def _directions(axes: int) -> Array:
    angle = np.pi * np.arange(_ANGLES) / _ANGLES
    if axes < 3:
        return np.c_[np.cos(angle), np.sin(angle)] if axes == 2 else np.ones((1, 1))
    polar, azimuth = (
        grid.ravel() for grid in np.meshgrid(angle[: _ANGLES // 2 + 1 : 2], 2 * angle)
    )
    radius = np.sin(polar)
    return np.column_stack([np.cos(polar), radius * np.sin(azimuth), radius * np.cos(azimuth)])
