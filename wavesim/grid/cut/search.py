"""Finds the cells that lie near the surfaces of a medium.

A surface is *welded* if the fields are continuous across it, so that averaging is all it needs. It
is *sharp* at a void, a rigid body, a wall, a fluid-solid contact or a large jump in density.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
import scipy.ndimage

from wavesim.arrays import Array, along, take
from wavesim.distributed import as_array
from wavesim.grid.cut.cells import SOLID, VOID, CutCells, is_jump
from wavesim.grid.cut.lattice import Lattice
from wavesim.grid.medium import DENSITY_JUMP, Medium
from wavesim.physics import boundaries
from wavesim.physics.equations.base import Material
from wavesim.physics.grid import Boundary, Grid

_BEYOND = 4  # the cells that hold the ghost values beyond a boundary
# A layer spoils an SBP closure if the logarithm of its modulus jumps by so much, over so many cells
# of the boundary. An interface that crops out steeply crosses the closure in fewer.
_LAYER_CONTRAST, _LAYER_CELLS = 0.08, 13


def find_cut_cells(medium: Medium, grid: Grid) -> CutCells | None:
    """Return the cells near surfaces, if there are any."""
    regions, phase, averages = medium.regions, medium.phase, medium.regions.averages
    has_walls = any(side.is_wall for axis in grid.axes for side in axis.boundaries)
    has_solid_side = any(side.solid for axis in grid.axes for side in axis.boundaries)
    needs_cutting = has_walls or (grid.is_tilted and has_solid_side)
    if not (averages or needs_cutting or phase.max() >= VOID):
        return None
    faces = [any(b.solid or b.is_wall for b in axis.boundaries) for axis in grid.axes]
    arrays = regions.labels, *medium.nodal.arrays
    shape = np.where(faces, grid.shape, np.max([values.shape for values in arrays], axis=0))
    parts, density = regions.parts.repeated(shape // regions.labels.shape), medium.nodal.density
    material, phases = medium.at(parts.node, regions.owners[parts.label])
    if material.is_tilted:  # a thin region may be so, though it covers no node
        grid, needs_cutting = replace(grid, is_tilted=True), has_walls or has_solid_side
    differs = phases != take(phase, parts.node)
    differs |= is_jump(material.density, take(density, parts.node))
    sharp, welded = np.zeros(shape, bool), np.zeros(regions.labels.shape, bool)
    sharp[*parts.node[:, differs]] = welded[*regions.parts.node] = True
    _mark_edges(sharp, grid, phase, np.not_equal)
    if density.max() > DENSITY_JUMP * density.min():
        _mark_edges(sharp, grid, density, is_jump)
    labels = regions.labels.copy()
    labels[*regions.parts.node] = -1
    _mark_edges(welded, grid, labels, _are_other_labels)
    grid = _without_closures(grid, sharp, medium)
    is_cut = any(side.cut for axis in grid.axes for side in axis.boundaries)
    has_sharp = needs_cutting or is_cut or bool(sharp.any())
    if not (has_sharp or (averages and welded.any())):
        return None
    seeds = sharp | (welded & averages)
    grid = replace(
        grid,
        surfaces="sharp" if has_sharp else "welded",
        has_solid=bool((phase == SOLID).any() or (phases == SOLID).any()),
    )
    for number, axis in enumerate(grid.axes):
        for _, boundary, node in axis.sides():
            if boundary.is_wall or boundary.cut:
                seeds[along(number, node)] = True
    return CutCells(medium, grid, Lattice(grid, seeds), parts, material, phases)


def _are_other_labels(first: Array, second: Array) -> Array:
    return as_array((first != second) & (first >= 0) & (second >= 0))


def _mark_edges(
    marks: Array, grid: Grid, values: Array, differ: Callable[[Array, Array], Array]
) -> None:
    """Mark both nodes of each pair of neighbours that `differ`. Unmarked memory stays untouched."""
    for number, axis in enumerate(grid.axes):
        seam = [(np.s_[-1:], np.s_[:1])] if axis.periodic else []
        for ends in [(np.s_[:-1], np.s_[1:]), *seam] if values.shape[number] > 1 else ():
            first, second = (along(number, end) for end in ends)
            if (is_edge := differ(values[first], values[second])).any():
                is_edge = np.asarray(is_edge)
                marks[first] |= is_edge
                marks[second] |= is_edge


def _without_closures(grid: Grid, sharp: Array, medium: Medium) -> Grid:
    """Make a solid's boundary a cut surface if masked stencils would reach into its SBP closure.

    So it does in a tilted solid, since the closure has no interpolation; and if a layer ends within
    the closure, whose rows have weights of 0.3 to 1.7 and suit only smooth fields.
    """
    depth, axes = boundaries.closure_rows(grid.stencil) + grid.stencil.radius + 2, []
    for number, axis in enumerate(grid.axes):
        sides = list(axis.boundaries)
        for k, end in enumerate((slice(depth), slice(-depth, None))):
            if sides[k].solid and (
                grid.is_tilted
                or sharp[along(number, end)].any()
                or (medium.regions.averages and _has_layer(grid, number, k, medium.nodal))
            ):
                kind: Literal["free", "rigid"] = "free" if sides[k].kind == "free" else "rigid"
                sides[k] = Boundary("absorbing", _BEYOND, is_wall=sides[k].is_wall, cut=kind)
        axes.append(replace(axis, boundaries=(sides[0], sides[1])))
    return replace(grid, axes=tuple(axes))


def _has_layer(grid: Grid, number: int, side: int, material: Material) -> bool:
    """Tell whether a welded interface runs along one end of an axis, within its closure.

    A second difference measures its jump, since the closure does suit a smooth gradient.
    """
    rows = np.arange(boundaries.closure_rows(grid.stencil) + 2)
    rows = grid.shape[number] - 1 - rows if side else rows
    rho, is_layered = material.density, np.array(False)
    for speed in material["vp"], material["vs"]:
        planes = ([v.take(row, number, mode="clip") for v in (rho, speed)] for row in rows)
        levels = [np.log(np.maximum(density * c**2, 1e-30)) for density, c in planes]
        for before, level, after in zip(levels, levels[1:], levels[2:], strict=False):
            second = (after - level) - (level - before)
            is_layered = is_layered | np.asarray(np.abs(second) > _LAYER_CONTRAST)
    return bool(scipy.ndimage.minimum_filter(is_layered, _LAYER_CELLS, mode="nearest").any())
