"""Maps against the same sums over stored snapshots."""

import numpy as np
import pytest
from support import misfit, refusal, resume, rough, run, same_bytes, small
from systems import noise, stable

FREQUENCIES = [0.0, 7.5, 12.0, 31.0, 100.0]
KINDS = [{"kind": "peak"}, {"kind": "rms"}, {"kind": "spectrum", "frequencies": FREQUENCIES}]


def check(scenario, area, field, backend, tolerance):
    result = run(
        scenario | {"maps": [k | area for k in KINDS], "snapshots": [{"every_steps": 1} | area]},
        backend=backend,
    )
    movie = result.snapshots["main"][field]
    values, t = movie[...].astype(complex), movie.coords["time"]
    peak = abs(values).max(axis=1)
    if "start" in area:  # a mean leaves out that end
        values, t = values[:, 1:], t[1:]
    phases = np.exp(-2j * np.pi * np.outer(FREQUENCIES, t))
    expected = {
        "peak": peak,
        "rms": np.sqrt(np.mean(abs(values) ** 2, axis=1)),
        "spectrum": 2 / len(t) * np.einsum("ft,st...->sf...", phases, values),
    }
    for kind, wanted in expected.items():
        found = result.maps[kind][field]
        assert found.shape == wanted.shape
        assert found.dims == ("shot", *["frequency"] * (kind == "spectrum"), *movie.dims[2:])
        assert misfit(found[...], wanted) < tolerance
        for dim in "shot", *movie.dims[2:]:
            np.testing.assert_array_equal(found.coords[dim], movie.coords[dim])
    assert result.maps["spectrum"][field].coords["frequency"].tolist() == FREQUENCIES


@rough
@pytest.mark.parametrize(
    "area",
    [
        {},
        {"stride": 3, "window": {"x": [35.0, 330.0]}, "start": 0.1, "stop": 0.62, "shots": [1]},
        {"window": {"z": 100.0}, "stop": 0.0},
    ],
)
def test_grid_maps(area, backend):
    initial = {"p": {"data": noise((31, 41), "f4") / 100, "axes": ["z", "x"]}}
    scenario = small(
        initial=initial, shots={"count": 2, "shift": {"x": 30.0}}, time={"steps": 600, "dt": 0.002}
    )
    check(scenario, area, "p", backend, 2e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("time_block", [1, 16])
@pytest.mark.parametrize(
    "area",
    [{}, {"stride": 2, "window": {"x": [1, 5]}, "start": 0.021, "stop": 0.09, "shots": [2, 0]}],
)
def test_matrix_maps(dtype, time_block, area, backend):
    operator = {
        "form": "step",
        "A": stable(42, dtype),
        "time_block": time_block,
        "shape": {"x": 7, "z": 6},
        "axes": ["x", "z"],
    }
    initial = {"state": {"data": noise((3, 42), dtype), "axes": ["shot", "index"]}}
    scenario = {"operator": operator, "initial": initial, "time": {"steps": 100, "dt": 0.001}}
    check(scenario, area, "state", backend, 1e-6 if dtype in ("f4", "c8") else 1e-13)


def test_maps_survive_a_stop_and_a_lengthening(tmp_path, backend):
    scenario = small(maps=KINDS, snapshots=[], receivers=[])
    run(scenario, tmp_path / "whole", backend=backend)
    run(scenario, tmp_path / "broken", backend=backend, set=["time.steps=120"], stop_after=73)
    resume(tmp_path / "broken", backend=backend)
    resume(tmp_path / "broken", backend=backend, steps=200)
    assert same_bytes(tmp_path / "whole", tmp_path / "broken")


def test_the_spectrum_of_a_steady_tone_is_its_amplitude():
    scenario = {
        "run": {"precision": "float64"},
        "grid": {"shape": {"x": 101}, "spacing": 2.0},
        "medium": {"vp": 2000.0},
        "time": {"duration": 1.0, "dt": 2e-4},
        "sources": [{"at": {"x": 100.0}, "wavelet": {"kind": "sine", "frequency": 20.0}}],
        "maps": [{"kind": "spectrum", "frequencies": [20.0], "start": 0.5, "window": {"x": 130.0}}],
    }
    omega = 2 * np.pi * 20
    expected = -2000 / (2 * omega) * np.exp(-1j * omega * 30 / 2000)
    assert run(scenario).maps["spectrum"]["p"][0, 0, 0] == pytest.approx(expected, rel=1e-3)


def test_mistakes_in_maps():
    assert "give both or neither" in refusal(small(maps=[{"kind": "spectrum"}]))
    assert "only up to 250 Hz" in refusal(
        small(maps=[{"kind": "spectrum", "frequencies": [300.0]}]),
        set=["time.dispersion_correction=false"],
    )
    assert '"peak" is taken' in refusal(small(maps=[{"kind": "peak"}] * 2))


@rough
@pytest.mark.parametrize("steps_per_period", [20, 53.7, None])
@pytest.mark.parametrize("span", [(96e-6, 100e-6), (91.37e-6, 97.37e-6)])
def test_a_steady_plane_wave_has_no_ripple_over_whole_periods(steps_per_period, span, backend):
    frequency, disc = 5e5, {"center": {"z": 0.003}, "diameter": 1.0, "facing": {"z": 1.0}}
    area = {"start": span[0], "stop": span[1], "window": {"z": [0.01, 0.045]}}
    dt = {"dt": 1 / (frequency * steps_per_period)} if steps_per_period else {}
    scenario = {
        "grid": {"shape": {"z": 201}, "spacing": 2.5e-4},
        "medium": {"equation": "acoustic", "vp": 1500.0, "rho": 1000.0},
        "time": {"duration": 100e-6} | dt,
        "sources": [{"disc": disc, "wavelet": {"kind": "sine", "frequency": frequency}}],
        "maps": [area | {"kind": "spectrum", "frequencies": [frequency]}, area | {"kind": "rms"}],
    }
    maps = run(scenario, backend=backend).maps
    amplitude, rms = (abs(maps[kind]["p"][...]) for kind in ("spectrum", "rms"))
    assert np.ptp(amplitude) < 1e-3 and amplitude.mean() == pytest.approx(1, abs=0.015)
    if steps_per_period == 20:
        np.testing.assert_allclose(rms.ravel(), amplitude.ravel() / 2**0.5, rtol=2e-4)
