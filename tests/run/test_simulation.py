"""wavesim.Simulation, against `run`, exact solutions and plain NumPy loops."""

import copy
import functools
import os
import pickle
import signal
import threading
import warnings

import numpy as np
import pytest
import scipy.linalg
import support
import systems
from support import ROCK, ROOT, assert_same_outputs, misfit, rough, run

import wavesim
from wavesim import RunError, ScenarioError, Simulation
from wavesim.arrays import to_host

PLAIN = {"steps": 200, "dt": 0.002, "dispersion_correction": False}  # as a Simulation is
small = functools.partial(support.small, time=PLAIN)
WATER = {"equation": "acoustic", "vp": 2000.0, "rho": 1000.0}
MEDIA = {
    "scalar": ({"vp": 2000.0}, ["p"]),
    "lossy": (WATER | {"qp": 30.0}, ["p", "vx", "div"]),
    "elastic": (ROCK | {"vs": 1900.0}, ["p", "vz", "sxx", "sxz"]),
}
media = pytest.mark.parametrize("medium", MEDIA)


def grid_case(medium, **tables):
    medium, fields = MEDIA[medium]
    scenario = small(
        medium=medium, time={"steps": 200, "dt": 0.001, "dispersion_correction": False}
    )
    scenario["maps"] = [{"kind": "rms"}, {"kind": "spectrum", "frequencies": [9.0]}]
    for kind in "receivers", "snapshots", "maps":
        scenario[kind][0]["fields"] = fields
    return scenario | tables


def matrix_case(form, **operator):
    n = 40
    matrices = {
        "step": {"A": systems.stable(n), "B": systems.noise((n, 2))},
        "synthesis": {"A": systems.noise((n, 2))},
        "second_order": {"mass": np.ones(n), "stiffness": systems.chain(n), "B": np.eye(n, 2)},
    }[form]
    return {
        "operator": {"form": form, **{key: {"data": A} for key, A in matrices.items()}, **operator},
        "input": {"u": {"data": systems.noise((201, 2))}},
        "time": {"steps": 200, "dt": 0.1},
        "receivers": [{"rows": [3, 17]}, {"name": "slow", "rows": [5], "every_steps": 7}],
        "snapshots": [{"every_steps": 30}],
        "maps": [{"kind": "rms"}],
    }


CASES = {
    **{medium: lambda medium=medium: grid_case(medium) for medium in MEDIA},
    "single steps": lambda: matrix_case("step", time_block=1),
    "matrix power": lambda: matrix_case("step", time_block=16),
    "running sum": lambda: matrix_case("synthesis", accumulate=True, time_block=32),
    "central": lambda: matrix_case("second_order", method="central"),
}
cases = pytest.mark.parametrize("case", CASES)


def first_field(scenario):
    return "state" if "operator" in scenario else "p"


@rough
@cases
def test_any_way_of_stepping_and_reading_gives_the_bits_of_run(case, backend):
    scenario, rng = CASES[case](), np.random.default_rng(0)
    simulation = Simulation(scenario, backend)
    while simulation.steps_done < 150:
        simulation.step(int(rng.choice([0, 1, 1, 1, 1, 2, 3, 17])))
        if rng.random() < 0.2:
            simulation.field(rng.choice(scenario["snapshots"][0].get("fields", ["state"])))
        if rng.random() < 0.1:
            assert list(simulation.result().steps_done) == [simulation.steps_done]
    simulation.run()
    assert simulation.result().complete
    assert_same_outputs(simulation.result(), run(scenario, backend=backend))


@media
def test_a_field_is_a_copy_of_the_snapshot_at_that_time(medium, backend):
    scenario = grid_case(medium)
    simulation, expected = Simulation(scenario, backend), run(scenario, backend=backend)
    simulation.step(180)
    assert (simulation.dt, simulation.time) == (0.001, 0.18)
    for name, frames in expected.snapshots["main"].items():
        simulation.field(name).fill(0)
        assert misfit(to_host(simulation.field(name)), frames[0, 6]) < 1e-6


