"""Integrates a continuous system of which only products are known, as a LinearOperator gives them.

It sums the Taylor series of the exponential, as integrators.taylor does for sparse matrices.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np

from wavesim.arrays import Array, DeviceArray, Matrix
from wavesim.errors import ScenarioError
from wavesim.matrix import linalg
from wavesim.matrix.integrators import taylor_terms

Product = Callable[[DeviceArray], DeviceArray]  # of a matrix with each row
_POWER_STEPS = 20
_SAFETY = 1.25  # power iteration approaches the spectral radius from below
_MOST_ITERATIONS = 500


@dataclass(frozen=True)
class MatrixFree:
    matrices: Mapping[str, Matrix]  # by their keys
    masses: Array | None  # the diagonal of E or of the mass, if it has no other entries
    dt: float
    tolerance: float
    substeps: int = 1
    degree: int = 1

    @classmethod
    def of(cls, given: Mapping[str, Matrix], dt: float, dtype: np.dtype) -> "MatrixFree":
        keys = "A", "E", "mass", "damping", "stiffness", "B"
        matrices = {key: given[key] for key in keys if key in given}
        products = {key: _on_host(matrix) for key, matrix in matrices.items()}
        size = linalg.shape_of(given.get("A", given.get("stiffness")))[0]
        probe, masses = np.random.default_rng(0).standard_normal((1, 2 * size)), np.ones(size)
        tolerance = max(10 * float(np.finfo(dtype).eps), 1e-12)
        is_diagonal = True
        if mass := products.get("E") or products.get("mass"):
            masses, loads = mass(masses[None])[0], mass(probe[:, :size])
            is_diagonal = np.allclose(loads, masses * probe[:, :size], 1e-6, 0)
        if is_diagonal and not masses.all():
            raise ScenarioError(
                f"operator: the mass or E is singular, at row {abs(masses).argmin()}, which needs "
                "the implicit method; give sparse matrices in place of the LinearOperators"
            )
        rule = cls(matrices, masses if is_diagonal else None, float(dt), tolerance)
        rate, y = rule._rate(products, np), probe[:, : size * (1 + ("mass" in given))]
        for _ in range(_POWER_STEPS):  # two products, since an oscillation swaps x and v
            y = rate(rate(y / (np.linalg.norm(y) + 1e-300), None), None)
        radius = _SAFETY * dt * math.sqrt(np.linalg.norm(y))
        substeps, degree = taylor_terms(radius, tolerance)
        return replace(rule, substeps=substeps, degree=degree)

    def substep(
        self, products: Mapping[str, Product], xp: ModuleType
    ) -> Callable[[DeviceArray, DeviceArray, DeviceArray], DeviceArray]:
        """Return a function of the states (shot, row), the input, and its rise over the substep."""
        rate, h = self._rate(products, xp), self.dt / self.substeps

        def advanced(y: DeviceArray, u: DeviceArray, rise: DeviceArray) -> DeviceArray:
            term, total = y, y.copy()
            for power in range(1, self.degree + 1):
                term = rate(term, u if power == 1 else rise if power == 2 else None) * (h / power)
                total += term
            return total

        return advanced

    def _rate(
        self, products: Mapping[str, Product], xp: ModuleType
    ) -> Callable[[DeviceArray, DeviceArray | None], DeviceArray]:
        masses = None if self.masses is None else xp.asarray(self.masses)

        def divided(forces: DeviceArray, u: DeviceArray | None) -> DeviceArray:
            if u is not None:
                forces = forces + products["B"](u)
            if masses is None:
                return self._solve(products.get("E") or products["mass"], forces, xp)
            return (forces / masses).astype(forces.dtype, copy=False)

        def rate(y: DeviceArray, u: DeviceArray | None) -> DeviceArray:
            if "A" in products:
                return divided(products["A"](y), u)
            x, v = xp.split(y, 2, axis=1)
            forces = -products["stiffness"](x)
            if "damping" in products:
                forces = forces - products["damping"](v)
            return xp.concatenate([v, divided(forces, u)], axis=1)

        return rate

    def _solve(self, mass: Product, forces: DeviceArray, xp: ModuleType) -> DeviceArray:
        """Solve with a symmetric positive definite mass, by conjugate gradients for each row."""

        def dot(a: DeviceArray, b: DeviceArray) -> DeviceArray:
            return (a.conj() * b).real.sum(axis=1, keepdims=True)

        scale = abs(forces).max(axis=1, keepdims=True)
        scale = xp.where(scale > 0, scale, 1)
        direction = residual = forces / scale
        found, square = xp.zeros_like(residual), dot(residual, residual)
        enough = self.tolerance**2 * square
        for _ in range(_MOST_ITERATIONS):
            if not (going := square > enough).any():
                return found * scale
            pushed = mass(direction)
            length = going * square / xp.where(going, dot(direction, pushed), 1)
            found, residual, before = found + length * direction, residual - length * pushed, square
            square = dot(residual, residual)
            direction = residual + going * square / xp.where(going, before, 1) * direction
        raise ScenarioError(
            "operator: beside a LinearOperator, the mass or E must be symmetric, positive definite "
            'and well conditioned; give all of them as matrices, for method = "implicit"'
        )


def _on_host(matrix: Matrix) -> Product:
    if linalg.is_matrix_free(matrix):
        return lambda vectors: np.stack([linalg.applied(matrix, vector) for vector in vectors])
    sparse = linalg.to_sparse(matrix)
    return lambda vectors: (sparse @ vectors.T).T
