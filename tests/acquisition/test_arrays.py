"""Transducer arrays and detectors of finite size, against Rayleigh's integral and its far field."""

import exact
import numpy as np
import pytest
from geometry_cases import grid, place, plan_of
from scipy.special import j1
from support import RICKER, misfit, refusal, rough, run, small, traces

SPEED = 1500.0
WATER = {"vp": SPEED}
LINEAR = {"kind": "linear", "count": 8, "pitch": 50.0, "size": 44.0}
FACE = {"center": {"x": 3.0, "z": 7.0}, "facing": {"x": 3.0, "z": 900.0}}


def rate(t, distance, dimensions):
    """The time derivative of the field of a point source."""
    after, before = (exact.point_source(dimensions, t + d, distance, SPEED) for d in (1e-5, -1e-5))
    return (after - before) / 2e-5


@pytest.mark.parametrize("kind", ["linear", "curved"])
@pytest.mark.quick(1)
def test_a_steered_array_against_rayleighs_integral(kind, backend, record_property):
    radius, angles = 400.0, np.array([-20.0, 0.0, 10.0])
    array = LINEAR | FACE | ({"kind": kind, "radius": radius} if kind == "curved" else {})
    receivers = np.array([[-300.0, 500], [40, 620], [330, 260]])
    source = {"array": array, "steer": angles, "apodisation": "hamming", "wavelet": RICKER}
    scenario = {
        "grid": grid((-400, -100), (400, 700), 12.0),
        "medium": WATER,
        "time": {"duration": 0.9},
        "sources": [source],
        "receivers": [{"at": list(map(place, receivers)), "every": 0.008}],
    }
    result = run(scenario, backend=backend)
    found, t = np.asarray(result.traces["main"]["p"]), traces(result)[0]
    along = 50 * (np.arange(8) - 3.5)
    turn = along / radius * (kind == "curved")
    curve = np.c_[np.sin(turn), np.cos(turn) - 1] * radius
    centres = [3, 7] + (curve if kind == "curved" else np.c_[along, 0 * along])
    np.testing.assert_allclose(result.sources["x"][0], centres[:, 0])
    window, (nodes, widths) = np.hamming(17)[1::2], np.polynomial.legendre.leggauss(4)
    expected = np.zeros_like(found, float)
    for shot, angle in enumerate(np.radians(angles)):
        ahead = centres @ [np.sin(angle), np.cos(angle)]
        for centre, a, weight, delay in zip(
            centres, turn, window, ahead - ahead.min(), strict=True
        ):
            for node, width in zip(22 * nodes, 22 * widths, strict=True):
                point = centre + node * np.array([np.cos(a), -np.sin(a)])
                for k, r in enumerate(np.linalg.norm(receivers - point, axis=1)):
                    expected[shot, :, k] += (
                        2 / SPEED * weight * width * rate(t - delay / SPEED, r, 2)
                    )
    record_property("misfit", worst := max(map(misfit, found, expected)))
    assert worst < 0.005


@pytest.mark.parametrize("form", ["rectangle", "disc", "array"])
def test_the_directivity_of_a_detector(form, backend, record_property):
    """A plane wave along z meets faces that are turned in the plane of x and z."""
    angles, size, k = np.radians([0, 17, 40, 65]), [130.0, 70.0], 2 * np.pi * 15 / SPEED
    center, wraps = np.array([91.0, 88, 303]), {"default": "periodic"}
    shapes = {
        "rectangle": {"size": size},
        "disc": {"diameter": size[0]},
        "array": {"kind": "matrix", "count": 1, "pitch": 150.0, "size": size},
    }
    faces = (
        {"center": place(center), "facing": place(np.add(center, [np.sin(a), 0, np.cos(a)]))}
        for a in angles
    )
    tables = [{form: shapes[form] | face} | {"average": form != "array"} for face in faces]
    sheet = [place([x, y, 60.0]) for x in range(0, 180, 15) for y in range(0, 180, 15)]
    scenario = {
        "grid": {"shape": {"x": 12, "y": 12, "z": 30}, "spacing": 15.0},
        "medium": WATER,
        "boundary": wraps | {"z_min": "absorbing", "z_max": "absorbing"},
        "time": {"duration": 0.6},
        "sources": [{"at": sheet, "wavelet": RICKER}],
        "receivers": [
            t | {"name": f"d{n}"} for n, t in enumerate([*tables, {"at": place(center)}])
        ],
    }
    result = run(scenario, backend=backend)
    t = traces(result, "d0")[0]
    *found, point = (np.exp(-30j * np.pi * t) @ traces(result, f"d{n}")[1][:, 0] for n in range(5))
    phase = np.maximum(k * size[0] / 2 * np.sin(angles), 1e-9)
    expected = 2 * j1(phase) / phase if form == "disc" else np.sin(phase) / phase
    record_property("error", error := np.abs(np.divide(found, point) - expected).max())
    assert error < 0.005


