"""A plane through the grid: its values, its model, and the sources and receivers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from wavesim.arrays import Array
from wavesim.plots import style
from wavesim.plots.series import Series, thinned

_MOST_PIXELS = 1200
_MOST_MARKERS = 40
_FLATTEST = 5.0  # a plane longer than this for its height is stretched


@dataclass(frozen=True)
class Plane:
    series: Series
    down: str
    across: str
    index: dict[str, slice | int]  # into each axis of a frame

    @classmethod
    def all_of(cls, series: Series) -> list["Plane"]:
        """The one plane of a flat frame, or three that cross at the source."""
        axes, wide = series.axes, series.wide_axes
        pairs = [wide] if len(wide) == 2 else [["z", "x"], ["z", "y"], ["y", "x"]]
        sources = series.sources()

        def cut(axis: str, shown: list[str]) -> slice | int:
            nodes = series.coords[axis]
            if axis in shown:
                return thinned(len(nodes), _MOST_PIXELS)
            return int(abs(nodes - np.nanmean(sources.get(axis, nodes))).argmin())

        return [cls(series, p[0], p[1], {axis: cut(axis, p) for axis in axes}) for p in pairs]

    @property
    def ratio(self) -> float:
        """Of height to width, as drawn."""
        height, width = (
            np.ptp(style.edges(self._nodes(axis))) for axis in (self.down, self.across)
        )
        return float(np.clip(height / width, 1 / _FLATTEST, _FLATTEST / 2))

    @property
    def place(self) -> list[str]:
        cuts = (axis for axis, index in self.index.items() if isinstance(index, int))
        return [self.series.lengths.text(axis, float(self._nodes(axis))) for axis in cuts]

    def frame(self, *leading: int) -> Array:
        return self.series.read(*leading, *self.index.values())

    def model(self) -> Array:
        if (vp := self.series.result.medium.get("vp")) is None:
            return np.ones((1, 1))
        nodes = (
            np.searchsorted(vp.coords[axis], np.atleast_1d(self._nodes(axis))) for axis in vp.dims
        )
        return np.asarray(vp[np.ix_(*nodes)]).squeeze()

    def show(self, axes: Axes, values: Array, **look: Any) -> AxesImage:
        scale = self.series.lengths
        across, down = (style.edges(self._nodes(a) / scale.size) for a in (self.across, self.down))
        image = axes.imshow(values, extent=(*across, *down[::-1]), aspect="auto", **look)
        axes.set_box_aspect(self.ratio)
        axes.set(xlabel=scale.label(self.across), ylabel=scale.label(self.down))
        axes.set(xlim=across, ylim=down[::-1] if self.down == "z" else down)
        return image

    def mark(self, axes: Axes) -> None:
        (left, right), (low, high) = axes.get_xlim(), sorted(axes.get_ylim())
        marked = [(points, style.RECEIVER) for points in self.series.receivers()]
        for points, look in [*marked, (self.series.sources(), style.SOURCE)]:
            if points:
                x, y = (points[a] / self.series.lengths.size for a in (self.across, self.down))
                shown = np.flatnonzero((x >= left) & (x <= right) & (y >= low) & (y <= high))
                if look is style.SOURCE and len(shown) > _MOST_MARKERS:
                    shown, look = shown[self._are_near(points)[shown]], style.SURFACE
                else:
                    shown = shown[:: len(shown) // _MOST_MARKERS + 1]
                axes.plot(x[shown], y[shown], linestyle="", clip_on=False, in_layout=False, **look)

    def _are_near(self, points: Mapping[str, Array]) -> Array:
        """Within a pixel of the plane."""
        offsets = (points[a] - self._nodes(a) for a in points if a not in (self.across, self.down))
        pixel = np.ptp(self._nodes(self.across)) / len(self._nodes(self.across))
        return np.asarray(np.abs(sum(offsets, 0 * points[self.across])) <= pixel)

    def _nodes(self, axis: str) -> Array:
        return np.asarray(self.series.coords[axis][self.index[axis]])


def line_of(series: Series) -> tuple[str, Array, tuple[slice | int, ...]]:
    """For frames with one axis: its label, its nodes, and the index that takes them."""
    axis, scale = max(series.axes, key=lambda name: len(series.coords[name])), series.lengths
    some = thinned(len(series.coords[axis]), 4000)
    index = tuple(some if name == axis else 0 for name in series.axes)
    return scale.label(axis), series.coords[axis][some] / scale.size, index
