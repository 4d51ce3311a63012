"""Each signal's message type, and how to write and read it.

A writer fills a message that it may have filled before, since building one costs as much as
sending it. `types("geometry_msgs/Twist")` gives a message class.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.signals import (
    EMPTY,
    SECOND,
    Array,
    Imu,
    JointState,
    JointTrajectory,
    Odometry,
    Pose,
    Poses,
    Signal,
    StampedTwist,
    Text,
    Trajectory,
    Twist,
    UncertainPose,
    Wrench,
    Wrenches,
)

Types = Callable[[str], Any]
JOINT_FIELDS = ("positions", "velocities", "accelerations")
NOT_GIVEN = -1.0  # as the first variance of an Imu's field


def write_time(time: Any, nanoseconds: int) -> None:
    """Fill a builtin_interfaces Time or Duration."""
    time.sec, time.nanosec = divmod(nanoseconds, SECOND)


def write_xyz(target: Any, values: Iterable[float]) -> None:
    """Fill a Point or Vector3."""
    target.x, target.y, target.z = values


def write_pose(position: Any, orientation: Any, values: Iterable[float]) -> None:
    """Fill the two halves of a Pose or Transform."""
    p, q = position, orientation
    p.x, p.y, p.z, q.x, q.y, q.z, q.w = values


def read_time(time: Any) -> int:
    """Return a builtin_interfaces Time or Duration in nanoseconds."""
    return int(time.sec * SECOND + time.nanosec)


def _xyz(v: Any) -> tuple[float, float, float]:
    return v.x, v.y, v.z


def read_pose(p: Any, q: Any) -> tuple[float, ...]:
    """Return the seven values of the two halves of a Pose or Transform."""
    return p.x, p.y, p.z, q.x, q.y, q.z, q.w


def _twist(twist: Any) -> tuple[float, ...]:
    return *_xyz(twist.linear), *_xyz(twist.angular)


def _write_twist(twist: Any, values: list[float]) -> None:
    write_xyz(twist.linear, values[:3])
    write_xyz(twist.angular, values[3:])


def _square(values: Any, size: int) -> Array:
    return np.array(values, dtype=np.float64).reshape(size, size)


def _write_odometry(odometry: Odometry, message: Any, types: Types) -> None:
    pose, twist = message.pose, message.twist
    write_pose(pose.pose.position, pose.pose.orientation, odometry.pose.tolist())
    _write_twist(twist.twist, odometry.twist.tolist())
    pose.covariance[:] = odometry.pose_covariance.ravel()
    twist.covariance[:] = odometry.twist_covariance.ravel()


def _read_odometry(message: Any) -> Odometry:
    pose, twist = message.pose, message.twist
    return Odometry(
        read_time(message.header.stamp),
        np.array(read_pose(pose.pose.position, pose.pose.orientation)),
        np.array(_twist(twist.twist)),
        _square(pose.covariance, 6),
        _square(twist.covariance, 6),
    )


def _write_imu(imu: Imu, message: Any, types: Types) -> None:
    write_xyz(message.angular_velocity, imu.angular_velocity.tolist())
    write_xyz(message.linear_acceleration, imu.linear_acceleration.tolist())
    if len(imu.orientation):
        q = message.orientation
        q.x, q.y, q.z, q.w = imu.orientation.tolist()
        message.orientation_covariance[:] = imu.orientation_covariance.ravel()
    else:
        message.orientation_covariance[0] = NOT_GIVEN
    message.angular_velocity_covariance[:] = imu.angular_velocity_covariance.ravel()
    message.linear_acceleration_covariance[:] = imu.linear_acceleration_covariance.ravel()


def _read_imu(message: Any) -> Imu:
    q, oriented = message.orientation, message.orientation_covariance[0] != NOT_GIVEN
    return Imu(
        read_time(message.header.stamp),
        np.array(_xyz(message.angular_velocity)),
        np.array(_xyz(message.linear_acceleration)),
        _square(message.angular_velocity_covariance, 3),
        _square(message.linear_acceleration_covariance, 3),
        np.array((q.x, q.y, q.z, q.w)) if oriented else EMPTY,
        _square(message.orientation_covariance, 3) if oriented else EMPTY,
    )


def _write_joints(joints: JointState, message: Any, types: Types) -> None:
    message.name = list(joints.name)
    message.position = joints.position.tolist()
    message.velocity = joints.velocity.tolist()
    message.effort = joints.effort.tolist()


def _read_joints(message: Any) -> JointState:
    arrays = (np.array(values) for values in (message.position, message.velocity, message.effort))
    return JointState(read_time(message.header.stamp), tuple(message.name), *arrays)


def _write_wrench(wrench: Wrench, message: Any, types: Types) -> None:
    write_xyz(message.wrench.force, wrench.force.tolist())
    write_xyz(message.wrench.torque, wrench.torque.tolist())


def _read_wrench(message: Any) -> Wrench:
    force, torque = np.array(_xyz(message.wrench.force)), np.array(_xyz(message.wrench.torque))
    return Wrench(read_time(message.header.stamp), force, torque)


def _write_goal(goal: Pose, message: Any, types: Types) -> None:
    write_pose(message.pose.position, message.pose.orientation, goal.pose.tolist())


def _read_goal(message: Any) -> Pose:
    pose = np.array(read_pose(message.pose.position, message.pose.orientation))
    return Pose(read_time(message.header.stamp), pose)


def _write_uncertain_pose(pose: UncertainPose, message: Any, types: Types) -> None:
    _write_goal(pose, message.pose, types)
    message.pose.covariance[:] = pose.covariance.ravel()


def _read_uncertain_pose(message: Any) -> UncertainPose:
    pose, covariance = message.pose.pose, _square(message.pose.covariance, 6)
    values = np.array(read_pose(pose.position, pose.orientation))
    return UncertainPose(read_time(message.header.stamp), values, covariance)


def _sized(items: list[Any], count: int, kind: Any) -> list[Any]:
    """Give a message's list this many items, keeping those that it has."""
    items[count:] = [kind() for _ in range(count - len(items))]
    return items


