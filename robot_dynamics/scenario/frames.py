"""The names of a run's frames."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from robot_dynamics.core.parts.part import Channel
from robot_dynamics.scenario.stack import Robot, Stack


def located(robot: Robot) -> set[str]:
    """Return the sensors whose samples go through tf, if they come in some other frame.

    An IMU does not if the scenario says how it is mounted.
    """
    on_link = any(c.name == "imu" and c.link for c in robot.plant.measurements)
    mounted = on_link or robot.scenario.estimator.get("imu_orientation") is not None
    return {"odom"} if mounted else {"odom", "imu"}


class Frames:
    """Robots share the world frame, unless there is a map for each one's odometry to drift in."""

    def __init__(self, stack: Stack, root: str) -> None:
        self._settings, self._robots = stack.scenario.ros, stack.robots
        self._prefix = f"{root}/".lstrip("/")
        self.truth = self._prefix + (self._settings.map_frame or self._settings.world_frame)

    def world(self, channel: str) -> str:
        """Return the frame of the poses of the robot that a channel, or a name, belongs to."""
        if self._settings.map_frame:
            return self._own(channel) + self._settings.world_frame
        return self.truth

    def body(self, channel: str) -> str:
        """Return that robot's own frame."""
        robot = self._robots.get(channel.partition("/")[0]) or next(iter(self._robots.values()))
        return self.link(channel, self._settings.body_frame or robot.model.base)

    def link(self, channel: str, link: str) -> str:
        """Return the frame of one of that robot's links."""
        return self._own(channel) + link

    def of(self, channel: Channel) -> str:
        """Return the frame that a channel's messages are in."""
        if channel.mount:
            return self.link(channel.name, channel.mount.name)
        if channel.link:
            return self.link(channel.name, channel.link)
        if channel.in_body_frame:
            return self.body(channel.name)
        return self.truth if "ground_truth/" in channel.name else self.world(channel.name)

    def mounts(self, channels: Iterable[Channel]) -> list[tuple[str, str, Sequence[float]]]:
        """Return the parent, the name and the pose of each frame that these channels add to tf."""
        found = {
            self.of(c): (self.of(replace(c, mount=None)), c.mount.pose) for c in channels if c.mount
        }
        return [(parent, child, pose) for child, (parent, pose) in found.items()]

    def _own(self, channel: str) -> str:
        robot = channel.partition("/")[0]
        return f"{self._prefix}{robot}/" if robot in self._robots and robot else self._prefix
