"""Matrices and inputs that do not fit, sparse ones, and the tensor cores."""

import json
import tracemalloc

import h5py
import numpy as np
import pytest
import scipy.sparse
import systems
from support import misfit, resume, run, same_bytes
from systems import noise, stable, states

import wavesim
from wavesim import backends
from wavesim.backends.cpu.algebra import CpuAlgebra
from wavesim.codegen import matrix
from wavesim.matrix import operators


def choices(folder):
    with h5py.File(folder / "result.h5") as file:
        return json.loads(file.attrs["choices"])


@pytest.fixture
def small_device(monkeypatch, backend):
    """One with 24 MB, to which any input counts as large."""
    monkeypatch.setattr(type(backends.load(backend)), "free_memory", lambda _: 24 << 20)
    monkeypatch.setattr("wavesim.matrix.operators._RESIDENT_BYTES", 0)
    return backend


@pytest.mark.parametrize("order", "CF")
def test_a_basis_larger_than_the_device_goes_through_in_panels(order, small_device, tmp_path):
    A, u = noise((20_011, 400), "f4"), noise((333, 400), "f4")
    np.save(
        tmp_path / "A.npy", A.astype(">f4", order=order)
    )  # not even the CPU can use it as it is
    scenario = {
        "operator": {"form": "synthesis", "A": {"file": tmp_path / "A.npy"}},
        "input": {"u": u},
        "maps": [{"kind": "peak"}],
        "snapshots": [{"every_steps": 50}],
    }
    result, x = run(scenario, tmp_path / "whole", backend=small_device), u.astype(float) @ A.T
    assert 0 < choices(tmp_path / "whole")["state.panel_rows"] < 2000
    assert misfit(states(result)[0], x[::50]) < 1e-6
    assert misfit(result.maps["peak"]["state"][0], abs(x).max(axis=0)) < 1e-6
    run(scenario, tmp_path / "broken", backend=small_device, stop_after=100)
    resume(tmp_path / "broken", scenario, backend=small_device)
    assert same_bytes(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize("order", "CF")
def test_an_input_larger_than_the_device_streams(order, small_device):
    A, u = noise((30, 900), "c16"), noise((701, 3, 900), "c16")
    scenario = {
        "operator": {"form": "synthesis", "A": A},
        "input": {"u": {"data": u.copy(order), "axes": ["time", "shot", "input"]}},
        "time": {"steps": 800},
        "snapshots": [{"every_steps": 1}],
    }
    assert u.nbytes > 24 << 20
    assert misfit(states(run(scenario, backend=small_device)), systems.synthesis(A, u, 800)) < 1e-14


@pytest.mark.gpu
def test_a_basis_in_memory_goes_through_in_panels_twice_over(monkeypatch):
    """It is pinned where it lies, and let go again."""
    monkeypatch.setattr(type(backends.load("cuda")), "free_memory", lambda _: 24 << 20)
    A, u = noise((20_011, 400), "f4"), noise((333, 400), "f4")
    scenario = {
        "operator": {"form": "synthesis", "A": A},
        "input": {"u": u},
        "maps": [{"kind": "peak"}],
    }
    for _ in range(2):
        peak = run(scenario, backend="cuda").maps["peak"]["state"][0]
        assert misfit(peak, abs(u.astype(float) @ A.T).max(axis=0)) < 1e-6


@pytest.mark.gpu
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("stored", ["f4", "f8"])
def test_a_large_matrix_reaches_the_gpu_whole_through_pinned_buffers(order, stored, monkeypatch):
    monkeypatch.setattr(operators, "_STAGED_BYTES", 0)
    monkeypatch.setattr(operators, "PIECE_BYTES", 4000)
    A = noise((1003, 61)).astype(stored, order=order)
    device = operators.Device(backends.load("cuda"), np.dtype("f4"), 1)
    assert np.array_equal(device.stack(A[None]).get()[0], A.astype("f4"))


def test_more_shots_than_fit_go_through_in_batches(small_device, tmp_path):
    A, B, u = stable(200), noise((200, 2)), noise((20, 1, 2))
    start = noise((701, 200))
    scenario = {
        "operator": {"form": "step", "A": A, "B": B},
        "input": {"u": u[:, 0]},
        "initial": {"state": {"data": start, "axes": ["shot", "index"]}},
        "time": {"steps": 30},
        "snapshots": [{"times": [30]}],
        "maps": [{"kind": "peak"}],
    }
    run(scenario, tmp_path, backend=small_device, stop_after=30)
    assert 1 < choices(tmp_path)["shots_at_once"] < 701
    result, x = (
        resume(tmp_path, scenario, backend=small_device),
        systems.recurrence(A, B, u, start, 30),
    )
    assert misfit(states(result)[:, 0], x[:, 30]) < 1e-13
    assert misfit(result.maps["peak"]["state"][...], abs(x).max(axis=1)) < 1e-13


@pytest.fixture
def large_file(tmp_path):
    """160 MB of a basis, of which only one value is set."""
    A = np.lib.format.open_memmap(tmp_path / "A.npy", "w+", "f4", (40_000, 1000))
    A[123, 4] = 2
    operator = {"form": "synthesis", "A": {"file": tmp_path / "A.npy"}}
    return {
        "operator": operator,
        "input": {"u": noise((20, 1000), "f4")},
        "maps": [{"kind": "peak"}],
    }


def test_a_large_file_is_mapped_and_not_read_into_memory(large_file, tmp_path):
    tracemalloc.start()
    result = run(large_file, tmp_path / "run")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
    assert result.maps["peak"]["state"][0, 123] == 2 * abs(noise((20, 1000), "f4")[:, 4]).max()


def test_a_mapped_file_that_changes_during_the_run_fails_it(large_file, tmp_path, monkeypatch):
    multiply = CpuAlgebra.multiply

    def meddle(*arguments):
        with (tmp_path / "A.npy").open("ab") as file:
            file.write(b"more")
        multiply(*arguments)

    monkeypatch.setattr(CpuAlgebra, "multiply", meddle)
    with pytest.raises(wavesim.RunError, match=r"A\.npy was written to during the run"):
        run(large_file, tmp_path / "run")
    assert not wavesim.open(tmp_path / "run").complete


@pytest.mark.parametrize(("n", "per_row"), [(70_001, 3), (40_003, 12), (3001, 300)])
@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_sparse_steps_give_the_same_bits_every_time(n, per_row, dtype, backend):
    rng = np.random.default_rng(0)
    entries = noise(n * per_row, dtype) / per_row, tuple(rng.integers(0, n, (2, n * per_row)))
    A, start = scipy.sparse.coo_array(entries, shape=(n, n)), noise((3, n), dtype)
    scenario = {
        "operator": {"form": "step", "A": A},
        "initial": {"state": {"data": start, "axes": ["shot", "index"]}},
        "time": {"steps": 2},
        "snapshots": [{"times": [2]}],
    }
    results = [
        states(run(scenario, backend=backend)) for _ in range(50 if backend == "cuda" else 2)
    ]
    assert len({result.tobytes() for result in results}) == 1
    assert misfit(results[0][:, 0], (A @ (A @ start.T.astype(complex))).T) < (
        1e-6 if dtype == "f4" else 1e-14
    )


def test_sparse_indices_widen_rather_than_wrap():
    wide = scipy.sparse.csr_array(([1.0], ([0], [2**31 + 5])), shape=(1, 2**32))
    assert matrix.pack(wide).columns.tolist() == [2**31 + 5]
    assert matrix.pack(systems.chain(100_000)).columns.dtype == np.int16


def scaled(values, rows=0.0, columns=0.0):
    """By factors over that many decades."""
    rng = np.random.default_rng(1)
    by_row, by_column = (
        10 ** rng.uniform(-d / 2, d / 2, n)
        for d, n in zip((rows, columns), values.shape, strict=True)
    )
    return (values * by_row[:, None] * by_column).astype("f4")


def bumps(count, width):
    return np.exp(-(((np.linspace(0, 700, count)[:, None] - np.arange(700)) / width) ** 2)).astype(
        "f4"
    )


BASIS, COEFFICIENTS = noise((9001, 700)), noise((300, 700))
TENSOR_CASES = {
    "plain": (scaled(BASIS), scaled(COEFFICIENTS), True),
    "tiny": (scaled(BASIS * 1e-20), scaled(COEFFICIENTS * 1e12), True),
    "rows and samples": (scaled(BASIS, rows=20), scaled(COEFFICIENTS, rows=12), True),
    "columns that cancel": (
        scaled(BASIS, columns=20),
        (1 / scaled(1 / COEFFICIENTS, columns=20)),
        True,
    ),
    "positive": (scaled(abs(BASIS)), scaled(abs(COEFFICIENTS)), None),
    "far tails": (bumps(9001, 40), bumps(300, 40), False),
}


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:.*too wide a range")
@pytest.mark.parametrize("name", TENSOR_CASES)
def test_split_float16_is_as_accurate_as_float32_or_is_not_used(name, tmp_path, record_property):
    A, u, split = TENSOR_CASES[name]
    scenario = {
        "operator": {"form": "synthesis", "A": A, "time_block": 128},
        "input": {"u": u},
        "snapshots": [{"every_steps": 1}],
    }
    found = states(run(scenario, tmp_path / "whole", backend="cuda"))[0]
    assert split in (None, choices(tmp_path / "whole")["frames.split"])
    exact, terms = u.astype(float) @ A.T, abs(u).astype(float) @ abs(A).T
    record_property("misfit", float(misfit(found, exact)))
    assert misfit(found, exact) < 2e-6
    assert (abs(found - exact) <= 3e-6 * terms + 1e-34).all()
    run(scenario, tmp_path / "broken", backend="cuda", stop_after=150)
    resume(tmp_path / "broken", scenario, backend="cuda")
    assert same_bytes(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.gpu
def test_cupy_arrays_serve_as_matrices_and_inputs():
    import cupy
    import cupyx.scipy.sparse

    A, B, u = systems.chain(50) / 4, noise((50, 3)), noise((300, 2, 3))
    operator = {
        "form": "step",
        "A": cupyx.scipy.sparse.csr_matrix(scipy.sparse.csr_matrix(A)),
        "B": cupy.asarray(B),
    }
    given = {"u": {"data": cupy.asarray(u), "axes": ["time", "shot", "input"]}}
    for backend in "cuda", "cpu":
        result = run(
            {"operator": operator, "input": given, "snapshots": [{"every_steps": 1}]},
            backend=backend,
        )
        assert misfit(states(result), systems.recurrence(A, B, u, np.zeros(50), 299)) < 1e-13


@pytest.mark.gpu
@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_matrix_checkpoint_resumes_on_the_other_back_end(first, second, tmp_path):
    scenario = {
        "operator": {"form": "step", "A": stable(40), "time_block": 16},
        "initial": {"state": noise(40)},
        "time": {"steps": 100},
        "maps": [{"kind": "rms"}],
    }
    run(scenario, tmp_path, backend=first, stop_after=40)
    resumed, whole = resume(tmp_path, scenario, backend=second), run(scenario)
    assert misfit(resumed.maps["rms"]["state"][...], whole.maps["rms"]["state"][...]) < 1e-13
