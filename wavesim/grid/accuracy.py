"""Predicts the misfit that dispersion causes in a run's outputs, on its own grid or on another."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wavesim.arrays import Array, spread, take
from wavesim.grid.acquisition import Survey
from wavesim.grid.guided_waves import AIRY, Guides
from wavesim.grid.harmonics import MOST_HARMONICS, with_harmonics
from wavesim.grid.model import Model
from wavesim.grid.regions import Phase
from wavesim.physics import dispersion, pml, transverse_isotropy
from wavesim.physics.dispersion import Paths
from wavesim.physics.grid import Grid
from wavesim.physics.sources import SourceGroup
from wavesim.physics.stencils import Stencil
from wavesim.physics.wavelets import Sine, Spectrum
from wavesim.scenario.tables import GridScenario

SHARE = 0.7  # of the tolerance, at which a choice of spacing or time step aims
_SAMPLED = 8  # the shots and points that stand for all
_RADIATION = {"pressure": 0, "force": 2, "moment": 4}  # the power of f in the radiated energy
_CROSSINGS = 2  # of a model that is closed along no axis, after which its waves have left
_RAYLEIGH_SPEED = 0.92  # of vs


@dataclass(frozen=True)
class Waves:
    """What one source or initial field sends to the outputs."""

    key: str
    spectrum: Spectrum  # in the far field
    paths: Sequence[Paths]

    def misfit(self, grid: Grid, dt: float = 0.0) -> float:
        """`dt` is zero if time dispersion is removed."""
        return max(dispersion.misfit(self.spectrum, grid, paths, dt) for paths in self.paths)

    def step_misfit(self, dt: float) -> float:
        """Return what leapfrog alone would cause, if that is small. Lossy waves last Q periods."""
        periods = (
            min(paths.times.max() * self.spectrum.centre, 1 / max(paths.inverse_q, 1e-30))
            for paths in self.paths
        )
        return float(dispersion.step_error(self.spectrum, dt) * max(periods))


class Predictor:
    """Follows the direct waves and their echoes in a uniform medium, if no axis is closed.

    Elsewhere waves may also arrive at any time. These count as travelling for the root mean square
    of all times of the run, in any direction, at the slowest speed.
    """

    def __init__(
        self, scenario: GridScenario, model: Model, survey: Survey, duration: float
    ) -> None:
        self._model, self._duration, grid = model, duration, model.grid
        self._is_taylor = scenario.grid.stencil == "taylor"
        self._spectra = [dispersion.binned(spectrum) for spectrum in model.carried_spectra]
        self._records_nodes = all(table.fields in (None, ["p"]) for table in scenario.receivers)
        self._speeds = _typical_speeds(model)
        self._shots = spread(survey.shots, _SAMPLED)
        self._receivers = [self._some(group, 4 * _SAMPLED) for group in survey.receivers]
        self._last_area = max(
            _last_times(scenario, duration), default=0 if survey.receivers else duration
        )
        self._is_open = all(
            any(b.condition == "absorbing" for b in a.boundaries) for a in grid.axes
        )
        varies = model.cut or any(map(np.ptp, (*model.speeds, model.material.density)))
        self._is_direct = self._is_open and not varies
        self._guides = Guides(model, model.cut) if model.cut and len(grid.axes) > 1 else None
        sources = {source.wavelet_key: source for source in model.sources}
        self.waves = [self._waves(key, sources.get(key)) for key in model.spectra]

    def misfit(self, grid: Grid, dt: float = 0.0) -> float:
        return max((waves.misfit(grid, dt) for waves in self.waves), default=0.0)

    def weights(self, stencil: Stencil, spacing: float) -> Stencil:
        """Fit them to the band and the model's speeds, whatever the length of the run."""
        if self._is_taylor:
            return stencil
        grid = replace(self._model.grid, stencil=stencil)
        return dispersion.optimized(grid, self._spectra, spacing / self._speeds)

    def spacing_for(self, stencil: Stencil, allowed: float) -> float:
        """Return about the largest spacing at which the grid causes no more than this misfit."""
        high = self._model.slowest / (2 * max(waves.spectrum.centre for waves in self.waves))
        low = high / (16 if stencil.order > 4 and allowed > 1e-3 else 512)
        low /= MOST_HARMONICS if self._model.steepening else 1
        # The places of the points within their cells are not known yet.
        anywhere = [replace(w, paths=[p._replace(ends=None) for p in w.paths]) for w in self.waves]

        def is_enough(spacing: float) -> bool:
            axes = tuple(replace(axis, spacing=spacing) for axis in self._model.grid.axes)
            grid = Grid(axes, self.weights(stencil, spacing))
            return max(waves.misfit(grid) for waves in anywhere) <= allowed

        # The errors at a solid's surface fall slowly, whatever the order of the stencil.
        meets_surface = any(p.surface or p.meets_closure for w in anywhere for p in w.paths)
        if meets_surface and not is_enough(low):
            low, high = low / 32, low
        while high > 1.02 * low:
            spacing = math.sqrt(low * high)
            low, high = (spacing, high) if is_enough(spacing) else (low, spacing)
        return low

    def _some(self, positions: Array, most: int) -> Array:
        return np.asarray(positions[self._shots][:, spread(positions.shape[1], most)])

    def _waves(self, key: str, source: SourceGroup | None) -> Waves:
        model, axes = self._model, self._model.grid.axes
        corners = np.array(list(itertools.product(*([a.origin, a.end] for a in axes))))
        starts = self._some(source.positions, _SAMPLED) if source else corners[None]
        images = _images(starts, model.grid) if self._is_direct else starts[:, :0]
        lag = max(float(source.delays.min()), 0) if source else 0
        left, speed = max(self._duration - lag, 0), model.slowest
        is_explosion = source and source.kind == "pressure" and model.equation.is_isotropic
        if is_explosion and self._is_direct and not images.size:
            speed = float(model.speeds.slowest_p.min())  # it makes no S waves
        material, inverse_q = model.material, 0.0
        if fit := material.relaxation:
            losses = (material.inverse_q_at(c, f) for c in material.inverse_q for f in fit.band)
            inverse_q = min(float(loss.min()) for loss in losses)

        both = np.concatenate([starts, images], axis=1)
        farthest = float(np.nanmax(np.linalg.norm(corners[:, None, None] - both, axis=-1)))
        time = min(max(self._last_area - lag, 0), farthest / speed if self._is_direct else math.inf)
        time = max(time, 0 if self._is_direct else left / math.sqrt(3))
        if self._is_open:
            time = min(time, _CROSSINGS * float(np.linalg.norm(corners[-1] - corners[0])) / speed)
        paths = [Paths(speed, np.array([time]), _all_directions(len(axes))[None], inverse_q)]
        echoes = self._pairs(images)
        is_heard = np.linalg.norm(echoes[:, 1] - echoes[:, 0], axis=1) < model.fastest * left
        pairs = np.concatenate([self._pairs(starts), echoes[is_heard]])
        ends, distances, directions = _worst(pairs, is_lossy=inverse_q > 0)
        if len(distances):
            is_nodal = source and source.kind == "pressure" and self._records_nodes
            times = np.minimum(distances / speed, left)
            paths.append(
                Paths(speed, times, directions, inverse_q, ends=ends if is_nodal else None)
            )
        for _, slowest, depth, normal in _closures(model, source.positions if source else corners):
            if (arrival := depth / model.fastest) < left:
                times = np.array([max(arrival, 1 / model.spectra[key].highest)])
                paths.append(Paths(slowest, times, normal, inverse_q, meets_closure=True))
        spectrum = model.spectra[key]
        if source and isinstance(source.wavelet, Sine) and self._receivers:
            spectrum = source.wavelet.with_onset(left) or spectrum
            if key in model.steepening:
                spectrum = with_harmonics(spectrum, model.steepening[key].sigma)
        spectrum = dispersion.binned(spectrum)
        if source:
            longest = max(distances.max(initial=0), farthest * bool(self._last_area))
            along = np.eye(len(axes))[None, -1:]
            for vs, depth, surface in _free_surfaces(model, source.positions):
                if depth * spectrum.centre < vs:  # a source a wavelength deep hardly excites any
                    times = np.array([min(longest / (_RAYLEIGH_SPEED * vs), left)])
                    paths.append(Paths(_RAYLEIGH_SPEED * vs, times, along, inverse_q, surface))
            if self._guides and len(given := pairs[np.isfinite(pairs).all(axis=(1, 2))]):
                guided, time = self._guides.worst(given, spectrum.centre, left)
                paths.append(Paths(guided, np.array([time]), along, inverse_q, "interface"))
            spreading = 0 if source.is_surface else len(axes) - 3
            spectrum = _times_power(spectrum, _RADIATION[source.kind] + spreading)
        if not model.equation.is_isotropic:  # a wavefront may face along an axis on any ray
            axial = np.eye(len(axes))[np.argmax([axis.spacing for axis in axes])]
            paths = [p._replace(directions=np.tile(axial, (len(p.times), 1, 1))) for p in paths]
        if model.equation.is_pseudo_acoustic and model.grid.is_tilted:
            share = transverse_isotropy.projected_share(material.properties)
            paths = [p._replace(projected=share) for p in paths]
        return Waves(key, spectrum, [p for p in paths if p.times.any()] or paths)

    def _pairs(self, starts: Array) -> Array:
        """Pair each of a shot's starts with each of its receivers, as (pair, end, axis)."""
        shape = -1, 2, starts.shape[-1]
        found = (np.broadcast_arrays(starts[:, :, None], ends[:, None]) for ends in self._receivers)
        return np.concatenate(
            [np.empty((0, *shape[1:])), *(np.stack(p, -2).reshape(shape) for p in found)]
        )


