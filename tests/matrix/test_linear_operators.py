"""A LinearOperator gives what its matrix gives."""

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import LinearOperator
from support import assert_same_outputs, refusal, resume, run, same_bytes
from systems import chain, noise

LARGE = 3100  # beyond which the entries of an operator are not found


def hidden(matrix):
    """It takes only vectors with one axis, and spoils them."""

    def times(factor):
        def product(x):
            assert x.ndim == 1
            found, x[:] = factor @ x, 0
            return found

        return product

    return LinearOperator(matrix.shape, times(matrix), times(matrix.T), dtype=matrix.dtype)


def sparse(rows, columns, seed=0):
    return scipy.sparse.random_array((rows, columns), density=3 / columns, rng=seed).tocsr()


def matrices(form, n):
    mass = scipy.sparse.diags_array([1.0, 4.0, 1.0], offsets=[-1, 0, 1], shape=(n, n)) / 6
    lumped, common = scipy.sparse.diags_array(1 + noise(n) ** 2), {"C": sparse(4, n)}
    driven = common | {"B": noise((n, 2))}
    return {
        "step": driven | {"A": 0.2 * chain(n), "D": noise((4, 2)), "basis": sparse(n + 5, n)},
        "synthesis": common | {"A": sparse(n, n)},
        "rate": common | {"A": -chain(n), "E": lumped, "B": sparse(n, n)},
        "lumped": driven | {"mass": lumped, "stiffness": chain(n), "damping": 0.1 * chain(n)},
        "consistent": driven | {"mass": mass, "stiffness": chain(n)},
    }[form]


def scenario_of(form, given):
    inputs = given.get("B", given.get("A")).shape[1]
    operator = {"form": "second_order" if "mass" in given else form} | given
    return {
        "operator": operator | ({} if form in ("step", "synthesis") else {"method": "taylor"}),
        "input": {"u": {"data": noise((8, 2, inputs)), "axes": ["time", "shot", "input"]}},
        "time": {"dt": 0.5},
        "receivers": [{"name": "some", "rows": [0, 7]}],
        "snapshots": [{"every_steps": 2}],
        "maps": [{"kind": "peak"}],
    }


@pytest.mark.parametrize("n", [40, LARGE])
@pytest.mark.parametrize("form", ["step", "synthesis", "rate", "lumped", "consistent"])
def test_every_matrix_may_be_one(backend, form, n):
    given = matrices(form, n)
    found = run(scenario_of(form, {key: hidden(A) for key, A in given.items()}), backend=backend)
    assert_same_outputs(found, run(scenario_of(form, given)), 1e-10)


@pytest.mark.gpu
@pytest.mark.parametrize("n", [40, LARGE])
@pytest.mark.parametrize("form", ["step", "lumped"])
def test_so_may_one_of_cupy(backend, form, n):
    import cupyx.scipy.sparse
    import cupyx.scipy.sparse.linalg

    given = matrices(form, n)
    on_gpu = {
        k: cupyx.scipy.sparse.csr_matrix(scipy.sparse.csr_matrix(A)) for k, A in given.items()
    }
    operators = {key: cupyx.scipy.sparse.linalg.aslinearoperator(A) for key, A in on_gpu.items()}
    found = run(scenario_of(form, operators), backend=backend)
    assert_same_outputs(found, run(scenario_of(form, given)), 1e-10)


def test_a_split_step_fourier_propagator():
    """A free wave packet spreads as the closed form says. The matrix would take 270 MB."""
    n, x = 4096, np.linspace(-100, 100, 4096, endpoint=False)
    turn = np.exp(-0.25j * (2 * np.pi * np.fft.fftfreq(n, 200 / n)) ** 2)
    A = LinearOperator((n, n), lambda psi: np.fft.ifft(turn * np.fft.fft(psi)))
    scenario = {
        "operator": {"form": "step", "A": A},
        "initial": {"state": np.exp(-(x**2) / 2)},
        "time": {"steps": 10, "dt": 0.5},
    }
    found = run(scenario).snapshots["main"]["state"][0, -1]
    assert abs(found - np.exp(-(x**2) / (2 + 10j)) / np.sqrt(1 + 5j)).max() < 1e-12


def test_a_large_input_operator_beside_a_dense_matrix():
    B = sparse(50, LARGE)
    scenario = scenario_of("step", {"A": 0.1 * noise((50, 50)), "B": B})
    with pytest.warns(UserWarning, match="time_block is not used"):
        found = run(scenario, set={"operator.B": hidden(B), "operator.time_block": 4})
    assert_same_outputs(found, run(scenario), 1e-12)


def test_a_transposed_synthesis_uses_the_adjoint():
    A = sparse(6, LARGE)
    scenario = {"operator": {"form": "synthesis", "transpose": True}, "input": {"u": noise((5, 6))}}
    expected = run(scenario, set={"operator.A": A})
    assert_same_outputs(run(scenario, set={"operator.A": hidden(A)}), expected, 1e-12)
    one_way = LinearOperator(A.shape, lambda x: A @ x, dtype=float)
    assert "give the LinearOperator an rmatvec" in refusal(scenario, set={"operator.A": one_way})


def test_a_resume_needs_the_same_operator(tmp_path):
    given = matrices("lumped", LARGE)
    scenario = scenario_of("lumped", given | {"stiffness": hidden(given["stiffness"])})
    run(scenario, tmp_path / "whole")
    run(scenario, tmp_path / "parts", stop_after=3)
    other = {"operator.stiffness": hidden(1.01 * given["stiffness"])}
    assert "has changed" in refusal(scenario, output=tmp_path / "parts", resume=True, set=other)
    resume(tmp_path / "parts", scenario)
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")


@pytest.mark.parametrize(
    ("function", "method", "message"),
    [
        (lambda x: 1 - x, "auto", "operator.A: the LinearOperator is not linear"),
        (lambda x: np.nan * x, "auto", "returns NaN or infinity"),
        (lambda x: x[1:], "auto", "operator.A: the LinearOperator fails on a vector of 3,100"),
        (lambda x: -x, "implicit", "needs the entries of the matrices"),
        (lambda x: -1e9 * x, "auto", "on this stiff system"),
    ],
)
def test_mistakes_are_named(function, method, message):
    A = LinearOperator((LARGE, LARGE), function, dtype=float)
    scenario = {"operator": {"form": "rate", "A": A, "method": method}}
    scenario |= {"initial": {"state": noise(LARGE)}, "time": {"steps": 1, "dt": 1.0}}
    assert message in refusal(scenario)
