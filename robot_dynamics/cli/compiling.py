"""Compiling what a scenario's parts need, on two cores if there is much to do."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence

from robot_dynamics.core import jit
from robot_dynamics.core.errors import RunError
from robot_dynamics.core.parts.part import Part, breakdown
from robot_dynamics.ros.environment import STOP_SIGNALS
from robot_dynamics.scenario.stack import Stack


def compile_parts(stack: Stack) -> None:
    parts = stack.estimator_and_controllers if stack.external else stack.parts
    helps = jit.is_cold() and sys.platform == "linux" and len(os.sched_getaffinity(0)) > 1
    with _compiling_meanwhile(parts[:0:-1]) if helps else contextlib.nullcontext():
        for part in parts:
            try:
                part.prepare()
            except Exception as error:
                raise RunError(breakdown(part, error, 0)) from error


@contextlib.contextmanager
def _compiling_meanwhile(parts: Sequence[Part]) -> Iterator[None]:
    """Let a copy of this process fill the cache. Nothing waits for it, or hears of its errors."""
    from robot_dynamics.ros.runner import detach

    parent, child = os.getpid(), -1
    # Python warns that a fork may inherit a held lock. This one is killed in any case.
    with contextlib.suppress(OSError), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        try:
            for number in STOP_SIGNALS:
                signal.signal(number, signal.SIG_DFL)
            detach(parent)
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            for part in parts:
                part.prepare()
        finally:
            os._exit(0)
    try:
        yield
    finally:
        if child > 0:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
