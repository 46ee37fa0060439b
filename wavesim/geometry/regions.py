"""Reads the shape of each [[medium.regions]] table."""

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.geometry import shapes
from wavesim.geometry.facets import Faceted, assemble
from wavesim.geometry.horizon import Horizon, Layer
from wavesim.geometry.mask import Mask
from wavesim.geometry.positions import check_axes, vector
from wavesim.geometry.shapes import Shape
from wavesim.inputs import Inputs
from wavesim.physics.grid import Grid
from wavesim.scenario import regions as tables
from wavesim.scenario.base import ArrayReference

_WRAPPED = 12  # the nodes by which a periodic array is continued, so that its seam is smooth too


def read_shape(key: str, table: tables.Region, grid: Grid, inputs: Inputs) -> Shape:
    if len(grid.axes) == 1 and table.kind in ("cylinder", "polygon", "mesh"):
        raise ScenarioError(f"{key}: a {table.kind} needs a grid with two axes or three; use a box")
    shape: Shape
    match table:
        case tables.Box():
            shape = _box(key, table, grid)
        case tables.Ellipsoid():
            centre = vector(f"{key}.center", table.center, grid.names)
            shape = shapes.Ellipsoid(centre, vector(f"{key}.radii", table.radii, grid.names))
        case tables.Layer():
            shape = _layer(key, table, grid, inputs)
        case tables.Cylinder():
            shape = _cylinder(key, table, grid)
        case tables.Polygon():
            shape = _polygon(key, table, grid, inputs)
        case tables.Mesh():
            shape = _mesh(key, table, grid, inputs)
        case tables.Mask():
            shape = _mask(key, table, grid, inputs)
    if table.rotate:
        shape = _rotated(f"{key}.rotate", shape, table.rotate, grid)
    return shapes.Outside(shape) if table.outside else shape


def _box(key: str, table: tables.Box, grid: Grid) -> Shape:
    check_axes(f"{key}.bounds", table.bounds, grid.names)
    bounds = {str(name): ends for name, ends in table.bounds.items()}
    low, high = np.sort([bounds.get(name, [-np.inf, np.inf]) for name in grid.names]).T
    return shapes.Box(low, high)


def _layer(key: str, table: tables.Layer, grid: Grid, inputs: Inputs) -> Shape:
    down = grid.names[0]
    if down in table.dip:
        raise ScenarioError(f"{key}.dip: a layer lies across {down}, so it cannot dip along it")
    normal = -np.tan(np.radians(vector(f"{key}.dip", table.dip, grid.names, 0)))
    normal[0] = 1
    top = -np.inf if table.top is None else table.top
    bottom = np.inf if table.bottom is None else table.bottom
    if not isinstance(top, ArrayReference) and not isinstance(bottom, ArrayReference):
        return shapes.Slab(normal, top, bottom)

    def below(name: str, depth: float | ArrayReference) -> Horizon | shapes.Slab:
        if not isinstance(depth, ArrayReference):
            return shapes.Slab(normal, depth, np.inf)
        nodes, depths = inputs.horizon(f"{key}.{name}", depth, grid, bool(table.rotate))
        if depths.size == 1:
            return shapes.Slab(normal, depths.item(), np.inf)
        return Horizon(nodes, depths, normal, _near(grid))

    return Layer(below("top", top), below("bottom", bottom))


def _cylinder(key: str, table: tables.Cylinder, grid: Grid) -> Shape:
    ends = {"from": table.start, "to": table.to}
    in_grid = [{n: x for n, x in end.items() if n in grid.names} for end in ends.values()]
    if in_grid[0] != in_grid[1]:
        start, end = (vector(f"{key}.{name}", at, grid.names) for name, at in ends.items())
        return shapes.Cylinder(start, end, table.radius)
    if len(grid.axes) == 3:
        raise ScenarioError(f"{key}: from and to are the same point; give the two ends of its axis")
    return shapes.Ellipsoid(vector(f"{key}.from", in_grid[0], grid.names), np.full(2, table.radius))


def _polygon(key: str, table: tables.Polygon, grid: Grid, inputs: Inputs) -> Shape:
    given, where = table.vertices, f"{key}.vertices"
    named = given[0] if isinstance(given, list) and isinstance(given[0], dict) else {}
    unnamed = [name for name in grid.names if name not in named]
    axis = table.axis or ([*unnamed, "z"][0] if len(grid.axes) == 3 else "")
    names = tuple(name for name in grid.names if name != axis)
    if len(names) < 2:
        raise ScenarioError(f"{key}.axis: a polygon on a 2D grid lies in its plane; remove it")
    if isinstance(given, ArrayReference):
        columns = inputs.points(where, given, names[::-1])
        vertices = np.array([columns[name] for name in names]).T
    else:
        rows = [
            at if isinstance(at, dict) else dict(zip(names[::-1], at, strict=True)) for at in given
        ]
        if any(row.keys() != set(names) for row in rows):
            raise ScenarioError(f"{where}: each needs {names[1]} and {names[0]}, and no other axis")
        vertices = np.array([vector(where, row, names) for row in rows])
    if not np.isfinite(vertices).all() or np.linalg.matrix_rank(vertices - vertices[0]) < 2:
        raise ScenarioError(f"{where}: needs three or more finite points that are not on one line")
    edges = np.stack([vertices, np.roll(vertices, -1, axis=0)], axis=1)
    return shapes.Extruded(Faceted(edges), np.isin(grid.names, names), _middle(grid))


