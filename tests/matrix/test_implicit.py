"""Stiff and descriptor systems, against closed forms, SciPy and static condensation."""

import re
import warnings

import finite_elements
import numpy as np
import pytest
import scipy.io
import scipy.signal
import scipy.sparse
from support import misfit, refusal, resume, run, same_bytes
from systems import chain, noise, states

import wavesim

EVERY_STEP = [{"every_steps": 1}]


def lsim(A, B, u, dt, start=None):
    system = A, B, np.eye(len(A)), np.zeros((len(A), B.shape[1]))
    return scipy.signal.lsim(system, u, np.arange(len(u)) * dt, start)[2]


def vibration(M, D, K, B, u, dt):
    """The displacements by static condensation of the rows that have no mass and no damping."""
    inert = (abs(M) + abs(D)).any(axis=1)
    inner, follows = np.ix_(~inert, ~inert), np.zeros((len(K), inert.sum()))
    follows[inert] = np.eye(inert.sum())
    follows[~inert] = -np.linalg.solve(K[inner], K[np.ix_(~inert, inert)])
    M, D, K = (follows.T @ matrix @ follows for matrix in (M, D, K))
    values = np.zeros((0, B.shape[1]))
    x = finite_elements.eliminated(M, D, K, np.arange(0), values, follows.T @ B, u, dt)
    return x @ follows.T


def consistent_mass(n):
    return scipy.sparse.diags_array([1.0, 4.0, 1.0], offsets=[-1, 0, 1], shape=(n, n)).tocsr() / 6


def estimate(capsys):
    return float(re.search(r"errs by about (\S+) of", capsys.readouterr().err)[1])


@pytest.mark.parametrize("has_e", [False, True])
def test_the_heat_equation_on_50_000_nodes(backend, has_e):
    n = 50_000
    h, shape = 1 / (n + 1), np.sin(np.pi * np.arange(1, n + 1) / (n + 1))
    operator = {"form": "rate", "A": -chain(n) / h**2} | (
        {"E": consistent_mass(n)} if has_e else {}
    )
    scenario = {
        "operator": operator,
        "initial": {"state": shape},
        "time": {"duration": 0.1, "dt": 1e-3},
        "snapshots": [{"times": [0.1]}],
    }
    found = states(run(scenario, backend=backend))[0, 0]
    assert abs(found - shape * np.exp(-(np.pi**2) * 0.1)).max() < 1e-7


@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.parametrize("form", ["rate", "second_order"])
def test_it_is_of_third_order(form, dtype):
    n, errors = 6, []
    M, B, start = np.eye(n) + 0.2 * noise((n, n), dtype, 1), noise((n, 2)), noise(n)
    K, D = chain(n).toarray() + 0.1 * noise((n, n), dtype, 2), 0.3 * noise((n, n), seed=3)
    if form == "rate":
        operator, A, loads = {"E": M, "A": -K}, np.linalg.solve(M, -K), np.linalg.solve(M, B)
    else:
        operator = {"mass": M, "damping": D, "stiffness": K}
        A = np.block([[0 * M, np.eye(n)], [-np.linalg.solve(M, K), -np.linalg.solve(M, D)]])
        loads = np.vstack([0 * B, np.linalg.solve(M, B)])
    u, initial = noise((21, 2)), np.pad(start, (0, len(A) - n))
    parts = np.block([[A.real, -A.imag], [A.imag, A.real]]), np.vstack([loads.real, loads.imag])
    expected = lsim(*parts, u, 0.2, np.append(initial, 0 * initial))
    expected = (expected[:, : len(A)] + 1j * expected[:, len(A) :])[:, :n]
    for count in 4, 8:
        scenario = {
            "operator": operator | {"form": form, "B": B, "method": "implicit"},
            "initial": {"state": start},
            "input": {"u": {"data": u, "dt": 0.2}},
            "time": {"dt": 0.2 / count},
            "snapshots": [{"every_steps": count}],
        }
        errors.append(misfit(states(run(scenario))[0], expected))
    assert errors[0] < 1e-3
    assert np.log2(errors[0] / errors[1]) == pytest.approx(3, abs=0.2)


