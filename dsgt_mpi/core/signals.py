"""Signals that ask a checkpointed job to save and stop."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

received: dict[str, float] = {}
"""When each signal first came."""


def _note(number: int, _: object) -> None:
    first = received.setdefault(signal.Signals(number).name, time.monotonic())
    if number == signal.SIGINT and time.monotonic() > first + 1:  # a second Ctrl-C, and not an echo of the first
        raise KeyboardInterrupt


@contextmanager
def noting(wanted: bool) -> Iterator[None]:
    """Within this block, the signals only add their names to `received`."""
    if (
        not wanted
        or threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGUSR1) is _note
    ):
        yield
        return
    earlier = {number: signal.signal(number, _note) for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler or signal.SIG_DFL)
        received.clear()