@rough
@cases
@pytest.mark.parametrize("edited", [False, True])
def test_the_steps_after_a_restore_repeat_bit_for_bit(case, edited, backend):
    scenario = CASES[case]()
    simulation, name = Simulation(scenario, backend), first_field(scenario)
    simulation.step(141)
    if edited:
        simulation.set_field(name, 0.5 * simulation.field(name))
    state = simulation.state()
    simulation.run()
    expected, last = simulation.result(), to_host(simulation.field(name))
    simulation.restore(state)
    simulation.step(3)
    simulation.set_field(name, 1.0)  # a branch that is abandoned
    simulation.step(40)
    simulation.restore(state)
    assert simulation.steps_done == 141
    assert not simulation.result().traces["main"][name][0, 142:].any()
    simulation.run()
    assert_same_outputs(simulation.result(), expected)

    other = Simulation(scenario, backend)
    other.restore(pickle.loads(pickle.dumps(state)))
    other.run()
    np.testing.assert_array_equal(to_host(other.field(name)), last)
    with pytest.warns(UserWarning, match="traces and snapshots from step 0"):
        other.result()


def test_a_matrix_state_is_refused_where_its_block_would_be_computed_differently():
    source = Simulation(matrix_case("synthesis", accumulate=True, time_block=10), "cpu")
    source.step(75)
    other_input = matrix_case("synthesis", accumulate=True, time_block=10)
    other_input["input"]["u"]["data"] *= 2
    for scenario in matrix_case("synthesis", accumulate=True, time_block=16), other_input:
        with pytest.raises(ScenarioError, match="same scenario and shot"):
            Simulation(scenario, "cpu").restore(source.state())


@rough
@cases
def test_going_back_to_the_start_forgets_a_field_that_was_set_there(case):
    scenario = CASES[case]()
    simulation = Simulation(scenario, "cpu")
    start = simulation.state()
    simulation.set_field(first_field(scenario), 5.0)
    simulation.step(3)
    simulation.restore(start)
    simulation.run()
    assert_same_outputs(simulation.result(), run(scenario))


@pytest.mark.parametrize("seed", range(8))
def test_a_result_holds_the_steps_that_led_to_the_state_or_else_warns(seed):
    """Random steps, edits and restores. Each state is saved with the trace that led to it."""
    scenario = {
        "operator": {"form": "step", "A": {"data": np.array([[0.5]])}, "time_block": 1},
        "initial": {"state": {"data": np.ones(1)}},
        "time": {"steps": 900},
        "receivers": [{"rows": [0]}],
    }
    simulation, rng, trace, x, right = (
        Simulation(scenario, "cpu"),
        np.random.default_rng(seed),
        [1],
        1,
        0,
    )
    saved = [(simulation.state(), trace, x)]
    for action in rng.choice(["step", "step", "edit", "save", "restore"], 150):
        if action == "step":
            simulation.step(2)
            trace, x = [*trace, x / 2, x / 4], x / 4
        elif action == "edit":
            simulation.set_field("state", x := rng.random())
            trace = trace if len(trace) > 1 else [x]
        elif action == "save":
            saved.append((simulation.state(), trace, x))
        else:
            state, trace, x = saved[rng.integers(len(saved))]
            simulation.restore(state)
        with warnings.catch_warnings(record=True, action="always") as caught:
            found = simulation.result().traces["main"]["state"][0, : len(trace), 0]
        assert simulation.field("state") == x
        assert caught or list(found) == trace
        right += not caught
    assert right > 10


def test_replaying_checkpoints_in_any_order_gives_no_warning():
    simulation, states = Simulation(small(), "cpu"), []
    simulation.run(lambda s: states.append(s.state()), every_steps=50)
    for number in 2, 0, 1, 3:
        simulation.restore(states[number])
        simulation.step(20 * (number < 3))
    assert_same_outputs(simulation.result(), run(small()))


@pytest.mark.parametrize("boundary", ["absorbing", "periodic"])
@pytest.mark.parametrize("name", ["vx", "vz", "sxz"])
def test_a_staggered_field_reads_back_up_to_the_edge_of_the_model(name, boundary, backend):
    scenario = small(medium=ROCK, boundary={"default": boundary}, sources=[])
    simulation = Simulation(scenario, backend, set={"time.dt": 0.001})
    simulation.set_field(name, 1.0)
    assert abs(to_host(simulation.field(name)) - 1).max() < 12e-4  # up to four interpolations


def test_a_lossy_medium_without_a_source_needs_a_reference_frequency():
    with pytest.raises(ScenarioError, match="reference_frequency is missing"):
        Simulation(line(WATER | {"qp": 30.0}), "cpu")
    Simulation(line(WATER | {"qp": 30.0, "reference_frequency": 5.0}), "cpu").step()


