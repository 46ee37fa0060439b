"""Elastic waves against analytical solutions."""

import exact
import numpy as np
import pytest
from scipy.integrate import cumulative_simpson
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq
from support import RICKER, frames, misfit, run, traces

ROCK = {"equation": "elastic", "vp": 3000.0, "vs": 1700.0, "rho": 2300.0}
SOURCE, OFFSETS = np.array([93.0, 84.0, 77.0]), np.array([[171.0, 96, 123], [-40.5, 180, 0]])


def published(data, name, t, delay):
    times, values = np.loadtxt(data / "traces" / name).T
    return np.where(t - delay >= times[0], CubicSpline(times, values)(t - delay), 0)


def test_the_published_force_in_a_full_space(data, backend, record_property):
    """The published z points up."""
    wavelet = {"kind": "ricker", "frequency": 18.0, "delay": 0.1}
    scenario = {
        "grid": {"shape": {"x": 121, "z": 121}, "spacing": 6.0},
        "medium": {"equation": "elastic", "rho": 2000.0, "vp": 3297.849, "vs": 2222.536},
        "time": {"duration": 0.7, "dt": 0.0002},
        "sources": [
            {"at": {"x": 100.0, "z": 620.0}, "wavelet": wavelet}
            | {"kind": "force", "direction": {"z": -1.0}}
        ],
        "receivers": [{"at": {"x": 600.0, "z": 120.0}, "fields": ["vx", "vz"]}],
    }
    result = run(scenario, backend=backend)
    for field, name, sign in ("vx", "Ux", 1), ("vz", "Uz", -1):
        t, speed = traces(result, field=field)
        moved = sign * cumulative_simpson(speed[:, 0].astype(float), x=t, initial=0)
        name = f"elastic_force/{name}_time_analytical_solution_elastic.dat"
        error = misfit(moved, published(data, name, t, 0.1))
        record_property(f"misfit of {field}", float(error))
        assert error < 0.005


@pytest.mark.parametrize(
    ("spacing", "dt", "tolerance"),
    [
        (5.0, None, 0.01),
        (2.5, None, 0.005),
        pytest.param(1.25, None, 0.005, marks=pytest.mark.slow),
        pytest.param(2.5, 1e-4, 0.005, marks=pytest.mark.slow),
    ],
)
def test_lambs_problem(spacing, dt, tolerance, data, backend, record_property):
    wavelet = {"kind": "ricker", "frequency": 14.5, "delay": 0.1}
    shape = {"x": round(1100 / spacing) + 1, "z": round(400 / spacing) + 1}
    scenario = {
        "grid": {"shape": shape, "spacing": spacing},
        "medium": {"equation": "elastic", "rho": 2200.0, "vp": 3200.0, "vs": 1847.5},
        "boundary": {"z_min": "free"},
        "time": {"duration": 0.9} | ({"dt": dt} if dt else {}),
        "sources": [
            {"at": {"x": 50.0, "z": 0.0}, "wavelet": wavelet}
            | {"kind": "force", "direction": {"z": 1.0}}
        ],
        "receivers": [{"at": {"x": 1040.0, "z": 0.0}, "fields": ["vx", "vz"]}],
    }
    result = run(scenario, backend=backend)
    for field, sign in ("vx", 1), ("vz", -1):
        t, speed = traces(result, field=field)
        expected = published(data, f"lamb/V{field[1]}_file_ascii_rec1", t, 0.1 + 1.4e-4)
        error = misfit(sign * speed[:, 0], expected)
        record_property(f"misfit of {field}", float(error))
        assert error < tolerance


def full_space(source, medium=ROCK, fields=("vx", "vy", "vz")):
    return {
        "grid": {"shape": {"x": 29, "y": 29, "z": 23}, "spacing": 10.0},
        "medium": medium,
        "boundary": {"absorbing_cells": 10},
        "time": {"duration": 0.45},
        "sources": [{"at": dict(zip("xyz", SOURCE, strict=True)), "wavelet": RICKER} | source],
        "receivers": [
            {"points": {"data": SOURCE + OFFSETS, "axes": ["x", "y", "z"]}, "fields": list(fields)}
        ],
    }


def worst_misfit(result, displacement):
    """`displacement` gives (component, frequency) for the frequencies and an offset."""
    t = traces(result, field="vx")[0]
    found = np.array([traces(result, field=f"v{axis}")[1] for axis in "xyz"])
    errors = []
    for number, offset in enumerate(OFFSETS):
        expected = [
            exact.by_frequency(
                lambda w, k=k, x=offset: 1j * w * displacement(w, x)[k], t, exact.ricker
            )
            for k in range(3)
        ]
        errors.append(misfit(found[..., number], np.array(expected)))
    return float(max(errors))


