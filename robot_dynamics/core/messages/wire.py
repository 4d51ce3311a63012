"""The control loop's signals straight to and from their messages' bytes, in little-endian CDR.

Going through rclpy's message objects takes longer than a filter's step. The bytes are the same, so
no other node can tell. After four bytes that name the encoding, each value is aligned to its size.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.messages.codecs import NOT_GIVEN
from robot_dynamics.core.signals import (
    EMPTY,
    SECOND,
    Array,
    Imu,
    JointState,
    Odometry,
    Signal,
    Wrench,
)

_ENCODING = b"\x00\x01"
_START, _COUNT, _DOUBLE = struct.Struct("<2s2xiI"), struct.Struct("<I"), np.dtype("<f8")
_UNORIENTED = np.array((0.0, 0.0, 0.0, 1.0, NOT_GIVEN, *[0.0] * 8))


def _aligned(at: int, size: int) -> int:
    return at + (4 - at) % size


def _padded(data: bytes, size: int) -> bytes:
    return data.ljust(_aligned(len(data), size), b"\0")


def _with_count(data: bytes, count: int) -> bytes:
    return _padded(data, 4) + _COUNT.pack(count)


def _with_texts(data: bytes, *texts: str) -> bytes:
    for text in texts:
        data = _with_count(data, len(encoded := text.encode()) + 1) + encoded + b"\0"
    return data


def _with_numbers(data: bytes, *arrays: Array) -> bytes:
    return _padded(data, 8) + np.concatenate(arrays, axis=None, dtype=_DOUBLE).tobytes()


@functools.lru_cache(maxsize=256)
def _labels(frames: tuple[str, ...], names: tuple[str, ...] | None) -> bytes:
    data = _with_texts(bytes(_START.size), *frames)
    if names is not None:
        data = _with_texts(_with_count(data, len(names)), *names)
    return data[_START.size :]


def _head(stamp: int, *frames: str, names: tuple[str, ...] | None = None) -> bytes:
    return _START.pack(_ENCODING, *divmod(stamp, SECOND)) + _labels(frames, names)


def has_frames(data: bytes, frames: tuple[str, ...]) -> bool:
    """Tell quickly that a message's frame, and any child frame, are these. Padding may hide it."""
    return data.startswith(_labels(frames, None), _START.size)


def read_frames(data: bytes, child: bool) -> tuple[str, str]:
    """Return a message's frame, and its child frame if it has one."""
    reader = _Reader(data)
    return reader.frame, reader.text() if child else ""


def _pack_odometry(o: Odometry, stamp: int, frame: str, child: str) -> bytes:
    head = _head(stamp, frame, child)
    return _with_numbers(head, o.pose, o.pose_covariance, o.twist, o.twist_covariance)


def _pack_imu(imu: Imu, stamp: int, frame: str, child: str) -> bytes:
    attitude = (imu.orientation, imu.orientation_covariance)
    return _with_numbers(
        _head(stamp, frame),
        *(attitude if len(imu.orientation) else (_UNORIENTED,)),
        *(imu.angular_velocity, imu.angular_velocity_covariance),
        *(imu.linear_acceleration, imu.linear_acceleration_covariance),
    )


def _pack_wrench(wrench: Wrench, stamp: int, frame: str, child: str) -> bytes:
    return _with_numbers(_head(stamp, frame), wrench.force, wrench.torque)


def _pack_joints(joints: JointState, stamp: int, frame: str, child: str) -> bytes:
    data = _head(stamp, frame, names=tuple(joints.name))
    for values in (joints.position, joints.velocity, joints.effort):
        data = _with_count(data, len(values))
        data = _with_numbers(data, values) if len(values) else data
    return data


class _Reader:
    """Starts after the header. Raises ValueError or struct.error where the bytes do not fit."""

    def __init__(self, data: bytes) -> None:
        encoding, seconds, nanoseconds = _START.unpack_from(data)
        if encoding != _ENCODING:
            raise ValueError("another encoding")
        self._data, self._at, self.stamp = data, _START.size, seconds * SECOND + nanoseconds
        self.frame = self.text()

    def count(self) -> int:
        self._at = _aligned(self._at, 4) + 4
        return _COUNT.unpack_from(self._data, self._at - 4)[0]

    def text(self) -> str:
        size = self.count()
        self._at += size
        return self._data[self._at - size : self._at - 1].decode(errors="replace")

    def numbers(self, count: int) -> Array:
        if not count:
            return EMPTY
        start = _aligned(self._at, 8)
        self._at = start + 8 * count
        return np.frombuffer(self._data, _DOUBLE, count, start).astype(np.float64)


def _unpack_odometry(data: bytes) -> Odometry:
    reader = _Reader(data)
    reader.text()
    x = reader.numbers(85)
    return Odometry(reader.stamp, x[:7], x[43:49], x[7:43].reshape(6, 6), x[49:].reshape(6, 6))


def _unpack_imu(data: bytes) -> Imu:
    reader = _Reader(data)
    x = reader.numbers(37)
    attitude = (EMPTY, EMPTY) if x[4] == NOT_GIVEN else (x[:4], x[4:13].reshape(3, 3))
    covariances = x[16:25].reshape(3, 3), x[28:].reshape(3, 3)
    return Imu(reader.stamp, x[13:16], x[25:28], *covariances, *attitude)


def _unpack_wrench(data: bytes) -> Wrench:
    reader = _Reader(data)
    x = reader.numbers(6)
    return Wrench(reader.stamp, x[:3], x[3:])


def _unpack_joints(data: bytes) -> JointState:
    reader = _Reader(data)
    names = tuple([reader.text() for _ in range(reader.count())])
    return JointState(reader.stamp, names, *[reader.numbers(reader.count()) for _ in range(3)])


class Wire(NamedTuple):
    """`pack` takes a signal, the stamp to give it, its frame and its child frame, if it has one."""

    pack: Callable[[Any, int, str, str], bytes]
    unpack: Callable[[bytes], Signal]


WIRES: dict[type[Signal], Wire] = {
    Odometry: Wire(_pack_odometry, _unpack_odometry),
    Imu: Wire(_pack_imu, _unpack_imu),
    Wrench: Wire(_pack_wrench, _unpack_wrench),
    JointState: Wire(_pack_joints, _unpack_joints),
}
