"""Draw a slice on one set of axes: a plane as an image, or a line as a curve."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from wavesim.arrays import Array
from wavesim.plots import colours, style, survey
from wavesim.plots.bodies import SURFACE, Bodies, Body
from wavesim.plots.slices import Slice

_BODY_ZORDER = 2.2  # over images, curves and interfaces; under the frame and the markers


class ImagePanel:
    """A panel that shows a plane, with depth increasing downward."""

    def __init__(self, axes: Axes, plane: Slice) -> None:
        self.axes, self.slice = axes, plane
        vertical, horizontal = map(style.edges, plane.coords)
        self._extent = (*horizontal, *vertical[::-1])
        ylim = vertical[::-1] if plane.axes[0] == "z" else vertical
        axes.set(xlim=horizontal, ylim=ylim, autoscale_on=False, title=plane.location)

    def label_axes(self, left: bool, bottom: bool) -> None:
        axes, (ylabel, xlabel) = self.axes, map(self.slice.unit.label, self.slice.axes)
        axes.set(xlabel=xlabel if bottom else "", ylabel=ylabel if left else "")
        axes.locator_params(steps=[1, 2, 5, 10], min_n_ticks=2)
        # Matplotlib leaves room for short tick labels only, and map coordinates are long.
        digits = max(4, *(len(label.get_text()) for label in axes.get_xticklabels()))
        labels = int(axes.bbox.width / axes.figure.dpi / (0.08 * digits + 0.15))
        axes.locator_params("x", nbins=min(max(labels, 1), 9))
        axes.tick_params(labelleft=left, labelbottom=bottom)

    def draw_image(self, scale: colours.ColourScale, values: Array) -> AxesImage:
        return scale.draw_image(self.axes, values, self._extent)

    def draw_interfaces(self, model: Array) -> None:
        if levels := _interface_levels(model):
            y, x = self.slice.coords
            self.axes.contour(x, y, model, levels, colors="white", linewidths=0.6, alpha=0.7)

    def draw_bodies(self, bodies: Bodies, by_condition: bool = False) -> list[Patch]:
        """Cover voids and rigid bodies up to their surfaces, and return handles for the legend."""
        handles = []
        for body in bodies.found:
            look, data = _body_style(body, by_condition), (*body.coords[::-1], body.level)
            self.axes.contourf(*data, [SURFACE, 3], colors=body.fill, zorder=_BODY_ZORDER)
            if body.level.min() < SURFACE:
                line = {"colors": look["edgecolor"], "linewidths": look["linewidth"]}
                self.axes.contour(*data, [SURFACE], zorder=_BODY_ZORDER + 0.01, **line)
            handles.append(Patch(label=body.label, **look))
        return handles

    def draw_markers(self, markers: survey.Markers, project_arrays: bool = False) -> list[Line2D]:
        """Mark points, and project those off the plane, except source arrays, which hide waves."""
        lines = []
        for marker, points in _placed_on(self.slice, markers):
            y, x = (self.slice.unit(points[axis]) for axis in self.slice.axes)
            near = self.slice.contains(points)
            lines += marker.draw(self.axes, x[near], y[near])
            if marker is not survey.SOURCE_ARRAY or project_arrays:
                lines += marker.draw(self.axes, x[~near], y[~near], projected=True)
        return lines

    def draw_crosshairs(self, colour: str) -> None:
        """Show where the other slices of a volume lie, at the edges so as not to hide the focus."""
        if (plane := self.slice).through:
            y, x = (plane.nodes[axis][plane.through[axis]] / plane.unit.size for axis in plane.axes)
            for span in (0, 0.04), (0.96, 1):
                self.axes.axvline(x, *span, color=colour, zorder=_BODY_ZORDER + 0.1)
                self.axes.axhline(y, *span, color=colour, zorder=_BODY_ZORDER + 0.1)


class CurvePanel:
    """A panel that shows values along a line. Depth runs downward, and other axes run across."""

    def __init__(self, axes: Axes, line: Slice) -> None:
        self.axes, self.slice, self.is_vertical = axes, line, line.axes == ("z",)
        (self._coords,) = line.coords

    def label_axes(self, label: str, limits: tuple[float, float] | None = None) -> None:
        span, position = style.edges(self._coords), self.slice.unit.label(*self.slice.axes)
        if self.is_vertical:
            self.axes.set(ylabel=position, ylim=span[::-1], xlabel=label, xlim=limits)
        else:
            self.axes.set(xlabel=position, xlim=span, ylabel=label, ylim=limits)
        self.axes.label_outer()

    def label_phase(self, field: str) -> None:
        self.label_axes(f"phase of {field} (rad)", (-3.4, 3.4))
        axis = self.axes.xaxis if self.is_vertical else self.axes.yaxis
        axis.set_ticks(list(colours.PHASE_TICKS), list(colours.PHASE_TICKS.values()))

    def draw_curve(self, values: Array, **properties: object) -> Line2D:
        marker = "o" if len(values) == 1 else ""
        (line,) = self.axes.plot(*self.xy(values), color=style.BLUE, marker=marker)
        line.set(**properties)
        return line

    def xy(self, values: Array) -> tuple[Array, Array]:
        return (values, self._coords) if self.is_vertical else (self._coords, values)

    def draw_interfaces(self, model: Array) -> None:
        crossings = np.flatnonzero(np.diff(np.digitize(model, _interface_levels(model))))
        rule = self.axes.axhline if self.is_vertical else self.axes.axvline
        for node in crossings if len(crossings) <= 20 else ():
            rule(self._coords[node : node + 2].mean(), color=style.GREY, lw=0.6, linestyle="--")

    def draw_bodies(self, bodies: Bodies, by_condition: bool = False) -> list[Patch]:
        """Cover voids and rigid bodies up to their surfaces, and return handles for the legend."""
        cover, handles = self.axes.axhspan if self.is_vertical else self.axes.axvspan, []
        for body in bodies.found:
            look = _body_style(body, by_condition)
            for start, end in body.spans():
                cover(start, end, -1, 2, zorder=_BODY_ZORDER, **look)
            handles.append(Patch(label=body.label, **look))
        return handles

    def draw_markers(self, markers: survey.Markers) -> list[Line2D]:
        """Mark points along the edge of the panel, clear of the curves."""
        edge, lines = (self.axes.get_xlim() if self.is_vertical else self.axes.get_ylim())[0], []
        for marker, points in _placed_on(self.slice, markers):
            along = self.slice.unit(points[self.slice.axes[0]])[self.slice.contains(points)]
            pair = along, np.full(len(along), edge)
            lines += marker.draw(self.axes, *(pair[::-1] if self.is_vertical else pair))
        return lines


def phase_curve(values: Array, limit: float) -> Array:
    """Return the phase, with gaps where it wraps around or the magnitude is far below `limit`."""
    angles = np.where(np.abs(values) > colours.PHASE_THRESHOLD * limit, np.angle(values), np.nan)
    return np.where(np.abs(np.diff(angles, append=angles[-1])) > np.pi, np.nan, angles)


def _placed_on(part: Slice, markers: survey.Markers) -> survey.Markers:
    """Return no markers for a slice whose axis is not in space, such as that of coefficients."""
    return [(marker, points) for marker, points in markers if points.keys() >= {*part.axes}]


def _body_style(body: Body, by_condition: bool) -> dict[str, Any]:
    """Outline a body in the colour of its boundary condition, or else thinly, to hide no waves."""
    colour, width = (style.BOUNDARIES[body.boundary]["color"], 1.5) if by_condition else ("k", 0.7)
    return {"facecolor": body.fill, "edgecolor": colour, "linewidth": width}


def _interface_levels(model: Array) -> list[float]:
    """Return contour levels for the sharpest interfaces, in the widest gaps between speeds."""
    speeds = np.unique(model[np.isfinite(model)])
    # The contour of a small jump would also run along every large one, doubling its line.
    wide = np.diff(speeds) > np.maximum(0.03 * speeds[1:], 0.1 * np.diff(speeds).max(initial=0))
    gaps = np.flatnonzero(wide)[np.argsort(np.diff(speeds)[wide])][-4:]
    return sorted(float(speeds[gap : gap + 2].mean()) for gap in gaps)
