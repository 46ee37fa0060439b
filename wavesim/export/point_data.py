"""The nodes of a file for ParaView, and real arrays on them that are read in bounded memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wavesim.arrays import PIECE_BYTES, Array, pieces
from wavesim.quantities import plural
from wavesim.store.mesh import StoredMesh
from wavesim.store.result import LazyArray

Nodes = Mapping[str, Array]  # the coordinates along each of some axes of the result

_COMPLEX_PARTS: dict[str, Callable[[Array], Array]] = {
    "_real": np.real,
    "_imag": np.imag,
    "_abs": np.abs,
}


class Image(NamedTuple):
    """Evenly spaced nodes. Each member is in the order z, y, x, and a missing axis has one node."""

    shape: tuple[int, ...]
    origin: tuple[float, ...]
    spacing: tuple[float, ...]

    @classmethod
    def of(cls, nodes: Nodes) -> "Image":
        axes = [nodes.get(name, np.zeros(1)) for name in "zyx"]
        steps = [float(np.ptp(at)) / max(len(at) - 1, 1) for at in axes]
        spacing = tuple(step or max(steps) or 1.0 for step in steps)
        return cls(tuple(map(len, axes)), tuple(float(at[0]) for at in axes), spacing)

    def __str__(self) -> str:
        counts = [f"{count:,}" for count in self.shape[::-1] if count > 1]
        return f"{' × '.join(counts)} nodes" if counts else "1 node"


class Unstructured(NamedTuple):
    """Points as (point, xyz), and cells by type."""

    points: Array
    cells: Mapping[str, Array]

    @classmethod
    def of(cls, mesh: StoredMesh, numbers: Array) -> "Unstructured":
        """Take the points with these numbers. Those that lose all their cells become vertices."""
        cells = {k: np.searchsorted(numbers, at) for k, at in mesh.cells_within(numbers).items()}
        part = StoredMesh(mesh.points[numbers], cells)
        if len(loose := np.flatnonzero(~part.is_used & (mesh.is_used[numbers] | (not cells)))):
            cells["vertex"] = loose[:, None]
        return cls(part.points, cells)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.points),)

    @property
    def cell_count(self) -> int:
        return sum(map(len, self.cells.values()))

    def __str__(self) -> str:
        return f"{plural(len(self.points), 'point')} and {plural(self.cell_count, 'cell')}"


class PointData(NamedTuple):
    """A scalar, or a vector with the components x, y and z."""

    name: str
    components: Sequence[LazyArray | None]  # None stands for zero
    leading: tuple[int, ...]  # the index of the shot and of the frequency
    part: Callable[[Array], Array]
    nodes: Nodes
    mask: LazyArray | None  # NaN where there is no material

    @property
    def _array(self) -> LazyArray:
        return next(array for array in self.components if array is not None)

    @property
    def dtype(self) -> np.dtype:
        return np.finfo(self._array.dtype).dtype

    @property
    def is_temporal(self) -> bool:
        return "time" in self._array.dims

    @property
    def vector_shape(self) -> tuple[int, ...]:
        return (3,) if len(self.components) > 1 else ()

    def blocks(self, frame: int) -> Iterator[tuple[tuple[slice, ...], Array]]:
        """Yield a frame in pieces, each with its index along z, y and x, or along the points."""
        leading = (*self.leading, *[frame] * self.is_temporal)
        names = ["index"] if "index" in self.nodes else list("zyx")
        shape = [len(self.nodes.get(name, [0])) for name in names]
        for piece in pieces(np.broadcast_to(np.zeros((), self.dtype), shape), PIECE_BYTES // 4):
            index = (*piece, *[slice(None)] * (len(shape) - len(piece)))
            cuts = dict(zip(names, index, strict=True))
            nodes = {name: at[cuts[name]] for name, at in self.nodes.items()}
            size = [len(nodes.get(name, [0])) for name in names]
            values = np.zeros((*size, len(self.components)), self.dtype)
            for number, array in enumerate(self.components):
                if array is not None:
                    values[..., number] = self.part(_read(array, leading, nodes)).reshape(size)
            if self.mask is not None:
                values[np.isnan(_read(self.mask, (), nodes)).reshape(size)] = np.nan
            yield index, values.reshape(*size, *self.vector_shape)


def point_data(
    fields: Mapping[str, LazyArray],
    pattern: str,
    leading: tuple[int, ...],
    nodes: Nodes,
    mask: LazyArray | None,
) -> Iterator[PointData]:
    """Yield each field, and each vector that has all its components, named by `pattern`."""
    found: dict[str, list[LazyArray | None]] = {name: [array] for name, array in fields.items()}
    has_vectors = len(nodes) > 1 and any(len(at) > 1 for at in nodes.values())
    for stem, vector in {"v": "v", "u": "u", "a": "a", "intensity_": "intensity_vector"}.items():
        if has_vectors and all(stem + axis in fields for axis in nodes):
            found[vector] = [fields.get(stem + axis) for axis in "xyz"]
    is_complex = next(iter(fields.values())).dtype.kind == "c"
    for name, components in found.items():
        for suffix, part in (_COMPLEX_PARTS if is_complex else {"": np.real}).items():
            yield PointData(pattern.format(name) + suffix, components, leading, part, nodes, mask)


def _read(array: LazyArray, leading: tuple[int, ...], nodes: Nodes) -> Array:
    """Read an array at evenly spaced nodes that are among its own."""
    coords, index = array.coords, []
    for name, wanted in nodes.items():
        found = np.searchsorted(coords[name], wanted)
        index.append(slice(found[0], found[-1] + 1, max(np.ptp(found[:2]), 1)))
    return np.asarray(array[*leading, *index])
