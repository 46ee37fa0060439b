"""Measures the beam in a map: its peak, where that lies, and its widths at -6 dB."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.ndimage

from wavesim.arrays import PIECE_BYTES, Array
from wavesim.quantities import quantity
from wavesim.store.result import LazyArray, Result

_NEAR_SOURCE = 2  # the nodes on each side of a source, whose own field is no beam
_MOST_FREQUENCIES = 8


class Beam(NamedTuple):
    peak: float
    unit: str
    position: dict[str, float]  # of the node, in metres
    widths: dict[str, float]  # along each axis on which the map falls far enough on both sides

    def __str__(self) -> str:
        place, widths = (
            ", ".join(f"{axis} {sign}{quantity(value, 'm', 3)}" for axis, value in values.items())
            for values, sign in ((self.position, "= "), (self.widths, ""))
        )
        peak = quantity(self.peak, self.unit, 3) if self.unit != "1/s" else f"{self.peak:.3g} 1/s"
        return f"peak {peak} at {place}" + f"; -6 dB widths: {widths}" * bool(widths)


def find_beams(result: Result) -> dict[str, Beam]:
    """Return those of the first finished shot of each map of a grid run, by the map's path."""
    return {label: beam for label, beam in _beams(result) if beam} if result.medium else {}


def _beams(result: Result) -> Iterator[tuple[str, Beam | None]]:
    for name, fields in result.maps.items():
        for field, array in fields.items():
            coords, path = array.coords, f"maps/{name}/{field}"
            for row in np.flatnonzero(result.steps_done[coords["shot"]] == result.steps)[:1]:
                sources = {axis: x[coords["shot"][row]] for axis, x in result.sources.items()}
                if "frequency" not in coords:
                    yield path, _measure(array, (row,), sources)
                for k, f in enumerate(coords.get("frequency", [])[:_MOST_FREQUENCIES]):
                    yield f"{path} at {quantity(f, 'Hz', 6)}", _measure(array, (row, k), sources)


def _measure(array: LazyArray, leading: tuple[int, ...], sources: dict[str, Array]) -> Beam | None:
    """Return None if the map is zero, or only rises toward a source."""
    axes = {axis: array.coords[axis] for axis in array.dims[len(leading) :]}
    peak, node = _peak(array, leading, _source_nodes(axes, sources))
    if not peak:
        return None
    level = peak * 10 ** (-0.6 if array.units.startswith("W") else -0.3)
    widths: dict[str, float] = {}
    for number, (axis, x) in enumerate(axes.items()):
        line = np.abs(array[*leading, *node[:number], slice(None), *node[number + 1 :]])
        if (line[max(node[number] - 1, 0) : node[number] + 2] > peak).any():
            return None
        sides = [slice(node[number], None, step) for step in (-1, 1)]
        low, high = (_crossing(x[side], line[side], level) for side in sides)
        widths |= {axis: high - low} if math.isfinite(high - low) else {}
    position = {axis: float(x[k]) for (axis, x), k in zip(axes.items(), node, strict=True)}
    return Beam(peak, array.units, dict(sorted(position.items())), dict(sorted(widths.items())))


def _source_nodes(axes: dict[str, Array], sources: dict[str, Array]) -> Array:
    """Return the nearest nodes of the sources that lie in a window, as (axis, source)."""
    if not sources:
        return np.zeros((len(axes), 0), int)
    gaps = {axis: x[1] - x[0] for axis, x in axes.items() if len(x) > 1}
    finest = min(gaps.values(), default=1e-30)
    nodes = np.rint([(sources[a] - x[0]) / gaps.get(a, finest) for a, x in axes.items()])
    last = np.array([len(x) - 1 for x in axes.values()])[:, None]
    is_near = ((nodes >= -_NEAR_SOURCE) & (nodes <= last + _NEAR_SOURCE)).all(axis=0)
    return np.asarray(nodes[:, is_near].clip(0, last), int)


def _peak(array: LazyArray, leading: tuple[int, ...], sources: Array) -> tuple[float, list[int]]:
    """Return the largest magnitude away from the sources, and its node. Read a slab at a time."""
    count, *others = array.shape[len(leading) :]
    rows, best = max(PIECE_BYTES // (8 * math.prod(others)), 1), (0.0, list[int]())
    for first in range(0, count, rows):
        values = np.fmax(np.abs(array[*leading, first : first + rows]), 0)
        is_source = np.zeros((len(values) + 2 * _NEAR_SOURCE, *others), bool)
        row = sources[0] - first + _NEAR_SOURCE
        is_in = (row >= 0) & (row < len(is_source))
        if is_in.any():
            is_source[row[is_in], *sources[1:, is_in]] = True
            is_near = scipy.ndimage.maximum_filter(is_source, 2 * _NEAR_SOURCE + 1)
            values[is_near[_NEAR_SOURCE:-_NEAR_SOURCE]] = 0
        top, *rest = map(int, np.unravel_index(values.argmax(), values.shape))
        best = max(best, (float(values.max()), [first + top, *rest]))
    return best


def _crossing(x: Array, values: Array, level: float) -> float:
    """Return where values that start above a level first fall below it, or else NaN."""
    if not len(below := np.flatnonzero(~(values > level))):
        return math.nan
    k = below[0]
    return float(x[k] + (x[k - 1] - x[k]) * (level - values[k]) / (values[k - 1] - values[k]))
