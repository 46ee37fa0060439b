"""Chooses the time integrator of a matrix run."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from wavesim import backends
from wavesim.arrays import widened
from wavesim.backends import host
from wavesim.errors import ScenarioError
from wavesim.matrix import checks, constraints, integrators, linalg, phase_errors, stiff
from wavesim.matrix.costs import Costs, Size
from wavesim.matrix.exponential import Exponential
from wavesim.matrix.implicit_errors import TARGET, Implicit
from wavesim.matrix.integrators import Explicit, FirstOrder, Linear, Rate
from wavesim.matrix.matrix_free import MatrixFree
from wavesim.matrix.second_order import SecondOrder
from wavesim.matrix.system import System
from wavesim.quantities import plural, quantity, size
from wavesim.solver.plan import Choices
from wavesim.solver.preparation import Effort

_SMALL = 3000  # states whose exponential takes seconds
_LARGEST = 20_000  # states whose exponential is ever worth waiting for
_MOST_PRODUCTS = 300_000  # in one step
_MOST_ROUNDING = 0.01  # radians of phase that single precision may cost
_EXPONENTIAL_PRODUCTS = 25  # of dense matrices, in a typical exponential
_BRIEF_SECONDS = 2.0  # a run this short keeps the more accurate method
_WORTH_LESS_ACCURACY = 2  # times as fast, from which "auto" takes the implicit method

Rule = Linear | Explicit | Exponential | Implicit | MatrixFree


@dataclass(frozen=True)
class Method:
    name: str  # "step", or a value of operator.method
    description: str
    size: Size  # of all products of one step together
    inputs: int  # the input values that one step reads
    rule: Rule
    dtype: np.dtype  # of the steps
    notes: Mapping[str, str] = field(default_factory=dict)  # for the plan's summary
    effort: Effort | None = None
    host_seconds: float = 0.0  # of a step of one shot, if the host takes it
    remark: str | None = None  # why "auto" took a method that is not accurate to rounding


@dataclass(frozen=True)
class Setting:
    """What a method is chosen for."""

    system: System
    dt: float
    steps: int
    free: int  # the device's memory
    costs: Costs
    is_automatic: bool  # whether the scenario leaves the method open
    second_order: SecondOrder | None = None  # with any penalties; `choose` builds it


def choose(form: str, setting: Setting, choices: Choices, warnings: list[str]) -> Method:
    """Return the method for any form but a synthesis."""
    system, asked = setting.system, choices["method"]
    if form == "step":
        A, B = system.matrices["A"], system.matrices.get("B")
        rule, description = Linear(A, [] if B is None else [B]), "x[n+1] = A x[n] + B u[n]"
        # A matrix power needs the entries of B, so without them it takes single steps.
        step = replace(Size.of(A), sparse=True) if linalg.is_matrix_free(B) else Size.of(A)
        return Method("step", description, step, system.inputs, rule, system.dtype)
    stepped = system.matrices.keys() - {"C", "D", "basis"}
    if operators := sorted(key for key in stepped if linalg.is_matrix_free(system.matrices[key])):
        return _matrix_free(setting, asked, operators[0])
    if "mass" in system.matrices:
        setting = replace(setting, second_order=(ode := stiff.second_order(system)))
        warnings += checks.missing_triangles(ode)
        warnings += stiff.prescribed_by_multipliers(ode)
    if asked == "implicit":
        return _implicit(setting, choices.get("substeps"))[0]
    try:
        return _by_accuracy_and_cost(setting, choices, warnings)
    except checks.NeedsImplicit as error:
        if asked != "auto":
            raise ScenarioError(*error.args) from None
        cause = re.split("[,;]", str(error))[0]
        return replace(_implicit(setting)[0], remark=f"taking the implicit method, since {cause}")


def _by_accuracy_and_cost(setting: Setting, choices: Choices, warnings: list[str]) -> Method:
    system, dt, steps, asked = setting.system, setting.dt, setting.steps, choices["method"]
    notes, version_1 = dict[str, str](), choices["numerics"] < 2
    ode = _equation(setting, asked, version_1, notes, warnings)
    if (wide := widened(system.dtype)) != system.dtype:
        phase = phase_errors.of_rounding(ode, system.dtype, dt, steps, _MOST_ROUNDING)
        best = wide if phase > _MOST_ROUNDING else system.dtype
        if not version_1 and choices.setdefault("dtype", best.name) == wide.name:
            notes["precision"] = f"the steps are taken in {wide}, since rounding would build up"
            system = replace(system, dtype=wide)
        elif phase > phase_errors.NOTICEABLE:  # a resumed run keeps its precision
            warnings.append(
                f"this run began in {system.dtype}, whose rounding may cost {phase:.2g} rad over "
                f"{steps:,} steps or make it grow; begin again with run --overwrite"
            )
    exponential = Exponential(ode, dt, steps, system.initial, checked=not version_1)
    method = _integrator(exponential, asked, replace(setting, system=system), warnings)
    if isinstance(ode, SecondOrder):
        stored_as, small = system.matrices["stiffness"].dtype, method.name == "exact"
        rows, found = checks.singular_stiffness(ode, stored_as, dt, steps, factorise=small)
        notes |= rows
        warnings += found
        if method.name == "central":
            method = _with_phase_error(method, ode, setting, warnings)
    return replace(method, notes={} if method.name == "implicit" else notes)


def _equation(
    setting: Setting, asked: str, version_1: bool, notes: dict[str, str], warnings: list[str]
) -> FirstOrder | SecondOrder:
    """Check the matrices, and return their equation with any penalty constraints eliminated."""
    system, dt = setting.system, setting.dt
    most_dense = _LARGEST if asked == "exact" else _SMALL * (asked == "auto")
    ode = setting.second_order or stiff.without_e(system, most_dense)
    held = constraints.penalised_rows(ode, dt)
    if held.any() and version_1:
        warnings.append(
            "this run began before wavesim eliminated penalty constraints, so its results may be "
            "wrong; begin again with run --overwrite"
        )
    elif held.any():
        warnings += constraints.violations(ode, held, system.initial, dt)
        ode = constraints.eliminate(ode, held, dt)
        notes["constraints"] = f"{plural(int(held.sum()), 'row')} held by a penalty, and eliminated"
    rates = [ode.K, ode.D] if isinstance(ode, SecondOrder) else [ode.A]
    if (largest := max(map(linalg.largest, rates))) * dt > 1e60:
        raise ScenarioError(f"operator: values of {largest:.3g} are out of range; rescale them")
    if isinstance(ode, SecondOrder):
        warnings += checks.singular_mass(ode, system.matrices["mass"].dtype, dt)
    return ode


def _integrator(
    exponential: Exponential, asked: str, setting: Setting, warnings: list[str]
) -> Method:
    ode, dt, system = exponential.ode, exponential.dt, setting.system
    A, n, exact = system.matrices.get("A"), system.width, _exact(exponential, system)
    assert exact.effort
    full, needed = A is not None and Size.of(A).entries == n * n, exact.effort.kept_bytes
    fits = n <= _LARGEST and exact.effort.peak_bytes < host.free_memory()
    fits &= 2 * needed < setting.free
    if asked == "exact" and not fits:
        raise ScenarioError(
            f"operator: a dense propagator of {n:,} states takes {size(needed)}, and making it "
            'many times that, which is too much here; use method = "taylor" or "implicit"'
        )
    if asked == "exact" or (asked == "auto" and fits and (full or n <= _SMALL)):
        return exact
    central = None
    if asked != "taylor" and isinstance(ode, SecondOrder):
        central = _central(ode, system.dtype, dt)
    if asked == "central" and not central:
        raise ScenarioError(
            'operator.method = "central" needs a second_order with a positive diagonal mass, '
            "real diagonal damping and symmetric stiffness; leave it out"
        )
    method = central or _taylor(ode, system.dtype, dt)
    costly = not method or method.size.passes * method.size.entries > 4 * n * n
    if asked == "auto" and fits and costly:
        method = exact
    if not method:
        raise checks.NeedsImplicit(
            "no explicit method converges on this system; lump a mass matrix that is not real, "
            'symmetric and well conditioned, or set operator.method = "exact" or "implicit"'
        )
    if method.size.products > _MOST_PRODUCTS:
        raise checks.NeedsImplicit(
            f"on this stiff system a step of {dt:g} s takes {method.size.products:.3g} products; "
            'shorten time.dt, or set operator.method = "implicit"'
        )
    return _cheaper(method, setting, warnings) if asked == "auto" else method


def _cheaper(method: Method, setting: Setting, warnings: list[str]) -> Method:
    """Return the implicit method instead, if it would take far less time."""
    costs = replace(setting.costs, dtype=method.dtype, shots=setting.system.shots)
    seconds = setting.steps * costs.product(method.size)
    if (seconds := seconds + (method.effort.seconds if method.effort else 0)) < _BRIEF_SECONDS:
        return method
    implicit, own = _implicit(setting)
    assert implicit.effort
    if _WORTH_LESS_ACCURACY * own > seconds or implicit.effort.peak_bytes > host.free_memory():
        return method
    warnings.append(
        f'operator.method = "auto" takes the implicit method, which should be {seconds / own:,.0f} '
        f'times as fast here as "{method.name}", and aims at an error of {TARGET:g}; name either '
        "method to choose it yourself"
    )
    return implicit


def _exact(exponential: Exponential, system: System) -> Method:
    n, wide = system.width, widened(system.dtype)
    needed = (n + 2 * system.inputs) ** 2 * wide.itemsize
    operations = (
        2 * _EXPONENTIAL_PRODUCTS * (n + 2 * system.inputs) ** 3 * (wide.itemsize // 8) ** 2
    )
    seconds = operations / backends.load("cpu").algebra().speeds.double
    effort = Effort("the matrix exponential", seconds, 12 * needed, needed)
    description, dense = "the exact propagator, by a matrix exponential", Size(n, n, n * n, False)
    inputs = 2 * system.inputs
    return Method("exact", description, dense, inputs, exponential, system.dtype, effort=effort)


def _implicit(setting: Setting, substeps: int | None = None) -> tuple[Method, float]:
    """Also return the seconds that the whole run is likely to take."""
    system, steps = setting.system, setting.steps
    ode = setting.second_order or stiff.descriptor(system)  # it takes penalties as they are
    plan = stiff.plan_implicit(system, ode, setting.dt, steps, substeps, setting.is_automatic)
    method = Method(
        "implicit",
        "the implicit Radau IIA method, of third order, solved on the host",
        Size(system.width, system.width, 0, True),
        2 * system.inputs,
        plan.rule,
        widened(system.dtype),
        effort=plan.effort,
        host_seconds=plan.substep_seconds,
    )
    solves = steps * system.shots * plan.likely_substeps
    return method, plan.effort.seconds + solves * plan.substep_seconds


def _matrix_free(setting: Setting, asked: str, key: str) -> Method:
    if asked not in ("auto", "taylor"):
        raise ScenarioError(
            f'operator.method = "{asked}" needs the entries of the matrices, and {key} is a large '
            "LinearOperator; give it as a sparse matrix, or leave the method out"
        )
    system, n = setting.system, setting.system.width
    rule = MatrixFree.of(system.matrices, setting.dt, system.dtype)
    if (products := rule.substeps * rule.degree) > _MOST_PRODUCTS:
        raise ScenarioError(
            f"time.dt: on this stiff system a step of {setting.dt:g} s takes {products:.3g} "
            f"products; shorten it, or give {key} as a sparse matrix, for the implicit method"
        )
    entries = sum(Size.of(matrix).entries for matrix in rule.matrices.values())
    description = (
        f"a Taylor series of matrix-free products; {plural(rule.substeps, 'substep')} a step"
    )
    step = Size(n, n, entries, True, products, products)
    return Method("taylor", description, step, 2 * system.inputs, rule, system.dtype)


@np.errstate(over="ignore", invalid="ignore")  # a trial that diverges is rejected
def _taylor(ode: FirstOrder | SecondOrder, dtype: np.dtype, dt: float) -> Method | None:
    tolerance, description = max(float(np.finfo(dtype).eps), 1e-12), "a Taylor series"
    rate: Rate | None
    if isinstance(ode, FirstOrder):
        rate = Rate.of(ode.widened(), dt)
    elif linalg.diagonal_of(ode.M) is not None:
        rate = Rate.of(ode.as_rate(), dt)
    elif rate := ode.iterated_rate(dt, tolerance):
        description += f", with {len(rate.preparation)} products for each solve with the mass"
    else:
        return None
    for safety in 1, 2, 8, 64:  # the spectral radius may miss a non-normal transient
        rule = integrators.taylor(rate, tolerance, safety)
        if integrators.halving_error(rule) < 100 * tolerance:
            return _explicit("taylor", description, rule, dtype)
    return None


def _central(ode: SecondOrder, dtype: np.dtype, dt: float) -> Method | None:
    if not (limit := ode.central_limit()):
        return None
    description = "central differences"
    if math.isfinite(limit):
        description += f", which are stable up to {quantity(limit, 's')}"
    return _explicit("central", description, ode.central(dt, limit), dtype)


def _with_phase_error(
    method: Method, ode: SecondOrder, setting: Setting, warnings: list[str]
) -> Method:
    assert isinstance(method.rule, Explicit)
    run = setting.system, setting.dt, setting.steps
    error = phase_errors.of_central_differences(ode, method.rule, *run)
    warnings += error.warnings(setting.is_automatic)
    remark = (
        f"taking central differences, with a phase error of about {error.rms:.1g} rad, since the "
        'exact propagator would cost too much; method = "taylor" is accurate to rounding'
    )
    description = f"{method.description}; phase error {error.rms:.1e} rad"
    return replace(method, description=description, remark=remark if setting.is_automatic else None)


def _explicit(name: str, description: str, rule: Explicit, dtype: np.dtype) -> Method:
    sizes = {id(update.matrix): update.matrix.nnz for update in rule.all_updates}
    width, entries = rule.updates[0].matrix.shape[0], sum(sizes.values())
    passes = rule.substeps * sum(update.matrix.nnz for update in rule.updates) / max(entries, 1)
    step = Size(width, width, entries, True, rule.products, passes)
    description += f"; {plural(rule.substeps, 'substep')} a step"
    return Method(name, description, step, 2 * rule.inputs, rule, dtype)
