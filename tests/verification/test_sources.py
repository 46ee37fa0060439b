"""Wavelets, and the ways to place sources.

In 1D, p_t = c/2 × s(t - r/c), so a trace gives back the wavelet that was emitted.
"""

import warnings

import exact
import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid
from scipy.stats import norm
from support import RICKER, misfit, refusal, rough, run, small, traces, warnings_of

SPEED, DISTANCE = 2000.0, 100.0


def line(wavelet, **source):
    return {
        "grid": {"shape": {"x": 201}, "spacing": 2.0},
        "medium": {"vp": SPEED},
        "time": {"duration": 1.0, "dt": 2e-4},
        "sources": [{"at": {"x": 101.0}, "wavelet": wavelet} | source],
        "receivers": [{"at": {"x": 101.0 + DISTANCE}}],
    }


def window(t, length):
    return (t >= 0) & (t <= length)


def rise(t, length):
    return 0.5 - 0.5 * np.cos(np.pi * np.clip(t / length, 0, 1))


SAMPLES = exact.ricker(np.arange(100) * 0.004)

WAVELETS = [
    ({"kind": "ricker", "frequency": 12.0}, lambda t: exact.ricker(t, 12.0, 0.125)),
    (
        {"kind": "gaussian", "frequency": 10.0, "amplitude": -3.0},
        lambda t: -3 * np.exp(-((np.pi * 10 * (t - 0.15)) ** 2)),
    ),
    ({"kind": "step", "frequency": 10.0}, lambda t: norm.cdf(t, 0.15, 1 / (np.pi * 200**0.5))),
    (
        {"kind": "tone_burst", "frequency": 20.0, "cycles": 5, "delay": 0.1},
        lambda t: (
            np.sin(40 * np.pi * (t - 0.1))
            * np.sin(4 * np.pi * (t - 0.1)) ** 2
            * window(t - 0.1, 0.25)
        ),
    ),
    (
        {"kind": "sine", "frequency": 20.0, "ramp_cycles": 2},
        lambda t: np.sin(40 * np.pi * t) * rise(t, 0.1),
    ),
    (
        {"kind": "chirp", "frequencies": [10.0, 30.0], "duration": 0.8},
        lambda t: np.sin(2 * np.pi * (10 * t + 12.5 * t**2)) * rise(t, 0.04) * rise(0.8 - t, 0.04),
    ),
    (
        {"data": SAMPLES, "dt": 0.004, "delay": 0.0501, "amplitude": 2},
        lambda t: 2 * exact.ricker(t - 0.0501),
    ),
    ({"data": exact.ricker(np.arange(2000) * 2e-4), "dt": 2e-4}, exact.ricker),
    (  # with a tone that the time step cannot hold, and that would alias to 10 Hz
        {
            "data": exact.ricker(np.arange(8000) * 5e-5)
            * (1 + np.cos(0.5 * np.pi * np.arange(8000))),
            "dt": 5e-5,
        },
        exact.ricker,
    ),
]


@rough
@pytest.mark.parametrize(("wavelet", "formula"), WAVELETS)
def test_every_wavelet_is_emitted_as_documented(wavelet, formula):
    t, found = traces(run(line(wavelet)))
    expected = SPEED / 2 * cumulative_trapezoid(formula(t - DISTANCE / SPEED), t, initial=0)
    assert misfit(found[:, 0], expected) < 0.002


def test_delays_and_weights_apply_to_each_point():
    source = {
        "at": [{"x": 101.0}, {"x": 51.0}, {"x": 301.0}],
        "delays": [0.0, 0.2013, 0.0],
        "weights": [1, -2, 0.5],
    }
    t, found = traces(run(line(RICKER, **source)))
    expected = 1.5 * exact.point_source(1, t, 100, SPEED) - 2 * exact.point_source(
        1, t - 0.2013, 150, SPEED
    )
    assert misfit(found[:, 0], expected) < 0.002


def test_a_wavelet_array_may_differ_by_shot_and_by_source():
    gains = np.array([[1.0, 0.0], [2.0, 3.0], [0.0, -1.0]])  # (shot, source)
    wavelet = {
        "data": gains.T[:, :, None] * SAMPLES,
        "axes": ["source", "shot", "time"],
        "dt": 0.004,
    }
    result = run(line(wavelet, at=[{"x": 101.0}, {"x": 51.0}]) | {"shots": {"count": 3}})
    array = result.traces["main"]["p"]
    waves = [exact.point_source(1, array.coords["time"], r, SPEED) for r in (100, 150)]
    assert misfit(array[:, :, 0], gains @ waves) < 0.002


@pytest.mark.parametrize(
    ("name", "text", "more"),
    [
        ("w.txt", "\n".join(f"{v:.9f}" for v in SAMPLES), {}),
        (
            "w.CSV",
            "Wavelet\r\n\r\n" + "\r\n".join(f"{v:.9f}".replace(".", ",") for v in SAMPLES),
            {},
        ),
        ("w.csv", ",".join(f"{v:.9e}" for v in SAMPLES), {}),
        (
            "w.csv",
            "t;Amplitude\n" + "\n".join(f"{k};{v:.9f}" for k, v in enumerate(SAMPLES)),
            {"key": "amplitude"},
        ),
    ],
)
def test_wavelets_from_text(name, text, more, tmp_path):
    (tmp_path / name).write_bytes(text.encode())
    found, expected = (
        traces(run(line(wavelet | {"dt": 0.004}) | {"run": {"precision": "float64"}}))[1]
        for wavelet in ({"file": tmp_path / name} | more, {"data": SAMPLES})
    )
    assert misfit(found, expected) < 1e-7


