"""Voids, rigid bodies and walls are drawn where they are, to a fraction of a cell."""

import h5py
import numpy as np
import pytest
from pictures import coloured, panels, pixels
from PIL import Image
from support import RICKER, command, rough, run, save, small

import wavesim
from wavesim import plots
from wavesim.plots import colours, maps, movies, setup, snapshots, style
from wavesim.plots.bodies import Bodies
from wavesim.plots.series import find_series
from wavesim.plots.slices import snapshot_slices

pytestmark = rough

FLUID = {"equation": "acoustic", "vp": 2000.0, "rho": 1000.0}
AIR = {"kind": "layer", "bottom": 43.0, "dip": {"x": 5.0}, "void": True}
PILLAR = {"kind": "ellipsoid", "center": {"x": 263.0, "z": 184.0}, "radii": 62.0, "rigid": True}
WALL = {"absorption": 0.3}
GREY = 128


def scene(*regions, **tables):
    medium = FLUID | {"regions": list(regions)}
    return small(medium=medium, boundary={"absorbing_cells": 10}, receivers=[]) | tables


def series(result, kind="snapshots"):
    return next(find_series(result, kind, None, None, None, 1.0))


def frame(result, number=-1):
    shown = series(result)
    return snapshots.draw_frame(shown, colours.snapshot_limit(shown), number % len(shown.times))


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def outlines(figure):
    """The (x, z) of the vertices of each body's outline, within the first panel."""
    axes = figure.axes[0]
    lines = [np.vstack(c.allsegs[0]) for c in axes.collections if not c.filled]
    low, high = np.sort([axes.get_xlim(), axes.get_ylim()]).T
    return [line[((line >= low) & (line <= high)).all(axis=1)] for line in lines]


def colours_at(figure, points, picture=None):
    """The pixels of the first panel at these (x, z)."""
    picture = np.asarray(picture or style.render(figure)).astype(int)
    x, y = figure.axes[0].transData.transform(points).T
    return picture[(len(picture) - y).astype(int), x.astype(int)]


def around_the_pillar(radius):
    angles = np.linspace(0, 2 * np.pi, 40)
    return np.c_[263 + radius * np.cos(angles), 184 + radius * np.sin(angles)]


@pytest.mark.parametrize(
    "area", [{}, {"stride": 3, "window": {"x": [110.0, 380.0], "z": [20.0, 290.0]}}]
)
@pytest.mark.quick(1)
def test_outlines_lie_on_the_true_surfaces_whatever_the_stride(area):
    result = run(
        scene(AIR, PILLAR, snapshots=[{"every_steps": 30} | area], maps=[{"kind": "rms"} | area])
    )
    for figure in frame(result).figure, maps.draw(series(result, "maps")), setup.draw(result, 0):
        ground, pillar = outlines(figure)
        assert ground[:, 1] == pytest.approx(43 + np.tan(np.radians(5)) * ground[:, 0], abs=0.3)
        assert np.hypot(*(pillar - [263, 184]).T) == pytest.approx(62, abs=0.6)
        assert np.ptp(ground[:, 0]) > 270
        assert np.ptp(pillar, axis=0) == pytest.approx(124, abs=2)


def test_a_field_reaches_the_surfaces_and_no_further_in_frames_and_movies(tmp_path):
    run(scene(AIR, PILLAR), tmp_path)
    with h5py.File(tmp_path / "result.h5", "r+") as file:
        file["snapshots/main/p"][...] = np.isfinite(file["medium/vp"])
    result = wavesim.open(tmp_path)
    x = np.linspace(20, 380, 40)
    ground = np.c_[x, 43 + np.tan(np.radians(5)) * x]
    figure = frame(result).figure
    (blitted,) = movies.BlittedFigure(series(result), 1.0, figure.dpi).render([3])
    for picture in style.render(figure), blitted:
        assert (colours_at(figure, ground - [0, 2], picture) == 255).all()
        assert (colours_at(figure, around_the_pillar(60), picture) == GREY).all()
        beside = colours_at(
            figure, np.r_[ground + np.array([0, 2]), around_the_pillar(64)], picture
        )
        assert (beside == colours_at(figure, [(150, 250)], picture)).all()
        assert (beside[:, 0] > beside[:, 2] + 50).all()


def test_colour_limits_ignore_what_is_blanked(tmp_path):
    def limits(result):
        image = maps.draw(series(result, "maps")).axes[0].images[0]
        return colours.snapshot_limit(series(result)), image.get_clim()

    before = limits(run(scene(AIR, PILLAR, maps=[{"kind": "rms"}]), tmp_path))
    with h5py.File(tmp_path / "result.h5", "r+") as file:
        for path in "snapshots/main/p", "maps/rms/p":
            file[path][...] = np.where(np.isnan(file["medium/vp"]), 1e6, file[path])
    assert limits(wavesim.open(tmp_path)) == before


def test_the_set_up_has_panels_for_materials_only_and_names_its_walls():
    result = run(scene(AIR, PILLAR, boundary={"default": WALL, "x_max": "rigid", "z_min": "free"}))
    figure = setup.draw(result, 0)
    (axes,) = figure.axes
    assert not axes.images
    assert figure.get_suptitle() == "vp = 2000 m/s, rho = 1000 kg/m³"
    # The free boundary lies in the void.
    assert legend(figure) == ["source", "wall boundary", "rigid boundary", "void", "rigid body"]
    left, bottom, right = (axes.spines[s].get_edgecolor() for s in ("left", "bottom", "right"))
    assert left == bottom != right

    lined = {key: PILLAR[key] for key in ("kind", "center", "radii")} | {"wall": WALL}
    rock = {"kind": "layer", "top": 250.0, "vp": 2400.0}
    figure = setup.draw(run(scene(rock, AIR, lined)), 0)
    (image,) = figure.axes[0].images
    assert (image.get_clim(), image.axes.child_axes[0].get_ylabel()) == ((2000, 2400), "vp (m/s)")
    assert legend(figure)[-2:] == ["void", "wall"]


