"""Tables of points that carry delays, weights, mechanisms and labels."""

import h5py
import numpy as np
import pytest
import xarray
from geometry_cases import plan_of
from scipy.special import erf
from support import (
    RICKER,
    ROCK,
    assert_same_outputs,
    misfit,
    refusal,
    resume,
    rough,
    run,
    same_bytes,
    small,
)

import wavesim
from wavesim.export import export
from wavesim.physics.sources import double_couple

pytestmark = rough
STEP = {"kind": "step", "frequency": 10.0, "delay": 0.15}


@pytest.fixture
def table(tmp_path):
    def write(text, name="points.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return {"file": str(tmp_path / name)}

    return write


def pressures(sources, **tables):
    return np.asarray(run(small(sources=sources, snapshots=[], **tables)).traces["main"]["p"])


def solid(sources):
    return pressures(sources, medium=ROCK, time={"steps": 500, "dt": 0.001})


def test_a_blended_survey_is_one_table_or_two_arrays(table):
    rows = "1005,200,50,100,1\n1005,303,57,0,-2\n1001,200,50,0,0.5\n1001,303,57,70,1\n"
    found = pressures(
        [{"points": table("shot,x,z,Delay (ms),weights\n" + rows), "wavelet": RICKER}]
    )
    at = [{"x": 200.0, "z": 50.0}, {"x": 303.0, "z": 57.0}]
    delays, weights = [[0, 0.07], [0.1, 0]], [[0.5, 1], [1, -2]]
    source = {"at": at, "wavelet": RICKER}
    for shot in 0, 1:
        alone = pressures([source | {"delays": delays[shot], "weights": weights[shot]}])
        assert misfit(found[shot], alone[0]) < 1e-6
    turned = {"data": np.transpose(weights), "axes": ["source", "shot"]}
    arrays = pressures(
        [source | {"delays": list(np.array(delays)), "weights": turned}], shots={"count": 2}
    )
    assert misfit(arrays, found) < 1e-6


def test_a_list_overrules_its_column(table):
    source = {"points": table("x,z,delay\n200,50,0.1\n"), "wavelet": RICKER}
    with pytest.warns(UserWarning, match="its column delay is not used"):
        found = pressures([source | {"delays": [0.1]}])
    np.testing.assert_array_equal(found, pressures([source]))


def test_a_column_that_may_be_the_moment_is_warned_of(table):
    with pytest.warns(UserWarning, match="its column M0_Nm is not used; name it moment"):
        solid([{"kind": "moment", "points": table("x,z,mxz,M0_Nm\n200,50,1,5\n"), "wavelet": STEP}])


def test_the_tensor_of_a_fault_is_that_of_aki_and_richards():
    s, d, r = np.random.default_rng(0).uniform(-3, 3, (3, 20))
    sin, cos = np.sin, np.cos
    expected = {
        "xx": -(sin(d) * cos(r) * sin(2 * s) + sin(2 * d) * sin(r) * sin(s) ** 2),
        "xy": sin(d) * cos(r) * cos(2 * s) + sin(2 * d) * sin(r) * sin(2 * s) / 2,
        "xz": -(cos(d) * cos(r) * cos(s) + cos(2 * d) * sin(r) * sin(s)),
        "yy": sin(d) * cos(r) * sin(2 * s) - sin(2 * d) * sin(r) * cos(s) ** 2,
        "yz": -(cos(d) * cos(r) * sin(s) - cos(2 * d) * sin(r) * cos(s)),
        "zz": sin(2 * d) * sin(r),
    }
    for pair, found in double_couple(s, d, r).items():
        np.testing.assert_allclose(found, expected[pair], atol=1e-12)


def test_a_fault_is_the_sum_of_its_patches(table):
    patches = [(150, 120, 30, 90, 2e3, 0.0, 0.06), (233, 171, 70, -90, 3e3, 0.04, 0.13)]
    rows = "".join(",".join(map(str, patch)) + ",90\n" for patch in patches)
    points = table("x,z,dip,rake,moment (N m),delay,rise_time,strike\n" + rows)
    t, sources = 0.001 * np.arange(700), []
    for x, z, dip, rake, moment, delay, rise in patches:
        lags = np.linspace(0, rise, 401)
        triangle = np.minimum(lags, rise - lags)
        steps = (1 + erf(np.pi * 10 * (t[:, None] - 0.15 - delay - lags))) / 2
        wavelet = {"data": moment * steps @ triangle / triangle.sum(), "dt": 0.001}
        mechanism = {"strike": 90.0, "dip": float(dip), "rake": float(rake)}
        sources.append(
            {"at": {"x": float(x), "z": float(z)}, "mechanism": mechanism, "wavelet": wavelet}
        )
    expected = solid([source | {"kind": "moment"} for source in sources])
    assert misfit(solid([{"kind": "moment", "points": points, "wavelet": STEP}]), expected) < 1e-3


@pytest.mark.parametrize(
    ("kind", "key", "columns"),
    [("force", "direction", ["dx", "dz"]), ("moment", "tensor", ["mxz", "mzz"])],
)
def test_each_point_of_each_shot_has_its_own_direction_or_tensor(kind, key, columns, table):
    rows = [(1, 150.0, 120.0, 3.0, 4.0), (1, 233.0, 171.0, 0.0, -1.0), (2, 99.0, 80.0, 2.0, 0.0)]
    text = "\n".join(",".join(map(str, row)) for row in [("shot", "x", "z", *columns), *rows])
    found = solid([{"kind": kind, "points": table(text), "wavelet": RICKER}])
    for shot in 1, 2:
        sources = [
            {"kind": kind, "at": {"x": x, "z": z}, "wavelet": RICKER}
            | {key: {name[1:]: part for name, part in zip(columns, parts, strict=True)}}
            for own, x, z, *parts in rows
            if own == shot
        ]
        assert misfit(found[shot - 1], solid(sources)[0]) < 1e-4


@pytest.mark.parametrize("shots", [{"count": 1}, {"count": 2, "shift": {"x": 31.0}}])
def test_many_tables_are_joined_into_one(shots, monkeypatch):
    rng, sources = np.random.default_rng(0), [{"at": {"x": 99.0, "z": 80.0}, "wavelet": RICKER}]
    for k in range(20):
        at = [dict(zip("xz", rng.uniform(50, 250, 2), strict=True)) for _ in range(1 + k % 2)]
        tensor = {pair: rng.normal() for pair in ("xx", "xz", "zz")[k % 3 :]}
        wavelet = STEP | {"delay": 0.15 + 0.003 * k, "amplitude": 1e3 * k}
        sources.append({"kind": "moment", "at": at, "tensor": tensor, "wavelet": wavelet})
    scenario = small(medium=ROCK, sources=sources, shots=shots, time={"steps": 400, "dt": 0.001})
    scenario["grid"]["stencil"] = "taylor"  # fitted weights depend on the list of spectra
    assert len(plan_of(scenario).sources) == 2
    joined = run(scenario)
    monkeypatch.setattr("wavesim.physics.sources._MANY_TABLES", 99)
    assert_same_outputs(joined, run(scenario), 1e-4)


def test_the_result_keeps_numbers_and_names(table, tmp_path):
    rows = '1005,7,007,100,20\n1001,3,"Ørsted, N",200,20\n1001,9,=A1,300,20\n'
    scenario = small(
        sources=[
            {"points": table("shot,x,z\n1005,50,50\n1001,90,50\n", "s.csv"), "wavelet": RICKER}
        ],
        receivers=[{"points": table("shot,channel,Station,x,z\n" + rows)}],
    )
    run(scenario, tmp_path / "whole")
    run(scenario, tmp_path / "parts", stop_after=50)
    resume(tmp_path / "parts")
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")
    export(tmp_path / "whole", tmp_path / "copy.h5")
    for result in (
        run(scenario),
        wavesim.open(tmp_path / "whole"),
        wavesim.open(tmp_path / "copy.h5"),
    ):
        coords = result.traces["main"]["p"].coords
        assert list(result.traces["main"]) == ["p"]
        assert coords["shot_number"].tolist() == [1001, 1005]
        assert coords["channel"].tolist() == [[3, 9], [7, -1]]
        assert coords["station"].tolist() == [["Ørsted, N", "=A1"], ["007", ""]]
    with h5py.File(path := tmp_path / "whole" / "result.h5") as file:
        assert file["shot_number"][:].tolist() == [1001, 1005]
    with xarray.open_dataset(path, group="traces/main", engine="h5netcdf") as data:
        assert data["channel"].dims == ("shot", "receiver")


def test_columns_that_mean_something_else_are_left_alone(table):
    points = table("station,channel,x,z,dip,weight\nANMO,BHZ,100,20,-90,heavy\n")
    coords = run(small(receivers=[{"points": points}])).traces["main"]["p"].coords
    assert "channel" not in coords
    assert coords["station"].tolist() == [["ANMO"]]


@pytest.mark.parametrize(
    ("kind", "text", "words"),
    [
        ("force", "x,z\n50,50\n", "or the columns dx, dy and dz"),
        ("force", "x,z,dx,dz\n50,50,1,0\n60,50,0,0\n", "direction of point 1 is zero"),
        ("force", "x,z,dy\n50,50,1\n", "no y axis"),
        ("moment", "x,z,strike,dip\n50,50,1,0\n", "strike, dip and rake"),
        ("moment", "x,z,strike,dip,rake\n50,50,0,90,0\n", "component xy"),
        ("moment", "x,z,mxz,rise_time\n50,50,1,-1\n", "rise_time is -1"),
        ("pressure", "x,z,delay\n50,50,soon\n", "line 2"),
        ("pressure", "x,z,delay (m)\n50,50,1\n", "the unit 'm'"),
    ],
)
def test_a_faulty_table_is_refused(kind, text, words, table):
    source = {"kind": kind, "points": table(text), "wavelet": RICKER}
    assert words in refusal(small(medium=ROCK, sources=[source], time={"steps": 9}))
