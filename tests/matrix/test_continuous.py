"""The forms rate and second_order, against SciPy, closed forms and published data."""

import numpy as np
import pytest
import scipy.io
import scipy.signal
import scipy.sparse
from support import misfit, refusal, resume, rough, run, same_bytes
from systems import chain, dense, noise, states

import wavesim

EVERY_STEP = [{"every_steps": 1}]


def lsim(A, B, u, dt, start=None):
    """All states, with the input linear between samples."""
    system = A, B, np.eye(len(A)), np.zeros((len(A), B.shape[1]))
    return scipy.signal.lsim(system, u, np.arange(len(u)) * dt, start, interp=True)[2]


def first_order(M, D, K, B):
    M, D, K, B = (dense(matrix).astype(float) for matrix in (M, D, K, B))
    A = np.block([[0 * M, np.eye(len(M))], [-np.linalg.solve(M, K), -np.linalg.solve(M, D)]])
    return A, np.vstack([0 * B, np.linalg.solve(M, B)])


@pytest.mark.parametrize(
    "options",
    [{"time_block": 1}, {"time_block": 7}, {"time_block": 32}, {"method": "taylor"}],
    ids=str,
)
@pytest.mark.parametrize("driven", [True, False])
def test_rate(options, driven, backend):
    skew = scipy.sparse.random_array((40, 40), density=0.1, rng=0)
    A, B, u = 30 * (skew - skew.T) - scipy.sparse.eye_array(40), noise((40, 2)), noise((150, 2))
    scenario = {
        "operator": {"form": "rate", "A": A, "B": B} | options,
        "initial": {"state": noise(40)},
        "time": {"steps": 149, "dt": 0.05},
        "snapshots": EVERY_STEP,
    } | ({"input": {"u": u}} if driven else {})
    expected = lsim(A.toarray(), B, u * driven, 0.05, noise(40))
    assert misfit(states(run(scenario, backend=backend))[0], expected) < 1e-10


@pytest.mark.parametrize(("dtype", "tolerance"), [("c8", 2e-5), ("c16", 1e-10)])
def test_a_large_sparse_rate_stays_sparse(dtype, tolerance, backend):
    """A plane wave on a ring turns at its own frequency."""
    n, k = 200_000, 2 * np.pi * 30_000 / 200_000
    shift = scipy.sparse.eye_array(n, k=1) + scipy.sparse.eye_array(n, k=1 - n)
    wave = np.exp(1j * k * np.arange(n))
    scenario = {
        "operator": {"form": "rate", "A": (1j * (shift + shift.T)).astype(dtype)},
        "initial": {"state": wave.astype(dtype)},
        "time": {"steps": 3, "dt": 2.5},
        "snapshots": [{"times": [7.5]}],
    }
    assert (
        misfit(states(run(scenario, backend=backend)), wave * np.exp(15j * np.cos(k))) < tolerance
    )


def test_an_input_on_coarser_samples_is_linear_between_them():
    A, u = np.array([[-1.0, 4], [-4, -1]]), noise((30, 2))
    scenario = {
        "operator": {"form": "rate", "A": A},
        "input": {"u": {"data": u, "dt": 0.2}},
        "snapshots": EVERY_STEP,
    }
    expected = lsim(A, np.eye(2), u, 0.2)
    assert misfit(states(run(scenario))[0], expected) < 1e-12
    assert misfit(states(run(scenario, set=["time.dt=0.05"]))[0, ::4], expected) < 1e-12
    assert "would skip samples" in refusal(scenario, set=["time.dt=0.4"])


def springs(n, consistent, damping):
    M = scipy.sparse.diags_array(1 + np.arange(n) / n) + consistent * abs(chain(n)) / 6
    return {"mass": M, "stiffness": 100 * chain(n), "damping": damping, "B": noise((n, 1))}


def vibrate(matrices, dt, steps, backend="cpu", **options):
    """The computed and exact (x, v), as (time, row)."""
    n, u = matrices["mass"].shape[0], np.cos(3 * dt * np.arange(steps + 1))
    scenario = {
        "operator": {"form": "second_order"} | matrices | options,
        "input": {"u": {"data": u, "dt": dt}},
        "initial": {"state": noise(n), "velocity": noise(n, seed=1)},
        "snapshots": [{"every_steps": 1, "fields": ["velocity", "state"]}],
    }
    result = run(scenario, backend=backend)
    A, B = first_order(*(matrices[key] for key in ("mass", "damping", "stiffness", "B")))
    expected = lsim(A, B, u, dt, np.r_[noise(n), noise(n, seed=1)])
    return np.hstack([states(result)[0], states(result, "velocity")[0]]), expected


