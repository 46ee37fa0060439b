"""What a run costs beside its steps: outputs, start-up, memory and ranks.

Outputs are timed by `Result.timing`, from the first step until the last value has left the
device, against the same run without them. Files go to the temporary folder.
"""

import filecmp
import itertools
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import scipy.sparse
import tomli_w
from grid_cases import CASES as GRIDS
from grid_cases import Case, medium_of, scenario_of
from split_cases import LAUNCHER

import wavesim
from wavesim import backends
from wavesim.planning import make_plan

SECONDS = {"line2d": 5e-6, "large2d": 170e-6, "large3d": 1400e-6}  # about, of a step
EXAMPLES = Path(__file__).parent.parent / "scenarios"


def scenario_for(name, seconds=None):
    case = GRIDS["cuda"][name]
    scenario = scenario_of(case, medium_of(case))
    scenario["receivers"][0]["every_steps"] = 16
    if seconds:
        scenario["time"]["steps"] = round(seconds / SECONDS[name])
    return scenario


def stepping(scenario, backend, in_folder=True):
    with tempfile.TemporaryDirectory() as folder:
        output = folder if in_folder else None
        result = wavesim.run(scenario, output, backend=backend, quiet=True, plot=False)
        return result.timing["seconds"] / result.steps


def time_steps(simulation, backend, count):
    """The seconds that the next steps take, until the device has finished them."""
    backends.load(backend).fence()()
    start = time.perf_counter()
    simulation.step(count)
    backends.load(backend).fence()()
    return time.perf_counter() - start


def disk_rate():
    """Bytes a second, to a file that is then synced."""
    data = np.random.default_rng(0).bytes(32 << 20)
    with tempfile.TemporaryFile() as file:
        start = time.perf_counter()
        for _ in range(32):
            file.write(data)
        os.fsync(file.fileno())
        return 32 * len(data) / (time.perf_counter() - start)


def snapshots(backend):
    rate = disk_rate()
    for name in "line2d", "large2d":
        scenario = scenario_for(name, 4)
        bare = stepping(scenario, backend)
        every = round(scenario["initial"]["p"]["data"].nbytes / (0.45 * rate * bare))
        scenario["snapshots"] = [{"every_steps": every}]
        more = stepping(scenario, backend) / bare - 1
        yield name, f"{more:+.1%}", f"every {every} steps: 45% of the disk's {rate / 1e9:.2f} GB/s"


def checkpoints(backend):
    bare = stepping(scenario_for("large2d", 3), backend, in_folder=False)
    with tempfile.TemporaryDirectory() as folder:
        result = wavesim.run(
            scenario_for("large2d", 36), folder, backend=backend, quiet=True, plot=False
        )
        taken = len(list(Path(folder, "checkpoints").iterdir())) - 1  # the last follows the steps
    more = result.timing["seconds"] / result.steps / bare - 1
    yield "large2d", f"{more:+.1%}", f"by default: {taken} in {result.timing['seconds']:.0f} s"


def peak_map(backend):
    """Time the steps alone, and with the map's download, which adds to the cost of a short run."""

    def steps_alone(scenario):
        count = scenario["time"]["steps"] - 1  # the last step downloads the map
        return time_steps(wavesim.Simulation(scenario, backend), backend, count)

    for name in SECONDS:
        bare = scenario_for(name, 1.5)
        pair = bare, bare | {"maps": [{"kind": "peak"}]}
        runs = [stepping(scenario, backend, in_folder=False) for scenario in pair]
        steps = [min(steps_alone(scenario) for _ in range(2)) for scenario in pair]
        remark = f"a step; {runs[1] / runs[0] - 1:+.1%} with the map's download"
        yield name, f"{steps[1] / steps[0] - 1:+.1%}", remark


