"""Probes and maps: outputs on a window of the nodes.

A *probe* is a kernel that interpolates an observable to the nodes, with the weights that a
receiver on each node would have. It is needed unless the observable is a field on the nodes. For
half-step fields it takes the mean of two readings, one step apart.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array, DeviceArray
from wavesim.backends.base import Backend, Kernels
from wavesim.codegen import structs
from wavesim.codegen.program import Accumulator, Program
from wavesim.grid.cut.device import CutArrays
from wavesim.grid.fields import Fields
from wavesim.grid.plan import GridPlan
from wavesim.physics.interpolation import Interpolator
from wavesim.physics.terms import Term
from wavesim.solver.stepper import Area, Map

Arrays = Mapping[str, DeviceArray]


class Probe:
    """Interpolates one observable to the nodes of an area, into `values` as (shot, ...)."""

    def __init__(
        self,
        backend: Backend,
        kernels: Kernels,
        program: Program,
        cut: CutArrays | None,
        area: Area,
        name: str,
    ) -> None:
        self._backend = backend
        self._kernels = kernels
        self._layout = program.layout
        self.area = area
        observable = program.scheme.observables[name]
        self.half_step = observable.half_step
        self.values = backend.xp.zeros((program.layout.shots, *area.shape), program.layout.dtype)
        self._terms = [(t.leaves[0].field.name, self._weights(t)) for t in observable.value.terms]
        self._one_sided = cut.at_nodes(observable.value, area.window) if cut else None

    def read(self, arrays: Arrays, shots: int, *, mean: bool = False) -> None:
        """Set `values` to a new reading, or to the `mean` of that and the one that they hold."""
        self._kernels.observe(self.struct(arrays, "frame", self.values[:, None], mean), shots)

    def struct(
        self, arrays: Arrays, kind: str, out: DeviceArray, mean: bool, weights: int = 0
    ) -> Array:
        """Return the kernel's argument. With `mean`, it keeps its last reading in `values`."""
        address = self._backend.address
        terms = np.zeros(3, structs.PROBE["terms"].base)
        for number, (field, axes) in enumerate(self._terms):
            tables = [(address(cells), address(by), by.shape[1]) for cells, by in axes]
            terms[number] = address(arrays[field]), tables
        near = self._one_sided
        return structs.pack(
            structs.PROBE,
            terms=terms,
            count=len(self._terms),
            nodes=(1, 1, *self.area.shape)[-3:],
            kind=structs.PROBE_KINDS.index(kind),
            planes=out.shape[1],
            output=address(out),
            before=address(self.values) * mean,
            weights=weights,
            **({"rows": address(near[0]), "one_sided": near[1].struct} if near else {}),
        )

    def _weights(self, term: Term) -> list[tuple[DeviceArray, DeviceArray]]:
        """Return offsets and weights as (node, tap) for three axes. Missing axes have one tap."""
        layout, xp = self._layout, self._backend.xp
        interpolator = Interpolator(layout.grid, term.leaves[0])
        axes = [(np.zeros((1, 1), np.int64), np.ones((1, 1)))] * (3 - len(layout.cells))
        for axis, nodes, stride in zip(
            layout.grid.axes, self.area.window, layout.strides, strict=True
        ):
            cells, weights = interpolator.along(axis.name, axis.coordinates[nodes])
            used = weights.any(axis=0)
            axes.append((cells[:, used] * stride, weights[:, used]))
        axes[0] = axes[0][0] + layout.origin, axes[0][1] * term.factor
        return [(xp.asarray(c, order="C"), xp.asarray(w, layout.dtype, order="C")) for c, w in axes]


class _Entry(NamedTuple):
    request: Map
    accumulator: Accumulator
    probe: Probe | None


class Maps:
    """A stage adds a nodal field to its maps itself. Other maps take a probe after each step."""

    def __init__(self, plan: GridPlan, backend: Backend, kernels: Kernels, fields: Fields) -> None:
        self._backend, self._program, self._fields = backend, plan.program, fields
        self._weights = fields.arrays["map_weights"]
        maps = plan.recording.maps
        self._weights_of = {request.name: request.weights(backend.xp) for request in maps}
        self._entries, self._active = [], list[_Entry]()
        self.probes: list[Array] = []  # to run after each step
        requests = (request for request in maps for _ in request.fields)
        for request, accumulator in zip(requests, plan.program.accumulators, strict=True):
            name = accumulator.observable
            nodal = plan.program.scheme.is_nodal(name)
            probe = (
                None if nodal else Probe(backend, kernels, plan.program, fields.cut, request, name)
            )
            self._entries.append(_Entry(request, accumulator, probe))

    def refresh_probes(self, shots: range) -> None:
        """Take a reading with every probe. This must follow any change that no step has made."""
        arrays, self.probes = self._fields.arrays, []
        self._active = [entry for entry in self._entries if entry.request.includes_any(shots)]
        for _, sums, probe in self._active:
            if probe:
                probe.read(arrays, len(shots))
                weights = self._backend.address(self._weights[:, sums.column :])
                self.probes.append(
                    probe.struct(arrays, sums.kind, arrays[sums.name], probe.half_step, weights)
                )

    def record_start(self, shots: range) -> None:
        """Set the sums to sample zero, which no step computes. All fields must be at time zero."""
        self.refresh_probes(shots)
        xp = self._backend.xp
        for request, sums, probe in (entry for entry in self._active if 0 in entry.request.steps):
            values = (
                probe.values if probe else self._fields.nodes(sums.observable)[:, *request.window]
            )
            cosines = self._view(sums)[:, ::2]  # the sines are zero
            first = {"peak": xp.abs, "rms": xp.square, "spectrum": xp.positive}[sums.kind]
            first(xp.broadcast_to(values[:, None], cosines.shape), out=cosines)

    def prepare(self, step: int, count: int) -> None:
        """Set the weights of a chunk: the `count` steps that follow `step`."""
        for request, sums, _ in self._active:
            columns = self._weights[:, sums.column : sums.column + sums.planes]
            first = max(step + 1, request.steps.start)
            stop = min(step + 1 + count, request.steps.stop)
            if stop - first < count:
                columns[...] = 0
            if first < stop:
                values = self._weights_of[request.name](first, stop)
                columns[first - step - 1 : stop - step - 1] = values

    def sums(self, request: Map, field: str) -> DeviceArray:
        found = (a for r, a, _ in self._entries if r.name == request.name and a.observable == field)
        return self._view(next(found))

    def state(self) -> dict[str, DeviceArray]:
        return {sums.name: self._view(sums) for sums in self._program.accumulators}

    def _view(self, accumulator: Accumulator) -> DeviceArray:
        row, stored = accumulator.cells[-1], self._program.stored_cells(accumulator)[-1]
        start, step = row.start - stored.start, row.step // stored.step
        return self._fields.arrays[accumulator.name][..., start::step][..., : len(row)]
