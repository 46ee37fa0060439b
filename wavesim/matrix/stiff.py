"""Plans the implicit method, and removes E from a descriptor system for the other methods."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.sparse

from wavesim.arrays import Matrix, spread, to_host, widened
from wavesim.matrix import linalg, phase_errors
from wavesim.matrix.checks import NeedsImplicit
from wavesim.matrix.factors import Fill
from wavesim.matrix.implicit import Descriptor, Radau
from wavesim.matrix.implicit_errors import Excitation, Implicit, substeps_for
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
    system: System, dt: float, steps: int, substeps: int | None, is_automatic: bool
) -> ImplicitPlan:
    """`substeps` is given if the run has begun."""
    given = system.matrices  # with any penalties, which the method takes as they are
    ode = _descriptor(system) if "A" in given else second_order(system)
    rule = Radau(ode, dt, substeps or 1, system.dtype.kind == "c")
    square = [ode.E, ode.A] if isinstance(ode, Descriptor) else [ode.M, ode.D, ode.K]
    fill, count = Fill.of(sum(map(abs, square))), len(rule.poles)
    kept = int(count * _ENTRY_BYTES * fill.entries)
    effort = Effort("the sparse factorisation", count * fill.seconds, 3 * kept, kept)
    seconds = _CALL_SECONDS + count * (_ENTRY_SECONDS * fill.entries + _ROW_SECONDS * system.width)
    excitation = None if substeps else _excitation(system, ode.B, dt, steps)
    if excitation and is_automatic:  # a symmetric first-order system diffuses, and has no waves
        diffuses = (
            "A" in given and abs(square[1] - square[1].T).max() <= 1e-6 * abs(square[1]).max()
        )
        substeps = substeps_for(excitation.errors_of_waves(dt, float(diffuses)))
    return ImplicitPlan(Implicit(rule, excitation, is_automatic), effort, seconds, substeps or 1)


def without_e(system: System, most_dense: int) -> FirstOrder:
    """Return x' = E⁻¹ A x + E⁻¹ B u. That is dense unless E is diagonal."""
    given = system.matrices
    if "E" not in given:
        return FirstOrder(given["A"], given.get("B"))
    remedy = 'set operator.method = "implicit"'
    E, A, B = _descriptor(system)
    if (diagonal := linalg.diagonal_of(E)) is not None:
        if not diagonal.all():
            raise NeedsImplicit(
                f"operator.E is singular, at row {abs(diagonal).argmin()}; {remedy}"
            )
        inverse = scipy.sparse.diags_array(1 / diagonal, format="csr")
        return FirstOrder(inverse @ A, None if B is None else inverse @ B)
    if system.size > most_dense:
        raise NeedsImplicit(f"operator.E is not diagonal; {remedy}")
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


def _descriptor(system: System) -> Descriptor:
    given = system.matrices
    wide = {
        key: linalg.to_sparse(given[key]).astype(widened(given[key].dtype))
        for key in given.keys() & {"E", "A", "B"}
    }
    identity = scipy.sparse.eye_array(system.size, format="csr")
    return Descriptor(wide.get("E", identity), wide["A"], wide.get("B"))


def _excitation(system: System, B: Matrix | None, dt: float, steps: int) -> Excitation:
    """Take the principal component of the inputs, each scaled by the size of its column of B."""
    initial = None if system.initial is None else phase_errors.mixed(system.initial)
    signal = np.zeros(steps + 1, widened(system.dtype))
    if system.u is None or B is None or len(u := system.u[: steps + 1]) < 2:
        return Excitation(initial, None, signal, None)
    sizes = abs(B).max(axis=0).toarray().ravel()
    some = to_host(u[spread(len(u), 256)])
    shot = int(abs(some).max(axis=(0, 2)).argmax())
    direction = np.linalg.svd(some[:, shot] * sizes, full_matrices=False)[2][0]
    signal[: len(u)] = to_host(u[:, shot]) @ (direction.conj() * sizes)
    load = B @ (direction / np.where(sizes > 0, sizes, 1))
    with np.errstate(all="ignore"):
        omega, power = phase_errors.input_spectrum(signal[: len(u), None, None], dt)
    # The waves that a force sends along a bar have displacements in proportion to 1 / ω.
    power = power / np.maximum(omega * dt * len(u), 2 * np.pi) ** 2
    return Excitation(initial, load, signal, (omega, power))
