"""Our CDR bytes against rclpy's, and against each message's own field names."""

from dataclasses import asdict, fields
from functools import reduce

import numpy as np
import pytest

from robot_dynamics.core import signals
from robot_dynamics.core.messages.layout import UNREADABLE
from robot_dynamics.ros.environment import message_type

serialization = pytest.importorskip("rclpy.serialization")

STAMP = 12_345_678_901


def examples(n):
    r = np.random.default_rng(n).normal
    oriented = r(size=4), r(size=(3, 3))
    return [
        signals.Odometry(STAMP, r(size=7), r(size=6), r(size=(6, 6)), r(size=(6, 6))),
        signals.Imu(STAMP, *r(size=(2, 3)), *r(size=(2, 3, 3)), *oriented * (n == 3)),
        signals.UncertainPose(STAMP, r(size=7), r(size=(6, 6))),
        signals.JointState(STAMP, ("a", "b", "c")[:n], velocity=r(size=n)),
        signals.Wrench(STAMP, r(size=3), r(size=3)),
        signals.Poses(STAMP, r(size=(n, 7))),
        signals.Wrenches(STAMP, ("a", "b", "c")[:n], r(size=(n, 6))),
        signals.Twist(0, r(size=6)),
        signals.StampedTwist(STAMP, r(size=6)),
        signals.Text(0, "trot"[:n]),
        signals.Pose(STAMP, r(size=7)),
        signals.JointTrajectory(
            STAMP, ("a", "b", "c")[:n], (0, 5, 2 * 10**9)[:n], r(size=(n, n)), r(size=(n, n))
        ),
        signals.Trajectory(
            STAMP,
            ("a", "b", "c")[:n],
            (0, 5, 2 * 10**9)[:n],
            r(size=(n, n, 7)),
            r(size=(n, n, 6)),
            signals.EMPTY,
        ),
    ]


def flat(part):
    """Return the numbers and strings in part of one of rclpy's messages, in their order."""
    if hasattr(part, "get_fields_and_field_types"):
        return flat([getattr(part, name) for name in part.get_fields_and_field_types()])
    if isinstance(part, str) or not np.iterable(part):
        return [part]
    return [value for item in part for value in flat(item)]


def at(part, path):
    """Follow a path through a message. A step into a list is taken in each item."""

    def step(value, name):
        return [step(v, name) for v in value] if isinstance(value, list) else getattr(value, name)

    return flat(reduce(step, path.split("."), part))


# Where each attribute belongs, if not in the message's field of its own name.
PATHS = {
    "Odometry": {
        "pose": "pose.pose",
        "twist": "twist.twist",
        "pose_covariance": "pose.covariance",
        "twist_covariance": "twist.covariance",
    },
    "UncertainPose": {"pose": "pose.pose", "covariance": "pose.covariance"},
    "Wrench": {"force": "wrench.force", "torque": "wrench.torque"},
    "Poses": {"poses": "poses.pose"},
    "Wrenches": {"name": "joint_names"},
    "Text": {"text": "data"},
    "JointTrajectory": {"name": "joint_names"}
    | {name: f"points.{name}" for name in ("positions", "velocities", "accelerations")},
    "Trajectory": {"name": "joint_names", "poses": "points.transforms"}
    | {name: f"points.{name}" for name in ("velocities", "accelerations")},
}


def by_rclpy(signal, frame=""):
    kind = message_type(signal.layout.message)
    return serialization.deserialize_message(signal.pack(frame, frame[1:]), kind)


def test_the_examples_cover_every_signal():
    declared = {kind for kind in vars(signals).values() if hasattr(kind, "layout")}
    assert {type(signal) for signal in examples(1)} == declared


@pytest.mark.parametrize("frame", ["", "odom", "r1/odom", "größe/base_link", "ab", "abcdefgh"])
def test_rclpy_finds_each_value_in_its_place_and_we_read_its_bytes(frame):
    """Frames and names of these lengths bring about every kind of padding."""
    full = signals.JointState(STAMP, (frame, "knee"), *np.arange(6.0).reshape(3, 2))
    for signal in (full, signals.JointState(STAMP, ()), *examples(1), *examples(2), *examples(3)):
        message, values = by_rclpy(signal, frame), asdict(signal)
        if values.pop("stamp"):
            assert at(message, "header") == [12, 345_678_901, frame]
        if isinstance(signal, signals.Odometry):
            assert message.child_frame_id == frame[1:]
        if isinstance(signal, signals.Poses):
            assert all(pose.header == message.header for pose in message.poses)
        if isinstance(signal, signals.Imu):
            del values["lever_arm"]
            if not len(signal.orientation):
                assert message.orientation_covariance[0] == -1
                del values["orientation"], values["orientation_covariance"]
        if times := values.pop("times", None):
            assert at(message, "points.time_from_start") == flat(divmod(t, 10**9) for t in times)
        if type(signal) is signals.Twist:
            assert flat(message) == flat(values.pop("twist"))
        for name, value in values.items():
            assert at(message, PATHS.get(type(signal).__name__, {}).get(name, name)) == flat(value)

        back = type(signal).unpack(serialization.serialize_message(message))
        np.testing.assert_equal(asdict(back), asdict(signal))
        for array in (getattr(back, field.name) for field in fields(back)):
            assert not isinstance(array, np.ndarray) or array.flags.carray  # as kernels need it
        with pytest.raises(UNREADABLE):
            type(signal).unpack(signal.pack(frame)[:-1])


def test_each_fields_path_leads_to_its_values():
    for signal in (signal for signal in examples(3) if signal.layout.fields):
        message, layout = by_rclpy(signal), signal.layout
        names = dict.fromkeys(field.within or field.name for field in layout.fields)
        found = [at(message, field.path) for field in layout.fields]
        assert flat(found) == flat(getattr(signal, name) for name in names)


def test_a_trajectorys_field_counts_only_if_every_point_has_it():
    message = by_rclpy(next(s for s in examples(3) if isinstance(s, signals.JointTrajectory)))
    message.points[1].velocities, message.points[2].effort = [], [1.0, 2.0, 3.0]
    back = signals.JointTrajectory.unpack(serialization.serialize_message(message))
    assert back.positions.shape == (3, 3) and not back.velocities.size
