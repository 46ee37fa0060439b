"""Steps a finite-difference equation, on any back end."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from wavesim.arrays import Array, DeviceArray, along
from wavesim.backends.base import Backend, upload
from wavesim.kernels.program import Program
from wavesim.steppers.base import Recorded
from wavesim.steppers.grid.coupling import Coupling, Receivers, Sources
from wavesim.steppers.grid.maps import GridMaps
from wavesim.steppers.requests import Frames, Map

Survey = Callable[[int], tuple[Sequence[Sources], Sequence[Receivers]]]

_ALIGNMENT = 128  # bytes


class GridStepper:
    """One shot at a time. The model and the fields stay on the device throughout."""

    shots: range
    step: int
    since: int
    longest_burst: int
    blow_up_cause = "a time step too near its limit, or huge amplitudes; lower time.dt or those"
    _arguments: Array

    def __init__(
        self,
        backend: Backend,
        program: Program,
        coefficients: Mapping[str, Array],
        profiles: Mapping[int, Array],
        initial: Mapping[str, Array],
        survey: Survey,
        maps: Sequence[Map],
    ) -> None:
        self._backend, self._program, self._layout = backend, program, program.layout
        self._initial, self._survey = initial, survey
        self._kernels = backend.compile(program)
        self._arrays = {name: self._zeros(shape) for name, shape in program.shapes.items()}
        self._maps = GridMaps(backend, program, maps, self._arrays)
        self._swaps = {u.field: u.into for u in program.equation.updates if u.into}
        for axis, name in program.profiles.items():
            upload(self._backend, self._arrays[name][:, : self._layout.cells[axis]], profiles[axis])
        for name, values in coefficients.items():
            if name in program.uniform:
                self._arrays[name].fill(values.item())
            else:
                upload(self._backend, self._nodes(name), values)
                self._extend_into_layers(self._arrays[name])

    def start(self, shots: range) -> None:
        self._reset(shots, 0)
        if self._initial:
            self._start_at_rest()
        self._coupling.record_start(self._arrays)
        self._maps.fold_start(self._nodes)
        self.since = -1

    def restore(self, shots: range, step: int, state: Mapping[str, Array]) -> None:
        self._reset(shots, step)
        for name, part in self.state().items():
            upload(self._backend, part, state[name])
        for name in self._program.equation.fields:
            self._fill_halo(self._arrays[name])

    def advance(self, to: int) -> None:
        self._coupling.clear()
        self.since = self.step
        while count := min(to - self.step, self._coupling.chunk):
            self._coupling.drive(self.step, count)
            self._maps.weigh(self.step, count)
            self._kernels.run_steps(self._arguments, count)
            self._coupling.record(self.step, count)
            self.step += count
            if count % 2:
                self._arrays, self._arguments = self._swapped(), self._arguments[::-1].copy()

    def block_end(self, step: int) -> int:
        return step

    def shows_until(self, step: int) -> int:
        return step

    def frames(self, request: Frames, field: str, steps: Array) -> DeviceArray:
        return self._nodes(field)[request.window][None, None]

    def map_sums(self, request: Map, field: str) -> DeviceArray:
        return self._maps.sums(request, field)[None]

    def traces(self) -> list[Recorded]:
        return self._coupling.traces()

    def state(self) -> dict[str, DeviceArray]:
        fields = self._program.equation.fields
        parts = {name: self._layout.cells_of(self._arrays[name]) for name in fields}
        for name, axis in self._program.memories.items():
            for side, layer in self._layout.layers_of(self._arrays[name], axis).items():
                parts[f"{name}_{side}"] = layer
        return {name: part[None] for name, part in (parts | self._maps.state()).items()}

    def is_finite(self) -> bool:
        with np.errstate(over="ignore", invalid="ignore"):  # a sum needs no second array
            return all(math.isfinite(self._arrays[name].sum()) for name in self._program.state)

    def _reset(self, shots: range, step: int) -> None:
        (shot,) = self.shots = shots
        self.step = self.since = step
        self._maps.reset(shot)
        for name in self._program.state:
            self._arrays[name].fill(0)
        self._coupling = Coupling(self._backend, self._kernels, self._program, *self._survey(shot))
        self.longest_burst = self._coupling.longest_burst
        self._arguments = np.array(
            [
                [*map(self._backend.address, arrays.values()), *self._coupling.arguments]
                for arrays in (self._arrays, self._swapped())
            ],
            np.uint64,
        )

    def _nodes(self, field: str) -> DeviceArray:
        return self._layout.nodes_of(self._arrays[field])

    def _swapped(self) -> dict[str, DeviceArray]:
        """The arrays under the names that they have after one more step."""
        other = self._swaps | {into: field for field, into in self._swaps.items()}
        return {name: self._arrays[other.get(name, name)] for name in self._arrays}

    def _start_at_rest(self) -> None:
        """At rest, the level before zero equals the one after: f + L f / 2.

        An undriven step from two equal levels gives f + L f.
        """
        for name, values in self._initial.items():
            upload(self._backend, self._nodes(name), values)
            self._fill_halo(self._arrays[name])
            self._arrays[self._swaps[name]][...] = self._arrays[name]
        self._kernels.run_steps(self._arguments, 1)
        for name, before in self._swaps.items():
            self._arrays[before] += self._arrays[name]
            self._arrays[before] *= 0.5
        for name in self._program.memories:
            self._arrays[name].fill(0)

    def _fill_halo(self, flat: DeviceArray) -> None:
        """Does for a field from the host what the kernels do for their own values."""
        whole, radius = self._layout.with_halo(flat), self._layout.grid.radius
        signs = self._program.equation.image_signs
        images = [(a, each) for a in range(whole.ndim) for each in self._layout.images(a, signs)]
        for axis, image in images:
            if image.sign < 0:  # a field that is odd about a face is zero on it
                whole[along(axis, radius + image.pivot // 2)] = 0
        for axis, image in images:
            ends = (image.pivot + image.direction * cell for cell in (image.first, image.last))
            start = radius + min(ends)
            cells = whole[along(axis, slice(radius + image.first, radius + image.last + 1))]
            copy = image.sign * cells[along(axis, slice(None, None, image.direction))]
            whole[along(axis, slice(start, start + radius))] = copy

    def _extend_into_layers(self, flat: DeviceArray) -> None:
        cells = self._layout.cells_of(flat)
        for number, axis in enumerate(self._layout.grid.axes):
            first, last = axis.layers[0], axis.layers[0] + axis.nodes - 1
            for layer, node in (slice(first), first), (slice(last + 1, None), last):
                cells[along(number, layer)] = cells[along(number, slice(node, node + 1))].copy()

    def _zeros(self, shape: tuple[int, ...]) -> DeviceArray:
        size, itemsize = math.prod(shape), self._layout.dtype.itemsize
        spare = self._backend.xp.zeros(size + _ALIGNMENT // itemsize, self._layout.dtype)
        start = -self._backend.address(spare) % _ALIGNMENT // itemsize
        return spare[start : start + size].reshape(shape)
