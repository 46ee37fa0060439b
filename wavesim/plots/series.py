"""One field of one output for one shot, as far as it has been written."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Array
from wavesim.plots.style import Scale
from wavesim.quantities import prefixed
from wavesim.store.result import LazyArray, Result


@dataclass(frozen=True)
class Series:
    result: Result
    name: str
    field: str
    array: LazyArray
    coords: dict[str, Array]
    shot: int
    row: int  # of that shot in the array
    times: Array  # none for a map

    @classmethod
    def all_of(
        cls, result: Result, kind: str, field: str | None, shot: int | None
    ) -> Iterator["Series"]:
        """Those that hold anything yet. Without `shot`, each output shows its first."""
        for name, fields in getattr(result, kind).items():
            for each in fields if field is None else fields.keys() & {field}:
                coords = fields[each].coords
                shots = coords["shot"].tolist()
                if (chosen := shots[0] if shot is None else shot) in shots:
                    times, done = coords.get("time", np.empty(0)), result.steps_done[chosen]
                    times = times[np.rint(times / result.dt) <= done]
                    if len(times) or (kind == "maps" and done == result.steps):
                        yield cls(
                            result,
                            name,
                            each,
                            fields[each],
                            coords,
                            chosen,
                            shots.index(chosen),
                            times,
                        )

    def read(self, *index: int | slice) -> Array:
        """Of complex values over time, the real part; of a spectrum, the magnitude."""
        values = np.asarray(self.array[self.row, *index])
        return values.real if len(self.times) else np.abs(values)

    @property
    def axes(self) -> list[str]:
        return [dim for dim in self.array.dims if dim not in ("shot", "time", "frequency")]

    @property
    def wide_axes(self) -> list[str]:
        return [axis for axis in self.axes if len(self.coords[axis]) > 1]

    @property
    def lengths(self) -> Scale:
        """A matrix run counts nodes."""
        places = [self.coords[axis].ravel() for axis in "zyx" if axis in self.coords]
        return Scale.of(np.concatenate(places), "m") if self.result.medium else Scale()

    @property
    def clock(self) -> tuple[str, Scale]:
        """The name and scale of time. A matrix run with no dt of its own counts steps."""
        if self.result.dt == 1 and not self.result.medium:
            return "step", Scale()
        return "t", Scale(*prefixed(float(self.times.max()), "s"))

    def when(self, frame: int) -> str:
        name, scale = self.clock
        return scale.text(
            name, float(f"{self.times[frame]:.4g}") if scale.unit else self.times[frame]
        )

    @property
    def label(self) -> str:
        return f"{self.name}_{self.field}_shot{self.shot}"

    @property
    def title(self) -> str:
        parts = [self.name] * (self.name != "main")
        return ", ".join(parts + [f"shot {self.shot}"] * (len(self.result.steps_done) > 1))

    @property
    def quantity(self) -> str:
        name = (
            f"Re {self.field}" if self.array.dtype.kind == "c" and len(self.times) else self.field
        )
        return Scale(unit=self.array.units).label(name)

    def sources(self) -> dict[str, Array]:
        return {axis: array[self.shot] for axis, array in self.result.sources.items()}

    def receivers(self) -> list[dict[str, Array]]:
        groups = (next(iter(fields.values())).coords for fields in self.result.traces.values())
        return [{a: coords[a][self.shot] for a in "zyx" if a in coords} for coords in groups]


def thinned(count: int, most: int) -> slice:
    return slice(0, count, -(-count // most))
