"""What an equation declares, and the material that it is given."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from wavesim.arrays import Array
from wavesim.distributed import as_array
from wavesim.errors import ScenarioError
from wavesim.physics.attenuation import Relaxation
from wavesim.physics.grid import Grid
from wavesim.physics.terms import Coefficient, Position, Scheme


@dataclass(frozen=True)
class Property:
    """A key of [medium] and of its regions, and an array under /medium in the result."""

    name: str
    unit: str  # in SI, or "1"
    sign: Literal["positive", "non-negative", "any"]
    rule: str  # ends the message about a value of the wrong sign
    default: float | None = None  # None if the scenario must give it
    table: str = ""  # the key of the inner table in which a scenario gives it, if any

    @property
    def key(self) -> str:
        return self.table or self.name


@dataclass(frozen=True)
class QualityFactor:
    """An optional Q for the waves of one speed. The key `attenuation` may give it in decibels."""

    name: str
    speed: str
    attenuation: str


VP = Property("vp", "m/s", "positive", "speeds must be positive")
RHO = Property("rho", "kg/m^3", "positive", "densities must be positive")
B_OVER_A = Property("b_over_a", "1", "any", "it must be -2, which is linear, or more", -2.0)
QP = QualityFactor("qp", "vp", "attenuation")


@dataclass(frozen=True)
class Material:
    """The medium on the nodes. Its arrays broadcast to the grid, so a uniform one is one number."""

    properties: Mapping[str, Array]
    inverse_q: Mapping[str, Array]  # 1/Q, by the name of the speed; zero where there is no loss
    relaxation: Relaxation | None = None
    # By the speed too, if it is not one everywhere: the power of frequency in α. Q is then that at
    # one hertz; see power_law.py.
    powers: Mapping[str, Array] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Array:
        return self.properties[name]

    @property
    def density(self) -> Array:
        """ρ, or one under an equation that has none."""
        return self.properties.get("rho", np.ones([1] * self["vp"].ndim))

    @property
    def is_tilted(self) -> bool:
        return "coupling" in self.properties and bool(self["coupling"].any())

    @property
    def arrays(self) -> list[Array]:
        return [*self.properties.values(), *self.inverse_q.values(), *self.powers.values()]

    def map(self, function: Callable[..., Array], *others: "Material") -> "Material":
        """Apply a function to each array, together with the same array of the other materials."""
        both = (self, *others)
        return Material(
            {k: function(*(m.properties[k] for m in both)) for k in self.properties},
            {k: function(*(m.inverse_q[k] for m in both)) for k in self.inverse_q},
            self.relaxation,
            {k: function(*(m.powers[k] for m in both)) for k in self.powers},
        )

    def power(self, speed: str) -> Array:
        return self.powers.get(speed, np.ones((), self[speed].dtype))

    def inverse_q_at(self, speed: str, frequency: float) -> Array:
        return as_array(self.inverse_q[speed] * frequency ** (self.power(speed) - 1))

    @property
    def relaxation_frequencies(self) -> Array:
        return self.relaxation.frequencies if self.relaxation else np.empty(0)

    def moduli(self, speed: str) -> list[Array]:
        """Return ρ c² for a speed; with losses, the unrelaxed modulus and then each ΔM."""
        modulus = self.density * np.square(self[speed])
        if not self.relaxation:
            return [modulus]
        return self.relaxation.moduli(modulus, self.inverse_q[speed], self.power(speed))

    def unrelaxed(self) -> "Material":
        """Return the lossless material that has this one's speeds at infinite frequency."""
        if not self.relaxation:
            return self
        speeds = {
            c: np.sqrt(self.relaxation.unrelaxed(np.square(self[c]), inverse_q, self.power(c)))
            for c, inverse_q in self.inverse_q.items()
        }
        return Material({**self.properties, **speeds}, {})


class Tilt(NamedTuple):
    """What a tilted solid adds in cut cells, by position; see tilted.py."""

    coupling: Mapping[Position, Array]  # as in stiffness.Factors
    share: Mapping[Position, Array]
    normalising: Mapping[tuple[Position, Position], Array]  # to the first, from the second
    stiffening: Mapping[Position, Array]  # about what the couplings add to each modulus
    margin: Array  # by which lifting must raise those sums


class Transverse(NamedTuple):
    """What a transversely isotropic fluid adds in cut cells; see transverse_isotropy.py."""

    anellipticity: Array
    nmo_ratio: Mapping[Position, Array]
    is_projected: Mapping[str, Array]  # whether a velocity lies in it, and not in a thin body


