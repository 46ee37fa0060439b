"""Steps the slab of a split grid, and exchanges its halos with the neighbouring ranks.

A stage first updates the planes that the neighbours need. Those travel while it updates the rest.
Each cell gets the same arithmetic as in a whole grid, so no bit depends on the split.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array, DeviceArray
from wavesim.backends.base import Backend, Kernels, Start
from wavesim.codegen.program import STATES, Program
from wavesim.grid.plan import GridPlan
from wavesim.physics import supergrid, terms
from wavesim.split import Message

_DOWN, _UP = 0, 1  # the tags of the messages to the rank before, and to the one after


class _Side(NamedTuple):
    """A face that the slab shares with a neighbour."""

    peer: int
    tag: int  # of the messages that go there
    edge: int  # the first plane after the face

    def planes(self, depth: int) -> tuple[range, range]:
        """Return those that are sent, and those that are received."""
        before, after = range(self.edge - depth, self.edge), range(self.edge, self.edge + depth)
        return (before, after) if self.tag == _UP else (after, before)


class Halo:
    """`arrays` gives the arrays by their present names. A whole grid has nothing to exchange."""

    def __init__(
        self, plan: GridPlan, backend: Backend, arrays: Callable[[], Mapping[str, DeviceArray]]
    ) -> None:
        self._program, self._layout, self._split = plan.program, plan.program.layout, plan.split
        self._backend, self._arrays, self._depths = backend, arrays, _depths(plan)
        self._state_planes = plan.cut.state_planes if plan.cut else np.empty(0, int)
        self._exchanges: dict[tuple[int, ...], Start] = {}
        rank, size, planes = self._split.rank, self._split.size, self._layout.planes
        sides = _Side(rank - 1, _DOWN, planes.start), _Side(rank + 1, _UP, planes.stop)
        is_ring = self._layout.grid.axes[0].periodic and size > 1
        self._sides = [
            s._replace(peer=s.peer % size) for s in sides if is_ring or 0 <= s.peer < size
        ]

    def refresh(self, names: Iterable[str] | None = None) -> None:
        """Fill the halos to their full depth: by default those of all fields and states."""
        if self._sides:
            names = names or (*self._program.scheme.fields, *self._states)
            self._exchange(dict.fromkeys(names, self._layout.halo))()()

    def run_steps(
        self,
        kernels: Kernels,
        arrays: Array,
        probes: Sequence[Array],
        shots: int,
        steps: range,
        first_stage: int = 0,
    ) -> None:
        """Do what `Kernels.run_steps` does."""
        if not self._sides:
            kernels.run_steps(arrays, probes, shots, steps, first_stage)
            return
        stages = self._program.scheme.stages
        for count, step in enumerate(steps):
            struct = arrays[0, count % 2, None]
            for number, stage in list(enumerate(stages))[first_stage:]:
                # A field with two time levels writes to its own array at every second step.
                depths = {(u.target, u.field)[count % 2].name: self._depths[u.field] for u in stage}
                *edges, interior = self._divided(max(depths.values()))
                if number in (0, len(stages) - 1):
                    depths |= dict.fromkeys(self._states, self._layout.halo)
                for planes in edges:
                    kernels.run_stage(struct, shots, step, number, planes, planes is edges[0])
                complete = self._exchange(depths)()
                if interior:
                    kernels.run_stage(struct, shots, step, number, interior, False)
                complete()
            for probe in probes:
                kernels.observe(probe, shots, step)

    @property
    def _states(self) -> list[str]:
        return [STATES] * bool(len(self._state_planes))

    def _divided(self, depth: int) -> list[range]:
        """Return the planes beside each neighbour, and then the rest, which may be none."""
        rest, found, depth = self._layout.planes, [], max(depth, 1)
        for side in self._sides:
            edge, rest = (
                (rest[-depth:], rest[:-depth]) if side.tag == _UP else (rest[:depth], rest[depth:])
            )
            found.append(edge)
        return [*found, rest]

    def _exchange(self, depths: Mapping[str, int]) -> Start:
        arrays = self._arrays()
        key = *(self._backend.address(arrays[name]) for name in depths), *depths.values()
        if key not in self._exchanges:
            sent, received = list[Message](), list[Message]()
            for side in self._sides:
                for name, depth in depths.items():
                    going, coming = (self._parts(name, planes) for planes in side.planes(depth))
                    sent += [Message(side.peer, side.tag, part) for part in going]
                    received += [Message(side.peer, 1 - side.tag, part) for part in coming]
            self._exchanges[key] = self._backend.exchange(self._split, sent, received)
        return self._exchanges[key]

    def _parts(self, name: str, planes: range) -> Iterator[DeviceArray]:
        """Yield the contiguous parts of an array that lie in these planes."""
        layout, array = self._layout, self._arrays()[name]
        if name == STATES:
            which = np.flatnonzero(np.isin(self._state_planes, np.array(planes) % layout.cells[0]))
            for run in np.split(which, np.flatnonzero(np.diff(which) > 1) + 1):
                yield from array[:, run[0] : run[-1] + 1] if len(run) else ()
        elif planes:
            first = planes.start - layout.planes.start + layout.halo
            yield from layout.with_halo(array)[:, first : first + len(planes)]


def _depths(plan: GridPlan) -> dict[terms.Field, int]:
    """Return how many planes of each field's halo a step reads."""
    program, scheme, layout = plan.program, plan.program.scheme, plan.program.layout
    depths = dict.fromkeys(scheme.fields.values(), 0)
    for leaf in terms.leaves(scheme.updates):
        if layout.grid.names[0] in terms.stencil_axes(leaf):
            depths[leaf.field] = layout.grid.stencil.radius
    for field in program.dissipations(0).values():
        depths[field] = max(depths[field], supergrid.REACH)
    coupled = plan.cut.coupling.fields if plan.cut and plan.cut.coupling else ()
    return depths | dict.fromkeys(
        [*_probed(program), *(scheme.fields[name] for name in coupled)], layout.halo
    )


def _probed(program: Program) -> Iterator[terms.Field]:
    """Yield the fields that maps interpolate after each step. A one-sided fit may read any."""
    scheme = program.scheme
    for sums in program.accumulators:
        if scheme.is_nodal(sums.observable):
            continue
        if sums.kind == "mean" or program.layout.grid.surfaces == "sharp":
            yield from scheme.fields.values()
        else:
            yield from scheme.observables[sums.observable].value.fields
