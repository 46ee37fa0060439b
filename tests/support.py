"""Small scenarios, and ways to run and compare them."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import systems
import tomli_w

import wavesim
from wavesim.inputs import Inputs
from wavesim.planning import make_plan
from wavesim.scenario import document
from wavesim.simulation import PlannedShot
from wavesim.solver.plan import PlanOptions

ROOT = Path(__file__).parent.parent
RICKER = {"kind": "ricker", "frequency": 10.0, "delay": 0.15}
ROCK = {"equation": "elastic", "vp": 3000.0, "vs": 1700.0, "rho": 2300.0}
Z, X = np.mgrid[:31, :41] * 10.0
MODEL = (2000 + Z + X // 20).astype("f4")

rough = pytest.mark.filterwarnings("ignore::UserWarning")  # for cases that are rough on purpose


def sweep(seeds, in_ci):
    """Slow cases, of which CI runs only the first few."""
    marks = [pytest.mark.slow], [pytest.mark.slow, pytest.mark.soak]
    return [pytest.param(seed, marks=marks[k >= in_ci]) for k, seed in enumerate(seeds)]


def mostly_slow(*values, quick=1):
    listed = enumerate(value if isinstance(value, tuple) else (value,) for value in values)
    return [pytest.param(*value, marks=[pytest.mark.slow] * (k >= quick)) for k, value in listed]


def small(**tables):
    """2D, with a wave that reaches the absorbing layers while the source still fires."""
    return {
        "grid": {"shape": {"x": 41, "z": 31}, "spacing": 10.0},
        "medium": {"vp": {"value": 2000.0, "gradient": {"z": 1.0}}},
        "boundary": {"z_min": "free", "absorbing_cells": 10},
        "time": {"steps": 200, "dt": 0.002},
        "accuracy": {"tolerance": 0.05},  # which this dt meets even without the correction
        "sources": [{"at": {"x": 53.0, "z": 104.0}, "wavelet": dict(RICKER)}],
        "receivers": [
            {"line": {"from": {"x": 5.0, "z": 22.0}, "to": {"x": 395.0, "z": 60.0}, "count": 12}}
        ],
        "snapshots": [{"every_steps": 30}],
    } | tables


def small_matrix(folder, **tables):
    """Like `small`, in time blocks of ten steps. Its matrix A is in `folder` as model.npy."""
    np.save(folder / "model.npy", systems.stable(120))
    np.save(folder / "B.npy", systems.noise((120, 1)))
    A, B = ({"file": str(folder / name)} for name in ("model.npy", "B.npy"))
    return {
        "operator": {"form": "step", "A": A, "B": B, "time_block": 10},
        "input": {"wavelet": {"kind": "sine", "frequency": 10.0}},
        "time": {"steps": 200, "dt": 0.002},
        "receivers": [{"rows": [3, 50]}],
        "snapshots": [{"every_steps": 30}],
        "maps": [{"kind": "rms"}],
    } | tables


def small_grid(folder, **tables):
    """Its counterpart, whose vp is in `folder` as model.npy."""
    np.save(folder / "model.npy", np.random.default_rng(0).uniform(2000, 2500, (31, 41)))
    medium = {"vp": {"file": str(folder / "model.npy"), "axes": ["z", "x"]}}
    return small(medium=medium, maps=[{"kind": "rms"}]) | tables


def run(scenario, output=None, **options):
    return wavesim.run(
        scenario, output, **{"backend": "cpu", "quiet": True, "plot": False} | options
    )


def resume(folder, scenario=None, **options):
    return wavesim.resume(
        folder, scenario, **{"backend": "cpu", "quiet": True, "plot": False} | options
    )


def traces(result, name="main", field="p"):
    """The times, and the first shot as (time, receiver)."""
    array = result.traces[name][field]
    return array.coords["time"], array[0]


def frames(result, name="main", field="p"):
    return result.snapshots[name][field][0]


def random_medium(equation, shape, lossy=False, seed=0):
    """`shape` is by axis. A solid has a fluid pocket at its centre.

    It also has a few uniform planes. Without them its boundaries would count as layered, and lose
    their SBP closure.
    """
    rng = np.random.default_rng(seed)

    def model(low, high):
        data = rng.uniform(low, high, list(shape.values()))
        for axis, count in enumerate(data.shape if equation == "elastic" and data.ndim > 1 else ()):
            np.moveaxis(data, axis, 0)[[*range(0, count, 12), -1]] = (low + high) / 2
        return {"data": data, "axes": list(shape)}

    medium = {"equation": equation, "vp": model(2000, 3000)}
    if equation != "scalar":
        medium |= {"rho": model(1000, 2500)} | ({"qp": model(20, 100)} if lossy else {})
    if equation == "elastic":
        medium |= {"vs": model(900, 1300)} | ({"qs": model(15, 60)} if lossy else {})
        medium["vs"]["data"][*(slice(n // 2, n // 2 + 2) for n in shape.values())] = 0
    return medium


def boundaries_of(**pairs):
    return {
        f"{axis}_{side}": condition
        for axis, pair in pairs.items()
        for side, condition in zip(("min", "max"), pair.split(), strict=True)
    }


def energies(scenario, steps, count, backend="cpu"):
    """The solver's measure, which swings a little since the velocities lie half a step later."""
    scenario = scenario | {"time": scenario["time"] | {"steps": steps}}
    simulation, found = wavesim.Simulation(scenario, backend), []
    stepper = simulation._stepper
    for _ in range(count):
        simulation.step(steps // count)
        found.append(stepper._energy.energies(stepper._fields.structs[0, :1])[0])
    return np.array(found)


def echoes_and_peaks(bounded, wide, backend):
    """Each receiver's largest difference in (vx, vz) from a grid too wide to echo, and its peak.

    The wide grid takes the bounded one's automatic choices. Otherwise it would optimize its
    stencil for other speeds, and the difference in dispersion would count as an echo.
    """

    def velocities(plan):
        outputs = PlannedShot(plan, 0).outputs()
        return np.array([outputs.read(f"traces/main/{field}")[0] for field in ("vx", "vz")], float)

    plan = make_plan(bounded, backend)
    found = velocities(plan)
    expected = velocities(make_plan(wide, backend, PlanOptions(plan.choices)))
    return np.hypot(*(found - expected)).max(axis=0), np.hypot(*expected).max(axis=0)


def misfit(found, expected):
    return np.linalg.norm(np.ravel(found - expected)) / np.linalg.norm(np.ravel(expected))


def refusal(scenario, **options):
    with pytest.raises(wavesim.ScenarioError) as caught:
        run(scenario, **options)
    return str(caught.value)


def warnings_of(scenario, *overrides):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        make_plan(document.obtain(scenario, overrides), "cpu")
    return [str(warning.message) for warning in caught]


@contextlib.contextmanager
def warning_inputs():
    """Gives a loader whose warnings are issued at the end, as they are in a run."""
    inputs = Inputs()
    try:
        yield inputs
    finally:
        for message in inputs.warnings:
            warnings.warn(message, stacklevel=1)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def same_bytes(*folders):
    first, second = ((folder / "result.h5").read_bytes() for folder in folders)
    return first == second


def assert_same_outputs(found, expected, tolerance=0):
    """Without a tolerance, their bytes must be equal."""
    for kind in "traces", "snapshots", "maps":
        for name, fields in getattr(expected, kind).items():
            for field, values in fields.items():
                ours, path = getattr(found, kind)[name][field][...], f"{kind}/{name}/{field}"
                if tolerance:
                    assert misfit(ours, values[...]) < tolerance, path
                else:
                    assert ours.tobytes() == values[...].tobytes(), path


def save(scenario, path):
    path.write_text(tomli_w.dumps(scenario))
    return path


def start(*arguments, cwd=None, program=(sys.executable, "-m", "wavesim"), **environment):
    return subprocess.Popen(
        list(map(str, (*program, *arguments))),
        cwd=cwd,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="surrogateescape",
        preexec_fn=_heed_signals,
    )


def _heed_signals():
    """A shell's background job starts with some of them ignored."""
    for number in signal.SIGINT, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)


def command(*arguments, **options):
    """The exit status, and all that was printed."""
    process = start(*arguments, **options)
    out, err = process.communicate(timeout=300)
    assert "Traceback" not in err, err
    return process.returncode, out + err


def compiled(nvrtc, source, options):
    """The compiler's status and messages."""
    options = [option.encode() for option in options]
    program, log = ctypes.c_void_p(), ctypes.create_string_buffer(1 << 20)
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"step.cu", 0, None, None)
    status = nvrtc.nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*options)
    )
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return status, log.value.decode()


def keys_of(value, key=""):
    yield key
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from keys_of(inner, f"{key}.{name}".lstrip("."))


ODD = [0, 1, -1, 0.5, 1e-300, 1e-20, 1e20, 1e300, 10**30, float("nan"), True, "", "x", None]
ODD += [[], [0], [[]], {}, {"x": 0}, {"file": ""}]
