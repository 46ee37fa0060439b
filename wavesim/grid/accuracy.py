"""Predicts the misfit that dispersion causes in a run's outputs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wavesim.arrays import Array, spread
from wavesim.grid.acquisition import Survey
from wavesim.grid.model import Model
from wavesim.physics import dispersion, pml
from wavesim.physics.dispersion import Paths
from wavesim.physics.grid import Grid
from wavesim.physics.stencils import Stencil
from wavesim.physics.wavelets import Spectrum
from wavesim.scenario.tables import GridScenario

_SAMPLED = 4  # the shots and sources that stand for all; receivers get four times as many
_RADIATION = {"pressure": 0, "force": 2, "moment": 4}  # the power of f in the radiated energy


@dataclass(frozen=True)
class Waves:
    """What one source or initial field sends to the outputs. It holds for any spacing."""

    key: str
    spectrum: Spectrum  # in the far field
    paths: Sequence[Paths]
    points: Array  # of the source and the receivers, as (point, axis)

    def misfit(self, grid: Grid, dt: float) -> float:
        """`dt` is zero if time dispersion is removed."""
        cells = np.array([a.locate(x) for a, x in zip(grid.axes, self.points.T, strict=True)])
        interpolated = 2 if (cells % 1).any() else 0
        slowest = min(paths.speed for paths in self.paths)
        between = dispersion.interpolation_error(self.spectrum, grid.coarsest / slowest)
        worst = max(dispersion.misfit(self.spectrum, grid, paths, dt) for paths in self.paths)
        return math.sqrt(worst**2 + interpolated * between**2)

    def step_misfit(self, dt: float) -> float:
        """Return what leapfrog alone would cause, if that is small."""
        longest = max(min(p.times.max(), _life(self.spectrum, p.inverse_q)) for p in self.paths)
        return float(dispersion.step_error(self.spectrum, dt) * self.spectrum.centre * longest)


def misfit(waves: Sequence[Waves], grid: Grid, dt: float = 0.0) -> float:
    return max((wave.misfit(grid, dt) for wave in waves), default=0.0)


def optimized_stencil(model: Model, stencil: Stencil, spacing: float) -> Stencil:
    """Fit the weights to the band and the model's speeds, whatever the length of the run."""
    return dispersion.optimized(stencil, model.carried_spectra, spacing / _speeds(model))


def spacing_for(
    model: Model, waves: Sequence[Waves], stencil: Stencil, allowed: float, optimize: bool = True
) -> float:
    """Return about the largest spacing at which the grid causes no more than this misfit."""
    high = model.slowest / (2 * max(wave.spectrum.centre for wave in waves))
    low = high / 1024
    for _ in range(11):
        spacing = math.sqrt(low * high)
        axes = tuple(replace(axis, spacing=spacing) for axis in model.grid.axes)
        weights = optimized_stencil(model, stencil, spacing) if optimize else stencil
        is_enough = misfit(waves, Grid(axes, weights)) <= allowed
        low, high = (spacing, high) if is_enough else (low, spacing)
    return low


