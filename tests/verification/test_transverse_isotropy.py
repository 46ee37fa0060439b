"""Acoustic VTI and TTI: against sums of plane waves, the elastic equation, and image sources."""

import exact
import numpy as np
import pytest
from exact_anisotropy import SHALE, of_fluid
from geometry_cases import grid, place, plan_of, record, turned
from support import (
    RICKER,
    energies,
    frames,
    misfit,
    refusal,
    rough,
    run,
    small,
    traces,
)

import wavesim

slow = pytest.mark.slow
FLUID = {key: SHALE[key] for key in ("vp", "rho", "epsilon", "delta")}
TILTED = FLUID | {"tilt": 35.0}
ISOTROPIC = {"epsilon": 0.0, "delta": 0.0}


def around(count, distance):
    directions = np.abs(np.random.default_rng(1).standard_normal((6, count)))
    directions[::2, 0] *= -1
    return distance * directions / np.linalg.norm(directions, axis=1)[:, None]


def acoustic(fluid, source, low, high, spacing, force=None):
    kind = {"kind": "force", "direction": place(force)} if force else {}
    return {
        "grid": grid(low, high, spacing),
        "medium": {"equation": "acoustic"} | fluid,
        "sources": [{"at": place(source), "wavelet": RICKER} | kind],
    }


@pytest.mark.parametrize(
    ("fluid", "axes", "force"),
    [
        (FLUID, "xz", None),
        (TILTED, "xz", None),
        (FLUID, "xz", [0.6, 0.8]),
        pytest.param(TILTED, "xz", [0.0, 1.0], marks=slow),
        pytest.param(FLUID | {"tilt": 90.0, "delta": -0.05}, "xz", None, marks=slow),
        pytest.param(FLUID, "xyz", None, marks=slow),
        pytest.param(TILTED | {"azimuth": 50.0}, "xyz", None, marks=slow),
    ],
)
def test_a_source_emits_the_p_wave_and_no_shear_artefact(
    fluid, axes, force, backend, record_property
):
    """Without the second source, the artefact is three to six times as high as the P wave."""
    count = len(axes)
    distance, source = (1800.0 if count == 2 else 900.0), np.array([3.0, 7, 5][:count])
    offsets, reach = around(count, distance), [1.1 * distance] * count
    scenario = acoustic(fluid, source, np.negative(reach), reach, 28.0, force)
    scenario["boundary"] = {"absorbing_cells": 20 if count == 2 else 6}
    scenario["receivers"] = [{"at": list(map(place, source + offsets)), "every": 0.008}]
    scenario["snapshots"] = [{"times": [0.15 + 0.8 * distance / 3000]}]
    result = run(scenario | {"time": {"duration": 0.3 + distance / 3000}}, backend=backend)
    t, found = traces(result)
    expected = of_fluid(fluid, axes, offsets, t[t > 0.29], force)
    record_property("misfit", error := misfit(found[t > 0.29], expected))
    coordinates = result.snapshots["main"]["p"].coords
    radius = np.sqrt(sum(x**2 for x in np.ix_(*(coordinates[a] for a in axes[::-1]))))
    frame = np.abs(frames(result)[0])
    record_property("artefact", artefact := frame[radius < 0.3 * distance].max() / frame.max())
    assert error < 0.01
    assert artefact < 0.03


WATER = {"kind": "layer", "bottom": 0.0, "vp": 1500.0, "rho": 1000.0} | ISOTROPIC
SLOW_CORNER = {"kind": "box", "bounds": {"x": [1250.0, 1400.0], "z": [1250.0, 1400.0]}, "vp": 900.0}


