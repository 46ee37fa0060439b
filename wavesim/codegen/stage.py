"""Generates one C function for each stage, and joins them with the templates into one source.

The function updates one vector of cells. Its variables, which boundaries.py uses too, are:

    a          the struct of all arrays
    z, y, x    the indices of the vector's first cell
    at         its offset in a field of this shot; model_at is that in a coefficient
    step       the row of the source terms, samples and map weights for this step
    boundary   false where no boundary is near; a constant, so the compiler drops that code
    surface    the same for cut cells

Only numbers and the names in wavesim's own equations reach the source, never a user's text.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from importlib.resources import files

from wavesim.codegen import cut, energy
from wavesim.codegen.boundaries import BoundaryStatements
from wavesim.codegen.layout import MASK_VECTORS
from wavesim.codegen.program import Program
from wavesim.codegen.statements import MapStatements, Statements, block, dot, name_of
from wavesim.physics import interpolation, terms
from wavesim.physics.terms import SourceTerm, Stage


def source(program: Program, device: str, constants: Mapping[str, object]) -> str:
    """Return the whole source for "cpu" or "cuda". `constants` are those its template needs."""
    vector, loops = {"cpu": ("cpu.h", "cpu.c"), "cuda": ("cuda.h", "cuda.cu")}[device]
    headers = map(
        template,
        [vector, "common.h", "boundaries.h", "points.h", "resampling.h"]
        + ["cut.h"] * bool(program.cut),
    )
    stages = (function(program, number) for number in range(len(program.scheme.stages)))
    all_constants = {**type_constants(program), **_grid_constants(program), **constants}
    measure = energy.function(program), template("energy.h")
    return "\n".join([defines(all_constants), *headers, *stages, *measure, template(loops)])


def function(program: Program, number: int) -> str:
    layout, stage = program.layout, program.scheme.stages[number]
    names, statements = layout.grid.names, Statements(program, partial(_load, program, stage))
    boundary = BoundaryStatements(statements, stage)
    maps = [m for update in stage for m in MapStatements.of_field(program, update.field.name)]
    has_spare_registers = len(stage) == len(maps) == 1 and len(names) < 3
    holds_map = has_spare_registers and maps[0].accumulator.kind.startswith("peak")
    sources = [
        f"Vec {name_of(leaf)} = source_term(a, points, at, step, {row});"
        for leaf in terms.leaves(stage)
        if isinstance(leaf, SourceTerm)
        for row in [program.scheme.injected.index(leaf.field.name)]
    ]
    samples = list(_samples(program, stage))
    sections: dict[str, Iterable[str]] = {
        "Locate the vector, and prefetch": [
            f"const offset model_at = {layout.origin}LL + {dot(names, layout.strides)};",
            f"const offset at = model_at{' + shot * FIELD_SIZE' * (layout.shots > 1)};",
            *_prefetches(program, stage),
            *boundary.prefetches(),
            *(line for m in maps for line in m.ahead(holds_map)),
        ],
        # These come before any branch, so that all their loads are in flight at once.
        "Coefficients, values and interior stencils": statements.inputs(stage),
        "Cut cells": cut.inputs(program, stage),
        "SBP closures and absorbing layers": boundary.derivatives(),
        "Sources": ["const int points = has_points(a, at);"] * bool(sources or samples) + sources,
        "Fluid against solids and walls": cut.source_terms(program, stage),
        "Intermediates": statements.intermediates(stage),
        "The update": [line for update in stage for line in statements.result(update)],
        "Damping in the layers, and fields that are zero on a boundary": boundary.results(),
        "Store, with ghost cells": [line for update in stage for line in boundary.store(update)],
        "Receivers and maps": [*samples, *(m.in_stage(holds_map) for m in maps)],
    }
    lines = []
    for title, section in sections.items():
        if body := list(section):
            lines += [f"// {title}.", *body]
    indices = ["shot", *["i0", "i1"][: 3 - len(names)], *names, "step", "boundary", "surface"]
    parameters = ", ".join(f"const int {index}" for index in indices)
    return block(f"INLINE void stage{number}(const Arrays a, {parameters})", lines) + "\n"


def defines(constants: Mapping[str, object]) -> str:
    return "\n".join(f"#define {name} {value}" for name, value in constants.items())


def template(name: str) -> str:
    return files("wavesim.codegen").joinpath("templates", name).read_text("utf-8")


def type_constants(program: Program) -> dict[str, object]:
    """Return the constants that the vector type and common.h need."""
    return {
        "real": "float" if program.layout.dtype.itemsize == 4 else "double",
        "LANES": program.layout.lanes,
        "MASK_VECTORS": MASK_VECTORS,
        "MAP_COLUMNS": program.shapes["map_weights"][1],
        "NUMBERS": len(program.numbers),
        "ARRAYS": ", ".join(f"*{name}" for name in program.shapes),
    }


def _grid_constants(program: Program) -> dict[str, object]:
    """Describe three axes to the templates. On a grid with fewer, the first have one cell."""
    layout, missing = program.layout, 3 - len(program.layout.cells)
    interior = [range(1)] * missing + [layout.interior(a) for a in range(len(layout.cells))]
    indices = "(i0)", "(i1)", "(i2)"
    return {
        **cut.constants(program),
        "IS_SPLIT": int(bool(layout.slab)),
        "SLOWEST": missing,
        "POINT_TAPS": 2 * interpolation.RADIUS,
        "FIELD_SIZE": f"{layout.size}LL",
        "MODEL_AT(i0, i1, i2)": f"({layout.origin}LL + {dot(indices[missing:], layout.strides)})",
        "EACH_STAGE(DO)": " ".join(f"DO({k})" for k in range(len(program.scheme.stages))),
        **{f"CELLS{axis}": count for axis, count in enumerate((1,) * missing + layout.cells)},
        **{f"INTERIOR_START{axis}": cells.start for axis, cells in enumerate(interior)},
        **{f"INTERIOR_STOP{axis}": cells.stop for axis, cells in enumerate(interior)},
    }


def _samples(program: Program, stage: Stage) -> Iterator[str]:
    """Sample at the whole step, which for a half-step field is the mean of its two values."""
    for field in (update.field for update in stage if update.field.name in program.sampled):
        value = f"{field.name}_next"
        value = f"splat(0.5) * ({field.name} + {value})" if field.half_step else value
        yield f"sample(a, points, at, step, {program.sampled.index(field.name)}, {value});"


def _prefetches(program: Program, stage: Stage) -> Iterator[str]:
    """Prefetch each array at the leading edge of its stencil, where a sweep first reads it."""
    grid, leaves = program.layout.grid, terms.leaves(stage)
    deep = {leaf.field for leaf in leaves if grid.names[0] in terms.stencil_axes(leaf)}
    for field in dict.fromkeys(leaf.field for leaf in leaves if not isinstance(leaf, SourceTerm)):
        lead = grid.stencil.radius * program.layout.strides[0] if field in deep else 0
        yield f"prefetch_ahead(a.{field.name} + at + {lead}LL);"
    for name in dict.fromkeys(coefficient.name for coefficient in terms.coefficients(stage)):
        if name not in program.uniform:
            yield f"prefetch_ahead(a.{name} + model_at);"


def _load(program: Program, stage: Stage, array: str, shift: Mapping[str, int]) -> str:
    """Return a load from memory. LOAD is for arrays that no other cell reads in this stage."""
    *rows, in_row = (shift.get(name, 0) for name in program.layout.grid.names)
    offset = sum(k * stride for k, stride in zip(rows, program.layout.strides, strict=False))
    start = "at" if array in program.scheme.fields else "model_at"
    address = f"a.{array} + {start}" + f" + {offset}LL" * bool(offset)
    if in_row:
        return f"load_shifted({address}, {in_row})"
    shared = {leaf.field.name for leaf in terms.leaves(stage) if terms.stencil_axes(leaf)}
    return f"load({address})" if array in shared | program.scheme.inverted else f"LOAD({address})"
