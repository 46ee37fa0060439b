"""The kernels against plain NumPy, and the limits of stability."""

import math
import re

import exact
import numpy as np
import pytest
from support import frames, misfit, random_medium, refusal, rough, run, small, traces

import wavesim
from wavesim.physics.stencils import Stencil

pytestmark = rough  # most start from noise

FREE_RIGID, RIGID_FREE, PERIODIC = ("free", "rigid"), ("rigid", "free"), ("periodic", "periodic")


def box(shape, boundaries, order, spacings=None, seed=0):
    axes = ["z", "y", "x"][-len(shape) :] if len(shape) != 2 else ["z", "x"]
    rng = np.random.default_rng(seed)
    return {
        "grid": {
            "shape": dict(zip(axes, shape, strict=True)),
            "spacing": dict(zip(axes, spacings or [10.0] * len(shape), strict=True)),
            "order": order,
            "stencil": "taylor",
        },
        "medium": {"vp": {"data": rng.uniform(1500, 3000, shape), "axes": axes}},
        "boundary": {
            f"{axis}_{side}": condition
            for axis, pair in zip(axes, boundaries, strict=True)
            for side, condition in zip(("min", "max"), pair, strict=True)
        },
        "initial": {"p": {"data": rng.standard_normal(shape), "axes": axes}},
    }


@pytest.mark.parametrize(
    ("shape", "boundaries", "order"),
    [
        ((53,), [FREE_RIGID], 16),
        ((8,), [PERIODIC], 16),
        ((23, 37), [FREE_RIGID, PERIODIC], 2),
        ((19, 32), [PERIODIC, RIGID_FREE], 4),
        ((4, 5), [RIGID_FREE, FREE_RIGID], 6),
        ((211, 203), [RIGID_FREE, FREE_RIGID], 10),
        ((11, 13, 21), [FREE_RIGID, PERIODIC, RIGID_FREE], 8),
        ((30, 29, 43), [PERIODIC, RIGID_FREE, PERIODIC], 12),
        ((9, 10, 11), [RIGID_FREE, FREE_RIGID, FREE_RIGID], 14),
    ],
)
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
@pytest.mark.quick(2)
def test_random_fields_step_as_in_numpy(shape, boundaries, order, precision, tolerance, backend):
    spacings = [7.0, 12.0, 10.0][: len(shape)]
    scenario = box(shape, boundaries, order, spacings) | {
        "run": {"precision": precision},
        "time": {"steps": 25, "dt": 0.001},
        "snapshots": [{"every_steps": 25}],
    }
    p, vp = scenario["initial"]["p"]["data"], scenario["medium"]["vp"]["data"]
    expected = exact.leapfrog(p, vp, spacings, boundaries, order, 0.001, 25)
    assert misfit(frames(run(scenario, backend=backend))[-1], expected) < tolerance


@pytest.mark.parametrize("order", range(2, 17, 2))
@pytest.mark.quick(2)
def test_the_stability_limit_is_sharp(order):
    limit = 2 / np.sqrt(2 * abs(np.array(exact.second_difference(order))).sum()) * 10 / 2000
    scenario = box((24, 24), [("absorbing", "free"), ("rigid", "absorbing")], order)
    scenario |= {"medium": {"vp": 2000.0}, "snapshots": [{"every_steps": 100}]}
    message = refusal(scenario | {"time": {"steps": 2000, "dt": 1.01 * limit}})
    assert float(re.search(r"limit is (\S+) s", message)[1]) == pytest.approx(limit, rel=1e-4)
    field = frames(run(scenario | {"time": {"steps": 2000, "dt": 0.99 * limit}}))
    assert abs(field).max() < 2 * abs(field[0]).max()


