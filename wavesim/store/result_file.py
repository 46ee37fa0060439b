"""Creates, reads and writes result.h5 in such a way that killing the process cannot corrupt it.

An HDF5 file is corrupted if its writer is killed while changing the metadata. So h5py creates the
layout once, with every dataset contiguous and allocated. After that, only raw bytes are written at
the datasets' offsets, without h5py.
"""

import os
import posixpath
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from wavesim.arrays import Array, pieces
from wavesim.distributed import DistributedArray
from wavesim.errors import ScenarioError
from wavesim.store import durable
from wavesim.store.contents import STEPS_DONE, Contents, Variable, sibling
from wavesim.version import FORMAT_VERSION

_PAGE = 4096

# Takes a new file before it is renamed into place, and has all ranks call `fill_slabs` on it.
Completion = Callable[[Path], None]


class Reader:
    """Reads a result, even while another process writes or replaces it.

    It takes no lock, and memory-maps the data so that values are never stale. It keeps the file
    open, and so goes on reading the same file if another is renamed over it.
    """

    needs_contiguous = True

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.attributes: dict[str, Any] = {}
        self.variables: dict[str, Variable] = {}
        self.offsets: dict[str, int] = {}
        try:
            self._file: BinaryIO = path.open("rb", buffering=0)
            # Through a file object, HDF5 neither locks nor shares the file with other handles.
            with h5py.File(self._file, "r") as root:
                self.attributes = dict(root.attrs)
                self._check_version(path)
                root.visititems(self._register)
        except (OSError, KeyError, RuntimeError) as error:
            raise ScenarioError(f"{path} cannot be read as a wavesim result: {error}") from None

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    def read(self, path: str) -> Array:
        variable = self.variables[path]
        if variable.nbytes == 0:
            return np.empty(variable.shape, variable.dtype)
        return np.asarray(
            np.memmap(self._file, variable.dtype, "r", self.offsets[path], variable.shape)
        )

    def _check_version(self, path: Path) -> None:
        if (version := self.attributes["format_version"]) > FORMAT_VERSION:
            raise ScenarioError(
                f"{path} has format {version}, and this wavesim reads up to {FORMAT_VERSION}; "
                f"use wavesim {self.attributes['wavesim_version']} or later"
            )

    def _register(self, path: str, item: Any) -> None:
        """Record a dataset as a variable. Skip those without labelled axes, which a user added."""
        if isinstance(item, h5py.Dataset) and item.ndim and all(dim.label for dim in item.dims):
            if self.needs_contiguous and item.size and item.id.get_offset() is None:
                raise OSError(f"/{path} is no longer stored contiguously; use the original file")
            dims = tuple(dim.label for dim in item.dims)
            self.variables[path] = Variable(
                dims, item.shape, item.dtype, item.attrs.get("units", ""), None
            )
            self.offsets[path] = item.id.get_offset()


class ResultFile(Reader):
    """An existing result file, open for writing."""

    direct = False

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._descriptor = os.open(path, os.O_WRONLY)

    def __enter__(self) -> "ResultFile":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def write(self, path: str, start: int, data: Array) -> None:
        assert 0 <= start <= self.variables[path].nbytes - data.nbytes
        self._write_at(data, self.offsets[path] + start)

    def sync(self) -> None:
        durable.sync(self._descriptor)

    def _write_at(self, data: Array, position: int) -> None:
        durable.write_at(self._descriptor, data, position)


def create(
    path: Path,
    contents: Mapping[str, Variable],
    attributes: Mapping[str, Any],
    outputs: Mapping[str, Array] | None = None,
    complete: Completion | None = None,
) -> None:
    """`outputs` has the values of the variables that a run fills, if they are known already."""
    with _replacing(path, contents, attributes, complete) as file:
        for name, variable in contents.items():
            if outputs and variable.values is None and variable.nbytes:
                _fill(file, name, outputs[name])


