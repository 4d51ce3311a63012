"""What Ctrl-C, SIGTERM and SIGHUP do to a command."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator

from robot_dynamics.cli import display
from robot_dynamics.cli.main import INTERRUPTED_STATUS
from robot_dynamics.ros.environment import STOP_SIGNALS


def stop_event() -> threading.Event:
    """From now on each of these signals only sets the event that this returns."""
    stop = threading.Event()
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: stop.set())
    return stop


@contextlib.contextmanager
def compiling(line: str, clean_up: Callable[[], None]) -> Iterator[None]:
    """Print a line if the work inside takes long. A signal cleans up, and ends the process.

    A KeyboardInterrupt inside LLVM's callbacks would be printed, and then ignored.
    """

    def leave(*_: object) -> None:
        clean_up()
        os._exit(INTERRUPTED_STATUS)

    handlers = {number: signal.signal(number, leave) for number in STOP_SIGNALS}
    try:
        with display.if_slow(line):
            yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
