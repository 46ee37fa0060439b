"""Readers of array files, chosen by the file's ending. None of them runs code from a file.

An array has its axes in the order that NumPy shows them, or for a .mat file in MATLAB's order.
It is memory-mapped where the format allows.
"""

import re
from pathlib import Path

from wavesim.errors import ScenarioError
from wavesim.inputs.formats import arrays, hdf5, images, matlab, mtx, rsf, segy, table, wav
from wavesim.inputs.formats.base import LabelledArray, Shape

_SINGLE = (".npy", ".mtx")
_CONTAINERS = {".npz": arrays.read_npz, ".mat": matlab.read}
_HDF5 = (".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4")
_SEISMIC = (".sgy", ".segy", ".su", ".rsf")
_BINARY = (*_SINGLE, *_CONTAINERS, *_HDF5, *_SEISMIC)
_IMAGES = {".png": images.read_png, ".nii": images.read_nifti, ".nii.gz": images.read_nifti}
_TEXT = (".csv", ".tsv", ".txt", ".dat", ".asc", ".xyz")


def is_text(path: Path, dtype: str | None) -> bool:
    """Recognise a text table by its ending or, if that is unknown, by an ASCII start."""
    if dtype or path.suffix.lower() in _BINARY:
        return False
    if path.suffix.lower() in _TEXT:
        return True
    with path.open("rb") as file:
        return bool(re.fullmatch(rb"(\xef\xbb\xbf)?[\t\n\r -~]+", file.read(4096)))


def has_ambiguous_order(path: Path, dtype: str | None) -> bool:
    """Return whether programs disagree on which axis comes first in this format."""
    suffix = path.suffix.lower()
    return suffix in _HDF5 + _SEISMIC or (bool(dtype) and suffix not in _BINARY)


def read(path: Path, key: str | None, dtype: str | None, shape: Shape) -> LabelledArray:
    """Read one array. The lengths in `shape` are for files that do not record their own."""
    suffix = path.suffix.lower()
    if suffix in _HDF5:
        return hdf5.read(path, key)
    if suffix in _CONTAINERS:
        return LabelledArray(_CONTAINERS[suffix](path, key))
    if is_text(path, dtype):
        return table.read(path, key, is_signal=list(shape)[:1] == ["time"])
    if suffix == ".wav" and not dtype:
        return wav.read(path, key, shape)
    if key:
        raise ScenarioError(f"{path} holds a single array, so key has nothing to pick; remove it")
    if suffix in _SINGLE:
        return mtx.read(path) if suffix == ".mtx" else LabelledArray(arrays.read_npy(path))
    if suffix in _SEISMIC:
        try:
            return rsf.read(path) if suffix == ".rsf" else segy.read(path, shape)
        except ScenarioError:
            if not dtype:  # with a dtype, the file may hold raw numbers despite its ending
                raise
    if dtype:
        return arrays.read_raw(path, dtype, shape)
    for ending, reader in _IMAGES.items():
        if path.name.lower().endswith(ending):
            return reader(path)
    endings = ", ".join([*_BINARY, *_IMAGES, ".wav"])
    raise ScenarioError(
        f"{path} is not text, and has none of the endings {endings}; "
        'if it holds raw numbers, add their type, such as dtype = "<f4"'
    )
