"""Exports for ParaView, read back by VTK's own readers."""

import sys

import numpy as np
import pytest
from meshes import VTK_TYPES, box, save_mesh, standing
from numpy.testing import assert_allclose, assert_array_equal
from support import RICKER, ROCK, command, rough, run, small
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline
from vtkmodules.vtkFiltersVerdict import vtkCellSizeFilter
from vtkmodules.vtkIOHDF import vtkHDFReader
from vtkmodules.vtkIOXdmf2 import vtkXdmfReader

import wavesim
from wavesim.export import export, point_data

pytestmark = rough


@pytest.fixture(params=[".vtkhdf", ".xdmf"])
def target(request, tmp_path):
    return tmp_path / f"a & <b>{request.param}"


class Read:
    def __init__(self, path):
        self.reader = vtkHDFReader() if path.suffix == ".vtkhdf" else vtkXdmfReader()
        self.reader.SetFileName(str(path))
        self.reader.UpdateInformation()
        key = vtkStreamingDemandDrivenPipeline.TIME_STEPS()
        self.times = self.reader.GetOutputInformation(0).Get(key) or ()

    def dataset(self, frame=0):
        if self.times:
            self.reader.UpdateTimeStep(self.times[frame])
        else:
            self.reader.Update()
        return self.reader.GetOutputDataObject(0)

    def arrays(self, frame=0):
        data = self.dataset(frame).GetPointData()
        numbers = range(data.GetNumberOfArrays())
        return {data.GetArrayName(k): vtk_to_numpy(data.GetArray(k)).copy() for k in numbers}

    @property
    def points(self):
        dataset = self.dataset()
        return np.array([dataset.GetPoint(k) for k in range(dataset.GetNumberOfPoints())])


def positions(array):
    """Its nodes as (node, xyz), with x running fastest."""
    z, y, x = np.meshgrid(*(array.coords.get(axis, [0.0]) for axis in "zyx"), indexing="ij")
    return np.column_stack([x.ravel(), y.ravel(), z.ravel()])


def refusal(*arguments, **options):
    with pytest.raises(wavesim.ScenarioError) as caught:
        export(*arguments, **options)
    return str(caught.value)


@pytest.fixture(scope="module")
def solid(tmp_path_factory):
    """Two shots under a void, with two sets of snapshots and three maps."""
    folder = tmp_path_factory.mktemp("paraview") / "solid"
    run(solid_scenario(), folder)
    return folder


def solid_scenario():
    return small(
        medium=ROCK | {"regions": [{"kind": "layer", "bottom": 35.0, "void": True}]},
        time={"steps": 90, "dt": 0.001},
        sources=[{"at": {"x": 53.0, "z": 104.0}, "wavelet": RICKER | {"delay": 0.05}}],
        receivers=[],
        shots={"count": 2, "shift": {"x": 100.0}},
        snapshots=[
            {"every_steps": 30, "fields": ["vx", "vz"], "stride": 2, "window": {"x": [30, 300]}},
            {"name": "late", "times": [0.08], "fields": ["p"], "shots": [1]},
        ],
        maps=[
            {"kind": "peak", "fields": ["vx"]},
            {"kind": "spectrum", "fields": ["vz"], "frequencies": [10.0, 12.5]},
            {"kind": "rms", "fields": ["vx"], "stride": 3},
        ],
    )


@pytest.mark.parametrize(
    ("axes", "window"),
    [
        ("x", {}),
        ("z", {}),
        ("xy", {}),
        ("xz", {"z": 130.0}),
        ("xyz", {"y": [220.0, 300.0]}),
        ("xyz", {"x": -10.0}),
        ("xyz", {"z": 130.0}),
    ],
)
def test_grids_keep_their_coordinates_times_and_values(axes, window, target, tmp_path):
    def along(**values):
        return {axis: values[axis] for axis in axes}

    grid = {"shape": along(x=13, y=12, z=11), "origin": along(x=-50.0, y=200.0, z=100.0)}
    scenario = small(
        grid=grid | {"spacing": along(x=10.0, y=12.0, z=15.0), "order": 2},
        medium={"vp": {"value": 2000.0, "gradient": along(x=1.0, y=0.5, z=0.25)}},
        boundary={"default": "free"},
        time={"steps": 40, "dt": 0.001},
        sources=[{"at": along(x=3.0, y=250.0, z=160.0), "wavelet": RICKER | {"delay": 0.02}}],
        receivers=[],
        snapshots=[{"times": [0.01, 0.025, 0.04], "stride": 2, "window": window}],
    )
    result = run(scenario, tmp_path / "run")
    export(tmp_path / "run", target)
    p, read = result.snapshots["main"]["p"], Read(target)
    assert_allclose(read.times, [0.01, 0.025, 0.04])
    assert_allclose(read.points, positions(p))
    vp = result.medium["vp"]
    speeds = dict(zip(map(tuple, positions(vp)), vp[...].ravel(), strict=True))
    for frame in 2, 0, 1:
        arrays = read.arrays(frame)
        assert arrays["p"].any()
        assert_array_equal(arrays["p"], p[0, frame].ravel())
        assert_array_equal(arrays["vp"], [speeds[tuple(at)] for at in positions(p)])


