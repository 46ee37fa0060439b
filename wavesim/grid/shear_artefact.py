"""Keeps the sources in an anisotropic fluid from emitting its shear artefact.

In a uniform fluid each wavenumber has two modes, the P wave and the artefact. Around every source,
a second one injects only the artefact, with the opposite sign. So the medium stays as given, and
the P wave is not changed. A force or a moment leaves a vortical flow, as in an isotropic fluid, and
the second source then holds the pressures of that flow at zero.

The exact second source would reach to infinity. Leaving out its longest waves, which the wavelet
hardly excites in so slow a mode, confines it to a few wavelengths. Where the medium changes
suddenly within those, it would emit P waves, and elliptic_zone.py serves instead.
Sharp contrasts make an artefact of their own, for which there is elliptic_cap.py.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.fft

from wavesim.arrays import Array, take
from wavesim.distributed import as_array
from wavesim.grid import elliptic_cap, elliptic_zone
from wavesim.grid.model import Model
from wavesim.grid.regions import Phase
from wavesim.physics import transverse_isotropy
from wavesim.physics.equations.pseudo_acoustic import EXCESS
from wavesim.physics.grid import Axis, Boundary, Grid
from wavesim.physics.interpolation import RADIUS, Interpolator, mirrored
from wavesim.physics.sources import SourceGroup
from wavesim.physics.terms import Field, Scheme
from wavesim.solver.plan import Choices

_WAVELENGTHS = 3.0  # that the second source reaches, at the centre of the band
_MOST_REACH = {2: 160, 3: 32}  # in cells, by the grid's dimensions
_MOST_CELLS = 1 << 22  # for all points of a source together; many points reach less far
# The wavenumber below which the artefact is left, in radians over that reach. A lower one would
# make the cut-off tails emit P waves. A shorter reach gives way on both, by this power.
_CUTOFF, _COMPROMISE = 6.3, 0.3
_NEGLIGIBLE = 1e-4  # of 2η


@dataclass(frozen=True)
class Canceller:
    """The second source for one [[sources]] table."""

    source: SourceGroup
    grid: Grid
    medium: Mapping[str, Array]  # on the nodes
    frequency: float  # at the centre of the band

    @property
    def injection(self) -> SourceGroup:
        """The source whose signals it takes. It injects volume, whatever it cancels."""
        source, key = self.source, f"{self.source.key}.artefact"
        is_surface = source.is_surface and source.kind == "pressure"
        return replace(source, key=key, kind="pressure", is_surface=is_surface)

    def weights(self, shot: int, scheme: Scheme) -> Iterator[tuple[str, int, Array, Array]]:
        """Yield a field, a signal, the cells as (axis, entry), and their weights."""
        grid, positions = self.grid, self.source.positions[shot]
        speeds = take(self.medium["vp"], grid.nearest_nodes(positions[~np.isnan(positions[:, 0])]))
        wavelength = float(speeds.max()) / self.frequency
        cells = min(_WAVELENGTHS * wavelength / grid.finest, _MOST_REACH[len(grid.axes)])
        groups = self._groups(positions, shot, cells * grid.finest)
        shares, most = self.source.shares(shot).tocsc(), _MOST_CELLS / max(len(groups), 1)
        reach = grid.finest * max(round(min(cells, most ** (1 / len(grid.axes)) / 2)), RADIUS + 1)
        cutoff = _CUTOFF * min(reach / wavelength / _WAVELENGTHS, 1) ** _COMPROMISE / reach
        for (signal, *_), points in groups.items():
            nodes = grid.nearest_nodes(positions[points])
            box = _box(grid, positions[points], reach)
            own = {k: take(values, nodes[:, :1]).astype(float) for k, values in self.medium.items()}
            factors = self.source.weights_of_terms(shot) or [np.ones(len(positions))]
            strengths = shares[:, [signal]].toarray()[points, 0] * np.array(factors)[:, points]
            patterns = self._injections(box, own, positions[points], strengths, cutoff)
            window = _window(box, positions[points], reach)
            fields = scheme.fields["p"], scheme.fields[EXCESS]
            for field, pattern in zip(fields, patterns, strict=True):
                cell, weight = _in_grid(grid, box, field, pattern * window)
                if field.name == "p":  # only as far as the fluid there has an artefact
                    first = [axis.absorbing[:1] for axis in grid.axes]
                    near = np.clip(cell - first, 0, np.array(grid.shape)[:, None] - 1)
                    there = {k: take(self.medium[k], near) for k in ("epsilon", "delta")}
                    ratio = transverse_isotropy.anellipticity(there)
                    weight *= np.minimum(ratio / transverse_isotropy.anellipticity(own), 1)
                yield field.name, signal, cell, weight

    def _groups(
        self, positions: Array, shot: int, reach: float
    ) -> dict[tuple[int, ...], list[int]]:
        """Gather the points that share a signal and lie close together."""
        nodes, groups = self.grid.nearest_nodes(positions), defaultdict(list)
        medium = {k: take(self.medium[k], nodes) for k in ("epsilon", "delta")}
        emits = transverse_isotropy.anellipticity(medium) > _NEGLIGIBLE
        emits = emits & ~np.isnan(positions[:, 0])
        blocks = (nodes // math.ceil(reach / self.grid.coarsest / 2)).T.tolist()
        for point, signal in zip(*self.source.shares(shot).nonzero(), strict=True):
            if emits[point]:
                groups[int(signal), *blocks[point]].append(int(point))
        return groups

    def _injections(
        self, box: Grid, own: Mapping[str, Array], points: Array, strengths: Array, cutoff: float
    ) -> list[Array]:
        """Return the rates of compression for both pressures, on the nodes of a periodic box."""
        cycles = [scipy.fft.fftfreq(n) for n in box.shape[:-1]]
        k = np.ix_(*(2 * np.pi * f for f in (*cycles, scipy.fft.rfftfreq(box.shape[-1]))))
        of_p, of_excess = _gradients(self.grid, k, own)
        kappa = transverse_isotropy.anellipticity(own).item()
        products = [(of_p, of_p), (of_p, of_excess), (of_excess, of_excess)]
        pp, pe, ee = (sum(u[a] * v[a] for a in box.names) for u, v in products)
        # By a 2 × 2 eigenproblem, the artefact's two pressures are in this proportion.
        half = (pp - kappa * ee) / 2
        p, excess = -pe, half + np.sqrt(half**2 + kappa * pe**2)
        norm = kappa * p**2 + excess**2
        drive = np.zeros(norm.shape, complex)
        for term, strength in zip(self.source.pattern.terms, itertools.cycle(strengths)):
            field = term.leaves[0].field
            point, cell, weight = Interpolator(box, term.leaves[0]).weights(points)
            values = np.zeros(box.shape)
            np.add.at(values, tuple(cell), term.factor * weight * strength[point])
            spectrum = scipy.fft.rfftn(values)
            if a := field.position:
                shift = np.exp(-0.5j * k[box.names.index(a)])
                motion = (p * of_p[a] + excess * of_excess[a]) / (own["rho"] * box.finest)
                drive += 1j * motion * shift * spectrum
            else:
                drive -= p * spectrum
        length = sum((w / axis.spacing) ** 2 for w, axis in zip(k, box.axes, strict=True))
        drive *= np.expm1(-length / cutoff**2) ** 2 / np.where(norm > 0, norm, 1)
        return [scipy.fft.irfftn(part * drive, box.shape) for part in (kappa * p, excess)]


def with_remedy(model: Model, asked: str | None, choices: Choices) -> Model:
    """Cap the sharp contrasts, and choose between second sources and elliptic zones."""
    if not model.equation.is_pseudo_acoustic or len(model.grid.axes) == 1:
        return model
    values = model.material.properties
    if transverse_isotropy.anellipticity(values).max() <= _NEGLIGIBLE:
        return model
    if "shear_artefact" not in choices and not asked and model.carried_spectra:
        choices["elliptic_caps"] = {"frequency": model.fastest / model.longest_wavelength}
    if caps := choices.get("elliptic_caps"):
        shares = elliptic_cap.shares(model.grid, values, _is_matter(model), caps["frequency"])
        model = replace(model, cap_shares=shares)
        if shares is None:
            del choices["elliptic_caps"]
    if "shear_artefact" not in choices:
        choices["shear_artefact"] = asked or (
            "taper" if elliptic_zone.is_needed(model) else "cancel"
        )
    return replace(model, artefact_remedy=choices["shear_artefact"])


def summary(model: Model) -> dict[str, str]:
    texts = {
        "cancel": "cancelled by a second source around each",
        "taper": "avoided by raising delta to epsilon within "
        f"{elliptic_zone.OUTER:g} wavelengths of the sources of all shots",
        "keep": "kept, as asked",
    }
    rows = {"shear artefact": texts[model.artefact_remedy]} if model.artefact_remedy else {}
    if model.cap_shares is not None:
        rows["elliptic caps"] = (
            f"delta rises to epsilon within {elliptic_cap.THICKNESS:g} wavelengths of sharp "
            "contrasts, and is lower just beyond, which keeps the arrival times"
        )
    return rows


def warnings(model: Model, asked: str | None) -> Iterator[str]:
    """Warn of strong contrasts that lie too close together for their caps."""
    if asked or not (model.artefact_remedy and model.carried_spectra):
        return
    left = elliptic_cap.contrasts(model.grid, model.material.properties, _is_matter(model), 0)
    left = left if model.cap_shares is None else left * (1 - model.cap_shares)
    if left.max() > elliptic_cap.STRONG:
        node = np.unravel_index(left.argmax(), left.shape)
        axes = zip(model.grid.axes, node, left.shape, strict=True)
        place = ", ".join(f"{a.name} = {a.coordinates[k]:g}" for a, k, n in axes if n > 1)
        yield (
            f"medium: sharp contrasts in anisotropy, as at {place}, make a shear artefact, and lie "
            "too close together for elliptic caps; smooth epsilon, delta and the tilt there, or "
            "use the elastic equation. To accept it, set medium.shear_artefact"
        )


def _is_matter(model: Model) -> Array:
    return as_array(model.medium.phase < Phase.VOID)


def cancellers(model: Model) -> list[Canceller]:
    grid, values, found = model.grid, model.material.properties, []
    for source in model.sources if model.artefact_remedy == "cancel" else ():
        if spectrum := model.spectra.get(source.wavelet_key):
            medium = {
                name: values[name] for name in ("vp", "rho", "epsilon", "delta", "tilt", "azimuth")
            }
            found.append(Canceller(source, grid, medium, spectrum.centre))
    return found


def _gradients(
    grid: Grid, k: Sequence[Array], own: Mapping[str, Array]
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Return what the scheme makes of V k + H k and of H k, by component; see projections.py."""
    stencil = grid.stencil
    n = transverse_isotropy.axis(own) if grid.is_tilted else {"x": 0, "y": 0, "z": 1}
    staggered, spread, axial = {}, {}, np.zeros(())
    for axis, w in zip(grid.axes, k, strict=True):
        a, scale = axis.name, grid.finest / axis.spacing
        staggered[a] = scale * stencil.modified_wavenumber(w)
        spread[a] = stencil.midpoint_response(w) if grid.is_tilted else np.ones(())
        is_centred = grid.is_tilted and grid.surfaces != "sharp"
        nodal = scale * stencil.centred_wavenumber(w) if is_centred else spread[a] * staggered[a]
        axial = axial + n[a] * nodal
    along = {a: n[a] * spread[a] * axial for a in grid.names}
    across = {a: transverse_isotropy.nmo_ratio(own) * (staggered[a] - along[a]) for a in grid.names}
    return {a: along[a] + across[a] for a in grid.names}, across


