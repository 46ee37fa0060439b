"""Write report.html, a single self-contained page that shows a run."""

import json
import time
from collections.abc import Iterable, Mapping
from functools import partial
from html import escape
from importlib import resources
from string import Template

import tomli_w
from PIL import Image

from wavesim.plots.report import player, text
from wavesim.store import durable
from wavesim.store.folder import RunFolder
from wavesim.store.history import History
from wavesim.store.result import Result
from wavesim.version import __version__


def figure_html(name: str, caption: str, image: Image.Image) -> str:
    width, height = (round(side / 1.3) for side in image.size)
    name, caption = escape(name), escape(caption[0].upper() + caption[1:])
    return (
        f"<figure><figcaption>{caption}<code>{name}.png</code>"
        f'<label class="enlarge"><input id="{name}" type="checkbox"> Enlarge</label></figcaption>'
        f'<div class="picture"><label for="{name}"><img src="{player.data_url(image)}" '
        f'alt="{caption}" width="{width}" height="{height}"></label></div></figure>'
    )


def write(
    result: Result,
    folder: RunFolder,
    figures: Mapping[str, str],
    clips: list[player.Clip],
    missing: Iterable[str],
    reverberation: str,
) -> None:
    """Write the report, given each figure's HTML by name, and the player's clips.

    `missing` has a sentence for each output that has no figure. `reverberation` is the HTML
    of that section, if the run has one.
    """
    history, files = History(result, folder), resources.files(__name__)
    setup = [html for name, html in figures.items() if name.startswith("setup_")]
    # The summary gives the length, from the result. The plan's is that before any lengthening.
    plan = {label: words for label, words in history.plan.items() if label != "time"}
    shorten = partial(text.without_folders, result=result, run_folder=folder.path)
    messages = _items([f"Error: {shorten(history.error)}"] if history.error else [], "error")
    messages += _items((f"Warning: {shorten(words)}" for words in history.warnings), "warning")
    not_shown = _items(missing, "missing")
    page = Template(files.joinpath("page.html").read_text("utf-8")).substitute(
        name=escape(folder.path.resolve().name),
        description=escape(text.description(result)),
        summary=_table(text.summary(result, history)),
        messages=messages,
        setup="".join(setup),
        plan=_table(plan) if plan else "<p>No plan is stored with this result.</p>",
        scenario=escape(tomli_w.dumps(text.with_file_names(result.scenario))),
        reverberation=reverberation,
        hidden_without_clips="" if clips else "hidden",
        missing=not_shown and f"<p>These outputs are not shown:</p><ul>{not_shown}</ul>",
        figures="".join(html for html in figures.values() if html not in setup),
        footer=f"Drawn by wavesim {__version__} on {time.strftime('%Y-%m-%d at %H:%M %Z')}.",
        clips=json.dumps(clips).replace("<", r"\u003c"),  # so no name can end the script
        style=files.joinpath("report.css").read_text("utf-8"),
        script=files.joinpath("player.js").read_text("utf-8"),
    )
    folder.path.mkdir(exist_ok=True)
    try:
        # A path that is not UTF-8 has lone surrogates, which cannot be encoded.
        durable.write_text(folder.report, page.encode(errors="replace").decode())
    finally:
        durable.discard(folder.report)


def _items(sentences: Iterable[str], kind: str) -> str:
    return "".join(f'<li class="{kind}">{escape(sentence)}</li>' for sentence in sentences)


def _table(rows: Mapping[str, str]) -> str:
    cells = (f"<th>{escape(label)}</th><td>{escape(words)}</td>" for label, words in rows.items())
    return f"<table><tr>{'</tr><tr>'.join(cells)}</tr></table>"
