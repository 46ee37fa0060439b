"""The CUDA source of a program, and the shape of its launches. Neither needs a GPU."""

import math

from wavesim.arrays import round_up
from wavesim.codegen import stage, strips, wavefront
from wavesim.codegen.program import MOST_STEPS, Program
from wavesim.codegen.temporal_blocking import TILE, WARP, WARPS, Pipeline
from wavesim.physics import terms

VECTOR_BYTES = 16
OPTIONS = ("--std=c++17", "--fmad=false")  # CuPy adds the flushing of denormals
TILE_WARPS = 4  # in a thread block
# The planes, rows and vectors of a thread block, by the grid's number of axes.
_BLOCKS = {1: (1, 1, 128), 2: (1, 8, 16), 3: (2, 4, 16)}
# The thread blocks that should fit on a multiprocessor, by the most inputs of a stage. This limits
# each thread's registers. Higher occupancy hides memory latency, until the registers spill.
_OCCUPANCY = {9: 7, 12: 5, 20: 4, 24: 3, math.inf: 2}
# An H100 keeps a copy of shared data in each half of its 50 MB of L2 cache. A panel with fewer rows
# would read too many of its neighbours' rows again.
_CACHE_BYTES, _FEWEST_ROWS = 20 << 20, 64
_CACHE_SHARE = 0.5  # of the L2 cache, for a group of shots or the bands of wavefront.py
STREAMS = 2  # which share the work in the cache, so that each fills the gaps between launches
BAND_LEVELS, _LEAST_BAND_CELLS = 32, 280_000  # a smaller launch would leave an H100 idle


def launch_shape(program: Program, planes: range) -> tuple[int, int, tuple[int, ...]]:
    """Return the thread blocks of one panel, the panels, and a block's shape in CUDA's order."""
    cells, block, panels = [len(planes), *program.layout.cells[1:]], _block(program), 1
    if len(cells) == 3:
        rows = _panel_rows(program)
        cells[1], panels = rows, math.ceil(cells[1] / rows)
    covered = (*block[:2], block[2] * program.layout.lanes)[-len(cells) :]
    blocks = math.prod(-(-n // size) for n, size in zip(cells, covered, strict=True))
    return blocks, panels, block[::-1]


def group_shots(program: Program, cache_bytes: int) -> int:
    """Return how many shots stay in an L2 cache of this size from one step to the next."""
    shared = program.bytes_with(shots=0)
    fitting = (_CACHE_SHARE * cache_bytes - shared) // (program.bytes_with(shots=1) - shared)
    return 0 if program.steps_per_pass else max(int(fitting), 0)


def band_rows(program: Program, cache_bytes: int) -> int:
    """Return the rows of a band of a 2D grid that exceeds the cache, or 0 if bands do not pay."""
    (count, *others), held = program.layout.cells, program.bytes_with(shots=1)
    if len(others) != 1 or program.steps_per_pass or held < 1.5 * cache_bytes:
        return 0
    block = _block(program)[1]
    rows = int(_CACHE_SHARE * cache_bytes / STREAMS / held * count) // block * block
    least = max(_LEAST_BAND_CELLS / others[0], 2 * wavefront.reach(program))
    return rows if rows >= least and wavefront.is_possible(program, 1) else 0


def source(program: Program, has_bands: bool = False) -> str:
    """Return the single-step kernels, with those for recomputed tiles if they are needed."""
    layout, fields, axes = program.layout, program.scheme.fields, len(program.layout.cells)
    constants: dict[str, object] = {
        **{f"BLOCK{axis}": count for axis, count in enumerate(_block(program))},
        **{f"RESIDENT{k}": _occupancy(program, s) for k, s in enumerate(program.scheme.stages)},
        "IS_BATCH": int(layout.shots > 1),
        "HAS_BANDS": int(has_bands),
        "PANEL_ROWS": _panel_rows(program) if axes == 3 else "CELLS1",
        "LOAD": "load_once" if axes == 3 else "load",
        "STORE": "store_last" if axes == 3 else "store",
    }
    text = stage.source(program, "cuda", constants)
    if not program.steps_per_pass:
        return text
    constants = _tile_constants(program) | {
        "ORIGIN": f"{layout.origin}LL",
        "ROW_STRIDE": f"{layout.strides[0]}LL",
        "TILE_WARPS": TILE_WARPS,
        "MOST_STEPS": MOST_STEPS,
        "HAS_GHOSTS": int(any(layout.ghost_cells(a, f) for a in (0, 1) for f in fields.values())),
        "EACH_FIELD(DO)": " ".join(f"DO({name})" for name in fields),
    }
    return "\n".join([text, stage.defines(constants), stage.template("tiles.cu")])


def strips_source(program: Program) -> str:
    """Return the kernel that takes several steps in one pass."""
    pipeline = Pipeline(program, program.steps_per_pass)
    constants = {
        "WARPS": WARPS,
        "HAS_MAPS": int(bool(program.accumulators)),
        "PREFETCH_ROWS": pipeline.prefetch_rows,
        "UNROLLED_ROWS": pipeline.unrolled_rows,
        "REACH": pipeline.reach,
        "MARGIN": pipeline.margin,
        "WIDTH": pipeline.width,
    }
    defines = stage.defines(stage.type_constants(program) | _tile_constants(program) | constants)
    headers = map(stage.template, ("cuda.h", "common.h", "strips.h"))
    return "\n".join(
        [defines, *headers, strips.Strips(pipeline).source(), stage.template("strips.cu")]
    )


def _occupancy(program: Program, updates: terms.Stage) -> int:
    operands = [leaf for leaf in terms.leaves(updates) if not isinstance(leaf, terms.SourceTerm)]
    inputs = len(operands) + len(terms.coefficients(updates))
    blocks = next(blocks for most, blocks in _OCCUPANCY.items() if inputs <= most)
    stencil, is_3d = program.layout.grid.stencil, len(program.layout.cells) == 3
    if stencil.order <= 8:
        return blocks
    if stencil.staggered:  # wide stencils need more registers
        return min(blocks, 2 if is_3d else 4)
    return 4 if is_3d and stencil.order > 12 else 5


def _block(program: Program) -> tuple[int, int, int]:
    """A wide stencil in 2D takes a taller block, which shares more of its rows."""
    axes, is_wide = len(program.layout.cells), program.layout.grid.stencil.order > 8
    return (1, 16, 8) if axes == 2 and is_wide else _BLOCKS[axes]


def _panel_rows(program: Program) -> int:
    """Return the rows of a 3D grid that a sweep along z takes, so that its planes stay cached."""
    layout, block = program.layout, _block(program)

    def planes(updates: terms.Stage) -> int:
        leaves = terms.leaves(updates)
        deep = {leaf.field for leaf in leaves if layout.grid.names[0] in terms.stencil_axes(leaf)}
        arrays = {x.field.name for x in leaves} | {c.name for c in terms.coefficients(updates)}
        return len(deep) * layout.grid.stencil.order + len(arrays - program.uniform) * block[0]

    row_bytes = max(map(planes, program.scheme.stages)) * layout.strides[1] * layout.dtype.itemsize
    panels = math.ceil(layout.cells[1] / max(_CACHE_BYTES // row_bytes, _FEWEST_ROWS))
    return round_up(math.ceil(layout.cells[1] / panels), block[1])


def _tile_constants(program: Program) -> dict[str, object]:
    radius = program.layout.grid.stencil.radius
    return {"WARP": WARP, "RADIUS": radius, "TILE_ROWS": TILE[0], "TILE_VECTORS": TILE[1]}