def _box(grid: Grid, points: Array, reach: float) -> Grid:
    """Return a periodic grid that has the same nodes, and reaches well beyond the points."""
    axes = []
    for axis, x in zip(grid.axes, points.T, strict=True):
        margin = max(1.3 * reach / axis.spacing, RADIUS + 1)
        first, last = math.floor(axis.locate(x).min() - margin), axis.locate(x).max() + margin
        count = scipy.fft.next_fast_len(math.ceil(last - first), real=True)
        origin, wraps = axis.origin + first * axis.spacing, Boundary("periodic")
        axes.append(Axis(axis.name, count, axis.spacing, origin, (wraps, wraps)))
    return replace(grid, axes=tuple(axes))


def _window(box: Grid, points: Array, reach: float) -> Array:
    """It is one near the points, and falls to zero at the reach."""
    beyond = (
        np.maximum(np.maximum(own.min() - x, x - own.max()), 0) ** 2
        for x, own in zip(box.mesh.values(), points.T, strict=True)
    )
    share = np.sqrt(functools.reduce(np.add, beyond)) / reach
    return np.asarray((0.5 + 0.5 * np.cos(np.pi * np.clip(2 * share - 1, 0, 1))) * (share < 1))


def _in_grid(grid: Grid, box: Grid, field: Field, values: Array) -> tuple[Array, Array]:
    """Fold a box's values into the grid, as its boundaries mirror them."""
    index = np.nonzero(values)
    cells, weight = [], values[index]
    for axis, own, entry in zip(grid.axes, box.axes, index, strict=True):
        cell = np.rint(axis.locate(own.coordinates)).astype(np.int64) + axis.absorbing[0]
        cell, sign = mirrored(grid, axis.name, field, cell, np.ones(own.nodes), inject=True)
        cells.append(cell[entry])
        weight = weight * sign[entry]
    return np.array(cells), weight
