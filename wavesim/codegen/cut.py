"""Generates what a stage does in the vectors that a surface cuts; templates/cut.h has the rest."""

from collections.abc import Iterator

from wavesim.codegen.program import Program
from wavesim.codegen.statements import block, name_of
from wavesim.physics import terms
from wavesim.physics.terms import Derivative, SourceTerm, Stage

_IF_CUT = "if (__builtin_expect(cut >= 0, 0))"


def constants(program: Program) -> dict[str, object]:
    cut = program.cut
    return {
        "CUT_SLOTS": len(cut.slots) if cut else 0,
        "COUPLED_FIELDS": len(cut.coupled) if cut else 0,
        "LAST_STAGE": len(program.scheme.stages) - 1,
        "TAPS": program.layout.grid.stencil.order,
    }


def inputs(program: Program, stage: Stage) -> Iterator[str]:
    """Replace the plain coefficients and derivatives by those in the table."""
    if not program.cut:
        return
    layout, used = program.layout, {*terms.coefficients(stage), *terms.leaves(stage)}
    lines = ["const real *slots = a.cut_values + cut * (CUT_SLOTS * LANES);"]
    for number, part in enumerate(program.cut.slots):
        name, slot = name_of(part), f"slots + {number} * LANES"
        if part in used and isinstance(part, Derivative):
            stride = layout.strides[program.axis_of(part)]
            first = (
                int(part.axis not in part.field.position) - layout.grid.stencil.radius
            ) * stride
            taps = f"a.{part.field.name} + at + {first}LL, {stride}LL"
            lines.append(f"{name} = cut_derivative({name}, {slot}, a.cut_stencils, {taps});")
        elif part in used:
            lines.append(f"{name} = cut_coefficient({name}, {slot});")
    yield "const offset cut = surface ? cut_vector(a, model_at) : -1;"
    yield block(_IF_CUT, lines)


def source_terms(program: Program, stage: Stage) -> Iterator[str]:
    """Add what the coupling has computed for this stage."""
    coupled = program.cut.coupled if program.cut else ()
    for leaf in terms.leaves(stage):
        if isinstance(leaf, SourceTerm) and leaf.field.name in coupled:
            vector = f"(cut * COUPLED_FIELDS + {coupled.index(leaf.field.name)})"
            value = f"load(a.coupled + shot * a.coupled_per_shot + {vector} * LANES)"
            yield f"{_IF_CUT} {name_of(leaf)} = {name_of(leaf)} + {value};"
