"""Traces against analytical solutions, with no rescaling and the automatic time step."""

import exact
import numpy as np
import pytest
from support import RICKER, misfit, run, traces

SPEED = 2000.0
TOLERANCE = 0.005


def shot(source, receivers, size=400.0, spacing=10.0, duration=0.55, **tables):
    spacings = spacing if isinstance(spacing, dict) else dict.fromkeys(source, spacing)
    return {
        "grid": {"shape": {a: round(size / spacings[a]) + 1 for a in source}, "spacing": spacing},
        "medium": {"vp": SPEED},
        "time": {"duration": duration},
        "sources": [{"at": source, "wavelet": RICKER}],
        "receivers": [{"at": receivers}],
    } | tables


def misfits(result, images, receivers, record=None):
    """`images` lists the sign and position of the source and of its mirror images."""
    t, found = traces(result)
    errors = []
    for trace, receiver in zip(found.T, receivers, strict=True):
        expected = sum(
            sign
            * exact.point_source(
                len(at), t, np.linalg.norm([at[a] - receiver[a] for a in at]), SPEED
            )
            for sign, at in images
        )
        errors.append(misfit(trace, expected))
    if record:
        record("misfit", float(max(errors)))
    return max(errors)


def on(axes, **position):
    return {axis: position[axis] for axis in axes}


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("axes", ["x", "xz", "xyz"])
@pytest.mark.quick(2)
def test_free_space_with_points_off_the_grid(axes, precision, backend, record_property):
    source = on(axes, x=83.7, y=191.2, z=155.0)
    receivers = [on(axes, x=331.9, y=236.5, z=278.3), on(axes, x=205.0, y=95.0, z=42.5)]
    result = run(shot(source, receivers, run={"precision": precision}), backend=backend)
    assert result.traces["main"]["p"].dtype == precision
    assert misfits(result, [(1, source)], receivers, record_property) < 5e-4


@pytest.mark.parametrize(("condition", "sign"), [("free", -1), ("rigid", 1)])
@pytest.mark.parametrize(
    ("axes", "name"), [("x", "x_min"), ("xz", "z_min"), ("xz", "x_max"), ("xyz", "y_max")]
)
@pytest.mark.quick(2)
def test_image_solution(axes, name, condition, sign, backend, record_property):
    axis, wall = name[0], 0.0 if name.endswith("min") else 400.0

    def near(distance, **position):
        return on(axes, **position | {axis: abs(wall - distance)})

    source = near(23.3, x=123.0, y=181.0, z=147.0)
    receivers = [near(187.0, x=254.0, y=0, z=236.0), near(6.5, x=271.0, y=0, z=282.0)][: len(axes)]
    result = run(shot(source, receivers, boundary={name: condition}), backend=backend)
    images = [(1, source), (sign, source | {axis: 2 * wall - source[axis]})]
    assert misfits(result, images, receivers, record_property) < 5e-4


def test_points_on_a_rigid_boundary_and_in_its_corner_meet_their_images():
    source, receivers = {"x": 0.0, "z": 0.0}, [{"x": 250.0, "z": 0.0}, {"x": 3.0, "z": 204.0}]
    result = run(shot(source, receivers, boundary={"x_min": "rigid", "z_min": "rigid"}))
    assert misfits(result, [(4, source)], receivers) < TOLERANCE


def test_periodic_boundaries_repeat_the_source():
    source, receivers = {"x": 404.0, "z": 150.0}, [{"x": 13.0, "z": 260.0}]
    result = run(shot(source, receivers, boundary={"x_min": "periodic", "x_max": "periodic"}))
    images = [(1, source | {"x": 404.0 + 410.0 * n}) for n in range(-4, 4)]
    assert misfits(result, images, receivers) < TOLERANCE


@pytest.mark.parametrize("spacing", [10.0, 5.0, 2.5, {"x": 10.0, "z": 4.0}])
def test_the_amplitude_does_not_depend_on_the_grid(spacing):
    source, receivers = {"x": 83.7, "z": 155.0}, [{"x": 331.9, "z": 278.3}]
    result = run(shot(source, receivers, spacing=spacing))
    assert misfits(result, [(1, source)], receivers) < TOLERANCE


