"""Runs that a release stored must open and resume in every later one.

format1/ holds runs that version 0.1.0 stopped part of the way. Never make them again.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import RICKER, misfit, resume, run

import wavesim

SHIFT = np.roll(np.eye(5), 1, axis=0) * (0.8 + 0.6j)
MAPS = [{"kind": "peak"}, {"kind": "rms"}, {"kind": "spectrum", "frequencies": [0.2]}]

SCENARIOS = {
    "grid": {
        "grid": {"shape": {"x": 13, "z": 9}, "spacing": 10.0},
        "medium": {"vp": {"value": 2000.0, "gradient": {"z": 2.0}}},
        "boundary": {"z_min": "free", "absorbing_cells": 6},
        "time": {"steps": 150, "dt": 0.002},
        "sources": [{"at": {"x": 53.0, "z": 44.0}, "wavelet": RICKER}],
        "receivers": [{"at": {"x": 100.0, "z": 25.0}}],
        "snapshots": [{"every_steps": 40}],
        "maps": MAPS,
    },
    "elastic": {  # both shots in one group
        "grid": {"shape": {"x": 11, "z": 9}, "spacing": 10.0},
        "medium": {"equation": "elastic", "vp": 2000.0, "rho": 2000.0, "qp": 40.0, "qs": 25.0}
        | {"vs": {"value": 1000.0, "gradient": {"z": 2.0}}},
        "boundary": {"z_min": "free", "absorbing_cells": 5},
        "time": {"steps": 150, "dt": 0.002},
        "shots": {"count": 2, "shift": {"x": 12.0}},
        "sources": [{"at": {"x": 53.0, "z": 44.0}, "wavelet": RICKER}],
        "receivers": [{"at": {"x": 90.0, "z": 0.0}, "fields": ["vz"]}],
        "maps": [{"kind": "rms", "fields": ["vx", "sxx"]}],
    },
    "matrix": {
        "operator": {"form": "step", "A": SHIFT, "B": np.arange(5.0), "time_block": 8},
        "input": {"u": np.cos(np.arange(150))},
        "receivers": [{"rows": [1]}],
        "snapshots": [{"every_steps": 40}],
        "maps": MAPS,
    },
}


@pytest.mark.parametrize(("name", "done"), [("grid", 90), ("elastic", 90), ("matrix", 95)])
@pytest.mark.filterwarnings("ignore:.*Rayleigh waves need")
def test_format_1_opens_and_resumes(name, done, tmp_path, capsys):
    folder = shutil.copytree(Path(__file__).parent / "format1" / name, tmp_path / name)
    assert set(wavesim.open(folder).steps_done) == {done}
    resumed = resume(folder, SCENARIOS[name] if name == "matrix" else None, quiet=False)
    assert f"from step {done}" in capsys.readouterr().err
    fresh = run(SCENARIOS[name])
    for kind in "traces", "snapshots", "maps":
        for output, fields in getattr(fresh, kind).items():
            for field, expected in fields.items():
                assert misfit(getattr(resumed, kind)[output][field][...], expected[...]) < 1e-5
