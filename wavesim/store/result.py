"""The results of a run, as users and plots read them."""

import posixpath
import tomllib
from collections.abc import Mapping
from typing import Any

import numpy as np

from wavesim.arrays import Array
from wavesim.store.contents import LABELLED, STEPS_DONE, Source, sibling

_COORDINATES = "z", "y", "x", "shot_number", *LABELLED


class LazyArray:
    """A stored array. Indexing reads only the selected part, and `numpy.asarray` reads it all."""

    def __init__(self, source: Source, path: str) -> None:
        variable = source.variables[path]
        self._source, self._path = source, path
        self.dims, self.shape = variable.dims, variable.shape
        self.dtype, self.units = variable.dtype, variable.units

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def coords(self) -> dict[str, Array]:
        """The coordinates along each of `dims`.

        Traces also have x, y, z as (shot, receiver), and whichever of channel, station, area and
        shot_number their scenario gives.
        """
        paths = {name: sibling(self._path, name) for name in (*self.dims, *_COORDINATES)}
        known = self._source.variables
        found = {
            name: np.array(self._source.read(path)) for name, path in paths.items() if path in known
        }
        return {k: np.strings.decode(v) if k == "station" else v for k, v in found.items()}

    def __getitem__(self, index: Any) -> Any:
        return self._source.read(self._path)[index].copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._source.read(self._path), dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        sizes = ", ".join(f"{dim}: {n}" for dim, n in zip(self.dims, self.shape, strict=True))
        return f"<{self._path} ({sizes}) {self.dtype}>"


class Result:
    """A finished, running or stopped run. Samples after `steps_done` are not valid yet.

    `traces`, `snapshots` and `maps` hold lazy arrays by name and then by field. `medium` holds
    them by property, and `sources` by axis. `scenario` is the scenario as it was run, and
    `timing` gives the speed of the latest run or resume.
    """

    def __init__(self, source: Source, timing: Mapping[str, Any] | None = None) -> None:
        self._source, self.timing = source, timing
        self.scenario: dict[str, Any] = tomllib.loads(source.attributes["scenario"])
        self.dt = float(source.attributes["dt"])
        self.steps = int(source.attributes["steps"])
        self.traces, self.snapshots, self.maps = map(self._outputs, ("traces", "snapshots", "maps"))
        self.medium, self.sources = self._group("medium"), self._group("sources")
        self.mesh = self._group("mesh")

    @property
    def steps_done(self) -> Array:
        """The last step of each shot that is safely stored, or -1 if there is none yet."""
        return self._source.read(STEPS_DONE).copy()

    @property
    def complete(self) -> bool:
        return bool((self.steps_done == self.steps).all())

    def __repr__(self) -> str:
        state = "complete" if self.complete else "incomplete"
        return f"<Result, {state}: traces {list(self.traces)}, snapshots {list(self.snapshots)}>"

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
            name: {f: a for f, a in self._group(f"{kind}/{name}").items() if f not in _COORDINATES}
            for name in sorted({path.split("/")[1] for path in paths})
        }