@pytest.mark.parametrize(
    ("E", "method"),
    [("diagonal", "exact"), ("diagonal", "taylor"), ("vector", "auto"), ("full", "auto")],
)
def test_a_regular_e_is_exact_with_the_other_methods(E, method):
    n, weights = 8, np.arange(1.0, 9)
    whole = consistent_mass(n).toarray() if E == "full" else np.diag(weights)
    A, B, u = -chain(n).toarray(), noise((n, 1)), noise((50, 1))
    operator = {"form": "rate", "E": weights if E == "vector" else whole, "A": A, "B": B}
    scenario = {"operator": operator | {"method": method}, "input": {"u": {"data": u, "dt": 0.3}}}
    expected = lsim(np.linalg.solve(whole, A), np.linalg.solve(whole, B), u, 0.3)
    assert misfit(states(run(scenario | {"snapshots": EVERY_STEP}))[0], expected) < 1e-10


def test_a_circuit_with_algebraic_equations(backend):
    """A voltage source drives R and C in series. The unknowns are two voltages and its current."""
    R, C, times = 50.0, 2e-6, 2e-6 * np.arange(400)
    A = np.array([[-1 / R, 1 / R, 1], [1 / R, -1 / R, 0], [-1, 0, 0]])
    operator = {"form": "rate", "E": np.diag([0, C, 0]), "A": A, "B": np.array([0.0, 0, 1])}
    scenario = {"operator": operator, "input": {"u": {"data": 1e4 * times, "dt": 2e-6}}}
    found = states(run(scenario | {"snapshots": EVERY_STEP}, backend=backend))[0]
    charging = 1 - np.exp(-times / (R * C))
    expected = 1e4 * times, 1e4 * (times - R * C * charging), 1e4 * C * charging
    assert max(map(misfit, found.T, expected)) < 1e-6


@pytest.mark.parametrize("seed", range(6))
def test_massless_rotations_and_penalties(seed, capsys):
    rng = np.random.default_rng(seed)
    K, _, lumped, held = finite_elements.beam(rng)
    M, n = lumped * (np.arange(len(K)) % 2 == 0), len(K)
    B, free = np.eye(n)[:, [n - 2]], np.setdiff1d(np.arange(n), held)
    dt = 0.5 / finite_elements.fastest(K[np.ix_(free, free)], lumped[np.ix_(free, free)]) * 3**seed
    u = np.minimum(np.arange(200) / 10, 1)[:, None]
    expected = vibration(*(a[np.ix_(free, free)] for a in (M, 0 * M, K)), B[free], u, dt)
    K[held, held] = 10.0 ** rng.choice([20, 30, 36])
    operator = {"form": "second_order", "mass": M, "stiffness": K, "B": B}
    scenario = {"operator": operator, "input": {"u": {"data": u, "dt": dt}}}
    found = states(run(scenario | {"snapshots": EVERY_STEP}, quiet=False))[0]
    assert misfit(found[:, free], expected) < max(2 * estimate(capsys), 1e-6) <= 6e-3


def test_the_shaft_with_its_singular_mass(data, record_property):
    path = data / "matrices" / "shaft.mat"
    M, D, K = (scipy.io.loadmat(path)[key].toarray() for key in "MCK")
    B, dt = np.eye(400)[:, [int(M.diagonal().argmax())]], 1e-4
    u = np.exp(-((np.arange(400)[:, None] * dt - 5e-3) ** 2) / 1.5e-3**2)
    keys = {"mass": "M", "damping": "C", "stiffness": "K"}
    operator = {name: {"file": path, "key": key} for name, key in keys.items()}
    scenario = {
        "operator": operator | {"form": "second_order", "B": B},
        "input": {"u": {"data": u, "dt": dt}},
        "snapshots": EVERY_STEP,
    }
    error = misfit(states(run(scenario))[0], vibration(M, D, K, B, u, dt))
    record_property("misfit", error)
    assert error < 1e-3


