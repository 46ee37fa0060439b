"""Fits polynomials to the unknowns around points, subject to the boundary conditions near them.

A fluid's pressure and a solid's velocities are smooth up to a surface, so each is fitted alone. The
fluxes and gradients in cut cells are noisy, and extrapolating one alone would amplify that. So all
their components are fitted jointly, as the derivatives of one *potential*: the displacement of a
solid, or the velocity potential of a fluid.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array
from wavesim.grid.cut.cells import FLUID, RIGID, VOID
from wavesim.grid.cut.feet import Feet
from wavesim.physics.grid import Grid
from wavesim.physics.stiffness import strains
from wavesim.physics.terms import Derivative, Field, Leaf

_NOISE = 2e-3  # of a smooth field's value in a whole cell, and of a boundary condition
_JOINT_NOISE = 0.08  # of the values in a joint fit, and of a condition on their accelerations
_DEGREE = 4  # of a field's polynomial; a potential's is one higher
_WAVENUMBER = 0.7  # in radians a cell: that of the waves for which the fit is made
# The precision with which the terms of each degree are expected to be zero. This settles the high
# ones where values are few.
_PRIOR = 1e-9, 1e-4, 1e-2, 1.0, 1.0, 1.0

Wanted = Sequence[tuple[Leaf, Array]]  # fields or derivatives, each with a factor for every point


class Values(NamedTuple):
    """Where a field's unknowns lie around each point, and one over their variances."""

    field: Field
    offset: Array  # (axis, point, tap), in cells
    precision: Array  # (point, tap)
    contrast: Array  # (point, tap): the logarithm of the stiffness there, over that at the point
    is_beyond: bool = False  # whether they are those of the fluid on a solid's surface


def truncation(squared: Array, degree: int = _DEGREE) -> Array:
    """Return the variance of the terms that a polynomial leaves out, at this squared distance."""
    return np.asarray((_WAVENUMBER**2 * squared) ** (degree + 1) / math.factorial(degree + 1) ** 2)


class Fit:
    """The fit of one field alone, along some of the grid's axes.

    An *operator* is a matrix from the unknown coefficients to those of some field's polynomial. It
    has a first axis for the points, if it differs between them.
    """

    noise, distrust = _NOISE, 4  # the variance of a flux is noise² / share ** distrust

    def __init__(self, grid: Grid, axes: str, degree: int = _DEGREE, components: int = 1) -> None:
        self._names = [name for name in grid.names if name in axes]
        every = itertools.product(range(degree + 1), repeat=len(self._names))
        self._powers = powers = np.array([power for power in every if sum(power) <= degree], int)
        self._prior = np.diag(np.tile(np.take(_PRIOR, powers.sum(axis=1)), components))
        self._components = np.split(np.eye(len(self._prior)), components)
        steps = zip(self._names, np.eye(len(self._names)), strict=True)
        self._per_cell = {a: (powers[:, None] + step == powers).all(axis=2) for a, step in steps}
        self._d = {a: grid.finest / grid[a].spacing * d for a, d in self._per_cell.items()}

    def weights(self, wanted: Wanted, data: Sequence[Values], feet: Feet) -> list[Array]:
        """Return the weights of each field's unknowns that give the wanted sum at each point."""
        held = np.concatenate(list(self._conditions(data[0].field, feet)), axis=1)
        normal, parts = self._prior + held.mT @ held, []
        for field, offset, precision, _, is_beyond in data:
            terms, operator = self._terms(offset), self._operator(field, is_beyond)
            weighted = terms * precision[..., None]
            normal += operator.mT @ (weighted.mT @ terms) @ operator
            parts.append((weighted, operator))
        target = np.zeros(normal.shape[:2])
        for leaf, factors in wanted:
            operator = self._operator(leaf.field)
            if isinstance(leaf, Derivative):
                operator = _WAVENUMBER * self._per_cell[leaf.axis] @ operator
            target += factors[:, None] * operator[..., 0, :]
        solution = np.linalg.solve(normal, target[..., None])
        return [(weighted @ (operator @ solution))[..., 0] for weighted, operator in parts]

    def _operator(self, field: Field, is_beyond: bool = False) -> Array:
        return self._components[0]

    def _conditions(self, field: Field, feet: Feet) -> Iterator[Array]:
        """Yield the weighted rows that should vanish, as (point, row, coefficient)."""
        value, is_clamped = self._components[0], feet.beyond >= RIGID
        yield self._held(feet, is_clamped if field.half_step else feet.beyond == VOID) @ value
        if not field.half_step:  # by the wave equation, a pressure that stays zero has no Laplacian
            yield self._held(feet, feet.beyond == VOID) @ self._laplacian(value)

    def _laplacian(self, operator: Array) -> Array:
        return sum((d @ d @ operator for d in self._d.values()), 0 * operator)

    def _held(self, feet: Feet, holds: Array, is_acceleration: bool = False) -> Array:
        """Return the terms at the feet where a condition holds, over its standard deviation."""
        squared = (feet.offset**2).sum(axis=0)
        variance = (
            _JOINT_NOISE**2 + truncation(squared, _DEGREE - 2)
            if is_acceleration
            else _NOISE**2 + truncation(squared)
        )
        return np.asarray(self._terms(feet.offset) * (holds / np.sqrt(variance))[..., None])

    def _terms(self, offset: Array) -> Array:
        """Return (k x)ⁿ / n! for each power, as (point, place, term)."""
        factors = np.ones((len(offset), len(_PRIOR), *offset.shape[1:]))
        for n in range(1, len(_PRIOR)):
            factors[:, n] = factors[:, n - 1] * (_WAVENUMBER * offset / n)
        terms = np.ones((offset.shape[1], len(self._powers), offset.shape[2]))
        for term, powers in zip(terms.swapaxes(0, 1), self._powers, strict=True):
            for axis in np.flatnonzero(powers):
                term *= factors[axis, powers[axis]]
        return terms.mT


