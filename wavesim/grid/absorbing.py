"""Fits the boundaries to the medium: which touch a solid, and what layer absorbs at the others."""

from dataclasses import replace

import numpy as np

from wavesim.arrays import Array, along, largest_jump
from wavesim.errors import ScenarioError
from wavesim.grid.medium import Medium
from wavesim.grid.regions import Phase
from wavesim.physics import supergrid
from wavesim.physics.equations.base import SpeedBounds
from wavesim.physics.grid import AbsorbingLayer, Axis, Boundary, Damping, Grid
from wavesim.scenario import medium as tables
from wavesim.solver.plan import Choices

_TAIL = 10  # the nodes beside a boundary in which a trapped mode is near enough to grow


def fit_to_medium(
    grid: Grid, painted: Medium, speeds: SpeedBounds, asked: tables.Boundary, choices: Choices
) -> Grid:
    """Mark the free and rigid boundaries that a solid touches, and choose the absorbing layer."""
    _check(grid, speeds, asked)
    grid, material = _with_covered_boundaries(grid, painted), painted.nodal
    is_first_version = choices["numerics"] == 1
    wants_pml = is_first_version or asked.damping
    layer = asked.layer or ("pml" if wants_pml else _stable_layer(grid, painted, speeds))
    medium = speeds.fastest_p, speeds.slowest_s, material.density

    def fitted(number: int, boundary: Boundary, node: int) -> Boundary:
        vp, vs, rho = (values.take(node, number, mode="clip") for values in medium)
        is_covered = painted.phase.take(node, number, mode="clip").min() >= Phase.VOID
        is_cut = boundary.kind == "free" or (is_covered and not boundary.is_empty)
        if is_cut and painted.regions.averages:  # a solid's ghost values count
            vs = speeds.slowest_s.take([node, abs(node - 1)], number, mode="clip")
        if not boundary.absorbing_cells:
            return replace(boundary, solid=boundary.reflects and bool(vs.any()))
        if layer == "supergrid":
            return replace(boundary, layer=layer)
        default = _first_damping(grid, number, vp, vs, rho) if is_first_version else "none"
        # First-order equations need no shift in 1D, where it would hold back a steady flow.
        is_shifted = is_first_version or len(grid.axes) > 1 or not grid.stencil.staggered
        return replace(boundary, damping=asked.damping or default, is_shifted=is_shifted)

    axes = []
    for number, axis in enumerate(grid.axes):
        low, high = (fitted(number, boundary, node) for _, boundary, node in axis.sides())
        axes.append(replace(axis, boundaries=(low, high)))
    return replace(grid, axes=tuple(axes), is_tilted=material.is_tilted)


def fit_to_waves(grid: Grid, wavelength: float, choices: Choices) -> Grid:
    """Fit supergrid layers to the longest dominant wavelength, which is in metres."""
    if not grid.has_supergrid:
        return grid
    wavelength, axes = choices.setdefault("supergrid_wavelength", float(f"{wavelength:.2g}")), []
    for axis in grid.axes:
        low, high = (
            supergrid.fitted(side, len(grid.axes), wavelength / axis.spacing)
            if side.layer == "supergrid"
            else side
            for side in axis.boundaries
        )
        axes.append(replace(axis, boundaries=(low, high)))
    return replace(grid, axes=tuple(axes))


def _with_covered_boundaries(grid: Grid, medium: Medium) -> Grid:
    """Give a boundary whose nodes all lie in voids and rigid bodies the condition of those.

    Their surface may lie on it, or within a cell of it. If not, no wave reaches it.
    """
    if medium.phase.max() < Phase.VOID:
        return grid
    regions, axes = medium.regions, []
    has_matter = regions.share(Phase.VOID) + regions.share(Phase.RIGID) < 1 - 1e-6

    def covered(number: int, boundary: Boundary, node: int) -> Boundary:
        phase = medium.phase.take(node, number, mode="clip")
        is_wet = has_matter.take([node, abs(node - 1)], number, mode="clip").any(axis=number)
        if phase.min() < Phase.VOID:
            return boundary
        if not is_wet.any():
            return Boundary(is_empty=True)
        kinds = {*np.extract(*np.broadcast_arrays(is_wet, phase))}
        return boundary if len(kinds) > 1 else Boundary("free" if Phase.VOID in kinds else "rigid")

    for number, axis in enumerate(grid.axes):
        if not axis.periodic and axis.nodes > grid.stencil.radius:
            low, high = (covered(number, boundary, node) for _, boundary, node in axis.sides())
            axis = replace(axis, boundaries=(low, high))
        axes.append(axis)
    return replace(grid, axes=tuple(axes))