def random_case(seed):
    """Heat, or waves with or without damping; from a rough or smooth start, a step or a burst."""
    rng, n, steps = np.random.default_rng(seed), 150, 300
    springs = scipy.sparse.diags_array(rng.uniform(0.5, 2, n + 1))
    stretch = scipy.sparse.eye_array(n + 1, n) - scipy.sparse.eye_array(n + 1, n, k=-1)
    K, M = (stretch.T @ springs @ stretch).toarray(), consistent_mass(n).toarray()
    B, place, step = np.eye(n)[:, [rng.integers(n)]], np.arange(n), np.arange(steps)[:, None]
    period, start, u = rng.uniform(8, 30), np.zeros(n), np.zeros((steps, 1))
    match seed // 3 % 4:
        case 0:
            start = 1.0 * (place > n / 3)
        case 1:
            start = np.exp(-(((place - n / 2) / rng.uniform(3, 10)) ** 2))
        case 2:
            u = 1.0 * (step > 3)
        case 3:
            u = np.sin(2 * np.pi * step / period) * np.exp(-(((step - 90) / 30) ** 2))
    if seed % 3 == 0:
        operator, dt = {"form": "rate", "E": M, "A": -K}, 10 ** rng.uniform(0, 2)
    else:
        damping = (seed % 3 - 1) * (0.002 * M + 0.05 * K)
        operator = {"form": "second_order", "mass": M, "damping": damping, "stiffness": K}
        dt = rng.uniform(0.3, 3)
    return {
        "operator": operator | {"B": B},
        "initial": {"state": start},
        "input": {"u": {"data": u, "dt": dt}},
        "snapshots": EVERY_STEP,
    }


@pytest.mark.quick(12)
@pytest.mark.parametrize("seed", range(48))
def test_the_estimate_does_not_hide_the_error(seed, capsys, record_property):
    scenario = random_case(seed)
    exact = states(run(scenario, set={"operator.method": "exact"}))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        error = misfit(
            states(run(scenario, set={"operator.method": "implicit"}, quiet=False)), exact
        )
    estimated = estimate(capsys)
    record_property("error", error)
    record_property("estimate", estimated)
    assert error < max(3 * estimated, 1e-4)
    assert any("set time.dt" in str(w.message) for w in caught) or error < 0.03


def two_oscillators(u, slow=4.0):
    """The first hangs on a massless node. Return the scenario, and what gives its exact motion."""
    M, B = np.diag([1.0, 1, 0]), np.eye(3, 2)
    K = np.array([[2 * slow, 0, -2 * slow], [0, 600.0**2, 0], [-2 * slow, 0, 4 * slow]])
    scenario = {
        "operator": {"form": "second_order", "mass": M, "stiffness": K, "B": B},
        "input": {"u": {"data": u, "axes": ["time", "shot", "input"]}},
        "time": {"dt": 1e-3},
        "snapshots": EVERY_STEP,
    }
    return scenario, lambda shot: vibration(M, 0 * M, K, B, u[:, shot], 1e-3)


def test_a_loud_slow_input_does_not_hide_a_fast_one():
    t = 1e-3 * np.arange(400)[:, None, None]
    slow, fast = 100 * np.sin(2 * t) * [1, 0], np.sin(590 * t) * [0, 1]
    for u, stiffness in (np.hstack([slow, fast]), 4.0), (slow + fast, 1e10):
        scenario, exact = two_oscillators(u, stiffness)
        assert misfit(states(run(scenario))[-1], exact(-1)) < 2e-3
    simulation = wavesim.Simulation(two_oscillators(slow)[0], "cpu")
    with pytest.warns(UserWarning, match="the implicit method errs by about 0.[12]"):
        simulation.set_input(fast[:, 0])


@pytest.mark.parametrize("rate", [1000.0, 3000.0])
def test_fast_growth_is_not_damped(rate):
    operator = {"form": "rate", "E": np.array([1.0, 0]), "A": np.array([[rate, 0], [1, -1]])}
    scenario = {"operator": operator, "initial": {"state": np.ones(2)}}
    found = states(run(scenario | {"time": {"dt": 1e-3, "steps": 20}}))[0, -1]
    assert found == pytest.approx(np.exp(0.02 * rate), rel=2e-3)


@pytest.mark.filterwarnings("ignore:the implicit method errs")  # in the multiplier
def test_a_motion_that_a_multiplier_prescribes_is_warned_of():
    K = scipy.sparse.block_array([[chain(5), np.eye(5, 1)], [np.eye(1, 5), None]])
    operator = {"form": "second_order", "mass": np.append(np.ones(5), 0), "stiffness": K}
    scenario = {"operator": operator | {"B": np.eye(6)[5]}, "time": {"dt": 0.1}}
    u = np.sin(0.02 * np.arange(50)) ** 2
    with pytest.warns(UserWarning, match="Lagrange multiplier in row 5"):
        found = states(run(scenario | {"input": {"u": u}, "snapshots": EVERY_STEP}))
    assert misfit(found[0, :, 0], u) < 1e-12


