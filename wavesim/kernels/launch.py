"""The text and the shape of a CUDA launch. They need no GPU, so they can be compiled anywhere."""

import math
from dataclasses import dataclass

from wavesim.kernels import emitter, pipeline, tiles
from wavesim.kernels.program import MOST_STEPS, Program

VECTOR_BYTES = 16
OPTIONS = ("--std=c++17", "--fmad=false")  # CuPy adds the flushing of denormals
TILE_WARPS = 4  # in a block

# By the number of axes: planes, rows and vectors in a block, and the blocks that should fit on
# a multiprocessor at once, which limits the registers of a thread.
SHAPES = {1: ((1, 1, 128), 4), 2: ((1, 8, 16), 7), 3: ((2, 4, 16), 7)}
MARCH = 1
RESIDENT_STRIPS = 8


@dataclass(frozen=True)
class Launch:
    source: str
    block: tuple[int, int, int]
    blocks: int

    @classmethod
    def of(cls, program: Program) -> "Launch":
        layout = program.layout
        block, resident = shape_of(program)
        constants = {f"BLOCK{axis}": count for axis, count in enumerate(block)}
        source = emitter.source(
            program, "cuda", constants | {"RESIDENT_BLOCKS": resident, "MARCH": MARCH}
        )
        if program.steps_per_pass:
            source += _time_blocks(pipeline.Pipeline(program, program.steps_per_pass))
        covered = (block[0] * MARCH, block[1], block[2] * layout.lanes)[-len(layout.cells) :]
        blocks = math.prod(-(-n // each) for n, each in zip(layout.cells, covered, strict=True))
        return cls(source, block, blocks)


def shape_of(program: Program) -> tuple[tuple[int, int, int], int]:
    block, resident = SHAPES[len(program.layout.cells)]
    if program.layout.grid.order > 8:  # longer stencils would spill out of the registers
        resident //= 2
    return block, resident


def _time_blocks(blocks: pipeline.Pipeline) -> str:
    layout, fields = blocks.program.layout, blocks.program.equation.fields
    constants = {
        "WARP": pipeline.WARP,
        "EARLY": blocks.early,
        "RADIUS": layout.grid.radius,
        "REACH": blocks.reach,
        "MARGIN": blocks.margin,
        "WIDTH": blocks.width,
        "ORIGIN": f"{layout.origin}LL",
        "ROW_STRIDE": layout.strides[0],
        "TILE_ROWS": tiles.TILE[0],
        "TILE_VECTORS": tiles.TILE[1],
        "TILE_WARPS": TILE_WARPS,
        "MOST_STEPS": MOST_STEPS,
        "RESIDENT_STRIPS": RESIDENT_STRIPS,
        "HAS_IMAGES": int(any(layout.images(a, f) for a in (0, 1) for f in fields.values())),
        "EACH_FIELD(DO)": " ".join(f"DO({name})" for name in fields),
    }
    parts = emitter.text_of("strips.h"), blocks.source(), emitter.text_of("pipeline.cu")
    return "\n".join([emitter.defined(constants), *parts])
