"""The CFL limit: the longest time step that is stable.

Leapfrog needs dt² λ ≤ 4, where λ is the largest eigenvalue of the operator A in v_tt = -A v.
Where density jumps, λ exceeds what the top speed suggests. For any positive vector x, λ is at
most the largest entry of (|A| x) / x (the Collatz-Wielandt bound), and power iteration on |A|
tightens that. For the isotropic equations it converges to λ itself: the signs of their staggered
operators alternate like a chessboard, so A and |A| have the same spectral radius.

In a supergrid layer, the stretching makes A smaller, but the explicit dissipation W takes some of
that gain back. The condition there is that dt² A / 4 + dt W / 2 has no eigenvalue above one.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, Matrix
from wavesim.distributed import as_array, broadcast_like
from wavesim.physics import boundaries, supergrid, terms
from wavesim.physics.evaluator import Evaluator, Values
from wavesim.physics.grid import Axis, Grid
from wavesim.physics.terms import (
    Derivative,
    Intermediate,
    Interpolation,
    Product,
    Scheme,
    SourceTerm,
)

_EFFORT = 2e8  # derivatives at a node, summed over all iterations: a second or two
_FEWEST_ITERATIONS, _MOST_ITERATIONS = 4, 300
_FIRST_ITERATIONS, _LARGE_NODES = 8, 1 << 20  # of the cheap bound, before the other is tried


def cfl_limit(grid: Grid, speed: float) -> float:
    """Return the limit in a uniform medium, at which the grid's Nyquist wave starts to grow."""
    nyquist = float(grid.stencil.modified_wavenumber(math.pi))
    return 2 / (speed * nyquist * math.hypot(*(1 / axis.spacing for axis in grid.axes)))


def bounded_limit(
    grid: Grid, scheme: Scheme, coefficients: Values, travel: float, enough: float
) -> float:
    """Return a lower bound on the limit of a lossless staggered scheme in its actual medium.

    The bound is in units of the dt in `coefficients`, and is refined only until it is `enough`.
    A cheap one is tried first: that of a layered medium which is, at each depth, as stiff and as
    light as the real one is anywhere at that depth.

    `travel` is c dt, for the speed c that the absorbing layers are tuned for.
    """
    lateral = tuple(range(1, len(grid.axes)))
    layered = {
        name: (values.min if name in scheme.inverted else np.abs(values).max)(
            lateral, keepdims=True
        )
        for name, values in coefficients.items()
    }
    is_layered = all(layered[name].size == values.size for name, values in coefficients.items())
    cheap, best = _Absolute(grid, scheme, layered, travel).bounds(), 0.0
    # The true medium costs so much more on a large grid that the cheap bound gets its full try.
    is_large = max(values.size for values in coefficients.values()) > _LARGE_NODES

    def bounds() -> Iterator[float]:
        yield from itertools.islice(cheap, None if is_large else _FIRST_ITERATIONS)
        yield from () if is_layered else _Absolute(grid, scheme, coefficients, travel).bounds()
        yield from cheap

    for bound in bounds():
        if (best := max(best, bound)) >= enough:
            break
    return best


class _Absolute(Evaluator):
    """Evaluates |A|.

    Along an axis on which the medium does not vary, one value stands for all nodes, and a few more
    for the depths of a supergrid layer. That is a von Neumann analysis with frozen coefficients.
    """

    def __init__(self, grid: Grid, scheme: Scheme, coefficients: Values, travel: float) -> None:
        super().__init__(grid, scheme, coefficients)
        self.coefficients = {key: np.abs(values) for key, values in self.coefficients.items()}
        shape = np.broadcast_shapes(*(values.shape for values in coefficients.values()))
        self._varies = {
            axis.name: count > 1 or any(boundaries.has_closure(axis, grid.stencil))
            for axis, count in zip(grid.axes, shape, strict=True)
        }
        self._travel = travel

    def matrix(self, axis: Axis, operand: Derivative | Interpolation) -> Matrix:
        stencil, is_derivative = self.grid.stencil, isinstance(operand, Derivative)
        phi = self._layer(axis, axis.name in operand.position)[0] ** is_derivative
        if self._varies[axis.name]:
            return scipy.sparse.diags_array(phi) @ abs(super().matrix(axis, operand)).astype("f4")
        weights = stencil.staggered_first if is_derivative else stencil.midpoint
        return scipy.sparse.diags_array(2 * sum(map(abs, weights)) * phi).tocsr()

    def _layer(self, axis: Axis, staggered: bool) -> Array:
        """Return φ and W dt, on the cells that stand for an axis."""
        rows = np.array(
            [supergrid.stretching(axis), supergrid.nyquist_loss(axis, self._travel)], "f4"
        )
        if self._varies[axis.name]:
            return rows[:, int(staggered), : axis.count(staggered)]
        distinct = np.unique(rows[0, 0], return_index=True)[1]
        return rows[:, 0, distinct[::-2]]

    def bounds(self) -> Iterator[float]:
        """Yield ever tighter bounds. Any positive start will do; this one is exact if uniform."""
        start: dict[str, Array] = {}
        loss: dict[str, Array] = {}  # W dt / 2
        for update in (update for update in self.scheme.updates if update.field.half_step):
            field, buoyancy = update.field, self.coefficients[terms.coefficients([update])[0]]
            layers = (self._layer(axis, axis.name in field.position) for axis in self.grid.axes)
            phis, losses = (np.ix_(*rows) for rows in zip(*layers, strict=True))
            own = self.grid.names.index(field.position)
            scale = phis[own] * (self.grid.finest / self.grid.axes[own].spacing)
            shape, medium = [part.size for part in losses], self.coefficients.values()
            lost = sum(losses[1:], broadcast_like(losses[0], shape, medium))
            loss[field.name] = as_array(lost / 2)
            start[field.name] = broadcast_like(scale * np.sqrt(buoyancy), shape, medium)
        x, work = start, loss[field.name].size * len(self.scheme.derivatives)
        for _ in range(int(np.clip(_EFFORT / work, _FEWEST_ITERATIONS, _MOST_ITERATIONS))):
            y = self._increments(x)
            # Each entry allows the t at which t² y / 4 + t loss x = x.
            t = 2 / max(float((loss[k] + np.sqrt(loss[k] ** 2 + y[k] / x[k])).max()) for k in x)
            yield t
            # The last term keeps x positive.
            x = {k: t**2 / 4 * y[k] + t * loss[k] * x[k] + 1e-5 * start[k] for k in x}

    def _increments(self, velocities: Values) -> Values:
        """Pass through the stages, linearised about rest, and leave out each field's old value."""
        values = dict(velocities)
        for stage in self.scheme.stages:
            sums = (
                [
                    replace(term, factor=abs(term.factor))
                    for term in update.value.terms
                    if not isinstance(term.operand, Product | Intermediate | SourceTerm)
                    and term.operand.field.name in values.keys() - {update.field.name}
                ]
                for update in stage
            )
            values |= zip([u.field.name for u in stage], self.sums(sums, values), strict=True)
        return values
