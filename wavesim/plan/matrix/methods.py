"""How a recurrence takes one step."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Matrix, widened
from wavesim.backends import host
from wavesim.errors import ScenarioError
from wavesim.physics import continuous, matrices
from wavesim.physics.continuous import Explicit, Linear, SecondOrder
from wavesim.plan.matrix.costs import Size
from wavesim.plan.matrix.system import System
from wavesim.quantities import plural, quantity, size
from wavesim.scenario.matrices import Operator

_SMALL = 3000  # states whose exponential takes seconds
_LARGEST = 20_000  # states whose exponential is ever worth waiting for
_MOST_SUBSTEPS = 100_000


@dataclass(frozen=True)
class Method:
    name: str  # "step", "exact" or "explicit"
    words: str
    step: Size  # of all products of one step together
    inputs: int  # times the samples that a step reads
    make: Callable[[], Linear | Explicit]  # later, since an exponential can take long


def choose(table: Operator, system: System, dt: float, free: int, chosen: str | None) -> Method:
    """`chosen` is the name of the method that this run began with."""
    A: Matrix = system.matrices.get("A")
    B = system.matrices.get("B")
    inputs = 0 if B is None else matrices.shape_of(B)[1]
    if table.form == "step":
        return Method(
            "step",
            "x[n+1] = A x[n] + B u[n]",
            Size.of(A),
            inputs,
            lambda: Linear(A, [B] * (B is not None)),
        )

    second = None if table.form == "rate" else _second_order(system)
    if second:  # whether the rate is a full matrix anyway
        full = matrices.diagonal_of(second.M) is None
    else:
        full = not matrices.is_sparse(A) and len(A) == 1

    def rate() -> tuple[Matrix, Matrix | None]:
        return second.as_rate() if second else (matrices.to_sparse(A).astype(widened(A.dtype)), B)

    n = system.width
    needed = (n + 2 * inputs) ** 2 * widened(system.dtype).itemsize
    fits = n <= _LARGEST and 12 * needed < host.free_memory() and 2 * needed < free
    asked = chosen or table.method or "auto"
    if not fits and (asked == "exact" or (second and full)):
        remedy = (
            "lump the mass into a diagonal matrix" if second and full else 'use method = "explicit"'
        )
        raise ScenarioError(
            f"operator: a dense propagator of {n:,} states takes {size(needed)}, and making it "
            f"many times that, which is too much here; {remedy}"
        )
    exact = Method(
        "exact",
        "the exact propagator, by a matrix exponential" + " that may take minutes" * (n > _SMALL),
        Size(n, n, n * n, False),
        2 * inputs,
        lambda: continuous.exact(*rate(), dt),
    )
    if asked == "exact" or (asked == "auto" and fits and (full or n <= _SMALL)):
        return exact
    explicit, words = _explicit(second, rate, dt, system.dtype)
    step = _size_of(explicit)
    if asked == "auto" and fits and step.passes * step.entries > 4 * n * n:
        return exact  # so stiff that the substeps would cost more
    if explicit.substeps > _MOST_SUBSTEPS:
        raise ScenarioError(
            f"time.dt: on this stiff system a step of {dt:g} s takes {explicit.substeps:.3g} "
            "substeps; shorten the step, or remove the fastest modes"
        )
    return Method("explicit", words, step, 2 * inputs, lambda: explicit)


def _size_of(explicit: Explicit) -> Size:
    """Stages may share a matrix."""
    stages, width = explicit.stages, explicit.stages[0].matrix.shape[0]
    entries = sum({id(stage.matrix): stage.matrix.nnz for stage in stages}.values())
    passes = explicit.substeps * sum(stage.matrix.nnz for stage in stages) / max(entries, 1)
    return Size(width, width, entries, True, explicit.substeps * len(stages), passes)


def _second_order(system: System) -> SecondOrder:
    found = system.matrices
    second = SecondOrder.of(found["mass"], found.get("damping"), found["stiffness"], found.get("B"))
    if (row := second.massless_row()) is not None:
        raise ScenarioError(
            f"operator.mass is singular, at row {row} for one; condense out the degrees of freedom "
            "that have no mass, or give them some"
        )
    return second


def _explicit(
    second: SecondOrder | None,
    rate: Callable[[], tuple[Matrix, Matrix | None]],
    dt: float,
    dtype: np.dtype,
) -> tuple[Explicit, str]:
    if second and (limit := second.central_limit()):
        method = second.central(dt, limit)
        bound = f", which are stable up to {quantity(limit, 's')}" if np.isfinite(limit) else ""
        return method, f"central differences{bound}; {plural(method.substeps, 'substep')} a step"
    (A, B), tolerance = rate(), max(float(np.finfo(dtype).eps), 1e-12)
    for caution in 1, 2, 8, 64:  # the bound on A's rate may miss a transient
        method = continuous.taylor(A, B, dt, tolerance, caution)
        if continuous.halving_error(method) < 100 * tolerance:
            return (
                method,
                f"a Taylor series of degree {len(method.stages)}; "
                f"{plural(method.substeps, 'substep')} a step",
            )
    raise ScenarioError(
        "operator: the explicit method does not converge on this system; "
        'use method = "exact", or a shorter time.dt'
    )
