"""Watches during a nonlinear run for harmonics that are too short for the grid.

Now and then it takes the grid lines through each shot's highest pressure, and measures the share
of their waves that the stencil would put out of phase on their way across the grid. It leaves out
the stretches near sources and interfaces, where the field has kinks of its own.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.ndimage

from wavesim.arrays import Array, DeviceArray, round_up, to_host
from wavesim.geometry.positions import describe
from wavesim.grid.plan import GridPlan
from wavesim.quantities import percent, quantity

Line = tuple[slice | int, ...]  # the index of a grid line

_LOOKS, _FEWEST_STEPS = 32, 64  # in a run, and between two of them
_PHASE_ERROR = 1.0  # in radians
_REACH, _KAISER_BETA = 15, 7.0  # of the high-pass filter, in cells
_NEAR_SOURCE = 6  # in cells
_KINK = 0.01  # a relative change of a coefficient between nodes that counts as an interface
_FAINT = 0.1  # of the strongest line; a fainter one counts as if it were this strong


class _Line(NamedTuple):
    norm: float
    short: float  # the norm of the waves that are too short
    where: str


class AliasingMonitor:
    def __init__(self, plan: GridPlan) -> None:
        self._plan, self._grid = plan, plan.program.layout.grid
        self._gap = max(_FEWEST_STEPS, 1 << (plan.steps // _LOOKS).bit_length())
        k, grid = np.linspace(0.7, np.pi, 100), self._grid
        cells = plan.pml_speed * plan.steps * plan.dt / grid.coarsest
        if all(any(axis.absorbing) or axis.nodes < 2 * _REACH for axis in grid.axes):
            cells = min(cells, max(grid.shape))
        is_carried = np.abs(k - grid.stencil.modified_wavenumber(k)) * cells < _PHASE_ERROR
        self._cutoff, taps = k.max(initial=k[0], where=is_carried), np.arange(-_REACH, _REACH + 1)
        low_pass = np.sinc(self._cutoff / np.pi * taps) * np.kaiser(len(taps), _KAISER_BETA)
        self._high_pass = (taps == 0) - low_pass / low_pass.sum()
        # The most that a pascal could steepen a wave, as a share of the shock distance.
        self._steepening = float(plan.coefficients["nonlinearity"].max()) * cells
        self._highest, self._seen = 0.0, list[_Line]()

    def next_step(self, step: int) -> int:
        return min(round_up(step + 1, self._gap), max(self._plan.recording.steps, step + 1))

    def look(self, step: int, shots: range, pressures: DeviceArray, sign: float) -> None:
        """`pressures` times the sign are on the nodes, by shot. This waits for the device."""
        layout, split = self._plan.program.layout, self._plan.split
        for shot, field in zip(shots, pressures, strict=False):
            tops = sign * to_host(field.max(axis=-1) if sign > 0 else field.min(axis=-1))
            tops = split.joined(tops) if layout.slab else tops
            self._highest = max(self._highest, float(tops.max()))
            row = tuple(map(int, np.unravel_index(tops.argmax(), tops.shape)))
            node = *row, int((sign * self._along(field, (*row, slice(None)))).argmax())
            for number, axis in enumerate(self._grid.axes):
                line: Line = (*node[:number], slice(None), *node[number + 1 :])
                values = self._along(field, line).astype(float)
                is_clear = self._is_clear(shot, line)
                is_read = scipy.ndimage.maximum_filter1d(is_clear, 2 * _REACH + 1)
                short = scipy.ndimage.correlate1d(values, self._high_pass) * is_clear
                place = describe(self._grid, self._points(line)[np.abs(short).argmax()])
                where = f"along {axis.name} near {place}, at {quantity(step * self._plan.dt, 's')}"
                norms = (float(np.linalg.norm(part)) for part in (values[is_read], short))
                self._seen.append(_Line(next(norms), next(norms), where))

    def take_warnings(self) -> Iterator[str]:
        seen, highest, tolerance = self._seen, self._highest, self._plan.tolerance
        self._seen, self._highest = [], 0.0
        if not seen or not self._steepening * highest > tolerance:
            return
        least = _FAINT * max(highest, *(line.norm for line in seen))
        worst, where = max((line.short / max(line.norm, least), line.where) for line in seen)
        if worst > tolerance:
            yield (
                f"the grid did not carry the harmonics: {percent(worst)} of the wave had under "
                f"{2 * np.pi / self._cutoff:.2g} points per wavelength {where}; "
                "refine grid.spacing, or lower the amplitude"
            )

    def _along(self, field: DeviceArray, line: Line) -> Array:
        """Return the values on a grid line. `field` holds the nodes of this rank's slab."""
        (plane, *rest), own = line, self._plan.program.layout.node_planes
        if not isinstance(plane, slice):
            plane = slice(plane - own.start, plane - own.start + 1) if plane in own else slice(0)
        return self._plan.split.joined(to_host(field[plane, *rest]).ravel())

    def _points(self, line: Line) -> Array:
        coordinates = (axis.coordinates[k] for axis, k in zip(self._grid.axes, line, strict=True))
        return np.stack(np.broadcast_arrays(*coordinates), axis=-1)

    def _is_clear(self, shot: int, line: Line) -> Array:
        """Return where the filter reads no node near a source, an interface or an end."""
        points, grid = self._points(line), self._grid
        is_rough, reach = np.zeros(len(points), bool), _NEAR_SOURCE * grid.coarsest
        for source in self._plan.sources:
            emitters = source.positions[shot]
            is_near = ((emitters > points[0] - reach) & (emitters < points[-1] + reach)).all(axis=1)
            number = line.index(slice(None))
            is_rough[grid.nearest_nodes(emitters[is_near])[number]] = True
        is_rough = scipy.ndimage.maximum_filter1d(is_rough, 2 * _NEAR_SOURCE + 1)
        for name in {"density", "bulk", "lame"} & self._plan.coefficients.keys():
            values = np.broadcast_to(self._plan.coefficients[name], grid.shape)[line]
            is_rough[1:] |= np.abs(np.diff(values)) > _KINK * np.abs(values[1:])
        if self._plan.cut:
            lattice = self._plan.cut.marked.cut.lattice
            is_rough |= lattice.rows(grid.nearest_nodes(points)) >= 0
        is_rough = scipy.ndimage.maximum_filter1d(is_rough, 2 * _REACH + 1, mode="constant", cval=1)
        return np.asarray(~is_rough)