def _check(grid: Grid, speeds: SpeedBounds, asked: tables.Boundary) -> None:
    if asked.damping and not speeds.slowest_s.any():
        raise ScenarioError("boundary.damping: only an elastic solid needs it; remove it")
    if asked.layer == "supergrid" and asked.damping:
        raise ScenarioError("boundary.damping: it is for a PML, not a supergrid layer; remove it")
    if asked.layer == "supergrid" and not grid.stencil.staggered:
        raise ScenarioError(
            "boundary.layer: a supergrid layer damps velocities, and this equation has none; "
            'set medium.equation to "acoustic", or use "pml"'
        )


def _stable_layer(grid: Grid, medium: Medium, speeds: SpeedBounds) -> AbsorbingLayer:
    """Choose the PML only if no absorbing boundary meets a mode that it could amplify.

    A *backward mode* needs a solid on the boundary that is anisotropic, or has a length scale:
    layers, or the thickness of a plate. The shear artefact of an anisotropic fluid is one too. A
    *trapped mode* needs a medium that confines waves both across the boundary and along it, and so
    near that its evanescent tail reaches the layer. A mode that is guided by layers, or by a
    solid's surface, is trapped at any distance if its axis does not absorb.

    One boundary decides for all, since the supergrid's energy estimate does not hold in a corner
    that it shares with a PML.
    """
    if not grid.stencil.staggered:
        return "pml"
    arrays = *medium.nodal.arrays, medium.phase
    is_anisotropic = not medium.equation.is_isotropic and len(grid.axes) > 1

    def varies(window: tuple[slice | int, ...], axes: list[int]) -> bool:
        parts = (v if v.shape[len(window) - 1] == 1 else v[window] for v in arrays)
        return any(np.ptp(part, tuple(axes)).any() for part in parts)

    for number, axis in enumerate(grid.axes):
        others = [k for k in range(len(grid.axes)) if k != number]
        for side, (_, boundary, node) in enumerate(axis.sides()):
            if not boundary.absorbing_cells:
                continue
            section = along(number, slice(node, node + 1))
            margin = along(number, slice(-_TAIL, None) if side else slice(_TAIL))
            is_solid = speeds.slowest_s.take(node, number, mode="clip").any()
            if is_solid and (is_anisotropic or varies(section, others) or _is_plate(grid)):
                return "supergrid"
            if is_anisotropic and medium.equation.is_pseudo_acoustic:
                return "supergrid"
            is_closed = not all(any(grid.axes[k].absorbing) for k in others)
            has_surface = speeds.slowest_s.any() and axis.boundaries[1 - side].kind == "free"
            if is_closed and (has_surface or varies(along(number, slice(None)), [number])):
                return "supergrid"
            if varies(margin, [number]) and varies(margin, others):
                return "supergrid"
    return "pml"


def _is_plate(grid: Grid) -> bool:
    return any(all(side.reflects for side in axis.boundaries) for axis in grid.axes)


def _first_damping(grid: Grid, number: int, vp: Array, vs: Array, rho: Array) -> Damping:
    """Return the damping of a PML under numerics version 1, which a resumed run must repeat."""
    if not vs.any():
        return "none"
    others = [axis for axis in grid.axes if axis is not grid.axes[number]]
    if not vs.all() and any(_has_plate(vs > 0, k, axis) for k, axis in enumerate(others)):
        return "heavy"
    impedance = np.where(vs > 0, rho * vs, np.nan)
    if (
        _is_plate(grid)
        or largest_jump(impedance) > 2.2
        or np.nanmax(impedance) > 10 * np.nanmin(impedance)
    ):
        return "strong"
    return "light" if any(np.ptp(values) for values in (vp, vs, rho)) else "none"


def _has_plate(solid: Array, number: int, axis: Axis) -> bool:
    """Return whether a line along the axis crosses two surfaces of a solid, as a plate has."""
    lines = np.moveaxis(solid, number, 0)
    surfaces = np.count_nonzero(np.diff(lines, axis=0), axis=0)
    surfaces = surfaces + axis.periodic * (lines[0] != lines[-1])
    for boundary, end in zip(axis.boundaries, (lines[0], lines[-1]), strict=True):
        surfaces = surfaces + end * boundary.reflects
    return bool((surfaces >= 2).any())
