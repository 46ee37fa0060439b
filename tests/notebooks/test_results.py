"""What a result and its arrays do in Python: NumPy, xarray, pickling, saving and display."""

import copy
import ctypes
import pickle
import sys
import tracemalloc

import h5py
import matplotlib
import numpy as np
import pytest
import xarray as xr
from bs4 import BeautifulSoup
from PIL import Image
from support import assert_same_outputs, resume, run, save, small, small_matrix
from typer.testing import CliRunner

import wavesim
from wavesim.cli.commands import app
from wavesim.export import export
from wavesim.store.contents import Contents
from wavesim.store.memory import MemoryStore

STATION = "<b>A&B</b>"


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    table = tmp_path_factory.mktemp("inputs") / "stations.csv"
    table.write_text(f"station,x,z\n{STATION},100,20\nKÖL,200,30\nC,300,40\n")
    return small(
        shots={"count": 2, "shift": {"x": 50.0}},
        receivers=[{"points": {"file": str(table)}}],
        snapshots=[{"every_steps": 50, "shots": [1]}],
        maps=[{"kind": "spectrum", "frequencies": [10.0]}],
    )


@pytest.fixture(scope="module")
def folder(scenario, tmp_path_factory):
    run(scenario, path := tmp_path_factory.mktemp("run"))
    export(path, path / "copy.h5")
    return path


@pytest.fixture(scope="module", params=["memory", "disk", "compressed"])
def result(request, scenario, folder):
    if request.param == "memory":
        return run(scenario)
    return wavesim.open(folder if request.param == "disk" else folder / "copy.h5")


@pytest.fixture(scope="module")
def stored(folder):
    with h5py.File(folder / "result.h5") as file:
        yield file


def invoke(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)))
    assert done.exit_code == 0, done.output
    return done.output


def test_lazy_arrays_work_as_numpys_do(result, stored):
    p, values = result.traces["main"]["p"], stored["traces/main/p"][...]
    for use in (
        lambda a: abs(a).max(),
        lambda a: (2 * a - a / 3, -a, a**2, a > 0, values + a, a == a),
        lambda a: np.fft.rfft(a, axis=1),
        lambda a: np.concatenate([a, a]),
        lambda a: (a.max(), a.argmin(), np.std(a), a.size, a.nbytes),
        lambda a: (a.mean(axis=1), np.sum(a, 1), np.maximum.reduce(a, 1)),
        lambda a: a @ np.ones(3),
        lambda a: (a.T, np.transpose(a)),
        lambda a: a.astype(float).reshape(-1),
    ):
        np.testing.assert_array_equal(use(p), use(values))
    p.reshape(-1)[:] = p.real[...] = p.T[...] = 0  # these are copies
    with pytest.raises(ValueError, match="read-only"):
        p *= 2
    np.testing.assert_array_equal(p, values)
    assert {p: 1}[p]


@pytest.mark.parametrize("group", ["traces/main", "snapshots/main", "medium", "sources"])
def test_the_tree_holds_what_xarray_reads_from_the_file(result, folder, group):
    found = result.to_xarray()[group].to_dataset()
    with xr.open_dataset(folder / "result.h5", group=group, engine="h5netcdf") as expected:
        if "station" in expected:
            expected = expected.assign_coords(station=expected.station.str.decode("utf-8"))
        for variable in expected.variables.values():
            variable.attrs.pop("DIMENSION_LABELS", None)  # HDF5's own
        xr.testing.assert_identical(found, expected)


def test_a_data_array_selects_by_label_and_is_the_users_own(result, stored):
    values, gather = stored["traces/main/p"][...], result.traces["main"]["p"].to_xarray()
    xr.testing.assert_identical(gather, result.to_xarray()["traces/main"].p)
    by_name = result.traces["main"]["p"].to_xarray().sel(shot=1).swap_dims(receiver="station")
    np.testing.assert_array_equal(by_name.sel(station=["C", "KÖL"]), values[1][:, [2, 1]])
    assert (by_name.units, by_name.x.units, by_name.x.values.tolist()) == (
        "Pa",
        "m",
        [100, 200, 300],
    )
    gather *= 0
    np.testing.assert_array_equal(result.traces["main"]["p"], values)
    tree = pickle.loads(pickle.dumps(result.to_xarray()))
    np.testing.assert_array_equal(tree["maps/spectrum"].p, stored["maps/spectrum/p"])
    assert tree.attrs["steps_done"].tolist() == [200, 200]
    assert result.sources["x"].to_xarray().values.tolist() == [[53], [103]]


