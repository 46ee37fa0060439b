"""Turns the cut cells into the tables that the kernels read."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Array
from wavesim.codegen.layout import Layout
from wavesim.codegen.program import CutProgram
from wavesim.grid.cut import lifting, transverse
from wavesim.grid.cut.averaging import Averages, Fluid, Solid
from wavesim.grid.cut.cells import FLUID, SOLID, VOID, CutCells
from wavesim.grid.cut.coupling import Coupling, FluidCoefficients, couple
from wavesim.grid.cut.lattice import Means
from wavesim.grid.cut.marked import MarkedCells, distinct_keys
from wavesim.grid.cut.walls import WallCells
from wavesim.grid.regions import Phase
from wavesim.physics import attenuation
from wavesim.physics.equations.base import CellMedium, Equation, Material
from wavesim.physics.grid import Grid
from wavesim.physics.stiffness import condensed
from wavesim.physics.terms import Coefficient, Derivative, Scheme


@dataclass(frozen=True)
class CutTables:
    marked: MarkedCells
    program: CutProgram
    own: slice  # the marked cells in this rank's slab
    vectors: Array  # those that hold one of these, by their number in a field
    values: Array  # (vector, slot, lane): a coefficient or NaN, or the number of a stencil or zero
    stencils: Array  # (stencil, tap)
    coupling: Coupling | None
    is_walled: Array  # the rows through which a wall draws its outflow
    moduli: Mapping[Phase, Means]  # for welded.py; see _moduli

    @property
    def state_planes(self) -> Array:
        return self.coupling.planes if self.coupling else np.empty(0, int)

    @property
    def bytes(self) -> int:
        """The memory that the coupling takes on the device, which a Program does not count."""
        parts = (
            [self.coupling.update, *self.coupling.source_terms.values()] if self.coupling else []
        )
        share: float = (self.own.stop - self.own.start) / max(self.marked.count, 1)
        return int(sum(part.nnz for part in parts) * share) * (12 + self.values.itemsize)


def averaged_speeds(cells: CutCells, vp: Array, fastest: float) -> Array:
    """Return the speeds of the scalar equation, whose one coefficient lies on the nodes."""
    lattice, compliance = cells.lattice, Averages(cells, None).fluid().compliance
    is_node = (lattice.cell == lattice.node).all(axis=0)
    vp = np.broadcast_to(vp, lattice.nodes).copy()
    vp[*lattice.node[:, is_node]] = np.minimum(compliance[is_node] ** -0.5, fastest)
    return vp


def make_tables(
    cells: CutCells,
    walls: Sequence[WallCells],
    equation: Equation,
    material: Material,
    layout: Layout,
    dt: float,
    speed: float,
    needs_lifting: bool,
) -> CutTables:
    """`speed` is the one that the absorbing layers are tuned for."""
    grid, frequencies = layout.grid, material.relaxation_frequencies
    scheme, averages = equation.scheme(grid, len(frequencies)), Averages(cells, material.relaxation)
    fluid = averages.fluid() if FLUID in cells.domains else None
    solid = averages.solid() if SOLID in cells.domains else None
    is_walled = sum((wall.weight for wall in walls), np.zeros(cells.lattice.count)) > 0
    anisotropy = transverse.averaged(cells, is_walled) if equation.is_pseudo_acoustic else None
    if needs_lifting:
        stiffening = transverse.stiffening(cells, anisotropy) if anisotropy else np.ones(())
        fluid, solid = lifting.lifted(cells, grid, fluid, solid, stiffening, dt, speed)
    links = {d: medium.links for d, medium in ((FLUID, fluid), (SOLID, solid)) if medium}
    marked, coupling, scale = MarkedCells(cells, grid, links), None, dt / grid.finest
    walls = [wall._replace(admittance=wall.admittance.stepped(dt)) for wall in walls]
    bulk = _bulk_moduli(fluid, walls, frequencies, dt) if fluid else []
    if fluid and (walls or any(cells.is_shared(p).any() for p in ("", *grid.names))):
        coefficients = FluidCoefficients(
            {k: scale * m for k, m in attenuation.discrete_moduli(bulk, frequencies, dt).items()},
            {a: scale * buoyancy for a, buoyancy in fluid.buoyancy.items()},
            [float(factor) for factor in attenuation.decay_factors(frequencies, dt).values()],
        )
        coupling = couple(marked, scheme, coefficients, walls, dt, speed)
    own = _in_grid(cells, grid, bulk, fluid, solid)._replace(transverse=anisotropy)
    columns = _coefficients(marked, equation.cut_coefficients(grid, own, frequencies, dt))
    numbers, stencils = (
        _stencil_numbers(marked, scheme)
        if grid.surfaces == "sharp"
        else ({}, np.zeros((1, grid.stencil.order)))
    )
    here = slice(*marked.cell[0].searchsorted([layout.planes.start, layout.planes.stop]).tolist())
    vector, lane = np.divmod(layout.offsets(marked.cell[:, here]), layout.lanes)
    vectors, entry = np.unique(vector, return_inverse=True)
    values = np.zeros((len(vectors), len(columns) + len(numbers), layout.lanes), layout.dtype)
    values[:, : len(columns)] = np.nan
    for slot, column in enumerate(itertools.chain(columns.values(), numbers.values())):
        values[entry, slot, lane] = column[here]
    coupled = tuple(sorted(coupling.source_terms)) if coupling else ()
    states = coupling.update.shape[0] if coupling else 0
    program = CutProgram((*columns, *numbers), coupled, len(vectors), len(stencils), states)
    stencils = stencils.astype(layout.dtype)
    for_points = is_walled, _moduli(cells, fluid, solid)
    return CutTables(marked, program, here, vectors, values, stencils, coupling, *for_points)


def _moduli(cells: CutCells, fluid: Fluid | None, solid: Solid | None) -> dict[Phase, Means]:
    """Return a fluid's bulk modulus and buoyancy, and a solid's stiffness, as matrices.

    They are unrelaxed, and without the weights of a solid's quadrature.
    """

    def matrices(domain: Phase, moduli: Means) -> Means:
        found = {}
        for position, values in moduli.items():
            values = values if values.ndim > 1 else values[:, None, None]
            weight = np.reshape(cells.quadrature[domain][position], (-1, 1, 1))
            found[position] = np.asarray(values / weight, np.float32)
        return found

    found = {}
    if fluid:
        found[FLUID] = matrices(FLUID, {"": 1 / fluid.compliance.clip(1e-30), **fluid.buoyancy})
    if solid:
        found[SOLID] = solid.whole or matrices(SOLID, {"": solid.normal[0], **solid.shear[0]})
    return found


def _bulk_moduli(
    fluid: Fluid, walls: Sequence[WallCells], frequencies: Array, dt: float
) -> list[Array]:
    """Return Mᵤ and each ΔM. They include the part of the walls' outflow that is implicit."""
    compliance = fluid.compliance
    bulk = np.divide(1, compliance, np.zeros_like(compliance), where=compliance > 0)
    moduli = [bulk, *(bulk * strength for strength in fluid.strengths)]
    instantaneous = attenuation.discrete_moduli(moduli, frequencies, dt)[""]
    leak = sum(wall.weight * wall.admittance.D for wall in walls)
    return [modulus / (1 + dt / 2 * leak * instantaneous) for modulus in moduli]


