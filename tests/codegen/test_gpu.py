"""The GPU against the CPU, and the CUDA text against NVIDIA's compiler."""

import emulator
import numpy as np
import pytest
from support import (
    RICKER,
    assert_same_outputs,
    compiled,
    frames,
    misfit,
    random_medium,
    resume,
    rough,
    run,
    small,
    traces,
)

from wavesim.backends.cpu import Cpu
from wavesim.codegen import cuda, matrix
from wavesim.planning import make_plan

MIXED = {"z_min": "free", "x_max": "rigid", "absorbing_cells": 7}
ROUND = {"x_min": "periodic", "x_max": "periodic"}
CASES = [
    ("scalar", {"x": 1021}, 16, {"x_min": "free"}),
    ("scalar", {"x": 263, "z": 131}, 8, {}),
    ("scalar", {"x": 149, "z": 67}, 2, MIXED),
    ("scalar", {"x": 61, "z": 43}, 14, ROUND),
    ("scalar", {"x": 67, "y": 29, "z": 37}, 8, {"absorbing_cells": 11}),
    ("scalar", {"x": 139, "y": 23, "z": 19}, 4, MIXED | {"y_min": "periodic", "y_max": "periodic"}),
    ("scalar", {"x": 13, "y": 17, "z": 11}, 12, {"default": "rigid"}),
    ("acoustic", {"x": 149, "z": 67}, 8, MIXED),
    ("lossy acoustic", {"x": 509}, 16, {"x_max": "free"}),
    ("lossy acoustic", {"x": 37, "y": 29, "z": 23}, 6, ROUND | {"z_max": "rigid"}),
    ("elastic", {"x": 131, "z": 61}, 8, MIXED),
    ("elastic", {"x": 43, "y": 23, "z": 29}, 8, MIXED),
    ("lossy elastic", {"x": 61, "z": 43}, 12, ROUND | {"z_max": "free"}),
    ("lossy elastic", {"x": 23, "y": 19, "z": 17}, 4, {"x_min": "free", "absorbing_cells": 5}),
    ("acoustic", {"x": 45, "z": 37}, 2, {"absorbing_cells": 3}),
    ("acoustic", {"x": 149, "z": 67}, 8, MIXED | {"layer": "pml"}),
    ("elastic", {"x": 43, "y": 23, "z": 29}, 8, MIXED | {"damping": "heavy"}),
]
MATERIALS = [
    ("lossy nonlinear acoustic", {"x": 49, "z": 37}, 8, MIXED),
    ("lossy nonlinear elastic", {"x": 45, "z": 37}, 4, {"absorbing_cells": 5}),
    ("lossy tilted anisotropic elastic", {"x": 61, "z": 43}, 8, ROUND | {"z_max": "free"}),
    ("anisotropic elastic", {"x": 43, "y": 23, "z": 29}, 8, MIXED),
    ("tilted anisotropic elastic", {"x": 23, "y": 19, "z": 17}, 4, {"absorbing_cells": 5}),
]
CASES += [pytest.param(*case, marks=[pytest.mark.slow] * ("y" in case[1])) for case in MATERIALS]
cases = pytest.mark.parametrize(("equation", "shape", "order", "boundary"), CASES)
precisions = pytest.mark.parametrize("precision", ["float32", "float64"])


