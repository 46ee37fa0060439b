"""The C source of a program, with the tiles and passes that keep its fields in a CPU's cache.

A large grid is stepped in the passes of wavefront.py. A front moves along the slowest axis, within
a tile of the next axis. A thread takes its tile as far as the thread with the tile before has come.
"""

import math

from wavesim.arrays import round_up
from wavesim.codegen import stage, wavefront
from wavesim.codegen.program import Program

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
    layout, axes, stages = program.layout, len(program.layout.cells), len(program.scheme.stages)
    reach, held = wavefront.reach(program), program.bytes_with(shots=1)
    constants = {"REACH": reach, "CLOSURE_CELLS": wavefront.closure_cells(program)}
    has_room = axes > 1 and layout.cells[1] >= threads * _WIDTHS[axes][0]
    is_large = held > max(_CACHED_BYTES, threads * _CACHE_BYTES)
    if not (has_room and is_large and wavefront.is_possible(program, 2)):
        return constants | {"PASS_STEPS": 0, "PASS_PLANES": 1, "PASS_TILES": 1}
    steps = max(_STAGES[axes] // stages, 1)
    under_way = held * (steps * stages + 2) * reach / layout.cells[0]
    tiles = min(under_way // (2 * _CACHE_BYTES), layout.cells[1] // _WIDTHS[axes][1])
    return constants | {
        "PASS_STEPS": steps,
        "PASS_PLANES": _PLANES[axes],
        "PASS_TILES": round_up(max(int(tiles), 1), threads),
    }
