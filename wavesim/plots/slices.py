"""Choose the line, plane or three orthogonal planes by which a frame is drawn."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from wavesim.arrays import Array
from wavesim.plots import survey
from wavesim.plots.raster import VIEWPOINTS, Index, Raster
from wavesim.plots.series import Series, decimate, evenly_spaced, read
from wavesim.plots.style import Unit, edges
from wavesim.plots.survey import Points
from wavesim.store.result import LazyArray, Result

_MAX_SAMPLES = {1: 4000, 2: 1500, 3: 700}  # along an axis, by the number of axes of the frame


@dataclass
class Slice:
    """A line or a plane of a frame, decimated to at most `max_samples` along each axis."""

    nodes: Mapping[str, Array]  # the coordinates of the whole frame, by axis
    unit: Unit
    axes: tuple[str, ...]  # for a plane, the vertical axis comes first
    through: Mapping[str, int]  # in a volume, the node at which the three slices cross
    max_samples: int
    raster: Raster | None = None  # if the nodes are pixels over a mesh

    def __post_init__(self) -> None:
        nodes = self.nodes
        self._index: dict[str, Index] = {axis: self.through.get(axis, 0) for axis in nodes}
        self._fixed = {a: float(nodes[a][k]) for a, k in self._index.items() if a not in self.axes}
        self._index |= {axis: decimate(len(nodes[axis]), self.max_samples) for axis in self.axes}
        self.coords = [self.unit(nodes[axis][self._index[axis]]) for axis in self.axes]
        shown = self._fixed
        if self.raster:  # pixels lie at no round coordinates, so give them to about a pixel
            shown = {
                a: round(at, -math.floor(math.log10(nodes[a][1] - nodes[a][0])))
                for a, at in shown.items()
            }
        self.location = ", ".join(self.unit.format(axis, at) for axis, at in shown.items())
        if self.raster and self.raster.is_shell:  # a view of the whole surface, and not a cut
            (normal,), self._fixed, self.through = self._fixed, {}, {}
            self.location = f"seen from {'+' if VIEWPOINTS[normal] > 0 else '−'}{normal}"

    @property
    def is_off_mesh(self) -> Array:
        """Whether each node lies outside the mesh. Without a mesh, none does."""
        if self.raster:
            return self.raster.is_outside(tuple(self._index.values()))
        return np.zeros([len(coords) for coords in self.coords], bool)

    def coarsened(self, max_samples: int) -> "Slice":
        return replace(self, max_samples=min(max_samples, self.max_samples))

    def refined(self, grid: Mapping[str, Array], shift: int = 0) -> "Slice":
        """Return the slice through all of the grid's nodes under this one, whatever its stride.

        A `shift` moves it by that many nodes along the axes that it does not show.
        """
        nodes = {
            axis: grid[axis].take([np.searchsorted(grid[axis], at) + shift], mode="clip")
            for axis, at in self._fixed.items()
        }
        for axis, coords in zip(self.axes, self.coords, strict=True):
            first, last = np.searchsorted(self.unit(grid[axis]), edges(coords))
            nodes[axis] = grid[axis][max(first - 1, 0) : last + 1]
        return Slice(nodes, self.unit, self.axes, {}, self.max_samples)

    def read(self, series: Series, *leading: Index) -> Array:
        return series.read(*leading, *self._index.values())

    def read_medium(self, array: LazyArray) -> Array:
        """Read a property of the medium at this slice's nodes, whatever its window and stride."""
        index: list[Index] = []
        for axis, grid in array.coords.items():
            found = np.searchsorted(grid, np.atleast_1d(self.nodes[axis][self._index[axis]]))
            step = int(found[1] - found[0]) if len(found) > 1 else 1
            first, last = int(found[0]), int(found[-1])
            index.append(slice(first, last + 1, step) if axis in self.axes else first)
        return read(array, *index)

    def contains(self, points: Points) -> Array:
        """Return a mask of the points within a node of the slice, or a hundredth of its size."""
        shown = [self.nodes[axis] for axis in self.axes]
        tolerance = max(np.ptp(nodes) / min(max(len(nodes) - 1, 1), 100) for nodes in shown)
        near = np.ones(survey.count(points), bool)
        for axis, at in self._fixed.items():
            near &= np.abs(points[axis] - at) <= 0.75 * tolerance
        return near


def make_slices(
    nodes: Mapping[str, Array], unit: Unit, through: Mapping[str, int], raster: Raster | None = None
) -> list[Slice]:
    """Return one slice for a line or a plane, or three that cross at `through` for a volume."""
    wide = tuple(axis for axis in nodes if len(nodes[axis]) > 1) or tuple(nodes)[-1:]
    choices = [wide] if len(wide) < 3 else [("z", "x"), ("z", "y"), ("y", "x")]
    return [Slice(nodes, unit, axes, through, _MAX_SAMPLES[len(wide)], raster) for axes in choices]


def snapshot_slices(series: Series) -> list[Slice]:
    """Return a snapshot's slices. In 3D they cross at a single source, or else at the peak."""
    nodes, through = series.nodes, {}
    if series.ndim == 3:
        sources = survey.sources(series.result, series.shot)
        is_inside = (nodes[axis][0] <= at[0] <= nodes[axis][-1] for axis, at in sources.items())
        if survey.count(sources) == 1 and all(is_inside):
            through = in_material(series.result, nodes, central_node(nodes, sources))
        else:
            peaks = map(series.peak, evenly_spaced(len(series.times), 8))
            _, through = max(peaks, key=lambda peak: peak[0])
    return make_slices(nodes, series.length_unit, through, series.raster)


def in_material(result: Result, nodes: Mapping[str, Array], node: dict[str, int]) -> dict[str, int]:
    """Move a node out of a void or rigid body by the shortest way along an axis.

    The node nearest to a source on the ground may lie above it, in a plane that is wholly blank.
    """
    moves = []
    for axis in nodes if result.medium.keys() & {"void", "rigid"} else ():
        line = Slice(nodes, Unit(), (axis,), node, len(nodes[axis]))
        for k in np.flatnonzero(~np.isnan(line.read_medium(result.medium["vp"]))):
            moves.append((abs(nodes[axis][k] - nodes[axis][node[axis]]), {axis: int(k)}))
    return node | min(moves, key=lambda move: move[0])[1] if moves else node


def central_node(nodes: Mapping[str, Array], points: Points) -> dict[str, int]:
    """Return the node nearest to the centroid of the points, or of the grid if there are none."""
    centred = points if survey.count(points) else nodes
    return {axis: int(np.abs(nodes[axis] - centred[axis].mean()).argmin()) for axis in nodes}
