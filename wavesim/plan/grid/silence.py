"""Points that can neither emit nor record, because a face holds their field at zero."""

from collections.abc import Iterator

import numpy as np

from wavesim.arrays import Array
from wavesim.physics.grid import Face, Grid
from wavesim.scenario.survey import Receiver, Source

# A component is named by its axes: "" for pressure, "z" for a velocity, "xz" for a moment.
_COMPONENTS = {"p": "", "vx": "x", "vy": "y", "vz": "z"}
_WORDS = {0: "the pressure", 1: "the velocity in that direction", 2: "the strain of that moment"}


def warnings(key: str, table: Source | Receiver, positions: Array, grid: Grid) -> Iterator[str]:
    if not (components := _components(table)):
        return
    faces: set[Face] = set()
    for component in components:
        silent = np.isnan(positions[..., 0])
        for number, axis in enumerate(grid.axes):
            for face, solid, node in zip(axis.faces, axis.solid, (0, axis.nodes - 1), strict=True):
                if _vanishes(component, axis.name, face, solid):
                    on_it = axis.locate(positions[..., number]) == node
                    silent |= on_it
                    faces.update([face] * bool(on_it.any()))
        if not silent.all():
            return
    yield (
        f"{key}: its points lie on a {' or '.join(sorted(faces))} face, where "
        f"{_WORDS[len(components[0])]} is always zero; move them into the grid"
    )


def _components(table: Source | Receiver) -> list[str]:
    """Empty if there is one of which nothing is known."""
    if isinstance(table, Receiver):
        fields = table.fields or ["p"]
        return [_COMPONENTS[name] for name in fields] if set(fields) <= _COMPONENTS.keys() else []
    if table.kind == "pressure":
        return [""]
    return [name for name, size in dict(table.tensor or table.direction or {}).items() if size]


def _vanishes(component: str, normal: str, face: Face, solid: bool) -> bool:
    """A fluid's face is a mirror: a rigid one cancels what it turns round, a free one the rest."""
    if solid:
        return face == "rigid" and len(component) == 1
    return face == ("rigid" if component.count(normal) % 2 else "free")
