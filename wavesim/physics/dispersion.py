"""How far the grid and the time step put a wave out of phase.

Errors are in radians for each period of travel at the spectrum's centre, as a root mean square
over the spectrum. While small, that is also the relative L2 misfit that a trace gains.
"""

import math

import numpy as np

from wavesim.arrays import Array
from wavesim.physics.grid import Grid
from wavesim.physics.stencils import apparent_wavenumber
from wavesim.physics.wavelets import Spectrum

ACCURATE = 1e-3  # the error that an automatic time step may add
ROUGH = 0.01  # the error in speed, at the highest frequency, beyond which a grid is too coarse


def grid_error(spectrum: Spectrum, grid: Grid, cell_time: float) -> float:
    """`cell_time` is how long the slowest wave takes to cross the widest cell."""
    wavenumber = 2 * np.pi * spectrum.frequency * cell_time
    return _per_period(spectrum, _slowing(grid, np.clip(wavenumber, 1e-3, np.pi)))


def step_error(spectrum: Spectrum, dt: float) -> float:
    """Leapfrog makes waves too fast by (ω dt)² / 24."""
    return _per_period(spectrum, (2 * np.pi * spectrum.frequency * dt) ** 2 / 24)


def accurate_dt(spectrum: Spectrum, grid: Grid, cell_time: float) -> float:
    """The longest step whose error is negligible, or else no larger than the grid's own."""
    allowed = max(ACCURATE, grid_error(spectrum, grid, cell_time))
    return math.sqrt(allowed / step_error(spectrum, 1.0))


def points_needed(grid: Grid) -> float:
    """The fewest points per shortest wavelength that a stencil carries well."""
    wavenumber = np.linspace(0.01, np.pi, 1000)
    return float(2 * np.pi / wavenumber[_slowing(grid, wavenumber) < ROUGH][-1])


def _slowing(grid: Grid, wavenumber: Array) -> Array:
    return np.asarray(1 - apparent_wavenumber(grid, wavenumber) / wavenumber)


def _per_period(spectrum: Spectrum, speed_error: Array) -> float:
    phase = 2 * np.pi * spectrum.frequency / spectrum.centre * speed_error
    return math.sqrt(spectrum.power @ phase**2)
