"""Figures of matrix runs on meshes and through a basis."""

import numpy as np
import pytest
from meshes import VTK_TYPES, box, save_mesh, standing
from numpy.testing import assert_allclose, assert_array_equal
from pictures import names, panels, pixels, redness, sampled, where
from PIL import Image
from scipy.spatial import ConvexHull
from support import run

from wavesim import plots
from wavesim.plots import raster
from wavesim.plots.series import find_series
from wavesim.plots.slices import snapshot_slices
from wavesim.store.folder import RunFolder

GREEN = 47, 214, 163


@pytest.fixture
def few_pixels(monkeypatch):
    monkeypatch.setattr(raster, "_PIXELS", dict.fromkeys([1, 2, 3], 60))
    monkeypatch.setattr(raster, "_LEAST_PIXELS", 60)
    monkeypatch.setattr(raster, "_CANDIDATES_AT_ONCE", 3000)


def shown(scenario):
    """Each slice of the first frame, with its values and the coordinates of its pixels."""
    series = next(find_series(run(scenario), "snapshots", None, None, None, 1.0))
    for part in snapshot_slices(series):
        at = {axis: part.nodes[axis][node] for axis, node in part.through.items()}
        grids = np.meshgrid(*(part.nodes[axis] for axis in part.axes), indexing="ij")
        yield part, part.read(series, 0), at | dict(zip(part.axes, grids, strict=True))


def linear(x=0.0, y=0.0, z=0.0):
    return 1 + x + 2 * y - 3 * z


@pytest.mark.parametrize("kind", VTK_TYPES)
def test_slices_of_distorted_cells_have_no_gaps(kind, tmp_path, few_pixels):
    points, cells = box(kind, 3)
    is_inner = (points > 0) & (points < 1)
    points += is_inner * np.random.default_rng(0).uniform(-0.004, 0.004, points.shape)
    if kind in ("hexahedron", "wedge", "pyramid"):  # which warps their faces
        points += is_inner * np.random.default_rng(1).uniform(-0.05, 0.05, points.shape)
    mesh = save_mesh(tmp_path / "mesh.vtu", points, **{kind: cells})
    for part, values, at in shown(standing(mesh, linear(*points.T))):
        assert not part.is_off_mesh.any()
        assert_allclose(values, linear(**at), atol=1e-6)


def test_a_surface_is_seen_from_three_sides(tmp_path, few_pixels):
    points = np.random.default_rng(0).normal(size=(2000, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    mesh = save_mesh(tmp_path / "ball.vtu", points, triangle=ConvexHull(points).simplices)
    views = list(shown(standing(mesh, linear(*points.T))))
    assert [part.location for part, *_ in views] == ["seen from +y", "seen from −x", "seen from +z"]
    for (part, values, at), side in zip(views, [1, -1, 1], strict=True):
        radius, (normal,) = np.hypot(*at.values()), {*"xyz"} - at.keys()
        expected = linear(**at, **{normal: side * np.sqrt(1 - radius.clip(0, 1) ** 2)})
        assert_allclose(values[radius < 0.8], expected[radius < 0.8], atol=0.08)
        assert part.is_off_mesh[radius > 1].all()


def test_some_of_the_points_are_drawn_where_they_lie(tmp_path, few_pixels):
    points, cells = box("triangle", 20)
    mesh, values = save_mesh(tmp_path / "mesh.vtu", points, triangle=cells), linear(*points.T)
    for table, error, right in (
        ({"stride": 2}, 0.11, 1),
        ({"window": {"index": [0, 230]}}, 1e-9, 0.5),
    ):
        ((_, found, at),) = shown(standing(mesh, values, snapshots=[{"every_steps": 1} | table]))
        assert at["x"].max() == right
        assert_allclose(found, linear(**at), atol=error)


def test_a_picture_has_the_shape_of_the_mesh(tmp_path):
    points, cells = box("quad", 4, keep=lambda centres: (centres < 0.5).any(axis=1))
    mesh = save_mesh(tmp_path / "mesh.vtu", points * [200, 100, 1], quad=cells) | {"unit": "mm"}
    receivers = [{"at": {"x": 0.15, "y": 0.025}}, {"name": "corner", "rows": [0]}]
    result = run(standing(mesh, 0.5 - points[:, 0], receivers=receivers))
    (path,) = plots.draw_all(result, RunFolder(tmp_path), time=1.5)
    (panel,) = panels(pixels(path))
    assert panel.shape[1] / panel.shape[0] == pytest.approx(2, rel=0.02)
    assert_array_equal(np.sign(sampled(redness(panel), (2, 6))[:, [1, 5]]), [[1, 0], [1, -1]])
    assert where(panel, GREEN) == pytest.approx([0.75, 0.75], abs=0.02)
    plots.draw_movie(result, tmp_path / "a.gif", field=None, shot=None, output=None)
    assert Image.open(tmp_path / "a.gif").n_frames == 4


@pytest.mark.parametrize("layout", ["shape", "tetra", "line3", "frame"])
@pytest.mark.quick(1)
def test_every_output_of_a_run_with_a_basis_is_drawn(layout, tmp_path):
    if layout == "shape":
        placed = {"shape": {"x": 6, "z": 5}, "axes": ["z", "x"], "spacing": 0.25}
        count, at = 30, {"x": 0.5, "z": 0.5}
    else:
        kind = "line" if layout == "frame" else layout
        points, cells = box(kind)
        points[:, 1] += (layout == "frame") * points[:, 0] ** 2
        placed = {"mesh": save_mesh(tmp_path / "mesh.vtu", points, **{kind: cells})}
        count, at = len(points), {a: 1.0 for a, x in zip("xyz", points.T, strict=True) if x.any()}
    basis, both = np.random.default_rng(0).normal(size=(count, 3)), ["p", "coefficients"]
    operator = {"form": "step", "A": 0.9 * np.eye(3), "C": np.ones((2, 3)), "basis": basis}
    scenario = {
        "operator": operator | placed | {"fields": ["p"], "units": {"p": "Pa"}},
        "initial": {"state": np.ones(3)},
        "time": {"steps": 2, "dt": 0.001},
        "receivers": [{"at": at}, {"name": "a", "rows": [1], "fields": ["coefficients"]}],
        "snapshots": [{"every_steps": 1, "fields": both}],
        "maps": [{"kind": "spectrum", "frequencies": [10.0], "fields": both}],
    }
    result = run(scenario, tmp_path / "run", plot=True)
    assert len(names(tmp_path / "run/plots")) == 7
    units = {s.field: s.length_unit.symbol for s in find_series(result, "maps", *[None] * 3, 1.0)}
    assert units == {"p": "" if layout == "frame" else "mm", "coefficients": ""}
