"""An error in a scenario gets a message that names its key, and a suspect value a warning."""

import pickle
import re
import traceback
import warnings

import numpy as np
import pytest
from support import ODD, RICKER, ROOT, keys_of, refusal, run, save, small, warnings_of

import wavesim
from wavesim.planning import make_plan
from wavesim.scenario import document


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("grid.spaceing=1", "grid.spaceing: unknown key; did you mean spacing?"),
        ("source=[]", "source: unknown key; did you mean sources?"),
        (
            "sources.0.wavelet.freq=3",
            "sources.0.wavelet.freq: unknown key; did you mean frequency?",
        ),
        ("medium.vp.gradiant={}", "medium.vp.gradiant: unknown key; did you mean gradient?"),
        (
            "medium.regions.0={kind='box', bound={}, vp=1}",
            "medium.regions.0.bound: unknown key; did you mean bounds?",
        ),
        ("medium.regions.0={kind='cone'}", "medium.regions.0: needs a kind out of 'box'"),
        ("medium.rho=1000", "medium: the scalar equation does not use rho"),
        (
            "medium.vp=model.npy",
            'medium.vp: is text; write a number without quotes, or { file = "model.npy" }',
        ),
        ("medium.vp={file='none.npy', axes=['z','x']}", "medium.vp: there is no file"),
        ("medium.vp=nan", "medium.vp: must be a finite number"),
        ("medium.vp=true", "medium.vp: must be a number"),
        ("grid.order=7", "grid.order: must be 2, 4, 6, 8, 10, 12, 14, 16 or 'auto'; found 7"),
        ("grid.shape.x=40.5", "grid.shape.x: must be a whole number"),
        ("grid.shape=[41, 31]", "grid.shape: must be a table"),
        ("grid.shape.w=3", "grid.shape.w: is not an axis"),
        ("grid.spacing={x=10}", "grid.spacing: lacks z"),
        ("grid.spacing=-1", "grid.spacing: must be greater than 0"),
        ("boundary.y_min=free", "boundary.y_min: the grid has no y axis"),
        ("boundary.x_min=periodic", "make both periodic or neither"),
        (
            "boundary.z_max=open",
            "boundary.z_max: must be 'absorbing', 'free', 'rigid' or 'periodic'",
        ),
        ("time={duration=1, steps=5}", "time: duration and steps exclude each other"),
        ("time={dt=0.001}", "time: needs one of duration, steps"),
        ("time={duration=1e9}", "time.duration takes"),
        ("time.dt=0.01", "time.dt = 0.01 s is unstable"),
        ("sources=[]", "nothing would move"),
        ("sources.0.at={x=1}", "sources.0.at: lacks z"),
        ("sources.0.at.x=400.1", "sources.0: point 0, at x = 400.1, z = 104, is outside the grid"),
        (
            "sources.0.wavelet.kind=sinc",
            "sources.0.wavelet: must be a table with a file and its dt, or with one of the kinds",
        ),
        ("sources.0.delays=[0, 1]", "sources.0.delays: has 2 values for 1 point"),
        ("sources.5.at.x=1", "--set sources.5.at.x: sources is a list of 1"),
        ("time.steps.more=1", "time.steps is not a table"),
        ("time", "write it as key=value"),
        ("shots={count=500, shift={x=0.696}}", "point 0 of shot 499"),
        ("receivers.0.fields=['vx']", "receivers.0.fields: found ['vx']"),
        ("receivers.0.name=../up", "receivers.0.name: must be made of letters"),
        ("receivers.1={at={x=1, z=1}}", 'receivers.1.name: "main" is taken'),
        (
            "snapshots.0.window={x=[500, 600]}",
            "snapshots.0.window.x: [500.0, 600.0] takes in no node",
        ),
        ("snapshots.0.shots=[1]", "there is no shot 1"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(override, words, tmp_path):
    message = refusal(small(), output=tmp_path / "run", set=[override])
    assert words in message
    assert "\n" not in message
    assert not (tmp_path / "run").exists()


def test_mistakes_of_form_are_reported_together():
    scenario = small(time={"durtion": 1.0}, medium={})
    scenario["sources"][0]["wavelet"] = {"kind": "ricker", "frequncy": 5.0}
    keys = [line.split(":")[0].strip() for line in refusal(scenario).splitlines()[1:]]
    assert sorted(keys) == ["medium", "sources.0.wavelet.frequncy", "time.durtion"]


def test_a_grid_of_a_million_million_cells_is_refused_with_both_sizes(monkeypatch):
    monkeypatch.setattr("wavesim.backends.cpu.Cpu.vector_bytes", 32)  # which sets the masks' size
    message = refusal(small(), set=["grid.shape={x=1000000, z=1000000}"])
    assert re.search(r"needs 12.1 TB of memory, and [\d.]+ [MGT]B is free", message)


def test_too_few_nodes_for_the_stencil():
    assert "order 8 needs at least 5 nodes" in refusal(
        small(), set=["grid.shape.z=4", "boundary.z_max=rigid"]
    )


def test_a_coarse_grid_is_warned_of_with_a_spacing_that_will_do():
    coarse = "medium.vp=1500", "sources.0.wavelet.frequency=25", "time={duration=0.4}"
    (warning,) = warnings_of(small(), *coarse, "grid.spacing=20")
    spacing = re.search(r"a spacing of (\S+) m would do", warning)[1]
    assert not warnings_of(small(), *coarse, f"grid.spacing={spacing}", "grid.shape={x=99, z=99}")


def test_a_wavelet_with_a_mean_is_warned_of_in_a_closed_box_and_in_1d():
    gaussian, box = "sources.0.wavelet.kind=gaussian", "boundary={default='rigid'}"
    line = "grid.shape={z=31}", "sources.0.at={z=50}", "receivers=[]"
    assert "non-zero mean" in warnings_of(small(), gaussian, box)[0]
    assert "non-zero mean" in warnings_of(small(), gaussian, *line)[0]
    assert not warnings_of(small(), gaussian)
    assert not warnings_of(small(), box)


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("sources.0.at.z=0", "sources.0: its points lie on a free boundary"),
        ("receivers.0.at={x=5, z=0}", "receivers.0: its points lie on a free boundary"),
        ("sources.0.wavelet.delay=100", "after the end of the run"),
        ("sources.0.wavelet.delay=0", "already under way at time zero"),
        ("shots.count=3", "all have the same sources"),
        ("receivers.0.moves=true", "does nothing without a shift"),
    ],
)
def test_a_run_that_cannot_be_meant_is_warned_of(override, words):
    (warning,) = warnings_of(small(), override)
    assert words in warning


