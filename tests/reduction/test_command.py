"""The command `wavesim reduce`, its folder, and what it refuses."""

import shutil

import numpy as np
import pytest
from support import command, misfit, run, save
from support import small as small_grid

import wavesim


def small(**tables):
    return small_grid(**{"time": {"duration": 0.4, "dt": 0.002}} | tables)


def reduce(scenario, folder, **options):
    return wavesim.reduce(scenario, folder, **{"backend": "cpu", "quiet": True} | options)


def traces(result, shot=0):
    return result.traces["main"]["p"][shot]


def test_the_command_writes_a_folder_that_can_be_moved_and_run(tmp_path):
    np.save(tmp_path / "wavelet.npy", np.sin(0.1 * np.arange(200)) * np.hanning(200) ** 2)
    (tmp_path / "points.csv").write_text('x,z,station\n100,50,=Été\n300,250,"A, ""B"""\n')
    scenario = small(receivers=[{"points": {"file": "points.csv"}}])
    scenario["sources"][0]["wavelet"] = {"file": "wavelet.npy", "dt": 0.001, "delay": 0.011}
    save(scenario, tmp_path / "shot.toml")
    status, said = command("reduce", "shot.toml", "-o", "model", "--backend", "cpu", cwd=tmp_path)
    assert status == 0, said
    assert "rank" in said and "on untrained wavelets" in said
    expected = run(tmp_path / "shot.toml")
    (tmp_path / "wavelet.npy").unlink()
    shutil.move(tmp_path / "model", tmp_path / "elsewhere")
    found = run(tmp_path / "elsewhere" / "scenario.toml")
    assert misfit(traces(found), traces(expected)) < 1e-3
    assert found.traces["main"]["p"].coords["station"][0].tolist() == ["=Été", 'A, "B"']


def test_it_takes_one_shot_of_a_survey_with_a_void(tmp_path):
    hole = {"kind": "ellipsoid", "center": {"x": 250.0, "z": 200.0}, "radii": 45.0, "void": True}
    medium = {"equation": "acoustic", "vp": 2000.0, "rho": 1000.0, "regions": [hole]}
    scenario = small(medium=medium, shots={"count": 3, "shift": {"x": 30.0}})
    scenario["receivers"] = [{"at": {"x": 300.0, "z": 60.0}}]
    with pytest.raises(wavesim.ScenarioError, match="cannot move a source; choose one with --shot"):
        reduce(scenario, tmp_path)
    found, expected = run(reduce(scenario, tmp_path, shot=2)), run(scenario)
    assert misfit(traces(found), traces(expected, 2)) < 1e-3
    frames = found.snapshots["main"]["p"][0]
    assert misfit(frames, expected.snapshots["main"]["p"][2]) < 1e-3
    assert not frames[:, 20, 25].any()


def test_nothing_is_overwritten_by_surprise(tmp_path):
    own = save(small(), tmp_path / "scenario.toml")
    with pytest.raises(wavesim.ScenarioError, match="reduce did not make it"):
        reduce(own, tmp_path, overwrite=True)
    first = reduce(own, tmp_path / "model", rank=5)
    with pytest.raises(wavesim.ScenarioError, match="add --overwrite"):
        reduce(own, tmp_path / "model")
    (tmp_path / "model" / "notes.txt").write_text("mine")
    assert reduce(own, tmp_path / "model", overwrite=True).error < first.error
    names = {path.name for path in (tmp_path / "model").iterdir()}
    assert names == {"scenario.toml", "basis.npy", "model.npz", "receivers0.txt", "notes.txt"}


def test_maps_that_it_cannot_make_are_named(tmp_path):
    scenario = small(maps=[{"kind": "peak_negative"}, {"kind": "rms"}])
    with pytest.warns(UserWarning, match="no maps of peak_negative"):
        found = run(reduce(scenario, tmp_path))
    assert misfit(found.maps["rms"]["p"][0], run(scenario).maps["rms"]["p"][0]) < 1e-3


NONLINEAR = {"equation": "acoustic", "vp": 1500.0, "rho": 1000.0, "b_over_a": 5.0}
OWN_WAVELETS = {"data": np.hanning(60)[:, None] * [1, 2], "axes": ["time", "source"], "dt": 0.002}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("overrides", "options", "message"),
    [
        ({"medium": NONLINEAR}, {}, "only a linear scenario"),
        ({"initial.p": {"data": np.ones((31, 41)), "axes": ["z", "x"]}}, {}, "starts from rest"),
        ({"sources.0.wavelet.amplitude": 0.0}, {}, "sources.0.wavelet: is silent"),
        (
            {"sources.0.at": [{"x": 50.0, "z": 90.0}] * 2, "sources.0.wavelet": OWN_WAVELETS},
            {},
            "its points have wavelets of their own",
        ),
        ({}, {"rank": 5, "tolerance": 0.1}, "exclude each other"),
        ({}, {"rank": 0}, "--rank: must be a whole number"),
        ({}, {"tolerance": float("nan")}, "--tolerance: must lie between"),
        ({}, {"shot": 1}, "there is no shot 1"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(tmp_path, overrides, options, message):
    with pytest.raises(wavesim.ScenarioError, match=message):
        reduce(small(), tmp_path / "model", set=overrides, **options)
    assert not (tmp_path / "model").exists()
