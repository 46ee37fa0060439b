"""Displacement, acceleration, tilted components, fibres, and traces that are sent back."""

import exact
import numpy as np
import pytest
from geometry_cases import grid, place
from scipy.special import erf
from support import (
    RICKER,
    ROCK,
    frames,
    misfit,
    refusal,
    resume,
    rough,
    run,
    same_bytes,
    small,
    traces,
)

from wavesim.export import export
from wavesim.geometry.normals import inward_normals
from wavesim.inputs import Inputs
from wavesim.planning import make_plan
from wavesim.scenario import document
from wavesim.scenario.base import ArrayReference

WATER = {"equation": "acoustic", "vp": 1500.0, "rho": 1000.0}


@pytest.mark.parametrize(
    ("time", "every", "limit"),
    [
        ({}, 0.004, 1e-3),
        ({}, 0.0007, 1e-3),
        ({"dt": 0.0005, "dispersion_correction": False}, 0.004, 3e-3),
    ],
)
def test_the_motion_in_a_plane_wave(time, every, limit, backend, record_property):
    """A force of 2 Pa sends a pressure of 1 Pa each way."""
    scenario = {
        "grid": {"shape": {"z": 100}, "spacing": 10.0},
        "medium": WATER,
        "time": time | {"duration": 0.9},
        "sources": [
            {"at": {"z": 100.0}, "kind": "force", "direction": {"z": 1.0}}
            | {"wavelet": {"kind": "gaussian", "frequency": 10.0, "amplitude": 3e6}}
        ],
        "receivers": [{"at": {"z": 703.0}, "fields": ["uz", "vz", "az"], "every": every}],
    }
    result = run(scenario, backend=backend)
    phase = np.pi * 10 * (traces(result, field="vz")[0] - 0.15 - 603 / 1500)
    expected = {
        "uz": (1 + erf(phase)) / (20 * np.sqrt(np.pi)),
        "az": -20 * np.pi * phase * np.exp(-(phase**2)),
    }
    for field, values in expected.items():
        record_property(field, error := misfit(traces(result, field=field)[1][:, 0], values))
        assert error < limit
    assert [result.traces["main"][k].units for k in expected] == ["m", "m/s^2"]


@pytest.mark.parametrize("stop", [None, 0, 1])
def test_an_initial_pressure_accelerates_the_fluid_at_once(stop, backend, tmp_path):
    z = 10.0 * np.arange(100)
    scenario = {
        "grid": {"shape": {"z": 100}, "spacing": 10.0},
        "medium": WATER,
        "initial": {"p": {"data": np.exp(-(((z - 500) / 60) ** 2)), "axes": ["z"]}},
        "time": {"duration": 0.2},
        "receivers": [{"at": {"z": 543.0}, "fields": ["az"]}],
    }
    result = run(scenario, tmp_path / "out", backend=backend, stop_after=stop)
    t, found = traces(
        result if stop is None else resume(tmp_path / "out", scenario, backend=backend), field="az"
    )
    expected = sum(u * np.exp(-(u**2)) / 60e3 for u in ((43 + c * t) / 60 for c in (1500, -1500)))
    assert np.abs(found[:, 0] - expected).max() < 0.003 * expected.max()


@rough
@pytest.mark.parametrize("corrected", [False, True])
def test_a_displacement_resumes_with_the_same_bytes(corrected, backend, tmp_path):
    scenario = small(
        medium=WATER, time={"steps": 200, "dt": 0.002, "dispersion_correction": corrected}
    )
    scenario["receivers"][0]["fields"] = ["ux", "az"]
    run(scenario, tmp_path / "whole", backend=backend)
    run(scenario, tmp_path / "parts", backend=backend, stop_after=77)
    resume(tmp_path / "parts", backend=backend)
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")


@rough
def test_a_tilted_component_is_a_sum_of_the_others():
    at = np.array([[103.0, 50, 3, 4], [250, 171, -1, 0]])
    receivers = [
        {"points": {"data": at, "axes": ["x", "z", "dx", "dz"]}, "fields": ["v_along", "vx", "vz"]},
        {"name": "one", "at": place(at[0, :2]), "direction": {"x": 0.3, "z": 0.4}},
    ]
    result = run(small(medium=WATER, receivers=receivers))
    along, vx, vz = (traces(result, field=field)[1] for field in ("v_along", "vx", "vz"))
    assert misfit(along, vx * [0.6, -1] + vz * [0.8, 0]) < 1e-5
    assert misfit(traces(result, "one", "v_along")[1][:, 0], along[:, 0]) < 1e-5


