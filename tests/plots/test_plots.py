"""What the figures show, judged by the pixels of the saved files."""

import h5py
import matplotlib
import numpy as np
import pytest
from pictures import (
    GOLD,
    coloured,
    leaving_pulse,
    likeness,
    names,
    panels,
    pixels,
    redness,
    sampled,
    where,
)
from support import RICKER, ROOT, command, frames, rough, run, save, small, traces

import wavesim
from wavesim import plots
from wavesim.plots import gathers, report, series
from wavesim.store.folder import FIGURE, RunFolder

CUBE = {"shape": {"x": 24, "y": 20, "z": 16}, "spacing": 10.0}


@pytest.fixture
def draw(tmp_path, monkeypatch):
    """Gives the pictures by the start of their names. The report has tests of its own."""
    monkeypatch.setattr(report, "write", lambda *_: None)

    def draw(result, **choice):
        paths = plots.draw_all(result, RunFolder(tmp_path), **choice)
        paths = [path for path in paths if path.suffix == ".png"]
        assert all(FIGURE.fullmatch(path.name) for path in paths)
        return {path.stem.split("_")[0]: pixels(path) for path in paths}

    return draw


def forged(scenario, folder, **datasets):
    """A run whose values are replaced, by a function of each dataset."""
    run(scenario, folder)
    with h5py.File(folder / "result.h5", "r+") as file:
        for path, change in datasets.items():
            file[path][...] = change(file[path][...])
    return wavesim.open(folder)


def test_a_frame_has_true_aspect_depth_downward_and_its_source_in_place(draw):
    result = run(small())
    (panel,) = panels(draw(result, time=0.24)["frame"])
    assert likeness(panel, frames(result)[4]) > 0.95
    assert panel.shape[0] / panel.shape[1] == pytest.approx(31 / 41, abs=0.005)
    assert where(panel, GOLD) == pytest.approx([(104 + 5) / 310, (53 + 5) / 410], abs=0.005)


def test_a_window_with_a_stride_lies_over_its_own_part_of_the_model(draw):
    box = {"kind": "box", "bounds": {"x": [295.0, 400.0], "z": [195.0, 300.0]}, "vp": 2400.0}
    window = {"window": {"x": [200.0, 380.0], "z": [120.0, 300.0]}, "stride": 2, "times": [0.0]}
    result = run(small(medium={"vp": 2000.0, "regions": [box]}, snapshots=[window]))
    (panel,) = panels(draw(result, time=0)["frame"])
    expected = np.zeros((10, 10), bool)
    expected[4:, 5:] = True
    np.testing.assert_array_equal(sampled(panel[..., 1], (10, 10)) < 220, expected)


@pytest.mark.quick(0)
def test_a_sheet_spends_its_panels_on_the_time_before_a_pulse_leaves(draw):
    shown = panels(draw(run(leaving_pulse(steps=3000, frames=300)))["snapshots"])
    assert len(shown) == 6
    assert sum(coloured(panel) > 0.1 for panel in shown) >= 4


@pytest.mark.slow
def test_the_spike_of_a_source_does_not_wash_out_its_waves(draw):
    scenario = wavesim.load(ROOT / "scenarios/lamb.toml")
    scenario |= {"receivers": [], "time": {"duration": 0.4}}
    scenario["snapshots"] = [{"every": 0.04, "fields": ["div"]}]
    (panel,) = panels(draw(run(scenario), time=0.28)["frame"])
    assert coloured(panel) > 0.05


