"""Wavefront temporal blocking, which takes a grid through several steps while a part is cached.

The grid is cut into parts, and a *pass* takes one part after another through several steps. Each
stage of a pass, called a *level*, works on a part whose edges trail those of the level before by
the reach of a stencil. So it reads only values that are complete, and overwrites none that is
still needed. The fields are updated in place, and every cell gets the bits of single steps.
"""

from wavesim.codegen.program import Program
from wavesim.physics import boundaries, supergrid


def is_possible(program: Program, axes: int) -> bool:
    """Return whether so many leading axes can be cut.

    A periodic axis would need its far end first, and a coupling or a halo needs whole stages.
    """
    is_ordered = not any(axis.periodic for axis in program.layout.grid.axes[:axes])
    return is_ordered and not program.layout.slab and not (program.cut and program.cut.coupled)


def reach(program: Program) -> int:
    return max(program.layout.grid.stencil.radius, supergrid.REACH)


def closure_cells(program: Program) -> int:
    """Return the cells at a boundary that no edge may divide, since an SBP closure joins them."""
    grid = program.layout.grid
    has_closure = any(any(boundaries.has_closure(axis, grid.stencil)) for axis in grid.axes)
    return has_closure * (boundaries.closure_rows(grid.stencil) + 1)


def bands(program: Program, rows: int, levels: int) -> list[list[range]]:
    """Cut the slowest axis into bands of at most so many rows, and return theirs at each level."""
    cells, lag, joined = program.layout.cells[0], reach(program), closure_cells(program)

    def edge(position: int) -> int:
        return 0 if position <= joined else cells if position >= cells - joined else position

    return [
        [range(edge(first - lag * k), edge(first + rows - lag * k)) for k in range(levels)]
        for first in range(0, cells + lag * (levels - 1), rows)
    ]
