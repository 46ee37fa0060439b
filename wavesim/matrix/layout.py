"""How outputs show the state of a matrix run: directly or through a basis, on nodes or a mesh."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, Matrix
from wavesim.errors import ScenarioError
from wavesim.geometry.positions import vector
from wavesim.inputs import Inputs
from wavesim.matrix import linalg
from wavesim.matrix.mesh import Mesh, load_mesh
from wavesim.physics.grid import Axis
from wavesim.physics.interpolation import RADIUS, value_weights
from wavesim.quantities import plural
from wavesim.scenario.matrices import COEFFICIENTS, Operator

_LEAST_NODES = 3.3  # in a wavelength, for interpolation to be right to about 1e-3


class Readout(NamedTuple):
    """The values of an output: some `columns` of the state, or the basis times those."""

    shape: tuple[int, ...]
    columns: Array
    basis: Matrix | None = None
    rows: Array | None = None  # of that product; None for all

    @property
    def values(self) -> int:
        """The number that is computed for one state."""
        return len(self.columns) if self.basis is None else linalg.shape_of(self.basis)[0]


@dataclass(frozen=True)
class Field:
    rows: Array  # at each node, as z, y, x: of the basis if there is one, or else of the state
    columns: range  # of the state, which hold this field or its coefficients
    basis: Matrix | None = None
    is_windowed: bool = True  # the coefficients are always output whole

    def readout(self, window: Sequence[slice] = ()) -> Readout:
        rows = self.rows[*window] if self.is_windowed else self.rows
        shape, rows, basis = rows.shape, rows.ravel(), self.basis
        if basis is None:
            return Readout(shape, rows + self.columns.start)
        columns = np.array(self.columns)
        if 2 * len(rows) <= self.rows.size and (part := linalg.some_rows(basis, rows)) is not None:
            return Readout(shape, columns, part)
        is_whole = np.array_equal(rows, np.arange(self.rows.size))
        return Readout(shape, columns, basis, None if is_whole else rows)

    def sampled(self, weights: Matrix) -> Matrix:
        """Return what these weights of the field's rows make of the state's leading entries."""
        if self.basis is not None:
            weights = linalg.product(weights, self.basis)
        if linalg.is_sparse(weights):
            before = scipy.sparse.csr_array((weights.shape[0], self.columns.start))
            return scipy.sparse.hstack([before, weights], format="csr")
        return np.pad(weights, [(0, 0), (0, 0), (self.columns.start, 0)])


@dataclass(frozen=True)
class Layout:
    axes: Sequence[Axis]  # of snapshots and maps, in the order z, y, x
    length_unit: str
    fields: Mapping[str, Field]
    mesh: Mesh | None

    @property
    def position_names(self) -> tuple[str, ...]:
        """The axes along which receivers may be placed."""
        if self.mesh:
            return self.mesh.names
        return tuple(axis.name for axis in self.axes if axis.name != "index")

    def is_coarse_at(self, positions: Mapping[str, Array], wavelength: float) -> bool:
        """Tell whether any lies between nodes, of which a wavelength has too few."""
        coarse = (
            a for a in self.axes if a.spacing * _LEAST_NODES > wavelength and a.name in positions
        )
        return any((axis.locate(positions[axis.name]) % 1).any() for axis in coarse)

    def weights(self, key: str, positions: Array) -> Matrix:
        """Return the weights that interpolate a field's rows at positions (point, axis)."""
        if self.mesh:
            return self.mesh.weights(key, positions)
        count, rows = len(positions), next(iter(self.fields.values())).rows
        node, weight = np.zeros((count, 1), np.int64), np.ones((count, 1))
        for axis, coordinates in zip(self.axes, positions.T, strict=True):
            if len(outside := coordinates[~axis.contains(coordinates)]):
                raise ScenarioError(f"{key}: {axis.name} = {outside[0]:.10g} is outside; {axis}")
            nodes, weights = _along(axis, coordinates)
            node = (node[:, :, None] * axis.nodes + nodes[:, None]).reshape(count, -1)
            weight = (weight[:, :, None] * weights[:, None]).reshape(count, -1)
        point, tap = np.nonzero(weight)
        entries = weight[point, tap], (point, rows.flat[node[point, tap]])
        return scipy.sparse.csr_array(entries, shape=(count, rows.size))


def read_layout(table: Operator, size: int, basis: Matrix | None, inputs: Inputs) -> Layout:
    """`size` is that of the state."""
    names, shown, what = table.fields or ["state"], size, "the state's"
    if basis is not None:
        shown, rest = divmod(linalg.shape_of(basis)[0], len(names))
        what = "the basis's" if len(names) == 1 else "each field's"
        if rest:
            raise ScenarioError(
                f"operator.basis is {linalg.describe(basis)}, whose rows cannot be shared equally "
                f"by {plural(len(names), 'field')}; stack the fields end to end"
            )
    mesh = load_mesh("operator.mesh", table.mesh, inputs) if table.mesh else None
    if mesh and len(mesh.points) != shown:
        raise ScenarioError(
            f"operator.mesh has {plural(len(mesh.points), 'point')} for {what} {shown:,} values; "
            "to restore fixed nodes, or to show one component of several, give an operator.basis "
            "with a row for each point"
        )
    axes, rows = _axes(table, shown, what)
    bases = [None] if basis is None else linalg.split_rows(basis, len(names))
    fields = {name: Field(rows, range(size), part) for name, part in zip(names, bases, strict=True)}
    if "velocity" in table.field_names:
        fields.setdefault("velocity", Field(rows, range(size, 2 * size), basis))
    if basis is not None:
        fields[COEFFICIENTS] = Field(np.arange(size), range(size), is_windowed=False)
    return Layout(axes, "m" * bool(table.given("spacing", "origin")), fields, mesh)


def _axes(table: Operator, size: int, what: str) -> tuple[list[Axis], Array]:
    """Return the axes of results, in the order z, y, x, and a field's row at each node."""
    shape = {str(name): count for name, count in (table.shape or {}).items()} or {"index": size}
    if np.prod(list(shape.values()), dtype=object) != size:
        raise ScenarioError(
            f"operator.shape: {shape} does not hold {what} {size:,} values; make the two agree"
        )
    names, stored = tuple(sorted(shape, reverse=True)), list(table.axes or shape)
    spacings = vector("operator.spacing", table.spacing or 1, names).tolist()
    origins = vector("operator.origin", table.origin or 0, names, 0).tolist()
    if not table.given("spacing", "origin"):  # the coordinates are node numbers, and stay integers
        spacings, origins = [1] * len(names), [0] * len(names)
    axes = list(map(Axis, names, map(shape.__getitem__, names), spacings, origins))
    rows = np.arange(size).reshape([shape[name] for name in stored])
    return axes, rows.transpose([stored.index(name) for name in names])


def _along(axis: Axis, coordinates: Array) -> tuple[Array, Array]:
    """Return nodes and weights as (point, tap): a windowed sinc, or a polynomial near the ends."""
    centre = axis.locate(coordinates)[:, None]
    node = np.floor(centre).astype(np.int64) + np.arange(1 - RADIUS, RADIUS + 1)
    weight = value_weights(node - centre, (node < 0) | (node >= axis.nodes))
    return node.clip(0, axis.nodes - 1), weight