def made_up(count, zeros=None):
    """A result with other groups and dimensions, whose fields have different ones."""
    contents = Contents(1)
    for name, length in {"shot": 1, "time": count, "coefficient": 2, "x": 1000}.items():
        contents.add_scale(f"snapshots/main/{name}", np.arange(length))
    contents.reserve("snapshots/main/u", ("shot", "time", "coefficient"), np.dtype("f4"), "")
    contents.reserve("snapshots/main/p", ("shot", "time", "x"), np.dtype("f4"), "Pa")
    contents.add_scale("mesh/cell", np.arange(3))
    contents.add("mesh/types", ("cell",), np.array([5, 5, 9]))
    return wavesim.Result(MemoryStore(contents, {"scenario": "", "dt": 1, "steps": 1}, zeros))


def test_any_groups_and_dimensions_convert_without_being_read():
    result = made_up(10_000)  # 40 MB
    result.to_xarray()  # which loads the modules
    tracemalloc.start()
    tree, u = result.to_xarray().copy(deep=True), result.snapshots["main"]["u"].to_xarray()
    frame = tree["snapshots/main"].p.sel(time=7).values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (peak < 2e6, frame.shape) == (True, (1, 1000))
    assert list(u.coords) == ["shot", "time", "coefficient"]
    assert tree["mesh"].types.values.tolist() == [5, 5, 9]


def test_without_xarray_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "xarray", None)
    monkeypatch.delitem(sys.modules, "wavesim.store.to_xarray", raising=False)
    monkeypatch.delattr("wavesim.store.to_xarray", raising=False)
    with pytest.raises(ImportError, match="pip install"):
        made_up(1).to_xarray()


def test_pickles_hold_a_path_or_only_their_own_values(result, folder):
    again = pickle.loads(whole := pickle.dumps(result))
    assert_same_outputs(again, wavesim.open(folder))
    assert (again.timing, again.scenario, again.complete) == (result.timing, result.scenario, True)
    p = result.traces["main"]["p"]
    xr.testing.assert_identical(pickle.loads(pickle.dumps(p)).to_xarray(), p.to_xarray())
    assert len(pickle.dumps(p)) < 2 * p.nbytes
    assert (len(whole) < 1000) == (b".h5" in whole)
    assert_same_outputs(copy.deepcopy(result), result)


def test_memory_that_cannot_be_pickled_itself_is_pickled_by_value():
    def foreign(shape, dtype):  # as pinned memory is, it is owned by an object of another library
        memory = (ctypes.c_byte * (int(np.prod(shape)) * dtype.itemsize))()
        array = np.ndarray(shape, dtype, memoryview(memory))
        array.fill(3)
        return array

    assert (pickle.loads(pickle.dumps(made_up(2, foreign))).snapshots["main"]["p"] == 3).all()


def test_a_pickle_finds_its_own_run_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(run(small(), "out"))
    monkeypatch.chdir(tmp_path / "out")
    assert pickle.loads(pickled).complete
    run(small(medium={"vp": 2100.0}), tmp_path / "out", overwrite=True)
    with pytest.raises(wavesim.ScenarioError, match="another run"):
        pickle.loads(pickled)


def test_a_saved_result_is_that_of_a_run_with_a_folder(result, stored, tmp_path):
    result.save(tmp_path / "a/b")
    with h5py.File(tmp_path / "a/b/result.h5") as saved:
        names = []
        stored.visit(names.append)
        for name in (name for name in names if isinstance(stored[name], h5py.Dataset)):
            np.testing.assert_array_equal(saved[name], stored[name], strict=True)
            for key in "units", "coordinates":
                assert saved[name].attrs.get(key) == stored[name].attrs.get(key)
    assert wavesim.open(tmp_path / "a/b").timing == result.timing


def test_the_commands_read_a_saved_result(tmp_path):
    result = run(small(snapshots=[{"times": [0.1]}, {"name": "late", "times": [0.3]}]))
    result.save(out := tmp_path / "out")
    assert "complete" in invoke("info", out)
    invoke("export", out, tmp_path / "p.npy")
    np.testing.assert_array_equal(
        np.load(tmp_path / "p.npy").ravel(), result.traces["main"]["p"].ravel()
    )
    invoke("export", out, tmp_path / "p.wav", "--impulse-response")
    assert "complete" in invoke("resume", out, "--no-plot")
    (path,) = invoke("plot", out, "--time", 0.1, "--snapshots", "main").split()
    (figure,) = result.plot(time=0.1, name="main")
    figure.savefig(tmp_path / "mine.png")
    difference = np.subtract(
        *(np.array(Image.open(p).convert("L"), int) for p in (path, tmp_path / "mine.png"))
    )
    assert abs(difference).mean() < 0.1


