"""Numerical dispersion: the phase errors of the stencil and of leapfrog time stepping.

An error *per period* is in radians for each period of travel at the spectrum's centre frequency,
as a root mean square over the spectrum. While a phase error is small, it is also the relative L2
misfit of a trace. `cell_time` is the time in which a wave crosses the widest cell.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array
from wavesim.physics.boundaries import keeps_cfl_limit
from wavesim.physics.grid import Grid
from wavesim.physics.interpolation import KAISER_BETA, RADIUS, windowed_sinc
from wavesim.physics.stencils import BANDS, Stencil
from wavesim.physics.wavelets import Spectrum

_STEP_ERROR = 1e-3  # per period, that an uncorrected time step may add
_NEGLIGIBLE = 3e-6  # per period; below it the Taylor weights are kept
_UNRESOLVED = 2.0  # radians per cell at the centre of a band, such as in a pocket of air
_BINS = 48  # of a spectrum
# The measured error in the speed of waves along a surface is a k^b, for k in radians per cell.
# These are (a, b) for Rayleigh waves on a free boundary, for those on a cut surface or a boundary
# at order 2, and for waves that an interface guides. A closure that is not fitted to Rayleigh waves
# has three times the error.
_SURFACE_ERRORS = {"boundary": (2.5e-3, 4), "cut": (4e-3, 2), "interface": (4e-2, 2.25)}
# Reflections from a solid's SBP closure err by about a k^b, with k that of the S waves. As
# measured, a is 0.04 to 0.29 at orders 4 to 16, for free and rigid boundaries, forces and moments.
_CLOSURE_ERROR = 0.2, 4
_WAVENUMBERS = np.linspace(0, np.pi, 257)  # in radians per cell


class Paths(NamedTuple):
    """Straight paths that stand for those of an output's waves."""

    speed: float
    times: Array  # of travel
    directions: Array  # unit vectors, as (path, direction, axis); a path's errors are averaged
    inverse_q: float = 0.0
    surface: str | None = None  # along which they run; see _SURFACE_ERRORS
    ends: Array | None = None  # as (path, source or receiver, axis), if both sample the nodes
    projected: float = 0.0  # the share of the speed that a tilted fluid takes through the nodes
    meets_closure: bool = False  # whether they end on a solid's free or rigid boundary


def grid_error(spectrum: Spectrum, stencil: Stencil, cell_time: float) -> float:
    wavenumber = 2 * np.pi * spectrum.frequency * cell_time
    return _per_period(spectrum, _speed_error(stencil, np.clip(wavenumber, 1e-3, np.pi)))


def step_error(spectrum: Spectrum, dt: float) -> float:
    """Return the error of leapfrog, which makes waves too fast by (ω dt)² / 24."""
    return _per_period(spectrum, (2 * np.pi * spectrum.frequency * dt) ** 2 / 24)


def accurate_dt(spectrum: Spectrum, stencil: Stencil, cell_time: float) -> float:
    """Return the longest step whose error per period is small, or no larger than the grid's own.

    The faint tail above the band is left out, since the grid's error there can be any size.
    """
    spectrum = spectrum.below(spectrum.highest)
    allowed = max(_STEP_ERROR, grid_error(spectrum, stencil, cell_time))
    return math.sqrt(allowed / step_error(spectrum, 1.0))


def optimized(grid: Grid, spectra: Sequence[Spectrum], cell_times: Array) -> Stencil:
    """Of the weights that suit a grid's surfaces, return those with least error for these waves."""
    stencil = grid.stencil
    has_closure = stencil.order > 2 and any(b.solid for a in grid.axes for b in a.boundaries)
    options, squares = _options(
        stencil.order, stencil.staggered, grid.surfaces == "sharp", has_closure
    )
    power = np.zeros(len(_WAVENUMBERS))  # of the phase error per period, for a unit error of speed
    for spectrum in spectra:
        cosines = np.cos(np.linspace(0, 1.2, 4))[:, None, None]
        is_resolved = 2 * np.pi * spectrum.centre * cell_times < _UNRESOLVED
        times = cell_times[is_resolved] if is_resolved.any() else cell_times
        wavenumber = 2 * np.pi * spectrum.frequency * times[:, None] * cosines
        weight = (
            spectrum.power * (2 * np.pi * spectrum.frequency / spectrum.centre * cosines**2) ** 2
        )
        index = np.rint(np.minimum(wavenumber, np.pi) / _WAVENUMBERS[1]).astype(int)
        weight = np.broadcast_to(weight / index[..., 0].size, index.shape)
        is_carried = index < 0.85 * len(power)  # no weights help beyond that
        power += np.bincount(index[is_carried], weight[is_carried], len(power))
    errors = np.sqrt((squares * power).sum(axis=1))
    return options[int(errors.argmin()) if errors[0] > _NEGLIGIBLE else 0]