def resize(
    path: Path, contents: Contents, attributes: Mapping[str, Any], complete: Completion
) -> None:
    """Replace a result by a copy with another number of time steps, keeping its samples."""
    old = Reader(path)
    with _replacing(path.resolve(), contents, attributes, complete, inherit=True) as new:
        new.write(STEPS_DONE, 0, old.read(STEPS_DONE))
        for name, variable in contents.items():
            if variable.values is None and old.variables[name].nbytes and variable.nbytes:
                for shot in range(variable.shape[0]):
                    start, kept = shot * variable.nbytes // variable.shape[0], variable.shape[1]
                    for piece in pieces(old.read(name)[shot, :kept]):
                        data = old.read(name)[shot, :kept][piece]  # remap, to bound memory use
                        new.write(name, start, data)
                        start += data.nbytes


def fill_slabs(file: ResultFile, contents: Contents) -> None:
    """Write this rank's part of the variables that are distributed."""
    for name, variable in contents.items():
        if isinstance(values := variable.values, DistributedArray):
            _fill(file, name, values.own, values.planes.start * variable.nbytes // len(values))
    file.sync()


@contextmanager
def _replacing(
    path: Path,
    contents: Mapping[str, Variable],
    attributes: Mapping[str, Any],
    complete: Completion | None,
    *,
    inherit: bool = False,
) -> Iterator[ResultFile]:
    draft = durable.partial(path)
    try:
        _lay_out(draft, contents, attributes)
        if inherit:
            _copy_additions(path, draft)
        durable.reserve(draft)
        with ResultFile(draft) as file:
            for name, variable in contents.items():
                if not isinstance(variable.values, DistributedArray | None):
                    _fill(file, name, variable.values)
            yield file
        if complete:
            complete(draft)
        durable.commit(path)
    finally:
        durable.discard(path)


def _fill(file: ResultFile, name: str, values: Array, start: int = 0) -> None:
    for piece in pieces(values):
        data = np.ascontiguousarray(values[piece])
        file.write(name, start, data)
        start += data.nbytes


def _lay_out(path: Path, contents: Mapping[str, Variable], attributes: Mapping[str, Any]) -> None:
    options = {"alignment_threshold": _PAGE, "alignment_interval": _PAGE, "locking": False}
    with h5py.File(path, "w", **options) as root:
        root.attrs.update(attributes)
        for name, variable in contents.items():
            layout = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            layout.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            layout.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
            layout.set_obj_track_times(False)  # equal runs give equal files
            group = root.require_group(posixpath.dirname(name) or "/")
            kind, space = h5py.h5t.py_create(variable.dtype), h5py.h5s.create_simple(variable.shape)
            h5py.h5d.create(group.id, posixpath.basename(name).encode(), kind, space, dcpl=layout)
            if variable.units:
                root[name].attrs["units"] = variable.units
            if variable.dims == (posixpath.basename(name),):
                root[name].make_scale(*variable.dims)
        for name, variable in contents.items():
            for dimension, dim in zip(root[name].dims, variable.dims, strict=True):
                dimension.label = dim
                if not root[name].is_scale:
                    dimension.attach_scale(root[sibling(name, dim)])
            positions = [
                axis
                for axis in "zyx"
                if sibling(name, axis) in contents and axis not in variable.dims
            ]
            if variable.values is None and positions:
                root[name].attrs["coordinates"] = " ".join(positions)  # for xarray


def _copy_additions(old_path: Path, new_path: Path) -> None:
    """Copy the datasets and attributes that a user has added."""
    with (
        old_path.open("rb") as file,
        h5py.File(file) as old,
        h5py.File(new_path, "r+", locking=False) as new,
    ):

        def copy(name: str, item: Any) -> None:
            if name not in new:
                old.copy(item, new, name)
            for key in item.attrs.keys() - new[name].attrs.keys():
                new[name].attrs[key] = item.attrs[key]

        copy("/", old)
        old.visititems(copy)
    shutil.copymode(old_path, new_path)
