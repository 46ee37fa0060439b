"""`wavesim export`, read back by other libraries."""

import csv
import functools
import resource
import shutil
import struct
import subprocess
import sys
import time

import h5py
import numpy as np
import pytest
import scipy.io
import segyio
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import wavfile
from segyio import su
from support import RICKER, command, resume, rough, run, small, start

import wavesim
from wavesim.export import arrays, export
from wavesim.export import traces as selection

pytestmark = rough

TABLE = "shot,x,z\n0,12.34,20\n0,200,30.5\n0,390,40\n1,100,50\n1,150,60\n"


def survey(folder, **options):
    """Two shots, of three receivers and of two."""
    (table := folder.with_name("receivers.csv")).write_text(TABLE)
    scenario = small(
        receivers=[{"points": {"file": table}, "every": 0.004}],
        shots={"count": 2, "shift": {"x": 100.0}},
        maps=[{"kind": "spectrum", "frequencies": [10.0]}],
    )
    run(scenario, folder, **options)
    return folder


def recurrence(folder, dt=20e-6, steps=9, factor=0.9999, **tables):
    operator = {"form": "step", "A": factor * np.eye(2, dtype="f4"), "C": np.ones((1, 2), "f4")}
    scenario = {"operator": operator, "initial": {"state": np.array([1, -3], "f4")}}
    result = run(scenario | {"time": {"steps": steps, "dt": dt}} | tables, folder)
    return result.traces["main"]["output"][0]


@pytest.fixture(scope="module")
def shots(tmp_path_factory):
    return survey(tmp_path_factory.mktemp("export") / "run")


@pytest.fixture
def p(shots):
    with h5py.File(shots / "result.h5") as file:
        assert file["traces/main/p"][1, :, 1].any()
        return file["traces/main/p"][...]


@pytest.fixture(params=[50, 10**6], ids=["in pieces", "whole"])
def blocks(request, monkeypatch):
    monkeypatch.setattr(selection, "BLOCK_VALUES", request.param)


def seismic(path):
    if path.suffix == ".su":
        return su.open(path, ignore_geometry=True, endian="little")
    return segyio.open(path, ignore_geometry=True)


def metres(file, field, scalar):
    scalars = file.attributes(scalar)[:]
    return file.attributes(field)[:] / np.where(scalars < 0, -scalars, 1 / scalars)


def error_of(folder, target, **options):
    before = set(target.parent.glob("*"))
    with pytest.raises(wavesim.ScenarioError) as caught:
        export(folder, target, **options)
    assert set(target.parent.glob("*")) == before
    return str(caught.value)


@pytest.mark.parametrize("name", ["a.SGY", "a.su"])
def test_seismic_traces_and_their_headers(name, shots, p, blocks, tmp_path):
    export(shots, tmp_path / name)
    with seismic(tmp_path / name) as file:
        assert_array_equal(file.trace.raw[:], [*p[0].T, *p[1].T[:2]])
        assert_array_equal(file.samples, 4.0 * np.arange(101))
        assert metres(file, su.gx, su.scalco).tolist() == [12.34, 200, 390, 100, 150]
        assert metres(file, su.gelev, su.scalel).tolist() == [-20, -30.5, -40, -50, -60]
        assert metres(file, su.sx, su.scalco).tolist() == [53, 53, 53, 153, 153]
        assert metres(file, su.sdepth, su.scalel).tolist() == [104] * 5
        for field, expected in {
            su.offset: [-41, 147, 337, -53, -3],
            su.fldr: [1, 1, 1, 2, 2],
            su.tracf: [1, 2, 3, 1, 2],
            su.tracl: [1, 2, 3, 4, 5],
            su.ns: [101] * 5,
        }.items():
            assert file.attributes(field)[:].tolist() == expected
        if name != "a.su":
            assert file.text[0].startswith(b"C 1 Synthetic traces")
            assert (file.bin[su.hdt], file.bin[segyio.BinField.SEGYRevision]) == (4000, 1)