@rough
@pytest.mark.parametrize(
    ("keys", "depth", "force", "remedy"),
    [
        ({"tilt": 30.0}, 20.0, None, "taper"),
        ({"regions": [SLOW_CORNER]}, 20.0, None, "cancel"),
        pytest.param({"regions": [WATER]}, 10.0, None, "taper", marks=slow),
        pytest.param(
            {"regions": [{"kind": "layer", "bottom": 0.0, "void": True}]},
            0.0,
            [0.0, 1.0],
            "taper",
            marks=slow,
        ),
    ],
)
def test_a_shallow_source_emits_no_artefact(keys, depth, force, remedy, backend, record_property):
    is_covered = keys.get("regions", [SLOW_CORNER]) != [SLOW_CORNER]
    scenario = acoustic(
        FLUID | keys, [0, depth], (-1400, -200 * is_covered), (1400, 1400), 20.0, force
    )
    scenario |= {"time": {"duration": 0.52}, "snapshots": [{"times": [0.52]}]}
    scenario["boundary"] = {"z_min": "absorbing" if is_covered else "free"}
    assert plan_of(scenario).choices["shear_artefact"] == remedy
    p = run(scenario, backend=backend).snapshots["main"]["p"]
    frame, (z, x) = np.abs(np.nan_to_num(p[0, 0])), np.ix_(p.coords["z"], p.coords["x"])
    artefact = frame[(np.hypot(x, z) < 400) & (z > 0)].max() / frame.max()
    record_property("artefact", artefact)
    assert artefact < 0.04


def test_an_elliptic_zone_makes_oblique_waves_only_a_little_early(record_property):
    offsets, peaks = 1500 * np.array([[0, 1], [0.6, 0.8], [0.8, 0.6], [1, 0]]), []
    for remedy in "cancel", "taper":
        fluid = FLUID | {"shear_artefact": remedy}
        t, p = record(
            acoustic(fluid, [0, 0], [-500, -500], [1600, 1600], 25.0), offsets, ["p"], 0.9
        )
        fine = np.fft.irfft(np.fft.rfft(p[..., 0], axis=0), 100 * len(t), axis=0)
        peaks.append(10 * fine.argmax(axis=0) * t[1] / 100)
    record_property("periods", lead := np.abs(peaks[0] - peaks[1]).max())
    assert lead < 0.03


@rough
@pytest.mark.parametrize("tilt", [0.0, pytest.param(35.0, marks=slow)])
def test_p_waves_arrive_when_the_elastic_ones_do(tilt, record_property):
    angles = np.radians(np.arange(0, 91, 15))
    offsets, peaks = 2400 * np.c_[np.sin(angles), np.cos(angles)], []
    for medium in FLUID, SHALE | {"equation": "elastic"}:
        scenario = acoustic(medium | {"tilt": tilt}, [0, 0], [-100, -100], [2500, 2500], 20.0)
        t, p = record(scenario, offsets, ["p"], 1.1)
        fine = np.fft.irfft(np.fft.rfft(p[..., 0], axis=0), 100 * len(t), axis=0)
        peaks.append(fine.argmax(axis=0) * t[1] / 100 - 0.15)
    record_property("error", error := np.abs(peaks[0] / peaks[1] - 1).max())
    assert error < 0.002


