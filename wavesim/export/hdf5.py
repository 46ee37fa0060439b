"""A compressed copy of a whole result."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import h5py

from wavesim.arrays import pieces
from wavesim.store.contents import STEPS_DONE

_CHUNK_BYTES = 1 << 20
_LINKS = ("DIMENSION_LIST", "REFERENCE_LIST")  # addresses, which mean nothing in another file


@contextmanager
def writing(file: BinaryIO, **options: int) -> Iterator[Any]:
    """By name and with no cache: after a failed write, HDF5 otherwise crashes as Python ends."""
    try:
        with h5py.File(file.name, "w", rdcc_nbytes=0, locking=False, **options) as root:
            yield root
    except RuntimeError as error:  # from closing, once a write has failed
        cause = error.__context__
        raise (cause if isinstance(cause, OSError) else OSError(str(error))) from None


def write_copy(source: Path, file: BinaryIO) -> None:
    # Through a file object, HDF5 takes no lock, so the run may still be going.
    with (
        source.open("rb", buffering=0) as handle,
        h5py.File(handle) as old,
        writing(file) as new,
    ):
        names: list[str] = []
        old.visit(names.append)
        names.sort(key=lambda name: name != STEPS_DONE)  # first, so that all it vouches for follows
        for name in names:
            _copy(old[name], new, name)
        for name in "/", *names:
            for key in (key for key in old[name].attrs if key not in _LINKS):
                kind = old[name].attrs.get_id(key).dtype
                new[name].attrs.create(key, old[name].attrs[key], dtype=kind)
        for name in (name for name in names if "DIMENSION_LIST" in old[name].attrs):
            for before, after in zip(old[name].dims, new[name].dims, strict=True):
                for scale in before.values():
                    after.attach_scale(new[scale.name])


def _copy(item: Any, new: Any, name: str) -> None:
    if isinstance(item, h5py.Group):
        new.require_group(name)
    elif not isinstance(item, h5py.Dataset) or not item.shape or not item.size:
        new.copy(item, name, without_attrs=True)
    else:
        first = next(pieces(item, max(_CHUNK_BYTES, item.dtype.itemsize)))
        chunks = [min(part.stop, count) for part, count in zip(first, item.shape, strict=False)]
        copy = new.create_dataset(
            name,
            item.shape,
            item.dtype,
            chunks=(*chunks, *item.shape[len(chunks) :]),
            compression="gzip",  # the one that every reader of HDF5 has
            compression_opts=1,
            shuffle=True,
        )
        for chunk in copy.iter_chunks():
            copy[chunk] = item[chunk]
