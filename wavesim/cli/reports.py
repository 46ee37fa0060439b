"""What `check`, `converge` and `info` print."""

import json
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wavesim import api
from wavesim.markup import text_table
from wavesim.quantities import plural, quantity
from wavesim.runner import checking, convergence
from wavesim.scenario import document
from wavesim.store import checkpoints
from wavesim.store.beams import Beam, find_beams
from wavesim.store.compressed import find_result
from wavesim.store.contents import describe_shape
from wavesim.store.folder import RunFolder
from wavesim.store.history import History


def print_table(rows: Mapping[str, str]) -> None:
    print(text_table(rows))


def print_plan(scenario: Path, backend: str, overrides: list[str], figure: Path | None) -> None:
    plan, checked = checking.check(document.obtain(scenario, overrides), backend)
    if figure:
        from wavesim.cli import figures  # matplotlib is slow to load

        figures.draw_plan(plan, figure)
    print_table(checked.summary | ({"set-up": f"drawn in {figure}"} if figure else {}))


def print_errors(
    scenario: Path, backend: str, overrides: list[str], shot: int, as_json: bool
) -> None:
    given = document.obtain(scenario, overrides)
    found = convergence.estimate_errors(given, backend, shot, lambda s: print(s, file=sys.stderr))
    if as_json:
        outputs = {path: estimate._asdict() for path, estimate in found.items()}
        return print(json.dumps({"shot": shot, "outputs": outputs}, indent=2))

    def percent(share: float) -> str:
        return f"{100 * share:.2g}%" if share < 0.995 else "over 100%"

    rows = {"output": "estimated error, as a relative L2 misfit"}
    for path, (error, worst, part, index) in found.items():
        if error is None or worst is None:
            rows[path] = "none, as it is zero or lies at a source"
        elif error > 1:
            rows[path] = "over 100%: the grid does not resolve it, or its true value is zero"
        else:
            of_part = f"; at worst {percent(worst)}, for {part} {index}"
            rows[path] = percent(error) + of_part * bool(part)
    return print_table(rows)


def print_run(path: Path, as_json: bool) -> None:
    summary, speed = _summary(find_result(path))
    if as_json:
        return print(json.dumps(summary, indent=2))
    done, steps, dt = summary["steps_done"], summary["steps"], summary["dt"]
    taken = sum(max(step, 0) for step in done)
    rows = {
        "state": summary["state"],
        **({"error": summary["error"]} if summary["error"] else {}),
        "progress": f"{taken:,} of {plural(steps * len(done), 'step')}; "
        f"{done.count(steps)} of {plural(len(done), 'shot')} finished",
        "time": f"{quantity(steps * dt, 's')} in steps of {quantity(dt, 's')}",
        **{name: describe_shape(**array) for name, array in summary["contents"].items()},
        **{f"beam in {path}": str(Beam(**beam)) for path, beam in summary["beams"].items()},
        "checkpoints": ", ".join(summary["checkpoints"]) or "none",
    }
    if speed:
        rows["speed"] = speed
    return print_table(rows)


def _summary(file: Path) -> tuple[dict[str, Any], str]:
    """Return what `info --json` prints, and the speed of the whole run in words."""
    result, folder = api.open(file), RunFolder(file.parent)
    is_own = file == folder.result  # an exported copy may lie in the folder of any run
    arrays = {f"medium/{name}": array for name, array in result.medium.items()}
    for kind in "traces", "snapshots", "maps":
        for name, fields in getattr(result, kind).items():
            arrays |= {f"{kind}/{name}/{field}": array for field, array in fields.items()}
    saved = (path.name for path in folder.checkpoints.glob("*.ckpt") if is_own)
    history = History(result, folder if is_own else None)
    return {
        "state": history.state,
        "error": history.error,
        "complete": result.complete,
        "steps": result.steps,
        "steps_done": result.steps_done.tolist(),
        "dt": result.dt,
        "contents": {
            name: {
                "dims": a.dims,
                "shape": a.shape,
                "nbytes": math.prod(a.shape) * a.dtype.itemsize,
            }
            for name, a in arrays.items()
        },
        "beams": {path: beam._asdict() for path, beam in find_beams(result).items()},
        "checkpoints": sorted(filter(checkpoints.NAME.fullmatch, saved)),
        "speed": result.timing,
    }, history.speed
