"""The figure of a set-up: its medium, faces, sources and receivers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from wavesim.arrays import Array
from wavesim.plots import colours, lines, reading, survey
from wavesim.plots.page import Page
from wavesim.plots.planes import Cut, nearest
from wavesim.plots.style import Scale
from wavesim.plots.survey import OTHER_SHOTS, Marks, Survey
from wavesim.store.result import Result

_UNITS = {"vp": "m/s", "vs": "m/s", "rho": "kg/m³", "qp": "", "qs": ""}
_FACES: dict[str, dict[str, Any]] = {
    "free": {"color": "#d55e00", "linewidth": 2.5, "linestyle": "-"},
    "rigid": {"color": "black", "linewidth": 2.5, "linestyle": "-"},
    "periodic": {"color": "#cc79a7", "linewidth": 2.5, "linestyle": (0, (1, 1))},
    "absorbing": {"color": "#707070", "linewidth": 1.2, "linestyle": (0, (4, 3))},
}
_PLAIN = "#e3ebf3"


def draw(result: Result, shot: int) -> Figure:
    """A panel for each property that varies."""
    nodes, points = result.medium["vp"].coords, Survey.of(result, shot)
    scale = Scale.of_lengths(np.concatenate(list(nodes.values())))
    cuts = Cut.all_of(nodes, scale, _crossing(nodes, points) if len(nodes) == 3 else {})
    models = {
        name: [cut.read_medium(result.medium[name]) for cut in cuts]
        for name in _UNITS
        if name in result.medium
    }
    uniform = {name: value for name in models if (value := _only_value(models[name])) is not None}
    words = ", ".join(f"{n} = {value:.6g} {_UNITS[n]}".strip() for n, value in uniform.items())
    shots = len(result.steps_done)
    parts = [f"shot {shot}, of shots 0 to {shots - 1:,}"] * (shots > 1)
    parts += [words + " in these planes" * (len(cuts) > 1)] * bool(words)
    varied = {name: planes for name, planes in models.items() if name not in uniform}
    marks = [*points.marks, *_other_shots(result, shot)]
    if len(nodes) == 1:
        return _profiles(result, cuts[0], varied or {"vp": models["vp"]}, marks, "; ".join(parts))
    return _planes(result, cuts, varied, marks, "; ".join(parts))


def _crossing(nodes: Mapping[str, Array], points: Survey) -> dict[str, int]:
    """At the middle of the sources, but with the plan at the receivers' depth if they share one."""
    through = nearest(nodes, points.sources)
    if len(np.unique(points.receivers.get("z", []))) == 1:
        through["z"] = nearest(nodes, points.receivers)["z"]
    return through


def _only_value(planes: list[Array]) -> float | None:
    """An infinite Q is read as NaN."""
    values = np.unique(np.concatenate([plane.ravel() for plane in planes]))
    return float(np.nan_to_num(values[0], nan=np.inf)) if len(values) == 1 else None


def _other_shots(result: Result, shot: int) -> Marks:
    if len(result.steps_done) == 1 or not result.sources:
        return []
    shots, sources = result.sources[next(iter(result.sources))].shape
    index = reading.thinned(shots, 2000), reading.thinned(sources, 4)
    others = np.arange(shots)[index[0]] != shot
    places = {axis: reading.read(array, *index)[others] for axis, array in result.sources.items()}
    return [(OTHER_SHOTS, survey.unpadded(places))]


def _planes(
    result: Result,
    cuts: list[Cut],
    varied: Mapping[str, list[Array]],
    marks: Marks,
    title: str,
) -> Figure:
    count = max(len(varied), 1)
    room = (11.5, 3.0 * count + 1.5) if count > 1 else (10.5, 6.5)
    page = Page(cuts, count, room, title=title, own_bars=bool(varied), legend_rows=2)
    tiles = [page.panels(number, cuts) for number in range(count)]
    for number, (name, planes) in enumerate(varied.items()):
        values = np.concatenate([plane.ravel() for plane in planes])
        label = Scale(unit=_UNITS[name]).label(name)
        label += " (white: no loss)" * bool(np.isnan(values).any())
        look = colours.medium(label, float(np.nanmin(values)), float(np.nanmax(values)))
        page.bar_beside(number, look)
        page.name(number, tiles[number], name if count > 1 else "")
        for panel, plane in zip(tiles[number], planes, strict=True):
            panel.show(look, plane).set_interpolation("antialiased")
    drawn: list[Artist] = []
    faces: list[Artist] = []
    for panel in (panel for panels in tiles for panel in panels):
        panel.axes.set_facecolor("white" if varied else _PLAIN)
        drawn += panel.mark(marks, crowds=True)
        faces += _mark_faces(result, panel.axes, dict(zip("yx", panel.cut.shown, strict=True)))
    page.legend(drawn + faces)
    return page.figure


def _profiles(
    result: Result, cut: Cut, models: Mapping[str, list[Array]], marks: Marks, title: str
) -> Figure:
    figure, panels = lines.profiles(cut, len(models), title)
    drawn: list[Artist] = []
    for panel, (name, (values,)) in zip(panels, models.items(), strict=True):
        panel.plot(values, linewidth=1.5)
        panel.label(Scale(unit=_UNITS[name]).label(name), (0, 1.1 * float(np.nanmax(values))))
        panel.axes.label_outer()
        drawn += panel.mark(marks)
        drawn += _mark_faces(result, panel.axes, {"y" if panel.upright else "x": cut.shown[0]})
    named = {str(each.get_label()): each for each in drawn}
    figure.legend(list(named.values()), list(named), loc="outside lower center", ncols=4)
    return figure


def _mark_faces(result: Result, axes: Axes, shown: Mapping[str, str]) -> list[Line2D]:
    """Styles the panel's frame, and returns samples for a legend. `shown` is by panel axis."""
    boundary, samples = result.scenario["boundary"], []
    for direction, axis in shown.items():
        sides = ["left", "right"] if direction == "x" else ["bottom", "top"]
        for side, end in zip(sides[:: -1 if axis == "z" else 1], ("min", "max"), strict=True):
            face = boundary.get(f"{axis}_{end}", boundary["default"])
            axes.spines[side].set(**_FACES[face], capstyle="butt")
            samples.append(Line2D([], [], label=f"{face} face", **_FACES[face]))
    return samples
