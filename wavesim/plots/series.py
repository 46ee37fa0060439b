"""One field of one output for one shot, as far as it has been written."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Array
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
    times: Array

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
                    written = np.rint(coords["time"] / result.dt) <= result.steps_done[chosen]
                    if written.any():
                        row, times = shots.index(chosen), coords["time"][written]
                        yield cls(result, name, each, fields[each], coords, chosen, row, times)

    @property
    def label(self) -> str:
        return f"{self.name}_{self.field}_shot{self.shot}"

    @property
    def title(self) -> str:
        parts = [self.name] * (self.name != "main")
        return ", ".join(parts + [f"shot {self.shot}"] * (len(self.result.steps_done) > 1))

    @property
    def quantity(self) -> str:
        return f"{self.field} ({self.array.units})"

    def sources(self) -> dict[str, Array]:
        return {axis: array[self.shot] for axis, array in self.result.sources.items()}

    def receivers(self) -> list[dict[str, Array]]:
        groups = (next(iter(fields.values())).coords for fields in self.result.traces.values())
        return [{a: coords[a][self.shot] for a in "zyx" if a in coords} for coords in groups]


def thinned(count: int, most: int) -> slice:
    return slice(0, count, -(-count // most))
