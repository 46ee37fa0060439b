"""Picks the unknowns around a point near a surface that a fit may use, and weighs them.

Only those that are connected to the point count. Each weighs less the farther away it is, the less
of its cell the domain fills, and the more its material differs from that at the point.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array, take
from wavesim.grid.cut.cells import FLUID
from wavesim.grid.cut.fitting import Fit, Values, truncation
from wavesim.grid.cut.lattice import Means
from wavesim.grid.cut.tables import CutTables
from wavesim.grid.regions import Phase
from wavesim.physics.equations.base import Material
from wavesim.physics.interpolation import RADIUS
from wavesim.physics.terms import Derivative, Expression, Field, Position, shifted

WIDTH = 8  # of the window, in cells
_KINK = 0.2  # the error of a value in another material, for each factor e in its signature
_CONTRAST = 0.1  # the change of signature from which an interface counts


class Points(NamedTuple):
    """Some points of one domain."""

    number: Array
    centre: Array  # (axis, point), in node numbers
    signature: Array  # or NaN, if any material will do
    material: Material
    domain: Phase

    def of(self, which: Array) -> "Points":
        number, centre, signature = (values[..., which] for values in self[:3])
        material = self.material.map(lambda values: values[which])
        return Points(number, centre, signature, material, self.domain)


class Windows:
    def __init__(self, tables: CutTables) -> None:
        self._tables, self._grid, self._cells = tables, tables.marked.grid, tables.marked.cut
        self._lattice, self._medium = self._cells.lattice, self._cells.medium

    def around(
        self, field: Field, points: Points, axes: str, fit: Fit, zoom: Array | float = 1.0
    ) -> tuple[Array, Values]:
        """Return the nodes around each point as (axis, point, tap), and the values there."""
        grid, (_, centre, signature, _, domain) = self._grid, points
        dimensions = len(centre)
        nodes, distances, exists = [], [], np.array(True)
        for number, axis in enumerate(grid.axes):
            staggered, width = axis.name in field.position, WIDTH if axis.name in axes else 1
            middle = (centre[number] - staggered / 2).reshape(-1, *[1] * dimensions)
            steps = np.arange(width).reshape([-1 if k == number else 1 for k in range(dimensions)])
            node = np.floor(middle).astype(int) + steps - (width - 1) // 2
            cell = node + axis.absorbing[0]
            exists = exists & (axis.periodic | ((cell >= 0) & (cell < axis.count(staggered))))
            nodes.append(node % axis.nodes if axis.periodic else node)
            distances.append((node - middle) * np.reshape(zoom, (-1, *[1] * dimensions)))
        row, position = self._lattice.rows(nodes), field.position
        inside = [
            np.clip(node, 0, axis.nodes - 1) for node, axis in zip(nodes, grid.axes, strict=True)
        ]
        is_own = take(self._medium.phase, inside) == domain

        def either(rows: Array, elsewhere: Array | float) -> Array:
            return np.where(row >= 0, rows[row], elsewhere)

        trust = either(self._trust(domain, field, fit), is_own) * exists
        means, variances = self._signatures[domain]
        nodal = signature_of(self._medium.nodal.map(lambda values: take(values, inside)), domain)
        contrast = np.nan_to_num(either(means[position], nodal) - signature.reshape(middle.shape))
        squared = np.asarray(sum(distance**2 for distance in distances))
        kinks = _KINK**2 * (contrast**2 + either(variances[position], 0))
        precision = trust / ((truncation(squared) + kinks) * trust + fit.noise**2)
        passable = [
            either(self._is_passable(domain, shifted(position, a)), is_own) for a in grid.names
        ]
        staggering = [a in position for a in grid.names]
        precision *= _connected(precision * fit.noise**2, squared, passable, staggering)
        place, offset = (
            np.array(np.broadcast_arrays(*parts)).reshape(dimensions, len(row), -1)
            for parts in (nodes, distances)
        )
        used = [name in axes for name in grid.names]
        return place, Values(
            field, offset[used], *(x.reshape(len(row), -1) for x in (precision, contrast))
        )

    def _trust(self, domain: Phase, field: Field, fit: Fit) -> Array:
        """Return a weight up to one. It is lowest for a flux, and where a surface holds a value."""
        cells, position = self._cells, field.position
        share, matter = (of[domain][position] + 1e-3 for of in (cells.share, cells.matter))
        power = fit.distrust if is_flux(field, domain) else 2
        trust = np.minimum(matter**power * (matter / share) ** 4, 1)
        trust *= np.where(cells.thin[position] > 0, 1e-3, 1)
        if domain == FLUID and position:  # beside a wall it lacks the outflow that has left already
            is_drained = np.logical_or(*self._lattice.around(self._tables.is_walled, "", position))
            trust *= np.where(is_drained, 1e-3, 1)
        return np.asarray(trust * cells.live[domain][position])

    def _is_passable(self, domain: Phase, position: Position) -> Array:
        return np.asarray(
            (self._cells.matter[domain][position] > 0) & (self._cells.thin[position] == 0)
        )

    @cached_property
    def _signatures(self) -> dict[Phase, tuple[Means, Means]]:
        """The mean and the variance of each domain's signature, over each cell."""
        cells, found = self._cells, {}
        for domain in cells.domains:
            values = signature_of(cells.material, domain) * (is_plain := cells.phase == domain)
            share, first, second = (cells.mean(q) for q in (is_plain, values, values**2))
            means = {p: first[p] / np.maximum(share[p], 1e-9) for p in share}
            for position in means:  # a ghost value is like its neighbours
                for _ in range(2):
                    known = np.where(share[position] > 0, means[position], -np.inf)
                    means[position] = np.where(
                        share[position] > 0, known, self._lattice.spread(known, 1)
                    )
            means = {p: np.where(np.isfinite(mean), mean, 0) for p, mean in means.items()}
            spread = {p: second[p] / np.maximum(share[p], 1e-9) - means[p] ** 2 for p in share}
            found[domain] = means, {p: np.maximum(variance, 0) for p, variance in spread.items()}
        return found

    @cached_property
    def is_near(self) -> Array:
        """A mask of the nodes at which the usual interpolation would cross a surface."""
        cells, lattice = self._cells, self._lattice
        is_rough = cells.thin[""] > 0
        for domain, (_, variances) in self._signatures.items():
            for position in "", *lattice.names:
                matter = cells.matter[domain][position]
                is_rough |= (matter > 0) & (matter < 1 - 1e-6)
                is_rough |= (matter > 0) & (variances[position] > (_CONTRAST / 2) ** 2)
        for number, axis in enumerate(self._grid.axes):
            for _, boundary, node in axis.sides():
                is_rough |= boundary.is_wall & (lattice.cell[number] == node)
        return lattice.dilated(lattice.mask(is_rough), RADIUS - 1)