@pytest.mark.parametrize(
    "source", [(200.0, 200.0), (205.0, 205.0), (400.0, 400.0), (0.0, 195.0), (396.0, 2.0)]
)
def test_points_on_a_node_mid_cell_and_at_the_edge(source):
    source = dict(zip("xz", source, strict=True))
    receivers = [{"x": 100.0, "z": 100.0}, {"x": 300.0, "z": 400.0}, {"x": 1.5, "z": 335.0}]
    assert misfits(run(shot(source, receivers)), [(1, source)], receivers) < TOLERANCE


def test_two_sources_on_one_node_both_count():
    source, receivers = {"x": 200.0, "z": 200.0}, [{"x": 100.0, "z": 50.0}]
    sources = [{"at": [source, source], "wavelet": RICKER}, {"at": source, "wavelet": RICKER}]
    result = run(shot(source, receivers, sources=sources))
    assert misfits(result, [(3, source)], receivers) < TOLERANCE


def test_no_default_carries_a_physical_scale():
    def scaled(k):
        wavelet = {"kind": "ricker", "frequency": 10.0 / k}
        source = {"x": 83.7 * k, "z": 155.0 * k}
        scenario = shot(source, [{"x": 331.9 * k, "z": 278.3 * k}], 400 * k, 10 * k, 0.8 * k)
        return traces(run(scenario | {"sources": [{"at": source, "wavelet": wavelet}]}))

    (seismic_time, seismic), (ultrasound_time, ultrasound) = scaled(1), scaled(1e-5)
    np.testing.assert_allclose(ultrasound_time, 1e-5 * seismic_time)
    assert misfit(ultrasound, seismic) < 1e-5


def test_reflection_and_transmission_at_a_step_in_speed():
    fast, wall = 3000.0, 1001.0  # midway between two nodes
    scenario = shot({"x": 600.0}, [{"x": 400.0}, {"x": 1500.0}], 2000.0, 2.0, 0.9)
    scenario["medium"]["regions"] = [{"kind": "layer", "top": wall, "vp": fast}]
    t, found = traces(run(scenario))
    reflection = (fast - SPEED) / (fast + SPEED)

    def wave(distance):
        return exact.point_source(1, t, distance, SPEED)

    assert misfit(found[:, 0], wave(200) + reflection * wave(2 * wall - 1000)) < TOLERANCE
    assert (
        misfit(found[:, 1], (1 + reflection) * wave(wall - 600 + (1500 - wall) * SPEED / fast))
        < TOLERANCE
    )


def test_source_and_receiver_can_trade_places_in_a_random_medium():
    vp = np.random.default_rng(0).uniform(1800, 2600, (41, 41))
    tables = {"medium": {"vp": {"data": vp, "axes": ["z", "x"]}}, "run": {"precision": "float64"}}
    tables["boundary"] = {"default": "rigid", "z_min": "free"}
    a, b = {"x": 3.0, "z": 17.0}, {"x": 287.0, "z": 400.0}
    there, back = (traces(run(shot(s, [r], **tables)))[1] for s, r in ((a, b), (b, a)))
    assert misfit(there, back) < 1e-10


def test_the_published_2d_trace(data):
    """From SPECFEM2D: 20 wavelengths of travel, for a source of 4π times a 50 Hz Ricker."""
    time, expected = np.loadtxt(
        data / "traces/acoustic_q/pressure_time_analytical_solution_acoustic_800.dat", unpack=True
    )
    wavelet = {"kind": "ricker", "frequency": 50.0, "delay": 0.04, "amplitude": 4 * np.pi}
    scenario = {
        "grid": {"shape": {"x": 301, "z": 161}, "spacing": 3.0, "order": 12},
        "medium": {"vp": 2000.0},
        "time": {"duration": 0.56, "dt": 5e-5},
        "sources": [{"at": {"x": 50.0, "z": 240.0}, "wavelet": wavelet}],
        "receivers": [{"at": {"x": 850.0, "z": 240.0}}],
    }
    t, found = traces(run(scenario))
    assert misfit(found[:, 0], np.interp(t - 0.04, time, expected)) < TOLERANCE
