"""Chooses the batch size, and whether to use temporal blocking. Neither changes any result."""

import math
from dataclasses import replace

from wavesim.backends.base import Backend
from wavesim.codegen import temporal_blocking
from wavesim.codegen.program import Program
from wavesim.grid import trial
from wavesim.solver.plan import PlanOptions

# Temporal blocking can pay from the first of these numbers of cells, and levels off at the second.
_FEWEST_CELLS, _ENOUGH_CELLS = 3 << 20, 64 << 20
_FILLING_CELLS = 7 << 20  # with fewer, the gaps between launches leave a GPU idle
_LEAST_INTERIOR = 0.75  # the share of a grid that must be far from its boundaries
_MOST_CUT = 0.02  # and the share that may lie in cut cells
_MOST_SHOTS, _MOST_EXTRA = 1024, 1 << 30  # the bytes are mostly signals, which the host computes
_USABLE = 0.8  # the share of the free memory that may be spent on speed alone


def arrange(
    program: Program, shots: int, extra: int, backend: Backend, options: PlanOptions
) -> Program:
    """Return the program for a batch. `extra` is the bytes of a shot beyond the program's."""
    cells, room = program.layout.grid.cells, _USABLE * backend.free_memory()

    def batched(base: Program, wanted: int) -> Program:
        per_shot = base.bytes_of(*base.state, *base.double_buffered) + extra
        most = min(
            wanted, _MOST_SHOTS, _MOST_EXTRA // (extra + 1), int((room - base.bytes) // per_shot)
        )
        return replace(base, layout=replace(base.layout, shots=options.batch_size(shots, most)))

    filling = _FILLING_CELLS // cells if backend.cached_bytes else 1
    single = batched(program, max(backend.cached_bytes // program.bytes, filling))
    # Cut cells are recomputed step by step, and a sharp surface's probes hold fixed addresses.
    cut_cells = program.cut.vectors * program.layout.lanes if program.cut else 0
    suits = program.layout.grid.surfaces != "sharp" and cut_cells < _MOST_CUT * cells
    if (
        backend.has_temporal_blocking
        and not program.layout.slab
        and suits
        and (steps := temporal_blocking.steps_per_pass(program))
    ):
        blocked = batched(replace(program, steps_per_pass=steps), _ENOUGH_CELLS // cells)
        layout, reach = blocked.layout, temporal_blocking.Pipeline(program, steps).reach
        interior = math.prod(max(len(layout.interior(axis)) - 2 * reach, 0) for axis in (0, 1))
        fits = blocked.bytes + layout.shots * extra <= room
        is_large = layout.shots * cells >= _FEWEST_CELLS and interior > _LEAST_INTERIOR * cells
        if fits and is_large and trial.blocking_wins(blocked, single, backend):
            return blocked
    return single


def summary(program: Program) -> dict[str, str]:
    shots, steps = program.layout.shots, program.steps_per_pass
    parts = [f"batches of {shots} shots"] * (shots > 1)
    parts += [f"temporal blocking, {steps} steps in each pass over memory"] * bool(steps)
    return {"stepping": "; ".join(parts)} if parts else {}
