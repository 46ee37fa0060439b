"""The time loop, as the public class Simulation. It knows neither the physics nor the device."""

import os
import signal
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Literal
from uuid import UUID, uuid4

import numpy as np

from wavesim.arrays import DeviceArray, is_labelled
from wavesim.errors import ScenarioError, unstable
from wavesim.grid.initial import read_field
from wavesim.grid.plan import GridPlan
from wavesim.inputs import Inputs
from wavesim.outputs import Outputs
from wavesim.planning import build, make_plan, replace_input, result_attributes
from wavesim.quantities import name_shots, plural
from wavesim.scenario import document
from wavesim.scenario.base import ArrayReference
from wavesim.signals import DeferredSignals
from wavesim.solver.plan import Plan, PlanOptions
from wavesim.solver.stepper import Stepper
from wavesim.store.contents import Store
from wavesim.store.memory import MemoryStore, copy_shot
from wavesim.store.result import Result
from wavesim.store.writer import Writer

BackendName = Literal["auto", "cuda", "cpu"]

BURST_SECONDS = 0.2  # of work that the device is given at a time
_CHECK_SECONDS = 1.0  # between checks that the state is finite


@dataclass(frozen=True)
class State:
    """A copy, on the device, of all that the steps after `step` depend on."""

    step: int
    arrays: Mapping[str, DeviceArray] = field(repr=False)
    branch: UUID = field(repr=False)  # see _History
    signature: object = field(repr=False)  # equal for the simulations that can restore it


