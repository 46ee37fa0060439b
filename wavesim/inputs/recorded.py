"""Loading of another run's pressure traces, for a source that emits them in reverse."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.inputs.loader import Loader
from wavesim.store.compressed import AnyReader
from wavesim.store.result import Result

# A point's second neighbour is among so many points, and at most so many times as far as its first.
_NEIGHBOURS, _WIDEST = 12, 4.0


class Recorded(NamedTuple):
    positions: Array  # (point, axis)
    areas: Array  # that each point stands for
    samples: Array  # (time, shot, point), from the last to the first
    interval: float


def read_recorded(loader: Loader, axes: Sequence[str]) -> Recorded:
    result, name = Result(AnyReader(path := loader.path)), loader.reference.key
    groups = {group: fields["p"] for group, fields in result.traces.items() if "p" in fields}
    name = name or (next(iter(groups)) if len(groups) == 1 else "main")
    if name not in groups:
        known = f"choose with key out of {', '.join(groups)}" if groups else "record p in that run"
        raise ScenarioError(f'{path} has no pressure at receivers named "{name}"; {known}')
    if not result.complete:
        raise ScenarioError(f"{path} is unfinished; resume it first")
    coords = groups[name].coords
    if (found := [axis for axis in "zyx" if axis in coords]) != list(axes):
        raise ScenarioError(
            f"{path} has the axes {', '.join(found[::-1])}; give this grid the same"
        )
    positions = np.stack([coords[axis] for axis in axes], axis=-1)
    if not np.array_equal(positions, np.broadcast_to(positions[0], positions.shape)):
        raise ScenarioError(
            f"the receivers of {path} differ between its shots; record at fixed ones"
        )
    if len(times := coords["time"]) < 2:
        raise ScenarioError(f"{path} has only one sample; record more often")
    areas = coords["area"][0] if "area" in coords else _areas(positions[0])
    return Recorded(positions[0], areas, np.asarray(groups[name]).swapaxes(0, 1)[::-1], times[1])


def _areas(points: Array) -> Array:
    """In 2D each point of a curve stands for half the way to both of its neighbours, in any order.

    An end counts its one neighbour twice.
    """
    if points.shape[1] == 1:
        return np.ones(len(points))
    if points.shape[1] == 3 or len(points) == 1:
        raise ScenarioError(
            "its receivers have no areas; record on a disc, bowl, rectangle or array, or give "
            "their table of points an area column"
        )
    import scipy.spatial  # which is slow to load

    gaps, near = scipy.spatial.KDTree(points).query(points, min(_NEIGHBOURS, len(points)))
    gaps, steps = gaps[:, 1:], points[near[:, 1:]] - points[:, None]
    if not gaps.all():
        raise ScenarioError("two of its receivers lie at the same place; record there once")
    cosines = (steps * steps[:, :1]).sum(axis=-1) / (gaps * gaps[:, :1])
    is_beyond = (cosines < 0.5) & (gaps < _WIDEST * gaps[:, :1])
    return np.asarray((gaps[:, 0] + gaps[np.arange(len(points)), is_beyond.argmax(axis=1)]) / 2)
