"""How voids, rigid bodies and contacts are placed, read and reported."""

import numpy as np
import pytest
from geometry_cases import ROCK, WATER, plan_of
from support import RICKER, frames, misfit, refusal, rough, run, traces, warnings_of

from wavesim import Simulation

X = 5.0 * np.arange(81)
HILLS = {"data": 60 + 25 * np.sin(X / 50), "axes": ["x"]}
SKY = {"kind": "layer", "bottom": HILLS, "void": True}
DOWN = {"kind": "force", "direction": {"z": 1.0}, "wavelet": RICKER}


def land(*regions, **tables):
    return {
        "grid": {"shape": {"x": 81, "z": 51}, "spacing": 5.0},
        "medium": {"equation": "elastic", **ROCK, "regions": list(regions)},
        "boundary": {"absorbing_cells": 12},
        "time": {"duration": 0.3},
        "sources": [DOWN | {"at": {"x": 103.0, "z": 150.0}}],
        "receivers": [{"at": {"x": 303.0, "z": 150.0}, "fields": ["vz"]}],
    } | tables


def lake(*regions, **tables):
    medium = {"equation": "acoustic", "vp": 1500.0, "rho": 1000.0, "regions": list(regions)}
    source = {"at": {"x": 103.0, "z": 150.0}, "wavelet": RICKER}
    return land(medium=medium, sources=[source]) | tables


def test_points_are_draped_in_every_shot():
    line = {"from": {"x": 11.0}, "to": {"x": 333.0}, "count": 9}
    scenario = land(
        SKY,
        shots={"count": 3, "shift": {"x": 21.0}},
        sources=[DOWN | {"at": {"x": 103.0, "below_surface": 7.0}}],
        receivers=[{"line": line, "below_surface": 0.0, "moves": True, "fields": ["vz"]}],
    )
    plan = plan_of(scenario)
    for points, depth in (plan.sources[0].positions, 7), (plan.recording.receivers[0].positions, 0):
        z, x = np.moveaxis(points, -1, 0)
        assert np.ptp(x, axis=0) == pytest.approx(42)
        assert z == pytest.approx(60 + 25 * np.sin(x / 50) + depth, abs=0.01)


def test_points_are_draped_on_a_free_boundary_too():
    receivers = [{"at": {"x": 30.0, "below_surface": 2.0}}]
    scenario = land(boundary={"z_min": "free"}, receivers=receivers)
    assert plan_of(scenario).recording.receivers[0].positions.ravel().tolist() == [2, 30]


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        (land(SKY, receivers=[{"at": {"x": 80.0, "z": 70.0}}]), "inside medium.regions.0, a void"),
        (land({"kind": "layer", "top": 140.0, "rigid": True}), "a rigid body; move it"),
        (land(receivers=[{"at": {"x": 8.0, "below_surface": 0.0}}]), "finds no free surface"),
        (land(SKY | {"vp": 300.0}), "vp"),
        (land(SKY | {"rigid": True}), "rigid"),
        (land({"kind": "layer", "top": -50.0, "void": True}), "cover every node"),
        (lake(boundary={"x_min": {"absorption": 1.2}}), "absorption"),
        (lake(boundary={"x_min": {"impedance": -5.0}}), "impedance"),
        (lake(boundary={"x_min": {"absorption": [0.1, 0.2], "bands": [125.0]}}), "bands"),
        (lake(boundary={"x_min": {"absorption": 0.1}, "x_max": "periodic"}), "x_min is a wall"),
    ],
)
def test_what_cannot_be_run_is_named(scenario, words):
    assert words in refusal(scenario)


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        (land({"kind": "layer", "top": 71.0, "bottom": 73.0, "void": True}), "under about two"),
        (land({"kind": "layer", "top": 200.0, "wall": {"absorption": 0.5}}), "touches no fluid"),
        (
            land({"kind": "layer", "top": 143.0, "bottom": 158.0, "outside": True, "void": True}),
            "bends",
        ),
        (
            lake(SKY, receivers=[{"at": {"x": 9.0, "below_surface": 3.0}, "fields": ["div"]}]),
            "noisy",
        ),
        (lake(SKY, receivers=[{"at": {"x": 9.0, "below_surface": 0.0}}]), "always zero"),
        (
            land(
                SKY,
                sources=[
                    DOWN | {"at": {"x": 9.0, "z": 70.0}, "wavelet": RICKER | {"frequency": 19.0}}
                ],
            ),
            "excites Rayleigh waves",
        ),
    ],
)
def test_what_may_surprise_is_warned_of(scenario, words):
    (warning,) = warnings_of(scenario)
    assert words in warning


