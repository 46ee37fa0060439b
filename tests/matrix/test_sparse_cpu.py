"""The CPU's compiled sparse products have the bits of SciPy's, alone and in replayed steps."""

import platform
import shlex
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import scipy.sparse as sp

import wavesim
from wavesim.backends.cpu import compiler, sparse
from wavesim.backends.cpu.algebra import CpuAlgebra

REAL = "float32", "float64"


@pytest.fixture
def use_compiler(monkeypatch):
    """Sets the C compiler for the rest of a test."""

    def use(command):
        monkeypatch.setenv("CC", command)
        sparse.is_compiled.cache_clear()
        sparse._library.cache_clear()

    yield use
    sparse.is_compiled.cache_clear()
    sparse._library.cache_clear()


def scattered(rng, rows=203, columns=203, density=0.04):
    return sp.random_array((rows, columns), density=density, rng=rng, format="csr")


def banded(rng):
    offsets = -17, -1, 0, 1, 17
    matrix = sp.diags_array([rng.random(700 - abs(k)) for k in offsets], offsets=offsets).tocsr()
    matrix.data[rng.random(matrix.nnz) < 0.05] = 0
    matrix.eliminate_zeros()
    return matrix


def membrane(rng=None, side=37):
    line = sp.diags_array([-1.1, 2.3, -1.1], offsets=(-1, 0, 1), shape=(side, side))
    return sp.csr_array(sp.kronsum(line, line))


def with_empty_rows(rng):
    kept = (rng.random(203) < 0.7) & (np.arange(203) // 50 != 1)
    return (sp.diags_array(1.0 * kept) @ scattered(rng)).tocsr()


def with_dense_row(rng):
    return sp.vstack([scattered(rng), sp.csr_array(rng.random((1, 203))), scattered(rng)], "csr")


def unsorted_with_duplicates(rng):
    starts = np.cumsum([0, *rng.integers(3, 9, 100)])
    return sp.csr_array((rng.random(starts[-1]), rng.integers(0, 20, starts[-1]), starts))


MATRICES = {
    "scattered": scattered,
    "banded": banded,
    "uniform": membrane,
    "empty rows": with_empty_rows,
    "dense row": with_dense_row,
    "unsorted": unsorted_with_duplicates,
    "wide": lambda rng: scattered(rng, 35, 900),
    "tall": lambda rng: scattered(rng, 900, 3, 0.6),
    "one entry": lambda rng: sp.csr_array([[0.3]]),
    "no entries": lambda rng: sp.csr_array((40, 40)),
}


def assert_same_bits(ours, expected):
    assert ours.dtype == expected.dtype
    bits = f"u{min(ours.itemsize, 8)}"
    np.testing.assert_array_equal(*(np.ascontiguousarray(a).view(bits) for a in (ours, expected)))


def check_products(make, dtype):
    rng = np.random.default_rng(0)
    matrix = make(rng).astype(dtype)
    operator, (rows, columns) = CpuAlgebra(1).sparse(matrix, np.dtype(dtype)), matrix.shape
    for shots in 1, 2, 5, 19:
        around_x = np.full((2 * shots, columns + 3), np.nan, dtype)
        around_out = np.full((shots, rows + 5), 7, dtype)
        x, out = around_x[::-2, 1:-2], around_out[:, 2:-3]
        x[...], base = rng.standard_normal(x.shape), rng.standard_normal(out.shape).astype(dtype)
        x[:, ::7] *= np.finfo(dtype).smallest_normal
        base[:, ::3] = -0.0
        product = (matrix @ x.T).T
        operator.apply(x, out)
        assert_same_bits(out, product)
        operator.update(x, out, base, -0.3)
        assert_same_bits(out, base + product * -0.3)
        out[...] = base
        operator.apply(x, out, add=True)
        assert_same_bits(out, base + product)
        out[...] = 7
        assert (around_out == 7).all()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="SciPy may fuse its multiply-adds")
@pytest.mark.parametrize("dtype", REAL)
def test_the_c_is_used(dtype):
    """Or else the tests below would compare SciPy with itself."""
    assert sparse.pack(membrane().astype(dtype))


@pytest.mark.parametrize("dtype", REAL)
@pytest.mark.parametrize("name", MATRICES)
def test_a_product_has_the_bits_of_scipys(name, dtype):
    check_products(MATRICES[name], dtype)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are those of x86-64")
@pytest.mark.parametrize("flags", ["-mno-avx512f", "-mno-avx", "zig"])
def test_other_vector_widths_and_compilers(use_compiler, flags):
    if flags == "zig" and not find_spec("ziglang"):
        pytest.skip("needs the cc extra")
    zig = [sys.executable, "-m", "ziglang", "cc"]
    use_compiler(shlex.join(zig if flags == "zig" else [*compiler.find(), flags]))
    for dtype in REAL:
        assert sparse.is_compiled(np.dtype(dtype))
        for make in MATRICES.values():
            check_products(make, dtype)


@pytest.mark.parametrize("unusual", ["complex", "spaced values", "narrower x"])
def test_a_replay_repeats_work_that_the_c_cannot_do(unusual):
    rng, algebra = np.random.default_rng(0), CpuAlgebra(1)
    matrix = scattered(rng) * (1 + 2j if unusual == "complex" else 1)
    x = np.zeros((3, 406), "float32" if unusual == "narrower x" else matrix.dtype)
    x = x[:, ::2] if unusual == "spaced values" else x[:, :203]
    operator = algebra.sparse(matrix, matrix.dtype)
    product, copied = np.zeros((2, 3, 203), matrix.dtype)
    replay = algebra.capture(lambda: (operator.apply(x, product), algebra.copy(product, copied)))
    for _ in range(2):
        x[...] = rng.standard_normal(x.shape)
        replay()
        assert_same_bits(copied, (matrix @ x.T).T)


