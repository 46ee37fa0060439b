"""A long preparation is announced, obeys the time limit, and is not repeated."""

import numpy as np
import pytest
from support import misfit, resume, run, same_bytes
from systems import chain, noise, recurrence, stable, states

import wavesim
from wavesim.matrix import builder
from wavesim.matrix.exponential import Exponential
from wavesim.matrix.implicit_errors import Implicit
from wavesim.solver import preparation


def heat(method):
    return {
        "operator": {"form": "rate", "A": -chain(60), "B": noise((60, 1)), "method": method},
        "input": {"wavelet": {"kind": "ricker", "frequency": 0.1}},
        "time": {"steps": 400, "dt": 0.1},
        "snapshots": [{"every_steps": 20}],
    }


@pytest.fixture(params=["exact", "implicit"])
def scenario(request, monkeypatch):
    monkeypatch.setattr(preparation, "NOTICEABLE_SECONDS", 0)
    return heat(request.param)


def forbid_computing(monkeypatch):
    for kind in Exponential, Implicit:
        monkeypatch.setattr(kind, "compute", lambda _: pytest.fail("it is computed again"))


def test_a_resume_takes_what_was_prepared(scenario, tmp_path, monkeypatch, capsys):
    run(scenario, tmp_path / "whole", quiet=False)
    assert capsys.readouterr().err.lstrip().startswith("computing the ")
    run(scenario, tmp_path / "parts", stop_after=10)
    forbid_computing(monkeypatch)
    resume(tmp_path / "parts", scenario)
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")
    assert resume(tmp_path / "parts", scenario, steps=500).complete


@pytest.mark.parametrize("damage", ["cut", "changed", "another run's", "deleted"])
def test_a_bad_file_is_computed_again(scenario, tmp_path, damage):
    run(scenario, tmp_path / "whole")
    run(scenario, tmp_path / "other", set={"time.dt": 0.05})
    run(scenario, tmp_path / "parts", stop_after=10)
    file = tmp_path / "parts" / "prepared.npz"
    good = file.read_bytes()
    file.unlink()
    if bad := {
        "cut": good[: len(good) // 2],
        "changed": good[:2000] + bytes(200) + good[2200:],
        "another run's": (tmp_path / "other" / "prepared.npz").read_bytes(),
    }.get(damage):
        file.write_bytes(bad)
    resume(tmp_path / "parts", scenario)
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")


def test_the_time_limit_stops_it_and_a_resume_begins_the_run(scenario, tmp_path, monkeypatch):
    run(scenario, tmp_path / "whole")
    monkeypatch.setattr(preparation, "_LONG_SECONDS", 0)
    with pytest.warns(UserWarning, match="the time limit came while computing the "):
        assert run(scenario, max_time=1e-3).steps_done.tolist() == [-1]
        assert not run(scenario, tmp_path / "parts", max_time=1e-3).complete
        assert not resume(tmp_path / "parts", scenario, max_time=1e-3).complete
    resume(tmp_path / "parts", scenario)
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")


def test_a_matrix_power_is_prepared_and_kept_too(tmp_path, monkeypatch, capsys):
    A, B, u = stable(40), noise((40, 2)), noise((200, 2))
    scenario = {
        "operator": {"form": "step", "A": A, "B": B, "time_block": 13},
        "input": {"u": u},
        "snapshots": [{"every_steps": 1}],
    }
    run(scenario, tmp_path / "whole")
    monkeypatch.setattr(preparation, "NOTICEABLE_SECONDS", 0)
    monkeypatch.setattr(preparation, "_LONG_SECONDS", 0)
    with pytest.warns(UserWarning, match="the time limit came while computing the matrix power"):
        run(scenario, tmp_path / "parts", max_time=1e-3)
    resume(tmp_path / "parts", scenario, stop_after=30, quiet=False)
    assert "computing the matrix power" in capsys.readouterr().err
    monkeypatch.setattr(builder, "raised", lambda *_: pytest.fail("it is computed again"))
    found = states(resume(tmp_path / "parts", scenario))
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")
    assert misfit(found, recurrence(A, B, u[:, None], np.zeros(40), 199)) < 1e-12


def test_an_exponential_is_kept_if_the_time_runs_out_in_its_power(tmp_path, monkeypatch):
    def out_of_time(*_):
        raise preparation.OutOfTime("the time limit came")

    scenario = heat("exact")
    scenario["operator"]["time_block"] = 8
    run(scenario, tmp_path / "whole")
    monkeypatch.setattr(preparation, "NOTICEABLE_SECONDS", 0)
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="the time limit came"):
        patch.setattr(builder, "raised", out_of_time)
        run(scenario, tmp_path / "parts")
    forbid_computing(monkeypatch)
    resume(tmp_path / "parts", scenario, stop_after=30)
    resume(tmp_path / "parts", scenario)
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")


def test_an_error_comes_back_from_its_own_process(scenario, monkeypatch):
    monkeypatch.setattr(preparation, "_LONG_SECONDS", 0)
    singular = {"operator.E": np.ones((60, 60)), "operator.A": np.ones((60, 60))}
    with pytest.raises(wavesim.ScenarioError, match="E and A are singular together"):
        run(scenario, set=singular | {"operator.method": "implicit"})


def test_a_simulation_takes_new_inputs_with_the_operator_that_it_has(
    scenario, monkeypatch, backend
):
    wavelet, u = {"kind": "gaussian", "frequency": 0.2}, np.sin(0.1 * np.arange(300))
    tables = {"wavelet": wavelet}, {"u": u}
    expected = [states(run(scenario | {"input": table}, backend=backend)) for table in tables]
    simulation = wavesim.Simulation(scenario, backend)
    simulation.step(150)
    before, first = simulation.state(), simulation.result()
    kept = states(first)
    forbid_computing(monkeypatch)
    for given, frames in zip(({"wavelet": wavelet}, u), expected, strict=True):
        simulation.set_input(given)
        assert simulation.steps_done == 0
        simulation.run()
        assert misfit(states(simulation.result()), frames) < 1e-12
    assert np.array_equal(states(first), kept)
    with pytest.raises(wavesim.ScenarioError, match="same scenario"):
        simulation.restore(before)


def test_a_wrong_new_input_leaves_the_simulation_as_it_was():
    A, B, u = stable(5), noise((5, 2)), noise((30, 2))
    scenario = {"operator": {"form": "step", "A": A, "B": B}, "input": {"u": u}}
    simulation = wavesim.Simulation(scenario, "cpu")
    simulation.step(10)
    for given, message in (
        (noise((30, 3)), "so it needs 2"),
        (1j * u, "complex128"),
        (np.nan * u, "must be finite"),
        ({"wavelets": 1}, "did you mean wavelet"),
    ):
        with pytest.raises(wavesim.ScenarioError, match=message):
            simulation.set_input(given)
    simulation.run()
    expected = recurrence(A, B, u[:, None], np.zeros(5), 29)[0, -1]
    assert misfit(simulation.field("state"), expected) < 1e-12