@rough
def test_slip_at_a_seabed_does_not_set_the_scale_of_the_curl(draw, tmp_path):
    sea = {"kind": "layer", "bottom": 95.0, "vp": 1500.0, "vs": 0.0}
    medium = {"equation": "elastic", "vp": 3000.0, "vs": 1700.0, "rho": 2000.0, "regions": [sea]}
    shear = np.sin(np.arange(41) / 2) * (np.arange(31) > 9)[:, None]
    shear[8:12] = 100
    scenario = small(medium=medium, snapshots=[{"times": [0.0], "fields": ["curl"]}], receivers=[])
    result = forged(
        scenario
        | {
            "time": {"steps": 2, "dt": 0.001},
            "sources": [],
            "initial": {"p": {"data": shear, "axes": ["z", "x"]}},
        },
        tmp_path / "run",
        **{"snapshots/main/curl": lambda _: shear},
    )
    (panel,) = panels(draw(result, time=0)["frame"])
    assert coloured(panel[len(panel) // 2 :]) > 0.8


def test_shots_share_one_scale(draw, tmp_path):
    scenario = leaving_pulse(steps=150, frames=5, shots={"count": 2, "shift": {"x": 10.0}})
    weights = np.array([1, 0.01])[:, None, None, None]
    result = forged(scenario, tmp_path / "run", **{"snapshots/main/p": lambda p: p * weights})
    loud, faint = (panels(draw(result, time=0.24, shot=k)["frame"])[0] for k in (0, 1))
    assert coloured(faint) < 0.01 < 0.3 < coloured(loud)


@pytest.mark.slow
def test_what_is_not_yet_written_changes_no_pixel(draw, tmp_path):
    folder = tmp_path / "run"
    before = draw(run(small(maps=[{"kind": "peak"}]), folder, stop_after=100))
    with h5py.File(folder / "result.h5", "r+") as file:
        file["snapshots/main/p"][0, 4:] = file["traces/main/p"][0, 101:] = 1e3
    after = draw(wavesim.open(folder))
    assert list(after) == ["setup", "snapshots", "traces", "wiggles"]
    for name, picture in before.items():
        np.testing.assert_array_equal(after[name], picture)
    (gather,) = panels(after["traces"])
    assert likeness(gather, traces(wavesim.open(folder))[1][:101]) > 0.95


def test_wiggles_fill_the_positive_lobes_of_each_trace_at_its_own_scale(draw, tmp_path):
    arrivals = 20 + 14 * np.arange(12)
    lag = np.arange(201)[:, None] - arrivals
    spikes = (1.0 * (abs(lag) < 4) - (abs(lag - 8) < 4)) / np.arange(1, 13)
    result = forged(small(snapshots=[]), tmp_path / "run", **{"traces/main/p": lambda _: spikes})
    (panel,) = panels(draw(result)["wiggles"])
    rows = ((arrivals + 0.5) / 201 * panel.shape[0]).astype(int)
    columns = ((np.arange(12) + 1.5 + 0.7) / 14 * panel.shape[1]).astype(int)
    black = panel.max(axis=2) < 50
    np.testing.assert_array_equal(black[np.ix_(rows, columns)], np.eye(12, dtype=bool))


def test_3d_is_sliced_through_the_source(draw):
    at = {"x": 60.0, "y": 130.0, "z": 40.0}
    result = run(
        small(
            grid=CUBE,
            sources=[{"at": at, "wavelet": RICKER}],
            receivers=[],
            time={"steps": 100, "dt": 0.002},
        )
    )
    frame = frames(result)[3]
    plan, section, side = panels(draw(result, time=0.18)["frame"])
    assert likeness(plan, frame[4, ::-1]) > 0.95
    assert likeness(section, frame[:, 13]) > 0.95
    assert likeness(side, frame[:, :, 6]) > 0.95


@rough
def test_a_3d_map_is_sliced_through_its_peak(draw, tmp_path):
    z, y, x = np.ogrid[:16, :20, :24]
    focus = np.exp(-((z - 12) ** 2 + (y - 5) ** 2 + (x - 18) ** 2) / 6)
    source = {"at": {"x": 20.0, "y": 170.0, "z": 20.0}, "wavelet": RICKER}
    scenario = small(
        grid=CUBE, sources=[source], receivers=[], snapshots=[], maps=[{"kind": "peak"}]
    )
    scenario["time"]["steps"] = 2
    picture = draw(forged(scenario, tmp_path / "run", **{"maps/peak/p": lambda _: focus}))["map"]
    brightest = [where(panel, (252, 250, 188)) for panel in panels(picture)]
    expected = [14.5 / 20, 18.5 / 24], [12.5 / 16, 18.5 / 24], [12.5 / 16, 5.5 / 20]
    np.testing.assert_allclose(brightest, expected, atol=0.01)


def test_a_complex_field_shows_its_magnitude_and_phase(draw):
    z, x = np.mgrid[:10, :20]
    state = (1 + z) * np.exp(1j * np.pi * (x - 9.5) / 10)
    scenario = {
        "operator": {
            "form": "step",
            "A": np.eye(200),
            "shape": {"z": 10, "x": 20},
            "axes": ["z", "x"],
        },
        "initial": {"state": state.ravel()},
        "time": {"steps": 1},
    }
    magnitude, phase = (sampled(p, z.shape) for p in panels(draw(run(scenario), time=0)["frame"]))
    for shown, name, share in (
        (magnitude, "magma", (1 + z) / 10),
        (phase, "twilight", (x + 0.5) / 20),
    ):
        np.testing.assert_allclose(shown, 255 * matplotlib.colormaps[name](share)[..., :3], atol=8)


@pytest.mark.parametrize(
    "window", [{"z": 100.0}, pytest.param({"x": 50.0}, marks=pytest.mark.slow)]
)
def test_a_line_is_also_shown_over_time_and_depth_stays_downward(window, draw):
    result = run(small(snapshots=[{"every_steps": 2, "window": window}], receivers=[]))
    image = max(panels(draw(result)["snapshots"]), key=np.size)
    history = frames(result).squeeze()
    assert likeness(image, history if "z" in window else history.T) > 0.95


def test_values_that_are_not_finite_are_green_and_leave_the_rest_alone(draw, tmp_path):
    def spoil(values):
        values[:, :, 20:25, 30:35], values[:, :, 22, 32] = np.nan, np.inf
        return values

    result = forged(small(), tmp_path / "run", **{"snapshots/main/p": spoil})
    (panel,) = panels(draw(result, time=0.24)["frame"])
    assert where(panel, (0, 200, 83)) == pytest.approx([22.5 / 31, 32.5 / 41], abs=0.02)
    assert likeness(panel[:, : len(panel[0]) * 25 // 41], frames(result)[4][:, :25]) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("value", [0.0, np.nan, 1e-44, 3e38])
@pytest.mark.parametrize("window", [{}, {"z": 100.0}])
def test_any_constant_field_is_drawn_evenly(value, window, draw, tmp_path):
    maps = [{"kind": "spectrum", "frequencies": [10.0], "window": window}]
    scenario = small(maps=maps, snapshots=[{"every_steps": 30, "window": window}])
    paths = "snapshots/main/p", "traces/main/p", "maps/spectrum/p"
    constant = dict.fromkeys(paths, lambda values: np.full_like(values, value))
    drawn = draw(forged(scenario, tmp_path / "run", **constant))
    assert list(drawn) == ["setup", "snapshots", "traces", "wiggles", "map"]
    (gather,) = panels(drawn["traces"])
    assert np.ptp(redness(gather[5:-5, 5:-5])) == 0
    assert (redness(gather).mean() > 20) == (value > 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "area",
    [
        {"window": {"x": 50.0, "z": 50.0}},
        {"window": {"x": [0.0, 10.0]}},
        {"window": {"z": [50.0, 60.0]}},
        {"stride": 40},
        {"stride": 100},
    ],
)
def test_narrow_windows_and_single_receivers_are_saved(area, tmp_path):
    tables = {
        "snapshots": [{"times": [0.1, 0.12, 0.3], **area}],
        "maps": [{"kind": "spectrum", "frequencies": [5.0, 6.0, 7.0, 8.0, 9.0], **area}],
        "receivers": [{"at": {"x": 9.0, "z": 9.0}}],
    }
    *figures, _ = plots.draw_all(run(small(**tables)), RunFolder(tmp_path))
    assert [path.name for path in figures] == [
        "setup_shot0.png",
        "snapshots_main_p_shot0.png",
        "traces_main_p_shot0.png",
        "map_spectrum_p_shot0.png",
    ]
    assert all(panels(pixels(path)) for path in figures[1:])
    for picture in map(pixels, figures):  # nothing runs off the page
        assert min(picture[[0, -1]].min(), picture[:, [0, -1]].min()) == 255


@pytest.mark.slow
@rough
def test_long_map_coordinates_leave_room_for_the_name_of_their_axis(draw):
    grid = {"shape": {"x": 41, "y": 31}, "spacing": 1.0, "origin": {"x": 456120.0, "y": 6712340.0}}
    source = {"at": {"x": 456130.0, "y": 6712350.0}, "wavelet": RICKER}
    result = run(leaving_pulse(steps=18, grid=grid, medium={"vp": 200.0}, sources=[source]))
    inked = (draw(result, time=0)["frame"][100:-250] < 200).any(axis=(0, 2))
    starts = np.flatnonzero(np.diff(inked.astype(int)) > 0)
    assert not inked[0]
    assert (
        starts[1] - starts[0] > 15
    )  # "y (km)" lies on its side, and is taller than a digit is wide


@pytest.mark.slow
def test_a_users_matplotlibrc_changes_nothing(draw):
    result = run(small())
    plain = draw(result, time=0.2)["frame"]
    with matplotlib.rc_context({"text.usetex": True, "image.origin": "lower", "font.size": 30}):
        np.testing.assert_array_equal(draw(result, time=0.2)["frame"], plain)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"time": 9.0}, "--time 9: the run goes from 0 to 0.4 s"),
        ({"time": float("nan")}, "--time nan"),
        ({"field": "vx"}, "--field vx: the run has only p"),
        ({"shot": 1}, "--shot 1: the run's shots go from 0 to 0"),
        ({"output": "side"}, "--snapshots side: the run has only main"),
        ({"time": 0.3}, "--time 0.3: the run has nothing of that to draw yet"),
    ],
)
def test_a_choice_that_the_run_lacks_is_an_error(choice, message, tmp_path):
    result = run(small(snapshots=[{"times": [0.3]}]), stop_after=50)
    with pytest.raises(wavesim.ScenarioError, match=message):
        plots.draw_all(result, RunFolder(tmp_path), **choice)
    assert not list(tmp_path.iterdir())