@pytest.mark.parametrize("seed", range(40))
def test_replayed_steps_have_the_bits_of_a_scipy_loop(seed):
    """The state is (x, v, inputs). Kicks and drifts can be made in place, and a mixing cannot."""
    rng, algebra, n, inputs = np.random.default_rng(seed), CpuAlgebra(1), 150, 20 * (seed % 2)
    dtype, shots, width = np.dtype(rng.choice(REAL)), rng.choice([1, 6, 19]), 2 * n + inputs

    def placed(block, row, column):
        block = sp.coo_array(block)
        places = block.row + row, block.col + column
        return sp.csr_array((block.data, places), shape=(width, width))

    kick = placed(scattered(rng, 100, n) if rng.random() < 0.5 else membrane(side=10), n, 0)
    kick += placed(np.ones((1, inputs)), n + 40, 2 * n)
    damping = placed(sp.diags_array(rng.random(20)), n + 60, n + 60)
    choices = {
        "drift": placed(sp.eye_array(n), 0, n),
        "damped": kick - damping,
        "other": kick + placed([[1.0]], n + 20, 5),
        "mixing": scattered(rng, width, width, 0.02),
    }
    matrices = [kick, choices["drift"], rng.choice([kick.copy(), *choices.values()])] * 2
    updates = [(m.astype(dtype), s) for m, s in zip(matrices, [0.1, 0.3, -0.2] * 2, strict=True)]
    operators = [(algebra.sparse(matrix, dtype), scale) for matrix, scale in updates]
    states, scratch = np.zeros((6, shots, width), dtype), list(np.zeros((2, shots, width), dtype))
    u = np.zeros((5, shots, inputs), dtype)

    def work():
        for step in range(5):
            y, other = scratch
            algebra.copy(states[step], y)
            if inputs:
                algebra.copy(u[step], y[:, -inputs:])
            for operator, scale in operators:
                operator.update(y, other, y, scale)
                y, other = other, y
            algebra.copy(y, states[step + 1])

    replay = algebra.capture(work)
    for _ in range(2):
        for array in states, u:
            array[...] = np.where(rng.random(array.shape) < 0.3, -0.0, rng.random(array.shape))
        y = states[0].copy()
        replay()
        for step in range(5):
            y[:, 2 * n :] = u[step]
            for matrix, scale in updates:
                y = y + (matrix @ y.T).T * scale
            assert_same_bits(states[step + 1], y)
        assert_same_bits(scratch[0], y)


def system(name):
    rng, K = np.random.default_rng(0), membrane(side=13)
    n, order = K.shape[0], rng.permutation(K.shape[0])
    central = {"form": "second_order", "mass": 1 + rng.random(n), "method": "central"}
    held = sp.diags_array(1e30 * (np.arange(n) < 5))
    operator = {
        "central": central | {"stiffness": K},
        "renumbered": central | {"stiffness": K[order][:, order]},
        "damped in part": central | {"stiffness": K, "damping": 0.01 * (np.arange(n) > 120)},
        "constrained": central | {"stiffness": K + held},
        "taylor": central | {"stiffness": K, "method": "taylor"},
        "step": {"form": "step", "A": K / 5},
    }[name]
    return {
        "operator": operator | {"B": sp.csr_array(([1.0], ([70], [0])), shape=(n, 1))},
        "input": {"u": rng.standard_normal((150, 1))},
        "initial": {
            "state": {
                "data": np.pad(rng.random((4, n - 5)), [(0, 0), (5, 0)]),
                "axes": ["shot", "index"],
            }
        },
        "time": {"dt": 1.0},
        "receivers": [{"rows": list(range(0, n, 4))}],
    }


@pytest.mark.filterwarnings("ignore:central differences put waves")
@pytest.mark.parametrize("precision", REAL)
@pytest.mark.parametrize(
    "name", ["central", "renumbered", "damped in part", "constrained", "taylor", "step"]
)
def test_a_run_has_the_same_bits_without_a_compiler(use_compiler, name, precision):
    def traces():
        result = wavesim.run(
            system(name), set={"run.precision": precision}, backend="cpu", quiet=True
        )
        return np.asarray(result.traces["main"]["state"][...])

    compiled = traces()
    use_compiler("no-such-compiler")
    assert not sparse.is_compiled(np.dtype(precision))
    assert np.abs(compiled[:, -1]).max() > 0
    assert_same_bits(compiled, traces())


@pytest.mark.skipif(platform.machine() != "x86_64", reason="SciPy may fuse its multiply-adds")
@pytest.mark.filterwarnings("ignore:central differences put waves")
@pytest.mark.parametrize("name", ["central", "renumbered", "damped in part"])
def test_central_differences_are_rewritten_to_share_their_kicks(monkeypatch, name):
    """A change to the loop of steps could lose half the speed, and no result would show it."""
    tables = []
    monkeypatch.setattr(
        "wavesim.backends.cpu.replay.Table",
        lambda jobs, **options: tables.append(jobs) or sparse.Table(jobs, **options),
    )
    wavesim.run(system(name), backend="cpu", quiet=True)
    assert sum(job.reuses is not None for job in max(tables, key=len)) > 100
