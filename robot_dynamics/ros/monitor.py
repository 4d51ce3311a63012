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

from robot_dynamics.messages.markers import MarkerWriter
from robot_dynamics.models.urdf import Urdf
from robot_dynamics.parts.part import ODOMETRY_ESTIMATE, TRUE_STATE
from robot_dynamics.recording.folder import (
    REPORT,
    RESULT,
    output_directory,
    reserved,
    save_scenario,
)
from robot_dynamics.recording.log import INTERRUPTED, Log
from robot_dynamics.recording.recorder import Recorder
from robot_dynamics.ros import follower
from robot_dynamics.ros.description import Describer
from robot_dynamics.ros.environment import message_type
from robot_dynamics.ros.frames import Broadcaster, correction
from robot_dynamics.ros.node import Interrupted, PartNode
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.signals import SECOND
from robot_dynamics.view.report.report import metric_rows, write_report
from robot_dynamics.view.scene import Scene

_MARKER_PERIOD, _LINK_PERIOD = 0.05, 0.03  # [s]
_LAST_WORDS = 2.0  # [s] to wait, once the run is over, for every node's final counts
_VALID_FOR = SECOND // 2  # The map's transform is stamped this far ahead, as AMCL stamps its own.
_M_MMAP_THRESHOLD, _LARGE = -3, 128 * 1024  # glibc's option, and its first value [bytes]


class _Over(Exception):
    """The run has ended, with this failure or an empty one."""


def folder(stack: Stack, out: str, peers: Sequence[str]) -> Path:
    """Return the folder that a runner or launch file has made ready, or else make one."""
    saved_there = out and stack.source.file.resolve().is_relative_to(Path(out).resolve())
    if peers and saved_there and not Path(out, RESULT).exists():
        return Path(out)
    directory = output_directory(out, stack.source.name)
    save_scenario(stack.source, directory)
    return directory


def run(host: PartNode, scene: Recorder, directory: Path, supervised: bool) -> int:
    """Return 0 if the run passed or was interrupted, and otherwise 1."""
    stack = host.stack
    stack.check()
    host.every(0.05, _Watch(host))
    if supervised:
        host.every(0.2, lambda: _print_progress(scene))
    else:
        importlib.import_module(
            "robot_dynamics.view.report.plots"
        )  # Now, so that Ctrl-C ends it quickly.
    if isinstance(scene, Scene):
        _draw(host, scene)

    if not host.lockstep:
        # Nothing waits for this node, so it should never keep the control loop from a core.
        with contextlib.suppress(AttributeError, OSError):
            os.nice(5)
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))

    # Left alone, glibc raises this, and the bag's large buffers then leave holes in the heap.
    with contextlib.suppress(AttributeError, OSError):
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _LARGE)

    interrupted = False
    with reserved(directory):
        try:
            follower.run(host)
        except _Over as over:
            failure = str(over)
        except Interrupted:
            interrupted = stack.duration is not None
            failure = f"{INTERRUPTED} at t = {scene.now / SECOND:.2f} s" if interrupted else ""
        peers = host.board.peers
        healths = {part.name: peers[part.name].health for part in stack.parts if part.name in peers}
        log = scene.log(healths, failure)

    said = len(log.warnings)
    log.save(directory)
    if not (supervised and (directory / RESULT).exists()):
        _announce(host, log, directory, said)
    return 0 if log.passed or interrupted else 1


def _announce(host: PartNode, log: Log, directory: Path, said: int) -> None:
    """Write the report and log the verdict, with the warnings that come after the first `said`."""
    logger, where = host.node.get_logger(), ""
    logger.info(", ".join(f"{name} {value}" for name, value, _, _ in metric_rows(log)))
    with log.unless_the_disk_fails(REPORT, directory):
        where = f"; the report is {write_report(log, directory)}"
    for warning in log.warnings[said:]:
        logger.warning(warning)
    if log.outcome != "failed":
        logger.info(f"{log.failure or 'passed'}{where}")
    else:
        missed = [f"{v.metric} is not {v.wanted}" for v in log.expectations if not v.passed]
        logger.error(f"failed: {log.failure or ', '.join(missed)}{where}")


class _Watch:
    """Raises _Over when the plant has finished, any node has failed, or the plant falls silent."""

    def __init__(self, host: PartNode) -> None:
        self._host = host
        self._began = time.monotonic()
        self._ended: float | None = None

    def __call__(self) -> None:
        host, peers, clock = self._host, self._host.board.peers, time.monotonic()
        failures = [status.detail for status in peers.values() if status.state == "failed"]
        plant = peers.get("plant")
        heard = plant.heard if plant else self._began
        if failures or (plant and plant.state == "finished"):
            self._ended = self._ended or clock
            caught_up = failures or not host.lockstep or host.board.own.state == "finished"
            all_heard = all(status.heard > self._ended for status in peers.values())
            if caught_up and (all_heard or clock > self._ended + _LAST_WORDS):
                raise _Over(*failures[:1])
            if clock > self._ended + host.timeout:
                raise _Over(f"the monitor was left {host.board.own.detail}")
        elif host.peers and not host.stack.external and clock > heard + host.timeout:
            raise _Over(f"plant has been silent for {host.timeout:g} s")


def _print_progress(scene: Recorder) -> None:
    if scene.now:
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps({"time": scene.now / SECOND, "error": scene.error()}), flush=True)


def _draw(host: PartNode, scene: Scene) -> None:
    """Publish what rviz needs."""
    _draw_markers(host, scene)
    for name, sheet in scene.sheets.items() if isinstance(host.stack.model, Urdf) else ():
        host.every(_LINK_PERIOD, Describer(host.node, host.topics.frames, name, sheet).send)
    if host.stack.scenario.ros.map_frame:
        _locate(host, scene)


def _draw_markers(host: PartNode, scene: Scene) -> None:
    array_type = message_type("visualization_msgs/MarkerArray")
    publisher = host.node.create_publisher(array_type, "markers", 5)
    writer = MarkerWriter(host.topics.frames.truth, message_type)

    def draw() -> None:
        if publisher.get_subscription_count():
            publisher.publish(writer.write(scene.shapes()))

    host.every(_MARKER_PERIOD, draw)
    # Thousands of points cost too much to build twenty times a second.
    if shapes := scene.scenery():
        scenery = MarkerWriter(host.topics.frames.truth, message_type).write(shapes)
        host.every(1.0, lambda: publisher.publish(scenery))


def _locate(host: PartNode, scene: Scene) -> None:
    """Publish the transform that a perfect localiser would: the truth, less the estimate."""
    frames, broadcaster = host.topics.frames, Broadcaster(host.node)

    def send() -> None:
        for name, sheet in scene.sheets.items():
            truth, estimate = sheet.latest.get(TRUE_STATE), sheet.latest.get(ODOMETRY_ESTIMATE)
            if truth and estimate and estimate.known and estimate.usable() and sheet.model.body:
                ahead = (truth.stamp - estimate.stamp) / SECOND
                pose = correction(sheet.model.body.pose(truth.position), estimate, ahead)
                broadcaster.send(frames.truth, frames.world(name), truth.stamp + _VALID_FOR, pose)

    host.every(_MARKER_PERIOD, send)
