"""The C source of a program, with the tiles and passes that keep its fields in a CPU's cache.

On a large grid, a *pass* takes several time steps in one sweep over memory. This is wavefront
temporal blocking: the sweep moves along the slowest axis, and each stage trails the one before it
by the reach of a stencil. So the fields are updated in place, and no cell is computed twice. The
next axis is cut into tiles, whose edges trail likewise. A thread takes a tile as far as the thread
with the tile before it has come. Every cell gets the same bits as from single steps.
"""

import math

from wavesim.arrays import round_up
from wavesim.codegen import stage
from wavesim.codegen.program import Program
from wavesim.physics import boundaries, supergrid

_CACHE_BYTES = 3 << 20  # for a tile of rows: about one core's share of the last-level cache
_LARGE_CELLS = 500_000  # from here on, a faster sweep is worth twice the time to compile
_CACHED_BYTES = 32 << 20  # a shot that takes less stays in the cache without any passes
# By the grid's number of axes: the stages of a pass, the planes by which its front moves, and the
# least and the usual width of a tile. A tile has the least only to give every thread one.
_STAGES, _PLANES, _WIDTHS = {2: 8, 3: 4}, {2: 4, 3: 1}, {2: (256, 1024), 3: (12, 24)}


def source(program: Program, threads: int) -> str:
    layout = program.layout
    column = (layout.grid.stencil.order + 3) * layout.cells[-1] * layout.dtype.itemsize
    rows = (1, *layout.cells)[-2]
    tiles = math.ceil(rows / max(_CACHE_BYTES // column, 8))
    constants = {
        "VECTOR_BYTES": layout.lanes * layout.dtype.itemsize,
        "TILE_ROWS": math.ceil(rows / tiles),
        "LARGE": int(layout.grid.cells >= _LARGE_CELLS),
    }
    return stage.source(program, "cpu", constants | _pass_constants(program, threads))


def _pass_constants(program: Program, threads: int) -> dict[str, int]:
    layout, grid, axes = program.layout, program.layout.grid, len(program.layout.cells)
    reach, stages = max(grid.stencil.radius, supergrid.REACH), len(program.scheme.stages)
    has_closure = any(any(boundaries.has_closure(axis, grid.stencil)) for axis in grid.axes)
    constants = {
        "REACH": reach,
        "CLOSURE_CELLS": has_closure * (boundaries.closure_rows(grid.stencil) + 1),
    }
    state = program.bytes_of(*program.state)
    held = program.bytes - state + state // layout.shots
    # A periodic axis would need its far end first, and the coupling needs whole stages.
    is_ordered = not any(axis.periodic for axis in grid.axes[:2])
    is_local = is_ordered and not layout.slab and not (program.cut and program.cut.coupled)
    is_large = held > max(_CACHED_BYTES, threads * _CACHE_BYTES)
    if not (axes > 1 and is_local and is_large and layout.cells[1] >= threads * _WIDTHS[axes][0]):
        return constants | {"PASS_STEPS": 0, "PASS_PLANES": 1, "PASS_TILES": 1}
    steps = max(_STAGES[axes] // stages, 1)
    under_way = held * (steps * stages + 2) * reach / layout.cells[0]
    tiles = min(under_way // (2 * _CACHE_BYTES + 1), layout.cells[1] // _WIDTHS[axes][1])
    return constants | {
        "PASS_STEPS": steps,
        "PASS_PLANES": _PLANES[axes],
        "PASS_TILES": round_up(max(int(tiles), 1), threads),
    }
