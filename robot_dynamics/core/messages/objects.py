"""Times, points and poses in message objects, for messages that are no signals, such as tf's."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

_SECOND = 10**9  # [ns]
Types = Callable[[str], Any]  # Gives the class of a message, such as "geometry_msgs/Point".


def write_time(time: Any, nanoseconds: int) -> None:
    """Fill a builtin_interfaces Time or Duration."""
    time.sec, time.nanosec = divmod(nanoseconds, _SECOND)


def write_xyz(target: Any, values: Iterable[float]) -> None:
    """Fill a Point or Vector3."""
    target.x, target.y, target.z = values


def write_pose(position: Any, orientation: Any, values: Iterable[float]) -> None:
    """Fill the two halves of a Pose or Transform."""
    p, q = position, orientation
    p.x, p.y, p.z, q.x, q.y, q.z, q.w = values


def read_time(time: Any) -> int:
    """Return a builtin_interfaces Time or Duration in nanoseconds."""
    return int(time.sec * _SECOND + time.nanosec)


def read_pose(p: Any, q: Any) -> tuple[float, ...]:
    """Return the seven values of the two halves of a Pose or Transform."""
    return p.x, p.y, p.z, q.x, q.y, q.z, q.w
