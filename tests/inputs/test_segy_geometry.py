"""A survey's geometry from the trace headers of SEG-Y and SU."""

import numpy as np
import pytest
import segyio
from numpy.testing import assert_allclose
from segyio import su
from support import RICKER, rough, run, small

from wavesim import ScenarioError
from wavesim.export import export
from wavesim.inputs.loader import Loader
from wavesim.inputs.segy_geometry import read_geometry
from wavesim.scenario.base import ArrayReference

LINE = {
    "fldr": [11, 11, 11, 14, 14],
    "tracf": [1, 2, 4, 2, 3],
    "sx": [100, 100, 100, 150, 150],
    "gx": [200, 225, 275, 250, 300],
    "sdepth": 6,
    "gelev": -8,
}


@pytest.fixture
def survey(tmp_path):
    """Writes LINE with some fields replaced, by segyio."""

    def write(endian="big", mfeet=0, **fields):
        spec = segyio.spec()
        spec.format, spec.samples, spec.tracecount, spec.endian = 1, range(4), 5, endian
        columns = {name: np.broadcast_to(values, 5) for name, values in (LINE | fields).items()}
        with segyio.create(path := tmp_path / "field.sgy", spec) as file:
            file.bin[su.mfeet] = mfeet
            for k in range(5):
                file.trace[k] = np.ones(4, "f4")
                file.header[k] = {getattr(su, name): int(at[k]) for name, at in columns.items()}
        return path

    return write


def read(path, role="receivers", axes="xz", **keys):
    """The columns as lists, and the warnings as one text."""
    said = []
    loader = Loader(ArrayReference(file=str(path), **keys), said.append, {})
    columns = read_geometry(loader, list(axes), role)
    return {name: values.tolist() for name, values in columns.items()}, "\n".join(said)


@pytest.mark.parametrize("endian", ["big", "little"])
def test_a_line_along_x(endian, survey):
    path = survey(endian, sy=70, gy=70)
    assert read(path, "sources") == ({"x": [100, 150], "z": [6, 6], "shot": [11, 14]}, "")
    expected = {"x": LINE["gx"], "z": [8] * 5, "shot": LINE["fldr"], "channel": LINE["tracf"]}
    assert read(path) == (expected, "")


def test_scalars_feet_and_elevations(survey):
    path = survey(mfeet=2, scalco=[10, 10, 10, -10, -10], scalel=-100, selev=5000, sdepth=1000)
    sources, _ = read(path, "sources")
    assert_allclose([sources["x"], sources["z"]], 0.3048 * np.array([[1000, 15], [-40, -40]]))
    sources, said = read(path, "sources", unit="m")
    assert sources["x"] == [1000, 15]
    assert "overrules its file's ft" in said


def test_an_oblique_line_in_utm(survey):
    s, g = np.array(LINE["sx"]), np.array(LINE["gx"])
    east, north = 50_000_000, 600_000_000
    path = survey(
        scalco=-100, sx=east - 60 * s, sy=north + 80 * s, gx=east - 60 * g, gy=north + 80 * g
    )
    receivers, said = read(path)
    assert receivers["x"] == (g - 100).tolist()
    assert "from (499940.0, 6000080.0) m at an azimuth of 323.1°" in said
    assert read(path, "sources")[0]["x"] == [0, 50]
    sources, said = read(path, "sources", "xyz")
    assert (sources["x"], sources["y"], said) == ([499_940, 499_910], [6_000_080, 6_000_120], "")


@pytest.mark.parametrize(
    ("fields", "shots", "warning"),
    [
        ({"fldr": 0, "ep": [7, 7, 7, 9, 9]}, [7, 7, 7, 9, 9], "numbered by ep"),
        ({"fldr": 1, "sx": [150, 150, 150, 100, 100]}, [1, 1, 1, 2, 2], "2 source positions"),
        ({"fldr": [14, 14, 14, 11, 11]}, [14, 14, 14, 11, 11], "not in ascending order"),
        ({"fldr": 0, "sx": 100, "tracf": 0}, [1] * 5, ""),
        ({"fldr": 31, "sx": 100, "tracf": 0}, [31] * 5, ""),
    ],
)
def test_shot_numbers(fields, shots, warning, survey):
    receivers, said = read(path := survey(**fields))
    assert receivers["shot"] == shots
    assert warning in said if warning else not said
    assert read(path, "sources")[0]["shot"] == list(dict.fromkeys(shots))


