"""Loading of one array reference, from a file or from memory, as floating-point numbers."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, DeviceArray, Matrix, is_labelled, is_mapped, to_host
from wavesim.backends import host
from wavesim.errors import RunError, ScenarioError
from wavesim.inputs import formats
from wavesim.inputs.axes import (
    Axes,
    arrange,
    as_toml,
    check_names,
    contradicts,
    missing_axes,
    names_in_file,
)
from wavesim.inputs.formats import labelled
from wavesim.inputs.formats.base import LabelledArray
from wavesim.inputs.formats.mtx import DofNumbering
from wavesim.inputs.units import Units, mentioned_unit, normalise, si_factor
from wavesim.scenario.base import ArrayReference
from wavesim.scenario.document import IN_MEMORY, no_file

_COPY_BYTES = 64 << 20  # smaller files are copied into memory, so they may change during the run
_MATRIX_AXES = dict.fromkeys(("block", "row", "column"))
_MISSING_MATRIX_AXES = (
    'add axes, slowest first: ["row", "column"] as NumPy and C write a matrix, '
    'or ["column", "row"] as MATLAB, Julia and Fortran do'
)


class MappedFile(NamedTuple):
    path: Path
    stat: os.stat_result  # from the time when it was mapped

    def check_untouched(self) -> None:
        """Raise RunError if it was written to. Replacing it is safe: the old inode stays mapped."""
        then, now = self.stat, self.path.stat() if self.path.exists() else self.stat
        changed = (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns)
        if changed and now.st_ino == then.st_ino:
            raise RunError(f"{self.path} was written to during the run; put the original back")


@dataclass
class Loader:
    """Loads one reference. It adds the file to `mapped` if the array stays memory-mapped."""

    reference: ArrayReference
    warn: Callable[[str], None]
    mapped: dict[Path, MappedFile]

    @property
    def path(self) -> Path:
        if not os.path.isfile(path := Path(self.reference.file or "")):  # noqa: PTH113, never raises
            raise ScenarioError(no_file(self.reference.file or ""))
        return path

    @property
    def is_text(self) -> bool:
        return self.reference.file is not None and formats.is_text(self.path, self.reference.dtype)

    @property
    def holder(self) -> str:
        """What messages call the source of the array's names, coordinates and unit."""
        return "the array" if self.reference.file is None else "its file"

    @property
    def _has_ambiguous_order(self) -> bool:
        return formats.has_ambiguous_order(Path(self.reference.file or ""), self.reference.dtype)

    def read(self, shape: Axes) -> LabelledArray:
        """Read the array as it is stored. `shape` is for files that do not record their own."""
        if is_labelled(self.reference.data):
            array = labelled.read(self.reference.data)
            return array._replace(values=_to_float(array.values))
        if self.reference.file is None:
            return LabelledArray(_to_float(_from_memory(self.reference.data)))
        shape = {name: (self.reference.shape or {}).get(name, n) for name, n in shape.items()}
        array = formats.read(path := self.path, self.reference.key, self.reference.dtype, shape)
        if array.warning:
            self.warn(array.warning)
        values = _to_float(array.values)
        if is_mapped(values) and values.nbytes <= _COPY_BYTES:
            values = values.copy(order="K")
        elif is_mapped(values):
            data_file = array.data_file or path
            self.mapped[path] = MappedFile(data_file, data_file.stat())
        return array._replace(values=values)

    def read_dense(
        self, axes: Axes, default_axes: Sequence[str] | None
    ) -> tuple[LabelledArray, Sequence[str]]:
        """Read a dense array and name its axes, from the scenario, the file or `default_axes`."""
        names = self.reference.axes or default_axes or []
        if not names and self.reference.dtype and self._has_ambiguous_order:
            raise missing_axes(axes)
        check_names(names, axes)
        array = self.read({name: axes[name] for name in names})
        in_file, ndim = names_in_file(array, axes), array.values.ndim
        in_memory = self.reference.file is None
        is_decisive = (len(in_file or ()) > 1 or len(names) != 1) and (ndim > 1 or not names)
        if self.reference.axes:
            if in_file and in_file != names and sorted(in_file) == sorted(names):
                self.warn(
                    f"axes = {as_toml(names)} overrules {self.holder}, which says "
                    f"{as_toml(in_file)}; remove axes unless {self.holder} is wrong"
                )
        elif in_file and (in_memory or is_decisive):
            names = in_file
        elif not names or (in_memory and contradicts(array, names, axes)):
            raise missing_axes(axes, array, "the array" if in_memory else "the file")
        elif ndim > 1 and len(names) > 1 and self._has_ambiguous_order:
            raise ScenarioError(f"add axes, slowest first, such as {as_toml(names)}")
        else:
            names = names[:ndim]
        return array._replace(values=to_dense(array.values)), names

    def read_matrix(self, vector_is: str, numbering: DofNumbering) -> Matrix:
        names = self.reference.axes
        needs_names = not names and self._has_ambiguous_order
        if needs_names and self.reference.dtype:
            raise ScenarioError(_MISSING_MATRIX_AXES)
        array = self.read(dict.fromkeys(names or []))
        if needs_names and not (names := names_in_file(array, _MATRIX_AXES)):
            raise ScenarioError(_MISSING_MATRIX_AXES)
        values = array.values
        if not names and is_labelled(self.reference.data):
            names = names_in_file(array, _MATRIX_AXES)
            if not names and contradicts(array, [*_MATRIX_AXES][-values.ndim :], _MATRIX_AXES):
                raise ScenarioError(_MISSING_MATRIX_AXES)
        if array.dofs is not None:
            values = numbering.apply(self.path, values, array.dofs)
        names = names or ([vector_is] if values.ndim == 1 else [*_MATRIX_AXES][-values.ndim :])
        check_names(names, _MATRIX_AXES)
        if not scipy.sparse.issparse(values):
            return arrange(to_host(values), names, _MATRIX_AXES)
        if sorted(names) != ["column", "row"]:
            raise ScenarioError('a sparse matrix has the axes "row" and "column" alone')
        return _to_canonical_csr(values if names[0] == "row" else values.T)

    def unit(self, array: LabelledArray, units: Units) -> str | None:
        """Choose between the scenario's unit and the file's. None means SI."""
        given, in_file = self.reference.unit, array.stated_unit(units)
        if not given and not in_file:
            self.check_remarks(array, units, 'add unit = "{}", or the unit that they have')
        if not units or not in_file:
            return given
        if self.is_text:
            if given and normalise(given) != normalise(in_file):
                raise ScenarioError(f'unit = "{given}", but its heading says {in_file}; remove one')
            return given or in_file
        # A binary file is harder to correct than a heading, so the scenario may overrule it.
        factor = si_factor(in_file, units)
        if given and factor and factor != si_factor(given, units):
            self.warn(f'unit = "{given}" overrules {self.holder}\'s {in_file}')
        if not given and not factor:
            self.warn(
                f"{self.holder} has the unit {in_file!r}, which is not known here, and is read "
                f"as SI; set unit to one of {', '.join(units)}"
            )
        return given or (in_file if factor else None)

    def check_remarks(self, array: LabelledArray, units: Units, remedy: str) -> None:
        """Reject values without a unit if a title or a comment says that they may not be in SI."""
        for number, line in array.remarks:
            if unit := mentioned_unit(line, units):
                raise ScenarioError(
                    f"{self.path}, line {number}: mentions {unit}, so the values may not be in SI "
                    f"units; {remedy.format(unit)}"
                )


