"""Scenarios that never fall silent, hold every kind of state, and checkpoint often.

Each takes the folder for its files and the back end, and steps for about a second.
"""

import numpy as np
import scipy.sparse

SINE = {"kind": "sine", "frequency": 10.0}
# Left to itself, a shorter run might choose otherwise, and would keep that when it is lengthened.
PLAIN, CORRECTED = ({"dt": 0.001, "dispersion_correction": asked} for asked in (False, True))


def schedule(steps, backend, **time):
    steps *= 4 if backend == "cuda" else 1
    return {
        "time": {"steps": steps, **time},
        "snapshots": [{"every_steps": steps // 25}],
        "maps": [{"kind": "peak"}, {"kind": "rms"}, {"kind": "spectrum", "frequencies": [0.1]}],
        "checkpoint": {"every_steps": steps // 23},
    }


def grid(shape, medium, source, field):
    def place(share):
        return {axis: 10.0 * share * (count - 1) for axis, count in shape.items()}

    return {
        "grid": {"shape": shape, "spacing": 10.0},
        "accuracy": {"tolerance": 1.0},
        "medium": medium,
        "boundary": {"z_min": "free", "absorbing_cells": 10},
        "sources": [{"at": place(0.33), "wavelet": SINE, **source}],
        "receivers": [
            {"line": {"from": place(0.1), "to": place(0.9), "count": 20}, "fields": [field]}
        ],
    }


def scalar(folder, backend):
    np.save(folder / "vp.npy", np.random.default_rng(0).uniform(2000, 2500, (150, 200)))
    medium = {"vp": {"file": "vp.npy", "axes": ["z", "x"]}}
    return grid({"x": 200, "z": 150}, medium, {}, "p") | schedule(10_000, backend, **PLAIN)


def lossy_3d(folder, backend):
    medium = {"equation": "acoustic", "vp": 2000.0, "rho": 1500.0, "qp": 40.0}
    return grid({"x": 30, "y": 26, "z": 28}, medium, {}, "vx") | schedule(1500, backend, **PLAIN)


def elastic_survey(folder, backend):
    medium = {
        "equation": "elastic",
        "vp": 3500.0,
        "vs": 2000.0,
        "rho": 2000.0,
        "qp": 30.0,
        "qs": 30.0,
    }
    force = {"kind": "force", "direction": {"z": 1.0}}
    scenario = grid({"x": 70, "z": 50}, medium, force, "vz") | schedule(3000, backend, **CORRECTED)
    scenario["checkpoint"]["every_steps"] *= 3
    scenario["maps"] = [table | {"window": {"z": 100.0}} for table in scenario["maps"]]
    return scenario | {"shots": {"count": 4, "shift": {"x": 35.0}}}


def time_blocks(folder, backend):
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.standard_normal((200, 200)))[0]
    np.savez(folder / "step.npz", A=0.999 * rotation, B=rng.standard_normal((200, 1)))
    A, B = ({"file": "step.npz", "key": key} for key in "AB")
    return {
        "operator": {"form": "step", "A": A, "B": B, "time_block": 32},
        "input": {"wavelet": SINE},
        "receivers": [{"rows": [0, 7, 199]}],
    } | schedule(40_000, backend, dt=0.001)


def springs(folder, backend):
    n = 3000
    stiffness = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n))
    scipy.sparse.save_npz(folder / "K.npz", stiffness.tocsr())
    scipy.sparse.save_npz(folder / "M.npz", scipy.sparse.eye_array(n).tocsr())
    np.save(folder / "x0.npy", np.random.default_rng(0).standard_normal((2, n)))
    return {
        "operator": {
            "form": "second_order",
            "mass": {"file": "M.npz"},
            "stiffness": {"file": "K.npz"},
        },
        "initial": {"state": {"file": "x0.npy", "axes": ["shot", "index"]}},
        "receivers": [{"rows": [0, 1500], "fields": ["state", "velocity"]}],
    } | schedule(1500, backend, dt=0.02)


def running_sum(folder, backend):
    rng, tables = np.random.default_rng(0), schedule(6000, backend)
    np.save(folder / "basis.npy", rng.standard_normal((5000, 30), np.float32))
    np.save(folder / "u.npy", rng.standard_normal((tables["time"]["steps"] + 1, 30), np.float32))
    return {
        "operator": {
            "form": "synthesis",
            "A": {"file": "basis.npy"},
            "accumulate": True,
            "time_block": 50,
        },
        "input": {"u": {"file": "u.npy", "axes": ["time", "input"]}},
        "receivers": [{"rows": [0, 4999]}],
    } | tables


CASES = {
    case.__name__: case
    for case in (scalar, time_blocks, elastic_survey, springs, lossy_3d, running_sum)
}
