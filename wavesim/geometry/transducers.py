"""Quadrature points on the faces of transducers: discs, bowls, rectangles and arrays.

In 2D an area is a length, and in 1D it is one. `places` reads a position under a scenario key.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

from wavesim.arrays import Array
from wavesim.backends import host
from wavesim.errors import ScenarioError
from wavesim.geometry.positions import vector
from wavesim.physics.grid import Grid
from wavesim.scenario.survey import Bowl, Disc, Rectangle, TransducerArray

Places = Callable[[str, Mapping[Any, float]], Array]
_PITCH = 0.75  # between the points of a surface, in cells: too fine for the grid to resolve
# Each window is a - (1 - a) cos(2πu), for u from 0 to 1 between the array's outer edges.
APODISATIONS = {"hann": 0.5, "hamming": 0.54}


class Face(NamedTuple):
    middle: Array
    normal: Array
    tangents: Array  # (tangent, axis), orthonormal


class Elements(NamedTuple):
    face: Face
    centres: Array  # (element, axis)
    offsets: Array  # of the quadrature points from those, as (element, point, axis)
    areas: Array  # (point,)
    shares: Array  # of the way across the array along each tangent, as (element, tangent)


def circular(key: str, table: Disc | Bowl, grid: Grid, places: Places) -> tuple[Array, Array]:
    """Return the points and their areas. They lie on rings, at Gauss-Legendre distances."""
    middle, normal, tangents = _face(key, table, grid, places)
    if len(grid.axes) == 1:
        return middle[None], np.ones(1)
    _check_fits(f"{key}.diameter", table.diameter, grid)
    curvature = table.curvature_radius if isinstance(table, Bowl) else 0
    pitch = _PITCH * grid.finest
    rim = (
        curvature * math.asin(table.diameter / (2 * curvature)) if curvature else table.diameter / 2
    )
    along, widths = _gauss(key, math.ceil(np.pi / 2 * rim / pitch) + 1)
    along, widths = rim * (along + 1) / 2, rim * widths / 2
    radii = curvature * np.sin(along / curvature) if curvature else along
    heights = curvature * (1 - np.cos(along / curvature)) if curvature else 0 * along

    is_3d, points, areas = len(grid.axes) == 3, [], []
    for radius, height, width in zip(radii, heights, widths, strict=True):
        count = 4 * math.ceil(np.pi / 2 * radius / pitch) if is_3d else 2
        angles = 2 * np.pi * np.arange(count) / count
        outward = np.c_[np.cos(angles), np.sin(angles)][:, : len(tangents)] @ tangents
        points.append(middle + height * normal + radius * outward)
        areas.append(np.full(count, width * (2 * np.pi * radius / count if is_3d else 1)))
    return np.concatenate(points), np.concatenate(areas)


def rectangular(key: str, table: Rectangle, grid: Grid, places: Places) -> tuple[Array, Array]:
    """Return the points and their areas."""
    face = _face(key, table, grid, places)
    within, areas = _rectangle(key, table.size, grid)
    return face.middle + within @ face.tangents, areas


def elements(key: str, table: TransducerArray, grid: Grid, places: Places) -> Elements:
    """They are numbered along the first tangent, and in a matrix then along the second."""
    if len(grid.axes) < (least := 3 if table.kind == "matrix" else 2):
        raise ScenarioError(f"{key}: a {table.kind} array needs a grid with {least} axes")
    face, (within, areas) = _face(key, table, grid, places), _rectangle(key, table.size, grid)
    counts = np.array([*table.count, 1][: len(face.tangents)])
    counts[-1] = table.count[-1] if table.kind == "matrix" else counts[-1]
    pitch = np.resize(table.pitch, len(counts))
    if (np.resize(table.size, len(counts)) > pitch * (1 + 1e-9))[counts > 1].any():
        raise ScenarioError(f"{key}.size: is over the pitch, so the elements overlap; reduce it")
    host.check_memory(f"{key}: preparing the run", 100 * math.prod(counts.tolist()) * len(areas))
    index = np.indices(counts[::-1].tolist()).reshape(len(counts), -1).T[:, ::-1]
    across = (index - (counts - 1) / 2) * pitch
    tangents = np.tile(face.tangents, (len(index), 1, 1))
    centres = face.middle + across @ face.tangents
    if radius := table.radius:
        angle = across[:, :1] / radius
        if np.ptp(angle) >= 2 * np.pi:
            raise ScenarioError(f"{key}: its elements go more than once around; correct its radius")
        first, normal = face.tangents[0], face.normal
        centres = face.middle + radius * (np.sin(angle) * first + (np.cos(angle) - 1) * normal)
        tangents[:, 0] = np.cos(angle) * first - np.sin(angle) * normal
    shares = np.where(counts > 1, (index + 0.5) / counts, np.nan)
    return Elements(face, centres, within @ tangents, areas, shares)


def apodisation(name: str, array: Elements) -> Array:
    level = APODISATIONS[name]
    return np.asarray(np.nanprod(level - (1 - level) * np.cos(2 * np.pi * array.shares), axis=1))


def steered(face: Face, angles: Array) -> Array:
    """Return unit vectors, for degrees from the normal toward each tangent as (shot, tangent)."""
    direction = face.normal + np.tan(np.radians(angles)) @ face.tangents[: angles.shape[1]]
    return np.asarray(direction / np.linalg.norm(direction, axis=1, keepdims=True))


def _face(key: str, table: Disc | Bowl | Rectangle, grid: Grid, places: Places) -> Face:
    name, place = ("apex", table.apex) if isinstance(table, Bowl) else ("center", table.center)
    middle = places(f"{key}.{name}", place)
    normal = places(f"{key}.facing", table.facing) - middle
    if not normal.any():
        raise ScenarioError(f"{key}.facing: is its own {name}; give a point in front of it")
    normal /= np.linalg.norm(normal)
    if len(normal) == 1:
        return Face(middle, normal, np.empty((0, 1)))
    if isinstance(table, Rectangle):
        first = _first_tangent(key, table, normal, grid)
    elif len(normal) == 2:
        first = np.array([-normal[1], normal[0]])
    else:
        first = np.cross(normal, np.eye(3)[np.argmin(np.abs(normal))])
        first /= np.linalg.norm(first)
    if len(normal) == 2:
        return Face(middle, normal, first[None])
    second = np.cross(normal, first)
    is_reversed = isinstance(table, Rectangle) and second[np.abs(second).argmax()] < 0
    return Face(middle, normal, np.array([first, -second if is_reversed else second]))


def _first_tangent(key: str, table: Rectangle, normal: Array, grid: Grid) -> Array:
    """Project `along` onto the face; by default x, or the next axis if x is the normal."""
    axes = np.eye(len(normal))[::-1]
    default = axes[1] if abs(normal[-1]) > math.cos(math.radians(1)) else axes[0]
    given = vector(f"{key}.along", table.along, grid.names, 0) if table.along else default
    first = given - given @ normal * normal
    if np.linalg.norm(first) <= 1e-6 * np.linalg.norm(given):
        raise ScenarioError(f"{key}.along: must be a direction within the face, not its normal")
    return np.asarray(first / np.linalg.norm(first))


def _rectangle(key: str, size: list[float], grid: Grid) -> tuple[Array, Array]:
    """Return points as (point, tangent), and their areas."""
    points, areas = np.empty((1, 0)), np.ones(1)
    for length in np.resize(size, len(grid.axes) - 1).tolist():
        _check_fits(f"{key}.size", length, grid)
        along, widths = _gauss(key, math.ceil(length / (_PITCH * grid.finest)) + 2)
        points = np.c_[np.tile(points, (len(along), 1)), along.repeat(len(points)) * length / 2]
        areas = np.outer(widths * length / 2, areas).ravel()
    return points, areas


def _gauss(key: str, count: int) -> tuple[Array, Array]:
    host.check_memory(f"{key}: preparing the run", 16 * count**2)  # for its eigenproblem
    return leggauss(count)


def _check_fits(key: str, length: float, grid: Grid) -> None:
    if length > math.hypot(*(axis.end - axis.origin for axis in grid.axes)):
        raise ScenarioError(f"{key}: {length:g} m is more than the grid holds")