def grazing_echoes(model: Model, grid: Grid, receivers: Array, duration: float) -> dict[str, float]:
    """Return the worst reflection of a direct wave by each boundary's PML, beyond 45°."""
    if not model.sources:
        return {}
    most, found = 2 * _SAMPLED, {}
    is_fixed = not any(p.strides[0] for p in (receivers, *(s.positions for s in model.sources)))
    shots = spread(len(receivers), 1 if is_fixed else most)
    points = [s.positions[shots][:, spread(s.positions.shape[1], most)] for s in model.sources]
    start = np.concatenate(points, axis=1)
    start = start[:, spread(start.shape[1], most), None]
    end = receivers[shots][:, None, spread(receivers.shape[1], 256)]
    for number, axis in enumerate(grid.axes):
        along = np.linalg.norm(np.delete(end - start, number, axis=-1), axis=-1)
        for name, boundary, node in axis.sides():
            if boundary.condition == "absorbing" and boundary.layer == "pml":
                edge, cells = axis.origin + node * axis.spacing, boundary.absorbing_cells
                across = abs(start[..., number] - edge) + abs(end[..., number] - edge)
                path = np.hypot(along, across := across + 2 * cells * axis.spacing)
                echo = pml.design_reflection(cells) ** (across / path) * (along > across)
                found[name] = float(echo.max(initial=0, where=path < model.fastest * duration))
    return found


