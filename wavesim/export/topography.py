"""Find the ground and the sea floor in a stored medium, for the trace headers of SEG-Y and SU."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from wavesim.arrays import Array
from wavesim.store.result import Result

_BLOCK_NODES = 1 << 21
_WATER = {"vp": (1400.0, 1600.0), "rho": (950.0, 1100.0)}  # from cold and fresh to deep and salty
_JUMP = 0.01  # the least relative change from node to node that is taken for the sea floor
_SHARPNESS = 5  # the least ratio of that change to the one in the water above it


def ground_and_water(result: Result, points: Mapping[str, Array]) -> tuple[Array, Array]:
    """Return, at each point's x and y, the z at which a void on top ends and the depth of water.

    Both are NaN where the medium does not show them. The coordinates are finite and flat.
    """
    stored = next(iter(result.medium.values()), None)
    if stored is None or stored.dims[0] != "z":
        unknown = np.full(len(next(iter(points.values()))), np.nan)
        return unknown, unknown
    coords, lateral = stored.coords, stored.dims[1:]
    if lateral:
        found = _interpolate(result, coords, lateral, points)
    else:
        found = np.tile(_sound(result, coords["z"], ()), (len(points["z"]), 1))
    # The nodes tell these only to a fraction of a cell, so further digits would mislead.
    digits = 1 - math.floor(math.log10(coords["z"][1] - coords["z"][0]) + 1e-6)
    ground, water = np.round(found, max(digits, 0)).T
    return ground, water


def _interpolate(
    result: Result, coords: Mapping[str, Array], lateral: Sequence[str], points: Mapping[str, Array]
) -> Array:
    """Sound the columns in the box around the points, a block at a time, and interpolate them."""
    box = [_nodes_around(coords[axis], points[axis]) for axis in lateral]
    nodes = [coords[axis][span] for axis, span in zip(lateral, box, strict=True)]
    first, *others = box
    rows = max(_BLOCK_NODES // math.prod(map(len, [coords["z"], *nodes[1:]])), 1)
    blocks = [
        _sound(result, coords["z"], (slice(start, min(start + rows, first.stop)), *others))
        for start in range(first.start, first.stop, rows)
    ]
    places = [np.clip(points[axis], at[0], at[-1]) for axis, at in zip(lateral, nodes, strict=True)]
    return np.asarray(RegularGridInterpolator(nodes, np.concatenate(blocks))(np.transpose(places)))


def _nodes_around(nodes: Array, places: Array) -> slice:
    first, last = np.searchsorted(nodes, [places.min(), places.max()]).tolist()
    return slice(max(first - 1, 0), min(max(last, 1) + 1, len(nodes)))


def _sound(result: Result, z: Array, window: tuple[slice, ...]) -> Array:
    """Return the ground and the depth of water, along the last axis, for a window of columns."""
    medium = {
        name: np.moveaxis(array[:, *window], 0, -1)
        for name, array in result.medium.items()
        if name in (*_WATER, "vs", "void", "rigid")
    }
    if "vp" not in medium:  # a solid that is given by its stiffness
        medium["vp"] = np.full_like(medium["rho"], np.inf)
    ground = np.full(medium["vp"].shape[:-1], np.nan)
    top = np.zeros(ground.shape, int)  # the first node below the void
    if "void" in medium:
        void = medium["void"]
        above = np.logical_and.accumulate(void > 0, axis=-1)
        found = z[0] + (z[1] - z[0]) * ((void * above).sum(axis=-1, dtype=float) - 0.5)
        ground = np.where(above[..., 0] & ~above[..., -1], np.maximum(found, z[0]), np.nan)
        top = (above & np.isnan(medium["vp"])).sum(axis=-1)
    boundary = result.scenario["boundary"]
    # Under an absorbing top the water goes on, so only z = 0 can be taken for sea level.
    is_sea_level = boundary.get("z_min", boundary["default"]) == "free" or z[0] == 0
    surface = np.where(np.isnan(ground), z[0] if is_sea_level else np.nan, ground)
    return np.stack([ground, _sea_floor(medium, z, top) - surface], axis=-1)


def _sea_floor(medium: Mapping[str, Array], z: Array, top: Array) -> Array:
    """Return the z midway between the last node of water and the first one of the sea floor."""
    is_water = np.ones(medium["vp"].shape, bool)
    change = np.zeros(is_water.shape)  # from the node above
    for name in _WATER.keys() & medium.keys():
        values, (low, high) = medium[name], _WATER[name]
        is_water &= (low <= values) & (values <= high)
        with np.errstate(invalid="ignore"):
            change[..., 1:] = np.fmax(change[..., 1:], np.abs(np.diff(np.log(values))))
    is_floor = (medium.get("vs", 0) > 0) | (medium.get("rigid", 0) >= 0.5) | np.zeros_like(is_water)
    # Two nodes up, since a resampled model has one node between the water and the sediment.
    is_floor[..., 3:] |= change[..., 3:] > np.maximum(_JUMP, _SHARPNESS * change[..., 1:-2])
    ends = (is_floor | ~is_water) & (np.arange(len(z)) >= top[..., None])
    end = ends.argmax(axis=-1)
    is_found = np.take_along_axis(is_floor, end[..., None], axis=-1)[..., 0] & (end > top)
    return np.where(is_found, (z[end - 1] + z[end]) / 2, np.nan)