def test_only_a_staircase_warns_of_a_jump_in_density():
    scenario = lake({"kind": "layer", "bottom": 52.0, "vp": 900.0, "rho": 1.2})
    assert warnings_of(scenario) == []
    (warning,) = warnings_of(scenario, 'medium.sampling="nodes"')
    assert 'set medium.sampling = "average"' in warning


@pytest.mark.parametrize(
    ("scenario", "fields"),
    [
        (land(SKY), ["vx", "vz", "sxx", "sxz", "p", "div"]),
        (land({"kind": "layer", "bottom": 50.0, "void": True}), ["vx", "vz", "sxx"]),
        (land({"kind": "layer", "bottom": HILLS, **WATER}), ["vx", "vz", "sxx", "p"]),
        (lake({"kind": "layer", "bottom": HILLS, "rigid": True}), ["p", "vx"]),
    ],
    ids=["hills", "flat", "seabed", "rigid"],
)
@pytest.mark.quick(1)
def test_snapshots_show_what_receivers_on_the_nodes_record(scenario, fields, backend):
    """Up to the surface, and on it. Voids and rigid bodies hold zeros, and no medium."""
    z, x = np.mgrid[:30, 20:60] * 5.0
    region = scenario["medium"]["regions"][0]
    depth = z - (60 + 25 * np.sin(x / 50) if region["bottom"] is HILLS else 50)
    is_empty = (depth < -0.15) & ("vp" not in region)
    is_sampled = ~is_empty & (depth < 25) & ((abs(depth) > 0.15) | (depth == 0))
    points = {"data": np.c_[z[is_sampled], x[is_sampled]], "axes": ["z", "x"]}
    outputs = {
        "time": {"steps": 350, "dt": 0.0006},
        "receivers": [{"points": points, "fields": fields}],
        "snapshots": [{"every_steps": 350, "fields": fields}],
    }
    result = run(scenario | outputs, backend=backend)
    for field in fields:
        frame = frames(result, field=field)[-1, :30, 20:60]
        assert not frame[is_empty].any()
        assert misfit(frame[is_sampled], traces(result, field=field)[1][-1]) < 0.02, field
    vp = np.broadcast_to(result.medium["vp"], (51, 81))[:30, 20:60]
    assert np.isnan(vp[is_empty]).all()
    assert np.isfinite(vp[is_sampled]).all()


@rough
def test_a_field_that_is_set_beside_a_contact_reads_back():
    z, x = np.mgrid[:51, :81] * 5.0
    bump = np.exp(-((x - 200) ** 2 + (z - 60) ** 2) / 60**2)
    simulation = Simulation(land({"kind": "layer", "bottom": HILLS, **WATER}), "cpu")
    simulation.set_field("p", bump)
    assert np.abs(simulation.field("p") - bump).max() < 0.02


def test_a_model_without_surfaces_has_no_cut_cells():
    assert plan_of(land()).cut is None
    assert plan_of(land(SKY)).cut is not None


def test_the_stored_share_of_a_void_gives_its_volume():
    hole = {"kind": "ellipsoid", "center": {"x": 201.0, "z": 83.0}, "radii": 23.0, "void": True}
    share = run(land(hole, time={"steps": 300})).medium["void"]
    assert 25 * np.sum(share) == pytest.approx(np.pi * 23**2, rel=2e-3)


@pytest.mark.parametrize("filling", ["void", "rigid"])
def test_a_point_in_a_corner_belongs_to_the_material(filling):
    bounds = {"x": [52.0, 350.0], "z": [50.0, 203.0]}
    corners = [{"x": x, "z": z} for x in bounds["x"] for z in bounds["z"]]
    outside = {"kind": "box", "bounds": bounds, "outside": True, filling: True}
    scenario, field = (land(outside), "vz") if filling == "void" else (lake(outside), "p")
    scenario |= {"time": {"duration": 0.5}}
    inside = [
        {"x": c["x"] + np.sign(200 - c["x"]), "z": c["z"] + np.sign(99 - c["z"])} for c in corners
    ]
    found = traces(
        run(scenario | {"receivers": [{"at": corners + inside, "fields": [field]}]}), field=field
    )[1]
    assert misfit(found[:, :4], found[:, 4:]) < 0.05


