"""Estimates before a nonlinear run how far its waves steepen, and so which harmonics they carry.

The linear field of all sources is summed as in a uniform medium, along the axis of each beam. The
second harmonic that builds up in the fluids on that ray gives an effective distance σ, in units of
the shock distance. Fubini's solution at that σ gives the other harmonics. Lenses and reflectors are
not seen, so aliasing.py watches the run itself.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import jv

from wavesim.arrays import Array, take
from wavesim.physics import nonlinearity
from wavesim.physics.dispersion import binned
from wavesim.physics.equations.base import Material
from wavesim.physics.grid import Grid
from wavesim.physics.sources import SourceGroup
from wavesim.physics.wavelets import Spectrum

MOST_HARMONICS = 16  # that a grid is asked to carry; a shock has infinitely many
_POINTS, _PLACES = 1024, 200  # that stand for a source, and for a ray
_TABLES = 4  # whose own beams are followed too
_NO_IMAGE = "absorbing", "periodic", "free"  # the boundaries that make no source louder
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


class _Emitters(NamedTuple):
    """Points that radiate at one frequency."""

    points: Array  # (point, axis)
    delays: Array
    strengths: Array  # the factors of the Green's function


@dataclass(frozen=True)
class Beams:
    grid: Grid
    material: Material
    duration: float

    def of_sources(
        self, sources: Sequence[SourceGroup], centres: Sequence[float]
    ) -> list[Steepening]:
        """Judge the first shot. Tables of one frequency interfere, and others add in full."""
        tables = defaultdict(list)
        for source, centre in zip(sources, centres, strict=True):
            most = max(_POINTS // len(sources), _POINTS // 16)
            tables[float(f"{centre:.2g}")].append(self._emitters(source, centre, most))
        tones = {
            f: _Emitters(*map(np.concatenate, zip(*own, strict=True))) for f, own in tables.items()
        }
        found = {}
        for frequency, own in tables.items():
            beams = [tones[frequency], *(own[:_TABLES] if own[1:] else ())]
            found[frequency] = max(
                s for beam in beams for s in self._of_beam(beam, tones, frequency)
            )
        return [found[float(f"{centre:.2g}")] for centre in centres]

    def of_initial(self, initial: Mapping[str, Array], frequency: float) -> Steepening:
        """Its waves spread along the axes where it varies, and take the most nonlinear way."""
        speed, n = float(self.material["vp"].min()), nonlinearity.parameter(self.material)
        impedance = self.material.density * self.material["vp"]
        sizes = (np.abs(v * (impedance if k.startswith("v") else 1)) for k, v in initial.items())
        is_open = any(b.condition == "absorbing" for a in self.grid.axes for b in a.boundaries)
        longest = max(a.end - a.origin for a in self.grid.axes) if is_open else math.inf
        along = np.linspace(0, min(speed * self.duration, longest), _PLACES)
        varies = sum(any(np.ptp(v, k).any() for v in initial.values()) for k in range(n.ndim))
        spreading = (1 + along * frequency / speed) ** ((1 - varies) / 2)
        node = np.unravel_index(np.broadcast_to(n, self.grid.shape).argmax(), self.grid.shape)
        nodes = np.repeat(np.array(node)[:, None], _PLACES, axis=1)
        amplitude = sum(float(size.max()) for size in sizes) / 2 * spreading
        return _steepening(self._at(nodes), along, amplitude, frequency)

    def _emitters(self, source: SourceGroup, frequency: float, most: int) -> _Emitters:
        """Take some points, with the loudest wavelet. A rigid boundary doubles those near."""
        given = np.flatnonzero(~np.isnan(source.positions[0, :, 0]))
        kept = np.random.default_rng(0).permutation(given)[:most]
        points, omega, axes = source.positions[0, kept], 2 * np.pi * frequency, self.grid.axes
        medium = self._at(self.grid.nearest_nodes(points))
        k, delta = omega / medium["vp"], self.grid.finest / math.prod(a.spacing for a in axes)
        scale = (
            source.wavelet.peak * len(given) / len(kept) / delta * k ** _DERIVATIVES[source.kind]
        )
        if source.kind == "pressure":  # see physics/sources.py
            scale = scale * medium.density * (omega if source.is_surface else 1)
        for axis, x in zip(axes, points.T, strict=True):
            for _, boundary, node in axis.sides():
                is_near = k * np.abs(x - axis.coordinates[node]) < 1
                scale = scale * (1 + is_near * (boundary.condition not in _NO_IMAGE))
        return _Emitters(points, source.delays[0, kept], scale * source.weights[0, kept])

    def _of_beam(
        self, beam: _Emitters, tones: Mapping[float, _Emitters], frequency: float
    ) -> Iterator[Steepening]:
        start, at_source = beam.points.mean(axis=0), self._at(self.grid.nearest_nodes(beam.points))
        speed, own = at_source["vp"].mean(), (at_source["vp"] * at_source.density).mean()
        for direction in _directions(beam.points, speed * beam.delays):
            along = self._ray(start, direction, speed)
            places = start + along[:, None] * direction
            medium = self._at(self.grid.nearest_nodes(places))
            amplitude = sum(_amplitude(tone, f, speed, places) for f, tone in tones.items())
            transmission = 2 / (1 + own / (medium["vp"] * medium.density))
            yield _steepening(medium, along, transmission * amplitude, frequency)

    def _at(self, nodes: Array) -> Material:
        return self.material.map(lambda values: take(values, nodes).astype(float))

    def _ray(self, start: Array, direction: Array, speed: float) -> Array:
        """Return distances up to where the wave leaves the grid, or the run ends."""
        length = speed * self.duration
        for axis, x, step in zip(self.grid.axes, start, direction, strict=True):
            ahead, behind = (
                b.condition == "absorbing" for b in axis.boundaries[:: -1 if step > 0 else 1]
            )
            if abs(step) > 1e-6 and (ahead or behind):
                way = abs((axis.end if step > 0 else axis.origin) - x)
                length = min(length, (way + (not ahead) * (axis.end - axis.origin)) / abs(step))
        return np.linspace(0, length, _PLACES)


def _amplitude(emitters: _Emitters, frequency: float, speed: float, places: Array) -> Array:
    k, r = 2 * np.pi * frequency / speed, np.linalg.norm(places[:, None] - emitters.points, axis=-1)
    spreading = (2 * np.pi * np.maximum(r, 1 / k) / k) ** ((1 - places.shape[1]) / 2)
    green = spreading * np.exp(-1j * k * (r + speed * emitters.delays)) / (2 * k)
    return np.asarray(np.abs(green @ emitters.strengths))


def _steepening(medium: Material, along: Array, amplitude: Array, frequency: float) -> Steepening:
    """The medium, and the amplitude of the lossless linear wave, are those at these distances."""
    step, n = along[1] - along[0], nonlinearity.parameter(medium)
    first, second, last = (  # α for each step, in nepers
        np.pi * f * medium.inverse_q_at("vp", f) / medium["vp"] * step
        for f in frequency * np.array([1, 2, MOST_HARMONICS])
    )
    gained = np.pi * frequency * n / medium["vp"] * step * amplitude * np.exp(-first.cumsum())
    lost = np.cumsum(second - first)
    sigma = np.tril(np.exp(-np.abs(lost[:, None] - lost)), -1) @ gained
    is_shock = (sigma >= 1) & (MOST_HARMONICS * gained > last)
    return Steepening(float(sigma.max()), float(along.min(initial=np.inf, where=is_shock)))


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
