"""Free and rigid boundaries: mirror images in fluids, and an SBP closure in solids.

In a fluid, ghost cells that hold an even or odd mirror image of the field are exact. In a solid
they are of second order at best, which spoils Rayleigh waves. There the rows next to the boundary
get one-sided weights with the summation-by-parts (SBP) property. With Wₙ and Wₘ for the quadrature
weights of nodes and midpoints, the derivatives to the midpoints and back to the nodes are

    D₊ = Wₘ⁻¹ S    and    D₋ = -Wₙ⁻¹ Sᵀ

for one matrix S. Energy is then conserved and reciprocity holds, as with mirror images.
"""

import functools
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, Matrix
from wavesim.physics import supergrid
from wavesim.physics.grid import Axis
from wavesim.physics.stencils import Stencil
from wavesim.physics.terms import Derivative, Field, Interpolation, Parity

_ROWS = 6  # that are fitted; more would lower the CFL limit below that of the interior
_BAND = 0.8  # the highest wavenumber of the fit, in radians per cell
# The same in a fit for Rayleigh waves; and the rates of its exponentials, and their weight.
_RAYLEIGH_BAND, _DECAYS, _EMPHASIS = 0.5, [k / 10 for k in range(1, 11)], 10.0
_LEAST_WEIGHT = 0.335  # of a row; a good closure has 0.34
_REGULARISATION = 0.02  # draws the fitted rows toward those that mirror images give


def parity(axis: Axis, free: tuple[int, int], rigid: tuple[int, int]) -> Parity:
    """Pick a field's sign at each boundary. `free` and `rigid` give it as (fluid, solid)."""
    signs = {"free": free, "rigid": rigid}
    low, high = (signs.get(side.kind, (0, 0))[side.solid] for side in axis.boundaries)
    return low, high


def dirichlet_nodes(axis: Axis, field: Field) -> list[int]:
    """Return the cells at which a field is zero, since it lies on a boundary and is odd there."""
    ends = zip((0, axis.cells - 1), field.parity[axis.name], strict=True)
    return [cell for cell, sign in ends if sign < 0 and axis.name not in field.position]


def closure_rows(stencil: Stencil) -> int:
    """Return how many rows are fitted or reach the boundary. They read a radius further."""
    return max(_ROWS, stencil.radius)


def has_closure(axis: Axis, stencil: Stencil) -> tuple[bool, bool]:
    """Return which ends use the SBP closure. Order 2 needs none, and a thin plate has no room."""
    possible = stencil.order > 2 and axis.cells > 2 * closure_rows(stencil)
    low, high = (possible and side.solid for side in axis.boundaries)
    return low, high


def keeps_cfl_limit(stencil: Stencil) -> bool:
    """Return whether the closure is no stiffer than the interior. For wide bands it may be."""
    closure, size = _closure(stencil), 4 * closure_rows(stencil)
    weights = np.ones((2, size))
    weights[:, :_ROWS] = closure.midpoint_weights, closure.node_weights
    sbp = _to_midpoints(stencil, size, 1)
    sbp[:_ROWS, :_ROWS] += closure.change
    return bool(
        weights.min() > _LEAST_WEIGHT
        and np.linalg.norm(sbp / np.sqrt(np.outer(*weights)), 2)
        < stencil.modified_wavenumber(np.pi)
    )


def quadrature_weights(axis: Axis, stencil: Stencil, staggered: bool) -> Array:
    """Return the weight of each value in an integral along the axis, in cells."""
    weights = np.ones(axis.count(staggered))
    sides = zip(axis.boundaries, has_closure(axis, stencil), (weights, weights[::-1]), strict=True)
    for boundary, uses_sbp, end in sides:
        if uses_sbp:
            closure = _closure(stencil)
            end[:_ROWS] = closure.midpoint_weights if staggered else closure.node_weights
        elif boundary.reflects and not staggered:
            end[0] = 0.5
    return np.asarray(weights / supergrid.stretching(axis)[int(staggered), : len(weights)])


