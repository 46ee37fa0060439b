"""Time blocks against plain NumPy loops, for every form, type and remainder."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import systems
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import misfit, resume, rough, run, same_bytes
from systems import dense, noise, stable, states

import wavesim
from wavesim.planning import make_plan
from wavesim.scenario import document

TYPES = st.sampled_from(["f4", "f8", "c8", "c16"])
STORAGES = st.sampled_from(["dense", "fortran", "sparse", "stack"])
BLOCKS = st.sampled_from(["auto", 1, 2, 3, 8, 13, 64])
EVERY_STEP = [{"every_steps": 1}]

examples = settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def tolerance(dtype):
    return 1e-5 if dtype in ("f4", "c8") else 1e-12


def stored(storage, make):
    """`make(seed)` gives one block."""
    if storage == "stack":
        return np.stack([make(seed) for seed in range(3)])
    return {"dense": np.asarray, "fortran": np.asfortranarray, "sparse": scipy.sparse.csc_array}[
        storage
    ](make(0))


def by_shot(u):
    return {"data": u, "axes": ["time", "shot", "input"]}


@st.composite
def recurrences(draw):
    """A scenario, and its states as (shot, time, row)."""
    dtype, steps, shots = draw(TYPES), draw(st.integers(1, 70)), draw(st.integers(1, 3))
    size = draw(st.sampled_from([1, 5, 37]))
    A = stored(draw(STORAGES), lambda seed: stable(size, dtype, seed))
    n, inputs = len(dense(A)), draw(st.integers(1, 3))
    B = noise((n, inputs), dtype)
    u = noise((draw(st.integers(1, 80)), draw(st.sampled_from([1, shots])), inputs), dtype)
    start = noise((shots, n), dtype)
    scenario = {
        "operator": {"form": "step", "A": A, "time_block": draw(BLOCKS)},
        "initial": {"state": {"data": start, "axes": ["shot", "index"]}},
        "time": {"steps": steps},
    }
    if driven := draw(st.booleans()):
        scenario["operator"]["B"] = scipy.sparse.coo_array(B) if draw(st.booleans()) else B
        scenario["input"] = {"u": by_shot(u)}
    return scenario, systems.recurrence(A, B, u * driven, start, steps), dtype


@st.composite
def syntheses(draw):
    dtype, steps, shots = draw(TYPES), draw(st.integers(1, 70)), draw(st.integers(1, 3))
    shape = draw(st.sampled_from([(1, 1), (45, 7), (6, 33)]))
    A = stored(draw(STORAGES), lambda seed: noise(shape, dtype, seed))
    transpose, accumulate = draw(st.booleans()), draw(st.booleans())
    acting = dense(A).T if transpose else dense(A)
    u = noise((draw(st.integers(1, 80)), shots, acting.shape[1]), dtype)
    start = noise((shots, len(acting)), dtype) if accumulate else None
    operator = {"form": "synthesis", "A": A, "transpose": transpose, "accumulate": accumulate}
    scenario = {
        "operator": operator | {"time_block": draw(BLOCKS)},
        "input": {"u": by_shot(u)},
        "time": {"steps": steps},
    }
    if accumulate:
        scenario["initial"] = {"state": {"data": start, "axes": ["shot", "index"]}}
    return scenario, systems.synthesis(acting, u, steps, start), dtype


@st.composite
def with_outputs(draw):
    """A scenario with some mix of outputs, and what each should hold."""
    scenario, x, dtype = draw(recurrences() | syntheses())
    steps, n, expected = x.shape[1] - 1, x.shape[2], {}
    first, stride = draw(st.integers(0, n - 1)), draw(st.sampled_from([1, 1, 2, 9]))
    area, rows = {"window": {"index": [first, n]}, "stride": stride}, slice(first, None, stride)
    kinds = draw(st.sets(st.sampled_from(["snapshots", "receivers", "maps", "C"]), min_size=1))
    if "snapshots" in kinds or kinds == {"C"}:
        times = sorted(draw(st.sets(st.integers(0, steps), min_size=1) | st.just(range(steps + 1))))
        scenario["snapshots"] = [{"times": times} | area]
        expected["snapshots", "main", "state"] = x[:, times, rows]
    if "receivers" in kinds:
        chosen, every = (
            draw(st.lists(st.integers(0, n - 1), min_size=1, max_size=3)),
            draw(st.integers(1, 5)),
        )
        scenario["receivers"] = [{"name": "few", "rows": chosen, "every_steps": every}]
        expected["traces", "few", "state"] = x[:, ::every, chosen]
    if "maps" in kinds:
        scenario["maps"] = [{"kind": "peak"} | area]
        expected["maps", "peak", "state"] = abs(x[:, :, rows]).max(axis=1)
    if "C" in kinds:
        C = scenario["operator"]["C"] = noise((2, n), dtype) / n**0.5
        expected["traces", "main", "output"] = x @ C.T
    return scenario, expected, dtype, abs(x).max()


@rough
@examples
@given(with_outputs())
def test_every_output_equals_the_plain_loop(backend, case):
    scenario, expected, dtype, scale = case
    result = run(scenario, backend=backend)
    for (kind, name, field), values in expected.items():
        found = getattr(result, kind)[name][field]
        assert found.dtype == (np.finfo(dtype).dtype if kind == "maps" else dtype)
        np.testing.assert_allclose(found[...], values, rtol=0, atol=tolerance(dtype) * scale)


@pytest.mark.quick(0)
@rough
@settings(examples, max_examples=60)
@given(with_outputs(), st.integers(0, 70), st.integers(1, 9))
def test_a_resume_changes_no_byte(backend, case, stop, every):
    scenario = case[0] | {"checkpoint": {"every_steps": every}}
    with tempfile.TemporaryDirectory() as name:
        whole, broken = Path(name, "whole"), Path(name, "broken")
        run(scenario, whole, backend=backend)
        result = run(scenario, broken, backend=backend, stop_after=stop)
        if not result.complete and (saved := sorted(broken.glob("checkpoints/*"))):
            saved[-1].unlink()  # the one before lies inside a block
        resume(broken, scenario, backend=backend)
        assert same_bytes(whole, broken)


def free(A, steps, time_block, **tables):
    operator = {"form": "step", "A": A, "time_block": time_block}
    start = {"state": noise(A.shape[0], A.dtype)}
    return {
        "operator": operator,
        "initial": start,
        "time": {"steps": steps},
        "snapshots": EVERY_STEP,
    } | tables


def facts(scenario, backend="cpu"):
    return make_plan(document.obtain(scenario), backend).summary


@pytest.mark.parametrize(("time_block", "end"), [(1, 21), (16, 31)])
def test_a_stop_waits_for_the_end_of_a_time_block(time_block, end):
    assert run(free(stable(9), 100, time_block), stop_after=21).steps_done == [end]


def test_a_lengthened_run_keeps_its_blocks(tmp_path, backend):
    def scenario(steps, time_block):
        driven = free(stable(20, "f4"), steps, time_block, maps=[{"kind": "rms"}])
        driven["operator"]["B"] = noise(20, "f4")
        return driven | {"input": {"wavelet": {"kind": "sine", "frequency": 0.05}}}

    run(scenario(50, 16), tmp_path / "short", backend=backend)
    resume(tmp_path / "short", scenario(50, 16), steps=333, backend=backend)
    run(scenario(333, 16), tmp_path / "long", backend=backend)
    assert same_bytes(tmp_path / "short", tmp_path / "long")


def test_a_resume_repeats_the_choices_though_the_machine_has_changed(tmp_path, monkeypatch):
    scenario = free(stable(60, "f4"), 3000, "auto", snapshots=[{"every_steps": 100}])
    run(scenario, tmp_path / "whole")
    run(scenario, tmp_path / "broken", stop_after=500)
    monkeypatch.setattr("wavesim.matrix.costs.Costs.best_power", lambda *_: 1)
    resume(tmp_path / "broken", scenario)
    assert same_bytes(tmp_path / "whole", tmp_path / "broken")


def test_the_cost_model_takes_blocks_only_where_they_pay(monkeypatch):
    def choice(A, steps):
        return facts(free(A, steps, "auto", snapshots=[]))["time block"]

    A = np.eye(1500, dtype="f4")
    assert "times as fast as single steps" in choice(A, 100_000)
    assert choice(A, 20) == "1 step a product; the powers would cost more than they save"
    assert (
        choice(scipy.sparse.csr_array(A), 100_000)
        == "1 step a product; powers of a sparse matrix fill in"
    )
    monkeypatch.setattr("wavesim.backends.host.free_memory", lambda: 50 << 20)
    assert choice(A, 100_000).startswith("1 step")


def far_from_normal(dtype, coupling):
    rotation = np.linalg.qr(noise((12, 12)))[0]
    return (rotation @ (0.6 * np.eye(12) + coupling * np.eye(12, k=1)) @ rotation.T).astype(dtype)


@pytest.mark.parametrize(
    "A",
    [far_from_normal("f4", 2.5), far_from_normal("f8", 1.3), np.diag([0.99, 1e12]).astype("f4")],
    ids=["f4", "f8", "growing"],
)
def test_powers_that_lose_accuracy_fall_back_to_single_steps(A, tmp_path, backend):
    start = {"state": np.eye(len(A), dtype=A.dtype)[0]}
    plain = run(free(A, 200, 1, initial=start), backend=backend)
    with pytest.warns(UserWarning, match="going one step at a time"):
        run(free(A, 200, 32, initial=start), tmp_path, backend=backend, stop_after=70)
    blocked = resume(tmp_path, free(A, 200, 32, initial=start), backend=backend)
    np.testing.assert_array_equal(states(blocked), states(plain))


def test_blocks_are_no_less_accurate_than_single_steps(backend):
    A = stable(200, "f4") / np.float32(0.995)
    exact = np.linalg.matrix_power(A.astype(float), 4096) @ noise(200, "f4")
    plain, blocked = (
        misfit(states(run(free(A, 4096, k, snapshots=[{"times": [4096]}]), backend=backend)), exact)
        for k in (1, 64)
    )
    assert blocked <= plain < 1e-4


def test_a_float32_leapfrog_matrix_leaps_in_double(tmp_path, backend):
    """Its rounded powers would put it out by percents."""
    one, mode = np.eye(50), np.sin(np.pi * np.arange(1, 51) / 51)
    A = np.block([[2 * one - 0.01 * systems.chain(50).toarray(), -one], [one, 0 * one]]).astype(
        "f4"
    )
    start = np.r_[mode, mode].astype("f4")
    scenario = free(
        A,
        20_000,
        64,
        initial={"state": start},
        snapshots=[{"times": [20_000]}],
        maps=[{"kind": "peak"}],
    )
    found = states(run(scenario, tmp_path / "whole", backend=backend))
    assert found.dtype == np.float32
    assert misfit(found, np.linalg.matrix_power(A.astype(float), 20_000) @ start) < 1e-6
    run(scenario, tmp_path / "broken", backend=backend, stop_after=7000)
    resume(tmp_path / "broken", scenario, backend=backend)
    assert same_bytes(tmp_path / "whole", tmp_path / "broken")


def test_a_long_running_sum_keeps_its_digits(backend):
    operator = {"form": "synthesis", "A": np.ones((1, 1), "f4"), "accumulate": True}
    scenario = {
        "operator": operator,
        "input": {"u": np.full(10**6, 0.1, "f4")},
        "maps": [{"kind": "peak"}],
    }
    assert run(scenario, backend=backend).maps["peak"]["state"][0, 0] == pytest.approx(
        1e5, rel=1e-7
    )


@rough
@pytest.mark.parametrize("time_block", [1, 8])
def test_a_matrix_that_blows_up_is_reported_with_its_steps(time_block, backend):
    with pytest.raises(
        wavesim.RunError, match=r"between step 0 and step \d{3}\. .*eigenvalue of A"
    ):
        run(free(2 * stable(9, "f4"), 100_000, time_block, snapshots=[]), backend=backend)


def test_states_after_the_end_may_overflow(backend):
    scenario = free(
        np.array([[2.0]], "f4"),
        100,
        1,
        initial={"state": np.ones(1, "f4") * 1e6},
        maps=[{"kind": "peak"}],
    )
    assert run(scenario, backend=backend).maps["peak"]["state"][0, 0] == np.float32(1e6) * 2.0**100


def test_a_synthesis_computes_only_what_is_asked_for():
    scenario = {
        "operator": {"form": "synthesis", "A": noise((5000, 20)), "C": noise((1, 5000))},
        "input": {"u": noise((1000, 20))},
        "receivers": [{"rows": [3, 4000]}],
        "snapshots": [{"every_steps": 250}],
    }
    plan = facts(scenario)
    assert "1,000 samples of 3 rows a product" in plan["time block"]
    assert "4 samples of 5,000 rows a product" in plan["frame block"]
    result, x = run(scenario), systems.synthesis(noise((5000, 20)), noise((1000, 20))[:, None], 999)
    assert result.traces["main"]["output"].dims == ("shot", "time", "channel")
    assert misfit(result.traces["main"]["output"][...], x @ noise((1, 5000)).T) < 1e-13
    assert misfit(result.traces["main"]["state"][...], x[..., [3, 4000]]) < 1e-13
    assert misfit(states(result), x[:, ::250]) < 1e-13


def test_a_synthesis_of_one_sample():
    scenario = {
        "operator": {"form": "synthesis", "A": noise((5, 2))},
        "input": {"u": noise((1, 2))},
    }
    result = run(scenario)
    assert result.complete
    assert misfit(states(result)[0], noise((1, 2)) @ noise((5, 2)).T) < 1e-14
