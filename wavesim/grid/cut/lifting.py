"""Lifts the masses of small cut cells, so that they do not shorten the time step.

A solid gains density, and a fluid compliance. Each gains what the Collatz-Wielandt bound of
physics/stability.py asks of its row at the given dt. A few power iterations first let the trial
vector decay away from the light cells, so that they gain little more than they must.
What they gain is taken from their neighbours, as added mass would slow the waves along a surface.
"""

import itertools
from dataclasses import replace

import numpy as np

from wavesim.arrays import Array, take
from wavesim.grid.cut.averaging import Fluid, Solid
from wavesim.grid.cut.cells import FLUID, SOLID, CutCells
from wavesim.grid.cut.lattice import Lattice, Means
from wavesim.physics import supergrid
from wavesim.physics.grid import Grid
from wavesim.physics.terms import Position, shifted

_ITERATIONS = 6
_MOST_LENT = 0.25  # of a cell's own mass
_MARGIN = 1.02  # since a wide stencil is bounded here by a stronger one of two points


def lifted(
    cells: CutCells,
    grid: Grid,
    fluid: Fluid | None,
    solid: Solid | None,
    stiffening: Array,
    dt: float,
    speed: float,
) -> tuple[Fluid | None, Solid | None]:
    """Each row needs `stiffening` times the mass. The absorbing layers are tuned for `speed`."""

    def needed_masses() -> Means:
        return {p: stiffening * mass for p, mass in operator.needed_masses(trial).items()}

    operator = _Absolute(cells, grid, fluid, solid, dt, speed)
    masses = {**({"": fluid.compliance} if fluid else {}), **(solid.mass if solid else {})}
    trial = {position: operator.start(position, mass) for position, mass in masses.items()}
    kept = dict(masses)
    for _ in range(_ITERATIONS):
        for position, needed in needed_masses().items():
            kept[position] = mass = _after_lending(cells, position, masses[position], needed)
            can_decay = (needed < mass) & operator.is_inner
            ratio = np.divide(needed, mass, np.ones_like(mass), where=can_decay)
            trial[position] *= np.maximum(ratio, 0.1)
    masses = {p: np.maximum(m, kept[p]) for p, m in needed_masses().items()}
    fluid = fluid and replace(fluid, compliance=masses.pop(""))
    return fluid, solid and replace(solid, mass=masses)


def _after_lending(cells: CutCells, position: Position, mass: Array, needed: Array) -> Array:
    """Take what the light cells gain from their fuller neighbours, so that the sum is kept."""
    matter = cells.matter[SOLID if position else FLUID][position]
    neighbours = [step for steps in cells.lattice.steps.values() for step in steps]
    shares = [np.maximum(matter[step] - matter, 0) for step in neighbours]
    gain = np.maximum(needed - mass, 0) / np.maximum(sum(shares), 1e-9)
    lent = sum(np.bincount(k, gain * s, len(mass)) for k, s in zip(neighbours, shares, strict=True))
    return np.asarray(mass - np.minimum(lent, _MOST_LENT * mass))


def contact_weights(cells: CutCells, axis: str) -> tuple[Array, Array]:
    """Return the weights by which the solid's velocities before and after a node move the fluid.

    The fluid is compressed by div(s v) - s div v, where s is the solid's share.
    """
    share = cells.share[SOLID]
    before, after = cells.lattice.around(share[axis], axis, axis)
    return share[""] - before, after - share[""]


