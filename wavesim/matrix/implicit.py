"""The implicit integrator: the two-stage Radau IIA method, which is of third order and L-stable.

For a linear system E x' = A x + B u, its step h is the (1, 2) Padé approximant of the exponential,

    R(z) = (1 + z/3) / (1 - 2z/3 + z²/6) = r / (z - p) + conj(r) / (z - conj(p)),

so a real system needs one complex solve with h A - p E. E, or the mass, may be singular.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array, Matrix
from wavesim.errors import ScenarioError
from wavesim.matrix import factors
from wavesim.matrix.second_order import SecondOrder

POLE = 2 + math.sqrt(2) * 1j


def residue(pole: complex) -> complex:
    return (3 + pole) / (1j * pole.imag)


class Descriptor(NamedTuple):
    """E x' = A x + B u. The matrices are sparse, and in double precision."""

    E: Matrix
    A: Matrix
    B: Matrix | None


@dataclass(frozen=True)
class Radau:
    ode: Descriptor | SecondOrder
    dt: float
    substeps: int
    is_complex: bool  # whether the state is

    @property
    def h(self) -> float:
        return self.dt / self.substeps

    @property
    def mass(self) -> Matrix:
        return self.ode.E if isinstance(self.ode, Descriptor) else self.ode.M

    @property
    def stiffness(self) -> Matrix:
        """K, or in a first-order system A."""
        return self.ode.A if isinstance(self.ode, Descriptor) else self.ode.K

    @property
    def poles(self) -> Sequence[complex]:
        return (POLE, POLE.conjugate()) if self.is_complex else (POLE,)

    def shifted(self, pole: complex) -> Matrix:
        """Return h A - p E. A second-order system is condensed to its velocities."""
        ode, h = self.ode, self.h
        if isinstance(ode, Descriptor):
            return (h * ode.A - pole * ode.E).tocsr()
        return (-h * h / pole * ode.K - h * ode.D - pole * ode.M).tocsr()

    def factorise(self) -> dict[str, Array]:
        try:
            found = [factors.factorise(self.shifted(pole)) for pole in self.poles]
        except factors.Singular as error:
            names = "E and A" if isinstance(self.ode, Descriptor) else "mass, damping and stiffness"
            where = "" if (row := error.args[0]) is None else f", at row {row} for one"
            raise ScenarioError(
                f"operator: {names} are singular together{where}, so the solution is not unique; "
                "remove the degrees of freedom that nothing acts on, or support them"
            ) from None
        return {f"{k}/{key}": a for k, arrays in enumerate(found) for key, a in arrays.items()}

    def solvers(self, arrays: Mapping[str, Array]) -> list[factors.Solver]:
        return [
            factors.Solver({key[2:]: a for key, a in arrays.items() if key.startswith(f"{k}/")})
            for k in range(len(self.poles))
        ]

    def substep(self, arrays: Mapping[str, Array]) -> Callable[[Array, Array, Array], Array]:
        """Return a function of the states (shot, row), the input, and its rise over the substep."""
        ode, h, pairs = self.ode, self.h, list(zip(self.poles, self.solvers(arrays), strict=True))
        loaded = np.arange(0) if ode.B is None else np.flatnonzero(np.diff(ode.B.indptr))
        loads = None if ode.B is None else ode.B[loaded]

        def solved(pole: complex, solve: factors.Solver, b: Array, u: Array, rise: Array) -> Array:
            if loads is not None:
                b[:, loaded] += _times(loads, h / pole * (u + rise / pole))
            return solve(b)

        def total(terms: Sequence[tuple[complex, Array]]) -> Array:
            if self.is_complex:
                return np.asarray(terms[0][0] * terms[0][1] + terms[1][0] * terms[1][1])
            return (2 * terms[0][0] * terms[0][1]).real  # the other term is its conjugate

        def first_order(x: Array, u: Array, rise: Array) -> Array:
            assert isinstance(ode, Descriptor)
            b = _times(ode.E, x)
            return total([(residue(p), solved(p, s, b.astype(complex), u, rise)) for p, s in pairs])

        def second_order(y: Array, u: Array, rise: Array) -> Array:
            assert isinstance(ode, SecondOrder)
            x, v = np.split(y, 2, axis=1)
            momentum, force = _times(ode.M, v), _times(ode.K, x)
            stages = [(p, solved(p, s, force * (-h / p) + momentum, u, rise)) for p, s in pairs]
            shift = total([(residue(p) * h / p, stage) for p, stage in stages])
            return np.hstack([x + shift, total([(residue(p), stage) for p, stage in stages])])

        return first_order if isinstance(ode, Descriptor) else second_order


def _times(matrix: Matrix, vectors: Array) -> Array:
    return np.asarray((matrix @ vectors.T).T)
