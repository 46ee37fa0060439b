"""Estimates how long waves run along interfaces, whose second-order errors then add up.

A guided wave meets its interface about once in each length of its own depth. So a path of length L,
whose ends lie at a mean distance d from an interface, acts like one of length L / (1 + k d) on it,
with k for the wavenumber. That length is weighted by how much the interface errs.

A fluid-solid contact always guides a Scholte wave. A welded interface guides waves only as one side
of a slow layer.
"""

import numpy as np
import scipy.ndimage

from wavesim.arrays import Array, take
from wavesim.grid.cut.cells import FLUID, SOLID, VOID, CutCells
from wavesim.grid.cut.windows import signature_of
from wavesim.grid.model import Model

AIRY = 0.01  # a fluid with this share of the highest density, or less, leaves a surface free
# A *strength* is an interface's error over a contact's. These were fitted to random flat layers.
_FLUID_JUMP, _SOLID_JUMP = 1.0, 5.0  # in the logarithm of a modulus, for a strength of one
_UNGUIDED = 0.2  # the factor for a welded interface that bounds no slow layer
_FAINTEST, _STRONGEST = 0.01, 2.0
_SLOWER = 1.05  # than both its sides must a layer be, to guide waves


class Guides:
    """The interfaces of a model's regions, and its fluid-solid contacts, for each row."""

    def __init__(self, model: Model, cut: CutCells) -> None:
        self._model, self._lattice = model, cut.lattice
        self._lightest = AIRY * float(cut.material.density.max())
        is_matter = (cut.phase < VOID) & (cut.material.density > self._lightest)
        is_fluid = is_matter & (cut.phase == FLUID)
        has_fluid = cut.lattice.spread(cut.mean(is_fluid)[""], 1) > 0
        jump = _jumps(cut, is_matter, signature_of(cut.material, SOLID))
        self._welded = np.minimum(jump / np.where(has_fluid, _FLUID_JUMP, _SOLID_JUMP), _STRONGEST)
        self._contact = _jumps(cut, is_matter, is_fluid)
        slowest = np.full(cut.lattice.count, model.fastest)
        for speed in model.equation.speeds(cut.material)[1:]:
            np.minimum.at(slowest, cut.row, np.where(is_matter & (speed > 0), speed, np.inf))
        self._speed = -cut.lattice.spread(-slowest, 1)
        nodes = cut.lattice.node[:, np.maximum(self._welded, self._contact) > _FAINTEST]
        counts = np.where(cut.lattice.nodes > 1, np.ptp(nodes, 1) if nodes.size else 0, np.inf)
        self._extent = float(np.linalg.norm(counts * [axis.spacing for axis in model.grid.axes]))

    def worst(self, pairs: Array, frequency: float, duration: float) -> tuple[float, float]:
        """Return the speed of the worst guided wave, and its time on an interface.

        `pairs` is (pair, source or receiver, axis).
        """
        points, which = np.unique(pairs.reshape(-1, pairs.shape[-1]), axis=0, return_inverse=True)
        found = np.array([self._nearest(points, k, frequency) for k in range(points.shape[1])])
        nearest = found[found[:, 0].argmin(axis=0), :, np.arange(len(points))].T
        divisors, distances, speeds = nearest[:, which.reshape(-1, 2)]
        length, speed = np.linalg.norm(pairs[:, 1] - pairs[:, 0], axis=1), speeds.min(axis=1)
        along = np.sqrt(np.maximum(length**2 - distances.sum(axis=1) ** 2, 0))
        speed = np.maximum(speed, length / max(duration, 1e-30))  # a slower wave arrives too late
        times = along.clip(0, self._extent) / speed / divisors.mean(axis=1)
        times *= speed <= self._model.fastest
        worst = (times / speed**2).argmax()
        return float(speed[worst]), float(times[worst])

    def _nearest(self, points: Array, number: int, frequency: float) -> list[Array]:
        """Find the interface along one axis that has the least (1 + k d) / strength for each point.

        Return that divisor, the distance, and the lowest speed there.
        """
        grid = self._model.grid
        axis, line = grid.axes[number], list(grid.nearest_nodes(points)[..., None])
        line[number] = np.arange(axis.nodes)
        line = list(np.broadcast_arrays(*line))
        row = self._lattice.rows(line)
        speed, wavelength = self._speed[row], self._speed[row] / frequency
        is_layer = self._fastest_on_both_sides(line, number, wavelength.max()) > _SLOWER * speed
        welded = self._welded[row] * np.where(is_layer, 1, _UNGUIDED)
        strength = np.maximum(welded, self._contact[row]) * (row >= 0)
        distance = np.abs(axis.coordinates - points[:, [number]])
        divisor = (1 + 2 * np.pi * distance / wavelength) / np.maximum(strength, 1e-9)
        nearest = np.arange(len(points)), divisor.argmin(axis=1)
        return [values[nearest] for values in (divisor, distance, speed)]

    def _fastest_on_both_sides(self, line: list[Array], number: int, reach: float) -> Array:
        """Return the lower of the two highest speeds within reach. A reflector's is infinite."""
        model, axis = self._model, self._model.grid.axes[number]
        vp, vs, rho, phase = (
            take(values, line)
            for values in (*model.speeds[1:], model.material.density, model.medium.phase)
        )
        speed = np.where((phase < VOID) & (rho > self._lightest), np.where(vs > 0, vs, vp), np.inf)
        cells = int(np.clip(reach / axis.spacing, 2, axis.nodes))
        beyond = [0 if side.condition == "absorbing" else np.inf for side in axis.boundaries]
        padded = np.pad(speed, [(0, 0), (cells, cells)], constant_values=[(0, 0), beyond])
        ahead = scipy.ndimage.maximum_filter1d(padded, cells + 1, origin=-((cells + 1) // 2))
        return np.asarray(np.minimum(ahead[:, : axis.nodes], ahead[:, cells:-cells]))


def _jumps(cut: CutCells, is_counted: Array, values: Array) -> Array:
    """Return about the jump of the items' values at each row, from their variance in its cells."""
    share, first, second = (cut.mean(is_counted * values.astype(float) ** k) for k in range(3))
    weights = {p: np.maximum(share[p], 1e-9) for p in ("", *cut.lattice.names)}
    variances = [second[p] / w - (first[p] / w) ** 2 for p, w in weights.items()]
    return np.asarray(2 * np.sqrt(np.max(variances, axis=0).clip(0)))