def _mesh(key: str, table: tables.Mesh, grid: Grid, inputs: Inputs) -> Shape:
    corners, bodies = inputs.mesh(key, ArrayReference(file=table.file, unit=table.unit))
    corners = corners[..., ::-1] + vector(key, table.origin or {}, ("z", "y", "x"), 0)
    size = np.ptp(corners, axis=(0, 1)).max()
    if not table.unit and size > 20 * max(axis.end - axis.origin for axis in grid.axes):
        inputs.warnings.append(
            f'{key}: the mesh is {size:.4g} m across, far more than the grid; add unit = "mm", '
            "or the unit that it has"
        )
    flat = next((k for k, name in enumerate("zyx") if name not in grid.names), None)
    if not (mesh := assemble(corners, bodies, flat)):
        name, spanned = "zyx"[flat or 0], corners[..., flat]
        raise ScenarioError(
            f"{key}: a 2D grid takes the mesh's section at {name} = 0, but it spans "
            f"{spanned.min():g} to {spanned.max():g} m; move it with origin = {{ {name} = ... }}"
        )
    return mesh


def _mask(key: str, table: tables.Mask, grid: Grid, inputs: Inputs) -> Shape:
    inside, nodes = inputs.mask(key, table, grid, table.label)
    origin, spacing, extends = _middle(grid), np.ones(inside.ndim), np.ones((inside.ndim, 2), bool)
    for k, axis in enumerate(grid.axes):
        if (at := nodes.get(axis.name)) is not None:
            single = vector(f"{key}.spacing", table.spacing or axis.spacing, grid.names, 0)[k]
            origin[k] = at[0]
            spacing[k] = np.ptp(at) / max(len(at) - 1, 1) or single or axis.spacing
            # Where the image reaches the grid's edge it continues, as the medium does.
            gaps = np.array([at[0] - axis.origin, axis.end - at[-1]])
            extends[k] = (gaps < 0.51 * spacing[k]) & (not table.rotate)
    return _voxels(inside, origin, spacing, extends, grid)


def around_nodes(inside: Array, grid: Grid) -> Shape:
    """Return the smooth shape that holds these nodes. The array broadcasts to the grid."""
    origin, spacing = np.transpose([(axis.origin, axis.spacing) for axis in grid.axes])
    wraps = _WRAPPED * np.array([axis.periodic for axis in grid.axes])
    inside, origin = np.pad(inside, wraps[:, None], "wrap"), origin - wraps * spacing
    return _voxels(inside, origin, spacing, np.ones((inside.ndim, 2), bool), grid)


def _voxels(inside: Array, origin: Array, spacing: Array, extends: Array, grid: Grid) -> Shape:
    varies = np.array([np.diff(inside, axis=k).any() for k in range(inside.ndim)])
    varies |= ~extends.all(axis=1)
    if not inside.any() or not varies.any():
        everywhere = shapes.Box(np.full(inside.ndim, -np.inf), np.full(inside.ndim, np.inf))
        return everywhere if inside.any() else shapes.Box(everywhere.high, everywhere.low)
    inside = inside[tuple(slice(None) if kept else 0 for kept in varies)]
    mask = Mask(inside, origin[varies], spacing[varies], extends[varies], _near(grid))
    return shapes.Extruded(mask, varies, _middle(grid))


def _middle(grid: Grid) -> Array:
    return np.array([(axis.origin + axis.end) / 2 for axis in grid.axes])


def _near(grid: Grid) -> float:
    """Return the distance from a surface within which its distance function is interpolated."""
    return 2 * float(np.linalg.norm([axis.spacing for axis in grid.axes]))


def _rotated(key: str, shape: Shape, table: tables.Rotation, grid: Grid) -> Shape:
    if len(grid.axes) == 1:
        raise ScenarioError(f"{key}: needs a grid with two axes or three; remove it")
    pivot = shape.centre
    if table.center is not None:
        pivot = vector(f"{key}.center", table.center, grid.names, 0)
    if pivot is None:
        raise ScenarioError(f"{key}.center: is missing, and this shape has no centre; add it")
    return shapes.Rotated(shape, _rotation(key, table, grid), pivot)


def _rotation(key: str, table: tables.Rotation, grid: Grid) -> Array:
    """Return the matrix in the grid's order of axes, which is the reverse of x, y, z."""
    cos, sin = np.cos(np.radians(table.angle)), np.sin(np.radians(table.angle))
    if len(grid.axes) == 2:
        if table.axis is not None and set(table.axis) & set(grid.names):
            raise ScenarioError(f"{key}.axis: a 2D shape turns within its plane; remove it")
        return np.array([[cos, sin], [-sin, cos]])
    given = {table.axis or "z": 1.0} if not isinstance(table.axis, dict) else table.axis
    axis = vector(f"{key}.axis", given, ("x", "y", "z"), 0)
    if not axis.any():
        raise ScenarioError(f"{key}.axis: is zero; give a component, such as z = 1.0")
    axis /= np.linalg.norm(axis)
    turn = cos * np.eye(3) + sin * np.cross(np.eye(3), axis) + (1 - cos) * np.outer(axis, axis)
    return np.asarray(turn[::-1, ::-1])
