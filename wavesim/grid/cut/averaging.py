"""Averages the medium over the cell of each staggered position, and weights it by its share."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wavesim.arrays import Array
from wavesim.grid.cut import layering
from wavesim.grid.cut.cells import FLUID, RIGID, SOLID, VOID, CutCells, Links
from wavesim.grid.cut.lattice import Means
from wavesim.grid.regions import Phase
from wavesim.physics import anisotropy
from wavesim.physics import stiffness as voigt
from wavesim.physics.attenuation import Relaxation
from wavesim.physics.backus import Backus
from wavesim.physics.equations.base import Tilt
from wavesim.physics.terms import Position, shifted

_EXTREME = 1e6  # a thin rigid body is so many times as dense and stiff, and a thin void as little
_LEAST_SHEAR = 1e-4  # of the P-wave modulus, in a thin fluid
# The mean over a cell dulls and aliases the short waves in an interface's reflection. Adding its
# second differences, in the cell itself and half a cell to each side, turns the box into a
# low-pass filter that is good to 0.6% up to one radian a cell. It overshoots a step by 7%.
_SHARPENING, _OVERSHOOT = (0.048, -0.135), 0.068
_MOST_OVERSHOOT = 0.25  # of the smaller value; at a larger contrast the filter is weakened


@dataclass(frozen=True)
class Fluid:
    """The weighted coefficients of the fluid domain. It stores its velocities times their share."""

    compliance: Array  # unrelaxed
    strengths: list[Array]  # ΔM / Mᵤ
    buoyancy: Means
    links: Links


@dataclass(frozen=True)
class Solid:
    """Those of the solid domain, whose stresses are stored times their share."""

    mass: Means
    normal: list[Array]  # the unrelaxed stiffness and then each ΔM, as (row, axis, axis)
    shear: list[Means]
    links: Links
    tilt: Tilt | None = None
    whole: Means | None = None  # if tilted: the unrelaxed, unweighted stiffness for all strains


class Averages:
    def __init__(self, cells: CutCells, relaxation: Relaxation | None) -> None:
        self._cells, self._lattice, self._names = cells, cells.lattice, cells.grid.names
        self._material = replace(
            cells.material.map(lambda v: v.astype(float)), relaxation=relaxation
        )
        self._extreme = np.select(
            [cells.phase == VOID, cells.phase == RIGID], [1 / _EXTREME, _EXTREME], 1
        )
        self._density = self._material.density * self._extreme
        # What relaxes must stay positive under the overshoot too.
        self._room = 1 - (relaxation.most_relaxed if relaxation else 0)

    def fluid(self) -> Fluid:
        cells, live = self._cells, self._cells.live[FLUID]
        moduli = self._relaxed("vp")
        boxes = [self._mean(1 / modulus, FLUID) for modulus in moduli]
        strengths = [1 - boxes[0][""] / box[""] for box in boxes[1:]]
        compliance = self._sharpened(boxes[0], FLUID)[""] * cells.matter[FLUID][""]
        density, lightness = (self._mean(q, FLUID) for q in (self._density, 1 / self._density))
        across = self._sharpened(density, FLUID)
        along = self._sharpened(lightness, FLUID)
        buoyancy = {}
        for number, a in enumerate(self._names):
            # Flow along an interface takes the light side. The grid cannot hold that where a large
            # contrast is tilted, and there the plain mean keeps the dense side right.
            squares, contrast = self._squares(a), density[a] * lightness[a] - 1
            tilt = 1 - (squares**2).sum(axis=0)
            tangential = (squares.sum(axis=0) - squares[number]) / (1 + tilt * contrast)
            mixed = (1 - tangential) * across[a] + tangential / along[a]
            buoyancy[a] = self._weight(FLUID, a) / mixed
        return Fluid(compliance * live[""], strengths, buoyancy, cells.links(FLUID, density))

    def solid(self) -> Solid:
        cells, names = self._cells, self._names
        density = self._mean(self._density, SOLID)
        mass = self._sharpened(density, SOLID)
        weighted = {
            a: mass[a] * cells.matter[SOLID][a] * cells.quadrature[SOLID][a] * cells.live[SOLID][a]
            for a in names
        }
        links, moduli = cells.links(SOLID, density), self._relaxed("vp")
        shears = (
            self._relaxed("vs") if "vs" in self._material.properties else [0 * p for p in moduli]
        )
        has_shear = cells.mean(cells.is_in(SOLID) & (cells.phase < VOID) & (shears[0] > 0))
        if cells.medium.equation.is_isotropic or cells.medium.equation.is_pseudo_acoustic:
            return Solid(weighted, *self._isotropic(moduli, shears, has_shear), links)
        normal, shear, tilt, whole = self._anisotropic(moduli, shears[0], has_shear)
        return Solid(weighted, normal, shear, links, tilt, whole)

    def _isotropic(
        self, moduli: list[Array], shears: list[Array], has_shear: Means
    ) -> tuple[list[Array], list[Means]]:
        is_void, normal, shear = self._cells.phase >= VOID, [], []
        for k, (p, s) in enumerate(zip(moduli, shears, strict=True)):
            s = np.where(is_void, p / 3, np.maximum(s, _LEAST_SHEAR * p * (s == 0)))
            boxes = [self._mean(quantity, SOLID) for quantity in Backus.of(p, s)]
            stiffness = self._stiffness(boxes, has_shear)
            if k == 0:
                *positive, ratio = boxes
                sharp = [self._sharpened(box, SOLID) for box in positive]
                sharp.append(self._sharpened({p: r + 1 for p, r in ratio.items()}, SOLID))
                sharp[-1] = {position: r - 1 for position, r in sharp[-1].items()}
                unrelaxed, stiffness = stiffness, self._stiffness(sharp, has_shear)
            else:  # by the plain mean, since an overshoot would make a strength negative
                stiffness = {p: unrelaxed[p] - relaxed for p, relaxed in stiffness.items()}
            normal.append(stiffness.pop(""))
            shear.append(stiffness)
        return normal, shear

    def _anisotropic(
        self, moduli: list[Array], mu: Array, has_shear: Means
    ) -> tuple[list[Array], list[Means], Tilt | None, Means | None]:
        cells, axes, is_tilted = self._cells, len(self._names), self._cells.grid.is_tilted
        positions = [shifted(*pair) for pair in voigt.strains(self._names)[axes:]]
        added = moduli[0] * np.where(cells.phase >= VOID, 1 / 3, _LEAST_SHEAR * (mu == 0))
        scales = {p: self._weight(SOLID, p) for p in ("", *positions)}
        whole: Means = {}
        unrelaxed, *strengths = anisotropy.moduli(self._material, self._names)
        normal, shear, coupling = list[Array](), list[Means](), dict[Position, Array]()
        for strength, modulus in zip((0, *strengths), moduli, strict=True):
            own = (unrelaxed - strength) * self._extreme[:, None, None]
            own += added[:, None, None] * np.eye(own.shape[-1])
            shear.append({})
            for s, position in enumerate(["", *positions], -1):
                mean, is_solid = layering.layered(cells, own, position), has_shear[position] > 0
                parts = voigt.factors(mean, axes)
                if is_tilted:
                    whole.setdefault(position, mean.astype(np.float32))
                coupling.setdefault(position, parts.coupling * is_solid[:, None, None])
                if position:  # without the couplings, it is the compliance that is kept
                    kept = (
                        parts.shear[:, s]
                        if is_tilted
                        else 1 / np.linalg.inv(mean)[:, axes + s, axes + s]
                    )
                    shear[-1][position] = kept * scales[position] * is_solid
                    continue
                bulk = 1 / self._mean(1 / modulus, SOLID)[""][:, None, None]
                block = np.where(is_solid[:, None, None], parts.normal, bulk)
                normal.append(block * scales[""][:, None, None])
        normal[1:] = [normal[0] - relaxed for relaxed in normal[1:]]
        shear[1:] = [{p: shear[0][p] - relaxed[p] for p in positions} for relaxed in shear[1:]]
        tilt = layering.tilt(cells, coupling, normal[0], shear[0]) if is_tilted else None
        return normal, shear, tilt, whole or None

    def _relaxed(self, speed: str) -> list[Array]:
        """Return each item's unrelaxed modulus, and then that with one mechanism relaxed."""
        unrelaxed, *strengths = self._material.moduli(speed)
        return [self._extreme * (unrelaxed - strength) for strength in (0, *strengths)]

    def _stiffness(self, means: list[Means], has_shear: Means) -> Means:
        def mixture(position: Position) -> Backus:
            return Backus(*(mean[position] for mean in means))

        squares = self._squares("")
        squares[0] += ~squares.any(axis=0)  # a cell of one material may have any normal
        stiffness, is_fluid = mixture("").normal_stiffness(squares), has_shear[""] == 0
        stiffness[is_fluid] = 1 / mixture("").compliance[is_fluid, None, None]
        found = {"": stiffness * self._weight(SOLID, "")[:, None, None]}
        for (j, a), (k, b) in itertools.combinations(enumerate(self._names), 2):
            modulus = mixture(a + b).shear_stiffness(self._squares(a + b), j, k)
            found[a + b] = modulus * self._weight(SOLID, a + b) * (has_shear[a + b] > 0)
        return found

    def _weight(self, domain: Phase, position: Position) -> Array:
        """Return the factor of a flux's coefficient.

        At a free surface of a solid or a rigid one of a fluid, it is the share of the matter. At
        the opposite kind the whole gradient lies in the matter, so it is one over that share.
        """
        cells = self._cells
        share, matter = cells.share[domain][position], cells.matter[domain][position]
        weight = share**2 * cells.quadrature[domain][position]
        is_live = cells.live[domain][position]
        return np.asarray(np.divide(weight, matter, np.zeros_like(share), where=is_live))

    def _mean(self, values: Array, domain: Phase) -> Means:
        """Average over a domain's matter. A cell without any gets a value that does no harm."""
        is_in, matter = self._cells.is_in(domain), self._cells.matter[domain]
        sums, other = self._cells.mean(values * is_in), values[is_in.argmax()]
        return {
            p: np.divide(sums[p], matter[p], np.full_like(sums[p], other), where=matter[p] > 0)
            for p in sums
        }

    def _sharpened(self, box: Means, domain: Phase) -> Means:
        lattice, cells = self._lattice, self._cells
        if not self._is_welded[domain]:
            return box
        sharp = {position: mean.copy() for position, mean in box.items()}
        for (position, axis), is_welded in self._is_welded[domain].items():
            beside, (down, up) = shifted(position, axis), lattice.steps[axis]
            before, after = lattice.around(box[beside], beside, axis)
            near = np.array([box[position], before, after, before[down], after[up]])
            contrast = near.max(axis=0) / near.min(axis=0) - 1
            strength = 1 / np.maximum(_OVERSHOOT * contrast / (_MOST_OVERSHOOT * self._room), 1)
            second = (before + after - 2 * box[position]) * strength * is_welded
            sharp[position] += _SHARPENING[0] * second
            sharp[beside] += _SHARPENING[1] * np.add(*lattice.around(second, position, axis))
        least, matter = 1 - 1.6 * _MOST_OVERSHOOT * self._room, cells.matter[domain]
        return {
            p: np.where(matter[p] > 0, np.maximum(sharp[p], least * box[p]), box[p]) for p in box
        }

    @cached_property
    def _labels(self) -> dict[Phase, Means]:
        return {d: self._mean(self._cells.label, d) for d in self._cells.domains}

    @cached_property
    def _is_welded(self) -> dict[Phase, dict[tuple[Position, str], Array]]:
        """Where a second difference spans an interface between regions, and nothing else."""
        found: dict[Phase, dict[tuple[Position, str], Array]] = {FLUID: {}, SOLID: {}}
        cells, lattice = self._cells, self._lattice
        for domain, labels in self._labels.items():
            is_plain = {
                p: (cells.matter[domain][p] > 1 - 1e-6) & (cells.thin[p] == 0) for p in labels
            }
            for position, axis in itertools.product(labels, self._names):
                beside = shifted(position, axis)
                second = (
                    np.add(*lattice.around(labels[beside], beside, axis)) - 2 * labels[position]
                )
                is_welded = (np.abs(second) > 1e-6) & is_plain[position]
                is_welded &= np.logical_and(*lattice.around(is_plain[beside], beside, axis))
                if is_welded.any():
                    found[domain][position, axis] = is_welded
        return found

    @cached_property
    def _any_label(self) -> Means:
        return self._cells.mean(self._cells.label)

    def _squares(self, position: Position) -> Array:
        """Return the squares of the normal's components, as (axis, row); zero if there is none.

        The sharpening reaches a cell further than the interface, so those cells need it too.
        """
        labels, squares = self._any_label, []
        for axis in self._names:
            beside = shifted(position, axis)
            sides = self._lattice.around(labels[beside], beside, axis)
            squares.append(np.add(*((side - labels[position]) ** 2 for side in sides)))
        if any(self._is_welded.values()):
            has_own = np.sum(squares, axis=0) > 1e-12
            squares = [np.where(has_own, s, self._lattice.spread(s, 1)) for s in squares]
        total = np.sum(squares, axis=0)
        return np.asarray(np.array(squares) * (total > 1e-12) / np.maximum(total, 1e-12))
