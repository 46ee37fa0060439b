"""What the result of a grid run will hold."""

from collections.abc import Mapping, Sequence

import numpy as np

from wavesim.arrays import Array
from wavesim.outputs.snapshots import Frames
from wavesim.physics.grid import Grid
from wavesim.store.contents import Contents


class GridContents:
    def __init__(
        self, grid: Grid, shots: int, dt: float, dtype: np.dtype, units: Mapping[str, str]
    ) -> None:
        self.contents = Contents(shots)
        self._grid, self._dt, self._dtype, self._units = grid, dt, dtype, units

    def add_medium(self, name: str, values: Array, units: str) -> None:
        self._add_axes("medium", [slice(None)] * len(self._grid.axes))
        whole = np.broadcast_to(values, self._grid.shape)
        self.contents.add(f"medium/{name}", self._grid.names, whole, units)

    def add_sources(self, groups: Sequence[Array]) -> None:
        if groups:
            self._add_points("sources", "source", np.concatenate(groups, axis=1))

    def add_traces(self, name: str, fields: Sequence[str], positions: Array, steps: range) -> None:
        group = f"traces/{name}"
        self._add_points(group, "receiver", positions)
        self._add_fields(group, fields, np.arange(0, steps.stop, steps.step), ["receiver"])

    def add_snapshots(self, frames: Frames) -> None:
        group = f"snapshots/{frames.name}"
        self.contents.add_scale(f"{group}/shot", np.array(frames.shots))
        self._add_axes(group, frames.window)
        self._add_fields(group, frames.fields, frames.steps, self._grid.names)

    def _add_fields(
        self, group: str, fields: Sequence[str], steps: Array, dims: Sequence[str]
    ) -> None:
        self.contents.add_scale(f"{group}/time", steps * self._dt, "s")
        for field in fields:
            self.contents.reserve(
                f"{group}/{field}", ("shot", "time", *dims), self._dtype, self._units[field]
            )

    def _add_axes(self, group: str, window: Sequence[slice]) -> None:
        for axis, nodes in zip(self._grid.axes, window, strict=True):
            self.contents.add_scale(f"{group}/{axis.name}", axis.coordinates[nodes], "m")

    def _add_points(self, group: str, dim: str, positions: Array) -> None:
        self.contents.add_scale(f"{group}/shot", np.arange(positions.shape[0]))
        self.contents.add_scale(f"{group}/{dim}", np.arange(positions.shape[1]))
        for number, name in enumerate(self._grid.names):
            self.contents.add(f"{group}/{name}", ("shot", dim), positions[..., number], "m")