@pytest.mark.parametrize("consistent", [False, True])
@pytest.mark.parametrize("method", ["exact", "taylor"])
def test_second_order_through_rate(consistent, method, backend):
    matrices = springs(12, consistent, 0.1 * chain(12))
    assert misfit(*vibrate(matrices, 0.3, 60, backend, method=method)) < 1e-10


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-9), ("f4", 1e-4)])
def test_a_large_consistent_mass_stays_sparse(dtype, tolerance, backend):
    """A mode of a uniform bar of linear elements, whose frequency is known."""
    n = 30_000
    k = 7000 * np.pi / (n + 1)
    mode, omega = np.sin(k * np.arange(1, n + 1)), np.sqrt(6 * (1 - np.cos(k)) / (2 + np.cos(k)))
    mass = scipy.sparse.eye_array(n) - chain(n) / 6
    scenario = {
        "operator": {
            "form": "second_order",
            "mass": mass.astype(dtype),
            "stiffness": chain(n).astype(dtype),
        },
        "initial": {"state": mode.astype(dtype)},
        "time": {"steps": 2, "dt": 0.5},
        "snapshots": [{"times": [1.0]}],
    }
    assert misfit(states(run(scenario, backend=backend)), mode * np.cos(omega)) < tolerance


def test_central_differences_are_of_second_order(backend):
    matrices = springs(12, False, scipy.sparse.diags_array(np.linspace(0, 2, 12)))
    coarse, fine = (
        misfit(*vibrate(matrices, 1 / n, n, backend, method="central")) for n in (400, 800)
    )
    assert np.log2(coarse / fine) == pytest.approx(2, abs=0.02)
    assert fine < 1e-3


