"""Compiling what a scenario needs before it runs, on all cores and with a line of progress."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Iterator

from robot_dynamics.cli import display, interrupts
from robot_dynamics.core import jit
from robot_dynamics.core.compiler.workers import on_all_cores
from robot_dynamics.core.errors import RunError
from robot_dynamics.core.parts.namespaces import inside
from robot_dynamics.core.parts.part import breakdown
from robot_dynamics.core.user_code import is_users
from robot_dynamics.recording.external import ExternalRecorder
from robot_dynamics.recording.recorder import Recorder
from robot_dynamics.scenario.stack import Stack


class _Progress:
    """Says nothing until something compiles."""

    def __init__(self, lines: contextlib.ExitStack) -> None:
        self._lines = lines
        self._line: display.Progress | None = None
        self._shown = ""

    def show(self, count: int, stage: str) -> None:
        if not self._line:
            display.say("Compiling for this machine. Later runs will start without this.")
            self._line = self._lines.enter_context(display.Progress("Compiling", None))
        line = f"Compiling  {count} function{'s' * (count != 1)} done  {stage}".rstrip()
        if line != self._shown:
            self._shown = line
            self._line.show(line)


@contextlib.contextmanager
def compiling(clean_up: Callable[[], None]) -> Iterator[None]:
    """Compile on all cores while inside. Ctrl-C calls `clean_up`, and ends the process."""
    with contextlib.ExitStack() as lines:

        def leave() -> None:
            lines.close()  # This gives the terminal its cursor back.
            clean_up()

        with interrupts.exit_at_once(leave), on_all_cores(_Progress(lines).show), _uncollected():
            yield


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """Keep the garbage collector from what is created inside. Most of it stays in use."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def compile_nodes(stack: Stack) -> None:
    """Compile here what the nodes need, so that they do not all compile it at once."""
    recorder = (ExternalRecorder if stack.external else Recorder)(stack)
    recorder.prepare()
    compile_parts(stack)
    if jit.is_cold() and not stack.external:  # A scene may have meshes to read.
        from robot_dynamics.view.scene.scene import Scene

        Scene(stack).prepare()


def compile_parts(stack: Stack) -> None:
    """Prepare the parts that run in our own processes, so that no step has to compile."""
    parts = stack.estimator_and_controllers if stack.external else stack.parts
    with on_all_cores() as workers:
        # A user's `prepare` may open a port or write a file, so no worker may run it too.
        workers.offer(part.prepare for part in parts if part.name not in _users_parts(stack))
        for number, part in enumerate(parts, 1):
            workers.stage = f"part {number} of {len(parts)}: {part.name}"
            workers.take(part.prepare)
            try:
                part.prepare()
            except Exception as error:
                raise RunError(breakdown(part, error, 0)) from error
        workers.stage = ""
        if not stack.external:  # Otherwise the plant's functions would be among them.
            workers.finish()


def _users_parts(stack: Stack) -> set[str]:
    """Return the names of the parts whose classes a user has written."""
    return {
        inside(namespace, part.name)
        for namespace, robot in stack.robots.items()
        for part in robot.estimator_and_controllers
        if is_users(type(part))
    }
