"""Sources and receivers, and their marks on a panel."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from wavesim.arrays import Array
from wavesim.plots.reading import thinned
from wavesim.store.result import Result

Points = dict[str, Array]  # by axis

_GOLD, _GREEN = "#ffc20a", "#2fd6a3"
_FEW = 12
_MOST_TRIED = 5000


@dataclass(frozen=True)
class Marker:
    label: str
    shape: str
    size: float  # in points
    colour: str
    spacing: float  # the least between two, in inches

    def draw(self, axes: Axes, x: Array, y: Array, *, projected: bool = False) -> list[Line2D]:
        """Those that fall on the panel, and of a crowd as many as can be told apart."""
        (left, right), (low, high) = sorted(axes.get_xlim()), sorted(axes.get_ylim())
        places = np.column_stack([x, y])[(x >= left) & (x <= right) & (y >= low) & (y <= high)]
        if not len(places):
            return []
        everyone = len(places)
        places = places[thinned(len(places), _MOST_TRIED)]
        places = places[_apart(axes.transData.transform(places) / axes.figure.dpi, self.spacing)]
        look: dict[str, Any] = {"mfc": self.colour, "mec": "black", "label": self.label}
        if self is RECEIVERS and len(places) < everyone:
            look["label"] = f"some {self.label}"
        look |= {"markersize": self.size, "mew": min(self.size / 10, 0.5)}
        if projected:
            look |= {
                "mfc": "#ffffff99",
                "mec": "#00000099",
                "label": f"{self.label}, off the plane",
            }
        if projected and self is ELEMENTS:  # they merge into the transducer's silhouette
            look |= {"mfc": "#e8dcb0", "mec": "#e8dcb0", "mew": 3}
        return axes.plot(
            *places.T,
            self.shape,
            clip_on=False,
            in_layout=False,
            zorder=3 + (0.1 if self is ELEMENTS else self.size / 100) - projected / 2,
            **look,
        )


Marks = list[tuple[Marker, Points]]

SOURCE = Marker("source", "*", 12, _GOLD, 0.04)
ELEMENTS = Marker("sources", "o", 2.6, _GOLD, 0.025)
OTHER_SHOTS = Marker("other shots", "o", 3.2, _GOLD, 0.06)
STATIONS = Marker("receivers", "v", 7, _GREEN, 0.04)
RECEIVERS = Marker("receivers", "v", 4.2, _GREEN, 0.19)


@dataclass(frozen=True)
class Survey:
    """Of one shot. A matrix run has no points."""

    sources: Points
    receivers: Points

    @classmethod
    def of(cls, result: Result, shot: int) -> "Survey":
        sources = {axis: array[shot] for axis, array in result.sources.items()}
        groups = [next(iter(fields.values())).coords for fields in result.traces.values()]
        receivers = {
            axis: np.concatenate([group[axis][shot] for group in groups])
            for axis in "zyx"
            if groups and axis in groups[0]
        }
        return cls(unpadded(sources), unpadded(receivers))

    @property
    def marks(self) -> Marks:
        source = SOURCE if count(self.sources) <= _FEW else ELEMENTS
        receiver = STATIONS if count(self.receivers) <= _FEW else RECEIVERS
        pairs = (source, self.sources), (receiver, self.receivers)
        return [(marker, points) for marker, points in pairs if count(points)]


def count(points: Points) -> int:
    return len(next(iter(points.values()), ()))


def unpadded(points: Points) -> Points:
    """Shots with fewer points than others are padded with NaN."""
    return {axis: places[np.isfinite(places)] for axis, places in points.items()}


def _apart(places: Array, spacing: float) -> list[int]:
    kept, free = [], np.ones(len(places), bool)
    while free.any():
        kept.append(int(free.argmax()))
        free &= np.hypot(*(places - places[kept[-1]]).T) > spacing
    return kept
