"""Arrays in .npy and raw files. Both are mapped, not read."""

import math
from pathlib import Path

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError


def read_npy(path: Path) -> Array:
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except Exception as error:  # its header parser lets many kinds through
        if "Python objects" in str(error):
            raise ScenarioError(
                f"{path} holds pickled Python objects, which are never loaded; "
                "save an array of numbers"
            ) from None
        raise ScenarioError(
            f"{path} is not a whole .npy file ({error}); write it again with numpy.save"
        ) from None


def read_raw(path: Path, dtype_name: str, shape: dict[str, int | None]) -> Array:
    """One axis may have the length None, and then takes what the file's size leaves."""
    if list(shape.values()).count(None) > 1:
        example = ", ".join(f"{axis} = 100" for axis in shape)
        raise ScenarioError(f"{path} is raw, so add its shape, as in shape = {{ {example} }}")
    dtype, found = _number_type(dtype_name), path.stat().st_size
    known = math.prod(count or 1 for count in shape.values()) * dtype.itemsize
    counts = [count or max(found // known, 1) for count in shape.values()]
    if (needed := math.prod(counts) * dtype.itemsize) != found:
        layout = " × ".join(f"{count} ({axis})" for axis, count in zip(shape, counts, strict=True))
        raise ScenarioError(
            f"{path} has {found:,} bytes, but {layout} values of {dtype_name} take {needed:,}; "
            "check the shape and the dtype"
        )
    values = np.memmap(path, dtype, mode="r")
    sample = np.array(values[:: len(values) // 10_007 + 1])
    if dtype.kind == "f" and _absurd(sample) > 0.05 and _absurd(sample.byteswap()) == 0:
        raise ScenarioError(
            f"{path} makes no sense as {dtype_name}, but does in the other byte order; "
            f'use dtype = "{dtype.newbyteorder().str}"'
        )
    return np.asarray(values).reshape(counts)


def _number_type(name: str) -> np.dtype:
    try:
        dtype: np.dtype = np.dtype(name)
    except (TypeError, ValueError, SyntaxError):
        dtype = np.dtype(object)
    if dtype.kind not in "fciu":
        raise ScenarioError(f'dtype = "{name}" is not a number type such as "<f4", ">f4" or "<f8"')
    return dtype


def _absurd(values: Array) -> float:
    """The share of values that no physical quantity has. Swapped bytes give mostly those."""
    size = np.abs(values[np.isfinite(values)].astype(float))
    return 1 - np.count_nonzero((size == 0) | ((size > 1e-15) & (size < 1e15))) / len(values)