def _from_memory(data: Any) -> Matrix:
    if isinstance(data, str) and data == IN_MEMORY:
        raise ScenarioError(
            "this array was in memory, not in a file; pass the scenario again from Python, "
            "as in wavesim.resume(folder, scenario)"
        )
    if type(data).__module__.startswith("cupyx"):  # a sparse matrix on the GPU
        return data.get()
    if scipy.sparse.issparse(data) or type(data).__module__.startswith("cupy"):
        return data
    try:
        return np.where(data.mask, np.nan, data.data) if np.ma.is_masked(data) else np.asarray(data)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ScenarioError(f"is not an array of numbers: {error}") from None


def _to_float(values: Matrix) -> Matrix:
    """Convert to single or double precision. Complex numbers stay complex."""
    if values.dtype.kind not in "fciub" or 0 in values.shape or values.ndim == 0:
        raise ScenarioError(f"must be an array of numbers, not {values.shape} of {values.dtype}")
    if values.dtype.char in "fdFD":
        return values
    values = _check_indices(values) if scipy.sparse.issparse(values) else values
    return values.astype({"e": np.float32, "G": np.complex128}.get(values.dtype.char, np.float64))


def to_real(values: DeviceArray) -> Array:
    if values.dtype.kind == "c":
        raise ScenarioError("must hold real numbers, not complex ones")
    return to_host(values)


def to_dense(values: Matrix) -> DeviceArray:
    if not scipy.sparse.issparse(values):
        return values
    host.check_memory("reading it", math.prod(values.shape) * values.dtype.itemsize)
    return _to_canonical_csr(values).toarray()


def _to_canonical_csr(matrix: Matrix) -> Matrix:
    """Sort the indices and sum duplicates, which fixes the order of the terms in every product."""
    host.check_memory("reading it", 8 * matrix.shape[0])  # for the row pointers
    matrix = scipy.sparse.csr_array(_check_indices(matrix))
    matrix.sum_duplicates()
    return matrix


def _check_indices(matrix: Matrix) -> Matrix:
    """Return the sparse matrix if its indices are valid. SciPy crashes on bad ones."""
    try:
        if hasattr(matrix, "check_format"):
            matrix = matrix.copy()  # checking and sorting both modify it
            matrix.check_format(full_check=True)
            if (np.diff(matrix.indptr) < 0).any():  # SciPy misses this if the last pointer is 0
                raise ValueError("its index pointers decrease")
    except ValueError as error:
        raise ScenarioError(f"is a damaged sparse matrix ({error}); build it again") from None
    return matrix
