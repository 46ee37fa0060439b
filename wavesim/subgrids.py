"""Steps each shot of a run with `shots.aperture` on its own subgrid; see grid/aperture.py."""

from collections.abc import Iterable, Mapping

from wavesim.arrays import Array, DeviceArray
from wavesim.backends.base import Backend
from wavesim.grid.aperture import overlap
from wavesim.grid.plan import GridPlan
from wavesim.grid.planner import plan_subgrid
from wavesim.grid.resampled import grid_stepper
from wavesim.solver.stepper import Area, Map, Snapshots, Stepper, TraceSamples
from wavesim.split import Span, indices_within


class Subgrids(Stepper):
    """Shows the stepper of the present subgrid as one of the whole grid, which is zero elsewhere.

    The subgrids are planned as their shots come up, since together they may fill the memory.
    """

    def __init__(self, plan: GridPlan, backend: Backend) -> None:
        assert plan.aperture
        self.backend, self._plan, self._aperture = backend, plan, plan.aperture
        self._series = range(0)
        self._enter(0)
        self.field_names, self.settable_names = self._inner.field_names, self._inner.settable_names
        self.field_shape, self.dtype = plan.aperture.model.grid.shape, self._inner.dtype

    def start(self, shots: range) -> None:
        self._enter(shots[0])
        self._inner.start(shots)
        self._follow()

    def advance(self, to: int) -> None:
        self._inner.advance(to)
        self._follow()

    def state(self) -> dict[str, DeviceArray]:
        return self._inner.state()

    def state_span(self, name: str) -> Span | None:
        return self._inner.state_span(name)

    def output_planes(self, area: Area) -> range | None:
        """The first and the last rank also have the zeros beyond the subgrid."""
        if not (layout := self._subplan.program.layout).slab:
            return None
        nodes, first, split = layout.node_planes, self._nodes[0].start, self._plan.split
        start = 0 if split.is_first else first + nodes.start
        stop = self.field_shape[0] if split.rank == split.size - 1 else first + nodes.stop
        return indices_within(range(self.field_shape[0])[area.window[0]], range(start, stop))

    def state_signature(self) -> object:
        return self._inner.state_signature()

    def restore(self, shots: range, step: int, state: Mapping[str, DeviceArray]) -> None:
        self._enter(shots[0])
        self._inner.restore(shots, step, state)
        self._follow()

    def field(self, name: str) -> DeviceArray:
        whole = self.backend.xp.zeros(self.field_shape, self.dtype)
        whole[self._nodes] = self._inner.field(name)
        return whole

    def set_field(self, name: str, values: DeviceArray) -> None:
        self._inner.set_field(name, values[self._nodes])

    def block_end(self, step: int) -> int:
        return step

    def frame_deadline(self, step: int) -> int:
        return step

    def frames(self, request: Snapshots, field: str, steps: Array) -> DeviceArray:
        whole, part = self._zeros(request, 1)
        for own in (own for own in self._subplan.snapshots if own.name == request.name):
            part[...] = self._inner.frames(own, field, steps)
        return whole

    def map_sums(self, request: Map, field: str) -> DeviceArray:
        whole, part = self._zeros(request, request.bins)
        for own in (own for own in self._subplan.maps if own.name == request.name):
            part[...] = self._inner.map_sums(own, field)
        return whole

    def take_traces(self) -> list[TraceSamples]:
        traces = self._inner.take_traces()
        self._follow()
        return traces

    def take_warnings(self) -> Iterable[str]:
        return self._inner.take_warnings()

    def is_finite(self) -> bool:
        return self._inner.is_finite()

    def _enter(self, shot: int) -> None:
        if shot not in self._series:
            self._series, self._nodes = self._aperture.series_of(shot), self._aperture.nodes(shot)
            vars(self).pop("_inner", None)  # so that two never share the device's memory
            self._subplan = plan_subgrid(self._plan, shot, self.backend)
            self._inner: Stepper = grid_stepper(self._subplan, self.backend)
            self.blow_up_cause = self._inner.blow_up_cause

    def _follow(self) -> None:
        inner = self._inner
        self.shots, self.step, self.traces_full_at = inner.shots, inner.step, inner.traces_full_at

    def _zeros(self, request: Area, count: int) -> tuple[DeviceArray, DeviceArray]:
        """Return an output for the batch, and a view of its part in the subgrid."""
        (planes, *lateral), shape = overlap(request.window, self._nodes), request.shape
        if (own := self.output_planes(request)) is not None:
            inside = indices_within(own, range(planes.start, planes.stop))
            planes, shape = slice(inside.start, inside.stop), (len(own), *shape[1:])
        whole = self.backend.xp.zeros((len(self.shots), count, *shape), self.dtype)
        return whole, whole[:, :, planes, *lateral]
