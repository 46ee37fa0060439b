"""Checks the matrices of a second-order system for the usual faults of an export."""

import math
from collections.abc import Iterator

import numpy as np
import scipy.sparse

from wavesim.arrays import Matrix
from wavesim.errors import ScenarioError
from wavesim.matrix.phase_errors import NOTICEABLE, of_rounding, slowest_mode
from wavesim.matrix.second_order import SecondOrder
from wavesim.quantities import plural

_ROUNDING = 64  # units in the last place that a sum of element matrices may be off by
_FAST = 1e3  # (ω dt)², from which a row has no inertia to speak of


class NeedsImplicit(ScenarioError):
    """Only the implicit method can step this system. The cause ends at the first , or ;."""


def missing_triangles(ode: SecondOrder) -> Iterator[str]:
    for key, matrix in {"mass": ode.M, "damping": ode.D, "stiffness": ode.K}.items():
        # The leading corner clears most matrices at no cost.
        diagonal = matrix.count_nonzero() == np.count_nonzero(matrix.diagonal())
        if not (diagonal or _mirrored(matrix[:1000, :1000]) or _mirrored(matrix)):
            yield (
                f"operator.{key} looks like one triangle of a symmetric matrix, and is used as it "
                "stands: no entry off its diagonal has a mirror image. Add the other triangle, "
                'as A + A.T - diag(A), or write "symmetric" in a Matrix Market header'
            )


@np.errstate(all="ignore")  # a trial solve may diverge
def singular_mass(ode: SecondOrder, dtype: np.dtype, dt: float) -> list[str]:
    """Refuse a singular mass matrix, and warn of masses that are zero but for rounding."""
    eps = float(np.finfo(dtype).eps)
    remedy = (
        "condense out the degrees of freedom that have no mass, give them some, or set "
        'operator.method = "implicit"'
    )
    if (row := ode.massless_row(eps)) is not None:
        raise NeedsImplicit(f"operator.mass is singular, at row {row} for one; {remedy}")
    masses, noise = ode.M.diagonal(), _ROUNDING * eps
    size, speed = abs(masses), abs(ode.K.diagonal() / masses) * dt * dt
    tiny = (size <= noise * size.max()) & (speed > _FAST)
    if tiny.any():
        # A rotation's inertia is small too, but so is its stiffness. So ω² must also be far
        # above a neighbour's, allowing for a stiffness that is 100 times lower.
        neighbours = (ode.free_part(ode.K) != 0).astype(float)
        tiny &= size <= noise * neighbours.multiply(size).max(axis=1).toarray()
        tiny &= noise * speed * neighbours.multiply(1 / speed).max(axis=1).toarray() >= 1e-2
    if not tiny.any():
        return []
    row = int(np.flatnonzero(tiny)[masses.real[tiny].argmin()])
    message = (
        f"operator.mass is singular to rounding in {plural(int(tiny.sum()), 'row')}, such as row "
        f"{row} with {masses[row]:.2g}, as lumping quadratic elements by row sums leaves it; "
        f"{remedy}"
    )
    if masses[row].real < 0 < ode.K.diagonal()[row].real:
        raise ScenarioError(message)
    return [message]


def singular_stiffness(
    ode: SecondOrder, dtype: np.dtype, dt: float, steps: int, factorise: bool
) -> tuple[dict[str, str], list[str]]:
    """Return rows for the summary, and warnings. `dtype` is the one in which K was given.

    Any free body has a singular K, so there is a warning only if rounding shows in this run.
    """
    notes, phase = {}, of_rounding(ode, np.dtype(float), dt, steps, NOTICEABLE)
    square, terms = slowest_mode(ode, factorise)
    if square < np.finfo(dtype).eps * terms:
        notes["rigid body"] = "the stiffness is singular to rounding, so the model can move freely"
        phase = max(phase, math.sqrt(square) * dt * steps)
    warning = (
        "operator.stiffness is singular to rounding: its last digits may put the slowest mode "
        f"out of phase by {phase:.2g} rad over this run, or make it drift; give K in double "
        "precision, soften its stiffest links, or support the model"
    )
    return notes, [warning] if phase > NOTICEABLE else []


def _mirrored(matrix: Matrix) -> bool:
    """Return whether any link goes both ways. Renumbering a triangle does not change that."""
    links = (matrix - scipy.sparse.diags_array(matrix.diagonal())) != 0
    return bool(links.multiply(links.T).count_nonzero())
