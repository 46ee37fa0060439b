"""Reading finite-element meshes, and interpolating on them."""

import runpy
import shutil
import sys

import numpy as np
import pytest
import xarray
from meshes import VTK_TYPES, box, reference_nodes, save_mesh, standing
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import ConvexHull
from support import ROOT, resume, run, traces
from vtkmodules.vtkCommonDataModel import vtkGenericCell

import wavesim
from wavesim.export import export
from wavesim.inputs import Inputs
from wavesim.matrix.mesh import load_mesh
from wavesim.scenario.base import ArrayReference

# A square and a triangle, with a corner, an edge and the centre of an arc far away.
GMSH = """$MeshFormat
4.1 0 8
$EndMeshFormat
$Nodes
2 6 1 6
0 1 0 1
1
900 900 900
2 1 0 5
2
3
4
5
6
0 0 5
10 0 5
10 10 5
0 10 5
20 0 5
$EndNodes
$Elements
4 4 1 4
0 1 15 1
1 1
1 1 1 1
2 2 3
2 1 3 1
3 2 3 4 5
2 2 2 1
4 3 6 4
$EndElements
"""


def load(reference):
    return load_mesh("operator.mesh", ArrayReference(**reference), Inputs())


def refusal(call, *arguments):
    with pytest.raises(wavesim.ScenarioError) as caught:
        call(*arguments)
    return str(caught.value)


@pytest.fixture
def gmsh(tmp_path):
    (tmp_path / "plate.msh").write_text(GMSH)
    return {"file": str(tmp_path / "plate.msh"), "unit": "mm"}


@pytest.mark.parametrize("kind", VTK_TYPES)
def test_weights_are_the_shape_functions_of_vtk_in_distorted_cells(kind, tmp_path):
    rng, (points, cells) = np.random.default_rng(0), box(kind)
    ndim = reference_nodes(kind).shape[1]
    points[:, :ndim] += rng.uniform(-0.02, 0.02, (len(points), ndim))
    cell, expected = vtkGenericCell(), np.zeros((3 * len(cells), len(points)))
    cell.SetCellType(VTK_TYPES[kind])
    for row, nodes in zip(expected, cells.repeat(3, axis=0), strict=True):
        local = rng.dirichlet(np.full(len(nodes), 0.2)) @ reference_nodes(kind)
        cell.InterpolateFunctions([*local, 0, 0][:3], weights := [0.0] * len(nodes))
        row[nodes] = weights
    mesh = load(save_mesh(tmp_path / "mesh.vtu", points, **{kind: cells}))
    assert mesh.names == tuple("zyx"[-ndim:])
    positions = np.vstack([expected @ points, points])[:, ndim - 1 :: -1]
    expected = np.vstack([expected, np.eye(len(points))])
    assert_allclose(mesh.weights("at", positions).toarray(), expected, atol=1e-9)
    assert "lies outside" in refusal(mesh.weights, "at", np.full((1, ndim), 1.05))


def test_gmsh_files_with_mixed_cells_markers_and_unused_points(gmsh, capfd):
    mesh = load(gmsh)
    assert (mesh.names, capfd.readouterr()) == (("y", "x"), ("", ""))
    assert_allclose(mesh.points[[0, 5]], [[0.9, 0.9, 0.9], [0.02, 0, 0.005]])
    weights = mesh.weights("at", np.array([[0.005, 0.005], [0.005, 0.015 + 1e-12]])).toarray()
    assert_allclose(weights, [[0, 0.25, 0.25, 0.25, 0.25, 0], [0, 0, 0, 0.5, 0, 0.5]], atol=1e-9)
    said = refusal(mesh.weights, "receivers.0", np.array([[0.005, 0.0151], [1.0, 1.0]]))
    assert said.startswith("receivers.0: the point at x = 0.0151, y = 0.005 lies outside")
    assert "2 points lie outside" in said


@pytest.mark.parametrize(
    ("kind", "order"),
    [("line3", [0, 2, 1]), ("hexahedron20", [*range(12), *range(16, 20), *range(12, 16)])],
    ids=["Abaqus", "Exodus"],
)
def test_other_orders_of_the_middle_nodes_are_recognised(kind, order, tmp_path):
    points, cells = box(kind)
    mesh = load(save_mesh(tmp_path / "mesh.vtu", points, **{kind: cells[:, order]}))
    at = np.random.default_rng(0).uniform(0, 1, (20, len(mesh.names)))
    assert_allclose(mesh.weights("at", at) @ points[:, 0] ** 2, at[:, -1] ** 2)