def stiff_bar(n=4000):
    """One element is a millionth as long as the others, so explicit steps are a thousandth."""
    lengths = np.where(np.arange(n + 1) == 5, 1e-6, 1.0)
    stretch = scipy.sparse.eye_array(n + 1, n) - scipy.sparse.eye_array(n + 1, n, k=-1)
    K = stretch.T @ scipy.sparse.diags_array(1 / lengths) @ stretch
    operator = {"form": "second_order", "mass": (lengths[1:] + lengths[:-1]) / 2, "stiffness": K}
    return {
        "operator": operator | {"B": np.eye(n, 1, -2000)},
        "input": {"wavelet": {"kind": "ricker", "frequency": 0.01}},
        "time": {"steps": 300, "dt": 5.0},
        "receivers": [{"rows": [2500, 3000]}],
    }


def test_auto_says_that_it_takes_the_cheaper_method_and_keeps_it_accurate(capsys):
    scenario = stiff_bar()
    with pytest.warns(UserWarning, match='takes the implicit method.* as fast here as "central"'):
        found = run(scenario, quiet=False).traces["main"]["state"][...]
    assert re.search(r"with \d+ substeps", capsys.readouterr().err)
    uniform = {"operator.mass": np.ones(4000), "operator.stiffness": chain(4000)}
    expected = run(scenario, set=uniform | {"operator.method": "taylor"})
    assert misfit(found, expected.traces["main"]["state"][...]) < 2e-3
    with pytest.warns(UserWarning, match="damps and delays fast modes.*; set time.dt = "):
        run(scenario, set={"operator.method": "implicit"})


def test_central_differences_judge_a_new_input():
    uniform = {"operator.mass": np.ones(4000), "operator.stiffness": chain(4000)}
    simulation = wavesim.Simulation(stiff_bar(), "cpu", set=uniform | {"time.dt": 0.5})
    with pytest.warns(UserWarning, match="central differences put waves"):
        simulation.set_input({"wavelet": {"kind": "ricker", "frequency": 0.1}})


def test_auto_says_that_it_takes_central_differences(capsys):
    uniform = {"operator.mass": np.ones(4000), "operator.stiffness": chain(4000)}
    run(stiff_bar(), set=uniform | {"time.dt": 0.2, "time.steps": 1500}, quiet=False)
    assert "taking central differences, with a phase error of about" in capsys.readouterr().err


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_it_resumes_to_the_same_bytes(backend, tmp_path, precision):
    scenario = random_case(4) | {"run": {"precision": precision}}
    scenario["operator"]["mass"][7] = scenario["operator"]["mass"][:, 7] = 0
    scenario["time"] = {"steps": 200, "dt": 0.2}
    del scenario["input"]
    scenario["initial"]["state"] = np.outer([1, 2, 3], scenario["initial"]["state"])
    scenario["initial"]["state"] = {"data": scenario["initial"]["state"], "axes": ["shot", "index"]}
    run(scenario, tmp_path / "whole", backend=backend)
    run(scenario, tmp_path / "parts", stop_after=150, backend=backend)
    resume(tmp_path / "parts", scenario, backend=backend)
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        ({"E": np.diag([1.0, 0, 1]), "A": np.diag([-1.0, 0, -1])}, "singular together, at row 1"),
        ({"E": np.ones((3, 3)), "A": -np.ones((3, 3))}, "E and A are singular together"),
        ({"E": np.diag([1.0, 0, 1]), "method": "exact"}, "operator.E is singular, at row 1"),
        ({"E": consistent_mass(3), "method": "taylor"}, "operator.E is not diagonal"),
        ({"E": np.eye(2)}, "operator.E is 2 × 2, but must be the same size"),
    ],
)
def test_mistakes_are_named(operator, message):
    operator = {"form": "rate", "A": -chain(3)} | operator
    scenario = {"operator": operator, "initial": {"state": noise(3)}}
    assert message in refusal(scenario | {"time": {"steps": 2, "dt": 0.1}})


def test_check_counts_the_factorisation():
    side = 40
    K = scipy.sparse.kronsum(scipy.sparse.kronsum(chain(side), chain(side)), chain(side))
    scenario = {
        "operator": {"form": "rate", "A": -K, "method": "implicit"},
        "initial": {"state": np.ones(side**3)},
        "time": {"steps": 1, "dt": 1.0},
    }
    plan = wavesim.check(scenario, backend="cpu")
    assert "the sparse factorisation, in about" in plan.summary["preparation"]
    assert plan.memory > 5e8 < plan.disk