def _write_trajectory(trajectory: Trajectory, message: Any, types: Types) -> None:
    message.joint_names = list(trajectory.name)
    point_type = types("trajectory_msgs/MultiDOFJointTrajectoryPoint")
    for i, point in enumerate(_sized(message.points, len(trajectory.times), point_type)):
        write_time(point.time_from_start, trajectory.times[i])
        poses = trajectory.poses[i].tolist()
        transforms = _sized(point.transforms, len(poses), types("geometry_msgs/Transform"))
        for transform, pose in zip(transforms, poses, strict=True):
            write_pose(transform.translation, transform.rotation, pose)
        for twists, array in (
            (point.velocities, trajectory.velocities),
            (point.accelerations, trajectory.accelerations),
        ):
            rows = array[i].tolist() if array.size else []
            for twist, row in zip(
                _sized(twists, len(rows), types("geometry_msgs/Twist")), rows, strict=True
            ):
                _write_twist(twist, row)


def _table(rows: list[Any]) -> Array:
    """A field counts only if every point has it, for every frame or joint."""
    lengths = {len(row) for row in rows}
    return np.array(rows) if len(lengths) == 1 and 0 not in lengths else EMPTY


def _read_trajectory(message: Any) -> Trajectory:
    points = message.points
    return Trajectory(
        read_time(message.header.stamp),
        tuple(message.joint_names),
        tuple(read_time(point.time_from_start) for point in points),
        _table(
            [[read_pose(t.translation, t.rotation) for t in point.transforms] for point in points]
        ),
        _table([[_twist(twist) for twist in point.velocities] for point in points]),
        _table([[_twist(twist) for twist in point.accelerations] for point in points]),
    )