@pytest.mark.parametrize("lossy", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_force_against_the_stokes_solution(lossy, backend, record_property):
    medium = ROCK | ({"qp": 30.0, "qs": 15.0, "reference_frequency": 10.0} if lossy else {})
    force = {"kind": "force", "direction": {"x": 2.0, "y": -1.0, "z": 2.0}}

    def displacement(omega, offset):
        vp, vs = (
            exact.constant_q(omega, speed, q, 10.0) if lossy else speed
            for speed, q in ((3000.0, 30.0), (1700.0, 15.0))
        )
        return np.array([2, -1, 2]) / 3 @ exact.stokes(omega, offset, vp, vs, 2300.0)

    error = worst_misfit(run(full_space(force, medium), backend=backend), displacement)
    record_property("misfit", error)
    assert error < 0.01


def test_a_moment_against_the_stokes_solution(backend, record_property):
    tensor = np.array([[1.0, 0.4, -2.0], [0.4, 0.0, 0.7], [-2.0, 0.7, -0.3]]) * 1e15
    named = {"xyz"[i] + "xyz"[j]: tensor[i, j] for i in range(3) for j in range(i, 3)}

    def displacement(omega, offset):
        ahead, behind = (
            np.array(
                [exact.stokes(omega, offset + d * e, 3000.0, 1700.0, 2300.0) for e in np.eye(3)]
            )
            for d in (0.01, -0.01)
        )
        return -np.einsum("jk,kijw->iw", tensor, (ahead - behind) / 0.02)

    result = run(full_space({"kind": "moment", "tensor": named}), backend=backend)
    record_property("misfit", error := worst_misfit(result, displacement))
    assert error < 0.01


@pytest.mark.parametrize(
    ("tensor", "loud", "silent"), [({"xx": 1.0, "zz": 1.0}, "div", "curl"), (None, "curl", "div")]
)
def test_divergence_and_curl_tell_p_waves_from_s_waves(tensor, loud, silent):
    """An explosion makes no S wave, and a twist no P wave."""
    ring = [({"x": 300 + 20 * c, "z": 300 + 20 * s}, {"x": -s, "z": c}) for c, s in _CIRCLE]
    twist = [{"at": at, "kind": "force", "direction": direction} for at, direction in ring]
    explosion = [{"at": {"x": 300.0, "z": 300.0}, "kind": "moment", "tensor": tensor}]
    scenario = {
        "grid": {"shape": {"x": 81, "z": 61}, "spacing": 10.0},
        "medium": ROCK,
        "time": {"duration": 0.3},
        "sources": [part | {"wavelet": RICKER} for part in (explosion if tensor else twist)],
        "snapshots": [{"times": [0.27], "fields": ["div", "curl", "vx", "vz"]}],
    }
    found = {name: values[0, 0, :, 40:] for name, values in run(scenario).snapshots["main"].items()}
    assert abs(found[silent]).max() < 1e-3 * abs(found[loud]).max()
    (xz, xx), (zz, zx) = (np.gradient(found[name], 10.0, edge_order=2) for name in ("vx", "vz"))
    assert misfit(found[loud], xx + zz if tensor else xz - zx) < 0.1


_CIRCLE = [(np.cos(angle), np.sin(angle)) for angle in np.arange(12) * np.pi / 6]


@pytest.mark.parametrize(
    ("side", "order"), [("z_min", 4), ("z_max", 8), ("x_min", 16), ("x_max", 6), ("z_min", 10)]
)
@pytest.mark.quick(1)
def test_rayleigh_waves_have_their_speed_under_any_boundary(side, order, record_property):
    """A force that varies as a cosine rings a periodic half space, at 20 points a wavelength."""
    down, along = side[0], "xz".replace(side[0], "")
    surface = 0.0 if side.endswith("min") else 600.0
    places = np.arange(20) * 10.0
    wavelet = {"kind": "tone_burst", "frequency": 7.8, "cycles": 40.0}
    scenario = {
        "grid": {"shape": {down: 61, along: 20}, "spacing": 10.0, "order": order},
        "medium": ROCK,
        "boundary": {side: "free", f"{along}_min": "periodic", f"{along}_max": "periodic"},
        "time": {"duration": 16.0, "dt": 0.001},
        "sources": [
            {"at": [{down: surface, along: x} for x in places], "wavelet": wavelet}
            | {"kind": "force", "direction": {down: 1.0}, "weights": np.cos(np.pi * places / 100)}
        ],
        "receivers": [{"at": {down: surface, along: 0.0}, "fields": [f"v{down}"]}],
    }
    t, speed = (part[8000:] for part in traces(run(scenario), field=f"v{down}"))
    before = np.flatnonzero(np.diff(np.signbit(speed[:, 0])))
    zeros = t[before] - 0.001 * speed[before, 0] / np.diff(speed[:, 0])[before]
    omega = np.pi / np.polyfit(np.arange(len(zeros)), zeros, 1)[0]
    found = 2 / 0.001 * np.sin(omega * 0.001 / 2) * 100 / np.pi  # without the time step's error

    def traction(c):
        p, s = (1 - (c / ROCK[name]) ** 2 for name in ("vp", "vs"))
        return (1 + s) ** 2 - 4 * np.sqrt(p * s)

    error = abs(found / brentq(traction, 1000, 1699) - 1)
    record_property("speed error", float(error))
    assert error < 3e-4


@pytest.mark.parametrize("lossy", [False, True])
def test_a_thin_bar_carries_waves_at_the_speed_of_youngs_modulus(lossy):
    """All its long boundaries are free, and its edges lie on two of them."""
    q = 40.0 if lossy else np.inf
    end = {"center": {"x": 100.0, "y": 1.0, "z": 1.0}, "diameter": 1.0}
    scenario = {
        "grid": {"shape": {"x": 61, "y": 5, "z": 5}, "spacing": {"x": 10.0, "y": 0.5, "z": 0.5}},
        "medium": ROCK | ({"qp": q, "qs": q, "reference_frequency": 10.0} if lossy else {}),
        "boundary": {"default": "free", "x_min": "absorbing", "x_max": "absorbing"},
        "time": {"duration": 0.45},
        "sources": [
            {"disc": end | {"facing": {"x": 200.0, "y": 1.0, "z": 1.0}}, "wavelet": RICKER}
            | {"kind": "force", "direction": {"x": 1.0}}
        ],
        "receivers": [{"at": {"x": 500.0, "y": 0.0, "z": 2.0}, "fields": ["vx"]}],
    }
    with pytest.warns(UserWarning, match="5 nodes across a solid are too few"):
        t, speed = traces(run(scenario), field="vx")
    bar = 1700 * np.sqrt((3 * 3000**2 - 4 * 1700**2) / (3000**2 - 1700**2))

    def response(omega):
        c = exact.constant_q(omega, bar, q, 10.0)
        return np.exp(-1j * omega * 400 / c) / (2 * 2300 * c * 4)

    assert misfit(speed[:, 0], exact.by_frequency(response, t, exact.ricker)) < 0.01


def test_a_rigid_boundary_holds_a_solid_still_and_turns_a_shear_wave_over():
    scenario = {
        "grid": {"shape": {"x": 4, "z": 101}, "spacing": 5.0},
        "medium": ROCK,
        "boundary": {"default": "periodic", "z_min": "absorbing", "z_max": "rigid"},
        "time": {"duration": 0.7},
        "sources": [
            {"at": [{"x": x, "z": 100.0} for x in (0.0, 5.0, 10.0, 15.0)], "wavelet": RICKER}
            | {"kind": "force", "direction": {"x": 1.0}}
        ],
        "receivers": [{"at": {"x": 3.0, "z": 312.0}, "fields": ["vx"]}],
        "snapshots": [{"every": 0.05, "fields": ["vx"]}],
    }
    result = run(scenario)
    t, speed = traces(result, field="vx")
    expected = (exact.ricker(t - 212 / 1700) - exact.ricker(t - 588 / 1700)) / (2 * 2300 * 1700 * 5)
    assert misfit(speed[:, 0], expected) < 0.005
    assert not frames(result, field="vx")[:, -1].any()


@pytest.mark.parametrize(("spacing", "order"), [(5.0, 8), (3.0, 2)])
def test_a_thin_plate_agrees_with_a_finer_grid(spacing, order):
    """With a moment on its boundary, and slopes read there. At order 8 it has the fewest nodes."""

    def record(spacing, order):
        source = {"at": {"x": 90.0, "z": 0.0}, "kind": "moment", "tensor": {"zz": 1.0}}
        scenario = {
            "run": {"precision": "float64"},
            "grid": {"shape": {"x": round(420 / spacing), "z": round(60 / spacing) + 1}}
            | {"spacing": spacing, "order": order},
            "medium": ROCK,
            "boundary": {"default": "periodic", "z_min": "free", "z_max": "free"},
            "time": {"duration": 0.35, "dt": 0.0002},
            "accuracy": {"tolerance": 0.05},
            "sources": [source | {"wavelet": RICKER}],
            "receivers": [{"at": {"x": 240.0, "z": 0.0}, "fields": ["vz", "div", "curl"]}],
        }
        return [values[...] for values in run(scenario).traces["main"].values()]

    assert max(map(misfit, record(spacing, order), record(2.0, 8))) < 0.05