@pytest.mark.parametrize("spacing", [37.0, 3.0])
def test_a_fibre_with_corners_in_a_plane_wave(spacing, backend, record_property):
    """The strain rate along it is that of the wave, times the square of the cosine between them."""
    path, gauge = np.array([[10.0, 200], [170, 320], [170, 335], [30, 335], [60, 480]]), 45.0
    force = {"kind": "force", "direction": {"z": 1.0}, "wavelet": RICKER}
    fiber = {"path": list(map(place, path)), "spacing": spacing, "gauge_length": gauge}
    scenario = {
        "grid": {"shape": {"x": 12, "z": 40}, "spacing": 15.0},
        "medium": ROCK,
        "boundary": {"x_min": "periodic", "x_max": "periodic"},
        "time": {"duration": 0.45},
        "sources": [force | {"at": [place([x, 60.0]) for x in range(0, 180, 15)]}],
        "receivers": [{"fiber": fiber, "every": 0.004}],
    }
    result = run(scenario, backend=backend)
    t, found = traces(result, field="strain_rate")
    corners = np.r_[0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum()]
    starts = np.arange(0, corners[-1] - gauge, spacing)
    z = np.interp(starts[:, None] + np.linspace(0, gauge, 901), corners, path[:, 1])
    late = t[:, None, None] - (z[:, 1:] + z[:, :-1] - 120) / 6000
    slope = (exact.ricker(late - 1e-6) - exact.ricker(late + 1e-6)) / (2e-6 * 3000)
    expected = (slope * (np.diff(z) * 900 / gauge) ** 2).mean(axis=-1) / (30 * 2300 * 3000)
    record_property("misfit", error := misfit(found, expected))
    assert error < 0.003
    np.testing.assert_allclose(result.traces["main"]["strain_rate"].coords["z"][0], z[:, 450])


@rough
def test_a_fibre_follows_the_ground():
    hill = {"kind": "layer", "bottom": 30.0, "dip": {"x": 10.0}, "void": True}
    ends = [{"x": x, "below_surface": 2.0} for x in (100.0, 300.0)]
    fiber = {"path": ends, "spacing": 20.0, "gauge_length": 20.0}
    tables = {"medium": ROCK | {"regions": [hill]}, "time": {"steps": 300, "dt": 0.001}}
    found = run(small(receivers=[{"fiber": fiber}], **tables)).traces["main"]["strain_rate"]
    x, z = found.coords["x"][0], found.coords["z"][0]
    np.testing.assert_allclose(z, 32 + np.tan(np.radians(10)) * x, atol=0.01)
    np.testing.assert_allclose(np.hypot(np.diff(x), np.diff(z)), 20, atol=0.01)


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"snapshots": [{"every_steps": 9, "fields": ["ux"]}]}, "snapshots.0.fields"),
        ({"receivers": [{"at": place([9, 9]), "fields": ["uy"]}]}, "out of p, vx, vz, div, ux, uz"),
        ({"receivers": [{"at": place([9, 9]), "fields": ["v_along"]}]}, "direction and the field"),
        ({"receivers": [{"at": place([9, 9]), "fields": ["strain_rate"]}]}, "no other points do"),
        (
            {
                "receivers": [
                    {"fiber": {"path": [place([9, 9])], "spacing": 1.0, "gauge_length": 5.0}}
                ]
            },
            "less than its gauge_length",
        ),
    ],
)
def test_a_field_that_cannot_be_recorded_is_refused(tables, words):
    assert words in refusal(small(medium=WATER, **tables))


def test_time_reversal_recovers_a_photoacoustic_image(backend, tmp_path, record_property):
    axes = grid((-1010, -1010), (1010, 1010), 10.0)
    z, x = np.mgrid[-1010:1011:10, -1010:1011:10]
    blobs = [(0, 0, 45, 1), (130, -60, 30, 0.7), (-110, 120, 35, 0.5)]
    image = sum(a * np.exp(-((x - u) ** 2 + (z - w) ** 2) / r**2) for u, w, r, a in blobs)
    ring = {"center": place([0, 0]), "radius": 1000.0, "angles": [0.0, 360.0], "count": 300}
    common = {"grid": axes, "medium": {"vp": 1500.0}, "time": {"duration": 2.0}}
    initial = {"p": {"data": image, "axes": ["z", "x"]}}
    receivers = [{"arc": ring, "every": 0.004}]
    run(common | {"initial": initial, "receivers": receivers}, tmp_path / "out", backend=backend)
    source = {"time_reversal": {"file": str(tmp_path / "out" / "result.h5")}}
    back = run(common | {"sources": [source], "snapshots": [{"times": 2.0}]}, backend=backend)
    inside = np.hypot(x, z) < 500
    record_property("misfit", error := misfit(frames(back)[0][inside], image[inside]))
    assert error < 0.03


