"""The results of a run, as users and plots read them."""

import os
import posixpath
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from wavesim.arrays import Array
from wavesim.markup import html_table
from wavesim.quantities import plural
from wavesim.store import saving
from wavesim.store.contents import COORDINATES, STEPS_DONE, Source, describe_shape
from wavesim.store.folder import RunFolder
from wavesim.store.lazy_array import LazyArray
from wavesim.store.result_file import Reader

if TYPE_CHECKING:
    import xarray
    from matplotlib.figure import Figure

__all__ = ["LazyArray", "Result"]

_OUTPUTS = "traces", "snapshots", "maps"


class Result:
    """A finished, running or stopped run. Samples after `steps_done` are not valid yet.

    `traces`, `snapshots` and `maps` hold lazy arrays by name and then by field. `medium` holds
    them by property, and `sources` by axis. `scenario` is the scenario as it was run, and
    `timing` gives the speed of the latest run or resume.

    A result on disk is pickled as its path, and one in memory with its values.
    """

    def __init__(self, source: Source, timing: Mapping[str, Any] | None = None) -> None:
        self._source, self.timing = source, timing
        self.scenario: dict[str, Any] = tomllib.loads(source.attributes["scenario"])
        self.dt = float(source.attributes["dt"])
        self.steps = int(source.attributes["steps"])
        self.traces, self.snapshots, self.maps = map(self._outputs, _OUTPUTS)
        self.medium, self.sources = self._group("medium"), self._group("sources")
        self.mesh = self._group("mesh")

    @property
    def steps_done(self) -> Array:
        """The last step of each shot that is safely stored, or -1 if there is none yet."""
        return self._source.read(STEPS_DONE).copy()

    @property
    def complete(self) -> bool:
        return bool((self.steps_done == self.steps).all())

    def to_xarray(self) -> "xarray.DataTree":
        """Return a DataTree with the groups of result.h5, such as tree["traces/main"].

        Its arrays have their coordinates and units, and are read only when they are used.
        """
        from wavesim.store import to_xarray  # xarray is optional, and slow to load

        return to_xarray.data_tree(self._source)

    def plot(
        self,
        kind: Literal["setup", "snapshots", "traces", "maps"] | None = None,
        *,
        name: str | None = None,
        field: str | None = None,
        shot: int | None = None,
        time: float | None = None,
        gain: float = 1.0,
    ) -> "list[Figure]":
        """Return the figures of `wavesim plot`. A notebook shows them at the end of a cell.

        Args:
            kind: Draw only these figures.
            name: Draw only the outputs of this name.
            field: Draw only this field.
            shot: Draw this shot, and not the first.
            time: Draw only the snapshots that are nearest to this time, in seconds.
            gain: Show weaker waves, and clip the strong ones.
        """
        from wavesim.plots import notebook  # matplotlib is slow to load

        return notebook.draw(self, kind, name, field, shot, time, gain)

    def save(self, dir: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a run folder that `wavesim.open` and the commands read. It has no checkpoints.

        Args:
            dir: A new or empty folder.
            overwrite: Replace a run that is in the folder already.
        """
        saving.save(self._source, self._fields(), self.timing, RunFolder(Path(dir)), overwrite)

    def __reduce__(self) -> tuple[Any, ...]:
        return Result, (self._source, self.timing)

    def __repr__(self) -> str:
        state = "complete" if self.complete else "incomplete"
        return f"<Result, {state}: traces {list(self.traces)}, snapshots {list(self.snapshots)}>"

    def _repr_html_(self) -> str:
        done, source = self.steps_done, self._source
        progress = f"{done.clip(0).sum():,} of {plural(self.steps * len(done), 'step')}"
        rows = {
            "state": "complete" if self.complete else f"incomplete, after {progress}",
            "stored": f"in {source.path}" if isinstance(source, Reader) else "in memory",
            "time": f"{plural(self.steps, 'step')}, with dt = {self.dt:.6g}",
            "shots": f"{len(done):,}",
            **({"medium": ", ".join(self.medium)} if self.medium else {}),
        }
        for path, array in self._fields().items():
            rows[path] = describe_shape(array.dims, array.shape, array.nbytes)
        return html_table("wavesim.Result", rows)

    def _fields(self) -> dict[str, LazyArray]:
        """Return the fields of all outputs, by path."""
        return {
            f"{kind}/{name}/{field}": array
            for kind in _OUTPUTS
            for name, fields in getattr(self, kind).items()
            for field, array in fields.items()
        }

    def _group(self, group: str) -> dict[str, LazyArray]:
        """Return the arrays of an HDF5 group by name, except for its dimension scales."""
        return {
            posixpath.basename(path): LazyArray(self._source, path)
            for path, variable in self._source.variables.items()
            if posixpath.dirname(path) == group and variable.dims != (posixpath.basename(path),)
        }

    def _outputs(self, kind: str) -> dict[str, dict[str, LazyArray]]:
        paths = (path for path in self._source.variables if path.startswith(f"{kind}/"))
        return {
            name: {f: a for f, a in self._group(f"{kind}/{name}").items() if f not in COORDINATES}
            for name in sorted({path.split("/")[1] for path in paths})
        }
