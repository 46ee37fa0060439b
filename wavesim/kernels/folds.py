"""The text that takes a field's new value into a map.

It names the shot and the cell as a stage does. A map's weights are zero at the steps that it
leaves out.
"""

from dataclasses import dataclass

from wavesim.kernels.layout import strides_of
from wavesim.kernels.program import Program, Sums
from wavesim.kernels.statements import block, dot


@dataclass(frozen=True)
class Fold:
    sums: Sums
    inside: str  # whether the map holds the cell
    address: str  # of the cell in its first plane
    plane: int  # from one plane to the next

    def weight(self, step: str, plane: int | str) -> str:
        return f"a.map_weights[({step}) * MAP_COLUMNS + {self.sums.column} + {plane}]"

    def folded(self, before: str, weight: str) -> str:
        return f"fold_{self.sums.kind}({before}, {self.sums.field}_next, {weight})"

    def in_memory(self) -> str:
        """A step counts if its weight, or else its first cosine or sine, is not zero."""
        sums, address = self.sums, f"{self.address} + plane * {self.plane}LL"
        counts = " || ".join(self.weight("step", k) for k in range(min(sums.planes, 2)))
        store = "store_if_new" if sums.kind == "peak" else "store"  # which mostly stands
        folded = self.folded(f"load({address})", self.weight("step", "plane"))
        loop = f"for (int plane = 0; plane < {sums.planes}; plane++) {store}({address}, {folded});"
        return block(f"if ({self.inside} && ({counts}))", [loop])


def folds_of(program: Program, field: str) -> list[Fold]:
    stored = program.equation.is_stored(field)
    return [_fold(program, sums) for sums in program.sums if stored and sums.field == field]


def _fold(program: Program, sums: Sums) -> Fold:
    shot, plane, *strides = strides_of(program.shapes[sums.name])
    pairs = list(zip(program.layout.grid.names, program.stored(sums), strict=True))
    inside = [
        f"{i} >= {r.start} && {i} < {r.stop} && ({i} - {r.start}) % {r.step} == 0" for i, r in pairs
    ]
    place = dot(["shot", *(f"({i} - {r.start}) / {r.step}" for i, r in pairs)], [shot, *strides])
    return Fold(sums, " && ".join(inside), f"a.{sums.name} + {place}", plane)