class CellMedium(NamedTuple):
    """The medium in a list of cut cells. A list of moduli holds Mᵤ, and then each ΔM."""

    buoyancy: Mapping[str, Array]  # by axis
    normal: list[Array]  # from normal strains to stresses, as (cell, axis, axis) or (cell, 1, 1)
    shear: list[dict[Position, Array]]  # empty if there is no solid
    tilt: Tilt | None = None
    transverse: Transverse | None = None


EnergyTerms = Iterator[tuple[str, Any]]  # each a position, and an energy density there


class CellMean(Protocol):
    def __call__(self, array: str, axes: str, component: str = "") -> Any:
        """Return a field's or a coefficient's mean over each cell and the next along these axes.

        The value has the arithmetic of an array; see codegen/energy.py.
        """


class SpeedBounds(NamedTuple):
    """Bounds on the phase speeds at each node, over all directions."""

    fastest_p: Array  # sets the CFL limit and the strength of the PML
    slowest_p: Array
    slowest_s: Array  # zero in a fluid


class Equation(ABC):
    """A wave equation. The scenario's keys, the kernels and the stored medium follow from it."""

    properties: tuple[Property, ...]
    options: tuple[tuple[Property, ...], ...] = ()  # groups that cost nothing unless one is named
    quality_factors: tuple[QualityFactor, ...] = ()
    staggered = True  # whether it is a first-order system on a staggered grid
    is_isotropic = True
    averages = False  # whether regions act within cells, for which it needs `cut_coefficients`

    def __init__(self, named: Collection[str] = (), needs: Collection[str] = ()) -> None:
        """Take on the options that a scenario has `named`.

        It `needs` the fields and exposures that it records, sets or drives. The scheme may leave
        out any other that has a cost.
        """
        chosen = (group for group in self.options if any(p.key in named for p in group))
        self.properties += tuple(dict.fromkeys(p for group in chosen for p in group))
        self.is_nonlinear, self.needs = B_OVER_A in self.properties, needs

    @property
    def all_properties(self) -> list[Property]:
        return list(dict.fromkeys(itertools.chain(self.properties, *self.options)))

    @property
    def is_pseudo_acoustic(self) -> bool:
        return not self.is_isotropic and all(p.name != "vs" for p in self.properties)

    @abstractmethod
    def scheme(self, grid: Grid, mechanisms: int) -> Scheme:
        """Discretise the equation, with that many relaxation mechanisms.

        Lengths are in units of the finest spacing h, so the coefficients carry dt / h.
        """

    @abstractmethod
    def coefficients(self, grid: Grid, material: Material, dt: float) -> dict[str, Array]:
        """Return the arrays that the scheme names."""

    def cut_coefficients(
        self, grid: Grid, medium: CellMedium, frequencies: Array, dt: float
    ) -> dict[Coefficient, Array]:
        """Return the values in cut cells; for an InverseMean, that of the inverse."""
        raise ScenarioError("medium.equation: this one has no voids, rigid bodies or walls")

    def speeds(self, material: Material) -> SpeedBounds:
        """Return the speed bounds. This default is for an isotropic fluid."""
        vp = material["vp"]
        return SpeedBounds(vp, vp, np.zeros([1] * vp.ndim, vp.dtype))

    def derived(self, grid: Grid, values: Mapping[str, Array]) -> dict[str, Array]:
        """Return what follows from the properties. The material keeps all of it but the masks."""
        return {}

    def unrelaxed(self, material: Material) -> Material:
        """Return the lossless material whose speed bounds are those at infinite frequency."""
        return material.unrelaxed()

    def for_stability(self, material: Material) -> tuple["Equation", Material]:
        """Return the equation and the lossless material whose CFL limit stands for this one's."""
        return self, material

    def energy(self, grid: Grid, mean: CellMean) -> EnergyTerms:
        """Yield the terms of the energy density, in any one unit. Growth is detected by these."""
        return iter(())

    def has_gain(self, grid: Grid, material: Material) -> bool:
        """Return whether the material can amplify waves."""
        return False

    def constraints(self, values: Mapping[str, Array]) -> Iterator[tuple[str, Array, str]]:
        """Yield rules between properties, as the one to blame, a mask of valid nodes, and text."""
        if self.is_nonlinear:
            yield B_OVER_A.name, ~(values[B_OVER_A.name] < -2), B_OVER_A.rule

    def initial_errors(self, material: Material, initial: Mapping[str, Array]) -> Iterator[str]:
        """Yield errors about initial fields that this material cannot have."""
        return iter(())

    def warnings(self, grid: Grid, material: Material) -> Iterator[str]:
        """Yield warnings about a material that is allowed, but may not behave as expected."""
        return iter(())