def test_a_result_midway_has_the_maps_of_a_run_that_ends_there(backend):
    for scenario in grid_case("lossy"), matrix_case("step", time_block=1):
        simulation = Simulation(scenario, backend)
        simulation.step(170)
        found, name = simulation.result(), first_field(scenario)
        simulation.run()  # which must not change the copy
        short = run(scenario, backend=backend, set={"time.steps": 170})
        assert misfit(found.maps["rms"][name][...], short.maps["rms"][name][...]) < 1e-6
        assert misfit(found.traces["main"][name][0, :171], short.traces["main"][name][0]) < 1e-6
        assert not found.complete
        assert not found.traces["main"][name][0, 171:].any()


def test_it_steps_the_shot_that_is_asked_for(backend):
    scenario = small(shots={"count": 3, "shift": {"x": 70.0}})
    scenario["snapshots"][0]["shots"] = [0, 2]
    simulation = Simulation(scenario, backend, shot=2, set={"time.steps": 150})
    simulation.run()
    found, expected = simulation.result(), run(scenario, backend=backend, set=["time.steps=150"])
    assert list(found.steps_done) == [-1, -1, 150]
    for kind, row in ("traces", 2), ("snapshots", 1):
        ours, theirs = (getattr(result, kind)["main"]["p"] for result in (found, expected))
        np.testing.assert_array_equal(ours[row], theirs[row])
        assert theirs[row].any()
        assert not ours[0].any()


def test_a_callback_runs_on_its_schedule_and_can_stop_the_run(backend):
    simulation, seen = Simulation(small(), backend), []
    simulation.step(3)
    simulation.run(lambda s: seen.append(s.steps_done) or np.greater(s.time, 0.1), every_steps=20)
    assert (seen, simulation.steps_done) == ([20, 40, 60], 60)
    simulation.run(callback=lambda s: seen.append(s.steps_done) or len(seen), every_steps=75)
    assert (seen[3:], simulation.steps_done) == ([75, 150], 200)


def pulse(x):
    return np.exp(-(((x - 2000) / 100) ** 2))


def line(medium, **tables):
    return {
        "grid": {"shape": {"x": 401}, "spacing": 10.0},
        "medium": medium,
        "time": {"steps": 900, "dt": 0.0005},
    } | tables


@pytest.mark.parametrize("medium", [{"vp": 2000.0}, WATER], ids=["scalar", "acoustic"])
def test_a_field_that_is_set_midway_follows_d_alembert(medium, backend):
    simulation, x = Simulation(line(medium), backend), 10.0 * np.arange(401)

    def split(t):
        return (pulse(x - 2000 * t) + pulse(x + 2000 * t)) / 2

    simulation.set_field("p", pulse(x))
    simulation.step(301)
    simulation.set_field("p", to_host(simulation.field("p")) - 3 * pulse(x))
    simulation.run()
    assert misfit(to_host(simulation.field("p")), split(0.45) - 3 * split(0.2995)) < 2e-3


def test_a_pressure_and_its_velocity_make_a_wave_that_goes_one_way(backend):
    simulation, x = Simulation(line(WATER), backend), 10.0 * np.arange(401)
    simulation.step(7)
    simulation.set_field("vx", pulse(x) / 2e6)
    simulation.set_field("p", pulse(x))
    assert misfit(to_host(simulation.field("vx")), pulse(x) / 2e6) < 6e-4  # interpolated twice
    simulation.step(800)
    assert misfit(to_host(simulation.field("p")), pulse(x - 800)) < 2e-3


@rough
@media
def test_fields_that_are_set_at_step_zero_act_as_initial_ones(medium, backend):
    z, x = np.mgrid[:31, :41]
    names = [
        name for name in MEDIA[medium][1] if name != "div" and (name, medium) != ("p", "elastic")
    ]
    blob = np.exp(-((x - 19.5) ** 2 + (z - 15) ** 2) / 20)
    values = {name: blob * (1e-6 if name[0] == "v" else 1) for name in names}
    scenario = grid_case(medium, run={"precision": "float64"})
    scenario["medium"] = {key: v for key, v in scenario["medium"].items() if key != "qp"}
    scenario["grid"]["stencil"] = "taylor"  # since the planner sees only an initial field
    simulation = Simulation(scenario, backend)
    for name in names:
        simulation.set_field(name, values[name])
    simulation.run()
    initial = {name: {"data": values[name], "axes": ["z", "x"]} for name in names}
    expected = run(scenario | {"initial": initial}, backend=backend)
    assert_same_outputs(simulation.result(), expected, tolerance=1e-6)


