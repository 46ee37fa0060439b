"""The wave equations, one to a file. A new one needs only its file and an entry here."""

from collections.abc import Collection

from wavesim.physics.equations.acoustic import Acoustic
from wavesim.physics.equations.anisotropic import Anisotropic
from wavesim.physics.equations.base import Equation, Property
from wavesim.physics.equations.elastic import Elastic
from wavesim.physics.equations.pseudo_acoustic import PseudoAcoustic
from wavesim.physics.equations.scalar import Scalar

__all__ = ["EQUATIONS", "Equation", "all_properties", "make_equation"]

# By the value of medium.equation. The first is the default.
EQUATIONS: dict[str, Equation] = {"scalar": Scalar(), "acoustic": Acoustic(), "elastic": Elastic()}
# These take the place of those if a scenario names a property that only they have.
_VARIANTS: dict[str, Equation] = {"acoustic": PseudoAcoustic(), "elastic": Anisotropic()}


def all_properties(name: str) -> list[Property]:
    return _VARIANTS.get(name, EQUATIONS[name]).all_properties


def make_equation(name: str, named: Collection[str], needs: Collection[str]) -> Equation:
    """Return the simplest form of an equation that has all the properties `named`."""
    plain = EQUATIONS[name]
    others = {p.key for p in all_properties(name)} - {p.key for p in plain.all_properties}
    return type(plain if others.isdisjoint(named) else _VARIANTS[name])(named, needs)
