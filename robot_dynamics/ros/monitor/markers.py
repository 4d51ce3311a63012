"""What the monitor publishes for rviz: markers, a URDF's links, and the map's transform."""

from __future__ import annotations

import time
from collections.abc import Callable

from robot_dynamics.core.parts.part import ODOMETRY_ESTIMATE, TRUE_STATE
from robot_dynamics.core.signals import SECOND
from robot_dynamics.ros.environment import message_type
from robot_dynamics.ros.monitor.marker_writer import MarkerWriter
from robot_dynamics.ros.monitor.robot_state import RobotStatePublisher
from robot_dynamics.ros.node.part_node import PartNode
from robot_dynamics.ros.tf.broadcaster import Broadcaster, correction
from robot_dynamics.view.scene.scene import Scene

_MARKER_PERIOD, _LINK_PERIOD = 0.05, 0.03  # [s]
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
            publisher.publish(writer.write(scene.shapes()))

    host.every(_MARKER_PERIOD, _at_half_duty(draw))
    # Thousands of points cost too much to build twenty times a second.
    if shapes := scene.scenery():
        scenery = MarkerWriter(host.topics.frames.truth, message_type).write(shapes)
        host.every(1.0, lambda: publisher.publish(scenery))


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
