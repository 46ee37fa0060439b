"""The maps of a grid run. The step kernel adds each new value to them as it is made."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

from wavesim.arrays import DeviceArray
from wavesim.backends.base import Backend
from wavesim.kernels.program import Program, Sums
from wavesim.physics.grid import Grid
from wavesim.steppers.requests import Map


def sums_of(grid: Grid, maps: Sequence[Map]) -> tuple[Sums, ...]:
    pairs = list(_each_field(maps))
    columns = itertools.accumulate((request.planes for request, _ in pairs), initial=0)
    return tuple(
        Sums(f"map{number}", request.kind, field, request.planes, column, _cells(grid, request))
        for number, ((request, field), column) in enumerate(zip(pairs, columns, strict=False))
    )


class GridMaps:
    def __init__(
        self,
        backend: Backend,
        program: Program,
        maps: Sequence[Map],
        arrays: Mapping[str, DeviceArray],
    ) -> None:
        self._xp, self._program, self._chunk = backend.xp, program, arrays["map_weights"]
        self._entries = [
            (request, sums, arrays[sums.name], request.weights(backend.xp))
            for (request, _), sums in zip(_each_field(maps), program.sums, strict=True)
        ]
        self._shot = 0

    def reset(self, shot: int) -> None:
        self._shot = shot
        self._chunk.fill(0)

    def fold_start(self, nodes_of: Callable[[str], DeviceArray]) -> None:
        """Takes in sample zero, which no step makes."""
        for request, sums, _, _ in self._entries:
            if 0 in request.steps and self._shot in request.shots:
                values, planes = (
                    nodes_of(sums.field)[request.window],
                    self.sums(request, sums.field),
                )
                # At time zero the cosines are one and the sines zero.
                planes[::2] = {"peak": abs, "rms": self._xp.square}.get(request.kind, lambda v: v)(
                    values
                )

    def weigh(self, step: int, count: int) -> None:
        """Sets the weights of the `count` steps that follow `step`."""
        for request, sums, _, weights in self._entries:
            if self._shot in request.shots:
                columns = self._chunk[:, sums.column : sums.column + sums.planes]
                first, stop = (
                    max(step + 1, request.steps.start),
                    min(step + 1 + count, request.steps.stop),
                )
                if stop - first < count:
                    columns[...] = 0
                if first < stop:
                    values = weights(first, stop) if request.kind == "spectrum" else 1
                    columns[first - step - 1 : stop - step - 1] = values

    def sums(self, request: Map, field: str) -> DeviceArray:
        return next(
            self._view(s, array)
            for r, s, array, _ in self._entries
            if r is request and s.field == field
        )

    def state(self) -> dict[str, DeviceArray]:
        return {sums.name: self._view(sums, array) for _, sums, array, _ in self._entries}

    def _view(self, sums: Sums, array: DeviceArray) -> DeviceArray:
        row, start = sums.cells[-1], self._program.stored(sums)[-1].start
        return array[..., row.start - start : row[-1] + 1 - start : row.step]


def _each_field(maps: Sequence[Map]) -> Iterator[tuple[Map, str]]:
    return ((request, field) for request in maps for field in request.fields)


def _cells(grid: Grid, request: Map) -> tuple[range, ...]:
    return tuple(
        range(nodes.start + axis.layers[0], nodes.stop + axis.layers[0], nodes.step)
        for axis, nodes in zip(grid.axes, request.window, strict=True)
    )
