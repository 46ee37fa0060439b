"""Loads the arrays that a scenario refers to, and remembers which they were."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from wavesim.arrays import Array, pieces
from wavesim.errors import ScenarioError
from wavesim.formats import binary, table
from wavesim.scenario.base import ArrayReference
from wavesim.scenario.document import IN_MEMORY

Units = Mapping[str, float]

SPEED: Units = {"m/s": 1, "km/s": 1e3, "ft/s": 0.3048, "mm/us": 1e3, "mm/µs": 1e3}
LENGTH: Units = {"m": 1, "km": 1e3, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "µm": 1e-6, "ft": 0.3048}
PRESSURE: Units = {"Pa": 1, "kPa": 1e3, "MPa": 1e6}


class Inputs:
    def __init__(self) -> None:
        self._arrays: dict[str, Array] = {}

    def digests(self) -> dict[str, str]:
        """A hash of each array, by its key in the scenario."""
        return {key: _digest(values) for key, values in self._arrays.items()}

    def array(
        self,
        key: str,
        reference: ArrayReference,
        axes: Mapping[str, int | None],
        units: Units,
        default_axes: Sequence[str] | None = None,
    ) -> Array:
        """In SI units, with the given axes in their order and of their lengths, where not None.

        An axis that the array lacks has length one.
        """
        with _about(key):
            names = reference.axes or default_axes
            if names is None:
                raise ScenarioError(
                    f"add axes, slowest first as NumPy shows them: for example "
                    f"axes = {_listed(list(axes))} or {_listed(list(axes)[::-1])}"
                )
            if len(set(names)) < len(names) or not set(names) <= axes.keys():
                raise ScenarioError(
                    f"axes = {_listed(names)} must be distinct and out of {_listed(axes)}"
                )
            values = _fit(_read(reference, {name: axes[name] for name in names}), names, axes)
            values = values.transpose([names.index(name) for name in axes if name in names])
            values = np.expand_dims(values, [k for k, name in enumerate(axes) if name not in names])
            self._arrays[key] = values
            return _in_si(values, reference.unit, units)

    def points(self, key: str, reference: ArrayReference, axes: Sequence[str]) -> dict[str, Array]:
        """The columns of a table of points, in metres, with `shot` if the table has it."""
        with _about(key):
            others = [name for name in ("x", "y", "z", "shot") if name not in axes]
            if _is_text(reference) and not reference.axes:
                columns = table.TextTable(_existing(reference)).named(axes, others)
            else:
                names = reference.axes or []
                if not set(axes) <= set(names):
                    raise ScenarioError(f"add axes that name its columns, such as {_listed(axes)}")
                values = np.atleast_2d(_read(reference, {"point": None, "column": len(names)}))
                if values.shape[1:] != (len(names),):
                    raise ScenarioError(
                        f"needs the columns {_listed(names)}, not the shape {values.shape}"
                    )
                columns = {
                    n: table.Column(v.astype(float), None)
                    for n, v in zip(names, values.T, strict=True)
                }
            found = {
                name: c.values
                if name == "shot"
                else _in_si(c.values, reference.unit or c.unit, LENGTH)
                for name, c in sorted(columns.items())
                if name in (*axes, *others)
            }
            self._arrays[key] = np.array(list(found.values()))
            return found


@contextmanager
def _about(key: str) -> Iterator[None]:
    try:
        yield
    except (ScenarioError, OSError) as error:
        raise ScenarioError(f"{key}: {error}") from None


def _read(reference: ArrayReference, shape: dict[str, int | None]) -> Array:
    """`shape` is what is expected, for files that do not say."""
    if reference.key and not _is_text(reference):
        raise ScenarioError("key picks a column of a text table, which this is not; remove it")
    if reference.file is None:
        values = _from_memory(reference.data)
    elif (path := _existing(reference)).suffix.lower() == ".npy":
        values = binary.read_npy(path)
    elif reference.dtype:
        shape = {name: (reference.shape or {}).get(name, count) for name, count in shape.items()}
        values = binary.read_raw(path, reference.dtype, shape)
    elif not _is_text(reference):
        raise ScenarioError(
            f"{path} is neither .npy nor a text table ({', '.join(table.SUFFIXES)}); "
            'if it holds raw numbers, add their type, such as dtype = "<f4"'
        )
    elif reference.key:
        name = reference.key.lower()
        values = table.TextTable(path).named([name])[name].values
    else:
        values = table.TextTable(path).block()
    if values.dtype.kind not in "fiub" or values.size == 0:
        raise ScenarioError(
            f"must hold real numbers, but holds {values.size} of type {values.dtype}"
        )
    return values if values.dtype.kind == "f" and values.itemsize >= 4 else values.astype(float)


def _from_memory(data: object) -> Array:
    if isinstance(data, str) and data == IN_MEMORY:
        raise ScenarioError(
            "this array was in memory, not in a file; pass the scenario again from Python, "
            "as in wavesim.resume(folder, scenario)"
        )
    if hasattr(data, "__cuda_array_interface__") and hasattr(data, "get"):
        data = data.get()
    try:
        return np.asarray(data.toarray() if hasattr(data, "toarray") else data)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ScenarioError(f"is not an array of numbers: {error}") from None


def _is_text(reference: ArrayReference) -> bool:
    return not reference.dtype and Path(reference.file or "").suffix.lower() in table.SUFFIXES


def _existing(reference: ArrayReference) -> Path:
    path = Path(reference.file or "")
    if not path.is_file():
        raise ScenarioError(f"there is no file {path}; put it there or correct the path")
    return path


def _fit(values: Array, names: Sequence[str], axes: Mapping[str, int | None]) -> Array:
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
    return values


def _in_si(values: Array, unit: str | None, units: Units) -> Array:
    if unit is None:
        return values
    if unit not in units:
        known = f"use one of {', '.join(units)}" if units else "scale it with amplitude instead"
        raise ScenarioError(f"the unit {unit!r} is not known here; {known}")
    return values * units[unit] if units[unit] != 1 else values


def _digest(values: Array) -> str:
    digest = hashlib.sha256(f"{values.shape} {values.dtype.str}".encode())
    for piece in pieces(values):
        digest.update(np.ascontiguousarray(values[piece]).view(np.uint8).data)
    return digest.hexdigest()


def _listed(names: Sequence[str] | Mapping[str, object]) -> str:
    return "[" + ", ".join(f'"{name}"' for name in names) + "]"
