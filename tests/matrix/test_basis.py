"""A small state that is shown through a basis, against plain NumPy."""

import numpy as np
import pytest
import scipy.signal
import scipy.sparse
from support import misfit, refusal, resume, run, same_bytes, warnings_of
from systems import chain, dense, noise, recurrence, stable

import wavesim

RANK, NX, NZ, STEPS = 12, 9, 7, 60


def model(shots=2, basis=None, **operator):
    """Its basis has x as the slowest axis, so every frame is transposed."""
    V = noise((NX * NZ, RANK), seed=1) if basis is None else basis
    A, B, u = stable(RANK), noise((RANK, 2)), noise((STEPS, shots, 2))
    layout = {"shape": {"x": NX, "z": NZ}, "axes": ["x", "z"]}
    scenario = {
        "operator": {"form": "step", "A": A, "B": B, "basis": V} | layout | operator,
        "input": {"u": {"data": u, "axes": ["time", "shot", "input"]}},
        "time": {"steps": STEPS},
    }
    x = recurrence(A, B, u, np.zeros(RANK), STEPS)
    return scenario, x, (x @ dense(V).T).reshape(shots, STEPS + 1, -1, NX, NZ).swapaxes(-1, -2)


@pytest.mark.parametrize("time_block", [1, 8])
@pytest.mark.parametrize("kind", ["dense", "by columns", "sparse", "blocks"])
def test_outputs_show_the_basis_times_the_state(backend, kind, time_block):
    V = noise((NX * NZ, RANK), seed=1)
    basis = {
        "dense": V,
        "by columns": np.asfortranarray(V),
        "sparse": scipy.sparse.csr_array(V * (V > 0.5)),
        "blocks": noise((3, 21, 4)),
    }[kind]
    C = noise((3, RANK))
    scenario, x, shown = model(basis=basis, time_block=time_block, C=C)
    shown, both = shown[:, :, 0], ["state", "coefficients"]
    scenario["snapshots"] = [
        {"every_steps": 3, "fields": both},
        {"name": "part", "times": [5, 6, 31], "window": {"x": [2, 5]}, "stride": 2, "shots": [1]},
    ]
    scenario["receivers"] = [
        {"name": "rows", "rows": [2, 9], "fields": both, "every_steps": 2},
        {"name": "nodes", "at": [{"x": 3, "z": 2}, {"x": 8, "z": 0}]},
    ]
    scenario["maps"] = [
        {"kind": "peak", "fields": both},
        {"kind": "rms", "window": {"z": 4}},
        {"kind": "spectrum", "frequencies": [0.1]},
    ]
    result = run(scenario, backend=backend)
    phases = np.exp(-0.2j * np.pi * np.arange(STEPS + 1)) * 2 / (STEPS + 1)
    pairs = [
        (result.snapshots["main"]["state"], shown[:, ::3]),
        (result.snapshots["main"]["coefficients"], x[:, ::3]),
        (result.snapshots["part"]["state"], shown[1:, [5, 6, 31], ::2, 2:6:2]),
        (result.traces["rows"]["state"], shown[:, ::2, 2, :2]),
        (result.traces["rows"]["coefficients"], x[:, ::2][..., [2, 9]]),
        (result.traces["nodes"]["state"], shown[:, :, [2, 0], [3, 8]]),
        (result.traces["main"]["output"], x @ C.T),
        (result.maps["peak"]["state"], abs(shown).max(axis=1)),
        (result.maps["peak"]["coefficients"], abs(x).max(axis=1)),
        (result.maps["rms"]["state"], np.sqrt((shown[:, :, 4:5] ** 2).mean(axis=1))),
        (result.maps["spectrum"]["state"], np.einsum("t,stzx->szx", phases, shown)[:, None]),
    ]
    for found, expected in pairs:
        assert found.shape == expected.shape
        assert misfit(found[...], expected) < 1e-12, found
    assert result.snapshots["main"]["coefficients"].dims == ("shot", "time", "coefficient")


def test_named_fields_have_their_units_and_coordinates(tmp_path):
    scenario, _, shown = model(
        basis=noise((2 * NX * NZ, RANK)),
        fields=["p", "vx"],
        units={"p": "Pa", "vx": "m/s"},
        spacing={"x": 2.5, "z": 0.5},
        origin={"x": -10.0},
    )
    scenario["snapshots"] = [{"every_steps": 20, "fields": ["vx", "p"], "window": {"x": [-5, 0]}}]
    result = run(scenario, tmp_path / "run")
    for number, (name, unit) in enumerate({"p": "Pa", "vx": "m/s"}.items()):
        found = result.snapshots["main"][name]
        assert misfit(found[...], shown[:, ::20, number, :, 2:5]) < 1e-12
        assert found.units == unit
        assert found.coords["x"].tolist() == [-5, -2.5, 0]
        assert found.coords["z"].tolist() == [0.5 * k for k in range(NZ)]


