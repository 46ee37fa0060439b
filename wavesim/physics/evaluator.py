"""Evaluates the term language with NumPy, independently of the generated kernels."""

import functools
from collections.abc import Iterable, Mapping

import numpy as np

from wavesim.arrays import Array, Matrix, along
from wavesim.distributed import as_array, multiply_along
from wavesim.physics import boundaries, terms
from wavesim.physics.grid import Axis, Grid
from wavesim.physics.terms import (
    Coefficient,
    Derivative,
    Field,
    Intermediate,
    Interpolation,
    InverseMean,
    Operand,
    Product,
    Scheme,
    SourceTerm,
    Term,
)

Values = Mapping[str, Array]  # fields by name, each on all of its cells


class Evaluator:
    """Applies a scheme to whole arrays, with its boundaries, but without sources or stretching.

    So the cells of the absorbing layers count as ordinary ones.
    """

    def __init__(self, grid: Grid, scheme: Scheme, coefficients: Values) -> None:
        self.grid, self.scheme = grid, scheme
        self._matrices: dict[tuple[str, Operand], Matrix] = {}
        self.coefficients = {
            coefficient: self._on_cells(coefficient, coefficients[coefficient.name])
            for coefficient in terms.coefficients(scheme.updates)
        }

    def shape(self, field: Field) -> list[int]:
        return [axis.count(axis.name in field.position) for axis in self.grid.axes]

    def step(self, values: Values) -> dict[str, Array]:
        """Return the fields one time step later."""
        values = dict(values)
        for stage in self.scheme.stages:
            results = self.sums([update.value.terms for update in stage], values)
            for update, result in zip(stage, results, strict=True):
                result = np.broadcast_to(result, self.shape(update.field)).copy()
                for number, axis in enumerate(self.grid.axes):
                    for cell in boundaries.dirichlet_nodes(axis, update.field):
                        result[along(number, cell)] = 0
                values[update.target.name] = values[update.field.name]
                values[update.field.name] = result
        return values

    def sums(self, sums: Iterable[Iterable[Term]], values: Values) -> list[Array]:
        """Evaluate several sums of terms. An operand that they share is computed once."""
        operand = functools.cache(functools.partial(self.operand, values=values))

        def evaluated(term: Term) -> Array:
            coefficient = self.coefficients[term.coefficient] if term.coefficient else 1
            return term.factor * coefficient * operand(term.operand)

        return [as_array(sum(map(evaluated, summands))) for summands in sums]

    def operand(self, operand: Operand, values: Values) -> Array:
        if isinstance(operand, Product):
            left, right = (self.operand(part, values) for part in (operand.left, operand.right))
            return as_array(left * right)
        if isinstance(operand, Intermediate):
            return self.sums([operand.value.terms], values)[0]
        if isinstance(operand, SourceTerm):
            return np.zeros(())
        result = values[operand.field.name]
        if isinstance(operand, Field):
            return result
        for name in terms.stencil_axes(operand):
            if (name, operand) not in self._matrices:
                self._matrices[name, operand] = self.matrix(self.grid[name], operand)
            matrix = self._matrices[name, operand]
            result = multiply_along(matrix, result, self.grid.names.index(name))
        return result

    def matrix(self, axis: Axis, operand: Derivative | Interpolation) -> Matrix:
        return boundaries.stencil_matrix(axis, self.grid.stencil, operand)

    def _on_cells(self, coefficient: Coefficient, values: Array) -> Array:
        """Extend a coefficient into the absorbing layers, and bring it to its position."""
        if coefficient.position is None:
            return values
        pairs = zip(self.grid.axes, values.shape, strict=True)
        values = np.pad(values, [axis.absorbing if n > 1 else (0, 0) for axis, n in pairs], "edge")
        for number, axis in enumerate(self.grid.axes):
            if axis.name in coefficient.position and values.shape[number] > 1:
                if isinstance(coefficient, InverseMean):
                    values = (values + np.roll(values, -1, number)) / 2
                values = values[along(number, slice(axis.count(True)))]
        return as_array(1 / values if isinstance(coefficient, InverseMean) else values)