def test_points_on_a_sphere_belong_to_its_flat_triangles(tmp_path):
    points = np.random.default_rng(0).normal(size=(1050, 3))
    points, at = np.split(points / np.linalg.norm(points, axis=1, keepdims=True), [1000])
    mesh = load(save_mesh(tmp_path / "ball.vtu", points, triangle=ConvexHull(points).simplices))
    assert_allclose(mesh.weights("at", at[:, ::-1]) @ points, at, atol=0.02)
    assert "lies outside" in refusal(mesh.weights, "at", 0.9 * at[:1])


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.msh", "", "is empty"),
        ("a.msh", "no mesh\n", "cannot be read as a mesh"),
        ("a.vtu", "<no mesh", "cannot be read as a mesh"),
        ("a.msh", GMSH[:120], "cannot be read as a mesh"),
        ("a.txt", GMSH, "no ending that meshio knows"),
        ("a.msh", GMSH.replace("20 0 5", "nan 0 5"), "not finite"),
        ("a.msh", GMSH.replace(" 10 5", " 0 5"), "all flat"),
        ("a.obj", "v 0 0 0\nv 1 0 0\n", "holds no elements"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 4\n", "points it does not list"),
        ("a.obj", "v 0 0 0\n" * 5 + "f 1 2 3 4 5\n", "cells of the type polygon"),
    ],
    ids=range(10),
)
def test_bad_files_are_refused_quietly(name, text, words, tmp_path, capfd):
    (tmp_path / name).write_text(text)
    said = refusal(load, {"file": str(tmp_path / name)})
    assert (said.startswith("operator.mesh: "), words in said) == (True, True), said
    assert capfd.readouterr() == ("", "")


def test_bad_references_and_a_missing_meshio_are_named(gmsh, monkeypatch):
    assert "remove key" in refusal(load, gmsh | {"key": "plate"})
    assert "'furlong' is not known" in refusal(load, gmsh | {"unit": "furlong"})
    assert "needs a file" in refusal(load, {"data": np.zeros((3, 3))})
    monkeypatch.setitem(sys.modules, "meshio", None)
    assert "pip install '.[mesh]'" in refusal(load, gmsh)


def test_a_run_stores_its_mesh_and_records_at_positions(gmsh, tmp_path):
    x = np.array([900, 0, 10, 10, 0, 20]) / 1000
    scenario = standing(gmsh, x, receivers=[{"at": {"x": 0.012, "y": 0.003}}])
    result = run(scenario, tmp_path / "run")
    assert_allclose(traces(result, field="state")[1][:, 0], [0.012, 0.024, 0.036, 0.048])
    export(tmp_path / "run", tmp_path / "copy.h5")
    for file in "run/result.h5", "copy.h5":
        with xarray.open_dataset(tmp_path / file, group="mesh", engine="h5netcdf") as mesh:
            assert_allclose(mesh.x, x)
            assert_array_equal(mesh.quad, [[1, 2, 3, 4]])
            assert_array_equal(mesh.triangle, [[2, 5, 3]])


@pytest.mark.parametrize(("old", "new"), [("20 0 5", "21 0 5"), ("4 3 6 4", "4 3 6 5")])
def test_a_resume_notices_a_changed_mesh(old, new, gmsh, tmp_path):
    scenario = standing(gmsh, np.ones(6))
    scenario["operator"]["time_block"] = 1
    assert not run(scenario, tmp_path / "run", stop_after=1).complete
    (tmp_path / "plate.msh").write_text(GMSH.replace(old, new))
    assert "operator.mesh" in refusal(resume, tmp_path / "run", scenario)
    (tmp_path / "plate.msh").write_text(GMSH)
    assert resume(tmp_path / "run", scenario).complete


def test_the_membrane_rings_at_the_eigenvalues_of_the_l_shape(tmp_path, record_property):
    """Those of three unit squares are 9.6397 and 15.1973."""
    (tmp_path / "matrices").mkdir()
    runpy.run_path(ROOT / "scenarios/make_matrices.py")["membrane"](tmp_path / "matrices")
    scenario = wavesim.load(shutil.copy(ROOT / "scenarios/membrane.toml", tmp_path))
    t, u = traces(run(scenario | {"snapshots": [], "maps": []}), field="state")
    spectrum = abs(np.fft.rfft(u * np.hanning(len(t))[:, None], 1 << 18, axis=0)).sum(axis=1)
    f = np.fft.rfftfreq(1 << 18, t[1])
    for number, eigenvalue in enumerate([9.6397, 15.1973]):
        expected = 100 * eigenvalue**0.5 / (2 * np.pi * 0.1)
        near = abs(f / expected - 1) < 0.05
        record_property(f"mode_{number}", error := f[near][spectrum[near].argmax()] / expected - 1)
        assert abs(error) < 0.002


def test_the_outputs_of_c_are_exported_whole_beside_placed_receivers(gmsh, tmp_path):
    scenario = standing(gmsh, np.arange(6.0), receivers=[{"at": {"x": 0.012, "y": 0.003}}])
    scenario["operator"]["C"] = np.eye(3, 6)
    run(scenario, tmp_path / "run")
    export(tmp_path / "run", tmp_path / "y.npy", field="output", shot=0)
    assert_array_equal(np.load(tmp_path / "y.npy"), np.outer([1, 2, 3, 4], [0, 1, 2]))
