"""Comparison of the times that a file gives for its samples with the dt of the scenario."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.inputs.axes import dimensions_by_name
from wavesim.inputs.formats.base import Dimension, LabelledArray
from wavesim.inputs.loader import Loader
from wavesim.inputs.units import TIME, si_factor

_JITTER = 0.02  # of one interval
_DRIFT = 1.1e-3  # of the time since the first sample, which admits dt = 0.000333 for 1/3000
_SINGLE = 2.0**-23  # the relative precision of times that a program kept as float32


@dataclass(frozen=True)
class SampleTimes:
    """The times of a signal's samples, in the file's unit."""

    warn: Callable[[str], None]
    times: Array | None = None
    seconds: float | None = None  # in that unit, if the file names it
    is_named: bool = False  # false for a trace header or a column without a heading
    lines: Sequence[int] = ()
    holder: str = "its file"

    def for_wavelet(self, dt: float | None, delay: float) -> float:
        """Return the sample interval of a wavelet, whose first sample comes at `delay`."""
        if (interval := self._interval(dt, "dt", "correct its times")) is None:
            raise ScenarioError("has no times of its own; add dt, the seconds between its samples")
        if not delay and (start := self._start(interval)):
            problem = f"its times start at {start:g} s; set delay = {start:g} to keep them"
            if dt is None:
                raise ScenarioError(f"{problem}, or dt = {interval:g} to start it at time 0")
            self.warn(f"{problem}, since otherwise it starts at time 0")
        return interval

    def for_input(self, dt: float | None, time_step: float | None) -> float | None:
        """Return the sample interval of an input. Without a `dt`, it has a sample at each step."""
        if dt or not time_step:
            interval = self._interval(dt, "dt", "correct its times")
        else:
            interval = self._interval(time_step, "time.dt", "add theirs as dt here, to interpolate")
        if interval and (start := self._start(interval)):
            self.warn(f"its times start at {start:g} s, which is time 0 of the run")
        return interval

    def _interval(self, dt: float | None, key: str, remedy: str) -> float | None:
        """Return `dt` if the times agree with it. Without a `dt`, return their interval, if any."""
        if (times := self.times) is None or not (dt or self.seconds or self.is_named):
            return dt
        if dt and self._unit_that_fits(times, dt):
            return dt
        step = _mean_step(times)
        uneven = _first_misfit(times, step, most=0.45 * step) if step > 0 else 1
        if uneven is not None and self.is_named:
            where = f"line {self.lines[uneven]}" if self.lines else f"sample {uneven}"
            raise ScenarioError(
                f"its times do not rise evenly: at {where}, {times[uneven]:.8g} follows "
                f"{times[uneven - 1]:.8g}; correct them, or resample it"
            )
        own = float(f"{step * (self.seconds or 1):.15g}")
        if uneven is not None or dt is None:
            return own if uneven is None else dt
        apart = f"{own:g}{' s' * bool(self.seconds)} apart"
        if self.is_named:
            raise ScenarioError(
                f"{key} is {dt:g} s, but the times in {self.holder} are {apart}; "
                f"remove {key}, or {remedy}"
            )
        self.warn(
            f"{key} = {dt:g} s is used, but {self.holder} suggests that the samples are {apart}"
        )
        return dt

    def _unit_that_fits(self, times: Array, dt: float) -> float | None:
        """Return the unit in seconds. Times without one may be in whichever agrees with `dt`."""
        units = [self.seconds] if self.seconds else TIME.values()
        return next((unit for unit in units if _first_misfit(times, dt / unit) is None), None)

    def _start(self, dt: float) -> float:
        """Return the first time in seconds, or 0 if that is within about half a sample."""
        if self.times is None or not self.is_named:
            return 0
        start = float(self.times[0]) * (self._unit_that_fits(self.times, dt) or self.seconds or 1)
        return start if abs(start) > 0.51 * dt else 0


def sample_times(loader: Loader, array: LabelledArray, names: Sequence[str]) -> SampleTimes:
    """Find the times of an array whose axes are `names`."""
    name, times, unit = array.times or dimensions_by_name(array, names).get("time") or Dimension()
    seconds = si_factor(unit and unit.partition(" since ")[0], TIME)
    if times is None or len(times) < 2 or "time" not in names or (unit and not seconds):
        return SampleTimes(loader.warn)
    if not seconds and times[0] in (0, 1) and (np.diff(times) == 1).all():  # they only count
        return SampleTimes(loader.warn)
    is_named = name.lower() in ("t", "time")
    return SampleTimes(loader.warn, times, seconds, is_named, array.lines, loader.holder)


def _mean_step(times: Array) -> float:
    """Return the mean interval, with no more digits than the times support."""
    span, count = float(times[-1]) - float(times[0]), len(times) - 1
    is_single = all(float(f"{t:.7g}") == t or np.float32(t) == t for t in times[[0, -1]].tolist())
    precision = (_SINGLE if is_single else 1e-14) * float(np.abs(times[[0, -1]]).max())
    rounded = (float(f"{span / count:.{digits}g}") for digits in range(1, 17))
    return next((step for step in rounded if abs(step * count - span) <= precision), span / count)


def _first_misfit(times: Array, step: float, most: float = np.inf) -> int | None:
    """Return the index of the first time that is off `step`, beyond its rounding or `most`."""
    if not np.isfinite(times).all():
        return max(int(np.argmin(np.isfinite(times))), 1)
    digit = _last_digit(times)
    # Rounding leaves the intervals as they are if they are multiples of the last digit.
    exact = np.abs(step - digit * np.rint(step / digit)) < 1e-6 * step
    slack = np.minimum(np.where(exact, 0, digit) + 2 * _SINGLE * np.abs(times), most)
    slack = np.maximum(slack[1:], slack[:-1]) + _JITTER * step
    elapsed = step * np.arange(1, len(times))
    errors = np.diff(times) - step, times[1:] - times[0] - elapsed
    for error, allowed in zip(errors, (slack, slack + slack[0] + _DRIFT * elapsed), strict=True):
        if (bad := np.abs(error) > allowed).any():
            return int(np.argmax(bad)) + 1
    return None


def _last_digit(times: Array) -> Array:
    """Return the unit of the last digit that was written of each time, such as 0.001 for 0.250."""
    sizes = np.abs(times)
    decades = np.floor(np.log10(np.maximum(sizes, sizes[sizes > 0].min(initial=1))))
    digits, finest = np.empty(len(times)), np.inf
    for decade in np.unique(decades)[::-1]:  # small times have at least the decimals of large ones
        values = sizes[decades == decade]
        units = (10.0 ** (decade - places) for places in range(10))
        whole = (u for u in units if np.abs(values / u - np.rint(values / u)).max() < 1e-5)
        digits[decades == decade] = finest = min(finest, next(whole, 10.0 ** (decade - 10)))
    return digits
