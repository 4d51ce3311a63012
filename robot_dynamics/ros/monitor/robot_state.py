"""A URDF robot for rviz: `robot_description`, and the transforms between its links."""

from __future__ import annotations

import numpy as np
from rclpy.node import Node

from robot_dynamics.core.geometry.poses import flat_pose
from robot_dynamics.core.parts.namespaces import inside
from robot_dynamics.core.parts.part import STATE_ESTIMATE, TRUE_STATE
from robot_dynamics.core.signals import by_name, finite
from robot_dynamics.multibody.state import split
from robot_dynamics.recording.logger.robot_logger import RobotLogger
from robot_dynamics.ros.environment import message_type
from robot_dynamics.ros.tf.broadcaster import LATCHED, Broadcaster, Transform
from robot_dynamics.scenario.frames import Frames
from robot_dynamics.sensors.reports import JOINT_ESTIMATE

_IDENTITY = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)


class RobotStatePublisher:
    """Does robot_state_publisher's job for one robot, from the estimate if there is one.

    The floating base's own transform is left to whoever sends its estimate.
    """

    def __init__(self, node: Node, frames: Frames, name: str, logger: RobotLogger) -> None:
        model = logger.model.multibody
        assert model
        self._model, self._logger, self._frames, self._name = model, logger, frames, name
        self._index = {link: i for i, link in enumerate(self._model.tree.links)}
        self._stamp: int | None = None
        text = message_type("std_msgs/String")(data=self._model.tree.description.text)
        self._description = node.create_publisher(
            type(text), inside(name, "robot_description"), LATCHED
        )
        self._description.publish(text)
        self._moving = None
        if logger.robot.scenario.ros.publish_tf:
            self._moving, self._static = Broadcaster(node), Broadcaster(node, static=True)
            self._static.send_all(0, self._fixed())

    def send(self) -> None:
        """Publish the moving joints, if there is news of them."""
        model, latest = self._model, self._logger.latest
        truth = latest.get(TRUE_STATE)
        if not (truth and self._moving and self._moving.available):
            return
        q, stamp = split(model.tree, truth.position)[0], truth.stamp
        for channel, names in (
            (JOINT_ESTIMATE, model.joint_names),
            (STATE_ESTIMATE, model.space.names[: len(q)]),
        ):
            signal = latest.get(channel)
            known = by_name(signal.position, signal.name, names) if signal else None
            if signal and known is not None and finite(known):
                q[len(q) - len(known) :], stamp = known, signal.stamp
        if stamp == self._stamp:
            return
        self._stamp, poses, found = stamp, model.robot.forward_kinematics(q), []
        for joint in model.tree.description.joints.values():
            parent, T = self._link(joint.parent), poses[self._index[joint.child]]
            if joint.kind == "floating":
                parent = self._frames.truth
            elif joint.kind != "fixed":
                T = np.linalg.solve(poses[self._index[joint.parent]], T)
            if joint.kind != "fixed" and joint.child != model.base:
                found.append((parent, self._link(joint.child), flat_pose(T).tolist()))
        self._moving.send_all(stamp, found)

    def _fixed(self) -> list[Transform]:
        model, frames, description = self._model, self._frames, self._model.tree.description
        found: list[Transform] = [
            (self._link(joint.parent), self._link(joint.child), flat_pose(joint.T_PJ).tolist())
            for joint in description.joints.values()
            if joint.kind == "fixed"
        ]
        if description.root not in model.tree.bodies:
            found.append((frames.world(self._name), self._link(description.root), _IDENTITY))
        if model.free_body:
            found.append((frames.body(self._name), self._link(model.base), _IDENTITY))
        return [transform for transform in found if transform[0] != transform[1]]

    def _link(self, link: str) -> str:
        return self._frames.link(self._name, link)
