"""Holds the cut cells' tables on the device, and puts initial fields into their unknowns."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, DeviceArray, Matrix, to_host
from wavesim.backends.base import Backend, upload
from wavesim.codegen.layout import vector_mask
from wavesim.codegen.program import STATES, Program
from wavesim.distributed import planes_of
from wavesim.grid.cut.cells import FLUID, SOLID, VOID
from wavesim.grid.cut.sampling import Sampler
from wavesim.grid.cut.stored import stored_share
from wavesim.grid.cut.tables import CutTables
from wavesim.physics.terms import Expression, Term
from wavesim.split import Split

# Views of the coupling's states, which the stepper treats like the grid's arrays of those kinds.
VELOCITIES, MEMORIES = "coupled_velocities", "coupled_memories"


class Gather:
    """A CSR matrix on the device, whose columns are the addresses of the first shot's values."""

    def __init__(
        self, backend: Backend, matrix: Matrix, addresses: Array, dtype: np.dtype, states: int
    ):
        parts = matrix.indptr.astype(np.int64), addresses, matrix.data.astype(dtype)
        self._arrays = [backend.xp.asarray(part) for part in parts]
        self.struct = (*map(backend.address, self._arrays), states)


class CutArrays:
    def __init__(
        self,
        tables: CutTables,
        sampler: Sampler,
        program: Program,
        backend: Backend,
        arrays: dict[str, DeviceArray],
        split: Split,
    ) -> None:
        self.tables, self._marked, self._split = tables, tables.marked, split
        self._sampler = sampler
        self._program, self._backend, self._arrays, xp = program, backend, arrays, backend.xp
        self._layout, self._states = program.layout, tables.program.states
        upload(backend, arrays["cut_values"], tables.values)
        upload(backend, arrays["cut_stencils"], tables.stencils)
        words = program.mask_words // self._layout.shots + 1
        self._masks = xp.asarray(vector_mask(tables.vectors, words))
        self.struct_members: dict[str, object] = {"cut_masks": backend.address(self._masks)}
        phase, planes = self._marked.cut.medium.shown_phase, self._layout.planes
        self._is_matter = None  # on the slab's planes, and the nodes of the other axes
        if phase.max() >= VOID:
            axis = self._layout.grid.axes[0]
            nodes = np.clip(np.array(planes) - axis.absorbing[0], 0, axis.nodes - 1)
            self._is_matter = xp.asarray(planes_of(phase, nodes) < VOID)
        self._is_own = (tables.state_planes >= planes.start) & (tables.state_planes < planes.stop)
        if coupling := tables.coupling:
            states = arrays[STATES]
            arrays[MEMORIES] = states[:, coupling.memories.start : coupling.memories.stop]
            arrays[VELOCITIES] = states[:, coupling.memories.stop :]
            self._energy = xp.asarray(coupling.energy * self._is_own)
            self._upload_coupling()

    def blanked(self, values: DeviceArray, window: Sequence[slice]) -> DeviceArray:
        """Return values on a window of the nodes, without the ghost values in voids and bodies."""
        if self._is_matter is None:
            return values
        layout, xp = self._layout, self._backend.xp
        is_matter = xp.broadcast_to(self._is_matter, (len(layout.planes), *layout.grid.shape[1:]))
        is_matter = is_matter[layout.planes_with_nodes][*(window and layout.local(window))]
        return xp.where(is_matter, values, values.dtype.type(0))

    def gather_states(self) -> None:
        """Give every rank the states of all. Between steps it has only those near its slab."""
        if self._split.size > 1 and self._states:
            states, xp = self._arrays[STATES], self._backend.xp
            own = np.flatnonzero(self._is_own)
            for which, values in self._split.allgather((own, to_host(states)[:, own])):
                states[:, xp.asarray(which)] = xp.asarray(values)

    def energies(self, shots: int) -> DeviceArray | float:
        """Return the energy in the states of each shot, in the units of the equation's."""
        if not self.tables.coupling:
            return 0.0
        return (self._arrays[STATES][:shots].astype(float) ** 2 * self._energy).sum(axis=1)

    def distribute(self) -> None:
        """Turn plain values in the grid's arrays into the unknowns of both domains."""
        marked, scheme, xp = self._marked, self._program.scheme, self._backend.xp
        offsets, pressure = self._layout.offsets(marked.cell), scheme.initial["p"].terms[0]
        own = self.tables.own
        for position, (first, shared) in (
            self.tables.coupling.shared.items() if self.tables.coupling else ()
        ):
            start, stop = shared.searchsorted([own.start, own.stop])
            first, shared = first + start, shared[start:stop]
            term = Term(scheme.fields[f"v{position}"]) if position else pressure
            field = term.leaves[0].field
            factor = term.factor * stored_share(marked.cut, FLUID, field)[marked.row[shared]]
            values = self._arrays[field.name][:, xp.asarray(offsets[shared])]
            self._arrays[STATES][:, first : first + len(shared)] = values * xp.asarray(factor)
        in_thin = marked.cut.mean(marked.cut.is_thin & (marked.cut.phase >= VOID))
        for name, field in scheme.fields.items():
            owner, array = marked.cut.owner(field.position), self._arrays[name]
            share = sum(stored_share(marked.cut, d, field) * (owner == d) for d in (FLUID, SOLID))
            share = share * (in_thin[field.position] == 0)
            kept = array[:, xp.asarray(offsets[own])] * xp.asarray(
                marked.of_rows(share, marked.phase < VOID)[own]
            )
            if self._is_matter is not None:
                axes = zip(self._layout.grid.axes, self._is_matter.shape, strict=True)
                widths = [axis.absorbing if count > 1 else (0, 0) for axis, count in axes]
                padded = xp.pad(self._is_matter, [(0, 0), *widths[1:]], "edge")
                self._layout.cells_of(array)[...] *= padded
            array[:, xp.asarray(offsets[own])] = kept

    def at_nodes(
        self, value: Expression, window: Sequence[slice]
    ) -> tuple[DeviceArray, Gather] | None:
        """Return the row of each node in a window, or -1, and those rows' one-sided weights.

        All ranks fit all nodes, and keep their own, since the rounding depends on the batches.
        """
        grid, own = self._layout.grid, self._layout.span_of(window, 0).own
        ranges = [np.arange(axis.nodes)[span] for axis, span in zip(grid.axes, window, strict=True)]
        if (
            grid.surfaces != "sharp"
            or not (is_near := self._sampler.is_near(np.ix_(*ranges))).any()
        ):
            return None
        nodes = np.array([k[index] for k, index in zip(ranges, np.nonzero(is_near), strict=True)])
        first, is_near = np.count_nonzero(is_near[: own.start]), is_near[own.start : own.stop]
        rows, count = np.full(is_near.shape, -1, np.int32), np.count_nonzero(is_near)
        parts = [(np.empty(0, int), np.empty(0, np.int64), np.empty(0))]
        rows[is_near] = np.arange(count)
        for field, point, place, weight in self._sampler.at_nodes(value, nodes):
            kept = (point >= first) & (point < first + count)
            place = self._held(place[:, kept]) if field else place[kept]
            addresses = self._addresses(field.name if field else STATES, place)
            parts.append((point[kept] - first, addresses, weight[kept]))
        row, addresses, weight = map(np.concatenate, zip(*parts, strict=True))
        matrix = scipy.sparse.csr_array((weight, (row, np.arange(len(row)))), (count, len(row)))
        gather = Gather(
            self._backend, matrix, addresses[matrix.indices], self._layout.dtype, self._states
        )
        return self._backend.xp.asarray(rows), gather

    def _held(self, cell: Array) -> Array:
        """Return the offsets of cells in the slab or its halo."""
        return self._layout.offsets(np.array([self._layout.held(cell[0]), *cell[1:]]))

    def _addresses(self, name: str, offsets: Array) -> Array:
        """A state's address is marked by its lowest bit, since its shots lie closer together."""
        start = self._backend.address(self._arrays[name]) + (name == STATES)
        return np.asarray(start + offsets.astype(np.int64) * self._layout.dtype.itemsize)

    def _upload_coupling(self) -> None:
        coupling, layout, coupled = self.tables.coupling, self._layout, self.tables.program.coupled
        assert coupling
        marked, own, per_shot = self._marked, self.tables.own, self._program.shapes["coupled"][1]
        vector, lane = np.divmod(layout.offsets(marked.cell[:, own]), layout.lanes)
        slots = self.tables.vectors.searchsorted(vector) * len(coupled) * layout.lanes + lane
        states = [0, coupling.second_stage, self._states]
        blocks, targets, first_rows = [], list[Array](), [0]
        for stage, span in enumerate(map(slice, states, states[1:])):
            which = span.start + np.flatnonzero(self._is_own[span])
            parts = [(coupling.update.tocsr()[which], per_shot - self._states + which)]
            parts += [
                (coupling.source_terms[name].tocsr()[own], slots + number * layout.lanes)
                for number, name in enumerate(coupled)
                if self._program.scheme.fields[name].half_step == stage
            ]
            for matrix, target in parts:
                used = np.flatnonzero(np.diff((matrix := matrix.tocsr()).indptr))
                blocks.append(matrix[used])
                targets.append(target[used])
            first_rows.append(sum(map(len, targets)))
        matrix = scipy.sparse.vstack(blocks, "csr").sorted_indices()
        offsets, read = np.zeros(marked.count, np.int64), np.zeros(matrix.shape[1], bool)
        read[matrix.indices] = True
        cells = np.flatnonzero(read[: len(coupling.fields) * marked.count]) % marked.count
        offsets[cells] = self._held(marked.cell[:, cells])
        columns = [self._addresses(name, offsets) for name in coupling.fields]
        addresses = np.concatenate([*columns, self._addresses(STATES, np.arange(self._states))])
        self._coupling = Gather(
            self._backend, matrix, addresses[matrix.indices], layout.dtype, self._states
        )
        self._targets = self._backend.xp.asarray(np.concatenate(targets))
        self.struct_members |= {
            "coupling": self._coupling.struct,
            "coupling_targets": self._backend.address(self._targets),
            "coupled_per_shot": per_shot,
            "states_at": layout.shots * layout.size,
            "first_row": first_rows,
            "first_state": states,
        }
