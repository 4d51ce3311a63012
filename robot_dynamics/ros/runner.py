"""The built-in runner: it starts a scenario's nodes, watches them, and ends them."""

from __future__ import annotations

import json
import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from robot_dynamics.core.errors import RunError
from robot_dynamics.core.processes import detach
from robot_dynamics.recording.folder import BAG, discard
from robot_dynamics.results.data import INTERRUPTED
from robot_dynamics.results.log import Log
from robot_dynamics.results.storage import RESULT
from robot_dynamics.ros.environment import STOP_SIGNALS, node_environment
from robot_dynamics.ros.processes import Process

_KILL_TIMEOUT = 6.0  # [s] between SIGINT and SIGKILL. The monitor gets as long as saving takes.
_MAX_RESPAWNS = 20


class Runner:
    """A context manager. `say` gets each line that a node prints, and `progress` time and error."""

    def __init__(
        self,
        directory: Path,
        processes: Sequence[Process],
        say: Callable[[str], None],
        progress: Callable[[float, float | None], None],
        domain: int | None = None,
        namespace: str = "",
    ) -> None:
        self._namespace = namespace
        self._directory, self._say, self._progress = directory, say, progress
        self._processes = {process.name: process for process in processes}
        self._environment = node_environment(domain)
        self._selector = selectors.DefaultSelector()
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._respawns = 0
        self._outlived = ""  # The death of a node without which the run has gone on.
        self._started = False  # Whether simulated time has begun.
        self._ctrl_c = 0  # How often it was pressed.
        self.interrupted = False

    def __enter__(self) -> Runner:
        self._handlers = {number: signal.signal(number, self._interrupt) for number in STOP_SIGNALS}
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop_all()
        self._selector.close()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def serve(self) -> None:
        """Keep nodes that have no monitor running until a signal comes, or raise if one dies."""
        death = self._watch()
        discard(self._directory)
        if not self.interrupted:
            raise RunError(death)

    def _watch(self) -> str:
        for name in self._processes:
            self._start(name)
        death = ""
        while not (self.interrupted or death or (self._directory / RESULT).exists()):
            self._listen(0.05)
            death = self._look_for_deaths()
        self._stop_all()
        return "; later, ".join(filter(None, (self._outlived, death)))

    def run(self, recover: Callable[[str], Log]) -> Log:
        """Return the log, once the monitor has judged it, a node has died or a signal has come.

        If the monitor saved none, `recover` makes one for the failure that it is given.
        """
        death = self._watch()
        if not (self._directory / RESULT).exists():
            if self._started or (self._directory / BAG).exists():
                return recover(death or f"{INTERRUPTED} before the monitor had saved it")
            discard(self._directory)
            if self.interrupted:
                raise KeyboardInterrupt
            raise RunError(death)
        log = Log.load(self._directory, need_arrays=False)
        if death:
            earlier = "" if log.failure.startswith(INTERRUPTED) else log.failure
            death = f"{death} at t = {log.time.max(initial=0.0):.2f} s"
            log.failure = f"{earlier}; {death}" if earlier else death
            with log.warning_if_unwritten(RESULT):
                log.save_result(self._directory)
        return log

    def _interrupt(self, number: int, _: object) -> None:
        self.interrupted = True
        self._ctrl_c += number == signal.SIGINT

    def _start(self, name: str) -> None:
        process = self._processes[name]
        command = [sys.executable, "-m", "robot_dynamics.ros", process.executable, "--ros-args"]
        robot, node = process.place
        namespace = f"{self._namespace}/{robot}".strip("/")
        command += ["-r", f"__node:={node}", *(["-r", f"__ns:=/{namespace}"] if namespace else [])]
        command.append("--disable-external-lib-logs")  # We print them, and ~/.ros may be full.
        for key, value in {**process.parameters, "supervised": True}.items():
            command += ["-p", f"{key}:={json.dumps(value, ensure_ascii=False)}"]
        child = self._children[name] = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=self._environment,
            preexec_fn=partial(detach, os.getpid()),
        )
        assert child.stdout is not None
        self._selector.register(child.stdout, selectors.EVENT_READ, (name, bytearray()))

    def _look_for_deaths(self) -> str:
        for name, child in list(self._children.items()):
            if child.poll() is None or (self._directory / RESULT).exists():
                continue
            code = child.returncode
            how = f"killed by {signal.Signals(-code).name}" if code < 0 else f"exit status {code}"
            process, death = self._processes[name], f"node {name} died ({how})"
            if self._started and not process.essential:
                self._say(f"{death}; the other nodes go on, but nothing more is recorded")
                self._outlived = death
                del self._children[name]
            elif process.respawn and self._respawns < _MAX_RESPAWNS:
                self._say(f"{death}; starting it again")
                self._respawns += 1
                self._start(name)
            else:
                return death
        return ""

    def _listen(self, timeout: float) -> None:
        for key, _ in self._selector.select(timeout):
            name, unfinished = key.data
            data = os.read(key.fd, 1 << 16)
            if not data:
                pipe: Any = self._selector.unregister(key.fileobj).fileobj
                pipe.close()
            *lines, unfinished[:] = (unfinished + (data or b"\n")).split(b"\n")
            for line in filter(None, lines):
                if name == "monitor" and line.startswith(b'{"time"'):
                    self._started = True
                    self._progress(*json.loads(line).values())
                else:
                    self._say(line.decode(errors="replace"))

    def _stop_all(self) -> None:
        began, told = time.monotonic(), None
        for child in self._children.values():
            child.send_signal(signal.SIGINT)
            child.send_signal(signal.SIGCONT)  # One that is stopped could not act on it.
        while alive := {n: child for n, child in self._children.items() if child.poll() is None}:
            self._listen(0.01)
            for name, child in alive.items() if time.monotonic() > began + _KILL_TIMEOUT else ():
                if name != "monitor" or (told is not None and self._ctrl_c > told):
                    child.kill()
                elif told is None:
                    told = self._ctrl_c
                    self._say("The monitor is still saving the run. Ctrl-C now would end it.")
        for _ in range(2):  # Once for their last output, and once to see each pipe closed.
            self._listen(0.0)
