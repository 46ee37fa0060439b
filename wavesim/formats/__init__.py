"""Readers for the files that scenarios name. None of them runs code from a file.

Arrays come back as NumPy (for .mat, MATLAB) shows them, mapped if the format allows.
"""

from pathlib import Path

from wavesim.arrays import Matrix
from wavesim.errors import ScenarioError
from wavesim.formats import binary, containers, table

_HDF5 = (".h5", ".hdf5", ".hdf", ".he5", ".nc")
_CONTAINERS = {
    ".npz": containers.read_npz,
    ".mat": containers.read_mat,
    **dict.fromkeys(_HDF5, containers.read_hdf5),
}
_SINGLE = {".npy": binary.read_npy, ".mtx": containers.read_matrix_market}


def is_text(path: Path, dtype: str | None) -> bool:
    return not dtype and path.suffix.lower() in table.SUFFIXES


def has_no_convention(path: Path, dtype: str | None) -> bool:
    """Whether programs disagree on which axis of such a file comes first."""
    suffix = path.suffix.lower()
    return suffix in _HDF5 or (bool(dtype) and suffix not in _CONTAINERS | _SINGLE)


def read(
    path: Path, key: str | None, dtype: str | None, shape: dict[str, int | None]
) -> tuple[Matrix, str | None]:
    """The array, and its unit if the file says. `dtype` and `shape` are for raw files."""
    suffix = path.suffix.lower()
    if suffix in _CONTAINERS:
        return _CONTAINERS[suffix](path, key), None
    if is_text(path, dtype):
        if key is None:
            return table.TextTable(path).block(), None
        column = table.TextTable(path).named([key.lower()])[key.lower()]
        return column.values, column.unit
    if key:
        raise ScenarioError(f"{path} holds a single array, so key has nothing to pick; remove it")
    if suffix in _SINGLE:
        return _SINGLE[suffix](path), None
    if dtype:
        return binary.read_raw(path, dtype, shape), None
    known = ", ".join([*_SINGLE, *_CONTAINERS, *table.SUFFIXES])
    raise ScenarioError(
        f"{path} has none of the endings {known}; "
        'if it holds raw numbers, add their type, such as dtype = "<f4"'
    )
