"""Loads the arrays that a scenario refers to, and remembers which they were."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from wavesim import formats
from wavesim.arrays import Array, DeviceArray, Matrix, is_mapped, pieces, to_host
from wavesim.errors import RunError, ScenarioError
from wavesim.formats.table import Column, TextTable
from wavesim.scenario.base import ArrayReference
from wavesim.scenario.document import IN_MEMORY

Units = Mapping[str, float]
Axes = Mapping[str, int | None]  # the length that each must have, if any

SPEED: Units = {"m/s": 1, "km/s": 1e3, "ft/s": 0.3048, "mm/us": 1e3, "mm/µs": 1e3}
LENGTH: Units = {"m": 1, "km": 1e3, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "µm": 1e-6, "ft": 0.3048}
PRESSURE: Units = {"Pa": 1, "kPa": 1e3, "MPa": 1e6}

_COPY_BYTES = 64 << 20  # smaller files are read whole, and may then change during the run


class Inputs:
    def __init__(self) -> None:
        self._arrays: dict[str, Matrix] = {}
        self._mapped: dict[Path, tuple[int, ...]] = {}

    def digests(self) -> dict[str, str]:
        """A hash of each array, by its key in the scenario."""
        return {key: _digest(values) for key, values in self._arrays.items()}

    def check_untouched(self, references: Iterable[ArrayReference]) -> None:
        """For files that are read as the run goes: what was computed since a change is wrong."""
        for path in {Path(each.file or "") for each in references} & self._mapped.keys():
            before = self._mapped[path]  # a file that was replaced by another is still mapped
            if path.exists() and (now := _state(path))[0] == before[0] and now != before:
                raise RunError(f"{path} was written to during the run; put the original back")

    def array(
        self,
        key: str,
        reference: ArrayReference,
        axes: Axes,
        units: Units,
        default_axes: Sequence[str] | None = None,
    ) -> Array:
        """Real numbers on the host, in SI units, as `signal` arranges them."""
        with _about(key):
            values, unit = self._arrange(key, reference, axes, default_axes)
            if values.dtype.kind == "c":
                raise ScenarioError("must hold real numbers, not complex ones")
            values = values.copy(order="K") if is_mapped(values) else to_host(values)
            self._arrays[key] = values  # so that hashing it does not fetch it again
            return np.asarray(_in_si(values, unit if units else reference.unit, units))

    def signal(
        self, key: str, reference: ArrayReference, axes: Axes, default_axes: Sequence[str] | None
    ) -> DeviceArray:
        """With `axes` in order, of length one where it lacks them. A CuPy array stays one."""
        with _about(key):
            return _in_si(self._arrange(key, reference, axes, default_axes)[0], reference.unit, {})

    def matrix(self, key: str, reference: ArrayReference, vector_is: str = "row") -> Matrix:
        """Sparse by rows, or else dense as (block, row, column). `vector_is` names a lone axis."""
        with _about(key):
            path = Path(reference.file or "")
            if not reference.axes and formats.has_no_convention(path, reference.dtype):
                raise ScenarioError(
                    'add axes, slowest first: ["row", "column"] as NumPy and C write a matrix, '
                    'or ["column", "row"] as MATLAB, Julia and Fortran do'
                )
            values = self._read(reference, dict.fromkeys(reference.axes or []))[0]
            axes = dict.fromkeys(("block", "row", "column"))
            names = reference.axes or ([vector_is] if values.ndim == 1 else [*axes][-values.ndim :])
            _check_names(names, axes)
            if not scipy.sparse.issparse(values):
                values = _order(to_host(values), names, axes)
            elif sorted(names) == ["column", "row"]:
                values = _canonical(values if names[0] == "row" else values.T)
            else:
                raise ScenarioError('a sparse matrix has the axes "row" and "column" alone')
            self._arrays[key] = values
            return _in_si(values, reference.unit, {})

    def points(self, key: str, reference: ArrayReference, axes: Sequence[str]) -> dict[str, Array]:
        """The columns of a table of points, in metres, with `shot` if the table has it."""
        with _about(key):
            others = [name for name in ("x", "y", "z", "shot") if name not in axes]
            is_text = formats.is_text(Path(reference.file or ""), reference.dtype)
            table = TextTable(_existing(reference)) if is_text else None
            if table and (not reference.axes or table.has_headings(axes)):
                columns = table.named(axes, others)
            else:
                columns = self._columns(reference, axes)
            found = {}
            for name in sorted(columns.keys() & {*axes, *others}):
                unit = None if name == "shot" else _agreed(reference.unit, columns[name].unit)
                found[name] = _in_si(columns[name].values, unit, LENGTH)
            self._arrays[key] = np.array(list(found.values()))
            return found

    def _columns(self, reference: ArrayReference, axes: Sequence[str]) -> dict[str, Column]:
        names = [name.lower() for name in reference.axes or []]
        if not set(axes) <= set(names):
            raise ScenarioError(f"add axes that name its columns, such as {_listed(axes)}")
        values = self._read(reference, {"point": None, "column": len(names)})[0]
        values = np.atleast_2d(to_host(_dense(values)))
        if values.shape[1:] != (len(names),) or values.dtype.kind == "c":
            raise ScenarioError(
                f"needs the real columns {_listed(names)}, not the shape {values.shape}"
            )
        return {n: Column(v.astype(float), None) for n, v in zip(names, values.T, strict=True)}

    def _arrange(
        self, key: str, reference: ArrayReference, axes: Axes, default_axes: Sequence[str] | None
    ) -> tuple[DeviceArray, str | None]:
        if (names := reference.axes or default_axes) is None:
            raise ScenarioError(
                f"add axes, slowest first as NumPy shows them: for example "
                f"axes = {_listed(list(axes))} or {_listed(list(axes)[::-1])}"
            )
        _check_names(names, axes)
        values, unit = self._read(reference, {name: axes[name] for name in names})
        if (
            not reference.axes
            and values.ndim > 1
            and len(names) > 1
            and formats.has_no_convention(Path(reference.file or ""), reference.dtype)
        ):
            raise ScenarioError(f"add axes, slowest first, such as {_listed(names)}")
        names = names if reference.axes else names[: values.ndim]
        self._arrays[key] = _order(_dense(values), names, axes)
        return self._arrays[key], _agreed(reference.unit, unit)

    def _read(self, reference: ArrayReference, shape: Axes) -> tuple[Matrix, str | None]:
        """Floating-point numbers. `shape` is what is expected, for files that do not say."""
        if reference.file is None:
            values, unit = _from_memory(reference.data), None
        else:
            path = _existing(reference)
            shape = {name: (reference.shape or {}).get(name, n) for name, n in shape.items()}
            values, unit = formats.read(path, reference.key, reference.dtype, shape)
            if is_mapped(values) and values.nbytes <= _COPY_BYTES:
                values = values.copy(order="K")
            elif is_mapped(values):
                self._mapped[path] = _state(path)
        if values.dtype.kind not in "fciub" or 0 in values.shape or values.ndim == 0:
            raise ScenarioError(
                f"must be an array of numbers, not {values.shape} of {values.dtype}"
            )
        return (values if values.dtype.char in "fdFD" else _floating(values)), unit


@contextmanager
def _about(key: str) -> Iterator[None]:
    try:
        yield
    except (ScenarioError, OSError) as error:
        raise ScenarioError(f"{key}: {error}") from None


def _from_memory(data: Any) -> Matrix:
    if isinstance(data, str) and data == IN_MEMORY:
        raise ScenarioError(
            "this array was in memory, not in a file; pass the scenario again from Python, "
            "as in wavesim.resume(folder, scenario)"
        )
    if type(data).__module__.startswith("cupyx"):  # sparse
        return data.get()
    if scipy.sparse.issparse(data) or type(data).__module__.startswith("cupy"):
        return data
    try:
        return np.where(data.mask, np.nan, data.data) if np.ma.is_masked(data) else np.asarray(data)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ScenarioError(f"is not an array of numbers: {error}") from None


def _floating(values: Matrix) -> Matrix:
    return values.astype({"e": np.float32, "G": np.complex128}.get(values.dtype.char, np.float64))


def _dense(values: Matrix) -> DeviceArray:
    return values.toarray() if scipy.sparse.issparse(values) else values


def _canonical(matrix: Matrix) -> Matrix:
    """With sorted, distinct and checked indices, which fix the order of every sum."""
    try:
        if hasattr(matrix, "check_format"):
            matrix = matrix.copy()  # the check and the sorting write to it
            matrix.check_format(full_check=True)
        matrix = scipy.sparse.csr_array(matrix)
    except ValueError as error:
        raise ScenarioError(f"is a damaged sparse matrix ({error}); build it again") from None
    matrix.sum_duplicates()
    return matrix


def _existing(reference: ArrayReference) -> Path:
    if not os.path.isfile(path := Path(reference.file or "")):  # noqa: PTH113, it never raises
        raise ScenarioError(f"there is no file {path}; put it there or correct the path")
    return path


def _state(path: Path) -> tuple[int, ...]:
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


def _check_names(names: Sequence[str], axes: Axes) -> None:
    if len(set(names)) < len(names) or not set(names) <= axes.keys():
        raise ScenarioError(f"axes = {_listed(names)} must be distinct and out of {_listed(axes)}")


def _order(values: DeviceArray, names: Sequence[str], axes: Axes) -> DeviceArray:
    if values.ndim > len(names) and values.squeeze().ndim <= len(names):
        values = values.reshape([n for n in values.shape if n > 1] or [1])  # a column or a row
    if values.ndim != len(names):
        raise ScenarioError(
            f"has the shape {values.shape}, which does not fit axes = {_listed(names)}; "
            'name each of its axes, or pick one column of a table with key = "its heading"'
        )
    needed = tuple(axes[name] or count for name, count in zip(names, values.shape, strict=True))
    if values.shape != needed:
        reverse = values.shape == needed[::-1]
        raise ScenarioError(
            f"has the shape {values.shape}, but axes = {_listed(names)} need {needed}; "
            + (f"use axes = {_listed(names[::-1])}" if reverse else "make the two agree")
        )
    values = values.transpose([names.index(name) for name in axes if name in names])
    return values[tuple(slice(None) if name in names else None for name in axes)]


def _agreed(given: str | None, in_file: str | None) -> str | None:
    if given and in_file and given != in_file:
        raise ScenarioError(f'unit = "{given}", but its heading says {in_file}; remove one')
    return given or in_file


def _in_si(values: Matrix, unit: str | None, units: Units) -> Matrix:
    if unit is None:
        return values
    if unit not in units:
        known = f"use one of {', '.join(units)}" if units else "scale the values instead"
        raise ScenarioError(f"the unit {unit!r} is not known here; {known}")
    return values * units[unit] if units[unit] != 1 else values


def _digest(values: Matrix) -> str:
    digest = hashlib.sha256(f"{values.shape} {values.dtype.str}".encode())
    sparse = scipy.sparse.issparse(values)
    for part in (values.indptr, values.indices, values.data) if sparse else [values]:
        for piece in pieces(part):
            data = np.ascontiguousarray(
                to_host(part[piece]), np.int64 if part.dtype.kind == "i" else None
            )
            digest.update(data.view(np.uint8).data)
    return digest.hexdigest()


def _listed(names: Sequence[str] | Axes) -> str:
    return "[" + ", ".join(f'"{name}"' for name in names) + "]"