def probe(**keys):
    array = LINEAR | {
        "count": 5,
        "center": {"x": 203.0, "z": 52.0},
        "facing": {"x": 203.0, "z": 200.0},
    }
    return small(sources=[{"array": array, "wavelet": RICKER} | keys], receivers=[{"array": array}])


def test_each_focus_is_a_shot_and_each_element_a_channel():
    foci = [{"x": 120.0, "z": 250.0}, {"x": 300.0, "z": 200.0, "speed": 2500.0}]
    both = run(probe(focus=foci)).traces["main"]["p"]
    assert both.shape[::2] == (2, 5)
    np.testing.assert_allclose(both.coords["area"], 44)
    for shot, focus in enumerate(foci):
        np.testing.assert_array_equal(both[shot], traces(run(probe(focus=focus)))[1])


def test_elements_take_their_own_wavelets_and_can_be_exchanged():
    """Each shot fires one element, which is a full-matrix capture."""
    capture = probe(weights=np.eye(5)) | {"shots": {"count": 5}, "medium": {"vp": 2000.0}}
    found = np.asarray(run(capture).traces["main"]["p"])
    assert misfit(found, found.T) < 1e-4
    samples = exact.ricker(0.002 * np.arange(300))[:, None] * [0, 0, 0, 1, 0]
    wavelet = {"data": samples, "axes": ["time", "source"], "dt": 0.002}
    fourth = traces(run(probe(wavelet=wavelet) | {"medium": {"vp": 2000.0}}))[1]
    assert misfit(fourth, found[3]) < 1e-3


def test_a_matrix_array_steers_in_two_planes():
    face = {"center": dict.fromkeys("xyz", 100.0), "facing": {"x": 100.0, "y": 100.0, "z": 200.0}}
    array = face | {"kind": "matrix", "count": [3, 2], "pitch": [30.0, 40.0], "size": 20.0}
    scenario = {
        "grid": {"shape": dict.fromkeys("xyz", 21), "spacing": 10.0},
        "medium": WATER,
        "time": {"duration": 0.2},
        "sources": [{"array": array, "steer": [[30.0, 0.0], [0.0, -30.0]], "wavelet": RICKER}],
    }
    source = plan_of(scenario).sources[0]
    lags = (source.delays[:, :: source.delays.shape[1] // 6] - 0.15) * SPEED
    np.testing.assert_allclose(lags, [[0, 15, 30] * 2, [20] * 3 + [0] * 3], atol=1e-9)


@rough
def test_the_points_of_a_disc_have_areas_that_give_its_mean():
    disc = {"center": {"x": 203.0, "z": 152.0}, "diameter": 170.0, "facing": {"x": 0.0, "z": 0.0}}
    result = run(small(receivers=[{"disc": disc}, {"disc": disc, "average": True, "name": "mean"}]))
    areas = result.traces["main"]["p"].coords["area"][0]
    assert list(result.traces["main"]) == ["p"]
    assert areas.sum() == pytest.approx(170)
    assert misfit(traces(result)[1] @ areas / 170, traces(result, "mean")[1][:, 0]) < 1e-6


@pytest.mark.parametrize(
    ("array", "keys", "words"),
    [
        ({"size": 51.0}, {}, "the elements overlap"),
        ({"count": 9}, {}, "part of point 0, at x = -18"),
        ({"kind": "curved"}, {}, "radius go together"),
        ({"kind": "matrix"}, {}, "needs a grid with 3 axes"),
        ({"count": [2, 2]}, {}, "two counts"),
        ({"along": {"z": 1.0}}, {}, "not its normal"),
        ({}, {"steer": [[5.0, 5.0]]}, "only a matrix array"),
        ({}, {"steer": 90.0}, "sources.0.steer"),
        ({}, {"steer": 5.0, "focus": {"x": 1.0, "z": 2.0}}, "exclude each other"),
        ({}, {"weights": [1.0, 2.0]}, "2 values for 5 points"),
    ],
)
def test_a_faulty_array_is_refused(array, keys, words):
    scenario = probe(**keys)
    scenario["sources"][0]["array"] = scenario["sources"][0]["array"] | array
    assert words in refusal(scenario)


def test_an_override_replaces_the_keys_that_it_excludes():
    changes = {"sources.0.focus": [place([9, 99])], "receivers.0.at": place([9, 9])}
    assert run(probe(steer=[0.0, 5.0]), set=changes).traces["main"]["p"].shape[::2] == (1, 1)


def test_the_angles_must_be_as_many_as_the_shots():
    message = refusal(probe(steer=[0.0, 5.0]) | {"shots": {"count": 3}})
    assert "shots.count is 3, but sources.0.steer has 2 shots" in message
