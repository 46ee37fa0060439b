"""Events, graphs and arguments."""

from collections.abc import Callable, Sequence
from typing import Any

import cupy
import numpy as np

from wavesim.arrays import Array


def mark(stream: Any = None) -> Any:
    """An event that follows the work so far on `stream`, by default the current one."""
    return (stream or cupy.cuda.get_current_stream()).record(cupy.cuda.Event(disable_timing=True))


def side_by_side(jobs: Sequence[Callable[[], None]], streams: Sequence[Any]) -> None:
    """Deals jobs out to the streams. All follow the current one's work, which then follows them."""
    current, before = cupy.cuda.get_current_stream(), mark()
    for first, stream in enumerate(streams[: len(jobs)]):
        stream.wait_event(before)
        with stream:
            for job in jobs[first :: len(streams)]:
                job()
        current.wait_event(mark(stream))


def capture(work: Callable[[], None]) -> Any:
    """A graph of what `work` launches. None of it has run yet."""
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        try:
            work()
        finally:
            graph = stream.end_capture()
    return graph


def by_value(words: bytes) -> Array:
    """A struct as a kernel's argument: CuPy passes an array of one element by value."""
    return np.frombuffer(words, [("words", np.uint64, (len(words) // 8,))])