@rough
@pytest.mark.parametrize(
    ("kind", "tilt", "slope"),
    [
        ("free", 30.0, None),
        ("rigid", 0.0, None),
        ("void", 30.0, 12.0),
        pytest.param("rigid", 30.0, None, marks=slow),
        pytest.param("void", 0.0, 20.0, marks=slow),
        pytest.param("rigid", 0.0, 20.0, marks=slow),
        pytest.param("rigid", -50.0, 12.0, marks=slow),
        pytest.param("air", 30.0, 12.0, marks=slow),
    ],
)
@pytest.mark.quick(1)
def test_a_surface_of_an_elliptic_fluid_has_an_image_source(kind, tilt, slope, record_property):
    """Shrinking the coordinates across the axis makes the fluid isotropic."""
    n, ratio = np.array([np.sin(np.radians(tilt)), np.cos(np.radians(tilt))]), np.sqrt(1.4)
    shrink = np.outer(n, n) + (np.eye(2) - np.outer(n, n)) / ratio
    along, down = turned(slope or 0).T
    source = 150 * along + 310 * down
    receivers = np.array([x * along + z * down for x, z in [(-300, 200), (700, 90), (500, 600)]])
    fluid = FLUID | {"epsilon": 0.2, "delta": 0.2, "tilt": tilt}
    scenario = acoustic(fluid, source, (-800, -400 * bool(slope)), (1200, 1000), 15.0)
    if slope:
        air = {"vp": 343.0, "rho": 1.2} | ISOTROPIC
        body = {"kind": "layer", "bottom": 0.0, "dip": {"x": slope}}
        scenario["medium"]["regions"] = [body | (air if kind == "air" else {kind: True})]
    else:
        scenario["boundary"] = {"z_min": kind}
    t, found = record(scenario, receivers, ["p"], 0.62)
    tangent, start = shrink @ along / np.linalg.norm(shrink @ along), shrink @ source
    images = (1, start), (1 if kind == "rigid" else -1, 2 * (start @ tangent) * tangent - start)
    expected = [
        sum(
            sign * exact.point_source(2, t, np.linalg.norm(shrink @ r - image), 3000.0) / ratio
            for sign, image in images
        )
        for r in receivers
    ]
    worst = max(misfit(found[:, k, 0], p) for k, p in enumerate(expected))
    record_property("misfit", worst)
    assert worst < 0.03


@rough
@pytest.mark.parametrize("losses", [{}, pytest.param({"qp": 30.0}, marks=slow)])
def test_a_bed_under_water_gives_the_same_waves_if_all_is_turned(losses, record_property):
    def pressures(angle):
        along, down = turned(angle).T
        points = [
            x * along + z * down for x, z in [(0, -250), (-300, -150), (400, -90), (200, 400)]
        ]
        bed = {"kind": "layer", "top": 0.0, "dip": {"x": angle}} | FLUID | losses
        water = {"vp": 2000.0, "rho": 1500.0, "tilt": -angle, "regions": [bed]}
        water["shear_artefact"] = "keep"  # the source lies in the water
        scenario = acoustic(water, points[0], (-900, -700), (900, 800), 12.0)
        return record(scenario, points[1:], ["p"], 0.6)[1][..., 0].T

    worst = max(map(misfit, pressures(24.0), pressures(0.0)))
    record_property("misfit", worst)
    assert worst < 0.03


@rough
@pytest.mark.parametrize("keys", [{"epsilon": 0.0}, {"epsilon": 1e-7, "tilt": 33.0, "qp": 30.0}])
@pytest.mark.quick(1)
def test_without_anisotropy_it_is_the_acoustic_equation(keys):
    fluid = {"equation": "acoustic", "vp": {"value": 2000.0, "gradient": {"z": 1.0}}, "rho": 900.0}
    fluid |= {key: keys[key] for key in keys.keys() & {"qp"}}
    tables = {"boundary": {"z_min": "free", "layer": "pml"}}
    plain, other = (traces(run(small(medium=fluid | k, **tables)))[1] for k in ({}, keys))
    assert misfit(other, plain) < 2e-5