def waves_of(scenario: GridScenario, model: Model, survey: Survey, duration: float) -> list[Waves]:
    """Follow the direct waves in an open and uniform medium.

    Elsewhere waves may also arrive at any time, so they travel for the root mean square of all
    times of the run, in any direction, at the slowest speed.
    """
    grid, losses = model.grid, model.material.inverse_q.values()
    inverse_q = min((float(loss.min()) for loss in losses), default=0.0)
    is_closed = any(not any(b.condition == "absorbing" for b in a.boundaries) for a in grid.axes)
    is_uniform = not model.cut and not any(np.ptp(values) for values in model.speeds)
    is_direct = is_uniform and not is_closed and not np.ptp(model.material.density)
    corners = (
        np.array(np.meshgrid(*([a.origin, a.end] for a in grid.axes))).reshape(len(grid.axes), -1).T
    )
    shots, sources = spread(survey.shots, _SAMPLED), {f"{s.key}.wavelet": s for s in model.sources}
    ends = [group[shots][:, spread(group.shape[1], 4 * _SAMPLED)] for group in survey.receivers]
    area_end = max(_last_times(scenario, duration), default=0.0 if ends else duration)
    found = []
    for key, spectrum in model.spectra.items():
        source, starts, lag, exponent = sources.get(key), corners[None], 0.0, 0
        speed = model.slowest
        if source:
            starts = source.positions[shots][:, spread(source.positions.shape[1], _SAMPLED)]
            lag = max(float(source.delays.min()), 0)
            exponent = _RADIATION[source.kind] + (0 if source.is_surface else len(grid.axes) - 3)
            has_surface = any(b.condition != "absorbing" for a in grid.axes for b in a.boundaries)
            if source.kind == "pressure" and is_direct and not has_surface:
                speed = float(model.speeds.slowest_p.min())
        left, paths = max(duration - lag, 0), []
        for group in ends:
            offsets = (group[:, None] - starts[:, :, None]).reshape(-1, len(grid.axes))
            offsets = offsets[np.linalg.norm(offsets, axis=1) > 0]
            if len(distances := np.linalg.norm(offsets, axis=1)):
                directions = (offsets / distances[:, None])[:, None]
                paths.append(
                    Paths(speed, np.minimum(distances / speed, left), directions, inverse_q)
                )
        farthest = np.nanmax(np.linalg.norm(corners[:, None, None] - starts, axis=-1)) / speed
        time = min(max(area_end - lag, 0), farthest if is_direct else math.inf)
        time = max(time, 0 if is_direct else left / math.sqrt(3))
        paths.append(
            Paths(speed, np.array([time]), _all_directions(len(grid.axes))[None], inverse_q)
        )
        points = np.concatenate([group.reshape(-1, len(grid.axes)) for group in (starts, *ends)])
        points = points[~np.isnan(points[:, 0])]
        found.append(Waves(key, _radiated(spectrum, exponent), paths, points))
    return found


def grazing_echoes(model: Model, grid: Grid, receivers: Array, duration: float) -> dict[str, float]:
    """Return the worst reflection of a direct wave by each boundary's PML, beyond 45°."""
    if not model.sources:
        return {}
    most, found = 4 * _SAMPLED, {}
    shots = spread(len(receivers), most)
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


def _last_times(scenario: GridScenario, duration: float) -> Iterator[float]:
    for table in (*scenario.snapshots, *scenario.maps):
        times = getattr(table, "times", None) or [duration]
        yield min(max(times), duration if table.stop is None else table.stop, duration)


def _radiated(spectrum: Spectrum, exponent: int) -> Spectrum:
    spectrum = dispersion.binned(spectrum)
    power = (
        spectrum.power
        * np.clip(spectrum.frequency, spectrum.centre / 2, spectrum.highest) ** exponent
    )
    return replace(spectrum, power=power / power.sum())


def _life(spectrum: Spectrum, inverse_q: float) -> float:
    """Return the time in which losses take a wave down to a twentieth."""
    return 1 / (spectrum.centre * inverse_q) if inverse_q else math.inf


def _all_directions(axes: int) -> Array:
    """Return unit vectors that are spread evenly over a quadrant or an octant."""
    angle = np.pi / 2 * (np.arange(6) + 0.5) / 6
    if axes < 3:
        return np.c_[np.cos(angle), np.sin(angle)] if axes == 2 else np.ones((1, 1))
    height, angle = (part.ravel() for part in np.meshgrid((np.arange(6) + 0.5) / 6, angle[:3]))
    radius = np.sqrt(1 - height**2)
    return np.column_stack([height, radius * np.cos(angle), radius * np.sin(angle)])


def _speeds(model: Model) -> Array:
    """Return the slowest speed, and quantiles of the others."""
    few = (v[*(slice(None, None, n // 32 + 1) for n in v.shape)] for v in model.speeds[1:])
    values = np.concatenate([part.ravel() for part in np.broadcast_arrays(*few)])
    return np.append(np.quantile(values[values > 0], (np.arange(8) + 0.5) / 8), model.slowest)