@pytest.mark.parametrize("has_basis", [True, False])
def test_receivers_between_nodes_interpolate_the_field(tmp_path, has_basis):
    def wave(x, z):
        return np.cos(0.31 * x + 0.4) * np.sin(0.23 * z + 1)  # ten nodes a wavelength

    field = wave(5 + 2.0 * np.arange(40), 2.0 * np.arange(30)[:, None]).reshape(-1, 1)
    points = np.random.default_rng(0).uniform([5, 0], [83, 58], (200, 2))
    rows = [f"{x!r},{z!r},S{k}" for k, (x, z) in enumerate(points.tolist())]
    (tmp_path / "points.csv").write_text("\n".join(["x,z,station", *rows]))
    operator = {"form": "synthesis", "A": np.ones((1, 1)), "basis": field}
    layout = {"shape": {"x": 40, "z": 30}, "axes": ["z", "x"], "spacing": 2.0, "origin": {"x": 5.0}}
    line = {"from": {"x": 5.0, "z": 0.0}, "to": {"x": 83.0, "z": 58.0}, "count": 50}
    result = run(
        {
            "operator": (operator if has_basis else {"form": "synthesis", "A": field}) | layout,
            "input": {"u": np.array([1.0, 2.0])},
            "receivers": [
                {"points": {"file": tmp_path / "points.csv"}},
                {"name": "line", "line": line},
            ],
        }
    )
    for name in "main", "line":
        traces = result.traces[name]["state"]
        assert abs(traces[0, 1] - 2 * wave(traces.coords["x"], traces.coords["z"])).max() < 6e-3
    assert result.traces["main"]["state"].coords["station"][0, 7] == "S7"
    assert np.allclose(result.traces["main"]["state"].coords["x"][0], points[:, 0])


def test_a_modal_model_shows_the_displacement_and_velocity_of_the_whole():
    K, n = chain(30), 30
    squares, modes = np.linalg.eigh(K.toarray())
    load = np.eye(n)[:, [11]]
    common = {
        "input": {"wavelet": {"kind": "ricker", "frequency": 0.1}},
        "time": {"dt": 0.2, "steps": 200},
        "snapshots": [{"every_steps": 40, "fields": ["state", "velocity"]}],
        "receivers": [{"rows": [4, 20], "fields": ["velocity", "state"]}],
    }
    whole = {"form": "second_order", "mass": np.ones(n), "stiffness": K, "B": load}
    modal = whole | {"stiffness": np.diag(squares), "B": modes.T @ load, "basis": modes}
    expected, found = (run(common | {"operator": operator}) for operator in (whole, modal))
    for kind in "traces", "snapshots":
        for name, values in getattr(expected, kind)["main"].items():
            assert misfit(getattr(found, kind)["main"][name][...], values[...]) < 1e-10


def test_receivers_may_have_a_matrix_of_their_own(tmp_path):
    scenario, x, _ = model()
    C = noise((6, RANK))
    (tmp_path / "at.csv").write_text("x,z,channel\n1,2,7\n3,4,8\n50,6,9\n")
    labels = {"file": tmp_path / "at.csv"}
    scenario["receivers"] = [{"C": C, "fields": ["p", "ax"], "every_steps": 4, "labels": labels}]
    traces = run(scenario).traces["main"]
    assert misfit(traces["p"][...], x[:, ::4] @ C[:3].T) < 1e-12
    assert misfit(traces["ax"][...], x[:, ::4] @ C[3:].T) < 1e-12
    assert traces["p"].coords["channel"][0].tolist() == [7, 8, 9]


@pytest.mark.parametrize("stop", [1, 13, 37])
def test_it_resumes_and_lengthens_to_the_same_bytes(backend, tmp_path, stop):
    scenario, *_ = model(basis=noise((NX * NZ, RANK), "f4"), time_block=1)
    scenario |= {"snapshots": [{"every_steps": 2}], "maps": [{"kind": "rms"}]}
    scenario |= {"run": {"precision": "float32"}, "checkpoint": {"every_steps": 7}}
    run(scenario, tmp_path / "whole", backend=backend)
    run(scenario, tmp_path / "parts", stop_after=stop, backend=backend)
    resume(tmp_path / "parts", scenario, backend=backend)
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")
    before = wavesim.open(tmp_path / "whole").snapshots["main"]["state"][...]
    longer = resume(tmp_path / "parts", scenario, steps=STEPS + 9, backend=backend)
    assert np.array_equal(longer.snapshots["main"]["state"][:, : before.shape[1]], before)


