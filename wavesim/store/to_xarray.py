"""A result as xarray's objects, which read their values only when they are used."""

import posixpath
from collections.abc import Iterable
from typing import Any

import numpy as np

from wavesim.store.contents import COORDINATES, Source, coordinates_of
from wavesim.store.lazy_array import LazyArray

try:
    import xarray
    from xarray import DataTree
    from xarray.backends import BackendArray, BackendEntrypoint
    from xarray.core import indexing  # which xarray documents for the authors of back ends
except ImportError as error:
    raise ImportError(
        'to_xarray needs xarray 2024.10 or later; install it with pip install "xarray>=2024.10", '
        "or in a checkout with scripts/setup xarray"
    ) from error


def data_array(source: Source, path: str) -> xarray.DataArray:
    coordinates = [other for other in coordinates_of(source, path).values() if other != path]
    return _dataset(source, [path], coordinates)[posixpath.basename(path)]


def data_tree(source: Source) -> DataTree:
    """Return a node for each group of the result.

    The variables at the root become its attributes. A node must have its parent's length along
    a dimension that both have, but an output may be recorded for only some of the shots.
    """
    groups: dict[str, list[str]] = {}
    for path in source.variables:
        groups.setdefault(posixpath.dirname(path), []).append(path)
    at_root = {path: np.array(source.read(path)) for path in groups.pop("") if path != "shot"}
    nodes = {"/": xarray.Dataset(attrs={**source.attributes, **at_root})}
    for group, paths in groups.items():
        names = {path: posixpath.basename(path) for path in paths}
        arrays = [path for path in paths if source.variables[path].dims != (names[path],)]
        # In a group that holds only positions, such as /sources, they are the data.
        fields = [path for path in arrays if names[path] not in COORDINATES] or arrays
        nodes[group] = _dataset(source, fields, [path for path in paths if path not in fields])
    return DataTree.from_dict(nodes)


def _dataset(source: Source, fields: Iterable[str], coordinates: Iterable[str]) -> xarray.Dataset:
    def variable(path: str, is_lazy: bool) -> xarray.Variable:
        array = LazyArray(source, path)
        values: Any = indexing.LazilyIndexedArray(_Values(array)) if is_lazy else array[...]
        if array.dtype.kind == "S":
            values = np.strings.decode(array[...])
        return xarray.Variable(array.dims, values, {"units": array.units} if array.units else {})

    lazy = xarray.Dataset({posixpath.basename(path): variable(path, True) for path in fields})
    coords = {posixpath.basename(path): variable(path, False) for path in coordinates}
    return xarray.open_dataset(lazy, engine=_Engine).assign_coords(coords)


class _Engine(BackendEntrypoint):
    """Through `open_dataset`, values are cached once read, and copied before they are changed."""

    def open_dataset(self, filename_or_obj: Any, *, drop_variables: Any = None) -> Any:
        return filename_or_obj


class _Values(BackendArray):
    def __init__(self, array: LazyArray) -> None:
        self._array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def __deepcopy__(self, memo: object) -> "_Values":
        return self  # nothing can change it

    def _read(self, index: tuple[Any, ...]) -> Any:
        """Index each axis on its own. NumPy would combine a number with a list on another axis."""
        slices = (slice(k, k + 1) if _is_number(k) else k for k in index)
        return self._array[tuple(slices)][tuple(0 if _is_number(k) else slice(None) for k in index)]


def _is_number(index: Any) -> bool:
    return isinstance(index, int | np.integer)
