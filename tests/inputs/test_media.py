"""Media from numbers, regions and files."""

import numpy as np
import pytest
from support import MODEL, ROCK, Trap, X, Z, refusal, run, small

pytestmark = pytest.mark.filterwarnings("ignore:.*after the end of the run")  # one step will do


def medium(vp, regions=(), **grid):
    scenario = small(medium={"vp": vp, "regions": regions}, time={"steps": 1})
    scenario["grid"] |= grid
    return run(scenario).medium["vp"][...]


def test_a_gradient_counts_from_coordinate_zero():
    vp = medium({"value": 2000.0, "gradient": {"x": -0.5, "z": 2.0}}, origin={"x": -1.0})
    np.testing.assert_array_equal(vp, 2000 - 0.5 * (X - 1) + 2 * Z)


def test_regions_are_painted_in_order():
    regions = [
        {
            "kind": "layer",
            "top": 95.0,
            "bottom": 205.0,
            "dip": {"x": 45.0},
            "vp": {"value": 2100.0, "gradient": {"z": 1.0}},
        },
        {
            "kind": "ellipsoid",
            "center": {"x": 100.0, "z": 150.0},
            "radii": {"x": 80.0, "z": 40.0},
            "vp": 3000.0,
        },
        {"kind": "box", "bounds": {"x": [150.0, 200.0]}, "vp": {"data": MODEL, "axes": ["z", "x"]}},
    ]
    expected = np.where((Z - X > 95) & (Z - X < 205), 2100 + Z, 2000)
    expected[np.hypot((X - 100) / 80, (Z - 150) / 40) <= 1] = 3000
    expected[:, 15:21] = MODEL[:, 15:21]
    np.testing.assert_array_equal(medium(2000.0, regions), expected)


def test_a_region_that_misses_the_grid_gets_a_warning():
    with pytest.warns(UserWarning, match=r"medium\.regions\.0 covers no node"):
        medium(2000.0, [{"kind": "layer", "top": 5000.0, "vp": 3000.0}])


@pytest.mark.parametrize("x_first", [False, True])
@pytest.mark.parametrize("form", ["npy", "fortran", "<f4", ">f4", "<f8", "<u2", "text", "memory"])
@pytest.mark.parametrize("columns", [41, 31])
def test_a_model_reads_the_same_in_every_form(form, x_first, columns, tmp_path):
    model = MODEL[:, :columns]
    stored, reference = (
        (model.T, {"axes": ["x", "z"]}) if x_first else (model, {"axes": ["z", "x"]})
    )
    if form == "memory":
        reference["data"] = stored.astype("i2")
    elif form == "text":
        np.savetxt(reference.setdefault("file", tmp_path / "vp.dat"), stored, delimiter="\t")
    elif form in ("npy", "fortran"):
        with reference.setdefault("file", tmp_path / "vp.NPY").open("wb") as file:
            np.save(file, np.asfortranarray(stored) if form == "fortran" else stored.copy())
    else:
        stored.astype(form).tofile(reference.setdefault("file", tmp_path / "vp.bin"))
        reference["dtype"] = form
    scenario = small(medium={"vp": reference}, time={"steps": 1}, receivers=[])
    scenario["grid"]["shape"]["x"] = columns
    np.testing.assert_array_equal(run(scenario).medium["vp"], model)
    del reference["axes"]
    assert "medium.vp: add axes" in refusal(scenario)


def test_units_and_profiles():
    vp = medium({"data": MODEL[:, 0] / 1000, "axes": ["z"], "unit": "km/s"})
    np.testing.assert_allclose(vp, 2000 + Z, rtol=1e-6)


def bad_model(vp):
    return refusal(small(medium={"vp": vp}))


def test_kilometres_a_second_are_noticed():
    assert 'unit = "km/s"' in bad_model(1.5)


def test_swapped_axes_are_noticed():
    assert 'use axes = ["z", "x"]' in bad_model({"data": MODEL, "axes": ["x", "z"]})


def test_a_raw_file_one_column_short(tmp_path):
    MODEL[:, :-1].tofile(tmp_path / "vp")
    message = bad_model({"file": tmp_path / "vp", "axes": ["z", "x"], "dtype": "<f4"})
    assert "has 4,960 bytes" in message
    assert "take 5,084" in message


@pytest.mark.parametrize("model", [MODEL, MODEL * np.float32(1.2345), np.full_like(MODEL, 1500)])
def test_a_raw_file_of_the_other_byte_order(model, tmp_path):
    model.astype(">f4").tofile(tmp_path / "vp")
    assert 'use dtype = ">f4"' in bad_model(
        {"file": tmp_path / "vp", "axes": ["z", "x"], "dtype": "<f4"}
    )


