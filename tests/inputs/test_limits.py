"""What is too large is refused quickly, and text from a file is only ever text."""

import time

import h5py
import numpy as np
import pytest
from files import MODEL, model, refused
from matrix_files import SHIFT, driven, shifted
from support import RICKER, refusal, rough, run, small

from wavesim.backends import host
from wavesim.backends.cpu import compiler
from wavesim.export import export


def quick_refusal(scenario, **options):
    started = time.process_time()
    message = refusal(scenario, **options)
    assert time.process_time() - started < 5
    return message


DEEP = "a." * 500_000 + "a"


@pytest.mark.parametrize(
    "text",
    [
        f"{DEEP} = 1",
        f"[[{DEEP}]]",
        f"x = {{ y = 1, {DEEP} = 1 }}",
        "'a' . \"b\" . " * 200_000 + "c = 1",
        "x = " + "[" * 17 + "]" * 17,
        "x = " + "[" * 100_000,
        "x = " + "{ x = " * 100_000,
    ],
    ids=lambda text: text[:12],
)
def test_a_file_that_nests_too_deeply(text, tmp_path):
    (tmp_path / "a.toml").write_text(text)
    assert "more than 16 tables or lists deep" in quick_refusal(tmp_path / "a.toml")


def test_a_dict_or_an_override_that_nests_too_deeply():
    endless = small()
    endless["sources"].append(endless)
    assert "more than 16 tables" in quick_refusal(endless)
    assert "more than 16 tables" in quick_refusal(small(), set=[f"{DEEP}=1"])


@pytest.mark.parametrize(("name", "megabytes"), [("a.toml", 16), ("p.csv", 256)])
@pytest.mark.slow
def test_a_text_file_that_is_too_large(name, megabytes, tmp_path):
    with (path := tmp_path / name).open("wb") as file:
        file.truncate(1 << 34)
    scenario = path if name == "a.toml" else small(receivers=[{"points": {"file": path}}])
    assert f"{name} is over {megabytes} MB" in quick_refusal(scenario)


