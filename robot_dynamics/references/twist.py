"""The live input `cmd_vel`, as every kind of robot hears it."""

from __future__ import annotations

from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.settings import Settings, setting
from robot_dynamics.core.signals import StampedTwist, Twist


class CmdVelSettings(Settings):
    """What every reference that hears `cmd_vel` has."""

    stamped: bool = setting(False, "whether cmd_vel is a TwistStamped, not a Twist")
    timeout: float = setting(0.5, "silence on cmd_vel after which the robot stops", "s", gt=0)


def cmd_vel(settings: CmdVelSettings) -> Channel:
    """Return the channel."""
    return Channel("cmd_vel", StampedTwist if settings.stamped else Twist, repeated=True)
