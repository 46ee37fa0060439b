"""Plans the implicit method, and removes E from a descriptor system for the other methods."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.sparse

from wavesim.arrays import Matrix, widened
from wavesim.matrix import excitations, linalg
from wavesim.matrix.checks import NeedsImplicit
from wavesim.matrix.factors import Fill
from wavesim.matrix.implicit import Descriptor, Radau
from wavesim.matrix.implicit_errors import Implicit, errors_of_waves, substeps_for
from wavesim.matrix.integrators import FirstOrder
from wavesim.matrix.second_order import SecondOrder
from wavesim.matrix.system import System
from wavesim.solver.preparation import Effort

_ENTRY_BYTES = 20  # of a complex factor, with its index
_ENTRY_SECONDS, _ROW_SECONDS, _CALL_SECONDS = 1.5e-9, 2e-8, 5e-5  # in a step


@dataclass(frozen=True)
class ImplicitPlan:
    rule: Implicit
    effort: Effort
    substep_seconds: float  # for one shot
    likely_substeps: int


def plan_implicit(
    system: System,
    ode: Descriptor | SecondOrder,
    dt: float,
    steps: int,
    settled: int | None,
    is_automatic: bool,
) -> ImplicitPlan:
    """`settled` is the number of substeps of a run that has begun."""
    rule = Radau(ode, dt, settled or 1, system.dtype.kind == "c")
    square = [ode.E, ode.A] if isinstance(ode, Descriptor) else [ode.M, ode.D, ode.K]
    fill, count = Fill.of(sum(map(abs, square))), len(rule.poles)
    kept = int(count * _ENTRY_BYTES * fill.entries)
    effort = Effort("the sparse factorisation", count * fill.seconds, 3 * kept, kept)
    seconds = _CALL_SECONDS + count * (_ENTRY_SECONDS * fill.entries + _ROW_SECONDS * system.width)
    if settled:
        return ImplicitPlan(Implicit(rule, None, False), effort, seconds, settled)
    A, driven = rule.stiffness, excitations.of_inputs(system.u, ode.B, steps)
    # A symmetric first-order system diffuses, and has no waves.
    diffuses = isinstance(ode, Descriptor) and abs(A - A.T).max() <= 1e-6 * abs(A).max()
    guesses = [substeps_for(errors_of_waves(each, dt, float(diffuses))) for each in driven]
    found = [*driven, *excitations.of_initial_states(system.initial, A, steps)]
    likely = max(guesses, default=1) if is_automatic else 1
    return ImplicitPlan(Implicit(rule, found, is_automatic), effort, seconds, likely)


def without_e(system: System, most_dense: int) -> FirstOrder:
    """Return x' = E⁻¹ A x + E⁻¹ B u. That is dense unless E is diagonal."""
    given = system.matrices
    if "E" not in given:
        return FirstOrder(given["A"], given.get("B"))
    remedy = 'set operator.method = "implicit"'
    E, A, B = descriptor(system)
    if (diagonal := linalg.diagonal_of(E)) is not None:
        if not diagonal.all():
            raise NeedsImplicit(
                f"operator.E is singular, at row {abs(diagonal).argmin()}; {remedy}"
            )
        inverse = scipy.sparse.diags_array(1 / diagonal, format="csr")
        return FirstOrder(inverse @ A, None if B is None else inverse @ B)
    if system.size > most_dense:
        raise NeedsImplicit(f'operator.E is not diagonal; {remedy} or "exact"')
    scale = abs(E).max(axis=1).toarray().reshape(-1, 1)
    scaled = E.toarray() / np.where(scale > 0, scale, 1)
    getrf, gecon = scipy.linalg.get_lapack_funcs(("getrf", "gecon"), [scaled])
    lu, pivots, failed = getrf(scaled)
    if failed or gecon(lu, np.linalg.norm(scaled, 1))[0] < 100 * np.finfo(given["E"].dtype).eps:
        raise NeedsImplicit(f"operator.E is singular; {remedy}")

    def divided(matrix: Matrix) -> Matrix:
        return scipy.linalg.lu_solve((lu, pivots), matrix.toarray() / scale)[None]

    return FirstOrder(divided(A), None if B is None else divided(B))


def second_order(system: System) -> SecondOrder:
    given = system.matrices
    return SecondOrder.of(given["mass"], given.get("damping"), given["stiffness"], given.get("B"))


def descriptor(system: System) -> Descriptor:
    given = system.matrices
    wide = {
        key: linalg.to_sparse(given[key]).astype(widened(given[key].dtype))
        for key in given.keys() & {"E", "A", "B"}
    }
    identity = scipy.sparse.eye_array(system.size, format="csr")
    return Descriptor(wide.get("E", identity), wide["A"], wide.get("B"))


def prescribed_by_multipliers(ode: SecondOrder) -> Iterator[str]:
    """The input is linear between samples, so a motion that it prescribes has no acceleration."""
    if ode.B is not None:
        is_empty = (abs(ode.M) + abs(ode.D)).sum(axis=1) + abs(ode.K.diagonal()) == 0
        if len(rows := np.flatnonzero(is_empty & (abs(ode.B).sum(axis=1) > 0))):
            yield (
                f"the input prescribes a motion through the Lagrange multiplier in row {rows[0]}. "
                "The displacements are right, but the multiplier lacks the true inertia of what is "
                "moved; to record that reaction, prescribe the motion by a stiff spring"
            )
