import struct
from dataclasses import asdict, fields

import numpy as np
import pytest

from robot_dynamics.core import signals
from robot_dynamics.core.messages.codecs import CODECS, write_time
from robot_dynamics.core.messages.wire import WIRES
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


def test_every_signal_survives_the_wire_exactly_in_a_reused_message():
    assert {type(signal) for signal in examples(1)} == set(CODECS)
    for in_turn in zip(examples(2), examples(3), examples(1), strict=True):
        codec = CODECS[type(in_turn[0])]
        message = message_type(codec.message)()
        for signal in in_turn:
            if signal.stamp:
                write_time(message.header.stamp, signal.stamp)
            codec.write(signal, message, message_type)
            wire = serialization.serialize_message(message)
            back = codec.read(serialization.deserialize_message(wire, type(message)))
            np.testing.assert_equal(asdict(back), asdict(signal))


@pytest.mark.parametrize("frame", ["", "odom", "r1/odom", "größe/base_link", "ab", "abcdefgh"])
def test_packed_bytes_are_those_of_rclpy(frame):
    """Frames and names of these lengths bring about every kind of padding."""
    full = signals.JointState(STAMP, (frame, "knee"), *np.arange(6.0).reshape(3, 2))
    for signal in (full, signals.JointState(STAMP, ()), *examples(1), *examples(2), *examples(3)):
        if not (wire := WIRES.get(type(signal))):
            continue
        codec = CODECS[type(signal)]
        message = message_type(codec.message)()
        write_time(message.header.stamp, signal.stamp)
        message.header.frame_id = frame
        if isinstance(signal, signals.Odometry):
            message.child_frame_id = frame[1:]
        codec.write(signal, message, message_type)
        packed = wire.pack(signal, signal.stamp, frame, frame[1:])
        assert serialization.deserialize_message(packed, type(message)) == message
        back = wire.unpack(serialization.serialize_message(message))
        np.testing.assert_equal(asdict(back), asdict(signal))
        for array in (getattr(back, field.name) for field in fields(back)):
            assert not isinstance(array, np.ndarray) or array.flags.carray  # as kernels need it
        with pytest.raises((ValueError, struct.error)):
            wire.unpack(packed[:-1])
