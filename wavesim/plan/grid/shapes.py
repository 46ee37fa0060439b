"""Points on arcs, discs and bowls."""

import math

import numpy as np
from numpy.polynomial.legendre import leggauss

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.physics.grid import Grid
from wavesim.plan import resources
from wavesim.plan.grid import space
from wavesim.scenario.survey import Arc, Bowl, Disc

_PITCH = 0.75  # between the points of a surface, in cells: too fine for the grid to tell apart


def arc(key: str, table: Arc, grid: Grid) -> Array:
    """A whole circle does not repeat its first point."""
    if len(grid.axes) == 1:
        raise ScenarioError(f"{key}: needs a grid with two axes or three; use at or line")
    plane = [*(table.plane or (grid.names[-1], grid.names[0]))]
    space.check_axes(f"{key}.plane", dict.fromkeys(plane), grid.names)
    if plane[0] == plane[1]:
        raise ScenarioError(f'{key}.plane: name two different axes, such as ["x", "y"]')
    first, last = table.angles
    angles = np.radians(np.linspace(first, last, table.count, endpoint=abs(last - first) != 360))
    points = np.tile(space.vector(f"{key}.center", table.center, grid.names), (table.count, 1))
    for name, along in zip(plane, (np.cos(angles), np.sin(angles)), strict=True):
        points[:, grid.names.index(name)] += table.radius * along
    return points


def surface(key: str, table: Disc | Bowl, grid: Grid) -> tuple[Array, Array]:
    """Points, and the area that each stands for. In 2D that is a length, and in 1D it is one.

    They lie on rings, at the distances from the middle that Gauss's rule gives.
    """
    name, place = ("apex", table.apex) if isinstance(table, Bowl) else ("center", table.center)
    middle = space.vector(f"{key}.{name}", place, grid.names)
    normal = space.vector(f"{key}.facing", table.facing, grid.names) - middle
    if not normal.any():
        raise ScenarioError(f"{key}.facing: is its own {name}; give a point in front of it")
    if len(grid.axes) == 1:
        return middle[None], np.ones(1)
    if table.diameter > math.hypot(*(axis.end - axis.origin for axis in grid.axes)):
        raise ScenarioError(f"{key}.diameter: {table.diameter:g} m is more than the grid holds")
    normal /= np.linalg.norm(normal)

    bend, pitch = table.curvature_radius if isinstance(table, Bowl) else 0, _PITCH * grid.finest
    rim = bend * math.asin(table.diameter / (2 * bend)) if bend else table.diameter / 2
    rings = math.ceil(np.pi / 2 * rim / pitch) + 1
    resources.check_host_memory(key, 16 * rings**2)  # Gauss's rule solves an eigenproblem
    along, widths = leggauss(rings)
    along, widths = rim * (along + 1) / 2, rim * widths / 2
    radii = bend * np.sin(along / bend) if bend else along
    heights = bend * (1 - np.cos(along / bend)) if bend else 0 * along

    is_3d, sideways = len(grid.axes) == 3, _across(normal)
    points, areas = [], []
    for radius, height, width in zip(radii, heights, widths, strict=True):
        count = 4 * math.ceil(np.pi / 2 * radius / pitch) if is_3d else 2
        angles = 2 * np.pi * np.arange(count) / count
        outward = np.c_[np.cos(angles), np.sin(angles)][:, : len(sideways)] @ sideways
        points.append(middle + height * normal + radius * outward)
        areas.append(np.full(count, width * (2 * np.pi * radius / count if is_3d else 1)))
    return np.concatenate(points), np.concatenate(areas)


def _across(normal: Array) -> Array:
    """Unit vectors at right angles to it and to each other, along the axes where they can be."""
    if len(normal) == 2:
        return np.array([[-normal[1], normal[0]]])
    first = np.cross(normal, np.eye(3)[np.argmin(np.abs(normal))])
    first /= np.linalg.norm(first)
    return np.array([first, np.cross(normal, first)])
