"""Estimates before a nonlinear run how far its waves steepen, and so which harmonics they carry.

The linear field of each source is followed along its axis, in a uniform medium that is as nonlinear
as the most nonlinear fluid, and absorbs as little as the least absorbing one. The second harmonic
that builds up there gives an effective distance σ, in units of the shock distance. Fubini's
solution at that σ gives the other harmonics. Lenses and reflectors are not seen, so aliasing.py
watches the run itself.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import jv

from wavesim.arrays import Array
from wavesim.physics import nonlinearity
from wavesim.physics.dispersion import binned
from wavesim.physics.equations.base import Material
from wavesim.physics.grid import Grid
from wavesim.physics.sources import SourceGroup
from wavesim.physics.wavelets import Spectrum

MOST_HARMONICS = 16  # that a grid is asked to carry; a shock has infinitely many
_POINTS, _PLACES = 1024, 200  # that stand for a source, and for a ray
_DERIVATIVES = {"pressure": 0, "force": 1, "moment": 2}  # of the Green's function


class Steepening(NamedTuple):
    sigma: float  # the largest that is reached; a shock forms at one
    shock_distance: float  # in metres from the source; infinite if absorption keeps it smooth


def with_harmonics(spectrum: Spectrum, sigma: float) -> Spectrum:
    """Add a copy of the spectrum at each multiple of its frequencies, with Fubini's amplitudes."""
    n, few = np.arange(1, MOST_HARMONICS + 1)[:, None], binned(spectrum)
    sigma = float(np.clip(sigma, 1e-9, 1))
    frequency = (n * few.frequency).ravel()
    power = (few.power * (jv(n, n * sigma) / n) ** 2).ravel()[order := frequency.argsort()]
    return replace(spectrum, frequency=frequency[order], power=power / power.sum())


@dataclass(frozen=True)
class Beams:
    grid: Grid
    material: Material
    duration: float

    def of_source(self, source: SourceGroup, frequency: float) -> Steepening:
        """Judge the first shot, with the loudest of the wavelets."""
        given = np.flatnonzero(~np.isnan(source.positions[0, :, 0]))
        kept = np.random.default_rng(0).permutation(given)[:_POINTS]
        points, delays = source.positions[0, kept], source.delays[0, kept]
        speed, rho = (self._near(points, values) for values in ("vp", "rho"))
        omega, axes = 2 * np.pi * frequency, self.grid.axes
        k, delta = omega / speed, self.grid.finest / math.prod(axis.spacing for axis in axes)
        scale = (
            source.wavelet.peak * len(given) / len(kept) / delta * k ** _DERIVATIVES[source.kind]
        )
        if source.kind == "pressure":  # see physics/sources.py
            scale *= rho * (omega if source.is_surface else 1)
        strengths = scale * source.weights[0, kept] * np.exp(-1j * omega * delays)
        found = []
        for direction in _directions(points, speed * delays):
            along = self._ray(start := points.mean(axis=0), direction, speed)
            offsets = start + along[:, None, None] * direction - points
            r = np.linalg.norm(offsets, axis=-1)
            spreading = (2 * np.pi * np.maximum(r, 1 / k) / k) ** ((1 - len(axes)) / 2)
            green = spreading * np.exp(-1j * k * r) / (2 * k)
            found.append(self._along(along, np.abs(green @ strengths), frequency))
        return max(found)

    def of_initial(self, pressure: Array, frequency: float) -> Steepening:
        """It parts into waves of half its height, which spread along the axes where it varies."""
        speed = float(self.material["vp"].min())
        longest = max(axis.end - axis.origin for axis in self.grid.axes)
        along = np.linspace(0, min(speed * self.duration, self._reach(longest)), _PLACES)
        varies = sum(np.ptp(pressure, axis).any() for axis in range(pressure.ndim))
        spreading = (1 + along * frequency / speed) ** ((1 - varies) / 2)
        return self._along(along, float(np.abs(pressure).max()) / 2 * spreading, frequency)

    def _along(self, along: Array, amplitude: Array, frequency: float) -> Steepening:
        """`amplitude` is that of the lossless linear wave at these distances."""
        n, speed = nonlinearity.parameter(self.material), self.material["vp"]
        rate = float((np.pi * frequency * n / speed).max())  # β ω / ρc³
        first, second = (self._absorption(n > 0, f) for f in (frequency, 2 * frequency))
        gained = rate * amplitude * np.exp(-first * along) * (along[1] - along[0])
        since = along[:, None] - along
        sigma = (np.exp(-(second - first) * np.abs(since)) * (since > 0)) @ gained
        last = self._absorption(n > 0, MOST_HARMONICS * frequency)
        is_shock = (sigma >= 1) & (MOST_HARMONICS * gained > last * (along[1] - along[0]))
        return Steepening(float(sigma.max()), float(along.min(initial=np.inf, where=is_shock)))

    def _absorption(self, is_nonlinear: Array, frequency: float) -> float:
        """Return the least α of the nonlinear fluids, in nepers a metre."""
        alpha = (
            np.pi * frequency * self.material.inverse_q_at("vp", frequency) / self.material["vp"]
        )
        return float(np.where(is_nonlinear, alpha, alpha.max()).min())

    def _near(self, points: Array, name: str) -> float:
        values = np.broadcast_to(self.material[name], self.grid.shape)
        return float(values[*self.grid.nearest_nodes(points)].mean())

    def _ray(self, start: Array, direction: Array, speed: float) -> Array:
        """Return distances up to where the wave leaves the grid, or the run ends."""
        room = [
            abs(((axis.end if step > 0 else axis.origin) - x) / step)
            for axis, x, step in zip(self.grid.axes, start, direction, strict=True)
            if abs(step) > 1e-6 and axis.boundaries[int(step > 0)].condition == "absorbing"
        ]
        return np.linspace(0, min([speed * self.duration, *room]), _PLACES)

    def _reach(self, length: float) -> float:
        is_open = any(b.condition == "absorbing" for a in self.grid.axes for b in a.boundaries)
        return length if is_open else math.inf


def _directions(points: Array, leads: Array) -> Iterator[Array]:
    """Yield the two directions of a source's beam, steered by its delays, which are in metres."""
    offsets = points - points.mean(axis=0)
    normal = np.linalg.eigh(offsets.T @ offsets)[1][:, 0]
    across = offsets - np.outer(offsets @ normal, normal)
    sine = np.linalg.lstsq(across, leads - leads.mean(), rcond=1e-6)[0]
    sine /= max(float(np.linalg.norm(sine)), 1)
    cosine = math.sqrt(max(1 - sine @ sine, 0))
    others = np.eye(len(normal)) if len(points) == 1 else ()
    for direction in (cosine * normal, *others):
        yield from (sine + direction, sine - direction)
