"""The longest time step that is stable.

Leapfrog needs dt² λ ≤ 4, where λ is the largest eigenvalue of the operator A in v_tt = -A v.
Where density jumps, λ exceeds what the top speed suggests. For any positive x it is at most the
largest of (|A| x) / x, and powers of |A| make that bound tight: the signs of a staggered
operator alternate like a chessboard, so A and |A| have the same λ.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from wavesim.arrays import Array, along
from wavesim.physics import faces
from wavesim.physics.grid import Grid
from wavesim.physics.stencils import apparent_wavenumber
from wavesim.physics.terms import (
    Coefficient,
    Derivative,
    Equation,
    Inverse,
    Stage,
    coefficients_of,
)

_EFFORT = 2e8  # derivatives at a node, over all sweeps: a second or two
_FEWEST_SWEEPS, _MOST_SWEEPS = 4, 300


def uniform_limit(grid: Grid, speed: float) -> float:
    """The step at which the shortest wave on the grid starts to grow."""
    shortest = float(apparent_wavenumber(grid, math.pi))
    return 2 / (speed * shortest * math.hypot(*(1 / axis.spacing for axis in grid.axes)))


def bounded_limit(
    grid: Grid, equation: Equation, coefficients: Mapping[str, Array], enough: float
) -> float:
    """For a lossless staggered equation, in units of the step of its `coefficients`.

    It is never above the true limit, and is refined until it is `enough`. A layered medium that
    is at each depth as stiff and as light as this one ever is there costs little, and goes first.
    """
    inverted = {each.name for each in coefficients_of(equation.updates) if type(each) is Inverse}
    sideways = tuple(range(1, len(grid.axes)))
    layered = {
        name: (values.min if name in inverted else np.abs(values).max)(sideways, keepdims=True)
        for name, values in coefficients.items()
    }
    is_layered = all(layered[name].size == values.size for name, values in coefficients.items())
    best = 0.0
    for medium in [layered] if is_layered else [layered, coefficients]:
        for bound in _Magnitude(grid, equation, medium).bounds():
            if (best := max(best, bound)) >= enough:
                return best
    return best


class _Magnitude:
    """|A|. Along an axis on which nothing varies, one value stands for all."""

    def __init__(self, grid: Grid, equation: Equation, coefficients: Mapping[str, Array]) -> None:
        varying = np.broadcast_shapes(*(values.shape for values in coefficients.values()))
        self._axes = {
            axis.name: axis
            for axis, count in zip(grid.axes, varying, strict=True)
            if count > 1 or any(faces.one_sided(axis, grid.radius))
        }
        self._grid, self._equation = grid, equation
        self._factors = {
            each: self._factor(each, coefficients[each.name])
            for each in coefficients_of(equation.updates)
        }
        self._matrices = {}
        for each in equation.derivatives:
            if axis := self._axes.get(each.axis):
                signs = equation.fields[each.field].signs[axis.name]
                matrix = faces.derivative(axis, grid.radius, each.shift < 0, signs)
                self._matrices[each] = abs(matrix).astype(np.float32)

    def bounds(self) -> Iterator[float]:
        stress, motion = self._equation.stages
        start = {}
        for update in motion:
            (axis,) = self._equation.fields[update.field].between
            lightness = np.sqrt(self._factors[coefficients_of([update])[0]])
            shape = [
                self._axes[name].count(name == axis) if name in self._axes else 1
                for name in self._grid.names
            ]
            scale = self._grid.finest / self._grid[axis].spacing
            start[update.field] = np.broadcast_to(scale * lightness, shape)
        work = math.prod(shape) * len(self._equation.derivatives)
        x = start
        for _ in range(int(np.clip(_EFFORT / work, _FEWEST_SWEEPS, _MOST_SWEEPS))):
            y = self._apply(motion, self._apply(stress, x))
            largest = max(float((y[name] / x[name]).max()) for name in x)
            yield 2 / math.sqrt(largest)
            x = {name: y[name] / largest + 1e-5 * start[name] for name in x}  # stays positive

    def _apply(self, stage: Stage, values: Mapping[str, Array]) -> dict[str, Array]:
        slopes = {
            each: self._slope(each, values[each.field])
            for each in self._equation.derivatives
            if each.field in values
        }
        return {
            update.field: np.asarray(
                sum(
                    abs(term.factor) * self._factors[term.coefficient] * slopes[term.operand]
                    for term in update.value.terms
                    if term.coefficient and isinstance(term.operand, Derivative)
                )
            )
            for update in stage
        }

    def _slope(self, derivative: Derivative, values: Array) -> Array:
        if derivative not in self._matrices:
            return float(apparent_wavenumber(self._grid, math.pi)) * values
        number = self._grid.names.index(derivative.axis)
        lines = np.moveaxis(values, number, 0)
        slope = self._matrices[derivative] @ lines.reshape(len(lines), -1)
        return np.moveaxis(np.reshape(slope, (-1, *lines.shape[1:])), 0, number)

    def _factor(self, coefficient: Coefficient, values: Array) -> Array:
        pairs = zip(self._grid.axes, values.shape, strict=True)
        values = np.pad(values, [a.layers if count > 1 else (0, 0) for a, count in pairs], "edge")
        if not isinstance(coefficient, Inverse):
            return np.asarray(np.abs(values))
        for number, name in enumerate(self._grid.names):
            if name in coefficient.between and values.shape[number] > 1:
                mean = (values + np.roll(values, -1, number)) / 2
                values = mean[along(number, slice(self._axes[name].count(True)))]
        return np.asarray(1 / values)
