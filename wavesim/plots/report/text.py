"""What the report says about a run. A report is sent to others, so it names no folder."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from wavesim.plots.series import has_seconds
from wavesim.quantities import plural, quantity
from wavesim.store.beams import find_beams
from wavesim.store.history import History
from wavesim.store.result import Result


def description(result: Result) -> str:
    """Say in a sentence or two what was simulated."""
    tables = result.scenario
    if operator := tables.get("operator"):
        files = ", ".join(dict.fromkeys(path.name for path in _files(operator)))
        sentence = f'A matrix system in the form "{operator["form"]}"'
        sentence += f", read from {files}" if files else ""
        driven = [tables.get("input", {})]
    else:
        coords = list(next(iter(result.medium.values())).coords.values())[::-1]
        nodes = " × ".join(f"{len(values):,}" for values in coords)
        sides = " × ".join(quantity(float(np.ptp(values)), "m") for values in coords)
        equation = tables["medium"]["equation"]
        sentence = f"The {equation} wave equation in {len(coords)}D, on {nodes} nodes over {sides}"
        driven = tables.get("sources", [])
    wavelets = list(dict.fromkeys(_wavelet(t["wavelet"]) for t in driven if "wavelet" in t))
    if len(wavelets) > 3:
        wavelets[2:] = [f"and {len(wavelets) - 2:,} others"]
    label = "Wavelets" if wavelets[1:] else "Wavelet"
    return f"{sentence}. {label}: {', '.join(wavelets)}." if wavelets else f"{sentence}."


def summary(result: Result, history: History) -> dict[str, str]:
    done, steps, state = result.steps_done, result.steps, history.state
    progress = f"{done.clip(0).sum():,} of {plural(steps * len(done), 'step')}"
    states = {
        "complete": "complete",
        "failed": f"failed, with {progress} saved",
        "running": f"running when this was drawn, after {progress}",
        "stopped": f"{'stopped' if history.is_known else 'unfinished'} after {progress}",
    }
    rows = {"state": states[state], "time": plural(steps, "step")}
    if has_seconds(result):
        rows["time"] += f" of {quantity(result.dt, 's')}, to {quantity(steps * result.dt, 's')}"
    if len(done) > 1:
        rows["shots"] = f"{(done == steps).sum():,} of {len(done):,} finished"
    if speed := history.speed:
        rows["speed"] = speed
    if not history.warnings:
        rows["warnings"] = "none" if history.is_known else "not known"
    return rows | {f"beam in {path}": str(beam) for path, beam in find_beams(result).items()}


def with_file_names(value: Any, key: str = "") -> Any:
    """Return a copy of a scenario in which each file has only its name."""
    if isinstance(value, dict):
        return {name: with_file_names(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [with_file_names(inner) for inner in value]
    return Path(value).name if key == "file" else value


def without_folders(message: str, result: Result, run_folder: Path) -> str:
    """Shorten the absolute paths in a message to their file names.

    Only the folders of the run and of its inputs are recognised if their names have spaces.
    """
    known = {run_folder.absolute(), run_folder.resolve()}
    known |= {path.parent for path in _files(result.scenario)}
    longest_first = sorted(map(str, known), key=len, reverse=True)
    folders = "|".join([*map(re.escape, longest_first), ""])
    # A path starts a word, or follows a quote or a bracket. The slash in "m/s" does not.
    return re.sub(rf"""(?<![^\s'"(])(?:{folders})(?:/[^/\s'"]+)*/(?=\S)""", "", message)


def _wavelet(table: dict[str, Any]) -> str:
    kind = table.get("kind", "sampled").replace("_", " ")
    kind = kind.capitalize() if kind in ("ricker", "gaussian") else kind
    frequencies = table.get("frequencies", [table["frequency"]] if "frequency" in table else [])
    return f"{' to '.join(quantity(value, 'Hz') for value in frequencies)} {kind}".strip()


def _files(value: Any) -> Iterator[Path]:
    """Yield the files that a scenario, or a part of one, names."""
    if isinstance(value, dict) and "file" in value:
        yield Path(value["file"])
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _files(inner)