def test_positions_in_three_dimensions_far_from_the_origin(tmp_path):
    corner = np.array([500_000.0, 6_000_000.0, 0.0])

    def at(*offsets):
        return [dict(zip("xyz", corner + shift, strict=True)) for shift in offsets]

    scenario = {
        "grid": {"shape": dict.fromkeys("xyz", 9), "spacing": 10.0, "origin": at(0)[0], "order": 2},
        "medium": {"vp": 2000.0},
        "boundary": {"default": "rigid"},
        "time": {"steps": 2, "dt": 0.001},
        "sources": [{"at": at([0, 10, 5], [20, 10, 5]), "wavelet": RICKER}],
        "receivers": [{"at": at([40, 50, 0], [10 / 3, 10, 0])}],
    }
    run(scenario, tmp_path / "run")
    assert "rounded by up to 3.3 mm" in export(tmp_path / "run", tmp_path / "a.sgy")
    with seismic(tmp_path / "a.sgy") as file:
        assert metres(file, su.gx, su.scalco).tolist() == [500_040, 500_003.33]
        assert metres(file, su.gy, su.scalco).tolist() == [6_000_050, 6_000_010]
        assert metres(file, su.sx, su.scalco).tolist() == [500_010] * 2
        assert file.attributes(su.offset)[:].tolist() == [50, 7]


@pytest.mark.parametrize("in_table", [False, True])
def test_a_draped_source_has_its_surface_elevation_and_its_depth_below_that(in_table, tmp_path):
    air = {"kind": "layer", "bottom": -57.0, "dip": {"x": 45.0}, "void": True}
    burial = {"below_surface": 25.0}
    place = {"at": {"x": 20.0}} | burial if in_table else {"at": {"x": 20.0} | burial}
    scenario = small(
        grid={"shape": {"x": 21, "z": 31}, "spacing": 10.0, "origin": {"z": -100.0}},
        medium={"equation": "acoustic", "vp": 2000.0, "rho": 1000.0, "regions": [air]},
        time={"steps": 4, "dt": 0.001},
        sources=[place | {"wavelet": RICKER}],
        receivers=[{"at": {"x": 40.0, "below_surface": 5.0}}],
    )
    run(scenario, tmp_path / "run")
    export(tmp_path / "run", tmp_path / "shot.sgy")
    with seismic(tmp_path / "shot.sgy") as file:
        header = file.header[0]
        found = [header[key] / abs(header[su.scalel]) for key in (su.selev, su.sdepth, su.gelev)]
    assert found == pytest.approx([57 - 20, 25, 57 - 40 - 5], abs=1e-3)


def test_positions_too_fine_for_the_headers_are_an_error(tmp_path):
    scenario = small(sources=[], initial={"p": {"data": np.ones(41), "axes": ["x"]}})
    scenario |= {"medium": {"vp": 1.0}, "time": {"steps": 2, "dt": 1e-5}}
    scenario |= {"receivers": [{"at": {"x": 1.25e-3, "z": 1e-3}}]}
    scenario["grid"]["spacing"] = 1e-4
    run(scenario, tmp_path / "run")
    assert "too coarse for cells of 100 µm" in error_of(tmp_path / "run", tmp_path / "a.sgy")


@pytest.mark.parametrize("dt", [0.1e-6, 333.3e-6, 1.0])
def test_an_interval_is_never_rounded(dt, tmp_path):
    recurrence(tmp_path / "run", dt)
    for name in "a.sgy", "a.su":
        assert f"{dt * 1e6:.10g} µs apart" in error_of(tmp_path / "run", tmp_path / name)


@pytest.mark.parametrize(("short_field", "read_as"), [(0, 4000), (333, 333)])
def test_segyio_would_misread_the_extended_interval(short_field, read_as, tmp_path):
    """That is why such intervals are an error. If segyio learns the field, they can be written."""
    recurrence(tmp_path / "run", 333e-6, factor=np.float64(0.9))  # in revision 2
    export(tmp_path / "run", path := tmp_path / "a.sgy")
    content = bytearray(path.read_bytes())
    content[3272:3280] = struct.pack(">d", 333.3)
    content[3216:3218] = content[3716:3718] = struct.pack(">H", short_field)
    path.write_bytes(content)
    with seismic(path) as file:
        assert segyio.dt(file) == read_as


