"""Read the messages that change a reference during a run: goals, twists and start times."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry.rotations import headings
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Channel, Health
from robot_dynamics.core.signals import SECOND, Pose, Twist
from robot_dynamics.references.reference import MAX_VALUE

GOAL_POSE = Channel("goal_pose", Pose)
_MAX_STAMP_LEAD = 24 * 3600 * SECOND


def drop(channel: str, reason: str, now: int, health: Health) -> None:
    """Count a message that cannot be followed. The `reason` goes on from "dropped a CHANNEL"."""
    health.count(f"dropped {channel}", now, f"dropped a {channel} {reason}")


def read_goal(goal: Pose, now: int, health: Health) -> Array | None:
    """Return a goal's x, y, z [m] and heading [rad], or drop it. rviz's 2D goal has z = 0."""
    if (np.abs(goal.pose) <= MAX_VALUE).all():
        return np.append(goal.pose[:3], headings(goal.pose[None, 3:]))
    drop("goal_pose", "that is not finite, or absurdly far", now, health)
    return None


def read_twist(twist: Twist, now: int, health: Health, largest: float = MAX_VALUE) -> Array | None:
    """Return a twist's forward, left, up [m/s] and yaw rate [rad/s], or drop it."""
    if (np.abs(twist.twist) <= largest).all():
        return twist.twist[[0, 1, 2, 5]]
    drop("cmd_vel", "that is not finite", now, health)
    return None


def start_time(stamp: int, now: int, channel: str, health: Health) -> float:
    """Return the time [s] from which the points of a message that arrived at `now` count.

    A stamp of zero means now. So does one that is over a day ahead, which comes from a sender that
    reads the wall clock in a simulation.
    """
    if stamp - now > _MAX_STAMP_LEAD:
        detail = f"a {channel} is stamped on another clock, so it started on arrival"
        health.count(f"{channel} on another clock", now, detail)
        return now / SECOND
    return (stamp or now) / SECOND
