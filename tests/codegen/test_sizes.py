"""Grids at the limits of a GPU. Each test needs most of the card, so they run alone."""

import os

import numpy as np
import pytest
from support import RICKER, frames, misfit, resume, rough, run, traces

from wavesim.planning import make_plan

alone = pytest.mark.skipif("PYTEST_XDIST_WORKER" in os.environ, reason="fills the GPU; needs -n 0")
pytestmark = [pytest.mark.gpu, pytest.mark.slow, alone, rough]


def needs(gigabytes):
    import cupy

    cupy.get_default_memory_pool().free_all_blocks()
    if (free := cupy.cuda.runtime.memGetInfo()[0]) < gigabytes * 1e9:
        pytest.skip(f"needs {gigabytes} GB on the GPU")
    return free


def far_corner(axes, nodes):
    """The grid ends at the origin, and the waves do not reach its other end."""

    def point(*values):
        return dict(zip(axes, values, strict=False))

    near = {"window": {axis: [-400.0, 0.0] for axis in axes}}
    return {
        "grid": {"shape": dict.fromkeys(axes, nodes), "spacing": 10.0}
        | {"origin": dict.fromkeys(axes, -10.0 * (nodes - 1))},
        "medium": {"vp": 2000.0},
        "boundary": {"x_max": "free"},
        "time": {"steps": 200, "dt": 0.002},
        "sources": [{"at": point(-253.0, -300.0, -281.0), "wavelet": RICKER}],
        "receivers": [{"at": point(-30.0, -12.0, 0.0)}],
        "snapshots": [near | {"every_steps": 100}],
        "maps": [near | {"kind": "peak"}],
    }


@pytest.mark.parametrize(("axes", "nodes"), [("xyz", 1300), ("xz", 47_001)])
def test_over_two_to_the_31_cells_are_right_in_the_far_corner(axes, nodes):
    needs(48)
    assert nodes ** len(axes) > 2**31
    large, small = run(far_corner(axes, nodes), backend="cuda"), run(far_corner(axes, 121))
    assert misfit(traces(large)[1], traces(small)[1]) < 1e-5
    assert misfit(frames(large), frames(small)) < 1e-5
    assert misfit(large.maps["peak"]["p"][...], small.maps["peak"]["p"][...]) < 1e-5


def test_a_grid_that_fills_the_card_takes_snapshots_maps_and_checkpoints(tmp_path):
    """Something else holds all of the card but what the grid needs, and a third of a frame."""
    import cupy

    scenario = far_corner("xyz", 450) | {"snapshots": [{"times": [0.4]}], "maps": [{"kind": "rms"}]}
    scenario["initial"] = {"p": {"data": np.hanning(450), "axes": ["z"]}}
    whole = run(scenario, backend="cuda")
    held = make_plan(scenario, "cuda").memory.device
    other = cupy.cuda.Memory(needs(4) - held - 450**3 * 4 // 3)
    run(scenario, tmp_path, backend="cuda", stop_after=90)
    tight = resume(tmp_path, scenario, backend="cuda")
    del other
    np.testing.assert_array_equal(frames(tight), frames(whole))
    np.testing.assert_array_equal(tight.maps["rms"]["p"][...], whole.maps["rms"]["p"][...])
