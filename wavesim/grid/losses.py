"""Chooses the relaxation mechanisms for a model's losses, over the band of its waves."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.physics import power_law
from wavesim.physics.attenuation import Band, Relaxation
from wavesim.physics.equations.base import Material
from wavesim.physics.wavelets import Spectrum
from wavesim.quantities import plural, quantity
from wavesim.solver.plan import Choices

_NARROWEST, _WIDEST = 1.4, 100  # the band of the fit, as its top over its bottom
_TABULATED = 33  # losses at which the relaxation strengths are fitted


def band_of(
    spectra: Sequence[Spectrum], default: float, least_top: float = 0
) -> tuple[Band, float]:
    """Return the band to fit, and its centre. Without any spectrum, its top is the `default`."""
    top = max(max((s.highest for s in spectra), default=default), least_top)
    bottom = max(min((s.lowest for s in spectra), default=0), top / _WIDEST)
    widen = max(_NARROWEST * bottom / top, 1) ** 0.5
    centre = np.mean([s.centre for s in spectra] or [top])
    return (bottom / widen, top * widen), float(f"{centre:.3g}")


def relaxation(
    materials: Sequence[Material], band: Band, reference: float, choices: Choices
) -> Relaxation | None:
    """Return None for a lossless model. A resumed run keeps the mechanisms that it began with."""
    if not (losses := _losses(materials)):
        return None
    is_constant = set(losses) == {1}
    if stored := choices.get("relaxation"):
        kept = tuple(stored["band"]), stored["reference"], np.array(stored["frequencies"])
        return (
            Relaxation.of(*kept, losses[1]) if is_constant else power_law.relaxation(*kept, losses)
        )
    if is_constant:
        fit = Relaxation.fit(band, reference, losses[1])
    else:
        fit = power_law.fit(band, reference, losses)
    if not fit:
        most = max(v[-1] * f ** (power - 1) for power, v in losses.items() for f in band)
        what = "cannot be held constant" if is_constant else "is too low for a power law"
        raise ScenarioError(
            f"medium: a Q of {1 / most:.3g} {what} from {_describe_band(band)}; "
            "raise the lowest Q, or narrow the wavelets' band"
        )
    choices["relaxation"] = {
        "band": band,
        "reference": fit.reference,
        "frequencies": fit.frequencies.tolist(),
    }
    return fit


def describe(fit: Relaxation) -> str:
    law = "constant Q" if set(fit.tables) == {1} else "the power law"
    return (
        f"{plural(len(fit.frequencies), 'relaxation mechanism')}, within {fit.error:.1%} of "
        f"{law} from {_describe_band(fit.band)}; speeds hold at {quantity(fit.reference, 'Hz')}"
    )


def _losses(materials: Sequence[Material]) -> dict[float, Array]:
    """Return values that span the model's losses, for each power of frequency."""
    ends = defaultdict(list)
    for material in materials:
        for speed, loss in material.inverse_q.items():
            for power in np.unique(material.power(speed)).tolist():
                if (is_own := (loss > 0) & (material.power(speed) == power)).any():
                    ends[power].append(float(loss.min(initial=np.inf, where=is_own)))
                    ends[power].append(float(loss.max(initial=0, where=is_own)))
    return {p: np.unique(np.linspace(min(e), max(e), _TABULATED)) for p, e in sorted(ends.items())}


def _describe_band(band: Band) -> str:
    return " to ".join(quantity(frequency, "Hz", 3) for frequency in band)