def test_a_table_gives_each_shot_its_own_points(tmp_path):
    (tmp_path / "s.csv").write_text("shot,x,z\n7,53,104\n3,200,100\n7,90,150\n")
    (tmp_path / "r.csv").write_text("shot,x,z\n3,10,20\n3,30,40\n3,50,60\n7,300,200\n")
    survey = run(
        small(
            sources=[{"points": {"file": tmp_path / "s.csv"}, "wavelet": RICKER}],
            receivers=[{"points": {"file": tmp_path / "r.csv"}}],
        )
    )
    array = survey.traces["main"]["p"]
    np.testing.assert_array_equal(survey.sources["x"], [[200, np.nan], [53, 90]])
    np.testing.assert_array_equal(array.coords["z"], [[20, 40, 60], [200, np.nan, np.nan]])
    pair = [{"at": [{"x": 53.0, "z": 104.0}, {"x": 90.0, "z": 150.0}], "wavelet": RICKER}]
    alone = run(small(sources=pair, receivers=[{"at": {"x": 300.0, "z": 200.0}}]))
    np.testing.assert_array_equal(array[1, :, :1], traces(alone)[1])
    assert not array[1, :, 1:].any()


def test_tables_that_disagree_on_their_shots_are_refused():
    def table(*shots):
        return {"data": [[shot, 50, 50] for shot in shots], "axes": ["shot", "x", "z"]}

    sources = [{"points": table(0, 1), "wavelet": RICKER}]
    assert "only one of them has shot 1" in refusal(
        small(sources=sources, receivers=[{"points": table(0, 2)}])
    )
    assert "shots.count is 5" in refusal(small(sources=sources, shots={"count": 5}))


FLUID = {"equation": "acoustic", "vp": 2000.0, "rho": 1000.0}
SOLID = FLUID | {"equation": "elastic", "vs": 1100.0}


def force(**direction):
    return {"kind": "force", "direction": direction}


def moment(**tensor):
    return {"kind": "moment", "tensor": tensor}


@pytest.mark.parametrize(
    ("medium", "condition", "source", "silent"),
    [
        (FLUID, "rigid", force(z=1), True),
        (FLUID, "rigid", force(x=1, z=1), False),
        (FLUID, "rigid", moment(xz=1), True),
        (FLUID, "rigid", {}, False),
        (FLUID, "free", force(x=1), True),
        (FLUID, "free", force(z=1), False),
        (FLUID, "free", moment(xx=1, zz=2), True),
        (SOLID, "rigid", force(x=1), True),
        (SOLID, "rigid", force(z=1), True),
        (SOLID, "rigid", moment(xz=1), False),
        (SOLID, "free", force(x=1), False),
    ],
)
@pytest.mark.slow
def test_a_source_is_warned_of_if_and_only_if_a_boundary_silences_it(
    medium, condition, source, silent
):
    slow = {"kind": "ricker", "frequency": 5.0}  # so that the grid carries its S waves
    far = [{"at": {"x": 280.0, "z": 150.0}}]  # beyond the cells that the source is spread over

    def loudness(z):
        sources = [{"at": {"x": 200.0, "z": z}, "wavelet": slow, **source}]
        scenario = small(
            medium=medium, boundary={"z_min": condition}, sources=sources, receivers=far
        )
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            peak = np.abs(traces(run(scenario))[1]).max()
        return peak, any(
            f"sources.0: its points lie on a {condition}" in str(w.message) for w in caught
        )

    (on_it, warned), (inside, warned_inside) = loudness(0.0), loudness(50.0)
    assert (on_it < 0.01 * inside, warned, warned_inside) == (silent, silent, False)


def test_receivers_that_a_rigid_boundary_holds_still_are_warned_of():
    scenario = small(medium=FLUID, boundary={"z_min": "rigid"})
    at = "receivers.0.at={x=5, z=0}"
    (warning,) = warnings_of(scenario, at, "receivers.0.fields=['vz']")
    assert "receivers.0: its points lie on a rigid boundary" in warning
    assert not warnings_of(scenario, at, "receivers.0.fields=['vz', 'vx']")


def test_samples_that_end_loud_are_not_blamed_on_the_grid():
    t = np.arange(188) * 0.002
    scenario = small(time={"duration": 1.0})
    samples = np.sin(2 * np.pi * 10 * t) * np.sin(np.pi / 2 * np.minimum(t / 0.2, 1)) ** 2
    scenario["sources"][0]["wavelet"] = {"data": samples, "dt": 0.002}
    (warning,) = warnings_of(scenario)
    assert "sources.0.wavelet ends at 100% of its peak, and at 0.376 s drops to zero" in warning
    assert not warnings_of(scenario, "time.duration=0.37")
    assert "will disperse" in warnings_of(scenario, "grid.spacing=50", "accuracy.tolerance=0.01")[0]
