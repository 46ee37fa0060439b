"""Attenuation, by a generalised standard linear solid with a few relaxation mechanisms.

    M(ω) = Mᵤ - Σ ΔMₗ ωₗ / (ωₗ + iω)          1/Q = Im M / Re M

Mᵤ is the unrelaxed modulus. The relaxation frequencies ωₗ are the same everywhere. Each node has
its own relaxation strengths ΔMₗ. For a constant Q they come from the least-squares problem of
Emmerich and Korn (Geophysics 52, 1987), which holds at low Q too. power_law.py fits other laws.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array
from wavesim.distributed import as_array
from wavesim.physics.terms import Coefficient, Expression, Field, Update, total

TOLERANCE = 0.02  # of Q, anywhere in the band
MOST_MECHANISMS = 8

Band = tuple[float, float]  # in hertz


class Strengths(NamedTuple):
    """The fit for one power of frequency, tabulated over the model's range of losses."""

    losses: Array  # ascending; 1/Q if that is constant
    relaxing: Array  # ΔMₗ / Mᵤ, as (loss, mechanism)
    stiffening: Array  # Mᵤ / ρc² - 1, for the speed c at the reference frequency


@dataclass(frozen=True)
class Relaxation:
    band: Band  # of the fit
    reference: float  # the frequency at which the medium's speeds hold, in hertz
    frequencies: Array  # ωₗ, in radians a second
    tables: Mapping[float, Strengths]  # by the power of frequency in α; one for a constant Q
    error: float  # the largest relative error of Q

    @classmethod
    def of(cls, band: Band, reference: float, frequencies: Array, inverse_q: Array) -> "Relaxation":
        """Fit these mechanisms to constant values of Q.

        They are valid only within the band. From a reference outside it, the speed is first
        carried to the middle of the band by the dispersion law of constant Q.
        """
        strengths, error = _fit(frequencies, band, inverse_q)
        anchor = reference if band[0] <= reference <= band[1] else np.sqrt(band[0] * band[1])
        relative = relative_modulus(frequencies, strengths, 2 * np.pi * np.array([anchor]))[:, 0]
        carried = (anchor / reference) ** (2 / np.pi * np.arctan(inverse_q))
        table = Strengths(inverse_q, strengths, carried * (relative**-0.5).real ** 2 - 1)
        return cls(band, reference, frequencies, {1.0: table}, error)

    @classmethod
    def fit(cls, band: Band, reference: float, inverse_q: Array) -> "Relaxation | None":
        """Return the fewest mechanisms that meet the tolerance, or None if too many are needed."""
        for count in range(1, MOST_MECHANISMS + 1):
            best = min(_candidates(count, band, inverse_q[[0, -1]]), key=lambda pair: pair[0])[1]
            if (relaxation := cls.of(band, reference, best, inverse_q)).error <= TOLERANCE:
                return relaxation
        return None

    @property
    def most_relaxed(self) -> float:
        """The largest share of an unrelaxed modulus that all mechanisms together take."""
        return max(float(table.relaxing.sum(axis=1).max()) for table in self.tables.values())

    def unrelaxed(self, modulus: Array, loss: Array, power: Array) -> Array:
        """Return Mᵤ, given ρ c² at the reference frequency."""
        return as_array(modulus * (1 + self._interpolate(loss, power, None)))

    def moduli(self, modulus: Array, loss: Array, power: Array) -> list[Array]:
        """Return Mᵤ and then each ΔMₗ, given ρ c² at the reference frequency."""
        unrelaxed, mechanisms = self.unrelaxed(modulus, loss, power), range(len(self.frequencies))
        return [unrelaxed, *(unrelaxed * self._interpolate(loss, power, k) for k in mechanisms)]

    def _interpolate(self, loss: Array, power: Array, mechanism: int | None) -> Array:
        """Interpolate a strength, or else the stiffening, over the loss.

        That ratio is nearly constant, and keeps zero loss exactly zero.
        """
        ratio = np.zeros(())
        for own, table in self.tables.items():
            column = table.stiffening if mechanism is None else table.relaxing[:, mechanism]
            ratio = np.where(
                power == own, np.interp(loss, table.losses, column / table.losses), ratio
            )
        return as_array(loss * ratio).astype(loss.dtype, copy=False)


def viscoelastic_updates(
    stress: Field, hooke: Callable[[str], Expression], count: int
) -> list[Update]:
    """Return the updates of a stress and of its memory variables, one for each mechanism.

    `hooke(suffix)` gives Hooke's law for one step, with the moduli whose names end in the suffix.
    That is "" for the stress itself, and the mechanism's number for a memory variable.
    """
    memory = {str(k): replace(stress, name=f"{stress.name}_relaxing{k}") for k in range(count)}
    return [
        Update(stress, total([stress, *memory.values()]) + hooke("")),
        *(Update(r, Coefficient(f"decay{k}", None) * r - hooke(k)) for k, r in memory.items()),
    ]


def discrete_moduli(moduli: list[Array], frequencies: Array, dt: float) -> dict[str, Array]:
    """Turn Mᵤ and each ΔMₗ into the moduli of `viscoelastic_updates`, by the trapezoidal rule."""
    (unrelaxed, *strengths), gains = moduli, _gains(frequencies, dt)
    return {
        "": unrelaxed - sum(g * strength for g, strength in zip(gains, strengths, strict=True)),
        **{str(k): 2 * g * (1 - g) * strengths[k] for k, g in enumerate(gains)},
    }


def decay_factors(frequencies: Array, dt: float) -> dict[str, Array]:
    return {f"decay{k}": np.array(1 - 2 * g) for k, g in enumerate(_gains(frequencies, dt))}


def _gains(frequencies: Array, dt: float) -> list[float]:
    return [float(omega * dt / (2 + omega * dt)) for omega in frequencies]


def _candidates(count: int, band: Band, inverse_q: Array) -> Iterator[tuple[float, Array]]:
    """Yield sets of log-spaced relaxation frequencies around the band, each after its error."""
    middle, ratio = 2 * np.pi * np.sqrt(band[0] * band[1]), band[1] / band[0]
    for margin, shift in itertools.product(np.geomspace(0.4, 8, 16), np.linspace(0, 1.5, 4)):
        spread = (ratio * margin) ** ((np.arange(count) - (count - 1) / 2) / max(count - 1, 1))
        frequencies = middle * spread * np.exp(shift * np.arctan(inverse_q.mean()))
        yield _fit(frequencies, band, inverse_q)[1], frequencies


def _fit(frequencies: Array, band: Band, inverse_q: Array) -> tuple[Array, float]:
    """Return the strengths and the error of Q, which is infinite unless the solid is passive."""
    omega = 2 * np.pi * np.geomspace(*band, 48)
    terms = frequencies / (frequencies + 1j * omega[:, None])
    strengths = np.linalg.pinv(terms.real - terms.imag / inverse_q[:, None, None]).sum(axis=2)
    modulus = relative_modulus(frequencies, strengths, omega)
    error = float(np.abs(modulus.real / modulus.imag * inverse_q[:, None] - 1).max())
    passive = strengths.min() >= 0 and strengths.sum(axis=1).max() < 1
    return strengths, error if passive else np.inf


def relative_modulus(frequencies: Array, strengths: Array, omega: Array) -> Array:
    """Return M / Mᵤ, as (1/Q, ω)."""
    return np.asarray(1 - strengths @ (frequencies[:, None] / (frequencies[:, None] + 1j * omega)))
