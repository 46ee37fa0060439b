"""Naming of the axes of an array, and arranging them in the order that the solver needs."""

from collections.abc import Mapping, Sequence

from wavesim.arrays import DeviceArray
from wavesim.errors import ScenarioError
from wavesim.inputs.formats.base import SAMPLES, Dimension, LabelledArray

Axes = Mapping[str, int | None]  # the required length of every axis, or None if any will do

_NAMES = ("x", "y", "z", "time", "shot", "source", "input", "index", "block", "row", "column")
_MEANINGS = {name: [name] for name in _NAMES}  # the axes that a name in a file may mean
_MEANINGS |= {"depth": ["z"], "dep": ["z"], "t": ["time"], SAMPLES: ["z", "time"]}


def check_names(names: Sequence[str], axes: Axes) -> None:
    if len(set(names)) < len(names) or not set(names) <= axes.keys():
        raise ScenarioError(f"axes = {as_toml(names)} must be distinct and out of {as_toml(axes)}")


def names_in_file(array: LabelledArray, axes: Axes) -> list[str] | None:
    """Return the names of the axes longer than 1, or None unless the file identifies them all."""
    meanings = [_MEANINGS.get(dimension.name.lower()) for dimension in _long_dimensions(array)]
    names = [next((name for name in options or () if name in axes), None) for options in meanings]
    remaining = [name for name in axes if name not in names]
    # One unknown name must mean the one remaining axis. That is unsafe for z, which may point up.
    if meanings.count(None) == len(remaining) == 1 < len(names) and remaining != ["z"]:
        names[meanings.index(None)] = remaining[0]
    found = [name for name in names if name]
    return found if 0 < len(set(found)) == len(names) else None


def contradicts(array: LabelledArray, names: Sequence[str], axes: Axes) -> bool:
    """Return whether `names` would take one of the array's dimensions for another known axis."""
    return any(
        name not in meant
        for name, dimension in dimensions_by_name(array, names).items()
        if (meant := axes.keys() & _MEANINGS.get(dimension.name.lower(), ()))
    )


def missing_axes(axes: Axes, array: LabelledArray | None = None, holder: str = "") -> ScenarioError:
    names = [dimension.name or "?" for dimension in array.dimensions] if array else []
    return ScenarioError(
        f"add axes, slowest first as NumPy shows them: for example axes = {as_toml(axes)} or "
        f"{as_toml(list(axes)[::-1])}"
        + (f"; its shape is {array.values.shape}" if array else "")
        + f", and {holder} calls them {', '.join(names)}" * any(name != "?" for name in names)
    )


def dimensions_by_name(array: LabelledArray, names: Sequence[str]) -> dict[str, Dimension]:
    """Pair `names` with the file's dimensions, skipping those of length 1 as `arrange` does."""
    whole = len(array.dimensions) == len(names)
    return dict(zip(names, array.dimensions if whole else _long_dimensions(array), strict=False))


def arrange(values: DeviceArray, names: Sequence[str], axes: Axes, hint: str = "") -> DeviceArray:
    """Transpose from `names` to `axes`, adding absent axes with length 1, and check the shape."""
    if values.ndim > len(names) and values.squeeze().ndim <= len(names):
        values = values.reshape([n for n in values.shape if n > 1] or [1])  # such as (n, 1)
    if values.ndim != len(names):
        raise ScenarioError(
            f"has the shape {values.shape}, which does not fit axes = {as_toml(names)}; name each "
            'of its axes, or pick one column of a table with key = "its heading" or its number '
            'from 0, as in key = "1"'
        )
    needed = tuple(axes[name] or count for name, count in zip(names, values.shape, strict=True))
    if values.shape != needed:
        reverse = values.shape == needed[::-1]
        raise ScenarioError(
            f"has the shape {values.shape}, but axes = {as_toml(names)} need {needed}; "
            + (f"use axes = {as_toml(names[::-1])}" if reverse else f"make the two agree{hint}")
        )
    values = values.transpose([names.index(name) for name in axes if name in names])
    return values[tuple(slice(None) if name in names else None for name in axes)]


def as_toml(names: Sequence[str] | Axes) -> str:
    return "[" + ", ".join(f'"{name}"' for name in names) + "]"


def _long_dimensions(array: LabelledArray) -> list[Dimension]:
    pairs = zip(array.dimensions, array.values.shape, strict=False)
    return [dimension for dimension, count in pairs if count > 1]