@pytest.mark.parametrize(
    "line",
    [" " * 200_000 + "x", "(" * 200_000, "1" * 200_000 + "x"],
    ids=["spaces", "brackets", "digits"],
)
@pytest.mark.slow
def test_a_table_with_a_long_line(line, tmp_path):
    (path := tmp_path / "p.csv").write_text(f"a{line}\n{line}\n")
    assert "p.csv" in quick_refusal(small(receivers=[{"points": {"file": path}}]))
    assert "p.csv" in quick_refusal(small(), set={"sources.0.wavelet": {"file": path, "dt": 1}})


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["time.steps=3e9"], "time.steps: must be less than"),
        (["receivers.0.line.count=10000001"], "count: must be less than or equal to 10000000"),
        (["shots.count=1000001"], "shots.count: must be less than or equal to 1000000"),
        (["boundary.absorbing_cells=1001"], "must be less than or equal to 1000"),
        (["grid.spacing=1.1e30"], "must be less than or equal to 1e30"),
        (["grid.spacing=9e-31"], "too small to compute with"),
        ([f"receivers.0.name={'a' * 65}"], "at most 64 characters"),
        ([f"sources.{'9' * 5000}.kind=force"], "sources is a list of 1"),
        (
            [
                "shots={count=1000000, shift={x=1e-9}}",
                "receivers.0.line.count=1000000",
                "receivers.0.moves=true",
            ],
            "receivers.0: preparing the run takes 64 TB",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_number_beyond_its_limit(overrides, cause):
    assert cause in quick_refusal(small(), set=overrides)


def test_a_plan_too_large_for_this_computer(monkeypatch):
    monkeypatch.setattr(host, "free_memory", lambda: 1 << 30)
    for scenario in small(snapshots=[]), driven():
        message = quick_refusal(scenario, set=["time.steps=2e9", "receivers.0.every_steps=1"])
        assert "receivers.0: preparing the run takes 32 GB" in message
    place = {"x": 200.0, "z": 0.0}
    disc = {"center": place, "diameter": 100.0, "facing": place | {"z": 1.0}}
    scenario = small(sources=[{"disc": disc, "wavelet": RICKER}], receivers=[])
    assert "sources.0.disc: preparing" in quick_refusal(
        scenario, set=["grid.spacing={x=10, z=1e-3}"]
    )


@pytest.mark.slow
def test_a_flood_of_errors_is_cut_short():
    lines = quick_refusal(small(**{f"key{k}": 1 for k in range(100_000)})).splitlines()
    assert lines[21:] == ["  and at least 980 more"]


def test_a_sparse_matrix_of_a_million_million_rows(tmp_path):
    rows = 10**12
    (path := tmp_path / "A.mtx").write_text(
        f"%%MatrixMarket matrix coordinate real general\n{rows} {rows} 1\n1 1 1\n"
    )
    message = quick_refusal(shifted({"file": path}))
    assert "operator.A: reading it takes 8 TB of this computer's memory, and " in message
    assert "B is free" in message


@pytest.mark.parametrize(
    "name", ["..", "../up", "/tmp/a", "a/b", "a\\b", "a\0", "a\n", "a'", 'a"', ""]
)
@pytest.mark.parametrize("kind", ["receivers", "snapshots", "maps"])
def test_a_name_cannot_be_a_path_or_close_a_quote(name, kind):
    for scenario in small(), shifted(SHIFT):
        lines = refusal(scenario, set={f"{kind}.0.name": name})
        assert f"{kind}.0.name: must be made of letters" in lines


@rough
@pytest.mark.slow
def test_no_text_reaches_a_kernel_or_a_path_outside_the_run(tmp_path, monkeypatch):
    sources, build = [], compiler.library
    monkeypatch.setattr(compiler, "library", lambda text: sources.append(text) or build(text))
    monkeypatch.chdir(tmp_path)
    name, path = "Zebra .. -o +", tmp_path / "Zebra\"'; touch sprung; $(touch sprung)\n*.h5"
    with h5py.File(path, "w") as file:
        file["Zebra*"] = np.full(31, 2000.0)
        file["Zebra*"].attrs["units"] = '"Zebra'
    scenario = small(medium={"vp": {"file": path, "key": "Zebra*", "axes": ["z"]}})
    scenario["maps"] = [{"kind": "peak"}]
    for kind in "receivers", "snapshots", "maps":
        scenario[kind][0]["name"] = name
    run(scenario, "run", plot=True)
    export(tmp_path / "run", tmp_path / "run/a.sgy")
    assert sources
    assert not any("Zebra" in text for text in sources)
    assert set(tmp_path.iterdir()) == {path, tmp_path / "run"}


@pytest.mark.parametrize("name", ["a\0.npy", "\ud800.npy", "a" * 5000, "~nobody at all/a"], ids=len)
def test_a_path_that_no_file_can_have(name):
    assert "medium.vp: there is no file" in refusal(small(medium={"vp": {"file": name}}))


def test_a_folder_in_place_of_a_file_gets_one_message(tmp_path):
    message = refusal(small(medium={"vp": {"file": str(tmp_path)}}))
    assert message == f"medium.vp: {tmp_path} is a folder; name the file in it"


@pytest.mark.parametrize("ending", [".h5", ".mat"])
def test_hdf5_never_leads_into_another_file(ending, tmp_path):
    with h5py.File(other := tmp_path / "other.h5", "w") as file:
        file["vp"] = MODEL
    layout = h5py.VirtualLayout(MODEL.shape, MODEL.dtype)
    layout[:] = h5py.VirtualSource(other, "vp", MODEL.shape)
    with h5py.File(path := tmp_path / f"a{ending}", "w") as file:
        file["linked"] = h5py.ExternalLink(other, "vp")
        file.create_virtual_dataset("virtual", layout)
    assert f"only a link to vp in {other}" in refused(path, key="linked", axes=["z", "x"])
    assert f"with its values in {other}" in refused(path, key="virtual", axes=["z", "x"])


def test_a_key_may_be_any_name_of_a_dataset(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["a/b"] = MODEL
        file["second"], file["soft"] = file["a/b"], h5py.SoftLink("/a")
    for key in "second", "soft/b":
        np.testing.assert_array_equal(model(path, key=key, axes=["z", "x"]), MODEL)
