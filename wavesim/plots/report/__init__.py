"""report.html: one file that shows a run, and fetches nothing."""

import html
import json
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from string import Template

import tomli_w
from PIL import Image

from wavesim.plots.report import player
from wavesim.plots.report.log import Log
from wavesim.plots.series import Series, counts_steps
from wavesim.quantities import plural, quantity
from wavesim.store import durable
from wavesim.store.folder import RunFolder
from wavesim.store.result import Result
from wavesim.version import __version__


class Markup(str):
    """Text that is HTML already. All other text is escaped."""


@dataclass(frozen=True)
class Plate:
    name: str
    markup: Markup

    @classmethod
    def of(cls, name: str, caption: str, picture: Image.Image) -> "Plate":
        width, height = (str(round(side / 1.3)) for side in picture.size)
        image = _tag("img", src=player.embedded(picture), alt=caption, width=width, height=height)
        words = _tag("figcaption", caption[0].upper() + caption[1:], _tag("code", f"{name}.png"))
        return cls(name, _tag("figure", image, words))


def write(
    result: Result, folder: RunFolder, plates: Sequence[Plate], scales: Mapping[Series, float]
) -> None:
    """`scales` has the snapshots for the player, with the limits of their colours."""
    log, clips = Log.read(folder.log), player.clips(scales)
    setups = [plate.markup for plate in plates if plate.name.startswith("setup_")]
    figures = [plate.markup for plate in plates if plate.markup not in setups]
    parts = {
        "name": folder.path.resolve().name,
        "summary": _table(_summary(result, folder).items()),
        "warnings": _warnings(log),
        "setup": _joined(setups),
        "facts": _table(log.facts if log else []),
        "figures": _joined(figures) or _tag("p", "Nothing has been written yet."),
        "scenario": tomli_w.dumps(result.scenario),
        "footer": f"Drawn by wavesim {__version__} on {time.strftime('%Y-%m-%d at %H:%M %Z')}.",
        "clips": Markup(json.dumps(clips).replace("<", r"\u003c")),  # no name can end the script
        "style": Markup(_resource("report.css")),
        "script": Markup(_resource("player.js")),
    }
    page = Template(_resource("page.html")).substitute({k: _safe(v) for k, v in parts.items()})
    folder.path.mkdir(exist_ok=True)
    try:
        # A path that is not UTF-8 has lone surrogates.
        durable.write_text(folder.report, page.encode(errors="replace").decode())
    finally:
        durable.discard(folder.report)


def _summary(result: Result, folder: RunFolder) -> dict[str, str]:
    done, steps, speed = result.steps_done, result.steps, result.timing
    rows = {"state": "complete"}
    if not result.complete:
        state = "running" if folder.is_running() else "stopped"
        rows["state"] = (
            f"{state} after {done.clip(0).sum():,} of {plural(steps * len(done), 'step')}"
        )
    rows["time"] = plural(steps, "step")
    if not counts_steps(result):
        rows["time"] += f" of {quantity(result.dt, 's')}, to {quantity(steps * result.dt, 's')}"
    if len(done) > 1:
        rows["shots"] = f"{(done == steps).sum():,} of {len(done):,} finished"
    if speed:
        rows["speed"] = (
            f"{speed['gigacells_per_second']:.3g} Gcell/s: {plural(speed['steps'], 'step')} in "
            f"{speed['seconds']:.3g} s"
        )
        rows["device"] = f"{speed['backend']} on {speed['device']}"
    return rows


def _warnings(log: Log | None) -> Markup:
    if log is None:
        return _tag("p", "Not known: there is no run.log beside this result.")
    return (
        _tag("ul", *(_tag("li", each) for each in log.warnings))
        if log.warnings
        else _tag("p", "None.")
    )


def _table(rows: Iterable[tuple[str, str]]) -> Markup:
    return _joined(_tag("tr", _tag("th", label), _tag("td", text)) for label, text in rows)


def _tag(name: str, /, *content: str, **attributes: str) -> Markup:
    opening = " ".join(
        [name, *(f'{key}="{html.escape(text)}"' for key, text in attributes.items())]
    )
    return Markup(f"<{opening}>" + (f"{_joined(content)}</{name}>" if content else ""))


def _joined(parts: Iterable[str]) -> Markup:
    return Markup("".join(map(_safe, parts)))


def _safe(text: str) -> str:
    return text if isinstance(text, Markup) else html.escape(text)


def _resource(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text("utf-8")