def test_intervals_of_a_grid_run(tmp_path):
    for name, dt in ("a", 0.1e-6), ("b", 333.3e-6), ("c", 20e-6):
        run(small(time={"steps": 3, "dt": dt}), tmp_path / name)
    assert "0.1 µs apart" in error_of(tmp_path / "a", tmp_path / "a.sgy")
    assert "333.3 µs apart" in error_of(tmp_path / "b", tmp_path / "a.sgy")
    export(tmp_path / "c", tmp_path / "a.sgy")
    with seismic(tmp_path / "a.sgy") as file:
        assert segyio.dt(file) == 20


def test_70_000_samples_20_microseconds_apart(tmp_path):
    output = recurrence(tmp_path / "run", steps=69_999)
    export(tmp_path / "run", tmp_path / "a.sgy")
    with seismic(tmp_path / "a.sgy") as file:
        assert_array_equal(file.trace.raw[:], output.T)
        assert (file.bin[su.hdt], file.header[0][su.dt]) == (20, 20)
    assert "70,000 samples, and SU holds 32,767" in error_of(tmp_path / "run", tmp_path / "a.su")


@pytest.mark.parametrize("samples", [32_768, 65_535])
def test_a_sample_count_that_fits_only_unsigned(samples, tmp_path):
    output = recurrence(tmp_path / "run", steps=samples - 1)
    export(tmp_path / "run", path := tmp_path / "a.sgy")
    content = path.read_bytes()
    assert content[3220:3222] == content[3714:3716] == struct.pack(">H", samples)
    with seismic(path) as file:
        assert_array_equal(file.trace.raw[:], output.T)


def test_double_precision(tmp_path):
    output = recurrence(folder := tmp_path / "run", factor=np.float64(0.9))
    export(folder, tmp_path / "a.sgy")
    export(folder, tmp_path / "a.csv")
    with pytest.warns(UserWarning, match="SU holds float32"):
        export(folder, tmp_path / "a.su")
    with seismic(tmp_path / "a.sgy") as exact, seismic(tmp_path / "a.su") as rounded:
        assert_array_equal(exact.trace.raw[:], output.T)
        assert_array_equal(rounded.trace.raw[:], output.T.astype("f4"))
    assert_array_equal(np.loadtxt(tmp_path / "a.csv", delimiter=",", skiprows=1)[:, 1:], output)
    recurrence(tmp_path / "huge", factor=np.float64(1e10))
    assert "outside the range" in error_of(tmp_path / "huge", tmp_path / "b.su")


def test_npy_and_csv(shots, p, blocks, tmp_path):
    for name, shot in {"all.npy": None, "one.npy": 1, "all.csv": None, "one.csv": 1}.items():
        export(shots, tmp_path / name, shot=shot)
    assert_array_equal(np.load(tmp_path / "all.npy"), p, strict=True)
    assert_array_equal(np.load(tmp_path / "one.npy"), p[1, :, :2], strict=True)
    head, *rows = csv.reader((tmp_path / "all.csv").read_text().splitlines())
    assert head == ["shot", "time", "p_0", "p_1", "p_2"]
    assert rows[104][:2] == ["1", "0.012"]
    assert_array_equal(np.array(rows, "f4")[:, 2:], p.reshape(-1, 3))
    assert (tmp_path / "one.csv").read_text().startswith("time,p_0,p_1\n0,0,0\n0.004,")


def test_wav(shots, p, blocks, tmp_path):
    said = export(shots, tmp_path / "a.wav", shot=1)
    rate, sound = wavfile.read(tmp_path / "a.wav")
    assert rate == 250
    assert 0.5 <= np.abs(sound).max() < 1
    assert_array_equal(sound, p[1, :, :2] * 2.0 ** int(said.split("2^")[1].split()[0]))
    content = (tmp_path / "a.wav").read_bytes()
    assert struct.unpack_from("<I", content, 4) == (len(content) - 8,)
    recurrence(tmp_path / "run", dt=3e-5)
    assert "not 33333.33333" in error_of(tmp_path / "run", tmp_path / "b.wav")


