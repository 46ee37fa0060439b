"""Lays out the datasets of a result, with their dimensions, coordinates and units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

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
    # The dimension and the length of each field whose snapshots and maps do not lie on the axes.
    apart: Mapping[str, tuple[str, int]] = field(default_factory=dict)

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
        self._add_series(f"traces/{name}", times, dict.fromkeys(fields, (dim,)))

    def add_areas(self, snapshots: Sequence[Snapshots], maps: Sequence[Map]) -> None:
        for frames in snapshots:
            group, dims = self._add_area("snapshots", frames)
            self._add_series(group, frames.times, dims)
        for request in maps:
            group, dims = self._add_area("maps", request)
            dtype, leading = np.finfo(self.dtype).dtype, ["shot"]
            if request.kind == "spectrum":
                self.contents.add_scale(f"{group}/frequency", np.array(request.frequencies), "Hz")
                dtype, leading = np.result_type(dtype, np.complex64), ["shot", "frequency"]
            for name, own in dims.items():
                self.contents.reserve(f"{group}/{name}", (*leading, *own), dtype, self.units[name])

    def _add_area(self, kind: str, area: Area) -> tuple[str, dict[str, tuple[str, ...]]]:
        """Return the group, and the dimensions in space of each field."""
        group, dims = f"{kind}/{area.name}", dict.fromkeys(area.fields, self._names)
        self.contents.add_scale(f"{group}/shot", np.array(area.shots))
        self._add_axes(group, area.window)
        for name in dims.keys() & self.apart.keys():
            dim, length = self.apart[name]
            self.contents.add_scale(f"{group}/{dim}", np.arange(length))
            dims[name] = (dim,)
        return group, dims

    def _add_series(self, group: str, times: Array, dims: Mapping[str, tuple[str, ...]]) -> None:
        self.contents.add_scale(f"{group}/time", times, "s")
        for name, own in dims.items():
            path = f"{group}/{name}"
            self.contents.reserve(path, ("shot", "time", *own), self.dtype, self.units[name])

    def _add_axes(self, group: str, window: Sequence[slice]) -> None:
        for axis, nodes in zip(self.axes, window, strict=True):
            self.contents.add_scale(
                f"{group}/{axis.name}", axis.coordinates[nodes], self.length_unit
            )

    def _add_points(self, group: str, dim: str, labels: Array) -> None:
        self.contents[f"{group}/shot"] = self.contents["shot"]
        self.contents.add_scale(f"{group}/{dim}", labels)
