"""The reader of arrays in memory that carry labels: xarray's DataArrays, and a result's own.

A DataArray is known by its attributes, so xarray need not be imported. Its labels follow the
conventions of a netCDF file.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wavesim.arrays import Array, is_labelled
from wavesim.inputs.formats import hdf5
from wavesim.inputs.formats.base import Dimension, LabelledArray
from wavesim.store.lazy_array import LazyArray, coordinate_arrays


def read(data: Any) -> LabelledArray:
    if isinstance(data, LazyArray):
        scales = coordinate_arrays(data)
        dimensions = [
            _dimension(dim, scales[dim][...], {"units": scales[dim].units})
            if dim in scales
            else Dimension(dim)
            for dim in data.dims
        ]
        return LabelledArray(np.asarray(data), data.units or None, tuple(dimensions))
    coords = getattr(data, "coords", {})  # xarray's Variable has none
    dimensions = [
        _dimension(str(dim), np.asarray(coords[dim]), coords[dim].attrs)
        if dim in coords
        else Dimension(str(dim))
        for dim in data.dims
    ]
    values = data.data
    if not type(values).__module__.startswith("cupy"):
        # xarray removes the attributes of packing once it has applied them.
        values = hdf5.unpack(data.to_numpy(), data.attrs)
    unit, name = hdf5.text_of(data.attrs, "units"), str(getattr(data, "name", None) or "")
    return LabelledArray(values, unit, tuple(dimensions), name=name)


def column_names(data: Any) -> list[str]:
    """Return the coordinates of the last dimension if they are text, such as x and z."""
    if not is_labelled(data) or not data.dims:
        return []
    names = np.ravel(getattr(data, "coords", {}).get(data.dims[-1], [])).tolist()
    return names if all(isinstance(name, str) for name in names) else []


def _dimension(name: str, values: Array, attributes: Mapping[str, Any]) -> Dimension:
    if values.ndim != 1:
        return Dimension(name)
    if values.dtype.kind in "mM":  # durations, or dates, which count from the first
        elapsed = values - values[:1] if values.dtype.kind == "M" else values
        return Dimension(name, elapsed / np.timedelta64(1, "s"), "s")
    return hdf5.describe_dimension(name, values, attributes)
