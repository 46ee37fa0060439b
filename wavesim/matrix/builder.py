"""Builds the block sequences of a matrix run, and tests what only the device can tell."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from wavesim.arrays import DeviceArray, Matrix, widened
from wavesim.backends.base import Backend
from wavesim.matrix import excitations, implicit_errors
from wavesim.matrix.blocks import BlockSequence, Synthesis
from wavesim.matrix.exponential import Exponential
from wavesim.matrix.implicit_errors import Implicit
from wavesim.matrix.integrators import Explicit, Linear
from wavesim.matrix.linalg import shape_of
from wavesim.matrix.matrix_free import MatrixFree, Product
from wavesim.matrix.operators import Dense, Device
from wavesim.matrix.plan import MatrixPlan, RecurrencePlan, SynthesisPlan
from wavesim.matrix.power import MatrixPower, raised
from wavesim.matrix.recurrence import Recurrence
from wavesim.matrix.steps import CalledSteps, ExplicitSteps, LinearSteps
from wavesim.matrix.tensor_cores import Float16Split
from wavesim.quantities import plural
from wavesim.solver.preparation import Arrays, Preparation

# From a new input and the number of steps, to the warnings about the integrator's error on it.
Judge = Callable[[DeviceArray, int], list[str]]


class Builder:
    """A new run tests its matrix power or float16 split for accuracy."""

    def __init__(self, plan: MatrixPlan, backend: Backend, preparation: Preparation) -> None:
        self._device = Device(backend, plan.dtype, plan.batch_size)
        self.choices, self.warnings, self.seconds = dict(plan.choices), list[str](), 0.0
        self._preparation, self.remarks = preparation, list[str]()
        self.judge_input: Judge = lambda u, steps: []

    def recurrence(self, plan: RecurrencePlan) -> BlockSequence:
        device = Device(self._device.backend, plan.dtype, self._device.shots)
        if isinstance(rule := plan.rule, Implicit):
            return Recurrence(device, plan, self._implicit(device, plan, rule))
        if isinstance(rule, MatrixFree):
            return Recurrence(device, plan, _matrix_free(device, plan, rule))
        if isinstance(rule, Exponential):
            arrays = self._preparation.obtain(plan.effort, rule.compute)
            rule = Linear(arrays["A"], [arrays[key] for key in ("B0", "B1") if key in arrays])
        if isinstance(rule, Explicit):
            return Recurrence(device, plan, ExplicitSteps(device, rule, plan.length))
        stored, unrounded = self.choices.get("state.precision"), None
        for dtype in [np.dtype(stored)] if stored else plan.power_precisions:
            trial = Device(device.backend, dtype, device.shots)
            steps = LinearSteps(trial, rule, None)
            device.backend.fence()()
            started = time.perf_counter()
            unrounded = unrounded or self._power(trial, plan, rule, steps)
            power = MatrixPower(trial, steps, unrounded)
            accurate = stored or power.is_accurate(plan.initial, self._device.dtype)
            self.seconds += time.perf_counter() - started
            if accurate:
                self.choices["state.precision"] = dtype.name
                return Recurrence(trial, plan, steps, power)
        if plan.power_precisions:
            self.warnings.append(
                f"a time block of {plan.length} steps is less accurate than single steps on this "
                "matrix, which may be highly non-normal or growing; going one step at a time"
            )
            plan = replace(plan, per_product=1, length=plan.plain_length)
            self.choices |= {"state.time_block": 1, "state.length": plan.length}
        return Recurrence(device, plan, LinearSteps(device, rule, plan.panel_rows))

    def synthesis(self, name: str, plan: SynthesisPlan) -> BlockSequence:
        operator = self._device.operator(plan.A, plan.panel_rows)
        if plan.tensor_cores and isinstance(operator, Dense):
            split = Float16Split(self._device, operator.stack[0], plan.u)
            if self.choices.get(f"{name}.split") or split.is_accurate(operator.stack[0]):
                operator = split
            else:
                self.warnings.append(
                    "operator.A and input.u span too wide a range for the tensor cores; "
                    "using plain float32, which is slower"
                )
        self.choices[f"{name}.split"] = isinstance(operator, Float16Split)
        return Synthesis(self._device, plan, operator)

    def _power(
        self, device: Device, plan: RecurrencePlan, rule: Linear, steps: LinearSteps
    ) -> Arrays:
        """Form the matrix power in double precision."""
        assert isinstance(steps.A, Dense)
        wide, is_exact = widened(device.dtype), np.can_cast(rule.A.dtype, device.dtype)
        A = steps.A.stack.astype(wide, order="C") if is_exact else device.stack(rule.A, wide)
        compute = partial(raised, device.backend.name, A, rule.B, plan.length)
        return self._preparation.obtain(plan.power_effort, compute)

    def _implicit(self, device: Device, plan: RecurrencePlan, rule: Implicit) -> CalledSteps:
        arrays = self._preparation.obtain(plan.effort, rule.compute)
        self.choices["substeps"] = count = int(arrays["substeps"])
        radau = replace(rule.rule, substeps=count)
        if rule.excitations is not None:
            error = implicit_errors.worst(arrays["errors"], count)
            self.warnings += implicit_errors.warning_of(arrays["errors"], radau)
            self.remarks.append(
                f"the implicit method errs by about {error:.1g} of the state, "
                f"with {plural(count, 'substep')} a step"
            )

        def judge(u: DeviceArray, steps: int) -> list[str]:
            found = excitations.of_inputs(u, radau.ode.B, steps)
            return implicit_errors.warning_of(implicit_errors.estimate(radau, arrays, found), radau)

        self.judge_input, substep = judge, radau.substep(arrays)
        return CalledSteps(device, plan.width, substep, count, plan.u is not None, on_host=True)


def _matrix_free(device: Device, plan: RecurrencePlan, rule: MatrixFree) -> CalledSteps:
    def product(matrix: Matrix) -> Product:
        operator = device.operator(matrix)

        def times(vectors: DeviceArray) -> DeviceArray:
            out = device.xp.empty((len(vectors), shape_of(matrix)[0]), device.dtype)
            operator.apply(vectors, out)
            return out

        return times

    products = {key: product(matrix) for key, matrix in rule.matrices.items()}
    substep = rule.substep(products, device.xp)
    return CalledSteps(
        device, plan.width, substep, rule.substeps, plan.u is not None, on_host=False
    )
