"""The figures of `Result.plot`, which a notebook shows and a script can change or save."""

import base64
import io
from functools import partial
from html import escape

from matplotlib.figure import Figure

from wavesim.errors import ScenarioError
from wavesim.plots import _check_options, _figures, _frames, colours, style
from wavesim.plots.series import find_series
from wavesim.store.result import Result

_OUTPUTS = "snapshots", "traces", "maps"
_PIXELS_PER_INCH = 80  # on the page


class Figures(list[Figure]):
    """matplotlib's figures. A notebook shows them all if this is the last value in a cell."""

    def _repr_html_(self) -> str:
        return "".join(
            f'<div><img src="data:image/png;base64,{base64.b64encode(_png(figure)).decode()}" '
            f'alt="{escape(str(figure.get_label()))}" style="max-width: 100%" '
            f'width="{round(figure.get_figwidth() * _PIXELS_PER_INCH)}"></div>'
            for figure in self
        )


def draw(
    result: Result,
    kind: str | None,
    name: str | None,
    field: str | None,
    shot: int | None,
    time: float | None,
    gain: float,
) -> Figures:
    """Draw the figures that `wavesim plot` saves, without pyplot and so without a back end."""
    _check_options(result, time, field, shot, None, gain)
    _check_selection(result, kind, name, time)
    kinds = ["snapshots"] if time is not None else [k for k in _OUTPUTS if kind in (None, k)]
    found = [s for k in kinds for s in find_series(result, k, name, field, shot, gain)]
    limits = {s: colours.snapshot_limit(s) for s in found if s.kind == "snapshots"}
    drawings = _figures(result, shot or 0, found, limits) if time is None else _frames(limits, time)
    with_setup = kind == "setup" or (kind, name, field) == (None, None, None)
    figures = Figures()
    with style.context():
        for label, _, make in drawings:
            if with_setup or not label.startswith("setup_"):
                figures.append(_finish(make(), label))
    if not figures:
        given = {"kind": kind, "name": name, "field": field, "shot": shot, "time": time}
        asked = ", ".join(f"{key}={value!r}" for key, value in given.items() if value is not None)
        yet = "" if result.complete else " yet"
        raise ScenarioError(f"plot({asked}): the run has nothing of that to draw{yet}")
    return figures


def _check_selection(
    result: Result, kind: str | None, name: str | None, time: float | None
) -> None:
    if kind not in (None, "setup", *_OUTPUTS):
        raise ScenarioError(f"kind: {kind!r} is not one of setup, {', '.join(_OUTPUTS)}")
    if time is not None and kind not in (None, "snapshots"):
        raise ScenarioError(f"time picks a frame of the snapshots; leave it out for the {kind}")
    names = sorted({output for k in _OUTPUTS for output in getattr(result, k)})
    if name is not None and name not in names:
        raise ScenarioError(f"name: the run has no output {name!r}, only {', '.join(names)}")


def _finish(figure: Figure, label: str) -> Figure:
    figure.set_label(label)
    figure.draw_without_rendering()  # this makes the ticks, while wavesim's settings still apply
    # IPython can show a figure by itself only after pyplot has been used.
    figure._repr_png_ = partial(_png, figure)  # type: ignore[attr-defined]
    return figure


def _png(figure: Figure) -> bytes:
    with style.context(), io.BytesIO() as file:
        figure.savefig(file, format="png", dpi=style.DPI)
        return file.getvalue()
