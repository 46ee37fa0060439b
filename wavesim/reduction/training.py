"""Runs the grid with a training pulse on each source, and collects its responses.

The pulse has a flat spectrum over the band. So any wavelet in the band is a sum of delayed pulses,
and its waves are the same sum of delayed responses.
"""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from wavesim import backends
from wavesim.arrays import Array, Matrix, to_host
from wavesim.grid.plan import GridPlan
from wavesim.grid.resampled import grid_stepper
from wavesim.grid.stepper import GridStepper
from wavesim.physics import sources
from wavesim.physics.interpolation import windowed_sinc
from wavesim.physics.sources import SourceGroup
from wavesim.physics.time_dispersion import Transform
from wavesim.physics.wavelets import Wavelet
from wavesim.planning import make_plan
from wavesim.reduction.streaming import StreamingBasis
from wavesim.reduction.target import Target
from wavesim.solver.plan import PlanOptions
from wavesim.solver.stepper import Snapshots, Stepper

_TRUNCATION = 1 / 30  # of the tolerance, which a frame may lose in the basis
_RADIUS, _BETA = 16, 11.0  # of the interpolation between frames
_PASSED = 0.8  # the share of their Nyquist frequency, up to which that is accurate


@dataclass(frozen=True)
class Responses:
    """Each is (input, time, channel). A field's channels are its coefficients in its basis."""

    times: Array
    fields: Mapping[str, Array]
    traces: Mapping[tuple[str, str], Array]  # by the receivers' name and the field
    bases: Mapping[str, StreamingBasis]


def replanned(target: Target, tables: Mapping[str, Any], steps: int | None = None) -> GridPlan:
    """Plan the scenario with other outputs, but with its own grid, weights and fit of Q.

    With `steps`, it takes so many steps as the training does: with its dt, precision and band.
    """
    plan, choices = target.plan, target.plan.choices
    time = {"dt": plan.dt, "steps": plan.steps, "dispersion_correction": bool(plan.transform)}
    if steps:
        time |= {"dt": target.grid_dt, "steps": steps}
        run = {**target.given.get("run", {}), "precision": target.training_precision}
        tables = {**tables, "run": run}
        choices = choices | ({"corrected_band": target.pulse.stop} if plan.transform else {})
    with warnings.catch_warnings(action="ignore"):  # the scenario's own plan has issued them
        given = {**target.given, **tables, "time": time}
        found = make_plan(given, plan.backend, PlanOptions(choices, interactive=True))
    assert isinstance(found, GridPlan)
    return replace(found, checks_energy=False)  # whose margins are for the scenario's wavelets


def emitting(
    target: Target, plan: GridPlan, wavelets: Mapping[int, Wavelet], delay: float
) -> GridPlan:
    """Return the plan in which these inputs emit these wavelets, and the others are silent."""

    def changed(source: SourceGroup) -> SourceGroup:
        number, given = next((k, i) for k, i in enumerate(target.inputs) if i.key == source.key)
        wavelet = wavelets.get(number, target.pulse)
        return replace(
            source,
            wavelet=wavelet,
            delays=source.delays - given.delay + delay,
            weights=source.weights / given.amplitude * (number in wavelets),
            delay_spacing=sources.delay_spacing(target.pulse),
        )

    cancellers = [replace(c, source=changed(c.source)) for c in plan.cancellers]
    return replace(plan, sources=list(map(changed, plan.sources)), cancellers=cancellers)


