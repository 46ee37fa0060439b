"""Fits relaxation mechanisms to absorption that rises as a power of frequency, α = α₀ f^y.

Causality then fixes the dispersion, by the Kramers-Kronig relations:

    1 / c(ω) - 1 / c(ω₀) = tan(πy/2) (α(ω) / ω - α(ω₀) / ω₀)

So the whole complex modulus is known, and it is linear in Mᵤ and in the ΔMₗ of attenuation.py.
These are fitted by non-negative least squares, which keeps the medium passive.

A *loss* is 1/Q if y = 1. Otherwise it is α c / (π f) at one hertz, which is about 1/Q there.
"""

import itertools
import math
from collections.abc import Mapping

import numpy as np

from wavesim.arrays import Array
from wavesim.physics.attenuation import TOLERANCE, Band, Relaxation, Strengths, relative_modulus

_MOST_MECHANISMS = 10
_MOST_RELAXED = 0.95  # of the unrelaxed modulus
_DISPERSION_WEIGHT = 0.3  # of an error in the real wavenumber, against one in α
_VISCOUS_DISPERSION = 100


def relaxation(
    band: Band, reference: float, frequencies: Array, losses: Mapping[float, Array]
) -> Relaxation:
    """Tabulate the strengths of these mechanisms. `losses` are ascending, and by the power."""
    tables, errors = {}, []
    for power, values in losses.items():
        fits = [_fit(band, reference, frequencies, power, loss) for loss in values.tolist()]
        strengths, stiffening, error = map(np.array, zip(*fits, strict=True))
        tables[power] = Strengths(values, strengths, stiffening)
        errors.append(error.max())
    return Relaxation(band, reference, frequencies, tables, float(max(errors)))


def fit(band: Band, reference: float, losses: Mapping[float, Array]) -> Relaxation | None:
    """Return the fewest mechanisms that meet the tolerance, or None if too many are needed.

    Of those it takes the ones that stiffen the medium least, which allow the longest time step.
    """
    extremes = {power: np.unique(values[[0, -1]]) for power, values in losses.items()}
    lows, highs = band[0] * np.geomspace(1 / 16, 4, 7), band[1] * np.geomspace(1 / 4, 16, 7)
    for count in range(1, _MOST_MECHANISMS + 1):
        spreads = (
            np.geomspace(low, high, count) if count > 1 else np.sqrt([low * high])
            for low, high in itertools.product(lows, highs)
        )
        trials = (relaxation(band, reference, 2 * np.pi * spread, extremes) for spread in spreads)
        good = (trial for trial in trials if trial.error <= TOLERANCE)
        for trial in sorted(good, key=lambda trial: trial.most_relaxed):
            if (found := relaxation(band, reference, trial.frequencies, losses)).error <= TOLERANCE:
                return found
    return None


def slowness(frequency: Array, reference: float, power: float, loss: float) -> Array:
    """Return k c / ω, for the complex wavenumber k and the speed c at the reference frequency."""
    ratio = frequency / reference
    if power == 1:  # Kjartansson's constant Q
        angle = math.atan(loss)
        return np.asarray(ratio ** (-angle / np.pi) * (1 - 1j * math.tan(angle / 2)))
    rise = np.expm1((power - 1) * np.log(ratio))
    half = loss * reference ** (power - 1) / 2
    return np.asarray(1 + half * (math.tan(np.pi * power / 2) * rise - 1j * (1 + rise)))


def _fit(
    band: Band, reference: float, frequencies: Array, power: float, loss: float
) -> tuple[Array, float, float]:
    """Return ΔMₗ / Mᵤ, Mᵤ / ρc² - 1, and the largest error relative to α."""
    from scipy.optimize import nnls  # it is slow to load, and few runs need it

    f = np.r_[np.clip(reference, *band), np.geomspace(*band, 40)]
    wanted, omega = slowness(f, reference, power, loss), 2 * np.pi * f
    # An error of phase counts against α there or at the reference, whichever is larger. As y nears
    # two the law loses its dispersion, but a viscous medium has some, of second order in α.
    decay = -wanted.imag
    viscous = _VISCOUS_DISPERSION * max(power - 1, 0) ** 2 * decay**2
    scales = np.maximum(decay, decay[0]) / _DISPERSION_WEIGHT + viscous, decay
    # A change δM changes the slowness by -δM s³ / 2. The first column is the relaxed modulus.
    columns = np.c_[np.ones(len(f)), 1j * omega[:, None] / (frequencies + 1j * omega[:, None])]
    system = np.c_[columns, wanted**-2] * wanted[:, None] ** 3 / 2
    system = np.r_[system.real / scales[0][:, None], system.imag / scales[1][:, None]]
    moduli = nnls(system[:, :-1], system[:, -1], maxiter=50 * len(system))[0]
    strengths = moduli[1:] / moduli.sum()
    if not (strengths.sum() < _MOST_RELAXED and wanted.real.min() > 0):
        return strengths, 0.0, math.inf
    found = relative_modulus(frequencies, strengths, omega) ** -0.5
    ratio = wanted[0].real / found[0].real  # which makes the speed at the reference exact
    miss = found * ratio - wanted
    error = max(np.abs(miss.real / scales[0]).max(), np.abs(miss.imag / scales[1]).max())
    return strengths, ratio**-2 - 1, float(error)