def misfit(spectrum: Spectrum, grid: Grid, paths: Paths, dt: float) -> float:
    """Predict that of the worst path. `dt` is zero if the time step causes none.

    Interpolation at the two ends counts too; on average over a cell, unless they are given.
    """
    omega = 2 * np.pi * spectrum.frequency
    spacings = np.array([axis.spacing for axis in grid.axes])
    along = paths.directions[..., None, :]
    wavenumber = omega[:, None] / paths.speed * along * spacings  # (path, direction, ω, axis)
    errors = np.interp(np.abs(wavenumber), _WAVENUMBERS, _speed_errors(grid.stencil))
    if paths.projected:
        added = np.interp(np.abs(wavenumber), _WAVENUMBERS, _projection_errors(grid.stencil))
        errors = errors + np.copysign(paths.projected * added, errors)
    slowness = (errors * along**2).sum(axis=-1) - (omega * dt) ** 2 / 24
    if paths.surface:
        kind = "cut" if (paths.surface, grid.stencil.order) == ("boundary", 2) else paths.surface
        factor, power = _SURFACE_ERRORS[kind]
        factor *= 3 if kind == "boundary" and not grid.stencil.fits_rayleigh_waves else 1
        slowness = np.abs(slowness) + factor * (omega / paths.speed * grid.coarsest) ** power
    phase = omega * paths.times[:, None, None]
    if paths.ends is None:
        at_ends = 2 * np.interp(np.abs(wavenumber), _WAVENUMBERS, _sinc_errors()).sum(axis=-1)
        lost = (phase * slowness) ** 2 + at_ends
    else:
        cells = (paths.ends - [axis.origin for axis in grid.axes]) / spacings
        source, receiver = (_sinc_response(wavenumber, cells[:, k, None, None]) for k in (0, 1))
        lost = np.abs((source.conj() * receiver).prod(axis=-1) - 1 - 1j * phase * slowness) ** 2
    if paths.meets_closure and grid.stencil.order > 2:
        factor, power = _CLOSURE_ERROR
        lost = lost + (factor * (omega / paths.speed * grid.coarsest) ** power) ** 2
    lost = np.where(np.abs(wavenumber).max(axis=-1) < np.pi, np.minimum(lost, 2), 1)
    kept = spectrum.power * np.exp(-np.minimum(phase * paths.inverse_q, 50))
    return math.sqrt(((kept * lost).mean(axis=1).sum(axis=-1) / kept[:, 0].sum(axis=-1)).max())


def binned(spectrum: Spectrum) -> Spectrum:
    """Return a spectrum with few frequencies, each at the centre of its bin's power."""
    index = np.minimum(spectrum.frequency / (spectrum.top(1e-9) or 1) * _BINS, _BINS).astype(int)
    power, moment = (np.bincount(index, spectrum.power * w) for w in (1, spectrum.frequency))
    return replace(spectrum, frequency=moment[power > 0] / power[power > 0], power=power[power > 0])


@functools.cache
def _options(
    order: int, staggered: bool, is_masked: bool, has_closure: bool
) -> tuple[list[Stencil], Array]:
    options = [Stencil(order, staggered, band, True) for band in (0.0, *BANDS[order])]
    options = [option for option in options if not is_masked or option.can_be_masked]
    options = [option for option in options if not has_closure or keeps_cfl_limit(option)]
    options = options or [Stencil(order, staggered)]
    return options, np.square([_speed_errors(option) for option in options])


@functools.cache
def _speed_errors(stencil: Stencil) -> Array:
    return _speed_error(stencil, np.maximum(_WAVENUMBERS, 1e-3))


@functools.cache
def _projection_errors(stencil: Stencil) -> Array:
    """Return by how much an interpolated centred derivative differs from the staggered one."""
    k = np.maximum(_WAVENUMBERS, 1e-3)
    projected = stencil.midpoint_response(k) * stencil.centred_wavenumber(k)
    return np.asarray(np.abs(projected - stencil.modified_wavenumber(k)) / k)


@functools.cache
def _sinc_errors() -> Array:
    """Return the mean squared error of a point between the nodes."""
    response = _sinc_response(_WAVENUMBERS[:, None], np.arange(0.5, 8) / 8)
    return np.asarray(np.mean(np.abs(response - 1) ** 2, axis=1))


def _sinc_response(wavenumber: Array, cell: Array) -> Array:
    """Return what interpolation to a place makes of exp(-ikx), over its true value."""
    distance = np.arange(1 - RADIUS, RADIUS + 1) - (cell % 1)[..., None]
    waves = np.exp(-1j * wavenumber[..., None] * distance)
    return np.asarray((waves * windowed_sinc(distance, RADIUS, KAISER_BETA)).sum(axis=-1))


def _speed_error(stencil: Stencil, wavenumber: Array) -> Array:
    return np.asarray(1 - stencil.modified_wavenumber(wavenumber) / wavenumber)


def _per_period(spectrum: Spectrum, speed_error: Array) -> float:
    phase = 2 * np.pi * spectrum.frequency / spectrum.centre * speed_error
    return math.sqrt(spectrum.power @ phase**2)
