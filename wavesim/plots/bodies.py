"""Find the voids and rigid bodies that a slice cuts. They are drawn over the other data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wavesim.arrays import Array
from wavesim.plots import style
from wavesim.plots.slices import Slice
from wavesim.store.result import Result

SURFACE = 0.5

_FILLS = {"void": "white", "rigid": "#808080"}
_ROUNDING, _LEAST_SHARE, _THIN_SHARE = 1e-3, 0.05, 0.75


@dataclass(frozen=True)
class Body:
    """All of the voids in a slice, or all of its rigid bodies."""

    label: str
    fill: str
    boundary: str  # the condition on its surface
    coords: list[Array]  # for each axis of the slice, in its unit
    level: Array  # SURFACE plus the distance into the body, in cells, which saturates

    def spans(self) -> Array:
        """Return the (start, end) of each stretch of a line that the body takes."""
        (coords,), level = self.coords, self.level
        k = np.flatnonzero(np.diff(inside := level > SURFACE))
        crossings = coords[k] + np.diff(coords)[k] * (SURFACE - level[k]) / np.diff(level)[k]
        ends = coords[:1][inside[:1]], crossings, coords[-1:][inside[-1:]]
        return np.concatenate(ends).reshape(-1, 2)


class Bodies:
    """The voids and rigid bodies in one slice, or what lies outside a mesh."""

    def __init__(self, result: Result, part: Slice) -> None:
        self._result, self.slice = result, part
        self._names = [name for name in _FILLS if name in result.medium]
        self.is_blank = part.is_off_mesh  # by node
        if self._names:
            self.is_blank = np.isnan(part.read_medium(result.medium["vp"]))

    @cached_property
    def found(self) -> list[Body]:
        if self.slice.raster and self.is_blank.any():
            return [self._outside_mesh()]
        return [body for body in map(self._body, self._names) if body.level.max() > SURFACE]

    def blanked(self, values: Array) -> Array:
        return np.where(self.is_blank, np.nan, values)

    def extended(self, values: Array) -> Array:
        """Give blank nodes the nearest material's value, so that an image reaches the surface."""
        return values[self._nearest] if self.is_blank.any() and not self.is_blank.all() else values

    def read_medium(self, name: str) -> Array:
        return self.extended(self.slice.read_medium(self._result.medium[name]))

    @cached_property
    def _nearest(self) -> tuple[Array, ...]:
        from scipy.ndimage import distance_transform_edt  # slow to import, and seldom needed

        steps = [np.ptp(style.edges(coords)) / len(coords) for coords in self.slice.coords]
        return tuple(distance_transform_edt(self.is_blank, steps, False, True))

    def _outside_mesh(self) -> Body:
        from scipy.ndimage import uniform_filter

        # The mean over a few pixels smooths their staircase, and each pixel stays on its side.
        level = 0.51 * self.is_blank + 0.49 * uniform_filter(self.is_blank.astype(float), 3)
        return self._to_frame("outside the mesh", _FILLS["void"], "free", self.slice, level)

    def _body(self, name: str) -> Body:
        array = self._result.medium[name]
        fine = self.slice.refined(array.coords)
        shifts = (-1, 1) if len(fine.axes) < array.ndim else ()
        beside = [self.slice.refined(array.coords, shift).read_medium(array) for shift in shifts]
        # A slice that lies on a flat surface shows the body only if its nodes hold no values.
        is_blank = np.isnan(fine.read_medium(self._result.medium["vp"]))
        share = fine.read_medium(array) + _ROUNDING * (is_blank - 0.5)
        label, boundary = ("void", "free") if name == "void" else _rigid_kind(self._result)
        return self._to_frame(label, _FILLS[name], boundary, fine, _level_set(share, beside))

    def _to_frame(self, label: str, fill: str, boundary: str, fine: Slice, level: Array) -> Body:
        """A panel reaches beyond its outer nodes, so a body continues until the frame clips it."""
        coords = []
        for inner, shown in zip(fine.coords, self.slice.coords, strict=True):
            reach = np.ptp(style.edges(shown))
            coords.append(np.r_[inner[0] - reach, inner, inner[-1] + reach])
        return Body(label, fill, boundary, coords, np.pad(level, 1, "edge"))


def material_values(planes: Sequence[Array], bodies: Sequence[Bodies]) -> Array:
    """Return the values of some slices without those that are blanked, as one flat array."""
    return np.concatenate([p[~cut.is_blank] for p, cut in zip(planes, bodies, strict=True)])


def _rigid_kind(result: Result) -> tuple[str, str]:
    """Return the label and the boundary condition of the rigid share, which includes walls."""
    regions = result.scenario["medium"].get("regions", [])
    if not any("wall" in region for region in regions):
        return "rigid body", "rigid"
    has_both = any(region.get("rigid") for region in regions)
    return ("rigid body or wall", "rigid") if has_both else ("wall", "wall")


def _level_set(share: Array, beside: list[Array]) -> Array:
    """Return a function whose contour at one half, interpolated linearly, is the surface.

    The shares in the slices `beside` this one tell a thin body from a thick one that it grazes.
    """
    from scipy import ndimage

    # Cracks and screens that are thinner than a cell never reach one half, so widen them.
    nearby = ndimage.maximum_filter(np.max([share, *beside], axis=0), 3, mode="constant", cval=1)
    is_thin = (ndimage.white_tophat(share, 3) > _LEAST_SHARE) & (nearby < _THIN_SHARE)
    share = np.where(is_thin, _THIN_SHARE, share)
    # The contour of the share itself would make a straight wall wavy. So find the distance from
    # each node to the straight surface that cuts off that share, as in volume-of-fluid methods.
    slopes = np.sort([0 * share, *(abs(ndimage.sobel(share, k)) for k in range(share.ndim))], 0)
    tilt, lesser = slopes[-2] / slopes[-1].clip(_ROUNDING), np.minimum(share, 1 - share).clip(0)
    to_corner = (1 + tilt) / 2 - np.sqrt(2 * tilt * lesser)
    distance = np.where((lesser > _ROUNDING) & (lesser < tilt / 2), to_corner, 0.5 - lesser)
    level = SURFACE + np.sign(share - SURFACE) * distance
    # A whole cell is one cell further from the surface than its nearest neighbour.
    cross = ndimage.generate_binary_structure(share.ndim, 1)
    inside = ndimage.minimum_filter(level, footprint=cross) + 1
    outside = ndimage.maximum_filter(level, footprint=cross) - 1
    whole = np.where(share > SURFACE, inside, outside)
    return np.asarray(np.where(lesser > _ROUNDING, level, whole))
