"""Chooses the standard linear solids of a lossy medium."""

from dataclasses import replace

import numpy as np

from wavesim.errors import ScenarioError
from wavesim.physics.attenuation import Solids
from wavesim.physics.material import Material
from wavesim.plan.grid.accuracy import Accuracy
from wavesim.quantities import plural, quantity

_NARROWEST, _WIDEST = 1.4, 100  # a band's top over its bottom
_TABULATED = 33  # losses


def with_solids(material: Material, accuracy: Accuracy, reference: float | None) -> Material:
    """They are fitted over the band of all the waves that the scenario makes."""
    losses = [each for each in (material.p_loss, material.s_loss) if each.any()]
    if not losses:
        return material
    least = min(float(each.min(initial=1, where=each > 0)) for each in losses)
    most = max(float(each.max()) for each in losses)
    spectra, shortest = accuracy.spectra.values(), accuracy.slowest / (4 * accuracy.grid.coarsest)
    top = max((each.highest for each in spectra), default=shortest)
    bottom = max(min((each.lowest for each in spectra), default=0), top / _WIDEST)
    widen = max(_NARROWEST * bottom / top, 1) ** 0.5
    band = bottom / widen, top * widen
    centre = float(np.mean([each.centre for each in spectra] or [top]))

    tabulated = np.unique(np.linspace(least, most, _TABULATED))
    if solids := Solids.fit(band, reference or float(f"{centre:.3g}"), tabulated):
        return replace(material, solids=solids)
    raise ScenarioError(
        f"medium: a Q of {1 / most:.3g} cannot be held constant from {_hertz(band)}; "
        "raise the lowest Q, or narrow the wavelets' band"
    )


def facts(solids: Solids | None) -> dict[str, str]:
    if not solids:
        return {}
    return {
        "attenuation": f"{plural(len(solids.rates), 'standard linear solid')}, within "
        f"{solids.error:.1%} of constant Q from {_hertz(solids.band)}; "
        f"speeds hold at {quantity(solids.reference, 'Hz')}"
    }


def _hertz(band: tuple[float, float]) -> str:
    return " to ".join(quantity(each, "Hz", 3) for each in band)