def closure_table(axis: Axis, stencil: Stencil, field: Field) -> Array:
    """Return what the SBP closure adds to a field's interior stencil, which sees zero ghost cells.

    The axes are (side, input, output cell). The inputs are the field's first or last cells.
    """
    staggered, signs = axis.name in field.position, field.parity[axis.name]
    rows, count = closure_rows(stencil), axis.count(not staggered)
    table = np.zeros((2, rows + stencil.radius, axis.cells))
    low, high = has_closure(axis, stencil)
    if low:
        table[0, :, :rows] = _correction(stencil, staggered, signs[0]).T
    if high:
        table[1, ::-1, count - rows : count] = -_correction(stencil, staggered, signs[1])[::-1].T
    return table


def stencil_matrix(axis: Axis, stencil: Stencil, operand: Derivative | Interpolation) -> Matrix:
    """Return a derivative or interpolation along a whole axis, with its boundaries, as a matrix."""
    field = operand.field
    staggered, shifts = axis.name in field.position, operand.position != field.position
    if isinstance(operand, Interpolation):
        weights = stencil.midpoint[::-1] + stencil.midpoint
    elif operand.order == 2:
        weights = [*stencil.second[::-1], -2 * sum(stencil.second), *stencil.second]
    else:
        half = stencil.staggered_first if shifts else stencil.centred_first
        weights = [-w for w in half[::-1]] + [0.0] * (not shifts) + half
    count, row = axis.count(staggered), np.arange(axis.count(staggered != shifts))[:, None]
    column = row + np.arange(len(weights)) - stencil.radius + (shifts and not staggered)
    weight, uses_sbp = np.tile(weights, (len(row), 1)), has_closure(axis, stencil)
    for side, ghost in enumerate(() if axis.periodic else (column < 0, column >= count)):
        weight[ghost] *= 0 if uses_sbp[side] else field.parity[axis.name][side]
        mirror = side * (axis.cells - 1) - 0.5 * staggered  # the boundary, as an index of the field
        column[ghost] = 2 * mirror - column[ghost]
    for side in np.flatnonzero(uses_sbp).tolist():
        assert isinstance(operand, Derivative) and operand.staggered, "it has no SBP closure"
        added = closure_table(axis, stencil, field)[side, :, : len(row)].T
        inputs = np.arange(added.shape[1]) + side * (count - added.shape[1])
        weight, column = np.c_[weight, added], np.c_[column, np.broadcast_to(inputs, added.shape)]
    indices = np.broadcast_to(row, column.shape).ravel(), column.ravel() % count
    matrix = scipy.sparse.csr_array((weight.ravel(), indices), (len(row), count))
    matrix.eliminate_zeros()
    return matrix


@dataclass(frozen=True)
class _Closure:
    change: Array  # added to the top left block of the S that an even mirror image gives
    node_weights: Array
    midpoint_weights: Array


def _correction(stencil: Stencil, staggered: bool, sign: int) -> Array:
    """Return the closure less the interior stencil at a low boundary, as (output, input)."""
    rows, closure = closure_rows(stencil), _closure(stencil)
    size = rows + stencil.radius + 1
    sbp, plain = (_to_midpoints(stencil, size, image) for image in (1, 0))
    sbp[:_ROWS, :_ROWS] += closure.change
    if staggered:
        sbp, plain = -sbp.T, -plain.T
        sbp[0] *= sign < 0  # an even field's derivative feeds an odd one, which is zero there
    sbp[:_ROWS] /= (closure.node_weights if staggered else closure.midpoint_weights)[:, None]
    return np.asarray((sbp - plain)[:rows, : size - 1])