def surfaces(backend):
    """A hilly surface across a cube, against the same cube without it."""
    nodes, steps = (384, 200) if backend == "cuda" else (256, 10)
    x = 10.0 * np.arange(nodes)
    hills = {"data": 400 + 100 * np.sin(x[:, None] / 300) * np.cos(x / 410), "axes": ["y", "x"]}
    rock = {
        "vp": {"data": np.full([nodes] * 3, 3000, "f4"), "axes": ["z", "y", "x"]},
        "rho": 2200.0,
    }
    rock["vp"]["data"][1::2, 1::2, 1::2] = 2990  # so that every coefficient is a whole array
    above = {
        "acoustic": {"welded": {"vp": 2600.0}, "void": {"void": True}},
        "elastic": {"void": {"void": True}, "water": {"vp": 1500.0, "vs": 0.0, "rho": 1000.0}},
    }
    above["acoustic"]["wall"] = {"wall": {"absorption": 0.3}}
    middle = dict.fromkeys("xyz", 5.0 * nodes)

    def timed(equation, regions):
        medium = rock | {"equation": equation, "regions": regions}
        scenario = {
            "grid": {"shape": dict.fromkeys("xyz", nodes), "spacing": 10.0},
            "medium": medium | ({"vs": 1700.0} if equation == "elastic" else {}),
            "boundary": {"layer": "pml", "z_min": "rigid"},  # so that a void saves no layer
            "time": {"steps": 4 * steps + 1},
            "sources": [{"at": middle, "wavelet": {"kind": "sine", "frequency": 10.0}}],
            "receivers": [{"at": middle}],
        }
        start = time.perf_counter()
        simulation = wavesim.Simulation(scenario, backend)
        backends.load(backend).fence()()
        setup = time.perf_counter() - start
        return setup, min(time_steps(simulation, backend, steps) for _ in range(4))

    for equation, fillings in above.items():
        plain = timed(equation, [])
        for name, filling in fillings.items():
            setup, seconds = timed(equation, [{"kind": "layer", "bottom": hills} | filling])
            remark = f"{nodes}³; set-up takes {setup:.0f} s against {plain[0]:.0f} s"
            yield f"{equation} {name}", f"{seconds / plain[1] - 1:+.1%}", remark


def room(backend):
    """The example `studio`, against a rigid box with the same grid."""
    studio = wavesim.load(EXAMPLES / "studio.toml") | {"snapshots": [], "maps": []}
    box = studio | {"medium": studio["medium"] | {"regions": []}, "boundary": {"default": "rigid"}}
    walled, plain = (best_step(scenario, backend, 200) for scenario in (studio, box))
    yield "studio", f"{walled / plain:.1f}×", f"{walled * 1e6:.0f} µs against {plain * 1e6:.0f} µs"


def best_step(scenario, backend, steps):
    """The seconds of a step, in the fastest of five parts of a run."""
    simulation = wavesim.Simulation(scenario, backend)
    return min(time_steps(simulation, backend, steps) for _ in range(5)) / steps


def planning(backend):
    """Anisotropic solids in which every node differs."""
    for shape, symmetry in itertools.product([(1024, 1024), (100, 100, 100)], ["VTI", "TTI"]):
        case = Case(shape, 1, equation="elastic", symmetry=symmetry)
        scenario, start = scenario_of(case, medium_of(case)), time.perf_counter()
        make_plan(scenario, backend)
        per_node = (time.perf_counter() - start) / math.prod(shape)
        yield f"{symmetry}, {len(shape)}D", f"{per_node * 1e6:.1f} µs", "for each node"


def materials(backend):
    """A step in each material, against one in the plain medium of the same equation."""
    sizes = {"xz": 4096, "xyz": 256} if backend == "cuda" else {"xz": 1024, "xyz": 96}
    shale = {"epsilon": 0.25, "delta": 0.08}
    options = {
        "acoustic": {
            "power law": {"attenuation": {"value": 1.0, "unit": "dB/m/kHz", "power": 1.5}},
            "nonlinear": {"b_over_a": 5.0},
        },
        "elastic": {"VTI": shale, "tilted": shale | {"tilt": 30.0}},
    }

    def timed(axes, medium):
        nodes, steps = sizes[axes], 100 if backend == "cuda" else 10
        vp = np.random.default_rng(0).uniform(2990, 3000, [nodes] * len(axes)).astype("f4")
        middle = dict.fromkeys(axes, 5.0 * nodes)
        scenario = {
            "grid": {"shape": dict.fromkeys(axes, nodes), "spacing": 10.0},
            "medium": medium | {"vp": {"data": vp, "axes": list(axes)}, "rho": 2200.0},
            "boundary": {"layer": "pml"},
            "time": {"steps": 5 * steps + 1},
            "sources": [{"at": middle, "wavelet": {"kind": "ricker", "frequency": 10.0}}],
            "receivers": [{"at": middle}],
        }
        return best_step(scenario, backend, steps)

    for axes, nodes in sizes.items():
        for equation, media in options.items():
            medium = {"equation": equation} | ({"vs": 1600.0} if equation == "elastic" else {})
            plain = timed(axes, medium)
            for name, keys in media.items():
                ratio = timed(axes, medium | keys) / plain
                yield f"{equation} {name}", f"{ratio:.2f}×", f"{nodes} nodes along {len(axes)} axes"


