"""Probes and maps: outputs on a window of the nodes.

A *probe* is a kernel that interpolates an observable to the nodes, with the weights that a
receiver on each node would have. It is needed unless the observable is a field on the nodes. For
half-step fields it takes the mean of two readings, one step apart.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array, DeviceArray
from wavesim.backends.base import Backend, Kernels
from wavesim.codegen import structs
from wavesim.codegen.program import Accumulator, Program
from wavesim.grid import slabs
from wavesim.grid.cut.device import CutArrays
from wavesim.grid.fields import Fields
from wavesim.grid.plan import GridPlan
from wavesim.physics.interpolation import Interpolator
from wavesim.physics.terms import Exposure, Observable, Term
from wavesim.solver.stepper import Area, Map
from wavesim.split import Span, own_part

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
        observable: Observable,
    ) -> None:
        self._backend = backend
        self._kernels = kernels
        self._layout = program.layout
        self.area, self._shape = area, slabs.own_shape(area.window, program.layout)
        self.half_step, self._is_density = observable.half_step, observable.is_density
        self._terms = [(t.leaves[0].field.name, self._weights(t)) for t in observable.value.terms]
        self._one_sided = None
        if cut and not observable.is_density:
            self._one_sided = cut.at_nodes(observable.value, area.window)

    @cached_property
    def values(self) -> DeviceArray:
        return self._backend.xp.zeros((self._layout.shots, *self._shape), self._layout.dtype)

    def read(self, arrays: Arrays, shots: int, *, mean: bool = False) -> None:
        """Set `values` to a new reading, or to the `mean` of that and the one that they hold."""
        self._kernels.observe(self.struct(arrays, "frame", self.values[:, None], mean), shots)

    def struct(self, arrays: Arrays, kind: str, out: DeviceArray, mean: bool, **more: int) -> Array:
        """Return the kernel's argument. With `mean`, it keeps its last reading in `values`."""
        address = self._backend.address
        terms = np.zeros(3, structs.PROBE["terms"].base)
        for number, (field, axes) in enumerate(self._terms):
            tables = [(address(cells), address(by), by.shape[1]) for cells, by in axes]
            terms[number] = address(arrays[field]), tables
        near = self._one_sided
        members = {
            "terms": terms,
            "count": len(self._terms),
            "nodes": (1, 1, *self._shape)[-3:],
            "kind": structs.PROBE_KINDS.index(kind),
            "bins": out.shape[1],
            "output": address(out),
            "before": address(self.values) if mean else 0,
            **({"rows": address(near[0]), "one_sided": near[1].struct} if near else {}),
        }
        return structs.pack(structs.PROBE, **members | more)

    def _weights(self, term: Term) -> list[tuple[DeviceArray, DeviceArray]]:
        """Return offsets and weights as (node, tap) for three axes. Missing axes have one tap."""
        layout, xp = self._layout, self._backend.xp
        interpolator = Interpolator(layout.grid, term.leaves[0])
        axes = [(np.zeros((1, 1), np.int64), np.ones((1, 1)))] * (3 - len(layout.cells))
        for axis, nodes, stride in zip(
            layout.grid.axes, self.area.window, layout.strides, strict=True
        ):
            along = interpolator.shared if self._is_density else interpolator.along
            cells, weights = along(axis.name, axis.coordinates[nodes])
            used = weights.any(axis=0)
            cells, weights = cells[:, used], weights[:, used]
            if axis is layout.grid.axes[0]:
                span = layout.span_of(self.area.window, 0)
                cells, weights = layout.held(own_part(cells, span)), own_part(weights, span)
            axes.append((cells * stride, weights))
        axes[0] = axes[0][0] + layout.origin, axes[0][1] * term.factor
        return [(xp.asarray(c, order="C"), xp.asarray(w, layout.dtype, order="C")) for c, w in axes]