@pytest.mark.parametrize(("tracf", "warns"), [(0, False), (1, True), ([-1, 2, 3, 4, 5], True)])
def test_channels_that_tell_nothing_are_counted(tracf, warns, survey):
    receivers, said = read(survey(tracf=tracf))
    assert (receivers["channel"], "tracf" in said) == ([1, 2, 3, 1, 2], warns)


def test_auxiliary_traces_go_and_dead_ones_stay_if_they_have_a_position(survey):
    path = survey(trid=[6, 2, 11, 2, 1], sx=[0, 100, 100, 0, 150], gx=[0, 225, 275, 0, 300])
    receivers, said = read(path)
    assert (receivers["x"], receivers["channel"]) == ([225, 275, 300], [2, 4, 3])
    assert "1 auxiliary trace, from trace 1" in said
    assert "1 unlocated dead trace, from trace 4" in said
    assert read(path, "sources")[0]["x"] == [100, 150]


@pytest.mark.parametrize(
    ("fields", "warning"),
    [({"offset": 10}, "check scalco"), ({"gelev": 0, "gwdep": 90}, "lie on the sea floor")],
)
def test_suspect_headers(fields, warning, survey):
    assert warning in read(survey(**fields))[1]


@pytest.mark.parametrize(
    ("fields", "axes", "cause"),
    [
        ({"counit": 2}, "xz", "in seconds of arc"),
        ({"counit": 3}, "xyz", "in degrees"),
        (
            {"sx": [100, 100, 103, 150, 150]},
            "xz",
            "shot 11 moves by 3 m in sx between traces 1 and",
        ),
        ({"gy": [0, 80, 0, -80, 0]}, "xz", "is not a straight line"),
        ({"sx": 0, "sdepth": 0}, "xz", "has no source positions"),
        ({"selev": -6}, "xz", "selev = -sdepth"),
        ({"trid": 4}, "xz", "only auxiliary and dead traces"),
        ({}, "z", "the grid has neither axis"),
    ],
)
def test_ambiguous_headers(fields, axes, cause, survey):
    with pytest.raises(ScenarioError, match=cause):
        read(survey(**fields), "sources", axes)


@pytest.mark.parametrize("name", ["f3.sgy", "Format1lsb.sgy", "small.su", "small-lsb.su"])
def test_public_stacks_have_no_geometry(name, data):
    with pytest.raises(ScenarioError, match="has no receiver positions"):
        read(data / "segy" / name)


def from_file(path, **keys):
    points = {"points": {"file": path}} | keys
    return small(sources=[points | {"wavelet": RICKER}], receivers=[points], snapshots=[])


@rough
@pytest.mark.parametrize("ending", ["sgy", "su"])
def test_an_export_as_geometry_gives_the_same_file(ending, survey, tmp_path):
    path = survey(scalco=-10, sx=[1003] * 3 + [1507] * 2, gx=[2001, 2250, 2755, 5, 3000])
    for name in "first", "second":
        result = run(from_file(path), tmp_path / name)
        export(tmp_path / name, path := tmp_path / f"{name}.{ending}")
    assert result.traces["main"]["p"][1, :, :2].any(axis=0).all()
    assert path.read_bytes() == (tmp_path / f"first.{ending}").read_bytes()
    receivers, _ = read(path)
    assert receivers["x"] == [200.1, 225, 275.5, 0.5, 300]
    assert (receivers["shot"], receivers["channel"]) == (LINE["fldr"], LINE["tracf"])


@rough
def test_below_surface_replaces_the_depths_of_the_file(survey):
    scenario = from_file(survey(selev=-6), below_surface=12.0)
    scenario["sources"][0] |= {"delays": [0.01], "weights": [2.0]}
    result = run(scenario)
    assert result.sources["z"][:].tolist() == [[12], [12]]
