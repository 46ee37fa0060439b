"""Draw the set-up of a run: its medium, boundaries, sources and receivers."""

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from wavesim.arrays import Array
from wavesim.plots import layout, survey
from wavesim.plots.bodies import Bodies, material_values
from wavesim.plots.colours import ColourScale
from wavesim.plots.panels import CurvePanel, ImagePanel
from wavesim.plots.series import decimate, read
from wavesim.plots.slices import central_node, in_material, make_slices
from wavesim.plots.style import BOUNDARIES, Unit, join
from wavesim.store.result import Result

Models = dict[str, list[Array]]  # for each property of the medium, its values on each slice

_UNITS = {"vp": "m/s", "vs": "m/s", "rho": "kg/m³", "qp": "", "qs": ""}
_UNITS |= dict.fromkeys(["attenuation_power", "b_over_a", "epsilon", "delta", "gamma"], "")
_UNITS |= {"tilt": "°", "azimuth": "°"}


def draw(result: Result, shot: int) -> Figure:
    """Draw a panel for each property that varies, and list the uniform ones in the title."""
    nodes, through = result.medium["vp"].coords, {}
    if len(nodes) == 3:
        through = central_node(nodes, survey.sources(result, shot))
        if len(np.unique((receivers := survey.receivers(result, shot)).get("z", []))) == 1:
            through["z"] = central_node(nodes, receivers)["z"]  # so the plan view shows them
        through = in_material(result, nodes, through)
    slices = make_slices(nodes, Unit.for_lengths(nodes.values()), through)
    bodies, varying, uniform = [Bodies(result, part) for part in slices], {}, []
    for name in (name for name in _UNITS if name in result.medium):
        planes = [cut.read_medium(name) for cut in bodies]
        if len(values := np.unique(material_values(planes, bodies))) > 1:
            varying[name] = planes
        elif len(values):  # an infinite Q is read as NaN
            uniform.append(f"{name} = {np.nan_to_num(values[0], nan=np.inf):.6g} {_UNITS[name]}")
    title = ", ".join(map(str.strip, uniform)) + " in these planes" * bool(uniform and through)
    markers = survey.markers(result, shot)
    if (shots := len(result.steps_done)) > 1:
        title = join(f"shot {shot}, of shots 0 to {shots - 1:,}", title, separator="; ")
        markers += [(survey.OTHER_SHOTS, _other_shots(result, shot))] if result.sources else []
    return (_curves if len(nodes) == 1 else _images)(result, bodies, varying, markers, title)


def _other_shots(result: Result, shot: int) -> survey.Points:
    """Return a sample of the sources of every shot except `shot`."""
    shots, sources = next(iter(result.sources.values())).shape
    index = decimate(shots, 2000), decimate(sources, 4)
    others = np.arange(shots)[index[0]] != shot
    return survey.unpadded({a: read(array, *index)[others] for a, array in result.sources.items()})


def _images(
    result: Result, bodies: list[Bodies], models: Models, markers: survey.Markers, title: str
) -> Figure:
    count = max(len(models), 1)
    size = (11.5, 3.0 * count + 1.5) if count > 1 else layout.SINGLE_FRAME
    grid = layout.PanelGrid([[cut.slice for cut in bodies]] * count, size)
    for group, (name, planes) in enumerate(models.items()):
        values = material_values(planes, bodies)
        label = Unit(symbol=_UNITS[name]).label(name)
        label += " (white: lossless)" if np.isnan(values).any() else ""
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        limits = (low, high) if low < high else (0.9 * low, 1.1 * high)
        grid.add_side_bar(group, scale := ColourScale(label, colormaps["viridis"], limits))
        grid.set_title(group, name if count > 1 else "")
        for panel, plane in zip(grid.groups[group], planes, strict=True):
            panel.draw_image(scale, plane).set_interpolation("antialiased")
    points: list[Artist] = []
    boundaries: list[Artist] = []
    for panel, cut in (pair for row in grid.groups for pair in zip(row, bodies, strict=True)):
        panel.axes.set_facecolor("white" if models else "#e3ebf3")
        points += panel.draw_markers(markers, project_arrays=True)
        boundaries += _draw_boundaries(result, panel, cut, "yx")
    return grid.finish(title, points + boundaries)


def _curves(
    result: Result, bodies: list[Bodies], models: Models, markers: survey.Markers, title: str
) -> Figure:
    (cut,) = bodies
    models = models or {"vp": [cut.read_medium("vp")]}
    figure, panels = layout.curve_figure(cut.slice, len(models), title)
    handles: list[Artist] = []
    for panel, (name, (values,)) in zip(panels, models.items(), strict=True):
        panel.draw_curve(values, linewidth=1.5)
        panel.label_axes(Unit(symbol=_UNITS[name]).label(name), (0, 1.1 * np.nanmax(values)))
        handles += panel.draw_markers(markers)
        handles += _draw_boundaries(result, panel, cut, "y" if panel.is_vertical else "x")
    layout.add_legend(figure, handles)
    return figure


def _draw_boundaries(
    result: Result, panel: CurvePanel | ImagePanel, bodies: Bodies, along: str
) -> list[Artist]:
    """Style a panel's spines and bodies by boundary condition, and return handles for the legend.

    `along` names the panel's axis, "x" or "y", for each axis of its slice.
    """
    boundary, handles = result.scenario["boundary"], list[Artist]()
    for number, (direction, axis) in enumerate(zip(along, panel.slice.axes, strict=True)):
        sides = ["left", "right"] if direction == "x" else ["bottom", "top"]
        ends = zip(sides[::-1] if axis == "z" else sides, ("min", "max"), (0, -1), strict=True)
        for side, end, node in ends:
            if bodies.is_blank.take(node, number).all():  # no wave reaches this boundary
                continue
            kind = boundary.get(f"{axis}_{end}", boundary["default"])
            kind = "wall" if isinstance(kind, dict) else kind
            panel.axes.spines[side].set(**BOUNDARIES[kind], capstyle="butt")
            handles.append(Line2D([], [], label=f"{kind} boundary", **BOUNDARIES[kind]))
    return [*handles, *panel.draw_bodies(bodies, by_condition=True)]