def _to_midpoints(stencil: Stencil, size: int, image: int) -> Array:
    """Return the derivative from nodes to midpoints. Ghost cells are `image` times their mirror."""
    matrix = np.zeros((size, size + stencil.radius))
    for row in range(size):
        for k, weight in enumerate(stencil.staggered_first):
            matrix[row, row + 1 + k] += weight
            matrix[row, abs(row - k)] -= weight * (image if row < k else 1)
    return matrix[:, :size]


@functools.cache
def _closure(stencil: Stencil) -> _Closure:
    """Fit a closure that is exact for low polynomials, and best in least squares for plane waves.

    The unknowns are the changes to the 6 × 6 block of S, to Wₙ and to Wₘ. For a function with the
    values f on the nodes and g on the midpoints, they should give S f = Wₘ g′ and
    -Sᵀ g - f₀ e₀ = Wₙ f′. Plane waves are weighted by 1/k², which favours the long ones.

    A Rayleigh wave decays with depth. Its speed is far more accurate if the closure is also fitted
    to exponentials, and above all to their integrals.
    """
    size = _ROWS + stencil.radius + 1
    base, unit = _to_midpoints(stencil, size, 1), np.eye(_ROWS)
    node, base_weights = np.arange(size, dtype=float), np.r_[0.5, np.ones(_ROWS - 1)]

    def conditions(value: Array, slope: Array) -> Array:
        """Return those equations as [A | b], for a function that is given every half cell."""
        (f, g), (df, dg) = value.reshape(-1, 2).T, slope.reshape(-1, 2).T[:, :_ROWS]
        forward = np.kron(unit, f[:_ROWS]), 0 * unit, -np.diag(dg), dg - (base @ f)[:_ROWS]
        rest = -base_weights * df - (base.T @ g)[:_ROWS] - f[0] * unit[0]
        back = np.kron(g[:_ROWS], unit), np.diag(df), 0 * unit, rest
        return np.vstack([np.column_stack(forward), np.column_stack(back)])

    x = np.c_[node, node + 0.5].ravel()
    # At other orders, 3 would lower the CFL limit. Optimized weights are not exact for cubics.
    degree = 3 if stencil.order in (6, 8) and not stencil.fits_rayleigh_waves else 2
    band, decays = (_RAYLEIGH_BAND, _DECAYS) if stencil.fits_rayleigh_waves else (_BAND, [])
    exact = np.vstack([conditions(x**n, n * x ** max(n - 1, 0)) for n in range(degree + 1)])
    waves = np.vstack(
        [
            conditions(np.exp(1j * k * x), 1j * k * np.exp(1j * k * x)) / k**2
            for k in np.linspace(0, band, 21)[1:]
        ]
    )
    fitted = np.vstack([waves.real, waves.imag, _REGULARISATION * np.eye(exact.shape[1])[:-1]])
    for k in decays:
        value, rest = np.exp(-k * x), np.zeros(_ROWS)
        at_nodes, between = value.reshape(-1, 2).T[:, :_ROWS]
        integrals = [
            np.r_[np.zeros(_ROWS**2), at_nodes, rest, 1 / k - 0.5 / np.tanh(k / 2)],
            np.r_[np.zeros(_ROWS**2), rest, between, 1 / k - 0.5 / np.sinh(k / 2)],
        ]
        rows = np.vstack([conditions(value, -k * value), _EMPHASIS * np.array(integrals)])
        fitted = np.vstack([fitted, _EMPHASIS * rows / k**2])
    inverse = np.linalg.pinv(exact[:, :-1], 1e-10)
    solution, null_space = inverse @ exact[:, -1], np.eye(len(inverse)) - inverse @ exact[:, :-1]
    residual = fitted[:, -1] - fitted[:, :-1] @ solution
    solution += null_space @ np.linalg.lstsq(fitted[:, :-1] @ null_space, residual, 1e-8)[0]
    *change, nodes, midpoints = solution.reshape(-1, _ROWS)
    return _Closure(np.array(change), base_weights + nodes, 1 + midpoints)
