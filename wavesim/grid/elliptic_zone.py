"""Makes an anisotropic fluid elliptic around its sources, so that they emit no shear artefact.

This is the usual remedy (Duveneck and others, 2008). It holds beside any interface or surface,
where the second source of shear_artefact.py does not. But it makes oblique P waves a little early.
The caps of elliptic_cap.py enter the medium here too.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.ndimage

from wavesim.arrays import Array, in_window, spread, take
from wavesim.distributed import distributed
from wavesim.grid.cut.search import find_cut_cells
from wavesim.grid.model import Model
from wavesim.physics import transverse_isotropy
from wavesim.physics.equations.base import Material
from wavesim.physics.grid import Grid
from wavesim.split import indices_within

# In wavelengths at the centre of the band: δ is ε up to the first, and as given from the second.
INNER, OUTER = 0.25, 2.0
_CLEAR = 0.25  # in the rock's wavelengths: a source so far outside a cap needs no zone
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
            cells, window = _around(grid, node, reach)
            near = {name: in_window(array, window) for name, array in values.items()}
            if model.cap_shares is not None and _is_clear(
                model, node, near["vp"].max() / frequency
            ):
                continue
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
    """Return the model that is stepped, with its elliptic caps and zones."""
    share = model.cap_shares
    if model.artefact_remedy == "taper":
        zones = _shares(model)
        share = zones if share is None else zones + share * (1 - zones)
    return model if share is None else _tapered(model, share)


def _is_clear(model: Model, node: Array, wavelength: float) -> bool:
    """Tell whether a source is so far from anelliptic rock that the cap stops its near field."""
    values, window = model.material.properties, _around(model.grid, node, _CLEAR * wavelength)[1]
    near = {name: in_window(values[name], window) for name in ("epsilon", "delta")}
    return not transverse_isotropy.anellipticity(near).any()


def _around(grid: Grid, node: Array, reach: float) -> tuple[list[int], list[slice]]:
    """Return the cells within a reach along each axis, and their window around a node."""
    cells = [int(reach / axis.spacing) + 1 for axis in grid.axes]
    return cells, [slice(max(k - n, 0), k + n + 1) for k, n in zip(node, cells, strict=True)]


def _shares(model: Model) -> Array:
    """Return the share of ε - δ to take from each node, around the sources of all shots."""
    grid, values = model.grid, model.material.properties
    zones = []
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
        ends = zip(nodes, cells, grid.shape, strict=True)
        window = [range(count)[max(k.min() - n, 0) : k.max() + n + 1] for k, n, count in ends]
        is_far = np.ones([len(span) for span in window], bool)
        is_far[*(k - span.start for k, span in zip(nodes, window, strict=True))] = False
        distance = scipy.ndimage.distance_transform_edt(is_far, [a.spacing for a in grid.axes])
        way = (distance * frequency / take(values["vp"], np.ix_(*window)) - INNER) / (OUTER - INNER)
        zones.append((window, np.cos(np.pi / 2 * way.clip(0, 1)) ** 4))

    def in_planes(planes: slice) -> Array:
        own = range(grid.shape[0])[planes]
        share = np.zeros((len(own), *grid.shape[1:]), values["vp"].dtype)
        for (depths, *lateral), zone in zones:
            cells = np.ix_(indices_within(own, depths), *lateral)
            share[cells] = np.maximum(share[cells], zone[indices_within(depths, own)])
        return share

    return distributed(in_planes, grid.shape, model.medium.regions.split)


def _tapered(model: Model, share: Array) -> Model:
    if (cut := copy.copy(model.cut)) and np.greater(share.shape, cut.lattice.nodes).any():
        whole = _raised(model.medium.nodal, 0 * share)  # flat layers now vary along every axis
        cut = find_cut_cells(replace(model.medium, nodal=whole), cut.grid)
    if cut:
        cut.material = _raised(cut.material, take(share, cut.lattice.node)[cut.row])
    return replace(model, material=_raised(model.material, share), cut=cut)


def _raised(material: Material, share: Array) -> Material:
    """Raise δ by a share of its way to ε, which keeps the speeds along the axis and across it."""
    delta = material["delta"] + share * (material["epsilon"] - material["delta"])
    return replace(material, properties={**material.properties, "delta": delta})


def _sources(model: Model) -> Iterator[tuple[Array, float]]:
    """Yield the positions of each, as (shot, point, axis), and the centre of its band."""
    for source in model.sources:
        if spectrum := model.spectra.get(source.wavelet_key):
            yield source.positions[: None if source.positions.strides[0] else 1], spectrum.centre
