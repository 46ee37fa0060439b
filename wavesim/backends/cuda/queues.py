"""Events and graphs."""

from collections.abc import Callable
from typing import Any

import cupy


def mark(stream: Any = None) -> Any:
    """An event that follows the work so far on `stream`, by default the current one."""
    return (stream or cupy.cuda.get_current_stream()).record(cupy.cuda.Event(disable_timing=True))


def capture(work: Callable[[], None]) -> Any:
    """A graph of what `work` launches. None of it has run yet."""
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        try:
            work()
        finally:
            graph = stream.end_capture()
    return graph