def _closures(model: Model, points: Array) -> Iterator[tuple[str, float, float, Array]]:
    """Yield each solid boundary's kind, lowest speed, distance from the points, and normal."""
    axes, speeds = model.grid.axes, model.speeds
    for number, axis in enumerate(axes):
        for _, boundary, node in axis.sides():
            speed = speeds.slowest_s if len(axes) > 1 else speeds.slowest_p
            if boundary.solid and (speed := speed.take(node, number, mode="clip")).any():
                depth = np.nanmin(np.abs(points[..., number] - axis.coordinates[node]))
                normal = np.eye(len(axes))[None, [number]]
                yield boundary.kind, float(speed[speed > 0].min()), depth, normal


def _free_surfaces(model: Model, points: Array) -> Iterator[tuple[float, float, str]]:
    """Yield those of solids: the lowest vs, the distance from the points, and the kind."""
    if len(model.grid.axes) == 1:
        return
    for kind, slowest, depth, _ in _closures(model, points):
        if kind == "free":
            yield slowest, depth, "boundary"
    if not (cut := model.cut) or not model.speeds.slowest_s.any():
        return
    density, lattice = cut.material.density, cut.lattice
    is_free = (cut.phase == Phase.VOID) | (density < AIRY * density.max())
    vs = take(model.speeds.slowest_s, lattice.node)
    if (is_exposed := (lattice.spread(cut.mean(is_free)[""], 1) > 0) & (vs > 0)).any():
        points = points.reshape(-1, len(lattice.nodes))
        axes = zip(model.grid.axes, lattice.node[:, is_exposed], strict=True)
        surface = np.transpose([axis.coordinates[node] for axis, node in axes])
        some = points[spread(len(points), 2 * _SAMPLED)]
        offsets = ((surface - point) * (lattice.nodes > 1) for point in some)
        depth = np.fmin.reduce([np.linalg.norm(offset, axis=1).min() for offset in offsets])
        yield float(vs[is_exposed].min()), depth, "cut"


