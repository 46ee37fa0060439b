"""Stops a run whose energy rises after its sources have ended, which no passive medium allows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array, DeviceArray, round_up, to_host
from wavesim.backends.base import Backend, Kernels
from wavesim.codegen import structs
from wavesim.codegen.layout import Layout
from wavesim.errors import unstable
from wavesim.geometry.positions import describe
from wavesim.grid.cut.device import CutArrays
from wavesim.grid.plan import GridPlan
from wavesim.physics.sources import SourceGroup

_ENDED = 0.01  # a source has ended once its rate of change stays below this share of the highest
_FEWEST_STEPS = 1024  # between measurements, each of which costs as much as several steps
_RISE, _FLOOR = 2.0, 1e-3  # the energy may reach this factor of its lowest, plus this of its peak
# With a tilt, the measure leaves out the interpolation between the stresses. In cut cells it then
# swings by a factor of up to about 15. A mode that grows passes any such bound, only later.
_ROUGH = 100
_MARGIN = 10  # on the estimates of what may rightly add to that
_BAND = 32  # the rows that the kernel sums into one value


def sums_size(layout: Layout) -> int:
    """Return the room that the kernel's sums take for one shot, in values of at least 4 bytes."""
    return 2 * math.ceil(len(layout.planes) / _BAND) * math.prod(layout.cells[1:])


class Drive(NamedTuple):
    """At each step, the largest of a batch's source signals, each relative to its own peak."""

    level: Array
    rate: Array  # the same for their rates of change
    working: Array  # the same without the levels of moments, which do work only as they change

    @classmethod
    def of(cls, plan: GridPlan, signals: Sequence[tuple[SourceGroup, Array]]) -> "Drive":
        """Each array of `signals` is (step, signal)."""
        drive = np.zeros((3, plan.recording.steps + 1))
        for source, values in signals:
            level, rate = (
                (part / np.maximum(part.max(axis=0), np.finfo(float).tiny)).max(axis=1)
                for part in (np.abs(values), np.abs(np.diff(values, axis=0, prepend=0)))
            )
            np.maximum(drive, [level, rate, rate if source.kind == "moment" else level], out=drive)
        return cls(*drive)


