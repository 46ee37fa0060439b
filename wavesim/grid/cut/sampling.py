"""Interpolates a field near a surface from one side of it only.

A polynomial is fitted to the unknowns around the point; see windows.py and fitting.py. Injection
uses the same weights, which keeps reciprocity. Points at a welded interface mostly take the rules
of welded.py instead.
"""

from collections.abc import Iterator

import numpy as np
from threadpoolctl import ThreadpoolController

from wavesim.arrays import Array, Indices, take
from wavesim.grid.cut.cells import FLUID, SOLID, VOID, CutCells
from wavesim.grid.cut.feet import NOTHING, Feet, find_feet
from wavesim.grid.cut.fitting import Fit, FluidFit, SolidFit, Wanted
from wavesim.grid.cut.stored import Weights, Window, as_stored
from wavesim.grid.cut.tables import CutTables
from wavesim.grid.cut.windows import WIDTH, Points, Windows, is_flux, is_gradient, signature_of
from wavesim.grid.regions import Phase
from wavesim.physics import anisotropy
from wavesim.physics.equations.base import Material
from wavesim.physics.terms import Derivative, Expression, Field, Scheme

_JOINT_DEPTH = 2.5  # in cells; farther from a surface a joint fit gains nothing
# Radii of curvature, in cells. A joint fit narrows below the first, and fails below the second.
_WIDE_RADIUS, _LEAST_RADIUS = 12, 4
_ENTRIES = 1 << 16  # taps that are fitted at once
_NODES_AT_ONCE = {1: 1 << 16, 2: 1 << 7, 3: 1 << 16}  # by the dimensions; 2D has joint fits


def fields_read(cells: CutCells, scheme: Scheme, value: Expression) -> list[Field]:
    """Return the fields that may enter a fit of a value near these cells' surfaces."""
    joint = (_joint_fields(cells, scheme, value, domain) for domain in cells.domains)
    return max(value.fields, *joint, key=len)


def _joint_fields(cells: CutCells, scheme: Scheme, value: Expression, domain: Phase) -> list[Field]:
    """Return the fields that are fitted jointly for a value, if it is a flux or a gradient."""
    leaf = value.terms[0].leaves[0]
    is_smooth = not (is_flux(leaf.field, domain) or is_gradient(value))
    is_shearless = domain == SOLID and "vs" not in cells.material.properties
    if cells.grid.surfaces != "sharp" or is_smooth or is_shearless:
        return []
    return fields_like(scheme, leaf.field)


def fields_like(scheme: Scheme, one: Field) -> list[Field]:
    """Return all velocities, or all stresses."""
    fields = (field for part in scheme.initial.values() for field in part.fields)
    return [field for field in dict.fromkeys(fields) if field.half_step == one.half_step]