@pytest.mark.quick(0)
def test_check_draws_the_set_up_of_a_run_too_large_to_hold(tmp_path):
    layer = {"kind": "layer", "top": 195.0, "vp": 2400.0}
    scenario = small(medium={"vp": 2000.0, "regions": [layer]}, snapshots=[{"every_steps": 1}])
    scenario |= {
        "time": {"steps": 100_000, "dt": 0.002},
        "shots": {"count": 2000, "shift": {"x": 0.1}},
    }
    status, said = command(
        "check", save(scenario, tmp_path / "s.toml"), "--plot", "s.png", cwd=tmp_path
    )
    assert status == 0
    assert "TB of results" in said
    assert names(tmp_path) == ["s.png", "s.toml"]
    picture = pixels(tmp_path / "s.png")
    slow, fast = (
        np.argwhere((picture[:, :-400] == rgb).all(axis=2)) for rgb in ((68, 1, 84), (253, 231, 36))
    )
    assert slow[:, 0].max() < fast[:, 0].min()
    assert np.ptp(fast[:, 0]) / np.ptp(slow[:, 0]) == pytest.approx(11 / 20, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scenario", "name", "message"),
    [
        ("grid", "s.doc", "its ending chooses the format"),
        ("grid", "missing/s.png", "there is no folder missing"),
        ("matrix", "s.png", "a matrix scenario has no medium"),
    ],
)
def test_a_set_up_that_cannot_be_drawn_is_an_error(scenario, name, message, tmp_path):
    tables = {"operator": {"form": "synthesis", "A": {"file": "a.npy"}}}
    tables["input"] = {"u": {"file": "a.npy", "axes": ["time", "input"]}}
    np.save(tmp_path / "a.npy", np.eye(3))
    path = save(small() if scenario == "grid" else tables, tmp_path / "s.toml")
    status, said = command("check", path, "--plot", name, cwd=tmp_path)
    assert (status, said.count("\n")) == (2, 1)
    assert message in said
    assert names(tmp_path) == ["a.npy", "s.toml"]