class FluidFit(Fit):
    """The joint fit of a fluid's velocities, as the gradient of a potential."""

    noise, distrust = _JOINT_NOISE, 2

    def __init__(self, grid: Grid) -> None:
        super().__init__(grid, "".join(grid.names), _DEGREE + 1)

    def _operator(self, field: Field, is_beyond: bool = False) -> Array:
        return np.asarray(self._d[field.position])

    def _conditions(self, field: Field, feet: Feet) -> Iterator[Array]:
        """The potential vanishes on a void, and its normal derivative on a rigid body."""
        potential = self._components[0]
        for is_acceleration, value in enumerate([potential, self._laplacian(potential)]):
            on_void, on_rigid = (
                self._held(feet, feet.beyond == kind, bool(is_acceleration))
                for kind in (VOID, RIGID)
            )
            yield on_void @ value
            slopes = np.array([on_rigid @ self._d[a] @ value for a in self._names])
            yield (feet.normal[..., None] * slopes).sum(axis=0)


class SolidFit(Fit):
    """The joint fit of a solid's stresses or velocities.

    `stiffness` is that at each point over ρ vp², as (strain, strain, point).
    If it `is_loaded`, the normal stress of the nearest fluid is one more polynomial.
    """

    noise = _JOINT_NOISE

    def __init__(self, grid: Grid, stiffness: Array, is_loaded: bool) -> None:
        super().__init__(grid, "".join(grid.names), _DEGREE + 1, len(grid.axes) + is_loaded)
        self._stiffness, self._is_loaded = stiffness, is_loaded
        self._displacement = dict(zip(self._names, self._components, strict=False))
        self._stress = self._hooke(self._displacement)

    def weights(self, wanted: Wanted, data: Sequence[Values], feet: Feet) -> list[Array]:
        """The strain along a surface is smooth through thin layers under it, unlike the stress."""
        found = zip(super().weights(wanted, data, feet), data, strict=True)
        return [w if v.field.half_step else w * np.exp(-v.contrast) for w, v in found]

    def _hooke(self, u: Mapping[str, Array]) -> dict[str, Array]:
        """Return the stresses of a displacement over the P-wave modulus, by their two axes."""
        d, pairs = self._d, strains(self._names)
        rates = [d[a] @ u[b] + (a != b) * (d[b] @ u[a]) for a, b in map(tuple, pairs)]
        stress = {
            pair: np.asarray(
                sum(c[:, None, None] * e for c, e in zip(row, rates, strict=True) if c.any())
            )
            for pair, row in zip(pairs, self._stiffness, strict=True)
        }
        return stress | {pair[::-1]: value for pair, value in stress.items()}

    def _operator(self, field: Field, is_beyond: bool = False) -> Array:
        if is_beyond:
            return self._components[-1]
        return (self._displacement if field.half_step else self._stress)[field.name[1:]]

    def _conditions(self, field: Field, feet: Feet) -> Iterator[Array]:
        """A void exerts no traction, a fluid only its pressure, and a rigid body clamps.

        All that holds for the acceleration too, which is the divergence of the stress.
        """
        names, n, is_wet = self._names, feet.normal[..., None], feet.beyond == FLUID
        acceleration = {
            a: np.sum([self._d[b] @ self._stress[a + b] for b in names], 0) for a in names
        }
        for u in self._displacement, acceleration:
            is_acceleration = u is acceleration
            stress = self._hooke(u) if is_acceleration else self._stress
            clamped = self._held(feet, feet.beyond >= RIGID, is_acceleration)
            free = self._held(feet, is_wet | (feet.beyond == VOID), is_acceleration)
            traction = np.array([(n * [free @ stress[a + b] for b in names]).sum(0) for a in names])
            normal = (n * traction).sum(axis=0)
            traction -= is_wet[..., None] * n * normal
            yield from (part + clamped @ u[a] for a, part in zip(names, traction, strict=True))
            if self._is_loaded and not is_acceleration:
                yield feet.is_loaded[..., None] * (normal - free @ self._components[-1])
