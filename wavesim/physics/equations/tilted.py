"""The stages of a tilted solid, whose shear strains couple to strains elsewhere in the cell.

Its strain energy is written as a sum of squares (see stiffness.Factors), and the other strains are
interpolated into each square. The stresses follow from the transposed interpolations. So the energy
is positive and conserved however rough the medium is. That takes three stages:

1. On the nodes, sum the normal strains that each square needs, and store the shear strains.
2. Complete the squares, which gives an increment of each shear stress.
3. Add the increments, and their transposed couplings, to the stresses.

Near a sharp surface, each strain is weighted by the solid's `share` of its cell before it is
interpolated, and `normalising` divides by the interpolated share.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from wavesim.physics import stiffness
from wavesim.physics.boundaries import parity
from wavesim.physics.grid import Grid
from wavesim.physics.terms import (
    Coefficient,
    Expression,
    Field,
    Intermediate,
    Interpolation,
    Position,
    Sum,
    Update,
    shifted,
    total,
)


class TiltedHooke:
    """The fields and stages that complete the squares of the shear strains in a tilted solid."""

    def __init__(self, grid: Grid, rates: Mapping[str, Expression]) -> None:
        self._grid, self._rates, self._is_sharp = grid, rates, grid.surfaces == "sharp"
        self._shears = stiffness.strains(grid.names)[len(grid.axes) :]

    def strain(self, pair: str) -> Expression:
        """Return a normal strain rate, or that in the square of a shear strain."""
        if pair not in self._shears:
            return self._rates[pair]
        at, is_stored = shifted(*pair), pair in self._shears[:-1]
        nodal = Interpolation(self._field(f"nodal_{pair}", ""), at)
        parts = [
            self._field(f"rate_{pair}", at) if is_stored else self._rates[pair],
            normalising(pair) * nodal if self._is_sharp else nodal,
            *(coupling(pair, e) * Interpolation(self._shared(e), at) for e in self._before(pair)),
        ]
        return Intermediate(f"square_{pair}", total(parts))

    def stages(self, updates: Mapping[str, list[Update]]) -> list[list[Update]]:
        """Return the three stages without the memory variables, and change each first update.

        That then adds to its stress what the stages before have stored.
        """
        first, second, added = list[Update](), list[Update](), dict[str, list[Expression]]()
        for pair, (stress, *_) in updates.items():
            increment = Intermediate(f"increment_{pair}", Sum(stress.value.terms[1:]))
            step = self._field(f"step_{pair}", shifted(*pair))
            added.setdefault(pair, []).insert(0, step)
            if pair not in self._shears:
                first.append(Update(step, increment))
                continue
            at, normals = step.position, [a + a for a in self._grid.names]
            nodal = total(coupling(pair, n) * self._rates[n] for n in normals)
            first.append(Update(self._field(f"nodal_{pair}", ""), nodal))
            if pair in self._shears[:-1]:
                rate = self._rates[pair]
                first.append(Update(self._field(f"rate_{pair}", at), rate))
                first += [Update(self._shared(pair), share(pair) * rate)] * self._is_sharp
            second.append(Update(step, increment))
            if self._is_sharp:
                step = self._field(f"normalised_{pair}", at)
                second.append(Update(step, normalising(pair) * increment))
            for n in normals:
                added.setdefault(n, []).append(coupling(pair, n) * Interpolation(step, ""))
            for other in self._before(pair):
                passed = self._field(f"step_{pair}_to_{other}", at)
                second.append(Update(passed, coupling(pair, other) * increment))
                back = Interpolation(passed, shifted(*other))
                added.setdefault(other, []).append(share(other) * back if self._is_sharp else back)
        for pair, own in updates.items():
            own[0] = replace(own[0], value=own[0].field + total(added[pair]))
        return [first, second]

    def _before(self, pair: str) -> list[str]:
        return self._shears[: self._shears.index(pair)]

    def _shared(self, pair: str) -> Field:
        return self._field(f"{'shared' if self._is_sharp else 'rate'}_{pair}", shifted(*pair))

    def _field(self, name: str, position: Position) -> Field:
        """Only a fluid meets a boundary that mirrors; a tilted solid's are cut surfaces."""
        even = {axis.name: parity(axis, (1, 1), (1, 1)) for axis in self._grid.axes}
        return Field(name, position, even)


def coupling(pair: str, other: str) -> Coefficient:
    """That to a normal strain lies on the nodes, and that to a shear strain with its square."""
    return Coefficient(f"coupling_{pair}_{other}", shifted(*other) and shifted(*pair))


def share(pair: str) -> Coefficient:
    return Coefficient(f"share_{pair}", shifted(*pair))


def normalising(pair: str) -> Coefficient:
    return Coefficient(f"normalising_{pair}", shifted(*pair))


def couplings(grid: Grid) -> Iterator[tuple[tuple[int, str], tuple[int, str]]]:
    """Yield each shear strain with each strain before it, and their indices in Factors.coupling."""
    pairs, axes = stiffness.strains(grid.names), len(grid.axes)
    for s, pair in enumerate(pairs[axes:] if grid.is_tilted else ()):
        yield from (((s, pair), other) for other in enumerate(pairs[: axes + s]))