class _ExposureProbes:
    """Reads each velocity into a frame, and adds the products with those to a bin each."""

    def __init__(
        self, backend: Backend, exposure: Exposure, probe: Callable[[Observable], Probe]
    ) -> None:
        self._backend, self._components = backend, exposure.components
        pairs = [pair for component in exposure.components for pair in component]
        self._probes = {part: probe(part) for part in dict.fromkeys(sum(pairs, ())) if part}
        self._frames = {v: backend.xp.zeros_like(self._probes[v].values) for _, v in pairs if v}

    def structs(
        self, arrays: Arrays, shots: int, sums: DeviceArray, weights: int
    ) -> Iterator[Array]:
        address = self._backend.address
        for velocity, frame in self._frames.items():
            self._probes[velocity].read(arrays, shots)
            yield self._probes[velocity].struct(arrays, "frame", frame[:, None], mean=True)
        for index, component in enumerate(self._components):
            for value, factor in component:
                more = {"output": address(sums[:, index]), "weights": weights}
                more |= {"factor": address(self._frames[factor])} if factor else {}
                yield self._probes[value].struct(arrays, "mean", sums, mean=False, **more)


class _Entry(NamedTuple):
    request: Map
    accumulator: Accumulator
    probe: Probe | _ExposureProbes | None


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
            name, scheme = accumulator.observable, plan.program.scheme
            make = partial(Probe, backend, kernels, plan.program, fields.cut, request)
            probe: Probe | _ExposureProbes | None = None
            if request.kind == "mean":
                probe = _ExposureProbes(backend, scheme.exposures[name], make)
            elif not scheme.is_nodal(name):
                probe = make(scheme.observables[name])
            self._entries.append(_Entry(request, accumulator, probe))

    def refresh_probes(self, shots: range) -> None:
        """Take a reading with every probe. This must follow any change that no step has made."""
        arrays, self.probes = self._fields.arrays, []
        self._active = [entry for entry in self._entries if entry.request.includes_any(shots)]
        for _, sums, probe in self._active:
            out, weights = arrays[sums.name], self._backend.address(self._weights[:, sums.column :])
            if isinstance(probe, _ExposureProbes):
                self.probes += probe.structs(arrays, len(shots), out, weights)
            elif probe:
                probe.read(arrays, len(shots))
                self.probes.append(
                    probe.struct(arrays, sums.kind, out, probe.half_step, weights=weights)
                )

    def record_start(self, shots: range) -> None:
        """Set the sums to sample zero, which no step computes. All fields must be at time zero."""
        self.refresh_probes(shots)
        xp = self._backend.xp
        firsts = {
            "peak": xp.abs,
            "peak_positive": lambda x, out: xp.maximum(x, 0, out=out),
            "peak_negative": lambda x, out: xp.maximum(-x, 0, out=out),
            "rms": xp.square,
            "spectrum": xp.positive,
        }
        for request, sums, probe in self._active:
            if 0 in request.steps and not isinstance(probe, _ExposureProbes):
                name, window = sums.observable, self._program.layout.local(request.window)
                values = probe.values if probe else self._fields.nodes(name)[:, *window]
                cosines = self._view(sums)[:, ::2]  # the sines are zero
                firsts[sums.kind](xp.broadcast_to(values[:, None], cosines.shape), out=cosines)

    def prepare(self, step: int, count: int) -> None:
        """Set the weights of a chunk: the `count` steps that follow `step`."""
        for request, sums, _ in self._active:
            columns = self._weights[:, sums.column : sums.column + sums.bins]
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

    def state(self) -> dict[str, tuple[DeviceArray, Span]]:
        span_of = self._program.layout.span_of
        return {a.name: (self._view(a), span_of(r.window, 2)) for r, a, _ in self._entries}

    def _view(self, accumulator: Accumulator) -> DeviceArray:
        row, stored = accumulator.cells[-1], self._program.stored_cells(accumulator)[-1]
        start, step = row.start - stored.start, row.step // stored.step
        return self._fields.arrays[accumulator.name][..., start::step][..., : len(row)]
