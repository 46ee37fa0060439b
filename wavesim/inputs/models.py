"""Loading of a model onto the simulation grid, with resampling where the grids differ."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from wavesim.arrays import Array, pieces, spread
from wavesim.distributed import distributed, own_slab
from wavesim.errors import ScenarioError
from wavesim.inputs.axes import arrange, dimensions_by_name
from wavesim.inputs.formats.base import Dimension, LabelledArray
from wavesim.inputs.listed import read_listed_model
from wavesim.inputs.loader import Loader, to_real
from wavesim.inputs.units import LENGTH, si_factor
from wavesim.physics.grid import ON_NODE, Axis, Grid
from wavesim.physics.interpolation import windowed_sinc
from wavesim.split import Split

_JUMP = 0.02  # the least second difference of a model that is not smooth, relative to its value
_FILTER_RADIUS, _FILTER_BETA = 6, 6.0
_TOLERANCE = 0.01  # in cells, because files round their coordinates and spacings
_SAMPLED = 9  # values along each axis, that the ranks of a split compare
_SUSPECT_RATIO = 100  # a model this much coarser than the grid probably says km and means m


def read_model(
    loader: Loader, grid: Grid, split: Split, is_material: bool, power: float = 1.0
) -> tuple[LabelledArray, int, bool]:
    """Read a model and return its values at the grid's nodes, still in the model's own unit.

    Also return over how many nodes resampling has spread a sample, and whether it was filtered.
    On an automatic grid, jumps between the nodes are kept in place by a low-pass filter of the
    values to this `power`.
    On a refined grid the nodes are the scenario's own nodes, unless the model has more detail.
    """
    model, nodes = locate_model(loader, given := grid.given)
    _check_shared(model.values, split)
    if not (located := {name: at for name, at in nodes.items() if at is not None}):
        return model._replace(values=own_slab(model.values, split)), 0, False
    for name, at in located.items():
        check_covers(given[name], at if at[0] <= at[-1] else at[::-1])
    has_detail = any(
        np.ptp(at) < (1 - _TOLERANCE) * given[name].spacing * (len(at) - 1)
        for name, at in located.items()
    )
    indices = [
        _fractional_indices(axis, located[axis.name]) if axis.name in located else np.zeros(1)
        for axis in (grid if has_detail else given).axes
    ]
    widths = (
        np.abs(np.diff(at)).max(initial=0) / grid[name].spacing for name, at in located.items()
    )
    is_filtered = grid.is_automatic and is_material and has_detail and _has_jumps(model.values)

    def in_planes(planes: slice) -> Array:
        if is_filtered:
            return _low_pass(model.values, indices, power, planes)
        return _resample(model.values, [indices[0][planes], *indices[1:]], is_material)

    values = distributed(in_planes, [len(index) for index in indices], split)
    return model._replace(values=values), 0 if is_filtered else math.ceil(max(widths)), is_filtered


def _check_shared(values: Array, split: Split) -> None:
    """Compare a sample, since each rank will read only its own part of the rest."""
    if split.has_peers:
        sample = values[np.ix_(*(spread(count, _SAMPLED) for count in values.shape))]
        if len(set(split.allgather((values.shape, sample.tobytes())))) > 1:
            raise ScenarioError("differs between the MPI ranks; give them all the same values")


def locate_model(
    loader: Loader, grid: Grid, default_axes: Sequence[str] | None = None
) -> tuple[LabelledArray, dict[str, Array | None]]:
    """Read a model with its axes in the grid's order, and the coordinates of those that it has.

    The coordinates are None if the model lies on the grid's nodes.
    """
    reference, shape = loader.reference, dict(zip(grid.names, grid.shape, strict=True))
    expected = dict.fromkeys(shape) if reference.spacing else shape
    default_axes = grid.names if len(shape) == 1 else default_axes
    model, names = read_listed_model(loader, grid) or loader.read_dense(expected, default_axes)
    values = to_real(arrange(model.values, names, dict.fromkeys(shape)))
    dimensions = dict.fromkeys(names, Dimension()) | dimensions_by_name(model, names)
    same_shape = all(values.shape[grid.names.index(name)] == shape[name] for name in names)
    has_lengths = all(_in_metres(dimension) is not None for dimension in dimensions.values())
    if not reference.given("spacing", "origin") and (same_shape or not has_lengths):
        # This call only checks the shape.
        bare = [d.name for d in dimensions.values() if d.coordinates is not None and not d.unit]
        or_units = f', or give {" and ".join(bare)} an attribute such as units = "m"' * bool(bare)
        if grid.is_automatic:
            raise ScenarioError(
                'has no coordinates, which spacing = "auto" needs; '
                f"add its spacing in metres{or_units}"
            )
        hint = f", or add its spacing in metres to resample it{or_units}"
        arrange(model.values, names, shape, hint)
        return model._replace(values=_orient(loader, values, dimensions, grid)), dict.fromkeys(
            names
        )
    for key, table in ("spacing", reference.spacing), ("origin", reference.origin):
        if isinstance(table, dict) and (extra := sorted(table.keys() - grid.names)):
            raise ScenarioError(f"{key}: the grid has no {extra[0]} axis; remove it")
    return model._replace(values=values), {
        axis.name: _model_coordinates(loader, axis, count, dimensions[axis.name])
        for axis, count in zip(grid.axes, values.shape, strict=True)
        if axis.name in dimensions
    }


def _orient(loader: Loader, values: Array, dimensions: dict[str, Dimension], grid: Grid) -> Array:
    """Flip the axes that the file lists backwards, and warn if its coordinates differ otherwise."""
    for number, axis in enumerate(grid.axes):
        _, in_file, unit = dimensions.get(axis.name, Dimension())
        if in_file is None or (unit is None and _are_indices(in_file)):
            continue
        factors = [factor] if (factor := si_factor(unit, LENGTH)) else LENGTH.values()
        if any(_coincide(in_file * factor, axis) for factor in factors):
            continue
        if any(_coincide(in_file[::-1] * factor, axis) for factor in factors):
            values = np.flip(values, number)
            continue
        loader.warn(
            f"in {loader.holder} {axis.name} runs from {in_file[0]:.8g} to {in_file[-1]:.8g}"
            f"{f' {unit}' if unit else ''}, and in the grid {axis} m. The shapes agree, so it is "
            "taken node for node; add spacing and origin to say where its nodes lie"
        )
    return values


def _model_coordinates(loader: Loader, axis: Axis, count: int, dimension: Dimension) -> Array:
    """Return the model's coordinates in metres. The scenario overrules the file."""
    spacing, origin = _along(loader.reference.spacing, axis), _along(loader.reference.origin, axis)
    in_file, metres = dimension.coordinates, _in_metres(dimension)
    unitless = metres is None and in_file is not None and not _are_indices(in_file)
    if origin is None and unitless and in_file is not None and in_file[0] != 0:
        raise ScenarioError(
            f"{loader.holder} starts {axis.name} at {in_file[0]:.8g}, in no known unit of length; "
            f"add origin = {{ {axis.name} = ... }} in metres"
        )
    if origin is None:
        origin = 0 if metres is None else metres[0]
    if spacing is None and metres is not None:
        if np.ptp(metres) > _SUSPECT_RATIO * axis.spacing * count:
            loader.warn(
                f"by {loader.holder}, its cells along {axis.name} are over {_SUSPECT_RATIO} times "
                f"the grid's; check the unit {dimension.unit} there, and add spacing in metres"
            )
        return np.asarray(metres - metres[0] + origin)
    if spacing is None and (loader.reference.spacing or unitless):
        raise ScenarioError(f"spacing lacks {axis.name}; give it for every axis, in metres")
    if in_file is not None and in_file[-1] < in_file[0]:
        loader.warn(f"{axis.name} falls in {loader.holder}, but with spacing it is taken to rise")
    return np.asarray(origin + (spacing or axis.spacing) * np.arange(count))


