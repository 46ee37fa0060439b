"""The reader of HDF5 and netCDF files, with their dimensions, units and packing."""

import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from wavesim.arrays import Array, pieces
from wavesim.errors import ScenarioError
from wavesim.inputs.formats import netcdf
from wavesim.inputs.formats.base import Dimension, LabelledArray, choose_key, reading

# netCDF leaves these values, by number type, wherever nothing was written.
_DEFAULT_FILLS = {
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
    "i2": -32767,
    "i4": -2147483647,
    "i8": -9223372036854775806,
    "u2": 65535,
    "u4": 4294967295,
}
_NO_COORDINATES = "This is a netCDF dimension but not a netCDF variable"


def read(path: Path, key: str | None) -> LabelledArray:
    with reading(path, "HDF5 or netCDF"), path.open("rb") as handle:
        if handle.peek(4).startswith(netcdf.SIGNATURES):
            return _read_classic(path, netcdf.read_variables(path), key)
        # Given a handle in place of a path, HDF5 takes no lock and opens no other file.
        with h5py.File(handle) as file:
            return _read_hdf5(path, file, key and key.strip("/"))


def _read_classic(path: Path, variables: Mapping[str, Any], key: str | None) -> LabelledArray:
    names = [name for name in variables if variables[name].dimensions not in ((), (name,))]
    variable = variables[key := choose_key(path, key, names)]
    dimensions = (
        describe_dimension(name, variables[name].values, variables[name].attributes)
        if name in variables and variables[name].dimensions == (name,)
        else Dimension(name)
        for name in variable.dimensions
    )
    array = _read_values(path, variable.values, variable.attributes, default_fill=True)
    return array._replace(name=key, dimensions=tuple(dimensions))


def _read_hdf5(path: Path, file: Any, key: str | None) -> LabelledArray:
    names: list[str] = []
    file.visit(names.append)
    names = [name for name in names if _is_array(item := file[name]) and not item.is_scale]
    if key and _is_array(find_member(path, file, key)):
        names.append(key)  # the walk above finds only one name of a dataset that has several
    dataset = file[choose_key(path, key, names)]
    default = _DEFAULT_FILLS.get(dataset.dtype.str[1:])
    default_fill = bool(default and dataset.fillvalue == default)
    array = _read_values(path, read_dataset(path, dataset), dataset.attrs, default_fill)
    if not dataset.id.get_storage_size():
        problem = f"was never written, so all its values are {dataset.fillvalue}"
        array = array._replace(warning=f"{dataset.name[1:]} in {path} {problem}")
    dimensions = tuple(map(_hdf5_dimension, dataset.dims, dataset.shape))
    return array._replace(dimensions=dimensions, name=dataset.name)


def _is_array(item: Any) -> bool:
    return isinstance(item, h5py.Dataset) and bool(item.shape)


def find_member(path: Path, group: Any, key: str) -> Any:
    """Return the item at `key` in an HDF5 group, or None. A link to another file is an error."""
    for name in key.split("/"):
        if not isinstance(group, h5py.Group) or not name:
            return None
        if isinstance(link := group.get(name, getlink=True), h5py.ExternalLink):
            raise ScenarioError(
                f"{key} in {path} is only a link to {link.path} in {link.filename}; name that file"
            )
        group = group.get(name)
    return group


def read_dataset(path: Path, dataset: Any) -> Array:
    """Memory-map a dataset if it is contiguous, and read it otherwise."""
    if dataset.is_virtual:  # HDF5 would crash, or silently fill the parts that it cannot find
        files = ", ".join(sorted({source.file_name for source in dataset.virtual_sources()})[:3])
        raise ScenarioError(
            f"{dataset.name[1:]} in {path} is a virtual dataset, with its values in {files}; "
            "name the file that holds them, or save them as one array"
        )
    # Behind a user block, a dataset that was never written still reports an offset.
    offset: Any = dataset.id.get_offset() if dataset.id.get_storage_size() else None
    dtype = dataset.dtype
    mappable = offset is not None and not dtype.hasobject and dataset.ndim
    values = np.memmap(path, dtype, "r", offset, dataset.shape) if mappable else dataset[...]
    if dtype.names == ("real", "imag"):  # MATLAB stores complex numbers as such records
        if dtype[0].kind == "f" and dtype.itemsize == 2 * dtype[0].itemsize:
            return np.asarray(values).view(f"{dtype[0].str[0]}c{dtype.itemsize}")
        return np.asarray(values["real"] + 1j * values["imag"])
    return np.asarray(values)


