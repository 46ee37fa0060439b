"""How well the grid and the time step carry the waves that a scenario makes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.physics import absorbing, dispersion
from wavesim.physics.emission import Pressure
from wavesim.physics.grid import Grid
from wavesim.physics.material import Material
from wavesim.physics.wavelets import Spectrum
from wavesim.plan.grid.sources import SourceGroup
from wavesim.quantities import quantity, round_down

_NOTICEABLE = 0.01  # of the direct wave: an echo, or the mean of a wavelet
_SAMPLED = 16  # shots and sources that stand for all in the search for grazing paths


@dataclass(frozen=True)
class Accuracy:
    grid: Grid
    slowest: float
    fastest: float
    spectra: Mapping[str, Spectrum]  # of each wavelet and initial field, by key
    bands: Mapping[str, Spectrum]  # the same as their author meant them, for advice

    @classmethod
    def of(
        cls, grid: Grid, material: Material, sources: Sequence[SourceGroup], initial: Array | None
    ) -> "Accuracy":
        vp, vs = material.vp, material.vs
        fastest = float(vp.max())
        slowest = min(float(vp.min()), float(vs.min(initial=fastest, where=vs > 0)))
        spectra = {f"{s.key}.wavelet": s.wavelet.spectrum for s in sources if s.wavelet.spectrum}
        bands = {  # only a pressure source leaves its mean behind as a pressure
            f"{s.key}.wavelet": band if isinstance(s.emission, Pressure) else replace(band, mean=0)
            for s in sources
            if (band := s.wavelet.band)
        }
        for key, spectrum in spectra.items():
            for name, top in ("vp", fastest), ("vs", float(vs.max())):
                if 0 < top < 20 and top / spectrum.centre < 0.2 * grid.coarsest:
                    raise ScenarioError(
                        f"medium.{name} is at most {top:g} m/s, so the waves of {key} are far "
                        'shorter than a cell; give speeds in m/s, or add unit = "km/s" to the '
                        "model's file"
                    )
        if initial is not None and (released := list(_released(grid, vp, initial))):
            sharpest = max(released, key=lambda spectrum: spectrum.highest)
            spectra["initial.p"] = bands["initial.p"] = replace(sharpest, mean=0)
        return cls(grid, slowest, fastest, spectra, bands)

    @property
    def _cell_time(self) -> float:
        return self.grid.coarsest / self.slowest

    def accurate_dt(self) -> float:
        steps = (
            dispersion.accurate_dt(s, self.grid, self._cell_time) for s in self.spectra.values()
        )
        return min(steps, default=math.inf)

    def facts(self, dt: float) -> dict[str, str]:
        if not self.bands:
            return {}
        top = max(self.bands.values(), key=lambda spectrum: spectrum.highest)
        space = dispersion.grid_error(top, self.grid, self._cell_time)
        return {
            "sampling": f"{1 / (top.highest * self._cell_time):.3g} points per wavelength at "
            f"{quantity(top.highest, 'Hz', 3)}, the top of the band; order {self.grid.order} "
            f"needs {dispersion.points_needed(self.grid):.2g}",
            "phase error": f"{space:.1e} rad per period from the grid at the slowest speed, "
            f"{dispersion.step_error(top, dt):.1e} from the time step",
        }

    def wavelet_warnings(self) -> Iterator[str]:
        needed = dispersion.points_needed(self.grid)
        faces = {face for axis in self.grid.axes for face in axis.faces}
        for key, spectrum in self.bands.items():
            wavelength = self.slowest / spectrum.highest
            if wavelength < needed * self.grid.coarsest:
                yield (
                    f"grid.spacing gives {wavelength / self.grid.coarsest:.2g} points per "
                    f"wavelength at {quantity(spectrum.highest, 'Hz', 3)} of {key}, and order "
                    f"{self.grid.order} needs {needed:.2g}, so the waves will disperse; a spacing "
                    f"of {round_down(wavelength / needed, 2):g} m would do"
                )
            if spectrum.mean > _NOTICEABLE and (
                len(self.grid.axes) == 1 or faces <= {"rigid", "periodic"}
            ):
                yield (
                    f"{key} has a non-zero mean, which in 1D or in a closed box leaves a pressure "
                    "that stays or keeps rising; a ricker wavelet has none"
                )

    def rounding_warnings(self, dtype: np.dtype, steps: int) -> Iterator[str]:
        """With no second axis to pull it back, the mean of a field keeps its rounding errors."""
        drift = steps * float(np.finfo(dtype).eps)
        if len(self.grid.axes) == 1 and drift > 1e-3:
            yield (
                f"over {steps:,} steps in 1D, {dtype} may let the field drift by {drift:.1%} of "
                'its peak; set run.precision = "float64"'
            )

    def aliasing_warnings(self, key: str, interval: float) -> Iterator[str]:
        highest = max((spectrum.highest for spectrum in self.bands.values()), default=0)
        if 2 * highest * interval > 1:
            yield (
                f"{key}: samples {interval:g} s apart will alias the waves, which reach "
                f"{quantity(highest, 'Hz', 3)}; "
                f"use every = {round_down(0.5 / highest, 2):g} or less"
            )

    def grazing_warnings(
        self, key: str, sources: Sequence[SourceGroup], receivers: Array, duration: float
    ) -> Iterator[str]:
        """A layer absorbs less the flatter a path meets it."""
        if not sources:
            return
        shots = _some(len(receivers))
        start = np.concatenate(
            [s.positions[shots][:, _some(s.positions.shape[1])] for s in sources], 1
        )
        start, end = (
            start[:, _some(start.shape[1]), None],
            receivers[shots][:, None, _some(receivers.shape[1], 256)],
        )
        for number, axis in enumerate(self.grid.axes):
            along = np.linalg.norm(np.delete(end - start, number, axis=-1), axis=-1)
            for side, cells, face in zip(
                ("min", "max"), axis.layers, (axis.origin, axis.end), strict=True
            ):
                across = abs(start[..., number] - face) + abs(end[..., number] - face)
                across = across + 2 * axis.absorbing_cells * axis.spacing
                path = np.hypot(along, across)
                echo = absorbing.design_reflection(cells) ** (across / path) * (along > across)
                worst = echo.max(initial=0, where=path < self.fastest * duration)
                if cells and worst > _NOTICEABLE:
                    yield (
                        f"{key} lie far along the absorbing face {axis.name}_{side}, whose echo "
                        f"may reach {worst:.0%} of the direct wave; raise boundary.absorbing_cells "
                        "or move the face further off"
                    )


def _some(count: int, most: int = _SAMPLED) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _released(grid: Grid, vp: Array, values: Array) -> Iterator[Spectrum]:
    """The spectra of an initial field's waves, judged along the lines through its peak."""
    peak = max(values.argmax(), values.argmin(), key=lambda place: abs(values.flat[place]))
    node: tuple[Any, ...] = np.unravel_index(peak, values.shape)
    speed = float(np.broadcast_to(vp, grid.shape)[node])
    for number, axis in enumerate(grid.axes):
        line = values[(*node[:number], slice(None), *node[number + 1 :])]
        if np.ptp(line):
            cycle = line if axis.periodic else np.concatenate([line, line[-2:0:-1]])
            if spectrum := Spectrum.of(cycle - cycle.mean(), axis.spacing / speed, periodic=True):
                yield spectrum