@rough
@pytest.mark.parametrize("dt", [0.9, 1.01, 7.0])
def test_a_large_chain_takes_central_differences_and_stays_stable_at_any_dt(dt, tmp_path, backend):
    n = 5000
    scenario = {
        "operator": {
            "form": "second_order",
            "mass": scipy.sparse.eye_array(n),
            "stiffness": chain(n),
        },
        "initial": {"state": noise(n)},
        "time": {"steps": 300, "dt": dt},
        "maps": [{"kind": "peak"}],
    }
    result = run(scenario, tmp_path / "whole", backend=backend)
    assert (
        "central differences, which are stable up to 1 s"
        in (tmp_path / "whole/run.log").read_text()
    )
    assert result.maps["peak"]["state"][...].max() < 6
    run(scenario, tmp_path / "broken", backend=backend, stop_after=111)
    resume(tmp_path / "broken", scenario, backend=backend)
    assert same_bytes(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize(
    "mass",
    [
        np.diag([1.0, 0, 2]),
        np.array([[1.0, 1, 0], [1, 1, 0], [0, 0, 1]]),
        chain(3).toarray() - np.diag([1, 0, 1]),
    ],
)
def test_the_other_methods_refuse_a_singular_mass_by_name(mass):
    operator = {"form": "second_order", "mass": mass, "stiffness": chain(3), "method": "exact"}
    scenario = {
        "operator": operator,
        "initial": {"state": noise(3)},
        "time": {"steps": 1, "dt": 0.1},
    }
    assert "operator.mass is singular" in refusal(scenario)


def test_a_float32_mass_is_singular_to_its_own_precision():
    operator = {
        "form": "second_order",
        "mass": np.outer([0.1, 0.3], [0.1, 0.3]).astype("f4"),
        "stiffness": chain(2),
    }
    scenario = {
        "operator": operator,
        "initial": {"state": noise(2)},
        "time": {"steps": 1, "dt": 0.1},
    }
    assert "operator.mass is singular" in wavesim.check(scenario, backend="cpu").summary["choice"]


def oscillators(count, **operator):
    return {
        "operator": {
            "form": "second_order",
            "mass": np.ones(count),
            "stiffness": scipy.sparse.eye_array(count),
        }
        | operator,
        "initial": {"state": np.ones(count)},
        "time": {"steps": 100, "dt": 0.6},
        "receivers": [{"rows": [0], "fields": ["state", "velocity"]}],
    }


def test_central_differences_warn_of_their_phase_error_and_the_remedy_works():
    with pytest.warns(UserWarning, match=r"out of phase by 0\.9 rad"):
        run(oscillators(2000))
    found = run(oscillators(2000, method="taylor")).traces["main"]["state"][0, :, 0]
    assert misfit(found, np.cos(0.6 * np.arange(101))) < 1e-10


def test_heavy_damping_does_not_make_central_differences_ring():
    scenario = oscillators(1, damping=[1000.0]) | {"initial": {"velocity": [1.0]}}
    scenario["time"]["steps"] = 10
    central, exact = (
        run(scenario, set={"operator.method": m}).traces["main"]["velocity"][...]
        for m in ("central", "exact")
    )
    np.testing.assert_allclose(central, exact, rtol=0.02)


def from_file(path, **keys):
    return {key: {"file": path, "key": name} for key, name in keys.items()}


def output(result):
    return result.traces["main"]["output"][0]


@pytest.mark.parametrize("time_block", [1, "auto"])
def test_the_building_matches_lsim(time_block, data, backend, record_property):
    path, u = data / "matrices/building.mat", noise(3000)
    operator = {"form": "rate", "time_block": time_block} | from_file(path, A="A", B="B", C="C")
    result = run({"operator": operator, "input": {"u": {"data": u, "dt": 0.01}}}, backend=backend)
    known = scipy.io.loadmat(path, spmatrix=False)
    error = misfit(output(result), lsim(known["A"].toarray(), known["B"], u, 0.01) @ known["C"].T)
    record_property("misfit", float(error))
    assert error < 1e-10


def test_the_building_has_its_published_frequency_response(data, backend, record_property):
    """From the spectrum of its response to a triangle, one sample wide on each side."""
    path, dt, steps = data / "matrices/building.mat", 0.001, 100_000
    known = scipy.io.loadmat(path, spmatrix=False)
    w, magnitude = known["w"].ravel(), known["mag"].ravel()
    operator = {"form": "rate"} | from_file(path, A="A", B="B")
    row = int(known["C"].argmax())
    assert known["C"].sum() == 1
    scenario = {
        "operator": operator,
        "input": {"u": {"data": [0.0, 1 / dt], "dt": dt}},
        "time": {"steps": steps},
        "maps": [{"kind": "spectrum", "frequencies": w / (2 * np.pi), "window": {"index": row}}],
    }
    found = (
        abs(run(scenario, backend=backend).maps["spectrum"]["state"][0, :, 0])
        * (steps + 1)
        * dt
        / 2
    )
    error = misfit(found, magnitude)
    record_property("misfit", float(error))
    assert error < 1e-3


def test_the_beam_matches_lsim(data, backend, record_property):
    path, u = data / "matrices/LF10.mat", noise(2000)
    operator = {"form": "second_order"} | from_file(
        path, mass="M", damping="D", stiffness="K", B="B", C="C"
    )
    result = run({"operator": operator, "input": {"u": {"data": u, "dt": 1e-3}}}, backend=backend)
    known = scipy.io.loadmat(path, spmatrix=False)
    expected = lsim(*first_order(*(known[key] for key in "MDKB")), u, 1e-3)[:, :18] @ known["C"].T
    record_property("misfit", float(error := misfit(output(result), expected)))
    assert error < 1e-7


def test_published_models_with_a_singular_mass_or_a_square_c(data):
    def message(n, **matrices):
        scenario = {"initial": {"state": noise(n)}, "time": {"steps": 1, "dt": 1e-3}}
        return refusal(
            scenario | {"operator": {"form": "second_order", "method": "exact"} | matrices}
        )

    folder = data / "matrices"
    assert "use the key damping" in message(
        400, **from_file(folder / "shaft.mat", mass="M", stiffness="K", C="C")
    )
    assert "mass is singular" in message(
        400, **from_file(folder / "shaft.mat", mass="M", stiffness="K", damping="C")
    )
    stiffness = {"file": folder / "bcsstk01_banner_added.mtx"}
    for mass in (
        {"file": folder / "bcsstm01.mtx"},
        {"file": folder / "bcsstm01.mat", "key": "Problem.A"},
    ):
        assert "mass is singular" in message(48, mass=mass, stiffness=stiffness)


@pytest.mark.slow
def test_sound_with_complex_damping_agrees_between_the_methods(data):
    matrices = from_file(data / "matrices/utrecht1331.mat", mass="M", damping="D", stiffness="K")
    scenario = {
        "initial": {"state": noise(1331)},
        "time": {"steps": 10, "dt": 1e-4},
        "snapshots": EVERY_STEP,
    }
    exact, explicit = (
        states(run(scenario | {"operator": {"form": "second_order", "method": method} | matrices}))
        for method in ("exact", "taylor")
    )
    assert exact.dtype == complex
    assert misfit(explicit, exact) < 1e-9
