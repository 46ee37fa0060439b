"""Plans are plain data, and a resumed run repeats the choices that it began with."""

import dataclasses
import json
import pickle

import h5py
import numpy as np
import pytest
from support import assert_same_outputs, resume, run, same_bytes, small

import wavesim
from wavesim.arrays import to_host
from wavesim.planning import build, make_plan
from wavesim.scenario import document

LOSSY = {"equation": "elastic", "vp": 3000.0, "vs": 1950.0, "rho": 2300.0, "qp": 60.0, "qs": 40.0}


def choices_of(folder):
    with h5py.File(folder / "result.h5") as file:
        return json.loads(file.attrs["choices"])


def test_a_plan_is_frozen_and_steps_the_same_after_pickling(either, backend):
    plan = make_plan(document.obtain(either()), backend)
    with pytest.raises(dataclasses.FrozenInstanceError):
        plan.dt = 1
    states = []
    for version in plan, pickle.loads(pickle.dumps(plan)):
        stepper = build(version).stepper
        stepper.start(range(1))
        stepper.advance(120)
        states.append(to_host(stepper.field(stepper.field_names[0])))
    np.testing.assert_array_equal(*states)
    assert states[0].any()


def test_a_resume_ignores_defaults_that_have_changed_since(tmp_path, monkeypatch):
    scenario = small(medium=LOSSY, time={"duration": 0.3})
    whole = run(scenario, tmp_path / "whole")
    run(scenario, tmp_path / "parts", stop_after=90)
    assert choices_of(tmp_path / "parts")["numerics"] == 3
    monkeypatch.setattr("wavesim.physics.attenuation.TOLERANCE", 1e-3)
    with pytest.raises(AssertionError):
        assert_same_outputs(run(scenario), whole)
    resume(tmp_path / "parts")
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")


def test_a_run_with_newer_numerics_is_refused_and_kept(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("wavesim.solver.plan.NUMERICS_VERSION", 99)
        run(small(), tmp_path, stop_after=90)
    with pytest.raises(wavesim.ScenarioError, match=r"numerics version 99.*newer wavesim"):
        resume(tmp_path)
    assert list(wavesim.open(tmp_path).steps_done) == [90]