class Sampler:
    def __init__(self, tables: CutTables, scheme: Scheme) -> None:
        self._tables, self._grid, self._cells = tables, tables.marked.grid, tables.marked.cut
        self._lattice, self._medium, self._scheme = self._cells.lattice, self._cells.medium, scheme
        self._windows = Windows(tables)
        self._blas = ThreadpoolController()  # kept to one thread, as its rounding depends on them

    def is_near(self, nodes: Indices) -> Array:
        """Tell whether the usual interpolation at these nodes (axis, ...) would cross a surface."""
        return self._lattice.look_up(self._windows.is_near, nodes)

    def at_points(
        self, value: Expression, factors: Array, positions: Array, is_pressure: bool, inject: bool
    ) -> list[Weights]:
        """`factors` are those of the value's terms, as (term, point)."""
        with self._blas.limit(limits=1, user_api="blas"):
            return list(self._at_points(value, factors, positions, is_pressure, inject))

    def at_nodes(self, value: Expression, nodes: Array) -> list[Weights]:
        with self._blas.limit(limits=1, user_api="blas"):
            count = _NODES_AT_ONCE[len(nodes)]
            return [
                part._replace(point=part.point + first)
                for first in range(0, nodes.shape[1], count)
                for part in self._at_nodes(value, nodes[:, first : first + count])
            ]

    def _at_points(
        self, value: Expression, factors: Array, positions: Array, is_pressure: bool, inject: bool
    ) -> Iterator[Weights]:
        grid, axes = self._grid, "".join(self._grid.names)
        material, phase = self._medium.at_points(positions, is_pressure)
        centre = np.array([a.locate(x) for a, x in zip(grid.axes, positions.T, strict=True)])
        for points in self._by_domain(centre, material, phase):
            feet = find_feet(self._cells, grid, points.domain, points.centre)
            is_joint = self._is_joint(value, points, feet)
            wanted = _wanted(value, factors[:, points.number])
            yield from self._jointly(value, wanted, points, feet, is_joint, inject)
            for field in value.fields:
                own = [(leaf, each) for leaf, each in wanted if leaf.field == field]
                yield from self._alone(own, points, feet, ~is_joint, axes, inject)

    def _at_nodes(self, value: Expression, nodes: Array) -> Iterator[Weights]:
        """Like `_at_points`, but a term that is fitted alone uses only the axes that need it.

        In 3D all are, since a joint fit would take thousands of weights for each node.
        """
        material = self._medium.nodal.map(lambda values: take(values, nodes))
        for points in self._by_domain(nodes, material, take(self._medium.shown_phase, nodes)):
            is_joint = np.zeros(len(points.number), bool)
            wanted = _wanted(value, np.ones((len(value.terms), len(is_joint))))
            if len(nodes) < 3 and _joint_fields(self._cells, self._scheme, value, points.domain):
                feet = find_feet(self._cells, self._grid, points.domain, points.centre)
                is_joint = self._is_joint(value, points, feet)
                yield from self._jointly(value, wanted, points, feet, is_joint, False)
            for leaf, each in wanted:
                axes = leaf.field.position + (leaf.axis if isinstance(leaf, Derivative) else "")
                none = np.empty((len(set(axes)), len(is_joint), 0))
                feet = Feet(none, none, np.empty((len(is_joint), 0), int))
                yield from self._alone([(leaf, each)], points, feet, ~is_joint, axes, False)

    def _by_domain(self, centre: Array, material: Material, phase: Array) -> Iterator[Points]:
        # A thin body has joined the other domain, and so has a point in it.
        row = self._lattice.rows(np.rint(centre).astype(int))
        matter = np.array([self._cells.matter[d][""][row] for d in (FLUID, SOLID)])
        has_moved = (
            (row >= 0) & (np.choose(phase % 2, matter) == 0) & (self._cells.thin[""][row] > 0)
        )
        for domain in self._cells.domains:
            signature = np.broadcast_to(signature_of(material, domain), phase.shape)
            every = Points(np.arange(len(phase)), centre, signature, material, domain)
            if (is_in := (phase < VOID) & (phase ^ has_moved == domain)).any():
                yield every.of(is_in)

    def _batches(self, is_taken: Array, axes: str) -> Iterator[Array]:
        which, count = np.flatnonzero(is_taken), _ENTRIES // WIDTH ** len(set(axes))
        return (which[k : k + count] for k in range(0, len(which), count))

    def _alone(
        self, wanted: Wanted, points: Points, feet: Feet, is_taken: Array, axes: str, inject: bool
    ) -> Iterator[Weights]:
        """All that is `wanted` must be of one field."""
        field, fit = wanted[0][0].field, Fit(self._grid, axes)
        if is_flux(field, points.domain):
            feet = feet._replace(beyond=np.full_like(feet.beyond, NOTHING))
        if field.position in self._cells.live[points.domain]:
            for which in self._batches(is_taken, axes):
                nodes, values = self._windows.around(field, some := points.of(which), axes, fit)
                (weights,) = fit.weights(_of(wanted, which), [values], feet.of(which))
                window = Window(field, some, nodes, weights)
                yield from as_stored(window, self._grid, self._tables, inject)

    def _is_joint(self, value: Expression, points: Points, feet: Feet) -> Array:
        is_close = (feet.beyond != NOTHING) & (np.linalg.norm(feet.offset, axis=0) < _JOINT_DEPTH)
        is_needed = bool(_joint_fields(self._cells, self._scheme, value, points.domain))
        has_potential = (points.material.properties.get("vs", np.zeros(())) > 0) | (
            points.domain == FLUID
        )
        is_gentle = feet.curvature * _LEAST_RADIUS < 1
        return np.asarray(is_close.any(axis=1) & is_needed & has_potential & is_gentle)

    def _jointly(
        self,
        value: Expression,
        wanted: Wanted,
        points: Points,
        feet: Feet,
        is_taken: Array,
        inject: bool,
    ) -> Iterator[Weights]:
        """A solid's stresses take in the pressure of a fluid upon it."""
        grid, axes = self._grid, "".join(self._grid.names)
        fields = _joint_fields(self._cells, self._scheme, value, points.domain)
        for which in self._batches(is_taken, axes):
            some, near = points.of(which), feet.of(which)
            read = [(field, some) for field in fields]
            if is_loaded := bool(near.is_loaded.any()) and not fields[0].half_step:
                read.append((fields[0], some._replace(domain=FLUID, signature=np.nan * which)))
            is_solid = points.domain == SOLID
            fit = (
                SolidFit(grid, anisotropy.relative(some.material, grid.names), is_loaded)
                if is_solid
                else FluidFit(grid)
            )
            # Around a small body, the field varies over its radius and not over a wavelength.
            zoom = np.maximum(near.curvature * _WIDE_RADIUS, 1)[:, None]
            windows = [self._windows.around(*part, axes, fit, zoom) for part in read]
            data = [v._replace(is_beyond=k == len(fields)) for k, (_, v) in enumerate(windows)]
            found = fit.weights(_of(wanted, which), data, near._replace(offset=near.offset * zoom))
            found = [w * zoom for w in found] if is_gradient(value) else found
            for part, (nodes, _), weights in zip(read, windows, found, strict=True):
                yield from as_stored(Window(*part, nodes, weights), grid, self._tables, inject)


def _wanted(value: Expression, factors: Array) -> Wanted:
    return [(t.leaves[0], t.factor * own) for t, own in zip(value.terms, factors, strict=True)]


def _of(wanted: Wanted, which: Array) -> Wanted:
    return [(leaf, factors[which]) for leaf, factors in wanted]