class Simulation:
    """One shot of a scenario, which is stepped from Python while its fields stay on the device.

    Args:
        scenario: A file or a dict, as for `run`. It needs no source and no initial field.
        backend: "auto", "cuda" or "cpu".
        shot: The number of the shot, from 0.
        set: Overrides, as {"time.duration": 2} or ["time.duration=2"].

    After Ctrl-C the simulation is at a whole step, and can be read or stepped further.
    """

    def __init__(
        self,
        scenario: str | os.PathLike[str] | Mapping[str, Any],
        backend: BackendName = "auto",
        shot: int = 0,
        set: Mapping[str, Any] | Iterable[str] | None = None,
    ) -> None:
        given = document.obtain(scenario, set or ())
        plan = make_plan(given, backend, PlanOptions(interactive=True, live=True))
        check_shot(plan, shot)
        built = build(plan)
        for warning in built.warnings:
            warnings.warn(warning, stacklevel=2)
        store = MemoryStore(plan.contents, result_attributes(plan, built.choices))
        self._attach(plan, built.stepper, store)
        self._start(range(int(shot), int(shot) + 1))

    def __repr__(self) -> str:
        fields = ", ".join(self._stepper.field_names)
        return f"<Simulation of {fields}, at step {self.steps_done:,} of {self._plan.steps:,}>"

    @property
    def dt(self) -> float:
        """The time step, in seconds."""
        return self._plan.dt

    @property
    def steps_done(self) -> int:
        return self._stepper.step

    @property
    def time(self) -> float:
        """The time that the fields have reached, in seconds."""
        return self.steps_done * self.dt

    def step(self, count: int = 1) -> None:
        """Take `count` steps. On a GPU they may still be under way when this returns."""
        last = self.steps_done + _whole_number("count", count, 0)
        if last > self._plan.steps:
            raise ScenarioError(
                f"step {last:,} is past the scenario's end, at step {self._plan.steps:,}; "
                "lengthen time.duration or time.steps"
            )
        with _deferred_ctrl_c() as ctrl_c:
            self._advance(last, lambda: ctrl_c.received)
        if self._finite_step < self.steps_done == self._plan.steps:
            self._check_finite()
        for warning in self._stepper.take_warnings() if last == self._plan.steps else ():
            warnings.warn(warning, stacklevel=2)

    def run(
        self, callback: Callable[["Simulation"], object] | None = None, every_steps: int = 1
    ) -> None:
        """Step to the scenario's end, or until `callback(simulation)` returns True.

        The callback is called after each step whose number is a multiple of `every_steps`.
        """
        every, end = _whole_number("every_steps", every_steps, 1), self._plan.steps
        if not (callback is None or callable(callback)):
            raise ScenarioError(f"callback: must be a function, not {callback!r}; or use step")
        while (now := self.steps_done) < end:
            self.step(min(every - now % every, end - now) if callback else end - now)
            if callback and self.steps_done % every == 0 and _is_true(callback(self)):
                return

    def field(self, name: str) -> DeviceArray:
        """Return a copy of a field on the nodes at this time, with axes z, y, x.

        It is a NumPy array on the CPU, and a CuPy array on a GPU.
        """
        _check_name(name, self._stepper.field_names, "read")
        with _deferred_ctrl_c():
            return self._stepper.field(name)

    def set_field(self, name: str, values: Any) -> None:
        """Replace the field that the next step starts from, by a number or an array on the nodes.

        A CuPy array or a PyTorch tensor that is on the GPU stays there. On a grid, a DataArray
        with dimensions such as x and z is read as an initial field is.
        """
        stepper, xp = self._stepper, self._stepper.backend.xp
        _check_name(name, stepper.settable_names, "set")
        if is_labelled(values) and {*values.dims} & {*"xyz"} and isinstance(self._plan, GridPlan):
            values = np.broadcast_to(_on_nodes(self._plan, name, values), stepper.field_shape)
        values = xp.asarray(values.detach() if hasattr(values, "detach") else values)
        if values.shape not in ((), stepper.field_shape):
            raise ScenarioError(
                f"{name}: the values have shape {values.shape}, but the field has shape "
                f"{stepper.field_shape}{', in the order z, y, x' * (len(stepper.field_shape) > 1)}"
            )
        if not np.can_cast(values.dtype, stepper.dtype, "same_kind"):
            raise ScenarioError(f"{name}: {values.dtype} values do not fit a {stepper.dtype} field")
        with np.errstate(over="ignore"):
            values = xp.broadcast_to(values.astype(stepper.dtype, copy=False), stepper.field_shape)
        if not xp.isfinite(values).all():
            raise ScenarioError(f"{name}: the values must be finite in {stepper.dtype}")
        with _deferred_ctrl_c():
            self._outputs.write()
            stepper.set_field(name, values)
            self._history.edit(self.steps_done)
            if self.steps_done == 0:  # it is then an initial field, so write step 0 again
                self._outputs.rewind(0)
            self._outputs.write()

    def set_input(self, input: Any) -> None:
        """Begin again at time zero with another input, and keep the prepared operator.

        It is for matrices. `input` is an [input] table, such as {"wavelet": {...}}, or the array u.
        """
        table = input if isinstance(input, Mapping) else {"u": input}
        with _deferred_ctrl_c():
            self._writer.drain()
            plan = replace_input(self._plan, self._stepper, table)
            attributes = {**self._store.attributes, "scenario": document.to_toml(plan.scenario)}
            self._attach(plan, self._stepper, MemoryStore(plan.contents, attributes))
            vars(self).pop("_signature", None)
            self._start(self._stepper.shots)

    def state(self) -> State:
        """Return a copy of the whole state, with the absorbing layers and the maps' sums."""
        arrays = {name: part.copy() for name, part in self._stepper.state().items()}
        return State(self.steps_done, arrays, self._history.branch, self._signature)

    def restore(self, state: State) -> None:
        """Go to a state that `state()` returned. The steps from there repeat bit for bit."""
        if not isinstance(state, State):
            raise ScenarioError(f"restore needs what state() returns, not a {type(state).__name__}")
        if state.signature != self._signature:
            raise ScenarioError(
                "restore needs the state of a simulation with the same grid, boundaries, equation, "
                "precision, dt and maps; or, for matrices, with the same scenario and shot"
            )
        if state.step > self._plan.steps:
            raise ScenarioError(f"the state is at step {state.step:,}, past the scenario's end")
        with _deferred_ctrl_c():
            self._outputs.write()
            if self._history.restore(self.steps_done, state):
                self._start(self._stepper.shots)  # which also records step 0 again
            else:
                self._restore(self._stepper.shots, state.step, state.arrays)

    def result(self) -> Result:
        """Return a copy of the outputs so far, laid out as those of `run` on all of the shots."""
        with _deferred_ctrl_c():
            self._outputs.write()
            self._outputs.write_maps()
            self._writer.drain()
        if self._history.has_gap:
            warnings.warn(
                f"the traces and snapshots from step {self._history.whole_to + 1:,} to the "
                "restored state are missing, or are not of the steps that led to that state",
                stacklevel=2,
            )
        return Result(copy_shot(self._store, self._stepper.shots[0], self.steps_done))

    @cached_property
    def _signature(self) -> object:
        return self._stepper.state_signature()

    # The rest is shared with runner.batches.BatchRun, which carries out `run` and `resume`.

    def _attach(self, plan: Plan, stepper: Stepper, store: Store) -> None:
        self._plan, self._stepper, self._store = plan, stepper, store
        self._writer = Writer(stepper.backend, plan.memory.transfer, store)
        self._outputs = Outputs(plan, stepper, self._writer)
        self._throttle = Throttle(stepper.backend.fence)
        self._history, self._finite_step, self._finite_time = _History(), 0, time.monotonic()

    def _start(self, shots: range) -> None:
        self._stepper.start(shots)
        self._outputs.rewind(0)
        self._outputs.write()
        self._finite_step = 0

    def _restore(self, shots: range, step: int, arrays: Mapping[str, DeviceArray]) -> None:
        self._stepper.restore(shots, step, arrays)
        self._outputs.rewind(step + 1)
        self._outputs.write()
        self._finite_step = step

    def _advance(self, last: int, after_burst: Callable[[], object]) -> None:
        """Step to `last` in bursts, or until `after_burst` returns something true.

        A burst ends where an output is due. Where it ends never changes the arithmetic.
        """
        stepper, outputs, agreed = self._stepper, self._outputs, self._plan.split.agreed
        while (first := stepper.step) < last:
            burst = agreed(self._throttle.steps)
            stepper.advance(min(last, outputs.next_step, stepper.block_end(first + burst)))
            if stepper.step == outputs.next_step:
                outputs.write()
            self._throttle.submitted(stepper.step - first)
            if agreed(self._is_check_due()):
                self._check_finite()
            if after_burst():
                return

    def _is_check_due(self) -> bool:
        """A check waits for the device, so make one a second, and near steps 256, 2,300 and on."""
        step, waited = self._stepper.step, time.monotonic() - self._finite_time
        return step > 8 * (self._finite_step + 32) or waited > _CHECK_SECONDS

    def _check_finite(self) -> None:
        stepper = self._stepper
        if not stepper.is_finite():
            raise unstable(
                f"the field of {name_shots(stepper.shots)} blew up between step "
                f"{self._finite_step} and step {stepper.step}. "
                f"The likely cause is {stepper.blow_up_cause}"
            )
        self._finite_step, self._finite_time = stepper.step, time.monotonic()