def test_a_simulation_reads_the_field_and_sets_the_coefficients():
    scenario, x, shown = model(shots=1)
    simulation = wavesim.Simulation(scenario | {"snapshots": [{"every_steps": 1}]}, "cpu")
    simulation.step(10)
    assert misfit(simulation.field("state"), shown[0, 10, 0]) < 1e-12
    assert misfit(simulation.field("coefficients"), x[0, 10]) < 1e-12
    simulation.set_field("coefficients", 2 * x[0, 10])
    assert misfit(simulation.field("state"), 2 * shown[0, 10, 0]) < 1e-12
    with pytest.raises(wavesim.ScenarioError, match="choose from coefficients"):
        simulation.set_field("state", 0)


@pytest.mark.parametrize("method", ["exact", "taylor"])
def test_the_output_includes_the_feedthrough(backend, method):
    A, B, C, D = noise((5, 5)) - 3 * np.eye(5), noise((5, 2)), noise((3, 5)), noise((3, 2))
    u, times = noise((300, 2)), 0.05 * np.arange(300)
    operator = {"form": "rate", "A": A, "B": B, "C": C, "D": D, "method": method}
    result = run({"operator": operator, "input": {"u": {"data": u, "dt": 0.05}}}, backend=backend)
    expected = scipy.signal.lsim((A, B, C, D), u, times)[1]
    assert misfit(result.traces["main"]["output"][0], expected) < 1e-10


def test_each_input_has_its_wavelet_and_a_sampled_one_may_vary_by_shot():
    samples = noise((40, 3))
    wavelets = [
        {"kind": "gaussian", "frequency": 0.05, "delay": 20.0, "amplitude": 2.0},
        {"data": samples, "axes": ["time", "shot"], "dt": 1.0, "delay": 2.0},
    ]
    scenario = {
        "operator": {"form": "synthesis", "A": np.eye(2)},
        "input": {"wavelet": wavelets},
        "time": {"steps": 41, "dt": 1.0},
        "receivers": [{"rows": [0, 1]}],
    }
    found = run(scenario).traces["main"]["state"][...]
    assert np.allclose(found[..., 0], 2 * np.exp(-((np.pi * 0.05 * (np.arange(42) - 20)) ** 2)))
    assert np.allclose(found[:, 2:, 1], samples.T)
    wavelets[0]["frequenzy"] = 1.0
    assert "input.wavelet.0.frequenzy: unknown key; did you mean frequency?" in refusal(scenario)


@pytest.mark.parametrize(
    ("operator", "tables", "message"),
    [
        ({"basis": noise((RANK, NX * NZ))}, {}, 'needs 12 columns.*axes = \\["column", "row"'),
        ({"basis": noise((64, RANK))}, {}, "does not hold the basis's 64 values"),
        ({"fields": ["p", "vx"]}, {}, "cannot be shared equally by 2 fields"),
        ({"fields": ["time"]}, {}, "fields needs distinct names"),
        ({"units": {"p": "Pa"}}, {}, "operator.units.p: there is no such field"),
        ({"spacing": {"x": 1.0}}, {}, "operator.spacing: lacks z"),
        ({"C": noise((3, RANK)), "D": noise((2, 3))}, {}, "operator.D is 2 × 3, but must be 3 × 2"),
        ({}, {"receivers": [{"at": {"x": 8.5, "z": 0}}]}, "x = 8.5 is outside; x runs from 0 to 8"),
        ({}, {"receivers": [{"rows": [20], "fields": "coefficients"}]}, "there is no row 20"),
        ({}, {"receivers": [{"at": {"x": 1, "z": 0}, "fields": "coefficients"}]}, "no positions"),
        ({}, {"receivers": [{"C": noise((3, 5))}]}, "receivers.0.C is 3 × 5, but needs 12 columns"),
    ],
)
def test_mistakes_are_named(operator, tables, message):
    scenario = model()[0]
    with pytest.raises(wavesim.ScenarioError, match=message):
        run(scenario | {"operator": scenario["operator"] | operator} | tables)


def test_a_trained_model_warns_beyond_its_band_and_its_time():
    trained = {"dt": 0.001, "duration": 1.0, "top_frequency": 40.0, "most_above": 1e-3}
    scenario = {
        "operator": {"form": "step", "A": stable(3), "B": noise((3, 1)), "trained": trained},
        "input": {"wavelet": {"kind": "ricker", "frequency": 12.0}},
        "time": {"duration": 1.0},
    }
    assert not warnings_of(scenario)
    assert not warnings_of(scenario, "input.wavelet={kind='sine',frequency=10,ramp_cycles=4}")
    assert "above 40 Hz" in warnings_of(scenario, "input.wavelet.frequency=20")[0]
    assert "abrupt start" in warnings_of(scenario, "input.wavelet.delay=0.02")[0]
    assert "was trained for 1 s" in warnings_of(scenario, "time.duration=1.1")[0]
    assert "steps by 0.001 s" in refusal(scenario, set=["time.dt=0.002"])
