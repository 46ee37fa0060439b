"""A plane through the grid: the field over the model, with sources and receivers marked."""

from dataclasses import dataclass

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
        axes = series.array.dims[2:]
        wide = [axis for axis in axes if len(series.coords[axis]) > 1]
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
        size, unit = self._unit()
        cuts = (axis for axis, index in self.index.items() if isinstance(index, int))
        return [f"{axis} = {self._nodes(axis) / size:.4g} {unit}" for axis in cuts]

    def frame(self, number: int) -> Array:
        return np.asarray(self.series.array[(self.series.row, number, *self.index.values())])

    def model(self) -> Array:
        vp = self.series.result.medium["vp"]
        nodes = (
            np.searchsorted(vp.coords[axis], np.atleast_1d(self._nodes(axis))) for axis in vp.dims
        )
        return np.asarray(vp[np.ix_(*nodes)]).squeeze()

    def draw(
        self, axes: Axes, frame: Array, limit: float, model: Array, speeds: tuple[float, float]
    ) -> tuple[AxesImage, AxesImage]:
        size, unit = self._unit()
        (left, right), (top, bottom) = (
            style.edges(self._nodes(a) / size) for a in (self.across, self.down)
        )
        extent = (left, right, bottom, top)
        low, high = speeds
        under = axes.imshow(
            model,
            style.model_greys(),
            extent=extent,
            vmin=low,
            vmax=max(high, low * 1.001),
            aspect="auto",
        )
        over = axes.imshow(
            frame,
            style.see_through_waves(),
            extent=extent,
            vmin=-limit,
            vmax=limit,
            aspect="auto",
            interpolation="bilinear",
            interpolation_stage="data",
        )
        axes.set_box_aspect(self.ratio)
        axes.set(
            xlabel=f"{self.across} ({unit})", ylabel=f"{self.down} ({unit})", xlim=(left, right)
        )
        axes.set_ylim((bottom, top) if self.down == "z" else (top, bottom))
        marked = [(points, style.RECEIVER) for points in self.series.receivers()]
        for points, look in [*marked, (self.series.sources(), style.SOURCE)]:
            if points:
                x, y = points[self.across] / size, points[self.down] / size
                shown = np.flatnonzero((x >= left) & (x <= right) & (y >= top) & (y <= bottom))
                shown = shown[:: len(shown) // _MOST_MARKERS + 1]
                axes.plot(
                    x[shown],
                    y[shown],
                    linestyle="",
                    clip_on=False,
                    in_layout=False,
                    zorder=3,
                    **look,
                )
        return under, over

    def _nodes(self, axis: str) -> Array:
        return np.asarray(self.series.coords[axis][self.index[axis]])

    def _unit(self) -> tuple[float, str]:
        return style.scaled(np.concatenate([self.series.coords[axis] for axis in self.index]), "m")