@pytest.mark.parametrize("value", [np.nan, np.inf, 0, -1500])
def test_the_first_bad_speed_is_located(value):
    model = MODEL.copy()
    model[[4, 20], [7, 2]] = value
    assert f"medium.vp is {value:g} at x = 70, z = 40" in bad_model(
        {"data": model, "axes": ["z", "x"]}
    )


def test_masked_speeds_are_refused():
    masked = np.ma.masked_greater(MODEL, 2300)
    assert "medium.vp is nan" in bad_model({"data": masked, "axes": ["z", "x"]})


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "vp.npy", np.array([Trap(tmp_path / "sprung")], object))
    assert "pickled" in bad_model({"file": tmp_path / "vp.npy", "axes": ["x"]})
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("keep", [0, 5, 60, 2000])
def test_a_truncated_npy_file(keep, tmp_path):
    path = tmp_path / "vp.npy"
    np.save(path, MODEL)
    path.write_bytes(path.read_bytes()[:keep])
    assert "not a whole .npy file" in bad_model({"file": path, "axes": ["z", "x"]})


SLAB = {"kind": "layer", "top": 100.0, "bottom": 200.0}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            {"equation": "acoustic"},
            'acoustic equation does not use vs; remove it, or set equation = "el',
        ),
        ({"vs": None}, "the elastic equation needs vs"),
        ({"rho": 0.0}, "medium.rho: must be greater than 0"),
        ({"rho": {"value": 100.0, "gradient": {"z": -1.0}}}, "medium.rho is 0 at x = 0, z = 100"),
        ({"vs": {"value": 1700.0, "gradient": {"x": 3.0}}}, "medium.vs is 2600 at x = 300, z = 0"),
        ({"vs": {"value": 100.0, "gradient": {"z": -1.0}}}, "medium.vs is -10 at x = 0, z = 110"),
        ({"vs": 1.7}, "medium.vs is at most 1.7 m/s"),
        ({"regions": [SLAB | {"vp": 1500.0}]}, "medium.vs is 1700 at x = 0, z = 100"),
        ({"regions": [SLAB]}, "medium.regions.0: needs a property"),
        ({"qp": 0.0}, "medium.qp is 0 at x = 0, z = 0"),
        ({"qp": float("nan")}, "medium.qp: must be greater than or equal to 0"),
        ({"qs": {"data": np.abs(np.arange(31) - 7), "axes": ["z"]}}, "qs is 0 at x = 0, z = 70"),
        ({"qp": 50.0, "attenuation": {"value": 1.0}}, "qp and attenuation exclude each other"),
        ({"attenuation": 0.5}, "medium.attenuation: give its unit"),
        ({"attenuation": {"value": 0.5, "unit": "dB"}}, "use one of dB/cm/MHz"),
        ({"attenuation": {"value": -0.5, "unit": "dB/cm/MHz"}}, "medium.attenuation is -0.5 at"),
        ({"attenuation": {"value": 900, "unit": "dB/cm/MHz"}}, "leave a Q of at least 1"),
        ({"reference_frequency": 5.0}, "reference_frequency does nothing"),
    ],
)
def test_errors_in_a_material_are_named(changes, cause):
    medium = {key: value for key, value in (ROCK | changes).items() if value is not None}
    assert cause in refusal(small(medium=medium))


@pytest.mark.filterwarnings("ignore:.*Rayleigh waves need")
def test_a_region_paints_only_what_it_names():
    water = SLAB | {"vs": 0.0, "qs": 0.0, "rho": {"value": 1.03, "unit": "g/cm3"}}
    stored = run(small(medium=ROCK | {"regions": [water]}, time={"steps": 100})).medium
    assert [stored[name][15, 0] for name in stored] == [3000, 0, 1030]
    assert [stored[name][25, 0] for name in stored] == [3000, 1700, 2300]


@pytest.mark.parametrize(
    ("changes", "boundary", "cause"),
    [
        ({"rho": 2.3}, "free", "far too light"),
        ({"qp": 50.0}, "free", "S waves are lossless"),
        ({"qp": 100.0, "qs": 10.0}, "free", "the bulk modulus has a negative Q"),
        ({"qs": 50.0}, "free", "the bulk modulus has a negative Q"),
        ({"regions": [SLAB | {"rho": 20.0}], "sampling": "nodes"}, "free", "rho jumps 115-fold"),
        ({"regions": [SLAB | {"vs": 0.0}], "sampling": "nodes"}, "rigid", "partly solid"),
    ],
)
@pytest.mark.quick(2)
def test_a_suspect_material_gets_a_warning(changes, boundary, cause):
    with pytest.warns(UserWarning, match=cause):
        run(small(medium=ROCK | changes, time={"steps": 100}, boundary={"x_min": boundary}))
