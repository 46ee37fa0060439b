"""Keeps the recent values of receivers on the device, and resamples them; see recording.py."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array, DeviceArray, round_up
from wavesim.backends.base import Backend, Kernels
from wavesim.codegen import structs
from wavesim.codegen.layout import Layout
from wavesim.grid import slabs
from wavesim.grid.recording import Series

# The weights come in blocks at fixed places, so that no bit depends on when samples are taken.
_BLOCK_STEPS, _MOST_BLOCK_SAMPLES = 4096, 1024
_MOST_BLOCKS = 8  # that are kept for the next batch of shots


def history_steps(series: Series, steps: int, scheme_steps: int, buffered: int) -> int:
    """Return the room for one sample's span, for the steps between two uses, and for spare."""
    needed = scheme_steps + 1 - max(int(series.resampling.span(np.array(steps - 1.0))[0]), 0)
    return min(needed + max(needed // 2, buffered) + buffered + 16, scheme_steps + 1)


def weight_counts(series: Series, steps: int) -> tuple[int, int]:
    """Estimate the weights in one block, and in all the blocks that are kept for one field."""
    first, last = series.resampling.span(np.array(steps - 1.0))
    taps, block = int(last - max(first, 0)) + 1, _block_samples(series)
    return taps * min(block, series.count), taps * min(_MOST_BLOCKS * block, series.count)


def _block_samples(series: Series) -> int:
    samples = min(int(_BLOCK_STEPS / series.interval), _MOST_BLOCK_SAMPLES)
    return max(samples // structs.GROUP, 1) * structs.GROUP


class Form(NamedTuple):
    """How a field's samples follow from the values of the steps."""

    half_step: bool
    order: int  # of the derivative in time: 1 for an acceleration, and -1 for a displacement
    dt: float


class History:
    """One field of one group. Its values are (step, channel), where a channel is a shot's point.

    For a displacement, they are the running sums of the velocities.
    """

    def __init__(
        self,
        series: Series,
        form: Form,
        rows: int,
        layout: Layout,
        backend: Backend,
        kernels: Kernels,
    ) -> None:
        self.series, self._form, self._backend, self._kernels = series, form, backend, kernels
        self.span = slabs.own_points(series.group, layout)
        self._points, self._lanes = len(self.span.own), layout.lanes
        channels = round_up(layout.shots * self._points, layout.lanes)
        self._values = backend.xp.zeros((rows, channels), layout.dtype)
        self._block = _block_samples(series)
        # A cache of a method would be a cycle, and keep the arrays after their run.
        weights = functools.partial(_block_weights, series, form, layout.dtype, backend)
        self._weights = functools.lru_cache(_MOST_BLOCKS)(weights)

    def reset(self, shots: int, step: int, scheme_step: int) -> None:
        """Make room for what is `needed` at a step, whose samples have been made already."""
        self._shots, self._first, self._stop = shots, self._first_needed(step), scheme_step + 1
        self._step = step
        self._made = self.series.count_by(step) if self._stop else 0
        self._values[: self._stop - self._first] = 0

    def repeat(self, step: int) -> None:
        """Make the samples within this step again."""
        self._made = self.series.count_by(step - 1)

    def needed(self, step: int) -> DeviceArray:
        """View what the samples of this step and later ones depend on, as (shot, step, point)."""
        return self.by_shot(self._rows(self._first_needed(step), self._stop))

    def append(self, values: DeviceArray) -> None:
        """Add the next steps' values, as (shot, step, point)."""
        if self._stop + values.shape[1] > self._first + len(self._values):
            kept = self._rows(first := self._first_needed(self._step), self._stop).copy()
            self._values[: len(kept)], self._first = kept, first
        self._stop += values.shape[1]
        self.by_shot(self._rows(self._stop - values.shape[1], self._stop))[...] = values
        # A parallel scan would round differently for each length of the parts.
        for step in range(self._stop - values.shape[1], self._stop) if self._form.order < 0 else ():
            row = self._values[step - self._first]
            if step:
                row += self._values[step - self._first - 1]
            else:
                row /= 2

    def resample(self, step: int) -> Iterator[tuple[int, DeviceArray]]:
        """Yield the new samples up to a step, as the number of the first and (sample, channel)."""
        address, size, channels = self._backend.address, structs.GROUP, self._values.shape[1]
        if self._form.order > 0 and self._step == 0 < step:
            self._made = 0  # the first sample needed this step; see Resampling.weights
        self._step = step
        while (first := self._made) < (stop := self.series.count_by(step)):
            block, row = divmod(first, self._block)
            self._made = min(stop, first - row + self._block)
            groups = slice(row // size, (row + self._made - first - 1) // size + 1)
            starts, weights = (part[groups] for part in self._weights(block))
            samples = self._backend.xp.empty((len(starts) * size, channels), self._values.dtype)
            addresses = map(address, (starts, weights, self._values, samples))
            counts = len(starts), weights.shape[1], channels, self._first, self._stop
            job = np.array([(*addresses, *counts)], structs.RESAMPLING)
            self._kernels.resample(job, len(starts) * channels // self._lanes)
            yield first, samples[row % size :][: self._made - first]

    def by_shot(self, rows: DeviceArray) -> DeviceArray:
        used = rows[:, : self._shots * self._points]
        return used.reshape(len(rows), self._shots, self._points).swapaxes(0, 1)

    def _rows(self, first: int, stop: int) -> DeviceArray:
        return self._values[first - self._first : stop - self._first]

    def _first_needed(self, step: int) -> int:
        return max(int(self.series.resampling.span(np.array(max(step - 1.0, 0)))[0]), 0)


def _block_weights(
    series: Series, form: Form, dtype: np.dtype, backend: Backend, block: int
) -> tuple[DeviceArray, DeviceArray]:
    """Return the first step of each group of samples, and weights as (group, step, sample)."""
    samples = np.arange(_block_samples(series))
    numbers: Array = block * len(samples) + samples
    if not series.resampling.filtered_for:  # with a filter, the rounding depends on the block
        count = round_up(series.count - numbers[0], structs.GROUP)
        numbers = np.minimum(numbers, series.count - 1)[:count]
    times = series.times(numbers)
    taps = series.resampling.weights(times, form.half_step, form.order) * form.dt**-form.order
    first = series.resampling.span(times)[0]
    group, column = np.divmod(samples[: len(times)], structs.GROUP)
    starts = first[:: structs.GROUP]
    shift = first - starts[group]
    weights = np.zeros((len(starts), len(taps) + shift.max(), structs.GROUP), dtype)
    weights[group, shift + np.arange(len(taps))[:, None], column] = taps
    return backend.xp.array(starts, np.int64), backend.xp.asarray(weights)