@rough
@media
def test_setting_a_field_to_itself_changes_nothing(medium, backend):
    scenario = grid_case(medium)
    simulation = Simulation(scenario, backend)
    names = [name for name in MEDIA[medium][1] if name != "div"]
    simulation.run(lambda s: any(s.set_field(name, s.field(name)) for name in names), 37)
    assert_same_outputs(simulation.result(), run(scenario, backend=backend), tolerance=1e-6)


@pytest.mark.parametrize("case", ["single steps", "matrix power", "running sum"])
def test_a_matrix_state_with_feedback_follows_a_numpy_loop(case, backend):
    scenario = CASES[case]()
    A, B = (scenario["operator"].get(key, {}).get("data") for key in "AB")
    u, simulation = scenario["input"]["u"]["data"], Simulation(scenario, backend)
    simulation.set_field("state", np.ones(40))
    x, states = np.ones(40), [np.ones(40)]
    for n in range(1, 201):
        x = x + A @ u[n] if B is None else A @ x + B @ u[n - 1]
        states.append(x)
        x = np.tanh(x) if n % 23 == 0 else x
    simulation.run(lambda s: s.set_field("state", np.tanh(s.field("state"))), every_steps=23)
    result, states = simulation.result(), np.array(states)
    assert misfit(result.traces["main"]["state"][0], states[:, [3, 17]]) < 1e-12
    assert misfit(result.traces["slow"]["state"][0, :, 0], states[::7, 5]) < 1e-12
    assert misfit(result.snapshots["main"]["state"][0], states[::30]) < 1e-12
    assert misfit(result.maps["rms"]["state"][0], np.sqrt(np.mean(states**2, axis=0))) < 1e-12


@pytest.mark.parametrize("method", ["exact", "taylor"])
def test_a_kick_to_a_second_order_system_keeps_its_displacement(method, backend):
    scenario = matrix_case("second_order", method=method, shape={"x": 8, "z": 5}, axes=["x", "z"])
    del scenario["input"]
    simulation, (x, v) = Simulation(scenario, backend), systems.noise((2, 40))
    rate = np.block(
        [[np.zeros((40, 40)), np.eye(40)], [-systems.chain(40).toarray(), 0 * np.eye(40)]]
    )
    simulation.set_field("state", x.reshape(8, 5).T)
    simulation.step(50)
    simulation.set_field("velocity", v.reshape(8, 5).T)
    simulation.run()
    midway = scipy.linalg.expm(5 * rate) @ np.r_[x, 0 * v]
    expected = scipy.linalg.expm(15 * rate) @ np.r_[midway[:40], v]
    assert misfit(to_host(simulation.field("state")), expected[:40].reshape(8, 5).T) < 1e-9


