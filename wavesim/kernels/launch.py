"""The shape of a CUDA launch. It needs no GPU, so the kernels can be compiled anywhere."""

import math
from dataclasses import dataclass

from wavesim.kernels import emitter
from wavesim.kernels.program import Program

VECTOR_BYTES = 16
OPTIONS = ("--std=c++17", "--fmad=false")  # CuPy adds the flushing of denormals

# By the number of axes: planes, rows and vectors in a block, and the blocks that should fit on
# a multiprocessor at once, which limits the registers of a thread.
SHAPES = {1: ((1, 1, 128), 4), 2: ((1, 8, 16), 7), 3: ((2, 4, 16), 7)}


@dataclass(frozen=True)
class Launch:
    source: str
    block: tuple[int, int, int]
    blocks: int

    @classmethod
    def of(cls, program: Program) -> "Launch":
        layout = program.layout
        block, resident = SHAPES[len(layout.cells)]
        if layout.grid.order > 8:  # longer stencils would spill out of the registers
            resident //= 2
        constants = {f"BLOCK{axis}": count for axis, count in enumerate(block)}
        source = emitter.source(program, "cuda", constants | {"RESIDENT_BLOCKS": resident})
        covered = (*block[:2], block[2] * layout.lanes)[-len(layout.cells) :]
        blocks = math.prod(-(-n // each) for n, each in zip(layout.cells, covered, strict=True))
        return cls(source, block, blocks)
