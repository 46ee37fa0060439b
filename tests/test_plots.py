"""What the figures show."""

import numpy as np
import pytest
from support import RICKER, frames, run, small, traces

import wavesim
from wavesim import plots
from wavesim.plots import gathers, snapshots
from wavesim.plots.series import Series
from wavesim.store.folder import RunFolder


def only(result, kind):
    (series,) = Series.all_of(result, kind, None, None)
    return series


def panels(figure):
    return [axes for axes in figure.get_axes() if len(axes.images) == 2]


def test_a_frame_lies_over_its_model_with_depth_downward():
    result = run(small())
    (axes,) = panels(snapshots.single(only(result, "snapshots"), 3))
    np.testing.assert_array_equal(axes.images[0].get_array(), result.medium["vp"])
    np.testing.assert_array_equal(axes.images[1].get_array(), frames(result)[3])
    assert (axes.get_xlabel(), axes.get_xlim(), axes.get_ylim()) == ("x (m)", (-5, 405), (305, -5))
    assert axes.lines[-1].get_xydata().tolist() == [[53, 104]]


def test_a_sheet_has_one_symmetric_scale_on_which_a_departed_pulse_is_gone():
    result = run(small(time={"steps": 600, "dt": 0.002}))
    images = [axes.images[1] for axes in panels(snapshots.sheet(only(result, "snapshots")))]
    ((low, high),) = {image.get_clim() for image in images}
    assert low == -high
    assert abs(images[-1].get_array()).max() < 0.01 * high < abs(images[0].get_array()).max()


def test_a_stopped_run_shows_only_what_is_written():
    result = run(small(), stop_after=100)
    titles = [axes.get_title("left") for axes in panels(snapshots.sheet(only(result, "snapshots")))]
    assert titles == ["t = 60 ms", "t = 120 ms", "t = 180 ms"]
    image = gathers.draw(only(result, "traces")).axes[0].images[0]
    np.testing.assert_array_equal(image.get_array(), traces(result)[1][:101])


def test_3d_is_cut_through_the_source():
    at = {"x": 30.0, "y": 50.0, "z": 70.0}
    grid = {"shape": {"x": 12, "y": 11, "z": 10}, "spacing": 10.0}
    result = run(small(grid=grid, sources=[{"at": at, "wavelet": RICKER}], receivers=[]))
    shown = [
        axes.images[1].get_array()
        for axes in panels(snapshots.single(only(result, "snapshots"), 2))
    ]
    frame = frames(result)[2]
    for image, expected in zip(shown, (frame[:, 5], frame[:, :, 3], frame[7]), strict=True):
        np.testing.assert_array_equal(image, expected)


@pytest.mark.parametrize("window", [{"z": 50.0}, {"x": 50.0, "z": 50.0}, {"x": [0.0, 10.0]}])
def test_narrow_windows_and_single_receivers_are_saved(window, tmp_path):
    tables = {
        "snapshots": [{"every_steps": 50, "window": window}],
        "receivers": [{"at": {"x": 9.0, "z": 9.0}}],
    }
    paths = plots.draw_all(run(small(**tables)), RunFolder(tmp_path))
    assert [path.name for path in paths] == [
        "snapshots_main_p_shot0.png",
        "traces_main_p_shot0.png",
    ]
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in paths)


@pytest.mark.parametrize("choice", [{"time": 9.0}, {"field": "vx"}, {"shot": 1}])
def test_a_choice_that_the_run_lacks_is_refused(choice, tmp_path):
    with pytest.raises(wavesim.ScenarioError, match=f"--{next(iter(choice))}"):
        plots.draw_all(run(small()), RunFolder(tmp_path), **choice)