def sphere_of_points(count):
    """Fibonacci points on the unit sphere, with their area."""
    z, turn = 1 - (2 * np.arange(count) + 1) / count, np.pi * (1 + 5**0.5) * np.arange(count)
    ring = np.sqrt(1 - z**2)
    return np.c_[ring * np.cos(turn), ring * np.sin(turn), z], 4 * np.pi / count


def box_of_points(side, axes=3):
    """The centres of the squares on the faces of the box from -1 to 1, with their area."""
    centres = [(2 * np.arange(side) + 1) / side - 1] * (axes - 1)
    faces = [np.stack(np.meshgrid(*centres, end), -1).reshape(-1, axes) for end in (-1, 1)]
    points = np.vstack([np.roll(face, k, axis=1) for face in faces for k in range(axes)])
    return points, (2 / side) ** (axes - 1)


def polygon_of_points(corners):
    """About 30 points for each unit of length, with one on each corner, and their mean area."""
    sides = list(zip(corners, np.roll(corners, -1, axis=0), strict=True))
    lengths = [np.linalg.norm(end - start) for start, end in sides]
    rows = [np.linspace(*s, round(30 * n), False) for s, n in zip(sides, lengths, strict=True)]
    return np.vstack(rows), sum(lengths) / sum(map(len, rows))


HEXAGON = [(np.cos(angle), np.sin(angle)) for angle in 0.3 + np.pi / 3 * np.arange(6)]
NOTCHED = [(1, 0.6), (0.6, 0.6), (0.6, 1), (-1, 1), (-1, -1), (1, -1)]


def reversal_misfit(folder, surface, radius, medium, duration, backend="cpu"):
    """Image three blobs from that surface, which touches the grid's boundaries."""
    points, area = surface
    count, line = points.shape[1], np.arange(-radius, radius + 1, 10.0)
    names = list(place(points[0]))
    nodes = np.stack(np.meshgrid(*[line] * count, indexing="ij"), -1)
    blobs = [((0, 0, 0), 35, 1), ((70, -20, 10), 25, 0.7), ((-35, 50, -40), 30, 0.5)]
    image = sum(a * np.exp(-((nodes - at[:count]) ** 2).sum(-1) / r**2) for at, r, a in blobs)
    axes = grid([-radius] * count, [radius] * count, 10.0)
    common = {"grid": axes, "medium": medium, "time": {"duration": duration}}
    rows = np.c_[radius * points, np.full(len(points), area * radius ** (count - 1))]
    receivers = [{"points": {"data": rows, "axes": [*names, "area"]}, "every": 0.002}]
    initial = {"p": {"data": image, "axes": names}}
    run(common | {"initial": initial, "receivers": receivers}, folder / "out", backend=backend)
    source = {"time_reversal": {"file": str(folder / "out" / "result.h5")}}
    back = run(common | {"sources": [source], "snapshots": [{"times": duration}]}, backend=backend)
    inside = np.linalg.norm(nodes, axis=-1) < 0.6 * radius
    return misfit(frames(back)[0].T[inside], image[inside])


@pytest.mark.slow
def test_time_reversal_recovers_an_image_within_a_sphere(backend, tmp_path, record_property):
    surface = sphere_of_points(1500)
    error = reversal_misfit(tmp_path, surface, 200.0, {"vp": 1500.0}, 0.36, backend)
    record_property("misfit", error)
    assert error < 0.005


