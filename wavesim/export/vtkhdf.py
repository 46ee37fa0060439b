"""Write a scene in VTKHDF 2.0, as image data or as an unstructured grid."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np

from wavesim.arrays import Array
from wavesim.export import hdf5
from wavesim.export.point_data import Image, PointData, Unstructured
from wavesim.export.scene import Scene

_CELL_TYPES = {"vertex": 1, "line": 3, "triangle": 5, "quad": 9, "tetra": 10, "hexahedron": 12}
_CELL_TYPES |= {"wedge": 13, "pyramid": 14, "line3": 21, "triangle6": 22, "quad8": 23}
_CELL_TYPES |= {"tetra10": 24, "hexahedron20": 25, "quad9": 28, "hexahedron27": 29, "wedge18": 32}
_ROWS_AT_ONCE = 1 << 18


def write(scene: Scene, file: BinaryIO) -> None:
    """The mesh, the maps and the medium are stored once, and every time step points to them."""
    geometry = scene.geometry
    steps = len(scene.times) if len(scene.times) > 1 else 0  # VTK reads one step as no time axis
    with hdf5.create(file) as whole:
        root = whole.create_group("VTKHDF")
        root.attrs["Version"] = 2, 0
        if steps:
            root["Steps/Values"] = scene.times
            root["Steps"].attrs["NSteps"] = steps
        elif len(scene.times):
            root["FieldData/TimeValue"] = scene.times
        if isinstance(geometry, Unstructured):
            _write_cells(root, [geometry.points], geometry.cells.items(), steps)
            frame_shape = geometry.shape
        elif frame_shape := _image_shape(geometry):
            _write_image(root, geometry)
        else:
            _write_cells(root, _section_points(geometry), _section_cells(geometry), steps)
            frame_shape = (math.prod(geometry.shape),)
        has_time_axis = bool(steps) and root.attrs["Type"] == b"ImageData"
        for data in scene.data:
            _write_data(root, data, frame_shape, steps, has_time_axis)


def _image_shape(image: Image) -> tuple[int, ...]:
    """Return the shape of an image's arrays, or () if VTK cannot read it as an image.

    That is so for a section in x and z, and for any other whose flat axes are not the last.
    """
    wide = tuple(count for count in image.shape if count > 1) or (1,)
    return wide if image.shape[-len(wide) :] == wide else ()


def _write_image(root: Any, image: Image) -> None:
    root.attrs["Type"] = np.bytes_("ImageData")
    root.attrs["WholeExtent"] = [end for count in image.shape[::-1] for end in (0, count - 1)]
    root.attrs["Origin"], root.attrs["Spacing"] = image.origin[::-1], image.spacing[::-1]
    root.attrs["Direction"] = np.eye(3).ravel()


def _section_points(image: Image) -> Iterator[Array]:
    for numbers in _ranges(math.prod(image.shape)):
        nodes = np.column_stack(np.unravel_index(numbers, image.shape))
        yield (nodes * image.spacing + image.origin)[:, ::-1]


def _section_cells(image: Image) -> Iterator[tuple[str, Array]]:
    *rows, width = (count for count in image.shape if count > 1)
    for numbers in _ranges((width - 1) * (rows[0] - 1 if rows else 1)):
        first = (numbers + numbers // (width - 1))[:, None]
        kind, corners = ("quad", [0, 1, width + 1, width]) if rows else ("line", [0, 1])
        yield kind, first + corners


def _ranges(count: int) -> Iterator[Array]:
    for start in range(0, count, _ROWS_AT_ONCE):
        yield np.arange(start, min(start + _ROWS_AT_ONCE, count))


def _write_cells(
    root: Any, points: Iterable[Array], cells: Iterable[tuple[str, Array]], steps: int
) -> None:
    root.attrs["Type"] = np.bytes_("UnstructuredGrid")
    for block in points:
        _append(root, "Points", block)
    _append(root, "Offsets", np.zeros(1, np.int64))
    for kind, block in cells:
        ends = root["Offsets"][-1] + block.shape[1] * np.arange(1, len(block) + 1)
        _append(root, "Offsets", ends)
        _append(root, "Connectivity", block.ravel())
        _append(root, "Types", np.full(len(block), _CELL_TYPES[kind], np.uint8))
    root["NumberOfPoints"], root["NumberOfCells"] = [len(root["Points"])], [len(root["Types"])]
    root["NumberOfConnectivityIds"] = [len(root["Connectivity"])]
    if steps:
        root["Steps/NumberOfParts"] = np.ones(steps, np.int64)
        for name in "PartOffsets", "PointOffsets", "CellOffsets", "ConnectivityIdOffsets":
            root[f"Steps/{name}"] = np.zeros(steps, np.int64)


def _append(root: Any, name: str, rows: Array) -> None:
    """Add to a compressed dataset. The cells of a section shrink to almost nothing."""
    if name not in root:
        tail = rows.shape[1:]
        options = {"chunks": (1 << 14, *tail), "compression": "gzip", "shuffle": True}
        root.create_dataset(name, (0, *tail), rows.dtype, maxshape=(None, *tail), **options)
    dataset = root[name]
    dataset.resize(len(dataset) + len(rows), axis=0)
    dataset[-len(rows) :] = rows


def _write_data(
    root: Any, data: PointData, shape: tuple[int, ...], steps: int, has_time_axis: bool
) -> None:
    """An image's frames lie along an axis of their own, and other frames lie end to end."""
    frames, stride = max(steps * data.is_temporal, 1), 1 if has_time_axis else shape[0]
    whole = (frames, *shape) if has_time_axis else (frames * stride, *shape[1:])
    dataset = root.create_dataset(f"PointData/{data.name}", whole + data.vector_shape, data.dtype)
    for frame in range(frames):
        start = frame * math.prod(shape)
        for index, values in data.blocks(frame):
            if len(whole) == 1:
                rows = values.reshape(-1, *data.vector_shape)
                dataset[start : start + len(rows)] = rows
                start += len(rows)
            else:
                flat = 3 - len(shape)
                dataset[*[frame] * has_time_axis, *index[flat:]] = values[(0,) * flat]
    if steps:
        root[f"Steps/PointDataOffsets/{data.name}"] = np.arange(steps) * stride * data.is_temporal
