"""What the monitor publishes for rviz: markers, a URDF's links, and the map's transform."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import Any

from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.core.parts.part import ODOMETRY_ESTIMATE, TRUE_STATE
from robot_dynamics.core.signals import SECOND
from robot_dynamics.ros.environment import message_type
from robot_dynamics.ros.monitor.marker_writer import MarkerWriter
from robot_dynamics.ros.monitor.robot_state import RobotStatePublisher
from robot_dynamics.ros.node.part_node import PartNode
from robot_dynamics.ros.tf.broadcaster import Broadcaster, correction
from robot_dynamics.view.scene.scene import Scene

_MARKER_PERIOD, _LINK_PERIOD, _SCENERY_PERIOD = 0.05, 0.03, 1.0  # [s]
_MOST_TRIANGLES, _TERRAIN_PAUSE = 40_000, 30  # The pause is in periods of the scenery.
_VALID_FOR = SECOND // 2  # The map's transform is stamped this far ahead, as AMCL stamps its own.


def start_drawing(host: PartNode, scene: Scene) -> None:
    """Have the node publish the scene from now on."""
    _draw_markers(host, scene)
    for name, logger in scene.loggers.items() if host.stack.model.multibody else ():
        publisher = RobotStatePublisher(host.node, host.topics.frames, name, logger)
        host.every(_LINK_PERIOD, _at_half_duty(publisher.send))
    if host.stack.scenario.ros.map_frame:
        _locate(host, scene)


def _at_half_duty(work: Callable[[], None]) -> Callable[[], None]:
    """Limit some work to half of the time, so that recording gets the other half."""
    rested = 0.0

    def work_if_rested() -> None:
        nonlocal rested
        if (began := time.monotonic()) >= rested:
            work()
            rested = 2 * time.monotonic() - began

    return work_if_rested


def _draw_markers(host: PartNode, scene: Scene) -> None:
    array_type = message_type("visualization_msgs/MarkerArray")
    publisher = host.node.create_publisher(array_type, "markers", 5)
    writer = MarkerWriter(host.topics.frames.truth, message_type)

    def draw() -> None:
        if publisher.get_subscription_count():
            # rviz draws a sensor's points from its own topic.
            publisher.publish(writer.write(s for s in scene.shapes() if s.kind != "points"))

    host.every(_MARKER_PERIOD, _at_half_duty(draw))
    if shapes := scene.scenery(_MOST_TRIANGLES):
        host.every(_SCENERY_PERIOD, _scenery_sender(publisher, host.topics.frames.truth, shapes))


def _scenery_sender(publisher: Any, frame: str, shapes: list[Shape]) -> Callable[[], None]:
    """Return a function that sends the scenery when it is due.

    Terrain takes megabytes, so it goes to each new subscriber, and otherwise only rarely.
    """
    message = functools.cache(lambda: MarkerWriter(frame, message_type).write(shapes))
    pause = _TERRAIN_PAUSE if any(shape.mesh for shape in shapes) else 0
    subscribers = wait = 0

    def send() -> None:
        nonlocal subscribers, wait
        before, subscribers = subscribers, publisher.get_subscription_count()
        # A new subscriber may not have discovered the publisher yet, so it gets two.
        if subscribers > before or (subscribers and not wait):
            publisher.publish(message())
            wait = min(pause, 1) if subscribers > before else pause
        elif wait:
            wait -= 1

    return send


def _locate(host: PartNode, scene: Scene) -> None:
    """Publish the transform that a perfect localiser would: the truth, less the estimate."""
    frames, broadcaster = host.topics.frames, Broadcaster(host.node)

    def send() -> None:
        for name, logger in scene.loggers.items():
            truth, estimate = logger.latest.get(TRUE_STATE), logger.latest.get(ODOMETRY_ESTIMATE)
            if truth and estimate and estimate.known and estimate.usable() and logger.model.body:
                ahead = (truth.stamp - estimate.stamp) / SECOND
                pose = correction(logger.model.body.pose(truth.position), estimate, ahead)
                broadcaster.send(frames.truth, frames.world(name), truth.stamp + _VALID_FOR, pose)

    host.every(_MARKER_PERIOD, send)