def host_memory(backend):
    """The peak of a whole run of each example, against what `check` predicts."""
    names = ["salt_dome", "lamb", "hills", "immersion", "shale", "room", "plane_waves"]
    names += ["finite_fault", "drum", "bar", "wave_packet"]
    names += ["studio", "earthquake", "bowl", "harmonics"] * (backend == "cuda")

    def measured(name):
        with tempfile.TemporaryDirectory() as folder:
            path, program = f"{folder}/{name}.toml", (sys.executable, "-m", "wavesim")
            options = {"cwd": folder, "stderr": subprocess.DEVNULL, "text": True}
            subprocess.check_output([*program, "example", name], **options)
            plan = subprocess.check_output(
                [*program, "check", path, "--backend", backend], **options
            )
            number, prefix = re.search(r"host memory +about ([\d.]+) (.)B", plan).groups()
            run = "run", path, "-o", f"{folder}/run", "--backend", backend, "--no-plot"
            peak = 1e6 * peak_memory(*program, *run)
        return (
            name,
            f"{float(number) * {'M': 1e6, 'G': 1e9}[prefix] / peak:.0%}",
            f"of {peak / 1e6:.0f} MB",
        )

    with ThreadPoolExecutor(os.cpu_count() // 2 or 1) as threads:
        yield from threads.map(measured, names)


def fault(backend):
    """A whole run with 10,000 patches, against one with a point source, by the clock."""
    along, down = (x.ravel() for x in np.meshgrid(*[100.0 * np.arange(100)] * 2))
    places = 5003 + 0.87 * along - 0.17 * down, 6007 + 0.5 * along + 0.3 * down, 4011 + 0.94 * down
    rng, delays = np.random.default_rng(0), np.hypot(along - 2000, down - 7000) / 2800
    angles = np.tile([30.0, 70.0, 90.0], (len(along), 1)) + rng.normal(0, 10, (len(along), 3))
    table = np.c_[*places, angles, delays, rng.uniform(0.3, 1, len(along))]
    axes = ["x", "y", "z", "strike", "dip", "rake", "delay", "rise_time"]
    wavelet = {"kind": "step", "frequency": 2.0}

    def seconds(rows):
        scenario = {
            "grid": {"shape": dict.fromkeys("xyz", 200), "spacing": 100.0},
            "medium": {"equation": "elastic", "vp": 6000.0, "vs": 3464.0, "rho": 2700.0},
            "boundary": {"z_min": "free"},
            "time": {"duration": 10.0 if backend == "cuda" else 1.0},
            "sources": [
                {"kind": "moment", "points": {"data": rows, "axes": axes}, "wavelet": wavelet}
            ],
            "receivers": [{"at": {"x": 3000.0, "y": 3000.0, "z": 0.0}, "fields": ["vz"]}],
        }
        start = time.perf_counter()
        result = wavesim.run(scenario, backend=backend, quiet=True)
        return time.perf_counter() - start, result.timing["seconds"]

    seconds(table[:1])  # compiles
    (point, its_steps), (whole, steps) = seconds(table[:1]), seconds(table)
    yield (
        "10,000 patches",
        f"{whole / point:.2f}×",
        f"{whole:.2f} s and {point:.2f} s; stepping {steps:.2f} s and {its_steps:.2f} s",
    )


def many_points(backend):
    """A bowl, or 20,000 receivers between the nodes, against one source and one receiver."""
    middle, rng = dict.fromkeys("xyz", 1601.0), np.random.default_rng(0)
    wavelet = {"kind": "ricker", "frequency": 15.0}
    scenario = {
        "grid": {"shape": dict.fromkeys("xyz", 320), "spacing": 10.0},
        "medium": {"equation": "acoustic", "vp": 2000.0, "rho": 1000.0},
        "time": {"steps": 1025, "dt": 0.002, "dispersion_correction": True},
        "sources": [{"at": middle, "wavelet": wavelet}],
        "receivers": [{"at": middle}],
    }
    bowl = {"apex": middle | {"z": 103.0}, "diameter": 2000.0, "curvature_radius": 2000.0}
    places = np.c_[rng.uniform(100, 3100, (20_000, 2)), np.full(20_000, 53.0)]

    def timed(tables):
        simulation = wavesim.Simulation(scenario | tables, backend)
        time_steps(simulation, backend, 512)  # to warm up
        return time_steps(simulation, backend, 512)

    plain = timed({})
    for name, tables in {
        "bowl": {"sources": [{"bowl": bowl | {"facing": middle}, "wavelet": wavelet}]},
        "receivers": {"receivers": [{"points": {"data": places, "axes": ["x", "y", "z"]}}]},
    }.items():
        yield name, f"{timed(tables) / plain - 1:+.1%}", f"320³, on {plain / 512 * 1e6:.0f} µs"


def python_steps(backend):
    """A loop of `Simulation.step()` against one call for all steps, until the device is done."""
    cases = {name: scenario_for(name) for name in ("line2d", "large3d")}
    cases["tiny"] = {
        "grid": {"shape": {"x": 64, "z": 64}, "spacing": 10.0},
        "medium": {"equation": "elastic", "vp": 3000.0, "vs": 1700.0, "rho": 2300.0},
        "sources": [{"at": {"x": 301.0, "z": 302.0}, "wavelet": {"kind": "sine", "frequency": 9}}],
        "receivers": [{"at": {"x": 101.0, "z": 102.0}}],
    }
    n = 100_000
    A = scipy.sparse.diags_array([0.25, 0.5, 0.25], offsets=[-1, 0, 1], shape=(n, n), dtype="f4")
    cases["sparse"] = {
        "operator": {"form": "step", "A": {"data": A.tocsr()}},
        "initial": {"state": {"data": np.random.default_rng(0).random(n, np.float32)}},
        "receivers": [{"rows": [5]}],
    }
    for name, scenario in cases.items():
        count = 256 if name == "large3d" else 4096
        simulation = wavesim.Simulation(scenario, backend, set={"time.steps": 6 * count + 1})
        seconds = {count: math.inf, 1: math.inf}
        for at_once in 3 * (count, 1):
            start = time.perf_counter()
            for _ in range(count // at_once):
                simulation.step(at_once)
            backends.load(backend).fence()()
            seconds[at_once] = min(seconds[at_once], (time.perf_counter() - start) / count)
        more = f"{(seconds[1] - seconds[count]) * 1e6:+.1f} µs"
        yield name, more, f"a step takes {seconds[count] * 1e6:.1f} µs in one call"


def command(*arguments, tries=3, **environment):
    """The best of three has warm caches."""
    times = []
    for _ in range(tries):
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "wavesim", *arguments],
            check=True,
            capture_output=True,
            env=os.environ | environment,
        )
        times.append(time.perf_counter() - start)
    return f"{min(times):.2f} s"


