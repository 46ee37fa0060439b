"""With `shots.aperture`, a shot is stepped only on the model near its points."""

import numpy as np
import pytest
from support import RICKER, misfit, refusal, resume, rough, run, same_bytes

import wavesim
from wavesim.planning import make_plan

X = 10.0 * np.arange(601)
HILLS = {"kind": "layer", "bottom": {"data": 40 + 15 * np.sin(X / 130), "axes": ["x"]}}
SPEED = {"data": 2000 + 200 * np.sin(X / 300) + 6 * np.arange(41)[:, None], "axes": ["z", "x"]}
MEDIA = {
    "scalar": {"vp": SPEED, "regions": [HILLS | {"vp": 1700.0}]},
    "lossy": {"equation": "acoustic", "vp": SPEED, "rho": 1800.0, "qp": 50.0},
    "land": {"equation": "elastic", "vp": 3200.0, "vs": SPEED, "rho": 2200.0}
    | {"regions": [HILLS | {"void": True}]},
}


def line(medium="scalar", aperture=650.0, **tables):
    """Whatever lies beyond the aperture echoes too late to be heard."""
    spread = {"from": {"x": 305.0, "z": 95.0}, "to": {"x": 505.0, "z": 95.0}, "count": 5}
    return {
        "grid": {"shape": {"x": 601, "z": 41}, "spacing": 10.0},
        "medium": MEDIA[medium],
        "boundary": {"x_min": "rigid"},
        "time": {"duration": 0.4},
        "sources": [{"at": {"x": 203.0, "z": 101.0}, "wavelet": RICKER}],
        "receivers": [{"line": spread, "moves": True, "every": 0.004}],
        "shots": {"count": 4, "shift": {"x": 1800.0}}
        | ({"aperture": {"x": aperture}} if aperture else {}),
    } | tables


@rough
@pytest.mark.parametrize("corrected", [True, False])
@pytest.mark.parametrize("medium", MEDIA)
@pytest.mark.quick(1)
def test_the_outputs_are_those_of_the_whole_grid(medium, corrected, backend):
    tables = {
        "time": {"duration": 0.4, "dispersion_correction": corrected},
        "snapshots": [{"times": [0.25], "stride": 3}],
        "maps": [{"kind": "peak", "window": {"x": [1900.0, 2300.0], "z": 150.0}}],
    }
    found, whole = (run(line(medium, a, **tables), backend=backend) for a in (650.0, None))
    for kind, name in ("traces", "main"), ("snapshots", "main"), ("maps", "peak"):
        ours, theirs = (getattr(result, kind)[name]["p"][...] for result in (found, whole))
        assert misfit(ours, theirs) < 1e-3, kind
    assert make_plan(line(medium), "cpu").cells < 0.45 * make_plan(line(medium, None), "cpu").cells


@rough
def test_a_reflector_beyond_the_aperture_is_not_heard():
    wall = {"kind": "box", "bounds": {"x": [900.0, 6000.0]}, "vp": 4000.0}
    scenario = line(medium="scalar", time={"duration": 1.0}) | {
        "medium": {"vp": 2000.0, "regions": [wall]},
        "boundary": {},
    }
    late = [
        abs(run(scenario | {"shots": {"aperture": {"x": a}}}).traces["main"]["p"][0, 150:]).max()
        for a in (250.0, 600.0)
    ]
    assert late[0] < 0.02 * late[1]


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.quick(1)
def test_batches_stops_and_a_simulation_change_no_byte(batch, tmp_path, backend, monkeypatch):
    scenario = line(time={"duration": 0.4, "dispersion_correction": True})
    scenario["shots"] = {"count": 30, "shift": {"x": 27.0}, "aperture": {"x": 650.0}}
    whole = run(scenario, tmp_path / "whole", backend=backend)
    monkeypatch.setattr("wavesim.solver.plan.PlanOptions.batch_size", lambda *_: batch)
    run(scenario, tmp_path / "parts", backend=backend, stop_after=50)
    resume(tmp_path / "parts", scenario, backend=backend)
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")
    simulation = wavesim.Simulation(scenario, backend, shot=29)
    simulation.run()
    np.testing.assert_array_equal(
        simulation.result().traces["main"]["p"][29], whole.traces["main"]["p"][29]
    )
    assert simulation.field("p").shape == (41, 601) and not simulation.field("p")[:, 300:].any()


def test_mistakes_in_an_aperture():
    assert "no y axis" in refusal(line(), set={"shots.aperture": {"y": 100.0}})
    assert "that axis is periodic" in refusal(
        line(boundary={"default": "periodic"}, medium="lossy")
    )
