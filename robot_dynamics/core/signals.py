"""What parts exchange. Each signal declares the layout of its ROS message, for nodes and bags.

Stamps are integer nanoseconds of simulated time. Whoever receives a signal must not change it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from robot_dynamics.core.messages.layout import (
    Duration,
    Field,
    Header,
    Items,
    Layout,
    Numbers,
    OptionalOrientation,
    Rows,
    String,
    Strings,
)

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
S = TypeVar("S", bound="Signal")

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

    layout: ClassVar[Layout]
    stamp: int

    def pack(self, frame: str = "", child: str = "", origin: int = 0) -> bytes:
        """Return the bytes of its message, with `origin` [ns] added to the stamp."""
        return self.layout.write(self, self.stamp + origin, (frame, child))

    @classmethod
    def unpack(cls: type[S], data: bytes) -> S:
        """Return the signal in a message's bytes, or raise one of `layout.UNREADABLE`."""
        return cls(**cls.layout.read(data))


@dataclass(slots=True)
class Odometry(Signal):
    """A body's pose and twist, with their covariances."""

    layout = Layout(
        "nav_msgs/Odometry",
        Numbers(
            Field("position", (3,), "pose.pose.position", within="pose"),
            Field("orientation", (4,), "pose.pose.orientation", within="pose"),
            Field("pose_covariance", (6, 6), "pose.covariance"),
            Field("velocity", (3,), "twist.twist.linear", within="twist"),
            Field("angular_velocity", (3,), "twist.twist.angular", within="twist"),
            Field("twist_covariance", (6, 6), "twist.covariance"),
        ),
        frames=2,
    )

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


def _with_covariance(name: str, size: int = 3) -> tuple[Field, Field]:
    return Field(name, (size,), name), Field(f"{name}_covariance", (3, 3), f"{name}_covariance")


@dataclass(slots=True)
class Imu(Signal):
    """A sample of a gyro and an accelerometer. Ours give no orientation."""

    layout = Layout(
        "sensor_msgs/Imu",
        OptionalOrientation(*_with_covariance("orientation", 4)),
        Numbers(*_with_covariance("angular_velocity"), *_with_covariance("linear_acceleration")),
    )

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
    """Values by name. Any array may be empty."""

    layout = Layout(
        "sensor_msgs/JointState",
        Strings("name"),
        Rows("position"),
        Rows("velocity"),
        Rows("effort"),
    )

    name: tuple[str, ...]
    position: Array = field(default_factory=lambda: EMPTY)
    velocity: Array = field(default_factory=lambda: EMPTY)
    effort: Array = field(default_factory=lambda: EMPTY)


@dataclass(slots=True)
class Wrench(Signal):
    """A force and a torque."""

    layout = Layout(
        "geometry_msgs/WrenchStamped",
        Numbers(Field("force", (3,), "wrench.force"), Field("torque", (3,), "wrench.torque")),
    )

    force: Array  # (3,) [N]
    torque: Array  # (3,) [N·m]


@dataclass(slots=True)
class Pose(Signal):
    """A pose."""

    layout = Layout("geometry_msgs/PoseStamped", Numbers(Field("pose", (7,))))

    pose: Array  # (7,) position [m] and quaternion xyzw


@dataclass(slots=True)
class UncertainPose(Pose):
    """A pose with its covariance."""

    layout = Layout(
        "geometry_msgs/PoseWithCovarianceStamped",
        Numbers(Field("pose", (7,)), Field("covariance", (6, 6))),
    )

    covariance: Array  # (6, 6), rotations about the world's axes


@dataclass(slots=True)
class Trajectory(Signal):
    """A trajectory of n points for j frames, in the world frame."""

    layout = Layout(
        "trajectory_msgs/MultiDOFJointTrajectory",
        Strings("name"),
        Items(Rows("poses", 7), Rows("velocities", 6), Rows("accelerations", 6), Duration("times")),
    )

    name: tuple[str, ...]
    times: tuple[int, ...]  # (n,) [ns] after the stamp
    poses: Array  # (n, j, 7)
    velocities: Array  # (n, j, 6), or empty
    accelerations: Array  # (n, j, 6), or empty


@dataclass(slots=True)
class JointTrajectory(Signal):
    """A trajectory of n points for j joints, without efforts."""

    layout = Layout(
        "trajectory_msgs/JointTrajectory",
        Strings("name"),
        Items(
            Rows("positions"), Rows("velocities"), Rows("accelerations"), Rows(), Duration("times")
        ),
    )

    name: tuple[str, ...]
    times: tuple[int, ...]  # (n,) [ns] from its start
    positions: Array  # (n, j)
    velocities: Array = field(default_factory=lambda: EMPTY)  # (n, j), or empty
    accelerations: Array = field(default_factory=lambda: EMPTY)  # (n, j), or empty


@dataclass(slots=True)
class Poses(Signal):
    """A path of n poses."""

    layout = Layout("nav_msgs/Path", Items(Header(), Numbers(Field("poses", (7,)))))

    poses: Array  # (n, 7)


@dataclass(slots=True)
class Wrenches(Signal):
    """Wrenches by name, in the world frame. The message's transforms and twists stay empty."""

    layout = Layout(
        "sensor_msgs/MultiDOFJointState",
        Strings("name"),
        Rows("", 7),
        Rows("", 6),
        Rows("wrench", 6),
    )

    name: tuple[str, ...]
    wrench: Array  # (j, 6) force [N] and torque [N·m], or empty


@dataclass(slots=True)
class Twist(Signal):
    """A twist, whose message has no stamp of its own."""

    layout = Layout("geometry_msgs/Twist", Numbers(Field("twist", (6,))), frames=0)

    twist: Array  # (6,) linear [m/s] and angular [rad/s] velocity


@dataclass(slots=True)
class StampedTwist(Twist):
    """A twist with a stamp."""

    layout = Layout("geometry_msgs/TwistStamped", Numbers(Field("twist", (6,))))


@dataclass(slots=True)
class Text(Signal):
    """A string, whose message has no stamp of its own."""

    layout = Layout("std_msgs/String", String("text"), frames=0)

    text: str