def random_scenario(equation, shape, order, boundary, precision):
    rng, axes, sizes = np.random.default_rng(5), list(shape), list(shape.values())
    spacing = dict(zip(axes, (10.0, 8.0, 13.0), strict=False))

    def points(count):
        ends = [(shape[axis] - 1) * spacing[axis] - 3 for axis in axes]
        return {"data": rng.uniform(0, ends, (count, len(axes))), "axes": axes}

    *options, equation = equation.split()
    scenario = {
        "run": {"precision": precision},
        "grid": {"shape": shape, "spacing": spacing, "order": order},
        "medium": random_medium(equation, shape, "lossy" in options),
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
    if equation != "scalar":
        pushes = {"force": {"direction": {"x": 1.0}}, "moment": {"tensor": {f"x{axes[-1]}": 9.0}}}
        for kind, keys in pushes.items():
            scenario["sources"].append(
                {"points": points(2), "wavelet": RICKER, "kind": kind} | keys
            )
        fields = ["p", "vx", "div", *([f"sx{axes[-1]}"] if equation == "elastic" else [])]
        for kind in "receivers", "maps", "snapshots":
            scenario[kind][-1]["fields"] = fields
    if "anisotropic" in options:
        scenario["medium"] |= {"epsilon": 0.1, "delta": 0.05, "gamma": 0.1}
    if "tilted" in options:
        tilt = {"data": rng.uniform(-90, 90, sizes), "axes": axes}
        scenario["medium"] |= {"tilt": tilt, "azimuth": 30.0 * (len(axes) == 3)}
    if "nonlinear" in options:
        scenario["medium"]["b_over_a"] = 1e9  # since the pressures are small
        scenario["maps"] += [
            {"kind": "peak_positive"},
            {"kind": "peak_negative", "fields": ["p", "vx"], "stride": 2},
            {"kind": "intensity", "fields": ["intensity", "intensity_x"], "start": 0.05},
            {"kind": "heating", "start": 0.1, "stop": 0.2505},
        ]
    return scenario


@rough
@pytest.mark.gpu
@cases
@precisions
def test_gpu_equals_cpu(equation, shape, order, boundary, precision, record_property):
    scenario = random_scenario(equation, shape, order, boundary, precision)
    gpu, cpu = (run(scenario, backend=backend) for backend in ("cuda", "cpu"))
    worst = max(
        misfit(getattr(gpu, kind)[name][field][...], values[...])
        for kind in ("traces", "snapshots", "maps")
        for name, fields in getattr(cpu, kind).items()
        for field, values in fields.items()
    )
    record_property("misfit", float(worst))
    assert worst < (1e-5 if precision == "float32" else 1e-12)


@rough
@pytest.mark.slow
@pytest.mark.parametrize(("equation", "shape", "order", "boundary"), MATERIALS)
def test_the_emulated_gpu_equals_the_cpu_in_real_materials(
    equation, shape, order, boundary, monkeypatch
):
    if not emulator.is_available():
        pytest.skip("the emulator needs Linux and a C++ compiler")
    scenario = random_scenario(equation, shape, order, boundary, "float64")
    scenario["time"]["steps"], kernels = 6, emulator.grid_kernels()
    scenario["snapshots"][1] |= {"every": 0.003}
    scenario["receivers"][1] |= {"every_steps": 2}
    for table in scenario["maps"]:
        table |= {"start": 0.0, "stop": 0.0045} if "start" in table else {}
    on_cpu = run(scenario)
    monkeypatch.setattr(Cpu, "compile", lambda _, program: kernels(program))
    monkeypatch.setattr(Cpu, "vector_bytes", cuda.VECTOR_BYTES)
    assert_same_outputs(run(scenario), on_cpu, 1e-11)


@rough
@pytest.mark.parametrize("device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.quick(0)
def test_a_sweep_in_panels_gives_the_same_bits(device, monkeypatch):
    scenario = random_scenario("acoustic", {"x": 23, "y": 27, "z": 17}, 4, MIXED, "float32")
    scenario |= {"maps": [{"kind": "peak"}], "snapshots": [{"every_steps": 3}]}
    scenario["time"]["steps"], backend = 7, "cuda" if device == "cuda" else "cpu"
    if device == "emulated":
        emulator.replace_cpu(monkeypatch)
    whole = run(scenario, backend=backend)
    monkeypatch.setattr(cuda, "_CACHE_BYTES", 0)
    monkeypatch.setattr(cuda, "_FEWEST_ROWS", 10)
    program = make_plan(scenario, backend).program
    assert cuda.launch_shape(program, program.layout.planes)[1] > 2
    assert_same_outputs(run(scenario, backend=backend), whole, 0)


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


@rough
@cases
@pytest.mark.parametrize("precision", ["float32", pytest.param("float64", marks=pytest.mark.slow)])
@pytest.mark.quick(1)
def test_the_cuda_kernels_compile(equation, shape, order, boundary, precision, nvrtc, monkeypatch):
    monkeypatch.setattr(Cpu, "vector_bytes", cuda.VECTOR_BYTES)
    program = make_plan(random_scenario(equation, shape, order, boundary, precision), "cpu").program
    architecture = "sm_90" if precision == "float32" else "sm_75"
    options = *cuda.OPTIONS, f"-arch={architecture}"
    assert compiled(nvrtc, cuda.source(program), options) == (0, "")


@pytest.mark.parametrize(
    "form", [matrix.PLAIN, matrix.SparseForm(8, 8, 2), matrix.SparseForm(32, 4, 8)]
)
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.quick(2)
def test_the_matrix_kernels_compile(dtype, form, nvrtc):
    source = matrix.source(np.dtype(dtype), form)
    assert compiled(nvrtc, source, [*matrix.OPTIONS, "-arch=sm_75"]) == (0, "")


@rough
@pytest.mark.parametrize("architecture", ["sm_60", "sm_70"])
@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_the_kernels_compile_for_pascal_and_volta(architecture, precision, nvrtc12, monkeypatch):
    monkeypatch.setattr(Cpu, "vector_bytes", cuda.VECTOR_BYTES)
    volume = random_scenario("scalar", {"x": 13, "y": 17, "z": 11}, 4, MIXED, precision)
    target = f"-arch={architecture}"
    for source, options in [
        (cuda.source(make_plan(volume, "cpu").program), cuda.OPTIONS),
        (matrix.source(np.dtype(precision), matrix.SparseForm(8, 8, 2)), matrix.OPTIONS),
    ]:
        status, said = compiled(nvrtc12, source, [*options, target])
        assert status == 0, said  # it always warns that these GPUs are deprecated
