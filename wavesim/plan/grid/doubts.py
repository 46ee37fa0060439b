"""Media that are allowed, but will not give what their author is likely to expect."""

from collections.abc import Iterator

import numpy as np

from wavesim.arrays import Array, largest_jump
from wavesim.physics import faces
from wavesim.physics.grid import Grid
from wavesim.physics.material import Material
from wavesim.physics.wavelets import Spectrum
from wavesim.quantities import round_down

_JUMP = 30  # in density between neighbours, beyond which a wide stencil lets waves leak across
_RAYLEIGH_POINTS = 8  # a face is of lower order than the stencils within


def warnings(grid: Grid, material: Material) -> Iterator[str]:
    vp, vs, rho = material.vp, material.vs, material.rho
    if grid.staggered and rho.max() < 25 and vp.min() > 1400:
        yield (
            f"medium.rho is at most {rho.max():g} kg/m³, far too light for its speeds; "
            'add unit = "g/cm3" if that is meant'
        )
    if grid.order > 2 and rho.max() > _JUMP * rho.min() and (jump := largest_jump(rho)) > _JUMP:
        yield (
            f"medium.rho jumps {jump:.0f}-fold between neighbours, so at order {grid.order} the "
            "waves in the light medium, and values within a few cells of it, may be several times "
            "off, and echoes from a hole by half; put a free face in its place, or use "
            "grid.order = 2 on a finer grid"
        )
    shear = 2 * (1 - 1 / len(grid.axes))
    if (
        material.s_loss.any()
        and (material.p_loss * vp**2 < 0.999 * shear * material.s_loss * vs**2).any()
    ):
        yield (
            "medium: qs is so far below qp that squeezing the solid gives energy, and waves may "
            f"grow; keep qp under {1 / shear:.2g} (vp/vs)² qs"
        )
    for number, axis in enumerate(grid.axes):
        if grid.order > 2 and faces.one_sided(axis, grid.radius) != axis.solid:
            yield (
                f"grid.shape.{axis.name}: {axis.nodes} nodes across a solid are too few for order "
                f"{grid.order} to get its faces right; use {2 * faces.depth(grid.radius) + 1} "
                "or more, or grid.order = 2"
            )
        for side, face, solid, node in zip(
            ("min", "max"), axis.faces, axis.solid, (0, -1), strict=True
        ):
            if face == "rigid" and solid and not vs.take(node, number).all():
                yield (
                    f"boundary.{axis.name}_{side} is rigid and partly solid, so it also holds the "
                    "fluid on it still, which spoils waves that run along it; refine the grid, "
                    "or keep sources and receivers well away from it"
                )


def rayleigh_warnings(
    grid: Grid, material: Material, key: str, band: Spectrum, positions: Array
) -> Iterator[str]:
    """For the sources of one table. Those a wavelength deep hardly excite such waves."""
    for number, axis in enumerate(grid.axes if len(grid.axes) > 1 else ()):
        for side, face, solid, node in zip(
            ("min", "max"), axis.faces, axis.solid, (0, -1), strict=True
        ):
            if face != "free" or not solid:
                continue
            vs = material.vs.take(node, number)
            speed = float(vs[vs > 0].min())
            depth = np.nanmin(np.abs(positions[..., number] - axis.coordinates[node]))
            wavelength = speed / band.highest
            if depth * band.centre < speed and wavelength < _RAYLEIGH_POINTS * grid.coarsest:
                yield (
                    f"grid.spacing gives {wavelength / grid.coarsest:.2g} points per S wavelength "
                    f"of {key} on the free face {axis.name}_{side}, and Rayleigh waves need "
                    f"{_RAYLEIGH_POINTS}, so they will disperse; a spacing of "
                    f"{round_down(wavelength / _RAYLEIGH_POINTS, 2):g} m would do"
                )
                return
