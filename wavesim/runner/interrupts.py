"""Holds back signals until a run has reached a place from which it can resume."""

import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP)

# Ends the process at a second Ctrl-C. An exception would wait for the write that is under way.
leave_at_once: Callable[[], None] | None = None


class Interrupts:
    """On leaving, the first signal is passed on to the handler that was there before.

    `notify` hears of it when it comes. A second Ctrl-C is passed on at once.
    """

    def __init__(self, enabled: bool, notify: Callable[[str], None] = lambda _: None) -> None:
        self.notify = notify
        self.received: signal.Signals | None = None
        self._enabled = enabled and threading.current_thread() is threading.main_thread()
        self._handlers: dict[signal.Signals, Any] = {}

    def __enter__(self) -> "Interrupts":
        for number in SIGNALS if self._enabled else ():
            if signal.getsignal(number) not in (None, signal.SIG_IGN):
                self._handlers[number] = signal.signal(number, self._hold)
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if error:
            self.received = None
        self.release()

    def release(self) -> None:
        self._restore()
        held, self.received = self.received, None
        if held:
            signal.raise_signal(held)

    def _hold(self, number: int, frame: FrameType | None) -> None:
        if self.received is None:
            self.received = signal.Signals(number)
            self.notify(f"received {self.received.name}")
        elif number == signal.SIGINT:
            if leave_at_once:
                leave_at_once()
            self._restore()
            signal.raise_signal(number)

    def _restore(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())
