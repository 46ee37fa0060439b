"""One array of a result, which is read only as far as it is used."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from wavesim.arrays import Array
from wavesim.markup import html_table
from wavesim.quantities import plural
from wavesim.store.contents import Source, coordinates_of, describe_shape
from wavesim.store.memory import MemoryStore

if TYPE_CHECKING:
    import xarray


def _method(name: str, *, may_be_view: bool = False) -> Callable[..., Any]:
    """Return NumPy's method of that name. It works on a copy if its result could be a view."""

    def method(self: "LazyArray", *arguments: Any, **options: Any) -> Any:
        values = np.asarray(self) if may_be_view else self._view()
        return getattr(values, name)(*arguments, **options)

    method.__name__, method.__doc__ = name, f"See `numpy.ndarray.{name}`."
    return method


class LazyArray(NDArrayOperatorsMixin):
    """A stored array. Indexing reads only the selected part, and `numpy.asarray` reads it all.

    NumPy's functions, operators and common methods also read it all, and return NumPy's arrays.
    """

    __hash__ = object.__hash__  # which the elementwise == would otherwise remove

    def __init__(self, source: Source, path: str) -> None:
        variable = source.variables[path]
        self._source, self._path = source, path
        self.dims, self.shape = variable.dims, variable.shape
        self.dtype, self.units = variable.dtype, variable.units

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def coords(self) -> dict[str, Array]:
        """The coordinates along each of `dims`.

        Traces also have x, y, z as (shot, receiver), and whichever of channel, station, area and
        shot_number their scenario gives.
        """
        found = {name: np.asarray(array) for name, array in coordinate_arrays(self).items()}
        return {k: np.strings.decode(v) if v.dtype.kind == "S" else v for k, v in found.items()}

    @property
    def T(self) -> Array:
        return np.asarray(self).T

    @property
    def real(self) -> Array:
        return self._view().real.copy()

    @property
    def imag(self) -> Array:
        return self._view().imag.copy()

    def to_xarray(self) -> "xarray.DataArray":
        """Return a DataArray with these dimensions, coordinates and units. It is lazy too."""
        from wavesim.store import to_xarray  # xarray is optional, and slow to load

        return to_xarray.data_array(self._source, self._path)

    def __getitem__(self, index: Any) -> Any:
        return self._source.read(self._path)[index].copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._source.read(self._path), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        changed = inputs[:1] if method == "at" else options.get("out", ())
        if any(isinstance(array, LazyArray) for array in changed):
            raise ValueError("a result's array is read-only; change a copy, such as array[...]")
        operands = (a._view() if isinstance(a, LazyArray) else a for a in inputs)
        return getattr(ufunc, method)(*operands, **options)

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave the other arrays of a result in memory behind."""
        source = self._source
        if isinstance(source, MemoryStore):
            source = source.only(self._path, *coordinates_of(source, self._path).values())
        return LazyArray, (source, self._path)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{dim}: {n}" for dim, n in zip(self.dims, self.shape, strict=True))
        return f"<{self._path} ({sizes}) {self.dtype}>"

    def _repr_html_(self) -> str:
        rows = {
            "shape": describe_shape(self.dims, self.shape, self.nbytes),
            "values": f"{self.dtype}{_in_units(self.units)}",
        }
        coords = self.coords
        for name, array in coordinate_arrays(self).items():
            rows[name] = _describe_range(coords[name]) + _in_units(array.units)
        return html_table(self._path, rows)

    def _view(self) -> Array:
        """Return the values, read-only. Unless they are compressed, no copy is made."""
        values = np.asarray(self._source.read(self._path)).view()
        values.flags.writeable = False
        return values

    # These come last, since their names hide built-in functions in the body of the class.
    min, max, argmin, argmax = map(_method, ("min", "max", "argmin", "argmax"))
    sum, cumsum, mean, std, var = map(_method, ("sum", "cumsum", "mean", "std", "var"))
    all, any, clip, dot = map(_method, ("all", "any", "clip", "dot"))
    copy, flatten, item, tolist = map(_method, ("copy", "flatten", "item", "tolist"))
    astype, conj, ravel, reshape, round, squeeze, swapaxes, transpose = (
        _method(name, may_be_view=True)
        for name in (
            *("astype", "conj", "ravel", "reshape"),
            *("round", "squeeze", "swapaxes", "transpose"),
        )
    )


def coordinate_arrays(array: LazyArray) -> dict[str, LazyArray]:
    """Return the coordinates as lazy arrays, which have dimensions and units of their own."""
    paths = coordinates_of(array._source, array._path)
    return {name: LazyArray(array._source, path) for name, path in paths.items()}


def _in_units(units: str) -> str:
    return f", in {units}" if units not in ("", "1") else ""


def _describe_range(values: Array) -> str:
    if values.dtype.kind == "U":
        names = list(dict.fromkeys(filter(None, values.ravel().tolist())))
        return ", ".join(names[:6]) + f" and {plural(len(names) - 6, 'other')}" * (len(names) > 6)
    if not (values := values[~np.isnan(values)]).size:  # shots with fewer points are padded
        return "none"
    return " to ".join(dict.fromkeys(f"{end:.8g}" for end in (values.min(), values.max())))