def _fractional_indices(axis: Axis, nodes: Array) -> Array:
    """Return the positions of the grid's nodes as fractional indices into the model's `nodes`."""
    step = 1 if nodes[0] <= nodes[-1] else -1
    nodes, numbers = nodes[::step], np.arange(len(nodes))[::step]
    index = np.interp(axis.coordinates, nodes, numbers)
    return np.where(np.abs(index - np.rint(index)) < ON_NODE, np.rint(index), index)


def check_covers(axis: Axis, nodes: Array, tolerance: float | None = None) -> None:
    """Raise an error unless the coordinates rise, and reach both ends of the grid's axis."""
    if not np.isfinite(nodes).all() or not (np.diff(nodes) > 0).all():
        raise ScenarioError(f"its {axis.name} coordinates are not strictly monotonic; sort them")
    tolerance = tolerance or _TOLERANCE * (np.diff(nodes).min() if len(nodes) > 1 else axis.spacing)
    if axis.origin < nodes[0] - tolerance or axis.end > nodes[-1] + tolerance:
        raise ScenarioError(
            f"covers {axis.name} from {nodes[0]:.10g} to {nodes[-1]:.10g} m, but the grid's "
            f"{axis} m; keep the grid inside it, or correct its axes, spacing and origin"
        )


def _along(given: Mapping[Any, float] | float | None, axis: Axis) -> float | None:
    return given.get(axis.name) if isinstance(given, Mapping) else given


