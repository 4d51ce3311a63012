"""What Ctrl-C, SIGTERM and SIGHUP do to a command."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator

from robot_dynamics.ros.environment import STOP_SIGNALS

INTERRUPTED_STATUS = 130


def stop_event() -> threading.Event:
    """From now on each of these signals only sets the event that this returns."""
    stop = threading.Event()
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: stop.set())
    return stop


@contextlib.contextmanager
def exit_at_once(clean_up: Callable[[], None]) -> Iterator[None]:
    """While inside, one of these signals calls `clean_up` and ends the process.

    This is for compiling: LLVM's callbacks would print a KeyboardInterrupt, and then ignore it.
    """

    def leave(*_: object) -> None:
        clean_up()
        os._exit(INTERRUPTED_STATUS)

    handlers = {number: signal.signal(number, leave) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
