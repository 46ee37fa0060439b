"""The trace headers that a processor needs, read back by segyio."""

import numpy as np
import pytest
import segyio
from numpy.testing import assert_allclose, assert_array_equal
from segyio import su
from support import RICKER, ROCK, rough, run, small

import wavesim
from wavesim.export import export, topography

pytestmark = rough

WATER = {"vp": 1500.0, "rho": 1000.0}
SEDIMENT = {"equation": "acoustic", "vp": 1800.0, "rho": 1900.0}
SCALARS = dict.fromkeys(["sx", "sy", "gx", "gy", "cdpx", "cdpy"], su.scalco)
SCALARS |= dict.fromkeys(["gelev", "selev", "sdepth", "swdep", "gwdep"], su.scalel)


def short(**tables):
    defaults = {"time": {"steps": 2, "dt": 0.001}, "snapshots": []}
    return small(**defaults | {"receivers": [{"at": [{"x": 100.0, "z": 8.0}]}]} | tables)


def opened(path):
    if path.suffix == ".su":
        return su.open(path, ignore_geometry=True, endian="little")
    return segyio.open(path, ignore_geometry=True)


def header(path, name):
    with opened(path) as file:
        values = file.attributes(getattr(su, name))[:]
        scalars = file.attributes(SCALARS[name])[:] if name in SCALARS else 1
    return (values / np.abs(scalars)).tolist()


def exported(scenario, folder, name="a.sgy", **options):
    run(scenario, folder / "run")
    export(folder / "run", folder / name, **options)
    return folder / name


def tables(folder, first=1001):
    (folder / "s.csv").write_text(f"shot,x,z\n{first},200,6\n1005,250,6\n")
    rows = f"{first},7,100,8\n{first},5,75,8\n1005,1,300,8\n{first},3,50,8\n1005,3,275,8\n"
    (folder / "r.csv").write_text("shot,channel,x,z\n" + rows)
    return {
        "sources": [{"points": {"file": folder / "s.csv"}, "wavelet": RICKER}],
        "receivers": [{"points": {"file": folder / "r.csv"}}],
    }


@pytest.mark.parametrize("name", ["a.sgy", "a.su"])
def test_the_users_numbers_are_kept(name, tmp_path):
    path = exported(short(**tables(tmp_path)), tmp_path, name)
    assert header(path, "fldr") == header(path, "ep") == [1001, 1001, 1001, 1005, 1005]
    assert header(path, "tracf") == [7, 5, 3, 1, 3]
    assert header(path, "offset") == [-100, -125, -150, 50, 25]
    export(tmp_path / "run", path, shot=1, overwrite=True)
    assert (header(path, "fldr"), header(path, "tracf")) == ([1005, 1005], [1, 3])


def test_a_shot_number_that_does_not_fit_is_an_error(tmp_path):
    with pytest.raises(wavesim.ScenarioError, match="shot numbers reach 20260101120000"):
        exported(short(**tables(tmp_path, first=20260101120000)), tmp_path)


def test_midpoints_are_exact_and_stay_out_of_the_fields_of_su(tmp_path):
    path = exported(short(), tmp_path)
    assert (header(path, "cdpx"), header(path, "cdpy")) == ([76.5], [0])
    export(tmp_path / "run", tmp_path / "a.su")
    assert not any((tmp_path / "a.su").read_bytes()[180:240])


def test_components_and_units(tmp_path):
    codes = {"p": (11, 1), "vz": (12, 6), "vx": (14, 6), "div": (1, 0)}
    codes |= {"uz": (12, 5), "ax": (14, 7)}
    receivers = [{"at": {"x": 100.0, "z": 20.0}, "fields": list(codes)}]
    run(short(medium=SEDIMENT, receivers=receivers), tmp_path / "run")
    for field, expected in codes.items():
        export(tmp_path / "run", path := tmp_path / f"{field}.sgy", field=field)
        with opened(path) as file:
            assert (file.header[0][su.trid], file.header[0][203]) == expected


@pytest.mark.parametrize(("delays", "lag"), [([0.1236], 124), ([0.1, 0.2], 0), ([40.0], 0)])
def test_the_wavelets_delay_leaves_the_times_alone(delays, lag, tmp_path):
    sources = [{"at": {"x": 50.0, "z": 50.0}, "wavelet": RICKER | {"delay": d}} for d in delays]
    with opened(exported(short(sources=sources), tmp_path)) as file:
        assert file.header[0][su.lagb] == lag
        assert_array_equal(file.samples, [0, 1, 2])
        for delay in delays:
            assert f"ricker, 10 Hz, with a delay of {1e3 * delay:g} ms" in file.text[0].decode()