def saved(scenario, folder):
    np.save(folder / "vp.npy", scenario["medium"]["vp"].pop("data"))
    scenario["medium"]["vp"]["file"] = "vp.npy"
    del scenario["initial"]
    (folder / "case.toml").write_text(tomli_w.dumps(scenario))
    return str(folder / "case.toml")


def commands(backend):
    yield "--help", command("--help"), ""
    with tempfile.TemporaryDirectory() as name:
        folder, line, cube = Path(name), scenario_for("line2d"), scenario_for("large3d")
        options = "-o", str(folder / "run"), "--overwrite", "--no-plot", "--backend", backend
        line["time"]["steps"], line["snapshots"] = 5001, [{"every_steps": 100, "start": 0.05}]
        line["receivers"][0]["every_steps"] = 1
        yield "line2d", command("run", saved(line, folder), *options), "5,001 steps, 50 snapshots"
        cube["time"]["steps"], cube["shots"] = 1, {"count": 2}  # so that no checkpoint is kept
        yield "large3d", command("run", saved(cube, folder), *options), "set-up, and one step"


def whole_command(backend):
    """The first time has empty caches for kernels and for matplotlib's fonts."""
    with tempfile.TemporaryDirectory() as name:
        scenario = EXAMPLES / "salt_dome.toml"
        run = "run", str(scenario), "-o", name + "/run", "--overwrite", "--backend", backend
        caches = {
            key: f"{name}/{key}" for key in ("CUPY_CACHE_DIR", "CUDA_CACHE_PATH", "MPLCONFIGDIR")
        }
        yield "salt_dome", command(*run, tries=1, **caches), "the first time"
        yield "salt_dome", command(*run, **caches), "with figures"
        yield "salt_dome", command(*run, "--no-plot", **caches), "without"


