"""The live input `cmd_vel`: its settings, its ramp and its timeout, for every kind of robot."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from robot_dynamics.core.geometry.vectors import clamp
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.settings import Settings, setting
from robot_dynamics.core.signals import StampedTwist, Twist


class CmdVelSettings(Settings):
    """The settings of every reference that takes `cmd_vel`."""

    stamped: bool = setting(False, "whether cmd_vel has the type TwistStamped instead of Twist")
    timeout: float = setting(
        0.5, "time without a message on cmd_vel after which the robot stops", "s", gt=0
    )


def cmd_vel(settings: CmdVelSettings) -> Channel:
    """Return the channel, with the message type that the settings ask for."""
    return Channel("cmd_vel", StampedTwist if settings.stamped else Twist, repeated=True)


@inline
def ramp(value: Any, target: Any, rates: Any, coupled: int, dt: float) -> None:
    """Move `value` toward `target` for dt [s], in place, with no axis faster than its rate.

    The first `coupled` axes arrive together, so they stay on the line between two commands.
    """
    needed = max(dt, 1e-12)
    for i in range(coupled):
        needed = max(needed, abs(target[i] - value[i]) / rates[i])
    for i in range(len(target)):
        change, most = target[i] - value[i], rates[i] * dt
        value[i] += change * dt / needed if i < coupled else clamp(change, -most, most)


class TwistRamp(ABC):
    """From time t [s] on, ramps `value` toward the last twist, and to a stop once that expires.

    A subclass says what the axes of `value` are, by `limited`.
    """

    coupled: ClassVar[int] = 0  # As for `ramp`.

    def __init__(self, t: float, value: Array, rates: Array) -> None:
        self.t, self.value, self.rates, self.target = t, value, rates, value.copy()
        self.twist, self._expiry = np.zeros(4), math.inf

    @abstractmethod
    def limited(self) -> Array:
        """Return the target for the present `twist`, within what the robot can do."""

    def command(self, twist: Array, expiry: float = math.inf) -> None:
        """Take a twist, as `read_twist` gives it, which holds until this time [s]."""
        self.twist, self._expiry = twist, expiry
        self.target = self.limited()

    def advance(self, t: float) -> None:
        """Move on to time t [s]."""
        if t >= (expiry := self._expiry):
            self._expiry = math.inf
            self.advance(expiry)
            self.command(np.zeros(4))
        if t > self.t:
            self.step(t - self.t)
            self.t = t

    def step(self, dt: float) -> None:
        """Move `value` on by dt [s]."""
        ramp(self.value, self.target, self.rates, self.coupled, dt)
