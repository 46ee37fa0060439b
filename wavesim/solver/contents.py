"""Lays out the datasets of a result, with their dimensions, coordinates and units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Array
from wavesim.physics.grid import Axis
from wavesim.solver.stepper import Area, Map, Snapshots
from wavesim.store.contents import Contents


@dataclass(frozen=True)
class ContentsBuilder:
    contents: Contents
    axes: Sequence[Axis]
    length_unit: str
    dtype: np.dtype
    units: Mapping[str, str]  # by field

    @property
    def _names(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    def add_medium(self, name: str, values: Array, units: str) -> None:
        self._add_axes("medium", [slice(None)] * len(self.axes))
        whole = np.broadcast_to(values, [axis.nodes for axis in self.axes])
        self.contents.add(f"medium/{name}", self._names, whole, units)

    def add_positions(self, group: str, dim: str, positions: Array) -> None:
        self._add_points(group, dim, np.arange(positions.shape[1]))
        for number, name in enumerate(self._names):
            self.contents.add(f"{group}/{name}", ("shot", dim), positions[..., number], "m")

    def add_traces(
        self, name: str, fields: Sequence[str], times: Array, labels: Array, dim: str = "receiver"
    ) -> None:
        self._add_points(f"traces/{name}", dim, labels)
        self._add_series(f"traces/{name}", fields, times, [dim])

    def add_areas(self, snapshots: Sequence[Snapshots], maps: Sequence[Map]) -> None:
        for frames in snapshots:
            group = self._add_area("snapshots", frames)
            self._add_series(group, frames.fields, frames.times, self._names)
        for request in maps:
            group, dims = self._add_area("maps", request), self._names
            dtype = np.finfo(self.dtype).dtype
            if request.kind == "spectrum":
                self.contents.add_scale(f"{group}/frequency", np.array(request.frequencies), "Hz")
                dims, dtype = ("frequency", *dims), np.result_type(dtype, np.complex64)
            for field in request.fields:
                self.contents.reserve(f"{group}/{field}", ("shot", *dims), dtype, self.units[field])

    def _add_area(self, kind: str, area: Area) -> str:
        group = f"{kind}/{area.name}"
        self.contents.add_scale(f"{group}/shot", np.array(area.shots))
        self._add_axes(group, area.window)
        return group

    def _add_series(
        self, group: str, fields: Sequence[str], times: Array, dims: Sequence[str]
    ) -> None:
        self.contents.add_scale(f"{group}/time", times, "s")
        for field in fields:
            self.contents.reserve(
                f"{group}/{field}", ("shot", "time", *dims), self.dtype, self.units[field]
            )

    def _add_axes(self, group: str, window: Sequence[slice]) -> None:
        for axis, nodes in zip(self.axes, window, strict=True):
            self.contents.add_scale(
                f"{group}/{axis.name}", axis.coordinates[nodes], self.length_unit
            )

    def _add_points(self, group: str, dim: str, labels: Array) -> None:
        self.contents[f"{group}/shot"] = self.contents["shot"]
        self.contents.add_scale(f"{group}/{dim}", labels)
