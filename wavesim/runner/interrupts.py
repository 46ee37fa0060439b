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

    A second Ctrl-C is passed on at once. One hold within another knows what that has received.
    """

    def __init__(self, enabled: bool) -> None:
        self.received: signal.Signals | None = None
        self._enabled = enabled and threading.current_thread() is threading.main_thread()
        self._handlers: dict[signal.Signals, Any] = {}
        self._notify: Callable[[str], None] = lambda _: None

    def __enter__(self) -> "Interrupts":
        for number in SIGNALS if self._enabled else ():
            if signal.getsignal(number) not in (None, signal.SIG_IGN):
                self._handlers[number] = signal.signal(number, self)
        outer = (each.received for each in self._handlers.values() if isinstance(each, Interrupts))
        self.received = self.received or next(outer, None)
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._restore()
        if self.received and not error:
            before = signal.getsignal(self.received)
            if isinstance(before, Interrupts):  # to which it must not seem a second one
                before._receive(self.received)
            else:
                signal.raise_signal(self.received)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self.received and number == signal.SIGINT:
            if leave_at_once:
                leave_at_once()
            self._restore()
            signal.raise_signal(number)
        self._receive(signal.Signals(number))

    def report_to(self, notify: Callable[[str], None]) -> None:
        """`notify` hears of a signal when it comes, or now if it has come already."""
        self._notify = notify
        for number in self._handlers:  # again, since MPICH takes SIGUSR1 as it starts
            signal.signal(number, self)
        if self.received:
            self._receive(self.received)

    def _receive(self, number: signal.Signals) -> None:
        self.received = self.received or number
        self._notify(f"received {self.received.name}")

    def _restore(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())