@pytest.mark.parametrize("tilt", [0.0, 90.0])
@pytest.mark.parametrize("axis", ["x", "z"])
def test_a_plane_wave_has_its_impedance_intensity_and_decay(axis, tilt):
    """A force of 2 Pa sends a traction of 1 Pa each way."""
    speed = 3000 * (1 if (axis == "z") == (tilt == 0) else np.sqrt(1.5))
    span, wavelet = (
        {"start": 1.5, "stop": 1.8},
        {"kind": "sine", "frequency": 10.0, "amplitude": 2.0},
    )
    force = {"kind": "force", "direction": {axis: 1.0}, "wavelet": wavelet}
    scenario = {
        "grid": {"shape": {axis: 121}, "spacing": 25.0},
        "medium": {"equation": "acoustic", "tilt": tilt, "qp": 50.0} | FLUID,
        "time": {"duration": 1.9},
        "sources": [force | {"at": {axis: 0.0}}],
        "maps": [
            {"kind": "intensity"} | span,
            {"kind": "heating"} | span,
            {"kind": "rms", "fields": [f"v{axis}"]} | span,
        ],
    }
    maps, decay = run(scenario).maps, 2 * np.pi * 10 / (50 * speed)
    intensity = np.exp(-decay * 25 * np.arange(20, 121)) / (2 * 2400 * speed)
    np.testing.assert_allclose(maps["intensity"]["intensity"][0][20:], intensity, rtol=0.02)
    np.testing.assert_allclose(maps["heating"]["heating"][0][20:], decay * intensity, rtol=0.03)
    velocity = np.sqrt(intensity / (2400 * speed))
    np.testing.assert_allclose(maps["rms"][f"v{axis}"][0][20:], velocity, rtol=0.02)


def test_an_upright_fluid_has_lateral_velocities_only_if_the_scenario_uses_one():
    scenario = small(medium={"equation": "acoustic"} | FLUID, time={"steps": 300, "dt": 0.001})
    with pytest.raises(ValueError, match="vz"):
        wavesim.Simulation(scenario, "cpu").field("vx")
    lateral = scenario | {"maps": [{"kind": "peak", "fields": ["vx"]}]}
    assert [len(plan_of(s).program.scheme.stages) for s in (scenario, lateral)] == [2, 3]
    assert misfit(traces(run(lateral))[1], traces(run(scenario))[1]) < 1e-5


@rough
@pytest.mark.parametrize("side", ["periodic", "absorbing"])
@pytest.mark.parametrize("steps", [2000, pytest.param(100_000, marks=slow)])
def test_noise_stays_bounded_where_every_node_has_its_own_axis(
    side, steps, backend, record_property
):
    rng = np.random.default_rng(0)

    def model(low, high):
        return {"data": rng.uniform(low, high, (36, 40)), "axes": ["z", "x"]}

    medium = {"vp": model(2500, 3000), "rho": model(1000, 3000), "tilt": model(-90, 90)}
    scenario = {
        "grid": {"shape": {"x": 40, "z": 36}, "spacing": 10.0},
        "medium": medium
        | {"equation": "acoustic", "epsilon": model(0.2, 0.4), "delta": model(-0.2, 0.2)},
        "boundary": {"default": side},
        "initial": {"p": model(-1, 1)},
        "time": {"steps": 1},
    }
    found = energies(scenario, steps, 20, backend) / energies(scenario, 20, 1, backend)
    record_property("left", found[-1])
    low, high = (0.8, 1.2) if side == "periodic" else (0, 0.05)
    assert low < found[-1] < high
    assert found.max() < 1.2


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"delta": 0.3}, ["medium.delta is 0.3 at", "exceeds epsilon", '"elastic"']),
        (
            {"regions": [{"kind": "layer", "top": 195.0, "epsilon": 0.05}]},
            ["medium.delta is 0.08 at x = 0, z = 200", "exceeds epsilon"],
        ),
        ({"delta": -0.6}, ["medium.delta is -0.6", "above -0.5"]),
        ({"tilt": 20.0, "azimuth": 45.0}, ["medium.tilt", "an axis that the grid lacks"]),
        (
            {"equation": "scalar", "rho": None},
            ['use epsilon; remove it, or set equation = "acoustic"'],
        ),
    ],
)
def test_a_fluid_that_cannot_be_is_refused(keys, words):
    medium = {"equation": "acoustic"} | FLUID | keys
    message = refusal(small(medium={k: v for k, v in medium.items() if v is not None}))
    assert all(word in message for word in words), message