@pytest.fixture
def ctrl_c_while_stepping(monkeypatch):
    """Send SIGINT from within the third burst, as a notebook's stop button might."""
    from wavesim.grid.stepper import GridStepper

    advance, calls = GridStepper.advance, []

    def interrupted(self, to):
        calls.append(to)
        if len(calls) == 3:
            os.kill(os.getpid(), signal.SIGINT)
        advance(self, to)

    monkeypatch.setattr(GridStepper, "advance", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield calls
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def test_after_ctrl_c_a_simulation_goes_on_with_the_same_bits(backend, ctrl_c_while_stepping):
    scenario = grid_case("elastic")
    simulation = Simulation(scenario, backend)
    with pytest.raises(KeyboardInterrupt):
        simulation.run()
    assert 0 < simulation.steps_done == ctrl_c_while_stepping[2] < 200
    assert list(simulation.result().steps_done) == [simulation.steps_done]
    simulation.run()
    assert_same_outputs(simulation.result(), run(scenario, backend=backend))


def test_ctrl_c_keeps_what_a_run_in_memory_has_computed(backend, ctrl_c_while_stepping):
    with pytest.raises(KeyboardInterrupt) as caught:
        run(small(), backend=backend)
    kept, whole = caught.value.result, run(small(), backend=backend)
    (done,) = kept.steps_done
    assert 0 < done < 200
    ours, theirs = (result.traces["main"]["p"][0, : done + 1] for result in (kept, whole))
    np.testing.assert_array_equal(ours, theirs)
    assert ours.any()


def test_it_steps_on_another_thread():
    simulation = Simulation(small(), "cpu")
    thread = threading.Thread(target=simulation.run)
    thread.start()
    thread.join()
    assert_same_outputs(simulation.result(), run(small()))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.step(-1), "count: must be a whole number from 0, not -1"),
        (lambda s: s.step(2.5), "count: must be a whole number"),
        (lambda s: s.step(181), "step 201 is past the scenario's end, at step 200"),
        (lambda s: s.run(print, every_steps=0), "every_steps: must be a whole number from 1"),
        (lambda s: s.field("vy"), "no field 'vy' to read; choose from p, vx, vz, div"),
        (lambda s: s.set_field("div", 0), "no field 'div' to set; choose from p, vx, vz"),
        (lambda s: s.set_field("p", np.ones((41, 31))), r"\(41, 31\), but .* \(31, 41\)"),
        (lambda s: s.set_field("p", np.nan), "must be finite"),
        (lambda s: s.set_field("p", 1e300), "must be finite in float32"),
        (lambda s: s.set_field("p", 1j), "complex128 values do not fit a float32 field"),
        (lambda s: s.run(10), "callback: must be a function, not 10"),
        (lambda s: s.restore(s.state), r"what state\(\) returns, not a method"),
        (lambda s: s.restore(Simulation(small(), "cpu").state()), "same grid"),
        (lambda s: Simulation(small(), "cpu", shot=1), "no shot 1; the scenario has 1 shot"),
    ],
)
def test_a_bad_call_names_its_cause_and_loses_nothing(call, message):
    scenario = small(medium=WATER)
    simulation = Simulation(scenario, "cpu")
    simulation.step(20)
    with pytest.raises(ScenarioError, match=message):
        call(simulation)
    simulation.run()
    assert_same_outputs(simulation.result(), run(scenario))


def test_a_plain_synthesis_has_every_row_but_no_state_to_set(backend):
    scenario = matrix_case("synthesis") | {"maps": []}
    simulation = Simulation(scenario, backend)
    simulation.step(77)
    expected = scenario["operator"]["A"]["data"] @ scenario["input"]["u"]["data"][77]
    assert misfit(to_host(simulation.field("state")), expected) < 1e-14
    with pytest.raises(ScenarioError, match="keeps no state"):
        simulation.set_field("state", 0)


def test_a_blow_up_is_an_error(backend):
    scenario = matrix_case("step", time_block=1)
    scenario["operator"]["A"]["data"] *= 1e3
    with pytest.raises(RunError, match="blew up between step 0 and step 200"):
        Simulation(scenario, backend).run()


def test_the_scenario_is_left_as_it_was_given():
    scenario = small()
    before = copy.deepcopy(scenario)
    Simulation(scenario, "cpu", set={"time.steps": 150, "sources.0.wavelet.amplitude": 2}).run()
    assert scenario == before


def test_the_manual_s_image_shows_the_reflector(backend, monkeypatch):
    monkeypatch.setattr(wavesim.backends, "choose", lambda _: (wavesim.backends.load(backend), ""))
    code, names = (ROOT / "docs/simulation.md").read_text().split("```python\n")[2], {}
    exec(code.split("```")[0], names)
    image = to_host(names["image"])
    assert abs(10.0 * image[:, 45:76].argmax(axis=0) - 495).max() <= 5
    far = np.abs(10.0 * np.arange(81) - 495) > 100
    assert abs(image[far, 60]).max() < 0.1 * image[:, 60].max()


@pytest.mark.gpu
def test_fields_reach_pytorch_and_return_on_the_device(monkeypatch):
    cupy, torch = map(pytest.importorskip, ("cupy", "torch"))
    simulation = Simulation(grid_case("lossy"), "cuda")
    simulation.step(180)
    p = simulation.field("p")
    tensor = torch.as_tensor(p, device="cuda")
    assert isinstance(p, cupy.ndarray)
    assert tensor.data_ptr() == torch.from_dlpack(p).data_ptr() == p.data.ptr
    monkeypatch.setattr(torch.Tensor, "__array__", None)  # the way through the host
    simulation.set_field("p", torch.ones((), device="cuda", requires_grad=True) * 2 * tensor)
    assert (simulation.field("p") == 2 * p).all()
    assert p.any()