class _Absolute:
    """|A| dt² / 4, on the pressure of the fluid and the velocities of the solid."""

    def __init__(
        self,
        cells: CutCells,
        grid: Grid,
        fluid: Fluid | None,
        solid: Solid | None,
        dt: float,
        speed: float,
    ) -> None:
        self._cells, self._fluid, self._solid = cells, fluid, solid
        has_layers = (cells.lattice.cell != cells.lattice.node).any()
        self._lattices = [cells.lattice, *([cells.lattice.deep_in_layers()] if has_layers else [])]
        self._half = {axis.name: dt / 2 / axis.spacing for axis in grid.axes}
        wider, self._gain = sum(map(abs, grid.stencil.staggered_first)) - 1, {}
        for domain, medium in (FLUID, fluid), (SOLID, solid):
            for (a, b), link in medium.links.items() if medium else ():
                down, up = cells.lattice.steps[b]
                share = (2.0 * link + link[down] + link[up]) / 4
                self._gain[domain, a, b] = self._half[b] * (1 + wider * np.sqrt(share))
        self.is_inner = np.ones(cells.lattice.count, bool)
        loss = np.zeros(cells.lattice.count)
        for number, axis in enumerate(grid.axes):
            cell, is_varied = cells.lattice.cell[number], cells.lattice.nodes[number] > 1
            step = np.eye(len(grid.axes), dtype=int)[number, :, None]
            self.is_inner &= cells.lattice.rows(cells.lattice.cell - step) >= 0
            self.is_inner &= ~cells.lattice.is_rim[axis.name]
            if axis.has_supergrid:  # its dissipation takes a part of what leapfrog allows
                in_layer = (cell < 0) | (cell >= axis.nodes - 1) | ~is_varied
                loss += in_layer * supergrid.nyquist_loss(axis, speed * dt).max() / 2
        self._room = np.maximum(1 - loss, 0.2)

    def start(self, position: Position, mass: Array) -> Array:
        """Return 1 / √mass for a whole cell of the material that is there, or else nearby."""
        domain = SOLID if position else FLUID
        matter = self._cells.matter[domain][position]
        trial = np.sqrt(np.divide(matter, mass, np.zeros_like(mass), where=mass > 0))
        for _ in range(2):
            trial = np.where(trial > 0, trial, self._cells.lattice.spread(trial, 1))
        item, material = self._cells.is_in(domain).argmax(0, keepdims=True), self._cells.material
        rho, vp = (take(values, [item]).item() for values in (material.density, material["vp"]))
        trial[trial == 0] = rho**-0.5 if position else vp * rho**0.5
        return np.asarray(trial * self._cells.live[domain][position])

    def needed_masses(self, trial: Means) -> Means:
        """One row stands for both the first cell of an absorbing layer, and those deep in it."""
        first, *others = (self._needed(trial, lattice) for lattice in self._lattices)
        return {p: np.max([first[p], *(other[p] for other in others)], axis=0) for p in first}

    def _needed(self, trial: Means, lattice: Lattice) -> Means:
        def total(values: Array, position: Position, axis: str) -> Array:
            return np.asarray(np.add(*lattice.around(values, position, axis)))

        names, forces = lattice.names, {p: np.zeros_like(x) for p, x in trial.items()}
        if fluid := self._fluid:
            for a in names:
                gain = self._gain[FLUID, "", a]
                flux = fluid.buoyancy[a] * gain**2 * total(trial[""], "", a) / self._room
                forces[""] += total(flux, a, a)
        if solid := self._solid:
            pairs = list(itertools.product(names, names))
            strain = {(a, b): self._gain[SOLID, a, b] * total(trial[a], a, b) for a, b in pairs}
            moduli = {"": np.abs(solid.normal[0]), **solid.shear[0]}
            if tilt := solid.tilt:
                moduli = {
                    p: (tilt.margin * (m + tilt.stiffening[p]).T).T for p, m in moduli.items()
                }
            normal = np.einsum("nab,bn->an", moduli[""], [strain[a, a] for a in names])
            for a, b in pairs:
                position = shifted(a, b)
                stress = (
                    normal[names.index(a)]
                    if a == b
                    else moduli[position] * (strain[a, b] + strain[b, a])
                )
                forces[a] += total(self._gain[SOLID, a, b] * stress, position, b)
        for a in names if fluid and solid else ():
            low, high = (self._half[a] * np.abs(w) for w in contact_weights(self._cells, a))
            before, after = lattice.around(trial[a], a, a)
            forces[""] += low * before + high * after
            forces[a] += high * trial[""] + (low * trial[""])[lattice.steps[a][1]]
        return {
            p: np.divide(_MARGIN * force, trial[p], 0 * force, where=trial[p] > 0)
            / (self._room if p else 1)
            for p, force in forces.items()
        }
