"""Read the positions of sources and receivers, and draw their markers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from wavesim.arrays import Array
from wavesim.plots.series import decimate
from wavesim.store.result import Result

Points = dict[str, Array]  # coordinates by axis; a matrix run may have none

_GOLD, _GREEN = "#ffc20a", "#2fd6a3"
_MAX_LARGE_MARKERS, _MAX_MARKERS = 12, 5000


@dataclass(frozen=True)
class Marker:
    label: str
    shape: str
    size: float  # in points
    colour: str
    spacing: float  # the least distance between two markers, in inches

    def draw(self, axes: Axes, x: Array, y: Array, *, projected: bool = False) -> list[Line2D]:
        """Mark the points that fall on the panel, skipping any that would crowd another."""
        (left, right), (low, high) = sorted(axes.get_xlim()), sorted(axes.get_ylim())
        points = np.column_stack([x, y])[(x >= left) & (x <= right) & (y >= low) & (y <= high)]
        if not (total := len(points)):
            return []
        points = points[decimate(total, _MAX_MARKERS)]
        points = points[_spaced(axes.transData.transform(points) / axes.figure.dpi, self.spacing)]
        label = (
            f"some {self.label}" if self is RECEIVER_ARRAY and len(points) < total else self.label
        )
        style: dict[str, Any] = {"mfc": self.colour, "mec": "black", "label": label}
        style |= {"markersize": self.size, "mew": min(self.size / 10, 0.5)}
        if projected:
            style |= {"mfc": "#ffffff99", "mec": "#00000099", "label": f"{self.label}, off plane"}
        if projected and self is SOURCE_ARRAY:  # these merge into the transducer's silhouette
            style |= {"mfc": "#e8dcb0", "mec": "#e8dcb0", "mew": 3}
        zorder = 3 + (0.1 if self is SOURCE_ARRAY else self.size / 100) - projected / 2
        return axes.plot(
            *points.T, self.shape, clip_on=False, in_layout=False, zorder=zorder, **style
        )


Markers = list[tuple[Marker, Points]]

SOURCE = Marker("source", "*", 12, _GOLD, 0.04)
SOURCE_ARRAY = Marker("sources", "o", 2.6, _GOLD, 0.025)
OTHER_SHOTS = Marker("other shots", "o", 3.2, _GOLD, 0.06)
RECEIVER = Marker("receivers", "v", 7, _GREEN, 0.04)
RECEIVER_ARRAY = Marker("receivers", "v", 4.2, _GREEN, 0.19)


def sources(result: Result, shot: int) -> Points:
    return unpadded({axis: array[shot] for axis, array in result.sources.items()})


def receivers(result: Result, shot: int) -> Points:
    groups = [next(iter(fields.values())).coords for fields in result.traces.values()]
    groups = [group for group in groups if group.keys() & {*"zyx"}]  # not those of a matrix's rows
    axes = [axis for axis in "zyx" if groups and axis in groups[0]]
    return unpadded({a: np.concatenate([group[a][shot] for group in groups]) for a in axes})


def markers(result: Result, shot: int) -> Markers:
    """Return a shot's sources and receivers, with small markers where there are many."""
    found = []
    for points, large, small in (
        (sources(result, shot), SOURCE, SOURCE_ARRAY),
        (receivers(result, shot), RECEIVER, RECEIVER_ARRAY),
    ):
        if count(points):
            found.append((large if count(points) <= _MAX_LARGE_MARKERS else small, points))
    return found


def count(points: Points) -> int:
    return len(next(iter(points.values()), ()))


def unpadded(points: Points) -> Points:
    """Drop the NaN that pads a shot with fewer points than the others."""
    return {axis: values[np.isfinite(values)] for axis, values in points.items()}


def _spaced(points: Array, spacing: float) -> list[int]:
    """Return the indices of a subset of the points that are all more than `spacing` apart."""
    kept, free = [], np.ones(len(points), bool)
    while free.any():
        kept.append(int(free.argmax()))
        free &= np.hypot(*(points - points[kept[-1]]).T) > spacing
    return kept
