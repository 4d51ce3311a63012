"""What parts exchange. Each signal has the numeric fields of its ROS message.

Stamps are integer nanoseconds of simulated time. Whoever receives a signal must not change it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]

SECOND = 1_000_000_000
EMPTY: Array = np.empty(0)
# An estimate whose position variance [m²] reaches this says that the estimator knows nothing yet.
UNKNOWN_VARIANCE = 1e6


def nanoseconds(seconds: float) -> int:
    """Convert a time in seconds to a stamp."""
    return round(seconds * SECOND)


def finite(*arrays: Array) -> bool:
    """Tell whether small arrays hold no NaN or infinity; several times faster than np.isfinite."""
    total = 0.0
    for array in arrays:
        total += sum(array.ravel().tolist())
    return math.isfinite(total)


def plausible(values: Array) -> bool:
    """Tell whether a small array is finite, and far from what would overflow a filter."""
    return math.hypot(*values.tolist()) < 1e6


def is_rotation(quaternion: Iterable[float]) -> bool:
    """Tell whether a quaternion can be normalised."""
    return 1e-3 < math.hypot(*quaternion) < 1e3


def by_name(values: Array, given: tuple[str, ...], wanted: tuple[str, ...]) -> Array | None:
    """Return the rows named `given` in the order of `wanted`, or None if any is missing."""
    if len(values) != len(given):
        return None
    if given == wanted:
        return values
    if not set(wanted) <= set(given):
        return None
    return values[[given.index(name) for name in wanted]]


@dataclass(slots=True)
class Signal:
    """Anything that travels on a channel."""

    stamp: int


@dataclass(slots=True)
class Odometry(Signal):
    """nav_msgs/Odometry."""

    pose: Array  # (7,) position [m] and quaternion xyzw, in the world frame
    twist: Array  # (6,) linear [m/s] and angular [rad/s] velocity, in the body frame
    pose_covariance: Array  # (6, 6), rotations about the world's axes
    twist_covariance: Array  # (6, 6)

    @property
    def known(self) -> bool:
        """False while the sender has nothing to go on."""
        return bool(self.pose_covariance[0, 0] < UNKNOWN_VARIANCE)

    def usable(self) -> bool:
        """Tell whether pose and twist are finite, with a quaternion that can be normalised."""
        pose = self.pose.tolist()
        return math.isfinite(sum(pose, sum(self.twist.tolist()))) and is_rotation(pose[3:])


@dataclass(slots=True)
class Imu(Signal):
    """sensor_msgs/Imu. Ours give no orientation."""

    angular_velocity: Array  # (3,) [rad/s]
    linear_acceleration: Array  # (3,) specific force [m/s²]: +g on z at rest
    angular_velocity_covariance: Array  # (3, 3)
    linear_acceleration_covariance: Array  # (3, 3)
    orientation: Array = field(default_factory=lambda: EMPTY)  # (4,) quaternion xyzw, or empty
    orientation_covariance: Array = field(default_factory=lambda: EMPTY)  # (3, 3), or empty
    # (3,) [m]: where it is on the body, once tf has put it into the body's axes; or else empty
    lever_arm: Array = field(default_factory=lambda: EMPTY)


@dataclass(slots=True)
class JointState(Signal):
    """sensor_msgs/JointState. Any array may be empty."""

    name: tuple[str, ...]
    position: Array = field(default_factory=lambda: EMPTY)
    velocity: Array = field(default_factory=lambda: EMPTY)
    effort: Array = field(default_factory=lambda: EMPTY)


@dataclass(slots=True)
class Wrench(Signal):
    """geometry_msgs/WrenchStamped."""

    force: Array  # (3,) [N]
    torque: Array  # (3,) [N·m]


@dataclass(slots=True)
class Pose(Signal):
    """geometry_msgs/PoseStamped."""

    pose: Array  # (7,) position [m] and quaternion xyzw


@dataclass(slots=True)
class UncertainPose(Pose):
    """geometry_msgs/PoseWithCovarianceStamped."""

    covariance: Array  # (6, 6), rotations about the world's axes


@dataclass(slots=True)
class Trajectory(Signal):
    """trajectory_msgs/MultiDOFJointTrajectory of n points for j frames, in the world frame."""

    name: tuple[str, ...]
    times: tuple[int, ...]  # (n,) [ns] after the stamp
    poses: Array  # (n, j, 7)
    velocities: Array  # (n, j, 6), or empty
    accelerations: Array  # (n, j, 6), or empty


@dataclass(slots=True)
class JointTrajectory(Signal):
    """trajectory_msgs/JointTrajectory of n points for j joints, without efforts."""

    name: tuple[str, ...]
    times: tuple[int, ...]  # (n,) [ns] from its start
    positions: Array  # (n, j)
    velocities: Array = field(default_factory=lambda: EMPTY)  # (n, j), or empty
    accelerations: Array = field(default_factory=lambda: EMPTY)  # (n, j), or empty


@dataclass(slots=True)
class Poses(Signal):
    """nav_msgs/Path."""

    poses: Array  # (n, 7)


@dataclass(slots=True)
class Wrenches(Signal):
    """sensor_msgs/MultiDOFJointState that holds wrenches alone, in the world frame."""

    name: tuple[str, ...]
    wrench: Array  # (j, 6) force [N] and torque [N·m], or empty


@dataclass(slots=True)
class Twist(Signal):
    """geometry_msgs/Twist, which has no stamp of its own."""

    twist: Array  # (6,) linear [m/s] and angular [rad/s] velocity


@dataclass(slots=True)
class StampedTwist(Twist):
    """geometry_msgs/TwistStamped."""


@dataclass(slots=True)
class Text(Signal):
    """std_msgs/String, which has no stamp of its own."""

    text: str
