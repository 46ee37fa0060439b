"""One attempt shows every mistake that can be judged, and nothing that merely follows from one."""

import re

import numpy as np
import pytest
from files import write_netcdf
from matrix_files import driven
from support import MODEL, RICKER, ROCK, refusal, run, small

from wavesim import ScenarioError

NO_MODEL, NO_FILE = {"file": "none.npy", "axes": ["z", "x"]}, {"file": "none.csv"}
SOURCE = {"at": {"x": 9.0, "z": 9.0}, "wavelet": RICKER}
NANS = {"data": np.full(31, np.nan), "axes": ["z"]}


def keys(scenario, overrides):
    first, *lines = refusal(scenario, set=overrides).splitlines()
    return sorted(re.match(r" *([\w.]+)", line)[1] for line in lines or [first])


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (
            {"grid.order": 7, "medium.vp": NO_MODEL, "time.stpes": 1, "sources.0.points": NO_FILE},
            "grid.order medium.vp sources.0.points time.stpes",
        ),
        ({"medium.rho": 1.0, "medium.qp": 50.0}, "medium medium"),
        (
            {"grid.spacing": {"x": 10}, "boundary.y_min": "free", "medium.vp": NO_MODEL},
            "boundary.y_min grid.spacing medium.vp",
        ),
        (
            {"receivers.0.points": NO_FILE, "sources.0.wavelet": NO_FILE | {"dt": 1}},
            "receivers.0.points sources.0.wavelet",
        ),
        (
            {
                "sources.0.at.x": -1,
                "receivers.0.line.to.z": 1e30,
                "time.dt": 1,
                "maps.0.kind": "rms",
            }
            | {"maps.0.fields": "vx", "snapshots.0.window": {"x": 999, "z": 999}},
            "maps.0.fields receivers.0 snapshots.0.window.x snapshots.0.window.z sources.0 time.dt",
        ),
        (
            {"medium": ROCK | {"vp": NANS, "rho": NANS, "qs": 0.0}, "initial.p": NANS}
            | {"medium.attenuation": {"value": 0.5, "unit": "dB/cm/MHz"}}
            | {"sources.0.delays": [1, 2], "sources.0.focus": {"x": 1, "z": 1}},
            "initial.p medium.qs medium.rho medium.vp sources.0.delays",
        ),
        (
            {"sources.0.weights": [1, 2], "sources.0.focus": {"x": 1}}
            | {"sources.1": SOURCE | {"kind": "force", "direction": {"x": 1}}},
            "sources.0.focus sources.0.weights sources.1.kind",
        ),
        (
            {"sources.0.at": {"x": 1}, "receivers.0.at": {"y": 1}, "shots": {"count": 2}}
            | {"shots.shift.y": 1},
            "receivers.0.at shots.shift sources.0.at",
        ),
        (
            {"snapshots.0.shots": 4, "maps.0.kind": "spectrum"}
            | {"maps.0.frequencies": 1e3, "snapshots.0.fields": "q"},
            "maps.0.frequencies snapshots.0.fields snapshots.0.shots",
        ),
    ],
)
def test_of_a_grid(overrides, expected):
    assert keys(small(), overrides) == expected.split()


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (
            {
                "operator.A": NO_FILE,
                "operator.C": [["a"]],
                "input.u": NO_FILE,
                "maps.0.fields": "p",
            },
            "input.u maps.0.fields operator.A operator.C",
        ),
        (
            {"operator.B": np.ones((2, 4)), "operator.C": np.ones(5), "initial.state": np.ones(3)},
            "initial.state operator.B operator.C",
        ),
        ({"operator.A": np.ones((3, 4))}, "operator.A"),
        (
            {"operator.A": np.full((4, 4), np.nan), "initial.state": np.full(4, np.inf)},
            "initial.state operator.A",
        ),
        (
            {"receivers.0.rows": 4, "maps.0.window.index": 9, "receivers.0.fields": "p"},
            "maps.0.window.index receivers.0.fields receivers.0.rows",
        ),
        ({"operator.form": "second_order", "input.u": NO_FILE}, "input.u operator operator"),
    ],
)
def test_of_matrices(overrides, expected):
    assert keys(driven(), overrides) == expected.split()


def test_a_doubt_about_a_file_is_logged_and_is_given_before_a_refusal(tmp_path):
    path = write_netcdf(tmp_path / "vp.nc", MODEL, ("z", "x"), units="knots")
    scenario, warning = small(medium={"vp": {"file": path}}), "medium.vp: its file has the unit"
    with pytest.warns(UserWarning, match=warning) as caught:
        run(scenario, tmp_path / "run")
    assert len(caught) == 1
    assert f"warning: {warning} 'knots'" in (tmp_path / "run/run.log").read_text()
    with pytest.warns(UserWarning, match=warning), pytest.raises(ScenarioError, match="unstable"):
        run(scenario, set={"time.dt": 1})
