"""Writes a reduced model as an ordinary matrix scenario, with its arrays beside it."""

import csv
import math
import shutil
import tomllib
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.physics.wavelets import Sampled
from wavesim.quantities import size
from wavesim.reduction.realisation import Model
from wavesim.reduction.streaming import StreamingBasis
from wavesim.reduction.target import Input, Receivers, Target
from wavesim.scenario.document import Document
from wavesim.store import durable

SCENARIO, BASIS, _MODEL = "scenario.toml", "basis.npy", "model.npz"
_HEADING = """\
# A reduced model of rank {rank}, from wavesim reduce. Change the wavelets under [input] at will,
# within the limits under [operator.trained]. The medium and the places of the sources are fixed.

"""


def check_vacant(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise ScenarioError(f"{folder} is a file; give -o a folder")
    if (folder / SCENARIO).exists() and not _holds_a_reduced_model(folder):
        raise ScenarioError(
            f"{folder / SCENARIO} would be overwritten, and reduce did not make it; "
            "choose another folder with -o"
        )
    if not overwrite and folder.exists() and (other := next(folder.iterdir(), None)):
        raise ScenarioError(
            f"{folder} holds files, such as {other.name}; choose another folder with -o, "
            "or add --overwrite"
        )


def write_arrays(
    folder: Path, target: Target, model: Model, bases: Mapping[str, StreamingBasis]
) -> Document:
    """Write all but the scenario file, and return its contents."""
    dtype, rows = target.plan.program.layout.dtype, len(bases) * math.prod(target.box.shape)
    if (needed := rows * model.rank * dtype.itemsize) > (free := shutil.disk_usage(folder).free):
        raise ScenarioError(
            f"{folder}: the basis takes {size(needed)} of disk, and {size(free)} is free; "
            "give the snapshots a stride or a window, or use another disk"
        )
    with (folder / BASIS).open("wb") as file, ThreadPoolExecutor(1) as thread:
        header = {"descr": dtype.str, "fortran_order": False, "shape": (rows, model.rank)}
        written: Future[Any] = thread.submit(np.lib.format.write_array_header_1_0, file, header)
        for name, basis in bases.items():
            for part in basis.combined(model.outputs[name]):
                written.result()  # the part before, which was written while this one was computed
                written = thread.submit(file.write, part.astype(dtype, copy=False).data)
        written.result()
    arrays = {"A": model.A, "B": model.B}
    scenario = {
        "run": {"precision": dtype.name},
        "operator": _operator(target),
        "input": {"wavelet": [_wavelet(k, given, arrays) for k, given in enumerate(target.inputs)]},
        "time": {"duration": float(f"{target.duration:.12g}")},
        "receivers": [
            _receivers(folder, number, own, model, arrays)
            for number, own in enumerate(target.receivers.values())
        ],
        "snapshots": [
            target.area_table(area, of_box=True) | _frame_times(steps, target)
            for area, steps in target.snapshots
        ],
        "maps": [
            target.area_table(request, of_box=True)
            | table.model_dump(include={"kind", "frequencies", "start", "stop"}, exclude_none=True)
            for request, table in target.maps
        ],
    }
    if len(target.inputs) == 1:
        scenario["input"] = {"wavelet": scenario["input"]["wavelet"][0]}  # type: ignore[index]
    np.savez(folder / _MODEL, **arrays)  # type: ignore[arg-type]
    return {key: table for key, table in scenario.items() if table}


def write_scenario(folder: Path, scenario: Document, rank: int) -> None:
    (folder / SCENARIO).write_text(_HEADING.format(rank=rank) + tomli_w.dumps(scenario), "utf-8")


def move(draft: Path, folder: Path) -> None:
    """The scenario goes first and comes last, so that it never names another model's arrays."""
    (folder / SCENARIO).unlink(missing_ok=True)
    for path in sorted(draft.iterdir(), key=lambda path: path.name == SCENARIO):
        path.replace(durable.partial(folder / path.name))
        durable.commit(folder / path.name)


def _holds_a_reduced_model(folder: Path) -> bool:
    """A run of a reduced model has a copy of its scenario too."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        operator = tomllib.loads((folder / SCENARIO).read_text("utf-8"))["operator"]
        return "trained" in operator and operator["basis"] == {"file": BASIS}
    return False


def _operator(target: Target) -> Document:
    box, contents = target.box, target.plan.contents
    axes = list(zip(target.axes, box.window, box.shape, strict=True))[::-1]
    units = {name: target.plan.program.scheme.observables[name].unit for name in box.fields}
    for name, own in target.receivers.items():
        units |= {f: contents[f"traces/{name}/{f}"].units for f in own.table.fields or ()}
    return {
        "form": "step",
        "A": {"file": _MODEL, "key": "A"},
        "B": {"file": _MODEL, "key": "B"},
        "basis": {"file": BASIS},
        "fields": list(box.fields),
        "units": units,
        "axes": [axis.name for axis in target.axes],
        "shape": {axis.name: count for axis, _, count in axes},
        "spacing": {axis.name: float(axis.spacing * nodes.step) for axis, nodes, _ in axes},
        "origin": {axis.name: float(axis.coordinates[nodes.start]) for axis, nodes, _ in axes},
        "trained": {
            "dt": target.dt,
            "duration": float(f"{target.duration:.12g}"),
            "top_frequency": target.pulse.top,
            "most_above": target.most_above,
            "wavelength": target.wavelength,
        },
    }


def _wavelet(number: int, given: Input, arrays: dict[str, Array]) -> Document:
    """A delay that follows from the frequency is left out, so that it follows a new one too."""
    if isinstance(given.wavelet, Sampled):
        arrays[key := f"wavelet{number}"] = given.wavelet.samples.ravel()
        samples = {"file": _MODEL, "key": key, "dt": float(given.wavelet.interval)}
        return samples | {"amplitude": given.amplitude, "delay": given.delay}
    table = given.table.model_dump(exclude_unset=True)
    return table | ({} if given.delay == given.table.delay else {"delay": given.delay})


def _receivers(
    folder: Path, number: int, own: Receivers, model: Model, arrays: dict[str, Array]
) -> Document:
    name, fields, labels = own.table.name, own.table.fields or [], f"receivers{number}.txt"
    arrays[key := f"C{number}"] = np.vstack([model.outputs[name, field] for field in fields])
    columns = (np.strings.decode(c) if c.dtype.kind == "S" else c for c in own.columns.values())
    with (folder / labels).open("w", encoding="utf-8", newline="") as file:
        rows = zip(*(column.tolist() for column in columns), strict=True)
        csv.writer(file).writerows([list(own.columns), *rows])
    table = {"name": name, "fields": fields, "every_steps": own.every_steps}
    return table | {"C": {"file": _MODEL, "key": key}, "labels": {"file": labels}}


def _frame_times(steps: Array, target: Target) -> dict[str, Any]:
    times, gaps = [float(f"{step * target.dt:.12g}") for step in steps], np.unique(np.diff(steps))
    if len(gaps) != 1 or len(steps) < 4:
        return {"times": times}
    start = {"start": times[0]} if steps[0] else {}
    stop = {"stop": times[-1]} if steps[-1] + gaps[0] <= target.steps else {}
    return {"every": float(f"{gaps[0] * target.dt:.12g}")} | start | stop