def _write_joint_trajectory(trajectory: JointTrajectory, message: Any, types: Types) -> None:
    message.joint_names = list(trajectory.name)
    point_type = types("trajectory_msgs/JointTrajectoryPoint")
    for i, point in enumerate(_sized(message.points, len(trajectory.times), point_type)):
        write_time(point.time_from_start, trajectory.times[i])
        for name in JOINT_FIELDS:
            array = getattr(trajectory, name)
            setattr(point, name, array[i].tolist() if array.size else [])


def _read_joint_trajectory(message: Any) -> JointTrajectory:
    return JointTrajectory(
        read_time(message.header.stamp),
        tuple(message.joint_names),
        tuple(read_time(point.time_from_start) for point in message.points),
        *(_table([getattr(point, name) for point in message.points]) for name in JOINT_FIELDS),
    )


def _write_poses(path: Poses, message: Any, types: Types) -> None:
    rows = path.poses.tolist()
    for stamped, row in zip(
        _sized(message.poses, len(rows), types("geometry_msgs/PoseStamped")), rows, strict=True
    ):
        stamped.header = message.header
        write_pose(stamped.pose.position, stamped.pose.orientation, row)


def _read_poses(message: Any) -> Poses:
    rows = [read_pose(stamped.pose.position, stamped.pose.orientation) for stamped in message.poses]
    return Poses(read_time(message.header.stamp), np.array(rows).reshape(-1, 7))


def _write_wrenches(wrenches: Wrenches, message: Any, types: Types) -> None:
    message.joint_names, rows = list(wrenches.name), wrenches.wrench.tolist()
    for wrench, row in zip(
        _sized(message.wrench, len(rows), types("geometry_msgs/Wrench")), rows, strict=True
    ):
        write_xyz(wrench.force, row[:3])
        write_xyz(wrench.torque, row[3:])


def _read_wrenches(message: Any) -> Wrenches:
    rows = [(*_xyz(wrench.force), *_xyz(wrench.torque)) for wrench in message.wrench]
    return Wrenches(read_time(message.header.stamp), tuple(message.joint_names), np.array(rows))


class Codec(NamedTuple):
    """`write` fills all of a message but its header."""

    message: str
    write: Callable[[Any, Any, Types], None]
    read: Callable[[Any], Signal]


CODECS: dict[type[Signal], Codec] = {
    Odometry: Codec("nav_msgs/Odometry", _write_odometry, _read_odometry),
    Imu: Codec("sensor_msgs/Imu", _write_imu, _read_imu),
    JointState: Codec("sensor_msgs/JointState", _write_joints, _read_joints),
    Wrench: Codec("geometry_msgs/WrenchStamped", _write_wrench, _read_wrench),
    Poses: Codec("nav_msgs/Path", _write_poses, _read_poses),
    Wrenches: Codec("sensor_msgs/MultiDOFJointState", _write_wrenches, _read_wrenches),
    Twist: Codec(
        "geometry_msgs/Twist",
        lambda signal, message, _: _write_twist(message, signal.twist.tolist()),
        lambda message: Twist(0, np.array(_twist(message))),
    ),
    StampedTwist: Codec(
        "geometry_msgs/TwistStamped",
        lambda signal, message, _: _write_twist(message.twist, signal.twist.tolist()),
        lambda message: StampedTwist(
            read_time(message.header.stamp), np.array(_twist(message.twist))
        ),
    ),
    Text: Codec(
        "std_msgs/String",
        lambda signal, message, _: setattr(message, "data", signal.text),
        lambda message: Text(0, message.data),
    ),
    JointTrajectory: Codec(
        "trajectory_msgs/JointTrajectory", _write_joint_trajectory, _read_joint_trajectory
    ),
    Pose: Codec("geometry_msgs/PoseStamped", _write_goal, _read_goal),
    UncertainPose: Codec(
        "geometry_msgs/PoseWithCovarianceStamped", _write_uncertain_pose, _read_uncertain_pose
    ),
    Trajectory: Codec(
        "trajectory_msgs/MultiDOFJointTrajectory", _write_trajectory, _read_trajectory
    ),
}
