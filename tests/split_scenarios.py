"""Seeded scenarios that mix every feature, on grids so small that all of it straddles the slabs.

As a program under mpiexec, it runs some of them on all ranks: FOLDER BACKEND CASE...
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from random_geometry import random_geometry
from support import random_medium, resume, run

import wavesim
from wavesim.distributed import DistributedArray

STOP, STEPS = 37, 90
MEDIA = "scalar", "acoustic", "elastic", "lossy elastic", "nonlinear acoustic", "tilted elastic"
MEDIA += "lossy acoustic", "vti acoustic", "tilted acoustic", "vti elastic", "nonlinear elastic"


def gridded(seed, axes, rng):
    """A rough model from arrays, which are resampled for every third seed."""
    *options, equation = MEDIA[seed % len(MEDIA)].split()
    shape = {a: int(rng.integers(14, 24)) for a in axes} | {"z": int(rng.integers(50, 60))}
    medium = random_medium(equation, shape, "lossy" in options, seed)
    for reference in (r for r in medium.values() if isinstance(r, dict) and seed % 3 == 0):
        reference["spacing"] = 13.0
    if {"tilted", "vti"} & {*options}:
        medium |= {"epsilon": {"value": 0.2, "gradient": {"x": 1e-4, "z": 1e-4}}, "delta": 0.1}
    if "tilted" in options:
        medium["tilt"] = {"data": rng.uniform(-40, 40, [*shape.values()]), "axes": [*shape]}
    medium |= {"b_over_a": 5.0} if "nonlinear" in options else {}
    boundary = {"absorbing_cells": int(rng.choice([4, 7, 30 if len(axes) == 2 else 5]))}
    for a in axes:
        sides = rng.choice(["absorbing", "absorbing", "free", "rigid"], 2).tolist()
        sides = ["periodic"] * 2 if rng.random() < 0.2 else sides
        boundary |= {f"{a}_min": sides[0], f"{a}_max": sides[1]}
    boundary |= {"layer": "pml"} if rng.random() < 0.5 else {}
    order = int(rng.choice([2, 4, 8, 8, 12]))
    return {"grid": {"shape": shape, "spacing": 10.0, "order": order}} | {
        "medium": medium,
        "boundary": boundary,
    }


def with_survey(model, seed, rng):
    """Even seeds start from noise. The others have their time dispersion removed."""
    shape, equation = model["grid"]["shape"], model["medium"]["equation"]
    axes, is_noisy = list(shape), seed % 2 == 0
    spacing = model["grid"]["spacing"]
    ends = [(shape[a] - 2) * (spacing[a] if isinstance(spacing, dict) else spacing) for a in axes]
    wavelet = {"kind": "ricker", "frequency": 25.0, "delay": 0.02}

    def points(count):
        return {"points": {"data": rng.uniform(0, ends, (count, len(axes))), "axes": axes}}

    many = 2 if "regions" in model["medium"] else 40  # whose weights in 3D are separable
    fields = {"scalar": ["p"], "acoustic": ["p", "vz", "div"]}.get(equation, ["p", "vz", "sxz"])
    window = {"z": sorted(rng.uniform(0, ends[axes.index("z")], 2) + np.array([0, 10.0]))}
    window["z"][1] += 10
    scenario = model | {
        "time": {"steps": STEPS},
        "shots": {"count": 2, "shift": {"x": 3.0}},
        "sources": [points(many) | {"wavelet": wavelet}],
        "receivers": [points(many) | {"fields": fields}],
        "snapshots": [
            {"every_steps": 29, "fields": fields},
            {"name": "part", "every_steps": 40, "stride": 3, "window": window, "shots": [1]},
        ],
        "maps": [
            {"kind": "peak"},
            {"kind": "spectrum", "frequencies": [10.0, 25.0], "stride": 2, "fields": fields[-1:]},
            {"kind": "rms", "window": window},
        ],
        "checkpoint": {"every_steps": 30},
    }
    if "regions" in model["medium"]:  # which may seal the sources off from the other receivers
        sources, receivers = (scenario[key][0]["points"] for key in ("sources", "receivers"))
        receivers["data"] = np.vstack([receivers["data"], sources["data"][:1]])
    if equation != "scalar":
        moment = {"kind": "moment", "tensor": {"zz": 9.0}, "wavelet": wavelet}
        scenario["sources"].append(points(1) | moment)
        scenario["receivers"].append(points(1) | {"name": "motion", "fields": ["uz", "az"]})
    if is_noisy:
        names = ["p", *(["vz"] if equation != "scalar" else [])]
        noise = ({"data": rng.normal(0, 1e-3, [*shape.values()]), "axes": axes} for _ in names)
        scenario["initial"] = dict(zip(names, noise, strict=True))
        scenario["maps"] += [{"kind": "intensity"}] * (equation != "scalar" and seed % 4 == 0)
    elif "b_over_a" not in model["medium"]:
        scenario["time"]["dispersion_correction"] = True
    return scenario


def scenario_of(case):
    """A case is such as "arrays-zx-3" or "regions-zyx-5001". Points in voids are drawn again."""
    kind, axes, seed = case.split("-")
    rng = np.random.default_rng(seed := int(seed))
    if kind == "regions":
        model = random_geometry(seed, axes, (49, 58) if len(axes) == 2 else (17, 20))
        model["boundary"]["absorbing_cells"] = 4
        model["grid"]["order"] = min(model["grid"]["order"], 8)
        model["grid"]["shape"]["z"] = max(model["grid"]["shape"]["z"], 33)
    else:
        model = gridded(seed, axes, rng)
    if kind == "aperture":
        model["boundary"] |= dict.fromkeys(("z_min", "z_max"), "absorbing")
        model["boundary"]["absorbing_cells"] = 9
    for attempt in range(2000, -1, -1):  # voids and rigid bodies may fill most of the grid
        scenario = with_survey(model, seed, rng)
        if kind == "aperture":
            scenario["shots"] = {"count": 2, "shift": {"z": 170.0}, "aperture": {"z": 90.0}}
            for table in *scenario["sources"], *scenario["receivers"]:
                table["points"]["data"][:, axes.index("z")] = rng.uniform(130, 160)
                table |= {"moves": True} if "fields" in table else {}
        try:
            wavesim.check(scenario, backend="cpu")
            return scenario
        except wavesim.ScenarioError as error:
            if "dispersion_correction" in str(error):
                seed += 1
            if not attempt:
                raise
    return None


def stopped_and_resumed(scenario, folder, backend, **options):
    """Return the checkpoints of the stop, by name."""
    run(scenario, folder, backend=backend, stop_after=STOP, **options)
    saved = {path.name: path.read_bytes() for path in folder.glob("checkpoints/*.ckpt")}
    resume(folder, scenario, backend=backend, mpi=options.get("mpi", False))
    return saved


def gather_only_masks():
    """Make it an error for a rank to gather the model's values."""
    gather = DistributedArray.__array__

    def checked(array, *arguments, **options):
        assert array.dtype.itemsize == 1, f"a whole array of {array.dtype} was gathered"
        return gather(array, *arguments, **options)

    DistributedArray.__array__ = checked


if __name__ == "__main__":
    from mpi4py import MPI

    warnings.simplefilter("ignore")
    gather_only_masks()
    parent, backend, *cases = sys.argv[1:]
    for case in cases:
        folder, split = Path(parent, case), {"run.split": MPI.COMM_WORLD.size}
        saved = stopped_and_resumed(scenario_of(case), folder, backend, mpi=True, set=split)
        for name, content in saved.items() if MPI.COMM_WORLD.rank == 0 else ():
            (folder / name).write_bytes(content)