class Training:
    def __init__(self, target: Target) -> None:
        self._target, dt, pulse = target, target.grid_dt, target.pulse
        self._transform: Transform | None = None
        angle = 2 * math.pi * pulse.stop * dt
        if target.plan.transform:
            self._transform, angle = Transform(angle), 2 * math.asin(angle / 2)
        self._stride = max(math.floor(_PASSED * math.pi / angle), 1)
        # The responses are needed until the pulse's peak is as old as the run is long.
        count = math.ceil((target.duration - pulse.onset) / dt / self._stride) + 2
        self._steps = self._stride * np.arange(count)
        last = self._steps[-1]
        if self._transform:
            last = self._transform.span(self._steps)[1][-1] + _RADIUS * self._stride
        self._frame_steps = np.arange(0, last + 1, self._stride)
        self._plan = replanned(target, target.training_outputs(), int(last))

    @property
    def steps(self) -> int:
        """The number that `run` takes in all."""
        for_traces = int(self._steps[-1]) * bool(self._plan.recording.receivers)
        return len(self._target.inputs) * (int(self._frame_steps[-1]) + for_traces)

    def run(self, stepped: Callable[[int], object]) -> Responses:
        target, backend = self._target, backends.load(self._plan.backend)
        values, dtype = math.prod(target.box.shape), self._plan.program.layout.dtype
        setting = len(target.inputs) * len(self._frame_steps), dtype, _TRUNCATION * target.tolerance
        bases = {name: StreamingBasis(backend, values, *setting) for name in target.box.fields}
        frames, traces = [], []
        for number in range(len(target.inputs)):
            plan = emitting(target, self._plan, {number: target.pulse}, -target.pulse.onset)
            frames.append(self._frames(plan, bases, stepped))
            traces.append(self._traces(plan, stepped) if plan.recording.receivers else {})
        fields = {
            name: np.stack(
                [np.pad(f[name], [(0, 0), (0, basis.rank - f[name].shape[1])]) for f in frames]
            )
            for name, basis in bases.items()
        }
        by_key = {key: np.stack([found[key] for found in traces]) for key in traces[0]}
        return Responses(self._steps * self._plan.dt, fields, by_key, bases)

    def _frames(
        self, plan: GridPlan, bases: Mapping[str, StreamingBasis], stepped: Callable[[int], object]
    ) -> dict[str, Array]:
        """Take leapfrog's own frames. Their time dispersion costs far less to remove afterwards."""
        box, steps = self._target.box, self._frame_steps
        request = Snapshots("training", box.fields, box.shots, box.window, steps, steps * plan.dt)
        plan = replace(plan, recording=replace(plan.recording, snapshots=[request]))
        stepper = self._started(GridStepper(plan, backends.load(plan.backend)))
        for step in steps:
            stepped(step - stepper.step)
            while stepper.step < step:
                stepper.advance(min(int(step), stepper.traces_full_at))
                if stepper.step == stepper.traces_full_at:
                    stepper.take_traces()
            for name, basis in bases.items():
                basis.add(stepper.frames(request, name, step[None])[0, 0])
        observables = plan.program.scheme.observables
        return {
            name: self._correction(observables[name].half_step) @ basis.take_coefficients()
            for name, basis in bases.items()
        }

    def _traces(
        self, plan: GridPlan, stepped: Callable[[int], object]
    ) -> dict[tuple[str, str], Array]:
        stepper = self._started(grid_stepper(plan, backends.load(plan.backend)))
        parts: dict[tuple[str, str], list[Array]] = {}
        while (before := stepper.step) < self._steps[-1]:
            stepper.advance(min(int(self._steps[-1]), stepper.traces_full_at, before + 1024))
            for name, field, _, samples in stepper.take_traces():
                kept = self._target.receivers[name].kept
                parts.setdefault((name, field), []).append(
                    to_host(samples[0])[:, kept].astype(float)
                )
            stepped(stepper.step - before)
        return {key: np.vstack(found)[self._steps] for key, found in parts.items()}

    def _started(self, stepper: Stepper) -> Stepper:
        stepper.start(range(self._target.shot, self._target.shot + 1))
        return stepper

    def _correction(self, half_step: bool) -> Matrix:
        """Return the inverse transform, from leapfrog's frames to true ones."""
        frames, last = len(self._frame_steps), int(self._frame_steps[-1])
        if not self._transform:
            return scipy.sparse.eye_array(frames)
        taps = self._transform.inverse(self._steps.astype(float), half_step)
        steps = self._transform.span(self._steps)[0] + np.arange(len(taps))[:, None]
        place = np.arange(last + 1) / self._stride
        near = np.floor(place).astype(int) + np.arange(1 - _RADIUS, _RADIUS + 1)[:, None]
        weights = windowed_sinc(near - place, _RADIUS, _BETA)
        return _by_rows(taps, steps, last + 1) @ _by_rows(weights, near, frames)


def _by_rows(weights: Array, columns: Array, width: int) -> Matrix:
    """Both arrays are (tap, row). Taps outside the matrix are left out."""
    tap, row = np.nonzero((columns >= 0) & (columns < width))
    entries = weights[tap, row], (row, columns[tap, row])
    return scipy.sparse.csr_array(entries, shape=(weights.shape[1], width))