def test_mat(shots, p, blocks, tmp_path, monkeypatch):
    export(shots, tmp_path / "5.mat")
    found = scipy.io.loadmat(tmp_path / "5.mat")
    assert_array_equal(found["traces"], p, strict=True)
    assert_allclose(found["time"], 0.004 * np.arange(101)[:, None])
    assert_array_equal(found["x"], [[12.34, 200, 390], [100, 150, np.nan]])
    assert found["source_x"].tolist() == [[53], [153]]
    monkeypatch.setattr(arrays, "MAX_MAT5_BYTES", 0)
    export(shots, tmp_path / "73.mat")
    assert scipy.io.matlab.matfile_version(tmp_path / "73.mat") == (2, 0)
    with h5py.File(tmp_path / "73.mat") as file:
        assert file["traces"].attrs["MATLAB_class"] == b"single"
        for name in (name for name in found if name[0] != "_"):
            assert_array_equal(file[name][...].T, found[name], strict=True)


def test_complex_values(tmp_path, monkeypatch):
    output = recurrence(folder := tmp_path / "run", factor=np.complex64(0.6 + 0.8j))
    for name in "a.npy", "a.csv", "a.mat":
        export(folder, tmp_path / name, shot=0)
    assert_array_equal(np.load(tmp_path / "a.npy"), output, strict=True)
    assert_array_equal(scipy.io.loadmat(tmp_path / "a.mat")["traces"], output, strict=True)
    table = np.genfromtxt(tmp_path / "a.csv", "f4", delimiter=",", names=True)
    assert_array_equal(table["output_0_real"] + 1j * table["output_0_imag"], output[:, 0])
    monkeypatch.setattr(arrays, "MAX_MAT5_BYTES", 0)
    export(folder, tmp_path / "73.mat", shot=0)
    with h5py.File(tmp_path / "73.mat") as file:
        assert_array_equal(file["traces"]["imag"].T, output.imag)
    for name in "a.sgy", "a.su", "a.wav":
        assert "output is complex" in error_of(folder, tmp_path / name)


def test_choosing_receivers_and_fields(tmp_path):
    receivers = [{"rows": [1]}, {"name": "a", "rows": [0, 1], "every_steps": 3}]
    recurrence(folder := tmp_path / "run", receivers=receivers)
    target = tmp_path / "a.csv"
    assert "--field, out of output, state" in error_of(folder, target)
    assert "have only state" in error_of(folder, target, receivers="a", field="output")
    for options, head in [
        ({"field": "state"}, "time,state_1\n0,-3\n2e-05,"),
        ({"field": "output"}, "time,output_0\n0,-2\n"),
        ({"receivers": "a"}, "time,state_0,state_1\n0,1,-3\n6e-05,"),
    ]:
        export(folder, target, overwrite=True, **options)
        assert target.read_text().startswith(head)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a.txt", {}, "its ending chooses the format"),
        ("a.npy", {"shot": 2}, "shots go from 0 to 1"),
        ("a.npy", {"shot": -1}, "shots go from 0 to 1"),
        ("a.npy", {"receivers": "b"}, "the run has only main"),
        ("a.wav", {}, "choose it with --shot"),
        ("a.h5", {"shot": 0}, "a copy of everything"),
        ("nowhere/a.npy", {}, "there is no folder"),
    ],
)
def test_a_bad_request(name, options, cause, shots, tmp_path):
    assert cause in error_of(shots, tmp_path / name, **options)