def sea(**keys):
    return {"kind": "layer", "bottom": 103.0, "dip": {"x": 10.0}} | WATER | keys


def column(*values):
    return {"data": np.interp(np.arange(31), *values), "axes": ["z"]}


@pytest.mark.parametrize(
    "medium",
    [ROCK | {"regions": [sea(vs=0.0)]}, SEDIMENT | {"regions": [sea()]}],
    ids=["elastic", "acoustic"],
)
@pytest.mark.quick(1)
def test_water_depth_over_a_dipping_sea_floor(medium, tmp_path, monkeypatch):
    monkeypatch.setattr(topography, "_BLOCK_NODES", 100)
    x = np.array([0.0, 144.0, 400.0])
    receivers = [{"at": [{"x": at, "z": 8.0} for at in x]}]
    path = exported(short(medium=medium, receivers=receivers), tmp_path)
    assert_allclose(header(path, "gwdep"), 103 + x * np.tan(np.radians(10)), atol=5)
    assert_allclose(header(path, "swdep"), 103 + 53 * np.tan(np.radians(10)), atol=5)
    export(tmp_path / "run", tmp_path / "copy.h5")
    export(tmp_path / "copy.h5", tmp_path / "copy.sgy")
    assert (tmp_path / "copy.sgy").read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("vp", "depth"),
    [
        (column([0, 9, 10], [1500, 1490, 1540]), 95),
        (1500.0, 0),
        ({"value": 1500.0, "gradient": {"z": 2.0}}, 0),
        ({"data": 1750 + 250 * np.tanh((np.arange(31) - 15) / 4), "axes": ["z"]}, 0),
        (column([9, 10], [2000, 3000]), 0),
        (column([9, 10], [340, 1500]), 0),
    ],
    ids=["soft floor", "no floor", "gradient", "smoothed", "land", "air"],
)
def test_water_depth_needs_water_and_a_sharp_floor(vp, depth, tmp_path):
    assert header(exported(short(medium={"vp": vp}), tmp_path), "gwdep") == [depth]


@pytest.mark.parametrize(("top", "depth"), [("free", 95), ("absorbing", 0)])
def test_water_depth_needs_a_sea_surface(top, depth, tmp_path):
    scenario = short(medium={"vp": column([9, 10], [1500, 2000])}, boundary={"z_min": top})
    scenario["grid"]["origin"] = {"z": -20.0}
    assert header(exported(scenario, tmp_path), "swdep") == [depth]


@pytest.mark.parametrize("axes", ["z", "xyz"])
def test_water_depth_in_one_dimension_and_in_three(axes, tmp_path):
    def at(place):
        return dict.fromkeys(axes, place)

    scenario = short(
        grid={"shape": dict.fromkeys(axes, 9) | {"z": 31}, "spacing": 10.0, "order": 2},
        medium={"vp": column([9, 10], [1500, 2000])},
        boundary={"default": "rigid", "z_min": "free"},
        sources=[{"at": at(20.0), "wavelet": RICKER}],
        receivers=[{"at": at(45.0)}],
    )
    path = exported(scenario, tmp_path)
    assert header(path, "swdep") == header(path, "gwdep") == [95]
    assert header(path, "cdpy") == [32.5 if "y" in axes else 0]


def test_the_surface_under_a_void(tmp_path):
    air = {"kind": "layer", "bottom": -57.0, "void": True}
    scenario = short(
        medium=SEDIMENT | {"regions": [sea(dip={"x": 0.0}, bottom=105.0), air]},
        sources=[{"at": {"x": 53.0, "z": -30.0}, "wavelet": RICKER}],
    )
    scenario["grid"]["origin"] = {"z": -100.0}
    path = exported(scenario, tmp_path)
    found = [header(path, name) for name in ("selev", "sdepth", "swdep")]
    assert found == [[57], [27], [162]]


def test_positions_are_rounded_on_an_automatic_grid(tmp_path):
    scenario = short(
        grid={"extent": {"x": [0.0, 400.0], "z": [0.0, 300.0]}, "spacing": "auto"},
        time={"duration": 0.02},
        receivers=[{"at": {"x": 100 / 3, "z": 9.0}, "every": 0.002}],
    )
    assert header(exported(scenario, tmp_path), "gx") == [33.3333]