@pytest.mark.parametrize(("shape", "courant"), [((9, 9), "0.5546"), ((9, 9, 9), "0.4528")])
def test_the_known_courant_numbers(shape, courant):
    scenario = box(shape, [PERIODIC] * len(shape), 8, [1.0] * len(shape))
    assert f"limit is {courant}" in refusal(
        scenario | {"medium": {"vp": 1.0}, "time": {"steps": 1, "dt": 1.0}}
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("radius", range(1, 9))
def test_rounded_weights_sum_to_exactly_zero(radius, dtype):
    weights = np.array(Stencil(2 * radius).rounded_second(np.dtype(dtype)))
    assert (weights.astype(dtype) == weights).all()
    assert math.fsum([weights[0], *(2 * weights[1:])]) == 0


@pytest.mark.parametrize("order", [4, 8, 16])
def test_a_rigid_box_does_not_grow_in_200000_steps(order, backend):
    scenario = box((32, 32), [("rigid", "rigid")] * 2, order)
    scenario |= {"time": {"steps": 200_000, "dt": 0.0015}, "snapshots": [{"every_steps": 2000}]}
    field = frames(run(scenario, backend=backend))
    waves = field.std(axis=(1, 2))
    assert waves[-20:].mean() == pytest.approx(waves[1:21].mean(), rel=0.03)
    assert abs(field.mean(axis=(1, 2))).max() < 1  # rounding lets the mean wander


def test_frame_zero_is_the_initial_field_and_a_trace_on_a_node_is_the_snapshot(backend):
    z, x = np.ogrid[:31, :41]
    pulse = np.exp(-((x - 3) ** 2 + (z - 15) ** 2) / 9).astype("f4")
    scenario = {
        "grid": {"shape": {"x": 41, "z": 31}, "spacing": 0.1},
        "medium": {"vp": 340.0},
        "initial": {"p": {"data": pulse, "axes": ["z", "x"]}},
        "time": {"steps": 300},
        "receivers": [{"at": [{"x": 0.3, "z": 1.4}, {"x": 4.0, "z": 3.0}]}],
        "snapshots": [{"every_steps": 1}],
    }
    result = run(scenario, backend=backend)
    np.testing.assert_array_equal(frames(result)[0], pulse)
    np.testing.assert_array_equal(traces(result)[1], frames(result)[:, [14, 30], [3, 40]])


def test_the_bits_do_not_depend_on_the_number_of_threads(monkeypatch):
    scenario = box((90, 45, 37), [("absorbing", "free"), PERIODIC, ("rigid", "absorbing")], 8)
    scenario |= {"time": {"steps": 20}, "snapshots": [{"every_steps": 20}]}
    results = []
    for threads in 1, 2, 7:
        monkeypatch.setattr("wavesim.backends.host.cores", lambda threads=threads: threads)
        results.append(frames(run(scenario)).tobytes())
    assert len(set(results)) == 1


def test_the_callers_floating_point_mode_is_restored():
    run(small())
    assert np.float32(1e-30) * np.float32(1e-10) > 0


def test_a_field_that_blows_up_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, backend):
    surge = {"kind": "gaussian", "frequency": 20.0, "delay": 0.4, "amplitude": 1e30}
    scenario = small(checkpoint={"every_steps": 20}, time={"steps": 5000, "dt": 0.002})
    scenario["sources"] = [{"at": {"x": 50.0, "z": 100.0}, "wavelet": surge, "weights": [1e8]}]
    scenario["sources"] *= 40
    with pytest.raises(
        wavesim.RunError, match=r"blew up between step \d+ and step (\d+)"
    ) as caught:
        run(scenario, tmp_path, backend=backend)
    good, bad = map(int, re.findall(r"step (\d+)", str(caught.value)))
    assert 100 < good < bad <= 240
    result = wavesim.open(tmp_path)
    assert result.steps_done == [good]
    assert np.isfinite(traces(result)[1][: good + 1]).all()
    assert max((tmp_path / "checkpoints").iterdir()).name.endswith(f"{good}.ckpt")


@rough
@pytest.mark.parametrize(
    ("equation", "shape"),
    [
        ("scalar", {"z": 33, "y": 29, "x": 53}),
        ("acoustic", {"x": 301}),
        ("elastic", {"z": 47, "x": 61}),
    ],
)
@pytest.mark.quick(1)
def test_the_sweep_for_large_grids_gives_the_same_bits(equation, shape, monkeypatch):
    scenario = {
        "grid": {"shape": shape, "spacing": 10.0},
        "medium": random_medium(equation, shape),
        "boundary": {"x_max": "free", "absorbing_cells": 6},
        "initial": {"p": random_medium("scalar", shape, seed=1)["vp"]},
        "time": {"steps": 30},
        "snapshots": [{"every_steps": 30, "fields": ["p"]}],
    }
    expected = frames(run(scenario))
    monkeypatch.setattr("wavesim.codegen.cpu._LARGE_CELLS", 0)
    monkeypatch.setattr("wavesim.codegen.cpu._CACHE_BYTES", 0)  # several tiles
    np.testing.assert_array_equal(frames(run(scenario)), expected)
