"""Nearly constant Q, by standard linear solids side by side.

    M(ω) = Mᵤ - Σ ΔMₗ ωₗ / (ωₗ + iω)          loss = 1/Q = Im M / Re M

The rates ωₗ are the same everywhere. Each node has its own ΔMₗ, from the least-squares problem
of Emmerich and Korn (Geophysics 52, 1987), so that the fit holds at low Q too.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Array
from wavesim.physics.terms import Coefficient, Sum, Update, Value, term, total

TOLERANCE = 0.02  # in Q, anywhere in the band
MOST_SOLIDS = 8


@dataclass(frozen=True)
class Solids:
    band: tuple[float, float]  # in hertz
    reference: float  # the frequency at which speeds are given
    rates: Array
    losses: Array  # rising: those at which the fit is tabulated
    shares: Array  # ΔMₗ / Mᵤ, as (loss, solid)
    error: float

    @classmethod
    def fit(cls, band: tuple[float, float], reference: float, losses: Array) -> "Solids | None":
        """The fewest that will do, if any."""
        for count in range(1, MOST_SOLIDS + 1):
            best = min(_candidates(count, band, losses[[0, -1]]), key=lambda pair: pair[0])[1]
            shares, error = _fit(best, band, losses)
            if error <= TOLERANCE:
                return cls(band, reference, best, losses, shares, error)
        return None

    def unrelaxed(self, modulus: Array, loss: Array) -> Array:
        """From ρ c² at the reference frequency.

        Outside the band the solids are no guide, so constant Q carries the speed to its middle.
        """
        low, high = self.band
        anchor = self.reference if low <= self.reference <= high else np.sqrt(low * high)
        relative = _relative_modulus(self.rates, self.shares, 2 * np.pi * np.array([anchor]))[:, 0]
        carried = (anchor / self.reference) ** (2 / np.pi * np.arctan(self.losses))
        stiffening = carried * (relative**-0.5).real ** 2 - 1
        return np.asarray(modulus * (1 + self._at(loss, stiffening)))

    def defects(self, unrelaxed: Array, loss: Array) -> list[Array]:
        return [unrelaxed * self._at(loss, shares) for shares in self.shares.T]

    def _at(self, loss: Array, table: Array) -> Array:
        """For tables that are nearly in proportion to the loss."""
        return np.asarray(loss * np.interp(loss, self.losses, table / self.losses), loss.dtype)


def relaxing(field: str, response: Callable[[str], Sum], solids: int) -> list[Update]:
    """A stress grows by its `response` to the strain rate, and by a memory for each solid.

    `response` takes the suffix of the moduli: none for the stress, or the number of a solid.
    """
    memories = {str(k): f"{field}_relaxing{k}" for k in range(solids)}
    remembered = total(term(Value(name)) for name in (field, *memories.values()))
    return [
        Update(field, remembered + response("")),
        *(
            Update(name, Coefficient(f"retention{k}") * term(Value(name)) - response(k))
            for k, name in memories.items()
        ),
    ]


def stepped(moduli: list[Array], rates: Array, dt: float) -> dict[str, Array]:
    """The moduli of `relaxing` by suffix, from Mᵤ and each ΔMₗ, under the trapezoid rule."""
    (unrelaxed, *defects), gains = moduli, _gains(rates, dt)
    return {
        "": unrelaxed - sum(g * defect for g, defect in zip(gains, defects, strict=True)),
        **{str(k): 2 * g * (1 - g) * defects[k] for k, g in enumerate(gains)},
    }


def retentions(rates: Array, dt: float) -> dict[str, Array]:
    return {f"retention{k}": np.array(1 - 2 * g) for k, g in enumerate(_gains(rates, dt))}


def _gains(rates: Array, dt: float) -> list[float]:
    return [float(rate * dt / (2 + rate * dt)) for rate in rates]


def _candidates(
    count: int, band: tuple[float, float], losses: Array
) -> Iterator[tuple[float, Array]]:
    """Rates evenly spread in their logarithm, over about the band, each set with its error."""
    middle, ratio = 2 * np.pi * np.sqrt(band[0] * band[1]), band[1] / band[0]
    for margin, shift in itertools.product(np.geomspace(0.4, 8, 16), np.linspace(0, 1.5, 4)):
        spread = (ratio * margin) ** ((np.arange(count) - (count - 1) / 2) / max(count - 1, 1))
        rates = middle * spread * np.exp(shift * np.arctan(losses.mean()))
        yield _fit(rates, band, losses)[1], rates


def _fit(rates: Array, band: tuple[float, float], losses: Array) -> tuple[Array, float]:
    """The shares, and the largest error in Q. Solids that would give energy do not count."""
    omega = 2 * np.pi * np.geomspace(*band, 48)
    terms = rates / (rates + 1j * omega[:, None])
    shares = np.linalg.pinv(terms.real - terms.imag / losses[:, None, None]).sum(axis=2)
    modulus = _relative_modulus(rates, shares, omega)
    error = float(np.abs(modulus.real / modulus.imag * losses[:, None] - 1).max())
    return shares, error if shares.min() >= 0 and shares.sum(axis=1).max() < 1 else np.inf


def _relative_modulus(rates: Array, shares: Array, omega: Array) -> Array:
    """M / Mᵤ, as (loss, frequency)."""
    return np.asarray(1 - shares @ (rates[:, None] / (rates[:, None] + 1j * omega)))