class PlannedShot(Simulation):
    """Runs one shot of a plan that has been made, and perhaps altered, by the caller."""

    def __init__(self, plan: Plan, shot: int) -> None:
        self._memory = MemoryStore(plan.contents, result_attributes(plan, plan.choices))
        self._attach(plan, build(plan).stepper, self._memory)
        self._start(range(shot, shot + 1))

    def outputs(self) -> MemoryStore:
        with self._writer:
            self.run()
        return self._memory


class _History:
    """Tells whether the recorded outputs are those of the steps that led to the present state.

    Each `set_field` begins a new *branch*. The outputs hold one line of branches at a time.
    """

    def __init__(self) -> None:
        self.branch = self._root = uuid4()
        self._line = {self.branch: 0}  # for each branch, the last step recorded before it began
        self.whole_to, self.has_gap = 0, False

    def edit(self, step: int) -> None:
        self.branch, self.has_gap = uuid4(), self.has_gap and step > 0
        if not self.has_gap:
            self._line[self.branch], self.whole_to = step or -1, step  # step 0 is recorded anew

    def restore(self, now: int, state: State) -> bool:
        """Follow a restore from step `now`, and return whether it goes to the very start."""
        whole_to = self.whole_to if self.has_gap else max(self.whole_to, now)
        while state.branch in self._line and next(reversed(self._line)) != state.branch:
            whole_to = min(whole_to, self._line.popitem()[1])
        if state.branch not in self._line:
            whole_to = -1
        restart = state.step == 0 and state.branch == self._root
        self.branch, self.whole_to = state.branch, max(whole_to, 0) if restart else whole_to
        self.has_gap = state.step > self.whole_to
        return restart