class EnergyMonitor:
    """Measures the energy of each shot of a batch, at steps that depend on the sources alone.

    `record` holds log₂ of two energies for each shot, or NaN: the highest while the sources act,
    and the lowest since. They are rounded up, so that a checkpoint is the same on every device.
    """

    def __init__(
        self,
        plan: GridPlan,
        backend: Backend,
        kernels: Kernels,
        cut: CutArrays | None,
        shots: range,
        drive: Drive,
    ) -> None:
        self._plan, self._backend, self._kernels, self._shots = plan, backend, kernels, shots
        self._layout, self._grid = plan.program.layout, plan.program.layout.grid
        last = int(np.flatnonzero(drive.rate > _ENDED).max(initial=0))
        work = np.cumsum(drive.working)
        self._loudest, self._ended = max(int(drive.level[: last + 1].argmax()), 1), last + 1
        self._cut, self._disturbed_until = cut, 0
        # The energy may rightly return with the longest waves, or swing about a load that stays.
        # And what is left of the sources adds to the amplitude.
        swings = _FLOOR + _MARGIN * (plan.long_wave_share + drive.level[last:].max() ** 2)
        self._floor = swings + (_MARGIN * (work - work[last]) / (work[last] or 1)) ** 2
        # Leapfrog holds some fields half a step later, so this energy swings about the true one.
        stagger = math.sin(min(1.5 * math.pi * plan.top_frequency * plan.dt, 1.5))
        self._rise = _RISE * (1 + stagger) / (1 - stagger)
        if cut and self._grid.is_tilted:
            self._rise *= _ROUGH
        self.record = backend.xp.full((len(shots), 2), np.nan, self._layout.dtype)
        # A line has no mode that an absorbing layer could amplify.
        self._is_on = plan.checks_energy and len(self._grid.axes) > 1

    def next_step(self, step: int) -> int:
        """Return the next step at which `measure` is due. The gaps widen as the run goes on."""
        if not self._is_on:
            return self._plan.recording.steps + 1
        if step < self._ended:
            return self._loudest if step < self._loudest else self._ended
        gap = max(_FEWEST_STEPS, 1 << max(step.bit_length() - 3, 0))
        return min(round_up(step + 1, gap), max(self._plan.recording.steps, step + 1))

    def reset(self) -> None:
        self._disturbed_until = 0
        self.record.fill(np.nan)

    def disturb(self, step: int) -> None:
        """Count a field that has been set as a source, until the memory variables have settled."""
        self._disturbed_until = step + _FEWEST_STEPS
        self.record[:, 1] = np.nan

    def measure(self, step: int, arrays: Array) -> None:
        """Record the energy, and raise RunError if it has risen. This waits for the device."""
        energy, (peak, lowest) = self.energies(arrays), np.exp2(to_host(self.record).T, dtype=float)
        if step <= self._ended or np.isnan(lowest).any():
            peak, lowest = np.fmax(peak, energy), energy
        if len(risen := np.flatnonzero(energy > self._rise * lowest + self._floor[step] * peak)):
            slot = int(risen[0])
            raise unstable(
                f"the energy of shot {self._shots[slot]} rose after its sources had ended, by a "
                f"factor of {energy[slot] / lowest[slot]:.2g} at step {step}. "
                f"It is greatest {self._place(arrays, slot)}. "
                f"The likely cause is {growth_cause(self._plan)}"
            )
        if step <= self._ended or step % _FEWEST_STEPS == 0:  # a resume may move the last step
            lowest = np.minimum(lowest, energy) * (np.nan if step < self._disturbed_until else 1)
            exponents = np.ceil(np.log2(np.maximum(np.transpose([peak, lowest]), 1e-300)))
            self.record[...] = self._backend.xp.asarray(exponents, self.record.dtype)

    def energies(self, arrays: Array) -> Array:
        """Return each shot's energy, up to a constant factor. `arrays` is the kernels' struct."""
        in_grid = self._sums(arrays, self._layout.planes[::_BAND]).sum(axis=(1, 2))
        own = to_host(in_grid + self._cut.energies(len(self._shots)) if self._cut else in_grid)
        return np.asarray(np.sum(self._plan.split.allgather(own), axis=0))

    def _sums(self, arrays: Array, bands: range) -> DeviceArray:
        """Return the energy as (shot, band of the slowest axis, cell of the other axes)."""
        columns = math.prod(self._layout.cells[1:])
        sums = self._backend.xp.empty((len(self._shots), len(bands), columns))
        members = self._backend.address(sums), bands.start, bands.stop, bands.step, *sums.shape[1:]
        self._kernels.sum_energy(
            arrays, np.array([members], structs.ENERGY), len(sums), sums[0].size
        )
        return sums

    def _place(self, arrays: Array, slot: int) -> str:
        rows = self._layout.planes
        sums = to_host(self._sums(arrays, rows[::_BAND])[slot])
        band, column = divmod(int(sums.argmax()), sums.shape[1])
        greatest = max(
            (float(self._sums(arrays, range(row, row + 1))[slot, 0, column]), row, column)
            for row in rows[band * _BAND :][:_BAND]
        )
        _, row, column = max(self._plan.split.allgather(greatest))
        cell = row, *map(int, np.unravel_index(column, self._layout.cells[1:]))
        position, layers = [], []
        for axis, index in zip(self._grid.axes, cell, strict=True):
            position.append(axis.coordinates.take(index - axis.absorbing[0], mode="clip"))
            if depth := axis.depth[0, index]:
                layers.append(f"{axis.name}_{'min' if depth < 0 else 'max'}")
        inside = f"in the absorbing layer of {' and '.join(layers)}, beside" if layers else "at"
        return f"{inside} {describe(self._grid, np.array(position))}"


def growth_cause(plan: GridPlan) -> str:
    """Return the likeliest reason why a field of this plan would grow, with the remedy."""
    grid = plan.program.layout.grid
    conditions = [side.condition for axis in grid.axes for side in axis.boundaries]
    if plan.has_gain:
        return "a bulk modulus with a negative Q; lower qp or raise qs"
    if len(grid.axes) > 1 and not grid.has_supergrid and "absorbing" in conditions:
        also = "" if grid.stencil.staggered else 'medium.equation = "acoustic" and '
        remedy = f'set {also}boundary.layer = "supergrid"'
        if any(side.damping != "none" for axis in grid.axes for side in axis.boundaries):
            remedy += " with no boundary.damping"
        return f"a guided or trapped wave that the PML amplifies; {remedy}"
    return "a time step too near the CFL limit; reduce time.dt"