def signature_of(material: Material, domain: Phase) -> Array:
    """Return the logarithm of the property whose jump puts a kink into a domain's fields."""
    density = material.density.astype(float)
    if domain == FLUID or "vs" not in material.properties:
        return np.asarray(np.log(density))
    vp, vs = material["vp"], material["vs"]
    return np.asarray(np.log(density * vp * np.where(vs > 0, vs, vp)))


def _connected(
    precision: Array, squared: Array, passable: list[Array], staggered: list[bool]
) -> Array:
    """Flood each window from its best tap, through the cells between the taps that are passable."""
    score = ((precision > 0) * (1e-3 + np.minimum(precision, 0.1)) / (0.1 + squared)).reshape(
        len(precision), -1
    )
    is_reached = np.zeros(precision.shape, bool)
    is_reached.reshape(score.shape)[np.arange(len(score)), score.argmax(axis=1)] = True
    for _ in range(WIDTH):
        for axis, (is_open, is_after) in enumerate(zip(passable, staggered, strict=True), 1):
            lines, is_open = is_reached.swapaxes(0, axis), is_open.swapaxes(0, axis)
            is_open = is_open[1:] if is_after else is_open[:-1]
            lines[1:] |= lines[:-1] & is_open
            lines[:-1] |= lines[1:] & is_open
    return is_reached


def is_flux(field: Field, domain: Phase) -> bool:
    return field.half_step == (domain == FLUID)


def is_gradient(value: Expression) -> bool:
    return isinstance(value.terms[0].leaves[0], Derivative)