def _images(points: Array, grid: Grid) -> Array:
    """Return the mirror images of points (shot, point, axis) in the boundaries that reflect."""
    found = points
    for number, axis in enumerate(grid.axes):
        for _, boundary, node in axis.sides():
            if boundary.condition != "absorbing":
                mirrored = found.copy()
                mirrored[..., number] = 2 * axis.coordinates[node] - found[..., number]
                found = np.concatenate([found, mirrored], axis=1)
    return found[:, points.shape[1] :]


def _worst(ends: Array, is_lossy: bool) -> tuple[Array, Array, Array]:
    """Return the ends, lengths and directions of the longest path and of the most axial ones.

    Losses take the short waves from long paths, so that shorter paths may then be worse.
    """
    ends = ends[np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1) > 0]  # which also drops padding
    distances = np.linalg.norm(offsets := ends[:, 1] - ends[:, 0], axis=1)
    directions = offsets / distances[:, None]
    scores = (distances * (directions**power).sum(axis=1) for power in (2, 4, 10))
    kept = {int(score.argmax()) for score in scores if len(score)}
    kept |= set(distances.argsort()[spread(len(distances), 6 * is_lossy)].tolist())
    return ends[sorted(kept)], distances[sorted(kept)], directions[sorted(kept), None]


def _last_times(scenario: GridScenario, duration: float) -> Iterator[float]:
    for table in (*scenario.snapshots, *scenario.maps):
        times = getattr(table, "times", None) or [duration]
        yield min(max(times), duration if table.stop is None else table.stop, duration)


def _times_power(spectrum: Spectrum, exponent: int) -> Spectrum:
    """Weight the power by f to the exponent, within the band."""
    frequency = np.clip(spectrum.frequency, spectrum.centre / 2, spectrum.highest) / spectrum.centre
    power = spectrum.power * frequency**exponent
    return replace(spectrum, power=power / power.sum())


def _all_directions(axes: int) -> Array:
    """Return unit vectors that stand for all, given the symmetries of a square or a cube."""
    angle = np.pi / 4 * (np.arange(3) + 0.5) / 3
    if axes < 3:
        return np.column_stack([np.cos(angle), np.sin(angle)]) if axes == 2 else np.ones((1, 1))
    height, angle = (part.ravel() for part in np.meshgrid((np.arange(4) + 0.5) / 4, angle))
    radius = np.sqrt(1 - height**2)
    return np.column_stack([height, radius * np.cos(angle), radius * np.sin(angle)])


def _typical_speeds(model: Model) -> Array:
    """Return quantiles of the P and S speeds. A rare one must not spoil the others' weights."""
    few = (take(v, np.ix_(*(range(0, n, n // 32 + 1) for n in v.shape))) for v in model.speeds[1:])
    values = np.concatenate([part.ravel() for part in np.broadcast_arrays(*few)])
    return np.asarray(np.quantile(values[values > 0], [0.02, *(np.arange(6) + 0.5) / 6]))