def test_a_rough_initial_field_is_warned_of():
    spike = np.zeros((31, 41))
    spike[15, 20] = 1
    assert (
        "of initial.p" in warnings_of(small(initial={"p": {"data": spike, "axes": ["z", "x"]}}))[0]
    )


def test_coarse_samples_are_warned_of():
    assert "will alias" in warnings_of(small(), "receivers.0.every_steps=15")[0]
    assert "keep only up to 13.3 Hz" in warnings_of(small(), "receivers.0.every=0.03")[0]
    assert not warnings_of(small(), "receivers.0.every=0.02")


def test_receivers_far_along_an_absorbing_boundary_are_warned_of():
    far = small(
        grid={"shape": {"x": 600, "z": 200}, "spacing": 10.0},
        boundary={},
        time={"duration": 4.0},
        sources=[{"at": {"x": 0.0, "z": 10.0}, "wavelet": RICKER}],
        receivers=[{"at": {"x": 5000.0, "z": 10.0}}],
    )
    (warning,) = warnings_of(far)
    assert "absorbing boundary z_min" in warning
    assert not warnings_of(far, "boundary.z_min=free")


def test_paths_start_at_the_scenarios_folder(tmp_path):
    path = save(small(medium={"vp": {"file": "models/vp.npy"}}), tmp_path / "a.toml")
    assert wavesim.load(path)["medium"]["vp"]["file"] == str(tmp_path / "models/vp.npy")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_scenario_saved_on_windows(encoding, tmp_path):
    text = "# 5 µs\n" + save(small(), tmp_path / "a.toml").read_text()
    (tmp_path / "b.toml").write_text(text, encoding, newline="\r\n")
    assert wavesim.load(tmp_path / "b.toml") == small()


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("dt = 0,001", "decimal point"),
        ("kind = “ricker”", "straight quotes"),
        ('file = "C:\\data\\vp"', "paths with /"),
    ],
)
def test_a_syntax_error_shows_its_line(line, hint, tmp_path):
    (tmp_path / "a.toml").write_text(f"[time]\n{line}\n")
    message = refusal(tmp_path / "a.toml")
    assert all(words in message for words in ("a.toml", "line 2", line, hint))


def test_the_stored_scenario_runs_to_the_same_file(tmp_path):
    run(small(time={"duration": 0.2}), tmp_path / "a")
    run(tmp_path / "a/scenario.toml", tmp_path / "b")
    assert (tmp_path / "a/result.h5").read_bytes() == (tmp_path / "b/result.h5").read_bytes()


@pytest.mark.quick(0)
def test_the_bundled_scenarios_have_no_warning():
    names = "salt_dome lamb earthquake bowl room hills immersion studio shale harmonics"
    for name in names.split():
        assert not warnings_of(ROOT / f"scenarios/{name}.toml")


RICH = small(
    time={"duration": 0.1},
    shots={"count": 2, "shift": {"x": 1.0}},
    checkpoint={"every_wall": 5.0},
    snapshots=[
        {
            "every": 0.05,
            "start": 0.0,
            "stop": 1.0,
            "stride": 2,
            "window": {"x": [0.0, 99.0], "z": 5.0},
        }
    ],
)
RICH["receivers"][0]["every"] = 0.004
RICH["sources"] += [
    {"at": [{"x": 9.0, "z": 9.0}], "wavelet": wavelet, "weights": [1.0]}
    for wavelet in (
        {"kind": "chirp", "frequencies": [1.0, 9.0], "duration": 1.0},
        {"kind": "tone_burst", "frequency": 9.0, "cycles": 3},
        {"data": [0.0, 1.0, -1.0, 0.0], "dt": 0.02, "axes": ["time"]},
    )
]
RICH["medium"]["regions"] = [
    {"kind": "ellipsoid", "center": {"x": 1.0, "z": 1.0}, "radii": 50.0, "vp": 1900.0},
    {"kind": "layer", "top": 100.0, "dip": {"x": 5.0}, "vp": 2100.0},
]


@pytest.mark.parametrize("value", ODD, ids=repr)
@pytest.mark.quick(1)
def test_any_value_of_any_key_gives_a_plan_or_a_message(value):
    assert plan_quietly({}).steps
    refused = 0
    for key in list(keys_of(RICH))[1:]:
        try:
            plan_quietly({key: value})
        except wavesim.ScenarioError:
            refused += 1
        except Exception as error:
            error.add_note(f"with {key} = {value!r}")
            raise
    assert refused


def plan_quietly(overrides):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return make_plan(document.obtain(RICH, overrides), "cpu")


def test_a_traceback_names_the_class_of_the_manual():
    with pytest.raises(wavesim.ScenarioError) as caught:
        run(small(time={}, medium={}))
    assert traceback.format_exception_only(caught.value)[0].startswith("wavesim.ScenarioError: ")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
