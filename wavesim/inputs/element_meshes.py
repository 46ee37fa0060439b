"""Loading of finite-element meshes, in any format that meshio reads."""

import io
import warnings
from collections.abc import Collection
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.inputs.formats.base import reading
from wavesim.inputs.loader import Loader


def read_element_mesh(loader: Loader, kinds: Collection[str]) -> tuple[Array, dict[str, Array]]:
    """Return the points as (point, xyz), and the cells of the highest dimension by type.

    Cells of lower dimensions only mark boundaries and corners.
    """
    if loader.reference.file is None:
        raise ScenarioError('needs a file, as in { file = "plate.msh" }')
    if extra := loader.reference.given("key", "axes", "dtype", "shape"):
        raise ScenarioError(f"a mesh takes only file and unit; remove {' and '.join(extra)}")
    path, mesh = loader.path, _read(loader)
    blocks = [block for block in mesh.cells if len(block) and block.dim]
    if not blocks:
        raise ScenarioError(f"{path} holds no elements; save it again with them")
    ndim = max(block.dim for block in blocks)
    found = dict.fromkeys(block.type for block in blocks if block.dim == ndim)
    if unknown := [kind for kind in found if kind not in kinds]:
        raise ScenarioError(
            f"{path} has cells of the type {unknown[0]}; the known types are {', '.join(kinds)}"
        )
    with reading(path, "a mesh"):
        points = np.pad(np.asarray(mesh.points, float), [(0, 0), (0, 3 - mesh.points.shape[1])])
        cells = {kind: mesh.get_cells_type(kind).astype(np.int64) for kind in found}
    if not np.isfinite(points).all():
        raise ScenarioError(f"{path} has points that are not finite; save it again")
    if any(at.ndim != 2 or at.min() < 0 or at.max() >= len(points) for at in cells.values()):
        raise ScenarioError(f"{path} has cells whose points it does not list; save it again")
    return points, cells


def _read(loader: Loader) -> Any:
    try:
        import meshio
    except ImportError:
        raise ScenarioError(
            "a mesh needs meshio; run pip install '.[mesh]' in wavesim's folder"
        ) from None
    path, printed = loader.path, io.StringIO()
    if not path.stat().st_size:  # some of meshio's readers would wait for a first line for ever
        raise ScenarioError(f"{path} is empty; save it again")
    if not path.name.lower().endswith(tuple(meshio.extension_to_filetypes)):
        raise ScenarioError(
            f"{path} has no ending that meshio knows; use one such as .msh, .vtu, .inp or .xdmf"
        )
    # meshio prints its complaints, and exits if none of the formats with that ending fits.
    with (
        reading(path, "a mesh"),
        redirect_stdout(io.StringIO()) as reasons,
        redirect_stderr(printed),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            mesh = meshio.read(path)
        except SystemExit:
            reason = " ".join(reasons.getvalue().split())
            raise ValueError(reason or "it is not in the format of its ending") from None
        except ImportError as error:
            raise ScenarioError(
                f"meshio needs {error.name} to read {path}; run pip install {error.name}"
            ) from None
    if complaints := " ".join(printed.getvalue().replace("Warning:", "").split()):
        loader.warn(f"meshio says: {complaints}")
    return mesh