@pytest.mark.slow
def test_an_exported_copy_gives_the_same_figures(tmp_path):
    run(small(maps=[{"kind": "rms", "stride": 2}]), tmp_path / "run", plot=True)
    assert command("export", "run", "run.h5", cwd=tmp_path)[0] == 0
    status, said = command("plot", "run.h5", cwd=tmp_path)
    assert (status, said.split()[-1]) == (0, "run_figures/report.html")
    originals = list((tmp_path / "run/plots").iterdir())
    assert len(originals) == 5
    for path in originals:
        assert (tmp_path / "run_figures/plots" / path.name).read_bytes() == path.read_bytes()
    assert "200 of 200 steps" in command("info", "run.h5", cwd=tmp_path)[1]


@pytest.mark.parametrize("piece", [4, 100, 1000, 20_000])
def test_reading_in_pieces_gives_what_numpy_does(piece, monkeypatch):
    array = run(small()).snapshots["main"]["p"]
    monkeypatch.setattr(series, "PIECE_BYTES", piece)
    for index in np.s_[0, 4, :, :], np.s_[0, 1::2, 3:29:5, 7], np.s_[:, 5, 30, ::3]:
        np.testing.assert_array_equal(series.read(array, *index), np.asarray(array)[index])


def test_the_search_for_a_peak_closes_in_on_its_node(monkeypatch):
    (found,) = series.find_series(run(small()), "snapshots", "main", "p", 0, 1.0)
    monkeypatch.setattr(series, "_PEAK_SEARCH_NODES", 11)
    sizes = abs(found.array[0, 3])
    z, x = np.unravel_index(sizes.argmax(), sizes.shape)
    assert found.peak(3) == (sizes.max(), {"z": z, "x": x})


