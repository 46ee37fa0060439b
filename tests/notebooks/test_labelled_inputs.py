"""A DataArray gives what the plain array with the same meaning gives."""

import subprocess
import sys

import numpy as np
import pytest
import systems
import xarray as xr
from support import MODEL, RICKER, X, Z, assert_same_outputs, refusal, resume, rough, run, small

import wavesim

pytestmark = rough
SHORT = {"time": {"steps": 60, "dt": 0.002}}
PULSE = np.hanning(21)


def labelled(values, units=None, **coords):
    """Each coordinate is None, its values, or its values and their unit."""
    array = xr.DataArray(values, dims=list(coords), attrs={"units": units} if units else {})
    for dim, at in coords.items():
        if at is not None:
            array[dim] = (dim, at[0], {"units": at[1]}) if isinstance(at, tuple) else at
    return array


def plain(values, *axes, **keys):
    return {"data": values, "axes": list(axes), **keys}


def source(**keys):
    return {"sources": [{"at": {"x": 53.0, "z": 104.0}, "wavelet": RICKER} | keys]}


def vp_of(given):
    return wavesim.Simulation(small(medium={"vp": given}), "cpu").result().medium["vp"]


KM = {"x": (np.linspace(-0.1, 0.5, 7), "km"), "depth": (np.linspace(0.4, 0, 5), "km")}
LINEAR = labelled(2 + KM["x"][0][:, None] / 2 + KM["depth"][0], "km/s", **KM)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (labelled(MODEL.T, x=None, z=None), MODEL),
        (labelled(MODEL.T, x=None, z=None).variable, MODEL),
        (labelled(MODEL[::-1], z=Z[::-1, 0], x=X[0]), MODEL),
        (labelled(MODEL[::-1], z=None, x=X[0]).assign_coords(z=-Z[::-1, 0]), None),
        (labelled(2000 + Z[:, 0], z=None), 2000 + Z),
        (LINEAR, 2000 + X / 2 + Z),
        ({"data": xr.DataArray(MODEL), "axes": ["z", "x"]}, MODEL),
    ],
)
def test_a_model_is_placed_by_its_labels(given, expected):
    if expected is None:  # heights, as the CF conventions mark them
        given.z.attrs, expected = {"positive": "up", "units": "m"}, MODEL
    np.testing.assert_allclose(vp_of(given), expected, rtol=1e-6)


def test_a_model_is_read_as_its_netcdf_file_is(tmp_path):
    LINEAR.to_dataset(name="vp").to_netcdf(tmp_path / "vp.nc", engine="h5netcdf")
    from_file = vp_of({"file": str(tmp_path / "vp.nc")})
    with xr.open_dataarray(tmp_path / "vp.nc", engine="h5netcdf") as opened:
        for given in LINEAR, opened, from_file, from_file.to_xarray():
            np.testing.assert_array_equal(vp_of(given), from_file)


BUMP = np.exp(-((X - 150) ** 2 + (Z - 100) ** 2) / 40**2)
DEPTHS, INSIDE = 150 + X[0] / 8, (X > 200) & (Z > 120)
PAIR = {"at": [{"x": 50.0, "z": 100.0}, {"x": 90.0, "z": 100.0}]}
POINTS = np.array([[125.0, 250.0], [62.5, 125.0]])


def region(**keys):
    return {"medium": {"vp": 2000.0, "regions": [{"vp": 2300.0, **keys}]}}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (
            {"initial": xr.Dataset({"p": labelled(BUMP.T, "kPa", x=None, z=None)})},
            {"initial": {"p": plain(1000 * BUMP, "z", "x")}},
        ),
        *(
            (
                source(wavelet=labelled(PULSE, time=times)),
                source(wavelet=plain(PULSE, "time", dt=0.004)),
            )
            for times in (
                0.004 * np.arange(21),
                (4.0 * np.arange(21), "ms"),
                np.arange(21) * np.timedelta64(4, "ms"),
                np.datetime64("2020-01-01") + np.arange(21) * np.timedelta64(4, "ms"),
            )
        ),
        (
            source(
                **PAIR, delays=labelled([0, 8], "ms", source=None), weights=xr.DataArray([1, 2])
            ),
            source(**PAIR, delays=[0, 0.008], weights=[1, 2]),
        ),
        (
            source(**PAIR, weights=labelled([1, 3], shot=None)) | {"shots": {"count": 2}},
            source(**PAIR, weights=[[1, 1], [3, 3]]) | {"shots": {"count": 2}},
        ),
        (
            region(kind="layer", top=labelled(-DEPTHS / 1e3, "km", x=X[0]).rename("elevation")),
            region(kind="layer", top=DEPTHS),
        ),
        (
            region(kind="mask", data=labelled(INSIDE.T, x=None, z=None)),
            region(kind="mask", **plain(INSIDE, "z", "x")),
        ),
        (
            {"receivers": [{"points": labelled(POINTS / 1e3, "km", n=None, axis=["z", "x"])}]},
            {"receivers": [{"points": plain(POINTS, "z", "x")}]},
        ),
        (
            {"snapshots": [{"times": labelled([0.05, 0.1], "s", time=None)}]},
            {"snapshots": [{"times": [0.05, 0.1]}]},
        ),
    ],
)
def test_the_other_arrays_of_a_grid(given, expected):
    assert_same_outputs(run(small(**SHORT, **given)), run(small(**SHORT, **expected)), 1e-5)


