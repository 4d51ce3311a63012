"""The monitor node: it records, draws markers, notices the end of the run, and judges it."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import json
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_parameter_events

from robot_dynamics.core.settings import plain
from robot_dynamics.core.signals import SECOND
from robot_dynamics.recording.folder import DEATH_NOTE, REPORT, output_directory, save_scenario
from robot_dynamics.recording.recorder import Recorder
from robot_dynamics.results.data import INTERRUPTED
from robot_dynamics.results.log import Log
from robot_dynamics.results.storage import RESULT, reserved
from robot_dynamics.results.summary import metric_rows
from robot_dynamics.ros import triggered
from robot_dynamics.ros.environment import message_type
from robot_dynamics.ros.monitor.loop import MonitorLoop
from robot_dynamics.ros.monitor.markers import start_drawing
from robot_dynamics.ros.node.parameters import settings_of
from robot_dynamics.ros.node.part_node import Interrupted, PartNode
from robot_dynamics.scenario.checks import check_stack
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.view.report.report import write_report
from robot_dynamics.view.scene.scene import Scene

_FINAL_STATUS_TIMEOUT = 2.0  # [s] to wait, once the run is over, for every node's final counts
# [s] to wait for a stream's last samples; Fast DDS sends lost ones again within 3 s
_RESEND_TIMEOUT = 4.0
_TRIM_PERIOD = 2.0  # [s]


class _RunEnded(Exception):
    """The run has ended, with this failure or an empty one."""


def folder(stack: Stack, out: str, peers: Sequence[str]) -> Path:
    """Return the folder that a runner or launch file has made ready, or else make one."""
    saved_there = out and stack.source.file.resolve().is_relative_to(Path(out).resolve())
    if peers and saved_there and not Path(out, RESULT).exists():
        return Path(out)
    directory = output_directory(out, stack.source.name)
    save_scenario(stack.source, directory)
    return directory


def run(host: PartNode, recorder: Recorder, directory: Path, supervised: bool) -> int:
    """Return 0 if the run passed or was interrupted, and otherwise 1."""
    stack, runner = host.stack, os.getppid()
    check_stack(stack)
    recorder.live.write_to(directory)
    _note_settings(host, recorder)
    loop = None if host.lockstep else MonitorLoop(host)
    host.every(0.05, _EndDetector(host, recorder, loop))
    if supervised:
        host.every(0.2, lambda: _print_progress(recorder))
    else:  # Now, so that Ctrl-C ends it quickly.
        importlib.import_module("robot_dynamics.results.plots.figures")
    if isinstance(recorder, Scene):
        start_drawing(host, recorder)

    if loop:
        # It gets its share of the CPU, but never takes a core from the control loop when it wakes.
        with contextlib.suppress(AttributeError, OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))

    # Left alone, glibc keeps each free page of its heap that a passing buffer has once touched.
    with contextlib.suppress(AttributeError, OSError):
        trim = ctypes.CDLL(None).malloc_trim
        host.every(_TRIM_PERIOD, lambda: trim(ctypes.c_size_t(0)))

    with reserved(directory):
        failure = _record(host, recorder, loop, directory)
        peers = host.status.peers
        healths = {part.name: peers[part.name].health for part in stack.parts if part.name in peers}
        if host.lockstep and "plant" in healths:  # It may be far ahead, though nothing was lost.
            healths["plant"].until = recorder.now
        log = recorder.log(healths, failure)

    said = len(log.warnings)
    log.save(directory)
    if not (supervised and os.getppid() == runner and (directory / RESULT).exists()):
        _announce(host, log, directory, said)
    return int(log.outcome == "failed")


def _record(host: PartNode, recorder: Recorder, loop: MonitorLoop | None, directory: Path) -> str:
    """Record until the run ends, and return why it was cut short, if it was."""
    try:
        loop.run() if loop else triggered.run(host)
    except _RunEnded as over:
        return str(over)
    except Interrupted:
        if host.stack.duration is None:
            _await_plant(host)
        if loop:
            loop.finish(_FINAL_STATUS_TIMEOUT)
    finally:
        host.status.own.state = "finished"  # So that the plant does not wait while it saves.
        host.status.announce(recorder.health)
    when = f"at t = {recorder.now / SECOND:.2f} s"
    with contextlib.suppress(FileNotFoundError):
        death = (directory / DEATH_NOTE).read_text(encoding="utf-8") or "a node died"
        (directory / DEATH_NOTE).unlink()
        return f"{death} {when}"
    return "" if host.stack.duration is None else f"{INTERRUPTED} {when}"


def _await_plant(host: PartNode) -> None:
    """Wait for the plant's findings on its last steps, which it sends when it is interrupted."""
    peers, deadline = host.status.peers, time.monotonic() + _FINAL_STATUS_TIMEOUT
    while "plant" in peers and peers["plant"].state == "ready" and time.monotonic() < deadline:
        host.poll(0.01)