PANEL = {"absorption": 0.8}


def hall(boundary, *regions, origin=0.0):
    """4 m by 3 m of air, in cells of 0.05 m. The traces of a point near its left side."""
    scenario = {
        "grid": {"shape": {"x": 81, "z": 61}, "spacing": 0.05, "origin": {"x": origin}},
        "medium": {"equation": "acoustic", "vp": 343.0, "rho": 1.2, "regions": list(regions)},
        "boundary": boundary,
        "time": {"duration": 0.015},
        "sources": [
            {"at": {"x": 1.0, "z": 1.3}, "wavelet": {"kind": "ricker", "frequency": 300.0}}
        ],
        "receivers": [{"at": {"x": 0.6, "z": 1.5}, "every": 1e-4}],
    }
    return traces(run(scenario))[1]


@pytest.mark.parametrize(
    ("filling", "condition"),
    [({"wall": PANEL}, PANEL), ({"rigid": True}, "rigid"), ({"void": True}, "free")],
)
@pytest.mark.quick(1)
def test_a_room_may_fill_its_grid(filling, condition):
    outside = {"kind": "box", "bounds": {"x": [0.0, 4.0], "z": [0.0, 3.0]}, "outside": True}
    assert misfit(hall({}, outside | filling), hall({"default": condition})) < 0.01


@pytest.mark.parametrize("cells", [0.0, 0.2, 0.5, 0.6, 0.98, 1.0, 1.6])
@pytest.mark.parametrize(
    ("filling", "condition"), [({"wall": PANEL}, PANEL), ({"void": True}, "free")]
)
@pytest.mark.quick(2)
def test_a_surface_within_a_cell_of_the_grids_edge(filling, condition, cells):
    left = {"kind": "box", "bounds": {"x": [-1.0, 0.05 * cells]}} | filling
    assert misfit(hall({}, left), hall({"x_min": condition}, origin=0.05 * cells)) < 0.01


@pytest.mark.parametrize("cells", [0.1, 0.4, 0.7])
def test_a_thin_panel_absorbs_alike_on_a_boundary_and_on_a_rigid_body(cells):
    def panel(back):
        bounds = {"x": [back, 0.05 * cells], "z": [0.93, 1.87]}
        return {"kind": "box", "bounds": bounds, "wall": PANEL}

    behind = {"kind": "box", "bounds": {"x": [-9.0, 0.0]}, "rigid": True}
    thick = hall({}, behind, panel(-1.0), origin=-0.5)
    assert misfit(thick, hall({"x_min": "rigid"})) > 0.1
    assert misfit(hall({}, behind, panel(0.0), origin=-0.5), thick) < 0.01
    assert misfit(hall({"x_min": "rigid"}, panel(0.0)), thick) < 0.01


@pytest.mark.parametrize("mark", [0.0, np.nan])
@pytest.mark.parametrize("step", [20.0, 12.5, 4.0])
@pytest.mark.quick(1)
def test_a_resampled_model_may_mark_its_void(mark, step):
    """Resampling spreads the marks past the mask's surface. They must not become a fluid either."""
    z, x = np.mgrid[: 250 / step + 1, : 400 / step + 1] * step
    where = {"axes": ["z", "x"], "spacing": step}
    model = {
        key: {"data": np.where(z < 60 + 0.1 * x, mark, value)} | where
        for key, value in {"vp": 3200.0, "vs": 1800.0, "rho": 2200.0}.items()
    }
    sky = model["vp"] | {"kind": "mask", "label": mark, "void": True}
    plain = land(sky) | {"time": {"steps": 200, "dt": 0.0006}}
    plain["medium"] |= {"vp": 3200.0, "vs": 1800.0, "rho": 2200.0}
    found, expected = (run(plain | {"medium": plain["medium"] | m}) for m in (model, {}))
    for field, values in expected.traces["main"].items():
        assert misfit(found.traces["main"][field][0], values[0]) < 1e-4
