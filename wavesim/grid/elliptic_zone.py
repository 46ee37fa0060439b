"""Makes an anisotropic fluid elliptic around its sources, so that they emit no shear artefact.

This is the usual remedy (Duveneck and others, 2008). It holds beside any interface or surface,
where the second source of shear_artefact.py does not. But it makes oblique P waves a little early.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.ndimage

from wavesim.arrays import Array, in_window, spread, take
from wavesim.grid.cut.search import find_cut_cells
from wavesim.grid.model import Model
from wavesim.physics import transverse_isotropy
from wavesim.physics.equations.base import Material

# In wavelengths at the centre of the band: δ is ε up to the first, and as given from the second.
INNER, OUTER = 0.25, 2.0
_SAMPLED = 16  # the shots and the points that stand for all
# A medium is smooth around a source if, within a wavelength, these vary by less: its speed and its
# density as shares of the least, its anellipticity as a share of the most, and its axis.
_SMOOTH, _SMOOTH_ANELLIPTICITY, _SMOOTH_AXIS = 0.3, 0.35, 0.25


def is_needed(model: Model) -> bool:
    """Tell whether any source lies within a wavelength of both an artefact and a sudden change."""
    grid, values = model.grid, model.material.properties
    for positions, frequency in _sources(model):
        some = positions[spread(len(positions), _SAMPLED)][:, spread(positions.shape[1], _SAMPLED)]
        for node in np.unique(grid.nearest_nodes(some[~np.isnan(some[..., 0])]).T, axis=0):
            reach = float(take(values["vp"], node[:, None])[0]) / frequency
            cells = [int(reach / axis.spacing) + 1 for axis in grid.axes]
            window = [slice(max(k - n, 0), k + n + 1) for k, n in zip(node, cells, strict=True)]
            near = {name: in_window(array, window) for name, array in values.items()}
            if not (most := (kappa := transverse_isotropy.anellipticity(near)).max()):
                continue
            n = transverse_isotropy.axis(near).values()
            has_boundary = any(
                (side.is_wall or (side.reflects and grid.is_tilted)) and abs(k - end) <= count
                for axis, k, count in zip(grid.axes, node, cells, strict=True)
                for _, side, end in axis.sides()
            )
            if (
                has_boundary
                or np.ptp(in_window(model.medium.phase, window))
                or np.ptp(kappa) > _SMOOTH_ANELLIPTICITY * most
                or max(map(np.ptp, n)) > _SMOOTH_AXIS
                or any(np.ptp(near[k]) > _SMOOTH * near[k].min() for k in ("vp", "rho"))
            ):
                return True
    return False


def applied(model: Model) -> Model:
    """Raise δ toward ε around the sources of all shots, which keeps both extreme speeds."""
    grid, values = model.grid, model.material.properties
    share = np.zeros(grid.shape, values["vp"].dtype)
    for positions, frequency in _sources(model):
        reach = OUTER * float(values["vp"].max()) / frequency
        points = positions[~np.isnan(positions[..., 0])]
        # Those of other shots may lie beyond a subgrid.
        points = points[
            np.all([a.contains(x) for a, x in zip(grid.axes, points.T, strict=True)], axis=0)
        ]
        if not len(points):
            continue
        nodes, cells = grid.nearest_nodes(points), [int(reach / a.spacing) + 1 for a in grid.axes]
        window = [
            slice(max(k.min() - n, 0), k.max() + n + 1) for k, n in zip(nodes, cells, strict=True)
        ]
        is_far = np.ones(share[*window].shape, bool)
        is_far[*(k - span.start for k, span in zip(nodes, window, strict=True))] = False
        distance = scipy.ndimage.distance_transform_edt(is_far, [a.spacing for a in grid.axes])
        way = (distance * frequency / in_window(values["vp"], window) - INNER) / (OUTER - INNER)
        np.maximum(share[*window], np.cos(np.pi / 2 * way.clip(0, 1)) ** 4, out=share[*window])

    def tapered(material: Material, share: Array) -> Material:
        delta = material["delta"] + share * (material["epsilon"] - material["delta"])
        return replace(material, properties={**material.properties, "delta": delta})

    if (cut := copy.copy(model.cut)) and tuple(cut.lattice.nodes) != grid.shape:
        whole = tapered(model.medium.nodal, 0 * share)  # flat layers now vary along every axis
        cut = find_cut_cells(replace(model.medium, nodal=whole), cut.grid)
    if cut:
        cut.material = tapered(cut.material, take(share, cut.lattice.node)[cut.row])
    return replace(model, material=tapered(model.material, share), cut=cut)


def _sources(model: Model) -> Iterator[tuple[Array, float]]:
    """Yield the positions of each, as (shot, point, axis), and the centre of its band."""
    for source in model.sources:
        if spectrum := model.spectra.get(f"{source.key}.wavelet"):
            yield source.positions[: None if source.positions.strides[0] else 1], spectrum.centre