def test_an_unfinished_run_gives_only_valid_samples(p, tmp_path):
    folder = survey(tmp_path / "run", stop_after=75)
    with pytest.warns(UserWarning) as said:
        export(folder, tmp_path / "begun.npy")
    assert "end at 0.148 s, of 0.4 s" in str(said[-1].message)
    assert_array_equal(np.load(tmp_path / "begun.npy"), p[:1, :38], strict=True)
    assert "shot 1 has no samples yet" in error_of(folder, tmp_path / "a.npy", shot=1)
    resume(folder, stop_after=200)
    resume(folder, stop_after=100)
    with pytest.warns(UserWarning, match="exporting shot 0 of its 2"):
        export(folder, tmp_path / "finished.npy")
    assert_array_equal(np.load(tmp_path / "finished.npy"), p[:1], strict=True)
    export(folder, tmp_path / "a.su", shot=1)
    with seismic(tmp_path / "a.su") as file:
        assert_array_equal(file.trace.raw[:], p[1, :51, :2].T)
    export(folder, tmp_path / "a.h5")
    assert wavesim.open(tmp_path / "a.h5").steps_done.tolist() == [200, 100]


def test_the_compressed_copy(shots, p, tmp_path):
    folder, copy = shutil.copytree(shots, tmp_path / "run"), tmp_path / "copy.h5"
    with h5py.File(folder / "result.h5", "r+") as file:
        file["notes/text"], file["notes/list"], file["notes"].attrs["by"] = "mine", ["a"], "me"
    export(folder, copy)
    for group in "/", "medium", "sources", "traces/main", "snapshots/main", "maps/spectrum":
        load = functools.partial(xarray.load_dataset, group=group, engine="h5netcdf")
        xarray.testing.assert_identical(load(copy), load(folder / "result.h5"))
    with h5py.File(copy) as file:
        assert file["snapshots/main/p"].id.get_storage_size() < file["snapshots/main/p"].nbytes
        assert (file["notes/text"][()], file["notes"].attrs["by"]) == (b"mine", "me")
    result = wavesim.open(copy)
    assert result.complete
    assert result.scenario == wavesim.open(shots).scenario
    assert_array_equal(result.traces["main"]["p"], p, strict=True)
    export(copy, tmp_path / "again.npy")
    assert_array_equal(np.load(tmp_path / "again.npy"), p)
    copy.replace(folder / "result.h5")
    with pytest.raises(wavesim.ScenarioError, match="use the original file"):
        resume(folder, steps=300)


@pytest.mark.quick(0)
def test_the_copy_takes_any_index(shots, p, tmp_path):
    export(shots, tmp_path / "copy.h5")
    lazy = wavesim.open(tmp_path / "copy.h5").traces["main"]["p"]
    mixed = st.sampled_from([(1, ..., [2, 0, -1]), p > 0, ([True, False], None, 7), (0, [])])

    @settings(max_examples=60, derandomize=True, database=None, deadline=None)
    @given(
        hnp.basic_indices(p.shape, allow_newaxis=True) | hnp.integer_array_indices(p.shape) | mixed
    )
    def check(index):
        assert_array_equal(lazy[index], p[index], strict=True)

    check()


def test_an_existing_file_is_replaced_only_when_asked(shots, p, tmp_path):
    (target := tmp_path / "a.npy").write_text("mine")
    status, said = command("export", shots, target)
    assert (status, target.read_text()) == (2, "mine")
    assert "add --overwrite" in said
    options = "--overwrite", "--shot", 0, "--field", "p", "--receivers", "main"
    assert command("export", shots, target, *options)[0] == 0
    assert_array_equal(np.load(target), p[0])
    assert "a run's own result" in error_of(shots, shots / "result.h5", overwrite=True)


@pytest.mark.parametrize("ending", ["sgy", "h5"])
@pytest.mark.quick(1)
def test_a_full_disk_leaves_the_old_file(ending, shots, tmp_path):
    (target := tmp_path / f"a.{ending}").write_text("mine")
    process = subprocess.run(
        [sys.executable, "-B", "-m", "wavesim", "export", shots, target, "--overwrite"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    assert process.stderr.startswith(f"error: cannot write {target}")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_signal_leaves_nothing_behind(tmp_path):
    recurrence(tmp_path / "run", steps=500_000, factor=-1.0)
    process = start("export", tmp_path / "run", tmp_path / "a.csv")
    while process.poll() is None and not (tmp_path / "a.csv.partial").exists():
        time.sleep(0.005)
    process.terminate()
    assert process.communicate() == ("", "interrupted\n")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