class Throttle:
    """Keeps the host at most two bursts ahead of the device, and sizes the bursts by the clock."""

    def __init__(self, fence: Callable[[], Callable[[], None]]) -> None:
        self.steps = 4  # in a burst; a power of two, so that few different CUDA graphs are needed
        self.finished = 0  # the steps that the device is known to have taken
        self._fence, self._time = fence, time.perf_counter()
        self._wait: Callable[[], None] = lambda: None
        self._fenced = self._given = 0

    def submitted(self, steps: int) -> None:
        """Count steps given to the device. At each full burst, wait for the burst before it."""
        self._given += steps
        if (steps := self._given - self._fenced) < self.steps:
            return
        wait, self._wait = self._wait, self._fence()
        wait()
        self.finished, self._fenced, now = self._fenced, self._given, time.perf_counter()
        took, self._time = now - self._time, now
        if took > 1.5 * BURST_SECONDS:
            self.steps = max(self.steps // 2, 1)
        elif took < BURST_SECONDS / 2:  # double it or, if it is far too short, quadruple it
            self.steps = 1 << (steps.bit_length() + (took < BURST_SECONDS / 32))

    def catch_up(self) -> None:
        """Wait until the device has taken all of the steps."""
        wait = self._fence()
        wait()
        self.finished = self._fenced = self._given


def check_shot(plan: Plan, shot: object) -> None:
    if not (isinstance(shot, Integral) and 0 <= int(shot) < plan.shots):
        raise ScenarioError(
            f"shot: there is no shot {shot!r}; the scenario has "
            f"{plural(plan.shots, 'shot')}, counted from 0"
        )


def _on_nodes(plan: GridPlan, name: str, labelled: Any) -> DeviceArray:
    program, inputs = plan.program, Inputs()
    grid = replace(program.layout.grid, is_automatic=False)  # by now its user has seen the nodes
    values = read_field(name, ArrayReference(data=labelled), program.scheme, grid, inputs)
    for warning in inputs.warnings:
        warnings.warn(warning, stacklevel=3)
    return values


def _deferred_ctrl_c() -> DeferredSignals:
    return DeferredSignals([signal.SIGINT], escapable=False)


def _is_true(answer: Any) -> bool:
    """Accept the booleans of array libraries, but not a value that is returned by chance."""
    return answer is True or ("bool" in str(getattr(answer, "dtype", "")) and bool(answer))


def _whole_number(name: str, value: object, least: int) -> int:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise ScenarioError(f"{name}: must be a whole number from {least}, not {value!r}")
    return int(value)


def _check_name(name: str, known: Sequence[str], verb: str) -> None:
    if name not in known:
        choice = f"choose from {', '.join(known)}" if known else "this operator keeps no state"
        raise ScenarioError(f"there is no field {name!r} to {verb}; {choice}")