def test_a_screen_thinner_than_a_cell_shows():
    screen = {"kind": "box", "bounds": {"x": [201.0, 203.0], "z": [100.0, 200.0]}, "rigid": True}
    figure = frame(run(scene(screen))).figure
    assert (colours_at(figure, [(200, z) for z in range(115, 190, 5)]) == GREY).all()


@pytest.mark.parametrize(("x", "is_cut"), [(200.0, False), (210.0, True)])
def test_a_line_that_grazes_a_thick_body_does_not_show_it(x, is_cut):
    ball = PILLAR | {"center": {"x": 224.0, "z": 180.0}, "radii": 21.0}
    result = run(scene(ball, snapshots=[{"every_steps": 50, "window": {"x": x}}]))
    assert result.medium["rigid"][18, 20] > 0.1
    assert bool(Bodies(result, *snapshot_slices(series(result))).found) == is_cut


@pytest.mark.parametrize("axis", "xz")
def test_a_line_is_covered_between_its_surfaces(axis):
    void = {"kind": "box", "bounds": {axis: [-50.0, 73.0]}, "void": True}
    rigid = {"kind": "box", "bounds": {axis: [246.0, 322.0]}, "rigid": True}
    tables = {"grid": {"shape": {axis: 41}, "spacing": 10.0}, "maps": [{"kind": "peak"}]}
    result = run(scene(void, rigid, sources=[{"at": {axis: 150.0}, "wavelet": RICKER}], **tables))
    sheet, peak = snapshots.draw(series(result), 1.0), maps.draw(series(result, "maps"))
    for axes in *sheet.axes, *peak.axes, *setup.draw(result, 0).axes:
        boxes = [
            patch.get_window_extent().transformed(axes.transData.inverted())
            for patch in axes.patches
        ]
        (start, *surfaces) = np.sort(
            [getattr(b, "intervalx" if axis == "x" else "intervaly") for b in boxes], None
        )
        assert start < -5
        assert surfaces == pytest.approx([73, 246, 322], abs=0.05)
    for axes in sheet.axes[0], peak.axes[0]:
        values = axes.lines[0].get_xydata()[:, int(axis == "x")]
        np.testing.assert_array_equal(np.isnan(values), np.isnan(result.medium["vp"]))


def test_the_plan_view_of_a_source_on_the_ground_shows_the_ground():
    source = {"at": {"x": 100.0, "y": 90.0, "below_surface": 2.0}}
    scenario = scene(
        {"kind": "layer", "bottom": 41.0, "void": True},
        grid={"shape": {"x": 24, "y": 20, "z": 16}, "spacing": 10.0},
        sources=[source | {"wavelet": RICKER}],
        time={"steps": 90, "dt": 0.002},
    )
    result = run(scenario)
    for figure in frame(result).figure, setup.draw(result, 0):
        (plan,) = (axes for axes in figure.axes if axes.get_ylabel() == "y (m)")
        assert plan.get_title().endswith("z = 50 m")
        assert not plan.collections
        assert all(axes.collections for axes in figure.axes if axes.get_ylabel() == "z (m)")


def test_a_line_on_a_flat_surface_is_covered_if_its_nodes_are_blank():
    result = run(
        scene(
            AIR | {"bottom": 50.0, "dip": {}}, snapshots=[{"times": [0.2], "window": {"z": 50.0}}]
        )
    )
    bodies = Bodies(result, *snapshot_slices(series(result)))
    assert bool(bodies.found) == bodies.is_blank.all()


def test_a_window_that_lies_in_a_void_is_blank():
    area = {"window": {"z": [0.0, 30.0]}}
    result = run(scene(AIR, snapshots=[{"every_steps": 50} | area], maps=[{"kind": "rms"} | area]))
    for figure in frame(result).figure, maps.draw(series(result, "maps")):
        assert (colours_at(figure, [(x, 15) for x in range(10, 400, 10)]) == 255).all()


@pytest.mark.quick(0)
def test_the_commands_take_voids_and_walls(tmp_path):
    scenario = scene(AIR, PILLAR, boundary={"default": WALL}, snapshots=[{"every_steps": 100}])
    save(scenario, tmp_path / "scene.toml")
    run(scenario, tmp_path / "run")
    for line in "check scene.toml --plot setup.pdf", "export run copy.h5", "plot copy.h5":
        assert command(*line.split(), cwd=tmp_path)[0] == 0
    assert "medium/void" in command("info", "copy.h5", cwd=tmp_path)[1]
    assert "data:image/webp" in (tmp_path / "copy_figures/report.html").read_text()
    share = np.pi * 62**2 / (410 * 310)
    shown = panels(pixels(tmp_path / "copy_figures/plots/snapshots_main_p_shot0.png"))
    assert coloured(shown[1]) > 0.1
    assert np.mean((shown[1] == GREY).all(axis=2)) == pytest.approx(share, rel=0.05)

    options = dict.fromkeys(["field", "shot", "output"])
    plots.draw_movie(wavesim.open(tmp_path / "copy.h5"), tmp_path / "movie.gif", **options)
    with Image.open(tmp_path / "movie.gif") as movie:
        movie.seek(1)
        (panel,) = panels(np.asarray(movie.convert("RGB")).astype(int))
    assert np.mean((abs(panel - GREY) < 5).all(axis=2)) == pytest.approx(share, rel=0.05)
