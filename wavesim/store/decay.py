"""Reverberation times of a signal in an octave, by Schroeder's backward integration (ISO 3382)."""

import math
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array

RANGES = 20, 30  # in decibels, for T20 and T30
HALF_OCTAVE = 10**0.15  # in the base-ten system of IEC 61260

_HEADROOM = 5  # decibels of the decay that come before the range
_MARGIN = 10  # decibels by which the energy after the end must lie below the range
_LAST = 0.1  # the share of the signal from which that energy is estimated
_FILTER_ORDER = 4  # of each flank
_LEAST_BT = 4  # bandwidth times reverberation time; it would be 16 with a forward filter
_BENT, _NO_LINE = 0.01, 0.1  # values of 1 - r² for the fit
_OUTSIDE = 1e-4  # the share of the energy on each side of a signal's band
_NOMINAL = 1, 1.25, 1.6, 2, 2.5, 3.15, 4, 5, 6.3, 8


class Decay(NamedTuple):
    seconds: float  # for 60 dB
    is_bent: bool  # whether the curve is far enough from a line for the time to be doubtful


def octaves(signal: Array, interval: float, lowest_mode: float, highest: float) -> list[float]:
    """Return the centres of the octaves that lie wholly in the signal's band, up to `highest`.

    An octave must reach `lowest_mode`. Well below that a room only fills and empties.
    """
    fade = np.hanning(2 * len(signal))[len(signal) :]
    frequency = np.fft.rfftfreq(2 * len(signal), interval)
    power = np.abs(np.fft.rfft(signal * fade, 2 * len(signal))) ** 2
    power[frequency < max(lowest_mode / HALF_OCTAVE**2, frequency[2])] = 0
    if not power.sum() > 0:
        return []
    shares = np.cumsum(power) / power.sum()
    low, high = frequency[np.searchsorted(shares, [_OUTSIDE, 1 - _OUTSIDE])]
    first = math.ceil(math.log10(low * HALF_OCTAVE / 1000) / 0.3)
    last = math.floor(math.log10(min(high, highest) / HALF_OCTAVE / 1000) / 0.3)
    return [1000 * 10 ** (0.3 * k) for k in range(first, last + 1)]


def nominal(centre: float) -> float:
    """Return the frequency by which an octave is known, such as 63 Hz for 63.096 Hz."""
    decade, third = divmod(round(10 * math.log10(centre)), 10)
    return float(_NOMINAL[third] * 10.0**decade)


def reverberation_times(
    signal: Array, interval: float, centre: float, source_end: float = 0.0
) -> list[Decay | None]:
    """Return T20 and T30, or None where the signal cannot tell. No fit starts before `source_end`.

    The filter runs backward in time, so that it rings before each arrival and not in the decay.
    """
    from scipy.signal import butter, sosfilt, sosfilt_zi  # which is slow to load

    edges = centre / HALF_OCTAVE, centre * HALF_OCTAVE
    bandwidth = edges[1] - edges[0]
    lead = math.ceil(_LEAST_BT / (bandwidth * interval))  # room for that ringing
    sections = butter(_FILTER_ORDER, edges, "bandpass", fs=1 / interval, output="sos")
    backward = np.pad(signal[::-1], (0, lead))
    filtered = sosfilt(sections, backward, zi=sosfilt_zi(sections) * backward[0])[0][::-1]
    first = lead + math.ceil(source_end / interval)
    found = (_fit(filtered, interval, centre, max(first, 0), decibels) for decibels in RANGES)
    return [decay if decay and decay.seconds * bandwidth > _LEAST_BT else None for decay in found]


def _fit(
    filtered: Array, interval: float, centre: float, first: int, decibels: int
) -> Decay | None:
    """Fit a line to the decay curve, and again with the energy that the line puts after the end."""
    power, last = filtered**2, math.ceil(_LAST * len(filtered))
    remaining, tail = np.cumsum(power[::-1])[::-1], 0.0
    if first >= len(power) - last or not remaining[first] > 0:
        return None
    for _ in range(3):
        curve = remaining + tail
        top = min(curve[0] * 10 ** (-_HEADROOM / 10), curve[first])
        bottom = top * 10 ** (-decibels / 10)
        if len(index := np.flatnonzero((curve <= top) & (curve >= bottom))) < 3:
            return None
        level = np.log(curve[index])
        if not np.ptp(level):
            return None
        rate = -float(np.polyfit(index - index[0], level, 1)[0])  # of the energy, in a sample
        tail = remaining[-last] / math.expm1(min(rate * last, 700))
    unexplained = 1 - np.corrcoef(index, level)[0, 1] ** 2
    # A slower decay may have taken over by the end, so the last part must be faint as it stands.
    is_long = max(tail, power[-last:].mean() / rate / 2) < bottom * 10 ** (-_MARGIN / 10)
    if not is_long or unexplained > _NO_LINE:
        return None
    # What lingers may be a mode of another octave, which leaks through the filter's flank.
    late = _mean_frequency(filtered[index[len(index) // 2 :]], interval)
    if not centre / HALF_OCTAVE <= late <= centre * HALF_OCTAVE:
        return None
    return Decay(math.log(1e6) * interval / rate, bool(unexplained > _BENT))


def _mean_frequency(signal: Array, interval: float) -> float:
    power = np.abs(np.fft.rfft(signal * np.hanning(len(signal) + 2)[1:-1])) ** 2
    return float(np.fft.rfftfreq(len(signal), interval) @ power / (power.sum() or 1))