@pytest.mark.quick(1)
@pytest.mark.parametrize(
    ("surface", "radius", "duration"),
    [
        (box_of_points(60, 2), 300.0, 1.5),
        (box_of_points(24), 200.0, 0.36),
        (polygon_of_points(HEXAGON), 300.0, 1.5),
        (polygon_of_points(NOTCHED), 300.0, 1.5),
    ],
    ids=["square", "cube", "hexagon", "notched"],
)
def test_time_reversal_within_a_box(tmp_path, record_property, surface, radius, duration):
    """Without the monopoles on its edges, each would be off by 3% to 4% at any sampling."""
    record_property("misfit", error := reversal_misfit(tmp_path, surface, radius, WATER, duration))
    assert error < 0.03


def test_only_a_closed_surface_has_inward_normals():
    points, area = box_of_points(8)
    outward = np.trunc(points)
    found = inward_normals(points + 5, np.full(len(points), area))
    np.testing.assert_allclose(found, -outward, atol=1e-9)
    points, area = sphere_of_points(500)
    found, spacing = inward_normals(points, np.full(500, area)), np.sqrt(area)
    np.testing.assert_allclose(found, -points, atol=spacing / 2)
    for opened in points[:250], points * [1, 1, 0]:
        assert inward_normals(opened, np.full(len(opened), area)) is None


@rough
@pytest.mark.parametrize(
    ("tables", "has_dipoles"),
    [
        ({}, True),
        ({"boundary": {"z_min": "rigid"}}, False),
        ({"medium": ROCK}, False),
        (
            {
                "medium": WATER
                | {"regions": [{"kind": "box", "bounds": {"z": [93.0, 200.0]}, "rho": 2000.0}]}
            },
            False,
        ),
        (
            {
                "medium": WATER
                | {
                    "regions": [
                        {
                            "kind": "box",
                            "bounds": {"x": [-9.0, 9.0], "z": [-9.0, 9.0]},
                            "rho": 2000.0,
                        }
                    ]
                }
            },
            True,
        ),
    ],
)
def test_time_reversal_takes_dipoles_only_in_an_open_fluid(tmp_path, tables, has_dipoles):
    at = [place(point) for point in 100 * box_of_points(10, 2)[0]]
    common = {"grid": grid((-100, -100), (100, 100), 10.0), "medium": WATER, "time": {"steps": 9}}
    source = {"at": place([0, 80]), "wavelet": RICKER}
    run(common | {"sources": [source], "receivers": [{"at": at}]}, tmp_path / "out")
    source = {"time_reversal": {"file": str(tmp_path / "out" / "result.h5")}}
    plan = make_plan(document.obtain(common | tables | {"sources": [source]}, ()), "cpu")
    assert plan.sources[0].has_dipoles == has_dipoles


@rough
def test_the_points_of_a_curve_get_their_areas_in_any_order(tmp_path):
    angles = np.random.default_rng(0).permutation(np.linspace(0, 5, 41))
    at = [place([200 + 100 * np.cos(a), 150 + 100 * np.sin(a)]) for a in angles]
    run(small(receivers=[{"at": at}], time={"steps": 9}), tmp_path / "out")
    reference = ArrayReference(file=str(tmp_path / "out" / "result.h5"))
    np.testing.assert_allclose(Inputs().recorded("", reference, "zx").areas, 12.5, rtol=1e-3)


@rough
def test_a_time_reversed_run_can_be_resumed_plotted_and_exported(tmp_path):
    run(small(shots={"count": 2, "shift": {"x": 99.0}}), tmp_path / "out")
    scenario = small(sources=[{"time_reversal": {"file": str(tmp_path / "out" / "result.h5")}}])
    first, second = np.asarray(run(scenario, tmp_path / "whole", plot=True).traces["main"]["p"])
    assert misfit(first, second) > 0.1
    run(scenario, tmp_path / "parts", stop_after=250)
    resume(tmp_path / "parts")
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")
    export(tmp_path / "whole", tmp_path / "back.sgy")
    assert "time-reversed traces" in (tmp_path / "back.sgy").read_bytes()[:3200].decode("cp500")


@rough
def test_time_reversal_names_what_it_lacks(tmp_path):
    run(small(medium=WATER, receivers=[{"at": place([9, 9]), "name": "one"}]), tmp_path / "out")
    reference = {"file": str(tmp_path / "out" / "result.h5")}
    assert "have no areas" in refusal(small(sources=[{"time_reversal": reference}]))
    folder = {"file": str(tmp_path / "out")}
    message = refusal(small(sources=[{"time_reversal": folder}]))
    assert "is a folder" in message
    assert "no file" not in message
    assert "out of one" in refusal(small(sources=[{"time_reversal": reference | {"key": "two"}}]))
