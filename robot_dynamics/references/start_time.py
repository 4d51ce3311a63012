"""When a trajectory message starts: at its stamp, as in ros2_control's trajectory controller."""

from __future__ import annotations

from robot_dynamics.core.parts.part import Health
from robot_dynamics.core.signals import SECOND

_ANOTHER_CLOCK = 24 * 3600 * SECOND


def start_time(stamp: int, now: int, channel: str, health: Health) -> float:
    """Return the time [s] from which the points of a message that arrived at `now` count.

    A stamp of zero means now. So does one that is over a day ahead, which comes from a sender that
    reads the wall clock in a simulation.
    """
    if stamp - now > _ANOTHER_CLOCK:
        detail = f"a {channel} is stamped on another clock, so it started on arrival"
        health.count(f"{channel} on another clock", now, detail)
        return now / SECOND
    return (stamp or now) / SECOND