@pytest.mark.parametrize("piece_bytes", [200, 1 << 20])
def test_vectors_maps_and_voids(solid, target, piece_bytes, monkeypatch):
    monkeypatch.setattr(point_data, "PIECE_BYTES", piece_bytes)
    said = export(solid, target, shot=1)
    assert "there is more with --snapshots late, --maps rms" in said
    result, read = wavesim.open(solid), Read(target)
    arrays, is_void = read.arrays(3), read.points[:, 2] < 35

    def check(found, expected):
        assert expected.any()
        assert_array_equal(found, np.where(is_void, np.nan, expected.ravel()))

    for number, name in (0, "vx"), (2, "vz"):
        check(arrays[name], result.snapshots["main"][name][1, 3])
        assert_array_equal(arrays["v"][:, number], arrays[name])
    assert not arrays["v"][~is_void, 1].any()
    check(arrays["peak_vx"], result.maps["peak"]["vx"][1, ::2, 3:31:2])
    spectrum = result.maps["spectrum"]["vz"][1, 1, ::2, 3:31:2]
    for name, part in {"real": np.real, "imag": np.imag, "abs": np.abs}.items():
        check(arrays[f"spectrum_vz_12.5Hz_{name}"], part(spectrum))
    assert_array_equal(arrays["void"] > 0.5, is_void)
    assert "rms_vx" not in arrays


@pytest.mark.parametrize("window", [{}, {"z": 40.0}])
def test_vectors_in_a_volume(window, target, tmp_path, monkeypatch):
    monkeypatch.setattr(point_data, "PIECE_BYTES", 600)
    at = {"x": 33.0, "y": 41.0, "z": 52.0}
    scenario = small(
        grid={"shape": {"x": 9, "y": 10, "z": 11}, "spacing": 10.0, "order": 2},
        medium={"equation": "acoustic", "vp": 1500.0, "rho": 1000.0},
        boundary={"default": "rigid"},
        time={"steps": 20, "dt": 0.001},
        sources=[{"at": at, "wavelet": RICKER | {"delay": 0.02}}],
        receivers=[],
        snapshots=[{"every_steps": 10, "fields": ["vx", "vy", "vz"], "window": window}],
    )
    fields = run(scenario, tmp_path / "run").snapshots["main"]
    export(tmp_path / "run", target)
    read = Read(target)
    for frame in 2, 1, 1, 0, 2:
        expected = np.column_stack([fields[f"v{axis}"][0, frame].ravel() for axis in "xyz"])
        assert_array_equal(read.arrays(frame)["v"], expected)
        assert (read.arrays(frame)["rho"] == 1000).all()
    assert expected.any()


def test_options_choose_the_nodes_and_the_field(solid, target):
    result = wavesim.open(solid)
    export(solid, target, snapshots="late")  # which has only shot 1
    assert_array_equal(
        Read(target).arrays()["p"][164:], result.snapshots["late"]["p"][0].flat[164:]
    )
    export(solid, target, field="vz", overwrite=True)
    assert {"vz", "vp"} <= (names := Read(target).arrays().keys())
    assert not names & {"vx", "v", "peak_vx"}
    export(solid, target, maps="rms", overwrite=True)
    read, rms = Read(target), result.maps["rms"]["vx"]
    assert not read.times
    assert_allclose(read.points, positions(rms))
    assert_array_equal(read.arrays()["rms_vx"][28:], rms[0, 2:].ravel())
    export(solid, target, medium=True, overwrite=True)
    assert_array_equal(Read(target).arrays()["vs"], result.medium["vs"][...].ravel())


def test_an_unfinished_run_gives_only_its_valid_frames(target, tmp_path):
    scenario = small(maps=[{"kind": "peak"}])
    result = run(scenario, tmp_path / "run", stop_after=70)
    with pytest.warns(UserWarning, match="unfinished") as caught:
        export(tmp_path / "run", target)
    assert ["3 of 7 frames" in str(caught[0].message), "peak" in str(caught[1].message)] == [1, 1]
    read = Read(target)
    assert_allclose(read.times, [0, 0.06, 0.12])
    assert read.arrays(2).keys() == {"p", "vp"}
    assert_array_equal(read.arrays(2)["p"], result.snapshots["main"]["p"][0, 2].ravel())
    assert "no maps yet" in refusal(tmp_path / "run", target, maps="peak", overwrite=True)


