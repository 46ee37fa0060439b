"""The perfectly matched layer: its echo, and its stability."""

import exact
import numpy as np
import pytest
from support import RICKER, frames, misfit, rough, run, small, traces

from wavesim.physics import pml
from wavesim.physics.grid import Axis, Boundary
from wavesim.physics.stencils import Stencil


def echo(axes, spacing, receivers, backend="cpu", size=600.0, duration=0.75):
    """The largest difference from a grid too wide to echo, relative to each direct wave."""

    def record(margin):
        nodes = round((size + 2 * margin) / spacing) + 1
        scenario = {
            "grid": {
                "shape": dict.fromkeys(axes, nodes),
                "spacing": spacing,
                "origin": dict.fromkeys(axes, -margin),
            },
            "medium": {"vp": 2000.0},
            "time": {"duration": duration, "dt": spacing / 5000},
            "sources": [{"at": dict.fromkeys(axes, size / 2), "wavelet": RICKER}],
            "receivers": [{"at": receivers}],
        }
        return traces(run(scenario, backend=backend))[1]

    bounded, open_space = record(0), record(round(1000 * duration - 150, -2))
    return (abs(bounded - open_space).max(axis=0) / abs(open_space).max(axis=0)).max()


@pytest.mark.parametrize("spacing", [20.0, 10.0, 5.0, 2.5])
@pytest.mark.quick(1)
def test_echo_up_to_45_degrees(spacing, backend, record_property):
    """Receivers line two boundaries. The source sees the middle at 0° and the corners at 45°."""
    along = np.linspace(0, 600, 11)
    receivers = [{"x": x, "z": 0.0} for x in along] + [{"x": 600.0, "z": z} for z in along]
    worst = echo("xz", spacing, receivers, backend)
    record_property("echo", float(worst))
    assert worst < 1e-4


def test_echo_in_3d_from_boundaries_edges_and_a_corner(backend, record_property):
    receivers = [{"x": 0.0, "y": y, "z": z} for y in (0.0, 200.0, 400.0) for z in (200.0, 400.0)]
    worst = echo("xyz", 20.0, receivers, backend, size=400.0, duration=0.6)
    record_property("echo", float(worst))
    assert worst < 1e-4


def test_a_pulse_with_a_mean_leaves_a_line():
    x = np.arange(201.0)
    scenario = {
        "run": {"precision": "float64"},
        "grid": {"shape": {"x": 201}, "spacing": 1.0},
        "medium": {"vp": 1.0},
        "initial": {"p": np.exp(-(((x - 100) / 5) ** 2))},
        "time": {"duration": 2000.0},
        "snapshots": [{"every": 100.0, "start": 200.0}],
    }
    assert abs(frames(run(scenario))).max() < 1e-4
    with pytest.warns(UserWarning, match="in 1D, float32 may let the field drift by 0.2%"):
        single = run(scenario, set=["run.precision=float32"])
    assert abs(frames(single)).max() < 0.002


def test_rounding_errors_do_not_build_up_after_a_shot_has_left():
    scenario = small(boundary={}, time={"steps": 200_000, "dt": 0.001}, receivers=[])
    scenario["snapshots"] = [{"times": [0.25, 20.0, 50.0, 100.0, 150.0, 200.0]}]
    shot, *late = abs(frames(run(scenario))).max(axis=(1, 2))
    assert max(late) < 1e-5 * shot


def test_a_layer_that_runs_into_the_boundary_is_absorbed_too():
    def record(margin):
        scenario = {
            "grid": {"shape": {"x": 61 + margin, "z": 61}, "spacing": 10.0},
            "medium": {"vp": 1500.0, "regions": [{"kind": "layer", "top": 300.0, "vp": 4000.0}]},
            "time": {"duration": 0.9, "dt": 0.001},
            "sources": [{"at": {"x": 350.0, "z": 250.0}, "wavelet": RICKER}],
            "receivers": [{"at": [{"x": 600.0, "z": z} for z in (200.0, 300.0, 400.0)]}],
        }
        return traces(run(scenario))[1]

    assert misfit(record(0), record(200)) < 1e-4


@rough
@pytest.mark.parametrize("cells", [3, 6, 20])
@pytest.mark.quick(2)
def test_layers_in_a_thin_boundary_do_not_grow_in_200000_steps(cells, backend):
    rng = np.random.default_rng(1)
    scenario = {
        "grid": {"shape": {"x": 36, "z": 30}, "spacing": 10.0},
        "medium": {"vp": {"data": np.repeat([1500.0, 4500, 340, 3000, 2000], 6), "axes": ["z"]}},
        "boundary": {"z_min": "free", "absorbing_cells": cells},
        "initial": {"p": {"data": rng.random((30, 36)), "axes": ["z", "x"]}},
        "time": {"steps": 200_000, "dt": 0.0012},
        "snapshots": [{"every_steps": 1000}],
    }
    level = np.sqrt(np.mean(frames(run(scenario, backend=backend)) ** 2, axis=(1, 2)))
    assert level[-20:].mean() < level[90:110].mean() < level[0]


@pytest.mark.parametrize("order", [2, 8, 16])
@pytest.mark.parametrize("cells", [2, 3, 5, 10, 20, 40])
def test_no_mode_of_a_step_grows(cells, order):
    """Over speeds down to a twentieth of the top one, and waves that run along the layer."""
    axis = Axis("x", 12, 1.0, 0.0, (Boundary("absorbing", cells),) * 2)
    n, radius, dt = axis.cells, order // 2, 0.35
    profile = pml.profiles(axis, 1.0, dt)[0, :, :, None]
    second = sum(w * np.eye(n, k=k - radius) for k, w in enumerate(exact.second_difference(order)))
    first = sum(
        w * (np.eye(n, k=k) - np.eye(n, k=-k))
        for k, w in enumerate(Stencil(order).centred_first, 1)
    )
    p, before, *memories = np.split(np.eye(5 * n), 5)
    value, kept = second @ p, []
    for memory, row in zip(memories, (pml.GRADIENT_GAIN, pml.GAIN, pml.GAIN), strict=True):
        driven = profile[row] * (first @ p if row == pml.GRADIENT_GAIN else value)
        kept.append(profile[pml.DECAY] * (memory + driven) + driven)
        value = value + memory + driven
    for speed, along in [(1, 0), (1, 0.03), (0.3, 0), (0.05, 0), (0.05, 0.3)]:
        step = np.vstack([2 * p - before + (speed * dt) ** 2 * (value - along**2 * p), p, *kept])
        assert abs(np.linalg.eigvals(step)).max() < 1 + 1e-9
