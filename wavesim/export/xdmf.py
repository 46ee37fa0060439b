"""Write a scene in XDMF: a description in XML, and an HDF5 file of arrays beside it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from wavesim.errors import ScenarioError
from wavesim.export import hdf5
from wavesim.export.point_data import Image, PointData, Unstructured
from wavesim.export.scene import Scene

# The codes of a mixed topology. Those of a vertex and a line are followed by their point counts.
_CELL_CODES = {"vertex": [1, 1], "line": [2, 2], "triangle": [4], "quad": [5], "tetra": [6]}
_CELL_CODES |= {"pyramid": [7], "wedge": [8], "hexahedron": [9], "line3": [34], "quad9": [35]}
_CELL_CODES |= {"triangle6": [36], "quad8": [37], "tetra10": [38], "wedge18": [41]}
_CELL_CODES |= {"hexahedron20": [48], "hexahedron27": [50]}


def data_path(target: Path) -> Path:
    return target.with_name(f"{target.name}.h5")


def check_name(data: Path) -> None:
    if ":" in data.name or not data.name.isprintable() or data.name != data.name.strip():
        raise ScenarioError(
            f"XDMF cannot refer to {data.name!r}; choose a name of printable characters, "
            "without a colon or a leading space"
        )


def write_data(scene: Scene, file: BinaryIO, name: str) -> str:
    """Write the arrays to a file that will have this name, and return their description."""
    document = Element("Xdmf", Version="2.0")
    parent = SubElement(document, "Domain")
    if len(scene.times):
        kind = {"GridType": "Collection", "CollectionType": "Temporal"}
        parent = SubElement(parent, "Grid", kind, Name="frames")
    with hdf5.create(file) as root:
        writer, geometry = _Writer(root, name, scene.geometry.shape), scene.geometry
        shared = _image(geometry) if isinstance(geometry, Image) else writer.cells(geometry)
        shared += [writer.attribute(data, 0) for data in scene.data if not data.is_temporal]
        for frame in range(max(len(scene.times), 1)):
            grid = SubElement(parent, "Grid", Name="wavesim", GridType="Uniform")
            if len(scene.times):
                SubElement(grid, "Time", Value=_words([scene.times[frame]]))
            grid.extend(shared)
            grid.extend([writer.attribute(data, frame) for data in scene.data if data.is_temporal])
    indent(document)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(document, "unicode")}\n'


class _Writer:
    """Stores arrays, and returns the elements that refer to them."""

    def __init__(self, root: Any, name: str, shape: tuple[int, ...]) -> None:
        self._root, self._name, self._shape = root, name, shape

    def cells(self, mesh: Unstructured) -> list[Element]:
        rows = [
            np.hstack([np.tile(_CELL_CODES[kind], (len(cells), 1)), cells]).ravel()
            for kind, cells in mesh.cells.items()
        ]
        topology = Element("Topology", TopologyType="Mixed", NumberOfElements=str(mesh.cell_count))
        topology.append(self._item(self._root.create_dataset("cells", data=np.concatenate(rows))))
        geometry = Element("Geometry", GeometryType="XYZ")
        geometry.append(self._item(self._root.create_dataset("points", data=mesh.points)))
        return [topology, geometry]

    def attribute(self, data: PointData, frame: int) -> Element:
        path = f"frames/{frame}/{data.name}" if data.is_temporal else f"static/{data.name}"
        dataset = self._root.create_dataset(path, (*self._shape, *data.vector_shape), data.dtype)
        for index, values in data.blocks(frame):
            dataset[index] = values
        kind = "Vector" if data.vector_shape else "Scalar"
        attribute = Element("Attribute", Name=data.name, AttributeType=kind, Center="Node")
        attribute.append(self._item(dataset))
        return attribute

    def _item(self, dataset: Any) -> Element:
        text = f"{self._name}:{dataset.name}"
        return _data_item("HDF", dataset.shape, dataset.dtype, text)


def _image(image: Image) -> list[Element]:
    geometry = Element("Geometry", GeometryType="ORIGIN_DXDYDZ")
    for values in image.origin, image.spacing:
        geometry.append(_data_item("XML", (3,), np.dtype(float), _words(values)))
    topology = Element("Topology", TopologyType="3DCoRectMesh", Dimensions=_words(image.shape))
    return [topology, geometry]


def _data_item(form: str, shape: tuple[int, ...], dtype: np.dtype, text: str) -> Element:
    number = {
        "NumberType": "Float" if dtype.kind == "f" else "Int",
        "Precision": str(dtype.itemsize),
    }
    item = Element("DataItem", number, Format=form, Dimensions=_words(shape))
    item.text = text
    return item


def _words(numbers: Iterable[float]) -> str:
    return " ".join(map(str, numbers))
