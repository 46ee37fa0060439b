"""Evaluates the medium: on the nodes, in cut cells, and at points.

Arrays on the nodes broadcast to the grid's shape, so a uniform property is a single number.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import scipy.ndimage

from wavesim.arrays import Array, largest_jump, take
from wavesim.distributed import distributed, planes_of
from wavesim.errors import ScenarioError
from wavesim.grid.given import Given, uniform, without_gaps
from wavesim.grid.material import Places, check_modulus, checked_material
from wavesim.grid.refinement import on_given_nodes, one_sided
from wavesim.grid.regions import FILLING, SIDE, Phase, Regions
from wavesim.physics.equations.base import Equation, Material
from wavesim.physics.grid import Grid
from wavesim.split import Split, indices_within

DENSITY_JUMP = 10  # between neighbours; a wide stencil would leak waves across a larger one
_DENSE_CELLS = 6
_ON_SURFACE = 0.02  # in cells: this close to a surface counts as on it
_ON_CONTACT = 0.25  # the same for a contact in an array, whose position is less certain


@dataclass(frozen=True)
class Medium:
    """In a void or rigid body, `nodal` repeats a material nearby; `phase` tells them apart."""

    equation: Equation
    regions: Regions
    given: Sequence[dict[int, Given]]  # for each column of the regions' owners, by table
    nodal: Material
    phase: Array
    dense: Array  # on the nodes: the density above which a fluid counts as a solid; see _dense

    @cached_property
    def shown_phase(self) -> Array:
        """Like `phase`, but a node on the surface of a void or rigid body has the material's."""
        if self.phase.max() < Phase.VOID:
            return self.phase
        grid, phase = self.regions.grid, self.phase.copy()
        nodes = self.regions.parts.repeated(phase.shape // np.array(self.regions.labels.shape)).node
        nodes = nodes[:, take(phase, nodes) >= Phase.VOID]
        origin, spacing = np.transpose([(axis.origin, axis.spacing) for axis in grid.axes])
        points = origin + nodes.T * spacing
        shapes = (shape for shape, _ in self.regions.shapes)
        is_near = np.zeros(len(points), bool)
        for shape in shapes if len(points) else ():
            is_near |= np.abs(shape.distance(points)) < _ON_SURFACE * grid.coarsest
        if is_near.any():
            phase[*nodes[:, is_near]] = self.at_points(points[is_near], False)[1]
        return phase

    def at(self, nodes: Array, owners: Array) -> tuple[Material, Array]:
        """Return the material and the Phase of places that lie in these nodes' cells.

        `owners` is (place, column). Where a place has a void or rigid body, the material is its
        node's.
        """
        regions, fillings = self.regions, self.regions.fillings[owners[:, FILLING]]
        is_empty, values = fillings >= Phase.VOID, []
        for column, tables in enumerate(self.given):
            found = np.zeros(len(owners), self.nodal["vp"].dtype)
            order = np.flatnonzero(~is_empty)
            order = order[np.argsort(owners[order, column], kind="stable")]
            numbers, starts = np.unique(owners[order, column], return_index=True)
            for number, which in zip(numbers.tolist(), np.split(order, starts[1:]), strict=False):
                if given := tables.get(number):
                    read = nodes[:, which]
                    if given.is_array:
                        read = _owned_nodes(regions, read, owners[which, SIDE], column, number)
                    found[which] = take(given.values, read)
            values.append(found[~is_empty])
        places = Places(regions.grid, nodes[:, ~is_empty])
        kept = checked_material(
            self.equation, self.given, values, list(owners[~is_empty].T), places
        )
        material = self.nodal.map(lambda array: take(array, nodes))
        for whole, part in zip(material.arrays, kept.arrays, strict=True):
            whole[~is_empty] = part
        return material, _phase(self.equation, material, fillings, take(self.dense, nodes))

    def at_points(self, positions: Array, is_pressure: bool) -> tuple[Material, Array]:
        """Return the same at positions (point, axis).

        A point on a surface belongs to the material. On a contact, a pressure belongs to the
        fluid, as a hydrophone on the seabed does, and all else to the solid.
        """
        regions, wanted = self.regions, Phase.FLUID if is_pressure else Phase.SOLID
        grid, owners = regions.grid, regions.owners_at(positions)
        material, phase = self.at(grid.nearest_nodes(positions), owners)
        steps = _neighbours(len(grid.axes))[1:] * [axis.spacing for axis in grid.axes]

        def look_around(is_tried: Array, reach: float, columns: slice) -> None:
            for step in steps:  # the diagonal ones lead out of a corner
                is_wrong = phase != wanted if np.count_nonzero(step) == 1 else phase >= Phase.VOID
                if not len(which := np.flatnonzero(is_tried & is_wrong)):
                    continue
                points, there = positions[which] + reach * step, owners[which]
                there[:, columns] = regions.owners_at(points)[:, columns]
                beside, phases = self.at(grid.nearest_nodes(points), there)
                is_better = (phases < Phase.VOID) & (phase[which] >= Phase.VOID)
                is_better |= phases == wanted
                for whole, part in zip(
                    [phase, *material.arrays], [phases, *beside.arrays], strict=True
                ):
                    whole[which[is_better]] = part[is_better]

        look_around(np.array(True), _ON_SURFACE, slice(None))
        if regions.owners[:, SIDE].any():  # an array is certain only on its nodes
            between = [
                axis.locate(x) % 1 > 0 for axis, x in zip(grid.axes, positions.T, strict=True)
            ]
            look_around(np.any(between, axis=0), _ON_CONTACT, slice(SIDE, SIDE + 1))
        return material, phase


def paint(
    equation: Equation, regions: Regions, given: list[dict[int, Given]], warnings: list[str]
) -> Medium:
    """Put the values on the nodes, and check them."""
    grid, dtype, labels = regions.grid, given[0][0].values.dtype, regions.labels
    fillings = regions.fillings[regions.owners[:, FILLING]]
    fillings = (
        regions.on_nodes(fillings) if fillings.any() else np.zeros([1] * labels.ndim, np.uint8)
    )
    if fillings.min() >= Phase.VOID:
        raise ScenarioError(
            "medium.regions: voids and rigid bodies cover every node; check their positions, and "
            "whether `outside` is meant"
        )
    given = without_gaps(given, fillings >= Phase.VOID)
    fill = _Filler(fillings >= Phase.VOID, regions.split)
    if regions.averages and (sides := _contacts(given, fill)):
        regions = regions.with_contacts(sides)
        labels = regions.labels
    given = [
        {
            k: g._replace(values=one_sided(g.values, labels)) if g.is_refined else g
            for k, g in t.items()
        }
        for t in given
    ]
    values = [fill(_on_nodes(regions, *column, dtype)) for column in enumerate(given)]
    is_painted = (k >= len(equation.properties) and any(tables) for k, tables in enumerate(given))
    owners = [  # only a Q needs its owner, who tells in which form it is given
        fill(regions.on_nodes(regions.owners[:, column].astype(np.int32)))
        if painted
        else np.zeros((), int)
        for column, painted in enumerate(is_painted)
    ]
    material = checked_material(equation, given, values, owners, Places(grid))
    if equation.staggered:
        vp = equation.speeds(material).fastest_p
        check_modulus(float(vp.max()), float(material.density.max()), dtype)
    qualities = list(zip(equation.quality_factors, given[len(equation.properties) :], strict=True))
    if qualities and material.inverse_q[qualities[0][0].speed].any():
        warnings += [
            f"medium: S waves are lossless without {q.name}; give it, as inf if that is meant"
            for q, tables in qualities[1:]
            if material[q.speed].any() and not tables
        ]
    dense = np.full([1] * labels.ndim, np.inf)
    phase = _phase(equation, material, fillings, dense)
    if regions.averages and (found := _dense(grid, material.density, phase)) is not None:
        dense, phase = found, _phase(equation, material, fillings, found)
    return Medium(equation, regions, given, material, phase, dense)


def _on_nodes(regions: Regions, column: int, tables: dict[int, Given], dtype: np.dtype) -> Array:
    """Give each node the value of its owner, or zero if no table sets this property there."""
    if not any(tables):
        return tables[0].values if tables else uniform(0, regions.grid, dtype)
    owner, numbers = regions.owners[:, column], np.zeros(len(regions.tables), dtype)
    varying = {number: given.values for number, given in tables.items() if given.values.size > 1}
    for number in tables.keys() - varying:
        numbers[number] = tables[number].values.item()
    shape = np.broadcast_shapes(regions.labels.shape, *(v.shape for v in varying.values()))

    def in_planes(planes: slice) -> Array:
        own = range(shape[0])[planes]
        labels, slab = planes_of(regions.labels, own), (len(own), *shape[1:])
        whole = numbers[owner][labels]
        whole = whole if slab == whole.shape else np.broadcast_to(whole, slab).copy()
        for number, values in varying.items():
            spans = zip(regions.windows[number], regions.labels.shape, strict=False)
            first, *lateral = (span if count > 1 else slice(None) for span, count in spans)
            within = indices_within(own, range(shape[0])[first])
            window = slice(within.start, within.stop), *lateral
            is_owned = (owner == number)[
                labels[window[0] if len(labels) > 1 else slice(1), *lateral]
            ]
            values = np.broadcast_to(planes_of(values, own), slab)
            np.copyto(whole[window], values[window], where=is_owned)
        return np.asarray(whole)

    return distributed(in_planes, shape, regions.split)


class _Filler:
    """Replaces the values on empty nodes, which need not be valid, by those of material nodes.

    It takes the next material below, or else above; in an empty column, any.
    """

    def __init__(self, is_empty: Array, split: Split) -> None:
        self._is_empty, self._split = np.asarray(is_empty), split
        self._ends = cache(partial(_ends_of_material, self._is_empty))

    def __call__(self, values: Array) -> Array:
        if values.size == 1 or not self._is_empty.any():
            return values
        shape = np.broadcast_shapes(values.shape, self._is_empty.shape)
        is_empty, count = np.broadcast_to(self._is_empty, shape), shape[0]
        *lateral, plane = self._ends(shape)
        keys = np.ravel_multi_index([*lateral, plane], (*shape[1:], count))
        known, columns = take(values, [plane, *lateral]), keys // count

        def filled(planes: slice) -> Array:
            own = range(count)[planes]
            found = np.broadcast_to(planes_of(values, own), (len(own), *shape[1:])).copy()
            for number, row in zip(own, found.reshape(len(own), -1), strict=True):
                gaps = np.flatnonzero(is_empty[number])
                below = keys.searchsorted(gaps * count + number).clip(0, len(keys) - 1)
                above = np.where(columns[below - 1] == gaps, below - 1, 0)
                row[gaps] = known[np.where(columns[below] == gaps, below, above)]
            return found

        return distributed(filled, shape, self._split)


def _ends_of_material(is_empty: Array, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """List the nodes that end a run of material, column by column, with their plane last."""
    is_empty = np.broadcast_to(is_empty, shape)
    is_end = ~is_empty
    is_end[1:-1] &= is_empty[2:] | is_empty[:-2]
    return np.nonzero(np.moveaxis(is_end, 0, -1))


def _contacts(given: Sequence[dict[int, Given]], fill: _Filler) -> list[Array]:
    """Return the nodes of each array that are fluid, and those that lie before a jump in density.

    Such a surface is taken to be smooth. As a staircase it would slow the waves along it.
    """
    sides: list[Array] = []
    for name in "vs", "c55", "rho":
        arrays = (g for tables in given for g in tables.values() if g.is_array)
        for array in (g for g in arrays if g.key.endswith(f".{name}")):
            values = fill(array.values)
            values = on_given_nodes(values) if array.is_refined else values
            side = values == 0
            if name == "rho":
                values = np.where(values > 0, values, np.nan)
                low, high = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
                has_jump = high > DENSITY_JUMP * low and largest_jump(values) > DENSITY_JUMP
                side = (values < np.sqrt(low * high)) & has_jump
            # A flat one needs no shape, unless the nodes of a refined grid lie on it.
            is_plain = (
                sum(np.diff(side, axis=k).any() for k in range(side.ndim)) < 2 - array.is_refined
            )
            if not (is_plain or any(np.array_equal(side, other) for other in sides)):
                sides.append(np.asarray(side))
    return sides


def _neighbours(ndim: int) -> Array:
    """Return the offsets (neighbour, axis) to a node and its neighbours, nearest first."""
    return np.array(sorted(itertools.product((0, 1, -1), repeat=ndim), key=np.count_nonzero))


def _owned_nodes(regions: Regions, nodes: Array, sides: Array, column: int, number: int) -> Array:
    """Return the nearest nodes on which a table's array shows; elsewhere it may hold anything.

    Those on the same side of a contact come first.
    """
    owners = regions.owners
    shows = (owners[:, column] == number) & (regions.fillings[owners[:, FILLING]] == 0)
    found, missing = nodes.copy(), np.arange(nodes.shape[1])
    last = np.array(regions.grid.shape)[:, None] - 1
    for takes_any_side, step in itertools.product((False, True), _neighbours(len(nodes))):
        tried = np.clip(nodes[:, missing] + step[:, None], 0, last)
        label = take(regions.labels, tried)
        is_owned = shows[label] & (takes_any_side | (owners[label, SIDE] == sides[missing]))
        found[:, missing[is_owned]], missing = tried[:, is_owned], missing[~is_owned]
    return found


def _phase(equation: Equation, material: Material, fillings: Array, dense: Array) -> Array:
    is_solid = equation.speeds(material).slowest_s > 0
    if np.isfinite(dense).any():
        is_solid = is_solid | (material.density > dense)
    return np.where(fillings >= Phase.VOID, fillings, is_solid).astype(np.uint8)


def _dense(grid: Grid, density: Array, phase: Array) -> Array | None:
    """Find where two fluids meet with a large jump in density, as air and water do.

    No mean suits both sides of such a surface. So the dense fluid is treated as a solid without
    shear, which the light one slips along: everywhere, or only near the light one if the model has
    other surfaces.
    """
    if density.max() <= DENSITY_JUMP * density.min():
        return None
    of_fluid = np.where(phase == Phase.FLUID, density, np.nan)
    if not largest_jump(of_fluid) > DENSITY_JUMP:
        return None
    middle = np.sqrt(np.nanmin(of_fluid) * np.nanmax(of_fluid))
    has_walls = any(side.is_wall for axis in grid.axes for side in axis.boundaries)
    if not (has_walls or phase.any()):
        return np.full([1] * phase.ndim, middle)
    modes = ["wrap" if axis.periodic else "nearest" for axis in grid.axes]
    is_near = scipy.ndimage.maximum_filter(of_fluid <= middle, 2 * _DENSE_CELLS + 1, mode=modes)
    return np.where(is_near, middle, np.inf)
