"""What free and rigid faces do to a derivative.

In a fluid a mirror image behind the face is exact. In a solid it is of second order only, which
spoils Rayleigh waves, so the rows next to the face get one-sided weights. These sum by parts:
with S the derivative from nodes to half cells times the half cells' widths, the derivative back
is -Sᵀ over the nodes' widths. Energy and reciprocity then hold exactly, as they do with images.
"""

import functools
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, Matrix
from wavesim.physics.grid import Axis
from wavesim.physics.stencils import staggered_derivative
from wavesim.physics.terms import Signs

_ROWS = 6  # that are fitted; more would make the operator stiffer than the grid's interior
_BAND = 0.8  # in radians per cell, over which they are fitted
_RESTRAINT = 0.02  # how strongly they are drawn to the rows that images give


def signs(axis: Axis, free: Signs, rigid: Signs) -> Signs:
    """`free` and `rigid` each give the sign in a fluid, then in a solid."""
    low, high = (
        {"free": free, "rigid": rigid}.get(face, (0, 0))[solid]
        for face, solid in zip(axis.faces, axis.solid, strict=True)
    )
    return low, high


def depth(radius: int) -> int:
    """How many rows differ at a one-sided face. They read `radius` cells further."""
    return max(_ROWS, radius)


def one_sided(axis: Axis, radius: int) -> tuple[bool, bool]:
    """At order 2 images do as well, and a thin plate has no room for anything else."""
    return axis.solid if radius > 1 and axis.cells > 2 * depth(radius) else (False, False)


def widths(axis: Axis, radius: int, between: bool) -> Array:
    """The part of a cell that each value stands for, in sums over the grid."""
    found = np.ones(axis.count(between))
    for face, is_one_sided, end in zip(
        axis.faces, one_sided(axis, radius), (found, found[::-1]), strict=True
    ):
        if is_one_sided:
            closure = _closure(radius)
            end[:_ROWS] = closure.halves if between else closure.nodes
        elif face in ("free", "rigid") and not between:
            end[0] = 0.5
    return found


def corrections(axis: Axis, radius: int, from_between: bool, images: Signs) -> Array:
    """What one-sided faces add to the plain stencil, which sees zeros behind them.

    As (side, tap, cell of the result). The taps are the first or the last cells of the field.
    """
    rows, count = depth(radius), axis.count(not from_between)
    table = np.zeros((2, rows + radius, axis.cells))
    low, high = one_sided(axis, radius)
    if low:
        table[0, :, :rows] = _correction(radius, from_between, images[0]).T
    if high:
        table[1, ::-1, count - rows : count] = -_correction(radius, from_between, images[1])[::-1].T
    return table


def derivative(axis: Axis, radius: int, from_between: bool, images: Signs) -> Matrix:
    """A staggered derivative along a whole axis, as a sparse matrix."""
    count, weights = axis.count(from_between), staggered_derivative(radius)
    row = np.arange(axis.count(not from_between))[:, None]
    column = row + np.arange(1 - radius, radius + 1) - from_between
    weight = np.tile([-w for w in weights[::-1]] + weights, (len(row), 1))
    sides = one_sided(axis, radius)
    for side, behind in enumerate(() if axis.periodic else (column < 0, column >= count)):
        weight[behind] *= 0 if sides[side] else images[side]
        column[behind] = 2 * side * (axis.cells - 1) - from_between - column[behind]
    for side in np.flatnonzero(sides).tolist():
        added = corrections(axis, radius, from_between, images)[side, :, : len(row)].T
        taps = np.arange(added.shape[1]) + side * (count - added.shape[1])
        weight, column = np.c_[weight, added], np.c_[column, np.broadcast_to(taps, added.shape)]
    places = np.broadcast_to(row, column.shape).ravel(), column.ravel() % count
    matrix = scipy.sparse.csr_array((weight.ravel(), places), (len(row), count))
    matrix.eliminate_zeros()
    return matrix


@dataclass(frozen=True)
class _Closure:
    change: Array  # to S, from what an even image gives
    nodes: Array  # widths
    halves: Array


def _correction(radius: int, from_between: bool, sign: int) -> Array:
    """At a low face, as (row, cell)."""
    rows, closure = depth(radius), _closure(radius)
    size = rows + radius + 1
    exact, plain = (_forward(radius, size, image) for image in (1, 0))
    exact[:_ROWS, :_ROWS] += closure.change
    if from_between:
        exact, plain = -exact.T, -plain.T
        exact[0] *= sign < 0  # the slope of an even field feeds one that is held at zero
    exact[:_ROWS] /= (closure.nodes if from_between else closure.halves)[:, None]
    return np.asarray((exact - plain)[:rows, : size - 1])


def _forward(radius: int, size: int, image: int) -> Array:
    """From nodes to half cells, with `image` times a mirror image behind node zero."""
    matrix = np.zeros((size, size + radius))
    for row in range(size):
        for k, weight in enumerate(staggered_derivative(radius)):
            matrix[row, row + 1 + k] += weight
            matrix[row, abs(row - k)] -= weight * (image if row < k else 1)
    return matrix[:, :size]


@functools.cache
def _closure(radius: int) -> _Closure:
    """Exact for polynomials of low degree, and as good as it can then be over the band."""
    size = _ROWS + radius + 1
    base, unit = _forward(radius, size, 1), np.eye(_ROWS)
    node, base_width = np.arange(size, dtype=float), np.r_[0.5, np.ones(_ROWS - 1)]

    def conditions(value: Array, slope: Array) -> Array:
        """That both derivatives of a function be right, as [A | b]. It is given every half cell."""
        (f, g), (df, dg) = value.reshape(-1, 2).T, slope.reshape(-1, 2).T[:, :_ROWS]
        forward = np.kron(unit, f[:_ROWS]), 0 * unit, -np.diag(dg), dg - (base @ f)[:_ROWS]
        rest = -base_width * df - (base.T @ g)[:_ROWS] - f[0] * unit[0]
        back = np.kron(g[:_ROWS], unit), np.diag(df), 0 * unit, rest
        return np.vstack([np.column_stack(forward), np.column_stack(back)])

    x = np.c_[node, node + 0.5].ravel()
    degree = 3 if radius in (3, 4) else 2  # other stencils would become stiffer with 3
    exact = np.vstack([conditions(x**n, n * x ** max(n - 1, 0)) for n in range(degree + 1)])
    waves = np.vstack(
        [
            conditions(np.exp(1j * k * x), 1j * k * np.exp(1j * k * x)) / k**2
            for k in np.linspace(0, _BAND, 21)[1:]
        ]
    )
    restraint = _RESTRAINT * np.eye(exact.shape[1])[:-1]
    fitted = np.vstack([waves.real, waves.imag, restraint])

    inverse = np.linalg.pinv(exact[:, :-1], 1e-10)
    found, freedom = inverse @ exact[:, -1], np.eye(len(inverse)) - inverse @ exact[:, :-1]
    left = fitted[:, -1] - fitted[:, :-1] @ found
    found += freedom @ np.linalg.lstsq(fitted[:, :-1] @ freedom, left, 1e-8)[0]
    *change, nodes, halves = found.reshape(-1, _ROWS)
    return _Closure(np.array(change), base_width + nodes, 1 + halves)