@pytest.mark.parametrize(("lag", "blended"), [(1, True), (30, False)])
def test_traces_are_blended_only_if_they_are_alike(lag, blended):
    def pulses(places):
        return np.exp(-(((np.arange(700)[:, None] - 50 - lag * places) / 5) ** 2))

    wide, places = gathers._upsample(pulses(np.arange(20))), (np.arange(400) + 0.5) / 20 - 0.5
    expected = pulses(places.clip(0, 19) if blended else places.round())
    np.testing.assert_allclose(wide, expected, atol=2e-3)


@pytest.mark.quick(0)
def test_gain_brings_out_weak_arrivals(draw, tmp_path):
    def loud_then_weak(values):
        values[...] = 0
        values[:, 20:40], values[:, 100:180] = 1, 0.01
        return values

    result = forged(small(), tmp_path / "run", **{"traces/main/p": loud_then_weak})
    plain, gained = draw(result), draw(result, gain=100)
    assert np.mean(redness(gained["traces"]) > 40) > 3 * np.mean(redness(plain["traces"]) > 40)
    black = [np.mean(drawn["wiggles"].max(axis=2) < 50) for drawn in (plain, gained)]
    assert black[1] > 3 * black[0]
    assert redness(gained["snapshots"]).clip(0).sum() > redness(plain["snapshots"]).clip(0).sum()
