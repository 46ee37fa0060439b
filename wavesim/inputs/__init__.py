"""Loading of the arrays that a scenario refers to, with a record of what was loaded."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.sparse import issparse

from wavesim.arrays import Array, DeviceArray, Matrix, is_mapped, pieces, to_host
from wavesim.distributed import DistributedArray, elementwise
from wavesim.errors import ScenarioError
from wavesim.inputs.axes import Axes, arrange
from wavesim.inputs.element_meshes import read_element_mesh
from wavesim.inputs.formats.base import LabelledArray
from wavesim.inputs.formats.mtx import DofNumbering
from wavesim.inputs.horizons import read_horizon
from wavesim.inputs.loader import Loader, MappedFile, to_real
from wavesim.inputs.masks import read_mask
from wavesim.inputs.meshes import read_mesh
from wavesim.inputs.models import read_model
from wavesim.inputs.points import read_points
from wavesim.inputs.recorded import Recorded, read_recorded
from wavesim.inputs.times import SampleTimes, sample_times
from wavesim.inputs.units import LENGTH, PRESSURE, SPEED, Units, in_si
from wavesim.physics.grid import Grid
from wavesim.scenario.base import ArrayReference
from wavesim.split import ALONE, Split

__all__ = ["LENGTH", "PRESSURE", "SPEED", "Axes", "InputRecord", "Inputs", "Units", "about"]


@dataclass(frozen=True)
class InputRecord:
    """The arrays that a plan was made from, by their keys in the scenario."""

    arrays: Mapping[str, Matrix | str]  # or their digests
    mapped: Mapping[Path, MappedFile]  # memory-mapped files, by their paths in the scenario

    def digests(self) -> dict[str, str]:
        return {key: v if isinstance(v, str) else _digest(v) for key, v in self.arrays.items()}

    def check_untouched(self, references: Iterable[ArrayReference]) -> None:
        """Raise RunError if one of these files, which the run is still reading, has changed."""
        for path in {Path(reference.file or "") for reference in references} & self.mapped.keys():
            self.mapped[path].check_untouched()


class Inputs:
    """Loads arrays for a planner, and collects the warnings about their files."""

    def __init__(self, split: Split = ALONE) -> None:
        self.split = split  # among whose ranks the models are distributed
        self.warnings: list[str] = []
        self.reach: dict[str, int] = {}  # of each model's samples, in nodes; zero unless resampled
        self.has_jumps = False  # whether a model has any between the nodes of an automatic grid
        self._arrays: dict[str, Matrix] = {}
        self._mapped: dict[Path, MappedFile] = {}
        self._times: dict[str, SampleTimes] = {}
        self._numbering = DofNumbering()

    def record(self) -> InputRecord:
        """Distributed arrays are hashed at once, since that takes all ranks."""
        arrays = {
            key: self.split.agreed(_digest(values))
            if isinstance(values, DistributedArray)
            else values
            for key, values in self._arrays.items()
        }
        return InputRecord(arrays, dict(self._mapped))

    def array(
        self,
        key: str,
        reference: ArrayReference,
        axes: Axes,
        units: Units,
        default_axes: Sequence[str] | None = None,
    ) -> Array:
        """Load real numbers on the host, in SI units, with the axes arranged as in `signal`."""
        with about(key, reference):
            loader = self._loader(key, reference)
            array, names = loader.read_dense(axes, default_axes)
            values = to_real(arrange(array.values, names, axes))
            self._times[key] = sample_times(loader, array, names)
            return self._record_in_si(key, array._replace(values=values), loader, units)

    def on_grid(self, key: str, reference: ArrayReference, grid: Grid, units: Units) -> Array:
        """Load a model at the grid's nodes, in SI units. Axes that it lacks get length 1."""
        with about(key):
            loader = self._loader(key, reference)
            power = -2 if units is SPEED else 1 if units else -1  # the compliance, or 1/Q
            model, self.reach[key], is_filtered = read_model(
                loader, grid, self.split, not key.startswith("initial"), power
            )
            self.has_jumps |= is_filtered
            return self._record_in_si(key, model, loader, units)

    def signal(
        self, key: str, reference: ArrayReference, axes: Axes, default_axes: Sequence[str] | None
    ) -> DeviceArray:
        """Load an array with `axes` in order, of length 1 if absent. A CuPy array stays one."""
        with about(key, reference):
            loader = self._loader(key, reference)
            array, names = loader.read_dense(axes, default_axes)
            self._times[key] = sample_times(loader, array, names)
            self._arrays[key] = arrange(array.values, names, axes)
            return in_si(self._arrays[key], reference.unit, {})

    def wavelet_interval(self, key: str, dt: float | None, delay: float) -> float:
        """Return the sample interval of the wavelet that was loaded as `key`."""
        with about(key):
            interval = self._times[key].for_wavelet(dt, delay)
        if dt is None:  # the scenario does not record it, so a resume has to compare it
            self._arrays[key] = np.append(self._arrays[key], interval)
        return interval

    def input_interval(self, key: str, dt: float | None, time_step: float | None) -> float | None:
        """Return the sample interval of the signal that was loaded as `key`, if it has one."""
        with about(key):
            return self._times[key].for_input(dt, time_step)

    def matrix(self, key: str, reference: ArrayReference, vector_is: str = "row") -> Matrix:
        """Load a CSR matrix, or a dense (block, row, column) array. `vector_is` names a 1D axis."""
        with about(key, reference):
            self._arrays[key] = self._loader(key, reference).read_matrix(vector_is, self._numbering)
            return in_si(self._arrays[key], reference.unit, {})

    def note(self, key: str, values: Array) -> None:
        """Record values that stand for an input which is not an array."""
        self._arrays[key] = values

    def points(
        self,
        key: str,
        reference: ArrayReference,
        axes: Sequence[str],
        role: Literal["sources", "receivers"] = "receivers",
        wanted: Sequence[str] = (),
    ) -> dict[str, Array]:
        """Load the columns of a table of points, in SI units."""
        with about(key, reference):
            columns = read_points(self._loader(key, reference), axes, role, wanted)
            self._arrays[key] = np.array([v for name, v in columns.items() if name != "station"])
            return columns

    def recorded(self, key: str, reference: ArrayReference, axes: Sequence[str]) -> Recorded:
        """Load the pressure traces of another run."""
        with about(key, reference):
            found = read_recorded(self._loader(key, reference), axes)
            self._arrays[key] = np.concatenate([np.ravel(part) for part in found])
            return found

    def horizon(
        self, key: str, reference: ArrayReference, grid: Grid, is_rotated: bool
    ) -> tuple[list[Array], Array]:
        """Load the coordinates along each lateral axis and the depths, in metres."""
        with about(key):
            nodes, depths = read_horizon(self._loader(key, reference), grid, is_rotated)
            self._arrays[key] = np.concatenate([*nodes, depths.ravel()])
            return nodes, depths

    def mask(
        self, key: str, reference: ArrayReference, grid: Grid, labels: Sequence[float] | None
    ) -> tuple[Array, dict[str, Array]]:
        """Load which voxels have these labels, and their coordinates along the axes they have."""
        with about(key):
            inside, nodes = read_mask(self._loader(key, reference), grid, labels)
            coordinates = np.concatenate(list(nodes.values()), dtype="<f8")
            self._arrays[key] = np.append(np.packbits(inside), coordinates.view(np.uint8))
            return inside, nodes

    def mesh(self, key: str, reference: ArrayReference) -> tuple[Array, Array]:
        """Load a closed mesh as (triangle, corner, xyz) in metres, and each triangle's body."""
        with about(key):
            self._arrays[key], bodies = read_mesh(self._loader(key, reference).path)
            return in_si(self._arrays[key], reference.unit, LENGTH), bodies

    def element_mesh(
        self, key: str, reference: ArrayReference, kinds: Collection[str]
    ) -> tuple[Array, dict[str, Array]]:
        """Load a finite-element mesh as (point, xyz) in metres, and its cells by their `kinds`."""
        with about(key, reference):
            points, cells = read_element_mesh(self._loader(key, reference), kinds)
            self._arrays[key] = np.concatenate([at.ravel() for at in (points, *cells.values())])
            return in_si(points, reference.unit, LENGTH), cells

    def _loader(self, key: str, reference: ArrayReference) -> Loader:
        warnings = self.warnings  # a loader may be kept here, so it must not refer back
        return Loader(reference, lambda text: warnings.append(f"{key}: {text}"), self._mapped)

    def _record_in_si(self, key: str, array: LabelledArray, loader: Loader, units: Units) -> Array:
        """Record the values as they were read, and return them in SI units."""
        values, unit = array.values, loader.unit(array, units)
        if not (array.unit or loader.reference.unit):
            # Version 0.1.0 overlooked such a unit. A run that it began must not match and resume.
            values, unit = in_si(values, unit, units), None
        self._arrays[key] = values.copy(order="K") if is_mapped(values) else values
        with np.errstate(over="ignore", invalid="ignore"):  # the planner rejects inf and NaN
            return elementwise(lambda own: np.asarray(in_si(own, unit, units)), self._arrays[key])


@contextmanager
def about(key: str, not_a_model: ArrayReference | None = None) -> Iterator[None]:
    """Prefix errors with `key`. Reject a spacing or an origin in `not_a_model`."""
    try:
        if not_a_model and not_a_model.given("spacing", "origin"):
            raise ScenarioError("spacing and origin are for models on a grid; remove them")
        yield
    except (ScenarioError, OSError) as error:
        raise ScenarioError(f"{key}: {error}") from None
    except MemoryError as error:
        raise ScenarioError(f"{key}: does not fit in this computer's memory: {error}") from None


def _digest(values: Matrix) -> str:
    digest = hashlib.sha256(f"{values.shape} {values.dtype.str}".encode())
    parts = values.in_order() if isinstance(values, DistributedArray) else [values]
    for part in (values.indptr, values.indices, values.data) if issparse(values) else parts:
        dtype = np.int64 if part.dtype.kind == "i" else None  # SciPy's index width varies
        for piece in pieces(part):
            digest.update(np.ascontiguousarray(to_host(part[piece]), dtype).view(np.uint8).data)
    return digest.hexdigest()
