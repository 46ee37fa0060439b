"""Matrices from files, and errors in matrix scenarios."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
from matrix_files import SHIFT, WRITERS, driven, shifted, sparse
from support import ODD, ROOT, keys_of, misfit, refusal, run
from systems import chain, noise, states

import wavesim
from wavesim.arrays import is_mapped
from wavesim.inputs import formats


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("factor", [1, 1.0, 1j])
def test_a_pulse_moves_the_same_way_from_every_format(name, factor, tmp_path):
    (write, reference), A = WRITERS[name], SHIFT * factor
    write(tmp_path / name, A)
    reference = (
        reference | {"file": tmp_path / name} | ({"dtype": A.dtype.str} if name == "A.bin" else {})
    )
    expected = [[1, 0, 0], [0, factor, 0], [0, 0, 2 * factor**2], [6 * factor**3, 0, 0]]
    np.testing.assert_array_equal(states(run(shifted(reference)))[0], expected)


@pytest.mark.parametrize("name", ["A.npy", "A.npz", "73.MAT", "A.h5"])
def test_what_can_be_mapped_is(name, tmp_path):
    write, reference = WRITERS[name]
    write(tmp_path / name, SHIFT * 1j)
    assert is_mapped(formats.read(tmp_path / name, reference.get("key"), None, {})[0])


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "A.bin"])
def test_a_damaged_file_gets_a_message(name, tmp_path):
    write, reference = WRITERS[name]
    write(path := tmp_path / name, SHIFT * 1.5)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert name in refusal(shifted(reference | {"file": path}))


def test_files_that_need_a_key_or_axes(tmp_path):
    for name in "A.npz", "struct.mat", "A.h5":
        WRITERS[name][0](tmp_path / name, SHIFT)
    np.savez(tmp_path / "pickle.npz", np.array([{}]))
    assert "set key to one of: A, B" in refusal(shifted({"file": tmp_path / "A.npz"}))
    assert "has no s.A; set key to one of: s.t, s.n" in refusal(
        shifted({"file": tmp_path / "struct.mat", "key": "s.A"})
    )
    assert "add axes" in refusal(shifted({"file": tmp_path / "A.h5", "key": "model/A"}))
    assert "pickled" in refusal(shifted({"file": tmp_path / "pickle.npz"}))


@pytest.mark.parametrize("dtype", [int, float])
@pytest.mark.parametrize("damage", [{"indices": [0, 1, 9]}, {"indptr": [0, 10**9, 2, 3]}])
def test_a_sparse_index_out_of_range_is_refused(damage, dtype, tmp_path):
    A = sparse(SHIFT, dtype=dtype)
    parts = {"data": A.data, "indptr": A.indptr, "indices": A.indices} | damage
    np.savez(tmp_path / "A.npz", format="csr", shape=(3, 3), **parts)
    assert "damaged sparse matrix" in refusal(shifted({"file": tmp_path / "A.npz"}))


def test_files_that_matlab_wrote(data):
    def read(name, key):
        return formats.read(data / name, key, None, {})[0]

    expected = np.array([[0, 6, 0], [8, 0, 1], [0, 0, 9]])
    np.testing.assert_array_equal(
        read("matrices/v73_sparse.mat", "sparse_random").toarray(), expected
    )
    np.testing.assert_array_equal(
        read("matrices/v73_sparse.mat", "sparse_complex").toarray(), (1 + 1j) * expected
    )
    assert read("matrices/v73_sparse.mat", "sparse_zeros").shape == (20, 20)
    assert (
        read("matrices/bcsstm01.mat", "Problem.A") != read("matrices/bcsstm01.mtx", None)
    ).nnz == 0
    layered = read("models/velocityModel.mat", None)
    assert np.ptp(layered[0]) == 0 < np.ptp(layered[:, 0])  # z comes first, as in MATLAB


@pytest.mark.parametrize(
    ("A", "start", "precision", "expected"),
    [
        ("f4", "f4", None, "f4"),
        ("f4", "c8", None, "c8"),
        ("u1", "f4", None, "f8"),
        ("f8", "f8", "float32", "f4"),
        ("c8", "f4", "float64", "c16"),
    ],
)
def test_precision_follows_the_arrays(A, start, precision, expected):
    scenario = shifted((SHIFT * 80).astype(A)) | {
        "initial": {"state": np.eye(3, dtype=start)[0]},
        "run": {"precision": precision},
    }
    found = states(run(scenario))
    assert (found.dtype, found[0, 3, 0]) == (expected, 6 * 80**3)


def test_a_shape_lays_the_state_out_as_a_picture():
    operator = {"form": "step", "A": np.eye(6), "shape": {"x": 3, "z": 2}, "axes": ["x", "z"]}
    array = run(
        {"operator": operator, "initial": {"state": np.arange(6)}, "time": {"steps": 1}}
    ).snapshots["main"]["state"]
    assert array.dims == ("shot", "time", "z", "x")
    assert array[0, 1].tolist() == [[0, 2, 4], [1, 3, 5]]


def test_a_signal_may_be_a_row_and_a_single_mode_a_vector():
    scenario = {"operator": {"form": "synthesis", "A": [1, 2]}, "input": {"u": [[3, 4, 5]]}}
    assert states(run(scenario))[0].tolist() == [[3, 6], [4, 8], [5, 10]]


@pytest.mark.parametrize("stored", [np.array, sparse], ids=["dense", "sparse"])
def test_a_fault_in_a_transposed_matrix_is_named_by_its_own_index(stored):
    A = np.ones((2, 3))
    A[0, 2] = np.nan
    operator = {"form": "synthesis", "A": stored(A), "transpose": True}
    scenario = {"operator": operator, "input": {"u": noise((5, 2))}}
    assert "operator.A is nan at index (0, 2)" in refusal(scenario)


def test_a_synthesis_that_may_overflow_is_warned_of():
    huge = np.float32([1, 1e30, 1])
    with pytest.warns(UserWarning, match="may be too large for float32"):
        run({"operator": {"form": "synthesis", "A": huge}, "input": {"u": huge}})


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"operator.A": noise((4, 3))}, "operator.A is 4 × 3, but must be square"),
        (
            {"operator.B": noise((2, 4))},
            "operator.B is 2 × 4, but needs 4 rows, since A is 4 × 4; if it is stored transposed",
        ),
        (
            {"operator.C": chain(5)},
            "operator.C is 5 × 5, sparse with 13 entries, but needs 4 columns",
        ),
        ({"input.u": noise((9, 3))}, "input.u has 9 samples of 3 inputs, but B is 4 × 2"),
        (
            {"input": {"wavelet": {"kind": "ricker", "frequency": 1}}},
            "input.wavelet is one signal, but B is 4 × 2",
        ),
        ({"initial.state": noise(5)}, "initial.state: has the shape (5,), but"),
        ({"initial.velocity": noise(4)}, 'belongs to form = "second_order"'),
        ({"operator.A": np.diag([1, 1, np.nan, 1])}, "operator.A is nan at index (2, 2)"),
        (
            {"operator.A": sparse(np.eye(4, k=1) * [1, 1, 1, 1e308]) * np.inf},
            "operator.A is inf at index (0, 1)",
        ),
        ({"initial.state": 1e50 * noise(4), "run.precision": "float32"}, "too much for float32"),
        ({"operator.form": "rate", "operator.A": -1e300 * np.eye(4)}, "out of range"),
        ({"operator.form": "rate", "operator.method": "central"}, "needs a second_order"),
        (
            {"operator.B": noise(4), "input": {"wavelet": {"kind": "ricker", "frequency": 25}}},
            "too fast for steps of 1 s",
        ),
        ({"operator.a": 1}, "operator.a: unknown key; did you mean A?"),
        ({"operator.accumulate": True}, 'form = "step" does not use accumulate'),
        ({"operator.form": "second_order"}, "does not use A"),
        ({"operator.shape": {"x": 3}}, "does not hold the state's 4 values"),
        ({"operator.shape": {"x": 2, "z": 2}}, "shape needs axes"),
        ({"operator.form": "rate", "input.u": noise((9, 2))}, "time.dt: is missing"),
        ({"receivers.0.rows": [4]}, "there is no row 4"),
        ({"receivers.0.name": "main"}, "also holds C x"),
        ({"maps.0.window": {"x": 1}}, "there is no x axis; use index"),
        ({"input": None, "initial": {}}, "nothing would move"),
        ({"grid": {}}, "grid: unknown key"),
    ],
)
def test_an_error_is_named(overrides, cause):
    assert cause in refusal(driven(), set=overrides)


@pytest.mark.parametrize("value", ODD, ids=repr)
@pytest.mark.parametrize("form", ["step", "rate"])
def test_any_value_of_any_key_gives_a_run_or_a_message(value, form):
    refused = 0
    for key in list(keys_of(driven()))[1:]:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)
                run(driven(), set={"operator.form": form, key: value}, stop_after=20)
        except (wavesim.ScenarioError, wavesim.RunError):
            refused += 1
        except Exception as error:
            error.add_note(f"with {key} = {value!r}")
            raise
    assert refused


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    subprocess.run(
        [sys.executable, ROOT / "scenarios/make_matrices.py", folder / "matrices"], check=True
    )

    def example(name):
        (folder / f"{name}.toml").write_text((ROOT / f"scenarios/{name}.toml").read_text())
        result = run(folder / f"{name}.toml", folder / name, plot=True)
        assert len(list((folder / name / "plots").iterdir())) == len(result.snapshots) + len(
            result.traces
        ) + len(result.maps)
        return result

    return example


def test_the_drum_starts_from_its_dent_and_rings_at_its_fundamental(examples):
    result = examples("drum")
    y, x = np.mgrid[-1:1:121j, -1:1:121j]
    assert misfit(states(result)[0, 0], 1e-3 * np.exp(-((x - 0.35) ** 2 + y**2) / 0.12**2)) < 0.02
    fundamental = abs(result.maps["spectrum"]["state"][0, 0])
    assert np.unravel_index(fundamental.argmax(), (121, 121)) == pytest.approx((60, 60), abs=6)


@pytest.mark.quick(0)
def test_the_wave_packet_keeps_its_probability_and_partly_tunnels(examples):
    density = abs(states(examples("wave_packet"))[0]) ** 2
    np.testing.assert_allclose(density.sum(axis=1), 1, atol=1e-9)
    assert 0.1 < density[-1, 300:].sum() < 0.9


def test_the_bar_moves_at_the_force_over_its_impedance(examples):
    velocity = examples("bar").traces["main"]["velocity"]
    first = velocity[0, :, 0][velocity.coords["time"] < 1.5e-4]
    assert first.max() == pytest.approx(1000 / (4e-4 * np.sqrt(210e9 * 7850)), rel=0.01)
