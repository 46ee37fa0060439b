"""The GPU against the CPU, and the CUDA text against NVIDIA's compiler."""

import ctypes
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from support import RICKER, frames, misfit, resume, rough, run, small, traces

from wavesim.kernels import launch, matrix
from wavesim.kernels.layout import Layout
from wavesim.kernels.program import Program
from wavesim.physics import scalar
from wavesim.plan.grid.space import make_grid
from wavesim.plan.outputs import Outputs, with_defaults
from wavesim.scenario.validate import validate
from wavesim.steppers.grid.maps import sums_of

MIXED = {"z_min": "free", "x_max": "rigid", "absorbing_cells": 7}
CASES = [
    ({"x": 1021}, 16, {"x_min": "free"}),
    ({"x": 263, "z": 131}, 8, {}),
    ({"x": 149, "z": 67}, 2, MIXED),
    ({"x": 61, "z": 43}, 14, {"x_min": "periodic", "x_max": "periodic"}),
    ({"x": 67, "y": 29, "z": 37}, 8, {"absorbing_cells": 11}),
    ({"x": 139, "y": 23, "z": 19}, 4, MIXED | {"y_min": "periodic", "y_max": "periodic"}),
    ({"x": 13, "y": 17, "z": 11}, 12, {"default": "rigid"}),
]
cases = pytest.mark.parametrize(("shape", "order", "boundary"), CASES)
precisions = pytest.mark.parametrize("precision", ["float32", "float64"])


def random_scenario(shape, order, boundary, precision):
    rng, axes, sizes = np.random.default_rng(5), list(shape), list(shape.values())
    spacing = dict(zip(axes, (10.0, 8.0, 13.0), strict=False))

    def points(count):
        ends = [(shape[axis] - 1) * spacing[axis] - 3 for axis in axes]
        return {"data": rng.uniform(0, ends, (count, len(axes))), "axes": axes}

    return {
        "run": {"precision": precision},
        "grid": {"shape": shape, "spacing": spacing, "order": order},
        "medium": {"vp": {"data": rng.uniform(1500, 3000, sizes), "axes": axes}},
        "boundary": boundary,
        "initial": {"p": {"data": 1e-2 * rng.standard_normal(sizes), "axes": axes}},
        "time": {"steps": 301, "dt": 0.001},
        "shots": {"count": 2, "shift": {"x": 3.0}},
        "sources": [{"points": points(3), "wavelet": RICKER, "delays": [0.0, -0.05, 0.01]}],
        "receivers": [
            {"points": points(9)},
            {"name": "slow", "points": points(4), "every_steps": 7},
        ],
        "maps": [
            {"kind": "peak"},
            {"kind": "rms", "stride": 2, "start": 0.1, "window": {"x": [30.0, 100.0]}},
            {"kind": "spectrum", "frequencies": [10.0, 25.0], "shots": [1]},
        ],
        "snapshots": [
            {"every_steps": 43},
            {"name": "part", "every": 0.1, "stride": 3, "window": {"x": [20.0, 90.0]}},
        ],
    }


@rough
@pytest.mark.gpu
@cases
@precisions
def test_gpu_equals_cpu(shape, order, boundary, precision, record_property):
    scenario = random_scenario(shape, order, boundary, precision)
    gpu, cpu = (run(scenario, backend=backend) for backend in ("cuda", "cpu"))
    worst = max(
        misfit(getattr(gpu, kind)[name]["p"][...], getattr(cpu, kind)[name]["p"][...])
        for kind in ("traces", "snapshots", "maps")
        for name in getattr(cpu, kind)
    )
    record_property("misfit", float(worst))
    assert worst < (1e-5 if precision == "float32" else 1e-12)


@pytest.mark.gpu
@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_resumes_on_the_other_back_end(first, second, tmp_path):
    run(small(), tmp_path, backend=first, stop_after=73)
    resumed, whole = resume(tmp_path, backend=second), run(small())
    assert misfit(frames(resumed), frames(whole)) < 1e-5
    assert misfit(traces(resumed)[1], traces(whole)[1]) < 1e-5


@pytest.mark.gpu
def test_auto_takes_the_gpu_and_cupy_arrays_are_accepted(capsys):
    import cupy

    vp = np.random.default_rng(0).uniform(2000, 2500, (31, 41))
    on_host, on_device = (
        run(small(medium={"vp": {"data": data, "axes": ["z", "x"]}}), backend="auto", quiet=False)
        for data in (vp, cupy.asarray(vp))
    )
    assert "using cuda" in capsys.readouterr().err
    np.testing.assert_array_equal(frames(on_device), frames(on_host))


@pytest.fixture(scope="module")
def nvrtc():
    if sys.platform != "linux":
        pytest.skip("NVIDIA builds NVRTC for Linux")
    folders = map(Path, find_spec("nvidia").submodule_search_locations)
    library = max(path for folder in folders for path in folder.glob("*/lib/libnvrtc.so*"))
    for builtins in library.parent.glob("libnvrtc-builtins.so*"):
        ctypes.CDLL(str(builtins))
    return ctypes.CDLL(str(library))


@cases
@precisions
def test_the_cuda_kernels_compile(shape, order, boundary, precision, nvrtc):
    scenario, dtype = (
        validate(random_scenario(shape, order, boundary, precision)),
        np.dtype(precision),
    )
    grid = make_grid(scenario.grid, scenario.boundary)
    layout = Layout(grid, dtype, launch.VECTOR_BYTES // dtype.itemsize)
    uniform = frozenset({"courant2"} if order == 2 else ())
    maps = Outputs(grid.axes, 2, 301, 0.001, []).maps(
        with_defaults(scenario, ["p"], 301, 0.001).maps
    )
    program = Program(scalar.equation(grid), layout, uniform, sums_of(grid, maps))
    architecture = "sm_90" if precision == "float32" else "sm_75"
    options = *launch.OPTIONS, f"-arch={architecture}"
    assert compiled(nvrtc, launch.Launch.of(program).source, options) == (0, "")


@pytest.mark.parametrize(
    "form", [matrix.PLAIN, matrix.SparseForm(8, 8, 2), matrix.SparseForm(32, 4, 8)]
)
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_the_matrix_kernels_compile(dtype, form, nvrtc):
    source = matrix.source(np.dtype(dtype), form)
    assert compiled(nvrtc, source, [*matrix.OPTIONS, "-arch=sm_75"]) == (0, "")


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