def test_matrices_and_their_input():
    A, B, u = systems.stable(3), systems.noise((3, 3)), systems.noise((9, 3))
    scenario = {
        "operator": {
            "form": "step",
            "A": labelled(A.T, column=None, row=None),
            "B": xr.DataArray(B),
        },
        "input": {"u": labelled(u.T, input=None, time=(2.0 * np.arange(9), "ms"))},
        "initial": {"state": labelled(np.ones(3), index=None)},
    }
    expected = {
        "operator": {"form": "step", "A": A, "B": B},
        "input": {"u": {"data": u, "dt": 0.002}},
        "initial": {"state": np.ones(3)},
    }
    assert_same_outputs(result := run(scenario), run(expected))
    assert result.dt == 0.002
    # These are square, so only their names show that NumPy's order would be wrong.
    scenario["input"]["u"] = labelled(u[:3], channel=None, time=None)
    assert "the array calls them channel, time" in refusal(scenario)
    scenario["operator"]["A"] = labelled(A, column=None, state=None)
    assert "operator.A: add axes" in refusal(scenario)


def test_a_recorded_trace_is_a_wavelet():
    trace = run(small(receivers=[{"at": {"x": 90.0, "z": 90.0}}])).traces["main"]["p"]
    wavelets = trace, {"data": trace[0, :, 0], "dt": 0.002}
    assert_same_outputs(*(run(small(**SHORT, **source(wavelet=w))) for w in wavelets))


def test_a_field_is_set_by_its_labels():
    simulation = wavesim.Simulation(small(), "cpu")
    simulation.set_field("p", labelled(BUMP.T[:, ::-1], "kPa", x=X[0], z=Z[::-1, 0]))
    np.testing.assert_allclose(simulation.field("p")[1:], 1000 * BUMP[1:], atol=1e-3)


def test_a_resume_compares_what_the_labels_mean(tmp_path):
    run(small(medium={"vp": LINEAR}), tmp_path, stop_after=50)
    moved = LINEAR.assign_coords(x=LINEAR.x.copy(data=LINEAR.x.values + 0.01))
    with pytest.raises(wavesim.ScenarioError, match="the array has changed"):
        resume(tmp_path, small(medium={"vp": moved}))
    assert resume(tmp_path, small(medium={"vp": LINEAR})).complete


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"medium": {"vp": xr.DataArray(MODEL)}}, "the array calls them dim_0, dim_1"),
        (
            {"medium": {"vp": LINEAR.drop_attrs()}},
            'give x and depth an attribute such as units = "m"',
        ),
        ({"medium": {"vp": LINEAR[2:]}}, "covers x from 100 to 500 m"),
        ({"medium": {"vp": LINEAR.astype(str)}}, "must be an array of numbers"),
        (source(wavelet=labelled(PULSE, time=None)), "has no times of its own"),
        (source(wavelet=labelled(PULSE, time=np.arange(21) ** 2 / 1e3)), "do not rise evenly"),
        ({"snapshots": [{"times": labelled([50, 100], "ms", time=None)}]}, "times: is in ms"),
    ],
)
def test_bad_labels_are_named(tables, words):
    assert words in refusal(small(**tables))


def test_the_api_loads_neither_xarray_nor_matplotlib():
    code = "import sys, wavesim.api; print({'xarray', 'matplotlib'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