def test_a_saved_result_is_not_continued(tmp_path):
    simulation = wavesim.Simulation(small(), "cpu")
    simulation.step(20)
    simulation.result().save(tmp_path / "part")
    run(small()).save(tmp_path / "whole")
    assert wavesim.open(tmp_path / "part").steps_done.tolist() == [20]
    for attempt in (
        lambda: resume(tmp_path / "part"),
        lambda: resume(tmp_path / "whole", steps=300),
        lambda: run(small(), tmp_path / "whole", resume=True),
    ):
        with pytest.raises(wavesim.ScenarioError, match="saved from memory"):
            attempt()


def test_saving_overwrites_nothing_unasked(tmp_path):
    def refused(result, path, **options):
        before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
        with pytest.raises(wavesim.ScenarioError) as caught:
            result.save(path, **options)
        assert before == {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
        return str(caught.value)

    old, new = run(small(), out := tmp_path / "out"), run(small_matrix(tmp_path))
    (out / "notes.txt").write_text("mine")
    (tmp_path / "scenario.toml").write_text("mine")
    assert "already holds a run" in refused(new, out)
    assert "this very result" in refused(old, out, overwrite=True)
    assert "already holds files" in refused(new, tmp_path)
    assert "scenario.toml would be overwritten" in refused(new, tmp_path, overwrite=True)
    assert "is a file" in refused(new, out / "notes.txt")
    new.save(out, overwrite=True)
    assert_same_outputs(wavesim.open(out), new)
    assert ((out / "notes.txt").read_text(), (out / "checkpoints").exists()) == ("mine", False)


def test_plot_selects_figures_and_leaves_matplotlib_alone(scenario):
    def labels(*kind, **options):
        return [figure.get_label() for figure in result.plot(*kind, **options)]

    result = run(scenario)
    with matplotlib.rc_context({"font.size": 23, "text.usetex": True}):
        before = dict(dict.items(matplotlib.rcParams))  # a lookup would choose a back end
        assert labels(shot=1) == [
            "setup_shot1",
            "snapshots_main_p_shot1",
            "traces_main_p_shot1",
            "map_spectrum_p_shot1",
        ]
        assert dict(dict.items(matplotlib.rcParams)) == before
    (figure,) = result.plot("traces")
    curve = max(figure.axes[1].lines, key=lambda line: len(line.get_ydata())).get_ydata()
    assert np.corrcoef(curve, result.traces["main"]["p"][0, :, 1])[0, 1] > 0.9999
    assert labels("setup") == ["setup_shot0"]
    for options, words in (
        ({"kind": "gather"}, "not one of setup"),
        ({"name": "other"}, "only main, spectrum"),
        ({"kind": "maps", "time": 0.1}, "leave it out"),
        ({"kind": "snapshots", "shot": 0}, "nothing of that to draw"),
    ):
        with pytest.raises(wavesim.ScenarioError, match=words):
            result.plot(**options)


def rows_of(shown):
    page = BeautifulSoup(shown._repr_html_(), "html.parser")
    assert not page.find("b")
    return {row.th.text: row.td.text for row in page.find_all("tr")}


def test_html_shows_the_users_text_as_text(result, tmp_path):
    rows = rows_of(result.traces["main"]["p"])
    assert (rows["station"], rows["x"]) == (f"{STATION}, KÖL, C", "100 to 300, in m")
    result.save(tmp_path / "<b>")
    rows = rows_of(wavesim.open(tmp_path / "<b>"))
    assert rows["stored"] == f"in {tmp_path}/<b>/result.h5"
    assert rows["traces/main/p"] == "shot 2, time 201, receiver 3; 4.82 kB"


def test_check_gives_the_plan_that_the_command_prints_and_the_run_follows(either, tmp_path):
    file = save(either(), tmp_path / "scenario.toml")
    plan = wavesim.check(file, backend="cpu", set={"time.steps": 90})
    printed = invoke("check", file, "--backend", "cpu", "--set", "time.steps=90").splitlines()
    for ours, line in zip(str(plan).splitlines(), printed, strict=True):
        assert ours == line or "memory" in line
    assert rows_of(plan) == plan.summary
    result = run(file, tmp_path / "out", set={"time.steps": 90})
    assert (plan.dt, plan.steps, plan.shots, plan.backend) == (result.dt, 90, 1, "cpu")
    assert min(plan.disk, plan.memory) > result.snapshots["main"].popitem()[1].nbytes


def test_check_keeps_its_warnings_and_raises_its_errors():
    with pytest.warns(UserWarning) as caught:
        plan = wavesim.check(small(medium={"vp": 500.0}), backend="cpu")
    assert plan.warnings == [str(warning.message) for warning in caught]
    assert plan.warnings[0] in str(plan)
    with pytest.raises(wavesim.ScenarioError, match="did you mean vp"):
        wavesim.check(small(medium={"vpp": 1.0}))
