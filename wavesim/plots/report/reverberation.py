"""The report's table of reverberation times, for pressure traces in an enclosed fluid."""

import math
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

import numpy as np

from wavesim.arrays import along
from wavesim.filters import PASS_BAND
from wavesim.plots.series import Series, evenly_spaced
from wavesim.quantities import prefixed, quantity
from wavesim.store import decay
from wavesim.store.bandwidth import Bandwidth, bandwidth
from wavesim.store.decay import Decay
from wavesim.store.result import Result

_MOST_RECEIVERS = 8  # of a group
_FEWEST_SAMPLES = 32

_Row = dict[float, list[Decay | None]]  # T20 and T30, by the centre of the octave

_METHOD = (
    "The time for a decay of 60 dB in each octave, from a fit over 20 dB (T20) or 30 dB (T30) of "
    "the backward-integrated trace. A dash means that the run ends too soon, that the decay is too "
    "fast for the octave's filter or far from exponential, or that the trace lacks that octave."
)
_BENT = " An asterisk marks a decay curve that is not straight, as in a room with few modes."
_SAMPLED = (
    " The wavelet's own decay is part of these times, so they hold only if it is far shorter."
)
_NONE = (
    "No reverberation time can be given. That needs a whole octave that the wavelet has and the "
    "grid carries, and a run that lasts until it has decayed by about 40 dB."
)


def html(result: Result, found: Sequence[Series]) -> str:
    """Return the report's section, which is empty unless the run is of a room."""
    pressures = [s for s in found if (s.kind, s.field) == ("traces", "p")]
    if not (pressures and _is_enclosed_fluid(result)):
        return ""
    sources = result.scenario.get("sources", [])
    if math.isinf(end := max((_end(source) for source in sources), default=0)):
        return ""
    band = bandwidth(result)
    rows = {label: row for s in pressures for label, row in _rows(s, band, end)}
    if decays := [time for row in rows.values() for both in row.values() for time in both if time]:
        note = _METHOD + _BENT * any(time.is_bent for time in decays)
        note += _SAMPLED * any("kind" not in source["wavelet"] for source in sources)
        body = f'{_table(rows, decays)}<p class="note">{escape(note)}</p>'
    elif _has_walls(result):
        body = f'<p class="note">{_NONE}</p>'
    else:
        return ""
    return f'<section id="reverberation"><h2>Reverberation times</h2>{body}</section>'


def _is_enclosed_fluid(result: Result) -> bool:
    """Return whether there is no solid, and no fluid on any absorbing boundary."""
    if "vp" not in result.medium or result.scenario["medium"]["equation"] == "elastic":
        return False
    vp, boundary = result.medium["vp"], result.scenario.get("boundary", {})
    return not any(
        boundary.get(f"{axis}_{side}", boundary.get("default", "absorbing")) == "absorbing"
        and np.isfinite(vp[along(number, node)]).any()
        for number, axis in enumerate(vp.dims)
        for side, node in (("min", 0), ("max", -1))
    )


def _has_walls(result: Result) -> bool:
    sides = result.scenario.get("boundary", {}).values()
    return "wall" in result.medium or any(isinstance(side, dict) for side in sides)


def _end(source: dict[str, Any]) -> float:
    """Return the time at which a source falls silent. A sampled wavelet's length is not stored."""
    wavelet, delays = source.get("wavelet"), source.get("delays", [0])
    if not wavelet or not isinstance(delays, list):  # nor are reversed traces, or arrays of delays
        return math.inf
    match wavelet.get("kind"):
        case "sine":
            length = math.inf
        case "chirp":
            length = wavelet["duration"]
        case None:
            length = 0
        case _:
            length = wavelet.get("cycles", 1) / wavelet["frequency"]
    return float(wavelet.get("delay", 0) + max(delays) + length)


def _rows(series: Series, band: Bandwidth, source_end: float) -> Iterator[tuple[str, _Row]]:
    if (count := len(series.times)) < _FEWEST_SAMPLES:
        return
    interval = float(series.times[1] - series.times[0])
    highest = min(band.highest, PASS_BAND / (2 * interval))
    at = {axis: series.coords[axis][series.shot] for axis in "xyz" if axis in series.coords}
    receivers = int(np.isfinite(next(iter(at.values()))).sum())
    for k in evenly_spaced(receivers, _MOST_RECEIVERS):
        if np.isfinite(trace := series.read(slice(count), k).astype(float)).all():
            place = ", ".join(f"{axis} = {quantity(x[k], 'm', 3)}" for axis, x in at.items())
            label = f"{series.title}, receiver {k}".removeprefix(", ")
            row = {
                centre: decay.reverberation_times(trace, interval, centre, source_end)
                for centre in decay.octaves(trace, interval, band.lowest_mode, highest)
            }
            yield f"{label} at {place}", row


def _table(rows: dict[str, _Row], decays: list[Decay]) -> str:
    centres = sorted({centre for row in rows.values() for centre in row})
    longest = max(time.seconds for time in decays)
    size, unit = prefixed(10 * longest, "s")  # so that a room's times are in seconds
    decimals = max(2 - math.floor(math.log10(longest / size)), 0)

    def cell(time: Decay | None) -> str:
        if not time:
            return "<td>&ndash;</td>"
        return f"<td>{time.seconds / size:.{decimals}f}{'*' * time.is_bent}</td>"

    heads = "".join(f"<th>{quantity(decay.nominal(centre), 'Hz')}</th>" for centre in centres)
    lines = [f'<tr><td colspan="2"></td>{heads}</tr>']
    for label, row in rows.items():
        for k, decibels in enumerate(decay.RANGES):
            name = f'<th rowspan="{len(decay.RANGES)}">{escape(label)}</th>' * (k == 0)
            cells = "".join(cell(row[centre][k] if centre in row else None) for centre in centres)
            lines.append(f"<tr>{name}<th>T{decibels} ({unit})</th>{cells}</tr>")
    return f'<div class="picture"><table>{"".join(lines)}</table></div>'