def _in_grid(
    cells: CutCells, grid: Grid, bulk: list[Array], fluid: Fluid | None, solid: Solid | None
) -> CellMedium:
    """Pick, at each position, the coefficients of the domain whose unknown the grid holds."""
    normal = [modulus[:, None, None] for modulus in bulk]
    if not solid:
        assert fluid
        return CellMedium(fluid.buoyancy, normal, [])
    buoyancy: Means = {}
    for a, mass in solid.mass.items():
        other = fluid.buoyancy[a] * ~cells.live[SOLID][a] if fluid else np.zeros_like(mass)
        buoyancy[a] = np.divide(1, mass, other, where=mass > 0)
    is_solid = cells.live[SOLID][""][:, None, None]
    stiffness = _plane_stress(cells, grid, solid.normal)
    normal = [
        np.where(is_solid, c, k) for c, k in itertools.zip_longest(stiffness, normal, fillvalue=0)
    ]
    return CellMedium(buoyancy, normal, solid.shear, solid.tilt)


def _plane_stress(cells: CutCells, grid: Grid, stiffness: list[Array]) -> list[Array]:
    """Eliminate the normal strain on the nodes of a free boundary, as elastic.py does elsewhere."""
    unrelaxed, *strengths = stiffness
    moduli = [unrelaxed.copy(), *(unrelaxed - strength for strength in strengths)]
    for number, axis in enumerate(grid.axes):
        for _, boundary, node in axis.sides():
            if boundary.kind == "free" and boundary.solid:
                rows = cells.lattice.cell[number] == node
                for modulus in moduli:
                    modulus[rows] = condensed(modulus[rows], number)
    return [moduli[0], *(moduli[0] - relaxed for relaxed in moduli[1:])]


def _coefficients(
    marked: MarkedCells, rows: Mapping[Coefficient, Array]
) -> dict[Coefficient, Array]:
    """Return each coefficient on the marked cells, with NaN where the kernel's own is right."""
    columns, is_rim = {}, marked.cut.lattice.is_rim
    for coefficient, values in rows.items():
        for axis in coefficient.position or "":
            values = np.where(is_rim[axis] & (values != 0), np.nan, values)
        columns[coefficient] = marked.of_rows(values, np.where(marked.phase >= VOID, 0, np.nan))
    return columns


def _stencil_numbers(marked: MarkedCells, scheme: Scheme) -> tuple[dict[Derivative, Array], Array]:
    """Number the masked stencils. None of them reads an unknown of the other domain."""
    numbers, stencils, count = dict[Derivative, Array](), [], 0
    for d, domain in itertools.product(scheme.derivatives, marked.cut.domains):
        which = np.flatnonzero(marked.owner(d.position) == domain)
        table, entry = marked.stencils(d, which, domain)
        is_foreign = marked.cut.owner(d.field.position) == FLUID + SOLID - domain
        taps = table.shape[1]
        keys, entry = distinct_keys((entry << taps) + marked.read_by(d, which, is_foreign))
        stencils.append(table[keys >> taps] * (keys[:, None] >> np.arange(taps) & 1 == 0))
        column = numbers.setdefault(d, np.zeros(marked.count, np.int32))
        column[which] = (entry + count) * (entry > 0)
        count += len(keys)
    return numbers, np.concatenate(stencils)
