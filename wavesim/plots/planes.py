"""Cuts through a frame: a plane of it, or the three planes that show a volume."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D

from wavesim.arrays import Array
from wavesim.plots import reading, style
from wavesim.plots.colours import Look
from wavesim.plots.reading import Index, thinned
from wavesim.plots.series import Series
from wavesim.plots.survey import ELEMENTS, Marks, Points, count
from wavesim.store.result import LazyArray

_MOST_PIXELS = {1: 4000, 2: 1500, 3: 700}  # along an axis, by the number of axes of the frame


@dataclass(frozen=True)
class Cut:
    """A line or a plane of a frame."""

    nodes: Mapping[str, Array]  # of the whole frame, by axis
    scale: style.Scale
    shown: tuple[str, ...]  # a plane's are down, then across
    through: Mapping[str, int]  # the node that it passes on each other axis
    most: int  # values along an axis

    @classmethod
    def all_of(
        cls, nodes: Mapping[str, Array], scale: style.Scale, through: Mapping[str, int]
    ) -> list["Cut"]:
        """The one cut of a line or a plane, or the three of a volume that cross at `through`."""
        wide = tuple(axis for axis in nodes if len(nodes[axis]) > 1) or tuple(nodes)[-1:]
        choices = [wide] if len(wide) < 3 else [("z", "x"), ("z", "y"), ("y", "x")]
        return [cls(nodes, scale, shown, through, _MOST_PIXELS[len(wide)]) for shown in choices]

    @classmethod
    def of_frames(cls, series: Series) -> list["Cut"]:
        """A volume is cut at its one source, and failing that where its waves are strongest."""
        nodes, sources, through = series.nodes, series.survey.sources, {}
        if len(series.wide_axes) == 3:
            if count(sources) == 1 and all(
                nodes[axis][0] <= place[0] <= nodes[axis][-1] for axis, place in sources.items()
            ):
                through = nearest(nodes, sources)
            else:
                frames = reading.spread(len(series.times), 8)
                peaks = (reading.peak(series.array, series.row, frame) for frame in frames)
                through = dict(zip(nodes, max(peaks)[1], strict=True))
        return cls.all_of(nodes, series.lengths, through)

    def coarser(self, most: int) -> "Cut":
        return replace(self, most=min(most, self.most))

    @property
    def index(self) -> dict[str, Index]:
        return {
            axis: thinned(len(nodes), self.most)
            if axis in self.shown
            else self.through.get(axis, 0)
            for axis, nodes in self.nodes.items()
        }

    @property
    def place(self) -> list[str]:
        return [self.scale.text(axis, at) for axis, at in self._hidden.items()]

    def along(self, axis: str) -> Array:
        """The places of the values, in the unit of the axis."""
        return self.scale(self.nodes[axis][self.index[axis]])

    def read(self, series: Series, *leading: Index) -> Array:
        return series.read(*leading, *self.index.values())

    def read_medium(self, array: LazyArray) -> Array:
        """At the same nodes, whatever the frame's window and stride."""
        index: list[Index] = []
        for axis, whole in array.coords.items():
            found = np.searchsorted(whole, np.atleast_1d(self.nodes[axis][self.index[axis]]))
            step = int(found[1] - found[0]) if len(found) > 1 else 1
            first, last = int(found[0]), int(found[-1])
            index.append(slice(first, last + 1, step) if axis in self.shown else first)
        return reading.read(array, *index)

    def are_near(self, points: Points) -> Array:
        """Within a node, or a hundredth of the picture."""
        shown = [self.nodes[axis] for axis in self.shown]
        reach = max(np.ptp(nodes) / min(max(len(nodes) - 1, 1), 100) for nodes in shown)
        near = np.ones(count(points), bool)
        for axis, at in self._hidden.items():
            near &= np.abs(points[axis] - at) <= 0.75 * reach
        return near

    @property
    def _hidden(self) -> dict[str, float]:
        others = (axis for axis in self.nodes if axis not in self.shown)
        return {axis: float(self.nodes[axis][self.through.get(axis, 0)]) for axis in others}


@dataclass(frozen=True)
class Panel:
    """A plane on a page, with depth downward."""

    axes: Axes
    cut: Cut

    def __post_init__(self) -> None:
        left, right, last, first = self._extent
        self.axes.set(xlim=(left, right), autoscale_on=False)
        self.axes.set_ylim((last, first) if self.cut.shown[0] == "z" else (first, last))

    def show(self, look: Look, values: Array) -> AxesImage:
        return look.show(self.axes, values, self._extent)

    def outline(self, model: Array, colour: str) -> None:
        down, across = map(self.cut.along, self.cut.shown)
        if levels := interfaces(model):
            self.axes.contour(across, down, model, levels, colors=colour, linewidths=0.6, alpha=0.7)

    def mark(self, marks: Marks, crowds: bool = False) -> list[Line2D]:
        """A transducer's far side would hide the waves, and is drawn only with `crowds`."""
        lines = []
        for marker, points in marks:
            down, across = (self.cut.scale(points[axis]) for axis in self.cut.shown)
            near = self.cut.are_near(points)
            lines += marker.draw(self.axes, across[near], down[near])
            if marker is not ELEMENTS or crowds:
                lines += marker.draw(self.axes, across[~near], down[~near], projected=True)
        return lines

    def mark_other_cuts(self, colour: str) -> list[Line2D]:
        """As stubs at the edges, since whole lines would cross just where the eye goes."""
        cut = self.cut
        if not cut.through:
            return []
        down, across = (cut.nodes[axis][cut.through[axis]] / cut.scale.size for axis in cut.shown)
        ends = (0, 0.04), (0.96, 1)
        return [
            *(self.axes.axvline(across, *span, color=colour) for span in ends),
            *(self.axes.axhline(down, *span, color=colour) for span in ends),
        ]

    @property
    def _extent(self) -> tuple[float, float, float, float]:
        down, across = (style.edges(self.cut.along(axis)) for axis in self.cut.shown)
        return (*across, down[1], down[0])


def nearest(nodes: Mapping[str, Array], points: Points) -> dict[str, int]:
    """The node at the middle of the points, or without any of the frame."""
    return {
        axis: int(np.abs(places - (points[axis] if count(points) else places).mean()).argmin())
        for axis, places in nodes.items()
    }


def interfaces(model: Array) -> list[float]:
    """Speeds that no node has, between those that many do: their contours are the sharp edges."""
    speeds = np.unique(model[np.isfinite(model)])
    # A small step's level would also cut every large one, beside that step's own line.
    wide = np.diff(speeds) > np.maximum(0.03 * speeds[1:], 0.1 * np.diff(speeds).max(initial=0))
    gaps = np.flatnonzero(wide)[np.argsort(np.diff(speeds)[wide])][-4:]
    return sorted(float(speeds[gap : gap + 2].mean()) for gap in gaps)