def test_a_complex_state_laid_out_by_shape(target, tmp_path):
    state = np.arange(12) * (1 + 2j)
    operator = {"form": "step", "A": 1j * np.eye(12), "shape": {"x": 4, "y": 3}, "axes": ["x", "y"]}
    tables = {"initial": {"state": state}, "time": {"steps": 1}, "snapshots": [{"every_steps": 1}]}
    run({"operator": operator} | tables, tmp_path / "run")
    export(tmp_path / "run", tmp_path / "copy.h5")
    export(tmp_path / "copy.h5", target)
    read = Read(target)
    (x, y, _), arrays = read.points.T, read.arrays(1)
    assert_allclose(arrays["state_real"] + 1j * arrays["state_imag"], (3 * x + y) * (1j - 2))
    assert_allclose(arrays["state_abs"], (3 * x + y) * 5**0.5)


@pytest.mark.parametrize("kind", VTK_TYPES)
def test_meshes_keep_their_cells(kind, target, tmp_path):
    points, cells = box(kind)
    mesh = save_mesh(tmp_path / "mesh.vtu", 1000 * points, **{kind: cells}) | {"unit": "mm"}
    values = 1 + points @ [1, 2, 3]
    run(standing(mesh, values, maps=[{"kind": "peak"}]), tmp_path / "run")
    export(tmp_path / "run", target)
    read = Read(target)
    assert_allclose(read.times, [0, 0.5, 1, 1.5])
    assert_allclose(read.points, points)
    assert_allclose(read.arrays(2)["state"], 3 * values)
    assert_allclose(read.arrays(2)["peak_state"], 4 * values)
    dataset = read.dataset()
    assert {dataset.GetCellType(k) for k in range(len(cells))} <= {VTK_TYPES[kind], 4}  # polylines
    sizes = vtkCellSizeFilter()
    sizes.SetInputData(dataset)
    sizes.Update()
    measure = ["Length", "Area", "Volume"][points.any(axis=0).sum() - 1]
    found = vtk_to_numpy(sizes.GetOutput().GetCellData().GetArray(measure))
    assert_allclose(abs(found), np.full(len(cells), 1 / len(cells)))


@pytest.mark.parametrize(
    ("table", "numbers", "cells"),
    [({"window": {"index": [3, 8]}}, range(3, 9), 2), ({"stride": 2}, range(0, 9, 2), 5)],
)
def test_some_of_the_points_of_a_mesh(table, numbers, cells, target, tmp_path):
    points, quads = box("quad")
    mesh = save_mesh(tmp_path / "mesh.vtu", points, quad=quads)
    run(standing(mesh, np.arange(9.0), snapshots=[{"every_steps": 1} | table]), tmp_path / "run")
    export(tmp_path / "run", target)
    read = Read(target)
    assert_array_equal(read.points, points[numbers])
    assert_array_equal(read.arrays(1)["state"], 2 * np.array(numbers))
    assert read.dataset().GetNumberOfCells() == cells


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("a.xdmf", {"shot": 2}, "shots go from 0 to 1"),
        ("a.xdmf", {"snapshots": "late", "shot": 0}, '"late" have only the shots 1'),
        ("a.xdmf", {"snapshots": "early"}, "has only main, late"),
        ("a.xdmf", {"snapshots": "late", "field": "vx"}, "have only p"),
        ("a.xdmf", {"field": "q"}, "have only p, vx, vz"),
        ("a.xdmf", {"maps": "rms", "medium": True}, "exclude each other"),
        ("a.vtkhdf", {"receivers": "main"}, "holds no traces"),
        ("a:b.xdmf", {}, "without a colon"),
        ("a.npy", {"maps": "rms"}, "--maps is for .vtkhdf"),
    ],
)
def test_wrong_options_are_refused(solid, name, options, words, tmp_path):
    assert words in refusal(solid, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_a_state_without_positions_is_refused(tmp_path):
    scenario = standing(None, np.ones(3))
    del scenario["operator"]["mesh"]
    run(scenario, tmp_path / "run")
    assert "operator.shape or operator.mesh" in refusal(tmp_path / "run", tmp_path / "a.xdmf")


def test_the_arrays_of_an_xdmf_file_are_not_overwritten_unasked(solid, tmp_path):
    (tmp_path / "a.xdmf.h5").write_text("mine")
    assert "a.xdmf.h5 is there already" in refusal(solid, tmp_path / "a.xdmf")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_command_needs_no_vtk(solid, tmp_path):
    code = "import sys; sys.modules.update(vtk=None, vtkmodules=None, meshio=None); "
    program = sys.executable, "-c", code + "from wavesim.cli import main; main()"
    status, said = command("export", solid, tmp_path / "a.xdmf", "--maps", "rms", program=program)
    assert (status, "14 × 11 nodes" in said) == (0, True), said
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.xdmf", "a.xdmf.h5"]