def _in_metres(dimension: Dimension) -> Array | None:
    factor = si_factor(dimension.unit, LENGTH)
    return None if dimension.coordinates is None or not factor else dimension.coordinates * factor


def _are_indices(coordinates: Array) -> bool:
    return coordinates[0] in (0, 1) and bool((np.diff(coordinates) == 1).all())


def _coincide(metres: Array, axis: Axis) -> bool:
    return bool((np.abs(metres - axis.coordinates) <= _TOLERANCE * axis.spacing).all())


def _resample(values: Array, indices: Sequence[Array], is_material: bool) -> Array:
    """Interpolate at the fractional `indices` along every axis, in pieces that bound the memory."""
    result = np.empty([len(index) for index in indices], values.dtype.char)
    for piece in pieces(result):
        wanted = [index[part] for index, part in zip(indices, piece, strict=False)]
        wanted += indices[len(piece) :]
        spans = [slice(int(index.min()), int(np.ceil(index.max())) + 1) for index in wanted]
        block = values[tuple(spans)]
        for axis, (index, span) in enumerate(zip(wanted, spans, strict=True)):
            block = _interpolate(block, axis, index - span.start, is_material)
        result[piece] = block
    return result


def _has_jumps(values: Array) -> bool:
    """Look along some lines of each axis. Zeros mark voids and fluids, which must stay sharp."""
    for axis in np.flatnonzero(np.array(values.shape) > 2).tolist():
        lines = np.moveaxis(values, axis, 0)
        lines = lines[:, *(slice(None, None, n // 48 + 1) for n in lines.shape[1:])]
        with np.errstate(invalid="ignore", over="ignore"):
            if (np.abs(np.diff(lines, 2, axis=0)) > _JUMP * lines[1:-1]).any():
                return bool(0 < values.min() <= values.max() < np.inf)
    return False


def _low_pass(values: Array, indices: Sequence[Array], power: float, planes: slice) -> Array:
    """Filter with a windowed sinc at the grid's Nyquist wavenumber. Its ripples are bounded."""
    filtered, least = values, (np.array([values.min(), values.max()], float) ** power).min() / 2
    for axis, index in enumerate(indices):
        count, width = values.shape[axis], max(np.abs(np.diff(index)).max(initial=1), 1)
        reach, index = math.ceil(_FILTER_RADIUS * width), index if axis else index[planes]
        taps = np.floor(index).astype(int)[:, None] + np.arange(1 - reach, reach + 1)
        weights = windowed_sinc((taps - index[:, None]) / width, _FILTER_RADIUS, _FILTER_BETA)
        weights /= weights.sum(axis=1, keepdims=True)
        starts, taps = taps.shape[1] * np.arange(len(index) + 1), taps.clip(0, count - 1)
        if axis == 0:  # convert only the planes that are read
            filtered = values[taps.min() : taps.max() + 1].astype(float) ** power
            taps, count = taps - taps.min(), len(filtered)
        matrix = scipy.sparse.csr_array(
            (weights.ravel(), taps.ravel(), starts), (len(index), count)
        )
        lines = np.moveaxis(filtered, axis, 0)
        filtered = np.moveaxis(
            (matrix @ lines.reshape(count, -1)).reshape(-1, *lines.shape[1:]), 0, axis
        )
    return np.ascontiguousarray(np.maximum(filtered, least) ** (1 / power), values.dtype.char)


def _interpolate(values: Array, axis: int, index: Array, is_material: bool) -> Array:
    below, above = np.floor(index).astype(int), np.ceil(index).astype(int)
    low, high = (values.swapaxes(0, axis)[side].swapaxes(0, axis) for side in (below, above))
    weight = (index - below).astype(values.dtype.char).reshape(-1, *[1] * (values.ndim - axis - 1))
    with np.errstate(invalid="ignore", over="ignore"):  # Q is inf where a medium is lossless
        blend = np.where(np.isinf(low) | np.isinf(high), low + high, low + weight * (high - low))
    # Interpolating towards a fluid's vs of 0 would give shear waves too slow for any grid, and
    # interpolating a negative value would hide it from the checks.
    least = np.minimum(low, high)
    return np.asarray(np.where(least <= 0, least, blend) if is_material else blend)