def _note_settings(host: PartNode, recorder: Recorder) -> None:
    """Keep each change of a setting, such as the wind, among the live inputs."""
    nodes = {f"{host.topics.root}/{part.name}": part.name for part in host.stack.parts}
    # rclpy reports the first value of a setting that had none as new, as it does each declaration.
    unset = {
        (part.name, name)
        for part in host.stack.parts
        for name, value, _ in settings_of(host.stack, part)
        if value is None
    }

    def hear(event: Any) -> None:
        if node := nodes.get(event.node):
            first = (new for new in event.new_parameters if (node, new.name) in unset)
            for changed in (*event.changed_parameters, *first):
                if (value := plain(Parameter.from_parameter_msg(changed).value)) is not None:
                    recorder.live.add_setting(node, changed.name, value, recorder.now)

    kind = message_type("rcl_interfaces/ParameterEvent")
    host.node.create_subscription(kind, "/parameter_events", hear, qos_profile_parameter_events)


def _announce(host: PartNode, log: Log, directory: Path, said: int) -> None:
    """Write the report and log the verdict, with the warnings that come after the first `said`."""
    logger, where = host.node.get_logger(), ""
    logger.info(", ".join(f"{name} {value}" for name, value, _, _ in metric_rows(log)))
    with log.warning_if_unwritten(REPORT):
        where = f"; the report is {write_report(log, directory)}"
    for warning in log.warnings[said:]:
        logger.warning(warning)
    if log.outcome == "failed":
        logger.error(f"{log.summary}{where}")
    else:
        logger.info(f"{log.summary}{where}")


class _EndDetector:
    """Raise _RunEnded when the plant has finished or fallen silent, or any node has failed."""

    def __init__(self, host: PartNode, recorder: Recorder, loop: MonitorLoop | None) -> None:
        self._host, self._recorder, self._loop = host, recorder, loop
        self._began = time.monotonic()
        self._ended: float | None = None

    def __call__(self) -> None:
        host, peers, clock = self._host, self._host.status.peers, time.monotonic()
        failures = [status.detail for status in peers.values() if status.state == "failed"]
        plant = peers.get("plant")
        heard = plant.heard if plant else self._began
        if failures or (plant and plant.state == "finished"):
            self._ended = self._ended or clock
            caught_up = self._caught_up(bool(failures), clock - self._ended)
            all_heard = all(status.heard > self._ended for status in peers.values())
            if caught_up and (all_heard or clock > self._ended + _FINAL_STATUS_TIMEOUT):
                raise _RunEnded(*failures[:1])
            if clock > self._ended + host.timeout:
                doing = host.status.own.detail or "behind the plant"
                raise _RunEnded(*failures[:1] or [f"the monitor was left {doing}"])
        elif host.peers and not host.stack.external and clock > heard + host.timeout:
            raise _RunEnded(f"plant has been silent for {host.timeout:g} s")

    def _caught_up(self, failed: bool, waited: float) -> bool:
        """Tell whether all that the plant sent is recorded, this long [s] after the run's end."""
        if not self._loop:
            return failed or self._host.status.own.state == "finished"
        recorder, end = self._recorder, self._host.stack.end or 0
        whole = recorder.now > end - recorder.period and self._loop.heard_up_to(end)
        return self._loop.idle and (failed or whole or waited > _RESEND_TIMEOUT)


def _print_progress(recorder: Recorder) -> None:
    if recorder.now:
        with contextlib.suppress(BrokenPipeError):
            print(
                json.dumps({"time": recorder.now / SECOND, "error": recorder.error()}), flush=True
            )