def _hdf5_dimension(dimension: Any, count: int) -> Dimension:
    try:
        scale = dimension[0]
    except (RuntimeError, IndexError, KeyError):  # there is no scale, or it was not copied along
        return Dimension(dimension.label)
    name = dimension.label or posixpath.basename(scale.name or "")
    if scale.shape != (count,) or _NO_COORDINATES in (text_of(scale.attrs, "NAME") or ""):
        return Dimension(name)
    return describe_dimension(name, scale[...], scale.attrs)


def describe_dimension(name: str, values: Array, attributes: Mapping[str, Any]) -> Dimension:
    if values.dtype.kind not in "fiu":
        return Dimension(name)
    upward = (text_of(attributes, "positive") or "").lower() == "up"
    coordinates = unpack(values, attributes).astype(float)
    return Dimension(name, 0 - coordinates if upward else coordinates, text_of(attributes, "units"))


def _read_values(
    path: Path, packed: Array, attributes: Mapping[str, Any], default_fill: bool
) -> LabelledArray:
    """Unpack a variable, and replace the values outside its valid range with NaN."""
    array = LabelledArray(unpack(packed, attributes, default_fill), text_of(attributes, "units"))
    limits = [np.ravel(attributes.get(f"valid_{name}", [])) for name in ("range", "min", "max")]
    limits = [limit if limit.dtype.kind in "fiu" else np.empty(0) for limit in limits]
    low, high = limits[0].reshape(2, 1) if len(limits[0]) == 2 else limits[1:]
    if packed.dtype.kind not in "fiu":
        return array
    for limit, is_beyond in (low, np.less), (high, np.greater):
        if len(limit) != 1:
            continue
        values, bound = _as_unsigned(packed, attributes), _as_unsigned(limit, attributes).item()
        if limit.dtype.kind == "f" and packed.dtype.kind != "f":  # then it is in unpacked units
            rounding = abs(_packing(attributes)[0]) / 2
            values, bound = array.values, bound + (rounding if limit is high else -rounding)
        with np.errstate(over="ignore"):  # a limit may be out of range for float32
            if not any(is_beyond(values[part], bound).any() for part in pieces(values)):
                continue
            invalid = is_beyond(values, bound) & ~np.isnan(array.values)
        if invalid.any():
            array = array._replace(
                values=np.where(invalid, np.nan, array.values),
                warning=f"{path} has values outside its valid range, such as "
                f"{array.values[invalid][0]:g}, which are read as missing",
            )
    return array


def _as_unsigned(values: Array, attributes: Mapping[str, Any]) -> Array:
    if values.dtype.kind == "i" and (text_of(attributes, "_Unsigned") or "").lower() == "true":
        return values.view(values.dtype.str.replace("i", "u"))
    return values


def _packing(attributes: Mapping[str, Any]) -> tuple[float, float]:
    scale, offset = attributes.get("scale_factor", 1), attributes.get("add_offset", 0)
    return np.asarray(scale, float).item(), np.asarray(offset, float).item()


def unpack(packed: Array, attributes: Mapping[str, Any], default_fill: bool = False) -> Array:
    """Apply the scale and offset of the CF conventions, and replace missing values with NaN."""
    if packed.dtype.kind not in "fiu":
        return packed
    marks = [np.ravel(attributes.get(name, [])) for name in ("_FillValue", "missing_value")]
    fills = [fill for mark in marks if mark.dtype.kind in "fiu" for fill in mark.tolist()]
    if default_fill and "_FillValue" not in attributes:
        fills.append(_DEFAULT_FILLS.get(packed.dtype.str[1:], np.nan))
    values = _as_unsigned(packed, attributes)
    if "scale_factor" in attributes or "add_offset" in attributes:
        scale, offset = _packing(attributes)
        values = values.astype(float) * scale + offset
    with np.errstate(over="ignore"):  # a fill value may be out of range for float32
        for fill in fills:  # searching first keeps an array without missing values memory-mapped
            if not np.isnan(fill) and any((packed[part] == fill).any() for part in pieces(packed)):
                values = np.where(packed == fill, np.nan, values)
    return values


def text_of(attributes: Mapping[str, Any], name: str) -> str | None:
    """Return a text attribute, which may be stored as a string, as bytes or in an array."""
    values = np.ravel(attributes.get(name, "")).tolist()
    text = values[0] if values and not isinstance(values[0], h5py.Empty) else ""
    return (text.decode(errors="replace") if isinstance(text, bytes) else str(text)).strip() or None