def peak_memory(*arguments):
    """In MB. It goes through a small process, since a child's count starts from its parent's."""
    script = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 // 10**6)"
    )
    return int(subprocess.check_output([sys.executable, "-c", script, *arguments]))


def memory(backend):
    import cupy

    pool = cupy.get_default_memory_pool()
    for name in "survey2d", "large3d", "elastic3d":
        scenario, cells = scenario_for(name), GRIDS["cuda"][name].cells
        scenario["time"]["steps"] = 8
        foreseen = make_plan(scenario, backend).memory
        pool.free_all_blocks()
        stepping(scenario, backend, in_folder=False)
        used = pool.total_bytes()  # a pool gives nothing back by itself
        ratio = (foreseen.device + foreseen.transfer) / used
        per_cell = (used - foreseen.transfer) / cells
        yield name, f"{per_cell:.2f} B/cell", f"check predicts {ratio:.1%} of what was taken"

    with tempfile.TemporaryDirectory() as name:
        line = scenario_for("line2d") | {"snapshots": [{"every_steps": 2000}]}
        options = (
            saved(line, Path(name)),
            "-o",
            name + "/run",
            "--overwrite",
            "--no-plot",
            "--quiet",
        )
        for steps in 20_000, 400_000:
            arguments = "-m", "wavesim", "run", *options, "--set", f"time.steps={steps}"
            yield (
                "line2d",
                f"{peak_memory(sys.executable, *arguments)} MB",
                f"on the host, {steps:,} steps",
            )


def survey_of(name, shots, steps):
    scenario = scenario_for(name) | {"shots": {"count": shots, "shift": {"x": 1.0}}}
    scenario["time"]["steps"] = steps
    return scenario | {"maps": [{"kind": "peak", "stride": 4}]}


def shots(backend):
    """The memory of survey2d with more shots."""
    for count in 100, 1000:
        with tempfile.TemporaryDirectory() as name:
            path = saved(survey_of("survey2d", count, 40), Path(name))
            run = "run", path, "-o", name + "/run", "--no-plot", "--quiet", "--backend", backend
            yield (
                f"{count} shots",
                f"{peak_memory(sys.executable, '-m', 'wavesim', *run)} MB",
                "on the host",
            )
            if backend == "cuda":
                import cupy

                cupy.get_default_memory_pool().free_all_blocks()
                stepping(path, backend)
                taken = cupy.get_default_memory_pool().total_bytes()
                yield f"{count} shots", f"{taken / 1e6:.0f} MB", "on the device"


def ranks(backend):
    """Whole commands with one thread a rank, the best of two. GPU ranks may share a card."""
    if not LAUNCHER:
        return
    with tempfile.TemporaryDirectory() as name:
        survey = survey_of("line2d", 16 if backend == "cpu" else 210, 5000)
        run = "run", saved(survey, Path(name)), "--overwrite", "--no-plot", "--backend", backend
        seconds = {1: math.inf, 2: math.inf}
        for count in 1, 2, 1, 2:
            start = time.perf_counter()
            subprocess.run(
                [
                    LAUNCHER,
                    "-n",
                    str(count),
                    sys.executable,
                    "-m",
                    "wavesim",
                    *run,
                    "-o",
                    str(count),
                ],
                cwd=name,
                env=os.environ | {"OMP_NUM_THREADS": "1"},
                check=True,
                capture_output=True,
            )
            seconds[count] = min(seconds[count], time.perf_counter() - start)
        same = filecmp.cmp(*(Path(name, folder, "result.h5") for folder in "12"), shallow=False)
    remark = (
        f"{seconds[2]:.1f} s against {seconds[1]:.1f} s; {'equal' if same else 'UNEQUAL'} files"
    )
    yield "two over one", f"{seconds[1] / seconds[2]:.2f}×", remark


_ON_BOTH = surfaces, room, materials, fault, host_memory, python_steps, shots, ranks
CASES = {
    "cuda": {
        case.__name__: case
        for case in (
            snapshots,
            checkpoints,
            peak_map,
            many_points,
            commands,
            whole_command,
            memory,
            *_ON_BOTH,
        )
    },
    "cpu": {case.__name__: case for case in (*_ON_BOTH, planning)},
}
